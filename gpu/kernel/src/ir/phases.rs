//! Splits a kernel by hand at its meetings, so that one CPU thread can run a whole block.
//!
//! A *phase* is the code from the kernel's start, or from one meeting, up to whichever meeting comes next. The split
//! kernel goes once through the block's threads, and runs a phase of each that is ready. Its caller then holds the
//! meetings, and calls it again. Invariant: whatever a later phase reads is written to the thread's frame as soon as it
//! is computed, so a thread that stops has nothing to save.

use std::collections::BTreeSet;

use rustc_hash::{FxHashMap, FxHashSet};

use super::{
    Body, Builder, Call, Expr, Format, Guard, Kernel, Label, Meeting, Place, Pointer, Sharing, Space, Special, Stmt,
    Ty, Type, Val, Value, Var, Variable,
};
use crate::error::Origin;

pub struct Phases {
    /// Its blocks have one thread. It has three more parameters: the addresses of the threads' states, of their frames,
    /// and of the block's shared memory.
    pub kernel: Kernel,
    /// Phase `k + 1` follows meeting `k`.
    pub meetings: Vec<(Meeting, Origin)>,
    /// A multiple of 16. A frame starts with [`Phases::MAILBOX_WORDS`] words.
    pub frame_bytes: usize,
}

impl Phases {
    /// A thread's state is a `U32`: the phase that it runs next, with this bit while it waits to do so.
    pub const WAITING: u32 = 1 << 31;
    pub const ENDED: u32 = u32::MAX;
    /// A thread leaves each lane of a meeting's operands in a 64-bit word, and finds the result's there too.
    pub const MAILBOX_WORDS: usize = 10;
}

impl Kernel {
    /// With no meetings the states are not used, and the threads take turns at one frame.
    pub fn in_phases(&self) -> Phases {
        let mut meetings = Vec::new();
        find_meetings(&self.body.stmts, &mut Vec::new(), &mut meetings);
        // A first try finds what the phases pass on to each other.
        let (_, missed) = self.split(&meetings, &Frame::default());
        let frame = Frame::holding(&missed, self);
        let (kernel, _) = self.split(&meetings, &frame);
        let meetings = meetings.iter().map(|site| (site.meeting, site.origin)).collect();
        Phases { kernel, meetings, frame_bytes: frame.bytes as usize }
    }

    fn split(&self, meetings: &[Site], layout: &Frame) -> (Kernel, BTreeSet<(usize, Held)>) {
        let b = Builder::new(self.fast_math);
        (0..self.params).for_each(|_| b.skip_param());
        let states = b.pointer_param(Format::Full(Ty::U32), Sharing::Plain);
        let (frames, shared, mut missed) = (b.param(Ty::U64), b.param(Ty::U64), BTreeSet::new());
        let fixed = self.body.stmts.iter().filter_map(|stmt| match stmt {
            Stmt::Let(value, expr @ (Expr::Const(_) | Expr::Param(_) | Expr::Special(_))) => Some((*value, expr)),
            _ => None,
        });
        let (fixed, stride) = (fixed.collect(), if meetings.is_empty() { 0 } else { layout.bytes });
        b.range(b.int(Ty::U32, 0), self.threads, 1, |thread| {
            b.block(|next| {
                let state = (!meetings.is_empty()).then(|| states.offset(thread));
                let phase = state.map_or(thread.lit(0), |state| state.load(0));
                b.leave_if(phase.ge(Phases::WAITING), next);
                let thread =
                    Thread { number: thread, frame: frames + thread.to(Ty::U64) * stride, shared, state, next };
                choose(phase, 0..meetings.len() + 1, &mut |phase| {
                    let (body, layout, missed) = (&self.body, layout, &mut missed);
                    let (values, vars, labels, left) = Default::default();
                    let (b, set, fixed, defined) = (&b, Some(FxHashSet::default()), &fixed, Vec::new());
                    Copier {
                        b,
                        body,
                        meetings,
                        layout,
                        fixed,
                        thread,
                        phase,
                        missed,
                        values,
                        defined,
                        vars,
                        labels,
                        set,
                        left,
                    }
                    .copy();
                });
            });
        });
        (b.finish(&self.name, 1), missed)
    }
}

/// Runs the case with this number, which is found by halving.
fn choose(number: Val<'_>, cases: std::ops::Range<usize>, case: &mut dyn FnMut(usize)) {
    let (b, middle) = (number.builder(), cases.start.midpoint(cases.end));
    if cases.len() == 1 {
        return case(cases.start);
    }
    let is_low = number.lt(middle);
    let [low, high] = [cases.start..middle, middle..cases.end].map(|half| b.nested(|| choose(number, half, case)).1);
    b.push(Stmt::If(is_low.id(), low, high));
}

struct Site {
    meeting: Meeting,
    origin: Origin,
    result: Value,
    /// The way to it: a statement's position in each list, and which of that statement's lists comes next.
    path: Vec<(usize, usize)>,
}

fn lists_of(stmt: &Stmt) -> [&[Stmt]; 2] {
    match stmt {
        Stmt::If(_, then, otherwise) => [then, otherwise],
        Stmt::Block(_, inner) | Stmt::Loop(_, inner) => [inner, &[]],
        _ => [&[], &[]],
    }
}

fn find_meetings(stmts: &[Stmt], path: &mut Vec<(usize, usize)>, found: &mut Vec<Site>) {
    for (position, stmt) in stmts.iter().enumerate() {
        if let &Stmt::Let(result, Expr::Meet(meeting, _, origin)) = stmt {
            found.push(Site { meeting, origin, result, path: [path, &[(position, 0)][..]].concat() });
        }
        for (list, inner) in lists_of(stmt).into_iter().enumerate() {
            path.push((position, list));
            find_meetings(inner, path, found);
            path.pop();
        }
    }
}

/// A value or a variable, by its number.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
enum Held {
    Value(u32),
    Var(u32),
}

impl Held {
    fn type_in(self, body: &Body) -> Type {
        match self {
            Held::Value(value) => body.values[value as usize],
            Held::Var(var) => body.vars[var as usize],
        }
    }
}

/// A thread's memory: its mailbox, what its phases pass on, and its local memory.
#[derive(Default)]
struct Frame {
    offsets: FxHashMap<Held, u32>,
    /// What each phase may read before it sets it.
    missed: BTreeSet<(usize, Held)>,
    local_offset: u32,
    bytes: u32,
}

impl Frame {
    fn holding(missed: &BTreeSet<(usize, Held)>, kernel: &Kernel) -> Frame {
        let (mut offsets, mut end) = (FxHashMap::default(), 8 * Phases::MAILBOX_WORDS as u32);
        for &(_, held) in missed {
            offsets.entry(held).or_insert_with(|| {
                let bytes = 8 * u32::from(held.type_in(&kernel.body).lanes);
                end += bytes;
                end - bytes
            });
        }
        let local_offset = end.next_multiple_of(16);
        Frame { offsets, missed: missed.clone(), local_offset, bytes: local_offset + kernel.local_bytes }
    }
}

#[derive(Clone, Copy)]
struct Thread<'b> {
    number: Val<'b>,
    frame: Val<'b>,
    shared: Val<'b>,
    state: Option<Pointer<'b>>,
    /// Leads to the block's next thread.
    next: Label,
}

/// The variables that every path to some point has set, or `None` if no path leads there.
type SetVars = Option<FxHashSet<Var>>;

fn on_both(first: SetVars, second: SetVars) -> SetVars {
    match (first, second) {
        (Some(first), Some(second)) => Some(&first & &second),
        (first, second) => first.or(second),
    }
}

/// Writes one phase.
struct Copier<'k, 'b> {
    b: &'b Builder,
    body: &'k Body,
    meetings: &'k [Site],
    layout: &'k Frame,
    /// The values that any phase can make again.
    fixed: &'k FxHashMap<Value, &'k Expr>,
    thread: Thread<'b>,
    phase: usize,
    missed: &'k mut BTreeSet<(usize, Held)>,
    values: FxHashMap<Value, Val<'b>>,
    /// The changes to `values`, to be taken back when their list ends.
    defined: Vec<(Value, Option<Val<'b>>)>,
    vars: FxHashMap<Var, Variable<'b>>,
    labels: FxHashMap<Label, Label>,
    set: SetVars,
    /// What is set on the paths that have left for each open label.
    left: FxHashMap<Label, SetVars>,
}

impl<'b> Copier<'_, 'b> {
    fn copy(mut self) {
        let (phase, body) = (self.phase, self.body);
        for &(_, held) in self.layout.missed.range((phase, Held::Var(0))..=(phase, Held::Var(u32::MAX))) {
            if let Held::Var(var) = held {
                self.variable(Var(var)).set(self.load(held));
            }
        }
        match phase.checked_sub(1) {
            Some(meeting) => self.resume(&body.stmts, &self.meetings[meeting].path),
            None => self.stmts(&body.stmts),
        }
        self.thread.state.iter().for_each(|state| state.store(0, Phases::ENDED));
    }

    /// Goes on from the meeting at the end of `path`.
    fn resume(&mut self, stmts: &[Stmt], path: &[(usize, usize)]) {
        let ((position, list), rest) = (path[0], &path[1..]);
        match &stmts[position] {
            &Stmt::Let(result, _) => {
                let Type { ty, lanes } = self.body.values[result.0 as usize];
                let lanes: Vec<_> =
                    (0..lanes).map(|lane| self.mailbox().load(lane).to(ty.unsigned()).bitcast(ty)).collect();
                self.define(result, self.b.pack(&lanes));
            }
            Stmt::Block(label, inner) => self.labelled(*label, |this| this.resume(inner, rest)),
            Stmt::Loop(label, inner) => self.labelled(*label, |this| {
                this.scoped(|this| this.resume(inner, rest));
                this.repeat(inner);
            }),
            branch => self.resume(lists_of(branch)[list], rest),
        }
        self.stmts(&stmts[position + 1..]);
    }

    fn stmts(&mut self, stmts: &[Stmt]) {
        for stmt in stmts {
            if self.set.is_some() {
                self.stmt(stmt);
            }
        }
    }

    fn stmt(&mut self, stmt: &Stmt) {
        let b = self.b;
        match stmt {
            Stmt::Let(value, _) if self.fixed.contains_key(value) => {}
            Stmt::Let(value, Expr::Meet(_, operands, _)) => self.wait(*value, operands),
            &Stmt::Let(value, Expr::Get(var)) => {
                if self.phase > 0 && self.set.as_ref().is_some_and(|set| !set.contains(&var)) {
                    self.missed.insert((self.phase, Held::Var(var.0)));
                }
                let now = self.variable(var).get();
                self.define(value, now);
            }
            Stmt::Let(value, expr) => {
                let mut copy = expr.clone();
                copy.change_operands(|operand| self.value(operand).id());
                if let Expr::Load(place, _) | Expr::Atomic(_, place, _) = &mut copy {
                    *place = self.in_global_memory(*place);
                }
                self.define(*value, b.define(copy, self.body.values[value.0 as usize]));
            }
            &Stmt::Set(var, value) => {
                let value = self.value(value);
                self.variable(var).set(value);
                self.set.iter_mut().for_each(|set| _ = set.insert(var));
                self.pass_on(Held::Var(var.0), value);
            }
            &Stmt::Store(place, sharing, value) => {
                let [base, index, value] = [place.base, place.index, value].map(|value| self.value(value).id());
                b.push(Stmt::Store(self.in_global_memory(Place { base, index, ..place }), sharing, value));
            }
            Stmt::If(condition, then, otherwise) => {
                let (condition, before) = (self.value(*condition), self.set.clone());
                let then = b.nested(|| self.scoped(|this| this.stmts(then))).1;
                let after = std::mem::replace(&mut self.set, before);
                let otherwise = b.nested(|| self.scoped(|this| this.stmts(otherwise))).1;
                self.set = on_both(after, self.set.take());
                b.push(Stmt::If(condition.id(), then, otherwise));
            }
            Stmt::Block(label, inner) => self.labelled(*label, |this| this.stmts(inner)),
            Stmt::Loop(label, inner) => self.labelled(*label, |this| this.repeat(inner)),
            Stmt::Break(label) => {
                let earlier = self.left.remove(label).flatten();
                self.left.insert(*label, on_both(earlier, self.set.take()));
                b.leave(self.labels[label]);
            }
            Stmt::Call(call) => self.call(call),
            Stmt::Fence | Stmt::Barrier | Stmt::WarpBarrier => b.push(stmt.clone()),
            Stmt::Prefetch(_) | Stmt::Comment(_) => {}
            Stmt::Tile(_) => unreachable!("a kernel by hand multiplies at a meeting"),
        }
    }

    fn labelled(&mut self, label: Label, body: impl FnOnce(&mut Self)) {
        { self.b }.block(|own| {
            self.labels.insert(label, own);
            self.scoped(body);
        });
        self.set = on_both(self.left.remove(&label).flatten(), self.set.take());
    }

    fn repeat(&mut self, body: &[Stmt]) {
        if self.set.is_some() {
            { self.b }.repeat(|_| self.scoped(|this| this.stmts(body)));
            self.set = None;
        }
    }

    fn scoped(&mut self, body: impl FnOnce(&mut Self)) {
        let outer = self.defined.len();
        body(self);
        for (value, earlier) in self.defined.drain(outer..).rev() {
            self.values.remove(&value);
            self.values.extend(earlier.map(|earlier| (value, earlier)));
        }
    }

    fn call(&mut self, Call { function, args, results, guard }: &Call) {
        let mut all = |values: &[Value]| values.iter().map(|&value| self.value(value)).collect::<Vec<_>>();
        let guard = guard.as_ref().map(|Guard { condition, otherwise }| (all(&[*condition])[0], all(otherwise)));
        let (args, guard) = (all(args), guard.as_ref().map(|(condition, otherwise)| (*condition, &otherwise[..])));
        for (&result, copy) in results.iter().zip(self.b.call_function(function.clone(), &args, guard)) {
            self.define(result, copy);
        }
    }

    /// Ends the phase at the meeting with this result.
    fn wait(&mut self, result: Value, operands: &[Value]) {
        let operands: Vec<_> = operands.iter().map(|&operand| self.value(operand)).collect();
        let lanes = operands.iter().flat_map(|operand| (0..operand.lanes()).map(|lane| operand.lane(lane)));
        for (word, lane) in lanes.enumerate() {
            let bits = if lane.ty() == Ty::Bool { lane } else { lane.bitcast(lane.ty().unsigned()) };
            self.mailbox().store(word, bits.to(Ty::U64));
        }
        let phase = 1 + self.meetings.iter().take_while(|site| site.result != result).count() as u32;
        self.thread.state.iter().for_each(|state| state.store(0, Phases::WAITING | phase));
        self.b.leave(self.thread.next);
        self.set = None;
    }

    fn mailbox(&self) -> Pointer<'b> {
        Pointer::global(self.thread.frame, Format::Full(Ty::U64), Sharing::Plain)
    }

    fn value(&mut self, value: Value) -> Val<'b> {
        match (self.values.get(&value), self.fixed.get(&value)) {
            (Some(known), _) => *known,
            (None, Some(Expr::Special(Special::Thread))) => self.thread.number,
            (None, Some(&expr)) => self.b.define(expr.clone(), self.body.values[value.0 as usize]),
            (None, None) => {
                self.missed.insert((self.phase, Held::Value(value.0)));
                let loaded = self.load(Held::Value(value.0));
                self.defined.push((value, self.values.insert(value, loaded)));
                loaded
            }
        }
    }

    fn define(&mut self, value: Value, copy: Val<'b>) {
        self.defined.push((value, self.values.insert(value, copy)));
        self.pass_on(Held::Value(value.0), copy);
    }

    fn variable(&mut self, var: Var) -> Variable<'b> {
        *self.vars.entry(var).or_insert_with(|| self.b.unset_variable(self.body.vars[var.0 as usize]))
    }

    fn slot(&self, held: Held) -> Pointer<'b> {
        let (ty, offset) = (held.type_in(self.body).ty, self.layout.offsets.get(&held).copied().unwrap_or(0));
        let format = if ty == Ty::Bool { Format::U8 } else { Format::Full(ty) };
        Pointer::global(self.thread.frame + offset, format, Sharing::Plain)
    }

    fn load(&self, held: Held) -> Val<'b> {
        let Type { ty, lanes } = held.type_in(self.body);
        self.slot(held).load_run(0, lanes).to(ty)
    }

    fn pass_on(&self, held: Held, value: Val<'b>) {
        if self.layout.offsets.contains_key(&held) {
            let slot = self.slot(held);
            slot.store(0, value.to(slot.format.ty()));
        }
    }

    /// The place's operands have been copied.
    fn in_global_memory(&self, place: Place) -> Place {
        let start = match place.space {
            Space::Global => return place,
            Space::Shared => self.thread.shared,
            Space::Local => self.thread.frame + self.layout.local_offset,
        };
        let offset = Val::new(self.b, place.base, Type { ty: Ty::U32, lanes: 1 });
        Place { space: Space::Global, base: (start + offset.to(Ty::U64)).id(), ..place }
    }
}
