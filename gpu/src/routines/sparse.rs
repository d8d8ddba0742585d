//! The product of a matrix in compressed rows with a dense one. On a GPU, part of a warp shares each row.
//!
//! Invariant: positions and column numbers are clamped, so arrays that describe no matrix still read only their own.

use super::block::{Block, Slot, WARP};
use super::entry::{add, add_product};
use crate::array::{Array, DType};
use crate::derive::Rule;
use crate::device::Effort;
use crate::element::{Elements, Num};
use crate::error::{Result, bail};
use crate::graph::{Invocation, Routine};
use crate::kernel::{Builder, Sharing, Shuffle, Ty, Val};
use crate::runtime::Runtime;

const GPU_THREADS: u32 = 256;

/// How many entries a GPU thread has in flight at once.
const UNROLL: u32 = 4;

/// About how many entries a block takes on the CPU.
const CPU_ENTRIES: usize = 1 << 15;

impl Runtime {
    /// `A @ dense`, where row `r` of `A` has the `values` in `starts[r]..starts[r + 1]`, in those `columns`.
    pub fn sparse_product(&self, starts: &Array, columns: &Array, values: &Array, dense: &Array) -> Result<Array> {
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
        let product = self
            .by_rule(Rule::SparseProduct, &inputs, || self.routine(SparseProduct, &inputs, &[rows - 1, k], working))?;
        self.as_dtype(&product, dtype)
    }
}

struct SparseProduct;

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
}

impl Routine for SparseProduct {
    fn name(&self) -> &'static str {
        "sparse product"
    }

    fn run(&self, call: &Invocation<'_>) -> Result<()> {
        let (entries, inner) = (call.inputs[2].layout.size(), call.inputs[3].layout.shape[0]);
        let (rows, k, has_warps) =
            (call.output.layout.shape[0], call.output.layout.shape[1], call.device.target().has_warps());
        let mean = entries.div_ceil(rows);
        // With many columns, neighbouring threads take neighbouring ones, and read the dense matrix's rows together.
        let sharers = mean.div_ceil(UNROLL as usize).min(WARP as usize / k).max(1).next_power_of_two() as u32;
        let (threads, sharers) = if has_warps { (GPU_THREADS, sharers) } else { (1, 1) };
        let each = if has_warps { (threads / sharers) as usize } else { CPU_ENTRIES.div_ceil(mean) };
        let counter = if entries.max(inner * k).max(rows * k) <= i32::MAX as usize { Ty::U32 } else { Ty::U64 };
        let (dtype, index) = (call.output.dtype, call.inputs[0].dtype);
        let variant = Variant { dtype, index, counter, threads, sharers, is_vector: k == 1 };
        let kernel = call.device.long_kernel(&variant, |b| {
            variant.build(&b);
            b.finish("sparse_product", threads)
        })?;
        let addresses = call.inputs.iter().chain([&call.output]).map(|array| array.address());
        let args: Vec<u64> = addresses.chain([rows * k, entries, inner, k, each].map(|size| size as u64)).collect();
        let effort = Effort::stoppable((16 * entries).saturating_mul(k));
        call.device.launch_long(&kernel, (rows * k).div_ceil(each), &args, effort)?;
        call.device.pace(effort.work)
    }
}

impl Variant {
    fn build<'b>(self, b: &'b Builder) {
        let block = Block::new(b, self.threads);
        let [starts, columns, values, dense] =
            [self.index, self.index, self.dtype, self.dtype].map(|dtype| Elements::param(b, dtype, Sharing::ReadOnly));
        let output = Elements::param(b, self.dtype, Sharing::Plain);
        let [results, entries, inner, k, each] = [(); 5].map(|()| b.param(self.counter));
        let (k, unroll) = (if self.is_vector { k.lit(1) } else { k }, if self.threads > 1 { UNROLL } else { 1 });
        let share = |result: Val<'b>, sharer: Val<'b>| {
            let (row, sum) = (result / k, Slot::zero(b, self.dtype));
            let side = if self.is_vector { k.lit(0) } else { result % k };
            let [start, end] = [row, row + 1].map(|at| starts.load(at).re.to(self.counter).min(entries));
            b.range(start + sharer, end, self.sharers * unroll, |first| {
                // Past the end of the row it reads the last entry again, so that no branch comes between the loads.
                let terms: Vec<_> = (0..unroll)
                    .map(|step| {
                        let at = if step == 0 { first } else { (first + step * self.sharers).min(end - 1) };
                        let column = columns.load(at).re.to(self.counter).min(inner - 1);
                        (step, values.load(at), dense.load(column * k + side))
                    })
                    .collect();
                sum.set(terms.into_iter().fold(sum.get(), |sum, (step, value, factor)| match step {
                    0 => add_product(sum, value, factor),
                    _ => Num::select((first + step * self.sharers).lt(end), add_product(sum, value, factor), sum),
                }));
            });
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
}
