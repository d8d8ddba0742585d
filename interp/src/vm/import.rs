//! Imports built-in modules, and the user's files.
//! Invariant: a file runs once, in a namespace of its own, unless it fails.

use std::rc::Rc;

use crate::code::{Code, Imported};
use crate::{Error, ErrorKind, Interpreter, Module, Result, Value, advice, error, script};

impl Interpreter {
    #[cold]
    pub(super) fn run_import(&mut self, code: &Code, name: &str, what: &Imported) -> Result<Value> {
        let module = self.import(name)?;
        self.note_import(code, name);
        match (what, name.split_once('.')) {
            (Imported::Root, Some((root, _))) => self.import(root),
            (Imported::Root | Imported::Module, _) => Ok(module),
            (Imported::Member(member), _) => self.attribute(&module, member).map_err(|mut error| {
                if error.kind() == ErrorKind::AttributeError {
                    error.0.kind = ErrorKind::ImportError;
                }
                error
            }),
        }
    }

    #[cold]
    pub(super) fn import_all(&mut self, code: &Code, name: &str) -> Result<()> {
        let module = self.import(name)?;
        let is_numpy = self.registry.module(name).is_some_and(|table| Some(table) == self.registry.module("numpy"));
        if !is_numpy {
            self.note_import(code, name);
        }
        for member in self.attribute_names(&module) {
            // Most of NumPy's names stand bare already, and need not be loaded or listed as the user's variables.
            let is_bare = is_numpy && self.registry.help("builtins", &member).is_none();
            if !is_bare || self.globals.get(self.namespace, &member).is_some() {
                let value = self.attribute(&module, &member)?;
                self.globals.set(self.namespace, &member.into(), value);
            }
        }
        Ok(())
    }

    /// A file starts as if after `from numpy import *`. Any other import of NumPy shows that it was written for Python.
    fn note_import(&mut self, code: &Code, name: &str) {
        let root = name.split('.').next().and_then(|root| self.registry.module(root));
        if !code.is_library && root == self.registry.module("numpy") {
            self.globals.set_python_functions(code.namespace, true);
        }
    }

    fn import(&mut self, name: &str) -> Result<Value> {
        if let Some(table) = self.registry.module(name) {
            return Ok(self.builtin_module(table));
        }
        let path = self.directory.join(format!("{name}.gpu"));
        if let Some(module) = self.user_modules.get(&path) {
            return Ok(module.clone());
        }
        if name.contains('.') || !path.is_file() {
            let error = error!(ModuleNotFoundError, "No module named '{name}'");
            return Err(match advice::for_module(name) {
                Some(advice) => error.with_help(advice),
                None => error
                    .with_help(advice::modules_beside(&self.registry, name))
                    .suggesting(name, self.registry.modules()),
            });
        }
        let text = script::read_file(&path)?;
        let id = self.globals.new_namespace(name, None);
        let module = Value::Module(Rc::new(Module { name: name.into(), id, is_builtin: false }));
        // Listed before it runs, so that files may import each other.
        self.user_modules.insert(path.clone(), module.clone());
        let program = self
            .sources
            .add(&path.to_string_lossy(), &text, false)
            .and_then(|source| self.compile_in(&source, source.span(), id));
        if let Err(error) = program.map_err(Error::leaving_top_level).and_then(|program| self.execute(&program)) {
            self.user_modules.remove(&path);
            return Err(error);
        }
        Ok(module)
    }
}
