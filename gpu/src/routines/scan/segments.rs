//! A scan over consecutive elements that starts afresh at each segment: one long row, many short ones, or runs of keys.

use super::chunks::Chunk;
use super::tiles;
use crate::array::DType;
use crate::element::{Elements, Num, Slot};
use crate::error::Result;
use crate::graph::{Invocation, Routine};
use crate::kernel::{Sharing, Val};
use crate::routines::feed::{Feed, Pass};
use crate::routines::fold::Fold;

#[derive(Clone, Copy)]
pub enum Segments {
    Rows(usize),
    /// A second input has an integer for each element. Equal ones adjoin, and make a segment.
    Keyed,
}

pub struct SegmentScan {
    pub fold: Fold,
    pub segments: Segments,
}

impl Routine for SegmentScan {
    fn name(&self) -> &'static str {
        "scan"
    }

    fn fused_inputs(&self) -> usize {
        if matches!(self.segments, Segments::Keyed) { 2 } else { 1 }
    }

    fn run(&self, call: &Invocation<'_>) -> Result<()> {
        let (fold, dtype, pass) = (self.fold, call.output.dtype, Pass::new(call));
        let length = if let Segments::Rows(length) = self.segments { length as u64 } else { 0 };
        if pass.has_warps() && fold.identity.is_some() {
            let pass = Pass { chunk: (pass.threads * tiles::items_for(fold.dtype)) as usize, ..pass };
            // The counter of tickets follows the records. A lone tile needs neither.
            let (is_shared, bytes) = (pass.blocks() > 1, tiles::record_bytes(pass.blocks(), fold));
            let records = if is_shared { call.device.allocate_zeroed(bytes + 4)? } else { call.device.allocate(0)? };
            let pass = Pass { tickets: Some(if is_shared { records.address() + bytes as u64 } else { 0 }), ..pass };
            let args = [length, records.address(), pass.blocks() as u64, call.output.address()];
            return pass.launch("scan", (fold, dtype), &args, |feed| tiles::build(&Scan::declare(feed, fold, dtype)));
        }
        if fold.identity.is_none() || fold.needs_scaling() {
            let (pass, args) = (pass.with_runs_of(pass.producer.size()), [length, call.output.address()]);
            return pass
                .launch("scan_in_order", (fold, dtype), &args, |feed| Scan::declare(feed, fold, dtype).in_order());
        }
        let pass = pass.with_runs_of(pass.chunk);
        let blocks = pass.blocks();
        let (totals, keys) = (call.device.allocate(blocks * fold.dtype.size())?, call.device.allocate(blocks * 8)?);
        let args = [length, totals.address(), keys.address(), call.output.address()];
        if blocks > 1 {
            let build = |feed: &Feed<'_>| Chunk::declare(Scan::declare(feed, fold, dtype)).total();
            pass.launch_blocks(blocks - 1, "scan_totals", (fold, dtype), &args[..3], build)?;
        }
        pass.launch("scan", (fold, dtype), &args, |feed| Chunk::declare(Scan::declare(feed, fold, dtype)).scan())
    }
}

/// A scan's inputs, inside a kernel.
#[derive(Clone, Copy)]
pub struct Scan<'f, 'b> {
    pub feed: &'f Feed<'b>,
    pub fold: Fold,
    /// The output's.
    pub dtype: DType,
    pub row_length: Val<'b>,
}

impl<'f, 'b> Scan<'f, 'b> {
    fn declare(feed: &'f Feed<'b>, fold: Fold, dtype: DType) -> Scan<'f, 'b> {
        Scan { feed, fold, dtype, row_length: feed.index_param() }
    }

    /// The thread that has the first element of a segment works through all of it.
    fn in_order(&self) {
        let (Scan { feed, fold, dtype, .. }, b) = (*self, self.feed.block.b);
        let output = Elements::param(b, dtype, Sharing::Plain);
        feed.block.spread(feed.end - feed.start, |offset| {
            let (first, key) = (feed.start + offset, self.key_at(feed.start + offset));
            b.block(|done| {
                b.leave_if(self.key_before(first).eq(key), done);
                let running = Slot::new(self.value(&feed.at(first, 1)));
                output.store(first, running.get().cast(dtype));
                feed.range(first + 1, feed.size, 1, |index| {
                    b.leave_if(self.key_at(index).ne(key), done);
                    running.set(fold.merge(running.get(), self.value(&feed.at(index, 1))));
                    output.store(index, running.get().cast(dtype));
                });
            });
        });
    }

    pub fn is_keyed(&self) -> bool {
        self.feed.dtypes.len() == 2
    }

    pub fn key_at(&self, index: Val<'b>) -> Val<'b> {
        if self.is_keyed() { self.feed.at(index, 1)[1].re } else { index / self.row_length }
    }

    /// The key before this index; at the very start, one that differs from the first.
    pub fn key_before(&self, index: Val<'b>) -> Val<'b> {
        let key = self.key_at(index.min(self.feed.size).max(1) - 1);
        index.eq(0).select(!key, key)
    }

    pub fn value(&self, inputs: &[Num<'b>]) -> Num<'b> {
        inputs[0].cast(self.dtype).cast(self.fold.dtype)
    }
}
