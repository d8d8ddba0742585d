//! Lets a routine's own kernels compute its fused inputs, and what follows from its result, so that neither reaches
//! memory.

use std::hash::{Hash, Hasher};

use super::fused::Role;
use super::lanes::Lanes;
use super::point::{Context, Point};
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

/// Element-wise work on a routine's result, which stores its own. Like a producer, it belongs in a kernel's key.
#[derive(Clone, Copy, Hash)]
pub struct Epilogue<'a>(pub(crate) Producer<'a>);

/// An [`Epilogue`] inside a kernel.
pub struct Ending<'b>(Source<'b>);

impl<'a> Epilogue<'a> {
    /// The launch arguments for what [`Epilogue::declare`] declares.
    pub fn args(&self) -> &'a [u64] {
        self.0.args
    }

    pub fn declare<'b>(&'b self, b: &'b Builder) -> Ending<'b> {
        Ending(self.0.declare(b))
    }
}

impl<'b> Ending<'b> {
    /// Takes the result's elements from `flat` on, in C order. There are a power of two, and `flat` is a multiple of that.
    pub fn take(&self, flat: Val<'b>, elements: Num<'b>) {
        let (context, count) = (&self.0.0, elements.re.lanes());
        let lanes = context.form.tiling.lanes.map_or(1, |lanes| lanes.count).min(count);
        for first in (0..count).step_by(lanes.into()) {
            let mut point = self.0.point(flat.to(context.form.index) + first, lanes);
            let piece =
                |part: Val<'b>| context.b.pack(&(first..first + lanes).map(|lane| part.lane(lane)).collect::<Vec<_>>());
            point.known[context.form.results[0]] = Some(elements.map(piece));
            context.store_all(&mut point, &context.form.sinks, &|_| context.b.bool(true));
        }
    }
}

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
        let (context, mut point) = (&self.0, self.point(flat, lanes));
        context.form.results.iter().map(|&term| context.value(&mut point, term).map(|part| part.widen(lanes))).collect()
    }

    fn point(&self, flat: Val<'b>, lanes: u8) -> Point<'b> {
        let point = self.0.decode(&self.0.origin(), Role::Outer, flat);
        match self.0.form.tiling.lanes.filter(|_| lanes > 1) {
            Some(whole) => point.widened(&Lanes { count: lanes, run: lanes, ..whole }),
            None => point,
        }
    }
}
