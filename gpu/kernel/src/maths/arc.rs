//! The inverse circular functions: an odd polynomial on `[-1/2, 1/2]`, plus a multiple of `pi/4`.
//!
//! Invariant: where the angle is a multiple of `pi/4`, the polynomial's argument is zero, so the result is the nearest.

use super::coefficients::{ASIN, ATAN, HALF_PI};
use super::float::{Float, INF, NAN, two_to, unless};
use crate::ir::Val;

/// `asin(s)` as `s + tail`, where `s` is `|x|`, or past 1/2 the sine of half of `acos|x|`.
struct Arcsine<'b> {
    folded: Val<'b>,
    s: Val<'b>,
    tail: Val<'b>,
}

fn arcsine(x: Val<'_>) -> Arcsine<'_> {
    let a = x.abs();
    let (folded, half_rest) = (a.gt(0.5), a.fma(-0.5, 0.5));
    let (s, z) = (folded.select(half_rest.sqrt(), a), folded.select(half_rest, a * a));
    Arcsine { folded, s, tail: s * z * ASIN.at(z) }
}

pub fn asin(x: Val<'_>) -> Val<'_> {
    let (Arcsine { folded, s, tail }, [hi, lo]) = (arcsine(x), HALF_PI.parts(x));
    folded.select(s.fma(-2.0, hi) + tail.fma(-2.0, lo), s + tail).copysign(x)
}

pub fn acos(x: Val<'_>) -> Val<'_> {
    let (Arcsine { folded, s, tail }, [hi, lo]) = (arcsine(x), HALF_PI.parts(x));
    let right_angles = folded.select(x.lt(0.0).select(x.lit(2.0), 0.0), 1.0);
    let factor = folded.select(x.lit(2.0), -1.0).times_sign_of(x);
    right_angles.fma(hi, s.fma(factor, tail.fma(factor, right_angles * lo)))
}

pub fn atan(x: Val<'_>) -> Val<'_> {
    let (right_angles, rest) = first_quadrant(x.abs(), x.lit(1.0));
    add_right_angles(right_angles, rest).copysign(x)
}

/// The angle of the point `(x, y)`.
pub fn atan2<'b>(y: Val<'b>, x: Val<'b>) -> Val<'b> {
    let cold = (x.abs() + y.abs()).is_outside(x.min_normal(), INF);
    unless(cold, moderate_atan2(y, x), "atan2_edge", [y, x], |[y, x]| {
        let infinite = x.is_infinite() | y.is_infinite();
        let scale = (x.abs() + y.abs()).lt(1.0).select(x.lit(two_to(64)), 0.25);
        let [rise, run] = [y, x].map(|side| infinite.select(side.is_infinite().to(x.ty()), side * scale));
        let run = (x.eq(0.0) & y.eq(0.0)).select(x.lit(1.0), run);
        (x.is_nan() | y.is_nan()).select(x.lit(NAN), moderate_atan2(rise.copysign(y), run.copysign(x)))
    })
}

fn moderate_atan2<'b>(y: Val<'b>, x: Val<'b>) -> Val<'b> {
    let (right_angles, rest) = first_quadrant(y.abs(), x.abs());
    add_right_angles(x.is_negative().select(2.0 - right_angles, right_angles), rest.times_sign_of(x)).copysign(y)
}

/// `atan(rise / run)` as 0, 1/2 or 1 right angles and the rest, with one division.
fn first_quadrant<'b>(rise: Val<'b>, run: Val<'b>) -> (Val<'b>, Val<'b>) {
    let (shallow, steep) = ((rise + rise).le(run), rise.gt(run + run));
    let above = shallow.select(rise, steep.select(-run, rise - run));
    let below = shallow.select(run, steep.select(rise, rise + run));
    let t = above / below;
    let z = t * t;
    (shallow.select(t.lit(0.0), steep.select(t.lit(1.0), 0.5)), (t * z).fma(ATAN.at(z), t))
}

fn add_right_angles<'b>(count: Val<'b>, rest: Val<'b>) -> Val<'b> {
    let [hi, lo] = HALF_PI.parts(rest);
    count.fma(hi, count.fma(lo, rest))
}
