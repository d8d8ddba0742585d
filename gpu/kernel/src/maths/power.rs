//! Powers and roots: `pow`, `cbrt` and `hypot`.
//!
//! Invariant: where the true result of `pow` or `cbrt` is a float, that is the result.

use super::coefficients::INVERSE_CBRT;
use super::exp::{exp_finely, exp_twofold_times, normal_limit, vanishes};
use super::float::{Float, INF, NAN, Whole, two_to, unless};
use super::log::Split;
use super::twofold::Twofold;
use crate::ir::{Approx, Val};

/// `exp(y log|x|)` with a twofold exponent. Negative bases stay on the hot path.
pub fn pow<'b>(x: Val<'b>, y: Val<'b>) -> Val<'b> {
    let base = x.abs();
    let (magnitude, ordinary) = if x.may_approximate() {
        let exponent = y * base.approx(Approx::Log2);
        (exponent.approx(Approx::Exp2), exponent.is_finite())
    } else {
        let exponent = Split::normal(base).natural_finely() * y;
        let (k, significand) = exp_finely(exponent);
        let zero = vanishes(exponent.hi);
        let ordinary = !base.is_outside(x.min_normal(), INF) & (exponent.hi.abs().lt(normal_limit(x)) | zero);
        (zero.select(x.lit(0.0), k.scale(significand)), ordinary)
    };
    let magnitude = unless(!ordinary, magnitude, "pow_edge", [base, y], |[base, y]| pow_edge(base, y));

    let whole = y.rint().eq(y);
    let odd = whole & (y * 0.5).rint().ne(y * 0.5);
    (x.lt(0.0) & x.gt(-INF) & !whole).select(x.lit(NAN), odd.select(magnitude.copysign(x), magnitude))
}

fn pow_edge<'b>(base: Val<'b>, y: Val<'b>) -> Val<'b> {
    let builder = base.builder();
    let limit = (base.gt(1.0) ^ y.lt(0.0)).select(y.lit(INF), 0.0);
    let limit = (base.is_nan() | y.is_nan()).select(y.lit(NAN), limit);
    let result = builder.variable((base.eq(1.0) | y.eq(0.0)).select(y.lit(1.0), limit));
    builder.when(base.gt(0.0) & base.lt(INF) & y.is_finite(), || {
        let exponent: Twofold<'_> = Split::finite(base).natural_finely() * y;
        result.set(exp_twofold_times(exponent, y.lit(1.0)));
    });
    result.get()
}

/// `pow(x, halves / 2)` for a small odd number of halves, with no logarithm: a power of a rough reciprocal root, and
/// then a correction by its exact residual.
pub fn pow_of_root(x: Val<'_>, halves: i32) -> Val<'_> {
    // Halving the exponent's bits is right to 3.5%, and each step of Halley's method cubes the error.
    let mut root = x.with_bits(x.bits().lit(x.pick(0x5F37_5A86, 0x5FE6_EB50_C7B5_37A9_u64)) - (x.bits() >> 1));
    for _ in 0..2 {
        let residual = (-(x * root)).fma(root, 1.0);
        root = (root * residual).fma(residual.fma(0.375, 0.5), root);
    }
    let square = Twofold::product(root, root);
    let residual = (-x).fma(square.lo, (-x).fma(square.hi, 1.0));
    let (Twofold { hi, lo }, roots) = match halves {
        -1 => (root.into(), 1),
        ..0 => ((1..-halves / 2).fold(square * root, |power, _| power * square), -halves),
        _ => ((0..halves / 2).fold(Twofold::product(x, root), |power, _| power * x), 1),
    };
    // Beyond these the twofold power, or its low part, would not be normal.
    let limit = 2 * x.pick(96, 960) / halves.abs().max(2);
    let hot = hi + (hi * residual).fma(0.5 * f64::from(roots), lo);
    let exponent = x.lit(0.5 * f64::from(halves));
    unless(x.is_outside(two_to(-limit), two_to(limit)), hot, "pow", [x, exponent], |[x, y]| pow(x, y))
}

pub fn cbrt(x: Val<'_>) -> Val<'_> {
    let a = x.abs();
    let root = unless(a.is_outside(x.min_normal(), INF), normal_cbrt(a), "cbrt_edge", [a], |[a]| {
        (a.gt(0.0) & a.lt(INF)).select(normal_cbrt(a * two_to(66)) * two_to(-22), a)
    });
    root.copysign(x)
}

/// Newton's method on the reciprocal root, which needs no division; then one step on the root with an exact residual.
fn normal_cbrt(a: Val<'_>) -> Val<'_> {
    const THIRD: f64 = 1.0 / 3.0;
    let k = Whole::nearest_product(Split::normal(a).k, THIRD);
    let m = k.unscale(k.unscale(k.unscale(a)));
    let mut inverse = INVERSE_CBRT.at(m);
    for _ in 0..a.pick(1, 2) {
        let residual = (-(m * inverse)).fma(inverse * inverse, 1.0);
        inverse = (inverse * THIRD).fma(residual, inverse);
    }
    let slope = inverse * inverse;
    let root = m * slope;
    let square = Twofold::product(root, root);
    let residual = (-root).fma(square.lo, (-root).fma(square.hi, m));
    k.scale(residual.fma(slope * THIRD, root))
}

/// `sqrt(x^2 + y^2)`, with no overflow or underflow on the way.
pub fn hypot<'b>(x: Val<'b>, y: Val<'b>) -> Val<'b> {
    let square = x.fma(x, y * y);
    unless(is_unsafe_square(square), square.sqrt(), "hypot_edge", [x, y], |[x, y]| {
        let scale = rescaling(x.fma(x, y * y));
        let (a, b) = (x * scale, y * scale);
        (x.is_infinite() | y.is_infinite()).select(x.lit(INF), a.fma(a, b * b).sqrt() / scale)
    })
}

/// Whether a sum of squares is NaN, has overflowed, or may have lost bits to underflow.
pub fn is_unsafe_square(square: Val<'_>) -> Val<'_> {
    square.is_outside(two_to(square.pick(-100, -960)), INF)
}

/// The even power of two to scale numbers by, if the sum of their squares is unsafe.
pub fn rescaling(square: Val<'_>) -> Val<'_> {
    let exponent = square.pick(100, 600);
    square.lt(1.0).select(square.lit(two_to(exponent)), two_to(square.pick(-70, -exponent)))
}
