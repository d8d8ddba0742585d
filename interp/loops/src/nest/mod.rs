//! The typed loop nest: what a loop does, for inputs of known types, with nothing yet decided about threads.
//!
//! Arithmetic is kernel IR, held as pieces between the nest's own operations. Those say what is read, written, reduced
//! or reported, and leave it to `emit` to say how. [`Nest::verify`] checks the rules, and `Display` prints a nest.
//!
//! Invariant: a value is visible from its definition to the end of the list of nodes that holds it.

mod build;
mod hoist;
mod print;
mod threads;
mod verify;
mod walk;

use std::rc::Rc;

pub use build::{Gap, Mark, Writer};
use frit_gpu::element::Reducer;
use frit_gpu::kernel::{Body, Stmt, Ty, Value, Var};
use frit_gpu::{DType, Reduction};
use frit_interp::code::{LoopId, Pc, Place};
use frit_interp::{CompareOp, ErrorKind, Span};
pub use hoist::Prologue;
use smallvec::SmallVec;
pub use threads::{AtomicOp, Coordinate, Meet, Shape, Threads};
pub use walk::{holds, retain, walk, walk_arithmetic};

use crate::Refusal;
use crate::formula::{CounterId, Formula};
use crate::inputs::NumType;
use crate::recipe::Recipe;

pub struct Nest {
    /// The outermost axis of a parallel loop, whose `body` is one iteration. A hot loop's `body` is all the rest of it.
    pub parallel: Option<Counter>,
    /// For a kernel by hand, which counts as a parallel loop whose iterations are its threads.
    pub threads: Option<Threads>,
    pub body: Vec<Node>,
    /// The types of the values and the registers, and the constants.
    pub declarations: Body,
    pub arguments: Vec<(Argument, Value)>,
    /// The variables of the loop's own frame that it assigns.
    pub variables: Vec<Variable>,
    /// Each formula must equal its number, or must not, or the nest is not for these inputs.
    pub assumptions: Vec<(Formula, i128, bool)>,
    /// Hot: what the host computes before the loop.
    pub prologue: Option<Prologue>,
    /// Hot: why some statements are left to the interpreter.
    pub interpreted: Vec<Refusal>,
    /// The type of offsets into arrays.
    pub offsets: Ty,
    pub fast_math: bool,
}

pub enum Node {
    Compute(Vec<Stmt>),
    If(Value, Vec<Node>),
    /// Runs once; a `Break` leaves early.
    Block(Label, Vec<Node>),
    Break(Label),
    Loop(Box<Loop>),
    /// Code that is written later. A finished nest has none.
    Gap(Gap),

    /// Finds this iteration's memory for an array that it makes.
    Allocate(Box<Allocation>),
    /// Fills a new array with zeros.
    Zero(Box<Zeroing>),
    Load(Box<Access>, Parts),
    Store(Box<Access>, Parts),
    Update(Box<Access>, Box<Update>),
    /// Takes so many blocks of the random stream that is this input. It gives the key, the first one's number and the
    /// substream.
    Draw(usize, Value, [Value; 3]),

    /// Parallel: ends the iteration with an error, whose message is made from the words.
    Fail(Rc<Fault>, Vec<Value>),
    /// Parallel: calls `print`, in the order of the iterations.
    Print(Rc<Print>, Vec<Value>),
    /// Parallel: adds a term to a variable's sum, product or the like.
    Accumulate(Accumulator, Parts),
    /// Parallel: puts forward values for some variables, of which one offer in all the loop wins.
    Offer(Rc<Offer>, Parts, Vec<Value>),

    /// Hot: a statement begins. Memory and all that is kept are as the interpreter would have them here.
    Checkpoint(Pc),
    /// Hot: goes back to the latest checkpoint, and has the interpreter carry on from there.
    Exit,
    /// Hot: brings something that the interpreter will need up to date.
    Keep(Kept, Rc<Recipe>, Vec<Value>),
    /// Hot: has the host append a value to the list that is this input. Its result says that there was no room to.
    Append(usize, Rc<Recipe>, Vec<Value>, Value),
    /// By hand: combines an element with an operand. Its result is the element's old value.
    Atomic(Box<Access>, AtomicOp, Value, Value),
    /// By hand: a barrier, a vote, a shuffle or a product.
    Meet(Box<Meet>),
    /// By hand: orders the thread's accesses as others see them.
    Fence,
    /// By hand: the thread returns early, and no barrier waits for it.
    Leave,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Label(pub u32);

/// The one or two registers of a number.
pub type Parts = SmallVec<[Value; 2]>;

/// Repeats until a `Break` leaves it.
pub struct Loop {
    /// Its counter's, if it has one.
    pub id: CounterId,
    pub counter: Option<Counter>,
    pub role: Role,
    /// Whether it is part of a product or a factorisation, for which the interpreter has tuned routines.
    pub has_tuned_rival: bool,
    pub most_iterations: i128,
    pub body: Vec<Node>,
}

/// What a loop stands for.
#[derive(Clone, PartialEq)]
pub enum Role {
    /// One that the interpreter would go through too.
    Written,
    /// One in the form of an array primitive.
    Form,
    /// An axis of an array operation. No two of its iterations touch one element, unless both only read it.
    Elements,
    /// An axis of a reduction, whose accumulator is in these registers. Its terms may be taken in any order.
    Terms(Reducer, Rc<[Var]>),
}

/// Counts a loop's iterations from 0. The body tests it against `count`.
#[derive(Clone)]
pub struct Counter {
    pub id: CounterId,
    pub position: Value,
    pub count: Formula,
    /// The count itself, and that test. A parallel loop's own counter has neither.
    pub test: Option<Test>,
    /// For a `prange` whose bounds the host knows, so that it could be an axis of the grid.
    pub axis: Option<Axis>,
}

#[derive(Clone, Copy)]
pub struct Test {
    pub limit: Value,
    pub is_over: Value,
}

/// How to name an iteration in a message.
#[derive(Clone)]
pub struct Axis {
    pub name: Rc<str>,
    pub start: Formula,
    pub step: Formula,
}

/// What the host passes in. A number is that of an input.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Argument {
    Formula(Formula, Ty),
    /// The real or the imaginary part of a number.
    Word(usize, usize),
    Address(usize),
    Stride(usize, usize),
    /// How many elements there is room for in a scratch array.
    Capacity(u64),
    /// This one of the prologue's results.
    Computed(usize),
    Coordinate(Coordinate),
}

/// Whose elements a view shows.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Owner {
    Input(usize),
    /// An array made in the loop, by the key of the place that makes it.
    Scratch(u64),
    /// An array in a block's shared memory, by its offset in bytes.
    Shared(u32),
}

pub struct Allocation {
    pub key: u64,
    pub dtype: DType,
    pub size: Formula,
    pub reuse: Reuse,
    /// Its results: the address of the first element, and in a parallel loop the offset from each to the next.
    pub base: Value,
    pub unit: Option<Value>,
}

/// Whether an array may take the memory of those that were made at the same place before it.
pub enum Reuse {
    /// Unless one is at any of these addresses, or is kept for the interpreter.
    Unless(Vec<Value>),
    /// The address is 0 once there is no more room.
    Never,
}

pub struct Zeroing {
    pub key: u64,
    pub dtype: DType,
    pub base: Value,
    pub unit: Value,
    /// The offset that is one past the last element.
    pub end: Value,
}

/// One element of an array in memory. Its offset has been checked.
pub struct Access {
    /// Unique in the nest.
    pub id: u32,
    pub dtype: DType,
    /// The address of the owner's first element.
    pub base: Value,
    pub offset: Value,
    /// More than one where paths with different arrays have met.
    pub owners: Rc<[Owner]>,
    /// One for each axis of the owner, if the host can follow them.
    pub indices: Option<Vec<Formula>>,
    /// Some of what holds whenever the access is made.
    pub conditions: Vec<Formula>,
    pub span: Span,
}

/// Replaces an element by a function of it, with no other use of its old value.
pub struct Update {
    pub old: Parts,
    /// Arithmetic and checks that lead from `old` to `new`.
    pub body: Vec<Node>,
    pub new: Parts,
    /// How the update combines, if several of that kind may be made in any order.
    pub reduction: Option<Reduction>,
    /// If `new` is just `old` and this, combined by `reduction`. A float's term is in double precision.
    pub term: Option<Parts>,
}

/// Why an iteration stops.
#[derive(Clone, Copy, PartialEq)]
pub enum Cause {
    Error(ErrorKind),
    /// It needs what the iterations before it left in a variable, so the loop must be interpreted after all.
    Dependence,
}

impl From<ErrorKind> for Cause {
    fn from(kind: ErrorKind) -> Cause {
        Cause::Error(kind)
    }
}

pub struct Fault {
    pub cause: Cause,
    /// Makes the message, or the exception itself.
    pub message: Recipe,
    /// The inlined functions that it is in, innermost first, and then its place in the loop's own code.
    pub trace: Vec<(Span, Rc<str>)>,
    pub span: Span,
}

pub struct Print {
    pub positional: Vec<Recipe>,
    pub keywords: Vec<(Rc<str>, Recipe)>,
}

#[derive(Clone)]
pub struct Variable {
    pub place: Place,
    pub name: Rc<str>,
    /// Parallel: where an iteration gives it a value of its own, if any does.
    pub overwritten: Option<Span>,
    /// Parallel: whether some such value is not offered, so that it has none after the loop.
    pub is_lost: bool,
    /// Parallel: whether the code after the loop may read it.
    pub is_read_later: bool,
}

/// The terms of one type that go into one variable.
#[derive(Clone, Copy, PartialEq)]
pub struct Accumulator {
    pub variable: usize,
    pub reduction: Reduction,
    pub ty: NumType,
    /// Whether a Python `int` could pass 64 bits.
    pub may_overflow: bool,
}

pub struct Offer {
    /// The variable that is competed for.
    pub variable: usize,
    /// With `(op, ty)`, an offer wins if `key op best`. With none, the last offer wins.
    pub rule: Option<(CompareOp, NumType)>,
    /// What the winner assigns.
    pub values: Vec<(usize, Recipe)>,
    pub span: Span,
}

/// What a hot loop keeps up to date for the interpreter.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Kept {
    Variable(usize),
    /// What a `for` loop runs over, and the position of its present item.
    Iterable(LoopId),
    Position(LoopId),
}

impl Nest {
    pub fn type_of(&self, value: Value) -> Ty {
        self.declarations.values[value.0 as usize].ty
    }
}
