//! `numba.cuda`: kernels by hand. The module is written in the language, on primitives that the loop compiler declares.

use frit_interp::{Builtin, Registry, Value};

use crate::tables::library;

const LIBRARY: &[(&str, &str, &str)] = library! {
    in "cuda/";
    "numba.config": "config.gpu",
    "numba.core.errors": "errors.gpu",
    "numba.cuda": "kernels.gpu",
    "numba.cuda": "threads.gpu",
    "numba.cuda": "host.gpu",
    "numba.cuda.atomic": "atomic.gpu",
    "numba.cuda.cg": "groups.gpu",
    "numba.cuda.random": "random.gpu",
    "numba.cuda.wmma": "wmma.gpu",
};

const ALIASES: &[(&str, &str)] = &[
    ("frit.cuda", "numba.cuda"),
    ("numba.core.config", "numba.config"),
    ("numba.core.errors.TypingError", "builtins.TypeError"),
    ("numba.core.types", "numba"),
    ("numba.NumbaPerformanceWarning", "numba.core.errors.NumbaPerformanceWarning"),
    ("numba.cuda.shared.array", "numba.cuda._shared"),
    ("numba.cuda.local.array", "numba.cuda._local"),
    ("numba.cuda.const.array_like", "numba.cuda._constant"),
    ("numba.cuda.default_stream", "numba.cuda.stream"),
    ("numba.cuda.managed_array", "numba.cuda.device_array"),
    ("numba.cuda.mapped_array", "numba.cuda.device_array"),
    ("numba.cuda.mapped_array_like", "numba.cuda.device_array_like"),
    ("numba.cuda.pinned_array", "numba.cuda.device_array"),
    ("numba.cuda.pinned_array_like", "numba.cuda.device_array_like"),
    ("numba.cuda.threadfence_block", "numba.cuda.threadfence"),
    ("numba.cuda.threadfence_system", "numba.cuda.threadfence"),
    ("ndarray.copy_to_host", "numba.cuda._copy_to_host"),
    ("ndarray.copy_to_device", "numba.cuda._copy_to_device"),
];

const PRIVATE: &[Builtin] = &[
    Builtin::private("_finish()", |interp, _| {
        interp.runtime().finish()?;
        interp.settle().map(Value::from)
    }),
    Builtin::private("_describe_device()", |interp, _| {
        let (runtime, device) = (interp.runtime(), interp.runtime().device()?);
        let (target, (free, total)) = (device.target(), runtime.device_memory()?);
        let numbers = [target.capability.into(), target.processors.into(), target.shared_limit().into(), free, total];
        let names = [device.id().to_string(), device.backend().name()].map(Value::from);
        Ok(Value::tuple(names.into_iter().chain(numbers.map(Value::from))))
    }),
];

pub(crate) fn register(registry: &mut Registry) {
    registry.functions("numba.cuda", PRIVATE);
    for (module, file, text) in LIBRARY {
        registry.python_library(module, file, text);
    }
    for (path, target) in ALIASES {
        registry.alias(path, target);
    }
}
