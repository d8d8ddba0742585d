//! Imports built-in modules, then the user's files, and then Python's modules.
//! Invariant: a file runs once, in a namespace of its own, unless it fails.

use std::path::{Path, PathBuf};
use std::rc::Rc;

use crate::code::{Code, Imported};
use crate::{Error, ErrorKind, Interpreter, Module, Result, Value, advice, bail, error, script};

const PACKAGE_FILE: &str = "__init__";

#[derive(Default)]
struct FirstFolder(Option<Value>);

impl Interpreter {
    #[cold]
    pub(super) fn run_import(&mut self, code: &Code, name: &str, what: &Imported) -> Result<Value> {
        let name = &self.absolute_name(code, name)?;
        let module = self.import(name)?;
        self.note_import(code, name);
        match (what, name.split_once('.')) {
            (Imported::Root, Some((root, _))) => self.import(root),
            (Imported::Root | Imported::Module, _) => Ok(module),
            (Imported::Member(member), _) => match self.attribute(&module, member) {
                Err(_) if self.find_file(&format!("{name}.{member}"))?.is_some() => {
                    self.import(&format!("{name}.{member}"))
                }
                Err(_)
                    if module.foreign().is_some()
                        && let Some(submodule) = self.python_module(&format!("{name}.{member}"))? =>
                {
                    Ok(submodule)
                }
                Err(error) if module.foreign().is_some() && error.is(ErrorKind::AttributeError) => {
                    bail!(ImportError, "cannot import name '{member}' from '{name}'")
                }
                found => found.map_err(|mut error| {
                    if error.kind() == ErrorKind::AttributeError {
                        error.0.kind = ErrorKind::ImportError;
                    }
                    error
                }),
            },
        }
    }

    /// What a name that starts with dots means in the file of this code.
    fn absolute_name(&self, code: &Code, name: &str) -> Result<String> {
        let rest = name.trim_start_matches('.');
        if rest.len() == name.len() {
            return Ok(name.to_owned());
        }
        let own = self.globals.implied(code.namespace, "__name__").unwrap_or_default();
        let is_package = Path::new(&code.source.name).file_stem().is_some_and(|stem| stem == PACKAGE_FILE);
        let mut parts: Vec<&str> = own.as_str().unwrap_or_default().split('.').collect();
        parts.truncate((parts.len() + usize::from(is_package)).saturating_sub(name.len() - rest.len()));
        if parts.is_empty() {
            bail!(ImportError, "attempted relative import with no known parent package");
        }
        parts.extend(Some(rest).filter(|rest| !rest.is_empty()));
        Ok(parts.join("."))
    }

    #[cold]
    pub(super) fn import_all(&mut self, code: &Code, name: &str) -> Result<()> {
        let name = &self.absolute_name(code, name)?;
        let module = self.import(name)?;
        let is_numpy = self.registry.module(name).is_some_and(|table| Some(table) == self.registry.module("numpy"));
        if !is_numpy {
            self.note_import(code, name);
        }
        let members = match self.find_attribute(&module, "__all__")? {
            Some(listed) => self.collect(&listed)?.iter().map(|name| self.str(name)).collect::<Result<_>>()?,
            None => self.attribute_names(&module),
        };
        if matches!(&module, Value::Module(own) if own.is_builtin && own.name.starts_with("scipy")) {
            let known = Value::tuple(members.iter().map(|member| member.as_str().into()));
            if let Some(Value::Dict(lacking)) = self.ask_python("other_members", [name.as_str().into(), known])? {
                for (member, value) in lacking.items() {
                    self.globals.set(self.namespace, &member.as_str().unwrap_or_default().into(), value);
                }
            }
        }
        for member in members {
            // Most of NumPy's names stand bare already, and need not be loaded or listed as the user's variables.
            let is_bare = is_numpy && self.registry.help("builtins", &member).is_none();
            if !is_bare || self.globals.get(self.namespace, &member).is_some() {
                let value = match self.attribute(&module, &member) {
                    Err(_) => self.import(&format!("{name}.{member}"))?,
                    Ok(value) => value,
                };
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

    pub fn import(&mut self, name: &str) -> Result<Value> {
        let root = name.split('.').next().unwrap_or_default();
        if root == "matplotlib"
            && let Some(real) = self.python_module(name)?
        {
            return Ok(real);
        }
        if let Some(table) = self.registry.module(name) {
            return Ok(self.builtin_module(table));
        }
        // As in Python, a folder with no `__init__` comes last.
        let path = match if self.users_file(root)?.is_some() { None } else { self.python_module(name)? } {
            Some(Value::Str(source)) => Some(PathBuf::from(&*source)),
            Some(module) => return Ok(module),
            None => self.find_file(name)?,
        };
        let parent = name.rsplit_once('.').filter(|(parent, _)| self.registry.module(parent).is_none());
        let parent = parent
            .map(|(parent, last)| self.nested("importing", |this| Ok((this.import(parent)?, last))))
            .transpose()?;
        let Some(path) = path else { return Err(self.no_module(name)) };
        if let Some(module) = self.user_modules.get(&path) {
            return Ok(module.clone());
        }
        let module = self.run_module(name, &path)?;
        if let Some((parent, last)) = parent {
            self.set_attribute(&parent, last, module.clone())?;
        }
        Ok(module)
    }

    /// One of Python's modules, or the path of its source if frit is to run that itself.
    fn python_module(&mut self, name: &str) -> Result<Option<Value>> {
        if !self.has_python() || self.in_library {
            return Ok(None);
        }
        let args = [name.into(), self.builtin("sys.path")?, self.builtin("sys.argv")?];
        self.ask_python("import_module", args)
    }

    fn no_module(&self, name: &str) -> Error {
        let error = error!(ModuleNotFoundError, "No module named '{name}'");
        let help = match advice::for_module(name) {
            _ if self.has_python() => "install it with pip, in the environment that holds frit".to_owned(),
            Some(advice) => return error.with_help(format!("{advice}; {}", advice::FOR_PYTHON)),
            None => format!("{}; {}", advice::modules_beside(&self.registry, name), advice::FOR_PYTHON),
        };
        error.with_help(help).suggesting(name, self.registry.modules())
    }

    /// A module's file, or a package's, or the folder of a package that has none. It is in `sys.path`.
    fn find_file(&mut self, name: &str) -> Result<Option<PathBuf>> {
        if self.registry.module(name.split('.').next().unwrap_or_default()).is_some() {
            return Ok(None);
        }
        let listed = self.builtin("sys.path")?.sequence_items().unwrap_or_default();
        let roots = listed.iter().filter_map(Value::as_str).map(Path::new);
        let stems: Vec<PathBuf> = roots.map(|root| root.join(name.replace('.', "/"))).collect();
        let files = stems.iter().flat_map(|stem| [stem.join(PACKAGE_FILE), stem.clone()]);
        let mut files = files.flat_map(|stem| ["gpu", "py"].map(|extension| stem.with_extension(extension)));
        let found = files.find(|file| file.is_file()).or_else(|| stems.iter().find(|stem| stem.is_dir()).cloned());
        Ok(found.map(std::path::absolute).transpose()?)
    }

    /// The file of the user's that `import` would run for this name.
    pub fn users_file(&mut self, name: &str) -> Result<Option<PathBuf>> {
        Ok(self.find_file(name)?.filter(|path| path.is_file()))
    }

    /// One of the user's files, if it has been imported under this name.
    pub fn imported_module(&self, name: &str) -> Option<Value> {
        self.user_modules.values().find(|module| matches!(module, Value::Module(own) if &*own.name == name)).cloned()
    }

    /// Sets the folder in which `import` looks first, and gives the one before.
    pub(super) fn replace_first_folder(&mut self, folder: Value) -> Value {
        let Ok(Value::List(folders)) = self.builtin("sys.path") else { return folder };
        let own = self.state::<FirstFolder>();
        let before = own.0.replace(folder.clone()).unwrap_or_else(|| "".into());
        // The program may have put others in front of it.
        if let Some(place) = folders.borrow_mut().iter_mut().find(|each| each.as_str() == before.as_str()) {
            *place = folder;
        }
        before
    }

    fn run_module(&mut self, name: &str, path: &Path) -> Result<Value> {
        let id = self.globals.new_namespace(name, None);
        self.globals.set_file(id, Some(path.to_string_lossy().into()));
        let module = Value::Module(Rc::new(Module { name: name.into(), id, is_builtin: false }));
        // Listed before it runs, so that files may import each other.
        self.user_modules.insert(path.to_owned(), module.clone());
        self.run_file(path, id).map(|()| module).inspect_err(|_| _ = self.user_modules.remove(path))
    }

    pub(super) fn run_file(&mut self, path: &Path, id: u32) -> Result<()> {
        self.note_version(path);
        let text = if path.is_dir() { String::new() } else { script::read_file(path)? };
        let shown = std::env::current_dir().ok().and_then(|here| path.strip_prefix(here).ok()).unwrap_or(path);
        let program = self
            .sources
            .add(&shown.to_string_lossy(), &text, false)
            .and_then(|source| self.compile_in(&source, source.span(), id));
        program.map_err(Error::leaving_top_level).and_then(|program| self.execute(&program)).map(drop)
    }
}
