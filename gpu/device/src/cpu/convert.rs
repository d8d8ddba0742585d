//! Conversions between types, float16 included.
//!
//! Invariant: each result has the bits that `kernel::fold` gives, a NaN's payload aside.

use cranelift_codegen::ir::condcodes::{FloatCC, IntCC};
use cranelift_codegen::ir::types::{F32X4, F64X2, I32X4, I64X2};
use cranelift_codegen::ir::{self, InstBuilder};
use frit_kernel::{Ty, Type, Value};

use super::lanes::{Held, scalar_type, vector_type};
use super::translate::Translator;

/// From here to twice this, a double's mantissa counts whole numbers.
const TWO_TO_52: f64 = (1u64 << 52) as f64;
/// The difference between the exponent biases of float32 and float16, in place.
const REBIAS: u64 = (127 - 15) << 23;
/// The smallest normal float16, as a float32.
const HALF_NORMAL: u64 = REBIAS + (1 << 23);

impl Translator<'_> {
    pub(super) fn convert(&mut self, a: Value, to: Ty) -> Held {
        let Type { ty: from, lanes } = self.type_of(a);
        let is_long = |ty: Ty| ty.is_integer() && ty.bits() == 64;
        let lacks_vector_form = (from.is_float() && is_long(to)) || (is_long(from) && to == Ty::F32);
        let is_index = is_long(to) && self.held_as(a).is_none();
        if lacks_vector_form || is_index || self.prefers_scalars(&[a]) {
            return self.by_lane([a], |this, [a]| this.convert_register(a, from, to, scalar_type(to)));
        }
        if from.bits() == to.bits() {
            return self.by_vector([a], |this, [a]| this.convert_register(a, from, to, vector_type(to)));
        }
        let vectors = self.vectors(a);
        Held::Vectors(match (from, to) {
            (_, Ty::F64) => self.widen_each(&vectors, lanes, |this, a, high| this.half_to_doubles(a, from, high)),
            (_, Ty::I64 | Ty::U64) => self.widen_each(&vectors, lanes, |this, a, high| this.extend_half(a, from, high)),
            (_, Ty::F32) => {
                let demoted = vectors.chunks(2).map(|pair| {
                    let (low, high) = (self.b.ins().fvdemote(pair[0]), self.b.ins().fvdemote(pair[pair.len() - 1]));
                    self.shuffle_words(F32X4, low, high, [0, 1, 4, 5])
                });
                demoted.collect()
            }
            (Ty::F64, _) => {
                let words: Vec<_> = vectors.into_iter().map(|a| self.saturate_into_low_words(a, to)).collect();
                self.pick_words(&words, 0)
            }
            _ => self.pick_words(&vectors, 0),
        })
    }

    /// A scalar, or a vector whose lanes keep their width.
    fn convert_register(&mut self, a: ir::Value, from: Ty, to: Ty, register: ir::Type) -> ir::Value {
        let ins = self.b.ins();
        match (from.is_float(), to.is_float()) {
            _ if scalar_type(from) == scalar_type(to) => a,
            (true, true) if to == Ty::F64 => ins.fpromote(register, a),
            (true, true) => ins.fdemote(register, a),
            (true, false) if to.is_signed() => ins.fcvt_to_sint_sat(register, a),
            (true, false) => ins.fcvt_to_uint_sat(register, a),
            (false, true) if from.is_signed() => ins.fcvt_from_sint(register, a),
            (false, true) => ins.fcvt_from_uint(register, a),
            (false, false) if to.bits() == 32 => ins.ireduce(register, a),
            (false, false) if from.is_signed() => ins.sextend(register, a),
            (false, false) => ins.uextend(register, a),
        }
    }

    /// Half of a vector's integers, twice as wide.
    pub(super) fn extend_half(&mut self, a: ir::Value, from: Ty, high: bool) -> ir::Value {
        match (from.is_signed(), high) {
            (true, false) => self.b.ins().swiden_low(a),
            (true, true) => self.b.ins().swiden_high(a),
            (false, false) => self.b.ins().uwiden_low(a),
            (false, true) => self.b.ins().uwiden_high(a),
        }
    }

    /// Half of a vector of 32-bit lanes, as doubles.
    pub(super) fn half_to_doubles(&mut self, a: ir::Value, from: Ty, high: bool) -> ir::Value {
        let low = if high { self.shuffle_words(vector_type(from), a, a, [2, 3, 2, 3]) } else { a };
        if from == Ty::F32 {
            return self.b.ins().fvpromote_low(low);
        }
        let long = self.extend_half(low, from, false);
        self.convert_register(long, from, Ty::F64, F64X2)
    }

    pub(super) fn doubles(&mut self, value: f64) -> ir::Value {
        self.splat_bits(F64X2, value.to_bits())
    }

    /// The whole part of each double, which is below 2^51 in size, in the low word of its lane.
    pub(super) fn truncate_into_low_words(&mut self, a: ir::Value) -> ir::Value {
        let (whole, shifter) = (self.b.ins().trunc(a), self.doubles(1.5 * TWO_TO_52));
        self.b.ins().fadd(whole, shifter)
    }

    fn saturate_into_low_words(&mut self, a: ir::Value, to: Ty) -> ir::Value {
        let (least, most) = if to.is_signed() { (i32::MIN.into(), i32::MAX.into()) } else { (0.0, u32::MAX.into()) };
        let (least, most) = (self.doubles(least), self.doubles(most));
        let is_low = self.b.ins().fcmp(FloatCC::LessThan, a, least);
        let raised = self.blend(is_low, least, a);
        let is_high = self.b.ins().fcmp(FloatCC::LessThan, most, raised);
        let clamped = self.blend(is_high, most, raised);
        let words = self.truncate_into_low_words(clamped);
        let (words, is_number) = (self.cast(I64X2, words), self.b.ins().fcmp(FloatCC::Equal, a, a));
        self.b.ins().band(words, is_number)
    }

    /// No step makes a subnormal float32, which many processors are slow with.
    pub(super) fn widen_half(&mut self, half: ir::Value) -> ir::Value {
        let [rebias, normal, sign_bit, low_bits, finite, subnormal] =
            [REBIAS, HALF_NORMAL, 0x8000, 0x7fff, 0x7bff, 0x400].map(|bits| self.splat_bits(I32X4, bits));
        let magnitude = self.b.ins().band(half, low_bits);
        let placed = self.b.ins().ishl_imm_u(magnitude, 13);

        let is_special = self.b.ins().icmp(IntCC::SignedGreaterThan, magnitude, finite);
        let to_top = self.b.ins().band(is_special, rebias);
        let rebiased = self.b.ins().iadd(placed, rebias);
        let large = self.b.ins().iadd(rebiased, to_top);

        let with_one = self.b.ins().iadd(placed, normal);
        let (with_one, one) = (self.cast(F32X4, with_one), self.cast(F32X4, normal));
        let small = self.b.ins().fsub(with_one, one);
        let small = self.cast(I32X4, small);

        let is_small = self.b.ins().icmp(IntCC::SignedLessThan, magnitude, subnormal);
        let unsigned = self.blend(is_small, small, large);
        let sign = self.b.ins().band(half, sign_bit);
        let sign = self.b.ins().ishl_imm_u(sign, 16);
        let bits = self.b.ins().bor(unsigned, sign);
        self.cast(F32X4, bits)
    }

    pub(super) fn round_to_half(&mut self, a: ir::Value) -> ir::Value {
        let rounding = 0xfff_u64.wrapping_sub(REBIAS);
        let [rounding, normal, point_five, infinity, half_infinity, half_nan, sign_bit, one] =
            [rounding, HALF_NORMAL, 0x3f00_0000, 0x7f80_0000, 0x7c00, 0x7e00, 0x8000, 1]
                .map(|bits| self.splat_bits(I32X4, bits));
        let magnitude = self.b.ins().fabs(a);
        let bits = self.cast(I32X4, magnitude);

        // Adding just under half a unit, and the lowest bit that is kept, rounds ties to even.
        let kept = self.b.ins().ushr_imm_u(bits, 13);
        let odd = self.b.ins().band(kept, one);
        let biased = self.b.ins().iadd(bits, rounding);
        let biased = self.b.ins().iadd(biased, odd);
        let large = self.b.ins().ushr_imm_u(biased, 13);
        let large = self.b.ins().smin(large, half_infinity);

        // The last place of 0.5 is the smallest float16, so the addition does the rounding.
        let shifter = self.cast(F32X4, point_five);
        let small = self.b.ins().fadd(magnitude, shifter);
        let small = self.cast(I32X4, small);
        let small = self.b.ins().isub(small, point_five);

        let is_small = self.b.ins().icmp(IntCC::SignedLessThan, bits, normal);
        let number = self.blend(is_small, small, large);
        let is_nan = self.b.ins().icmp(IntCC::SignedGreaterThan, bits, infinity);
        let unsigned = self.blend(is_nan, half_nan, number);
        let signed_bits = self.cast(I32X4, a);
        let top = self.b.ins().ushr_imm_u(signed_bits, 16);
        let sign = self.b.ins().band(top, sign_bit);
        self.b.ins().bor(unsigned, sign)
    }
}
