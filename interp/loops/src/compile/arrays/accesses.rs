//! Notes each access to an array from outside, and then decides which of them two iterations may share.

use frit_gpu::kernel::Value;

use crate::compile::symbols::{Owner, Sym, View, owners_in};
use crate::compile::{Compiler, Step, Stop, unsupported};
use crate::dependence::{Access, Action};
use crate::formula::Formula;
use frit_interp::Span;

/// How the updates of one buffer are made.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum Strategy {
    #[default]
    Plain,
    Atomic,
    Tally,
}

/// An access to an input, with what is needed to choose a strategy.
pub struct Noted {
    access: Access,
    offset: Value,
    pub(super) is_float_sum: bool,
    /// The statement, if this is an update that was written as an assignment.
    pub(super) rewritten: Option<Span>,
}

impl<'b> Compiler<'_, 'b> {
    pub(super) fn note_access(&mut self, view: &View<'b>, action: Action) {
        for &owner in view.owners.iter().filter(|_| self.root.is_parallel()) {
            let Owner::Input(input) = owner else { continue };
            let access = Access {
                input,
                buffer: self.array_pattern(input).buffer,
                action,
                indices: view.placement.as_ref().map(|placement| placement.corner.clone()),
                conditions: self.state.facts.conditions.iter().cloned().collect(),
                span: self.users_span(),
            };
            self.accesses.push(Noted { access, offset: view.offset.id(), is_float_sum: false, rewritten: None });
        }
    }

    pub(super) fn begin_write(&mut self, view: &View<'b>) -> Step<()> {
        self.effects += 1;
        for &owner in view.owners.iter() {
            self.last_writes.insert(self.buffer_of(owner), self.effects);
            let Owner::Input(input) = owner else { continue };
            let pattern = self.array_pattern(input);
            if !pattern.is_writable {
                unsupported!(self, "it writes to something that is read-only");
            }
            self.grid.has_effects = true;
            if !self.program.written.contains(&input) {
                self.program.written.push(input);
            }
            if let std::collections::hash_map::Entry::Vacant(first) = self.lessons.written.entry(pattern.buffer) {
                first.insert(Strategy::Plain);
                self.is_stale = true;
            }
        }
        Ok(())
    }

    pub fn is_written_since(&self, sym: &Sym<'b>, effects: u32) -> bool {
        let mut owners = Vec::new();
        owners_in(sym, &mut owners);
        owners.into_iter().any(|owner| self.last_writes.get(&self.buffer_of(owner)).is_some_and(|&last| last > effects))
    }

    /// Chooses each written buffer's strategy, and keeps for the host the accesses that may meet in two iterations.
    pub fn settle_accesses(&mut self) -> Step<()> {
        let mut buffers: Vec<usize> = self.lessons.written.keys().copied().collect();
        buffers.sort_unstable();
        let noted = std::mem::take(&mut self.accesses);
        for buffer in buffers {
            let all: Vec<&Noted> = noted.iter().filter(|noted| noted.access.buffer == buffer).collect();
            let (updates, others): (Vec<&Noted>, Vec<&Noted>) =
                all.iter().partition(|noted| noted.access.action == Action::Update);
            if !others.is_empty() || all.iter().any(|noted| noted.is_float_sum != all[0].is_float_sum) {
                let rewritten: Vec<Span> = all.iter().filter_map(|noted| noted.rewritten).collect();
                self.is_stale |= !rewritten.is_empty();
                self.lessons.not_updates.extend(rewritten);
            }
            let is_owned = self.is_owned(&all);
            // An element that the iteration also reads or assigns is its own, by the loop's promise.
            let is_claimed = |update: &&Noted| {
                others.iter().any(|other| (other.access.input, other.offset) == (update.access.input, update.offset))
            };
            let strategy = match updates.iter().find(|update| update.is_float_sum) {
                _ if self.is_owned(&updates) || updates.iter().all(is_claimed) => Strategy::Plain,
                None => Strategy::Atomic,
                Some(_) if self.options.fast_math => Strategy::Atomic,
                Some(_) if all.iter().all(|noted| noted.is_float_sum) => Strategy::Tally,
                Some(update) => {
                    let reason = "iterations add to elements that others may add to, in an array that the loop also uses otherwise";
                    return Err(Stop::Unsupported(reason.into(), update.access.span));
                }
            };
            self.is_stale |= self.lessons.written.insert(buffer, strategy) != Some(strategy);
            self.program.filled.extend(self.filled_by(&all));
            if !is_owned && !others.is_empty() {
                let known = all.iter().map(|noted| &noted.access).filter(|access| access.indices.is_some());
                self.program.accesses.extend(known.cloned());
            }
        }
        Ok(())
    }

    /// The input that these accesses only write, with the grid's axis for each of its own, if every iteration is sure to
    /// write the element at its position in the grid.
    fn filled_by(&self, all: &[&Noted]) -> Option<(usize, Vec<usize>)> {
        let input = all.first()?.access.input;
        let is_write = |noted: &&Noted| noted.access.input == input && matches!(noted.access.action, Action::Write(_));
        if !all.iter().all(is_write) || self.array_pattern(input).is_table {
            return None;
        }
        let rank = self.program.axes.len();
        all.iter().filter(|noted| noted.access.conditions.is_empty()).find_map(|noted| {
            let axis_of = |index: &Formula| (0..rank).find(|&axis| *index == Formula::grid(axis));
            let axes = noted.access.indices.as_ref()?.iter().map(axis_of).collect::<Option<Vec<_>>>()?;
            (axes.len() == rank && (0..rank).all(|axis| axes.contains(&axis))).then_some((input, axes))
        })
    }

    /// Whether the indices of these accesses tell which iteration makes them, all in the same way.
    fn is_owned(&mut self, all: &[&Noted]) -> bool {
        let Some((first, indices)) =
            all.first().and_then(|first| Some((&first.access, first.access.indices.as_ref()?)))
        else {
            return all.is_empty();
        };
        let mut identified = 0;
        for (axis, index) in indices.iter().enumerate() {
            let (axes, key) = index.identifies();
            let agrees = |noted: &&Noted| {
                noted.access.input == first.input
                    && noted.access.indices.as_ref().is_some_and(|other| other[axis].identifies().1 == key)
            };
            if axes != 0 && all.iter().all(agrees) && self.has_no_zero_factor(key) {
                identified |= axes;
            }
        }
        identified.count_ones() as usize == self.program.axes.len()
    }

    fn has_no_zero_factor(&mut self, formula: &Formula) -> bool {
        let mut factors = Vec::new();
        formula.factors(&mut factors);
        factors.into_iter().all(|factor| {
            let is_zero = self.bound.evaluate(&factor, &[]) == (0, 0);
            if !is_zero {
                self.program.assume(factor, 0, false);
            }
            !is_zero
        })
    }
}
