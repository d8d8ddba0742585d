//! A program's variables and devices, which every front end drives in the same way.
//! Invariant: whatever an input does, it ends in a result or a `Failure`, and the next one can run.

mod bug;
mod faults;
mod worker;

use std::rc::Rc;

use frit_gpu::{DeviceId, Runtime};
use frit_interp::syntax::{self, Highlight};
use frit_interp::{Display, Interpreter, Output, Registry, Result, Value};
use frit_stdlib::{Ending, conclude_figures, display};
pub use worker::Worker;

use crate::commands::{self, Commands};
use crate::failure::Failure;

#[derive(Clone, Copy, Default)]
pub struct Options {
    pub device: Option<DeviceId>,
    pub fast_math: bool,
    pub numpy_random: bool,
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
        (Session::new(Options { device: Some(DeviceId::Cpu), ..Options::default() }, Box::new(output.clone())), output)
    }

    /// Waits for a card that was asked for by name, and says why it cannot be had.
    pub fn require_device(&self) -> Result<(), String> {
        let Some(id @ DeviceId::Cuda(_)) = self.required else { return Ok(()) };
        self.interp.runtime().current_device().map(drop).map_err(|error| format!("cannot use {id}: {}", error.message))
    }

    pub fn run_script(&mut self, name: &str, text: &str) -> Result<(), Failure> {
        self.guarded(|interp| with_figures(interp, Ending::Script, |interp| interp.run_script(name, text)))
    }

    /// Runs typed input or a notebook's cell, and gives the echo of its last value, which also becomes `_`.
    pub fn run_input(&mut self, name: &str, text: &str) -> Result<Option<Display>, Failure> {
        self.guarded(|interp| {
            commands::reload_if_asked(interp)?;
            with_figures(interp, Ending::Input, |interp| {
                let value = interp.run_input(name, text)?;
                echo(interp, value, text)
            })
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
            Err(error) => {
                let error = faults::with_advice(&self.interp, error, loss);
                Err(Failure::new(&mut self.interp, &error))
            }
        }
    }
}

/// Does some work, and then shows the figures that it leaves: after a failure too, or the next cell would draw on them.
pub fn with_figures<T>(
    interp: &mut Interpreter,
    ending: Ending,
    work: impl FnOnce(&mut Interpreter) -> Result<T>,
) -> Result<T> {
    let result = work(interp);
    let mut shown = conclude_figures(interp, ending);
    if interp.python.calls > 0 {
        shown = shown.and(interp.ask_python("conclude", [(ending == Ending::Input).into()]).map(drop));
    }
    result.and_then(|value| shown.map(|()| value))
}

/// What is shown of the last value of some code. A final `;` silences it.
pub fn echo(interp: &mut Interpreter, value: Value, code: &str) -> Result<Option<Display>> {
    let last = syntax::highlight(code).into_iter().rfind(|(_, kind)| *kind != Highlight::Comment);
    if value.is_none() || last.is_some_and(|(range, _)| code[range].trim_end().ends_with(';')) {
        return Ok(None);
    }
    let display = display::present(interp, &value)?;
    interp.settle()?;
    interp.set_global("_", value);
    Ok(display)
}
