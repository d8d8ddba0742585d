//! Maths functions on `F32` and `F64`, written once in the kernel IR so that every back end gives the same bits.
//!
//! Invariant: each function works on wide values. Its hot path is straight-line code, and whatever needs a branch or a
//! loop (huge arguments, subnormals, special values) is in an out-of-line call. docs/maths.md has the measured errors.

mod arc;
pub mod catalogue;
mod coefficients;
pub mod complex;
mod erf;
mod exact;
mod exp;
mod float;
mod gamma;
mod hyperbolic;
mod log;
mod power;
#[cfg(test)]
mod tests;
mod trig;
mod twofold;

pub use arc::{acos, asin, atan, atan2};
pub use erf::{erf, erfc, erfinv, ndtri};
pub use exact::{binary_scale, fmod, ldexp, nextafter};
pub use exp::{exp, exp2, expm1};
pub use gamma::{digamma, gamma, gammaln};
pub use hyperbolic::{acosh, asinh, atanh, cosh, sinh, tanh};
pub use log::{log, log1p, log2, log10, logaddexp, logaddexp2};
pub use power::{cbrt, hypot, pow, pow_of_root};
pub use trig::{cos, sin, sin_cos, sin_cos_turns, tan};
