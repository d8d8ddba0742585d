//! What only the nest of a kernel by hand holds. Its body is the code of one thread.

use std::rc::Rc;

use frit_gpu::kernel::{Meeting, Value};
use frit_interp::Span;

use super::Fault;

pub struct Threads {
    /// The user's function.
    pub name: Rc<str>,
    pub shape: Shape,
    /// The dynamic shared memory comes first, and then the static arrays.
    pub shared_bytes: u32,
}

/// All that a kernel's code depends on, of how it is launched.
#[derive(Clone, Copy, PartialEq)]
pub struct Shape {
    pub block: [u32; 3],
    /// A bound on the blocks along each axis.
    pub most_blocks: [u32; 3],
    pub dynamic_bytes: u32,
    pub fast_math: bool,
    /// Whether it tells [`crate::races`] of each access.
    pub is_watched: bool,
}

impl Shape {
    pub fn threads(&self) -> u32 {
        self.block.iter().product()
    }
}

/// Where a thread is. A number is that of an axis.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Coordinate {
    Thread(usize),
    Block(usize),
    Lane,
}

/// Threads wait for each other. A wide operand or result is listed lane by lane.
pub struct Meet {
    pub meeting: Meeting,
    /// A block's barrier may take a flag here, and then gives the number of threads in which that holds.
    pub operands: Vec<Value>,
    /// There is always one, which also tells this meeting from the others.
    pub results: Vec<Value>,
    /// What to raise if some of the threads do not come.
    pub fault: Rc<Fault>,
    pub span: Span,
}

impl Meet {
    /// Whether the whole block must reach it.
    pub fn is_barrier(&self) -> bool {
        matches!(self.meeting, Meeting::Block | Meeting::Grid)
    }

    /// Whether it must count the threads that reach it, even if all are sure to.
    pub fn is_counting(&self) -> bool {
        self.meeting == Meeting::Grid || (self.meeting == Meeting::Block && !self.operands.is_empty())
    }
}

/// How `cuda.atomic` makes an element's new value from its old one and an operand.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum AtomicOp {
    Add,
    And,
    Or,
    Xor,
    /// A NaN on either side leaves the element as it is, as it does for `Min`.
    Max,
    Min,
    /// A NaN in the element is replaced, as it is for `NanMin`.
    NanMax,
    NanMin,
    /// Counts up to the operand, and then starts again from 0.
    Increment,
    /// Counts down to 0, and then starts again from the operand.
    Decrement,
    Exchange,
    /// Only if the element equals this.
    ExchangeIf(Value),
}
