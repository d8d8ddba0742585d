//! Lets a routine's own kernels compute its fused inputs, so that those never reach memory.

use std::hash::{Hash, Hasher};

use super::fused::Role;
use super::lanes::Lanes;
use super::point::Context;
use super::{Notes, Schedule};
use crate::array::DType;
use crate::element::Num;
use crate::kernel::{Builder, Ty, Val};

/// Arrays of one shape, as expressions. It hashes as their code, and so belongs in the key of a kernel that uses it.
#[derive(Clone, Copy)]
pub struct Producer<'a> {
    schedule: &'a Schedule,
    size: usize,
    args: &'a [u64],
}

/// A [`Producer`] inside a kernel.
pub struct Source<'b>(Context<'b>);

impl<'a> Producer<'a> {
    pub(crate) fn new(schedule: &'a Schedule, size: usize, args: &'a [u64]) -> Producer<'a> {
        Producer { schedule, size, args }
    }

    pub fn size(&self) -> usize {
        self.size
    }

    /// About how many instructions all the elements take.
    pub fn work(&self) -> u64 {
        self.schedule.effort.work
    }

    pub fn dtypes(&self) -> Vec<DType> {
        self.schedule.form.results.iter().map(|&term| self.schedule.form.terms[term].dtype).collect()
    }

    /// The type that flat indices must have. It has room for some millions past the size.
    pub fn index_type(&self) -> Ty {
        self.schedule.form.index
    }

    /// How many elements, starting at a multiple of that number, are best computed at once: a power of two.
    pub fn run_lanes(&self) -> u8 {
        self.schedule.form.tiling.lanes.map_or(1, |lanes| lanes.count)
    }

    /// The launch arguments for what [`Producer::declare`] declares.
    pub fn args(&self) -> &'a [u64] {
        self.args
    }

    pub fn declare<'b>(&'b self, b: &'b Builder) -> Source<'b> {
        static NO_NOTES: Notes = Notes::new();
        Source(Context::new(b, &self.schedule.form, &NO_NOTES))
    }
}

impl Hash for Producer<'_> {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.schedule.form.hash(state);
    }
}

impl<'b> Source<'b> {
    /// Each array's `lanes` elements from `flat` on, in C order, which must all exist. `lanes` is a power of two up to
    /// [`Producer::run_lanes`], and `flat` is a multiple of it.
    pub fn at(&self, flat: Val<'b>, lanes: u8) -> Vec<Num<'b>> {
        let context = &self.0;
        let mut point = context.decode(&context.origin(), Role::Outer, flat);
        if let Some(whole) = context.form.tiling.lanes.filter(|_| lanes > 1) {
            point = point.widened(&Lanes { count: lanes, run: lanes, ..whole });
        }
        context.form.results.iter().map(|&term| context.value(&mut point, term).map(|part| part.widen(lanes))).collect()
    }
}
