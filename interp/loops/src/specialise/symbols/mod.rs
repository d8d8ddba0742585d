//! What the specialiser knows of values. Nothing here knows the specialiser.

mod facts;
mod frame;
mod number;
mod sym;
mod view;

pub use facts::Facts;
pub use frame::{Binding, Cell, Consumer, Frame};
pub use number::{Int, Number, Truth, register};
pub use sym::{Closure, Generator, Lazy, Running, Sym, Term, range_parts};
pub use view::{Placement, View, small_shape};

pub use crate::nest::Owner;
