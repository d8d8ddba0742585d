//! Reduces every window of a dense array on a GPU, as a filter does. A thread takes several results along the axis that
//! the window *slides* on, and keeps what they share in registers, so most terms need no load.
//!
//! The array is taken as flat, and each result lies where its window starts. Those of windows that would wrap round an
//! edge are computed too, and a view then leaves them out.

use super::block::{Block, WARP};
use super::entry::add_product;
use super::fold::Fold;
use super::host::field;
use crate::array::{Array, DType, Layout, Scalar, Shape, normalize_axis};
use crate::device::Effort;
use crate::element::{Elements, Func, Num, Slot};
use crate::error::Result;
use crate::graph::{Invocation, Routine};
use crate::kernel::{Builder, Format, Sharing, Ty, Val};
use crate::runtime::Runtime;

const THREADS: u32 = 128;

/// How many results a thread takes.
const RESULTS: usize = 8;

/// Fewer results than this for each multiprocessor do not fill the card, as a reduction would.
const FEWEST_RESULTS: usize = 1 << 11;

/// So that an index has room in 32 bits for the results past the end.
const MOST_ELEMENTS: usize = u32::MAX as usize / (2 * RESULTS);

/// Along an axis on which neighbouring threads do not read neighbouring elements, a load takes this much longer.
const SCATTERED_COST: usize = 4;

#[derive(Clone, Copy, Hash)]
enum Terms {
    Weighted { skips_zeros: bool },
    Folded(Fold),
}

impl Runtime {
    /// The sum of the weights times each whole window of an array of their rank and dtype, or nothing if a reduction is
    /// the better way. With `skips_zeros`, a weight that is zero takes no part, even where it meets a NaN.
    pub fn correlate(&self, array: &Array, weights: &Array, skips_zeros: bool) -> Result<Option<Array>> {
        let is_alike = weights.rank() == array.rank() && weights.dtype() == array.dtype();
        if !is_alike || field(array.dtype()).is_none() || self.is_traced(weights) {
            return Ok(None);
        }
        self.reduce_windows(array, weights.shape(), Terms::Weighted { skips_zeros }, Some(weights))
    }

    /// `func.reduce` of each run of `extent` elements along an axis, or nothing if a reduction is the better way.
    pub fn fold_windows(&self, func: Func, array: &Array, axis: usize, extent: usize) -> Result<Option<Array>> {
        let (axis, fold) = (normalize_axis(axis as i64, array.rank())?, Fold::new(func, array.dtype())?);
        if fold.identity.is_none() {
            return Ok(None);
        }
        let window: Shape = (0..array.rank()).map(|other| if other == axis { extent } else { 1 }).collect();
        self.reduce_windows(array, &window, Terms::Folded(fold), None)
    }

    fn reduce_windows(
        &self,
        array: &Array,
        window: &[usize],
        terms: Terms,
        weights: Option<&Array>,
    ) -> Result<Option<Array>> {
        let strides = Layout::dense(array.shape()).strides;
        let counts = array.shape().iter().zip(window).map(|(&whole, &window)| (whole + 1).saturating_sub(window));
        let kept = Layout::from_axes(counts.zip(strides.iter().copied()), 0);
        if kept.size() < FEWEST_RESULTS || array.size() > MOST_ELEMENTS || window.contains(&0) || self.is_traced(array)
        {
            return Ok(None);
        }
        let (target, results) =
            (self.device_for([array].into_iter().chain(weights))?.target(), kept.span().1 as usize + 1);
        let suits = target.has_warps() && kept.size() >= FEWEST_RESULTS * target.processors as usize;
        let gain = |&axis: &usize| window[axis] * if strides[axis] >= WARP.into() { SCATTERED_COST } else { 1 };
        let sliding = (0..window.len()).filter(|&axis| window[axis] > 1).max_by_key(gain);
        let Some(axis) = sliding.filter(|_| suits && results <= 2 * kept.size()) else { return Ok(None) };

        let (others, mut starts) = ((0..window.len()).filter(|&other| other != axis), Vec::new());
        let lines = Layout::from_axes(others.clone().map(|other| (window[other], strides[other])), 0);
        lines.for_each_position(|start| starts.push(Scalar::from(start).cast(DType::UInt32)));
        let mut inputs =
            vec![self.contiguous(array)?, self.array_from_scalars(&[starts.len()], DType::UInt32, &starts)?];
        if let Some(weights) = weights {
            inputs.push(self.contiguous(&weights.permute(&others.chain([axis]).collect::<Shape>())?)?);
        }
        let windows = Windows { terms, length: window[axis], step: strides[axis] as usize };
        let flat = self.routine(windows, &inputs.iter().collect::<Vec<_>>(), &[results], array.dtype())?;
        self.contiguous(&flat.with_layout(kept)).map(Some)
    }
}

/// Takes the array, where each line along the sliding axis starts in a window, and any weights, with that axis last.
#[derive(Clone, Copy)]
struct Windows {
    terms: Terms,
    /// The window's extent on the sliding axis, and the array's stride there.
    length: usize,
    step: usize,
}

#[derive(Clone, Copy, Hash)]
struct Variant {
    terms: Terms,
    dtype: DType,
    /// How many terms of a line are left after those that are taken `RESULTS` at a time.
    rest: usize,
    threads: u32,
}

impl Routine for Windows {
    fn name(&self) -> &'static str {
        "windows"
    }

    fn run(&self, call: &Invocation<'_>) -> Result<()> {
        let (Windows { terms, length, step }, device) = (*self, call.device);
        let threads = device.target().block_threads(THREADS);
        let variant = Variant { terms, dtype: call.output.dtype, rest: length % RESULTS, threads };
        let kernel = device.long_kernel(&variant, |b| {
            variant.build(&b);
            b.finish(self.name(), threads)
        })?;
        let [size, lines, results] = [&call.inputs[0], &call.inputs[1], &call.output].map(|array| array.layout.size());
        let inputs = [0, 1, 2].map(|input| call.inputs.get(input).map_or(0, |input| input.address()));
        let sizes = [size, results, lines, length, step].map(|size| size as u64);
        let blocks = (results.div_ceil(RESULTS * step) * step).div_ceil(threads as usize);
        let effort = Effort::stoppable(results.saturating_mul(2 * lines * length));
        device.launch_long(&kernel, blocks, &[&inputs[..], &[call.output.address()], &sizes].concat(), effort)?;
        device.pace(effort.work)
    }
}

impl Variant {
    fn build<'b>(self, b: &'b Builder) {
        let array = Elements::param(b, self.dtype, Sharing::ReadOnly);
        let starts = b.pointer_param(Format::Full(Ty::U32), Sharing::ReadOnly);
        let [weights, output] =
            [Sharing::ReadOnly, Sharing::Plain].map(|sharing| Elements::param(b, self.dtype, sharing));
        let [size, results, lines, length, step] = [(); 5].map(|()| b.param(Ty::U32));
        let thread = Block::new(b, self.threads).in_grid();
        let first = thread / step * (step * RESULTS) + thread % step;
        let totals = [(); RESULTS].map(|()| match self.terms {
            Terms::Weighted { .. } => Slot::zero(b, self.dtype),
            Terms::Folded(fold) => Slot::new(fold.start(b)),
        });
        b.range(lines.lit(0), lines, 1, |line| {
            let (start, weights) = (first + starts.load(line), weights.offset(line * length));
            // Only results that are never stored reach past the end.
            let load = |at: Val<'b>| array.load((start + at * step).min(size - 1));
            let held: Vec<_> = (0..RESULTS - 1).map(|at| Slot::new(load(start.lit(at)))).collect();
            let take = |from: Val<'b>, count: usize| {
                let fresh = (0..count).map(|at| load(from + (RESULTS - 1 + at)));
                let values: Vec<_> = held.iter().map(Slot::get).chain(fresh).collect();
                (0..count).for_each(|at| self.take_term(&totals, &values[at..], || weights.load(from + at)));
                held.iter().zip(&values[count..]).for_each(|(slot, &value)| slot.set(value));
            };
            b.range(length.lit(0), length - self.rest, RESULTS, |from| take(from, RESULTS));
            take(length - self.rest, self.rest);
        });
        for (at, total) in totals.iter().enumerate() {
            let place = first + step * at;
            b.when(place.lt(results), || output.store(place, total.get().cast(self.dtype)));
        }
    }

    /// Each total takes its own value, from one place in its window.
    fn take_term<'b>(self, totals: &[Slot<'b>], values: &[Num<'b>], weight: impl FnOnce() -> Num<'b>) {
        let merge_all = |merge: &dyn Fn(Num<'b>, Num<'b>) -> Num<'b>| {
            totals.iter().zip(values).for_each(|(total, &value)| total.set(merge(total.get(), value)));
        };
        match self.terms {
            Terms::Folded(fold) => merge_all(&|total, value| fold.merge(total, value.cast(fold.dtype))),
            Terms::Weighted { skips_zeros } => {
                let weight = weight();
                let takes_part = weight.cast(DType::Bool).re | !skips_zeros;
                takes_part.builder().when(takes_part, || merge_all(&|sum, value| add_product(sum, value, weight)));
            }
        }
    }
}
