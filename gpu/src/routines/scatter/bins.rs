//! Merges many updates of a small target: each block has a [`Table`] of all the places.

use super::table::{self, Entry, ITEMS, Table};
use crate::array::DType;
use crate::element::{Elements, Num};
use crate::error::Result;
use crate::graph::{Invocation, Routine};
use crate::kernel::{Sharing, Ty, Val};
use crate::routines::feed::{CHUNK_UNIT, Feed, LONGEST_CHUNK, Pass};
use crate::routines::fold::Fold;

/// The sizes of a table. In a smaller one, fewer bits tell the bins apart.
const TABLE_BYTES: [usize; 3] = [2 << 10, 8 << 10, 48 << 10];

/// A block has bins of its own to clear and merge, which is worth it if it has this many updates for each.
const UPDATES_PER_BIN: usize = 4;

/// About as many as the largest cards run at once.
const MOST_BLOCKS: usize = 512;

/// Takes positions and values, and gives each block's row of totals, one for each place.
#[derive(Clone, Copy)]
pub struct Bins {
    fold: Fold,
    places: usize,
    chunk: usize,
    capacity: u32,
}

/// The size of the table that holds this many places, if one does.
pub fn table_bytes(fold: Fold, places: usize) -> Option<usize> {
    TABLE_BYTES.into_iter().find(|&bytes| (1..=bytes).contains(&(places * fold.dtype.size())))
}

impl Bins {
    /// For `count` updates in chunks of at least `least`, if there are few enough places.
    pub fn new(fold: Fold, places: usize, count: usize, least: usize) -> Option<Bins> {
        let bytes = table_bytes(fold, places)?;
        let chunk = count
            .div_ceil(MOST_BLOCKS)
            .max(places * UPDATES_PER_BIN)
            .clamp(least, LONGEST_CHUNK)
            .next_multiple_of(CHUNK_UNIT);
        Some(Bins { fold, places, chunk, capacity: (bytes / fold.dtype.size()) as u32 })
    }

    pub fn blocks(&self, count: usize) -> usize {
        count.div_ceil(self.chunk)
    }
}

impl Routine for Bins {
    fn name(&self) -> &'static str {
        "bins"
    }

    fn fused_inputs(&self) -> usize {
        2
    }

    fn run(&self, call: &Invocation<'_>) -> Result<()> {
        let Bins { fold, places, chunk, capacity } = *self;
        let pass = Pass { chunk, threads: call.device.target().block_threads(table::THREADS), ..Pass::new(call) };
        let args = [call.output.address(), places as u64];
        pass.launch("scatter_bins", (fold, capacity), &args, |feed| build(feed, fold, capacity))
    }
}

fn build<'b>(feed: &Feed<'b>, fold: Fold, capacity: u32) {
    let (block, b) = (feed.block, feed.block.b);
    let (output, places) = (Elements::param(b, fold.dtype, Sharing::Plain), b.param(Ty::U32));
    let table = Table::new(block, fold, capacity, places);
    let entry = |exists: Val<'b>, inputs: &[Num<'b>]| {
        let position = inputs[0].cast(DType::UInt64).re;
        Entry { exists: exists & position.lt(places.to(Ty::U64)), bin: position.to(Ty::U32), value: inputs[1] }
    };
    if block.threads == 1 {
        feed.each(|_, inputs| table.update(entry(b.bool(true), inputs)));
    } else {
        b.range(feed.start, feed.end, block.threads * u32::from(ITEMS), |tile| {
            let first = tile + block.thread.to(tile.ty()) * ITEMS;
            let run = feed.run(first, ITEMS);
            let entries = run.iter().enumerate().map(|(item, inputs)| entry((first + item).lt(feed.size), inputs));
            table.update_together(&entries.collect::<Vec<_>>());
        });
    }
    table.copy_to(output.offset(block.number * places), places);
}
