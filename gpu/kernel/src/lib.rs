//! What frit's kernels are written in: a small typed IR with its [`Builder`], and on top of it NumPy's meaning for one
//! element ([`element`]), the maths functions ([`maths`]) and sums that do not depend on their order ([`exact_sum`]).
//!
//! Invariant: nothing here knows an array or a device. Array expressions and loops both lower to this IR, both back ends
//! start from it, and the host evaluates it for single values, so that all of them give the same bits.

mod dtype;
pub mod element;
pub mod error;
pub mod exact_sum;
mod ir;
pub mod maths;
mod scalar;

pub use dtype::{DType, Kind, OperandType};
pub use error::{Error, ErrorKind, Result};
pub use ir::*;
pub use scalar::{Number, Scalar};
