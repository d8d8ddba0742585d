//! The kernel around a loop's body, and what it tells the host.

mod checks;
mod grid;
mod reductions;
mod running;
mod sequential;
mod words;

pub use checks::Reporting;
pub use grid::{Grid, GridLessons};
pub use reductions::Accumulator;
pub use sequential::{Progress, SequentialLessons};
