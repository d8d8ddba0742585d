//! Finds entries, and turns them into values.
//! Invariant: an entry becomes a value once, on first use, so a name always means the same object.

use std::rc::Rc;

use super::{Binding, Builtin, Definition, Native, Registry, is_private};
use crate::class::WRAPPED;
use crate::{CallArgs, Function, Interpreter, Module, Result, Value, bail, error};

/// What looking up an attribute found.
pub(crate) enum Member {
    Plain(Value),
    /// A function that takes the object as its first argument.
    Method(Value),
}

/// The table of `builtins`, which is made first.
const BUILTINS: u32 = 0;

impl Registry {
    /// The table of a built-in class's methods.
    pub(crate) fn class_table(&self, name: &str) -> Option<u32> {
        self.table_numbers.get(name).copied().filter(|&table| !self.tables[table as usize].is_module)
    }

    /// The tables of the classes that have a pure primitive. No pure code makes an object of any other.
    pub(crate) fn pure_class_tables(&self) -> impl Iterator<Item = u32> {
        (0..)
            .zip(&self.tables)
            .filter(|(_, table)| !table.is_module && table.has_pure_primitive)
            .map(|(number, _)| number)
    }

    pub fn is_python_module(&self, table: u32) -> bool {
        self.tables[table as usize].is_python
    }

    /// Whether this is the name of such a module.
    pub fn names_python_module(&self, name: &str) -> bool {
        self.module(name).is_some_and(|table| self.is_python_module(table))
    }

    pub(crate) fn is_pure(&self, entry: u32) -> bool {
        self.entries[entry as usize].is_pure
    }

    pub(crate) fn python_entry(&self, name: &str) -> Option<u32> {
        self.python_entries.get(name).copied()
    }

    pub(crate) fn table_name(&self, table: u32) -> &'static str {
        self.tables[table as usize].name
    }

    #[inline]
    pub(crate) fn binding(&self, entry: u32) -> Binding {
        self.entries[entry as usize].binding
    }

    pub(crate) fn constructor(&self, module: &str, name: &str) -> Option<Rc<Native>> {
        self.constructors.get(&(module, name)).cloned()
    }

    /// A built-in module, by the name that imports it.
    pub(crate) fn module(&self, name: &str) -> Option<u32> {
        if let Some(&table) = self.table_numbers.get(name) {
            return self.tables[table as usize].is_module.then_some(table);
        }
        let (parent, last) = name.rsplit_once('.').filter(|_| name.len() < 256)?;
        match self.entries[self.member(self.module(parent)?, last)? as usize].definition {
            Definition::Module(table) => Some(table),
            Definition::Alias(target) => self.module(target),
            _ => None,
        }
    }

    /// The entry that a bare name means to a user, or to the library code of table `home`.
    pub(crate) fn bare(&self, name: &str, home: Option<u32>) -> Option<u32> {
        let numpy = self.module("numpy");
        let bare = || self.member(BUILTINS, name).or_else(|| self.member(numpy?, name));
        match home {
            None => bare().filter(|_| !is_private(name)),
            Some(home) if self.is_python_module(home) => {
                self.member(home, name).or_else(|| self.member(BUILTINS, name))
            }
            Some(home) if Some(home) != numpy && self.tables[home as usize].is_module => {
                self.member(home, name).or_else(bare)
            }
            Some(home) => bare().or_else(|| self.member(home, name)),
        }
    }

    pub(crate) fn entry_count(&self) -> usize {
        self.entries.len()
    }
}

impl Interpreter {
    /// A built-in by its dotted path: `numpy.linalg.norm`, `len`, `numpy._private`.
    pub fn builtin(&mut self, path: &str) -> Result<Value> {
        let registry = self.registry();
        match (registry.at_path(path), registry.module(path)) {
            (Some(entry), _) => self.entry_value(entry),
            (None, Some(table)) => Ok(self.builtin_module(table)),
            (None, None) => bail!(NameError, "frit has no '{path}'"),
        }
    }

    /// Gives the public names of a built-in module the values that they have in one of Python's. It must come before any
    /// of them is used.
    pub fn replace_module(&mut self, name: &str, replacement: &Value) -> Result<()> {
        let registry = self.registry().clone();
        let Some(table) = registry.module(name) else { bail!(NameError, "frit has no '{name}'") };
        for member in registry.members(name) {
            if let Some((entry, value)) = registry.member(table, member).zip(self.find_attribute(replacement, member)?)
            {
                self.loaded[entry as usize] = Some(value);
            }
        }
        Ok(())
    }

    /// The module or type, and the name, under which a built-in is declared.
    pub fn path_of(&self, value: &Value) -> Option<(&'static str, &'static str)> {
        let entry = &self.registry().entries[self.entry_of(value)? as usize];
        Some((self.registry().table_name(entry.table), entry.name))
    }

    /// Whether this is one of `Registry::python_functions`, whose path is that of the other meaning.
    pub fn is_python_function(&self, value: &Value) -> bool {
        let mut entries = self.registry().python_entries.values();
        entries.any(|&entry| self.loaded[entry as usize].as_ref().is_some_and(|loaded| loaded.is(value)))
    }

    pub(crate) fn entry_of(&self, value: &Value) -> Option<u32> {
        let (registry, address) = (self.registry(), value.address().filter(|_| value.foreign().is_none())?);
        let is_declaration = |(loaded, entry): (&Option<Value>, &super::Entry)| {
            loaded.as_ref().is_some_and(|loaded| loaded.address() == Some(address))
                && !matches!(entry.definition, Definition::Alias(_))
        };
        self.loaded.iter().zip(&registry.entries).position(is_declaration).map(|entry| entry as u32)
    }

    pub(crate) fn builtin_module(&mut self, table: u32) -> Value {
        let name = self.registry().table_name(table);
        let new = || Value::Module(Rc::new(Module { name: name.into(), id: table, is_builtin: true }));
        self.builtin_modules.entry(table).or_insert_with(new).clone()
    }

    pub(crate) fn visible_member(&self, table: u32, name: &str) -> Option<u32> {
        self.registry().member(table, name).filter(|_| self.in_library || !is_private(name))
    }

    #[inline]
    pub(crate) fn entry_value(&mut self, entry: u32) -> Result<Value> {
        match &self.loaded[entry as usize] {
            Some(value) => Ok(value.clone()),
            None => self.nested("loading the library", |interp| interp.load(entry)),
        }
    }

    #[cold]
    fn load(&mut self, number: u32) -> Result<Value> {
        let registry = self.registry().clone();
        let entry = &registry.entries[number as usize];
        let value = match &entry.definition {
            &Definition::Native(Builtin { doc, call, overload, .. }) => {
                let owner = registry.table_name(entry.table);
                let mut native = match overload {
                    Some(overload) => Native::new(doc.signature, move |interp, args| match call(interp, args) {
                        Err(error) if error.is(crate::ErrorKind::TypeError) => {
                            overload(interp, args, call)?.ok_or(error)
                        }
                        result => result,
                    }),
                    None => Native::new(doc.signature, call),
                };
                native.takes_payload = native.is_method()
                    && entry.name != "__getitem__"
                    && (owner == "_special" || WRAPPED.contains(&owner));
                native.takes_sequences = owner.starts_with("numpy") || owner == "ndarray";
                Value::Native(Rc::new(native))
            }
            Definition::Class(_) => match registry.table_name(entry.table) {
                "builtins" => self.builtin_class(entry.name).into(),
                module => self.builtin_class(&format!("{module}.{}", entry.name)).into(),
            },
            Definition::Computed(_, make) => make(self)?,
            Definition::Alias(target) => self.builtin(target)?,
            Definition::Bound { method, receiver } => {
                let object = self.builtin(receiver)?;
                self.attribute(&object, method.rsplit('.').next().unwrap_or(method))?
            }
            &Definition::Forwarded { method, receiver, signature } => {
                Native::closure(signature, move |interp, args| {
                    let receiver = interp.builtin(receiver)?;
                    let object = interp.call(&receiver, [])?;
                    let method = interp.attribute(&object, method.rsplit('.').next().unwrap_or(method))?;
                    interp.call(&method, CallArgs::new(args.rest(0).to_vec()).with_keywords(&args[1]))
                })
            }
            Definition::Module(table) => self.builtin_module(*table),
            Definition::Library(item) => self.define(item.file, &("\n".repeat(item.line) + item.text), entry.table)?,
        };
        self.loaded[number as usize] = Some(value.clone());
        Ok(value)
    }

    /// A function with these parameters and no body. Its defaults may use the bare names.
    #[cold]
    pub(crate) fn parse_signature(&mut self, text: &'static str) -> Result<Rc<Function>> {
        match self.define("<signature>", &format!("def {text}: pass"), BUILTINS)? {
            Value::Function(function) => Ok(function),
            _ => Err(error!(SystemError, "'{text}' is not a signature")),
        }
    }
}
