//! `history.append(x)` in a hot loop, for a list from outside. The kernel leaves a record, and the host appends.
//!
//! Invariant: the loop does nothing else with such a list, so it cannot tell that the items come late.

use std::rc::Rc;

use frit_gpu::kernel::Ty;
use frit_interp::Value;

use crate::inputs::{Path, Pattern};
use crate::nest::{Node, Owner};
use crate::recipe::Compound;
use crate::specialise::root::has_identity;
use crate::specialise::symbols::Sym;
use crate::specialise::{Specialiser, Staged, unsupported};

impl<'b> Specialiser<'_, 'b> {
    /// The input that this is, if it is a whole list from outside a hot loop.
    pub(super) fn outer_list(&self, sym: &Sym<'b>) -> Option<usize> {
        let input = match sym {
            _ if self.is_parallel() => return None,
            &Sym::Outer(input) => input,
            Sym::Array(view) if let [Owner::Input(input)] = view.owners[..] => {
                Some(input).filter(|&input| view.is_table && self.array_pattern(input).rank == view.extents.len())?
            }
            _ => return None,
        };
        matches!(self.bound.values[input], Value::List(_)).then_some(input)
    }

    pub(super) fn append_outside(&mut self, list: usize, item: &Sym<'b>) -> Staged<()> {
        if self.inferred.inputs[list].pattern != Pattern::Appended {
            self.inferred.newly_appended.push(list);
            self.is_stale = true;
            return Ok(());
        }
        let item = self.stored(item.clone())?;
        let is_new_list = match &item {
            Sym::Record(Compound::List, items) => !items.iter().any(has_identity) && !self.has_name(&item),
            _ => false,
        };
        if has_identity(&item) && !is_new_list {
            unsupported!(self, "it appends an object that may have another name");
        }
        for owner in item.owners().into_iter().filter(|owner| owner.input().is_none()) {
            self.is_stale |= self.inferred.appended.insert(owner);
        }
        let (mut words, is_full) = (Vec::new(), self.b.opaque(Ty::Bool));
        let recipe = self.describe(&item, &mut words)?;
        self.nest.push(Node::Append(list, Rc::new(recipe), words, is_full.id()));
        self.interpret_if(is_full)
    }

    /// `yield item`, in the generator that the hot loop is in.
    pub(super) fn yield_outside(&mut self, item: &Sym<'b>) -> Staged<()> {
        let list = self.input(Path::Yielded)?;
        let Some(list) = self.outer_list(&list) else {
            unsupported!(self, "only sum, min, max, list and their like let a compiled loop yield");
        };
        if !is_numbers(item) {
            unsupported!(self, "only numbers and tuples of them can be yielded from a compiled loop");
        }
        self.append_outside(list, item)
    }

    fn has_name(&self, sym: &Sym<'b>) -> bool {
        let (identity, mut is_named) = (sym.identity(), false);
        self.state.variables.values().for_each(|held| held.visit(&mut |part| is_named |= part.identity() == identity));
        is_named || identity.is_some_and(|identity| self.control.frozen.contains_key(&identity))
    }
}

/// Anything else could change before it is looked at.
fn is_numbers(sym: &Sym<'_>) -> bool {
    match sym {
        Sym::Record(Compound::Tuple, items) => items.iter().all(is_numbers),
        _ => sym.numbers().is_some(),
    }
}
