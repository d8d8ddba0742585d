//! Classes that stand for Python's. A mirror has a special method for each that its original has, which calls that.
//! Invariant: its ancestors are only those that frit must see for itself: the classes that `except` may name, and the
//! built-in class of an instance's payload. Python answers every other question about them.

use std::cell::Cell;
use std::rc::Rc;

use super::{Body, Class};
use crate::{Dict, Foreign, Interpreter, Result, Value};

pub struct Mirror {
    pub object: Box<dyn Foreign>,
    /// What `type` gives for its instances, if frit has such a class of its own: Python's `list`, or its `KeyError`.
    pub shown_as: Option<Rc<Class>>,
    /// Whether frit's NumPy takes its instances as the real one would: a function, a path, another library's tensor.
    pub suits_frit: bool,
}

impl Class {
    #[inline]
    pub fn mirror(&self) -> Option<&Mirror> {
        self.mirror.as_deref()
    }
}

impl Interpreter {
    /// `names` are its module, its qualified name and its own.
    pub fn new_mirror(
        &mut self,
        mirror: Mirror,
        names: [&str; 3],
        members: Dict,
        ancestors: &[Rc<Class>],
    ) -> Rc<Class> {
        let ancestors: Vec<_> = ancestors.iter().cloned().chain([self.builtin_class("object")]).collect();
        let [module, qualified_name, name] = names.map(Rc::from);
        self.has_user_class = true;
        Rc::new(Class {
            id: super::new_class_id(),
            wrapped: Default::default(),
            name,
            qualified_name,
            module,
            has_dict: false,
            has_slots: ancestors.iter().any(|ancestor| ancestor.is_exception()),
            bases: ancestors[..1].to_vec(),
            ancestors,
            body: Body::Namespace(members.shared()),
            intercepts: Cell::new(true),
            is_abstract: Cell::new(false),
            mirror: Some(Box::new(mirror)),
        })
    }

    /// `type(value)`, as a program sees it.
    pub fn shown_class(&self, value: &Value) -> Rc<Class> {
        let class = self.class_of(value);
        class.mirror().and_then(|mirror| mirror.shown_as.clone()).unwrap_or(class)
    }

    /// `isinstance` or `issubclass`, where either class is a mirror. A value of frit's own goes by its class.
    #[cold]
    pub(crate) fn derives_in_python(
        &mut self,
        class: &Rc<Class>,
        value: Option<&Value>,
        other: &Value,
    ) -> Result<bool> {
        let answer = match value.filter(|value| value.foreign().is_some()) {
            Some(value) => self.ask_python("is_instance", [value.clone(), other.clone()])?,
            None => self.ask_python("is_subclass", [class.clone().into(), other.clone()])?,
        };
        Ok(matches!(answer, Some(Value::Bool(true))))
    }
}
