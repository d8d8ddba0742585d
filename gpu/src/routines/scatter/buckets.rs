//! Merges many updates of a large target. Its places are cut into *buckets* that each fit a [`Table`], and the updates
//! are sorted by bucket alone: in one sweep for up to 256 of them.
//!
//! A bucket gets one block, and another for each multiple of `chunk` among its sorted updates, so that a crowded one is
//! shared. The first block writes the output, and the others write spare rows, which a last kernel merges in order.

use super::table::{self, Entry, ITEMS, Table};
use crate::array::DType;
use crate::device::Device;
use crate::element::{Elements, Slot};
use crate::error::Result;
use crate::graph::{Invocation, Routine};
use crate::kernel::{Builder, Format, Pointer, Sharing, Ty, Val};
use crate::routines::block::Block;
use crate::routines::fold::Fold;
use crate::routines::sort::{count_holding, last_holding, sort_pairs};

const BUCKET_BYTES: usize = 32 << 10;

/// Writing every place's total is cheaper than a whole sort, if there are at most this many for each update.
const PLACES_PER_UPDATE: usize = 8;

/// Counts of updates and of places stay within 32 bits, as does the status of a sweep.
const MOST: usize = 1 << 30;

const CHUNKS_PER_PROCESSOR: usize = 8;

/// Takes two vectors, of `uint32` places and of values, and gives each place's total. A place that is one past the last
/// is skipped, and none is greater.
#[derive(Clone, Copy, Hash)]
pub struct Buckets {
    pub fold: Fold,
    /// The values', which are 8 bytes long at most.
    pub dtype: DType,
}

pub fn suit(places: usize, count: usize) -> bool {
    count.max(places) < MOST && (1..=count * PLACES_PER_UPDATE).contains(&places)
}

/// What each kernel is given.
#[derive(Clone, Copy)]
struct Work<'b> {
    block: Block<'b>,
    keys: Pointer<'b>,
    values: Elements<'b>,
    /// Where each bucket starts among the sorted updates, and where the last one ends.
    starts: Pointer<'b>,
    spare_rows: Elements<'b>,
    output: Elements<'b>,
    count: Val<'b>,
    places: Val<'b>,
    buckets: Val<'b>,
    chunk: Val<'b>,
}

type Build = fn(Buckets, &Work<'_>);

impl Routine for Buckets {
    fn name(&self) -> &'static str {
        "buckets"
    }

    fn run(&self, call: &Invocation<'_>) -> Result<()> {
        let (device, width, threads) = (call.device, self.width() as usize, table::THREADS as usize);
        let (count, places) = (call.inputs[0].layout.size(), call.output.layout.size());
        let (buckets, given) = (places / width + 1, [0, 1].map(|input| call.inputs[input].address()));
        let chunks = CHUNKS_PER_PROCESSOR * device.target().processors as usize;
        let chunk = count.div_ceil(chunks).max(width);
        let sizes = [count, places, buckets, chunk].map(|size| size as u64);
        let args = |[keys, values]: [u64; 2], [starts, spare_rows]: [u64; 2]| {
            [&[keys, values, starts, spare_rows, call.output.address()], &sizes[..]].concat()
        };
        // The work may have been meant for a GPU that is no longer the current device.
        if !device.target().has_warps() {
            return self.launch(device, "scatter_totals", Buckets::in_order, 1, &args(given, [0; 2]));
        }
        let bits = width.ilog2()..(buckets * width).next_power_of_two().ilog2();
        let sorted = sort_pairs(device, given, self.dtype, count, bits)?;
        let scratch = [device.allocate(4 * (buckets + 1))?, device.allocate(count / chunk * BUCKET_BYTES)?];
        let args = args(sorted.each_ref().map(|part| part.address()), scratch.each_ref().map(|part| part.address()));
        self.launch(device, "bucket_starts", Buckets::find_starts, (buckets + 1).div_ceil(threads), &args)?;
        self.launch(device, "bucket_totals", Buckets::total_share, buckets + count / chunk, &args)?;
        self.launch(device, "bucket_merge", Buckets::merge_spare_rows, places.div_ceil(threads), &args)
    }
}

impl Buckets {
    /// How many places a bucket has: a power of two.
    fn width(self) -> u32 {
        (BUCKET_BYTES / self.fold.dtype.size()) as u32
    }

    fn launch(self, device: &Device, name: &str, build: Build, blocks: usize, args: &[u64]) -> Result<()> {
        let threads = device.target().block_threads(table::THREADS);
        let kernel = device.kernel(&(name, self), |b| {
            build(self, &self.declare(&b, threads));
            b.finish(name, threads)
        })?;
        device.launch(&kernel, blocks, args)
    }

    fn declare(self, b: &Builder, threads: u32) -> Work<'_> {
        // Told that the updates are read-only, the compiler would put off each load until its use.
        let words = || b.pointer_param(Format::Full(Ty::U32), Sharing::Plain);
        let (keys, values, starts) = (words(), Elements::param(b, self.dtype, Sharing::Plain), words());
        let [spare_rows, output] = [(); 2].map(|()| Elements::param(b, self.fold.dtype, Sharing::Plain));
        let [count, places, buckets, chunk] = [(); 4].map(|()| b.param(Ty::U32));
        Work { block: Block::new(b, threads), keys, values, starts, spare_rows, output, count, places, buckets, chunk }
    }

    fn find_starts(self, work: &Work<'_>) {
        let (Work { block, keys, starts, .. }, bucket) = (*work, work.block.in_grid());
        let is_earlier = |at| (keys.load(at) / self.width()).lt(bucket);
        block.b.when(bucket.le(work.buckets), || starts.store(bucket, count_holding(work.count, 1, is_earlier)));
    }

    fn total_share<'b>(self, work: &Work<'b>) {
        let (Work { block, keys, values, starts, chunk, .. }, width) = (*work, self.width());
        let first_block = |bucket: Val<'b>| bucket + starts.load(bucket) / chunk;
        let bucket = last_holding(work.buckets, 1, |bucket| first_block(bucket).le(block.number));
        let [start, end] = [bucket, bucket + 1].map(|bucket| starts.load(bucket));
        let (share, shares) = (block.number - first_block(bucket), end / chunk - start / chunk + 1);
        let each = (end - start + shares - 1) / shares;
        let (start, end) = (start + share * each, end.min(start + (share + 1) * each));

        let table = Table::new(block, self.fold, width, bucket.lit(width));
        block.b.range(start, end, block.threads * u32::from(ITEMS), |tile| {
            let entry = |item: u32| {
                let index = tile + block.thread + item * block.threads;
                let within = index.min(end - 1);
                Entry { exists: index.lt(end), bin: keys.load(within) % width, value: values.load(within) }
            };
            table.update_together(&(0..ITEMS.into()).map(entry).collect::<Vec<_>>());
        });
        let (own, spare) = (work.output.offset(bucket * width), self.spare_row(work, block.number - bucket - 1));
        let count = (work.places - bucket * width).min(width);
        block.b.if_else(share.eq(0), || table.copy_to(own, count), || table.copy_to(spare, count));
    }

    fn spare_row<'b>(self, work: &Work<'b>, row: Val<'b>) -> Elements<'b> {
        work.spare_rows.offset(row * self.width())
    }

    fn merge_spare_rows(self, work: &Work<'_>) {
        let (Work { block, output, .. }, place) = (*work, work.block.in_grid());
        let bucket = place.min(work.places) / self.width();
        let [first, end] = [bucket, bucket + 1].map(|bucket| work.starts.load(bucket) / work.chunk);
        block.b.when(place.lt(work.places) & first.lt(end), || {
            let total = Slot::new(output.load(place));
            block.b.range(first, end, 1, |row| {
                total.set(self.fold.merge(total.get(), self.spare_row(work, row).load(place % self.width())));
            });
            output.store(place, total.get());
        });
    }

    fn in_order(self, work: &Work<'_>) {
        let (Work { block, output, places, .. }, fold) = (*work, self.fold);
        block.spread(places, |place| output.store(place, fold.start(block.b)));
        block.spread(work.count, |index| {
            let (place, value) = (work.keys.load(index), work.values.load(index).cast(fold.dtype));
            block.b.when(place.lt(places), || output.store(place, fold.merge(output.load(place), value)));
        });
    }
}
