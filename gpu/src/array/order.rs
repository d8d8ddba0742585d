//! The order in which a new array's axes lie in memory, chosen as NumPy chooses it.
//!
//! Nodes are always C-ordered. A result in another order is computed from views whose axes are
//! [sorted](AxisOrder::sorted) that way, and its own axes are then [restored](AxisOrder::restored). Both steps are
//! views, so fusion is not affected.

use std::cmp::Reverse;
use std::str::FromStr;

use super::{Array, Layout, Shape};
use crate::error::{Error, Result, bail};

/// NumPy's `order` argument.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Order {
    /// The last axis varies fastest.
    C,
    /// The first axis varies fastest.
    Fortran,
    /// Fortran's if the source is contiguous only in that order, and otherwise C's.
    Any,
    /// As near to the source's as possible.
    Keep,
}

impl FromStr for Order {
    type Err = Error;

    fn from_str(text: &str) -> Result<Order> {
        Ok(match text {
            "C" | "c" => Order::C,
            "F" | "f" => Order::Fortran,
            "A" | "a" => Order::Any,
            "K" | "k" => Order::Keep,
            _ => bail!(Value, "order must be one of 'C', 'F', 'A', or 'K' (got '{text}')"),
        })
    }
}

/// The axes of an array, from the slowest in memory to the fastest.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct AxisOrder(Shape);

impl AxisOrder {
    /// The order that lists every axis once.
    pub fn new(slowest_first: impl IntoIterator<Item = usize>) -> AxisOrder {
        AxisOrder(slowest_first.into_iter().collect())
    }

    /// For a copy of `model`, or a new array like it of this rank.
    pub fn like(model: &Layout, order: Order, rank: usize) -> AxisOrder {
        let mut axes: Shape = (0..rank).collect();
        match order {
            Order::C => {}
            Order::Fortran => axes.reverse(),
            _ if model.is_contiguous() || (order == Order::Keep && rank != model.shape.len()) => {}
            _ if model.is_fortran_contiguous() => axes.reverse(),
            Order::Any => {}
            Order::Keep => axes.sort_by_key(|&axis| Reverse(model.strides[axis].abs())),
        }
        AxisOrder(axes)
    }

    /// For the result of an element-wise function, a reduction or a scan. `None` is C order.
    #[inline]
    pub fn of_operands<'a>(operands: impl Iterator<Item = &'a Layout> + Clone) -> Option<AxisOrder> {
        if operands.clone().all(Layout::descends) {
            return None;
        }
        let rank = operands.clone().map(|layout| layout.shape.len()).max()?;
        let step = |layout: &Layout, axis: usize| {
            let axis = (axis + layout.shape.len()).checked_sub(rank).filter(|&axis| layout.shape[axis] > 1)?;
            Some(layout.strides[axis].abs()).filter(|&step| step != 0)
        };
        let is_faster = |a, b| agreed(operands.clone().filter_map(|layout| Some(step(layout, a)? < step(layout, b)?)));
        let mut axes = insertion_sort((0..rank).rev().collect(), is_faster);
        axes.reverse();
        AxisOrder(axes).unless_c()
    }

    /// For the result of joining these arrays. `None` is C order.
    pub fn of_pieces(pieces: &[Array]) -> Option<AxisOrder> {
        let rank = pieces.first()?.rank();
        if rank < 2 || pieces.iter().any(|piece| piece.rank() != rank) {
            return None;
        }
        let step = |piece: &Array, axis: usize| (piece.shape()[axis] != 1).then(|| piece.layout().strides[axis].abs());
        let is_slower = |a, b| agreed(pieces.iter().filter_map(|piece| Some(step(piece, a)? > step(piece, b)?)));
        AxisOrder(insertion_sort((0..rank).collect(), is_slower)).unless_c()
    }

    /// `None` for C order, which needs no sorting.
    pub fn unless_c(self) -> Option<AxisOrder> {
        (!self.0.is_sorted()).then_some(self)
    }

    /// Slowest first.
    pub fn axes(&self) -> &[usize] {
        &self.0
    }

    /// Where an axis stands in a sorted view.
    pub fn position(&self, axis: usize) -> usize {
        self.0.iter().position(|&own| own == axis).expect("an order lists every axis")
    }

    /// The order of the axes that are left when these are reduced away.
    pub fn without(&self, removed: &[usize]) -> AxisOrder {
        let kept = self.0.iter().filter(|axis| !removed.contains(axis));
        AxisOrder::new(kept.map(|&axis| axis - removed.iter().filter(|&&other| other < axis).count()))
    }

    /// A view with the axes in this order. An array with too few first gains leading axes, as in broadcasting.
    pub fn sorted(&self, array: &Array) -> Array {
        let (layout, added) = (array.layout(), self.0.len() - array.rank());
        let axis =
            |axis: &usize| axis.checked_sub(added).map_or((1, 0), |own| (layout.shape[own], layout.strides[own]));
        array.with_layout(Layout::from_axes(self.0.iter().map(axis), layout.offset))
    }

    /// The inverse of [`AxisOrder::sorted`].
    pub fn restored(&self, sorted: &Array) -> Array {
        AxisOrder::new((0..self.0.len()).map(|axis| self.position(axis))).sorted(sorted)
    }
}

impl Layout {
    /// Whether the elements lie side by side with the first axis varying fastest.
    pub fn is_fortran_contiguous(&self) -> bool {
        Layout::from_axes(self.axes().rev(), 0).is_contiguous()
    }

    /// Whether no axis takes longer steps than one before it, as in C order and any slice or broadcast of that.
    #[inline]
    fn descends(&self) -> bool {
        let steps = self.axes().filter(|&(extent, stride)| extent > 1 && stride != 0).map(|(_, stride)| stride.abs());
        self.shape.len() < 2 || steps.is_sorted_by(|slow, fast| slow >= fast)
    }
}

/// Whether all of those that have a say are in favour, or `None` if none has. So a conflict leaves C order.
fn agreed(votes: impl Iterator<Item = bool>) -> Option<bool> {
    votes.reduce(|all, vote| all && vote)
}

/// Moves each axis ahead of those that it `precedes`, passing over any with which it cannot be compared.
fn insertion_sort(mut axes: Shape, precedes: impl Fn(usize, usize) -> Option<bool>) -> Shape {
    for next in 1..axes.len() {
        let verdicts = (0..next).rev().filter_map(|earlier| Some((earlier, precedes(axes[next], axes[earlier])?)));
        let place = verdicts.take_while(|&(_, precedes)| precedes).last().map_or(next, |(earlier, _)| earlier);
        axes[place..=next].rotate_right(1);
    }
    axes
}
