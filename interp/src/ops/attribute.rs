//! Attributes and methods.
//! Invariant: a built-in's name is looked up in the registry once for each place in the source and each type seen there.

use crate::code::AttributeName;
use crate::registry::{Binding, Member, is_private};
use crate::value::Moving;
use crate::{Error, ErrorKind, Interpreter, Result, Super, Value, advice, arrays, bail, error};

/// Set in the number of a module, so that in a cache it differs from that of any class.
const MODULE_BIT: u32 = 1 << 31;

impl Interpreter {
    pub fn attribute(&mut self, object: &Value, name: &str) -> Result<Value> {
        Ok(self.member(object, name)?.bound_to(object))
    }

    /// Like `attribute`, with `None` in place of an `AttributeError`.
    pub fn find_attribute(&mut self, object: &Value, name: &str) -> Result<Option<Value>> {
        match self.find_member(object, name) {
            Err(error) if error.is(ErrorKind::AttributeError) => Ok(None),
            found => Ok(found?.map(|member| member.bound_to(object))),
        }
    }

    /// `object.__getattribute__(object, name)`, which asks neither hook of an instance.
    pub fn attribute_by_default(&mut self, object: &Value, name: &str) -> Result<Value> {
        let Value::Instance(instance) = object else { return self.attribute(object, name) };
        let member = self.default_attribute(object, instance, name)?;
        Ok(member.ok_or_else(|| self.missing_attribute(object, name))?.bound_to(object))
    }

    /// The member that this place in the source has found before for such an object, and how it is bound.
    #[inline(always)]
    pub(crate) fn known_member(&self, object: &Value, site: &AttributeName) -> Option<(Moving, Binding)> {
        if let Value::Instance(instance) = object {
            let (member, is_method) = self.routed_member(instance, site)?;
            return Some((member, if is_method { Binding::Method } else { Binding::Static }));
        }
        let (_, entry) = site.cache.get().filter(|&(cached, _)| self.owner_of(object) == Some(cached))?;
        let binding = if let Value::Module(_) = object { Binding::Static } else { self.registry().binding(entry) };
        Some((Moving::cloned(self.loaded[entry as usize].as_ref()?), binding))
    }

    /// The number of a built-in module, or of the built-in class of a value.
    #[inline(always)]
    fn owner_of(&self, object: &Value) -> Option<u32> {
        match object {
            Value::Module(module) if module.is_builtin => Some(module.id | MODULE_BIT),
            _ => self.classes.id_of(object),
        }
    }

    /// Like `attribute`, but it leaves a method unbound, since most are called at once, and notes what it has found.
    pub(crate) fn cached_member(&mut self, object: &Value, site: &AttributeName) -> Result<Member> {
        if let Value::Instance(instance) = object
            && let Some(member) = self.routed_property(object, instance.class(), site)?
        {
            return Ok(member);
        }
        let owner = self.owner_of(object);
        let entry = match (owner, site.cache.get()) {
            (Some(owner), Some((cached, entry))) if owner == cached => Some(entry),
            (Some(owner), _) if !site.text.starts_with("__") => {
                self.declared_entry(object, &site.text).inspect(|&entry| site.cache.set(Some((owner, entry))))
            }
            _ => None,
        };
        let Some(entry) = entry else { return self.member(object, &site.text) };
        let value = self.entry_value(entry)?;
        Ok(match (object, self.registry().binding(entry)) {
            (Value::Module(_), _) | (_, Binding::Static) => Member::Plain(value),
            (_, Binding::Property) => Member::Plain(self.call(&value, [object.clone()])?),
            (_, Binding::Method) => Member::Method(value),
        })
    }

    /// The registry's tables in which the attributes of a value, or the members of a class, may be declared.
    fn tables_of(&self, object: &Value) -> Vec<u32> {
        match object {
            Value::Module(module) => module.is_builtin.then_some(module.id).into_iter().collect(),
            Value::Class(class) => class.tables().collect(),
            _ => self.class_of(object).tables().collect(),
        }
    }

    pub(crate) fn declared_entry(&self, object: &Value, name: &str) -> Option<u32> {
        self.tables_of(object).into_iter().find_map(|table| self.visible_member(table, name))
    }

    fn member(&mut self, object: &Value, name: &str) -> Result<Member> {
        self.find_member(object, name)?.ok_or_else(|| self.missing_attribute(object, name))
    }

    #[inline]
    fn find_member(&mut self, object: &Value, name: &str) -> Result<Option<Member>> {
        match self.own_member(object, name)? {
            None => Ok(self.real_attribute(object, name)?.map(Member::Plain)),
            member => Ok(member),
        }
    }

    /// The same, among what frit itself has.
    #[inline]
    fn own_member(&mut self, object: &Value, name: &str) -> Result<Option<Member>> {
        let own = match object {
            Value::Instance(instance) => return self.instance_attribute(object, instance, name),
            Value::Class(class) => self.class_attribute(class, name)?,
            Value::Module(module) if module.is_builtin => match self.visible_member(module.id, name) {
                Some(entry) => Some(self.entry_value(entry)?),
                None => self.state::<Added>().0.get(&(module.id, name.into())).cloned(),
            },
            Value::Module(module) => {
                self.globals.get(module.id, name).or_else(|| self.globals.implied(module.id, name))
            }
            Value::Function(function) => function.attributes.get().and_then(|attributes| attributes.get_str(name)),
            _ if let Some(parent) = object.downcast::<Super>() => parent.inherited(self, name)?,
            _ => None,
        };
        if own.is_some() {
            return Ok(own.map(Member::Plain));
        }
        let class = self.class_of(object);
        match self.class_member(&class, name)? {
            Some(member) => self.bind_member(member, Some(object), &class).map(Some),
            None if name == "__class__" => Ok(Some(Member::Plain(class.into()))),
            None => Ok(self.undeclared_attribute(object, name)?.map(Member::Plain)),
        }
    }

    /// An attribute of a built-in value that its class does not have.
    fn undeclared_attribute(&mut self, object: &Value, name: &str) -> Result<Option<Value>> {
        Ok(match (object, name) {
            (Value::Object(_), _) if is_private(name) && !self.in_library => None,
            (Value::Object(object), _) => object.attribute(self, name)?,
            (Value::Module(module), "__name__") => Some(module.name.clone().into()),
            (Value::Module(module), "__dict__") if !module.is_builtin => Some(self.globals_of(&module.name)),
            (Value::Module(_) | Value::Class(_), "__dict__") => Some(self.members_by_name(object)?),
            (Value::Tuple(tuple), _) => {
                let position =
                    tuple.names.as_ref().and_then(|names| names.fields.iter().position(|field| **field == *name));
                position.map(|position| tuple[position].clone())
            }
            (Value::Function(function), "__name__") => Some(function.code.name.clone().into()),
            (Value::Function(function), "__qualname__") => Some(function.code.qualified_name.clone().into()),
            (Value::Function(function), "__module__") => self.globals.implied(function.code.namespace, "__name__"),
            (Value::Function(function), "__defaults__") => {
                let defaults = function.defaults[..function.code.parameters.positional].iter().flatten().cloned();
                Some(Some(Value::tuple(defaults)).filter(|all| all.item_count() != Some(0)).into())
            }
            (Value::Iterator(generator), "__name__")
                if let Some(crate::Iter::Generator(frame)) = generator.state().as_deref() =>
            {
                Some(frame.name().clone().into())
            }
            (Value::Function(function), "__annotations__") => {
                match function.attributes.get().and_then(|own| own.get_str("__wrapped__")) {
                    Some(wrapped) => self.nested("reading", |this| this.find_attribute(&wrapped, name))?,
                    None => Some(self.annotations(&function.code)?),
                }
            }
            (Value::Function(function), "__doc__") => Some(function.code.docstring.clone().into()),
            (Value::Function(function), "__dict__") if function.takes_attributes() => {
                Some(Value::Dict(function.dict().clone()))
            }
            (Value::Native(native), "__name__") => Some(native.name().into()),
            (Value::Method(method), "__self__") => Some(method.receiver.clone()),
            (Value::Method(method), "__func__") => Some(method.function.clone()),
            (Value::Method(method), _) => self.nested("reading", |this| this.find_attribute(&method.function, name))?,
            _ if object.is_numpy() => arrays::attribute(self, object, name)?,
            _ => None,
        })
    }

    /// Stands for the `__dict__` of a built-in module or class.
    fn members_by_name(&mut self, object: &Value) -> Result<Value> {
        let names = self.attribute_names(object).into_iter().chain(["__name__".into()]);
        let members = names.map(|name| Ok((self.attribute(object, &name)?, name))).collect::<Result<Vec<_>>>()?;
        Ok(Value::dict(members.into_iter().map(|(member, name)| (name, member))))
    }

    #[cold]
    fn missing_attribute(&self, object: &Value, name: &str) -> Error {
        let error = match object {
            Value::Module(module) if module.is_builtin => {
                error!(AttributeError, "module '{}' has no attribute '{name}' in frit", module.name)
            }
            Value::Module(module) => error!(AttributeError, "module '{}' has no attribute '{name}'", module.name),
            Value::Class(class) => error!(AttributeError, "type object '{}' has no attribute '{name}'", class.name),
            _ => error!(AttributeError, "'{}' object has no attribute '{name}'", object.type_name()),
        };
        match advice::for_attribute(self.registry(), object, name) {
            Some(advice) => error.with_help(advice),
            None => error.suggesting(name, self.attribute_names(object)),
        }
    }

    /// The public attributes and methods of a value, sorted.
    pub fn attribute_names(&self, object: &Value) -> Vec<String> {
        let mut names = self.all_attribute_names(object);
        names.retain(|name| !name.starts_with('_'));
        names
    }

    /// The same, with the names that start with `_` which a class or an instance has been given.
    pub fn all_attribute_names(&self, object: &Value) -> Vec<String> {
        if let Some(foreign) = object.foreign() {
            return foreign.attribute_names();
        }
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
        let class = object.as_class().cloned().unwrap_or_else(|| self.class_of(object));
        let own = object.as_instance().and_then(|instance| instance.dict());
        for namespace in class.mro().filter_map(|class| class.namespace()).chain(own) {
            names.extend(namespace.items().filter_map(|(name, _)| name.as_str().map(String::from)));
        }
        let registry = self.registry();
        let declared =
            self.tables_of(object).into_iter().flat_map(|table| registry.members(registry.table_name(table)));
        names.extend(declared.map(String::from));
        names.sort_unstable();
        names.dedup();
        names
    }

    pub fn set_attribute(&mut self, object: &Value, name: &str, value: Value) -> Result<()> {
        match object {
            Value::Instance(instance) => self.change_instance(object, instance, name, Some(value)),
            Value::Class(class) if class.mirror().is_some() => {
                self.ask_python("set_attribute", [object.clone(), name.into(), value]).map(drop)
            }
            Value::Class(class) => {
                self.call_class_hook(object, "__class_check_change__", || [name.into()].into())?;
                self.change_class(class, name, Some(value))
            }
            Value::Function(function) if function.takes_attributes() => function.dict().try_insert_str(name, value),
            Value::Module(module) if !module.is_builtin => {
                self.globals.set(module.id, &name.into(), value);
                Ok(())
            }
            Value::Module(module)
                if &*module.name == "sys" && matches!(name, "stdout" | "stderr" | "argv" | "path") =>
            {
                self.registry()
                    .member(module.id, name)
                    .into_iter()
                    .for_each(|entry| self.loaded[entry as usize] = Some(value.clone()));
                if name == "argv" { self.ask_python("set_arguments", [value]).map(drop) } else { Ok(()) }
            }
            Value::Module(module) if self.registry().member(module.id, name).is_none() => {
                self.state::<Added>().0.insert((module.id, name.into()), value);
                Ok(())
            }
            Value::Module(module) => bail!(AttributeError, "frit cannot replace its own {}.{name}", module.name),
            _ if object.is_numpy() => arrays::set_attribute(self, object, name, value),
            _ => bail!(AttributeError, "cannot set attribute '{name}' of a '{}' object", object.type_name()),
        }
    }

    pub fn delete_attribute(&mut self, object: &Value, name: &str) -> Result<()> {
        match object {
            Value::Instance(instance) => self.change_instance(object, instance, name, None),
            Value::Class(class) => self.change_class(class, name, None),
            Value::Module(module) if !module.is_builtin && self.globals.remove(module.id, name) => Ok(()),
            Value::Function(function) if function.attributes.get().and_then(|own| own.remove_str(name)).is_some() => {
                Ok(())
            }
            _ => bail!(AttributeError, "cannot delete attribute '{name}' of a '{}' object", object.type_name()),
        }
    }
}

/// The attributes that the program has added to built-in modules, by their table and name.
#[derive(Default)]
struct Added(rustc_hash::FxHashMap<(u32, Box<str>), Value>);

impl Member {
    pub(crate) fn bound_to(self, object: &Value) -> Value {
        match self {
            Member::Plain(value) => value,
            Member::Method(function) => Value::method(object.clone(), function),
        }
    }
}
