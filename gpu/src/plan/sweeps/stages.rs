//! Lays one step of a repeat out on a grid, as a stencil.
//!
//! An array is a stage if a later step reads it, or if it is large and read more than once. The others are computed
//! within the stage that reads them. Each stage lies in the centre of the grid, which is just large enough for all.

use std::cmp::Reverse;

use super::repeats::{Repeat, Source, number};
use crate::array::{DType, Shape};
use crate::graph::Op;
use crate::plan::expand::reads;
use crate::plan::items::{Arg, Item, Patch};
use crate::schedule::stencil::{
    ALONG, DOWN, FieldForm, Geometry, Kind, MIDDLE, Stage, Stencil, Tap, Term, Zone, ZoneForm,
};
use crate::schedule::{Access, Bound, dot, unravel};

/// How far away a neighbour may be.
const FARTHEST: i64 = 8;
/// A margin that mirrors or repeats its source is read one slice at a time, if it has no more than this.
const WIDEST_MARGIN: i64 = 4;
/// So many terms are made at most, counting repeats.
const MOST_TERMS: usize = 2000;

/// Where a stencil's parts are in each step.
#[derive(Default)]
pub struct Reading {
    /// Places.
    pub stages: Vec<usize>,
    /// Places, each with the number of an argument.
    pub scalars: Vec<(usize, usize)>,
    pub fields: Vec<(usize, usize)>,
}

struct Lowering<'a> {
    items: &'a [Item],
    repeat: &'a Repeat,
    /// For each place, its shape if it has as many axes as the grid.
    frames: Vec<Option<Shape>>,
    stencil: Stencil,
    geometry: Geometry,
    reading: Reading,
    terms_made: usize,
}

/// `None` if the step reads anything but near neighbours.
pub fn of(items: &[Item], repeat: &Repeat) -> Option<(Stencil, Geometry, Reading)> {
    let (lags, frames) = (repeat.lags(), frames(items, repeat)?);
    let (stencil, geometry, reading) = Default::default();
    let mut lowering = Lowering { items, repeat, frames, stencil, geometry, reading, terms_made: 0 };
    let largest = (0..lags.len()).filter(|&place| lags[place] > 0).map(|place| lowering.item(place).size()).max()?;
    let is_stage = |&place: &usize| {
        let is_read = |source: &&Source| matches!(**source, Source::Step { place: read, .. } if read == place);
        let is_shared = repeat.sources.iter().flatten().filter(is_read).count() > 1;
        lags[place] > 0 || (is_shared && 2 * lowering.item(place).size() > largest)
    };
    let stages: Vec<usize> = (0..lags.len()).filter(is_stage).collect();
    let sizes: Vec<[i64; 3]> =
        stages.iter().map(|&place| on_three_axes(lowering.frames[place].as_ref()?)).collect::<Option<_>>()?;
    let extents = [0, 1, 2].map(|axis| sizes.iter().map(|size| size[axis]).fold(1, i64::max));
    (lowering.reading.stages, lowering.geometry.extents) = (stages.clone(), extents);
    for size in &sizes {
        let zone = [0, 1, 2].map(|axis| ((extents[axis] - size[axis]) / 2, (extents[axis] + size[axis]) / 2));
        lowering.add_zone(zone, [0, 1, 2].map(|axis| size[axis] < extents[axis]));
    }
    for (stage, &place) in stages.iter().enumerate() {
        let (zone, strides) = (lowering.geometry.zones[stage], lowering.strides(stage));
        let moving = (0..3).filter(|&axis| extents[axis] > 1).map(|axis| (axis, strides[axis]));
        let access = Access::new(-dot(&zone.map(|side| side.0), &strides), moving);
        let term = lowering.computed(place, &access, zone)?;
        lowering.stencil.stages.push(Stage { dtype: lowering.item(place).dtype, term, carried: lags[place] });
    }
    lowering.geometry.bytes_alone = lowering.bytes_alone();
    let reaches = |term: &Term| matches!(term.kind, Kind::Tap(tap) if tap.offset != [0; 3]);
    // Steps that read no neighbour fuse as they are.
    lowering.stencil.terms.iter().any(reaches).then_some((lowering.stencil, lowering.geometry, lowering.reading))
}

/// A node's own shape may be flat, if the program only sees it reshaped. Its views then tell the shape that matters.
fn frames(items: &[Item], repeat: &Repeat) -> Option<Vec<Option<Shape>>> {
    let step = || repeat.items(repeat.steps() - 1..repeat.steps()).iter().map(|&item| &items[item]);
    let views = || {
        let args = step().zip(&repeat.sources).flat_map(|(item, sources)| item.args.iter().zip(sources));
        args.filter_map(|(arg, source)| match (arg, source) {
            (Arg::View(input, view), Source::Step { .. }) => Some((items[*input].size(), view)),
            _ => None,
        })
    };
    let long = |shape: &[usize]| -> Shape { shape.iter().copied().filter(|&extent| extent > 1).collect() };
    let rank = views().map(|(_, view)| long(&view.shape).len()).max()?;
    let frame = |item: &Item| {
        let alike = views().filter(|&(size, view)| size == item.size() && long(&view.shape).len() == rank);
        let seen = alike.filter_map(|(size, view)| Some(Patch::of(view, size)?.frame));
        [long(&item.layout.shape)].into_iter().chain(seen).find(|frame| frame.len() == rank)
    };
    Some(step().map(frame).collect())
}

/// A line gains nothing: with no rows to go down, a block spends most of its time in finding its place.
fn on_three_axes(shape: &[usize]) -> Option<[i64; 3]> {
    let extents = match *shape {
        [down, along] => [down, 1, along],
        [down, middle, along] => [down, middle, along],
        _ => return None,
    };
    Some(extents.map(|extent| extent as i64))
}

fn narrowed(mut zone: Zone, bounds: &[Bound]) -> Zone {
    bounds.iter().for_each(|bound| zone[bound.axis] = (bound.low, bound.high));
    zone
}

fn sides(zone: Zone) -> [i64; 3] {
    zone.map(|(low, high)| high - low)
}

impl<'a> Lowering<'a> {
    fn item(&self, place: usize) -> &'a Item {
        &self.items[self.repeat.item(self.repeat.steps() - 1, place)]
    }

    fn strides(&self, stage: usize) -> [i64; 3] {
        let sides = sides(self.geometry.zones[stage]);
        [sides[MIDDLE] * sides[ALONG], sides[ALONG], 1]
    }

    /// Each stage is written and then read, but for one that small writes make of another in place.
    fn bytes_alone(&self) -> usize {
        let is_in_place = |mut place: usize| loop {
            match (&self.item(place).op, self.repeat.sources[place].first()) {
                (Some(Op::Update(_)), Some(&Source::Step { place: base, .. }))
                    if self.item(place).large_patch().is_none() =>
                {
                    place = base
                }
                _ => return false,
            }
            if self.reading.stages.contains(&place) {
                return true;
            }
        };
        let stages = self.stencil.stages.iter().zip(&self.reading.stages);
        let passes = stages.map(|(stage, &place)| {
            stage.dtype.size() * (stage.carried.max(1) + 1 - 2 * usize::from(is_in_place(place)))
        });
        let fields = self.stencil.terms.iter().filter_map(|term| match term.kind {
            Kind::Field(field)
                if self.stencil.fields[field].varies == self.geometry.extents.map(|extent| extent > 1) =>
            {
                Some(term.dtype.size())
            }
            _ => None,
        });
        passes.chain(fields).sum()
    }

    fn add_zone(&mut self, zone: Zone, is_bounded: [bool; 3]) -> usize {
        let is_thin = 4 * sides(zone).iter().product::<i64>() < self.geometry.extents.iter().product();
        self.stencil.zones.push(ZoneForm { is_bounded, is_thin });
        self.geometry.zones.push(zone);
        self.stencil.zones.len() - 1
    }

    fn add_term(&mut self, dtype: DType, kind: Kind) -> Option<usize> {
        self.terms_made += 1;
        let (term, terms) = (Term { dtype, kind }, &mut self.stencil.terms);
        let number = terms.iter().position(|known| *known == term).unwrap_or(terms.len());
        terms.extend((number == terms.len()).then_some(term));
        (self.terms_made <= MOST_TERMS).then_some(number)
    }

    /// One term in `zone`, and another in the rest of `whole`. The two pieces of a `roll` are the same term.
    fn choice(&mut self, whole: Zone, zone: Zone, inside: usize, outside: usize) -> Option<usize> {
        if inside == outside {
            return Some(inside);
        }
        let is_bounded = [0, 1, 2].map(|axis| zone[axis] != whole[axis]);
        let is_same =
            |&known: &usize| self.geometry.zones[known] == zone && self.stencil.zones[known].is_bounded == is_bounded;
        let number = (0..self.stencil.zones.len()).find(is_same).unwrap_or_else(|| self.add_zone(zone, is_bounded));
        self.add_term(self.stencil.terms[inside].dtype, Kind::Within(number, inside, outside))
    }

    /// The elements of the item at a place, from its own operation.
    fn computed(&mut self, place: usize, access: &Access, zone: Zone) -> Option<usize> {
        let item = self.item(place);
        let patch = match (&item.op, &self.frames[place]) {
            (Some(Op::Update(region)), Some(frame)) => Some(Patch::within(region, frame.clone())?),
            (Some(Op::Update(region)), None) => Some(Patch::of(region, item.size())?),
            _ => None,
        };
        let mut operands = Vec::new();
        for read in reads(item, patch.as_ref(), access, &zone)? {
            let part = narrowed(zone, &read.bounds);
            operands.push((self.operand((place, read.arg), &read.access.unwrap_or_default(), part)?, part));
        }
        match item.op.as_ref()? {
            Op::Cast => self.cast(operands[0].0, item.dtype),
            Op::Bitcast => self.add_term(item.dtype, Kind::Bitcast(operands[0].0)),
            &Op::Apply(signature) => {
                self.add_term(item.dtype, Kind::Apply(signature, operands.iter().map(|operand| operand.0).collect()))
            }
            op => {
                // The largest piece of a join needs no test, and so is where an update has its base.
                if matches!(op, Op::Concat(_)) {
                    operands.sort_by_key(|&(_, part)| Reverse(sides(part).iter().product::<i64>()));
                    operands.reverse();
                }
                let last = self.cast(operands.pop()?.0, item.dtype)?;
                operands.into_iter().try_fold(last, |rest, (term, part)| {
                    let inside = self.cast(term, item.dtype)?;
                    self.choice(zone, part, inside, rest)
                })
            }
        }
    }

    fn cast(&mut self, term: usize, dtype: DType) -> Option<usize> {
        if self.stencil.terms[term].dtype == dtype { Some(term) } else { self.add_term(dtype, Kind::Cast(term)) }
    }

    fn operand(&mut self, at: (usize, usize), access: &Access, zone: Zone) -> Option<usize> {
        let arg = &self.item(at.0).args[at.1];
        let input = arg.item().map(|input| &self.items[input]);
        let term = match (self.repeat.sources[at.0][at.1], number(self.items, arg)) {
            (_, Some(&Arg::Literal(scalar))) => self.add_term(scalar.dtype(), Kind::Literal(scalar)),
            (_, Some(&Arg::Scalar(_, dtype))) => {
                let known = self.reading.scalars.iter().position(|&known| known == at);
                let scalar = known.unwrap_or_else(|| {
                    self.reading.scalars.push(at);
                    self.stencil.scalars.push(dtype);
                    self.stencil.scalars.len() - 1
                });
                self.add_term(dtype, Kind::Scalar(scalar))
            }
            (Source::Step { place, lag }, _) => match self.reading.stages.iter().position(|&stage| stage == place) {
                Some(stage) => self.neighbour(stage, lag, access, zone),
                None => self.computed(place, access, zone),
            },
            _ => {
                let varies = [DOWN, MIDDLE, ALONG].map(|axis| access.stride(axis) != 0);
                self.stencil.fields.push(FieldForm { varies, is_contiguous: access.stride(ALONG) == 1 });
                self.geometry.fields.push((access.clone(), input?.size()));
                self.reading.fields.push(at);
                self.add_term(input?.dtype, Kind::Field(self.stencil.fields.len() - 1))
            }
        }?;
        // A fill's number may have another dtype than its elements.
        input.map_or(Some(term), |input| self.cast(term, input.dtype))
    }

    fn neighbour(&mut self, stage: usize, lag: usize, access: &Access, zone: Zone) -> Option<usize> {
        let (home, strides, lengths) = (self.geometry.zones[stage], self.strides(stage), sides(zone));
        if let Some(axis) = (0..3).find(|&axis| lengths[axis] > 1 && access.stride(axis) != strides[axis]) {
            let (low, high) = Some(zone[axis]).filter(|_| lengths[axis] <= WIDEST_MARGIN)?;
            let [first, rest] =
                [(low, low + 1), (low + 1, high)].map(|(low, high)| narrowed(zone, &[Bound { axis, low, high }]));
            let [inside, outside] = [first, rest].map(|part| self.neighbour(stage, lag, access, part));
            return self.choice(zone, first, inside?, outside?);
        }
        let corner = zone.map(|side| side.0);
        let position = access.offset + dot(&corner, &[0, 1, 2].map(|axis| access.stride(axis)));
        let source = unravel(position, &sides(home).map(|side| side as usize));
        let offset = [0, 1, 2].map(|axis| {
            let extent = self.geometry.extents[axis];
            (home[axis].0 + source[axis] - corner[axis] + extent / 2).rem_euclid(extent) - extent / 2
        });
        let fits = |axis: usize| source[axis] + lengths[axis] <= sides(home)[axis] && offset[axis].abs() <= FARTHEST;
        let dtype = self.item(self.reading.stages[stage]).dtype;
        (0..3).all(fits).then(|| self.add_term(dtype, Kind::Tap(Tap { stage, lag, offset })))?
    }
}
