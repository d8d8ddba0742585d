//! Views: arrays that share their parent's buffer, and its writes.
//!
//! Invariant: every element of a view lies within the buffer.

use super::{Array, DType, Layout, check_shape, shape_text};
use crate::error::{Result, bail};

/// Python's `start:stop:step`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Slice {
    /// The first index, which may count from the end.
    pub start: Option<i64>,
    /// The index that ends the slice, and is left out.
    pub stop: Option<i64>,
    /// Not zero. The default is 1.
    pub step: Option<i64>,
}

impl Slice {
    /// `start:stop`.
    pub fn range(start: usize, stop: usize) -> Slice {
        Slice { start: Some(start as i64), stop: Some(stop as i64), step: None }
    }

    /// The first index, the step and the number of elements taken from an axis of this extent.
    pub fn resolve(self, extent: usize) -> Result<(i64, i64, usize)> {
        let (extent, step) = (extent as i64, self.step.unwrap_or(1));
        if step == 0 {
            bail!(Value, "slice step cannot be zero");
        }
        let (low, high) = if step > 0 { (0, extent) } else { (-1, extent - 1) };
        let bound = |given: Option<i64>, default| {
            given.map_or(default, |i| if i < 0 { i + extent } else { i }.clamp(low, high))
        };
        let (first, last) = if step > 0 { (low, high) } else { (high, low) };
        let (start, stop) = (bound(self.start, first), bound(self.stop, last));
        let distance = ((stop - start) * step.signum()).max(0) as u64;
        Ok((start, step, distance.div_ceil(step.unsigned_abs()) as usize))
    }
}

impl Array {
    /// A view of part of one axis.
    pub fn slice(&self, axis: usize, slice: Slice) -> Result<Array> {
        let mut layout = Layout::clone(self.layout());
        let (start, step, count) = slice.resolve(self.extent(axis)?)?;
        layout.shape[axis] = count;
        layout.offset += if count > 0 { start * layout.strides[axis] } else { 0 };
        layout.strides[axis] *= if count > 1 { step } else { 1 };
        Ok(self.with_layout(layout))
    }

    /// Takes one index of an axis, which may count from the end, and drops the axis.
    pub fn pick(&self, axis: usize, index: i64) -> Result<Array> {
        let mut layout = Layout::clone(self.layout());
        layout.offset += self.wrap_index(axis, index)? as i64 * layout.strides.remove(axis);
        layout.shape.remove(axis);
        Ok(self.with_layout(layout))
    }

    /// Checks an index that may count from the end.
    pub(crate) fn wrap_index(&self, axis: usize, index: i64) -> Result<usize> {
        let extent = self.extent(axis)? as i64;
        if !(-extent..extent).contains(&index) {
            bail!(Index, "index {index} is out of bounds for axis {axis} with size {extent}");
        }
        Ok(if index < 0 { index + extent } else { index } as usize)
    }

    /// Adds an axis of extent 1 before `axis`.
    pub fn insert_axis(&self, axis: usize) -> Result<Array> {
        let axis = super::normalize_axis(axis as i64, self.rank() + 1)?;
        let mut layout = Layout::clone(self.layout());
        layout.shape.insert(axis, 1);
        layout.strides.insert(axis, 0);
        check_shape(&layout.shape)?;
        Ok(self.with_layout(layout))
    }

    /// Axis `k` of the result is axis `order[k]` of this array.
    pub fn permute(&self, order: &[usize]) -> Result<Array> {
        if order.len() != self.rank() || !(0..self.rank()).all(|axis| order.contains(&axis)) {
            bail!(Value, "axes {} don't match an array of {} dimensions", shape_text(order), self.rank());
        }
        let layout = self.layout();
        let axes = order.iter().map(|&axis| (layout.shape[axis], layout.strides[axis]));
        Ok(self.with_layout(Layout::from_axes(axes, layout.offset)))
    }

    /// Reverses the order of the axes.
    pub fn transpose(&self) -> Array {
        self.with_layout(Layout::from_axes(self.layout().axes().rev(), self.layout().offset))
    }

    /// Swaps the last two axes, of at least two.
    pub(crate) fn matrices_transposed(&self) -> Array {
        let (mut layout, last) = (Layout::clone(self.layout()), self.rank() - 1);
        layout.shape.swap(last - 1, last);
        layout.strides.swap(last - 1, last);
        self.with_layout(layout)
    }

    /// A read-only view that repeats elements.
    pub fn broadcast_to(&self, shape: &[usize]) -> Result<Array> {
        check_shape(shape)?;
        match self.layout().broadcast_to(shape) {
            Some(layout) => Ok(self.seen_as(self.dtype(), false, layout)),
            None => bail!(Value, "could not broadcast shape {} to {}", shape_text(self.shape()), shape_text(shape)),
        }
    }

    /// A read-only view with any strides, counted in elements, that starts `shift` elements after this one.
    pub fn as_strided(&self, shape: &[usize], strides: &[i64], shift: i64) -> Result<Array> {
        check_shape(shape)?;
        let room = (self.buffer_bytes() / self.dtype().size()) as i128;
        let start = i128::from(self.layout().offset) + i128::from(shift);
        let reaches = shape.iter().zip(strides).map(|(&extent, &stride)| (extent as i128 - 1) * i128::from(stride));
        let (low, high) = reaches.fold((start, start), |(low, high), reach| (low + reach.min(0), high + reach.max(0)));
        let empty = shape.contains(&0);
        if shape.len() != strides.len() || (!empty && (low < 0 || high >= room)) {
            bail!(Value, "shape {} with these strides reaches outside the array's memory", shape_text(shape));
        }
        let axes = shape.iter().zip(strides).map(|(&extent, &stride)| (extent, if extent > 1 { stride } else { 0 }));
        let layout = if empty { Layout::dense(shape) } else { Layout::from_axes(axes, start as i64) };
        Ok(self.seen_as(self.dtype(), false, layout))
    }

    /// Any view of this array's buffer. The offset and the strides count elements of `dtype` from its start.
    pub fn view_of_buffer(
        &self,
        dtype: DType,
        shape: &[usize],
        strides: &[i64],
        offset: i64,
        is_writable: bool,
    ) -> Result<Array> {
        let view = self.seen_as(dtype, false, Layout::dense(&[0])).as_strided(shape, strides, offset)?;
        Ok(self.seen_as(dtype, is_writable, Layout::clone(view.layout())))
    }

    /// The same bytes as another dtype. A change of size changes the last axis, which must be contiguous.
    pub fn view_as(&self, dtype: DType) -> Result<Array> {
        let (from, to) = (self.dtype().size() as i64, dtype.size() as i64);
        let mut layout = Layout::clone(self.layout());
        if from != to {
            let Some((extent, _)) = layout.axes().next_back().filter(|&(extent, stride)| stride == 1 || extent <= 1)
            else {
                bail!(Value, "to view as a dtype of another size, the array must have a contiguous last axis");
            };
            let last = self.rank() - 1;
            (layout.shape[last], layout.strides[last]) = (extent * from as usize / to as usize, to);
            let positions = || layout.strides.iter().copied().chain([layout.offset, extent as i64]);
            if positions().any(|position| position * from % to != 0) {
                bail!(Value, "to view as {dtype}, the last axis must start and end on multiples of {to} bytes");
            }
            layout
                .strides
                .iter_mut()
                .chain([&mut layout.offset])
                .for_each(|position| *position = *position * from / to);
            layout.strides[last] = 1;
        }
        Ok(self.seen_as(dtype, self.is_writable(), layout))
    }

    /// The real parts of a complex array, or its imaginary ones. Any other array is its own real part.
    pub fn complex_part(&self, imaginary: bool) -> Array {
        if !self.dtype().is_complex() {
            return self.clone();
        }
        let axes = self.layout().axes().map(|(extent, stride)| (extent, 2 * stride));
        let layout = Layout::from_axes(axes, 2 * self.layout().offset + i64::from(imaginary));
        self.seen_as(self.dtype().real(), self.is_writable(), layout)
    }

    fn extent(&self, axis: usize) -> Result<usize> {
        match self.shape().get(axis) {
            Some(&extent) => Ok(extent),
            None => bail!(Index, "too many indices for array: array is {}-dimensional", self.rank()),
        }
    }
}
