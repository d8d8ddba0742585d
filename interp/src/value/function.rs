//! Functions, bound methods, modules, and the arguments of a call.
//! Invariant: a function keeps its code, so that it can be compiled or inlined later.

use std::cell::{OnceCell, RefCell};
use std::mem::take;
use std::rc::Rc;

use smallvec::SmallVec;

use super::{Dict, Moving, Tracked, Value, release, track};
use crate::code::Code;

/// A variable that closures share with the frame that made them.
pub type Variable = Rc<RefCell<Option<Value>>>;

pub struct Function {
    pub code: Rc<Code>,
    /// One for each parameter.
    pub defaults: Vec<Option<Value>>,
    /// One for each of `code.captures`.
    pub captured: Vec<Variable>,
    /// What has been assigned to its attributes, as decorators do.
    pub attributes: OnceCell<Rc<Dict>>,
}

impl Function {
    pub fn new(code: Rc<Code>, defaults: Vec<Option<Value>>, captured: Vec<Variable>) -> Function {
        Function { code, defaults, captured, attributes: OnceCell::new() }
    }

    /// The library's own functions do not, but its methods and the wrappers that it makes do.
    pub(crate) fn takes_attributes(&self) -> bool {
        !self.code.is_library || self.code.qualified_name != self.code.name
    }

    /// Whether it has this many parameters, all of which may be given by position.
    #[inline(always)]
    pub(crate) fn takes_exactly(&self, count: usize) -> bool {
        self.defaults.len() == count && self.code.parameters.positional == count
    }

    pub fn dict(&self) -> &Rc<Dict> {
        self.attributes.get_or_init(|| Dict::default().shared())
    }

    /// The parameters that have defaults, by name.
    pub fn defaults(&self) -> impl Iterator<Item = (&str, &Value)> {
        let parameters = self.code.parameters.list.iter().zip(&self.defaults);
        parameters.filter_map(|(parameter, default)| Some((&*parameter.name, default.as_ref()?)))
    }

    /// The variables of enclosing functions that this one uses, by name.
    pub fn variables(&self) -> impl Iterator<Item = (&str, &Variable)> {
        let code = &self.code;
        code.captures.iter().map(|capture| &*code.variables[capture.inner as usize]).zip(&self.captured)
    }

    /// The name and present value of each variable of an enclosing function that this one uses.
    pub fn captured(&self) -> impl Iterator<Item = (&str, Option<Value>)> {
        self.variables().map(|(name, variable)| (name, variable.borrow().clone()))
    }
}

impl From<Function> for Value {
    fn from(function: Function) -> Value {
        let function = Rc::new(function);
        if !function.captured.is_empty() {
            track(Tracked::Closure(Rc::downgrade(&function)));
        }
        Value::Function(function)
    }
}

impl Drop for Function {
    fn drop(&mut self) {
        release((take(&mut self.defaults), take(&mut self.captured)));
    }
}

/// A function with its first argument given.
pub struct BoundMethod {
    pub receiver: Value,
    pub function: Value,
}

impl Drop for BoundMethod {
    fn drop(&mut self) {
        release((take(&mut self.receiver), take(&mut self.function)));
    }
}

pub struct Module {
    pub name: Rc<str>,
    /// A built-in module's table in the registry, or the namespace of a user's file.
    pub id: u32,
    pub is_builtin: bool,
}

/// Room for a call's arguments, and then its defaults, with no allocation: few of NumPy's functions have more.
pub(super) type Positional = SmallVec<[Value; 8]>;

/// Arguments as the caller wrote them, before they are bound to parameters.
#[derive(Clone, Default)]
pub struct CallArgs {
    pub positional: Positional,
    pub keywords: Vec<(Rc<str>, Value)>,
}

impl CallArgs {
    #[inline]
    pub fn new(positional: impl IntoIterator<Item = Value>) -> CallArgs {
        let mut args = CallArgs::default();
        positional.into_iter().for_each(|value| args.push(Moving::new(value)));
        args
    }

    #[inline(always)]
    pub(crate) fn push(&mut self, value: Moving) {
        value.push_onto_arguments(&mut self.positional);
    }

    #[inline(always)]
    pub(crate) fn push_front(&mut self, value: &Value) {
        let mut carried = Moving::cloned(value);
        for place in &mut self.positional {
            let next = Moving::taken(place);
            std::mem::replace(&mut carried, next).put(place);
        }
        self.push(carried);
    }

    pub fn is_empty(&self) -> bool {
        self.positional.is_empty() && self.keywords.is_empty()
    }

    /// Adds the keywords that a `**kwargs` parameter collected.
    pub fn with_keywords(mut self, keywords: &Value) -> CallArgs {
        if let Value::Dict(dict) = keywords {
            let named = dict.items().filter_map(|(key, value)| Some((key.as_str()?.into(), value)));
            self.keywords.extend(named);
        }
        self
    }
}

impl<const N: usize> From<[Value; N]> for CallArgs {
    #[inline]
    fn from(positional: [Value; N]) -> CallArgs {
        CallArgs::new(positional)
    }
}
