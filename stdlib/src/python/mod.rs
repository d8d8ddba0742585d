//! Python's own library: built-in functions, the methods of its types, and its modules.
//! Invariant: results and errors are CPython's, and a NumPy scalar serves wherever a number does.

mod builtins;
mod bytes;
mod cache;
mod classes;
pub(crate) mod codecs;
mod deque;
mod dict;
mod evaluation;
mod exceptions;
mod generators;
mod iterators;
mod itertools;
mod list;
mod math;
mod modules;
mod numbers;
mod objects;
mod patterns;
mod reductions;
mod reflection;
mod set;
mod sorting;
mod special;
mod str;
mod str_format;
mod system;

use frit_interp::Registry;

pub(crate) fn register(registry: &mut Registry) {
    registry.pure(register_pure);
    registry.functions("builtins", cache::FUNCTIONS);
    registry.functions("builtins", deque::FUNCTIONS);
    evaluation::register(registry);
    generators::register(registry);
    system::register(registry);
    modules::register(registry);
}

fn register_pure(registry: &mut Registry) {
    for functions in [
        builtins::FUNCTIONS,
        patterns::FUNCTIONS,
        iterators::FUNCTIONS,
        itertools::FUNCTIONS,
        numbers::FUNCTIONS,
        reductions::FUNCTIONS,
        reflection::FUNCTIONS,
    ] {
        registry.functions("builtins", functions);
    }
    registry.methods("str", str::METHODS);
    registry.static_methods("str", &[str::MAKETRANS]);
    registry.library("str", "python/str.gpu", include_str!("../../library/python/str.gpu"));
    bytes::register(registry);
    set::register(registry);
    classes::register(registry);
    dict::register(registry);
    exceptions::register(registry);
    objects::register(registry);
    special::register(registry);
    list::register(registry);
    numbers::register(registry);
    math::register(registry);
    reductions::register(registry);
}
