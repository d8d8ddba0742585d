//! Tests of the language and its library together, on the CPU.

mod array_errors;
mod classes;
mod code;
mod derivatives;
mod errors;
mod examples;
mod files;
mod language;
mod late_errors;
mod library;
mod limits;
mod loops;
mod npy;
mod operators;
mod plots;
mod recall;
mod selections;
mod steady;
mod tables;
mod text;

use std::rc::Rc;

use frit_gpu::{DeviceId, Runtime};
use frit_interp::{Captured, Interpreter, Registry};

/// An interpreter, and what it has printed.
struct Prompt {
    interp: Interpreter,
    output: Captured,
}

impl Prompt {
    fn new() -> Prompt {
        Prompt::with(frit_stdlib::registry())
    }

    fn with(registry: Registry) -> Prompt {
        let output = Captured::default();
        let runtime = Rc::new(Runtime::new(Some(DeviceId::Cpu)));
        Prompt { interp: Interpreter::new(runtime, registry, Box::new(output.clone())), output }
    }

    /// The error that the input raises, as shown. What it prints is dropped.
    fn raised_by(&mut self, input: &str) -> Option<String> {
        let error = self.interp.run_input("input", input).err();
        self.output.take_stdout();
        error.map(|error| self.interp.render_error(&error, false))
    }

    /// Runs input that must succeed, such as a test's set-up.
    #[track_caller]
    fn run(&mut self, input: &str) {
        if let Some(error) = self.raised_by(input) {
            panic!("{error}");
        }
    }

    /// What the input prints and echoes, or its error as shown.
    fn enter(&mut self, input: &str) -> String {
        let value = self.interp.run_input("input", input);
        let echo = value.and_then(|value| if value.is_none() { Ok(String::new()) } else { self.interp.repr(&value) });
        let echo = echo.unwrap_or_else(|error| self.interp.render_error(&error, false));
        (self.output.take_stdout() + &echo).trim_end().to_owned()
    }
}
