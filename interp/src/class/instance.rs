//! Instances: how they are made, and how their attributes are read and written.
//! Invariant: attributes follow Python's order: a data descriptor of the class, the instance's own `__dict__`, any
//! other member of the class, and last `__getattr__`.

use std::rc::Rc;

use super::descriptors::Slot;
use super::{Class, ClassMember, MemberKind, Property};
use crate::registry::Member;
use crate::value::Name;
use crate::{CallArgs, Dict, ErrorKind, Foreign, Function, Interpreter, Result, Value, arrays, bail, error};

pub struct Instance {
    class: Rc<Class>,
    dict: Option<Rc<Dict>>,
    /// The values of its `__slots__`, by name.
    slots: Option<Rc<Dict>>,
    /// Its value as a member of `Class::wrapped`.
    payload: Option<Value>,
    /// Its Python object, if its class is a mirror.
    foreign: Option<Box<dyn Foreign>>,
}

impl Instance {
    /// An instance with no attributes yet, as `object.__new__` makes it.
    pub fn new(class: Rc<Class>) -> Result<Rc<Instance>> {
        if !class.makes_instances() || class.wrapped().is_some() {
            bail!(TypeError, "cannot create '{}' instances this way", class.name);
        }
        Instance::holding(class, None)
    }

    /// The same, with a value of `Class::wrapped` if there is such a class.
    pub fn holding(class: Rc<Class>, payload: Option<Value>) -> Result<Rc<Instance>> {
        if class.is_abstract.get() {
            let listed = class.defined("__abstractmethods__").and_then(|names| names.downcast().map(crate::Set::items));
            let mut names: Vec<_> = listed.iter().flatten().filter_map(Value::as_str).collect();
            names.sort_unstable();
            let (class, names) = (&class.name, names.join("', '"));
            bail!(TypeError, "Can't instantiate abstract class {class} without an implementation for '{names}'");
        }
        let storage = |is_needed: bool| is_needed.then(|| Dict::default().shared());
        let (dict, slots) = (storage(class.has_dict), storage(class.has_slots));
        if let Some(slots) = slots.as_ref().filter(|_| class.is_exception()) {
            slots.insert_str("args", Value::tuple([]));
        }
        Ok(Rc::new(Instance { class, dict, slots, payload, foreign: None }))
    }

    /// An instance of a mirror.
    pub fn of_python(class: Rc<Class>, payload: Option<Value>, object: Box<dyn Foreign>) -> Rc<Instance> {
        let slots = class.has_slots.then(|| Dict::default().shared());
        Rc::new(Instance { class, dict: None, slots, payload, foreign: Some(object) })
    }

    #[inline]
    pub fn foreign(&self) -> Option<&dyn Foreign> {
        self.foreign.as_deref()
    }

    /// An instance of a built-in class of exceptions, with this tuple for its `args`.
    pub(crate) fn exception(class: Rc<Class>, arguments: Value) -> Value {
        let (dict, slots) = (Dict::default().shared(), Dict::default().shared());
        slots.insert_str("args", arguments);
        Value::Instance(Rc::new(Instance { class, dict: Some(dict), slots: Some(slots), payload: None, foreign: None }))
    }

    #[inline]
    pub fn class(&self) -> &Rc<Class> {
        &self.class
    }

    /// Its `__dict__`, unless all its classes have `__slots__`.
    #[inline]
    pub fn dict(&self) -> Option<&Rc<Dict>> {
        self.dict.as_ref()
    }

    pub fn slots(&self) -> Option<&Rc<Dict>> {
        self.slots.as_ref()
    }

    #[inline]
    pub fn payload(&self) -> Option<&Value> {
        self.payload.as_ref()
    }

    /// All that it holds but its class.
    pub(crate) fn parts(&self) -> impl Iterator<Item = Value> {
        self.slots.iter().chain(&self.dict).cloned().map(Value::Dict).chain(self.payload.clone())
    }

    /// What the instance itself holds under a name, in a slot or its `__dict__`. It runs no code.
    pub fn field(&self, name: &str) -> Option<Value> {
        let item = || self.payload.as_ref().and(self.class.defined(name))?.downcast::<super::TupleField>()?.of(self);
        self.slots.iter().chain(&self.dict).find_map(|storage| storage.get_str(name)).or_else(item)
    }

    /// All that it holds in its slots and its `__dict__`.
    pub fn fields(&self) -> impl Iterator<Item = (Value, Value)> {
        self.slots.iter().chain(&self.dict).flat_map(|storage| storage.items())
    }

    /// Puts back one of those. It runs no code.
    pub fn set_field(&self, name: &str, value: Value) -> Result<()> {
        let is_slot = self.class.defined(name).is_some_and(|member| member.downcast::<Slot>().is_some())
            || (self.class.is_exception() && (name == "args" || super::exception::LINKS.contains(&name)));
        match if is_slot { &self.slots } else { &self.dict } {
            Some(storage) => storage.try_insert_str(name, value),
            None => bail!(AttributeError, "'{}' object has no attribute '{name}'", self.class.name),
        }
    }

    /// Whether NumPy would make an array of numbers from it.
    pub fn is_array_like(&self) -> bool {
        self.class.defines("__array__")
            || (self.payload.is_none() && self.class.defines("__len__") && self.class.defines("__getitem__"))
    }
}

impl Class {
    pub fn has_dict(&self) -> bool {
        self.has_dict
    }

    /// Whether its instances can be given attributes, as those of a named tuple cannot.
    pub fn has_fields(&self) -> bool {
        self.has_dict || self.has_slots
    }

    /// Whether assigning this attribute of an instance, with no hook, only fills a slot or an item of its `__dict__`.
    pub fn stores(self: &Rc<Class>, name: &str) -> bool {
        match self.defined(name).map(ClassMember::new) {
            Some(member) if member.is_data_descriptor() => member.value.downcast::<Slot>().is_some(),
            _ => self.has_dict && !matches!(name, "__class__" | "__dict__"),
        }
    }
}

/// Takes what `__init__` has returned.
#[inline]
pub(crate) fn check_initialised(result: &Value) -> Result<()> {
    if !result.is_none() {
        bail!(TypeError, "__init__() should return None, not '{}'", result.type_name());
    }
    Ok(())
}

/// The names of the methods that make an instance.
pub(crate) struct Makers([Name; 2]);

impl Default for Makers {
    fn default() -> Makers {
        Makers(["__new__", "__init__"].map(Name::new))
    }
}

impl Interpreter {
    /// The class's `__init__`, if calling the class does no more than call that function on an empty instance.
    #[inline]
    pub(crate) fn plain_initialiser(&self, class: &Rc<Class>) -> Option<Rc<Function>> {
        let Makers([new, init]) = &self.makers;
        let is_plain = class.mro().take(class.ancestors.len()).all(|class| class.namespace().is_some());
        match (is_plain && class.defined_as(new).is_none()).then(|| class.defined_as(init))? {
            Some(Value::Function(function)) => Some(function),
            _ => None,
        }
    }

    /// Calls a class.
    pub(crate) fn instantiate(&mut self, class: &Rc<Class>, args: &mut CallArgs) -> Result<Value> {
        if let Some(body) = class.builtin() {
            if let Some(constructor) = &body.constructor {
                return constructor.call(self, args);
            }
            if let Some(dtype) = body.scalar_dtype {
                return arrays::call(self, dtype, std::mem::take(args));
            }
        }
        if class.error_kind().is_some() && args.keywords.is_empty() {
            return Ok(Instance::exception(class.clone(), crate::Tuple::taking(&mut args.positional)?));
        }
        let maker = self.overriding_member(class, "__new__")?;
        let made = match &maker {
            Some(maker) => {
                let mut args = args.clone();
                args.positional.insert(0, class.clone().into());
                let function = match maker.kind {
                    MemberKind::Descriptor => self.bind_member(maker.clone(), None, class)?.bound_to(&Value::None),
                    _ => maker.function().clone(),
                };
                self.call_hook(&function, &mut args)?
            }
            None => Value::Instance(Instance::new(class.clone())?),
        };
        let is_unfinished = |own: &Rc<Class>| own.derives_from(class) && class.mirror.is_none();
        let Some(own) = made.as_instance().map(|made| made.class.clone()).filter(is_unfinished) else {
            return Ok(made);
        };
        match self.overriding_member(&own, "__init__")? {
            Some(member) => check_initialised(&self.call_member(member, &made, &own, args)?).map(|()| made),
            None if maker.is_none() && !args.is_empty() => {
                Err(error!(TypeError, "{}() takes no arguments", class.name)
                    .with_help("its arguments would go to a method called __init__, with two underscores on each side"))
            }
            None => Ok(made),
        }
    }

    /// `object.name`, where `object` is `instance`.
    #[inline]
    pub(crate) fn instance_attribute(
        &mut self,
        object: &Value,
        instance: &Instance,
        name: &str,
    ) -> Result<Option<Member>> {
        let class = &instance.class;
        let found = match class.intercepts_attributes() && class.defines("__getattribute__") {
            true => self.call_special(object, "__getattribute__", [name.into()]).map(|value| value.map(Member::Plain)),
            false => self.default_attribute(object, instance, name),
        };
        match found {
            Ok(None) => {}
            Err(error) if error.is(ErrorKind::AttributeError) && class.defines("__getattr__") => {}
            found => return found,
        }
        Ok(self.call_special(object, "__getattr__", [name.into()])?.map(Member::Plain))
    }

    /// The same with no hooks, as `object.__getattribute__` does it.
    #[inline]
    pub(crate) fn default_attribute(
        &mut self,
        object: &Value,
        instance: &Instance,
        name: &str,
    ) -> Result<Option<Member>> {
        let class = &instance.class;
        let own = instance.dict.as_ref().and_then(|dict| dict.get_str(name));
        if own.is_some() && !class.intercepts_attributes() {
            return Ok(own.map(Member::Plain));
        }
        let overrides = |member: &ClassMember| match &member.value {
            Value::Instance(descriptor) if !descriptor.class.defines("__get__") => false,
            _ => member.is_data_descriptor(),
        };
        Ok(match (self.class_member(class, name)?, own) {
            (Some(member), own) if own.is_none() || overrides(&member) => {
                Some(self.bind_member(member, Some(object), class)?)
            }
            (_, None) if name == "__class__" => Some(Member::Plain(class.clone().into())),
            (_, None) if name == "__dict__" => instance.dict.clone().map(|dict| Member::Plain(Value::Dict(dict))),
            (_, own) => own.map(Member::Plain),
        })
    }

    /// `object.name = value`, or with no value `del object.name`.
    pub(crate) fn change_instance(
        &mut self,
        object: &Value,
        instance: &Instance,
        name: &str,
        value: Option<Value>,
    ) -> Result<()> {
        let hook = if value.is_some() { "__setattr__" } else { "__delattr__" };
        if instance.class.intercepts_attributes() && instance.class.defines(hook) {
            return self.call_special(object, hook, CallArgs::new([name.into()].into_iter().chain(value))).map(drop);
        }
        self.change_by_default(object, instance, name, value)
    }

    /// The same with no hooks, as `object.__setattr__` and `object.__delattr__` do it.
    pub fn change_by_default(
        &mut self,
        object: &Value,
        instance: &Instance,
        name: &str,
        value: Option<Value>,
    ) -> Result<()> {
        let class = &instance.class;
        let member = if class.intercepts_attributes() { self.class_member(class, name)? } else { None };
        let (storage, name) = match &member {
            Some(member) if let Some(Slot(name)) = member.value.downcast() => (&instance.slots, &**name),
            Some(member) if member.is_data_descriptor() => return self.change_through(member, object, name, value),
            _ if matches!(name, "__class__" | "__dict__") => {
                let error = error!(AttributeError, "frit cannot replace the {name} of an object");
                return Err(if name == "__dict__" { error.with_help("write obj.__dict__.update(...)") } else { error });
            }
            _ => (&instance.dict, name),
        };
        let missing = || error!(AttributeError, "'{}' object has no attribute '{name}'", class.name);
        match (storage, value) {
            (Some(storage), Some(value)) => storage.try_insert_str(name, value),
            (Some(storage), None) => storage.remove_str(name).map(drop).ok_or_else(missing),
            (None, _) => Err(missing().with_help("it has no __dict__, and so only the attributes in its __slots__")),
        }
    }

    fn change_through(&mut self, member: &ClassMember, object: &Value, name: &str, value: Option<Value>) -> Result<()> {
        let is_set = value.is_some();
        let mut args = CallArgs::new([object.clone()].into_iter().chain(value));
        if member.kind == MemberKind::Descriptor {
            let hook = if is_set { "__set__" } else { "__delete__" };
            let outcome = self.nested("calling", |interp| interp.call_special(&member.value, hook, args))?;
            return outcome.map(drop).ok_or_else(|| error!(AttributeError, "the descriptor '{name}' has no {hook}"));
        }
        let property = member.value.downcast::<Property>();
        match property.map(|property| if is_set { &property.setter } else { &property.deleter }) {
            Some(function) if !function.is_none() => self.call_hook(function, &mut args).map(drop),
            _ => {
                let part = if is_set { "setter" } else { "deleter" };
                bail!(AttributeError, "property '{name}' of '{}' object has no {part}", object.type_name())
            }
        }
    }
}
