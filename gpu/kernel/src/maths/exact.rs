//! Functions with one right answer: `ldexp`, `nextafter` and `fmod`.
//!
//! Invariant: each gives the bits that C's does.

use super::float::{Float, INF, NAN, two_to, unless};
use crate::ir::{Ty, Unary, Val};

/// `x * 2^n`, rounded once, for an `I32` `n`.
pub fn ldexp<'b>(x: Val<'b>, n: Val<'b>) -> Val<'b> {
    let beyond = (n + (x.bias() - 1)).to(Ty::U32).ge(2 * x.bias());
    unless(beyond, x * power_of_two(x, n), "ldexp_far", [x, n], |[x, n]| scale_far(x, n))
}

/// `ldexp` for any `n`, in three products.
pub fn scale_far<'b>(mut x: Val<'b>, mut n: Val<'b>) -> Val<'b> {
    let (least, most) = (1 - x.bias(), x.bias());
    for _ in 0..2 {
        // A step down leaves a whole significand's worth to go: if it rounds, the result is zero anyway.
        let step = n.gt(most).select(n.lit(most), n.lt(least).select(n.lit(least + x.fraction_bits() + 1), 0));
        (x, n) = (x * power_of_two(x, step), n - step);
    }
    x * power_of_two(x, n.max(least).min(most))
}

/// A normal power of two that brings `size` near 1, and the `I64` exponent that takes it back. `size` is not negative.
pub fn binary_scale(size: Val<'_>) -> (Val<'_>, Val<'_>) {
    let (least, most) = (size.lit(size.min_normal()), size.lit(1.0 / size.min_normal()));
    let within = size.lt(most).select(size.gt(least).select(size, least), most);
    let field = within.bits() & size.lit(INF).bits();
    let scale = size.with_bits((size.lit(1.0).bits() << 1) - field);
    (scale, (field >> size.fraction_bits()).to(Ty::I64) - size.bias())
}

fn power_of_two<'b>(like: Val<'b>, n: Val<'b>) -> Val<'b> {
    like.with_bits((n + like.bias()).to(Ty::U32).to(like.ty().unsigned()) << like.fraction_bits())
}

/// `floor(log2(x))` as an `I32`, for a positive and finite `x`.
fn exponent(x: Val<'_>) -> Val<'_> {
    let subnormal = x.lt(x.min_normal());
    let field = (subnormal.select(x * two_to(64), x).bits() >> x.fraction_bits()).to(Ty::I32);
    field - subnormal.select(field.lit(x.bias() + 64), x.bias())
}

/// The float next to `x` in the direction of `y`.
pub fn nextafter<'b>(x: Val<'b>, y: Val<'b>) -> Val<'b> {
    let outwards = x.lt(y) ^ x.lt(0.0);
    let stepped = x.eq(0.0).select(y.sign_bit() | 1, outwards.select(x.bits() + 1, x.bits() - 1));
    (x.lt(y) | x.gt(y)).select(x.with_bits(stepped), x.eq(y).select(y, NAN))
}

/// The exact remainder of `x / y`, with the sign of `x`.
pub fn fmod<'b>(x: Val<'b>, y: Val<'b>) -> Val<'b> {
    let (a, b) = (x.abs(), y.abs());
    let quick = (a / b).lt(two_to(quotient_bits(x))) & y.is_finite();
    unless(!quick, short_remainder(a, b), "fmod_long", [a, b], |[a, b]| long_remainder(a, b)).copysign(x)
}

/// A quotient this long is off by at most one, even from an approximate division.
fn quotient_bits(x: Val<'_>) -> i32 {
    x.fraction_bits() - 2
}

fn short_remainder<'b>(a: Val<'b>, b: Val<'b>) -> Val<'b> {
    let rest = (-(a / b).unary(Unary::Trunc)).fma(b, a);
    // A correctly rounded quotient can only be too large.
    let rest = if a.may_approximate() { rest.ge(b).select(rest - b, rest) } else { rest };
    rest.lt(0.0).select(rest + b, rest)
}

/// Long division, with nearly a whole significand for a digit.
fn long_remainder<'b>(a: Val<'b>, b: Val<'b>) -> Val<'b> {
    let builder = a.builder();
    let rest = builder.variable((a.is_finite() & b.gt(0.0)).select(a, NAN));
    builder.repeat(|done| {
        let a = rest.get();
        builder.leave_if(!a.ge(b), done);
        let shift = (exponent(a) - exponent(b) - (quotient_bits(a) - 1)).max(0);
        rest.set(short_remainder(a, scale_far(b, shift)));
    });
    rest.get()
}
