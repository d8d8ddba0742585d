//! Atomic updates of one element: by the hardware's instruction if there is one, and otherwise by retrying an exchange.

use frit_gpu::element::{Num, decode, encode};
use frit_gpu::kernel::{Atomic, Format, Pointer, Sharing, Ty, Val, Value};

use super::Emitter;
use crate::nest::{Access, AtomicOp};
use crate::races::Event;

impl<'b> Emitter<'_, 'b> {
    pub(super) fn atomic(&mut self, access: &Access, op: AtomicOp, operand: Value, result: Value) {
        self.watch_access(access, Event::Atomic);
        let (dtype, operand) = (access.dtype, self.value(operand));
        let instruction = match op {
            _ if dtype.size() < 4 => None,
            AtomicOp::Add => Some(Atomic::Add),
            _ if !dtype.is_integer() => None,
            AtomicOp::And => Some(Atomic::And),
            AtomicOp::Or => Some(Atomic::Or),
            AtomicOp::Xor => Some(Atomic::Xor),
            AtomicOp::Max | AtomicOp::NanMax => Some(Atomic::Max),
            AtomicOp::Min | AtomicOp::NanMin => Some(Atomic::Min),
            AtomicOp::Exchange => Some(Atomic::Exchange),
            AtomicOp::ExchangeIf(expected) => Some(Atomic::ExchangeIf(self.value(expected).id())),
            AtomicOp::Increment | AtomicOp::Decrement => None,
        };
        let old = match instruction {
            Some(instruction) => self.memory(access).pointer.atomic(instruction, self.value(access.offset), operand),
            None => self.exchange(access, &mut |this, old| Num::real(dtype, this.combined(op, old.re, operand))).re,
        };
        self.replay.define(result, old);
    }

    fn combined(&self, op: AtomicOp, old: Val<'b>, operand: Val<'b>) -> Val<'b> {
        let is_missing = || old.is_nan() & !operand.is_nan();
        match op {
            AtomicOp::Add => old + operand,
            AtomicOp::And => old & operand,
            AtomicOp::Or => old | operand,
            AtomicOp::Xor => old ^ operand,
            AtomicOp::Max => old.max(operand),
            AtomicOp::Min => old.min(operand),
            AtomicOp::NanMax => is_missing().select(operand, old.max(operand)),
            AtomicOp::NanMin => is_missing().select(operand, old.min(operand)),
            AtomicOp::Increment => old.lt(operand).select(old + 1, 0),
            AtomicOp::Decrement => (old.eq(0) | old.gt(operand)).select(operand, old - 1),
            AtomicOp::Exchange => operand,
            AtomicOp::ExchangeIf(expected) => old.eq(self.value(expected)).select(operand, old),
        }
    }

    /// Retries until no other thread has changed the word meanwhile, and gives the element as it was. An element may be
    /// only part of its word.
    pub(super) fn exchange(
        &mut self,
        access: &Access,
        change: &mut dyn FnMut(&mut Self, Num<'b>) -> Num<'b>,
    ) -> Num<'b> {
        let (b, dtype) = (self.b, access.dtype);
        let element = self.memory(access).offset(self.value(access.offset)).pointer;
        let ty = if dtype.size() == 8 { Ty::U64 } else { Ty::U32 };
        let within = if dtype.size() < 4 { element.base & 3 } else { element.base.lit(0) };
        let (shift, mask) = (within.to(Ty::U32) * 8, b.int(ty, u64::MAX >> (64 - 8 * dtype.size())));
        let word =
            Pointer { base: element.base - within, format: Format::Full(ty), sharing: Sharing::Volatile, ..element };
        let element_in = |word: Val<'b>| {
            let element = Num::real(dtype, decode(dtype, ((word >> shift) & mask).bitcast(dtype.format().ty())));
            if dtype.is_integer() { element.rounded() } else { element }
        };
        let seen = b.variable(word.load(0));
        b.repeat(|done| {
            let expected = seen.get();
            let new = change(self, element_in(expected));
            let wanted = (expected & !(mask << shift)) | ((encode(dtype, new.re).bitcast(ty) & mask) << shift);
            b.leave_if(wanted.eq(expected), done);
            seen.set(word.atomic(Atomic::ExchangeIf(expected.id()), 0, wanted));
            b.leave_if(seen.get().eq(expected), done);
        });
        element_in(seen.get())
    }
}
