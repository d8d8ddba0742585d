//! Shorthands for the lazy arithmetic that the primitives are put together with.

use super::index::Index;
use crate::array::{Array, DType, Layout, Number, Operand, Scalar, Shape};
use crate::element::Func;
use crate::error::Result;
use crate::runtime::Runtime;

impl Runtime {
    pub(crate) fn binary<'a>(&self, func: Func, first: &'a Array, second: impl Into<Operand<'a>>) -> Result<Array> {
        self.apply(func, &[first.into(), second.into()])
    }

    pub(super) fn choose<'a>(
        &self,
        condition: &'a Array,
        then: impl Into<Operand<'a>>,
        otherwise: impl Into<Operand<'a>>,
    ) -> Result<Array> {
        self.apply(Func::Where, &[condition.into(), then.into(), otherwise.into()])
    }

    /// `array[..., indices]`, for indices that are in bounds.
    pub(super) fn take(&self, array: &Array, indices: &Array) -> Result<Array> {
        self.index_trusted(array, &[Index::Ellipsis, Index::Array(indices.clone())])
    }

    /// Waits for the value of an array of one integer.
    pub(super) fn count_in(&self, array: &Array) -> Result<usize> {
        Ok(whole(self.item(array)?) as usize)
    }

    /// The array itself if it has this dtype, and otherwise a cast.
    pub(crate) fn as_dtype(&self, array: &Array, dtype: DType) -> Result<Array> {
        if array.dtype() == dtype { Ok(array.clone()) } else { self.cast(array, dtype) }
    }

    /// The array itself if its elements lie side by side in C order, and otherwise a copy.
    pub(super) fn contiguous(&self, array: &Array) -> Result<Array> {
        if array.layout().is_contiguous() { Ok(array.clone()) } else { self.copy(array) }
    }

    /// Does `work`, which keeps the rank, on a view that has `axis` last, and moves that axis back in the result.
    pub(super) fn along_last_axis(
        &self,
        array: &Array,
        axis: usize,
        work: impl FnOnce(&Array) -> Result<Array>,
    ) -> Result<Array> {
        let last = array.rank() - 1;
        let there: Shape = (0..array.rank()).filter(|&other| other != axis).chain([axis]).collect();
        let back: Shape = (0..axis).chain([last]).chain(axis..last).collect();
        self.contiguous(&work(&array.permute(&there)?)?.permute(&back)?)
    }

    /// Numbers the rows along the last axis, in an array that broadcasts against them.
    pub(crate) fn row_numbers(&self, rows: &Array) -> Result<Array> {
        let mut shape = Shape::from(rows.shape());
        shape[rows.rank() - 1] = 1;
        self.reshape(&self.arange(shape.iter().product())?, &shape)
    }

    /// For choosing among ways of which each works on any device.
    pub(super) fn has_warps(&self) -> Result<bool> {
        Ok(self.device()?.target().has_warps())
    }
}

pub fn with_trailing_axes(array: &Array, count: usize) -> Array {
    let axes = array.layout().axes().chain(std::iter::repeat_n((1, 0), count));
    array.with_layout(Layout::from_axes(axes, array.layout().offset))
}

pub fn literal(value: i64) -> Operand<'static> {
    Operand::Literal(Number::Int(value.into()))
}

pub fn whole(scalar: Scalar) -> i128 {
    match scalar.number() {
        Number::Int(value) => value,
        other => other.parts().0 as i128,
    }
}
