//! The primitives that bring their own kernels: indexing, scatters, scans, sorts and matrix products.
//!
//! Invariant: a result depends on the values and the device, never on timing.

mod block;
mod compact;
mod compose;
mod entry;
mod feed;
mod fold;
mod fourier;
mod host;
mod index;
mod linalg;
mod matmul;
mod sample;
mod scan;
mod scatter;
mod sort;
mod sparse;
mod transpose;
mod windows;

pub(crate) use compact::Counted;
pub(crate) use fold::at_least_single;
pub use index::Index;
