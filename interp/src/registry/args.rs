//! Functions written in Rust, and their arguments.
//! Invariant: a signature is bound by the same code as a `def`, so the two give the same errors.

use std::borrow::Cow;
use std::cell::OnceCell;
use std::ops::Deref;
use std::rc::Rc;

use super::name_in;
use crate::value::{Moving, bind};
use crate::{CallArgs, Error, ErrorKind, Function, Interpreter, Result, Value, error};

type Body = dyn Fn(&mut Interpreter, &Args) -> Result<Value>;

pub struct Native {
    signature: &'static str,
    is_method: bool,
    /// The signature as a function with no body, from the first call on.
    parsed: OnceCell<Rc<Function>>,
    body: Box<Body>,
    /// Whether it is a method of a built-in class, and takes an instance of a subclass as the value inside it.
    pub(super) takes_payload: bool,
    /// Whether it is NumPy's, and takes any named tuple, or subclass of `list`, as the plain one inside it.
    pub(super) takes_sequences: bool,
}

impl Native {
    pub(super) fn new(
        signature: &'static str,
        body: impl Fn(&mut Interpreter, &Args) -> Result<Value> + 'static,
    ) -> Native {
        Native {
            signature,
            is_method: signature[name_in(signature).len()..].starts_with("(self"),
            parsed: OnceCell::new(),
            body: Box::new(body),
            takes_payload: false,
            takes_sequences: false,
        }
    }

    /// A function that carries data, such as one row of a table, or the result of `grad(f)`.
    pub fn closure(
        signature: &'static str,
        body: impl Fn(&mut Interpreter, &Args) -> Result<Value> + 'static,
    ) -> Value {
        Value::Native(Rc::new(Native::new(signature, body)))
    }

    pub fn name(&self) -> &'static str {
        name_in(self.signature)
    }

    /// Whether it takes the object on which it is looked up, wherever a class holds it.
    pub(crate) fn is_method(&self) -> bool {
        self.is_method
    }

    /// Whether it is NumPy's.
    pub(crate) fn is_numeric(&self) -> bool {
        self.takes_sequences
    }

    #[inline]
    fn parameters(&self, interp: &mut Interpreter) -> Result<&Rc<Function>> {
        match self.parsed.get() {
            Some(function) => Ok(function),
            None => interp.parse_signature(self.signature).map(|function| self.parsed.get_or_init(|| function)),
        }
    }

    #[inline]
    pub(crate) fn call(&self, interp: &mut Interpreter, args: &mut CallArgs) -> Result<Value> {
        if self.takes_payload
            && let Some(instance @ Value::Instance(own)) = args.positional.first()
            && let Some(payload) = own.payload()
        {
            return self.call_on_payload(interp, instance, payload, args.clone());
        }
        let function = self.parameters(interp)?;
        if self.takes_sequences {
            let given = args.positional.iter_mut().chain(args.keywords.iter_mut().map(|(_, value)| value));
            for value in given.filter(|value| value.as_instance().is_some() && value.plain().item_count().is_some()) {
                *value = value.plain_for("__array__").clone();
            }
        }
        bind(function, args)?;
        self.run(interp, function, &args.positional).map(Moving::into_value)
    }

    /// Its parameters, if a call has parsed them, and `call` would take these arguments as they are.
    #[inline(always)]
    pub(crate) fn parameters_for(&self, given: &[Value]) -> Option<&Function> {
        let is_instance = |value: &Value| matches!(value, Value::Instance(_));
        let looks_inside = (self.takes_payload && given.first().is_some_and(is_instance))
            || (self.takes_sequences && given.iter().any(is_instance));
        self.parsed.get().filter(|_| !looks_inside).map(Rc::as_ref)
    }

    /// Takes one value for each parameter.
    #[inline(always)]
    pub(crate) fn run(&self, interp: &mut Interpreter, function: &Function, values: &[Value]) -> Result<Moving> {
        let args = std::mem::ManuallyDrop::new(Args { function, values: Cow::Borrowed(values) });
        Moving::of((self.body)(interp, &args)).map_err(|error| interp.naming_traced_read(error, self.name()))
    }

    #[cold]
    fn call_on_payload(
        &self,
        interp: &mut Interpreter,
        instance: &Value,
        payload: &Value,
        mut args: CallArgs,
    ) -> Result<Value> {
        args.positional[0] = payload.clone();
        let result = self.call(interp, &mut args)?;
        let is_in_place = self.name().starts_with("__i") && payload.address().is_some() && result.is(payload);
        Ok(if is_in_place { instance.clone() } else { result })
    }
}

impl Interpreter {
    /// The parameters of a function written in Rust, or of a built-in class, as a function with no body.
    pub fn signature_of(&mut self, callee: &Value) -> Result<Option<Rc<Function>>> {
        let native = match callee {
            Value::Native(native) => Some(native.clone()),
            Value::Class(class) if !class.makes_instances() => self.registry().constructor(&class.module, &class.name),
            _ => None,
        };
        native.map(|native| native.parameters(self).cloned()).transpose()
    }
}

/// One value for each parameter, in the order of the signature: `args[0]`. The methods convert the argument at a
/// position, with an error that names the function and the parameter.
pub struct Args<'a> {
    function: &'a Function,
    values: Cow<'a, [Value]>,
}

impl Deref for Args<'_> {
    type Target = [Value];

    #[inline]
    fn deref(&self) -> &[Value] {
        &self.values
    }
}

impl Args<'_> {
    pub fn function_name(&self) -> &str {
        &self.function.code.name
    }

    pub fn parameter_name(&self, position: usize) -> &str {
        &self.function.code.parameters.list[position].name
    }

    pub fn position_of(&self, name: &str) -> Option<usize> {
        (0..self.len()).find(|&position| self.parameter_name(position) == name)
    }

    /// The same call, with other values at some positions.
    pub fn with(&self, changes: impl IntoIterator<Item = (usize, Value)>) -> Self {
        let mut values = self.values.to_vec();
        changes.into_iter().for_each(|(position, value)| values[position] = value);
        Args { function: self.function, values: values.into() }
    }

    /// The argument, unless it is `None`.
    #[inline]
    pub fn optional(&self, position: usize) -> Option<&Value> {
        Some(&self[position]).filter(|value| !value.is_none())
    }

    /// The argument, unless it was left at a default of `...`.
    #[inline]
    pub fn given(&self, position: usize) -> Option<&Value> {
        Some(&self[position]).filter(|value| !matches!(value, Value::Ellipsis))
    }

    /// The items of a `*args` parameter.
    #[inline]
    pub fn rest(&self, position: usize) -> &[Value] {
        if let Value::Tuple(items) = &self[position] { items } else { &[] }
    }

    #[inline]
    pub fn str(&self, position: usize) -> Result<&str> {
        self[position].as_str().ok_or_else(|| self.wrong_type(position, "a str"))
    }

    /// The same, unless the argument is `None`.
    pub fn optional_str(&self, position: usize) -> Result<Option<&str>> {
        self.optional(position).map(|_| self.str(position)).transpose()
    }

    #[inline]
    pub fn int(&self, interp: &mut Interpreter, position: usize) -> Result<i64> {
        interp.to_index(&self[position]).map_err(|error| self.reworded(error, position, "an integer"))
    }

    #[inline]
    pub fn float(&self, interp: &mut Interpreter, position: usize) -> Result<f64> {
        interp.to_float(&self[position]).map_err(|error| self.reworded(error, position, "a real number"))
    }

    pub fn bool(&self, interp: &mut Interpreter, position: usize) -> Result<bool> {
        interp.truth(&self[position])
    }

    /// "f() argument 'x' must be `wanted`, not list"
    pub fn wrong_type(&self, position: usize, wanted: &str) -> Error {
        let (function, parameter) = (self.function_name(), self.parameter_name(position));
        error!(TypeError, "{function}() argument '{parameter}' must be {wanted}, not {}", self[position].type_name())
    }

    fn reworded(&self, error: Error, position: usize, wanted: &str) -> Error {
        if error.kind() != ErrorKind::TypeError {
            return error;
        }
        let reworded = self.wrong_type(position, wanted);
        error.help().into_iter().fold(reworded, Error::with_help)
    }
}
