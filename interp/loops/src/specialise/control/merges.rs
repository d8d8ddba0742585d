//! Forward control flow: every branch and return is a jump to a merge, where paths meet.
//!
//! A jump leaves a gap. When the merge closes, all its edges are known, and the gaps are filled with the moves that its
//! plan calls for. Invariant: the plan covers every variable that some path has changed and that may still be read.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use frit_gpu::kernel::Val;
use frit_interp::code::{Pc, Place};

use super::plan::{Arrival, Plan};
use crate::nest::{Gap, Label, Mark, Node};
use crate::specialise::symbols::{Cell, Frame, Sym, Truth};
use crate::specialise::{Specialiser, Staged, State, Stop, hash, unsupported};

/// Back ends recurse on nested blocks.
const DEEPEST: usize = 300;

/// A merge, by its place in the stack of open ones.
#[derive(Clone, Copy, PartialEq)]
pub struct Target(usize);

/// The place in a frame's code that follows a merge. With none, what is live is what exists before it.
pub type Live = Option<(Rc<Frame>, Pc)>;

/// The variables that change. One with no plan is dropped.
pub(super) type Plans<'b> = BTreeMap<Cell, Option<Plan<'b>>>;

pub(super) struct Merge<'b> {
    label: Label,
    pub edges: Vec<Edge<'b>>,
}

pub(super) struct Edge<'b> {
    state: State<'b>,
    value: Sym<'b>,
    gap: Gap,
}

impl<'b> Specialiser<'_, 'b> {
    /// Specialises `body`, which may jump to the target that it is given, and gives the value that arrives.
    pub fn merge(&mut self, live: Live, body: impl FnOnce(&mut Self, Target) -> Staged<Sym<'b>>) -> Staged<Sym<'b>> {
        if self.control.merges.len() > DEEPEST {
            unsupported!(self, "it nests too deep once its calls are inlined");
        }
        let (key, label, mark, before) = (self.key(), self.nest.label(), self.nest.mark(), self.state.clone());
        let (target, first_value) = (Target(self.control.merges.len()), self.b.value_count());
        self.control.merges.push(Merge { label, edges: Vec::new() });
        let result = body(self, target).map(|value| self.arrive(target, value));
        let mut edges = self.control.merges.pop().expect("merges close in order").edges;
        if let Err(stop @ (Stop::Unsupported(..) | Stop::Failed(_))) = result {
            return Err(stop);
        }
        if edges.is_empty() {
            return Err(Stop::Unreachable);
        }
        // With one path, which ends the block, the code just carries on.
        if edges.len() == 1 && self.remove_last_jump(mark, edges[0].gap) {
            let Edge { state, value, .. } = edges.remove(0);
            self.state = state;
            return Ok(value);
        }
        let block = self.nest.cut(mark);
        self.as_part(key, |this| this.join(Node::Block(label, block), edges, before, &live, first_value))
    }

    /// A merge that carries no value.
    pub fn rejoin(&mut self, live: Live, body: impl FnOnce(&mut Self, Target) -> Staged<()>) -> Staged<()> {
        self.merge(live, |this, target| body(this, target).map(|()| Sym::NONE)).map(drop)
    }

    fn remove_last_jump(&mut self, mark: Mark, gap: Gap) -> bool {
        let length = match self.nest.since(mark) {
            [.., Node::Gap(last)] if *last == gap => 1,
            [.., Node::Gap(last), Node::Break(_)] if *last == gap => 2,
            _ => 0,
        };
        (0..length).for_each(|_| self.nest.pop());
        length > 0
    }

    /// Always an error, since nothing follows a jump.
    pub fn jump<T>(&mut self, target: Target, value: Sym<'b>) -> Staged<T> {
        self.arrive(target, value);
        self.nest.push(Node::Break(self.control.merges[target.0].label));
        Err(Stop::Unreachable)
    }

    /// Carries on only where `truth` fails.
    pub fn jump_if(&mut self, truth: &Truth<'b>, target: Target, value: Sym<'b>) -> Staged<()> {
        self.leave_if(truth, |this| this.jump(target, value))
    }

    /// The same for any code that does not come back.
    pub fn leave_if(&mut self, truth: &Truth<'b>, leave: impl FnOnce(&mut Self) -> Staged<()>) -> Staged<()> {
        match truth.constant() {
            Some(true) => return leave(self),
            Some(false) => return Ok(()),
            None => {}
        }
        let left = self.when(truth.val, |this| {
            this.state.facts.assume(truth);
            leave(this)
        });
        self.state.facts.assume(&truth.negated());
        if let Err(Stop::Unreachable) = left { Ok(()) } else { left }
    }

    /// Writes code that runs only where `condition` holds. What it assigns or finds out is forgotten afterwards.
    pub fn when<T>(&mut self, condition: Val<'b>, work: impl FnOnce(&mut Self) -> T) -> T {
        let (result, nodes) = self.aside(self.state.clone(), work);
        if !nodes.is_empty() && condition.constant().is_none_or(|known| known.bits != 0) {
            self.nest.push(Node::If(condition.id(), nodes));
        }
        result
    }

    /// Writes code that starts from `state`, and gives its nodes to be put elsewhere.
    pub fn aside<T>(&mut self, state: State<'b>, work: impl FnOnce(&mut Self) -> T) -> (T, Vec<Node>) {
        let (mark, outer) = (self.nest.mark(), std::mem::replace(&mut self.state, state));
        let result = work(self);
        self.state = outer;
        (result, self.nest.cut(mark))
    }

    fn arrive(&mut self, target: Target, value: Sym<'b>) {
        let edge = Edge { state: self.state.clone(), value, gap: self.nest.gap() };
        self.control.merges[target.0].edges.push(edge);
    }

    pub(super) fn is_live(&self, live: &Live, before: &State<'b>, cell: Cell) -> bool {
        let Some((frame, pc)) = live else { return before.variables.contains_key(&cell) || self.is_always_live(cell) };
        let is_read = |place| frame.outline.liveness.is_live(*pc, place);
        self.is_always_live(cell)
            || match cell {
                Cell::Local(own, register) if own == frame.id => {
                    is_read(Place::Local(register)) || is_read(Place::Cell(register))
                }
                Cell::Temp(own, register) if own == frame.id => is_read(Place::Temp(register)),
                Cell::Global(slot) if frame.id == Frame::ROOT => is_read(Place::Global(slot)),
                _ => before.variables.contains_key(&cell),
            }
    }

    fn is_always_live(&self, cell: Cell) -> bool {
        self.inferred.always_live.contains(&cell) || self.state.unpublished.iter().any(|&own| self.cell_of(own) == cell)
    }

    /// What a path brings to a merge, besides the value of one variable.
    pub(super) fn arrival(&self, live: &Live, before: &State<'b>, value: &Sym<'b>, first_value: u32) -> Arrival {
        let mut arrival = Arrival { first_value, facts: self.state.facts.clone(), ..Arrival::default() };
        let alive = self.state.variables.iter().filter(|(cell, _)| self.is_live(live, before, **cell));
        for sym in alive.map(|(_, sym)| &**sym).chain([value]) {
            arrival.viewed.extend(sym.owners());
            sym.visit(&mut |part| arrival.named.extend(part.identity()));
        }
        arrival
    }

    fn join(
        &mut self,
        block: Node,
        mut edges: Vec<Edge<'b>>,
        before: State<'b>,
        live: &Live,
        first_value: u32,
    ) -> Staged<Sym<'b>> {
        let key = self.key();
        let mut unpublished: Vec<usize> = edges.iter().flat_map(|edge| edge.state.unpublished.clone()).collect();
        unpublished.sort_unstable();
        unpublished.dedup();
        self.state.unpublished.clone_from(&unpublished);
        let changed: BTreeSet<Cell> = edges.iter().flat_map(|edge| changes(&before, &edge.state)).collect();
        let plan_for = |cell: Cell| {
            let is_held = edges.iter().any(|edge| edge.state.variables.contains_key(&cell));
            (cell, (is_held && self.is_live(live, &before, cell)).then(Plan::default))
        };
        let (mut plans, mut result): (Plans<'b>, _) = (changed.into_iter().map(plan_for).collect(), Plan::default());

        let aliases = Self::aliases(&mut plans, &edges);

        let mut arrivals = Vec::new();
        for edge in &mut edges {
            aliases.iter().for_each(|(alias, _)| drop(Rc::make_mut(&mut edge.state.variables).remove(alias)));
            let (stored, nodes) = self.aside(edge.state.clone(), |this| {
                edge.value = this.stored(edge.value.clone())?;
                for cell in carried(&mut plans).map(|(cell, _)| cell) {
                    if let Sym::Lazy(_) = held(&this.state, cell) {
                        let stored = this.stored(held(&this.state, cell))?;
                        this.set_cell(cell, stored);
                    }
                }
                edge.state = this.state.clone();
                Ok(this.arrival(live, &before, &edge.value, first_value))
            });
            arrivals.push((self.or_unsupported(stored)?, nodes));
        }
        // One path's value may change how an earlier path's is held.
        let mut has_grown = true;
        while std::mem::take(&mut has_grown) {
            for (edge, (arrival, _)) in edges.iter().zip(&arrivals) {
                for (cell, plan) in carried(&mut plans) {
                    has_grown |= self.widen(plan, arrival, &held(&edge.state, cell))?;
                }
                has_grown |= self.widen(&mut result, arrival, &edge.value)?;
            }
        }
        carried(&mut plans).map(|(_, plan)| plan).chain([&mut result]).for_each(|plan| plan.allocate(self.b));
        for (edge, (arrival, mut nodes)) in edges.iter().zip(arrivals) {
            let (sent, moves) = self.aside(edge.state.clone(), |this| {
                this.send_all(key, &plans, &arrival).and_then(|()| this.send(key, &result, &arrival, &edge.value))
            });
            self.or_unsupported(sent)?;
            nodes.extend(moves);
            self.nest.fill(edge.gap, nodes);
        }
        self.nest.push(block);
        let facts =
            edges[1..].iter().fold(edges[0].state.facts.clone(), |facts, edge| facts.shared_with(&edge.state.facts));
        self.state = State { facts, unpublished, ..before };
        self.receive_all(key, &plans, false)?;
        aliases.into_iter().for_each(|(alias, first)| self.set_cell(alias, held(&self.state, first)));
        self.receive(key, &result, false)
    }

    /// Takes out each cell that names the same object as an earlier one on every path, as `self` does in a method. They
    /// then stay one object, which can still be changed.
    fn aliases(plans: &mut Plans<'b>, edges: &[Edge<'b>]) -> Vec<(Cell, Cell)> {
        let (mut firsts, mut aliases) = (BTreeMap::new(), Vec::new());
        for (cell, _) in carried(plans) {
            let identities: Option<Vec<usize>> = edges.iter().map(|edge| held(&edge.state, cell).identity()).collect();
            let first = identities.map(|identities| *firsts.entry(identities).or_insert(cell));
            aliases.extend(first.filter(|&first| first != cell).map(|first| (cell, first)));
        }
        aliases.iter().for_each(|(alias, _)| drop(plans.remove(alias)));
        aliases
    }

    /// The moves along an edge come before its jump, so they may not end the path.
    fn or_unsupported<T>(&self, result: Staged<T>) -> Staged<T> {
        if let Err(Stop::Unreachable) = result {
            unsupported!(self, "an array expression always fails");
        }
        result
    }

    pub(super) fn send_all(&mut self, key: u64, plans: &Plans<'b>, arrival: &Arrival) -> Staged<()> {
        for (&cell, plan) in plans {
            plan.iter().try_for_each(|plan| self.send(hash(&(key, cell)), plan, arrival, &held(&self.state, cell)))?;
        }
        Ok(())
    }

    pub(super) fn receive_all(&mut self, key: u64, plans: &Plans<'b>, is_loop: bool) -> Staged<()> {
        for (&cell, plan) in plans {
            match (plan, cell) {
                (Some(plan), _) => {
                    self.receive(hash(&(key, cell)), plan, is_loop).map(|sym| self.set_cell(cell, sym))?
                }
                (None, Cell::Temp(..)) => drop(self.take_cell(cell)),
                (None, _) => self.set_cell(cell, Sym::Dropped(cell)),
            }
        }
        Ok(())
    }
}

pub(super) fn carried<'p, 'b>(plans: &'p mut Plans<'b>) -> impl Iterator<Item = (Cell, &'p mut Plan<'b>)> {
    plans.iter_mut().filter_map(|(&cell, plan)| Some((cell, plan.as_mut()?)))
}

pub(super) fn held<'b>(state: &State<'b>, cell: Cell) -> Sym<'b> {
    state.variables.get(&cell).map_or(Sym::Unbound, |sym| Sym::clone(sym))
}

/// The cells that have been given a value, or emptied, between two points of a path.
pub(super) fn changes<'b>(earlier: &State<'b>, later: &State<'b>) -> Vec<Cell> {
    let is_same = |cell: &Cell, new: &Rc<Sym<'b>>| match (earlier.variables.get(cell), &**new) {
        (Some(old), Sym::Dropped(_)) => matches!(**old, Sym::Dropped(_)),
        (old, _) => old.is_some_and(|old| Rc::ptr_eq(old, new)),
    };
    let given = later.variables.iter().filter(|&(cell, new)| !is_same(cell, new)).map(|(cell, _)| cell);
    given.chain(earlier.variables.keys().filter(|cell| !later.variables.contains_key(cell))).copied().collect()
}
