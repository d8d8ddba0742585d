//! Classes and instances in a workspace.
//! Invariant: each is made empty and filled later, so it may be part of a cycle. No hook of the user's is called.

use std::rc::Rc;

use frit_interp::{
    Class, ClassMethod, Dict, Instance, Interpreter, Property, Result, Set, Slot, StaticMethod, TupleField, Value,
    error,
};

use super::index::{Entry, Number, SavedClass, damaged};
use super::restore::Reader;
use super::save::Table;
use crate::files::quoted;

/// How the instances of a class are stored.
#[derive(PartialEq)]
enum Stored {
    ByFields,
    /// Through the `__getstate__` and `__setstate__` of one of frit's own classes, whose fields may change.
    ByState,
    Never,
}

fn stored(interp: &Interpreter, class: &Rc<Class>) -> Stored {
    let is_for_arrays = |class: &&Rc<Class>| {
        class.namespace().is_some()
            && interp.path_of(&(*class).clone().into()).is_some()
            && !interp.registry().names_python_module(&class.module)
    };
    match class.mro().find(is_for_arrays) {
        _ if !class.makes_instances() => Stored::Never,
        None => Stored::ByFields,
        Some(own) if Rc::ptr_eq(own, class) && class.defines("__setstate__") => Stored::ByState,
        Some(_) => Stored::Never,
    }
}

impl Table {
    /// `None` for any other kind of value.
    pub(super) fn object(&mut self, interp: &mut Interpreter, value: &Value) -> Result<Option<Entry>> {
        let mut add = |item: &Value| self.add_nested(interp, item);
        Ok(Some(match value {
            _ if value.foreign().is_some() => return Ok(None),
            Value::Method(method) => Entry::Method { items: [add(&method.function)?, add(&method.receiver)?] },
            _ if let Some(Property { getter, setter, deleter, doc }) = value.downcast() => {
                Entry::Property { items: [add(getter)?, add(setter)?, add(deleter)?, add(doc)?] }
            }
            _ if let Some(ClassMethod(function)) = value.downcast() => Entry::ClassMethod { function: add(function)? },
            _ if let Some(StaticMethod(function)) = value.downcast() => {
                Entry::StaticMethod { function: add(function)? }
            }
            _ if let Some(&TupleField(position)) = value.downcast() => Entry::TupleField { position },
            Value::Class(class) if class.builtin_path() == Some("NoneType") => Entry::NoneType,
            Value::Class(class) if class.namespace().is_some() => self.class(interp, class)?,
            Value::Instance(instance) if stored(interp, instance.class()) != Stored::Never => {
                self.instance(interp, instance)?
            }
            _ => return Ok(None),
        }))
    }

    fn class(&mut self, interp: &mut Interpreter, class: &Rc<Class>) -> Result<Entry> {
        let (module, name) = (class.module.to_string(), class.qualified_name.to_string());
        if imported(interp, &module, &name).is_ok_and(|found| found.is(&class.clone().into())) {
            return Ok(Entry::Imported { module, name });
        }
        let (mut slots, members) = (Vec::from_iter(class.has_dict().then(|| "__dict__".to_owned())), Dict::default());
        for (name, member) in class.namespace().into_iter().flat_map(|own| own.items()) {
            match (name.as_str(), member.downcast()) {
                (_, Some(Slot(name))) => slots.push(name.to_string()),
                (Some("__module__") | None, _) => {}
                (Some(name), _) => members.insert_str(name, member),
            }
        }
        let bases = self.add_all(interp, class.bases().iter().cloned().map(Value::from))?;
        let members = self.add_nested(interp, &members.into())?;
        Ok(Entry::Class(
            SavedClass { name: class.name.to_string(), qualified_name: name, module, bases, slots, members }.into(),
        ))
    }

    fn instance(&mut self, interp: &mut Interpreter, instance: &Rc<Instance>) -> Result<Entry> {
        let fields = if stored(interp, instance.class()) == Stored::ByState {
            interp.call_special(&Value::Instance(instance.clone()), "__getstate__", [])?.unwrap_or_default()
        } else {
            let named = instance.fields().filter_map(|(name, value)| Some((name.as_str()?.to_owned(), value)));
            Value::dict(named.filter(|(name, _)| name != "__traceback__"))
        };
        Ok(Entry::Instance {
            class: self.add_nested(interp, &instance.class().clone().into())?,
            payload: instance.payload().map(|payload| self.add_nested(interp, payload)).transpose()?,
            fields: self.add_nested(interp, &fields)?,
        })
    }
}

/// Refuses the keys that could not be put back without running the user's `__hash__` or `__eq__`.
pub(super) fn check_keys(interp: &mut Interpreter, keys: impl Iterator<Item = Value>) -> Result<()> {
    let (scratch, mut keys) = (Set::new(false), keys.filter(|key| key.address().is_some()));
    interp.running_only_the_library(|interp| keys.try_for_each(|key| scratch.add(interp, key)))
}

fn imported(interp: &mut Interpreter, module: &str, name: &str) -> Result<Value> {
    let missing = || {
        error!(ValueError, "it uses {} of the module {}, which must be imported first", quoted(name), quoted(module))
    };
    let module = interp.imported_module(module).ok_or_else(missing)?;
    name.split('.').try_fold(module, |owner, name| interp.attribute(&owner, name)).map_err(|_| missing())
}

impl Reader {
    pub(super) fn object(&self, interp: &mut Interpreter, entry: &Entry) -> Result<Value> {
        Ok(match *entry {
            Entry::Method { items: [function, receiver] } => Value::method(self.at(receiver)?, self.at(function)?),
            Entry::Property { items } => {
                let [getter, setter, deleter, doc] = items.map(|item| self.at(item));
                Value::object(Property { getter: getter?, setter: setter?, deleter: deleter?, doc: doc? })
            }
            Entry::ClassMethod { function } => Value::object(ClassMethod(self.at(function)?)),
            Entry::StaticMethod { function } => Value::object(StaticMethod(self.at(function)?)),
            Entry::TupleField { position } => Value::object(TupleField(position)),
            Entry::NoneType => interp.class_of(&Value::None).into(),
            Entry::Imported { ref module, ref name } => imported(interp, module, name)?,
            Entry::Class(ref saved) => {
                let namespace = Dict::default();
                namespace.insert_str("__qualname__", saved.qualified_name.as_str().into());
                namespace.insert_str("__module__", saved.module.as_str().into());
                namespace.insert_str("__slots__", Value::tuple(saved.slots.iter().map(|name| name.as_str().into())));
                let class = interp.bare_class(saved.name.as_str().into(), &self.all(&saved.bases)?, namespace);
                let class = class.map_err(|_| damaged())?;
                interp.change_class(&class, "__slots__", None).map(|()| class.into())?
            }
            Entry::Instance { class, payload, .. } => {
                let (class, payload) = (self.at(class)?, payload.map(|payload| self.at(payload)).transpose()?);
                let class =
                    class.as_class().filter(|class| stored(interp, class) != Stored::Never).ok_or_else(damaged)?;
                let held = payload.as_ref().map(|payload| interp.class_of(payload));
                if held.as_ref().map(Rc::as_ptr) != class.wrapped().map(Rc::as_ptr) {
                    return Err(damaged());
                }
                Value::Instance(Instance::holding(class.clone(), payload)?)
            }
            _ => return Err(damaged()),
        })
    }

    /// Comes after the dicts whose keys are strings have been filled.
    pub(super) fn fill_object(&self, interp: &mut Interpreter, value: &Value, entry: &Entry) -> Result<()> {
        match (entry, value) {
            (Entry::Class(saved), Value::Class(class)) => {
                self.for_each_named(saved.members, |name, member| interp.change_class(class, name, Some(member)))
            }
            (&Entry::Instance { fields, .. }, Value::Instance(instance)) => match stored(interp, instance.class()) {
                Stored::ByState => interp.call_special(value, "__setstate__", [self.at(fields)?]).map(drop),
                _ => self.for_each_named(fields, |name, field| instance.set_field(name, field)),
            },
            _ => Ok(()),
        }
    }

    fn for_each_named(&self, dict: Number, mut take: impl FnMut(&str, Value) -> Result<()>) -> Result<()> {
        let Value::Dict(dict) = self.at(dict)? else { return Err(damaged()) };
        dict.items().try_for_each(|(name, value)| take(name.as_str().ok_or_else(damaged)?, value))
    }
}
