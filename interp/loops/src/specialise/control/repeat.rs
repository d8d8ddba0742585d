//! Loops. The body is gone through with the types that are known at the head. If its end brings something that they do
//! not cover, that attempt is thrown away, and the head widened. Invariant: a plan only ever grows, so the attempts end.

use std::rc::Rc;

use super::merges::{Live, Plans, carried, changes, held};
use super::plan::{Arrival, Plan};
use crate::formula::CounterId;
use crate::library;
use crate::nest::{Counter, Loop, Mark, Node, Role};
use crate::specialise::symbols::{Number, Sym};
use crate::specialise::{Progress, Specialiser, Staged, State, Stop};

/// All that an attempt changes which must not outlive it.
pub struct Saved<'b> {
    mark: Mark,
    state: State<'b>,
    progress: Progress,
    values: u32,
    edges: Vec<usize>,
    scratch: usize,
}

impl<'b> Specialiser<'_, 'b> {
    pub fn save(&mut self) -> Saved<'b> {
        Saved {
            mark: self.nest.mark(),
            state: self.state.clone(),
            progress: self.progress,
            values: self.b.value_count(),
            edges: self.control.merges.iter().map(|merge| merge.edges.len()).collect(),
            scratch: self.memory.made.len(),
        }
    }

    pub fn restore(&mut self, saved: Saved<'b>) {
        self.nest.cut(saved.mark);
        let dropped_values = saved.progress.dropped_values + self.b.value_count() - saved.values;
        (self.state, self.progress) = (saved.state, Progress { dropped_values, ..saved.progress });
        self.control.merges.iter_mut().zip(saved.edges).for_each(|(merge, edges)| merge.edges.truncate(edges));
        self.memory.made.truncate(saved.scratch);
    }

    /// Specialises a loop, which `body` must jump out of. `most` is a bound on its iterations that the caller knows of.
    /// Says whether the end of the body can be reached.
    pub fn repeat(
        &mut self,
        live: &Live,
        role: Role,
        counter: Option<Counter>,
        most: i128,
        body: &mut dyn FnMut(&mut Self) -> Staged<()>,
    ) -> Staged<bool> {
        let key = self.key();
        let id = counter.as_ref().map_or(CounterId(self.control.counters + 1), |counter| counter.id);
        self.control.counters += u32::from(counter.is_none());
        let has_tuned_rival = self.frame.and_callers().any(|frame| library::is_tuned_form(&frame.code));
        let mut plans = self.control.plans.remove(&key).unwrap_or_default();
        loop {
            let (saved, entry, first_scratch) = (self.save(), self.state.clone(), self.memory.made.len());
            let arrival = self.arrival(live, &entry, &Sym::NONE, u32::MAX);
            for (cell, plan) in carried(&mut plans) {
                plan.forget_values();
                while self.widen(plan, &arrival, &held(&entry, cell))? {}
                plan.allocate(self.b);
            }
            self.send_all(key, &plans, &arrival)?;
            let mark = self.nest.mark();
            self.state.loads = Rc::default();
            self.receive_all(key, &plans, true)?;
            let (head, writes) = (self.state.clone(), self.memory.writes);
            let outer = self.note_carried_views(&plans);
            let result = body(self);
            self.memory.carried.truncate(outer);
            let (repeats, most_iterations) = match result {
                Err(Stop::Unreachable) => (false, 1),
                Err(stop) => return Err(stop),
                Ok(()) => {
                    let first_scratch = Some(first_scratch);
                    let arrival = Arrival { first_scratch, ..self.arrival(live, &entry, &Sym::NONE, 0) };
                    if self.widen_head(&mut plans, [&entry, &head], live, &arrival)? {
                        self.restore(saved);
                        continue;
                    }
                    self.need_fresh_operands(&entry, writes);
                    self.send_all(key, &plans, &arrival)?;
                    (true, most.min(self.bound_by_counter(&plans, &entry, &head)))
                }
            };
            let body = self.nest.cut(mark);
            self.nest.push(Node::Loop(Box::new(Loop { id, counter, role, has_tuned_rival, most_iterations, body })));
            self.control.plans.insert(key, plans);
            return Ok(repeats);
        }
    }

    /// An array that is made in a hot loop must not take the memory of these. Gives how many there were before.
    fn note_carried_views(&mut self, plans: &Plans<'b>) -> usize {
        let (outer, is_hot) = (self.memory.carried.len(), !self.is_parallel());
        for &cell in plans.keys().filter(|_| is_hot) {
            held(&self.state, cell).visit(&mut |sym| {
                if let Sym::Array(view) = sym {
                    self.memory.carried.extend(view.base.map(|base| (view.owners.clone(), base.id())));
                }
            });
        }
        outer
    }

    /// Makes the plans cover what the back edge brings, and says whether they had to grow.
    fn widen_head(
        &mut self,
        plans: &mut Plans<'b>,
        [entry, head]: [&State<'b>; 2],
        live: &Live,
        arrival: &Arrival,
    ) -> Staged<bool> {
        let mut has_grown = false;
        let entering = Arrival { first_value: u32::MAX, facts: entry.facts.clone(), ..Arrival::default() };
        for cell in changes(head, &self.state) {
            let is_live = self.is_live(live, entry, cell);
            if plans.contains_key(&cell) {
                continue;
            }
            let mut plan = is_live.then(Plan::default);
            plan.iter_mut().try_for_each(|plan| self.widen(plan, &entering, &held(entry, cell)).map(drop))?;
            plans.insert(cell, plan);
            // The attempt is sound as it is if nothing could have read an older value.
            has_grown |= is_live || !matches!(held(entry, cell), Sym::Dropped(_));
        }
        for (cell, plan) in carried(plans) {
            has_grown |= self.widen(plan, arrival, &held(&self.state, cell))?;
        }
        Ok(has_grown)
    }

    /// A lazy array from before the loop is computed in each iteration that uses it, and so after the writes of earlier ones.
    fn need_fresh_operands(&mut self, entry: &State<'b>, writes: u32) {
        for sym in entry.variables.values() {
            if let Sym::Lazy(lazy) = &**sym
                && self.is_written_since(sym, writes)
            {
                self.is_stale |= self.inferred.eager.insert(lazy.made.0);
            }
        }
    }

    /// A bound on the iterations of a loop in which some integer only ever moves one way.
    fn bound_by_counter(&self, plans: &Plans<'b>, entry: &State<'b>, head: &State<'b>) -> i128 {
        let int = |state: &State<'b>, cell| {
            if let Sym::Number(Number::Int(_, int)) = held(state, cell) { Some(int) } else { None }
        };
        let facts = &self.state.facts;
        let bounds = plans.keys().filter_map(|&cell| {
            let (first, old, new) = (int(entry, cell)?, int(head, cell)?, int(&self.state, cell)?);
            let (first, last) = (entry.facts.bounds(&first), facts.bounds(&new));
            if facts.proves(&old, 1, &new) {
                Some(last.1 - first.0)
            } else {
                facts.proves(&new, 1, &old).then_some(first.1 - last.0)
            }
        });
        bounds.min().unwrap_or(i128::MAX).max(0)
    }
}
