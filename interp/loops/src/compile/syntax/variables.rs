//! Reading and assigning variables.
//!
//! Invariant: a name that the loop never assigns is an input, and so is one that a function from outside holds.

use crate::compile::symbols::{Binding, Cell, Frame, Sym, Truth};
use crate::compile::{Compiler, Step, unsupported};
use crate::patterns::{Path, Pattern};
use frit_interp::syntax::ast::{Name, Slot};
use frit_interp::{ErrorKind, Value};

impl<'b> Compiler<'_, 'b> {
    pub(super) fn read(&mut self, name: &Name) -> Step<Sym<'b>> {
        let sym = match self.frame.binding(name.slot) {
            Binding::Captured(function, position) => self.captured(function, position)?,
            Binding::Cell(cell) => match (self.state.variables.get(&cell), cell) {
                (Some(sym), _) => Sym::clone(sym),
                (None, Cell::Global(_)) if self.frame.is_library => match self.interp.read(name.slot.into()) {
                    Some(value) => self.constant(&value)?,
                    None => Sym::Unbound,
                },
                (None, Cell::Global(_)) => self.input(Path::Variable(name.clone()))?,
                (None, Cell::Local(Frame::ROOT, slot)) => {
                    self.input(Path::Variable(Name { text: name.text.clone(), slot: Slot::Local(slot) }))?
                }
                (None, Cell::Local(..)) => Sym::Unbound,
            },
        };
        self.with_value(name, sym)
    }

    /// Fails on the paths along which the variable has no value of this iteration's.
    fn with_value(&mut self, name: &Name, sym: Sym<'b>) -> Step<Sym<'b>> {
        let unbound = || format!("the variable '{}' has no value here", name.text);
        let kind = if let Slot::Local(_) = name.slot { ErrorKind::UnboundLocalError } else { ErrorKind::NameError };
        match sym {
            Sym::Unbound if kind == ErrorKind::NameError => {
                unsupported!(self, "the name '{}' is not defined", name.text)
            }
            Sym::Unbound => Err(self.fail(kind, &unbound())),
            Sym::Dropped(cell) => {
                self.is_stale |= self.lessons.always_live.insert(cell);
                unsupported!(self, "the variable '{}' could not be followed", name.text)
            }
            Sym::Either(tag, choices) => {
                let mut kept = Vec::new();
                for (number, choice) in choices.iter() {
                    let is_chosen = Truth::new(tag.eq(*number));
                    match choice {
                        Sym::Dropped(_) => return self.with_value(name, choice.clone()),
                        Sym::Unbound => self.check(&is_chosen, kind, &unbound(), &[])?,
                        Sym::Running(running) => {
                            self.check(&is_chosen, ErrorKind::ValueError, &self.carried_text(running), &[])?
                        }
                        _ => kept.push((*number, choice.clone())),
                    }
                }
                match kept.len() {
                    0 => Err(self.fail(kind, &unbound())),
                    1 => Ok(kept.remove(0).1),
                    _ => Ok(Sym::Either(tag, kept.into())),
                }
            }
            sym => Ok(sym),
        }
    }

    fn captured(&mut self, function: usize, position: usize) -> Step<Sym<'b>> {
        if let Value::Function(function) = &self.bound.values[function]
            && let Some(own) = self
                .assigned
                .iter()
                .find(|own| self.interp.is_held_in(own.name.slot.into(), &function.captured[position]))
            && let Slot::Local(slot) = own.name.slot
            && let Some(sym) = self.state.variables.get(&Cell::Local(Frame::ROOT, slot))
        {
            return Ok(Sym::clone(sym));
        }
        self.input(Path::Captured(function, position))
    }

    pub fn write(&mut self, name: &Name, sym: Sym<'b>) -> Step<()> {
        let cell = match self.frame.binding(name.slot) {
            Binding::Cell(cell @ (Cell::Global(_) | Cell::Local(Frame::ROOT, _))) => Some(cell).filter(|cell| {
                self.frame.id == Frame::ROOT || (self.is_parallel() && self.state.variables.contains_key(cell))
            }),
            Binding::Cell(cell) => Some(cell),
            Binding::Captured(..) => None,
        };
        let Some(cell) = cell else { unsupported!(self, "a function assigns '{}', which is not its own", name.text) };
        if self.take_reduction(cell, &sym)? {
            return Ok(());
        }
        let sym = self.stored(sym)?;
        self.note_assignment(cell, &sym)?;
        self.set_cell(cell, sym);
        Ok(())
    }

    /// Gives each variable that the loop assigns its first value. An array that is updated in place is not one.
    pub fn start_variables(&mut self, mut first: impl FnMut(usize) -> Sym<'b>) -> Step<()> {
        for assigned in std::mem::take(&mut self.assigned) {
            if assigned.is_only_updated {
                let input = self.input_number(Path::Variable(assigned.name.clone()))?;
                if matches!(self.lessons.inputs[input].pattern, Pattern::Array(_)) {
                    continue;
                }
            }
            self.assigned.push(assigned);
            self.set_cell(self.cell_of(self.assigned.len() - 1), first(self.assigned.len() - 1));
        }
        Ok(())
    }

    pub fn cell_of(&self, variable: usize) -> Cell {
        match self.assigned[variable].name.slot {
            Slot::Local(slot) => Cell::Local(Frame::ROOT, slot),
            Slot::Global(slot) => Cell::Global(slot),
        }
    }

    fn note_assignment(&mut self, cell: Cell, sym: &Sym<'b>) -> Step<()> {
        match (0..self.assigned.len()).find(|&variable| self.cell_of(variable) == cell) {
            Some(variable) if self.is_parallel() && self.raise_flag(variable, sym)? => {}
            Some(_) if self.is_parallel() => self.grid.note_overwritten(cell, self.span),
            Some(variable) => self.publish_later(variable, sym)?,
            None => {}
        }
        Ok(())
    }
}
