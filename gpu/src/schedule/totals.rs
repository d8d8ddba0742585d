//! One thread's running results for the reductions of a pass along its row.
//!
//! Lanes that lie along the row are merged at once on the GPU, where that costs nothing, and at the end on the CPU.

use super::lower::Accumulator;
use super::point::Context;
use crate::element::{Partial, Reducer};
use crate::kernel::Val;

pub struct Totals<'b> {
    reducers: Vec<Reducer>,
    /// How many rows the thread has, one to a lane.
    rows: u8,
    by_row: Vec<Accumulator<'b>>,
    /// How many lanes along the row are kept apart. If that is 0, `by_lane` is empty.
    lanes: u8,
    by_lane: Vec<Accumulator<'b>>,
}

impl<'b> Totals<'b> {
    pub fn new(context: &Context<'b>, reducers: &[Reducer], rows: u8) -> Totals<'b> {
        let tiling = context.form.tiling;
        let apart = tiling.lanes.filter(|_| !tiling.across && context.form.has_vectors).map(|lanes| lanes.count);
        let accumulators = |lanes| reducers.iter().map(|&reducer| Accumulator::new(context, reducer, lanes)).collect();
        let (by_row, by_lane) = (accumulators(rows), apart.map_or(Vec::new(), accumulators));
        Totals { reducers: reducers.to_vec(), rows, by_row, lanes: apart.unwrap_or(0), by_lane }
    }

    /// Takes in what a point of this many lanes contributes to one reduction.
    pub fn add(&self, reduction: usize, partial: &[Val<'b>], lanes: u8) {
        match self.by_lane.get(reduction) {
            _ if lanes == self.rows => self.by_row[reduction].add(partial),
            Some(by_lane) => by_lane.add(partial),
            None => self.by_row[reduction].add(&self.reducers[reduction].merge_lanes(partial, 0, lanes)),
        }
    }

    /// Takes in the totals of a chunk, which may have less precision.
    pub fn absorb(&self, chunk: &Totals<'b>) {
        let totals = self.by_row.iter().chain(&self.by_lane);
        for (total, subtotal) in totals.zip(chunk.by_row.iter().chain(&chunk.by_lane)) {
            let widened = subtotal.get().into_iter().zip(total.get()).map(|(part, like)| part.to(like.ty()));
            total.add(&widened.collect::<Partial<'b>>());
        }
    }

    /// Each reduction's result so far, with a lane for each row.
    pub fn finish(self) -> Vec<Partial<'b>> {
        for ((by_row, by_lane), &reducer) in self.by_row.iter().zip(&self.by_lane).zip(&self.reducers) {
            by_row.add(&reducer.merge_lanes(&by_lane.get(), 0, self.lanes));
        }
        self.by_row.iter().map(Accumulator::get).collect()
    }
}
