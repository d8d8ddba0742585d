//! The kernel IR: typed, structured code that both back ends translate one instruction at a time.
//!
//! Invariant: no instruction traps, and each has one exact meaning, given by [`fold`]. A value is visible from
//! its definition to the end of the statement list that holds it; only a [`Var`] carries data out of one.
//! [`Kernel::verify`] checks the rules stated here, and `Display` prints a kernel.

mod builder;
mod eval;
pub mod fold;
mod meeting;
mod phases;
mod pointer;
mod print;
mod replay;
mod slices;
mod tiles;
mod val;
mod verify;
mod walk;

use std::sync::Arc;

use crate::error::Origin;

pub use builder::{Builder, Definition, Scope, Variable};
pub use meeting::Meeting;
pub use phases::Phases;
pub use pointer::Pointer;
pub use replay::Replay;
pub use tiles::{Factor, Tile};
pub use val::{Like, Val};
pub use walk::remove_dead_code;

/// The threads of a GPU's block run in groups of this many, which can exchange registers.
pub const WARP: u32 = 32;

/// The type of one lane of a value. Narrower dtypes live in these, widened when they are loaded.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Ty {
    Bool,
    I32,
    U32,
    I64,
    U64,
    F32,
    F64,
}

impl Ty {
    pub fn is_float(self) -> bool {
        matches!(self, Ty::F32 | Ty::F64)
    }

    pub fn is_signed(self) -> bool {
        matches!(self, Ty::I32 | Ty::I64)
    }

    pub fn is_integer(self) -> bool {
        !self.is_float() && self != Ty::Bool
    }

    pub fn bits(self) -> u32 {
        match self {
            Ty::Bool => 1,
            Ty::I32 | Ty::U32 | Ty::F32 => 32,
            Ty::I64 | Ty::U64 | Ty::F64 => 64,
        }
    }

    /// The unsigned integer of the same width.
    pub fn unsigned(self) -> Ty {
        if self.bits() == 64 { Ty::U64 } else { Ty::U32 }
    }

    /// The signed integer of the same width.
    pub fn signed(self) -> Ty {
        if self.bits() == 64 { Ty::I64 } else { Ty::I32 }
    }
}

/// A value of several lanes is "wide": vector registers on the CPU, and as many plain registers on the GPU.
/// Arithmetic works lane by lane, on operands of equal width.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Type {
    pub ty: Ty,
    /// Up to 32, and on the CPU a power of two.
    pub lanes: u8,
}

/// A value that is defined once. Indexes [`Body::values`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Value(pub u32);

/// A mutable register. Until it is set, it reads as an unspecified value. Indexes [`Body::vars`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Var(pub u32);

/// Names a [`Stmt::Block`] or a [`Stmt::Loop`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Label(pub u32);

/// One lane's bits, zero-extended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Const {
    pub ty: Ty,
    pub bits: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Unary {
    /// Floats and integers; integers wrap.
    Neg,
    /// Floats and signed integers; integers wrap.
    Abs,
    /// Booleans and integers.
    Not,
    /// Correctly rounded.
    Sqrt,
    Floor,
    Ceil,
    Trunc,
    /// To the nearest whole number, ties to even.
    Rint,
    /// Integers; the result has the operand's type.
    LeadingZeros,
    /// Integers; the result has the operand's type.
    CountOnes,
    /// The float16 in the low bits of a `U32`, as an `F32`.
    FromHalf,
    /// An `F32` rounded to float16, in the low bits of a `U32`.
    ToHalf,
    /// The hardware's approximations for `F32`. Only GPU kernels built for fast maths hold these.
    Approx(Approx),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Approx {
    Exp2,
    Log2,
    Sin,
    Cos,
}

/// Both operands have the result's type, except that a shift count is a `U32` below the width of what it shifts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Binary {
    Add,
    Sub,
    Mul,
    /// Integers truncate. A zero divisor, or `MIN / -1`, gives an unspecified value and does not trap.
    Div,
    /// Integers only: what goes with `Div`.
    Rem,
    /// Integers only: the upper half of the full product.
    MulHigh,
    /// Integers only; floats compare and select, since the hardware disagrees on NaN and zero.
    Min,
    Max,
    /// Booleans and integers, as are `Or` and `Xor`.
    And,
    Or,
    Xor,
    Shl,
    /// Arithmetic for signed types.
    Shr,
    /// Floats: the first operand's magnitude with the second one's sign.
    CopySign,
}

/// Not for booleans. With a NaN, only `Ne` holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Compare {
    Eq,
    Ne,
    Lt,
    Le,
    Gt,
    Ge,
}

/// A `U32` that tells a thread where it is. Grids and blocks have one dimension.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Special {
    Thread,
    Block,
    BlockCount,
}

/// How an element lies in memory. The narrow ones load as `I32` or `U32`, and stores truncate to them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Format {
    I8,
    U8,
    I16,
    U16,
    /// Any type but `Bool`.
    Full(Ty),
}

impl Format {
    pub fn ty(self) -> Ty {
        match self {
            Format::I8 | Format::I16 => Ty::I32,
            Format::U8 | Format::U16 => Ty::U32,
            Format::Full(ty) => ty,
        }
    }

    pub fn bytes(self) -> u32 {
        match self {
            Format::I8 | Format::U8 => 1,
            Format::I16 | Format::U16 => 2,
            Format::Full(ty) => ty.bits() / 8,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Space {
    /// The device's memory. A base is a `U64` address.
    Global,
    /// The block's [`Kernel::shared_bytes`], not initialised. A base is a `U32` byte offset.
    Shared,
    /// The thread's [`Kernel::local_bytes`], not initialised. A base is a `U32` byte offset.
    Local,
}

/// The element at `base + index * format.bytes()`. The base has one lane; the index is an integer of any type.
///
/// A wide access with a one-lane index covers consecutive elements; on the GPU it must be aligned to its whole size,
/// or to 16 bytes if that is less. With a wide index, each lane has its own element, and lanes store in order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Place {
    pub space: Space,
    pub format: Format,
    pub base: Value,
    pub index: Value,
}

/// Who may write a place while the kernel runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Sharing {
    /// Nobody, so a load may be cached, moved or merged with its twin.
    ReadOnly,
    /// This thread, or its block on the other side of a barrier.
    Plain,
    /// Other blocks or the host: each access goes to the memory that all of them see, in one piece. One lane only.
    Volatile,
    /// As `Volatile`, and no later access of this thread is made before the load. Only for loads from global memory.
    Acquire,
}

impl Sharing {
    pub fn is_volatile(self) -> bool {
        matches!(self, Sharing::Volatile | Sharing::Acquire)
    }
}

/// A relaxed read-modify-write of one 32-bit or 64-bit integer, which gives the old value. `Add` takes floats too.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Atomic {
    Add,
    Min,
    Max,
    And,
    Or,
    Xor,
    Exchange,
    /// Writes only if the place holds this value.
    ExchangeIf(Value),
}

/// Which thread of the warp a shuffle reads, given its `U32` operand. Past either end, a thread reads itself.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Shuffle {
    Up,
    Down,
    Xor,
    Index,
}

/// Constants that a kernel indexes at run time.
#[derive(Debug, PartialEq, Eq, Hash)]
pub struct Table {
    /// An identifier, unique among tables.
    pub name: &'static str,
    /// Any type but `Bool`.
    pub ty: Ty,
    pub bits: &'static [u64],
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Expr {
    /// The same constant in every lane.
    Const(Const),
    /// A kernel's 64-bit launch argument, whose low bits are the value (a boolean is 0 or 1), or a function's argument.
    Param(u32),
    Special(Special),
    Get(Var),
    Unary(Unary, Value),
    Binary(Binary, Value, Value),
    Compare(Compare, Value, Value),
    /// `a * b + c`, rounded once.
    Fma(Value, Value, Value),
    /// `if a { b } else { c }`, for any type.
    Select(Value, Value, Value),
    /// To the result's type, neither being `Bool`. Integers wrap or extend by their own sign; floats round to nearest;
    /// a float becomes an integer by truncation, saturating, with NaN giving 0.
    Convert(Value),
    /// The same bits as another type of that width.
    Bitcast(Value),
    /// A one-lane value in every lane.
    Splat(Value),
    /// One-lane values side by side.
    Pack(Vec<Value>),
    Lane(Value, u8),
    /// Whether any lane of a boolean holds. One lane.
    Any(Value),
    /// The index is a `U32` within the table, as wide as the result.
    Lookup(&'static Table, Value),
    Load(Place, Sharing),
    /// One lane, in global or shared memory.
    Atomic(Atomic, Place, Value),
    /// GPU only, one lane, not `Bool`. All 32 threads of the warp must arrive.
    Shuffle(Shuffle, Value, Value),
    /// GPU only: a `U32` with a bit for each thread of the warp whose boolean holds. All 32 must arrive.
    Ballot(Value),
    /// Only in a kernel [by hand](Kernel::is_by_hand). The origin is blamed if the threads can never all arrive.
    Meet(Meeting, Vec<Value>, Origin),
}

#[derive(Clone, Debug, Hash)]
pub enum Stmt {
    Let(Value, Expr),
    Set(Var, Value),
    Store(Place, Sharing, Value),
    /// Starts to bring a place in global memory into a GPU's cache. It changes no result.
    Prefetch(Place),
    /// The condition has one lane.
    If(Value, Vec<Stmt>, Vec<Stmt>),
    /// Runs once; a `Break` leaves early.
    Block(Label, Vec<Stmt>),
    /// Repeats until a `Break` leaves.
    Loop(Label, Vec<Stmt>),
    /// Leaves an enclosing block or loop. Always the last statement of its list.
    Break(Label),
    Call(Call),
    /// Waits for all the threads of the block, and makes their writes visible to it. Nothing on the CPU.
    Barrier,
    /// GPU only: the same for the 32 threads of the warp.
    WarpBarrier,
    /// Orders this thread's memory accesses as the whole device sees them.
    Fence,
    Tile(Tile),
    Comment(Comment),
}

/// Text for the reader of the generated code. It may hold any character.
#[derive(Clone, Debug, Hash)]
pub struct Comment {
    pub text: String,
    /// The file and the line that the code after it comes from, for a profiler.
    pub line: Option<(String, u32)>,
}

/// Calls a function, out of line, once for each lane. Arguments, results and the guard are equally wide.
#[derive(Clone, Debug, Hash)]
pub struct Call {
    pub function: Arc<Function>,
    pub args: Vec<Value>,
    pub results: Vec<Value>,
    pub guard: Option<Guard>,
}

/// Makes a call a cold path: lanes where `condition` fails skip it, and take their results from `otherwise`.
#[derive(Clone, Debug, Hash)]
pub struct Guard {
    pub condition: Value,
    pub otherwise: Vec<Value>,
}

#[derive(Clone, Debug, Default, Hash)]
pub struct Body {
    pub values: Vec<Type>,
    pub vars: Vec<Type>,
    pub stmts: Vec<Stmt>,
}

/// A pure function of one-lane values. It touches no memory but tables, and may call others, never itself.
#[derive(Debug, Hash)]
pub struct Function {
    /// An identifier. Functions of one name are the same function.
    pub name: String,
    pub params: Vec<Ty>,
    pub body: Body,
    /// Defined in the body's outermost list.
    pub results: Vec<Value>,
    /// CPU only: code of this process that stands in for the body, from two `F64`s to one.
    pub host: Option<fn(f64, f64) -> f64>,
}

#[derive(Clone, Debug, Hash)]
pub struct Kernel {
    /// An identifier.
    pub name: String,
    /// How many 64-bit arguments a launch passes; at most [`Kernel::MAX_PARAMS`].
    pub params: u32,
    /// Threads in a block: a multiple of 32 on the GPU, and 1 on the CPU unless it is by hand.
    pub threads: u32,
    /// On the GPU, at most [`Kernel::MAX_SHARED_BYTES`] unless it is by hand or has a [`Tile`], and so is built for one
    /// card. Offset 0 is aligned to 16 bytes, as it is in local memory.
    pub shared_bytes: u32,
    pub local_bytes: u32,
    /// Allows contraction, and approximate `F32` division and square roots.
    pub fast_math: bool,
    /// Whether someone waits for its first launch, which is so short that compiling soon matters more than compiling well.
    pub is_brief: bool,
    /// Whether all its blocks run at once, so that one may wait for another. On a GPU, a launch then has no more blocks
    /// than the card can hold. On the CPU, only a kernel by hand can be resident.
    pub is_resident: bool,
    /// Whether the program lays out its threads, as with `numba.cuda`. They may end at any point, and wait for each
    /// other only at a [`Meeting`]. Its blocks have as many threads on the CPU as on a GPU.
    pub is_by_hand: bool,
    pub body: Body,
}

impl Kernel {
    /// Old PTX allows 4,096 bytes of parameters.
    pub const MAX_PARAMS: u32 = 512;
    pub const MAX_THREADS: u32 = 1024;

    /// What every card gives a block without being asked for more.
    pub const MAX_SHARED_BYTES: u32 = 48 << 10;
}
