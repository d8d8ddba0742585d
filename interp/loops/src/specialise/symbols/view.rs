//! Views of arrays, whose extents, strides and offset are in registers.

use std::rc::Rc;

use frit_gpu::kernel::{Val, Value};

use super::Owner;
use super::number::Int;
use crate::formula::{Formula, INT64};
use crate::inputs::NumType;

/// The most elements of an array in registers.
const MOST_IN_REGISTERS: i128 = 16;

#[derive(Clone)]
pub struct View<'b> {
    pub element: NumType,
    /// Whether it stands for a list or a tuple.
    pub is_table: bool,
    /// Whether that holds numbers of several types. Each element is then a pair of words: the number's bits, and a tag.
    pub is_mixed: bool,
    /// Whether NumPy would refuse a write through it, as it does for a diagonal.
    pub is_read_only: bool,
    /// Whether it is surely another object than its owner, as `a[:]` is.
    pub is_derived: bool,
    /// The address of its owner's first element. With none, the owner is in registers.
    pub base: Option<Val<'b>>,
    /// More than one where paths with different arrays have met.
    pub owners: Rc<[Owner]>,
    pub offset: Val<'b>,
    pub extents: Vec<Int<'b>>,
    pub strides: Vec<Val<'b>>,
    pub placement: Option<Placement>,
}

impl View<'_> {
    /// The view with its axes in this order.
    pub fn permuted(&self, axes: &[usize]) -> Self {
        fn chosen<T: Clone>(items: &[T], axes: &[usize]) -> Vec<T> {
            axes.iter().map(|&axis| items[axis].clone()).collect()
        }
        let placement =
            self.placement.as_ref().map(|own| Placement { directions: chosen(&own.directions, axes), ..own.clone() });
        View { extents: chosen(&self.extents, axes), strides: chosen(&self.strides, axes), placement, ..self.clone() }
    }

    pub fn transposed(&self) -> Self {
        self.permuted(&(0..self.extents.len()).rev().collect::<Vec<_>>())
    }

    /// The registers that say where its elements are.
    pub fn layout(&self) -> Vec<Value> {
        let extents = self.extents.iter().map(|extent| extent.val);
        self.base.into_iter().chain([self.offset]).chain(self.strides.clone()).chain(extents).map(Val::id).collect()
    }

    /// Whether it shows a list or a tuple from outside the loop.
    pub fn is_outer_table(&self) -> bool {
        self.is_table && self.owners.iter().any(|owner| matches!(owner, Owner::Input(_)))
    }
}

/// Where a view of one array in memory lies in it, as far as the host can tell.
#[derive(Clone, PartialEq)]
pub struct Placement {
    /// The view's first element, by each axis of the array.
    pub corner: Vec<Formula>,
    /// For each axis of the view, the array's axis that it runs along, and its step.
    pub directions: Vec<Option<(usize, Formula)>>,
}

impl Placement {
    pub fn whole(rank: usize) -> Placement {
        let directions = (0..rank).map(|axis| Some((axis, Formula::constant(1)))).collect();
        Placement { corner: vec![Formula::constant(0); rank], directions }
    }

    /// For a view of `rank` axes that rearranges this one's elements. It stays where this one has no extent.
    pub fn rearranged(&self, rank: usize) -> Placement {
        let mut corner = self.corner.clone();
        self.directions.iter().flatten().for_each(|(axis, _)| corner[*axis] = Formula::between((0, INT64.1)));
        Placement { corner, directions: vec![None; rank] }
    }
}

pub fn small_shape(extents: &[Int<'_>]) -> Option<Vec<usize>> {
    let shape = extents.iter().map(|extent| {
        extent.constant().filter(|known| (0..=MOST_IN_REGISTERS).contains(known)).map(|known| known as usize)
    });
    shape
        .collect::<Option<Vec<_>>>()
        .filter(|shape| shape.iter().fold(1, |size, &extent| extent.saturating_mul(size)) <= MOST_IN_REGISTERS as usize)
}
