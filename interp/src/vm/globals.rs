//! Global variables: those of the user, of each imported file and of each library module.
//! Invariant: a name keeps its slot for good, so resolved code stays valid whatever is deleted or reset.

use std::rc::Rc;

use rustc_hash::FxHashMap;

use crate::syntax::normalized;
use crate::{Error, Interpreter, Result, Value, advice, error};

/// The namespace of scripts and of the prompt.
pub(super) const MAIN: u32 = 0;

pub(crate) struct Globals {
    slots: Vec<Global>,
    namespaces: Vec<Namespace>,
}

struct Global {
    value: Option<Value>,
    /// What the name means while it has no value, once that has been looked up.
    builtin: Option<Value>,
    /// Whether it should have a value, which a `prange` loop did not keep. It then means nothing.
    is_lost: bool,
    /// Whether it has been deleted. In a program for Python, it then does not stand for NumPy's name.
    was_deleted: bool,
    /// The waiting check for which the journal has its earlier value.
    recorded_for: Option<u64>,
    name: Rc<str>,
    namespace: u32,
}

struct Namespace {
    name: Rc<str>,
    slots: FxHashMap<Rc<str>, u32>,
    /// The registry's table, for library code.
    home: Option<u32>,
    /// Whether `sum`, `max` and their like are Python's own, also on arrays.
    has_python_functions: bool,
    /// Whether it has imported `annotations` from `__future__`.
    keeps_annotations_as_text: bool,
    /// The file that it runs.
    file: Option<Rc<str>>,
}

impl Globals {
    pub(super) fn new() -> Globals {
        let mut globals = Globals { slots: Vec::new(), namespaces: Vec::new() };
        globals.new_namespace("__main__", None);
        globals
    }

    pub(super) fn new_namespace(&mut self, name: &str, home: Option<u32>) -> u32 {
        self.namespaces.push(Namespace {
            name: name.into(),
            slots: FxHashMap::default(),
            home,
            has_python_functions: false,
            keeps_annotations_as_text: false,
            file: None,
        });
        self.namespaces.len() as u32 - 1
    }

    pub(super) fn library_namespace(&mut self, table: u32, name: &str) -> u32 {
        let known = self.namespaces.iter().position(|namespace| namespace.home == Some(table));
        known.map_or_else(|| self.new_namespace(name, Some(table)), |position| position as u32)
    }

    pub(super) fn set_python_functions(&mut self, namespace: u32, are_used: bool) {
        let Namespace { slots, has_python_functions, .. } = &mut self.namespaces[namespace as usize];
        if std::mem::replace(has_python_functions, are_used) != are_used {
            slots.values().for_each(|&slot| self.slots[slot as usize].builtin = None);
        }
    }

    pub(crate) fn name_of(&self, namespace: u32) -> &str {
        &self.namespaces[namespace as usize].name
    }

    pub(super) fn is_for_python(&self, namespace: u32) -> bool {
        self.namespaces[namespace as usize].has_python_functions
    }

    /// Says whether annotations stay text from now on.
    pub(super) fn note_future_import(&mut self, namespace: u32, is_imported: bool) -> bool {
        let kept = &mut self.namespaces[namespace as usize].keeps_annotations_as_text;
        *kept |= is_imported;
        *kept
    }

    pub(super) fn set_file(&mut self, namespace: u32, file: Option<Rc<str>>) -> Option<Rc<str>> {
        let Namespace { slots, file: own, .. } = &mut self.namespaces[namespace as usize];
        slots.get("__file__").into_iter().for_each(|&slot| self.slots[slot as usize].builtin = None);
        std::mem::replace(own, file)
    }

    /// What a namespace has without assigning it.
    pub(crate) fn implied(&self, namespace: u32, name: &str) -> Option<Value> {
        let own = &self.namespaces[namespace as usize];
        match name {
            "__name__" => Some(own.name.clone().into()),
            "__file__" => own.file.clone().map(Value::from),
            "__debug__" => Some(true.into()),
            _ => None,
        }
    }

    /// A namespace with no variables, whose bare names mean what they do in `model`.
    pub(super) fn namespace_like(&mut self, model: u32, spare: Option<u32>) -> u32 {
        let namespace = spare.unwrap_or_else(|| self.new_namespace("", None));
        let Namespace { name, has_python_functions, home, .. } = &self.namespaces[model as usize];
        let (name, is_python) = (if home.is_some() { "__main__".into() } else { name.clone() }, *has_python_functions);
        self.namespaces[namespace as usize].name = name;
        self.set_python_functions(namespace, is_python);
        namespace
    }

    /// Every name that code in the namespace uses, with its slot.
    pub(super) fn names(&self, namespace: u32) -> Vec<(Rc<str>, u32)> {
        let mut names: Vec<_> =
            self.namespaces[namespace as usize].slots.iter().map(|(name, &slot)| (name.clone(), slot)).collect();
        names.sort_unstable_by_key(|&(_, slot)| slot);
        names
    }

    pub(crate) fn remove(&mut self, namespace: u32, name: &str) -> bool {
        self.namespaces[namespace as usize].slots.get(name).copied().is_some_and(|slot| self.delete(slot))
    }

    pub(super) fn slot(&mut self, namespace: u32, name: &Rc<str>) -> u32 {
        *self.namespaces[namespace as usize].slots.entry(name.clone()).or_insert_with(|| {
            self.slots.push(Global {
                value: None,
                builtin: None,
                is_lost: false,
                was_deleted: false,
                recorded_for: None,
                name: name.clone(),
                namespace,
            });
            self.slots.len() as u32 - 1
        })
    }

    #[inline]
    pub(super) fn peek(&self, slot: u32) -> Option<&Value> {
        let global = &self.slots[slot as usize];
        global.value.as_ref().or(global.builtin.as_ref())
    }

    #[inline]
    pub(super) fn value_mut(&mut self, slot: u32) -> &mut Option<Value> {
        &mut self.slots[slot as usize].value
    }

    /// Says whether it had a value.
    pub(super) fn delete(&mut self, slot: u32) -> bool {
        let global = &mut self.slots[slot as usize];
        let had_value = std::mem::take(&mut global.is_lost) | global.value.take().is_some();
        if had_value {
            (global.was_deleted, global.builtin) = (true, None);
        }
        had_value
    }

    pub(super) fn forget_builtin(&mut self, slot: u32) {
        let global = &mut self.slots[slot as usize];
        (global.builtin, global.is_lost) = (None, true);
    }

    pub(super) fn recorded_for(&mut self, slot: u32) -> &mut Option<u64> {
        &mut self.slots[slot as usize].recorded_for
    }

    pub(crate) fn get(&self, namespace: u32, name: &str) -> Option<Value> {
        self.slots[*self.namespaces[namespace as usize].slots.get(name)? as usize].value.clone()
    }

    pub(crate) fn set(&mut self, namespace: u32, name: &Rc<str>, value: Value) {
        let slot = self.slot(namespace, name);
        *self.value_mut(slot) = Some(value);
    }

    pub(crate) fn variables(&self, namespace: u32) -> impl Iterator<Item = (&Rc<str>, &Value)> {
        let own = self.slots.iter().filter(move |global| global.namespace == namespace);
        own.filter_map(|global| Some((&global.name, global.value.as_ref()?)))
    }
}

impl Interpreter {
    /// The built-in that a global with no value stands for, if there is one.
    #[cold]
    pub(super) fn fall_back(&mut self, slot: u32) -> Result<Option<Value>> {
        let Global { name, namespace, is_lost: false, was_deleted, .. } = &self.globals.slots[slot as usize] else {
            return Ok(None);
        };
        let Namespace { home, has_python_functions, .. } = &self.globals.namespaces[*namespace as usize];
        let pythons = self.registry.python_entry(name).filter(|_| *has_python_functions);
        let is_gone = *was_deleted && *has_python_functions && self.registry.at_path(name).is_none();
        let value = match (
            pythons.or_else(|| self.registry.bare(name, *home).filter(|_| !is_gone)),
            home.and_then(|_| self.registry.module(name)),
        ) {
            (Some(entry), _) => Some(self.entry_value(entry)?),
            (None, Some(table)) => Some(self.builtin_module(table)),
            (None, None) => self.globals.implied(*namespace, name),
        };
        self.globals.slots[slot as usize].builtin.clone_from(&value);
        Ok(value)
    }

    /// What a bare name that frit lacks means in Python, or in NumPy where NumPy's names stand bare.
    #[cold]
    pub(super) fn real_builtin(&mut self, slot: u32) -> Result<Option<Value>> {
        let Global { name, namespace, is_lost: false, was_deleted: false, .. } = &self.globals.slots[slot as usize]
        else {
            return Ok(None);
        };
        let value =
            self.ask_python("bare_name", [name.clone().into(), (!self.globals.is_for_python(*namespace)).into()])?;
        self.globals.slots[slot as usize].builtin.clone_from(&value);
        Ok(value)
    }

    #[cold]
    pub(super) fn undefined(&self, slot: u32) -> Error {
        let Global { name, namespace, .. } = &self.globals.slots[slot as usize];
        let error = error!(NameError, "name '{name}' is not defined");
        if let Some(advice) = advice::for_name(&self.registry, name) {
            return error.with_help(advice);
        }
        let mut error = error.suggesting(name, self.globals.variables(*namespace).map(|(name, _)| &**name));
        error.0.undefined = Some(name.clone());
        match advice::home_of(&self.registry, name) {
            _ if error.help().is_some() => error,
            Some(home) => error.with_help(home),
            None => error.suggesting(name, self.registry.bare_names()),
        }
    }

    /// The user's variables, in the order first seen.
    pub fn globals(&self) -> Vec<(Rc<str>, Value)> {
        self.globals.variables(MAIN).map(|(name, value)| (name.clone(), value.clone())).collect()
    }

    /// This and `set_global` take a name in any of its spellings, as code does.
    pub fn global(&self, name: &str) -> Option<Value> {
        self.globals.get(MAIN, &normalized(name))
    }

    pub fn set_global(&mut self, name: &str, value: Value) {
        self.globals.set(MAIN, &normalized(name).into(), value);
    }

    /// Whether the user's bare `sum`, `max` and their like are Python's own on arrays, as after `import numpy`.
    pub fn has_python_functions(&self) -> bool {
        self.globals.namespaces[MAIN as usize].has_python_functions
    }

    pub fn use_python_functions(&mut self) {
        self.globals.set_python_functions(MAIN, true);
    }

    /// Forgets the user's variables and imported files.
    pub fn clear_globals(&mut self) {
        let Globals { slots, namespaces } = &mut self.globals;
        let users = slots.iter_mut().filter(|global| namespaces[global.namespace as usize].home.is_none());
        users.for_each(|global| (global.value, global.is_lost, global.was_deleted) = (None, false, false));
        self.lost.clear();
        self.globals.set_python_functions(MAIN, false);
        self.globals.namespaces[MAIN as usize].keeps_annotations_as_text = false;
        self.user_modules.clear();
    }
}
