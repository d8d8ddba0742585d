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
    /// Whether a call from the running code may have to go through `call_for_subclass` or `call_or_fall_back`.
    #[inline]
    pub(crate) fn watches_for_subclass(&self) -> bool {
        (self.has_array_subclass || self.has_python()) && !self.in_library
    }

    /// The same for a call of this.
    #[inline]
    pub(crate) fn is_watched(&self, callee: &Value) -> bool {
        self.watches_for_subclass() && (self.has_array_subclass || self.is_numeric(callee))
    }

    /// The result of a call, if an argument's class takes it over.
    #[cold]
    pub(crate) fn call_for_subclass(&mut self, callee: &Value, args: &CallArgs) -> Result<Option<Value>> {
        let may_be_numpy = match callee {
            Value::Function(function) => function.code.is_library,
            Value::Native(_) | Value::Object(_) => true,
            _ => false,
        };
        let Some((owner, name)) = may_be_numpy.then(|| self.path_of(callee)).flatten() else { return Ok(None) };
        let takes_one_array = match (name, &args.positional[..]) {
            ("sum" | "min" | "max" | "any" | "all", [first]) | ("round", [first, ..]) => first.is_array_subclass(),
            _ => false,
        };
        let has_key = args.keywords.iter().any(|(keyword, _)| matches!(&**keyword, "key" | "default"));
        // For one array these bare names are NumPy's, unless an import has given them Python's meaning. Python's other
        // functions and methods take any value as it is.
        let (owner, callee) = match owner {
            "builtins" if takes_one_array && !has_key && self.builtin(name)?.is(callee) => {
                ("numpy", self.builtin(&format!("numpy.{name}"))?)
            }
            "builtins" | "object" | "generator" => return Ok(None),
            _ if owner.starts_with('_')
                || crate::class::WRAPPED.contains(&owner)
                || self.registry().names_python_module(owner) =>
            {
                return Ok(None);
            }
            _ => (owner, callee.clone()),
        };
        let Some(instance) = args.values().find_map(|value| find_subclass(value, DEPTH)) else { return Ok(None) };
        let (positional, keywords) = (Value::tuple(args.positional.clone()), Value::dict(args.keywords.clone()));
        self.call_special(&instance, "_called", [owner.into(), name.into(), callee, positional, keywords])
    }
}
