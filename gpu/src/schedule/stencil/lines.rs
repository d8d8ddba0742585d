//! A sweep on the CPU. A block holds the last few rows of every stage of every step in scratch memory, which stays in its
//! core's cache, and fills one row after another.
//!
//! A line is cut into runs at the ends of its zones, so that a term is computed only where it applies.

use super::lower::{Context, Known, Site, in_memory, is_between};
use super::sweep::Param;
use super::{ALONG, DOWN, Kind, MIDDLE, Tap};
use crate::array::{DType, Scalar};
use crate::element::{Elements, Num, Slot};
use crate::kernel::{Format, Pointer, Sharing, Ty, Val};

struct Block<'a, 'b> {
    context: &'a Context<'b>,
    /// For each stage, the rows that all steps hold.
    held: Vec<Elements<'b>>,
    /// For each scalar and each field, its value or its address in every step.
    scalars: Vec<Elements<'b>>,
    fields: Vec<Pointer<'b>>,
}

/// Neighbouring points of a line, which are all in the same zones.
#[derive(Clone, Copy)]
struct Packet<'b> {
    /// The first, on the grid and in a held row.
    point: [Val<'b>; 3],
    place: Val<'b>,
    /// The column that starts its run.
    run: Val<'b>,
    lanes: u8,
}

struct Points<'a, 'b> {
    context: &'a Context<'b>,
    packet: Packet<'b>,
    scalars: &'a [Num<'b>],
    fields: &'a [Val<'b>],
    taps: &'a [(Tap, Elements<'b>)],
}

pub fn build(context: &Context<'_>) {
    let (b, form, block) = (context.b, context.form, Block::new(context));
    let (stencil, history, depth) = (&form.stencil, form.stencil.history(), context.param(Param::Depth));
    let time = |step, stage: usize| context.int(form.timing.period) * step + form.timing.delays[stage];
    b.range(context.start(DOWN), context.end(DOWN), 1, |turn| {
        let (wrapped, count) = (context.wrap(DOWN, turn), turn - context.start(DOWN));
        for (array, (stage, lag)) in stencil.state().enumerate() {
            let step = context.int((history - lag) as i64);
            let (row, held) = (context.row(wrapped, time(step, stage)), block.row(stage, step, count, 0));
            let input = in_memory(context.param(Param::Input(array)), held.dtype, Sharing::ReadOnly);
            block.for_each_packet(&[stage], row, [MIDDLE, ALONG].map(|axis| block.whole(axis)), &|packet| {
                held.store(packet.place, input.load_run(context.position(stage, packet.point), packet.lanes));
            });
        }
        b.range(context.int(history as i64), depth + history, 1, |step| {
            (0..stencil.stages.len())
                .for_each(|stage| block.compute(stage, step, count, context.row(wrapped, time(step, stage))));
        });
        for (array, (stage, lag)) in stencil.state().enumerate() {
            let step = depth + (history - lag);
            let (row, held) = (turn - time(step, stage), block.row(stage, step, count, 0));
            let output = in_memory(context.param(Param::Output(array)), held.dtype, Sharing::Plain);
            let store = |packet: Packet<'_>| {
                output.store(context.position(stage, packet.point), held.load_run(packet.place, packet.lanes));
            };
            let own = [context.own[MIDDLE], context.own[ALONG]];
            b.when(is_between(row, context.own[DOWN]), || block.for_each_packet(&[stage], row, own, &store));
        }
    });
}

impl<'a, 'b> Block<'a, 'b> {
    fn new(context: &'a Context<'b>) -> Block<'a, 'b> {
        let (b, form) = (context.b, context.form);
        let scratch = |dtype: DType, count: usize| Elements {
            dtype,
            pointer: b.local(dtype.format(), (count * dtype.parts()) as u32),
        };
        let rows = |(stage, held): (&super::Stage, &usize)| {
            let count = (form.stencil.history() + form.deepest) * held * form.tile.lines * form.tile.width;
            let (rows, lanes) = (scratch(stage.dtype, count), form.tile.lanes);
            // Whatever was there before might be slow to compute with, though it would never reach a result.
            let ones = Num::constant(b, Scalar::from(true).cast(stage.dtype)).map(|part| part.widen(lanes));
            b.range(context.int(0), count, lanes, |place| rows.store(place, ones));
            rows
        };
        let scalar = |(scalar, &dtype): (usize, &DType)| {
            let values = scratch(dtype, form.deepest);
            for step in 0..form.deepest {
                let value = Num::from_parts(dtype, |part| context.param(Param::Scalar(step, scalar, part)));
                values.store(context.int(step as i64), value);
            }
            values
        };
        let field = |field: usize| {
            let addresses = b.local(Format::Full(Ty::U64), form.deepest as u32);
            (0..form.deepest).for_each(|step| addresses.store(step, context.param(Param::Field(step, field))));
            addresses
        };
        Block {
            context,
            held: form.stencil.stages.iter().zip(&form.timing.held).map(rows).collect(),
            scalars: form.stencil.scalars.iter().enumerate().map(scalar).collect(),
            fields: (0..form.stencil.fields.len()).map(field).collect(),
        }
    }

    fn whole(&self, axis: usize) -> (Val<'b>, Val<'b>) {
        (self.context.start(axis), self.context.end(axis))
    }

    /// The row that a stage computed `age` turns before the block's turn number `count`.
    fn row(&self, stage: usize, step: Val<'b>, count: Val<'b>, age: i64) -> Elements<'b> {
        let form = self.context.form;
        let held = form.timing.held[stage] as i64;
        let number = step * held + ((count + (held - age)).to(Ty::U32) % held).to(Ty::I32);
        self.held[stage].offset(number * (form.tile.lines * form.tile.width))
    }

    fn compute(&self, stage: usize, step: Val<'b>, count: Val<'b>, row: Val<'b>) {
        let (context, form) = (self.context, self.context.form);
        let (root, computed) = (form.stencil.stages[stage].term, step - form.stencil.history());
        let scalars: Vec<Num<'b>> = self.scalars.iter().map(|values| values.load(computed)).collect();
        let fields: Vec<Val<'b>> = self.fields.iter().map(|addresses| addresses.load(computed)).collect();
        let source = |tap: Tap| (tap, self.row(tap.stage, step - tap.lag, count, form.timing.age(stage, tap)));
        let taps: Vec<(Tap, Elements<'b>)> = form.stencil.taps(root, true).map(source).collect();
        let inner = form.stencil.reach(root, true).filter_map(|term| match term.kind {
            Kind::Within(zone, ..) => Some(zone),
            _ => None,
        });
        let zones: Vec<usize> = [stage].into_iter().chain(inner).collect();
        // Only points whose neighbours are all in the tile.
        let sides = [MIDDLE, ALONG].map(|axis| {
            let offsets = || taps.iter().map(|(tap, _)| tap.offset[axis]);
            let (start, end) = self.whole(axis);
            (start - offsets().fold(0, i64::min), end - offsets().fold(0, i64::max))
        });
        let held = self.row(stage, step, count, 0);
        self.for_each_packet(&zones, row, sides, &|packet| {
            let points = Points { context, packet, scalars: &scalars, fields: &fields, taps: &taps };
            let value = points.value(&mut context.nothing_known(), root);
            held.store(packet.place, value.map(|part| part.widen(packet.lanes)));
        });
    }

    /// Covers the points of a row that are between these sides, which are not wrapped, and in the first of the zones.
    /// Some come twice.
    fn for_each_packet(
        &self,
        zones: &[usize],
        row: Val<'b>,
        sides: [(Val<'b>, Val<'b>); 2],
        body: &dyn Fn(Packet<'b>),
    ) {
        let (context, b, tile) = (self.context, self.context.b, self.context.form.tile);
        let [(top, bottom), (left, right)] = sides;
        b.range(top, bottom, 1, |unwrapped| {
            let (line, next) = (context.wrap(MIDDLE, unwrapped), b.variable(left));
            let origin = (unwrapped - context.start(MIDDLE)) * tile.width - context.start(ALONG);
            b.repeat(|done| {
                let from = next.get();
                b.leave_if(from.ge(right), done);
                let run = context.wrap(ALONG, from);
                let ends = zones.iter().flat_map(|&zone| <[Val<'b>; 2]>::from(context.side(zone, ALONG)));
                let last = context.param(Param::Extent(ALONG)).min(run + (right - from));
                let length = ends.fold(last, |last, end| end.gt(run).select(last.min(end), last)) - run;
                next.set(from + length);
                let first = origin + from;
                let packet = |along: Val<'b>, lanes| {
                    body(Packet { point: [row, line, run + along], place: first + along, run, lanes })
                };
                // Once tested here, the other zones are not tested again for each packet.
                let holds: Vec<Val<'b>> = zones.iter().map(|&zone| is_in(context, zone, [row, line, run])).collect();
                let wide = || {
                    b.range(context.int(0), length, tile.lanes, |along| {
                        packet(along.min(length - tile.lanes), tile.lanes)
                    })
                };
                let narrow = || b.range(context.int(0), length, 1, |along| packet(along, 1));
                b.when(holds[0], || b.if_else(length.ge(tile.lanes), wide, narrow));
            });
        });
    }
}

fn is_in<'b>(context: &Context<'b>, zone: usize, point: [Val<'b>; 3]) -> Val<'b> {
    (0..3).fold(context.b.bool(true), |holds, axis| holds & context.holds(zone, axis, point[axis]))
}

impl<'b> Site<'b> for Points<'_, 'b> {
    fn context(&self) -> &Context<'b> {
        self.context
    }

    fn scalar(&self, scalar: usize, _: DType) -> Num<'b> {
        self.scalars[scalar]
    }

    fn field(&self, field: usize, dtype: DType) -> Num<'b> {
        let (context, Packet { point: [row, line, column], lanes, .. }) = (self.context, self.packet);
        let (form, elements) =
            (context.form.stencil.fields[field], in_memory(self.fields[field], dtype, Sharing::ReadOnly));
        if form.is_contiguous {
            return elements.load_run(context.field_position(field, [row, line, column]), lanes);
        }
        let columns = context.b.pack(&(0..lanes).map(|lane| column + lane).collect::<Vec<_>>());
        elements.load(context.field_position(field, [row, line, columns]))
    }

    fn tap(&self, tap: Tap) -> Num<'b> {
        let (_, row) = self.taps.iter().find(|(known, _)| *known == tap).expect("every tap of the stage is listed");
        let shift = tap.offset[MIDDLE] * self.context.form.tile.width as i64 + tap.offset[ALONG];
        row.offset(self.packet.place).load_run(self.context.int(shift), self.packet.lanes)
    }

    fn within(&self, known: &mut Known<'b>, zone: usize, inside: usize, outside: usize) -> Num<'b> {
        let (context, Packet { point: [row, line, _], run, lanes, .. }) = (self.context, self.packet);
        let result = Slot::unset(context.b, context.form.stencil.terms[inside].dtype, lanes);
        let side = |term: usize| result.set(self.value(&mut known.clone(), term));
        context.b.if_else(is_in(context, zone, [row, line, run]), || side(inside), || side(outside));
        result.get()
    }
}
