//! Where Python's integers meet floats without being rounded first: comparisons, and `int / int`.

use frit_gpu::Kind;
use frit_gpu::kernel::{Builder, Ty, Unary, Val};
use frit_interp::{CompareOp, Value};

use super::ints::ir_comparison;
use crate::formula::{Interval, within};
use crate::specialise::symbols::{Int, Number};
use crate::specialise::{Specialiser, Staged, unsupported};

/// The integers that a float holds exactly.
const EXACT_IN_FLOAT: Interval = (-1 << 53, 1 << 53);

/// A quotient is found to this many bits: a float's 53, and enough more to round it once.
const QUOTIENT_BITS: u32 = 57;

impl<'b> Specialiser<'_, 'b> {
    fn wide(&self, int: &Int<'b>) -> Staged<Val<'b>> {
        if !self.state.facts.fits_64_bits(int) {
            unsupported!(self, "an int has more than 64 bits");
        }
        Ok(int.val.to(Ty::I64))
    }

    /// `None` unless one is an `int` that may be too large for the other, a `float` or a `complex`.
    pub(super) fn compare_exactly(&mut self, op: CompareOp, a: &Number<'b>, b: &Number<'b>) -> Staged<Option<Val<'b>>> {
        let ((Some(int), None, other, is_first) | (None, Some(int), other, is_first)) =
            (a.as_int(), b.as_int(), if a.ty().kind() >= Kind::Float { a } else { b }.num(), a.as_int().is_some())
        else {
            return Ok(None);
        };
        if within(self.bounds(&int), EXACT_IN_FLOAT) {
            return Ok(None);
        }
        let (int, float) = (self.wide(&int)?, other.re);
        let compare = |own: Val<'b>, other: Val<'b>| {
            if is_first { own.compare(ir_comparison(op), other) } else { other.compare(ir_comparison(op), own) }
        };
        // Rounding keeps the order, unless it makes the two equal. The float is then whole, and at most 2**63.
        let (rounded, is_beyond) = (int.to(Ty::F64), float.ge(2f64.powi(63)));
        let tie = is_beyond.select(compare(int.lit(0), int.lit(1)), compare(int, float.to(Ty::I64)));
        let holds = rounded.eq(float).select(tie, compare(rounded, float));
        Ok(Some(other.im.map_or(holds, |im| im.eq(0.0).select(holds, op == CompareOp::Ne))))
    }

    /// `a / b`, correctly rounded. The divisor is not zero.
    pub(super) fn true_quotient(&mut self, a: &Int<'b>, b: &Int<'b>) -> Staged<Val<'b>> {
        let (x, y) = (self.wide(a)?, self.wide(b)?);
        let is_large = (self.is_outside(a, EXACT_IN_FLOAT) | self.is_outside(b, EXACT_IN_FLOAT)) & x.ne(0);
        let quick = a.val.to(Ty::F64) / b.val.to(Ty::F64);
        Ok(self
            .b
            .call_if(is_large, "long_division", &[x, y], &[quick], |b, args| vec![long_division(b, args[0], args[1])])
            [0])
    }

    /// Comes before `dividend / huge` is computed in floats, with `rounded` for `huge`. Python rounds a quotient of two
    /// `int`s only once, so a hot loop leaves to the interpreter those that would be rounded twice.
    pub(super) fn require_one_rounding(&mut self, dividend: &Number<'b>, huge: &Value, rounded: f64) -> Staged<()> {
        let Some(int) = dividend.as_int().filter(|_| dividend.ty().weak && !self.is_parallel()) else { return Ok(()) };
        let is_exact = self.interp.compare(CompareOp::Eq, huge.clone(), Value::Float(rounded))?;
        if !self.interp.truth(&is_exact)? {
            unsupported!(self, "an int is divided by one that no float holds exactly");
        }
        let is_power_of_two = rounded.to_bits().trailing_zeros() >= f64::MANTISSA_DIGITS - 1;
        if is_power_of_two {
            return Ok(());
        }
        let is_rounded = self.is_outside(&int, EXACT_IN_FLOAT);
        self.interpret_if(is_rounded)
    }
}

/// Of two `I64`s that are not zero.
fn long_division<'b>(b: &'b Builder, x: Val<'b>, y: Val<'b>) -> Val<'b> {
    let [(dividend, x_shift), (divisor, y_shift)] = [x, y].map(|int| {
        let magnitude = int.abs().bitcast(Ty::U64);
        let shift = magnitude.unary(Unary::LeadingZeros) & 63;
        (magnitude << shift, shift)
    });
    let (rest, has_carry, quotient) = (b.variable(dividend), b.variable(b.bool(false)), b.variable(dividend.lit(0)));
    b.range(b.int(Ty::U32, 0), QUOTIENT_BITS, 1, |_| {
        let fits = has_carry.get() | rest.get().ge(divisor);
        let left = fits.select(rest.get() - divisor, rest.get());
        quotient.set((quotient.get() << 1) | fits.to(Ty::U64));
        has_carry.set((left >> 63).ne(0));
        rest.set(left << 1);
    });
    let inexact = (rest.get().ne(0) | has_carry.get()).to(Ty::U64);
    let scale = ((y_shift + (1023 + 1 - QUOTIENT_BITS) - x_shift) << 52).bitcast(Ty::F64);
    let size = (quotient.get() | inexact).to(Ty::I64).to(Ty::F64) * scale;
    (x ^ y).lt(0).select(-size, size)
}
