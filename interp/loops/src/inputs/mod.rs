//! The values that a loop takes from outside: what compiled code assumes of each, and what each is now.

mod bound;
mod patterns;

pub use bound::Bound;
pub use patterns::{ArrayPattern, Input, MOST_ITEMS, MemberPath, NumType, Path, Pattern};
