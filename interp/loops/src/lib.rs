//! Compiled loops. A `prange` loop becomes one kernel on the current device; a plain loop that has grown hot goes on as
//! machine code on the CPU.
//!
//! `compile` turns the syntax tree into a `program`, for inputs that match certain patterns. `launch` runs it, and
//! `parallel` and `hot` make its results the interpreter's. Invariant: a loop that cannot be compiled is interpreted.

#![doc(hidden)]

mod compile;
mod dependence;
mod driver;
mod formula;
mod hot;
mod inputs;
mod launch;
mod library;
mod parallel;
mod patterns;
mod program;
mod recipe;
mod root;
mod settings;
mod site;
mod usage;

pub use settings::Settings;

pub fn register(registry: &mut frit_interp::Registry) {
    library::register(registry);
    registry.loop_driver = Some(std::rc::Rc::new(driver::Driver));
}
