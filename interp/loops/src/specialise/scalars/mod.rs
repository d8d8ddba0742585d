//! Arithmetic on single numbers.

mod exact;
mod ints;
mod operators;
mod python;
mod ufuncs;

pub use ints::{Integers, overflows};
pub use python::is_finite;
pub use ufuncs::{Exponent, uniform_signature};
