//! Updates on a GPU in which each index picks a whole *slab*, such as a row, as in `a[rows] = b`. Which of them meet is
//! then worked out once for each slab, and not for each of its elements.

use super::kernels::Update;
use crate::array::{Array, DType, Layout, Scalar, Shape, Slice};
use crate::device::Target;
use crate::element::{Func, Signature};
use crate::error::Result;
use crate::routines::index::{Access, Selection};
use crate::runtime::Runtime;

/// Narrower slabs save too little, and so do fewer elements than this for each multiprocessor.
const NARROWEST: usize = 4;
const FEWEST_ELEMENTS: usize = 1 << 10;

/// Each of the target's slabs costs something, so there may be only this many for each update.
const SLABS_PER_UPDATE: usize = 16;

pub(super) struct Slabs {
    /// The number of each update's slab, which broadcasts against the updates.
    numbers: Array,
    /// The axes of the target's view that number its slabs, and then the others.
    target: Array,
    /// How many slabs the target has, and how many axes that is.
    count: usize,
    axes: usize,
    /// The updates' axes, in the same order.
    update_axes: Shape,
}

impl Runtime {
    /// If they are worth treating as such, for updates of this shape.
    pub(super) fn slabs(&self, selection: &Selection, shape: &[usize]) -> Result<Option<Slabs>> {
        let (view, size) = (&selection.view, shape.iter().product::<usize>());
        let is_large = |target: Target| target.has_warps() && size >= FEWEST_ELEMENTS * target.processors as usize;
        if size < FEWEST_ELEMENTS || !is_large(self.device_for([view])?.target()) {
            return Ok(None);
        }
        let (picked, others): (Shape, Shape) = (0..view.rank()).partition(|&axis| selection.is_picked(axis));
        let [count, width] = [&picked, &others].map(|axes| axes.iter().map(|&axis| view.shape()[axis]).product());
        if width < NARROWEST || count > size / width * SLABS_PER_UPDATE || count > i32::MAX as usize {
            return Ok(None);
        }
        // In a dense array with only the picked axes, a position is a slab's number.
        let extents = (0..view.rank()).map(|axis| if selection.is_picked(axis) { view.shape()[axis] } else { 1 });
        let numbered =
            Selection { view: view.with_layout(Layout::dense(&extents.collect::<Shape>())), ..selection.clone() };
        let chosen = selection.leading..selection.leading + shape.len() - others.len();
        Ok(Some(Slabs {
            numbers: self.cast(&self.positions(&numbered, Access::Trusted)?.array, DType::Int32)?,
            target: view.permute(&[&picked[..], &others].concat())?,
            count,
            axes: picked.len(),
            update_axes: chosen.clone().chain(0..chosen.start).chain(chosen.end..shape.len()).collect(),
        }))
    }

    /// Whether each update is the last of its slab.
    pub(super) fn last_updates(&self, Slabs { numbers, count, .. }: &Slabs) -> Result<Array> {
        let turns = self.reshape(&self.arange(numbers.size())?, numbers.shape())?;
        let last = self.full(&[*count], 0_i64.into())?;
        self.scatter(&last, Update::Assign, numbers, &turns, None)?;
        self.binary(Func::Equal, &self.take(&last, numbers)?, &turns)
    }

    /// Adds real floats, which are summed as `dtype`. The sums are the product of a sparse matrix of ones with the values.
    pub(super) fn add_slabs(&self, slabs: &Slabs, add: Signature, values: &Array, dtype: DType) -> Result<()> {
        let (Slabs { target, count, axes, .. }, updates) = (slabs, slabs.numbers.size());
        let values = self.as_dtype(&self.as_dtype(&values.permute(&slabs.update_axes)?, add.inputs[1])?, dtype)?;
        let values = self.reshape(&values, &[updates, values.size() / updates])?;
        let numbers = self.reshape(&slabs.numbers, &[updates])?;
        let order = self.argsort(&numbers, 0)?;
        let starts = self.searchsorted(&self.take(&numbers, &order)?, &self.arange(count + 1)?, false)?;
        let ones = self.full(&[updates], Scalar::from(true).cast(dtype))?;
        let sums = self.reshape(&self.sparse_product([&starts, &order, &ones, &values], updates)?, target.shape())?;

        // Adding zero to the others would change the sign of a negative one.
        let shape: Shape = (0..target.rank()).map(|axis| if axis < *axes { target.shape()[axis] } else { 1 }).collect();
        let bound = |first| self.reshape(&starts.slice(0, Slice::range(first, first + count))?, &shape);
        let is_updated = self.binary(Func::Less, &bound(0)?, &bound(1)?)?;
        let updated = self.as_dtype(&self.binary(Func::Add, target, &sums)?, target.dtype())?;
        self.assign(target, (&self.choose(&is_updated, &updated, target)?).into())
    }
}
