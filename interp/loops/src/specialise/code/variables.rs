//! Reading and assigning variables and temporaries.
//!
//! Invariant: a name that the loop never assigns is an input, and so is one that a function from outside holds.

use std::rc::Rc;

use frit_interp::code::{Operand, Pc, Place};
use frit_interp::{ErrorKind, Value};

use crate::inputs::Path;
use crate::specialise::symbols::{Binding, Cell, Frame, Running, Sym, Truth};
use crate::specialise::{Specialiser, Staged, unsupported};

/// In operations and loads for each element.
const CHEAP: u32 = 6;
/// Each array that turns out to be written may cost another start, so after this many all are stored.
const LAZY_STARTS: usize = 12;

impl<'b> Specialiser<'_, 'b> {
    pub fn operand_at(&mut self, pc: Pc, operand: Operand) -> Staged<Sym<'b>> {
        let code = self.frame.code.clone();
        let sym = match operand {
            Operand::Const(number) => self.constant(&code.constants[number as usize])?,
            Operand::Take(register) => self.take_cell(Cell::Temp(self.frame.id, register)).unwrap_or(Sym::Unbound),
            Operand::Read(place @ Place::Temp(_)) => self.read(place)?,
            Operand::Read(place) => {
                let mention = code.mention(pc, place);
                let name = mention.map(|mention| &mention.name).or_else(|| code.name_of(place));
                self.at(mention.map_or(self.span, |mention| mention.span), |this| {
                    this.read(place).and_then(|sym| this.with_value(place, name.map_or("?", |name| name), sym))
                })?
            }
        };
        if let Sym::Lazy(lazy) = &sym
            && self.is_written_since(&sym, lazy.made.1)
        {
            self.is_stale |= self.inferred.eager.insert(lazy.made.0);
        }
        Ok(sym)
    }

    fn read(&mut self, place: Place) -> Staged<Sym<'b>> {
        let cell = match self.frame.binding(place) {
            Binding::Captured(function, position) => return self.captured(function, position),
            Binding::Cell(cell) => cell,
        };
        match (self.state.variables.get(&cell), cell) {
            (Some(sym), _) => Ok(Sym::clone(sym)),
            (None, Cell::Global(_)) if self.frame.code.is_library => {
                self.interp.read(place).map_or(Ok(Sym::Unbound), |value| self.constant(&value))
            }
            (None, Cell::Global(_)) => self.input(Path::Variable(place)),
            (None, Cell::Local(Frame::ROOT, register)) if self.variable_at(cell).is_none() => {
                self.input(Path::Variable(if let Place::Cell(_) = place { Place::Cell(register) } else { place }))
            }
            (None, _) => Ok(Sym::Unbound),
        }
    }

    /// Fails on the paths along which the variable has no value of this iteration's.
    fn with_value(&mut self, place: Place, name: &str, sym: Sym<'b>) -> Staged<Sym<'b>> {
        let unbound = || format!("the variable '{name}' has no value here");
        let kind = if let Place::Global(_) = place { ErrorKind::NameError } else { ErrorKind::UnboundLocalError };
        match sym {
            Sym::Unbound if kind == ErrorKind::NameError => unsupported!(self, "the name '{name}' is not defined"),
            Sym::Unbound => Err(self.fail(kind, &unbound())),
            Sym::Dropped(cell) => {
                self.is_stale |= self.inferred.always_live.insert(cell);
                unsupported!(self, "the variable '{name}' could not be followed")
            }
            Sym::Running(running) if self.is_own_value(place, &running) => Ok(Sym::Running(Rc::new(Running {
                version: self.version_of(running.variable),
                terms: Vec::new(),
                ..*running
            }))),
            Sym::Either(tag, choices) => {
                let mut kept = Vec::new();
                for (number, choice) in choices.iter() {
                    let is_chosen = Truth::new(tag.eq(*number));
                    match choice {
                        _ if !self.state.facts.allows_choice(tag.id(), *number) => {}
                        Sym::Dropped(_) => return self.with_value(place, name, choice.clone()),
                        Sym::Unbound => self.check(&is_chosen, kind, &unbound(), &[])?,
                        Sym::Running(running) => self.check_not_carried(&is_chosen, running.variable)?,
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

    fn is_own_value(&self, place: Place, running: &Running<'b>) -> bool {
        self.cell_behind(place) == Some(self.cell_of(running.variable))
    }

    /// The cell that a place stands for. A function from outside may hold one of the loop's own variables.
    fn cell_behind(&self, place: Place) -> Option<Cell> {
        match self.frame.binding(place) {
            Binding::Cell(cell) => Some(cell),
            Binding::Captured(function, position) => self.captured_cell(function, position),
        }
    }

    fn captured_cell(&self, function: usize, position: usize) -> Option<Cell> {
        let Value::Function(function) = &self.bound.values[function] else { return None };
        let own = self.variables.iter().position(|own| self.interp.is_held_in(own.place, &function.captured[position]));
        own.map(|variable| self.cell_of(variable))
    }

    fn captured(&mut self, function: usize, position: usize) -> Staged<Sym<'b>> {
        match self.captured_cell(function, position).and_then(|cell| self.state.variables.get(&cell)) {
            Some(sym) => Ok(Sym::clone(sym)),
            None => self.input(Path::Captured(function, position)),
        }
    }

    /// `None` for a variable from outside that is not one of the loop's own.
    pub(super) fn assignable_cell(&self, place: Place) -> Option<Cell> {
        self.cell_behind(place).filter(|&cell| match cell {
            Cell::Global(_) | Cell::Local(Frame::ROOT, _) => {
                self.variable_at(cell).is_some() && (self.frame.id == Frame::ROOT || self.is_parallel())
            }
            _ => true,
        })
    }

    pub fn write(&mut self, place: Place, sym: Sym<'b>) -> Staged<()> {
        if let Place::Temp(register) = place {
            self.set_cell(Cell::Temp(self.frame.id, register), sym);
            return Ok(());
        }
        let Some(cell) = self.assignable_cell(place) else {
            let name = self.frame.code.name_of(place).cloned().unwrap_or_default();
            unsupported!(self, "a function assigns '{name}', which is not its own");
        };
        let variable = self.variable_at(cell);
        if let (Sym::Running(running), Some(variable)) = (&sym, variable) {
            return self.reduce_into(variable, running);
        }
        let sym = self.held(sym)?;
        variable.into_iter().try_for_each(|variable| self.note_assignment(variable, &sym))?;
        self.set_cell(cell, sym);
        Ok(())
    }

    /// A value as a variable of the running frame holds it. The library's short functions leave their arrays lazy, and in
    /// a hot loop so do the user's, where computing an element again costs less than storing it.
    pub(super) fn held(&mut self, sym: Sym<'b>) -> Staged<Sym<'b>> {
        let is_cheap = || !self.is_parallel() && self.inferred.starts <= LAZY_STARTS && cost(&sym) <= CHEAP;
        if self.frame.id != Frame::ROOT && (self.frame.code.is_library || is_cheap()) {
            Ok(sym)
        } else {
            self.stored(sym)
        }
    }

    /// Empties a temporary, or a comprehension's variable.
    pub(super) fn clear(&mut self, place: Place) {
        let cell = Cell::of(self.frame.id, place);
        let variable = self.variable_at(cell);
        self.state.unpublished.retain(|&own| Some(own) != variable);
        match place {
            Place::Temp(_) => drop(self.take_cell(cell)),
            // A closure keeps the value for itself, which is not followed.
            _ => self.set_cell(cell, Sym::Spent),
        }
    }

    pub fn cell_of(&self, variable: usize) -> Cell {
        Cell::of(Frame::ROOT, self.variables[variable].place)
    }

    pub fn variable_at(&self, cell: Cell) -> Option<usize> {
        (0..self.variables.len()).find(|&variable| self.cell_of(variable) == cell)
    }
}

fn cost(sym: &Sym<'_>) -> u32 {
    match sym {
        Sym::Lazy(lazy) => {
            let own = lazy.func.map_or(1, |func| func.cost());
            lazy.operands.iter().fold(own, |total, operand| total.saturating_add(cost(operand)))
        }
        _ => sym.is_array().into(),
    }
}
