//! The lazy graph: immutable nodes, the checks they depend on, and snapshots of them for the planner.

mod guard;
mod node;
mod routine;
mod sameness;
mod snapshot;

pub(crate) use guard::{Describe, Guard};
pub(crate) use node::{Expression, Input, Inputs, Node, Op, State};
pub use routine::Strided;
pub(crate) use routine::{Invocation, Routine};
pub(crate) use snapshot::{Bindings, Interest, Snapshot};
