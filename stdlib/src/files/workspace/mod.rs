//! The file that `%save` writes and `%restore` reads. `docs/files.md` describes its format.
//! Invariant: every later release reads every earlier version, and restoring runs none of the file's code.

mod index;
mod objects;
mod overwrite;
mod restore;
mod save;

pub use restore::restore;
pub use save::save;
