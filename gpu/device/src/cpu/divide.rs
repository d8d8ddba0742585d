//! Integer division, which no vector unit has and which the scalar instruction would trap on.
//!
//! Invariant: the processor never sees a zero divisor, or `MIN / -1`.

use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::{self, InstBuilder, types};
use frit_kernel::{Ty, Value};

use super::lanes::Held;
use super::translate::Translator;

impl Translator<'_> {
    pub(super) fn divide(&mut self, a: Value, b: Value, wants_remainder: bool) -> Held {
        let ty = self.type_of(a).ty;
        let finish = |this: &mut Self, a, b, quotient| {
            if !wants_remainder {
                return quotient;
            }
            let product = this.b.ins().imul(quotient, b);
            this.b.ins().isub(a, product)
        };
        let is_plain_constant = matches!(self.held(b), Held::Const(divisor) if !matches!(divisor.as_int(), -1 | 0));
        let is_shared = self.is_uniform(b) && !self.is_uniform(a);
        if ty.bits() == 32 && !self.prefers_scalars(&[a, b]) {
            self.by_vector([a, b], |this, [a, b]| {
                let quotient = this.quotient_in_doubles(ty, a, b, is_shared);
                finish(this, a, b, quotient)
            })
        } else if is_plain_constant {
            // Cranelift turns this into a multiplication.
            self.by_lane([a, b], |this, [a, b]| {
                let quotient = if ty.is_signed() { this.b.ins().sdiv(a, b) } else { this.b.ins().udiv(a, b) };
                finish(this, a, b, quotient)
            })
        } else if is_shared {
            let divisor = self.lane(b, 0);
            let magnitude = if ty.is_signed() { self.b.ins().iabs(divisor) } else { divisor };
            let most = self.b.ins().iconst(types::I64, -1);
            let reciprocal = self.guarded_quotient(Ty::U64, most, magnitude);
            self.by_lane([a], |this, [a]| {
                let quotient = this.quotient_by_reciprocal(ty, a, divisor, magnitude, reciprocal);
                finish(this, a, divisor, quotient)
            })
        } else {
            self.by_lane([a, b], |this, [a, b]| {
                let quotient = this.guarded_quotient(ty, a, b);
                finish(this, a, b, quotient)
            })
        }
    }

    fn guarded_quotient(&mut self, ty: Ty, a: ir::Value, b: ir::Value) -> ir::Value {
        let register = self.register_type(b);
        let one = self.b.ins().iconst(register, 1);
        if !ty.is_signed() {
            let divisor = self.b.ins().umax(b, one);
            return self.b.ins().udiv(a, divisor);
        }
        // Both 0 and -1 become `-a / 1`.
        let above = self.b.ins().iadd(b, one);
        let is_awkward = self.b.ins().icmp(IntCC::UnsignedLessThanOrEqual, above, one);
        let negated = self.b.ins().ineg(a);
        let (a, b) = (self.b.ins().select(is_awkward, negated, a), self.b.ins().select(is_awkward, one, b));
        self.b.ins().sdiv(a, b)
    }

    /// Barrett's method: with `reciprocal = (2^64 - 1) / magnitude`, the estimate is the quotient or one less.
    fn quotient_by_reciprocal(
        &mut self,
        ty: Ty,
        a: ir::Value,
        divisor: ir::Value,
        magnitude: ir::Value,
        reciprocal: ir::Value,
    ) -> ir::Value {
        let dividend = if ty.is_signed() { self.b.ins().iabs(a) } else { a };
        let estimate = self.b.ins().umulhi(dividend, reciprocal);
        let product = self.b.ins().imul(estimate, magnitude);
        let rest = self.b.ins().isub(dividend, product);
        let is_short = self.b.ins().icmp(IntCC::UnsignedGreaterThanOrEqual, rest, magnitude);
        let correction = self.b.ins().uextend(types::I64, is_short);
        let quotient = self.b.ins().iadd(estimate, correction);
        if !ty.is_signed() {
            return quotient;
        }
        let signs = self.b.ins().bxor(a, divisor);
        let negative = self.b.ins().sshr_imm_u(signs, 63);
        let flipped = self.b.ins().bxor(quotient, negative);
        self.b.ins().isub(flipped, negative)
    }

    /// Doubles hold 32-bit quotients exactly. A shared divisor's reciprocal is hoisted out of loops; moving the
    /// dividend half a unit away from zero keeps the product's rounding error from crossing a whole number.
    fn quotient_in_doubles(&mut self, ty: Ty, a: ir::Value, b: ir::Value, is_shared: bool) -> ir::Value {
        let halves = [false, true].map(|high| {
            let (x, y) = (self.half_to_doubles(a, ty, high), self.half_to_doubles(b, ty, high && !is_shared));
            let quotient = if is_shared {
                let (one, half) = (self.doubles(1.0), self.doubles(0.5));
                let reciprocal = self.b.ins().fdiv(one, y);
                let nudge = if ty.is_signed() { self.copy_sign(half, x) } else { half };
                let nudged = self.b.ins().fadd(x, nudge);
                self.b.ins().fmul(nudged, reciprocal)
            } else {
                self.b.ins().fdiv(x, y)
            };
            self.truncate_into_low_words(quotient)
        });
        self.pick_words(&halves, 0)[0]
    }
}
