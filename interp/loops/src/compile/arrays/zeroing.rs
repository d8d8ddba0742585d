//! Puts off the zeroing of a scratch array on a GPU, where it would cost a whole pass over memory. An array that is
//! filled from its start, as a recurrence fills it, is then never zeroed at all.
//!
//! Invariant: the elements before an array's mark are in memory, and the rest are zero.

use frit_gpu::element::{Elements, Num};
use frit_gpu::kernel::Variable;

use crate::compile::Compiler;
use crate::compile::symbols::View;
use crate::program::WARP;

impl<'b> Compiler<'_, 'b> {
    /// Returns whether this new array now reads as zeros.
    pub fn defer_zeroing(&mut self, view: &View<'b>) -> bool {
        let owner = view.owners[0];
        let is_deferred =
            self.options.target.is_gpu && view.base.is_some() && !self.lessons.zeroed_at_once.contains(&owner);
        if is_deferred {
            self.scratch.marks.insert(owner, self.b.variable(view.offset.lit(0)));
        }
        is_deferred
    }

    /// Learns that keeping a mark would not pay, or is not possible.
    pub(super) fn zero_at_once(&mut self, view: &View<'b>) {
        for owner in view.owners.iter().filter(|owner| self.scratch.marks.contains_key(owner)) {
            self.is_stale |= self.lessons.zeroed_at_once.insert(*owner);
        }
    }

    fn mark_of(&mut self, view: &View<'b>) -> Option<Variable<'b>> {
        if view.owners.len() > 1 {
            self.zero_at_once(view);
        }
        self.scratch.marks.get(&view.owners[0]).copied()
    }

    /// The element, given what memory holds at its place.
    pub(super) fn or_zero(&mut self, place: &View<'b>, held: Num<'b>) -> Num<'b> {
        self.mark_of(place).map_or(held, |mark| held.map(|part| place.offset.lt(mark.get()).select(part, 0)))
    }

    /// Comes before a store to `place`.
    pub(super) fn zero_up_to(&mut self, place: &View<'b>, memory: Elements<'b>) {
        let Some(mark) = self.mark_of(place) else { return };
        let (b, dtype) = (self.b, place.element.dtype);
        let zero = Num::from_parts(dtype, |_| b.int(dtype.register(), 0));
        b.range(mark.get(), place.offset, WARP, |offset| memory.store(offset, zero));
        mark.set(mark.get().max(place.offset + WARP));
    }
}
