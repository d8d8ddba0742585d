//! Looks names up in classes, and binds what is found to an object.
//! Invariant: looking up runs no code of a program's; only binding does, for a property or a descriptor.

use std::rc::Rc;

use super::descriptors::Slot;
use super::exception::LINKS;
use super::{Body, Class, ClassMethod, Property, StaticMethod, TupleField};
use crate::registry::{Binding, Member};
use crate::{ErrorKind, Interpreter, Result, Value, bail, error};

/// The registry's table of the special methods that built-in classes share.
const SPECIAL_METHODS: &str = "_special";

/// What a class, or one of its ancestors, has under a name.
#[derive(Clone)]
pub struct ClassMember {
    pub kind: MemberKind,
    /// As the class holds it: a `property` object, and not yet its getter.
    pub value: Value,
}

/// What becomes of a member when it is read from an object.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MemberKind {
    /// The object is the first argument of a later call.
    Method,
    /// The object's class is.
    ClassMethod,
    /// The function is called as it is.
    StaticMethod,
    /// The function is called with the object at once.
    Property,
    /// It is one of the object's `__slots__`, or an item of a named tuple.
    Slot,
    /// It is an instance of a class that has `__get__`, `__set__` or `__delete__`.
    Descriptor,
    /// Nothing.
    Plain,
}

impl ClassMember {
    pub(super) fn new(value: Value) -> ClassMember {
        let kind = match &value {
            Value::Function(_) => MemberKind::Method,
            Value::Native(native) if native.is_method() => MemberKind::Method,
            Value::Object(_) if value.downcast::<Property>().is_some() => MemberKind::Property,
            Value::Object(_) if value.downcast::<Slot>().is_some() || value.downcast::<TupleField>().is_some() => {
                MemberKind::Slot
            }
            Value::Object(_) if value.downcast::<ClassMethod>().is_some() => MemberKind::ClassMethod,
            Value::Object(_) if value.downcast::<StaticMethod>().is_some() => MemberKind::StaticMethod,
            Value::Instance(instance)
                if ["__get__", "__set__", "__delete__"].iter().any(|name| instance.class().defines(name)) =>
            {
                MemberKind::Descriptor
            }
            _ => MemberKind::Plain,
        };
        ClassMember { kind, value }
    }

    /// The function of any kind of method, or a property's getter.
    pub fn function(&self) -> &Value {
        let value = &self.value;
        let wrapped = match self.kind {
            MemberKind::Property => value.downcast::<Property>().map(|property| &property.getter),
            MemberKind::ClassMethod => value.downcast::<ClassMethod>().map(|method| &method.0),
            MemberKind::StaticMethod => value.downcast::<StaticMethod>().map(|method| &method.0),
            _ => None,
        };
        wrapped.unwrap_or(value)
    }

    /// Whether it comes before an instance's `__dict__`, and takes assignments.
    pub fn is_data_descriptor(&self) -> bool {
        match (self.kind, &self.value) {
            (MemberKind::Property | MemberKind::Slot, _) => true,
            (MemberKind::Descriptor, Value::Instance(descriptor)) => {
                descriptor.class().defines("__set__") || descriptor.class().defines("__delete__")
            }
            _ => false,
        }
    }
}

impl Class {
    /// The registry's tables of the built-in classes among this one and its ancestors.
    pub(crate) fn tables<'a>(self: &'a Rc<Class>) -> impl Iterator<Item = u32> + 'a {
        self.mro().filter_map(|class| class.builtin()?.table)
    }

    /// Whether an instance's `__dict__` may not have the last word on an attribute.
    #[inline]
    pub(crate) fn intercepts_attributes(self: &Rc<Class>) -> bool {
        self.mro().any(|class| class.intercepts.get())
    }

    /// Takes note of a member that has been added to the namespace.
    pub(super) fn note_member(&self, name: &str, value: &Value) {
        let is_hook = matches!(name, "__getattribute__" | "__setattr__" | "__delattr__");
        if name == "__abstractmethods__" {
            self.is_abstract.set(value.downcast::<crate::Set>().is_some_and(|names| !names.is_empty()));
        }
        // An instance's class may gain `__set__` later.
        if is_hook || matches!(value, Value::Instance(_)) || ClassMember::new(value.clone()).is_data_descriptor() {
            self.intercepts.set(true);
        }
    }
}

impl Interpreter {
    /// Looks a name up along the method resolution order. It may parse a library function, and has no other effect.
    pub fn class_member(&mut self, class: &Rc<Class>, name: &str) -> Result<Option<ClassMember>> {
        self.first_member(class.mro(), name)
    }

    /// The same, among the classes that come after `after`, as `super` does.
    pub fn member_after(&mut self, class: &Rc<Class>, after: &Rc<Class>, name: &str) -> Result<Option<ClassMember>> {
        self.first_member(class.mro().skip_while(|class| !Rc::ptr_eq(class, after)).skip(1), name)
    }

    /// The same as `class_member`, less what `object` does by default.
    #[inline]
    pub(crate) fn overriding_member(&mut self, class: &Rc<Class>, name: &str) -> Result<Option<ClassMember>> {
        self.first_member(class.mro().take(class.ancestors.len()), name)
    }

    #[inline]
    fn first_member<'a>(
        &mut self,
        classes: impl Iterator<Item = &'a Rc<Class>>,
        name: &str,
    ) -> Result<Option<ClassMember>> {
        let hash = crate::Dict::hash_of(name);
        for class in classes {
            let found = match &class.body {
                Body::Namespace(namespace) => namespace.get_hashed(hash, name).map(ClassMember::new),
                Body::Builtin(_) => self.builtin_member(class, name)?,
            };
            if found.is_some() {
                return Ok(found);
            }
        }
        Ok(None)
    }

    fn builtin_member(&mut self, class: &Class, name: &str) -> Result<Option<ClassMember>> {
        let Some(body) = class.builtin() else { return Ok(None) };
        let lists = |word: &str| {
            let all = || body.special_methods.iter().flat_map(|list| list.split(' ')).collect();
            body.special_words.get_or_init(all).contains(word)
        };
        let table = match name.strip_prefix("__").and_then(|rest| rest.strip_suffix("__")) {
            Some("hash") if lists("unhashable") => return Ok(Some(ClassMember::new(Value::None))),
            Some(word) if lists(word) => self.registry().class_table(SPECIAL_METHODS),
            _ if body.error_kind == Some(ErrorKind::BaseException) && (name == "args" || LINKS.contains(&name)) => {
                return Ok(Some(ClassMember::new(Value::object(Slot(name.into())))));
            }
            _ => body.table,
        };
        let Some(entry) = table.and_then(|table| self.visible_member(table, name)) else { return Ok(None) };
        let kind = match self.registry().binding(entry) {
            Binding::Method => MemberKind::Method,
            Binding::Property => MemberKind::Property,
            Binding::Static => MemberKind::StaticMethod,
        };
        Ok(Some(ClassMember { kind, value: self.entry_value(entry)? }))
    }

    /// What reading a member gives, from `object` or else from `class` itself.
    pub(crate) fn bind_member(
        &mut self,
        member: ClassMember,
        object: Option<&Value>,
        class: &Rc<Class>,
    ) -> Result<Member> {
        Ok(Member::Plain(match (member.kind, object) {
            (MemberKind::Method, Some(_)) => return Ok(Member::Method(member.value)),
            (MemberKind::ClassMethod, _) => Value::method(class.clone().into(), member.function().clone()),
            // `fromkeys`, `from_bytes` and `fromhex` make a value of the subclass.
            (MemberKind::StaticMethod, _)
                if matches!(&member.value, Value::Native(own) if own.name().starts_with("from"))
                    && class.namespace().is_some() =>
            {
                Value::method(member.value, Value::method(class.clone().into(), self.builtin("copy._as_subclass")?))
            }
            (MemberKind::StaticMethod, _) => member.function().clone(),
            (MemberKind::Property, Some(_)) if member.function().is_none() => {
                bail!(AttributeError, "this property of a '{}' object has no getter", class.name)
            }
            (MemberKind::Property, Some(object)) => self.call_hook(member.function(), &mut [object.clone()].into())?,
            (MemberKind::Slot, Some(object)) if let Some(Slot(name)) = member.value.downcast() => {
                let value = object.as_instance().and_then(|instance| instance.slots()?.get_str(name));
                let unset =
                    || LINKS.contains(&&**name).then(|| (&**name == "__suppress_context__").then_some(false).into());
                value
                    .or_else(unset)
                    .ok_or_else(|| error!(AttributeError, "'{}' object has no attribute '{name}'", class.name))?
            }
            (MemberKind::Slot, Some(object)) if let Some(field) = member.value.downcast::<TupleField>() => object
                .as_instance()
                .and_then(|instance| field.of(instance))
                .ok_or_else(|| error!(IndexError, "tuple index out of range"))?,
            (MemberKind::Descriptor, _) => {
                let args = [object.cloned().unwrap_or_default(), class.clone().into()];
                let value = self.nested("calling", |interp| interp.call_special(&member.value, "__get__", args))?;
                value.unwrap_or(member.value)
            }
            _ => member.value,
        }))
    }

    /// An attribute of a class itself.
    pub(crate) fn class_attribute(&mut self, class: &Rc<Class>, name: &str) -> Result<Option<Value>> {
        if class.mirror.is_some() && (!name.starts_with("__class_") || name == "__class__") {
            return self.ask_python("attribute", [class.clone().into(), name.into()]);
        }
        let own = |name| class.namespace().and_then(|namespace| namespace.get_str(name));
        Ok(Some(match name {
            "__name__" => class.name.clone().into(),
            "__qualname__" => class.qualified_name.clone().into(),
            "__module__" => class.module.clone().into(),
            "__doc__" => own(name).unwrap_or_default(),
            "__bases__" => Value::tuple(class.bases.iter().cloned().map(Value::from)),
            "__base__" => class.bases.first().cloned().into(),
            "__mro__" => Value::tuple(class.mro().cloned().map(Value::from)),
            // A copy, as Python's cannot be written to either.
            "__dict__" if let Some(namespace) = class.namespace() => {
                let copy = crate::Dict::default();
                self.update_dict(&copy, &Value::Dict(namespace.clone()))?;
                copy.into()
            }
            _ => match self.class_member(class, name)? {
                Some(member) => self.bind_member(member, None, class)?.bound_to(&Value::None),
                None => return Ok(None),
            },
        }))
    }

    /// Sets a member of a class, or with no value deletes it.
    pub fn change_class(&mut self, class: &Class, name: &str, value: Option<Value>) -> Result<()> {
        let Some(namespace) = class.namespace() else {
            bail!(TypeError, "cannot set '{name}' attribute of immutable type '{}'", class.name);
        };
        if matches!(
            name,
            "__name__" | "__qualname__" | "__module__" | "__bases__" | "__mro__" | "__class__" | "__dict__"
        ) {
            bail!(AttributeError, "frit cannot change the {name} of a class");
        }
        // A counter that a class keeps must not cost every route.
        let is_data = |member: Option<&Value>| member.is_some_and(super::route::is_data);
        self.class_changes += u64::from(!(is_data(namespace.get_str(name).as_ref()) && is_data(value.as_ref())));
        let Some(value) = value else {
            let missing = || error!(AttributeError, "type object '{}' has no attribute '{name}'", class.name);
            return namespace.remove_str(name).map(drop).ok_or_else(missing);
        };
        super::build::check_member(name, &value)?;
        class.note_member(name, &value);
        namespace.insert_str(name, value);
        Ok(())
    }
}
