//! NumPy's indexing. Basic indices make a view; arrays among them become lazy positions for a gather or a scatter.
//!
//! Invariant: every position lies within the buffer. That of a bad index is clamped, and a check fails.

use super::compose::{literal, whole, with_trailing_axes};
use crate::array::{Array, AxisOrder, DType, Layout, Shape, Slice};
use crate::array::{broadcast_shapes, check_shape, shape_text};
use crate::element::Func;
use crate::error::{Error, ErrorKind, Result, bail};
use crate::runtime::Runtime;

/// Picking one in this many of an axis reads about as much memory as copying all of it.
const PICKED_SHARE: usize = 4;

/// One entry between the brackets of `array[...]`.
#[derive(Clone, Debug)]
pub enum Index {
    /// One position, which may count from the end. Its axis is dropped.
    At(i64),
    /// Part of an axis.
    Slice(Slice),
    /// A new axis of extent 1.
    NewAxis,
    /// All the axes that no other entry takes.
    Ellipsis,
    /// Of integers, or of booleans. A lone `True` or `False` is an array of no dimensions.
    Array(Array),
}

impl Index {
    /// How many of the indexed array's axes this entry takes.
    fn axes(&self) -> usize {
        match self {
            Index::NewAxis | Index::Ellipsis => 0,
            Index::Array(mask) if mask.dtype() == DType::Bool => mask.rank(),
            _ => 1,
        }
    }
}

/// An index with its basic entries applied.
#[derive(Clone)]
pub(super) struct Selection {
    /// Still has the axes that the pickers choose from.
    pub view: Array,
    pub pickers: Vec<Picker>,
    /// How many of the other axes come before the pickers' own in the result.
    pub leading: usize,
}

#[derive(Clone)]
pub(super) struct Picker {
    /// Integers for one axis, or booleans for as many axes as they have.
    pub array: Array,
    pub view_axis: usize,
    /// The axis as the user counts it.
    axis: usize,
}

impl Picker {
    /// How many of the view's axes it chooses from.
    fn axes(&self) -> usize {
        if self.array.dtype() == DType::Bool { self.array.rank() } else { 1 }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Access {
    Checked,
    Trusted,
}

/// Where in the buffer each selected element lies.
pub(super) struct Positions {
    pub array: Array,
    /// The bounds checks still to be made.
    pub checks: Vec<BoundsCheck>,
}

pub(super) struct BoundsCheck {
    /// Zero where the index is good, and see [`BoundsCheck::describe`] elsewhere.
    pub faults: Array,
    axis: usize,
    extent: usize,
}

impl BoundsCheck {
    /// Zero is out of bounds only for an empty axis, which is refused at once, so a fault can be the index itself.
    pub fn describe(&self) -> impl Fn(i64) -> Error + use<> {
        let (axis, extent) = (self.axis, self.extent);
        move |index| out_of_bounds(index.into(), axis, extent)
    }
}

impl Runtime {
    /// `array[indices]`: a view, unless an index is an array.
    pub fn index(&self, array: &Array, indices: &[Index]) -> Result<Array> {
        self.read_selection(select(&self.indexable(array, indices)?, indices)?, Access::Checked)
    }

    /// The same for code that knows its index arrays to be in bounds: no check runs, a stray index is clamped, and the
    /// result is in C order.
    pub fn index_trusted(&self, array: &Array, indices: &[Index]) -> Result<Array> {
        self.read_selection(select(&self.indexable(array, indices)?, indices)?, Access::Trusted)
    }

    /// A gather would read `.real` or `.imag` as plain bytes, which a derivative cannot follow.
    fn indexable(&self, array: &Array, indices: &[Index]) -> Result<Array> {
        let is_part = self.is_traced(array) && array.cell().node.borrow().dtype != array.dtype();
        let is_gather = || indices.iter().any(|index| matches!(index, Index::Array(_)));
        if is_part && is_gather() { self.copy(array) } else { Ok(array.clone()) }
    }

    fn read_selection(&self, mut selection: Selection, access: Access) -> Result<Array> {
        if selection.pickers.is_empty() {
            return Ok(selection.view);
        }
        if let Some(mask) = selection.whole_mask() {
            return self.compact(&selection.view, mask);
        }
        let order = (access == Access::Checked).then(|| selection.result_order()).flatten();
        if order.is_some()
            && let Some(view) = self.with_picked_axis_slowest(&selection)?
        {
            selection.view = view;
        }
        let positions = self.positions(&selection, access)?;
        let sorted = order.as_ref().map_or(positions.array.clone(), |order| order.sorted(&positions.array));
        let mut gathered = self.gather(&selection.view, &sorted)?;
        for check in &positions.checks {
            gathered = self.checked(&gathered, &check.faults, check.describe())?;
        }
        Ok(order.map_or(gathered.clone(), |order| order.restored(&gathered)))
    }

    /// A copy of a large view, if much of its fastest axis is picked. That axis is the result's slowest, so a gather from
    /// the view itself would use one element of each line that it brings into the cache.
    fn with_picked_axis_slowest(&self, Selection { view, pickers, .. }: &Selection) -> Result<Option<Array>> {
        let [Picker { array, view_axis: axis, .. }] = &pickers[..] else { return Ok(None) };
        let is_fastest = view.layout().strides[*axis].abs() == 1;
        if !is_fastest || array.dtype() == DType::Bool || array.size() < view.shape()[*axis] / PICKED_SHARE {
            return Ok(None);
        }
        let order = AxisOrder::new([*axis].into_iter().chain((0..view.rank()).filter(|other| other != axis)));
        Ok(self.transposed_copy(&order.sorted(view))?.map(|copy| order.restored(&copy)))
    }

    pub(super) fn positions(&self, selection: &Selection, access: Access) -> Result<Positions> {
        let layout = selection.view.layout();
        let mut chosen = Vec::new();
        for picker in &selection.pickers {
            if picker.array.dtype() == DType::Bool {
                let axes = self.nonzero(&picker.array)?.into_iter().zip(picker.view_axis..);
                chosen.extend(axes.map(|(array, view_axis)| (array, view_axis, None)));
            } else {
                chosen.push((picker.array.clone(), picker.view_axis, Some(picker.axis)));
            }
        }
        let picked = picked_shape(&chosen.iter().map(|(array, ..)| array.shape()).collect::<Vec<_>>())?;
        let others: Vec<(usize, i64)> =
            layout.axes().enumerate().filter(|(axis, _)| chosen.iter().all(|c| c.1 != *axis)).map(|(_, a)| a).collect();
        let (before, after) = others.split_at(selection.leading);
        let extents = |axes: &[(usize, i64)]| axes.iter().map(|axis| axis.0).collect::<Shape>();
        let shape: Shape = [&extents(before)[..], &picked, &extents(after)].concat().into();
        check_shape(&shape)?;
        let pickers = chosen.iter().map(|(array, view_axis, _)| (array, *view_axis));
        if let Some(array) = self.tiny_positions(layout, pickers, &picked, [before, after], &shape)? {
            return Ok(Positions { array, checks: Vec::new() });
        }

        if let ([(array, axis, _)], [], 0, Access::Trusted) = (&chosen[..], &others[..], layout.offset, access)
            && (array.dtype(), layout.strides[*axis]) == (DType::UInt32, 1)
            && let Ok(last) = u32::try_from(layout.shape[*axis] as i64 - 1)
        {
            // These are positions already, but for the strays.
            let array = self.cast(&self.binary(Func::Minimum, array, i64::from(last))?, DType::Int64)?;
            return Ok(Positions { array, checks: Vec::new() });
        }

        let (mut total, mut checks) = (self.full(&[], layout.offset.into())?, Vec::new());
        for (array, view_axis, unchecked_axis) in chosen {
            let (extent, stride) = (layout.shape[view_axis], layout.strides[view_axis]);
            let mut index = self.as_indices(&array)?;
            if let Some(axis) = unchecked_axis.filter(|_| !picked.contains(&0)) {
                if !self.is_known_in_bounds(&array, axis, extent)? && access == Access::Checked {
                    let faults = self.faults_outside(&index, -(extent as i64), extent)?;
                    checks.push(BoundsCheck { faults, axis, extent });
                }
                index = self.wrapped(&index, extent)?;
            }
            total = self.add_scaled(&total, &index, stride)?;
        }
        total = with_trailing_axes(&total, after.len());
        let spans = before.iter().zip(0..).chain(after.iter().zip(before.len() + picked.len()..));
        for (&(extent, stride), axis) in spans {
            total =
                self.add_scaled(&total, &with_trailing_axes(&self.arange(extent)?, shape.len() - 1 - axis), stride)?;
        }
        Ok(Positions { array: total, checks })
    }

    /// Integers as `int64`. Those too large for it stay out of bounds, rather than wrap round into them.
    pub(super) fn as_indices(&self, array: &Array) -> Result<Array> {
        match array.dtype() {
            DType::UInt64 => self.cast(&self.binary(Func::Minimum, array, literal(i64::MAX))?, DType::Int64),
            _ => self.as_dtype(array, DType::Int64),
        }
    }

    /// Checks at once the indices that the host can see.
    fn is_known_in_bounds(&self, indices: &Array, axis: usize, extent: usize) -> Result<bool> {
        let bounds = -(extent as i128)..extent as i128;
        let is_within =
            |(least, greatest): (i64, i64)| bounds.contains(&least.into()) && bounds.contains(&greatest.into());
        if self.peek_extremes(indices).is_some_and(is_within) {
            return Ok(true);
        }
        let Some(known) = self.peek(indices) else {
            if extent == 0 {
                let first = self.item(&indices.with_layout(Layout::from_axes([], indices.layout().offset)))?;
                return Err(out_of_bounds(whole(first), axis, extent));
            }
            return Ok(false);
        };
        match known.into_iter().map(whole).find(|index| !bounds.contains(index)) {
            Some(index) => Err(out_of_bounds(index, axis, extent)),
            None => Ok(true),
        }
    }

    /// The indices that are not from `least` up to `extent`, and zeros for those that are.
    pub(super) fn faults_outside(&self, index: &Array, least: i64, extent: usize) -> Result<Array> {
        let low = self.binary(Func::Less, index, least)?;
        let outside = self.binary(Func::BitwiseOr, &low, &self.binary(Func::GreaterEqual, index, extent as i64)?)?;
        self.choose(&outside, index, literal(0))
    }

    /// Counts negative indices from the end, and clamps the strays, which as unsigned numbers are all too great.
    fn wrapped(&self, index: &Array, extent: usize) -> Result<Array> {
        let from_end = self.binary(Func::Add, index, extent as i64)?;
        let index = self.choose(&self.binary(Func::Less, index, literal(0))?, &from_end, index)?;
        self.cast(&self.binary(Func::Minimum, &self.cast(&index, DType::UInt64)?, extent as i64 - 1)?, DType::Int64)
    }

    fn add_scaled(&self, total: &Array, index: &Array, stride: i64) -> Result<Array> {
        let scaled = if stride == 1 { index.clone() } else { self.binary(Func::Multiply, index, stride)? };
        self.binary(Func::Add, total, &scaled)
    }
}

impl Selection {
    /// Whether a picker chooses from this axis of the view.
    pub fn is_picked(&self, axis: usize) -> bool {
        self.pickers.iter().any(|picker| (picker.view_axis..picker.view_axis + picker.axes()).contains(&axis))
    }

    /// How NumPy lays out the result, unless in C order: the pickers' axes are the slowest, wherever they stand.
    fn result_order(&self) -> Option<AxisOrder> {
        // The pickers broadcast together, a mask as the one axis of its indices.
        let rank_of = |picker: &Picker| if picker.array.dtype() == DType::Bool { 1 } else { picker.array.rank() };
        let count = self.pickers.iter().map(rank_of).max()?;
        if self.view.rank() - self.pickers.iter().map(Picker::axes).sum::<usize>() + count < 2 {
            return None;
        }
        let strides = self.view.layout().strides.iter().enumerate();
        let steps: Vec<i64> =
            strides.filter(|&(axis, _)| !self.is_picked(axis)).map(|(_, stride)| stride.abs()).collect();
        let mut others: Shape = (0..steps.len()).collect();
        others.sort_by_key(|&other| -steps[other]);
        let integers = self.pickers.iter().map(|picker| &picker.array).filter(|array| array.dtype() != DType::Bool);
        // The index arrays have a say only when each picks single elements.
        let picks_elements = (0..self.view.rank()).all(|axis| self.is_picked(axis) || self.view.shape()[axis] == 1);
        let picked = AxisOrder::of_operands(integers.filter(|_| picks_elements).map(|array| &**array.layout()));
        let picked = picked.unwrap_or(AxisOrder::new(0..count));
        let others = others.into_iter().map(|other| if other < self.leading { other } else { other + count });
        AxisOrder::new(picked.axes().iter().map(|axis| axis + self.leading).chain(others)).unless_c()
    }

    /// The one picker, if it is a mask.
    pub fn lone_mask(&self) -> Option<&Picker> {
        match &self.pickers[..] {
            [picker] if picker.array.dtype() == DType::Bool => Some(picker),
            _ => None,
        }
    }

    /// The one picker, if it is a mask of all the view's axes.
    pub fn whole_mask(&self) -> Option<&Array> {
        self.lone_mask().map(|picker| &picker.array).filter(|mask| mask.rank() == self.view.rank())
    }
}

pub(super) fn select(array: &Array, indices: &[Index]) -> Result<Selection> {
    let (rank, taken) = (array.rank(), indices.iter().map(Index::axes).sum::<usize>());
    if indices.iter().filter(|index| matches!(index, Index::Ellipsis)).count() > 1 {
        bail!(Index, "an index can only have a single ellipsis ('...')");
    }
    if taken > rank {
        bail!(Index, "too many indices for array: array is {rank}-dimensional, but {taken} were indexed");
    }
    let whole = array.layout();
    let mut layout = Layout::from_axes([], whole.offset);
    let add_axis = |layout: &mut Layout, extent, stride| {
        layout.shape.push(extent);
        layout.strides.push(stride);
    };
    let (mut axis, mut pickers) = (0, Vec::new());
    // Beside an array, an integer counts as one: where the first of them stands, and whether the rest adjoin it.
    let (mut first_advanced, mut last_advanced, mut adjoining) = (None, 0, true);
    for (entry, index) in indices.iter().enumerate() {
        if matches!(index, Index::At(_) | Index::Array(_)) {
            adjoining &= first_advanced.is_none() || last_advanced + 1 == entry;
            (first_advanced, last_advanced) = (first_advanced.or(Some(layout.shape.len())), entry);
        }
        let mut kept = 0;
        match index {
            Index::At(at) => layout.offset += array.wrap_index(axis, *at)? as i64 * whole.strides[axis],
            Index::Slice(slice) => {
                let (start, step, count) = slice.resolve(whole.shape[axis])?;
                layout.offset += if count > 0 { start * whole.strides[axis] } else { 0 };
                add_axis(&mut layout, count, whole.strides[axis] * if count > 1 { step } else { 1 });
            }
            Index::NewAxis => add_axis(&mut layout, 1, 0),
            Index::Ellipsis => kept = rank - taken,
            Index::Array(picker) => {
                check_picker(picker, &whole.shape, axis)?;
                let (mut array, view_axis) = (picker.clone(), layout.shape.len());
                kept = index.axes();
                if kept == 0 {
                    add_axis(&mut layout, 1, 0);
                    array = array.insert_axis(0)?;
                }
                pickers.push(Picker { array, view_axis, axis });
            }
        }
        (axis..axis + kept).for_each(|axis| add_axis(&mut layout, whole.shape[axis], whole.strides[axis]));
        axis += kept.max(index.axes());
    }
    (axis..rank).for_each(|axis| add_axis(&mut layout, whole.shape[axis], whole.strides[axis]));
    check_shape(&layout.shape)?;
    let leading = first_advanced.filter(|_| adjoining).unwrap_or(0);
    Ok(Selection { view: array.with_layout(layout), pickers, leading })
}

fn check_picker(picker: &Array, shape: &[usize], first_axis: usize) -> Result<()> {
    if picker.dtype() == DType::Bool {
        for ((axis, &extent), &given) in shape.iter().enumerate().skip(first_axis).zip(picker.shape()) {
            if extent != given {
                bail!(
                    Index,
                    "boolean index did not match indexed array along axis {axis}; size of axis is {extent} but size of \
                     corresponding boolean axis is {given}"
                );
            }
        }
    } else if !picker.dtype().is_integer() {
        bail!(Index, "arrays used as indices must be of integer (or boolean) type");
    }
    Ok(())
}

fn picked_shape(shapes: &[&[usize]]) -> Result<Shape> {
    broadcast_shapes(shapes).or_else(|_| {
        let listed: Vec<String> = shapes.iter().map(|shape| shape_text(shape)).collect();
        bail!(Index, "shape mismatch: indexing arrays could not be broadcast together with shapes {}", listed.join(" "))
    })
}

fn out_of_bounds(index: i128, axis: usize, extent: usize) -> Error {
    Error::new(ErrorKind::Index, format!("index {index} is out of bounds for axis {axis} with size {extent}"))
}
