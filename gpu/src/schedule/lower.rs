//! Computes terms at a point.
//!
//! Invariant: what is under a [`TermKind::Within`] is computed only in its branch, since it may read out of bounds elsewhere.

use std::ops::Range;

use super::OUTLINED_COST;
use super::form::Param;
use super::fused::{Role, Sink, TermKind};
use super::point::{Context, Point};
use crate::array::DType;
use crate::element::{Distribution, Draws, Num, Partial, Reducer, Slot, draws_per_block};
use crate::kernel::{Ty, Val, Variable};

impl<'b> Context<'b> {
    /// A term's value, which has one lane if it is the same in all.
    pub fn value(&self, point: &mut Point<'b>, term: usize) -> Num<'b> {
        self.narrow_value(point, term).cast(self.form.terms[term].dtype)
    }

    /// The same, except that a position may come as `int32`, which converts and compares faster.
    fn narrow_value(&self, point: &mut Point<'b>, term: usize) -> Num<'b> {
        if let Some(known) = point.known[term] {
            return known;
        }
        let dtype = self.form.terms[term].dtype;
        let value = match self.form.terms[term].kind {
            TermKind::Open => unreachable!("the planner leaves no term open"),
            TermKind::Given(_) => unreachable!("an epilogue starts with this known"),
            TermKind::Literal(scalar) => Num::constant(self.b, scalar),
            TermKind::Scalar(_) => Num::from_parts(dtype, |part| self.param(Param::Scalar(term, part))),
            TermKind::Load(place) => self.load(point, place, dtype),
            TermKind::Position(place) => Num::real(
                if self.form.index == Ty::I32 { DType::Int32 } else { DType::Int64 },
                self.lane_positions(point, place),
            ),
            TermKind::Random(distribution, place, seed) => {
                let seed = seed.map(|operand| self.value(point, operand).re);
                self.note(term);
                self.draw(point, place, distribution, dtype, seed)
            }
            TermKind::Gather(place, position) => {
                let position = self.narrow_value(point, position).re;
                self.note(term);
                self.elements(place, dtype).load(position)
            }
            TermKind::Cast(operand) => self.narrow_value(point, operand).cast(dtype),
            TermKind::Bitcast(operand) => self.value(point, operand).bitcast(dtype),
            TermKind::Apply(..) if let Some(chosen) = self.sparing_choice(point, term) => chosen,
            TermKind::Apply(signature, ref operands) => {
                let values: Vec<Num<'b>> = operands.iter().map(|&operand| self.narrow_value(point, operand)).collect();
                self.note(term);
                // A call would hide a literal from the shortcuts that it allows, and they can change the last bit.
                let literal =
                    operands.iter().any(|&operand| matches!(self.form.terms[operand].kind, TermKind::Literal(_)));
                if self.form.outlines && signature.cost() >= OUTLINED_COST && !literal {
                    signature.call(&values)
                } else {
                    signature.apply(&values)
                }
            }
            TermKind::Within(ref bounds, inside, outside) => {
                self.within(point, bounds.clone(), [inside, outside], term)
            }
            TermKind::Reduce { reducer, axes, value, .. } => {
                self.hoist(point, value);
                let total = Accumulator::new(self, reducer, self.lanes_of(point, term));
                self.nest(point, axes, &|mut point| total.add(&self.contribution(&mut point, term)));
                reducer.result(&total.get())
            }
        };
        *point.known[term].insert(value)
    }

    pub fn note(&self, term: usize) {
        if let Some(Some(note)) = self.notes.get(term) {
            self.b.comment(note);
        }
    }

    /// Computes now whatever `term` will need that the axes set so far decide, so that it is not computed in a loop.
    pub fn hoist(&self, point: &mut Point<'b>, term: usize) {
        let (mut stack, mut seen) = (vec![term], vec![false; self.form.terms.len()]);
        while let Some(term) = stack.pop() {
            if std::mem::replace(&mut seen[term], true) || point.known[term].is_some() {
                continue;
            }
            match &self.form.terms[term].kind {
                _ if self.form.dependencies[term] & !point.bound == 0 => _ = self.narrow_value(point, term),
                TermKind::Within(..) => {}
                kind => stack.extend(kind.operands()),
            }
        }
    }

    /// The point at which no axis is set, with all that the stores need and that depends on none.
    pub fn hoisted_origin(&self) -> Point<'b> {
        let mut origin = self.origin();
        self.form.sinks.iter().for_each(|sink| self.hoist(&mut origin, sink.term));
        origin
    }

    /// What a reduction takes in at this point.
    pub fn contribution(&self, point: &mut Point<'b>, reduction: usize) -> Partial<'b> {
        let TermKind::Reduce { reducer, value, position, .. } = self.form.terms[reduction].kind else {
            unreachable!("not a reduction")
        };
        let value = self.narrow_value(point, value);
        self.note(reduction);
        reducer.single(value, position.map(|place| self.lane_positions(point, place)))
    }

    /// Computes every value before storing any, since a store may overwrite what they read.
    pub fn store_all(&self, point: &mut Point<'b>, sinks: &[Sink], wanted: &dyn Fn(usize) -> Val<'b>) {
        let values: Vec<Num<'b>> = sinks.iter().map(|sink| self.value(point, sink.term)).collect();
        sinks.iter().zip(values).for_each(|(sink, value)| self.store(point, sink.place, value, wanted));
    }

    pub fn lanes_of(&self, point: &Point<'b>, term: usize) -> u8 {
        let varies = point.packet.as_ref().is_some_and(|packet| self.form.dependencies[term] >> packet.axis & 1 == 1);
        if varies { point.lanes() } else { 1 }
    }

    fn lane_positions(&self, point: &Point<'b>, place: usize) -> Val<'b> {
        let (position, constant) = self.position(point, place);
        let first = self.param(Param::Start(place)) + position + constant;
        let axis = point.packet.as_ref().map(|packet| packet.axis);
        match axis.map(|axis| (axis, self.stride(place, axis))) {
            Some((axis, stride)) if stride.constant().is_none_or(|known| known.bits != 0) => {
                first + point.coordinate(axis) * stride
            }
            _ => first,
        }
    }

    fn draw(
        &self,
        point: &Point<'b>,
        place: usize,
        distribution: Distribution,
        dtype: DType,
        [key, first_block]: [Val<'b>; 2],
    ) -> Num<'b> {
        let draws = Draws { distribution, dtype, key, first_block, substream: key.lit(0) };
        let ((pieces, length), per_block) = (self.pieces(point, place), draws_per_block(dtype));
        let starts = pieces.iter().map(|&(position, constant)| self.param(Param::Start(place)) + position + constant);
        if length < per_block {
            let lanes = starts.flat_map(|start| (0..length).map(move |lane| draws.at(start + lane)));
            return Num::join(&lanes.collect::<Vec<_>>());
        }
        draws.blocks_at(
            &starts
                .flat_map(|start| (0..length).step_by(per_block.into()).map(move |lane| start + lane))
                .collect::<Vec<_>>(),
        )
    }

    fn within(&self, point: &Point<'b>, bounds: Range<usize>, [inside, outside]: [usize; 2], term: usize) -> Num<'b> {
        let speculates = self.form.tiling.lanes.is_some_and(|lanes| lanes.speculates);
        let holds = bounds.fold(self.b.bool(true), |holds, bound| {
            let axis = self.form.bounds[bound];
            let coordinate = if speculates { point.coordinate(axis) } else { point.coordinates[axis] };
            holds & coordinate.ge(self.param(Param::Low(bound))) & coordinate.lt(self.param(Param::High(bound)))
        });
        let (dtype, lanes) = (self.form.terms[term].dtype, self.lanes_of(point, term));
        let result = Slot::unset(self.b, dtype, lanes);
        let side = |term: usize| self.narrow_value(&mut point.clone(), term).cast(dtype);
        if holds.lanes() == 1 {
            self.b.if_else(holds, || result.set(side(inside)), || result.set(side(outside)));
        } else {
            result.set(Num::zero(self.b, dtype));
            self.b.when(holds.any(), || result.set(side(inside)));
            self.b.when((!holds).any(), || result.set(Num::select(holds, result.get(), side(outside))));
        }
        result.get()
    }

    /// Runs `body` at every point of a nested reduction's axes.
    fn nest(&self, point: &Point<'b>, axes: u64, body: &dyn Fn(Point<'b>)) {
        if axes == 0 {
            return body(point.clone());
        }
        let (axis, rest) = (axes.trailing_zeros() as usize, axes & (axes - 1));
        let step = |coordinate| self.nest(&point.at(axis, coordinate), rest, body);
        match self.form.axes[axis] {
            (Role::Unrolled, extent) => (0..extent).map(|coordinate| self.index(coordinate)).for_each(step),
            _ => self.b.range(self.index(0), self.param(Param::Extent(axis)), 1, step),
        }
    }
}

/// A reduction's running result, in variables.
pub struct Accumulator<'b> {
    reducer: Reducer,
    registers: Vec<Variable<'b>>,
}

impl<'b> Accumulator<'b> {
    pub fn new(context: &Context<'b>, reducer: Reducer, lanes: u8) -> Accumulator<'b> {
        let identity = reducer.identity(context.b, context.form.index);
        Accumulator { reducer, registers: identity.iter().map(|part| context.b.variable(part.widen(lanes))).collect() }
    }

    pub fn add(&self, partial: &[Val<'b>]) {
        let merged = self.reducer.merge(&self.get(), partial);
        self.registers.iter().zip(merged).for_each(|(register, value)| register.set(value));
    }

    pub fn get(&self) -> Partial<'b> {
        self.registers.iter().map(|register| register.get()).collect()
    }
}
