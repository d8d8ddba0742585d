//! What lets one algorithm serve both float types: their layouts, their constants, and the ways to leave a hot path.
//!
//! Invariant: bit tricks use integers as wide as the float, so a CPU vector never changes its lane count.

use crate::ir::{Approx, Ty, Unary, Val};

pub const INF: f64 = f64::INFINITY;
pub const NAN: f64 = f64::NAN;

/// Numbers for each float type: a polynomial from its lowest degree up, or the parts of a constant from the largest.
pub struct Series {
    pub single: &'static [f32],
    pub double: &'static [f64],
}

impl Series {
    /// The numbers, as constants of the type of `like`.
    pub fn terms<'b>(&self, like: Val<'b>) -> Vec<Val<'b>> {
        match like.ty() {
            Ty::F32 => self.single.iter().map(|&term| like.lit(f64::from(term))).collect(),
            _ => self.double.iter().map(|&term| like.lit(term)).collect(),
        }
    }

    pub fn parts<'b, const N: usize>(&self, like: Val<'b>) -> [Val<'b>; N] {
        let terms = self.terms(like);
        std::array::from_fn(|index| terms[index])
    }

    /// The polynomial's value.
    pub fn at<'b>(&self, x: Val<'b>) -> Val<'b> {
        horner(x, self.terms(x).into_iter())
    }
}

/// Lowest degree first.
pub fn horner<'b>(x: Val<'b>, terms: impl DoubleEndedIterator<Item = Val<'b>>) -> Val<'b> {
    terms.rev().reduce(|sum, term| sum.fma(x, term)).unwrap_or_else(|| x.lit(0.0))
}

/// Exact for the exponents of normal numbers.
pub fn two_to(exponent: i32) -> f64 {
    f64::from_bits(((exponent + 1023) as u64) << 52)
}

pub trait Float<'b>: Copy {
    fn val(self) -> Val<'b>;

    /// The first choice for an `F32`, and the second for an `F64`.
    fn pick<T>(self, single: T, double: T) -> T {
        debug_assert!(self.val().ty().is_float());
        if self.val().ty() == Ty::F32 { single } else { double }
    }

    fn fraction_bits(self) -> i32 {
        self.pick(23, 52)
    }

    /// The exponent's bias, which is also the largest exponent.
    fn bias(self) -> i32 {
        self.pick(127, 1023)
    }

    fn min_normal(self) -> f64 {
        two_to(1 - self.bias())
    }

    fn bits(self) -> Val<'b> {
        self.val().bitcast(self.val().ty().unsigned())
    }

    /// The float of this one's type that has these bits.
    fn with_bits(self, bits: Val<'b>) -> Val<'b> {
        bits.bitcast(self.val().ty())
    }

    fn sign_bit(self) -> Val<'b> {
        self.bits() & (1u64 << (self.val().ty().bits() - 1))
    }

    /// True of -0.0 too.
    fn is_negative(self) -> Val<'b> {
        self.val().bitcast(self.val().ty().signed()).lt(0)
    }

    /// Negated where `other` has its sign bit set.
    fn times_sign_of(self, other: Val<'b>) -> Val<'b> {
        self.with_bits(self.bits() ^ other.sign_bit())
    }

    fn is_finite(self) -> Val<'b> {
        self.val().abs().lt(INF)
    }

    fn is_infinite(self) -> Val<'b> {
        self.val().abs().eq(INF)
    }

    /// Whether it is negative, NaN, or not in `[low, high)`; in one comparison.
    fn is_outside(self, low: f64, high: f64) -> Val<'b> {
        let (low, high) = (self.val().lit(low).bits(), self.val().lit(high).bits());
        (self.bits() - low).ge(high - low)
    }

    /// A NaN stays.
    fn at_most(self, limit: f64) -> Val<'b> {
        self.val().gt(limit).select(self.val().lit(limit), self.val())
    }

    /// A NaN stays.
    fn at_least(self, limit: f64) -> Val<'b> {
        self.val().lt(limit).select(self.val().lit(limit), self.val())
    }

    /// Whether the hardware's approximations may stand in for a function of this value.
    fn may_approximate(self) -> bool {
        self.val().ty() == Ty::F32 && self.val().builder().fast_math()
    }

    fn approx(self, function: Approx) -> Val<'b> {
        self.val().unary(Unary::Approx(function))
    }
}

impl<'b> Float<'b> for Val<'b> {
    fn val(self) -> Val<'b> {
        self
    }
}

/// A whole number below a quarter of `2^fraction_bits`, as a float and as an integer, with no conversion between them.
#[derive(Clone, Copy)]
pub struct Whole<'b> {
    pub value: Val<'b>,
    /// Its low bits are the number in two's complement; its high ones mean nothing.
    pub low_bits: Val<'b>,
}

impl<'b> Whole<'b> {
    pub fn nearest(x: Val<'b>) -> Whole<'b> {
        Whole::from_shifted(x + Whole::shifter(x))
    }

    pub fn nearest_product(x: Val<'b>, factor: f64) -> Whole<'b> {
        Whole::from_shifted(x.fma(factor, Whole::shifter(x)))
    }

    /// Adding this rounds to a whole number, and leaves that in the low bits.
    fn shifter(x: Val<'b>) -> f64 {
        1.5 * two_to(x.fraction_bits())
    }

    fn from_shifted(shifted: Val<'b>) -> Whole<'b> {
        Whole { value: shifted - Whole::shifter(shifted), low_bits: shifted.bits() }
    }

    /// The number, in the place of a float's exponent.
    fn as_exponent(self) -> Val<'b> {
        self.low_bits << self.value.fraction_bits()
    }

    /// `x * 2^self`, where both `x` and that are normal.
    pub fn scale(self, x: Val<'b>) -> Val<'b> {
        x.with_bits(x.bits() + self.as_exponent())
    }

    /// `x / 2^self`, where both `x` and that are normal.
    pub fn unscale(self, x: Val<'b>) -> Val<'b> {
        x.with_bits(x.bits() - self.as_exponent())
    }
}

/// `hot`, except in the lanes where `condition` holds: those call `define`, out of line, as the function `name`.
pub fn unless<'b, const N: usize>(
    condition: Val<'b>,
    hot: Val<'b>,
    name: &str,
    args: [Val<'b>; N],
    define: impl for<'f> FnOnce([Val<'f>; N]) -> Val<'f>,
) -> Val<'b> {
    hot.builder().call_if(condition, name, &args, &[hot], |_, args| vec![define(std::array::from_fn(|i| args[i]))])[0]
}

/// Calls `define` out of line, one lane at a time, as the function `name`.
pub fn outlined<'b, const N: usize>(
    name: &str,
    args: [Val<'b>; N],
    define: impl for<'f> FnOnce([Val<'f>; N]) -> Val<'f>,
) -> Val<'b> {
    args[0].builder().call(name, &args, |_, args| vec![define(std::array::from_fn(|i| args[i]))])[0]
}
