//! Arithmetic, comparisons and selection, on vectors wherever the processor has the instruction.
//!
//! Invariant: each result has the bits that `kernel::fold` gives.

use cranelift_codegen::ir::condcodes::{FloatCC, IntCC};
use cranelift_codegen::ir::{self, InstBuilder, types};
use frit_kernel::{Binary, Compare, Result, Ty, Unary, Value};

use super::lanes::{Held, Registers};
use super::translate::{Translator, gpu_only};

impl Translator<'_> {
    pub(super) fn unary(&mut self, op: Unary, a: Value) -> Result<Held> {
        let ty = self.type_of(a).ty;
        Ok(match op {
            Unary::Neg if ty.is_float() => self.by_either([a], |this, [a]| this.b.ins().fneg(a)),
            Unary::Neg => self.by_either([a], |this, [a]| this.b.ins().ineg(a)),
            Unary::Abs if ty.is_float() => self.by_either([a], |this, [a]| this.b.ins().fabs(a)),
            Unary::Abs if ty.is_signed() => self.by_either([a], |this, [a]| this.b.ins().iabs(a)),
            Unary::Abs => self.held(a).clone(),
            Unary::Not if ty == Ty::Bool && self.is_uniform(a) => {
                self.by_lane([a], |this, [a]| this.b.ins().icmp_imm_u(IntCC::Equal, a, 0))
            }
            Unary::Not => self.by_either([a], |this, [a]| this.b.ins().bnot(a)),
            Unary::Sqrt => self.by_either([a], |this, [a]| this.b.ins().sqrt(a)),
            Unary::Floor => self.by_either([a], |this, [a]| this.b.ins().floor(a)),
            Unary::Ceil => self.by_either([a], |this, [a]| this.b.ins().ceil(a)),
            Unary::Trunc => self.by_either([a], |this, [a]| this.b.ins().trunc(a)),
            Unary::Rint => self.by_either([a], |this, [a]| this.b.ins().nearest(a)),
            Unary::LeadingZeros => self.by_lane([a], |this, [a]| this.b.ins().clz(a)),
            Unary::CountOnes => self.by_lane([a], |this, [a]| this.b.ins().popcnt(a)),
            Unary::FromHalf => self.always_by_vector(a, Self::widen_half),
            Unary::ToHalf => self.always_by_vector(a, Self::round_to_half),
            Unary::Approx(_) => return Err(gpu_only("an approximate function")),
        })
    }

    fn always_by_vector(&mut self, a: Value, apply: fn(&mut Self, ir::Value) -> ir::Value) -> Held {
        if !self.is_uniform(a) {
            return self.by_vector([a], |this, [a]| apply(this, a));
        }
        let vector = self.vectors(a)[0];
        let result = apply(self, vector);
        Held::Uniform(self.b.ins().extractlane(result, 0))
    }

    pub(super) fn binary(&mut self, op: Binary, a: Value, b: Value) -> Held {
        let ty = self.type_of(a).ty;
        macro_rules! instruction {
            ($name:ident) => {
                self.by_either([a, b], |this, [a, b]| this.b.ins().$name(a, b))
            };
        }
        match op {
            Binary::Add if ty.is_float() => instruction!(fadd),
            Binary::Sub if ty.is_float() => instruction!(fsub),
            Binary::Mul if ty.is_float() => instruction!(fmul),
            Binary::Div if ty.is_float() => instruction!(fdiv),
            Binary::Add => instruction!(iadd),
            Binary::Sub => instruction!(isub),
            Binary::Mul => instruction!(imul),
            Binary::Div => self.divide(a, b, false),
            Binary::Rem => self.divide(a, b, true),
            Binary::MulHigh => self.multiply_high(a, b),
            Binary::Min if ty.is_signed() => instruction!(smin),
            Binary::Min => instruction!(umin),
            Binary::Max if ty.is_signed() => instruction!(smax),
            Binary::Max => instruction!(umax),
            Binary::And => instruction!(band),
            Binary::Or => instruction!(bor),
            Binary::Xor => instruction!(bxor),
            Binary::Shl | Binary::Shr => self.shift(op, a, b),
            Binary::CopySign => self.by_either([a, b], |this, [a, b]| this.copy_sign(a, b)),
        }
    }

    pub(super) fn copy_sign(&mut self, magnitude: ir::Value, sign: ir::Value) -> ir::Value {
        let ty = self.register_type(magnitude);
        if !ty.is_vector() {
            return self.b.ins().fcopysign(magnitude, sign);
        }
        let sign_bit = self.splat_bits(ty, 1 << (ty.lane_bits() - 1));
        self.b.ins().bitselect(sign_bit, sign, magnitude)
    }

    fn shift(&mut self, op: Binary, a: Value, count: Value) -> Held {
        let signed = self.type_of(a).ty.is_signed();
        let shift = |this: &mut Self, a, count| match op {
            Binary::Shl => this.b.ins().ishl(a, count),
            _ if signed => this.b.ins().sshr(a, count),
            _ => this.b.ins().ushr(a, count),
        };
        // Cranelift shifts all the lanes of a vector by one count.
        if self.is_uniform(count) {
            let count = self.lane(count, 0);
            self.by_either([a], |this, [a]| shift(this, a, count))
        } else {
            self.by_lane([a, count], |this, [a, count]| shift(this, a, count))
        }
    }

    fn multiply_high(&mut self, a: Value, b: Value) -> Held {
        let ty = self.type_of(a).ty;
        if ty.bits() == 64 || self.prefers_scalars(&[a, b]) {
            return self.by_lane([a, b], |this, [a, b]| match ty.is_signed() {
                true => this.b.ins().smulhi(a, b),
                false => this.b.ins().umulhi(a, b),
            });
        }
        self.by_vector([a, b], |this, [a, b]| {
            let products = [false, true].map(|high| {
                let (a, b) = (this.extend_half(a, ty, high), this.extend_half(b, ty, high));
                this.b.ins().imul(a, b)
            });
            this.pick_words(&products, 1)[0]
        })
    }

    pub(super) fn compare(&mut self, op: Compare, a: Value, b: Value) -> Held {
        let ty = self.type_of(a).ty;
        let (float, signed, unsigned) = match op {
            Compare::Eq => (FloatCC::Equal, IntCC::Equal, IntCC::Equal),
            Compare::Ne => (FloatCC::NotEqual, IntCC::NotEqual, IntCC::NotEqual),
            Compare::Lt => (FloatCC::LessThan, IntCC::SignedLessThan, IntCC::UnsignedLessThan),
            Compare::Le => (FloatCC::LessThanOrEqual, IntCC::SignedLessThanOrEqual, IntCC::UnsignedLessThanOrEqual),
            Compare::Gt => (FloatCC::GreaterThan, IntCC::SignedGreaterThan, IntCC::UnsignedGreaterThan),
            Compare::Ge => {
                (FloatCC::GreaterThanOrEqual, IntCC::SignedGreaterThanOrEqual, IntCC::UnsignedGreaterThanOrEqual)
            }
        };
        self.by_either([a, b], |this, [a, b]| match ty.is_float() {
            true => this.b.ins().fcmp(float, a, b),
            false => this.b.ins().icmp(if ty.is_signed() { signed } else { unsigned }, a, b),
        })
    }

    pub(super) fn select(&mut self, condition: Value, then: Value, otherwise: Value) -> Held {
        let operands = [condition, then, otherwise];
        let ty = self.type_of(then).ty;
        if self.held_as(condition).is_none()
            && self.prefers_scalars(&operands[1..])
            && (self.is_uniform(condition) || ty.is_integer())
        {
            return self.by_lane(operands, |this, [condition, a, b]| this.b.ins().select(condition, a, b));
        }
        let vector = self.common_vector_type(if ty == Ty::Bool { &operands } else { &operands[1..] });
        let masks = self.vectors_as(condition, vector.as_int());
        // A boolean as a number is the commonest selection of all.
        if matches!(self.held(otherwise), Held::Const(zero) if zero.bits == 0) {
            let pairs = masks.into_iter().zip(self.vectors_as(then, vector));
            let masked = pairs.map(|(mask, then)| {
                let mask = self.cast(vector, mask);
                self.b.ins().band(mask, then)
            });
            return Held::Vectors(masked.collect());
        }
        let (then, otherwise) = (self.vectors_as(then, vector), self.vectors_as(otherwise, vector));
        Held::Vectors((0..masks.len()).map(|i| self.blend(masks[i], then[i], otherwise[i])).collect())
    }

    /// A bit for each lane of a boolean, in an `I32`.
    pub(super) fn lane_bits(&mut self, value: Value) -> ir::Value {
        let lanes = self.type_of(value).lanes;
        let masks: Registers = self.vectors_as(value, types::I32X4);
        let mut bits = self.b.ins().iconst(types::I32, 0);
        for (i, mask) in masks.into_iter().enumerate() {
            let four = self.b.ins().vhigh_bits(types::I32, mask);
            let placed = self.b.ins().ishl_imm_u(four, 4 * i as i64);
            bits = self.b.ins().bor(bits, placed);
        }
        self.b.ins().band_imm_u(bits, (1i64 << lanes) - 1)
    }
}
