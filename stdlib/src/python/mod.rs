//! Python's own library: built-in functions, the methods of its types, `math` and `sys`.
//! Invariant: results and errors are CPython's, and a NumPy scalar serves wherever a number does.

mod builtins;
mod classes;
mod dict;
mod exceptions;
mod iterators;
mod list;
mod math;
mod numbers;
mod objects;
mod reductions;
mod reflection;
mod sorting;
mod special;
mod str;
mod str_format;
mod system;

use frit_interp::Registry;

pub(crate) fn register(registry: &mut Registry) {
    registry.pure(register_pure);
    system::register(registry);
}

fn register_pure(registry: &mut Registry) {
    for functions in
        [builtins::FUNCTIONS, iterators::FUNCTIONS, numbers::FUNCTIONS, reductions::FUNCTIONS, reflection::FUNCTIONS]
    {
        registry.functions("builtins", functions);
    }
    registry.methods("str", str::METHODS);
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
