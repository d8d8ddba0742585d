//! The hyperbolic functions and their inverses, from the pieces of `exp` and `log1p`.
//!
//! Invariant: each works on `|x|` and sets the sign last, so it is exactly odd or even.

use std::f64::consts;

use super::coefficients::EXPM1;
use super::exp::{Reduced, exp_times, expm1_parts, normal_limit, reduce};
use super::float::{Float, INF, NAN, horner, two_to, unless};
use super::log::{log, log1p_moderate};
use super::twofold::Twofold;
use crate::ir::{Approx, Val};

pub fn sinh(x: Val<'_>) -> Val<'_> {
    half_exp_beyond_limit(x.abs(), moderate_sinh_cosh(x.abs()).0).copysign(x)
}

pub fn cosh(x: Val<'_>) -> Val<'_> {
    half_exp_beyond_limit(x.abs(), moderate_sinh_cosh(x.abs()).1)
}

/// By the addition formulas on `k log(2) + r`, which need no division.
fn moderate_sinh_cosh(a: Val<'_>) -> (Val<'_>, Val<'_>) {
    let Reduced { k, r, head, tail } = reduce(a);
    let (up, down) = (k.scale(a.lit(0.5)), k.unscale(a.lit(0.5)));
    let (sinh_k, cosh_k) = (up - down, up + down);
    let (z, terms) = (r * r, EXPM1.terms(a));
    let cosh_rest = z * horner(z, terms.iter().copied().step_by(2));
    let sinh_rest = (z * r).fma(horner(z, terms.iter().copied().skip(1).step_by(2)), tail);
    let sinh = cosh_k.fma(head, sinh_k) + cosh_k.fma(sinh_rest, sinh_k * cosh_rest);
    (sinh, up + sinh_k.fma(head, sinh_k.fma(sinh_rest, cosh_k.fma(cosh_rest, down))))
}

fn half_exp_beyond_limit<'b>(a: Val<'b>, hot: Val<'b>) -> Val<'b> {
    unless(a.gt(normal_limit(a) - 1.0), hot, "half_exp", [a], |[a]| exp_times(a, a.lit(0.5)))
}

/// `e / (e + 2)`, where `e = expm1(2|x|)`.
pub fn tanh(x: Val<'_>) -> Val<'_> {
    if x.may_approximate() {
        let far = 1.0 - 2.0 / ((x * (2.0 * consts::LOG2_E)).approx(Approx::Exp2) + 1.0);
        // Near zero that cancels, and two terms of the series are better.
        return x.abs().lt(0.06).select((x * x * x).fma(-1.0 / 3.0, x), far);
    }
    let e = expm1_parts(x.abs().at_most(x.pick(10.0, 20.0)) * 2.0).normalised();
    let finely = e / Twofold::sum(e.hi, x.lit(2.0)).nudged(e.lo);
    x.pick(e.hi / (e.hi + 2.0), finely.rounded()).copysign(x)
}

pub fn asinh(x: Val<'_>) -> Val<'_> {
    let a = x.abs();
    let hot = log1p_moderate(a.fma(a / (a.fma(a, 1.0).sqrt() + 1.0), a));
    unless(a.gt(two_to(32)), hot, "log_of_twice", [a], |[a]| log_of_twice(a)).copysign(x)
}

pub fn acosh(x: Val<'_>) -> Val<'_> {
    let t = x - 1.0;
    let hot = log1p_moderate(t + t.fma(t, t + t).sqrt());
    x.lt(1.0).select(x.lit(NAN), unless(x.gt(two_to(32)), hot, "log_of_twice", [x], |[x]| log_of_twice(x)))
}

fn log_of_twice(a: Val<'_>) -> Val<'_> {
    log(a) + consts::LN_2
}

pub fn atanh(x: Val<'_>) -> Val<'_> {
    let a = x.abs();
    let twice = a + a;
    let inside = log1p_moderate(twice.fma(a / (1.0 - a), twice)) * 0.5;
    a.lt(1.0).select(inside, a.eq(1.0).select(x.lit(INF), NAN)).copysign(x)
}
