//! Everything that a program can name without defining it: modules, functions, constants, methods.
//! Invariant: each is declared once, with its help, and declaring it parses and evaluates nothing.
//!
//! Names live in tables. A module's table has its dotted name (`numpy.linalg`); a built-in class's has the class's name (`str`,
//! `ndarray`, or an `Object`'s `type_name`). Bare names are those of `builtins`, then those of `numpy`. A name that
//! starts with `_` is private: only library code sees it, and it needs no help. A later declaration of a name
//! replaces an earlier one.

mod args;
mod help;
mod library;
mod load;

use std::rc::Rc;

pub use args::{Args, Native};
pub use help::Help;
pub(crate) use load::Member;
use rustc_hash::FxHashMap;

use crate::code::LoopDriver;
use crate::{Interpreter, Result, Value};

/// The body of a function written in Rust.
pub type Primitive = fn(&mut Interpreter, &Args) -> Result<Value>;

/// What a primitive does with types that its body refuses. It gives `None` for types that it refuses too.
pub type Overload = fn(&mut Interpreter, &Args, Primitive) -> Result<Option<Value>>;

/// A function written in Rust.
#[derive(Clone, Copy)]
pub struct Builtin {
    doc: Doc,
    call: Primitive,
    overload: Option<Overload>,
    has_effects: bool,
}

impl Builtin {
    /// `signature` is as in a `def`: `"cumsum(a, axis=None)"`. It binds the arguments, so `call` finds each at its
    /// parameter's position, with a tuple for `*args` and a dict for `**kwargs`. A default of `...` means "not given".
    pub const fn new(
        signature: &'static str,
        summary: &'static str,
        example: (&'static str, &'static str),
        call: Primitive,
    ) -> Builtin {
        Builtin { doc: Doc::new(signature, summary, example), call, overload: None, has_effects: false }
    }

    /// A function whose name starts with `_`, for library code alone.
    pub const fn private(signature: &'static str, call: Primitive) -> Builtin {
        Builtin::new(signature, "", ("", ""), call)
    }

    /// Marks an exception among functions that are declared inside `Registry::pure`.
    pub const fn with_effects(self) -> Builtin {
        Builtin { has_effects: true, ..self }
    }
}

/// The help for a name that is declared in Rust. A constant's signature is just its name.
#[derive(Clone, Copy, Debug)]
pub struct Doc {
    pub signature: &'static str,
    summary: &'static str,
    /// Input for the prompt, and all that it prints and echoes. A test runs each one.
    example: (&'static str, &'static str),
}

impl Doc {
    pub const fn new(signature: &'static str, summary: &'static str, example: (&'static str, &'static str)) -> Doc {
        Doc { signature, summary, example }
    }
}

type Maker = dyn Fn(&mut Interpreter) -> Result<Value>;

enum Definition {
    Native(Builtin),
    Class(Doc),
    Computed(Doc, Box<Maker>),
    Library(library::Item),
    /// The dotted path of another entry.
    Alias(&'static str),
    /// A method of a class in the library, bound to the object at the path `receiver`.
    Bound {
        method: &'static str,
        receiver: &'static str,
    },
    /// The same, but `receiver` is a function, which is asked for the object at each call.
    Forwarded {
        method: &'static str,
        receiver: &'static str,
        signature: &'static str,
    },
    Module(u32),
}

struct Entry {
    table: u32,
    name: &'static str,
    definition: Definition,
    binding: Binding,
    is_pure: bool,
}

/// What becomes of the object on which an entry of its type is looked up.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Binding {
    /// It is the first argument of a later call.
    Method,
    /// The entry is called with it at once, as `a.shape` is.
    Property,
    /// Nothing, as with `{}.fromkeys`.
    Static,
}

struct Table {
    name: &'static str,
    is_module: bool,
    /// See `Registry::python_library`.
    is_python: bool,
    has_pure_primitive: bool,
    members: FxHashMap<&'static str, u32>,
}

pub struct Registry {
    tables: Vec<Table>,
    table_numbers: FxHashMap<&'static str, u32>,
    entries: Vec<Entry>,
    /// The entry of each class that a library file defines, by its name.
    library_classes: FxHashMap<&'static str, u32>,
    /// What calling a built-in class does, by its module and name.
    constructors: FxHashMap<(&'static str, &'static str), Rc<Native>>,
    /// The built-ins that mean something else once a file has imported NumPy for itself: see `python_functions`.
    python_entries: FxHashMap<&'static str, u32>,
    is_declaring_pure: bool,
    pub loop_driver: Option<Rc<dyn LoopDriver>>,
}

impl Default for Registry {
    fn default() -> Registry {
        let mut registry = Registry {
            tables: Vec::new(),
            table_numbers: FxHashMap::default(),
            entries: Vec::new(),
            library_classes: FxHashMap::default(),
            constructors: FxHashMap::default(),
            python_entries: FxHashMap::default(),
            is_declaring_pure: false,
            loop_driver: None,
        };
        registry.table("builtins", true);
        registry
    }
}

impl Registry {
    /// Declares primitives that depend on nothing but their arguments, and that change and call nothing but them. Any
    /// other primitive is taken to have effects. Those of library code are inferred, wherever it is declared.
    pub fn pure(&mut self, declare: impl FnOnce(&mut Registry)) {
        let outer = std::mem::replace(&mut self.is_declaring_pure, true);
        declare(self);
        self.is_declaring_pure = outer;
    }

    /// Python's own meaning of names in `builtins` that otherwise stand for NumPy's function on an array. It holds in a
    /// `.py` file, and in any other file or session from when it imports NumPy in another way than with `*`.
    pub fn python_functions(&mut self, builtins: &[Builtin]) {
        let table = self.table("builtins", true);
        for builtin in builtins {
            let name = name_in(builtin.doc.signature);
            let entry = self.push(table, name, Definition::Native(*builtin), Binding::Method);
            self.python_entries.insert(name, entry);
        }
    }

    pub fn functions(&mut self, module: &'static str, builtins: &[Builtin]) {
        self.natives(module, true, builtins, Binding::Method);
    }

    /// Each takes the object as its first parameter: `"split(self, sep=None)"`.
    pub fn methods(&mut self, type_name: &'static str, builtins: &[Builtin]) {
        self.natives(type_name, false, builtins, Binding::Method);
    }

    /// Functions of a type that take no object, even when they are looked up on one.
    pub fn static_methods(&mut self, type_name: &'static str, builtins: &[Builtin]) {
        self.natives(type_name, false, builtins, Binding::Static);
    }

    /// Attributes that are computed from the object: `"shape(self)"`.
    pub fn properties(&mut self, type_name: &'static str, builtins: &[Builtin]) {
        self.natives(type_name, false, builtins, Binding::Property);
    }

    /// A built-in class, and what calling it does.
    pub fn class(&mut self, module: &'static str, Builtin { doc, call, .. }: Builtin) {
        let table = self.table(module, true);
        self.constructors.insert((module, name_in(doc.signature)), Rc::new(Native::new(doc.signature, call)));
        self.add(table, name_in(doc.signature), Definition::Class(doc), Binding::Method);
    }

    /// Any other value, made on first use: a constant, a dtype, an `Object`, or `Native::closure(...)`.
    pub fn value(
        &mut self,
        module: &'static str,
        doc: Doc,
        make: impl Fn(&mut Interpreter) -> Result<Value> + 'static,
    ) {
        let table = self.table(module, true);
        self.add(table, name_in(doc.signature), Definition::Computed(doc, Box::new(make)), Binding::Method);
    }

    /// A `.gpu` file of a module, or of methods of `ndarray`. `library.rs` describes its form.
    pub fn library(&mut self, module: &'static str, file: &'static str, text: &'static str) {
        let table = self.table(module, true);
        for item in library::scan(file, text) {
            if item.is_class() {
                self.library_classes.insert(item.name, self.entries.len() as u32);
            }
            self.add(table, item.name, Definition::Library(item), Binding::Method);
        }
    }

    /// The same for one of Python's own modules. It sees no bare name of NumPy's, takes any value as it is, and its
    /// changes are taken back after a late error, as a program's are.
    pub fn python_library(&mut self, module: &'static str, file: &'static str, text: &'static str) {
        self.library(module, file, text);
        let table = self.table(module, true);
        self.tables[table as usize].is_python = true;
    }

    /// Another name for an entry or a module: `("numpy.abs", "numpy.absolute")`, `("builtins.np", "numpy")`. It also
    /// makes a function a method: `("ndarray.sum", "numpy.sum")`. With no dot, it is another name to import by.
    pub fn alias(&mut self, path: &'static str, target: &'static str) {
        self.add_alias(path, target, Binding::Method);
    }

    /// Lets a function that is already declared take other types. Its usual calls pay nothing for that.
    pub fn overload(&mut self, path: &str, overload: Overload) {
        if let Some(entry) = self.at_path(path)
            && let Definition::Native(builtin) = &mut self.entries[entry as usize].definition
        {
            builtin.overload = Some(overload);
        }
    }

    /// Lets a top-level module be used by its own name, with no import.
    pub fn bare_module(&mut self, name: &'static str) {
        let (builtins, module) = (self.table("builtins", true), self.table(name, true));
        self.add(builtins, name, Definition::Module(module), Binding::Method);
    }

    /// Makes a function of one argument a property: `("ndarray.T", "numpy.transpose")`.
    pub fn property_alias(&mut self, path: &'static str, target: &'static str) {
        self.add_alias(path, target, Binding::Property);
    }

    /// Makes a function of a method, whose object is at the path `receiver`:
    /// `("numpy.random", "Generator.normal", "numpy.random._generator")`.
    pub fn bound_method(&mut self, module: &'static str, method: &'static str, receiver: &'static str) {
        let (table, name) = (self.table(module, true), method.rsplit('.').next().unwrap_or(method));
        self.add(table, name, Definition::Bound { method, receiver }, Binding::Method);
    }

    /// Makes a function of a method, whose object is what the function `receiver` returns at each call:
    /// `("matplotlib.pyplot", "title(*args, **keywords)", "Axes.set_title", "matplotlib.pyplot.gca")`.
    pub fn forwarded_method(
        &mut self,
        module: &'static str,
        signature: &'static str,
        method: &'static str,
        receiver: &'static str,
    ) {
        let table = self.table(module, true);
        self.add(table, name_in(signature), Definition::Forwarded { method, receiver, signature }, Binding::Method);
    }

    fn add_alias(&mut self, path: &'static str, target: &'static str, binding: Binding) {
        if let Some((owner, name)) = path.rsplit_once('.') {
            let table = self.table(owner, true);
            self.add(table, name, Definition::Alias(target), binding);
        } else {
            let table = self.table(target, true);
            self.table_numbers.insert(path, table);
        }
    }

    fn natives(&mut self, owner: &'static str, is_module: bool, builtins: &[Builtin], binding: Binding) {
        let table = self.table(owner, is_module);
        for builtin in builtins {
            self.add(table, name_in(builtin.doc.signature), Definition::Native(*builtin), binding);
        }
    }

    fn add(&mut self, table: u32, name: &'static str, definition: Definition, binding: Binding) {
        let entry = self.push(table, name, definition, binding);
        self.tables[table as usize].members.insert(name, entry);
    }

    fn push(&mut self, table: u32, name: &'static str, definition: Definition, binding: Binding) -> u32 {
        let is_pure =
            self.is_declaring_pure && !matches!(definition, Definition::Native(Builtin { has_effects: true, .. }));
        self.tables[table as usize].has_pure_primitive |= is_pure && matches!(definition, Definition::Native(_));
        self.entries.push(Entry { table, name, definition, binding, is_pure });
        self.entries.len() as u32 - 1
    }

    /// The number of the table called `name`, which is made, with the modules around it, if it is new.
    fn table(&mut self, name: &'static str, is_module: bool) -> u32 {
        if let Some(&number) = self.table_numbers.get(name) {
            self.tables[number as usize].is_module &= is_module;
            return number;
        }
        let number = self.tables.len() as u32;
        self.tables.push(Table {
            name,
            is_module,
            is_python: false,
            has_pure_primitive: false,
            members: FxHashMap::default(),
        });
        self.table_numbers.insert(name, number);
        if is_module && let Some((parent, last)) = name.rsplit_once('.') {
            let parent = self.table(parent, true);
            self.add(parent, last, Definition::Module(number), Binding::Method);
        }
        number
    }

    /// The names of all modules, sorted.
    pub fn modules(&self) -> Vec<&'static str> {
        sorted(self.tables.iter().filter(|table| table.is_module).map(|table| table.name))
    }

    /// The names of all types with methods, sorted.
    pub fn types(&self) -> Vec<&'static str> {
        let built_in = self.tables.iter().filter(|table| !table.is_module).map(|table| table.name);
        let all = built_in.chain(self.library_classes.keys().copied());
        sorted(all.filter(|name| !is_private(name) && !self.members(name).is_empty()))
    }

    /// The public names in a module or type, sorted.
    pub fn members(&self, owner: &str) -> Vec<&'static str> {
        let members = self.table_numbers.get(owner).map(|&table| self.tables[table as usize].members.keys());
        let methods = self.library_methods(owner, false).into_iter().map(|method| method.name);
        sorted(members.into_iter().flatten().copied().chain(methods).filter(|name| !name.starts_with('_')))
    }

    /// The names that need no import, sorted.
    pub fn bare_names(&self) -> Vec<&'static str> {
        sorted(self.members("builtins").into_iter().chain(self.members("numpy")))
    }

    pub(crate) fn member(&self, table: u32, name: &str) -> Option<u32> {
        self.tables[table as usize].members.get(name).copied()
    }

    pub(crate) fn at_path(&self, path: &str) -> Option<u32> {
        let (owner, name) = path.rsplit_once('.').unwrap_or(("builtins", path));
        self.member(*self.table_numbers.get(owner)?, name)
    }
}

fn name_in(signature: &'static str) -> &'static str {
    signature.split_once('(').map_or(signature, |(name, _)| name)
}

pub(crate) fn is_private(name: &str) -> bool {
    name.starts_with('_') && !name.ends_with("__")
}

fn sorted(names: impl Iterator<Item = &'static str>) -> Vec<&'static str> {
    let mut names: Vec<_> = names.collect();
    names.sort_unstable();
    names.dedup();
    names
}
