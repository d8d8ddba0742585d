//! Errors that cross. Each keeps its class, and gathers the frames of both sides in one trace.
//! Invariant: an exception that comes back to its own side is the object that left.

use std::rc::Rc;

use frit_interp::{Error, ErrorKind, ForeignFrame, ForeignFrames, Object, Value, error};
use pyo3::exceptions::{PyKeyboardInterrupt, PySystemError};
use pyo3::intern;
use pyo3::prelude::*;

use crate::border::{Crossing, Fallible, Fault, Held, Way};
use crate::helper;
use crate::inward::Hold;

/// An error's trace so far, while its exception passes through Python's frames.
struct Passing(Error);

impl Object for Passing {
    fn type_name(&self) -> &str {
        "error"
    }
}

impl<'py> Crossing<'_, 'py> {
    /// What to raise in Python.
    pub fn raised(&mut self, fault: Fault) -> PyErr {
        match fault {
            Fault::Python(error) => error,
            Fault::Frit(error) if error.kind() == ErrorKind::KeyboardInterrupt => {
                self.interp.runtime().interrupt().clear();
                PyKeyboardInterrupt::new_err(())
            }
            Fault::Frit(error) => {
                let text = error.to_string();
                match self.exception_for(error) {
                    Ok(exception) => PyErr::from_value(exception),
                    Err(Fault::Python(error)) => error,
                    Err(Fault::Frit(_)) => PySystemError::new_err(text),
                }
            }
        }
    }

    fn exception_for(&mut self, mut error: Error) -> Fallible<Bound<'py, PyAny>> {
        let value = self.interp.exception_of(&mut error)?;
        let exception = self.outward(&value, &Way::Numpy)?;
        if self.border.calls_out.get() > 0 {
            // Python's own exception must not come to hold itself.
            let kept = error.with_exception(value.foreign().is_none().then_some(value));
            exception.setattr(
                intern!(self.py, "__frit_trace__"),
                self.plain_handle(&Value::object(Passing(kept)), &Way::Numpy)?,
            )?;
            exception.setattr(intern!(self.py, "__traceback__"), self.py.None())?;
        } else if let Some(trace) = Some(self.interp.render_trace(&error)).filter(|trace| !trace.is_empty()) {
            exception.call_method1("add_note", (trace.trim_start_matches('\n'),))?;
        }
        Ok(exception)
    }

    /// One of frit's exceptions as an object of Python's.
    pub fn exception_outward(&mut self, value: &Value) -> Fallible<Bound<'py, PyAny>> {
        let own_class = self.interp.class_of(value);
        let class = self.class_outward(&own_class, &Way::Numpy)?;
        let args = self.interp.attribute(value, "args")?;
        let args = self.outward(&args, &Way::Numpy)?;
        let handle = own_class.namespace().map(|_| self.plain_handle(value, &Way::Numpy)).transpose()?;
        let filename = value.as_instance().and_then(|own| own.field("filename")).filter(|_| handle.is_none());
        let filename = self.outward(&filename.unwrap_or_default(), &Way::Numpy)?;
        Ok(helper!(self.py, "frit._proxies", "new_exception")?.call1((class, args, handle, filename))?)
    }

    /// The exception of frit's that this one was made for, if it is of one of the program's classes.
    pub fn own_exception(&mut self, exception: &Bound<'py, PyAny>) -> Fallible<Option<Value>> {
        let handle = exception.getattr(intern!(self.py, "__dict__"))?.call_method1("get", ("__frit_exception__",))?;
        (!handle.is_none()).then(|| self.inward(&handle, Hold::Python)).transpose()
    }

    /// What to raise in frit.
    pub fn caught(&mut self, fault: Fault) -> Error {
        match fault {
            Fault::Frit(error) => error,
            Fault::Python(error) if error.is_instance_of::<PyKeyboardInterrupt>(self.py) => Error::interrupted(),
            Fault::Python(error) => match self.error_for(&error) {
                Ok(error) | Err(Fault::Frit(error)) => error,
                Err(Fault::Python(_)) => error!(RuntimeError, "{error}"),
            },
        }
    }

    fn error_for(&mut self, raised: &PyErr) -> Fallible<Error> {
        let exception = raised.value(self.py).as_any();
        let passing =
            exception.getattr(intern!(self.py, "__dict__"))?.call_method1("pop", ("__frit_trace__", self.py.None()))?;
        let passing = self.inward(&passing, Hold::Python)?;
        let error = match passing.downcast() {
            Some(Passing(error)) if error.has_exception() => error.clone(),
            Some(Passing(error)) => error.clone().with_exception(Some(self.mirrored(exception)?)),
            None => self.inward(exception, Hold::Python).and_then(|value| Ok(self.interp.raised(&value)?))?,
        };
        let Some(traceback) = raised.traceback(self.py) else { return Ok(error) };
        let traceback = Held::new(&traceback);
        let read = move || {
            let frames = Python::attach(|py| {
                helper!(py, "frit._inspection", "frames_of")?.call1((traceback.bind(py),))?.extract()
            });
            let frames: Vec<(String, usize, String, String)> = frames.unwrap_or_default();
            frames.into_iter().map(|(file, line, function, text)| ForeignFrame { file, line, function, text }).collect()
        };
        Ok(error.leaving_python(ForeignFrames(Rc::new(read))))
    }
}
