//! What one kernel computes, with no word on how: terms over a domain, and the places they are stored at.
//!
//! Invariant: terms hold no size, stride, offset or variable's value. Those sit in tables beside them, so that the terms
//! can go into a kernel's key as they are.

use std::ops::Range;
use std::rc::Rc;

use smallvec::{SmallVec, smallvec};

use super::access::{Access, Ranges};
use crate::array::{DType, Layout, Scalar};
use crate::device::Target;
use crate::element::{Distribution, Reducer, Signature};

/// A load or a store takes about as long as this many instructions.
const ACCESS_COST: i64 = 20;

/// A kernel whose points cost no more than this is bound by memory, if it stores each of them.
const MEMORY_BOUND_COST: i64 = 16;

/// No point is taken to cost more than this, which spares a small kernel the working out of its cost.
const GREATEST_COST: f64 = 1e6;

/// A GPU's cache keeps only the last of a kernel's traffic, if that is more than this.
const CACHED_BYTES: u64 = 16 << 20;

#[derive(Default)]
pub struct Fused {
    /// Each has an extent above 1.
    pub axes: Vec<Axis>,
    pub terms: Vec<Term>,
    /// For each term, the node whose operation it is.
    pub sources: Vec<Option<usize>>,
    pub places: Vec<Place>,
    pub bounds: Vec<Bound>,
    /// For each scalar term, which of the plan's scalars it is.
    pub scalars: Vec<usize>,
    pub sinks: Vec<Sink>,
    /// Terms that a routine consumes, in C order, with no sinks beside them; or the one that it gives to an epilogue.
    pub results: Vec<usize>,
    /// The slots whose buffers the kernel both reads and writes.
    pub overwritten: Vec<usize>,
}

#[derive(Clone, Copy)]
pub struct Axis {
    pub extent: i64,
    pub role: Role,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Role {
    /// Tells rows apart, or all elements if there are no inner axes.
    Outer,
    /// Runs along a row, which threads share and reductions combine.
    Inner,
    /// Belongs to one nested reduction, as a loop or unrolled.
    Looped,
    Unrolled,
}

impl Role {
    pub fn is_shared(self) -> bool {
        self <= Role::Inner
    }
}

#[derive(Clone, Hash)]
pub struct Term {
    pub dtype: DType,
    pub kind: TermKind,
}

/// A buffer of a plan.
pub struct Slot {
    pub dtype: DType,
    pub layout: Rc<Layout>,
    /// The nodes that have this value: they hold its buffer at the start, or are given it when it is stored.
    pub nodes: SmallVec<[usize; 1]>,
    /// The node to name in errors and reports.
    pub source: usize,
    /// Whether it is stored before the plan starts, and a step reads it.
    pub is_input: bool,
}

/// Operands are other terms, by number.
#[derive(Clone, Hash)]
pub enum TermKind {
    /// Not decided yet. A finished plan has none.
    Open,
    Literal(Scalar),
    Scalar(usize),
    /// The element at a place.
    Load(usize),
    /// A place's position itself.
    Position(usize),
    /// The element at a place's position of a routine's result, which that routine supplies.
    Given(usize),
    /// The draw at a place's position, given the key and the first block.
    Random(Distribution, usize, [usize; 2]),
    /// An element of a place's buffer, at a computed position.
    Gather(usize, usize),
    Cast(usize),
    Bitcast(usize),
    Apply(Signature, SmallVec<[usize; 3]>),
    /// The first term within these bounds, and the second outside. Each may be computed only where it applies.
    Within(Range<usize>, usize, usize),
    /// Over the axes in a mask: all the inner ones, or some of its own. `position` is a place.
    Reduce {
        reducer: Reducer,
        axes: u64,
        value: usize,
        position: Option<usize>,
    },
}

#[derive(Clone)]
pub struct Place {
    /// The slot whose buffer it is in, if it is in memory.
    pub item: Option<usize>,
    pub access: Access,
    /// The part of the domain that reaches it.
    pub region: Vec<Bound>,
}

/// The coordinates of one axis from `low`, and below `high`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Bound {
    pub axis: usize,
    pub low: i64,
    pub high: i64,
}

#[derive(Clone, Copy, Hash)]
pub struct Sink {
    pub place: usize,
    pub term: usize,
}

impl TermKind {
    pub fn operands(&self) -> SmallVec<[usize; 3]> {
        match *self {
            TermKind::Open
            | TermKind::Literal(_)
            | TermKind::Scalar(_)
            | TermKind::Load(_)
            | TermKind::Position(_)
            | TermKind::Given(_) => {
                smallvec![]
            }
            TermKind::Gather(_, a) | TermKind::Cast(a) | TermKind::Bitcast(a) | TermKind::Reduce { value: a, .. } => {
                smallvec![a]
            }
            TermKind::Random(_, _, [a, b]) | TermKind::Within(_, a, b) => smallvec![a, b],
            TermKind::Apply(_, ref operands) => operands.clone(),
        }
    }
}

/// A value for each term, computed from its operands' values.
fn fold_terms<T: Copy>(terms: &[Term], combine: impl Fn(&TermKind, &[T]) -> T) -> Vec<T> {
    fn visit<T: Copy>(
        term: usize,
        terms: &[Term],
        known: &mut [Option<T>],
        combine: &impl Fn(&TermKind, &[T]) -> T,
    ) -> T {
        if let Some(value) = known[term] {
            return value;
        }
        let operands = terms[term].kind.operands().into_iter().map(|operand| visit(operand, terms, known, combine));
        let value = combine(&terms[term].kind, &operands.collect::<SmallVec<[T; 4]>>());
        *known[term].insert(value)
    }
    let mut known = vec![None; terms.len()];
    (0..terms.len()).map(|term| visit(term, terms, &mut known, &combine)).collect()
}

impl Fused {
    pub fn axes_of(&self, role: Role) -> impl DoubleEndedIterator<Item = usize> + Clone {
        (0..self.axes.len()).filter(move |&axis| self.axes[axis].role == role)
    }

    /// A bit for each axis of this role.
    pub fn mask(&self, role: Role) -> u64 {
        self.axes_of(role).fold(0, |mask, axis| mask | 1 << axis)
    }

    /// Whether a place's position changes along any axis of this role.
    pub fn varies(&self, place: &Place, role: Role) -> bool {
        place.access.axes() & self.mask(role) != 0
    }

    /// The number of points on the axes of one role.
    pub fn size_of(&self, role: Role) -> i64 {
        self.axes_of(role).map(|axis| self.axes[axis].extent).product()
    }

    pub fn points(&self) -> i64 {
        self.size_of(Role::Outer) * self.size_of(Role::Inner)
    }

    pub fn ranges(&self, region: &[Bound]) -> Ranges {
        let mut ranges: Ranges = self.axes.iter().map(|axis| (0, axis.extent)).collect();
        region.iter().for_each(|bound| ranges[bound.axis] = (bound.low, bound.high));
        ranges
    }

    /// How many different positions a place reaches, at most.
    pub fn footprint(&self, place: &Place) -> f64 {
        let ranges = self.ranges(&place.region);
        place.access.steps().map(|(axis, _)| (ranges[axis].1 - ranges[axis].0) as f64).product()
    }

    /// For each term, a bit for each axis that its value depends on.
    pub fn dependencies(&self) -> Vec<u64> {
        fold_terms(&self.terms, |kind, operands: &[u64]| {
            let inherited = operands.iter().fold(0, |all, mask| all | mask);
            match kind {
                TermKind::Load(place)
                | TermKind::Position(place)
                | TermKind::Given(place)
                | TermKind::Random(_, place, _) => self.places[*place].access.axes(),
                TermKind::Within(bounds, ..) => {
                    self.bounds[bounds.clone()].iter().fold(inherited, |all, bound| all | 1 << bound.axis)
                }
                TermKind::Reduce { axes, .. } => inherited & !axes,
                _ => inherited,
            }
        })
    }

    /// For each term, how many passes over the inner axes must be over before it is known.
    pub fn depths(&self) -> Vec<usize> {
        let inner = self.mask(Role::Inner);
        fold_terms(&self.terms, |kind, operands: &[usize]| {
            let shared = matches!(kind, TermKind::Reduce { axes, .. } if axes & inner != 0);
            operands.iter().copied().max().unwrap_or(0) + usize::from(shared)
        })
    }

    /// About how many instructions one point of the domain takes.
    pub fn cost(&self) -> i64 {
        1 + self.cost_where(|_| true)
    }

    /// About how many instructions' time the whole domain takes, counting its loads and stores.
    pub fn work(&self) -> i64 {
        self.points().saturating_mul(self.cost() + ACCESS_COST * self.places.len() as i64)
    }

    /// [`Fused::cost`] of the terms that are `wanted`, given the axes that each depends on.
    pub fn cost_where(&self, wanted: impl Fn(u64) -> bool) -> i64 {
        let nested = |mask: u64| -> i64 {
            let axes =
                self.axes.iter().enumerate().filter(|(number, axis)| mask >> number & 1 == 1 && !axis.role.is_shared());
            axes.map(|(_, axis)| axis.extent).product()
        };
        let own = |term: &Term| match &term.kind {
            TermKind::Literal(_) | TermKind::Scalar(_) => 0,
            TermKind::Apply(signature, _) => signature.cost().into(),
            TermKind::Random(distribution, ..) => distribution.cost(term.dtype).into(),
            TermKind::Reduce { axes, .. } => nested(*axes),
            _ => 1,
        };
        let terms = self.terms.iter().zip(self.dependencies()).filter(|&(_, mask)| wanted(mask));
        terms.map(|(term, mask)| own(term) * nested(mask)).sum()
    }

    /// Whether the kernel would run long enough that Ctrl-C must be able to stop it. One that is bound by writing its
    /// output cannot, since the output fits in memory.
    pub fn is_long(&self, target: &Target) -> bool {
        let (points, limit) = (self.points() as f64, target.costs().long_kernel);
        let writes_all = || self.sinks.iter().any(|sink| self.footprint(&self.places[sink.place]) == points);
        points > limit / GREATEST_COST
            && points * self.cost() as f64 > limit
            && !(self.cost() <= MEMORY_BOUND_COST && writes_all())
    }

    /// The operations that it fuses, each with its node, oldest first.
    pub fn operations(&self) -> Vec<(usize, &'static str)> {
        let name = |term: &Term| match &term.kind {
            TermKind::Position(_) => Some("arange"),
            TermKind::Random(..) => Some("random"),
            TermKind::Gather(..) => Some("gather"),
            TermKind::Cast(from) if matches!(self.terms[*from].kind, TermKind::Scalar(_) | TermKind::Literal(_)) => {
                Some("fill")
            }
            TermKind::Cast(from) => Some(if self.terms[*from].dtype == term.dtype { "copy" } else { "astype" }),
            TermKind::Bitcast(_) => Some("view"),
            TermKind::Apply(signature, _) => Some(signature.func.name()),
            TermKind::Within(..) => Some("join"),
            TermKind::Reduce { reducer, .. } => Some(reducer.reduction.name()),
            TermKind::Open | TermKind::Literal(_) | TermKind::Scalar(_) | TermKind::Load(_) | TermKind::Given(_) => {
                None
            }
        };
        let mut operations: Vec<_> =
            self.terms.iter().zip(&self.sources).filter_map(|(term, node)| node.zip(name(term))).collect();
        operations.sort_unstable();
        operations.dedup_by_key(|operation| operation.0);
        operations
    }

    /// Whether it moves so much that a GPU's cache keeps only the last of it.
    pub fn is_larger_than_cache(&self, slots: &[Slot]) -> bool {
        let (read, written) = self.traffic(slots);
        read.saturating_add(written) > CACHED_BYTES
    }

    /// The bytes read and the bytes written, counting no element of a buffer twice.
    pub fn traffic(&self, slots: &[Slot]) -> (u64, u64) {
        let mut elements = vec![0.0; slots.len()];
        for term in &self.terms {
            let (place, count) = match term.kind {
                TermKind::Load(place) => (place, self.footprint(&self.places[place])),
                TermKind::Gather(place, _) => (place, self.points() as f64),
                _ => continue,
            };
            self.places[place].item.into_iter().for_each(|slot| elements[slot] += count);
        }
        let read = slots
            .iter()
            .zip(elements)
            .map(|(slot, count)| count.min(slot.layout.size() as f64) * slot.dtype.size() as f64);
        let written = self
            .sinks
            .iter()
            .map(|sink| self.footprint(&self.places[sink.place]) * self.terms[sink.term].dtype.size() as f64);
        (read.sum::<f64>() as u64, written.sum::<f64>() as u64)
    }
}
