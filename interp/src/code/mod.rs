//! Register code: what the evaluator runs and the loop compiler reads.
//!
//! Each function, lambda, generator expression and top-level input is lowered once to a `Code`: a flat list of
//! instructions over the registers of one frame. The first registers are the variables, and the rest are temporaries.
//!
//! Invariants:
//! - Every jump goes forward, except the one `Repeat` that ends each loop. Loops nest properly.
//! - Operands are evaluated in Python's order. A variable is copied to a temporary if anything runs between its
//!   place in the source and the instruction that uses it, unless it is a local that is sure to hold the same value.
//! - A temporary is emptied at its last use on every path, since fusion relies on reference counts.
//!   (The evaluator may leave a plain number behind.)
//! - Where a statement begins, no temporary is live but the iterators of the loops around it, and what the `try` and
//!   `with` statements around it keep.

mod driver;
mod flow;
mod instr;
mod liveness;
mod lower;
mod print;

use std::any::Any;
use std::cell::{Cell, OnceCell};
use std::ops::Range;
use std::rc::Rc;

pub use driver::{Flow, LoopDriver};
pub use instr::{AttributeName, Call, Instr, Item, Operand, Place, Subscript, Update};
pub use liveness::Liveness;
pub(crate) use lower::{Home, lower};

pub use crate::operator::Comparison;
pub use crate::syntax::ast::{Capture, Imported};
use crate::{Source, Span, Value};

/// The position of an instruction.
pub type Pc = u32;

/// The position of a register in its frame.
pub type Reg = u32;

/// The position of a loop in `Code::loops`.
pub type LoopId = u32;

pub struct Code {
    /// A function's name, `<lambda>` or `<generator>`. Top-level code has an empty one.
    pub name: Rc<str>,
    /// With the classes and functions around it.
    pub qualified_name: Rc<str>,
    /// The last is a `Return`.
    pub instrs: Vec<Instr>,
    /// For each instruction, where its errors and its array work are placed.
    pub spans: Vec<Span>,
    pub constants: Vec<Value>,
    /// In the order of their heads, so an outer loop comes before those inside it.
    pub loops: Vec<Loop>,
    /// In the order of their ends, so an inner one comes before those around it.
    pub handlers: Vec<Handler>,
    /// In order. An `elif` counts as a statement. A `pass` shares its position with whatever follows it.
    pub statements: Vec<Statement>,
    /// Each use of a variable's name in the source, in order.
    pub mentions: Vec<Mention>,
    /// The name in each of the first registers. Parameters come first, in the order written.
    pub variables: Vec<Rc<str>>,
    /// The size of a frame: variables and temporaries.
    pub registers: u32,
    pub parameters: Parameters,
    pub captures: Vec<Capture>,
    /// Whether a call gives a generator, which runs the code from one `Yield` to the next. A generator expression is
    /// such a function, and is called at once with an iterator over its first iterable.
    pub is_generator: bool,
    /// Whether the code is part of frit's own library.
    pub is_library: bool,
    /// Whether a late error takes back what it changes. Most of the library changes nothing that a program can see.
    pub(crate) is_undone: bool,
    /// The file or session whose globals it uses.
    pub(crate) namespace: u32,
    pub docstring: Option<Rc<str>>,
    /// The whole definition.
    pub span: Span,
    /// Keeps the text for as long as the code can run.
    pub source: Rc<Source>,
}

/// Where an error goes on, from a `try` or a `with`.
#[derive(Clone, Debug)]
pub struct Handler {
    pub range: Range<Pc>,
    /// After the range.
    pub target: Pc,
    /// The temporary that gets the error. All above it are emptied.
    pub caught: Reg,
}

#[derive(Clone, Copy, Debug)]
pub struct Statement {
    pub pc: Pc,
    pub span: Span,
}

/// Where the source names a variable that the instruction at `pc` reads, writes or deletes.
#[derive(Clone, Debug)]
pub struct Mention {
    pub pc: Pc,
    pub place: Place,
    pub name: Rc<str>,
    pub span: Span,
}

/// In the order written: positional, `*args`, keyword-only, `**kwargs`.
#[derive(Debug, Default)]
pub struct Parameters {
    pub list: Vec<Parameter>,
    /// How many come before a `/`.
    pub positional_only: usize,
    /// How many may be given by position.
    pub positional: usize,
    /// Whether `list[positional]` is `*args`.
    pub has_rest: bool,
    /// Whether the last is `**kwargs`.
    pub has_keywords: bool,
    /// Where the annotation of each that has one is written, and under `return` that of the result.
    pub annotations: Vec<(Rc<str>, Span)>,
}

#[derive(Debug)]
pub struct Parameter {
    pub name: Rc<str>,
    /// Where its default is written.
    pub default: Option<Span>,
}

/// A `for` or `while` statement, or one `for` clause of a comprehension or a generator expression.
///
/// ```text
///             iterator = iterate(iterable)         (not in a `while`)
///             enter
/// head:       target = next(iterator) else exhausted, and its unpacking; or the test, which jumps to `exhausted`
/// body:       ...           `continue` jumps to `back_edge`; `break` clears the iterator and jumps to `exit`
/// back_edge:  repeat
/// exhausted:  the `else` block
/// exit:
/// ```
pub struct Loop {
    pub kind: LoopKind,
    /// The loop whose head or body holds this one.
    pub parent: Option<LoopId>,
    pub head: Pc,
    pub body: Pc,
    pub back_edge: Pc,
    /// Always `back_edge + 1`.
    pub exhausted: Pc,
    pub exit: Pc,
    /// The temporary that holds a `Value::Iterator` while the loop runs. A `while` has none.
    pub iterator: Option<Reg>,
    /// The iterable, or the test.
    pub span: Span,
    /// The list of a comprehension that appends exactly once in each iteration of this loop, and nowhere else.
    pub fills: Option<Reg>,
    pub heat: Heat,
    /// Whatever the `LoopDriver` keeps about this loop.
    pub state: OnceCell<Box<dyn Any>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LoopKind {
    For,
    While,
    /// It is inside an expression, so other temporaries may be live throughout it.
    Clause,
}

/// How much a loop has been interpreted, which the evaluator counts for the `LoopDriver`.
#[derive(Default)]
pub struct Heat {
    /// The iterations of this loop and of those that ran inside it, over all its runs.
    pub iterations: Cell<u64>,
    /// The driver is offered the loop at each back edge once `iterations` has reached this.
    pub due: Cell<u64>,
    /// The interpreter's count of all iterations when `iterations` was last brought up to date.
    pub(crate) counted: Cell<u64>,
}

impl Loop {
    /// The head, the body and the back edge.
    pub fn range(&self) -> Range<Pc> {
        self.head..self.exhausted
    }
}

impl Code {
    /// The innermost class that it was written in.
    pub fn class_name(&self) -> Option<&str> {
        let parts: Vec<&str> = self.qualified_name.split('.').collect();
        parts.windows(2).rfind(|pair| !pair.contains(&"<locals>")).map(|pair| pair[0])
    }

    /// Whether no temporary is live at `pc` but the iterators of the loops around it: a statement begins there, or it
    /// is the head, the back edge or an end of a `for` or `while` statement.
    pub fn begins_statement(&self, pc: Pc) -> bool {
        let is_edge = |each: &Loop| [each.head, each.back_edge, each.exhausted, each.exit].contains(&pc);
        self.statements.binary_search_by_key(&pc, |statement| statement.pc).is_ok()
            || self.loops.iter().any(|each| each.kind != LoopKind::Clause && is_edge(each))
    }

    /// The innermost one whose range holds `pc`.
    pub fn handler_at(&self, pc: Pc) -> Option<&Handler> {
        let first = self.handlers.partition_point(|handler| handler.range.end <= pc);
        self.handlers[first..].iter().find(|handler| handler.range.start <= pc)
    }

    /// The loops whose range holds `pc`, outermost first.
    pub fn loops_around(&self, pc: Pc) -> impl Iterator<Item = &Loop> {
        self.loops.iter().filter(move |each| each.range().contains(&pc))
    }

    /// The name of a variable that the instruction at `pc` uses, and where it is written.
    pub fn mention(&self, pc: Pc, place: Place) -> Option<&Mention> {
        let first = self.mentions.partition_point(|mention| mention.pc < pc);
        self.mentions[first..].iter().take_while(|mention| mention.pc == pc).find(|mention| mention.place == place)
    }

    /// The name of a variable that the code uses. A temporary has none.
    pub fn name_of(&self, place: Place) -> Option<&Rc<str>> {
        match place {
            Place::Local(register) | Place::Cell(register) => self.variables.get(register as usize),
            Place::Global(_) => self.mentions.iter().find(|mention| mention.place == place).map(|found| &found.name),
            Place::Temp(_) => None,
        }
    }
}
