//! The product of a matrix in compressed rows with a dense one. On a GPU, part of a warp shares each row.
//!
//! If a few rows are far longer than the rest, the entries are also cut into *spans* of one length. A first launch sums
//! what each span has of a longer row, which can only be at its two ends, and such a row then adds up those *pieces*.
//!
//! Invariant: positions and column numbers are clamped, so arrays that describe no matrix still read only their own.

use super::block::{Block, WARP};
use super::entry::{add, add_product};
use super::sort::last_holding;
use crate::array::{Array, DType};
use crate::derive::Rule;
use crate::device::Effort;
use crate::element::{Elements, Num, Slot};
use crate::error::{Result, bail};
use crate::graph::{Invocation, Routine};
use crate::kernel::{Builder, Sharing, Shuffle, Ty, Val};
use crate::runtime::Runtime;

const GPU_THREADS: u32 = 256;

/// How many entries a GPU thread has in flight at once.
const UNROLL: u32 = 4;

/// A row is worth cutting if each of its threads would have more entries than this, on a GPU and on the CPU.
const LONG_SHARES: [usize; 2] = [256, 4 * CPU_ENTRIES];

/// About how many entries a block takes on the CPU.
const CPU_ENTRIES: usize = 1 << 15;

impl Runtime {
    /// `A @ dense`, where row `r` of `A` has the `values` in `starts[r]..starts[r + 1]`, in those `columns`. `longest` is
    /// about how many the longest row has, or 0. It decides only how the work is shared.
    pub fn sparse_product(&self, [starts, columns, values, dense]: [&Array; 4], longest: usize) -> Result<Array> {
        let (index, dtype) = (starts.dtype().promote(columns.dtype()), values.dtype().promote(dense.dtype()));
        let (&[rows @ 1..=usize::MAX], &[entries], &[inner, k]) = (starts.shape(), values.shape(), dense.shape())
        else {
            bail!(Value, "a sparse matrix's indptr and data must have one axis");
        };
        if columns.shape() != [entries] || !index.is_integer() {
            bail!(Value, "a sparse matrix needs one integer index for each of its values");
        }
        if entries == 0 || inner == 0 {
            return self.full(&[rows - 1, k], crate::Scalar::from(false).cast(dtype));
        }
        let index = if index == DType::Int32 { index } else { DType::Int64 };
        let working = if dtype.is_float() || dtype.is_complex() { dtype.promote(DType::Float32) } else { DType::Int64 };
        let inputs = [(starts, index), (columns, index), (values, working), (dense, working)];
        let inputs = inputs.iter().map(|&(array, dtype)| self.contiguous(&self.as_dtype(array, dtype)?));
        let inputs = inputs.collect::<Result<Vec<_>>>()?;
        let inputs: Vec<&Array> = inputs.iter().collect();
        let product = self.by_rule(Rule::SparseProduct, &inputs, || {
            self.routine(SparseProduct { longest }, &inputs, &[rows - 1, k], working)
        })?;
        self.as_dtype(&product, dtype)
    }
}

struct SparseProduct {
    longest: usize,
}

#[derive(Clone, Copy, PartialEq, Hash)]
enum Stage {
    Rows,
    Pieces,
    RowsWithPieces,
}

#[derive(Clone, Copy, Hash)]
struct Variant {
    dtype: DType,
    index: DType,
    /// What counts entries, columns and results.
    counter: Ty,
    threads: u32,
    /// How many threads share a result.
    sharers: u32,
    is_vector: bool,
    stage: Stage,
}

impl Routine for SparseProduct {
    fn name(&self) -> &'static str {
        "sparse product"
    }

    fn run(&self, call: &Invocation<'_>) -> Result<()> {
        let (entries, inner) = (call.inputs[2].layout.size(), call.inputs[3].layout.shape[0]);
        let (rows, k, has_warps) =
            (call.output.layout.shape[0], call.output.layout.shape[1], call.device.target().has_warps());
        let (dtype, index) = (call.output.dtype, call.inputs[0].dtype);
        // With many columns, neighbouring threads take neighbouring ones, and read the dense matrix's rows together.
        let sharers_for = |length: usize| match has_warps {
            true => length.div_ceil(UNROLL as usize).min(WARP as usize / k).max(1).next_power_of_two(),
            false => 1,
        };
        let (mean, long_share) = (entries.div_ceil(rows), LONG_SHARES[usize::from(!has_warps)]);
        let is_cut = self.longest > long_share * sharers_for(mean);
        // The longest row then has about as many pieces as a row that is not cut may have entries.
        let span = if is_cut {
            self.longest.isqrt().next_power_of_two().clamp(long_share, entries.max(long_share))
        } else {
            1
        };
        let piece_count = if is_cut { 2 * entries.div_ceil(span) } else { 0 };
        let pieces = call.device.allocate(piece_count * k * dtype.size())?;
        let greatest = (entries + span).max(inner.max(rows).max(piece_count) * k);
        let counter = if greatest <= i32::MAX as usize { Ty::U32 } else { Ty::U64 };
        let effort = Effort::stoppable((16 * entries).saturating_mul(k));
        let launch = |stage, output: u64, results: usize, length: usize| {
            let (threads, sharers) = (call.device.target().block_threads(GPU_THREADS), sharers_for(length) as u32);
            let each = if has_warps { (threads / sharers) as usize } else { CPU_ENTRIES.div_ceil(length) };
            let variant = Variant { dtype, index, counter, threads, sharers, is_vector: k == 1, stage };
            let kernel = call.device.long_kernel(&variant, |b| {
                variant.build(&b);
                b.finish(if stage == Stage::Pieces { "sparse_pieces" } else { "sparse_product" }, threads)
            })?;
            let addresses = call.inputs.iter().map(|array| array.address()).chain([pieces.address(), output]);
            let args: Vec<u64> =
                addresses.chain([results, entries, inner, k, each, rows, span].map(|size| size as u64)).collect();
            call.device.launch_long(&kernel, results.div_ceil(each), &args, effort)
        };
        if is_cut {
            launch(Stage::Pieces, pieces.address(), piece_count * k, span)?;
            let length = if has_warps { mean.max(4 * UNROLL as usize) } else { mean };
            launch(Stage::RowsWithPieces, call.output.address(), rows * k, length)?;
        } else {
            launch(Stage::Rows, call.output.address(), rows * k, mean)?;
        }
        call.device.pace(effort.work)
    }
}

impl Variant {
    fn build<'b>(self, b: &'b Builder) {
        let block = Block::new(b, self.threads);
        let [starts, columns, values, dense, pieces] = [self.index, self.index, self.dtype, self.dtype, self.dtype]
            .map(|dtype| Elements::param(b, dtype, Sharing::ReadOnly));
        let output = Elements::param(b, self.dtype, Sharing::Plain);
        let [results, entries, inner, k, each, rows, span] = [(); 7].map(|()| b.param(self.counter));
        let k = if self.is_vector { k.lit(1) } else { k };
        let start_of = |row: Val<'b>| starts.load(row).re.to(self.counter).min(entries);
        let bounds_of = |row: Val<'b>| [row, row + 1].map(start_of);
        let is_long = |[start, end]: [Val<'b>; 2]| end.gt(start + span);
        let piece_bounds = |piece: Val<'b>| {
            let (first, is_second) = (piece / 2 * span, (piece % 2).eq(1));
            let past = (first + span).min(entries);
            let entry = is_second.select(past - 1, first);
            let row @ [start, end] = bounds_of(last_holding(rows, 1, |row| start_of(row).le(entry)));
            let counts = is_long(row) & (!is_second | start.gt(first));
            [start.max(first), counts.select(end.min(past), 0)]
        };
        let share = |result: Val<'b>, sharer: Val<'b>| {
            let (line, sum) = (result / k, Slot::zero(b, self.dtype));
            let side = if self.is_vector { k.lit(0) } else { result % k };
            let bounds @ [start, end] = if self.stage == Stage::Pieces { piece_bounds(line) } else { bounds_of(line) };
            let by_entries = || {
                let column = |at| columns.load(at).re.to(self.counter).min(inner - 1);
                let term = |at| (values.load(at), dense.load(column(at) * k + side));
                self.add_up(&sum, [start + sharer, end], term, |sum, (value, factor)| add_product(sum, value, factor));
            };
            // A row has the second piece of a span in which it starts late, and the first of each other.
            let piece = |at: Val<'b>| pieces.load((at * 2 + start.gt(at * span).to(self.counter)) * k + side);
            let by_pieces = || self.add_up(&sum, [start / span + sharer, (end - 1) / span + 1], piece, add);
            if self.stage == Stage::RowsWithPieces {
                b.if_else(is_long(bounds), by_pieces, by_entries)
            } else {
                by_entries()
            }
            sum.get()
        };
        let first = block.number.to(self.counter) * each;
        if self.threads == 1 {
            return b.range(first, (first + each).min(results), 1, |at| output.store(at, share(at, at.lit(0))));
        }
        let (result, sharer) = (first + (block.thread / self.sharers).to(self.counter), block.thread % self.sharers);
        let own = share(result.min(results - 1), sharer.to(self.counter));
        let sum = (0..self.sharers.ilog2())
            .fold(own, |sum, step| add(sum, sum.map(|part| part.shuffle(Shuffle::Down, 1_u32 << step))));
        b.when(sharer.eq(0) & result.lt(results), || output.store(result, sum));
    }

    /// Adds this thread's share of the terms in a range.
    fn add_up<'b, T>(
        self,
        sum: &Slot<'b>,
        [start, end]: [Val<'b>; 2],
        load: impl Fn(Val<'b>) -> T,
        add: impl Fn(Num<'b>, T) -> Num<'b>,
    ) {
        let unroll = if self.threads > 1 { UNROLL } else { 1 };
        start.builder().range(start, end, self.sharers * unroll, |first| {
            // Past the end it reads the last term again, so that no branch comes between the loads.
            let at = |step: u32| if step == 0 { first } else { (first + step * self.sharers).min(end - 1) };
            let terms: Vec<_> = (0..unroll).map(|step| (step, load(at(step)))).collect();
            sum.set(terms.into_iter().fold(sum.get(), |sum, (step, term)| match step {
                0 => add(sum, term),
                _ => Num::select((first + step * self.sharers).lt(end), add(sum, term), sum),
            }));
        });
    }
}
