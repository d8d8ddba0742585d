//! The kernel for a domain with inner axes: threads go along their rows once for each level of reductions.
//!
//! Invariant: every thread of a block reaches every barrier. One with no row of its own takes the last row, empty.

use std::cmp::Ordering;

use super::combine::Crew;
use super::form::{Param, Stride};
use super::fused::{Role, Sink, TermKind};
use super::point::{Context, Packet, Point};
use super::tiling::{Resident, SINGLE_PRECISION_RUN};
use super::totals::Totals;
use crate::element::{Partial, Reducer};
use crate::kernel::Val;

/// How many packets a thread adds up before it starts afresh.
const CHUNK_PACKETS: u32 = 256;

pub fn build(context: &Context<'_>) {
    context.for_each_unit(|unit| build_unit(context, unit));
}

pub fn build_unit<'b>(context: &Context<'b>, unit: Val<'b>) {
    Row::new(context, Crew::new(context, unit)).run();
}

pub struct Row<'c, 'b> {
    context: &'c Context<'b>,
    pub crew: Crew<'c, 'b>,
    point: Point<'b>,
    /// Whether this thread's row exists.
    active: Val<'b>,
    /// The packets of the row that this block has.
    pub from: Val<'b>,
    pub to: Val<'b>,
}

/// One trip along the row.
pub struct Pass {
    reductions: Vec<(usize, Reducer)>,
    /// For each reduction, how the results of its chunks, threads and blocks merge.
    pub mergers: Vec<Reducer>,
    sinks: Vec<Sink>,
}

impl<'c, 'b> Row<'c, 'b> {
    pub fn new(context: &'c Context<'b>, crew: Crew<'c, 'b>) -> Row<'c, 'b> {
        let (rows, length) = (context.param(Param::Packets(Role::Outer)), context.param(Param::Packets(Role::Inner)));
        let active = if context.form.tiling.rows() == 1 { context.b.bool(true) } else { crew.row.lt(rows) };
        let (mut point, lanes) = context.packet_start(&context.origin(), Role::Outer, crew.row.min(rows - 1));
        if let Some(lanes) = lanes {
            let last_start = context.param(Param::Extent(lanes.axis)) - lanes.count;
            point = point.at(lanes.axis, point.coordinates[lanes.axis].min(last_start)).widened(&lanes);
        }
        let share = if context.form.tiling.split { context.param(Param::PacketsPerSplit) } else { length };
        let from = crew.split * share;
        Row { context, point, active, from, to: active.select((from + share).min(length), from), crew }
    }

    /// How many rows it stands for, one to a lane.
    pub fn lanes(&self) -> u8 {
        self.point.lanes()
    }

    fn run(mut self) {
        let passes = passes(self.context);
        let mut resident = self.context.form.tiling.resident.map(|resident| self.resident_point(resident));
        for (number, pass) in passes.iter().enumerate() {
            let partials = match &mut resident {
                Some((point, present)) => self.pass_in_registers(point, present, pass),
                None => self.pass_in_a_loop(pass),
            };
            let partials: Vec<Partial<'b>> = pass
                .mergers
                .iter()
                .zip(partials)
                .map(|(&merger, partial)| self.crew.combine(merger, partial))
                .collect();
            if number + 1 == passes.len() {
                return self.finish(pass, &partials);
            }
            resident
                .iter_mut()
                .map(|(point, _)| point)
                .chain([&mut self.point])
                .for_each(|point| learn(point, pass, &partials));
        }
    }

    /// Stores the row's results, given this block's share of those of the last pass.
    fn finish(&self, pass: &Pass, partials: &[Partial<'b>]) {
        match self.context.form.tiling.split {
            true => self.crew.when_last(&pass.mergers, partials, |totals| self.store(pass, &totals)),
            false => self.store(pass, partials),
        }
    }

    /// The same, given the totals of the whole row.
    pub fn store(&self, pass: &Pass, totals: &[Partial<'b>]) {
        let (context, b) = (self.context, self.context.b);
        let (mut point, sinks) = (self.point.clone(), sinks(context, false));
        learn(&mut point, pass, totals);
        b.when(self.active & self.crew.member.eq(0), || context.store_all(&mut point, &sinks, &|_| b.bool(true)));
    }

    /// This thread's one packet, and whether each of its runs is in the row. One that is not reads some other.
    fn resident_point(&self, Resident { whole_runs, ragged }: Resident) -> (Point<'b>, Vec<Val<'b>>) {
        let (b, lanes) = (self.context.b, self.context.form.tiling.lanes.expect("a resident row has lanes"));
        let (first, extent) = (self.crew.member * lanes.run, self.context.param(Param::Extent(lanes.axis)));
        let (mut starts, mut present) = (Vec::new(), Vec::new());
        for run in 0..lanes.count / lanes.run {
            let offset = lanes.offset(run * lanes.run);
            let (start, within) = match run.cmp(&whole_runs) {
                Ordering::Less => ((first, offset), b.bool(true)),
                Ordering::Equal if ragged => {
                    (((first + offset).min(extent - lanes.run), 0), (first + offset).lt(extent))
                }
                _ => (starts[0], b.bool(false)),
            };
            starts.push(start);
            present.push(within);
        }
        let packet = Some(Packet { axis: lanes.axis, run: lanes.run, starts });
        (Point { packet, ..self.point.at(lanes.axis, first) }, present)
    }

    fn pass_in_registers(&self, point: &mut Point<'b>, present: &[Val<'b>], pass: &Pass) -> Vec<Partial<'b>> {
        let (context, run) = (self.context, point.lanes() / present.len() as u8);
        let mut reduce = |&(term, reducer): &(usize, Reducer)| {
            let (partial, identity) =
                (context.contribution(point, term), reducer.identity(context.b, context.form.index));
            present.iter().enumerate().fold(identity.clone(), |total, (number, present)| {
                let own = reducer.merge_lanes(&partial, number as u8 * run, run);
                let own: Partial<'b> =
                    own.iter().zip(&identity).map(|(&value, &nothing)| present.select(value, nothing)).collect();
                if number == 0 { own } else { reducer.merge(&total, &own) }
            })
        };
        let partials = pass.reductions.iter().map(&mut reduce).collect();
        context.b.when(self.active, || context.store_all(&mut point.clone(), &pass.sinks, &|run| present[run]));
        partials
    }

    fn pass_in_a_loop(&mut self, pass: &Pass) -> Vec<Partial<'b>> {
        let (context, b) = (self.context, self.context.b);
        self.hoist(pass);
        let first = self.from + self.crew.member;
        let (tiling, totals) = (context.form.tiling, Totals::new(context, &pass.mergers, self.point.lanes()));
        if !tiling.chunked {
            self.sweep(pass, &totals, first, self.to);
            return totals.finish();
        }
        let reducers: Vec<Reducer> = pass.reductions.iter().map(|&(_, reducer)| reducer).collect();
        let chunk = if tiling.widens { SINGLE_PRECISION_RUN } else { CHUNK_PACKETS } * tiling.members;
        b.block(|cancelled| {
            b.range(first, self.to, chunk, |start| {
                b.leave_if(context.is_cancelled(), cancelled);
                let subtotals = Totals::new(context, &reducers, self.point.lanes());
                self.sweep(pass, &subtotals, start, (start + chunk).min(self.to));
                totals.absorb(&subtotals);
            });
        });
        totals.finish()
    }

    pub fn hoist(&mut self, pass: &Pass) {
        let (context, form) = (self.context, self.context.form);
        let values = pass.reductions.iter().flat_map(|&(term, _)| form.terms[term].kind.operands());
        let roots: Vec<usize> = values.chain(pass.sinks.iter().map(|sink| sink.term)).collect();
        roots.iter().for_each(|&root| context.hoist(&mut self.point, root));
        // What varies only along an unrolled axis is no one term. Computing the row's first element here leaves its
        // loads for the loop to find, and the rest is dead code.
        if form.mask(Role::Unrolled) != 0 && form.mask(Role::Looped) == 0 && form.bounds.is_empty() && !form.has_warps {
            let mut first = context.decode(&self.point, Role::Inner, context.index(0));
            for &root in &roots {
                context.value(&mut first, root);
            }
        }
    }

    /// Adds this thread's packets from `first`, and below `end`, to `totals`.
    pub fn sweep(&self, pass: &Pass, totals: &Totals<'b>, first: Val<'b>, end: Val<'b>) {
        let context = self.context;
        let step = |mut point: Point<'b>| {
            for (number, &(term, _)) in pass.reductions.iter().enumerate() {
                let partial = context.contribution(&mut point, term);
                totals.add(number, &partial, point.lanes());
            }
            context.store_all(&mut point, &pass.sinks, &|_| context.b.bool(true));
        };
        self.crew.for_each_own(first, end, context.form.tiling.unroll, &|packet| {
            context.visit_packet(&self.point, Role::Inner, packet, &step)
        });
    }
}

/// The stores along the row, or else those of one value for each row.
fn sinks(context: &Context<'_>, are_along_row: bool) -> Vec<Sink> {
    let form = context.form;
    let is_along_row = |sink: &Sink| {
        form.axes_of(Role::Inner).any(|axis| form.patterns[form.places[sink.place].pattern][axis] != Stride::Zero)
    };
    form.sinks.iter().copied().filter(|sink| is_along_row(sink) == are_along_row).collect()
}

/// Stores along the row come in the last pass, once nothing is left to read what they may overwrite.
pub fn passes(context: &Context<'_>) -> Vec<Pass> {
    let (form, sinks) = (context.form, sinks(context, true));
    let count =
        form.depths.iter().copied().chain(sinks.iter().map(|sink| form.depths[sink.term] + 1)).fold(1, usize::max);
    let reduction = |term: usize| {
        if let TermKind::Reduce { reducer, .. } = form.terms[term].kind { Some((term, reducer)) } else { None }
    };
    let merger = |&(_, reducer): &(usize, Reducer)| reducer.widened().filter(|_| form.tiling.widens).unwrap_or(reducer);
    let pass = |depth: usize| {
        let reductions: Vec<_> =
            form.shared_reductions().filter(|&term| form.depths[term] == depth).filter_map(reduction).collect();
        let sinks = if depth == count { sinks.clone() } else { Vec::new() };
        Pass { mergers: reductions.iter().map(merger).collect(), reductions, sinks }
    };
    (1..=count).map(pass).collect()
}

fn learn<'b>(point: &mut Point<'b>, pass: &Pass, totals: &[Partial<'b>]) {
    for ((&(term, reducer), merger), total) in pass.reductions.iter().zip(&pass.mergers).zip(totals) {
        point.known[term] = Some(merger.result(total).cast(reducer.reduction.output(reducer.dtype)));
    }
}
