//! Logarithms: `x = 2^k (1 + f)` with `1 + f` within a factor of `sqrt(2)` of 1, and a polynomial in `f`.
//!
//! Invariant: `k` and `f` are exact, and `k` is added last, so whole results come out whole.

use std::f64::consts;

use super::coefficients::{LN_2, LOG_RATIO, LOG1P, LOG2_E, LOG10_2, LOG10_E, TWO_THIRDS};
use super::exp::{exp, exp2};
use super::float::{Float, INF, NAN, Series, two_to, unless};
use super::twofold::Twofold;
use crate::ir::{Approx, Val};

/// `2^k (1 + f)`.
#[derive(Clone, Copy)]
pub struct Split<'b> {
    pub k: Val<'b>,
    pub f: Val<'b>,
}

/// About `sqrt(1/2)`, and short enough that the low word of an `F64` takes no part in the split.
const LEAST_SIGNIFICAND: f64 = 181.0 / 256.0;

impl<'b> Split<'b> {
    /// Of a positive normal number.
    pub fn normal(x: Val<'b>) -> Split<'b> {
        let field = Split::exponent_field(x);
        let shifter = x.lit(two_to(x.fraction_bits()));
        let k = x.with_bits((field >> x.fraction_bits()) | shifter.bits()) - (shifter + x.bias());
        Split { k, f: x.with_bits(x.bits() - field + x.lit(1.0).bits()) - 1.0 }
    }

    /// Of a positive finite number.
    pub fn finite(x: Val<'b>) -> Split<'b> {
        let subnormal = x.lt(x.min_normal());
        let Split { k, f } = Split::normal(subnormal.select(x * two_to(64), x));
        Split { k: subnormal.select(k - 64.0, k), f }
    }

    /// The bits of `2^k`.
    fn exponent_field(x: Val<'b>) -> Val<'b> {
        (x.bits() + (x.lit(1.0).bits() - x.lit(LEAST_SIGNIFICAND).bits())) & x.lit(INF).bits()
    }

    pub fn natural(self) -> Val<'b> {
        let (Split { k, f }, [hi, lo]) = (self, LN_2.parts(self.f));
        k.fma(hi, f + (f * LOG1P.at(f)).fma(f, k * lo))
    }

    fn binary(self) -> Val<'b> {
        self.k + self.significand_in_base(&LOG2_E)
    }

    fn decimal(self) -> Val<'b> {
        let [hi, lo] = LOG10_2.parts(self.f);
        self.k.fma(hi, self.k.fma(lo, self.significand_in_base(&LOG10_E)))
    }

    fn significand_in_base(self, log_of_e: &Series) -> Val<'b> {
        let (f, [hi, lo]) = (self.f, log_of_e.parts(self.f));
        f.fma(hi, f * (f * LOG1P.at(f)).fma(hi, lo))
    }

    /// The natural logarithm with a dozen bits to spare, as `2 atanh(f / (2 + f))`.
    pub fn natural_finely(self) -> Twofold<'b> {
        let Split { k, f } = self;
        let s = Twofold::from(f) / Twofold::ordered_sum(f.lit(2.0), f);
        let square = s * s;
        let factor = Twofold::constant(&TWO_THIRDS, f);
        let factor = Twofold::ordered_sum(factor.hi, square.hi * LOG_RATIO.at(square.hi)).nudged(factor.lo);
        let cubic = square * s * factor;
        let significand = Twofold::ordered_sum(s.hi * 2.0, cubic.hi).nudged(s.lo.fma(2.0, cubic.lo));
        let whole = Twofold::constant(&LN_2, f) * k;
        Twofold::ordered_sum(whole.hi, significand.hi).nudged(whole.lo + significand.lo)
    }
}

fn logarithm<'b>(x: Val<'b>, name: &str, log_of_two: f64, finish: for<'f> fn(Split<'f>) -> Val<'f>) -> Val<'b> {
    if x.may_approximate() {
        return x.approx(Approx::Log2) * log_of_two;
    }
    unless(x.is_outside(x.min_normal(), INF), finish(Split::normal(x)), name, [x], |[x]| {
        let special = x.eq(0.0).select(x.lit(-INF), x.gt(0.0).select(x, NAN));
        (x.gt(0.0) & x.lt(INF)).select(finish(Split::finite(x)), special)
    })
}

pub fn log(x: Val<'_>) -> Val<'_> {
    logarithm(x, "log_edge", consts::LN_2, |split| split.natural())
}

pub fn log2(x: Val<'_>) -> Val<'_> {
    logarithm(x, "log2_edge", 1.0, |split| split.binary())
}

pub fn log10(x: Val<'_>) -> Val<'_> {
    logarithm(x, "log10_edge", consts::LOG10_2, |split| split.decimal())
}

pub fn log1p(x: Val<'_>) -> Val<'_> {
    let cold = (x + 1.0).is_outside(x.min_normal(), two_to(100));
    unless(cold, log1p_moderate(x).copysign(x), "log1p_edge", [x], |[x]| log(x + 1.0))
}

/// `log1p` for `-1 < x < 2^100`, but for the sign of zero.
pub fn log1p_moderate(x: Val<'_>) -> Val<'_> {
    // The rounded sum only picks `k`; `f` comes from `x` itself.
    let sum = x + 1.0;
    let scale = x.with_bits((x.lit(1.0).bits() << 1) - Split::exponent_field(sum));
    Split { k: Split::normal(sum).k, f: x.fma(scale, scale - 1.0) }.natural()
}

/// `log(exp(x) + exp(y))`.
pub fn logaddexp<'b>(x: Val<'b>, y: Val<'b>) -> Val<'b> {
    let excess = log1p_moderate(exp(-(x - y).abs()));
    x.eq(y).select(x + consts::LN_2, x.gt(y).select(x, y) + excess)
}

/// `log2(exp2(x) + exp2(y))`.
pub fn logaddexp2<'b>(x: Val<'b>, y: Val<'b>) -> Val<'b> {
    let excess = log1p_moderate(exp2(-(x - y).abs()));
    x.eq(y).select(x + 1.0, excess.fma(consts::LOG2_E, x.gt(y).select(x, y)))
}
