//! Complex functions, with C99's branch cuts and special values, and NumPy's arithmetic.
//!
//! Invariant: on a branch cut, the sign of a zero picks the side.

mod arithmetic;
mod exponential;
mod inverse;

pub use arithmetic::{abs, div, mul, pow, reciprocal, sign, sqrt};
pub use exponential::{cos, cosh, exp, exp2, expm1, log, log1p, log2, log10, sin, sinh, tan, tanh};
pub use inverse::{acos, acosh, asin, asinh, atan, atanh};

use crate::ir::{Like, Val};

#[derive(Clone, Copy)]
pub struct Complex<'b> {
    pub re: Val<'b>,
    pub im: Val<'b>,
}

/// A part to take a sign from. A NaN counts as positive, since back ends differ on its sign.
fn sign_source(part: Val<'_>) -> Val<'_> {
    part.is_nan().select(part.lit(0.0), part)
}

impl<'b> Complex<'b> {
    fn new(re: Val<'b>, im: Val<'b>) -> Complex<'b> {
        Complex { re, im }
    }

    /// A constant of this number's type.
    fn lit(self, re: f64, im: f64) -> Complex<'b> {
        Complex::new(self.re.lit(re), self.re.lit(im))
    }

    fn scaled(self, factor: impl Like<'b>) -> Complex<'b> {
        Complex::new(self.re * factor, self.im * factor)
    }

    /// `i * conj(z)`. For an odd function `f`, `f(iz) / i` is `f(z.swapped()).swapped()`.
    fn swapped(self) -> Complex<'b> {
        Complex::new(self.im, self.re)
    }

    fn is_zero(self) -> Val<'b> {
        self.re.eq(0.0) & self.im.eq(0.0)
    }

    /// Whether both parts are smaller than `limit`, and so not NaN.
    fn is_within(self, limit: f64) -> Val<'b> {
        self.re.abs().lt(limit) & self.im.abs().lt(limit)
    }

    /// This number, or `other` where `condition` holds.
    fn or(self, condition: Val<'b>, other: Complex<'b>) -> Complex<'b> {
        Complex::new(condition.select(other.re, self.re), condition.select(other.im, self.im))
    }

    /// This number, except in the lanes where `condition` holds: those call `define` out of line, as `name`.
    fn or_call<const N: usize>(
        self,
        condition: Val<'b>,
        name: &str,
        args: [Complex<'b>; N],
        define: impl for<'f> FnOnce([Complex<'f>; N]) -> Complex<'f>,
    ) -> Complex<'b> {
        let args: Vec<Val<'b>> = args.iter().flat_map(|z| [z.re, z.im]).collect();
        let parts = self.re.builder().call_if(condition, name, &args, &[self.re, self.im], |_, args| {
            let result = define(std::array::from_fn(|i| Complex::new(args[2 * i], args[2 * i + 1])));
            vec![result.re, result.im]
        });
        Complex::new(parts[0], parts[1])
    }
}
