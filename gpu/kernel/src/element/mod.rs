//! NumPy's meaning for one element, as IR. Promotion, complex numbers and integer rules all end here.

mod apply;
mod cast;
pub mod float;
mod func;
mod host;
pub mod integer;
mod num;
mod random;
mod reduce;
mod scaled;
mod slot;
mod variate;

pub use apply::{comes_before, compare};
pub(crate) use cast::float_to_integer;
pub use func::{Func, Signature};
pub use host::{Argument, NEGATIVE_POWER, Resolved};
pub use num::{Elements, Num, decode, encode};
pub use random::{Distribution, Draws, RandomStream, draws_per_block};
pub use reduce::{Partial, Reducer, Reduction};
pub use scaled::Scaled;
pub use slot::Slot;
pub use variate::Variate;
