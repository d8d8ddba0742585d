//! Sine, cosine and tangent: `x = k pi/2 + r` with `|r| <= pi/4`, and a polynomial each for `sin(r)` and `cos(r)`.
//!
//! Invariant: `r` keeps its relative accuracy for every finite `x`, however near a multiple of `pi/2`.

use std::f64::consts;

use super::coefficients::{COS, HALF_PI, HALF_PI_BELOW, SIN, TWO_OVER_PI};
use super::float::{Float, NAN, Whole, two_to, unless};
use super::twofold::Twofold;
use crate::ir::{Approx, Ty, Val};

/// `quadrant * pi/2 + r - excess`, where `excess` is what rounding added to `r`.
#[derive(Clone, Copy)]
struct Angle<'b> {
    /// An unsigned integer as wide as `r`, of which two bits count.
    quadrant: Val<'b>,
    r: Val<'b>,
    excess: Val<'b>,
}

pub fn sin(x: Val<'_>) -> Val<'_> {
    if x.may_approximate() {
        return x.approx(Approx::Sin);
    }
    unless(is_far(x), Angle::near(x).sin(), "sin_far", [x], |[x]| Angle::far(x).sin().to(x.ty()))
}

pub fn cos(x: Val<'_>) -> Val<'_> {
    if x.may_approximate() {
        return x.approx(Approx::Cos);
    }
    unless(is_far(x), Angle::near(x).cos(), "cos_far", [x], |[x]| Angle::far(x).cos().to(x.ty()))
}

/// Both at once; they share all but their last few instructions.
pub fn sin_cos(x: Val<'_>) -> (Val<'_>, Val<'_>) {
    (sin(x), cos(x))
}

pub fn tan(x: Val<'_>) -> Val<'_> {
    let hot = x.eq(0.0).select(x, Angle::near_finely(x).tan());
    unless(is_far(x), hot, "tan_far", [x], |[x]| Angle::far(x).tan().to(x.ty()))
}

/// The sine and cosine of `2 pi t`, for `|t|` below `2^19` in `F32` and `2^48` in `F64`.
pub fn sin_cos_turns(t: Val<'_>) -> (Val<'_>, Val<'_>) {
    let k = Whole::nearest_product(t, 4.0);
    let r = Twofold::constant(&HALF_PI, t) * t.fma(4.0, -k.value);
    let angle = Angle { quadrant: k.low_bits, r: t.pick(r.rounded(), r.hi), excess: -r.lo };
    (angle.sin(), angle.cos())
}

/// Whether three parts of `pi/2` are too few.
fn is_far(x: Val<'_>) -> Val<'_> {
    x.abs().gt(two_to(x.pick(17, 40)))
}

impl<'b> Angle<'b> {
    /// Cody and Waite's reduction. `F32` does without the excess, for speed.
    fn near(x: Val<'b>) -> Angle<'b> {
        if x.ty() == Ty::F64 {
            return Angle::near_finely(x);
        }
        let k = Whole::nearest_product(x, consts::FRAC_2_PI);
        let r = HALF_PI_BELOW.terms(x).into_iter().fold(x, |rest, part| k.value.fma(-part, rest));
        Angle { quadrant: k.low_bits, r, excess: x.lit(0.0) }
    }

    fn near_finely(x: Val<'b>) -> Angle<'b> {
        let [hi, mid, lo] = HALF_PI_BELOW.parts(x);
        let k = Whole::nearest_product(x, consts::FRAC_2_PI);
        let (head, step) = (k.value.fma(-hi, x), Twofold::product(k.value, mid));
        let r = head - step.hi;
        Angle { quadrant: k.low_bits, r, excess: (step.hi - (head - r)) + k.value.fma(lo, step.lo) }
    }

    /// The reduction of a large `x`, always in `F64`.
    fn far(x: Val<'b>) -> Angle<'b> {
        let reduced = x.builder().call("reduce_angle", &[x.to(Ty::F64)], |builder, args| {
            let x = args[0];
            let Angle { quadrant, r, excess } = Angle::near_finely(x);
            let results = [quadrant, r, excess].map(|part| builder.variable(part));
            builder.when(is_far(x), || {
                let Angle { quadrant, r, excess } = Angle::huge(x);
                results.iter().zip([quadrant, r, excess]).for_each(|(result, part)| result.set(part));
            });
            results.map(|result| result.get()).to_vec()
        });
        Angle { quadrant: reduced[0], r: reduced[1], excess: reduced[2] }
    }

    /// Payne and Hanek's reduction: the significand times the 192 bits of `2/pi` that matter modulo 4.
    fn huge(x: Val<'b>) -> Angle<'b> {
        let significand = (x.bits() & ((1u64 << 52) - 1)) | (1u64 << 52);
        // Where the table holds the bit that the significand's last place turns into 2.
        let start = (x.abs().bits() >> 52).to(Ty::U32) - (1075 - 62);
        let (word, shift) = (start >> 6, start & 63);
        let entry = |index: u32| (word + index).look_up(&TWO_OVER_PI);
        let window = |index: u32| (entry(index) << shift) | (entry(index + 1) >> 1 >> (shift ^ 63));
        let carried = significand.mul_high(window(2));
        let low = significand * window(1) + carried;
        let high = significand * window(0) + significand.mul_high(window(1)) + low.lt(carried).to(Ty::U64);

        // The 126 bits after the point, as a signed fraction, in three pieces that convert exactly.
        let first = ((high << 2).to(Ty::I64) >> 13).to(Ty::F64) * two_to(-51);
        let second = (((high & 0x7ff) << 42) | (low >> 22)).to(Ty::F64) * two_to(-104);
        let third = (low & ((1 << 22) - 1)).to(Ty::F64) * two_to(-126);
        let r = Twofold::sum(first, second).nudged(third).normalised() * Twofold::constant(&HALF_PI, x);

        let quadrant = (high + (1u64 << 61)) >> 62;
        Angle {
            quadrant: x.lt(0.0).select(-quadrant, quadrant),
            r: x.is_finite().select(r.hi.times_sign_of(x), NAN),
            excess: (-r.lo).times_sign_of(x),
        }
    }

    fn sin(self) -> Val<'b> {
        let (r, z) = (self.r, self.r * self.r);
        let (sin, cos) = if r.ty() == Ty::F32 {
            // Adding 0.0 makes a zero cube positive, so that `sin(-0.0)` is -0.0.
            (z.fma(r, 0.0).fma(SIN.at(z), r), COS.at(z).fma(z, -0.5).fma(z, 1.0))
        } else {
            (r - self.sin_shortfall(), z.fma(COS.at(z).fma(z, -0.5), r * self.excess) + 1.0)
        };
        let magnitude = self.is_odd().select(cos, sin);
        magnitude.times_sign_of(r.with_bits(self.quadrant << (r.ty().bits() - 2)))
    }

    fn cos(self) -> Val<'b> {
        Angle { quadrant: self.quadrant + 1, ..self }.sin()
    }

    fn tan(self) -> Val<'b> {
        let (sin, cos) = (Twofold::ordered_sum(self.r, -self.sin_shortfall()), self.twofold_cos());
        (Twofold::select(self.is_odd(), -cos, sin) / Twofold::select(self.is_odd(), sin, cos)).rounded()
    }

    fn is_odd(self) -> Val<'b> {
        (self.quadrant & 1).ne(0)
    }

    /// `r - sin(r - excess)`.
    fn sin_shortfall(self) -> Val<'b> {
        let z = self.r * self.r;
        (-z).fma(self.r.fma(SIN.at(z), self.excess * 0.5), self.excess)
    }

    /// `cos(r - excess)`, with its first two terms summed exactly.
    fn twofold_cos(self) -> Twofold<'b> {
        let (r, z) = (self.r, self.r * self.r);
        let hi = r.fma(r * -0.5, 1.0);
        let rest = (z * z).fma(COS.at(z), (r - self.sin_shortfall()) * self.excess);
        Twofold::ordered_sum(hi, r.fma(r * -0.5, 1.0 - hi) + rest)
    }
}
