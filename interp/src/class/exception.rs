//! Turns exception objects into errors, and errors into exception objects.
//! Invariant: an error has at most one exception object: the one that was raised, or else one made on first request.

use std::rc::Rc;

use super::{Class, Instance};
use crate::{CallArgs, Error, ErrorKind, Interpreter, Result, Value, bail};

impl Class {
    pub fn is_exception(self: &Rc<Class>) -> bool {
        self.nearest_error_kind().is_some()
    }

    fn nearest_error_kind(self: &Rc<Class>) -> Option<ErrorKind> {
        self.mro().find_map(|class| class.error_kind())
    }
}

impl Interpreter {
    /// The error that `raise value` sends on its way.
    #[cold]
    pub fn raised(&mut self, value: &Value) -> Result<Error> {
        let value = match value {
            Value::Class(class) if class.is_exception() => self.instantiate(class, CallArgs::default())?,
            _ => value.clone(),
        };
        let Some((exception, kind)) =
            value.as_instance().and_then(|own| Some((own, own.class().nearest_error_kind()?)))
        else {
            bail!(TypeError, "raise needs an exception, such as ValueError(\"why\"), not a {}", value.type_name());
        };
        let mut error = if kind == ErrorKind::SystemExit {
            let (exit, arguments) = (self.builtin("sys.exit")?, exception.field("args").unwrap_or_default());
            let arguments = CallArgs::new(self.collect(&arguments)?);
            self.call(&exit, arguments).err().unwrap_or_else(|| Error::exit(0))
        } else {
            Error::new(kind, self.str(&value)?)
        };
        error.0.exception = Some(value);
        Ok(error)
    }

    /// The exception object of an error, which is the same each time.
    pub fn exception_of(&self, error: &mut Error) -> Result<Value> {
        if let Some(exception) = &error.0.exception {
            return Ok(exception.clone());
        }
        let argument = match error.exit_status() {
            Some(status) => Some(status.into()),
            None => Some(error.message()).filter(|message| !message.is_empty()).map(Value::from),
        };
        self.give_exception(error, argument)
    }

    /// Gives an error an exception object of its own kind, with this argument.
    pub(crate) fn give_exception(&self, error: &mut Error, argument: Option<Value>) -> Result<Value> {
        let exception = Instance::new(self.builtin_class(error.kind().name()))?;
        if let Some(slots) = exception.slots() {
            slots.insert_str("args", Value::tuple(argument));
        }
        Ok(error.0.exception.insert(Value::Instance(exception)).clone())
    }
}
