//! Finds the elements of a few ranks in each of many short lines, as a median filter does. A thread sorts a line in its
//! registers. If the rank is known beforehand, whatever it does not depend on is dead code.

use super::key::Key;
use crate::array::{Array, Layout};
use crate::device::{Effort, Target};
use crate::error::{Result, bail};
use crate::graph::{Invocation, Routine};
use crate::kernel::{Builder, Format, Sharing, Ty, Val};
use crate::routines::block::Block;
use crate::runtime::Runtime;

/// Longer lines do not fit in registers, and fewer do not repay a kernel of their own length.
const LONGEST_LINE: usize = 128;
const FEWEST_LINES: usize = 1 << 12;

/// Where lines could simply be sorted, that kernel is repaid only if they are this short, and each processor has this many.
const LONGEST_SORTED_LINE: usize = 64;
const SORTED_LINES_PER_PROCESSOR: usize = 512;

/// How many lines a block takes on the CPU.
const CPU_LINES: usize = 1 << 12;

impl Runtime {
    /// What would be at `rank` if the elements along the last `axes` axes were sorted together.
    pub fn element_of_rank(&self, array: &Array, axes: usize, rank: usize) -> Result<Array> {
        let (shape, line) = array.shape().split_at(array.rank().saturating_sub(axes));
        let (count, length) = (shape.iter().product::<usize>(), line.iter().product::<usize>());
        if rank >= length {
            bail!(Index, "there is no rank {rank} among {length} elements");
        }
        let fits = length <= LONGEST_LINE && (FEWEST_LINES..1 << 31).contains(&count) && !array.dtype().is_complex();
        if fits && !self.is_traced(array) {
            return self.routine(
                Rank { wanted: Wanted::Fixed(rank), outer: shape.len() },
                &[array],
                shape,
                array.dtype(),
            );
        }
        let sorted = self.sort(&self.reshape(array, &[shape, &[length]].concat())?, shape.len())?;
        self.copy(&sorted.pick(shape.len(), rank as i64)?)
    }
}

/// Whether [`Rank::given`] suits these lines.
pub fn suits_any_rank(target: Target, count: usize, length: usize) -> bool {
    let fewest = FEWEST_LINES.max(SORTED_LINES_PER_PROCESSOR * target.processors as usize);
    length <= LONGEST_SORTED_LINE && (fewest..1 << 31).contains(&count)
}

#[derive(Clone, Copy, Hash)]
enum Wanted {
    Fixed(usize),
    /// So many, which a second input has as contiguous `int64`: one list for all the lines, or one for each.
    Given(usize),
}

#[derive(Clone, Copy, Hash)]
pub struct Rank {
    wanted: Wanted,
    /// How many axes number the lines.
    outer: usize,
}

impl Routine for Rank {
    fn name(&self) -> &'static str {
        "rank"
    }

    fn run(&self, call: &Invocation<'_>) -> Result<()> {
        let (input, given, device) = (&call.inputs[0], call.inputs.get(1), call.device);
        let count: usize = input.layout.shape[..self.outer].iter().product();
        let offsets = offsets_of(&input.layout, self.outer);
        let (key, threads) = (Key(input.dtype), device.target().block_threads(128));
        let kernel = device.long_kernel(&(self, key, offsets.len()), |b| {
            self.build(&b, key, offsets.len(), threads);
            b.finish(self.name(), threads)
        })?;
        let each = if threads > 1 { threads as usize } else { CPU_LINES };
        let axes = input.layout.axes().take(self.outer).flat_map(|(extent, stride)| [extent as u64, stride as u64]);
        let (ranks, rank_step) = given.map_or((0, 0), |ranks| (ranks.address(), ranks.layout.size() / count));
        let places = [input.address(), call.output.address(), ranks, rank_step as u64, count as u64, each as u64];
        let args: Vec<u64> =
            places.into_iter().chain(axes).chain(offsets.iter().map(|&offset| offset as u64)).collect();
        device.launch_long(&kernel, count.div_ceil(each), &args, Effort::stoppable(count * offsets.len() * 32))
    }
}

/// Where a line's elements lie, from its first.
fn offsets_of(layout: &Layout, outer: usize) -> Vec<i64> {
    layout.axes().skip(outer).fold(vec![0], |starts, (extent, stride)| {
        starts.iter().flat_map(|start| (0..extent as i64).map(move |at| start + at * stride)).collect()
    })
}

impl Rank {
    pub fn given(ranks: usize, outer: usize) -> Rank {
        Rank { wanted: Wanted::Given(ranks), outer }
    }

    fn build(self, b: &Builder, key: Key, length: usize, threads: u32) {
        let block = Block::new(b, threads);
        let [input, output] = [Sharing::ReadOnly, Sharing::Plain].map(|sharing| b.pointer_param(key.format(), sharing));
        let (given, rank_step) = (b.pointer_param(Format::Full(Ty::I64), Sharing::ReadOnly), b.param(Ty::U64));
        let [count, each] = [(); 2].map(|()| b.param(Ty::U32));
        let axes: Vec<_> = (0..self.outer).map(|_| (b.param(Ty::U32), b.param(Ty::I64))).collect();
        let offsets: Vec<_> = (0..length).map(|_| b.param(Ty::I64)).collect();
        let first = block.number * each;
        b.range(first + block.thread, (first + each).min(count), threads, |line| {
            let (mut input, mut rest) = (input, line);
            for &(extent, stride) in axes.iter().rev() {
                (input, rest) = (input.offset((rest % extent).to(Ty::I64) * stride), rest / extent);
            }
            let mut ranks: Vec<_> = offsets.iter().map(|&offset| key.rank(input.load(offset))).collect();
            for (low, high) in merge_exchanges(length) {
                (ranks[low], ranks[high]) = (ranks[low].min(ranks[high]), ranks[low].max(ranks[high]));
            }
            let line = line.to(Ty::U64);
            match self.wanted {
                Wanted::Fixed(rank) => output.store(line, key.of_rank(ranks[rank])),
                Wanted::Given(wanted) => (0..wanted).for_each(|which| {
                    let found = chosen(&ranks, given.load(line * rank_step + which).to(Ty::U32));
                    output.store(line * wanted + which, key.of_rank(found));
                }),
            }
        });
    }
}

/// One of these registers, which only a constant could index.
fn chosen<'b>(registers: &[Val<'b>], index: Val<'b>) -> Val<'b> {
    let half = registers.len().next_power_of_two() / 2;
    match registers.split_at(half) {
        ([], only) => only[0],
        (low, high) => (index & half).eq(0).select(chosen(low, index), chosen(high, index)),
    }
}

/// The pairs that Batcher's odd-even merge sort puts in order, in turn.
fn merge_exchanges(length: usize) -> Vec<(usize, usize)> {
    let mut pairs = Vec::new();
    for run in (0..length.next_power_of_two().ilog2()).map(|level| 1 << level) {
        for gap in (0..=usize::ilog2(run)).rev().map(|level| 1 << level) {
            let starts = (gap % run..length).step_by(2 * gap);
            let all = starts.flat_map(|start| start..start + gap).map(|low| (low, low + gap));
            pairs.extend(all.filter(|&(low, high)| high < length && low / (2 * run) == high / (2 * run)));
        }
    }
    pairs
}

#[test]
fn the_network_sorts_every_pattern_of_bits() {
    for (length, pattern) in (1..=12).flat_map(|length| (0..1_u32 << length).map(move |pattern| (length, pattern))) {
        let mut bits: Vec<u32> = (0..length).map(|at| pattern >> at & 1).collect();
        for (low, high) in merge_exchanges(length) {
            (bits[low], bits[high]) = (bits[low] & bits[high], bits[low] | bits[high]);
        }
        assert!(bits.is_sorted(), "{pattern:b} of {length}");
    }
}
