//! The two ways in which frit starts, as the `frit` command or as a library, and the end of the process.

use std::ffi::OsString;
use std::rc::Rc;
use std::sync::atomic::{AtomicBool, AtomicI32, Ordering};

use frit::Embedding;
use frit_gpu::Runtime;
use frit_interp::{CallArgs, Interpreter, Native, Result};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use crate::border::{Border, enter, visit};
use crate::calls::Manner;
use crate::streams::PythonsStreams;
use crate::{helper, interrupt};

static IS_COMMAND: AtomicBool = AtomicBool::new(false);

/// Runs the command. It returns only if Python has been used, and so must wind up, and ends the process after that.
#[pyfunction]
pub fn run_command(py: Python<'_>, command: Vec<OsString>, arguments: Vec<OsString>) {
    static STATUS: AtomicI32 = AtomicI32::new(0);
    extern "C" fn exit() {
        frit::exit(STATUS.load(Ordering::Relaxed));
    }
    IS_COMMAND.store(true, Ordering::Relaxed);
    py.detach(|| {
        let border = Border::open();
        let embedding = Embedding { command, attach, interrupt: interrupt::pass_on };
        // SAFETY: this is the first thing that the command's Python does.
        let (interp, status) = unsafe { frit::run_embedded(embedding, arguments) };
        if interp.python.calls == 0 {
            frit::exit(status);
        }
        STATUS.store(status, Ordering::Relaxed);
        border.keep(interp);
    });
    std::mem::forget(interrupt::in_python(true));
    // SAFETY: the thread is attached, and the function calls nothing of Python's.
    unsafe { pyo3::ffi::Py_AtExit(Some(exit)) };
}

#[pyfunction]
pub fn is_command() -> bool {
    IS_COMMAND.load(Ordering::Relaxed)
}

fn attach(interp: &mut Interpreter, has_numpy_random: bool) -> Result<()> {
    interp.attach_python(Native::closure("ask(question, /, *args)", |interp, args| {
        visit(interp, |cx| {
            let function = helper!(cx.py, "frit._questions", "ANSWERS")?.get_item(args.str(0)?)?;
            cx.call_python(&function, &CallArgs::new(args.rest(1).iter().cloned()), Manner::Helper)
        })
    }));
    if has_numpy_random && let Some(real) = interp.ask_python("numpy_random", [])? {
        interp.replace_module("numpy.random", &real)?;
    }
    Ok(())
}

/// The driver keeps its own cache here, since the environment of a process with threads may not be changed.
pub fn start_library(py: Python<'_>) -> PyResult<&'static Border> {
    let device = std::env::var("FRIT_DEVICE").ok().filter(|name| !matches!(name.as_str(), "" | "auto"));
    let device = device.map(|name| name.parse()).transpose();
    let device =
        device.map_err(|error: frit_gpu::Error| PyValueError::new_err(format!("FRIT_DEVICE: {}", error.message)))?;
    py.import("atexit")?.call_method1("register", (wrap_pyfunction!(settle, py)?,))?;
    let mut interp = Interpreter::new(Rc::new(Runtime::new(device)), frit_stdlib::registry(), Box::new(PythonsStreams));
    interp.python.is_caller = true;
    attach(&mut interp, false).map_err(|error| PyValueError::new_err(error.to_string()))?;
    let border = Border::open();
    border.keep(interp);
    Ok(border)
}

/// At Python's exit: raises any late error that nothing has met, and waits for a driver that is still starting.
#[pyfunction]
fn settle(py: Python<'_>) -> PyResult<()> {
    if Border::here().is_none() {
        return Ok(());
    }
    enter(py, |cx| {
        _ = cx.interp.runtime().device();
        Ok(cx.interp.settle()?)
    })
}

/// At the command's exit: lets go of the program's variables, so that Python closes the files among them.
#[pyfunction]
pub fn wind_up(py: Python<'_>) -> PyResult<()> {
    enter(py, |cx| {
        cx.interp.runtime().interrupt().clear();
        cx.interp.clear_globals();
        frit_interp::collect_cycles();
        Ok(())
    })
}
