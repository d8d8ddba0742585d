//! One step of a plan while it is being put together: a domain, terms over it, and the items it stores.

use smallvec::SmallVec;

use super::Reason;
use super::sweeps::Swept;
use crate::array::{DType, Layout};
use crate::schedule::{Access, Axis, Bound, Fused, Place, Ranges, Role, Sink, Term, TermKind};

pub struct Group {
    pub fused: Fused,
    /// The items that it stores, and why.
    pub outputs: Vec<(usize, Reason)>,
    /// The item, if this step is a routine or a sweep, or needs no kernel. Nothing else joins such a step.
    pub solo: Option<usize>,
    pub swept: Option<Swept>,
    /// What a routine does with its result, which is then not among the outputs.
    pub epilogue: Option<Fused>,
    /// Whether it writes into part of an existing buffer.
    pub in_place: bool,
    /// Instructions in its text so far, and launch arguments, counting each open use as a load.
    pub cost: u32,
    pub words: usize,
    /// Its open uses of items that could still fuse, each of which would go through memory if it ended here.
    pub frontier: usize,
    pub reductions: usize,
    /// Whether its reductions go down the columns of a large array, or else along its rows, if any of them reads one.
    pub goes_down_columns: Option<bool>,
}

/// A group's need for an item: which elements, at which of its points.
#[derive(Clone)]
pub struct Use {
    pub group: usize,
    pub access: Access,
    /// Narrows the domain, within a branch.
    pub region: Region,
    /// A bit for each axis that is looped over where the value is needed.
    pub looped: u64,
    /// The term that stands for the value, filled in when the item is placed.
    pub term: usize,
}

/// A later bound on an axis replaces an earlier one.
pub type Region = SmallVec<[Bound; 2]>;

impl Group {
    pub fn new() -> Group {
        Group {
            fused: Fused::default(),
            outputs: Vec::new(),
            solo: None,
            swept: None,
            epilogue: None,
            in_place: false,
            cost: 0,
            words: 0,
            frontier: 0,
            reductions: 0,
            goes_down_columns: None,
        }
    }

    /// Adds an axis for each extent above 1, and returns their numbers.
    pub fn add_axes(&mut self, shape: &[usize], role: Role) -> SmallVec<[usize; 4]> {
        let first = self.fused.axes.len();
        self.fused
            .axes
            .extend(shape.iter().filter(|&&extent| extent > 1).map(|&extent| Axis { extent: extent as i64, role }));
        (first..self.fused.axes.len()).collect()
    }

    /// A bit for each axis of this role.
    pub fn mask(&self, role: Role) -> u64 {
        self.fused.mask(role)
    }

    /// Whether the axes in `mask` have this shape, extents of 1 aside.
    pub fn has_shape(&self, mask: u64, shape: &[usize]) -> bool {
        let extents = axes_in(mask).map(|axis| self.fused.axes[axis].extent as usize);
        extents.eq(shape.iter().copied().filter(|&extent| extent > 1))
    }

    pub fn ranges(&self, region: &[Bound]) -> Ranges {
        self.fused.ranges(region)
    }

    /// How many times a use's value would be computed. One that ignores the inner axes is computed outside their loop.
    pub fn evaluations(&self, usage: &Use) -> f64 {
        let (inner, ranges) = (self.mask(Role::Inner), self.ranges(&usage.region));
        let looped = if usage.access.axes() & inner == 0 { usage.looped & !inner } else { usage.looped };
        axes_in(looped).map(|axis| (ranges[axis].1 - ranges[axis].0) as f64).product()
    }

    /// How many times a use's instructions appear in the kernel's text.
    pub fn copies(&self, usage: &Use) -> u32 {
        // Nothing is hoisted out of a branch, so every unrolled loop around it repeats it.
        let axes = usage.access.axes() | if usage.region.is_empty() { 0 } else { usage.looped };
        axes_in(axes & self.mask(Role::Unrolled)).map(|axis| self.fused.axes[axis].extent as u32).product()
    }

    pub fn points(&self) -> f64 {
        self.fused.axes.iter().filter(|axis| axis.role.is_shared()).map(|axis| axis.extent as f64).product()
    }

    pub fn add_term(&mut self, dtype: DType, kind: TermKind) -> usize {
        self.fused.terms.push(Term { dtype, kind });
        self.fused.sources.push(None);
        self.fused.terms.len() - 1
    }

    pub fn add_place(&mut self, place: Place) -> usize {
        self.fused.places.push(place);
        self.fused.places.len() - 1
    }

    pub fn add_sink(&mut self, place: Place, term: usize) {
        self.words += words_for(&place.access);
        let place = self.add_place(place);
        self.fused.sinks.push(Sink { place, term });
    }
}

/// The launch arguments that a load or a store takes, at most.
pub fn words_for(access: &Access) -> usize {
    1 + access.steps().count()
}

pub fn axes_in(mask: u64) -> impl Iterator<Item = usize> + Clone {
    (0..64 - mask.leading_zeros() as usize).filter(move |axis| mask >> axis & 1 == 1)
}

/// A view's positions, when its axes of extent above 1 are the listed axes of a kernel.
pub fn access_along(view: &Layout, axes: impl IntoIterator<Item = usize>) -> Access {
    let strides = view.axes().filter(|&(extent, _)| extent > 1).map(|(_, stride)| stride);
    Access::new(view.offset, axes.into_iter().zip(strides))
}
