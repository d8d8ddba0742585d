//! Numbers held as the sum of two floats, for the few steps that need twice the precision.
//!
//! Invariant: `lo` is small beside `hi`, though not always below its last place. Nothing here survives an overflow.

use std::ops;

use super::float::Series;
use crate::ir::Val;

#[derive(Clone, Copy)]
pub struct Twofold<'b> {
    pub hi: Val<'b>,
    pub lo: Val<'b>,
}

impl<'b> Twofold<'b> {
    pub fn constant(parts: &Series, like: Val<'b>) -> Twofold<'b> {
        let [hi, lo] = parts.parts(like);
        Twofold { hi, lo }
    }

    /// Exact (Knuth).
    pub fn sum(a: Val<'b>, b: Val<'b>) -> Twofold<'b> {
        let hi = a + b;
        let from_b = hi - a;
        Twofold { hi, lo: (a - (hi - from_b)) + (b - from_b) }
    }

    /// Exact if `large` is a multiple of the last place of `small`, as it is when it is the larger or zero (Dekker).
    pub fn ordered_sum(large: Val<'b>, small: Val<'b>) -> Twofold<'b> {
        let hi = large + small;
        Twofold { hi, lo: small - (hi - large) }
    }

    /// Exact.
    pub fn product(a: Val<'b>, b: Val<'b>) -> Twofold<'b> {
        let hi = a * b;
        Twofold { hi, lo: a.fma(b, -hi) }
    }

    /// Adds a number as small as `lo`.
    pub fn nudged(self, small: Val<'b>) -> Twofold<'b> {
        Twofold { hi: self.hi, lo: self.lo + small }
    }

    /// The same number, with `lo` below the last place of `hi`.
    pub fn normalised(self) -> Twofold<'b> {
        Twofold::ordered_sum(self.hi, self.lo)
    }

    pub fn rounded(self) -> Val<'b> {
        self.hi + self.lo
    }

    pub fn select(condition: Val<'b>, then: Twofold<'b>, otherwise: Twofold<'b>) -> Twofold<'b> {
        Twofold { hi: condition.select(then.hi, otherwise.hi), lo: condition.select(then.lo, otherwise.lo) }
    }
}

impl<'b> From<Val<'b>> for Twofold<'b> {
    fn from(hi: Val<'b>) -> Twofold<'b> {
        Twofold { hi, lo: hi.lit(0.0) }
    }
}

impl<'b> ops::Neg for Twofold<'b> {
    type Output = Twofold<'b>;

    fn neg(self) -> Twofold<'b> {
        Twofold { hi: -self.hi, lo: -self.lo }
    }
}

impl<'b> ops::Add for Twofold<'b> {
    type Output = Twofold<'b>;

    fn add(self, other: Twofold<'b>) -> Twofold<'b> {
        Twofold::sum(self.hi, other.hi).nudged(self.lo + other.lo)
    }
}

impl<'b> ops::Mul<Val<'b>> for Twofold<'b> {
    type Output = Twofold<'b>;

    fn mul(self, factor: Val<'b>) -> Twofold<'b> {
        let Twofold { hi, lo } = Twofold::product(self.hi, factor);
        Twofold { hi, lo: self.lo.fma(factor, lo) }
    }
}

impl<'b> ops::Mul for Twofold<'b> {
    type Output = Twofold<'b>;

    fn mul(self, other: Twofold<'b>) -> Twofold<'b> {
        let Twofold { hi, lo } = self * other.hi;
        Twofold { hi, lo: self.hi.fma(other.lo, lo) }
    }
}

impl<'b> ops::Div for Twofold<'b> {
    type Output = Twofold<'b>;

    /// One division; the divisor is normalised.
    fn div(self, divisor: Twofold<'b>) -> Twofold<'b> {
        let reciprocal = 1.0 / divisor.hi;
        let hi = self.hi * reciprocal;
        let remainder = (-hi).fma(divisor.lo, (-hi).fma(divisor.hi, self.hi) + self.lo);
        Twofold { hi, lo: remainder * reciprocal }
    }
}
