//! Built-ins whose compiled form is written in the language, as loops over scalars.
//!
//! `library.gpu` defines the form of `numpy.linalg.norm` as `_loop_numpy_linalg_norm`, and so on.

use frit_interp::{Interpreter, Registry, Value};

const PREFIX: &str = "_loop_";

pub fn register(registry: &mut Registry) {
    registry.library("builtins", "loops/library.gpu", include_str!("library.gpu"));
    registry.library("builtins", "loops/random.gpu", include_str!("random.gpu"));
}

/// What compiled code inlines in place of the built-in with this dotted name.
pub fn stand_in(interp: &mut Interpreter, path: &str) -> Option<Value> {
    interp.builtin(&format!("{PREFIX}{}", path.replace('.', "_"))).ok()
}

/// The name by which users know a function.
pub fn public_name(name: &str) -> &str {
    let owners = [
        "numpy_linalg_",
        "numpy_random_",
        "numpy_",
        "ndarray_",
        "builtins_",
        "math_",
        "number_",
        "dict_",
        "Generator_",
    ];
    name.strip_prefix(PREFIX)
        .and_then(|path| owners.into_iter().find_map(|owner| path.strip_prefix(owner)))
        .unwrap_or(name)
}
