//! Attributes and methods.
//! Invariant: a name is looked up in the registry once for each place in the source and each type seen there.

use std::rc::Rc;

use crate::code::AttributeName;
use crate::registry::{Binding, Member, is_private};
use crate::{BoundMethod, Error, Interpreter, Result, Value, advice, arrays, bail, error};

impl Interpreter {
    pub fn attribute(&mut self, object: &Value, name: &str) -> Result<Value> {
        let entry = self.registry().table_of(object).and_then(|table| self.visible_member(table, name));
        let member = self.member(object, entry, name)?;
        Ok(member.bound_to(object))
    }

    /// Like `attribute`, but it leaves a method unbound, since most are called at once.
    #[inline]
    pub(crate) fn cached_member(&mut self, object: &Value, site: &AttributeName) -> Result<Member> {
        let entry = match (self.registry().table_of(object), site.cache.get()) {
            (Some(table), Some((cached, entry))) if table == cached => Some(entry),
            (Some(table), _) => {
                self.visible_member(table, &site.text).inspect(|&entry| site.cache.set(Some((table, entry))))
            }
            (None, _) => None,
        };
        self.member(object, entry, &site.text)
    }

    #[inline]
    fn member(&mut self, object: &Value, entry: Option<u32>, name: &str) -> Result<Member> {
        let Some(entry) = entry else { return self.own_attribute(object, name).map(Member::Plain) };
        let value = self.entry_value(entry)?;
        Ok(match (object, self.registry().binding(entry)) {
            (Value::Module(_) | Value::Type(_), _) | (_, Binding::Static) => Member::Plain(value),
            (_, Binding::Property) => Member::Plain(self.call(&value, [object.clone()])?),
            (_, Binding::Method) => Member::Method(value),
        })
    }

    /// An attribute that the registry does not hold.
    fn own_attribute(&mut self, object: &Value, name: &str) -> Result<Value> {
        let found = match (object, name) {
            (Value::Object(_), _) if is_private(name) && !self.in_library => None,
            (Value::Object(object), _) => object.attribute(self, name)?,
            (Value::Module(module), "__name__") => Some(module.name.clone().into()),
            (Value::Module(module), _) if !module.is_builtin => self.globals.get(module.id, name),
            (Value::Tuple(tuple), _) => {
                let position =
                    tuple.names.as_ref().and_then(|names| names.fields.iter().position(|field| **field == *name));
                position.map(|position| tuple[position].clone())
            }
            (Value::Function(function), "__name__") => Some(function.code.name.clone().into()),
            (Value::Function(function), "__doc__") => Some(function.code.docstring.clone().into()),
            (Value::Native(native), "__name__") => Some(native.name().into()),
            (Value::Type(class), "__name__") => Some(class.name().into()),
            _ if object.is_numpy() => arrays::attribute(self, object, name)?,
            _ => None,
        };
        found.ok_or_else(|| self.missing_attribute(object, name))
    }

    #[cold]
    fn missing_attribute(&self, object: &Value, name: &str) -> Error {
        let error = match object {
            Value::Module(module) if module.is_builtin => {
                error!(AttributeError, "module '{}' has no attribute '{name}' in frit", module.name)
            }
            Value::Module(module) => error!(AttributeError, "module '{}' has no attribute '{name}'", module.name),
            _ => error!(AttributeError, "'{}' object has no attribute '{name}'", object.type_name()),
        };
        match advice::for_attribute(self.registry(), object, name) {
            Some(advice) => error.with_help(advice),
            None => error.suggesting(name, self.attribute_names(object)),
        }
    }

    /// The public attributes and methods of a value, sorted.
    pub fn attribute_names(&self, object: &Value) -> Vec<String> {
        let mut names = match object {
            Value::Object(object) => object.attribute_names(),
            Value::Module(module) if !module.is_builtin => {
                self.globals.variables(module.id).map(|(name, _)| name.to_string()).collect()
            }
            Value::Tuple(tuple) => {
                tuple.names.iter().flat_map(|names| &names.fields).map(|name| name.to_string()).collect()
            }
            _ => Vec::new(),
        };
        let registry = self.registry();
        let members = registry.table_of(object).map(|table| registry.members(registry.table_name(table)));
        names.extend(members.into_iter().flatten().map(String::from));
        names.retain(|name| !name.starts_with('_'));
        names.sort_unstable();
        names.dedup();
        names
    }

    pub fn set_attribute(&mut self, object: &Value, name: &str, value: Value) -> Result<()> {
        match object {
            Value::Object(object) => object.set_attribute(self, name, value),
            Value::Module(module) if !module.is_builtin => {
                self.globals.set(module.id, &name.into(), value);
                Ok(())
            }
            _ if object.is_numpy() => arrays::set_attribute(self, object, name, value),
            _ => bail!(AttributeError, "cannot set attribute '{name}' of a '{}' object", object.type_name()),
        }
    }
}

impl Member {
    pub(crate) fn bound_to(self, object: &Value) -> Value {
        match self {
            Member::Plain(value) => value,
            Member::Method(function) => Value::Method(Rc::new(BoundMethod { receiver: object.clone(), function })),
        }
    }
}
