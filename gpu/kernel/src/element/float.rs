//! NumPy's rules for real floats, where they go beyond one instruction or one maths function.

use super::num::Num;
use crate::DType;
use crate::ir::{Ty, Val};
use crate::maths;

/// The floored quotient and its remainder, from the exact `fmod`, as Python and NumPy find them.
pub fn divmod<'b>(a: Val<'b>, b: Val<'b>) -> (Val<'b>, Val<'b>) {
    let truncated = maths::fmod(a, b);
    let wrong_sign = truncated.ne(0.0) & (b.lt(0.0) ^ truncated.lt(0.0));
    let remainder = truncated.eq(0.0).select(a.lit(0.0).copysign(b), wrong_sign.select(truncated + b, truncated));
    let near = (a - truncated) / b;
    let near = wrong_sign.select(near - 1.0, near);
    let whole = (near - near.floor()).gt(0.5).select(near.floor() + 1.0, near.floor());
    let quotient = near.eq(0.0).select(a.lit(0.0).copysign(a / b), whole);
    (b.eq(0.0).select(a / b, quotient), remainder)
}

/// Small whole or half exponents that are known take a few multiplications, which carry their rounding errors along.
pub fn power<'b>(base: Val<'b>, exponent: Val<'b>) -> Val<'b> {
    let known = exponent.constant().map(|known| known.as_float());
    if let Some(half) =
        known.filter(|half| half.abs().fract() == 0.5 && half.abs() < 4.0 && !base.builder().fast_math())
    {
        return maths::pow_of_root(base, (2.0 * half) as i32);
    }
    let Some(count) = known.filter(|count| count.fract() == 0.0 && (3.0..=16.0).contains(count)) else {
        return maths::pow(base, exponent);
    };
    let count = count as u32;
    let (mut high, mut low) = (base, base.lit(0.0));
    for bit in (0..count.ilog2()).rev() {
        let square = high * high;
        (high, low) = (square, (high + high).fma(low, high.fma(high, -square)));
        if count >> bit & 1 == 1 {
            let product = high * base;
            (high, low) = (product, low.fma(base, high.fma(base, -product)));
        }
    }
    (high.abs().lt(f64::INFINITY) & high.ne(0.0)).select(high + low, high)
}

/// Halves step by their own last bit, not by that of the register that holds them.
pub fn next_after<'b>(from: Num<'b>, toward: Num<'b>) -> Val<'b> {
    let (x, y) = (from.re, toward.re);
    if from.dtype.size() > 2 {
        return maths::nextafter(x, y);
    }
    let bits = from.bitcast(DType::UInt16).re;
    let stepped = (x.lt(y) ^ x.lt(0.0)).select(bits + 1, bits - 1);
    let stepped = x.eq(0.0).select(y.lt(0.0).to(Ty::U32) * 0x8000 + 1, stepped);
    let next = Num::real(DType::UInt16, stepped).bitcast(from.dtype).re;
    (x.is_nan() | y.is_nan()).select(x + y, x.eq(y).select(x, next))
}
