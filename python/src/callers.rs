//! Shows Python who is calling it: a frame with the program's line and variables, and the exception that is being handled.
//! Invariant: `frit/_callers.py` makes one stand-in for each place in the source.

use std::cell::RefCell;
use std::ptr::null_mut;

use frit_interp::{ForeignFrame, Span, Value};
use pyo3::prelude::*;
use rustc_hash::FxHashMap;

use crate::border::{Crossing, Fallible, Way, enter};
use crate::helper;

#[derive(Default)]
pub struct Callers(RefCell<FxHashMap<Span, Py<PyAny>>>);

fn parts(ForeignFrame { file, line, function, .. }: ForeignFrame) -> (String, usize, String) {
    (file, line, function)
}

/// Puts back the exception that Python was handling before.
pub struct Handling<'py>(
    [*mut pyo3::ffi::PyObject; 3],
    #[allow(dead_code, reason = "it proves attachment")] Python<'py>,
);

impl Drop for Handling<'_> {
    fn drop(&mut self) {
        // SAFETY: these are the references that `PyErr_GetExcInfo` gave, which this call takes over.
        unsafe { pyo3::ffi::PyErr_SetExcInfo(self.0[0], self.0[1], self.0[2]) };
    }
}

impl<'py> Crossing<'_, 'py> {
    /// A function of a callee, its arguments and its keywords, whose frame is at the running line.
    pub fn caller(&mut self) -> Fallible<Option<Bound<'py, PyAny>>> {
        let (known, span) = (&self.border.callers.0, self.interp.origin());
        if let Some(caller) = known.borrow().get(&span) {
            return Ok(Some(caller.bind(self.py).clone()));
        }
        let Some(place) = self.interp.place_of_origin().filter(|_| !self.interp.python.is_caller) else {
            return Ok(None);
        };
        let caller = helper!(self.py, "frit._callers", "caller_at")?.call1(parts(place))?;
        known.borrow_mut().insert(span, caller.clone().unbind());
        Ok(Some(caller))
    }

    /// Makes the exception that frit is handling, if any, the one that `sys.exc_info` gives.
    pub fn show_handled(&mut self) -> Fallible<Option<Handling<'py>>> {
        let Some((error, exception)) = self.interp.handled_error().zip(self.interp.handled_exception()) else {
            return Ok(None);
        };
        let places: Vec<_> = self.interp.places_of(error).into_iter().map(parts).collect();
        let exception = self.outward(&exception, &Way::Numpy)?;
        helper!(self.py, "frit._callers", "give_trace")?.call1((&exception, places))?;
        let [mut class, mut value, mut trace] = [null_mut(); 3];
        // SAFETY: the thread is attached, and the second call takes over the reference that it is given.
        unsafe {
            pyo3::ffi::PyErr_GetExcInfo(&mut class, &mut value, &mut trace);
            pyo3::ffi::PyErr_SetExcInfo(null_mut(), exception.into_ptr(), null_mut());
        }
        Ok(Some(Handling([class, value, trace], self.py)))
    }
}

/// A variable of the function that has called Python, or else of its file.
#[pyfunction]
pub fn variable<'py>(py: Python<'py>, name: &str) -> PyResult<Bound<'py, PyAny>> {
    enter(py, |cx| {
        let (name, locals, globals) = (Value::from(name), cx.interp.locals(), cx.interp.globals_view());
        let value = cx.interp.get_item(&locals, &name).or_else(|_| cx.interp.get_item(&globals, &name))?;
        cx.outward(&value, &Way::Numpy)
    })
}
