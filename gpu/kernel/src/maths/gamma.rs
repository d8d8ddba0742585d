//! The gamma function, its logarithm and its logarithmic derivative, with SciPy's values at the poles.
//!
//! Invariant: a factorial that is a float comes out exactly. Negative arguments are reflected, on a cold path.

use std::f64::consts;

use super::coefficients::{
    DIGAMMA_FAR, DIGAMMA_NEAR_ROOT, DIGAMMA_ROOT, GAMMALN_NEAR_1, GAMMALN_NEAR_2, LN_PI, LN_SQRT_TAU, STIRLING,
};
use super::exp::{exp_finely, exp_twofold_times, normal_limit};
use super::float::{Float, INF, NAN, two_to, unless};
use super::log::{Split, log};
use super::trig::sin_cos_turns;
use super::twofold::Twofold;
use crate::ir::Val;

/// Below this, `gamma(x)` is `1 / x`.
fn tiny(x: Val<'_>) -> f64 {
    two_to(x.pick(-30, -60))
}

/// Above this, `gammaln(x)` is `x (log(x) - 1)`.
fn huge(x: Val<'_>) -> f64 {
    two_to(x.pick(40, 70))
}

pub fn gamma(x: Val<'_>) -> Val<'_> {
    let exponent = log_gamma(x);
    let (k, significand) = exp_finely(exponent);
    let cold = x.is_outside(tiny(x), huge(x)) | exponent.hi.gt(normal_limit(x));
    unless(cold, k.scale(significand), "gamma_edge", [x], |[x]| {
        let sign = x.lt(0.0).select(x.lit(1.0).copysign(sin_cos_pi(x).0), 1.0);
        let ordinary = x.gt(huge(x)).select(x.lit(INF), exp_twofold_times(log_abs_gamma(x), sign));
        x.abs().lt(tiny(x)).select(1.0 / x, is_pole(x).select(x.lit(NAN), ordinary))
    })
}

/// `log|gamma(x)|`.
pub fn gammaln(x: Val<'_>) -> Val<'_> {
    let mut hot = log_gamma(x).rounded();
    for (root, series) in [(1.0, &GAMMALN_NEAR_1), (2.0, &GAMMALN_NEAR_2)] {
        let t = x - root;
        // Adding 0.0 makes the value at the root +0.0.
        hot = t.abs().lt(0.125).select(t.fma(series.at(t), 0.0), hot);
    }
    unless(x.is_outside(tiny(x), huge(x)), hot, "gammaln_edge", [x], |[x]| {
        let log_x = log(x.abs());
        let ordinary = x.gt(0.0).select(x.fma(log_x, -x), log_abs_gamma(x).rounded());
        let finite = is_pole(x).select(x.lit(INF), x.abs().lt(tiny(x)).select(-log_x, ordinary));
        x.is_finite().select(finite, x)
    })
}

pub fn digamma(x: Val<'_>) -> Val<'_> {
    unless(x.is_outside(x.min_normal(), INF), positive_digamma(x), "digamma_edge", [x], |[x]| {
        let (sin, cos) = sin_cos_pi(x);
        let reflected = is_pole(x).select(x.lit(NAN), (cos / sin).fma(-consts::PI, positive_digamma(1.0 - x)));
        x.abs().lt(tiny(x)).select(-1.0 / x, x.lt(0.0).select(reflected, x))
    })
}

fn positive_digamma(x: Val<'_>) -> Val<'_> {
    let ([root, root_rest], reciprocal, below_one) = (DIGAMMA_ROOT.parts(x), 1.0 / x, x.lt(1.0));
    let t = (x - below_one.select(root - 1.0, root)) - root_rest;
    let near = t.fma(DIGAMMA_NEAR_ROOT.at(t), below_one.select(-reciprocal, 0.0));
    x.lt(2.0).select(near, reciprocal.fma(DIGAMMA_FAR.at(reciprocal), Split::normal(x).natural()))
}

fn is_pole(x: Val<'_>) -> Val<'_> {
    x.le(0.0) & x.rint().eq(x)
}

fn sin_cos_pi(x: Val<'_>) -> (Val<'_>, Val<'_>) {
    let turns = x * 0.5;
    sin_cos_turns(turns - turns.rint())
}

/// Of a positive normal number.
fn twofold_log(x: Twofold<'_>) -> Twofold<'_> {
    Split::normal(x.hi).natural_finely().nudged(x.lo / x.hi)
}

/// `log(gamma(x))` between [`tiny`] and [`huge`]: Stirling's series, at `x + 8` if `x` is below 8.
fn log_gamma(x: Val<'_>) -> Twofold<'_> {
    let plus = |value, n: f64| value + Twofold::from(x.lit(n));
    let shifted = x.lt(8.0);
    let y = Twofold::sum(x, shifted.select(x.lit(8.0), 0.0));
    let reciprocal = 1.0 / y.hi;
    let constant = Twofold::constant(&LN_SQRT_TAU, x);
    let series = Twofold::ordered_sum(constant.hi, reciprocal * STIRLING.at(reciprocal * reciprocal));
    let stirling = plus(y, -0.5) * twofold_log(y).normalised() + -y + series.nudged(constant.lo);

    // x (x + 1) ... (x + 7), with the factors paired from the two ends.
    let ends = Twofold::sum(x, x.lit(7.0)) * x;
    let rising = ends * plus(ends, 6.0) * plus(ends, 10.0) * plus(ends, 12.0);
    Twofold::select(shifted, stirling + -twofold_log(rising), stirling).normalised()
}

/// [`log_gamma`] for either sign: `gamma(x) gamma(-x) = -pi / (x sin(pi x))`.
fn log_abs_gamma(x: Val<'_>) -> Twofold<'_> {
    let positive = log_gamma(x.abs());
    let below = twofold_log(Twofold::product(x.abs(), sin_cos_pi(x).0.abs()));
    Twofold::select(x.lt(0.0), (Twofold::constant(&LN_PI, x) + -below + -positive).normalised(), positive)
}
