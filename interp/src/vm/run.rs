//! Compiles and runs scripts, inputs and the library's definitions.
//! Invariant: a script or an input ends with no array error outstanding, and with the interpreter ready for the next.

use std::path::Path;
use std::rc::Rc;

use super::globals::MAIN;
use crate::code::{self, Code};
use crate::{Command, Error, ErrorKind, Interpreter, Result, Source, Span, Value, limits, syntax};

/// Compiled top-level code, which can run many times.
pub struct Program {
    pub code: Rc<Code>,
}

impl Error {
    pub(super) fn leaving_top_level(self) -> Error {
        self.leaving(&"".into())
    }
}

impl Interpreter {
    /// Runs a script. `name` is its path, beside which `import` looks.
    pub fn run_script(&mut self, name: &str, text: &str) -> Result<()> {
        let directory = Path::new(name).parent().unwrap_or(Path::new("")).to_owned();
        let outer = std::mem::replace(&mut self.directory, directory);
        let result = self.run_input(name, text);
        self.directory = outer;
        result.map(drop)
    }

    /// Runs typed input, and gives the value of its last statement if that is an expression (or else `None`).
    pub fn run_input(&mut self, name: &str, text: &str) -> Result<Value> {
        let program = self.compile(name, text)?;
        // A check that Ctrl-C left waiting may have failed between two inputs.
        self.undo_changes_after_failure();
        match self.execute(&program) {
            Err(error) if error.kind() == ErrorKind::KeyboardInterrupt => Err(error),
            // An array error that is still outstanding came first.
            result => self.settle().and(result),
        }
        .inspect_err(|error| {
            if error.kind() == ErrorKind::KeyboardInterrupt {
                self.interrupt.clear();
            }
            self.undo_changes_after_failure();
        })
    }

    pub fn compile(&mut self, name: &str, text: &str) -> Result<Program> {
        let source = self.sources.add(name, text, false)?;
        self.compile_in(&source, source.span(), MAIN).map_err(Error::leaving_top_level)
    }

    /// Compiles `code`, the end of a command's argument or its cell, so that errors point into the command.
    pub fn compile_argument(&mut self, command: &Command, code: &str) -> Result<Program> {
        let is_cell = command.body.as_deref().is_some_and(|body| !code.is_empty() && body.ends_with(code));
        let whole = if is_cell { command.body_span } else { command.argument_span };
        match self.sources.containing(whole).filter(|source| source.slice(whole).ends_with(code)) {
            Some(source) => {
                self.compile_in(&source, Span { start: whole.end - code.len() as u32, ..whole }, self.namespace)
            }
            None => self.compile("<command>", code),
        }
    }

    pub(super) fn compile_in(&mut self, source: &Rc<Source>, span: Span, namespace: u32) -> Result<Program> {
        if Path::new(&source.name).extension().is_some_and(|extension| extension == "py") {
            self.globals.set_python_functions(namespace, true);
        }
        // The resolver recurses over the tree, whose height is bounded.
        stacker::maybe_grow(limits::STACK_RESERVE / 4, limits::STACK_RESERVE, || {
            let mut block = syntax::parse(source.slice(span), span.start)?;
            let scope = syntax::resolve(&mut block, &mut |name| self.globals.slot(namespace, name))?;
            Ok(Program { code: code::lower(&block, &scope, source, namespace) })
        })
    }

    /// Gives the value as `run_input` does, but leaves array work and its errors pending.
    pub fn execute(&mut self, program: &Program) -> Result<Value> {
        let outer = std::mem::replace(&mut self.namespace, program.code.namespace);
        let result = self.run_frame(self.registers.len(), &program.code, &[]);
        self.namespace = outer;
        result.map_err(Error::leaving_top_level)
    }

    /// Runs `work` on the evaluator's own stack, which `execute` and `call` would otherwise set up each time.
    pub fn repeatedly<T>(&mut self, work: impl FnOnce(&mut Interpreter) -> T) -> T {
        stacker::maybe_grow(limits::STACK_AT_START, limits::STACK_BYTES, || work(self))
    }

    /// The value of the `def` or the assignment that starts `text`, which is library code of the registry's `table`.
    pub(crate) fn define(&mut self, file: &str, text: &str, table: u32) -> Result<Value> {
        let source = self.sources.add(file, text, true)?;
        let namespace = self.globals.library_namespace(table, self.registry.table_name(table));
        let program = self.compile_in(&source, source.span(), namespace).map_err(Error::leaving_top_level)?;
        self.execute(&program)
    }

    /// Drops the frames that a panic left behind.
    pub fn recover(&mut self) {
        self.registers.clear();
        (self.base, self.call_depth, self.data_depth) = (0, 0, 0);
        (self.in_library, self.namespace) = (false, MAIN);
    }
}
