//! Goes through register code, an instruction at a time.

mod appends;
mod calls;
mod conditions;
mod dicts;
mod flow;
mod instances;
mod instructions;
mod lists;
mod loops;
mod masked;
mod members;
mod outline;
mod outside;
mod protocols;
mod selections;
mod strings;
mod variables;

pub use calls::Args;
pub use flow::RETURN;
pub use members::is_index_array;
pub use outline::Outline;
pub use selections::Selection;
