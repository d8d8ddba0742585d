//! What the compiler knows of values. Nothing here knows the compiler.

mod facts;
mod frame;
mod number;
mod sym;
mod view;

pub use facts::Facts;
pub use frame::{Binding, Cell, Frame};
pub use number::{Int, Number, Truth, register};
pub use sym::{Closure, Lazy, Running, Sym, owners_in, range_parts};
pub use view::{Owner, Placement, View, small_shape};
