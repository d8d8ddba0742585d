//! Separates what is compiled from what is passed.
//!
//! Invariant: a kernel is built from its [`Form`] alone, so no size or value can leak into cached code.

use smallvec::SmallVec;

use super::fused::{Fused, Place, Role, Sink, Slot, Term, TermKind};
use super::lanes::{RUN_BYTES, is_aligned};
use super::tiling::{Grid, Tiling};
use super::{OUTLINED_COST, is_small};
use crate::device::{Device, Target};
use crate::element::draws_per_block;
use crate::kernel::Ty;

#[derive(Clone, Hash)]
pub struct Form {
    pub terms: Vec<Term>,
    /// For each term: the axes that it depends on, and the passes that it waits for.
    pub dependencies: Vec<u64>,
    pub depths: Vec<usize>,
    pub sinks: Vec<Sink>,
    pub results: Vec<usize>,
    /// Each with its extent if it is unrolled, and 0 if not.
    pub axes: Vec<(Role, i64)>,
    pub places: Vec<PlaceForm>,
    /// Places with equal strides share a pattern, and so their index arithmetic.
    pub patterns: Vec<SmallVec<[Stride; 8]>>,
    /// The axis of each bound.
    pub bounds: Vec<usize>,
    /// `I32` if every coordinate and position fits.
    pub index: Ty,
    pub tiling: Tiling,
    /// Whether costly functions are called rather than inlined, since the work is too little to repay compiling them.
    pub outlines: bool,
    /// As the [`Target`] answers.
    pub has_warps: bool,
    pub has_vectors: bool,
}

#[derive(Clone, Copy, Hash)]
pub struct PlaceForm {
    pub pattern: usize,
    pub in_memory: bool,
    pub written: bool,
    /// An axis along which this many neighbours can be read or written at once.
    pub runs: Option<(usize, u8)>,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Stride {
    Zero,
    One,
    Any,
}

/// A launch argument.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Param {
    /// A place's address if it is in memory, and otherwise its first position.
    Start(usize),
    /// Of a pattern, along an axis.
    Stride(usize, usize),
    /// A part of a scalar term.
    Scalar(usize, usize),
    Extent(usize),
    /// An axis's packets, with the multiplier and the shift that divide by that number.
    Steps(usize),
    Multiplier(usize),
    Shift(usize),
    Low(usize),
    High(usize),
    /// All the packets of a role's axes.
    Packets(Role),
    Tiles,
    Splits,
    PacketsPerSplit,
    UnitsPerBlock,
    /// Whether the blocks take their units from the last to the first.
    Backwards,
    Scratch,
    Counters,
    CancelFlag,
}

/// A launch argument's value, as far as a plan knows it.
#[derive(Clone, Copy)]
pub enum Word {
    Fixed(u64),
    /// A slot's buffer, and an offset in bytes.
    Address(usize, i64),
    /// A part of one of the plan's scalars.
    Scalar(usize, usize),
    /// The other way from the last launch that had this.
    Direction,
    /// With an offset in bytes.
    Scratch(usize),
    Counters,
    CancelFlag,
}

impl Form {
    pub fn new(fused: &Fused, tiling: Tiling, slots: &[Slot], target: &Target) -> Form {
        let classes = |place: &Place| {
            let class = |axis| match place.access.stride(axis) {
                0 => Stride::Zero,
                1 => Stride::One,
                _ => Stride::Any,
            };
            (0..fused.axes.len()).map(class).collect()
        };
        let (mut examples, mut places): (Vec<&Place>, _) = (Vec::new(), Vec::new());
        for (number, place) in fused.places.iter().enumerate() {
            let pattern = examples
                .iter()
                .position(|known| known.access.steps().eq(place.access.steps()))
                .unwrap_or(examples.len());
            examples.resize(examples.len().max(pattern + 1), place);
            let written = fused.sinks.iter().any(|sink| sink.place == number)
                || place.item.is_some_and(|slot| fused.overwritten.contains(&slot));
            let runs = lane_runs(fused, number, &tiling, target)
                .or_else(|| unrolled_runs(fused, place, slots).filter(|_| !target.has_vectors() && !written));
            places.push(PlaceForm { pattern, in_memory: place.item.is_some(), written, runs });
        }
        let costly =
            |term: &&Term| matches!(&term.kind, TermKind::Apply(signature, _) if signature.cost() >= OUTLINED_COST);
        let is_brief = target.compiles_slowly() && is_small(fused.points() as f64);
        Form {
            terms: fused.terms.clone(),
            dependencies: fused.dependencies(),
            depths: fused.depths(),
            sinks: fused.sinks.clone(),
            results: fused.results.clone(),
            axes: fused
                .axes
                .iter()
                .map(|axis| (axis.role, if axis.role == Role::Unrolled { axis.extent } else { 0 }))
                .collect(),
            places,
            patterns: examples.into_iter().map(classes).collect(),
            bounds: fused.bounds.iter().map(|bound| bound.axis).collect(),
            index: index_type(fused, &tiling),
            tiling,
            outlines: is_brief && fused.terms.iter().filter(costly).count() > 2,
            has_warps: target.has_warps(),
            has_vectors: target.has_vectors(),
        }
    }

    pub fn axes_of(&self, role: Role) -> impl DoubleEndedIterator<Item = usize> + Clone {
        (0..self.axes.len()).filter(move |&axis| self.axes[axis].0 == role)
    }

    pub fn mask(&self, role: Role) -> u64 {
        self.axes_of(role).fold(0, |mask, axis| mask | 1 << axis)
    }

    /// The launch arguments in order, each with its type.
    pub fn params(&self) -> Vec<(Param, Ty)> {
        let mut params = Vec::new();
        for (number, place) in self.places.iter().enumerate() {
            params.push((Param::Start(number), if place.in_memory { Ty::U64 } else { self.index }));
        }
        for (number, term) in self.terms.iter().enumerate().filter(|(_, term)| matches!(term.kind, TermKind::Scalar(_)))
        {
            params.extend((0..term.dtype.parts()).map(|part| (Param::Scalar(number, part), term.dtype.register())));
        }
        let mut indices = Vec::new();
        for (number, pattern) in self.patterns.iter().enumerate() {
            indices.extend(
                (0..pattern.len()).filter(|&axis| pattern[axis] == Stride::Any).map(|axis| Param::Stride(number, axis)),
            );
        }
        for role in [Role::Outer, Role::Inner] {
            indices.push(Param::Packets(role));
            indices.extend(
                self.axes_of(role)
                    .skip(1)
                    .flat_map(|axis| [Param::Steps(axis), Param::Multiplier(axis), Param::Shift(axis)]),
            );
        }
        let tested = self.tiling.weave.map_or_else(
            || Vec::from_iter(self.tiling.lanes.map(|lanes| lanes.axis)),
            |weave| vec![weave.down, weave.along],
        );
        indices.extend(self.axes_of(Role::Looped).chain(tested).map(Param::Extent));
        indices.extend((0..self.bounds.len()).flat_map(|bound| [Param::Low(bound), Param::High(bound)]));
        if self.tiling.split || !self.has_warps {
            indices.extend([Param::Tiles, Param::Splits, Param::PacketsPerSplit, Param::UnitsPerBlock]);
        }
        params.extend(indices.into_iter().map(|param| (param, self.index)));
        params.extend(
            [Param::Scratch, Param::Counters].map(|param| (param, Ty::U64)).iter().filter(|_| self.tiling.split),
        );
        params.extend(self.tiling.is_reversible.then_some((Param::Backwards, Ty::U32)));
        params.extend(self.tiling.polls.then_some((Param::CancelFlag, Ty::U64)));
        params
    }

    pub fn word(&self, param: Param, fused: &Fused, grid: &Grid, slots: &[Slot]) -> Word {
        let steps = |axis| self.tiling.steps(fused, axis);
        let shift = |axis| super::tiling::power_of_two(steps(axis)).ilog2();
        let value = match param {
            Param::Start(place) => match &fused.places[place] {
                Place { item: Some(slot), access, .. } => {
                    return Word::Address(*slot, access.offset * slots[*slot].dtype.size() as i64);
                }
                place => place.access.offset,
            },
            Param::Stride(pattern, axis) => {
                let example = self.places.iter().position(|place| place.pattern == pattern);
                example.map_or(0, |place| fused.places[place].access.stride(axis))
            }
            Param::Scalar(term, part) => match self.terms[term].kind {
                TermKind::Scalar(scalar) => return Word::Scalar(fused.scalars[scalar], part),
                _ => unreachable!("only scalar terms have these"),
            },
            Param::Extent(axis) => fused.axes[axis].extent,
            Param::Steps(axis) => steps(axis),
            // Granlund and Montgomery's method, which is exact for any dividend that leaves the sign bit clear.
            Param::Multiplier(axis) => {
                (1_u128 << (self.index.bits() - 1 + shift(axis))).div_ceil(steps(axis) as u128) as i64
            }
            Param::Shift(axis) => shift(axis).into(),
            Param::Low(bound) => fused.bounds[bound].low,
            Param::High(bound) => fused.bounds[bound].high,
            Param::Packets(role) => self.tiling.packets(fused, role),
            Param::Tiles => grid.tiles,
            Param::Splits => grid.splits,
            Param::PacketsPerSplit => grid.packets_per_split,
            Param::UnitsPerBlock => grid.units_per_block,
            Param::Backwards if fused.is_larger_than_cache(slots) => return Word::Direction,
            Param::Backwards => 0,
            Param::Scratch => return Word::Scratch(0),
            Param::Counters if grid.has_own_counters() => return Word::Scratch(self.scratch_bytes(grid)),
            Param::Counters => return Word::Counters,
            Param::CancelFlag => return Word::CancelFlag,
        };
        Word::Fixed(value as u64)
    }

    /// The reductions that threads share.
    pub fn shared_reductions(&self) -> impl Iterator<Item = usize> {
        let inner = self.mask(Role::Inner);
        (0..self.terms.len())
            .filter(move |&term| matches!(self.terms[term].kind, TermKind::Reduce { axes, .. } if axes & inner != 0))
    }

    /// The bytes in which a split kernel's blocks leave their results: eight for each register of each row.
    pub fn scratch_bytes(&self, grid: &Grid) -> usize {
        let registers = |term: usize| match self.terms[term].kind {
            TermKind::Reduce { reducer, .. } => reducer.registers(),
            _ => 0,
        };
        let over_rows = self.tiling.lanes.filter(|lanes| self.axes[lanes.axis].0 == Role::Outer);
        let lanes = over_rows.map_or(1, |lanes| usize::from(lanes.count));
        8 * self.shared_reductions().map(registers).sum::<usize>()
            * lanes
            * (grid.tiles * grid.splits) as usize
            * self.tiling.rows() as usize
    }
}

impl Grid {
    /// Whether the device has too few counters for one to each tile, so that they follow the results in scratch memory.
    pub fn has_own_counters(&self) -> bool {
        self.tiles > Device::COUNTERS as i64
    }
}

fn lane_runs(fused: &Fused, number: usize, tiling: &Tiling, target: &Target) -> Option<(usize, u8)> {
    let (lanes, place) = (tiling.lanes.filter(|lanes| lanes.run > 1)?, &fused.places[number]);
    let drawn = fused.terms.iter().find(|term| matches!(term.kind, TermKind::Random(_, place, _) if place == number));
    let alignment = match drawn {
        Some(term) => Some(draws_per_block(term.dtype)).filter(|&block| block <= lanes.run)?,
        None if target.needs_aligned_runs() => lanes.run,
        None => 1,
    };
    ((drawn.is_some() || place.item.is_some()) && is_aligned(place, lanes.axis, alignment.into()))
        .then_some((lanes.axis, lanes.run))
}

fn unrolled_runs(fused: &Fused, place: &Place, slots: &[Slot]) -> Option<(usize, u8)> {
    let axis = fused
        .axes_of(Role::Unrolled)
        .find(|&axis| place.access.stride(axis) == 1 && fused.bounds.iter().all(|bound| bound.axis != axis))?;
    let size = slots[place.item?].dtype.size();
    let fits = |&run: &i64| {
        run as usize * size <= RUN_BYTES && fused.axes[axis].extent % run == 0 && is_aligned(place, axis, run)
    };
    [8, 4, 2].into_iter().find(fits).map(|run| (axis, run as u8))
}

fn index_type(fused: &Fused, tiling: &Tiling) -> Ty {
    // The margin is for counters that step past their ends, and for packets past the end of an axis.
    let limit = f64::from(i32::MAX - (1 << 24));
    let reach = |place: &Place| {
        let steps =
            place.access.steps().map(|(axis, stride)| stride.abs() as f64 * (fused.axes[axis].extent - 1) as f64);
        steps.sum::<f64>() + if place.item.is_some() { 0.0 } else { place.access.offset.abs() as f64 }
    };
    if fused
        .places
        .iter()
        .map(reach)
        .chain([fused.points() as f64, tiling.packets(fused, Role::Outer) as f64])
        .all(|reach| reach < limit)
    {
        Ty::I32
    } else {
        Ty::I64
    }
}
