//! Arithmetic on single numbers.

mod ints;
mod masked;
mod operators;
mod python;
mod ufuncs;

pub use python::is_finite;
pub use ufuncs::uniform_signature;
