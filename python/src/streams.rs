//! Output that crosses: Python's into frit's cell or terminal, and a library's into Python's streams.
//! Invariant: nothing that is written is dropped. What other threads write waits for frit's next turn.

use std::cell::Cell;
use std::io;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, PoisonError};

use frit_interp::{Display, Output, Value};
use pyo3::prelude::*;

use crate::border::{Border, Crossing, Fallible, enter, enter_or_glance};

static WAITING: Mutex<Vec<(String, String)>> = Mutex::new(Vec::new());
static HAS_WAITING: AtomicBool = AtomicBool::new(false);

/// Whether Python has the turn, on frit's thread.
#[pyfunction]
pub fn can_enter() -> bool {
    Border::here().is_some_and(Border::is_pythons_turn)
}

thread_local! {
    /// Whether one of the program's own streams is at work. If it passes its text to a logger, that must not come back to it.
    static IS_REDIRECTING: Cell<bool> = const { Cell::new(false) };
}

/// frit's `sys.stdout` or its like, which the program may have replaced.
fn stream_named(cx: &mut Crossing, name: &str) -> frit_interp::Result<Value> {
    let is_first = IS_REDIRECTING.get() && !name.starts_with('_');
    cx.interp.builtin(&if is_first { format!("sys.__{name}__") } else { format!("sys.{name}") })
}

fn call_stream(cx: &mut Crossing, stream: &str, method: &str, text: Option<&str>) -> Fallible<()> {
    let stream = stream_named(cx, stream)?;
    let Some(method) = cx.interp.find_attribute(&stream, method)? else { return Ok(()) };
    let outer = IS_REDIRECTING.replace(true);
    let result = cx.interp.call(&method, frit_interp::CallArgs::new(text.map(Value::from)));
    IS_REDIRECTING.set(outer);
    Ok(result.map(drop)?)
}

#[pyfunction]
pub fn write(py: Python<'_>, stream: &str, text: &str) -> PyResult<()> {
    if can_enter() {
        let is_built_in = |cx: &mut Crossing| {
            !HAS_WAITING.load(Ordering::Acquire) && matches!(stream_named(cx, stream), Ok(Value::Object(_)))
        };
        return enter_or_glance(py, is_built_in, |cx| call_stream(cx, stream, "write", Some(text)));
    }
    WAITING.lock().unwrap_or_else(PoisonError::into_inner).push((stream.into(), text.into()));
    HAS_WAITING.store(true, Ordering::Release);
    Ok(())
}

#[pyfunction]
pub fn flush(py: Python<'_>, stream: &str) -> PyResult<()> {
    if can_enter() { enter(py, |cx| call_stream(cx, stream, "flush", None)) } else { Ok(()) }
}

#[inline]
pub fn pass_on_waiting(cx: &mut Crossing) -> Fallible<()> {
    if !HAS_WAITING.load(Ordering::Acquire) {
        return Ok(());
    }
    HAS_WAITING.store(false, Ordering::Release);
    let waiting = std::mem::take(&mut *WAITING.lock().unwrap_or_else(PoisonError::into_inner));
    waiting.iter().try_for_each(|(stream, text)| call_stream(cx, stream, "write", Some(text)))
}

/// What the output has for a picture: `"notebook"`, or a terminal's `"pixels"` or `"cells"`, and then its size in those.
#[pyfunction]
pub fn can_show(py: Python<'_>) -> PyResult<Option<(&'static str, [f64; 2])>> {
    if !can_enter() {
        return Ok(None);
    }
    enter(py, |cx| {
        let output = cx.interp.output();
        Ok(match output.is_notebook() {
            true => Some(("notebook", [f64::INFINITY; 2])),
            false => (output.picture_room().map(|room| ("pixels", room.size)))
                .or_else(|| output.columns().map(|columns| ("cells", [columns as f64, f64::INFINITY]))),
        })
    })
}

/// Shows a figure, in the place of the one that had this `id`, or else in a new place. Gives that place's id.
#[pyfunction]
pub fn show(
    py: Python<'_>,
    text: String,
    png: Option<Vec<u8>>,
    ansi: Option<String>,
    id: Option<String>,
) -> PyResult<String> {
    enter(py, |cx| {
        let update = id.as_ref().and_then(|_| cx.interp.output().updater());
        let id = id.unwrap_or_else(frit_stdlib::display::new_id);
        let display = Display { png, ansi, id: Some(id.clone()), ..Display::text(text) };
        match update {
            Some(update) => update(&display).map_err(frit_interp::Error::from)?,
            None => cx.interp.display(&display)?,
        }
        Ok(id)
    })
}

/// The output of frit as a library.
pub struct PythonsStreams;

fn write_to_python(stream: &str, text: &str) -> io::Result<()> {
    Python::attach(|py| Ok(py.import("sys")?.getattr(stream)?.call_method1("write", (text,)).map(drop)?))
}

impl Output for PythonsStreams {
    fn stdout(&mut self, text: &str) -> io::Result<()> {
        write_to_python("stdout", text)
    }

    fn stderr(&mut self, text: &str) -> io::Result<()> {
        write_to_python("stderr", text)
    }
}
