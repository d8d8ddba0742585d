//! What the package asks of the interpreter: its built-ins for `frit.numpy`, and functions for `frit.jit`.

use std::rc::Rc;

use frit_interp::Value;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyTuple};

use crate::border::{Border, Crossing, Fallible, Way, enter};
use crate::handle::Object;
use crate::interrupt;
use crate::inward::Hold;

/// A built-in by its dotted path, or `default` if frit has none. With `is_bare` it comes as a plain handle, and is never
/// replaced by Python's own version, so it can be passed back in.
#[pyfunction]
pub fn builtin<'py>(path: &str, default: Bound<'py, PyAny>, is_bare: bool) -> PyResult<Bound<'py, PyAny>> {
    enter(default.py(), |cx| match cx.interp.builtin(path) {
        Ok(value) if is_bare => cx.plain_handle(&value, &Way::Own),
        Ok(value) => cx.outward(&value, &Way::Own),
        Err(_) => Ok(default),
    })
}

/// The public names of one of frit's modules, and which of them are modules.
#[pyfunction]
pub fn names(py: Python<'_>, module: &str) -> PyResult<(Vec<&'static str>, Vec<&'static str>)> {
    enter(py, |cx| {
        let registry = cx.interp.registry();
        let inner = registry.modules().into_iter().filter_map(|name| name.strip_prefix(module)?.strip_prefix('.'));
        Ok((registry.members(module), inner.filter(|name| !name.contains('.')).collect()))
    })
}

/// Calls frit's version of a function if there is one, and else `real` with NumPy's arrays.
#[pyfunction]
pub fn call_builtin<'py>(
    path: &str,
    real: &Bound<'py, PyAny>,
    args: &Bound<'py, PyTuple>,
    keywords: &Bound<'py, PyDict>,
) -> PyResult<Bound<'py, PyAny>> {
    enter(real.py(), |cx| {
        let callee = cx.interp.builtin(path).or_else(|_| cx.mirrored(real))?;
        cx.call_with_objects(&callee, args, Some(keywords), &Way::Own)
    })
}

/// The numbers of the cards.
#[pyfunction]
pub fn cards() -> Vec<u32> {
    frit_gpu::cuda::devices().into_iter().flatten().map(|card| card.ordinal).collect()
}

/// The file of the user's that frit would run for a module.
#[pyfunction]
pub fn users_file(py: Python<'_>, name: &str) -> PyResult<Option<std::path::PathBuf>> {
    enter(py, |cx| Ok(cx.interp.users_file(name)?))
}

/// The variables of the program, or of one of its modules.
#[pyfunction]
pub fn users_module<'py>(py: Python<'py>, name: &str) -> PyResult<Bound<'py, PyAny>> {
    enter(py, |cx| {
        if name != "__main__" && cx.interp.imported_module(name).is_none() {
            cx.detached(|interp| interp.import(name))?;
        }
        cx.proxy(&cx.interp.globals_of(name), &Way::Numpy)
    })
}

#[pyfunction]
pub fn notice(py: Python<'_>, text: &str) -> PyResult<()> {
    enter(py, |cx| {
        cx.interp.notice(text);
        Ok(())
    })
}

/// Ends frit's turn for the shared arrays that a statement has read.
#[pyfunction]
pub fn publish(py: Python<'_>) -> PyResult<()> {
    match Border::here().is_some_and(Border::is_pythons_turn) {
        true => enter(py, |cx| cx.publish_shares()),
        // The call that is in progress sees to it.
        false => Ok(()),
    }
}

/// The function that `text` defines, and its globals.
#[pyfunction]
pub fn jitted<'py>(file: &str, text: &str, defaults: &Bound<'py, PyDict>) -> PyResult<[Bound<'py, PyAny>; 2]> {
    enter(defaults.py(), |cx| {
        let defaults = cx.arguments(&PyTuple::empty(cx.py), Some(defaults), Hold::Python)?.keywords;
        let defaults: Vec<_> = defaults.iter().map(|(name, value)| (&**name, value.clone())).collect();
        let [function, globals] = cx.interp.function_apart(file, text, &defaults)?;
        Ok([cx.plain_handle(&function, &Way::Numpy)?, cx.plain_handle(&globals, &Way::Numpy)?])
    })
}

/// Calls such a function. Each scope is the globals of one that it may reach, and their values for this call. `convert`
/// makes the result's arrays from frit's own: `True` leaves them so, and `None` gives NumPy's.
#[pyfunction]
pub fn call_jitted<'py>(
    function: &Bound<'py, Object>,
    scopes: Vec<(Bound<'py, Object>, Bound<'py, PyDict>)>,
    convert: Option<Bound<'py, PyAny>>,
    args: &Bound<'py, PyTuple>,
    keywords: &Bound<'py, PyDict>,
) -> PyResult<Bound<'py, PyAny>> {
    function.get().with(function.py(), |cx, function, _| {
        let way = match convert {
            Some(convert) if convert.is_callable() => Way::Through(Rc::new(convert.unbind())),
            Some(_) => Way::Own,
            None => Way::Numpy,
        };
        // Those that the caller can change are let go of afterwards. A call that is inside another finds them set.
        let mut lent = Vec::new();
        let result = cx.in_way(&way, |cx| {
            for (globals, values) in &scopes {
                let globals = globals.get().value(cx).clone();
                for (name, value) in cx.arguments(&PyTuple::empty(cx.py), Some(values), Hold::Caller)?.keywords {
                    let name = Value::from(name);
                    lent.push((globals.clone(), name.clone(), cx.interp.get_item(&globals, &name).unwrap_or_default()));
                    cx.interp.set_item(&globals, &name, value)?;
                }
            }
            let args = cx.arguments(args, Some(keywords), Hold::Caller)?;
            run_hearing_interrupts(cx, function, args)
        });
        // A generator or a closure has yet to run, and needs its globals.
        if !result.as_ref().is_ok_and(|result| matches!(result, Value::Iterator(_) | Value::Function(_))) {
            lent.into_iter().try_for_each(|(globals, name, before)| cx.interp.set_item(&globals, &name, before))?;
        }
        let result = cx.outward(&result?, &way)?;
        cx.keep_arguments_in_use();
        Ok(result)
    })
}

fn run_hearing_interrupts(cx: &mut Crossing, function: &Value, args: frit_interp::CallArgs) -> Fallible<Value> {
    let is_outermost = cx.interp.python.is_caller && cx.border.calls_in.get() == 1;
    let interrupt = cx.interp.runtime().interrupt().clone();
    let call = || {
        cx.detached(|interp| {
            let result = interp.call(function, args);
            // An array error that is still outstanding came first.
            interp.settle().and(result).and_then(|result| interp.check_interrupt().map(|()| result))
        })
    };
    Ok(if is_outermost { interrupt::hearing(interrupt, call) } else { call() }?)
}
