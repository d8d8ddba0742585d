//! The transpose of a view: takes a cotangent back to the elements that the view read.
//!
//! Repeats are summed and the rest is padded with zeros, all of which fuses. A small region is added in place, and only
//! windows that overlap in many ways take a scatter.

use smallvec::SmallVec;

use crate::array::{Array, DType, Layout, Scalar, Shape, Slice};
use crate::element::{Func, Reduction};
use crate::error::Result;
use crate::runtime::Runtime;

/// Overlapping windows are taken apart into at most this many views that do not overlap.
const MOST_PIECES: usize = 32;

/// Padding goes over the whole node, so it is for views of at least this share of one.
const PADDED_SHARE: usize = 8;

/// The elements of a node that were read.
#[derive(Clone, Copy)]
pub enum Place<'a> {
    View(&'a Layout),
    Positions(&'a Array),
}

impl Place<'_> {
    /// Whether that is plainly every one of `size` elements.
    pub fn covers(self, size: usize) -> bool {
        let Place::View(view) = self else { return false };
        let moving = view.axes().filter(|&(extent, stride)| extent > 1 && stride != 0);
        let mut axes: SmallVec<[_; 4]> =
            moving.map(|(extent, stride)| (stride.unsigned_abs() as usize, extent)).collect();
        axes.sort_unstable();
        axes.iter().try_fold(1, |filled, &(stride, extent)| (stride == filled).then_some(filled * extent)) == Some(size)
    }
}

/// `sum`, a cotangent of `shape`, with `share` added at `place`. `None` is zero, and the share is not empty.
pub fn add_through(
    runtime: &Runtime,
    sum: Option<Array>,
    shape: &[usize],
    place: Place<'_>,
    share: &Array,
) -> Result<Array> {
    let mut total = Total { runtime, sum, shape };
    match place {
        Place::View(view) if view.is_dense() && *view.shape == *shape => total.add_whole(share)?,
        Place::View(view) => total.add(view, share, MOST_PIECES)?,
        Place::Positions(positions) => total.add_at(positions, share)?,
    }
    Ok(total.sum.expect("a share has been added"))
}

struct Total<'a> {
    runtime: &'a Runtime,
    sum: Option<Array>,
    shape: &'a [usize],
}

impl Total<'_> {
    fn add(&mut self, view: &Layout, share: &Array, pieces: usize) -> Result<()> {
        let runtime = self.runtime;
        let (view, share) = ordered(runtime, view, share)?;
        let Some(outer) = overlapping_axis(&view) else { return self.add_distinct(&view, &share) };
        let axis = if view.shape[outer] < view.shape[outer + 1] { outer } else { outer + 1 };
        let (extent, stride) = (view.shape[axis], view.strides[axis]);
        if extent <= pieces {
            let others = || view.axes().enumerate().filter(|(other, _)| *other != axis).map(|(_, kept)| kept);
            return (0..extent as i64).try_for_each(|index| {
                let piece = Layout::from_axes(others(), view.offset + index * stride);
                self.add(&piece, &share.pick(axis, index)?, pieces / extent)
            });
        }
        if view.strides[outer] == view.strides[outer + 1] {
            let sums = sum_diagonals(runtime, &share, 2 * outer + 1 - axis, axis)?;
            let mut line = Layout { shape: sums.shape().into(), ..view.clone() };
            line.strides.remove(axis);
            return self.add(&line, &sums, pieces);
        }
        let mut positions = runtime.full(&[], view.offset.into())?;
        for (extent, stride) in view.axes() {
            let steps = runtime.binary(Func::Multiply, &runtime.arange(extent)?, stride)?;
            positions = runtime.binary(Func::Add, &positions.insert_axis(positions.rank())?, &steps)?;
        }
        self.add_at(&positions, &share)
    }

    fn add_at(&mut self, positions: &Array, share: &Array) -> Result<()> {
        self.runtime.scatter_at(self.writable(share.dtype())?, Some(Func::Add), positions, share)
    }

    fn add_distinct(&mut self, view: &Layout, share: &Array) -> Result<()> {
        let (runtime, size) = (self.runtime, self.shape.iter().product::<usize>());
        if let Some(margins) = margins(view, size).filter(|_| view.size() >= size / PADDED_SHARE) {
            let mut padded =
                if margins.len() > share.rank() { share.insert_axis(share.rank())? } else { share.clone() };
            for (axis, &(before, after)) in margins.iter().enumerate().rev() {
                padded = pad(runtime, &padded, axis, (before, after), 0.0)?;
            }
            return self.add_whole(&runtime.reshape(&padded, self.shape)?);
        }
        let is_first = self.sum.is_none();
        let region = self.writable(share.dtype())?.with_layout(view.clone());
        let sum = if is_first { share.clone() } else { runtime.binary(Func::Add, &region, share)? };
        runtime.assign(&region, (&sum).into())
    }

    fn add_whole(&mut self, share: &Array) -> Result<()> {
        self.sum = Some(match self.sum.take() {
            Some(sum) => self.runtime.binary(Func::Add, &sum, share)?,
            None => share.clone(),
        });
        Ok(())
    }

    /// The sum, as a dense array that nothing else views.
    fn writable(&mut self, dtype: DType) -> Result<&Array> {
        let own = match self.sum.take() {
            Some(sum) => self.runtime.cast(&sum, dtype)?,
            None => self.runtime.zeros(self.shape, dtype)?,
        };
        Ok(self.sum.insert(own))
    }
}

/// The same additions by a view whose strides are positive and descend, with no axis of one element.
fn ordered(runtime: &Runtime, view: &Layout, share: &Array) -> Result<(Layout, Array)> {
    let moves = |axis: &usize| view.shape[*axis] > 1 && view.strides[*axis] != 0;
    let (mut moving, still): (Shape, Shape) = (0..view.shape.len()).partition(moves);
    moving.sort_by_key(|&axis| std::cmp::Reverse(view.strides[axis].abs()));
    let mut share = share.permute(&[&moving[..], &still].concat())?;
    share = match still.iter().all(|&axis| view.shape[axis] == 1) {
        true => still.iter().try_fold(share, |share, _| share.pick(moving.len(), 0))?,
        false => {
            runtime.reduce(Reduction::Sum, &share, &(moving.len()..share.rank()).collect::<Shape>(), share.dtype())?
        }
    };
    for (position, _) in moving.iter().enumerate().filter(|(_, axis)| view.strides[**axis] < 0) {
        share = reversed(&share, position)?;
    }
    let axes = moving.iter().map(|&axis| (view.shape[axis], view.strides[axis].abs()));
    Ok((Layout::from_axes(axes, view.span().0), share))
}

/// An axis of an ordered view whose step may land among the elements of the axes after it.
fn overlapping_axis(view: &Layout) -> Option<usize> {
    let mut reach = 0;
    view.axes().rposition(|(extent, stride)| {
        let overlaps = stride <= reach;
        reach += stride * (extent as i64 - 1);
        overlaps
    })
}

/// What lies before and after an ordered view on each axis, if it is a box in some reshaping of `size` elements. A view
/// with no unit stride gets one more axis.
fn margins(view: &Layout, size: usize) -> Option<Vec<(usize, usize)>> {
    let unit = (view.strides.last() != Some(&1)).then_some((1, 1));
    let mut outer = size;
    let margin = |(extent, stride): (usize, i64)| {
        let (stride, room) = (stride as usize, std::mem::replace(&mut outer, stride as usize));
        let before = view.offset as usize % room / stride;
        Some((before, (room / stride).checked_sub(before + extent).filter(|_| room.is_multiple_of(stride))?))
    };
    let margins: Vec<_> = view.axes().chain(unit).map(margin).collect::<Option<_>>()?;
    (margins.len() <= crate::MAX_RANK).then_some(margins)
}

/// `result[p] = sum(array[p - j, j] for j)`, with `p` along `long` and `j` along `short`.
fn sum_diagonals(runtime: &Runtime, array: &Array, long: usize, short: usize) -> Result<Array> {
    let reach = array.shape()[short] - 1;
    let padded = pad(runtime, array, long, (reach, reach), 0.0)?;
    let mut skewed = Layout::clone(padded.layout());
    skewed.shape[long] -= reach;
    skewed.offset += reach as i64 * skewed.strides[long];
    skewed.strides[short] -= skewed.strides[long];
    runtime.reduce(Reduction::Sum, &padded.with_layout(skewed), &[short], array.dtype())
}

pub fn pad(runtime: &Runtime, array: &Array, axis: usize, (before, after): (usize, usize), fill: f64) -> Result<Array> {
    if before + after == 0 {
        return Ok(array.clone());
    }
    let margin = |extent: usize| {
        let mut shape = Shape::from(array.shape());
        shape[axis] = extent;
        runtime.full(&shape, Scalar::from(fill).cast(array.dtype()))
    };
    runtime.concatenate(&[margin(before)?, array.clone(), margin(after)?], axis)
}

/// The elements moved towards the end of an axis, by no more than its length, with `fill` where they leave a gap.
pub fn shifted(runtime: &Runtime, array: &Array, axis: usize, by: i64, fill: f64) -> Result<Array> {
    let (before, after) = (by.max(0) as usize, (-by).max(0) as usize);
    pad(runtime, &array.slice(axis, Slice::range(after, array.shape()[axis] - before))?, axis, (before, after), fill)
}

pub fn reversed(array: &Array, axis: usize) -> Result<Array> {
    array.slice(axis, Slice { step: Some(-1), ..Slice::default() })
}

/// The array with all its axes from `first` on as one.
pub fn flat(runtime: &Runtime, array: &Array, first: usize) -> Result<Array> {
    let (kept, joined) = array.shape().split_at(first);
    runtime.reshape(array, &[kept, &[joined.iter().product()]].concat())
}
