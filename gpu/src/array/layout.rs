//! Where an array's elements lie in its buffer, counted in elements.

use smallvec::{SmallVec, smallvec};

use crate::error::{Result, bail};

/// The most axes that an array can have.
pub const MAX_RANK: usize = 16;

/// The extent of each axis.
pub type Shape = SmallVec<[usize; 4]>;
/// The elements from one index to the next, along each axis.
pub type Strides = SmallVec<[i64; 4]>;

/// Element `index` lies at `offset + index . strides`.
#[derive(Debug, PartialEq, Eq, Hash)]
pub struct Layout {
    /// The extent of each axis.
    pub shape: Shape,
    /// In elements. A stride may be negative, or 0.
    pub strides: Strides,
    /// The position of the first element.
    pub offset: i64,
}

/// Every view starts as a clone, and a `SmallVec` clones itself one element at a time.
impl Clone for Layout {
    #[inline]
    fn clone(&self) -> Layout {
        Layout { shape: copied(&self.shape), strides: copied(&self.strides), offset: self.offset }
    }
}

#[inline]
fn copied<T: Copy + Default>(items: &[T]) -> SmallVec<[T; 4]> {
    match items.len() {
        length @ ..=4 => {
            SmallVec::from_buf_and_len([0, 1, 2, 3].map(|at| items.get(at).copied().unwrap_or_default()), length)
        }
        _ => SmallVec::from_slice(items),
    }
}

/// Strides of zero, one for each axis.
#[inline]
fn no_strides(shape: &[usize]) -> Strides {
    if shape.len() <= 4 { SmallVec::from_buf_and_len([0; 4], shape.len()) } else { smallvec![0; shape.len()] }
}

impl Layout {
    /// C order from the start of a buffer. The shape has passed [`check_shape`].
    pub fn dense(shape: &[usize]) -> Layout {
        let (mut strides, mut next) = (no_strides(shape), 1);
        for (stride, &extent) in strides.iter_mut().zip(shape).rev() {
            *stride = next;
            next *= extent.max(1) as i64;
        }
        Layout { shape: copied(shape), strides, offset: 0 }
    }

    /// The number of elements.
    #[inline]
    pub fn size(&self) -> usize {
        self.shape.iter().product()
    }

    /// Each axis as (extent, stride).
    #[inline]
    pub fn axes(&self) -> impl DoubleEndedIterator<Item = (usize, i64)> + ExactSizeIterator + Clone {
        self.shape.iter().copied().zip(self.strides.iter().copied())
    }

    /// The inverse of [`Layout::axes`].
    pub fn from_axes(axes: impl IntoIterator<Item = (usize, i64)>, offset: i64) -> Layout {
        let mut layout = Layout { shape: Shape::new(), strides: Strides::new(), offset };
        for (extent, stride) in axes {
            layout.shape.push(extent);
            layout.strides.push(stride);
        }
        layout
    }

    /// Whether the elements lie side by side in C order, wherever they start.
    pub fn is_contiguous(&self) -> bool {
        let mut expected = 1;
        let in_order = self.axes().rev().all(|(extent, stride)| {
            let fits = extent == 1 || stride == expected;
            expected *= extent as i64;
            fits
        });
        in_order || self.shape.contains(&0)
    }

    /// Whether this is exactly `Layout::dense(&self.shape)`.
    #[inline]
    pub fn is_dense(&self) -> bool {
        let mut expected = 1;
        self.offset == 0
            && self.axes().rev().all(|(extent, stride)| {
                let fits = stride == expected;
                expected *= extent.max(1) as i64;
                fits
            })
    }

    /// The same elements in the same order, on as few axes as can hold them.
    pub fn merged(&self) -> Layout {
        let mut axes: SmallVec<[(usize, i64); 4]> = SmallVec::new();
        for (extent, stride) in self.axes().filter(|&(extent, _)| extent != 1) {
            match axes.last_mut() {
                Some(last) if last.1 == stride * extent as i64 => *last = (last.0 * extent, stride),
                _ => axes.push((extent, stride)),
            }
        }
        Layout::from_axes(axes, self.offset)
    }

    /// The same elements with no repeats: an axis that is broadcast has extent 1.
    pub(crate) fn unrepeated(&self) -> Layout {
        let axes = self.axes().map(|(extent, stride)| (if stride == 0 { 1 } else { extent }, stride));
        Layout::from_axes(axes, self.offset)
    }

    /// For a view of one part of some complex numbers: where those numbers lie, and whether it is the imaginary part.
    /// `None` if the view mixes the two parts.
    pub(crate) fn of_whole_numbers(&self) -> Option<(Layout, bool)> {
        let axes = self.axes().map(|(extent, stride)| (extent, stride / 2));
        let is_one_part = self.strides.iter().all(|stride| stride % 2 == 0);
        is_one_part.then(|| (Layout::from_axes(axes, self.offset / 2), self.offset % 2 != 0))
    }

    /// The lowest and the highest position of a layout that has elements.
    pub fn span(&self) -> (i64, i64) {
        self.axes().fold((self.offset, self.offset), |(low, high), (extent, stride)| {
            let reach = stride * (extent as i64 - 1);
            (low + reach.min(0), high + reach.max(0))
        })
    }

    /// Where an element lies.
    pub fn position(&self, index: &[usize]) -> i64 {
        index.iter().zip(&self.strides).fold(self.offset, |position, (&i, stride)| position + i as i64 * stride)
    }

    /// Visits each element's position, in C order.
    pub fn for_each_position(&self, mut visit: impl FnMut(i64)) {
        fn walk(shape: &[usize], strides: &[i64], start: i64, visit: &mut impl FnMut(i64)) {
            match shape.split_first() {
                None => visit(start),
                Some((&extent, [])) => (0..extent as i64).for_each(|i| visit(start + i * strides[0])),
                Some((&extent, rest)) => {
                    (0..extent as i64).for_each(|i| walk(rest, &strides[1..], start + i * strides[0], visit));
                }
            }
        }
        if self.size() > 0 {
            walk(&self.shape, &self.strides, self.offset, &mut visit);
        }
    }

    /// `None` if the shapes do not broadcast.
    pub fn broadcast_to(&self, shape: &[usize]) -> Option<Layout> {
        let added = shape.len().checked_sub(self.shape.len())?;
        let mut strides = no_strides(shape);
        for (axis, (extent, stride)) in self.axes().enumerate() {
            match extent {
                _ if extent == shape[added + axis] => strides[added + axis] = stride,
                1 => {}
                _ => return None,
            }
        }
        Some(Layout { shape: copied(shape), strides, offset: self.offset })
    }

    /// The same elements in C order under another shape of that size, if strides can express it.
    pub fn reshaped(&self, shape: &[usize]) -> Option<Layout> {
        let mut result = Layout { offset: self.offset, ..Layout::dense(shape) };
        if self.is_contiguous() {
            return Some(result);
        }
        let merged = self.merged();
        let mut runs = merged.axes().rev();
        let (mut left, mut stride) = (1, 0);
        for axis in (0..shape.len()).rev() {
            if left == 1 && shape[axis] > 1 {
                (left, stride) = runs.next()?;
            }
            if !left.is_multiple_of(shape[axis]) {
                return None;
            }
            result.strides[axis] = stride;
            (left, stride) = (left / shape[axis], stride * shape[axis] as i64);
        }
        Some(result)
    }
}

/// Refuses a shape whose rank, or whose size in bytes at any dtype, cannot be represented.
pub fn check_shape(shape: &[usize]) -> Result<()> {
    if shape.len() > MAX_RANK {
        bail!(Value, "an array has at most {MAX_RANK} dimensions, not {}", shape.len());
    }
    let bytes = shape.iter().try_fold(16_usize, |bytes, &extent| bytes.checked_mul(extent.max(1)));
    if bytes.is_none_or(|bytes| bytes > i64::MAX as usize) {
        bail!(Value, "an array of shape {} is too big: it would have more than 2**59 elements", shape_text(shape));
    }
    Ok(())
}

/// The shape that all of these broadcast to.
pub fn broadcast_shapes(shapes: &[&[usize]]) -> Result<Shape> {
    let rank = shapes.iter().map(|shape| shape.len()).max().unwrap_or(0);
    let mut result: Shape = smallvec![1; rank];
    for shape in shapes {
        for (common, &extent) in result.iter_mut().rev().zip(shape.iter().rev()) {
            if *common == 1 {
                *common = extent;
            } else if extent != 1 && extent != *common {
                let listed: Vec<String> = shapes.iter().map(|shape| shape_text(shape)).collect();
                bail!(Value, "operands could not be broadcast together with shapes {}", listed.join(" "));
            }
        }
    }
    check_shape(&result)?;
    Ok(result)
}

/// A shape as Python prints a tuple.
pub fn shape_text(shape: &[usize]) -> String {
    match shape {
        [only] => format!("({only},)"),
        _ => format!("({})", shape.iter().map(usize::to_string).collect::<Vec<_>>().join(", ")),
    }
}

/// An axis that may count from the end.
pub fn normalize_axis(axis: i64, rank: usize) -> Result<usize> {
    if !(-(rank as i64)..rank as i64).contains(&axis) {
        bail!(Axis, "axis {axis} is out of bounds for array of dimension {rank}");
    }
    Ok(axis.rem_euclid(rank as i64) as usize)
}
