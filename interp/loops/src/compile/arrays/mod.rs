//! Arrays inside a loop, whether made there or outside.

mod accesses;
mod elements;
mod expressions;
mod lists;
mod reduce;
mod rewrites;
mod scratch;
mod updates;
mod views;
mod zeroing;

pub use accesses::{Noted, Strategy};
pub use scratch::Scratch;
