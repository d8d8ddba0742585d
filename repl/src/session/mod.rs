//! A program's variables and devices, which every front end drives in the same way.
//! Invariant: whatever an input does, it ends in a result or a `Failure`, and the next one can run.

mod bug;
mod faults;
mod worker;

use std::rc::Rc;

use frit_gpu::{DeviceId, Runtime};
use frit_interp::syntax::{self, Highlight};
use frit_interp::{Display, Interpreter, Output, Registry, Result, Value};
pub use worker::Worker;

use crate::commands::Commands;
use crate::failure::Failure;
use crate::html;

#[derive(Clone, Copy, Default)]
pub struct Options {
    pub device: Option<DeviceId>,
    pub fast_math: bool,
}

pub struct Session {
    pub interp: Interpreter,
    /// The device that was asked for by name at the start.
    required: Option<DeviceId>,
}

impl Options {
    /// Starts the driver in the background.
    pub fn runtime(self) -> Rc<Runtime> {
        let runtime = Rc::new(match (self.device, frit_stdlib::mpi::Job::detect()) {
            (None, Some(job)) => Runtime::preferring_card(job.card),
            (device, _) => Runtime::new(device),
        });
        runtime.set_fast_math(self.fast_math);
        runtime
    }
}

impl Session {
    pub fn new(options: Options, output: Box<dyn Output>) -> Session {
        Session { required: options.device, ..Session::over(options.runtime(), frit_stdlib::registry(), output) }
    }

    pub fn over(runtime: Rc<Runtime>, registry: Registry, output: Box<dyn Output>) -> Session {
        let mut interp = Interpreter::new(runtime, registry, output);
        interp.set_host(Rc::new(Commands));
        Session { interp, required: None }
    }

    /// A session on the CPU, and what it prints.
    #[cfg(test)]
    pub fn captured() -> (Session, frit_interp::Captured) {
        let output = frit_interp::Captured::default();
        (Session::new(Options { device: Some(DeviceId::Cpu), fast_math: false }, Box::new(output.clone())), output)
    }

    /// Waits for a card that was asked for by name, and says why it cannot be had.
    pub fn require_device(&self) -> Result<(), String> {
        let Some(id @ DeviceId::Cuda(_)) = self.required else { return Ok(()) };
        self.interp.runtime().current_device().map(drop).map_err(|error| format!("cannot use {id}: {}", error.message))
    }

    pub fn run_script(&mut self, name: &str, text: &str) -> Result<(), Failure> {
        self.guarded(|interp| interp.run_script(name, text))
    }

    /// Runs typed input, and gives the echo of its last value, which also becomes `_`. A final `;` silences it.
    pub fn run_input(&mut self, name: &str, text: &str) -> Result<Option<Display>, Failure> {
        self.guarded(|interp| {
            let echo = echo(interp, name, text)?;
            let show = interp.builtin("matplotlib.pyplot._show_changes")?;
            interp.call(&show, [])?;
            Ok(echo.map(|(_, text)| Display::text(text)))
        })
    }

    /// Runs a notebook's cell: as `run_input` does, but with HTML for an array, and showing the figures left open.
    pub fn run_cell(&mut self, name: &str, text: &str) -> Result<Option<Display>, Failure> {
        self.guarded(|interp| {
            let echo = echo(interp, name, text);
            // A failed cell's figure is shown too, or the next cell would draw on it.
            let shown = interp.builtin("matplotlib.pyplot.show").ok().map(|show| interp.call(&show, []));
            let echo = echo?;
            shown.transpose()?;
            let Some((value, text)) = echo else { return Ok(None) };
            let html = if let Value::Array(array) = &value { html::array(interp, array)? } else { None };
            Ok(Some(Display { html, ..Display::text(text) }))
        })
    }

    /// Evaluates an expression on a front end's behalf, leaving `_` alone.
    pub fn evaluate(&mut self, expression: &str) -> Result<String, Failure> {
        self.guarded(|interp| interp.run_input("<expression>", expression).and_then(|value| interp.repr(&value)))
    }

    fn guarded<T>(&mut self, work: impl FnOnce(&mut Interpreter) -> Result<T>) -> Result<T, Failure> {
        self.interp.runtime().begin_input(false);
        let result = bug::contain(&mut self.interp, work);
        self.interp.runtime().interrupt().clear();
        self.interp.runtime().take_notices().iter().for_each(|notice| self.interp.notice(notice));
        let loss = faults::take_loss(&self.interp);
        match result {
            Ok(value) => {
                loss.inspect(|loss| self.interp.notice(loss));
                Ok(value)
            }
            Err(error) => Err(Failure::new(&self.interp, &faults::with_advice(&self.interp, error, loss))),
        }
    }
}

/// Runs input, and gives its value and that value's text, if it is to be shown.
fn echo(interp: &mut Interpreter, name: &str, text: &str) -> Result<Option<(Value, String)>> {
    let value = interp.run_input(name, text)?;
    let last = syntax::highlight(text).into_iter().rfind(|(_, kind)| *kind != Highlight::Comment);
    if value.is_none() || last.is_some_and(|(range, _)| text[range].trim_end().ends_with(';')) {
        return Ok(None);
    }
    let text = interp.repr(&value)?;
    interp.settle()?;
    interp.set_global("_", value.clone());
    Ok(Some((value, text)))
}
