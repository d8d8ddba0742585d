//! Branches and loops, and what crosses the places where paths meet.

mod branches;
mod iterate;
mod merges;
mod moves;
mod parts;
mod plan;
mod repeat;

use frit_gpu::kernel::Val;
use frit_interp::code::Pc;
pub use iterate::MOST_COPIES;
pub use merges::{Live, Target};
use rustc_hash::FxHashMap;

use super::symbols::Sym;
use crate::formula::CounterId;

#[derive(Default)]
pub struct Control<'b> {
    merges: Vec<merges::Merge<'b>>,
    /// The merge that a jump to each place leads to, by its frame.
    pub targets: Vec<(u64, Pc, Target)>,
    /// What each loop carried when it was last gone through, so that an inner loop need not find it again.
    plans: FxHashMap<u64, merges::Plans<'b>>,
    /// The open loops with a small constant count: each one's key, its counter, and that count.
    short_loops: Vec<(u64, CounterId, i128)>,
    counters: u32,
    /// While the code for one of a number's types is written with no branch around it, where it counts.
    pub guard: Option<Val<'b>>,
    /// The lists and iterators that may have a name which the specialiser cannot follow, by their identities.
    pub frozen: FxHashMap<usize, Sym<'b>>,
    /// Whether more statements have been left to the interpreter, which calls for a fresh start.
    pub has_new_exits: bool,
    /// While a comparison with a running value is specialised, the variables that its branch has assigned.
    pub contest: Option<Vec<usize>>,
    /// How often each variable of a parallel loop has been updated.
    pub versions: FxHashMap<usize, u32>,
}
