//! frit's loop compiler. A `prange` loop becomes one kernel on the current device; a plain loop that has grown hot goes on
//! as one kernel too, on the CPU or the card. A kernel by hand takes the same road, with nothing to map.
//!
//! ```text
//! register code -> specialise -> nest -> depend -> map -> emit -> kernel IR -> launch
//! ```
//!
//! `driver` chooses how each loop runs, and makes the results the interpreter's. Invariant: compiling a loop changes
//! nothing but its speed, the order of the terms in an array's float reductions and a `prange`'s, and a `prange`'s random
//! draws. A loop that cannot be compiled is interpreted.
//!
//! This crate serves the `frit` program. Its items change without notice; `frit-gpu` is the library for other programs.

#![doc(hidden)]

mod by_hand;
mod depend;
mod driver;
mod emit;
mod formula;
mod inputs;
mod launch;
mod library;
mod map;
mod nest;
mod program;
mod races;
mod recipe;
mod specialise;

pub use driver::Settings;
use frit_interp::{Registry, Span};
pub use map::Team;
pub use races::check_races;

pub fn register(registry: &mut Registry) {
    library::register(registry);
    by_hand::register(registry);
    registry.loop_driver = Some(std::rc::Rc::new(driver::Driver::default()));
}

const OVERFLOW: &str = "an int has 64 bits inside prange or a kernel, and this one needs more";

/// Why a loop is interpreted, and where in it the cause is.
#[derive(Clone)]
struct Refusal(String, Span);

impl Refusal {
    fn carried(variable: &str, span: Span) -> Refusal {
        Refusal(format!("'{variable}' is carried from one iteration to the next"), span)
    }
}
