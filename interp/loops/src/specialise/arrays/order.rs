//! Which arrays the interpreter might lay out in another order than compiled code does, which is always C's.
//!
//! NumPy lays out a result like the arrays that it is made from. That shows in a reshape, and in what a hot loop leaves
//! behind. Invariant: an array is in doubt unless all that it is made from surely has its axes from slowest to fastest.

use crate::specialise::Specialiser;
use crate::specialise::symbols::{Owner, Sym, View};

impl<'b> Specialiser<'_, 'b> {
    /// The loop has met an array that may not lie in C order.
    pub fn note_other_order(&mut self) {
        self.is_stale |= !std::mem::replace(&mut self.inferred.has_other_orders, true) && self.memory.relies_on_order;
    }

    pub fn has_doubtful_order(&self, view: &View<'b>) -> bool {
        view.owners.iter().any(|own| self.memory.doubtful_order.contains(own) || self.inferred.doubted.contains(own))
    }

    pub fn inherit_order(&mut self, new: &View<'b>, source: &Sym<'b>) {
        if new.extents.len() > 1 && (self.is_parallel() || !self.is_in_c_order(source)) {
            self.doubt_order(new);
        }
    }

    pub fn doubt_order(&mut self, new: &View<'b>) {
        for &owner in new.owners.iter().filter(|_| new.extents.len() > 1 && !self.memory.makes_c_order) {
            self.memory.doubtful_order.insert(owner);
            // An earlier statement has met it already, as the array of the iteration before.
            self.is_stale |= self.memory.trusted_order.contains(&owner) && self.inferred.doubted.insert(owner);
        }
    }

    fn is_in_c_order(&mut self, sym: &Sym<'b>) -> bool {
        match sym {
            Sym::Lazy(lazy) => lazy.operands.iter().all(|operand| self.is_in_c_order(operand)),
            Sym::Array(view) if view.extents.len() > 1 => {
                let is_plain = |input| self.array_pattern(input).is_in_c_order;
                let is_in_order = has_axes_in_order(view)
                    && !self.has_doubtful_order(view)
                    && view.owners.iter().filter_map(Owner::input).all(is_plain);
                self.memory.trusted_order.extend(view.owners.iter().filter(|_| is_in_order));
                is_in_order
            }
            _ => true,
        }
    }
}

/// Whether a view takes its owner's axes in their own order.
fn has_axes_in_order(view: &View<'_>) -> bool {
    let stride = |axis: usize| view.strides[axis].constant().map(|known| known.as_int().abs());
    let axes =
        (0..view.extents.len()).filter(|&axis| view.extents[axis].constant() != Some(1) && stride(axis) != Some(0));
    let ranks: Option<Vec<_>> = match &view.placement {
        Some(placement) => axes.map(|axis| Some(placement.directions[axis].as_ref()?.0 as i128)).collect(),
        None => axes.map(|axis| Some(-stride(axis)?)).collect(),
    };
    ranks.is_some_and(|ranks| ranks.is_sorted())
}
