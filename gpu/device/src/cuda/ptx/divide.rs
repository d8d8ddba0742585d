//! Integer division. A card has no instruction for it, and the driver takes no short cut even for a constant divisor.

use frit_kernel::{Binary, Compare, Ty};

use super::emitter::{Emitter, Operand, emit, int, type_name};

impl Emitter<'_> {
    /// `op` is `Div` or `Rem`.
    pub fn divide(&mut self, op: Binary, ty: Ty, a: Operand, b: Operand) -> Operand {
        let (opcode, name) = (if op == Binary::Div { "div" } else { "rem" }, type_name(ty));
        if let Operand::Immediate(divisor) = b {
            let quotient = self.quotient(ty, a, divisor.as_int());
            if op == Binary::Div {
                return quotient;
            }
            return self.compute(ty, format_args!("mad.lo.{name}"), &[quotient, int(ty, -divisor.as_int()), a]);
        }
        if ty.bits() == 32 {
            return self.compute(ty, format_args!("{opcode}.{name}"), &[a, b]);
        }
        // A 64-bit division is a long subroutine, so operands that fit in 32 bits, as most do, go around it.
        let either = self.binary(Binary::Or, ty, a, b);
        let is_long = self.compare(Compare::Gt, Ty::U64, either, int(Ty::U64, u32::MAX));
        let words = [a, b].map(|operand| self.convert(operand, ty, Ty::U32));
        let short = self.compute(Ty::U32, format_args!("{opcode}.u32"), &words);
        let result = self.convert(short, Ty::U32, ty);
        self.cold_path(is_long, |emitter| emit!(emitter, "{opcode}.{name} {result}, {a}, {b}"));
        result
    }

    /// Multiplies by a scaled reciprocal that is rounded up, after Granlund and Montgomery.
    fn quotient(&mut self, ty: Ty, a: Operand, divisor: i128) -> Operand {
        let (magnitude, bits) = (divisor.unsigned_abs(), ty.bits());
        if magnitude <= 1 {
            return self.binary(Binary::Mul, ty, a, int(ty, divisor));
        }
        let mut run = |op, a, b| self.binary(op, ty, a, b);
        let (shift, count) = ((magnitude - 1).ilog2(), |count: u32| int(Ty::U32, count));
        // It has `bits` bits, the highest of them set.
        let reciprocal = (1 << (bits + shift)) / magnitude + 1;
        if ty.is_signed() {
            // As a signed factor the reciprocal is too small by 2^bits, which adding `a` makes good.
            let high = run(Binary::MulHigh, a, int(ty, reciprocal as i128));
            let scaled = run(Binary::Add, high, a);
            let (floor, sign) = (run(Binary::Shr, scaled, count(shift)), run(Binary::Shr, a, count(bits - 1)));
            return if divisor > 0 { run(Binary::Sub, floor, sign) } else { run(Binary::Sub, sign, floor) };
        }
        let scaled = if reciprocal * magnitude - (1 << (bits + shift)) <= 1 << shift {
            run(Binary::MulHigh, a, int(ty, reciprocal as i128))
        } else {
            // One more bit is needed. The top one is left out of the factor, and comes back as `(a + high) / 2`.
            let factor = (((2 << shift) - magnitude) << bits) / magnitude + 1;
            let high = run(Binary::MulHigh, a, int(ty, factor as i128));
            let gap = run(Binary::Sub, a, high);
            let half = run(Binary::Shr, gap, count(1));
            run(Binary::Add, high, half)
        };
        run(Binary::Shr, scaled, count(shift))
    }
}
