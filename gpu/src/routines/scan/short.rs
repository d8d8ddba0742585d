//! Reduces short segments along an axis, each in order by one thread, with no scan.

use crate::array::DType;
use crate::device::Target;
use crate::element::{Elements, Slot};
use crate::error::Result;
use crate::graph::{Invocation, Routine};
use crate::kernel::{Format, Sharing, Ty};
use crate::routines::feed::{CPU_CHUNK, Feed, Pass};
use crate::routines::fold::Fold;

/// A longer sum would lose accuracy. A GPU's thread is through the shorter length as soon as a scan's launches are.
const LONGEST: usize = 4096;
const ALWAYS_SHORT: usize = 64;

/// About how many threads a multiprocessor runs at once.
const RESIDENT_THREADS: usize = 1024;

/// Whether segments of up to `longest` suit this, in an array of this size.
pub fn suit(target: Target, longest: usize, size: usize) -> bool {
    let share = if target.has_warps() { size / (RESIDENT_THREADS * target.processors as usize) } else { LONGEST };
    longest <= share.clamp(ALWAYS_SHORT, LONGEST)
}

/// Takes each segment's start and its length, as contiguous `int64` that are in bounds, and then the array.
#[derive(Clone, Copy)]
pub struct ShortSegments {
    pub fold: Fold,
    pub longest: usize,
    /// The array's extent on the axis, and how many elements lie between one step along it and the next.
    pub length: usize,
    pub columns: usize,
}

impl Routine for ShortSegments {
    fn name(&self) -> &'static str {
        "reduceat"
    }

    fn fused_inputs(&self) -> usize {
        1
    }

    fn run(&self, call: &Invocation<'_>) -> Result<()> {
        let (ShortSegments { fold, longest, length, columns }, pass) = (*self, Pass::new(call));
        let (results, dtype) = (call.output.layout.size(), call.output.dtype);
        let per_block = if pass.has_warps() { pass.threads as usize } else { CPU_CHUNK.div_ceil(longest) };
        let addresses = [&call.inputs[0], &call.inputs[1], &call.output].map(|array| array.address());
        let sizes = [results, per_block, call.inputs[0].layout.size(), length, columns].map(|size| size as u64);
        let (blocks, args) = (results.div_ceil(per_block), [&addresses[..], &sizes].concat());
        pass.launch_blocks(blocks, self.name(), (fold, dtype), &args, |feed| build(feed, fold, dtype))
    }
}

fn build(feed: &Feed<'_>, fold: Fold, dtype: DType) {
    let (block, b) = (feed.block, feed.block.b);
    let [starts, lengths] = [(); 2].map(|()| b.pointer_param(Format::Full(Ty::U64), Sharing::ReadOnly));
    let output = Elements::param(b, dtype, Sharing::Plain);
    let [results, per_block, segments, length, columns] = [(); 5].map(|()| b.param(Ty::U64));
    let first_result = block.number.to(Ty::U64) * per_block;
    block.spread(per_block.min(results - first_result), |offset| {
        let result = first_result + offset;
        let (column, segment, sheet) = (result % columns, result / columns % segments, result / columns / segments);
        let first = (sheet * length + starts.load(segment)) * columns + column;
        let value_at = |step| feed.at((first + columns * step).to(feed.size.ty()), 1)[0].cast(dtype).cast(fold.dtype);
        let total = Slot::new(value_at(first.lit(0)));
        b.range(first.lit(1), lengths.load(segment), 1, |step| total.set(fold.merge(total.get(), value_at(step))));
        output.store(result, total.get().cast(dtype));
    });
}
