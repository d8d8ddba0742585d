//! Updates that are written as assignments: `a[k] = a[k] + v`, or `a[k] = max(a[k], v)`. Taken as a read and then a write,
//! they could not run at once where iterations meet.
//!
//! The update reads the element for itself. The first read stays in the nest, and so counts as a dependence, only if
//! something else uses it. Invariant: nothing has written to the array between that read and the assignment.

use frit_gpu::kernel::Value;
use frit_interp::BinaryOp;

use super::Update;
use crate::specialise::symbols::{Number, Sym, View};
use crate::specialise::{Specialiser, Staged};

#[derive(Clone)]
pub struct Derived<'b> {
    result: Sym<'b>,
    old: Number<'b>,
    update: Update,
    term: Sym<'b>,
}

fn key_of(sym: &Sym<'_>) -> Option<Value> {
    match sym {
        Sym::Number(number) => Some(number.register()),
        Sym::Either(tag, _) => Some(tag.id()),
        _ => None,
    }
}

impl<'b> Specialiser<'_, 'b> {
    pub fn note_operation(&mut self, op: BinaryOp, [left, right]: [&Sym<'b>; 2], result: &Sym<'b>) {
        let commutes =
            matches!(op, BinaryOp::Add | BinaryOp::Mul | BinaryOp::BitAnd | BinaryOp::BitOr | BinaryOp::BitXor);
        let Some(func) = frit_interp::arrays::binary_func(op).filter(|_| commutes || op == BinaryOp::Sub) else {
            return;
        };
        self.note_either_way(result, [left, right], |is_old_first| {
            (commutes || is_old_first).then_some(Update::Operator(op, func))
        });
    }

    /// `update` says how `result` came from an element, given whether that is the first of the operands.
    pub fn note_either_way(
        &mut self,
        result: &Sym<'b>,
        [left, right]: [&Sym<'b>; 2],
        update: impl Fn(bool) -> Option<Update>,
    ) {
        let Some(key) = key_of(result).filter(|_| self.is_parallel() && !self.is_kernel()) else { return };
        let is_noted = self.memory.derived.get(&key).is_some_and(|known| known[0].result.is_same_number(result));
        let candidates =
            [(left, right, true), (right, left, false)].into_iter().filter_map(|(old, term, is_old_first)| match old {
                Sym::Number(old) if self.is_loaded(old) && term.numbers().is_some() => Some(Derived {
                    result: result.clone(),
                    old: old.clone(),
                    update: update(is_old_first)?,
                    term: term.clone(),
                }),
                _ => None,
            });
        let candidates: Vec<_> = candidates.collect();
        // A contest has the last word on what its term means.
        if !(candidates.is_empty() || (is_noted && self.control.contest.is_some())) {
            self.memory.derived.insert(key, candidates);
        }
    }

    /// Specialises `work`, in which storing `term` over the element `old` is this update. Says whether it did so.
    pub fn with_update<T>(
        &mut self,
        old: &Number<'b>,
        update: Update,
        term: &Sym<'b>,
        work: impl FnOnce(&mut Self) -> T,
    ) -> (T, bool) {
        let key = key_of(term).expect("a term is a number");
        let derived = Derived { result: term.clone(), old: old.clone(), update, term: term.clone() };
        let outer = self.memory.derived.insert(key, vec![derived]);
        self.memory.last_derived = None;
        let result = work(self);
        self.memory.derived.remove(&key);
        self.memory.derived.extend(outer.map(|outer| (key, outer)));
        (result, self.memory.last_derived == Some(key))
    }

    /// Makes `place = value` an update if it is one, and says whether it is.
    pub(super) fn as_update(&mut self, place: &View<'b>, value: &Sym<'b>) -> Staged<bool> {
        let (Some(key), Some(old)) = (key_of(value), self.remembered(place)) else { return Ok(false) };
        let mut candidates = self.memory.derived.get(&key).into_iter().flatten();
        let Some(Derived { update, term, .. }) =
            candidates.find(|own| own.old.is(&old) && own.result.is_same_number(value)).cloned()
        else {
            return Ok(false);
        };
        self.memory.last_derived = Some(key);
        self.update_element(place, update, &term).map(|()| true)
    }
}
