//! The built-in functions of frit's language.
//! Invariant: everything that a program can call is declared in the one registry that `registry` assembles.
//!
//! This crate serves the `frit` program. Its items change without notice; `frit-gpu` is the library for other programs.

#![doc(hidden)]

mod cuda;
mod derivatives;
pub mod display;
mod files;
pub mod mpi;
mod numerics;
mod numpy;
mod plot;
mod python;
mod tables;
mod timing;
mod traced;
mod tree;

pub use files::{abandon_write, read_script, workspace, write_text};
use frit_interp::Registry;
pub use plot::{Ending, conclude_figures};

pub fn registry() -> Registry {
    let mut registry = Registry::default();
    frit_loops::register(&mut registry);
    python::register(&mut registry);
    numpy::register(&mut registry);
    registry.pure(numerics::register);
    cuda::register(&mut registry);
    files::register(&mut registry);
    plot::register(&mut registry);
    display::register(&mut registry);
    derivatives::register(&mut registry);
    timing::register(&mut registry);
    mpi::register(&mut registry);
    registry
}
