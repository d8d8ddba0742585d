//! The library's subclass of `ndarray`, which is `np.matrix`.
//!
//! It is an instance that holds an array. When a program hands one to a function of the library, the class's `_called`
//! method takes the call over: it knows which of NumPy's functions give a matrix again.
//!
//! Invariant: the rest of the library sees only plain arrays, and until the class is first used no call looks for it.

use crate::{CallArgs, Interpreter, Result, Value};

/// How far into lists and tuples an argument is looked for: `block` takes a list of lists.
const DEPTH: usize = 2;

impl Value {
    /// Whether this is an instance of a subclass of `ndarray`.
    pub fn is_array_subclass(&self) -> bool {
        let is_ndarray = |class: &std::rc::Rc<crate::Class>| class.builtin_path() == Some("numpy.ndarray");
        self.as_instance().is_some_and(|instance| instance.class().mro().any(is_ndarray))
    }
}

fn find_subclass(value: &Value, depth: usize) -> Option<Value> {
    let among = |items: &[Value]| items.iter().find_map(|item| find_subclass(item, depth - 1));
    match value {
        Value::Tuple(items) if depth > 0 => among(items),
        Value::List(items) if depth > 0 => among(&items.borrow()),
        _ => value.is_array_subclass().then(|| value.clone()),
    }
}

impl Interpreter {
    /// Whether a call from the running code may have to go through `call_for_subclass`.
    #[inline]
    pub(crate) fn watches_for_subclass(&self) -> bool {
        self.has_array_subclass && !self.in_library
    }

    /// The result of a call, if an argument's class takes it over.
    #[cold]
    pub(crate) fn call_for_subclass(&mut self, callee: &Value, args: &CallArgs) -> Result<Option<Value>> {
        let may_be_numpy = match callee {
            Value::Function(function) => function.code.is_library,
            Value::Native(_) | Value::Object(_) => true,
            _ => false,
        };
        // Python's own functions and methods take any value as it is.
        let is_pythons =
            |owner| matches!(owner, "builtins" | "list" | "dict" | "tuple" | "str" | "object" | "_special");
        let path = may_be_numpy.then(|| self.path_of(callee)).flatten().filter(|(owner, _)| !is_pythons(*owner));
        let Some((owner, name)) = path else { return Ok(None) };
        let mut given = args.positional.iter().chain(args.keywords.iter().map(|(_, value)| value));
        let Some(instance) = given.find_map(|value| find_subclass(value, DEPTH)) else { return Ok(None) };
        let (positional, keywords) = (Value::tuple(args.positional.clone()), Value::dict(args.keywords.clone()));
        self.call_special(&instance, "_called", [owner.into(), name.into(), callee.clone(), positional, keywords])
    }
}
