//! Walks the syntax tree.

mod calls;
mod comprehensions;
mod conditions;
mod dicts;
mod expressions;
mod members;
mod outside;
mod statements;
mod strings;
mod variables;

pub use calls::Args;
pub use members::is_index_array;
pub use statements::may_call;
