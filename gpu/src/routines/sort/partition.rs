//! Partitions lines about the element of one rank. A GPU selects that pivot, and then splits each line into what is less,
//! equal and greater: a warp counts those three in its chunk, and after a scan of the counts it writes them out in order.

use super::PartialSort;
use super::key::Key;
use crate::array::{Array, DType, normalize_axis};
use crate::element::Func;
use crate::error::{Result, bail};
use crate::graph::{Invocation, Routine};
use crate::kernel::{Builder, Format, Pointer, Sharing, Ty, Unary, Val};
use crate::routines::block::Block;
use crate::runtime::Runtime;

/// An array with fewer elements than this for each processor is sorted in fewer launches.
const FEWEST_ELEMENTS: usize = 1 << 10;

const THREADS: u32 = 256;
const CHUNK: usize = 2048;
const CLASSES: usize = 3;

/// Keys that a thread has in flight.
const LOADED_AT_ONCE: u32 = 8;

impl Runtime {
    /// A copy in which each line along an axis has the element of this `rank` in its sorted place, with none greater
    /// before it and none less after it; or else the `int64` indices that make it so.
    pub fn partition(&self, array: &Array, axis: usize, rank: usize, gives_indices: bool) -> Result<Array> {
        let length = array.shape()[normalize_axis(axis as i64, array.rank())?];
        if rank >= length && array.size() > 0 {
            bail!(Value, "kth(={rank}) out of bounds ({length})");
        }
        let sort = |array: &Array, axis| if gives_indices { self.argsort(array, axis) } else { self.sort(array, axis) };
        if array.size() < FEWEST_ELEMENTS || array.dtype().is_complex() || self.is_traced(array) {
            return sort(array, axis);
        }
        let target = self.device_for([array])?.target();
        let dtype = if gives_indices { DType::Int64 } else { array.dtype() };
        self.along_last_axis(array, axis, |lines| {
            let lines = &self.contiguous(lines)?;
            if !target.has_warps() {
                return self.routine(
                    PartialSort::new(lines, vec![rank], gives_indices),
                    &[lines],
                    lines.shape(),
                    dtype,
                );
            }
            if lines.size() >= FEWEST_ELEMENTS * target.processors as usize
                && let Some(pivots) = self.elements_of_ranks(lines, &self.full(&[1], (rank as i64).into())?)?
            {
                let shape = [lines.size() / length, CLASSES * length.div_ceil(CHUNK)];
                let counts =
                    self.routine(Split { length, stage: Stage::Count }, &[lines, &pivots], &shape, DType::UInt32)?;
                let ends = self.accumulate(Func::Add, &counts, 1, DType::UInt32)?;
                let stage = if gives_indices { Stage::Indices } else { Stage::Keys };
                return self.routine(Split { length, stage }, &[lines, &pivots, &ends], lines.shape(), dtype);
            }
            sort(lines, lines.rank() - 1)
        })
    }
}

#[derive(Clone, Copy, PartialEq, Hash)]
enum Stage {
    /// Gives each line's count of the lesser keys in each chunk, then of the equal ones, then of the greater.
    Count,
    /// These take the running totals of that too.
    Keys,
    Indices,
}

/// Takes contiguous lines, and a pivot for each.
#[derive(Clone, Copy)]
struct Split {
    length: usize,
    stage: Stage,
}

impl Routine for Split {
    fn name(&self) -> &'static str {
        if self.stage == Stage::Count { "partition counts" } else { "partition" }
    }

    fn run(&self, call: &Invocation<'_>) -> Result<()> {
        let (Split { length, stage }, target) = (*self, call.device.target());
        let (key, threads) = (Key(call.inputs[0].dtype), target.block_threads(THREADS));
        let kernel = call.device.kernel(&("partition", key, stage), |b| {
            build(&b, threads, key, stage);
            b.finish("partition", threads)
        })?;
        let addresses = [0, 1, 2].map(|input| call.inputs.get(input).map_or(0, |input| input.address()));
        let chunks = length.div_ceil(CHUNK);
        let all_chunks = call.inputs[1].layout.size() * chunks;
        let args = [&addresses[..], &[call.output.address(), all_chunks as u64, chunks as u64, length as u64]].concat();
        call.device.launch(&kernel, all_chunks.div_ceil((threads / target.warp_threads()) as usize), &args)
    }
}

fn build<'b>(b: &'b Builder, threads: u32, key: Key, stage: Stage) {
    let (block, word) = (Block::new(b, threads), Format::Full(Ty::U32));
    let written = match stage {
        Stage::Count => word,
        Stage::Keys => key.format(),
        Stage::Indices => Format::Full(Ty::U64),
    };
    let [keys, pivots, ends, output] =
        [key.format(), key.format(), word, written].map(|format| b.pointer_param(format, Sharing::Plain));
    let (all_chunks, chunks, length) = (b.param(Ty::U64), b.param(Ty::U64), b.param(Ty::U32));
    let (own, width) = (block.number.to(Ty::U64) * block.warps().max(1) + block.warp.to(Ty::U64), block.warp_width());
    b.when(own.lt(all_chunks), || {
        let (line, chunk) = (own / chunks, own % chunks);
        let (line_start, pivot) = (line * length.to(Ty::U64), key.rank(pivots.load(line)));
        let (first_count, count_of) = (line * chunks * CLASSES, |class: usize| chunks * class + chunk);
        let nexts: [_; CLASSES] = std::array::from_fn(|class| {
            let before = || ends.offset(first_count).load(count_of(class).max(1) - 1);
            b.variable(if stage == Stage::Count { length.lit(0) } else { count_of(class).ne(0).select(before(), 0) })
        });
        let start = chunk.to(Ty::U32) * CHUNK;
        let end = (start + CHUNK).min(length);
        let place = |index: Val<'b>, bits: Val<'b>| {
            let (exists, rank) = (index.lt(end), key.rank(bits));
            let mut place = index.lit(0);
            for (next, belongs) in nexts.iter().zip([rank.lt(pivot), rank.eq(pivot), rank.gt(pivot)]) {
                let members = block.ballot(exists & belongs);
                place = belongs.select(next.get() + (members & block.lanes_below()).unary(Unary::CountOnes), place);
                next.set(next.get() + members.unary(Unary::CountOnes));
            }
            if stage != Stage::Count {
                let value = if stage == Stage::Keys { bits } else { index.to(Ty::U64) };
                b.when(exists, || output.offset(line_start).store(place, value));
            }
        };
        b.range(start, end, width * LOADED_AT_ONCE, |first| {
            let indices = (0..LOADED_AT_ONCE).map(|item| first + block.lane + item * width);
            let loaded: Vec<_> =
                indices.map(|index| (index, keys.offset(line_start).load(index.min(end - 1)))).collect();
            loaded.into_iter().for_each(|(index, bits)| place(index, bits));
        });
        b.when(block.lane.eq(0) & (stage == Stage::Count), || {
            let counts = Pointer { format: word, ..output }.offset(first_count);
            nexts.iter().enumerate().for_each(|(class, next)| counts.store(count_of(class), next.get()));
        });
    });
}
