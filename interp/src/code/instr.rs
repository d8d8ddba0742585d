//! The instructions and their operands.
//! Invariant: an instruction reads all its operands, in the order of its fields, before it writes anything.

use std::cell::Cell;
use std::rc::Rc;

use super::{Code, Comparison, Imported, LoopId, Pc, Reg};
use crate::class::Routes;
use crate::tag::tag_of;
use crate::value::Name;
use crate::{BinaryOp, Command, UnaryOp};

/// Where a value is kept.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Place {
    /// A variable that only this frame can see.
    Local(Reg),
    /// A variable that the frame shares with closures, so that a call may change it.
    Cell(Reg),
    /// A slot in the interpreter's table of globals. While it has no value, it stands for a built-in.
    Global(u32),
    Temp(Reg),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Operand {
    /// A variable, or a temporary that will be used again. A variable with no value is an error.
    Read(Place),
    /// The last use of a temporary, which empties it.
    Take(Reg),
    /// An entry of `Code::constants`. It is a literal, which a kernel may bake in; a copy of it is not.
    Const(u32),
}

impl Operand {
    pub fn place(self) -> Option<Place> {
        match self {
            Operand::Read(place) => Some(place),
            Operand::Take(register) => Some(Place::Temp(register)),
            Operand::Const(_) => None,
        }
    }

    /// The same value, for a use that is not the last.
    pub fn kept(self) -> Operand {
        self.place().map_or(self, Operand::Read)
    }

    #[inline(always)]
    pub fn is_literal(self) -> bool {
        self.tag() == const { Operand::Const(0).tag() }
    }

    #[inline(always)]
    pub(crate) fn is_global(self) -> bool {
        self.tag() == const { Operand::Read(Place::Global(0)).tag() }
    }

    #[inline(always)]
    pub(crate) fn is_taken(self) -> bool {
        self.tag() == const { Operand::Take(0).tag() }
    }

    /// Which register, global or constant it is.
    #[inline(always)]
    pub(crate) fn number(self) -> u32 {
        match self {
            Operand::Read(place) => place.number(),
            Operand::Take(number) | Operand::Const(number) => number,
        }
    }

    #[inline(always)]
    const fn tag(self) -> u32 {
        // SAFETY: see the assertion below.
        unsafe { tag_of(&self) }
    }
}

// The number takes one of the two words, so the other is the tag.
const _: () = assert!(size_of::<Operand>() == 8 && Operand::Take(0).tag() == Operand::Take(u32::MAX).tag());

impl Place {
    /// Which register or global it is.
    #[inline(always)]
    pub(crate) fn number(self) -> u32 {
        let (Place::Local(number) | Place::Cell(number) | Place::Global(number) | Place::Temp(number)) = self;
        number
    }
}

#[rustfmt::skip]
#[repr(u8)]
pub enum Instr {
    Move { dst: Place, value: Operand },
    /// Empties a temporary, or a comprehension's variable, which closures then keep for themselves.
    Clear(Place),
    /// `del name`, an error if it has no value.
    Delete(Place),

    Unary { dst: Place, op: UnaryOp, value: Operand },
    Not { dst: Place, value: Operand },
    Binary { dst: Place, op: BinaryOp, left: Operand, right: Operand },
    /// The operator of `left op= right`, which changes `left` itself if that is a list or an array.
    InPlace { dst: Place, op: BinaryOp, left: Operand, right: Operand },
    /// With `is_tested`, the next instruction is a `Branch` that takes the result.
    Compare { dst: Place, op: Comparison, left: Operand, right: Operand, is_tested: bool },

    Tuple { dst: Place, items: Box<[Item]> },
    List { dst: Place, items: Box<[Item]> },
    Set { dst: Place, items: Box<[Item]> },
    /// A missing key is `**value`.
    Dict { dst: Place, items: Box<[(Option<Operand>, Operand)]> },
    /// Start, stop and step; one left out is the constant `None`.
    Slice { dst: Place, parts: [Operand; 3] },
    /// Adds to the list or the set that a comprehension is building.
    Append { list: Reg, value: Operand },
    /// Adds to the dict that a comprehension is building.
    Insert { dict: Reg, key: Operand, value: Operand },
    /// One item for each of `dsts`, written in order. The one at `star` gets a list of those left over.
    Unpack { dsts: Box<[Place]>, star: Option<u32>, value: Operand },
    /// The text of one field of an f-string: `{value!conversion:spec}`.
    Format { dst: Place, value: Operand, conversion: Option<char>, spec: Option<Operand> },
    /// Joins the strings of an f-string.
    Concat { dst: Place, parts: Box<[Operand]> },

    GetItem { dst: Place, container: Operand, index: Subscript, update: Option<Update> },
    SetItem { value: Operand, container: Operand, index: Subscript },
    DeleteItem { container: Operand, index: Operand },
    GetAttr { dst: Place, object: Operand, name: Box<AttributeName> },
    /// `GetAttr` for the callee of a `Call`. To save binding a method, the evaluator keeps its receiver in `dst + 1`,
    /// which counts as part of `dst` and which nothing else names.
    GetMethod { dst: Reg, object: Operand, name: Box<AttributeName> },
    SetAttr { value: Operand, object: Operand, name: Box<AttributeName> },
    DeleteAttr { object: Operand, name: Rc<str> },

    /// Makes a closure. It shares the cells that `code.captures` lists; there is an operand for each default.
    Function { dst: Place, code: Rc<Code>, defaults: Box<[Operand]> },
    Call { dst: Place, call: Box<Call> },
    Return(Operand),
    /// Suspends a generator. `dst` gets what it is resumed with; a `yield` whose value is unused has none.
    Yield { dst: Option<Place>, value: Operand },
    /// Yields all that the iterator gives, and hands it what the generator is resumed with. `dst` gets what it returns.
    YieldFrom { dst: Place, iterator: Reg },
    Raise(Operand),
    RaiseFrom { exception: Operand, cause: Operand },
    /// A bare `raise`.
    RaiseAgain,
    /// Raises `AssertionError`, with this message.
    FailAssertion(Option<Operand>),

    /// Comes before a handler's range. It raises any late error of earlier statements, which the handler must not get.
    Guard,
    /// Comes before control leaves a handler's range. It raises any late error of the statements in it.
    Settle,
    /// Whether the error that a handler has left in `caught` is of one of these classes.
    Matches { dst: Place, caught: Reg, classes: Operand },
    /// The exception object of that error.
    Exception { dst: Place, caught: Reg },
    /// Sends the error on its way again, if the register holds one.
    Rethrow(Reg),
    /// Calls `__enter__`, and leaves the bound `__exit__` in `exit`.
    EnterContext { dst: Place, exit: Reg, manager: Operand },
    /// Calls that, with the error in `reason` if there is one. If the call suppresses it, `reason` becomes `None`.
    ExitContext { exit: Reg, reason: Reg },

    Jump(Pc),
    /// Jumps if the truth of `test` is `when`.
    Branch { test: Operand, when: bool, target: Pc },
    /// `iter(iterable)`
    Iterate { dst: Reg, iterable: Operand },
    /// Starts a run of a loop, whose head is next.
    Enter(LoopId),
    /// The head of a `for`. With no item left, it empties `iterator`, leaves `dst` alone and jumps to `exhausted`.
    Next { dst: Place, iterator: Reg, exhausted: Pc },
    /// The back edge: Ctrl-C acts here, pending array work may run, and the loop goes on at `head`.
    Repeat { id: LoopId, head: Pc },

    Import { dst: Place, module: Rc<str>, what: Box<Imported> },
    /// `from module import *`
    ImportAll(Rc<str>),
    /// `%name argument`
    Command { dst: Place, command: Box<Command> },
}

/// An item of a tuple or a list, or a positional argument.
#[derive(Clone, Copy, Debug)]
pub struct Item {
    pub value: Operand,
    /// `*value`
    pub is_starred: bool,
}

/// What stands between square brackets.
#[derive(Clone, Debug, PartialEq)]
pub enum Subscript {
    One(Operand),
    /// `a[i, j]`, with no tuple made. A tuple of literals alone is one constant.
    Tuple(Box<[Operand]>),
}

impl Subscript {
    pub fn operands(&self) -> &[Operand] {
        match self {
            Subscript::One(only) => std::slice::from_ref(only),
            Subscript::Tuple(items) => items,
        }
    }
}

/// Marks the `GetItem` that starts `a[i] op= v`. The code for `v` follows it, then the `InPlace`, and right after that
/// the `SetItem`, on the same container and index.
#[derive(Clone, Copy, Debug)]
pub struct Update {
    /// The position of the `InPlace`.
    pub operator: Pc,
    /// Whether `v` calls nothing, so that an array's item may as well be read after it, and updated in one step.
    pub may_wait: bool,
}

pub struct AttributeName {
    pub text: Rc<str>,
    /// The registry's table and entry that the name was last found in.
    pub(crate) cache: Cell<Option<(u32, u32)>>,
    /// The text as dicts look it up, and where the last instances had it.
    pub(crate) name: Name,
    pub(crate) routes: Routes,
}

impl std::ops::Deref for AttributeName {
    type Target = str;

    fn deref(&self) -> &str {
        &self.text
    }
}

impl AttributeName {
    pub(super) fn new(text: &Rc<str>) -> Box<AttributeName> {
        Box::new(AttributeName {
            text: text.clone(),
            cache: Cell::default(),
            name: Name::new(text),
            routes: Routes::default(),
        })
    }
}

pub struct Call {
    pub callee: Operand,
    /// Whether a `GetMethod` gave the callee.
    pub is_method: bool,
    /// Whether it has no keyword and no star.
    pub(crate) is_by_position: bool,
    pub positional: Box<[Item]>,
    /// A missing name is `**value`.
    pub keywords: Box<[(Option<Rc<str>>, Operand)]>,
}
