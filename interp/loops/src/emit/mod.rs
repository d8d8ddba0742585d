//! Lowers a nest to one kernel, as its plan says.
//!
//! This file walks the nodes. `grid`, `hot` and `threads` write the kernel around them, `team` and `lanes` a hot loop's
//! inner loops, and the other files each lower one kind.
//! Invariant: emitting makes no decision that could change a result, and never fails but for a kernel's size.

mod atomics;
mod choices;
mod early;
mod grid;
mod guards;
mod held;
mod hot;
mod keeping;
mod lanes;
mod meetings;
mod memory;
mod merging;
mod polling;
mod reporting;
mod shadow;
mod team;
mod threads;
mod unrolling;
mod updates;

use frit_gpu::DType;
use frit_gpu::device::Target;
use frit_gpu::element::Num;
use frit_gpu::kernel::{self, Builder, Format, Kernel, Pointer, Replay, Sharing, Ty, Type, Val, Value, Variable};
use rustc_hash::FxHashMap;
pub use shadow::CLAIM_BITS;

use crate::inputs::Input;
use crate::map::{Barrier, Plan};
use crate::nest::{Argument, Counter, Label, Loop, Nest, Node};
use crate::program::{Needs, Parameter, Program, Reports};
use crate::races::Event;

/// So many elements of an array operation count as one iteration of a written loop.
const ELEMENTS_PER_ITERATION: u64 = 8;

struct Emitter<'n, 'b> {
    b: &'b Builder,
    nest: &'n Nest,
    inputs: &'n [Input],
    plan: &'n Plan,
    target: Target,
    replay: Replay<'n, 'b>,
    parameters: FxHashMap<Parameter, Val<'b>>,
    labels: FxHashMap<Label, kernel::Label>,
    /// Where a failure or an exit leads, and where an interrupt does.
    stops: Option<[kernel::Label; 2]>,
    /// Which failure or checkpoint it was.
    site: Variable<'b>,
    polling: polling::Polling<'b>,
    grid: grid::Grid<'b>,
    /// For each buffer that is screened, the element that this iteration touched last.
    last_screened: FxHashMap<usize, Variable<'b>>,
    log: hot::Log<'b>,
    held: Option<held::Held<'b>>,
    keeping: keeping::Keeping<'b>,
    teams: team::Teams<'b>,
    lanes: Option<lanes::Lanes<'b>>,
    scratch: memory::Scratch<'b>,
    by_hand: threads::ByHand<'n, 'b>,
    needs: Needs,
    reports: Reports,
}

/// `axes` are those of [`crate::map::axes`]. The error is why the kernel would be too large.
pub fn emit(
    nest: &Nest,
    inputs: &[Input],
    axes: &[Counter],
    plan: &Plan,
    target: Target,
) -> Result<Program, &'static str> {
    let b = Builder::new(nest.fast_math);
    let mut emitter = Emitter {
        b: &b,
        nest,
        inputs,
        plan,
        target,
        replay: Replay::new(&b, &nest.declarations),
        parameters: FxHashMap::default(),
        labels: FxHashMap::default(),
        stops: None,
        site: b.variable(b.int(Ty::U32, 0)),
        polling: polling::Polling::new(&b, true),
        grid: grid::Grid::default(),
        last_screened: FxHashMap::default(),
        log: hot::Log::default(),
        held: None,
        keeping: keeping::Keeping::default(),
        teams: team::Teams::default(),
        lanes: None,
        scratch: memory::Scratch::default(),
        by_hand: threads::ByHand::default(),
        needs: Needs {
            written: nest.written(),
            scratch_limit: memory::scratch_limit(nest.offsets),
            ..Needs::default()
        },
        reports: Reports::default(),
    };
    for (argument, value) in &nest.arguments {
        let passed = match (argument, &nest.threads) {
            (&Argument::Coordinate(coordinate), Some(threads)) => emitter.coordinate(coordinate, &threads.shape),
            _ => emitter.parameter(Parameter::Nest(argument.clone()), nest.type_of(*value)),
        };
        emitter.replay.define(*value, passed);
    }
    let (name, threads) = match nest.parallel {
        _ if let Some(threads) = &nest.threads => (&*threads.name, emitter.threads(threads)?),
        Some(_) => ("prange", emitter.parallel(&axes[..plan.rank])?),
        None => ("loop", emitter.hot()),
    };
    let is_resident = plan.schedule.is_resident || emitter.by_hand.is_resident();
    let Emitter { needs, reports, .. } = emitter;
    if needs.parameters.len() > Kernel::MAX_PARAMS as usize {
        return Err("it uses too many values from outside");
    }
    Ok(Program::new(
        Kernel { is_resident, is_by_hand: nest.threads.is_some(), ..b.finish(name, threads) },
        needs,
        reports,
    ))
}

impl<'n, 'b> Emitter<'n, 'b> {
    fn parameter(&mut self, parameter: Parameter, ty: Ty) -> Val<'b> {
        let (b, parameters) = (self.b, &mut self.needs.parameters);
        let passed = self.parameters.entry(parameter.clone()).or_insert_with(|| {
            parameters.push(parameter);
            b.param(ty)
        });
        passed.to(ty)
    }

    fn words_at(&mut self, parameter: Parameter, sharing: Sharing) -> Pointer<'b> {
        Pointer::global(self.parameter(parameter, Ty::U64), Format::Full(Ty::U64), sharing)
    }

    fn status(&mut self) -> Pointer<'b> {
        self.words_at(Parameter::Status, Sharing::Plain)
    }

    /// For words that other threads write while this one runs.
    fn volatile_status(&mut self) -> Pointer<'b> {
        self.words_at(Parameter::Status, Sharing::Volatile)
    }

    fn value(&self, value: Value) -> Val<'b> {
        self.replay.value(value)
    }

    fn values(&self, values: &[Value]) -> Vec<Val<'b>> {
        values.iter().map(|&value| self.value(value)).collect()
    }

    fn number(&self, dtype: DType, parts: &[Value]) -> Num<'b> {
        Num::from_parts(dtype, |part| self.value(parts[part]))
    }

    fn define_number(&mut self, parts: &[Value], number: Num<'b>) {
        parts.iter().zip(number.parts()).for_each(|(&value, part)| self.replay.define(value, part));
    }

    fn register(&self, ty: Ty) -> Variable<'b> {
        self.b.unset_variable(Type { ty, lanes: 1 })
    }

    /// Leaves for the code that reports a failure or an exit.
    fn stop(&mut self, site: usize) {
        self.site.set(site);
        self.stops.into_iter().for_each(|[failed, _]| self.b.leave(failed));
    }

    fn nodes(&mut self, nodes: &'n [Node]) {
        stacker::maybe_grow(1 << 18, 4 << 20, || match self.nest.threads.is_some() && self.target.has_warps() {
            true => self.with_guards_joined(nodes),
            false => nodes.iter().for_each(|node| self.node(node)),
        });
    }

    fn node(&mut self, node: &'n Node) {
        let b = self.b;
        node.access().into_iter().for_each(|access| self.wait_before(Barrier::Access(access.id)));
        match node {
            Node::Compute(piece) => {
                self.replay.piece(piece);
                self.follow_lanes(piece);
            }
            // Only a check has a wide condition, and to exit for no reason is safe.
            Node::If(condition, inner) => b.when(self.value(*condition).any(), || self.nodes(inner)),
            Node::Block(..) if self.is_short_choice(node) => self.choose(node),
            Node::Block(label, inner) => b.block(|own| {
                self.labels.insert(*label, own);
                self.nodes(inner);
            }),
            Node::Break(label) => b.leave(self.labels[label]),
            Node::Loop(each) => self.repeat(each),
            Node::Gap(_) => unreachable!("a finished nest has no gaps"),
            Node::Allocate(allocation) => self.allocate(allocation),
            Node::Zero(zeroing) => self.zero(zeroing),
            Node::Load(access, parts) => {
                self.claim(access, None);
                self.watch_access(access, Event::Read);
                let element = self.load(access);
                self.define_number(parts, element);
            }
            Node::Store(access, parts) => {
                self.claim(access, None);
                self.watch_access(access, Event::Write);
                self.store(access, self.number(access.dtype, parts));
            }
            Node::Update(access, update) => self.update(access, update),
            Node::Draw(input, count, block) => self.draw(*input, *count, block),
            Node::Fail(fault, words) => self.fail(fault, words),
            Node::Print(print, words) => self.print(print, words),
            Node::Accumulate(into, parts) => self.accumulate(into, parts),
            Node::Offer(offer, key, words) => self.offer(offer, key, words),
            Node::Checkpoint(pc) => self.checkpoint(*pc),
            Node::Exit => self.exit(),
            Node::Keep(what, recipe, words) => self.keep(*what, recipe, words),
            Node::Append(list, recipe, words, is_full) => self.append(*list, recipe, words, *is_full),
            Node::Atomic(access, op, operand, old) => self.atomic(access, *op, *operand, *old),
            Node::Meet(meet) => self.meet(meet),
            Node::Fence => self.fence(),
            Node::Leave => self.leave(),
        }
    }

    /// The body of a counted loop, at a position that is within it.
    fn iteration_at(&mut self, each: &'n Loop, position: Val<'b>) {
        each.counter.iter().for_each(|counter| self.define_position(counter.position, position));
        each.body.split(|node| each.is_test(node)).for_each(|nodes| self.loading_early(nodes));
    }

    fn repeat(&mut self, each: &'n Loop) {
        if let Some(position) = self.grid.position(each.id).or(self.teams.position(each.id)) {
            return self.iteration_at(each, position);
        }
        self.wait_before(Barrier::Loop(each.id));
        if let Some(&share) = self.plan.schedule.shares.get(&each.id) {
            return self.share(each, share);
        }
        let (b, limit) = (self.b, each.test().map(|test| self.value(test.limit)));
        if let Some(limit) = limit.filter(|_| self.is_charged_whole(each) && each.inner_loops().is_empty()) {
            self.charge(limit.to(Ty::U64) / ELEMENTS_PER_ITERATION);
        }
        if let Some(limit) = limit.filter(|_| self.lanes_for(each).is_some()) {
            self.count_iterations(each.id, limit);
            return self.in_lanes(each, limit.lit(0).to(Ty::I64), limit.to(Ty::I64), &mut |this, position| {
                this.iteration_at(each, position);
                this.end_iteration(each);
            });
        }
        if limit.is_some_and(|limit| self.nest.threads.is_some() && self.unroll(each, limit)) {
            return;
        }
        limit.into_iter().for_each(|limit| self.hold_for(each, limit));
        let counter = each
            .counter
            .as_ref()
            .map(|counter| (counter.position, b.variable(b.int(self.nest.type_of(counter.position), 0))));
        b.repeat(|_| {
            let position = counter.map(|(value, variable)| (value, variable, variable.get()));
            position.into_iter().for_each(|(value, _, now)| self.replay.define(value, now));
            self.nodes(&each.body);
            position.into_iter().for_each(|(_, variable, now)| variable.set(now + 1));
            self.count_iterations(each.id, b.int(Ty::U64, 1));
            self.end_iteration(each);
        });
    }
}

/// A register's bits, in 64.
pub fn to_word(val: Val<'_>) -> Val<'_> {
    if val.ty() == Ty::Bool { val.to(Ty::U64) } else { val.bitcast(val.ty().unsigned()).to(Ty::U64) }
}

pub fn from_word(word: Val<'_>, ty: Ty) -> Val<'_> {
    if ty == Ty::Bool { word.ne(0) } else { word.to(ty.unsigned()).bitcast(ty) }
}
