//! Arrays inside a loop, whether made there or outside.

mod assignment;
mod elements;
mod expressions;
mod lists;
mod order;
mod rearranging;
mod reduce;
mod scratch;
mod sequences;
mod updates;
mod views;
mod written_out;

use std::rc::Rc;

pub use elements::Loaded;
use frit_gpu::DType;
use frit_gpu::kernel::{Value, Variable};
use frit_interp::Span;
pub use lists::Items;
use rustc_hash::{FxHashMap, FxHashSet};
pub use updates::Update;

use super::code::Selection;
use super::symbols::Owner;

#[derive(Default)]
pub struct Memory<'b> {
    /// Counts the writes to arrays so far, and says which was the last for each buffer.
    pub writes: u32,
    last_writes: FxHashMap<Owner, u32>,
    /// In a kernel, that count when other threads' writes last became visible.
    pub last_barrier: u32,
    accesses: u32,
    /// The static shared arrays, by where each is declared and what it holds, with their offsets; and their bytes.
    pub shared: FxHashMap<(Span, DType, Vec<i128>), u32>,
    pub shared_bytes: u32,
    /// The scratch arrays, in the order that the code makes them, and the registers of those that are small.
    pub made: Vec<Owner>,
    registers: FxHashMap<Owner, Rc<[Vec<Variable<'b>>]>>,
    /// Arrays that a merge copied while another name viewed them, which is unseen unless one is written.
    shared_copies: Vec<(Owner, Span)>,
    /// The scratch arrays that a hot loop gives to the interpreter.
    pub handed_over: FxHashSet<Owner>,
    /// The views that have crossed the heads of the open loops: whose each may be, and its address.
    pub carried: Vec<(Rc<[Owner]>, Value)>,
    pub selections: Vec<Selection<'b>>,
    /// Whether the operation at hand has a literal operand, which the interpreter would compile in.
    pub has_literal: bool,
    /// Scratch arrays in C order that the interpreter would lay out like the arrays that they are made from.
    pub doubtful_order: FxHashSet<Owner>,
    /// The arrays that have been taken to be in no such doubt, and whether the operation at hand always gives C order.
    trusted_order: FxHashSet<Owner>,
    pub makes_c_order: bool,
    /// Whether a doubtful one has been reshaped, while every array so far lay in C order.
    pub relies_on_order: bool,
    /// The numbers that are an element combined with a term, by their registers; and the last that made an update.
    derived: FxHashMap<Value, Vec<written_out::Derived<'b>>>,
    last_derived: Option<Value>,
}
