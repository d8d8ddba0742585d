//! Complex exponentials and logarithms, and the circular and hyperbolic functions.
//!
//! Invariant: a part overflows only if its true value does, and a real argument's zero imaginary part stays zero.

use std::f64::consts;

use super::arithmetic::norm;
use super::{Complex, sign_source};
use crate::ir::Val;
use crate::maths::exp::{exp_times, normal_limit};
use crate::maths::float::{Float, INF, unless};
use crate::maths::power::{is_unsafe_square, rescaling};
use crate::maths::twofold::Twofold;
use crate::maths::{self as real, sin_cos};

/// Whether `exp(|re|)` may overflow, or a part is not finite.
fn is_extreme(z: Complex<'_>) -> Val<'_> {
    !(z.re.abs().lt(normal_limit(z.re)) & z.im.is_finite())
}

/// `cos(angle) + i sin(angle)`.
fn cis(angle: Val<'_>) -> Complex<'_> {
    let (sin, cos) = sin_cos(angle);
    Complex::new(cos, sin)
}

/// `scale * exp(z)` for any `z`. For cold paths.
fn extreme_exp(z: Complex<'_>, scale: f64) -> Complex<'_> {
    let Complex { re: x, im: y } = z;
    let unit = cis(y);
    // Halving a subnormal sine would round it, so the scale goes on last where there is room.
    let [re, im] = [unit.re, unit.im].map(|part| {
        let tiny = part.abs().lt(2.0 * part.min_normal());
        exp_times(x, tiny.select(part, part * scale)) * tiny.select(x.lit(scale), 1.0)
    });
    let lost_angle = !y.is_finite();
    Complex::new((x.eq(INF) & lost_angle).select(x, re), y.eq(0.0).select(y, im))
        .or(x.eq(-INF) & lost_angle, Complex::new(x.lit(0.0), x.lit(0.0).copysign(sign_source(y))))
}

pub fn exp(z: Complex<'_>) -> Complex<'_> {
    let cold = !(z.re.lt(normal_limit(z.re)) & z.im.is_finite());
    cis(z.im).scaled(real::exp(z.re)).or_call(cold, "cexp_edge", [z], |[z]| extreme_exp(z, 1.0))
}

pub fn exp2(z: Complex<'_>) -> Complex<'_> {
    exp(z.scaled(consts::LN_2))
}

pub fn expm1(z: Complex<'_>) -> Complex<'_> {
    let (unit, half_sin) = (cis(z.im), real::sin(z.im * 0.5));
    Complex::new(real::expm1(z.re).fma(unit.re, half_sin * half_sin * -2.0), real::exp(z.re) * unit.im)
}

pub fn log(z: Complex<'_>) -> Complex<'_> {
    Complex::new(log_abs(z), real::atan2(z.im, z.re))
}

/// `log|z|`, from a twofold `|z|^2` so that it stays accurate near the unit circle.
pub(super) fn log_abs(z: Complex<'_>) -> Val<'_> {
    let square = (Twofold::product(z.re, z.re) + Twofold::product(z.im, z.im)).normalised();
    let hot = (real::log(square.hi) + square.lo / square.hi) * 0.5;
    unless(is_unsafe_square(norm(z)), hot, "log_abs_edge", [z.re, z.im], |[re, im]| {
        let z = Complex::new(re, im);
        let scale = rescaling(norm(z));
        let finite = real::log(norm(z.scaled(scale))).fma(0.5, -real::log(scale));
        (re.is_infinite() | im.is_infinite()).select(re.lit(INF), finite)
    })
}

pub fn log2(z: Complex<'_>) -> Complex<'_> {
    log(z).scaled(consts::LOG2_E)
}

pub fn log10(z: Complex<'_>) -> Complex<'_> {
    log(z).scaled(consts::LOG10_E)
}

pub fn log1p(z: Complex<'_>) -> Complex<'_> {
    let Complex { re: x, im: y } = z;
    let shifted = log(Complex::new(x + 1.0, y));
    let near_zero = real::log1p(y.fma(y, x.fma(x, x + x))) * 0.5;
    Complex::new(z.is_within(0.5).select(near_zero, shifted.re), shifted.im)
}

pub fn sinh(z: Complex<'_>) -> Complex<'_> {
    let unit = cis(z.im);
    let hot = Complex::new(real::sinh(z.re) * unit.re, real::cosh(z.re) * unit.im);
    hot.or_call(is_extreme(z), "csinh_edge", [z], |[z]| {
        let half = extreme_exp(Complex::new(z.re.abs(), z.im), 0.5);
        Complex::new(z.re.eq(0.0).select(z.re, half.re.times_sign_of(z.re)), half.im)
    })
}

pub fn cosh(z: Complex<'_>) -> Complex<'_> {
    let unit = cis(z.im);
    let hot = Complex::new(real::cosh(z.re) * unit.re, real::sinh(z.re) * unit.im);
    hot.or_call(is_extreme(z), "ccosh_edge", [z], |[z]| {
        let half = extreme_exp(Complex::new(z.re.abs(), z.im), 0.5);
        Complex::new(half.re, z.re.eq(0.0).select(z.re, half.im.times_sign_of(sign_source(z.re))))
    })
}

/// Kahan's formula, in which nothing cancels.
pub fn tanh(z: Complex<'_>) -> Complex<'_> {
    let (tan, sinh) = (real::tan(z.im), real::sinh(z.re));
    let stretched = tan.fma(tan, 1.0) * sinh;
    let below = stretched.fma(sinh, 1.0);
    let hot = Complex::new(stretched * real::cosh(z.re) / below, tan / below);
    let cold = !(z.re.abs().lt(z.re.pick(10.0, 20.0)) & z.im.is_finite());
    hot.or_call(cold, "ctanh_edge", [z], |[z]| {
        let Complex { re: x, im: y } = z;
        let (unit, sign) = (cis(y), x.lit(1.0).copysign(x));
        let im = exp_times(x.abs() * -2.0, unit.re * unit.im * 4.0);
        Complex::new(im.is_nan().select(x.eq(0.0).select(x, im), sign), y.eq(0.0).select(y, im))
            .or(x.is_infinite() & !y.is_finite(), Complex::new(sign, x.lit(0.0).copysign(sign_source(y))))
    })
}

pub fn sin(z: Complex<'_>) -> Complex<'_> {
    sinh(z.swapped()).swapped()
}

pub fn cos(z: Complex<'_>) -> Complex<'_> {
    cosh(Complex::new(-z.im, z.re))
}

pub fn tan(z: Complex<'_>) -> Complex<'_> {
    tanh(z.swapped()).swapped()
}
