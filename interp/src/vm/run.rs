//! Compiles and runs scripts, inputs and the library's definitions.
//! Invariant: a script or an input ends with no array error outstanding, and with the interpreter ready for the next.

use std::path::Path;
use std::rc::{Rc, Weak};

use super::globals::MAIN;
use crate::code::{self, Code, Home};
use crate::syntax::ast::{Block, Imported, StmtKind};
use crate::{Command, Error, ErrorKind, Interpreter, Object, Result, Source, Span, Value, limits, syntax};

/// Compiled top-level code, which can run many times.
pub struct Program {
    pub code: Rc<Code>,
}

/// See `Interpreter::flush_later`.
#[derive(Default)]
pub(super) struct OpenFiles(pub Vec<Weak<dyn Object>>);

impl Error {
    pub(super) fn leaving_top_level(self) -> Error {
        self.leaving(&"".into())
    }
}

impl Interpreter {
    /// Runs a script. `name` is its path, beside which `import` looks.
    pub fn run_script(&mut self, name: &str, text: &str) -> Result<()> {
        let path = std::path::absolute(name).ok();
        let folder = path.as_deref().and_then(Path::parent).map(|folder| Value::from(&*folder.to_string_lossy()));
        let file = path.filter(|path| path.is_file());
        let outer_folder = self.replace_first_folder(folder.unwrap_or_else(|| "".into()));
        let outer_file = self.globals.set_file(MAIN, file.map(|file| file.to_string_lossy().into()));
        let result = self.run_input(name, text);
        self.globals.set_file(MAIN, outer_file);
        self.replace_first_folder(outer_folder);
        result.map(drop)
    }

    /// Runs typed input, and gives the value of its last statement if that is an expression (or else `None`).
    pub fn run_input(&mut self, name: &str, text: &str) -> Result<Value> {
        let program = self.compile(name, text)?;
        // A check that Ctrl-C left waiting may have failed between two inputs.
        self.undo_changes_after_failure();
        let result = match self.execute(&program) {
            Err(error) if error.kind() == ErrorKind::KeyboardInterrupt => Err(error),
            // An array error that is still outstanding came first.
            result => self.settle().and_then(|()| self.close_abandoned()).and(result),
        }
        .map_err(|error| {
            if error.kind() == ErrorKind::KeyboardInterrupt {
                self.interrupt.clear();
            }
            self.undo_changes_after_failure();
            self.word_error(error)
        });
        let files: Vec<_> = self.state::<OpenFiles>().0.iter().filter_map(Weak::upgrade).collect();
        let flushed = files.iter().map(|file| file.flush()).fold(Ok(()), Result::and);
        result.and_then(|value| flushed.map(|()| value))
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
        if is_for_python(source) {
            self.globals.set_python_functions(namespace, true);
        }
        self.compile_parsed(source, namespace, None, || syntax::parse(source.slice(span), span.start))
    }

    pub(super) fn compile_parsed(
        &mut self,
        source: &Rc<Source>,
        namespace: u32,
        class_name: Option<&str>,
        parse: impl FnOnce() -> Result<Block>,
    ) -> Result<Program> {
        // The resolver recurses over the tree, whose height is bounded.
        stacker::maybe_grow(limits::STACK_RESERVE / 4, limits::STACK_RESERVE, || {
            let mut block = parse()?;
            let keeps_annotations_as_text = self.globals.note_future_import(namespace, imports_annotations(&block));
            let setting = syntax::Setting { source, keeps_annotations_as_text, class_name };
            let scope = syntax::resolve(&mut block, setting, &mut |name| self.globals.slot(namespace, name))?;
            let is_undone = !source.is_library || self.globals.is_for_python(namespace);
            Ok(Program { code: code::lower(&block, &scope, source, Home { namespace, is_undone }) })
        })
    }

    /// Gives the value as `run_input` does, but leaves array work and its errors pending.
    pub fn execute(&mut self, program: &Program) -> Result<Value> {
        let outer = std::mem::replace(&mut self.namespace, program.code.namespace);
        let base = self.push_frame(&program.code);
        let result = self.run_frame(base, &program.code, &[]).map(|()| self.take_result().into_value());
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
        self.globals.set_python_functions(namespace, self.registry.is_python_module(table));
        let program = self.compile_in(&source, source.span(), namespace).map_err(Error::leaving_top_level)?;
        self.execute(&program)
    }

    /// Drops the frames that a panic left behind.
    pub fn recover(&mut self) {
        self.registers.clear();
        (self.base, self.call_depth, self.data_depth) = (0, 0, 0);
        (self.in_library, self.namespace, self.running) = (false, MAIN, None);
    }
}

/// A notebook that nbconvert has exported has the ending `.py` too, but must mean what its cells did.
fn is_for_python(source: &Source) -> bool {
    Path::new(&source.name).extension().is_some_and(|extension| extension == "py") && !source.text.contains("\n# In[")
}

fn imports_annotations(block: &Block) -> bool {
    let mut imports =
        block.iter().flat_map(|stmt| if let StmtKind::Import(imports) = &stmt.kind { &imports[..] } else { &[] });
    imports.any(|import| {
        &*import.module == "__future__" && matches!(&import.what, Imported::Member(name) if &**name == "annotations")
    })
}
