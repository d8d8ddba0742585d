//! `property`, `classmethod`, `staticmethod`, slots and `super`.
//! Invariant: each is plain data that never changes; `members.rs` and `instance.rs` give it its meaning.

use std::mem::take;
use std::rc::Rc;

use super::Class;
use crate::value::release;
use crate::{CallArgs, Interpreter, Object, Result, Value, bail};

/// A part that is missing is `None`.
#[derive(Clone)]
pub struct Property {
    pub getter: Value,
    pub setter: Value,
    pub deleter: Value,
    pub doc: Value,
}

impl Object for Property {
    fn type_name(&self) -> &str {
        "property"
    }

    fn attribute(&self, interp: &mut Interpreter, name: &str) -> Result<Option<Value>> {
        Ok(Some(match name {
            "fget" => self.getter.clone(),
            "fset" => self.setter.clone(),
            "fdel" => self.deleter.clone(),
            "__doc__" if self.doc.is_none() && matches!(self.getter, Value::Function(_)) => {
                interp.attribute(&self.getter, name)?
            }
            "__doc__" => self.doc.clone(),
            _ => return Ok(None),
        }))
    }

    fn attribute_names(&self) -> Vec<String> {
        ["fget", "fset", "fdel"].map(String::from).into()
    }

    fn references(&self) -> Vec<Value> {
        vec![self.getter.clone(), self.setter.clone(), self.deleter.clone(), self.doc.clone()]
    }
}

impl Drop for Property {
    fn drop(&mut self) {
        release([&mut self.getter, &mut self.setter, &mut self.deleter, &mut self.doc].map(take));
    }
}

pub struct ClassMethod(pub Value);

impl Object for ClassMethod {
    fn type_name(&self) -> &str {
        "classmethod"
    }

    fn attribute(&self, _: &mut Interpreter, name: &str) -> Result<Option<Value>> {
        Ok((name == "__func__").then(|| self.0.clone()))
    }

    fn references(&self) -> Vec<Value> {
        vec![self.0.clone()]
    }
}

impl Drop for ClassMethod {
    fn drop(&mut self) {
        release(take(&mut self.0));
    }
}

pub struct StaticMethod(pub Value);

impl Object for StaticMethod {
    fn type_name(&self) -> &str {
        "staticmethod"
    }

    fn special_methods(&self) -> &'static [&'static str] {
        &["call"]
    }

    fn attribute(&self, _: &mut Interpreter, name: &str) -> Result<Option<Value>> {
        Ok((name == "__func__").then(|| self.0.clone()))
    }

    fn is_callable(&self) -> bool {
        true
    }

    fn call(&self, interp: &mut Interpreter, mut args: CallArgs) -> Result<Value> {
        interp.call_hook(&self.0, &mut args)
    }

    fn references(&self) -> Vec<Value> {
        vec![self.0.clone()]
    }
}

impl Drop for StaticMethod {
    fn drop(&mut self) {
        release(take(&mut self.0));
    }
}

/// What a class has under each name in its `__slots__`.
pub struct Slot(pub Rc<str>);

impl Object for Slot {
    fn type_name(&self) -> &str {
        "member_descriptor"
    }
}

/// What a named tuple's class has under the name of the item at this position.
pub struct TupleField(pub usize);

impl Object for TupleField {
    fn type_name(&self) -> &str {
        "_tuplegetter"
    }
}

impl TupleField {
    pub(super) fn of(&self, instance: &super::Instance) -> Option<Value> {
        if let Value::Tuple(items) = instance.payload()? { items.get(self.0).cloned() } else { None }
    }
}

/// `super(after, receiver)`
pub struct Super {
    pub after: Rc<Class>,
    /// An instance of `after`, or a subclass of it.
    pub receiver: Value,
}

impl Super {
    pub fn new(after: Rc<Class>, receiver: Value) -> Result<Super> {
        let this = Super { after, receiver };
        if !this.searched().is_some_and(|class| class.derives_from(&this.after)) {
            bail!(TypeError, "super(type, obj): obj must be an instance or subtype of type");
        }
        Ok(this)
    }

    /// The class whose resolution order is searched.
    fn searched(&self) -> Option<&Rc<Class>> {
        self.receiver.as_class().or_else(|| Some(self.receiver.as_instance()?.class()))
    }

    pub(crate) fn inherited(&self, interp: &mut Interpreter, name: &str) -> Result<Option<Value>> {
        let Some(class) = self.searched() else { return Ok(None) };
        let Some(member) = interp.member_after(class, &self.after, name)? else { return Ok(None) };
        let object = Some(&self.receiver).filter(|receiver| receiver.as_class().is_none());
        Ok(Some(interp.bind_member(member, object, class)?.bound_to(&self.receiver)))
    }
}

impl Object for Super {
    fn type_name(&self) -> &str {
        "super"
    }

    fn repr(&self, _: &mut Interpreter) -> Result<String> {
        Ok(format!("<super: <class '{}'>, <{} object>>", self.after.name, self.receiver.type_name()))
    }

    fn references(&self) -> Vec<Value> {
        vec![self.after.clone().into(), self.receiver.clone()]
    }
}
