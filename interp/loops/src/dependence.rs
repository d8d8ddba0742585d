//! Looks for two iterations of a parallel loop that touch one element, where one of them writes it.
//!
//! It works out the addresses of a few iterations from the inputs' present values. Invariant: what it reports happens,
//! if the conditions around both accesses hold. It may miss a dependence, which the loop's author promised away.

use std::cell::RefCell;

use rustc_hash::{FxHashMap, FxHashSet};

use super::formula::{Formula, Setting, point};
use super::inputs::Bound;
use frit_interp::Span;

/// Along each axis, this many iterations from the start are tried, with the middle one and the last two.
const FIRST_TRIED: i128 = 4;

/// A guard often excludes the edges, so the search also starts where each axis is cut into this many parts.
const INNER_PARTS: i128 = 8;

/// A grid of many axes tries no more iterations than this.
const MOST_TRIED: usize = 64;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Action {
    Read,
    /// With a hash of the value, if that is a constant.
    Write(Option<u64>),
    /// `+=` and its like, which are safe among themselves.
    Update,
}

#[derive(Clone)]
pub(super) struct Access {
    pub input: usize,
    /// The first input that views the same buffer.
    pub buffer: usize,
    pub action: Action,
    /// One for each axis of the input.
    pub indices: Option<Vec<Formula>>,
    pub conditions: Vec<Formula>,
    pub span: Span,
}

/// One access in one iteration.
#[derive(Clone)]
pub(super) struct Touch<'a> {
    pub access: &'a Access,
    /// The position along each axis of the grid.
    pub iteration: Vec<i128>,
    /// Whether the conditions around it are known to hold.
    pub is_certain: bool,
}

/// The fingerprints of the inputs for which one program's search found nothing. A search takes longer than a small
/// kernel, and the sweeps of a solver repeat the same few inputs.
#[derive(Default)]
pub(super) struct Cleared(RefCell<FxHashSet<u64>>);

impl Cleared {
    const MOST: usize = 4096;

    /// A write and another access. A certain pair is preferred.
    pub fn find<'a>(&self, accesses: &'a [Access], bound: &Bound, counts: &[i128]) -> Option<[Touch<'a>; 2]> {
        let cleared = &mut *self.0.borrow_mut();
        if accesses.is_empty() || cleared.contains(&bound.fingerprint()) {
            return None;
        }
        let found = search(accesses, bound, counts);
        if found.is_none() && cleared.len() < Cleared::MOST {
            cleared.insert(bound.fingerprint());
        }
        found
    }
}

fn search<'a>(accesses: &'a [Access], bound: &Bound, counts: &[i128]) -> Option<[Touch<'a>; 2]> {
    let mut touched: FxHashMap<(usize, i128), Vec<Touch<'a>>> = FxHashMap::default();
    let mut found: Option<[Touch<'a>; 2]> = None;
    let mut note = |access: &'a Access, iteration: &[i128]| {
        let (position, is_certain) = (position(access, bound, iteration)?, is_certain(access, bound, iteration)?);
        let (touch, others) = (
            Touch { access, iteration: iteration.to_vec(), is_certain },
            touched.entry((access.buffer, position)).or_default(),
        );
        let is_sure = |pair: &[Touch<'a>; 2]| pair.iter().all(|touch| touch.is_certain);
        for other in
            others.iter().filter(|other| other.iteration != iteration && clashes(other.access.action, access.action))
        {
            let pair = if other.access.action == Action::Read {
                [touch.clone(), other.clone()]
            } else {
                [other.clone(), touch.clone()]
            };
            // Every iteration reads a pivot, and the one that owns it is trusted to leave it as it is.
            let [write, read] = &pair;
            let is_pivot = read.access.action == Action::Read
                && self::position(read.access, bound, &write.iteration) == Some(position);
            if (write.is_certain || !is_pivot) && found.as_ref().is_none_or(|known| !is_sure(known) && is_sure(&pair)) {
                found = Some(pair);
            }
        }
        others.push(touch);
        Some(position)
    };
    let tried = tried_iterations(counts);
    tried.iter().for_each(|iteration| accesses.iter().for_each(|access| _ = note(access, iteration)));
    let is_guarded = accesses.iter().any(|access| !access.conditions.is_empty());
    let inner = (1..INNER_PARTS).filter(|_| is_guarded).map(|part| inner_iteration(counts, part));
    for start in [tried[0].clone(), tried[tried.len() - 1].clone()].into_iter().chain(inner) {
        let mut reached: Vec<_> =
            accesses.iter().filter_map(|access| Some((access.buffer, note(access, &start)?))).collect();
        reached.sort_unstable();
        reached.dedup();
        for write in accesses.iter().filter(|access| access.action != Action::Read) {
            for axis in (0..counts.len()).filter(|&axis| counts[axis] > FIRST_TRIED) {
                let targets = reached.iter().filter(|(buffer, _)| *buffer == write.buffer).map(|&(_, target)| target);
                for iteration in reaching(write, bound, &start, (axis, counts[axis]), targets) {
                    note(write, &iteration);
                }
            }
        }
    }
    found
}

/// The iterations in which a write that moves steadily from `start`, along one axis, reaches the targets.
fn reaching(
    write: &Access,
    bound: &Bound,
    start: &[i128],
    (axis, count): (usize, i128),
    targets: impl Iterator<Item = i128>,
) -> Vec<Vec<i128>> {
    let moved = |steps: i128| [&start[..axis], &[start[axis] + steps], &start[axis + 1..]].concat();
    let direction = if start[axis] + 1 < count { 1 } else { -1 };
    let ends = position(write, bound, start).zip(position(write, bound, &moved(direction)));
    let Some((first, next)) = ends.filter(|(first, next)| first != next) else { return Vec::new() };
    let stride = (next - first) * direction;
    let steps = targets.filter(|target| (target - first) % stride == 0).map(|target| (target - first) / stride);
    steps.filter(|&steps| steps != 0 && (0..count).contains(&(start[axis] + steps))).map(moved).collect()
}

/// An iteration well inside the grid, and off its diagonal.
fn inner_iteration(counts: &[i128], part: i128) -> Vec<i128> {
    (0..).zip(counts).map(|(axis, count)| count * (part * (2 * axis + 1) % INNER_PARTS) / INNER_PARTS).collect()
}

fn clashes(a: Action, b: Action) -> bool {
    a != b || a == Action::Write(None)
}

fn tried_iterations(counts: &[i128]) -> Vec<Vec<i128>> {
    counts.iter().fold(vec![Vec::new()], |outer, &count| {
        let mut positions: Vec<i128> = match outer.len() * 7 > MOST_TRIED {
            true => vec![0, 1],
            false => (0..FIRST_TRIED).chain([count / 2, count - 2, count - 1]).collect(),
        };
        positions.retain(|position| (0..count).contains(position));
        positions.sort_unstable();
        positions.dedup();
        outer
            .iter()
            .flat_map(|start: &Vec<i128>| positions.iter().map(|&position| [&start[..], &[position]].concat()))
            .collect()
    })
}

fn value(formula: &Formula, bound: &Bound, iteration: &[i128]) -> Option<i128> {
    let grid: smallvec::SmallVec<[_; 4]> = iteration.iter().map(|&position| (position, position)).collect();
    point(formula.evaluate(&Setting {
        input: &|input, field| bound.field(input, field),
        grid: &grid,
        is_first_turn: true,
    }))
}

/// Where in its buffer the element is, in bytes.
fn position(access: &Access, bound: &Bound, iteration: &[i128]) -> Option<i128> {
    let array = bound.arrays[access.input].as_ref()?;
    let mut position = i128::from(array.layout().offset);
    for (index, (extent, stride)) in access.indices.as_ref()?.iter().zip(array.layout().axes()) {
        position +=
            value(index, bound, iteration).filter(|index| (0..extent as i128).contains(index))? * i128::from(stride);
    }
    Some(position * array.dtype().size() as i128)
}

/// `None` if the access is certain not to happen.
fn is_certain(access: &Access, bound: &Bound, iteration: &[i128]) -> Option<bool> {
    access.conditions.iter().try_fold(true, |is_certain, condition| match value(condition, bound, iteration) {
        Some(0) => None,
        known => Some(is_certain && known.is_some()),
    })
}
