//! Sends to the real NumPy or SciPy what frit's own cannot do: a name, a keyword, a dtype, or an argument of Python's.
//! Invariant: a call is made again there only if its first attempt can have done nothing that shows.

use crate::arrays::Ufunc;
use crate::{CallArgs, Error, ErrorKind, Interpreter, Result, Value};

/// How far into lists and tuples an argument of Python's is looked for.
const DEPTH: usize = 2;

fn is_numeric_module(name: &str) -> bool {
    name.starts_with("numpy") || name.starts_with("scipy") || name == "ndarray"
}

impl crate::Class {
    /// Whether it is one of frit's versions of NumPy's and SciPy's classes.
    pub fn is_numeric(&self) -> bool {
        self.mirror().is_none() && is_numeric_module(&self.module)
    }
}

/// Whether NumPy would let this argument, or one in it, decide what a call means, as a table or a masked array does.
fn needs_python(value: &Value, depth: usize) -> bool {
    let among = |items: &[Value]| items.iter().any(|item| needs_python(item, depth - 1));
    match value {
        Value::Instance(instance) => instance.class().mirror().is_some_and(|mirror| !mirror.suits_frit),
        Value::Tuple(items) if depth > 0 => among(items),
        Value::List(items) if depth > 0 => among(&items.borrow()),
        _ => false,
    }
}

impl CallArgs {
    pub fn values(&self) -> impl Iterator<Item = &Value> {
        self.positional.iter().chain(self.keywords.iter().map(|(_, value)| value))
    }
}

impl Interpreter {
    /// The result of a program's call, if that is of one of frit's versions of NumPy's and SciPy's functions.
    #[inline]
    pub(crate) fn call_or_fall_back(&mut self, callee: &Value, args: &mut CallArgs) -> Result<Option<Value>> {
        if !self.is_numeric(callee) {
            return Ok(None);
        }
        if args.values().any(|value| needs_python(value, DEPTH))
            && let Some(result) = self.call_real(callee, args, None)?
        {
            return Ok(Some(result));
        }
        let given = args.clone();
        match self.call_unwatched(callee, args) {
            Err(error) if self.may_be_lack(&error, callee, &given) => {
                self.call_real(callee, &given, Some(&error))?.ok_or(error).map(Some)
            }
            result => result.map(Some),
        }
    }

    #[inline]
    pub(crate) fn is_numeric(&self, callee: &Value) -> bool {
        match callee {
            Value::Native(native) => native.is_numeric(),
            Value::Function(function) => {
                function.code.is_library && is_numeric_module(self.globals.name_of(function.code.namespace))
            }
            Value::Method(method) => matches!(method.function, Value::Function(_)) && self.is_numeric(&method.function),
            Value::Class(class) => class.is_numeric(),
            _ => callee.downcast::<Ufunc>().is_some(),
        }
    }

    /// Whether the real function might succeed. Asking costs a copy of the arrays, so a wrong shape does not count.
    #[cold]
    fn may_be_lack(&self, error: &Error, callee: &Value, args: &CallArgs) -> bool {
        let is_of_the_kind = match error.kind() {
            ErrorKind::TypeError | ErrorKind::NotImplementedError | ErrorKind::OverflowError => true,
            ErrorKind::ValueError => {
                args.values().any(|value| value.as_str().is_some() || matches!(value, Value::Class(_)))
                    || error.message().contains("frit")
            }
            _ => false,
        };
        let is_users = |&(span, _): &(_, _)| self.sources().containing(span).is_some_and(|source| !source.is_library);
        let has_run_a_callback = error.0.trace.iter().any(is_users) || !error.0.foreign_frames.is_empty();
        let has_position = |value: &Value| matches!(value, Value::Iterator(_)) || value.type_name() == "file";
        let has_started = !matches!(callee, Value::Function(_)) || !error.0.trace.is_empty();
        is_of_the_kind
            && !(error.is_from_an_array() || has_run_a_callback || self.runtime().is_tracing())
            && !(has_started && args.values().any(has_position))
    }

    #[cold]
    fn call_real(&mut self, callee: &Value, args: &CallArgs, refusal: Option<&Error>) -> Result<Option<Value>> {
        let (owner, name) = match (self.path_of(callee), callee, args.positional.first()) {
            (Some((owner, name)), ..) if owner != "ndarray" => (Value::from(owner), name),
            (Some((_, name)), ..) => (Value::None, name),
            (None, Value::Function(method), Some(Value::Instance(first))) if first.class().is_numeric() => {
                (Value::None, &*method.code.name)
            }
            _ => return Ok(None),
        };
        let refusal = refusal.map(|error| Value::tuple([error.kind().name().into(), error.message().into()]));
        let (positional, keywords) = (Value::tuple(args.positional.clone()), Value::dict(args.keywords.clone()));
        self.ask_python("call_real", [owner, name.into(), refusal.into(), positional, keywords])
    }

    /// An attribute that frit's version of a module or a class lacks, and that the real one has.
    #[cold]
    pub(crate) fn real_attribute(&mut self, object: &Value, name: &str) -> Result<Option<Value>> {
        if self.in_library || !self.has_python() || (name.starts_with('_') && name != "__version__") {
            return Ok(None);
        }
        if let Value::Module(module) = object {
            let args = [module.name.clone().into(), name.into()];
            return if module.is_builtin { self.ask_python("module_member", args) } else { Ok(None) };
        }
        // The class is asked first, since an array is dear to hand over.
        let class = self.class_of(object);
        if !(class.is_numeric() || &*class.name == "TextIO") {
            return Ok(None);
        }
        let named = object.as_instance().and_then(|_| self.path_of(object));
        let path = named.map_or_else(|| class.full_name(), |(module, name)| format!("{module}.{name}"));
        if self.ask_python("class_has", [path.into(), name.into()])?.is_none() {
            return Ok(None);
        }
        self.ask_python("attribute", [object.clone(), name.into()])
    }
}
