//! A float or complex number whose exponent is held apart, so that a product can be grouped in any way.
//!
//! Invariant: scaling is by powers of two, so a product rounds as it would with an exponent range that has no end.

use super::func::{Func, Signature};
use super::num::Num;
use crate::ir::{Ty, Val};
use crate::maths;

/// Scaling by two to this power takes any finite float out of range.
pub(super) const BEYOND_RANGE: i32 = 4096;

/// The number `fraction * 2**exponent`.
#[derive(Clone, Copy)]
pub struct Scaled<'b> {
    /// Near 1 in size, unless it is zero, infinite or NaN. It has at least 32 bits.
    pub fraction: Num<'b>,
    /// An `I64`.
    pub exponent: Val<'b>,
}

impl<'b> Scaled<'b> {
    pub fn new(value: Num<'b>) -> Scaled<'b> {
        let re = value.re.abs();
        let (scale, exponent) = maths::binary_scale(value.im.map_or(re, |im| im.abs().gt(re).select(im.abs(), re)));
        Scaled { fraction: value.map(|part| part * scale), exponent }
    }

    pub fn times(self, other: Scaled<'b>) -> Scaled<'b> {
        let dtype = self.fraction.dtype;
        let multiply = Signature { func: Func::Multiply, inputs: [dtype; 3], output: dtype };
        let product = Scaled::new(multiply.apply(&[self.fraction, other.fraction]));
        Scaled { exponent: product.exponent + self.exponent + other.exponent, ..product }
    }

    pub fn value(self) -> Num<'b> {
        let exponent = self.exponent.max(-BEYOND_RANGE).min(BEYOND_RANGE).to(Ty::I32);
        self.fraction.map(|part| maths::ldexp(part.widen(part.lanes().max(exponent.lanes())), exponent))
    }

    /// The fraction's parts, then the exponent.
    pub fn registers(self) -> impl Iterator<Item = Val<'b>> {
        self.fraction.parts().chain([self.exponent])
    }
}
