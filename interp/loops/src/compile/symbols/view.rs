//! Views of arrays, whose extents, strides and offset are in registers.

use std::rc::Rc;

use frit_gpu::kernel::Val;

use super::number::Int;
use crate::formula::Formula;
use crate::patterns::NumType;

/// The most elements of an array in registers.
const MOST_IN_REGISTERS: i128 = 16;

/// Whose elements a view shows.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Owner {
    Input(usize),
    /// An array made in the loop, by the key of the place that makes it.
    Scratch(u64),
}

#[derive(Clone)]
pub struct View<'b> {
    pub element: NumType,
    pub is_table: bool,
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
    /// Whether it shows a list or a tuple from outside the loop.
    pub fn is_outer_table(&self) -> bool {
        self.is_table && self.owners.iter().any(|owner| matches!(owner, Owner::Input(_)))
    }
}

/// Where a view of one input lies in it, as far as the host can tell.
#[derive(Clone)]
pub struct Placement {
    /// The view's first element, by each axis of the input.
    pub corner: Vec<Formula>,
    /// For each axis of the view, the input's axis that it runs along, and its step.
    pub directions: Vec<Option<(usize, Formula)>>,
}

pub fn small_shape(extents: &[Int<'_>]) -> Option<Vec<usize>> {
    let shape = extents.iter().map(|extent| {
        extent.constant().filter(|known| (0..=MOST_IN_REGISTERS).contains(known)).map(|known| known as usize)
    });
    shape
        .collect::<Option<Vec<_>>>()
        .filter(|shape| shape.iter().fold(1, |size, &extent| extent.saturating_mul(size)) <= MOST_IN_REGISTERS as usize)
}
