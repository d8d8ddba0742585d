//! Control flow: every branch, loop and return is a jump to a merge, where paths meet.
//!
//! Invariant: a jump sends the variables that have changed since its merge opened, as `carry` plans it.

use std::collections::BTreeMap;
use std::rc::Rc;

use frit_gpu::kernel::Label;

use super::carry::{Holder, Sending};
use super::parts::Plan;
use crate::compile::symbols::{Cell, Frame, Number, Owner, Sym, Truth, owners_in};
use crate::compile::{Compiler, State, Step, Stop, hash, unsupported};
use crate::usage::Slots;
use frit_interp::syntax::ast::Slot;

/// Back ends recurse on nested blocks.
const DEEPEST: usize = 300;

/// A loop that provably ends within this many turns never looks for an interrupt itself.
const SHORT_LOOP: i128 = 1 << 14;

/// A merge, by its place in the stack of open ones.
#[derive(Clone, Copy, PartialEq)]
pub struct Target(usize);

/// Where `break`, `continue` and `return` lead. With none, they would leave the compiled loop.
#[derive(Clone, Copy, Default)]
pub struct Jumps {
    pub after_loop: Option<Target>,
    pub next_turn: Option<Target>,
    pub caller: Option<Target>,
}

/// The variables of one frame that may be read after a merge. With none, that is those that exist before it.
pub type Live = Option<(u64, Slots)>;

#[derive(Default)]
pub struct MergePlan {
    /// Whether it needs a block. With one path, which nothing can skip, the code just carries on.
    is_real: bool,
    /// The variables that change. One with no plan is dropped.
    cells: BTreeMap<Cell, Option<Plan>>,
    value: Plan,
}

pub struct Merge<'b> {
    key: u64,
    plan: MergePlan,
    is_loop: bool,
    label: Option<Label>,
    live: Live,
    before: State<'b>,
    /// Values from here on are not visible after the merge.
    first_value: u32,
    /// Scratch arrays from here on were made inside it.
    first_scratch: usize,
    edges: Vec<(State<'b>, Sym<'b>)>,
    holders: BTreeMap<Option<Cell>, Holder<'b>>,
    has_learned: bool,
    /// Whether some path inside it leads elsewhere.
    is_escaped: bool,
    holds_loop: bool,
}

impl<'b> Compiler<'_, 'b> {
    /// Compiles `body`, which may jump to the target that it is given, and gives the value that arrives.
    pub fn merge(&mut self, live: Live, body: impl FnOnce(&mut Self, Target) -> Step<Sym<'b>>) -> Step<Sym<'b>> {
        let target = self.open(live, false)?;
        let run = |this: &mut Self, label| {
            this.merges[target.0].label = label;
            let value = body(this, target)?;
            this.arrive(target, value)
        };
        let result = match self.merges[target.0].plan.is_real {
            true => { self.b }.block(|label| run(self, Some(label))),
            false => run(self, None),
        };
        let mut merge = self.merges.pop().expect("merges close in order");
        let result = if let Ok(()) | Err(Stop::Unreachable) = result {
            self.join(&mut merge)
        } else {
            result.map(|()| Sym::NONE)
        };
        self.close(merge);
        result
    }

    /// A merge that carries no value.
    pub fn rejoin(&mut self, live: Live, body: impl FnOnce(&mut Self, Target) -> Step<()>) -> Step<()> {
        self.merge(live, |this, target| body(this, target).map(|()| Sym::NONE)).map(drop)
    }

    /// Compiles a loop, which `turn` must jump out of. `most_turns` is a bound that the caller knows of.
    pub fn repeat(&mut self, live: Live, most_turns: i128, turn: impl FnOnce(&mut Self) -> Step<()>) -> Step<()> {
        let target = self.open(live, true)?;
        self.merges.iter_mut().rev().skip(1).for_each(|outer| outer.holds_loop = true);
        let run = |this: &mut Self| {
            this.arrive(target, Sym::NONE)?;
            { this.b }.repeat(|_| {
                this.with_merge(target, |this, merge| this.receive(merge))?;
                let head = this.state.clone();
                turn(this)?;
                let most_turns = most_turns.min(this.turns_by_counter(&this.merges[target.0], &head));
                this.end_turn(most_turns <= SHORT_LOOP && !this.merges[target.0].holds_loop)?;
                this.arrive(target, Sym::NONE).map(|()| most_turns)
            })
        };
        let result = run(self);
        let mut merge = self.merges.pop().expect("merges close in order");
        if merge.has_learned {
            // A later edge may have added variables that the first did not send.
            let entry = merge.edges[0].clone();
            merge.holders.clear();
            let _ = self.send(&mut merge, &entry, 0);
        }
        let is_short = !merge.holds_loop;
        self.close(merge);
        match result {
            Ok(most_turns @ ..=SHORT_LOOP) if is_short => self.reporting.owed += most_turns as i64,
            Ok(_) | Err(Stop::Unreachable) => {}
            Err(stop) => return Err(stop),
        }
        Err(Stop::Unreachable)
    }

    /// A bound on the turns of a loop in which some integer only ever moves one way.
    fn turns_by_counter(&self, merge: &Merge<'b>, head: &State<'b>) -> i128 {
        let int = |state: &State<'b>, cell| match state.variables.get(cell).map(|sym| &**sym) {
            Some(Sym::Number(Number::Int(_, int))) => Some(int.clone()),
            _ => None,
        };
        let facts = &self.state.facts;
        let turns = merge.plan.cells.keys().filter_map(|cell| {
            let (first, old, new) = (int(&merge.before, cell)?, int(head, cell)?, int(&self.state, cell)?);
            let (first, last) = (merge.before.facts.bounds(&first), facts.bounds(&new));
            if facts.proves(&old, 1, &new) {
                Some(last.1 - first.0)
            } else {
                facts.proves(&new, 1, &old).then_some(first.1 - last.0)
            }
        });
        turns.min().unwrap_or(i128::MAX).max(0)
    }

    fn open(&mut self, live: Live, is_loop: bool) -> Step<Target> {
        if self.merges.len() > DEEPEST {
            unsupported!(self, "it nests too deep once its calls are inlined");
        }
        let key = self.key();
        let mut plan = self.lessons.merges.remove(&key).unwrap_or_default();
        plan.is_real |= is_loop;
        self.merges.push(Merge {
            key,
            plan,
            is_loop,
            label: None,
            live,
            before: self.state.clone(),
            first_value: self.clock.get().id().0,
            first_scratch: self.scratch.made.len(),
            edges: Vec::new(),
            holders: BTreeMap::new(),
            has_learned: false,
            is_escaped: false,
            holds_loop: false,
        });
        Ok(Target(self.merges.len() - 1))
    }

    fn close(&mut self, merge: Merge<'b>) {
        self.is_stale |= merge.has_learned;
        self.lessons.merges.insert(merge.key, merge.plan);
    }

    fn with_merge<T>(&mut self, target: Target, work: impl FnOnce(&mut Self, &mut Merge<'b>) -> T) -> T {
        let mut merge = self.merges.remove(target.0);
        let result = work(self, &mut merge);
        self.merges.insert(target.0, merge);
        result
    }

    /// Always an error, since nothing follows a jump.
    pub fn jump<T>(&mut self, target: Target, value: Sym<'b>) -> Step<T> {
        self.arrive(target, value)?;
        self.leave(target);
        Err(Stop::Unreachable)
    }

    /// Carries on only where `truth` fails.
    pub fn jump_if(&mut self, truth: &Truth<'b>, target: Target, value: Sym<'b>) -> Step<()> {
        match truth.constant() {
            Some(true) => return self.jump(target, value),
            Some(false) => return Ok(()),
            None => self.make_real(target),
        }
        let (facts, mut result) = (self.state.facts.clone(), Ok(()));
        self.state.facts.assume(truth);
        { self.b }.when(truth.val, || {
            result = self.arrive(target, value);
            self.leave(target);
        });
        self.state.facts = facts;
        self.state.facts.assume(&truth.negated());
        result
    }

    fn leave(&mut self, target: Target) {
        self.merges[target.0 + 1..].iter_mut().for_each(|inner| inner.is_escaped = true);
        self.merges[target.0].label.into_iter().for_each(|label| self.b.leave(label));
    }

    fn make_real(&mut self, target: Target) {
        let merge = &mut self.merges[target.0];
        merge.has_learned |= !std::mem::replace(&mut merge.plan.is_real, true);
    }

    fn arrive(&mut self, target: Target, value: Sym<'b>) -> Step<()> {
        if self.merges[target.0..].iter().any(|merge| !merge.edges.is_empty() || merge.label.is_some()) {
            self.make_real(target);
        }
        let value = if self.merges[target.0].plan.is_real { self.stored(value)? } else { value };
        let edge = (self.state.clone(), value);
        self.with_merge(target, |this, merge| {
            let sent = if merge.plan.is_real { this.send(merge, &edge, merge.edges.len()) } else { Ok(()) };
            merge.edges.push(edge);
            sent
        })
    }

    fn is_live(&self, merge: &Merge<'b>, cell: Cell) -> bool {
        self.lessons.always_live.contains(&cell)
            || match (cell, &merge.live) {
                (Cell::Local(frame, slot), Some((own, slots))) if frame == *own => slots.contains(&Slot::Local(slot)),
                (Cell::Global(slot), Some((Frame::ROOT, slots))) => slots.contains(&Slot::Global(slot)),
                _ => merge.before.variables.contains_key(&cell),
            }
    }

    fn send(&mut self, merge: &mut Merge<'b>, (state, value): &(State<'b>, Sym<'b>), edge: usize) -> Step<()> {
        for (&cell, sym) in state.variables.iter() {
            if !merge.before.variables.get(&cell).is_some_and(|old| Rc::ptr_eq(old, sym)) {
                let is_live = self.is_live(merge, cell);
                if merge.plan.cells.get(&cell).is_none_or(|plan| plan.is_none() && is_live) {
                    merge.plan.cells.insert(cell, is_live.then(Plan::default));
                    merge.has_learned = true;
                }
            }
        }
        let live = state.variables.iter().filter(|(cell, _)| self.is_live(merge, **cell)).map(|(_, sym)| &**sym);
        let mut viewed: Vec<Owner> = Vec::new();
        live.chain([value]).for_each(|sym| owners_in(sym, &mut viewed));
        let mut sending = Sending {
            key: merge.key,
            first_value: merge.first_value,
            first_scratch: merge.is_loop.then_some(merge.first_scratch),
            is_back_edge: merge.is_loop && edge > 0,
            is_variable: true,
            facts: &state.facts,
            viewed: &viewed,
            has_learned: false,
        };
        let cells = merge.plan.cells.iter_mut().filter_map(|(&cell, plan)| {
            Some((Some(cell), plan.as_mut()?, state.variables.get(&cell).map_or(&Sym::Unbound, |sym| &**sym)))
        });
        let mut result = Ok(());
        for (cell, plan, sym) in cells.chain([(None, &mut merge.plan.value, value)]) {
            (sending.key, sending.is_variable) = (hash(&(merge.key, cell)), cell.is_some());
            result =
                result.and_then(|()| self.send_value(&mut sending, plan, merge.holders.entry(cell).or_default(), sym));
        }
        merge.has_learned |= sending.has_learned;
        result
    }

    fn join(&mut self, merge: &mut Merge<'b>) -> Step<Sym<'b>> {
        if merge.edges.is_empty() {
            return Err(Stop::Unreachable);
        }
        if !merge.plan.is_real {
            let (state, value) = merge.edges.remove(0);
            self.state = state;
            return Ok(value);
        }
        if merge.has_learned {
            // This pass will be thrown away, but what follows learns more from a whole picture.
            let edges = merge.edges.clone();
            for _ in 0..2 {
                merge.holders.clear();
                edges.iter().try_for_each(|edge| self.send(merge, edge, 0))?;
            }
        }
        self.receive(merge)
    }

    fn receive(&mut self, merge: &mut Merge<'b>) -> Step<Sym<'b>> {
        let mut facts = merge.edges[0].0.facts.clone();
        for (state, _) in &merge.edges[1..] {
            facts.orders = facts.orders.shared_with(&state.facts.orders);
        }
        // The test that ends a loop holds sooner or later, so it is no condition on what follows.
        if merge.edges.len() > 1 || merge.holds_loop {
            facts.conditions = merge.before.facts.conditions.clone();
            if merge.is_escaped {
                facts.assume_unknown();
            }
        }
        self.state = State { variables: merge.before.variables.clone(), facts };
        for (&cell, plan) in &merge.plan.cells {
            let sym = match (plan, merge.holders.get_mut(&Some(cell))) {
                (Some(plan), Some(holder)) => {
                    self.receive_value(hash(&(merge.key, Some(cell))), plan, holder, merge.is_loop)?
                }
                _ => Sym::Dropped(cell),
            };
            self.set_cell(cell, sym);
        }
        let key = hash(&(merge.key, None::<Cell>));
        self.receive_value(key, &merge.plan.value, merge.holders.entry(None).or_default(), merge.is_loop)
    }

    /// Whether the code being compiled is in a loop that the compiler emitted.
    pub fn loop_depth(&self) -> usize {
        self.merges.iter().filter(|merge| merge.is_loop).count()
    }
}
