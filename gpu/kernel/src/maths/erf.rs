//! The error function, its complement and their inverses.
//!
//! Invariant: tails keep their relative accuracy, down to the subnormals.

use std::f64::consts;

use super::coefficients::{ERF, ERFCX, ERFINV, LOG_ERFC, NDTRI};
use super::exp::{exp_finely, exp_twofold_times, moderate_exp, normal_limit, vanishes};
use super::float::{Float, INF, NAN, Series, outlined, two_to, unless};
use super::log::{Split, log};
use super::twofold::Twofold;
use crate::ir::{Ty, Val};

pub fn erf(x: Val<'_>) -> Val<'_> {
    let a = x.abs();
    let far = 1.0 - moderate_exp(LOG_ERFC.at(a.at_most(x.pick(4.0, 6.0)) - 1.0));
    a.ge(1.0).select(far, a.fma(ERF.at(a * a), a)).copysign(x)
}

/// `exp(-x^2) erfcx(|x|)`, with the square kept exact.
pub fn erfc(x: Val<'_>) -> Val<'_> {
    let a = x.abs();
    let (exponent, scaled) = (Twofold::product(a, -a), erfcx(a));
    let ((k, significand), zero) = (exp_finely(exponent), vanishes(exponent.hi));
    let hot = zero.select(x.lit(0.0), k.scale(significand) * scaled);
    let cold = !(exponent.hi.gt(-normal_limit(x)) | zero);
    let tail =
        unless(cold, hot, "erfc_edge", [a, scaled], |[a, scaled]| exp_twofold_times(Twofold::product(a, -a), scaled));
    let near_zero = x.fma(-consts::FRAC_2_SQRT_PI, 1.0);
    a.lt(two_to(x.pick(-10, -20))).select(near_zero, x.lt(0.0).select(2.0 - tail, tail))
}

/// `exp(a^2) erfc(a)`, from 0 to where `erfc` vanishes.
fn erfcx(a: Val<'_>) -> Val<'_> {
    let shifted = Twofold::sum(a, a.lit(2.0));
    let above = ERFCX.at(a.fma(1.0 / shifted.hi, -0.5));
    (Twofold::from(above) / shifted).rounded()
}

pub fn erfinv(x: Val<'_>) -> Val<'_> {
    let (central, cold) = central_inverse(&ERFINV, x, (-x).fma(x, 1.0));
    unless(cold, central, "erfinv_tail", [x], |[x]| tail_inverse(1.0 - x.abs()).copysign(x))
}

/// The inverse of the standard normal distribution function.
pub fn ndtri(p: Val<'_>) -> Val<'_> {
    let (central, cold) = central_inverse(&NDTRI, p.fma(2.0, -1.0), (-p).fma(p, p) * 4.0);
    unless(cold, central, "ndtri_tail", [p], |[p]| {
        (tail_inverse(p.lt(0.5).select(p, 1.0 - p) * 2.0) * consts::SQRT_2).copysign(p - 0.5)
    })
}

/// A polynomial in `log(1 - x^2)`, as Giles proposed, for all but a thousandth of `[-1, 1]`; and where it fails.
fn central_inverse<'b>(series: &Series, x: Val<'b>, one_minus_square: Val<'b>) -> (Val<'b>, Val<'b>) {
    (x * series.at(Split::normal(one_minus_square).natural() + 3.0), !one_minus_square.ge(two_to(-9)))
}

/// The `y` for which `erfc(y)` is a small `q`: Newton's method on `log(erfc(y))`, from its asymptotic form.
fn tail_inverse(q: Val<'_>) -> Val<'_> {
    outlined("erfc_inverse", [q], |[q]| {
        let (builder, depth) = (q.builder(), -log(q));
        let root = builder.variable(log(depth * consts::PI).fma(-0.5, depth).sqrt());
        builder.range(builder.int(Ty::U32, 0), q.pick(2, 3), 1, |_| {
            let y = root.get();
            let scaled = erfcx(y);
            let residual = (-y).fma(y, depth) + log(scaled);
            root.set(residual.fma(scaled / consts::FRAC_2_SQRT_PI, y));
        });
        q.gt(0.0).select(root.get(), q.eq(0.0).select(q.lit(INF), NAN))
    })
}
