//! Spares a CPU the costly side of a `where` for each packet in which no lane takes that side.
//!
//! A function of what a mask selects is computed for every element, and a sparse mask would otherwise make that far
//! slower than packing them.

use super::fused::TermKind;
use super::point::{Context, Point};
use crate::array::DType;
use crate::element::{Func, Num, Signature, Slot};

/// A side of this many instructions takes a packet several times as long as a mispredicted branch.
const SPARED_COST: u32 = 24;

impl<'b> Context<'b> {
    /// The value of a term, if it is a `where` with a side that is worth a branch.
    pub fn sparing_choice(&self, point: &mut Point<'b>, term: usize) -> Option<Num<'b>> {
        let TermKind::Apply(signature @ Signature { func: Func::Where, .. }, ref operands) = self.form.terms[term].kind
        else {
            return None;
        };
        let costly = |side: usize| Some((side, self.needed_before(point, operands[side])?));
        let (side, needed) = self.form.has_vectors.then(|| costly(1).or_else(|| costly(2)))??;
        needed.into_iter().for_each(|shared| _ = self.value(point, shared));
        let holds = self.value(point, operands[0]).cast(DType::Bool).re;
        let (is_taken, dtype) = (if side == 1 { holds } else { !holds }, signature.output);
        let (other, lanes) = (self.value(point, operands[3 - side]).cast(dtype), self.lanes_of(point, term));
        let result = Slot::unset(self.b, dtype, lanes);
        result.set(other);
        let taken = || Num::select(is_taken, self.value(&mut point.clone(), operands[side]).cast(dtype), other);
        self.b.when(if is_taken.lanes() > 1 { is_taken.any() } else { is_taken }, || result.set(taken()));
        Some(result.get())
    }

    /// What a side shares with other terms, and so must be computed outside its branch. `None` if the rest is cheap.
    fn needed_before(&self, point: &Point<'b>, side: usize) -> Option<Vec<usize>> {
        let form = self.form;
        let mut uses = vec![0; form.terms.len()];
        let roots = form.sinks.iter().map(|sink| sink.term).chain(form.results.iter().copied());
        form.terms.iter().flat_map(|term| term.kind.operands()).chain(roots).for_each(|used| uses[used] += 1);
        let (mut open, mut shared, mut cost) = (vec![side], Vec::new(), 0);
        while let Some(term) = open.pop() {
            uses[term] -= 1;
            match &form.terms[term].kind {
                kind @ (TermKind::Apply(..) | TermKind::Cast(_)) if uses[term] == 0 && point.known[term].is_none() => {
                    cost += if let TermKind::Apply(signature, _) = kind { signature.cost() } else { 0 };
                    shared.retain(|&other| other != term);
                    open.extend(kind.operands());
                }
                _ => shared.push(term),
            }
        }
        (cost >= SPARED_COST).then_some(shared)
    }
}
