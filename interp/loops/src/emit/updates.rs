//! `a[k] += v` and its like, where two iterations may choose the same `k`.
//!
//! Invariant: an update is a plain load and store only if no other iteration can touch its element, or the element's
//! shadow word is stamped first.

use frit_gpu::element::Num;
use frit_gpu::kernel::{Atomic, Ty};
use frit_gpu::{Reduction, exact_sum};

use super::{Emitter, to_word};
use crate::depend::Strategy;
use crate::nest::{Access, Update};
use crate::program::Parameter;

impl<'n, 'b> Emitter<'n, 'b> {
    pub(super) fn update(&mut self, access: &Access, update: &'n Update) {
        let (buffers, strategies) = (self.buffers_of(access), &self.plan.safeguards.strategies);
        let shared = buffers.iter().find_map(|(buffer, input)| Some((*strategies.get(buffer)?, *input)));
        let Some((strategy, input)) = shared.filter(|_| update.reduction.is_some()) else {
            let old = self.load(access);
            let new = self.updated(update, old);
            let same_bits = old.parts().zip(new.parts()).map(|(old, new)| to_word(old).eq(to_word(new)));
            self.claim(access, same_bits.reduce(|a, b| a & b));
            return self.store(access, new);
        };
        self.claim(access, None);
        let (dtype, offset) = (access.dtype, self.value(access.offset));
        let term = update.term.as_ref().map(|term| self.values(term));
        let atomic = match update.reduction {
            Some(Reduction::Sum) => Some(Atomic::Add),
            Some(Reduction::And) => Some(Atomic::And),
            Some(Reduction::Or) => Some(Atomic::Or),
            Some(Reduction::Xor) => Some(Atomic::Xor),
            Some(Reduction::Min) => Some(Atomic::Min),
            Some(Reduction::Max) => Some(Atomic::Max),
            _ => None,
        };
        match (term, atomic) {
            (Some(term), _) if strategy == Strategy::ExactSum => {
                let [start, copies, stride] = [Parameter::Sums, Parameter::SumCopies, Parameter::SumStride]
                    .map(|kind| self.parameter(kind(input), Ty::U64));
                let copy = start + (self.neighbourhood() & (copies - 1)) * stride;
                for (part, value) in term.into_iter().enumerate() {
                    let cell = (offset.to(Ty::I64) * dtype.parts() + part) * exact_sum::CELL_BYTES;
                    exact_sum::add(copy + cell.to(Ty::U64), value);
                }
            }
            (Some(term), Some(atomic)) if dtype.size() >= 4 => {
                self.memory(access).pointer.atomic(atomic, offset, term[0].to(dtype.register()));
            }
            _ => _ = self.exchange(access, &mut |this, old| this.updated(update, old)),
        }
    }

    fn updated(&mut self, update: &'n Update, old: Num<'b>) -> Num<'b> {
        self.define_number(&update.old, old);
        self.nodes(&update.body);
        self.number(old.dtype, &update.new)
    }
}
