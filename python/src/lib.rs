//! The module `frit._native`: the only Rust that knows CPython. The package around it is in `frit/`.
//!
//! frit and Python take turns on one thread (`border`). Values are converted as they cross (`outward`, `inward`). What
//! either side can change is kept in step at each turn: an array by sharing its memory (`shares`), and a list or a dict
//! by comparing it with its twin (`twins`). Any other object stays at home, and is reached through a `handle` or a
//! `mirror`.
//!
//! Invariant: whatever one side writes, the other sees when it next runs, or the write is an error.

mod array;
mod border;
mod callers;
mod calls;
mod dlpack;
mod errors;
mod frames;
mod handle;
mod interrupt;
mod inward;
mod mirror;
mod namesakes;
mod numpy_arrays;
mod outward;
mod proxy_classes;
mod requests;
mod shares;
mod start;
mod streams;
mod tied;
mod twins;

#[pyo3::pymodule(gil_used = true)]
mod _native {
    use pyo3::prelude::*;

    #[pymodule_export]
    use super::{
        array::Array,
        callers::variable,
        dlpack::{export_capsule, import_capsule},
        handle::{Callable, Object, call_method, fields, parameters},
        requests::{
            builtin, call_builtin, call_jitted, cards, jitted, names, notice, publish, users_file, users_module,
        },
        shares::{borrow_pointer, card_stream, expose, lend_pointer, numpy_view},
        start::{is_command, run_command, wind_up},
        streams::{can_enter, can_show, flush, show, write},
    };

    #[pymodule_export]
    const MAX_RANK: usize = frit_gpu::MAX_RANK;

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");

    #[pymodule_init]
    fn init(module: &Bound<'_, PyModule>) -> PyResult<()> {
        module.py().import("sys")?.getattr("prefix")?.extract().map(frit_gpu::cuda::libraries::set_own_prefix)
    }
}

/// A function or a class of the package, which is imported on first use.
macro_rules! helper {
    ($py:expr, $module:literal, $name:literal) => {{
        static FOUND: pyo3::sync::PyOnceLock<pyo3::Py<pyo3::PyAny>> = pyo3::sync::PyOnceLock::new();
        FOUND.import($py, $module, $name)
    }};
}
use helper;
