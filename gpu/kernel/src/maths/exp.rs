//! Exponentials: `x = k log(2) + r` with `|r| <= log(2) / 2`, a polynomial in `r`, and `k` added to the exponent.
//!
//! Invariant: underflow to zero stays on the hot path, since masks and Gaussian tails are full of it.

use std::f64::consts;

use super::coefficients::{EXP, EXP2, EXPM1, LN_2};
use super::exact::scale_far;
use super::float::{Float, Whole, horner, outlined, two_to, unless};
use super::twofold::Twofold;
use crate::ir::{Approx, Ty, Val};

/// `x = k log(2) + head + tail`, where `head` is exact and `r` is `head + tail` rounded.
pub struct Reduced<'b> {
    pub k: Whole<'b>,
    pub r: Val<'b>,
    pub head: Val<'b>,
    pub tail: Val<'b>,
}

pub fn reduce(x: Val<'_>) -> Reduced<'_> {
    let [hi, lo] = LN_2.parts(x);
    let k = Whole::nearest_product(x, consts::LOG2_E);
    let head = k.value.fma(-hi, x);
    Reduced { k, r: k.value.fma(-lo, head), head, tail: k.value * -lo }
}

/// Below this magnitude, `exp` is a normal number.
pub fn normal_limit(x: Val<'_>) -> f64 {
    x.pick(87.0, 708.0)
}

/// Whether `exp` rounds to zero.
pub fn vanishes(x: Val<'_>) -> Val<'_> {
    x.lt(x.pick(-104.0, -746.0))
}

pub fn exp(x: Val<'_>) -> Val<'_> {
    if x.may_approximate() {
        return (x * consts::LOG2_E).approx(Approx::Exp2);
    }
    let hot = vanishes(x).select(x.lit(0.0), moderate_exp(x));
    let cold = !(x.abs().lt(normal_limit(x)) | vanishes(x));
    unless(cold, hot, "exp_edge", [x], |[x]| exp_times(x, x.lit(1.0)))
}

/// `exp` within [`normal_limit`].
pub fn moderate_exp(x: Val<'_>) -> Val<'_> {
    let Reduced { k, r, .. } = reduce(x);
    k.scale(EXP.at(r).fma(r, 1.0).fma(r, 1.0))
}

pub fn exp2(x: Val<'_>) -> Val<'_> {
    fn split(x: Val<'_>) -> (Whole<'_>, Val<'_>) {
        let k = Whole::nearest(x);
        let r = x - k.value;
        (k, EXP2.at(r).fma(r, 1.0))
    }

    if x.may_approximate() {
        return x.approx(Approx::Exp2);
    }
    let (k, significand) = split(x);
    let zero = x.lt(-x.bias() - x.fraction_bits());
    let cold = !(x.abs().lt(x.bias() - 2) | zero);
    unless(cold, zero.select(x.lit(0.0), k.scale(significand)), "exp2_edge", [x], |[x]| {
        let (k, significand) = split(x.at_least(-2000.0).at_most(2000.0));
        scale_far(significand, k.value.to(Ty::I32))
    })
}

pub fn expm1(x: Val<'_>) -> Val<'_> {
    let hot = expm1_parts(x.at_least(-40.0)).rounded().copysign(x);
    unless(x.gt(normal_limit(x)), hot, "expm1_edge", [x], |[x]| exp_times(x, x.lit(1.0)))
}

/// `expm1(x)` as a larger and a smaller part, within [`normal_limit`].
pub fn expm1_parts(x: Val<'_>) -> Twofold<'_> {
    let Reduced { k, r, head, tail } = reduce(x);
    let scale = k.scale(x.lit(1.0));
    Twofold { hi: scale.fma(head, scale - 1.0), lo: scale * (r * r).fma(EXPM1.at(r), tail) }
}

/// `exp(x)` as `k` and a significand for it to scale, which is off by little more than its one last rounding.
pub fn exp_finely(x: Twofold<'_>) -> (Whole<'_>, Val<'_>) {
    let Reduced { k, head, tail, .. } = reduce(x.hi);
    let Twofold { hi: r, lo: r_rest } = Twofold::sum(head, tail + x.lo);
    let (square, terms) = (Twofold::product(r, r), EXPM1.terms(r));
    let (linear, quadratic) = (Twofold::ordered_sum(r.lit(1.0), r), square * terms[0]);
    let sum = Twofold::ordered_sum(linear.hi, quadratic.hi).nudged(r_rest.fma(linear.hi, linear.lo + quadratic.lo));
    (k, sum.hi + (square.hi * r).fma(horner(r, terms[1..].iter().copied()), sum.lo))
}

/// `exp(x) * factor` for any `x`, with no overflow or underflow on the way. For cold paths.
pub fn exp_times<'b>(x: Val<'b>, factor: Val<'b>) -> Val<'b> {
    exp_twofold_times(x.into(), factor)
}

pub fn exp_twofold_times<'b>(x: Twofold<'b>, factor: Val<'b>) -> Val<'b> {
    outlined("exp_times", [x.hi, x.lo, factor], |[hi, lo, factor]| {
        let limit = hi.pick(200.0, 1500.0);
        let x = Twofold { hi: hi.at_least(-limit).at_most(limit), lo: hi.abs().lt(limit).select(lo, 0.0) };
        let (k, significand) = exp_finely(x);
        let (k, tiny) = (k.value.to(Ty::I32), factor.abs().lt(two_to(-64)));
        scale_far(significand * tiny.select(factor * two_to(64), factor), tiny.select(k - 64, k))
    })
}
