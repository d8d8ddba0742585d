//! Lists that the loop makes and changes. A short one is a record of its items, each with its own type. A change makes a
//! new record, which takes the old one's place under every name.
//!
//! Invariant: a list that may have a name which cannot be followed is frozen, and is never changed.

use std::rc::Rc;

use frit_interp::ErrorKind;
use frit_interp::code::{Place, Reg};

use super::Args;
use crate::inputs::Path;
use crate::recipe::Compound;
use crate::specialise::symbols::{Cell, Closure, Frame, Int, Sym, Truth};
use crate::specialise::{Specialiser, Staged, unsupported};

impl<'b> Specialiser<'_, 'b> {
    /// Gives every name for a list or an iterator a new value.
    pub(super) fn replace_everywhere(&mut self, old: &Sym<'b>, new: &Sym<'b>) -> Staged<()> {
        let Some(identity) = old.identity().filter(|identity| !self.control.frozen.contains_key(identity)) else {
            unsupported!(
                self,
                "it changes a list that is from outside, or an object that has two names where paths meet"
            );
        };
        for (cell, sym) in self.state.variables.clone().iter() {
            let mut is_named = false;
            sym.visit(&mut |part| is_named |= part.identity() == Some(identity));
            if is_named {
                let replaced = self.replaced(sym, identity, new);
                self.variable_at(*cell).into_iter().try_for_each(|variable| self.note_change(variable, &replaced))?;
                self.set_cell(*cell, replaced);
            }
        }
        Ok(())
    }

    fn replaced(&mut self, sym: &Sym<'b>, identity: usize, new: &Sym<'b>) -> Sym<'b> {
        let mut is_inside = false;
        sym.visit(&mut |part| is_inside |= part.identity() == Some(identity));
        let replaced = match sym {
            _ if !is_inside => return sym.clone(),
            _ if sym.identity() == Some(identity) => return new.clone(),
            Sym::Record(form, items) => {
                Sym::Record(form.clone(), items.iter().map(|item| self.replaced(item, identity, new)).collect())
            }
            Sym::Either(tag, choices) => Sym::Either(
                *tag,
                choices.iter().map(|(number, choice)| (*number, self.replaced(choice, identity, new))).collect(),
            ),
            Sym::Closure(closure) => {
                let defaults = closure
                    .defaults
                    .iter()
                    .map(|own| own.as_ref().map(|own| self.replaced(own, identity, new)))
                    .collect();
                Sym::Closure(Rc::new(Closure { code: closure.code.clone(), defaults, maker: closure.maker.clone() }))
            }
            _ => sym.clone(),
        };
        // Two names for an outer list would now have a copy each.
        self.control.frozen.extend(replaced.identity().map(|identity| (identity, replaced.clone())));
        replaced
    }

    fn change_list(&mut self, list: &Sym<'b>, items: Vec<Sym<'b>>) -> Staged<Sym<'b>> {
        if list.items().is_some_and(|old| old.len() != items.len()) {
            self.unroll_innermost();
        }
        let changed = self.record(Compound::List, items)?;
        self.replace_everywhere(list, &changed).map(|()| changed)
    }

    /// `list += more`
    pub(super) fn extend_list(&mut self, list: &Sym<'b>, more: &Sym<'b>) -> Staged<Sym<'b>> {
        let items = [self.fixed_items(list)?, self.fixed_items(more)?].concat();
        self.change_list(list, items)
    }

    /// `list[index] = value`
    pub(super) fn set_list_item(&mut self, list: &Sym<'b>, index: &Sym<'b>, value: &Sym<'b>) -> Staged<()> {
        let (mut items, value) = (self.fixed_items(list)?, self.stored(value.clone())?);
        let (index, length) = (self.index_number(index)?, self.int(items.len() as i128));
        let position = self.wrapped(&index, &length, "list assignment index out of range", &[])?;
        self.unroll_for(&position);
        for (i, item) in items.iter_mut().enumerate() {
            *item = self.choose(&Truth::new(position.val.eq(i)), &value, item)?;
        }
        self.change_list(list, items).map(drop)
    }

    /// The methods that change a list, at positions that are known. `None` for any other.
    pub fn list_method(&mut self, list: &Sym<'b>, name: &str, args: &Args<'b>) -> Staged<Option<Sym<'b>>> {
        let (mut items, mut result) = (self.fixed_items(list)?, Sym::NONE);
        let length = items.len() as i128;
        let from_start =
            |index: &Sym<'b>| index.as_constant_int().map(|index| if index < 0 { index + length } else { index });
        match (name, args.plain()) {
            ("append", Some([item])) => items.push(item.clone()),
            ("extend", Some([more])) => items.extend(self.fixed_items(more)?),
            ("insert", Some([index, item])) if let Some(position) = from_start(index) => {
                items.insert(position.clamp(0, length) as usize, item.clone())
            }
            ("pop", Some(index @ ([] | [_])))
                if let Some(position) = index.first().map_or(Some(length - 1), from_start) =>
            {
                if !(0..length).contains(&position) {
                    return Err(self.fail(ErrorKind::IndexError, "pop index out of range"));
                }
                result = items.remove(position as usize);
            }
            ("reverse", Some([])) => items.reverse(),
            ("copy", Some([])) => return Ok(Some(Sym::record(Compound::List, items))),
            _ => return Ok(None),
        }
        self.change_list(list, items).map(|_| Some(result))
    }

    /// Makes the list that a comprehension is about to fill one in memory.
    pub(super) fn start_long_list(&mut self, list: Reg, length: Int<'b>) -> Staged<()> {
        let view = self.new_list(length, None)?;
        self.set_cell(Cell::Temp(self.frame.id, list), Sym::Array(view));
        Ok(())
    }

    pub(super) fn seek_in_long_list(&mut self, list: Reg, position: &Int<'b>) {
        if matches!(self.state.variables.get(&Cell::Temp(self.frame.id, list)).map(|sym| &**sym), Some(Sym::Array(_))) {
            self.set_cell(position_cell(self.frame.id, list), position.clone().into());
        }
    }

    pub(super) fn append_to_temporary(&mut self, list: Reg, item: Sym<'b>) -> Staged<()> {
        let cell = Cell::Temp(self.frame.id, list);
        match self.state.variables.get(&cell).map(|sym| Sym::clone(sym)) {
            Some(Sym::Record(Compound::List, items)) => {
                let longer = self.record(Compound::List, items.iter().cloned().chain([item]))?;
                self.set_cell(cell, longer);
                Ok(())
            }
            Some(long @ Sym::Array(_)) => {
                let position = self.take_cell(position_cell(self.frame.id, list)).unwrap_or(Sym::Unbound);
                self.set_item(&long, &position, &item)
            }
            // The comprehension is the hot loop itself, and its list is the interpreter's.
            None if self.frame.id == Frame::ROOT => {
                let outer = self.input(Path::Variable(Place::Temp(list)))?;
                let input = self.outer_list(&outer).ok_or_else(|| self.unexpected("adding to", &outer))?;
                self.append_outside(input, &item)
            }
            _ => unsupported!(self, "the length of a list must be known when the loop is compiled"),
        }
    }
}

/// Belongs to no frame's code, so it lives until it is taken.
fn position_cell(frame: u64, list: Reg) -> Cell {
    Cell::Temp(!frame, list)
}
