//! The inverse circular and hyperbolic functions, by the formulas of Kahan's "Branch Cuts for Complex Elementary
//! Functions".
//!
//! Invariant: no formula meets an argument large enough to overflow it; those take the asymptotic form.

use std::f64::consts;

use super::exponential::log_abs;
use super::{Complex, abs, sign_source, sqrt};
use crate::ir::Val;
use crate::maths::float::{Float, NAN, two_to};
use crate::maths::{self as real, atan2};

/// Whether 1 is lost beside `z^2`, or a part is not finite.
fn is_far(z: Complex<'_>) -> Val<'_> {
    !z.is_within(two_to(30))
}

/// `sqrt(1 - z)`, `sqrt(1 + z)` and the imaginary part of `asin(z)`.
fn roots_and_height(z: Complex<'_>) -> (Complex<'_>, Complex<'_>, Val<'_>) {
    let (minus, plus) = (sqrt(Complex::new(1.0 - z.re, -z.im)), sqrt(Complex::new(1.0 + z.re, z.im)));
    (minus, plus, real::asinh(minus.re * plus.im - minus.im * plus.re))
}

fn far_height(z: Complex<'_>) -> Val<'_> {
    (log_abs(z) + consts::LN_2).copysign(sign_source(z.im))
}

pub fn asin(z: Complex<'_>) -> Complex<'_> {
    let (minus, plus, height) = roots_and_height(z);
    let hot = Complex::new(atan2(z.re, minus.re.fma(plus.re, -(minus.im * plus.im))), height);
    hot.or_call(is_far(z), "casin_far", [z], |[z]| {
        Complex::new(z.re.eq(0.0).select(z.re, atan2(z.re, z.im.abs())), far_height(z))
    })
}

pub fn acos(z: Complex<'_>) -> Complex<'_> {
    let (minus, plus, height) = roots_and_height(z);
    Complex::new(atan2(minus.re, plus.re) * 2.0, -height).or_call(is_far(z), "cacos_far", [z], |[z]| {
        Complex::new(z.re.eq(0.0).select(z.re.lit(consts::FRAC_PI_2), atan2(z.im.abs(), z.re)), -far_height(z))
    })
}

pub fn asinh(z: Complex<'_>) -> Complex<'_> {
    asin(z.swapped()).swapped()
}

pub fn acosh(z: Complex<'_>) -> Complex<'_> {
    let angle = acos(z);
    Complex::new(angle.im.abs(), angle.re.copysign(sign_source(z.im)))
}

pub fn atanh(z: Complex<'_>) -> Complex<'_> {
    let (x, y) = (z.re.abs(), z.im);
    let gap = 1.0 - x;
    let distance = gap.fma(gap, y * y);
    let hot = Complex::new(real::log1p(x * 4.0 / distance) * 0.25, atan2(y + y, gap.fma(1.0 + x, -(y * y))) * 0.5);
    let cold = is_far(z) | distance.lt(two_to(x.pick(-100, -900)));
    let result = hot.or_call(cold, "catanh_edge", [Complex::new(x, y)], |[z]| {
        let Complex { re: x, im: y } = z;
        let at_pole = Complex::new(
            (consts::LN_2 - real::log(y.abs())) * 0.5,
            y.eq(0.0).select(y, y.lit(consts::FRAC_PI_4).copysign(y)),
        );
        let half_length = abs(z.scaled(0.5));
        let vanishes = x.eq(0.0) | half_length.is_infinite();
        let no_angle = y.is_nan() | (x.is_nan() & y.is_finite());
        let far = Complex::new(
            vanishes.select(x.lit(0.0), x * 0.25 / half_length / half_length),
            no_angle.select(y.lit(NAN), y.lit(consts::FRAC_PI_2).copysign(y)),
        );
        // So far out, the angle still differs from a right angle by the imaginary part of `1 / z`.
        let far = Complex::new(far.re, z.is_within(two_to(60)).select(far.im - y / (x * x + y * y), far.im));
        at_pole.or(is_far(z), far)
    });
    Complex::new(result.re.copysign(sign_source(z.re)), result.im)
}

pub fn atan(z: Complex<'_>) -> Complex<'_> {
    atanh(z.swapped()).swapped()
}
