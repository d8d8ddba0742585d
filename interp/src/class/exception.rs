//! Turns exception objects into errors, and errors into exception objects.
//! Invariant: an error has at most one exception object: the one that was raised, or else one made on first request.

use std::rc::Rc;

use super::{Class, Instance};
use crate::{CallArgs, Error, ErrorKind, Interpreter, Object, Result, Value, bail, error};

/// The slots of every exception but `args`, which are `None` until they are set.
pub(super) const LINKS: [&str; 4] = ["__cause__", "__context__", "__suppress_context__", "__traceback__"];

/// Where an exception has been, for when it is raised again or shown.
pub(crate) struct Traceback(pub Error);

impl Object for Traceback {
    fn type_name(&self) -> &str {
        "traceback"
    }
}

impl Class {
    pub fn is_exception(self: &Rc<Class>) -> bool {
        self.nearest_error_kind().is_some()
    }

    fn nearest_error_kind(self: &Rc<Class>) -> Option<ErrorKind> {
        self.mro().find_map(|class| class.error_kind())
    }
}

impl Value {
    pub(crate) fn slot(&self, name: &str) -> Option<Value> {
        self.as_instance()?.slots()?.get_str(name).filter(|value| !value.is_none())
    }

    pub fn set_slot(&self, name: &str, value: Value) {
        self.as_instance().and_then(|instance| instance.slots()).inspect(|slots| slots.insert_str(name, value));
    }

    /// The error that an exception was when it was last caught.
    fn last_error(&self) -> Option<Error> {
        let mut error = self.slot("__traceback__")?.downcast::<Traceback>()?.0.clone();
        error.0.exception = Some(self.clone());
        Some(error)
    }
}

impl Error {
    /// What `sys.exit()` and `raise StopIteration(value)` carry.
    pub fn argument(&self) -> Value {
        let arguments = self.0.exception.as_ref().and_then(|exception| exception.slot("args"));
        arguments.and_then(|items| items.plain().item_at(0)).unwrap_or_default()
    }

    pub fn has_exception(&self) -> bool {
        self.0.exception.is_some()
    }

    /// The same error, for another exception object to take over.
    pub fn with_exception(mut self, exception: Option<Value>) -> Error {
        self.0.exception = exception;
        self
    }

    /// The one string that a built-in exception was given, if that is what `str` gives for it.
    fn lone_text(&self) -> Option<crate::Text> {
        let exception = self.0.exception.as_ref()?;
        exception.as_instance()?.class().error_kind().filter(|&kind| kind != ErrorKind::KeyError)?;
        match &exception.slot("args")? {
            Value::Tuple(items) if let [Value::Str(text)] = &items[..] => Some(text.clone()),
            _ => None,
        }
    }

    /// The error that led to this one, and whether that was given with `from`.
    pub(crate) fn earlier(&self) -> Option<(Error, bool)> {
        let exception = self.0.exception.as_ref()?;
        let is_hidden = matches!(exception.slot("__suppress_context__"), Some(Value::Bool(true)));
        match exception.slot("__cause__") {
            Some(cause) => Some((cause.last_error()?, true)),
            None => Some((exception.slot("__context__").filter(|_| !is_hidden)?.last_error()?, false)),
        }
    }
}

impl Interpreter {
    /// The error that `raise value` sends on its way.
    #[cold]
    pub fn raised(&mut self, value: &Value) -> Result<Error> {
        let (exception, kind) = self.exception_from(value)?;
        let mut error = exception.last_error().unwrap_or_else(|| Error::new(kind, ""));
        error.0.exception = Some(exception);
        // Most errors are caught, so no code of the program's runs for their text until `word_error`.
        let is_plain = |value: &Value| matches!(value, Value::Str(_) | Value::None);
        if error.message().is_empty() {
            match error.lone_text() {
                Some(text) => error.0.message = text.to_string(),
                None if is_plain(&error.argument()) => self.word(&mut error, false),
                None => {}
            }
        }
        Ok(error)
    }

    /// `raise value from cause`
    pub(crate) fn raised_from(&mut self, value: &Value, cause: &Value) -> Result<Error> {
        let (exception, _) = self.exception_from(value)?;
        let cause = if cause.is_none() { Value::None } else { self.exception_from(cause)?.0 };
        exception.set_slot("__cause__", cause);
        exception.set_slot("__suppress_context__", true.into());
        self.raised(&exception)
    }

    fn exception_from(&mut self, value: &Value) -> Result<(Value, ErrorKind)> {
        let made = match value {
            Value::Class(class) if class.is_exception() => self.instantiate(class, &mut CallArgs::default())?,
            _ => value.clone(),
        };
        match (made.as_instance().and_then(|own| own.class().nearest_error_kind()), value) {
            (Some(kind), _) => Ok((made, kind)),
            (None, Value::Class(class)) if class.is_exception() => {
                let (class, made) = (self.repr(value)?, made.type_name());
                bail!(TypeError, "calling {class} should have returned an instance of BaseException, not {made}")
            }
            (None, _) => Err(error!(TypeError, "exceptions must derive from BaseException")
                .with_help(format!("write raise ValueError(\"why\"); this is a {}", value.type_name()))),
        }
    }

    /// Gives an error that nothing has caught the text of its exception, and `sys.exit` its status.
    pub(crate) fn word_error(&mut self, mut error: Error) -> Error {
        if error.kind() == ErrorKind::SystemExit && error.exit_status().is_none() {
            let status = self.to_python(&error.argument()).unwrap_or_default();
            error.0.exit_status = Some(status.as_int().map_or(i32::from(!status.is_none()), |status| status as i32));
            if let (None, false, Ok(message)) = (status.as_int(), status.is_none(), self.str(&status)) {
                _ = self.output().stderr(&format!("{message}\n"));
            }
        } else if error.message().is_empty() {
            self.word(&mut error, true);
        }
        let notes = error.0.exception.as_ref().and_then(|own| own.as_instance()?.field("__notes__")?.sequence_items());
        notes.iter().flatten().filter_map(Value::as_str).for_each(|note| error.0.message += &format!("\n{note}"));
        error
    }

    fn word(&mut self, error: &mut Error, may_run_code: bool) {
        if let Some(exception) = &error.0.exception
            && (may_run_code || !self.class_of(exception).defines("__str__"))
        {
            error.0.message = self.str(exception).unwrap_or_else(|_| "<its __str__ failed>".into());
        }
    }

    /// The exception object of an error, which is the same each time.
    pub fn exception_of(&self, error: &mut Error) -> Result<Value> {
        if let Some(exception) = &error.0.exception {
            return Ok(exception.clone());
        }
        let path = error.0.path.clone().filter(|_| error.0.errno.is_some());
        let reason = path.as_ref().and_then(|path| error.message().strip_suffix(&format!(": '{path}'")));
        let message = Some(reason.unwrap_or(error.message())).filter(|message| !message.is_empty()).map(Value::from);
        let arguments = match error.exit_status() {
            Some(status) => vec![status.into()],
            None => error.0.errno.map(Value::from).into_iter().chain(message).collect(),
        };
        let exception = self.give_exception(error, arguments)?;
        path.into_iter().for_each(|path| exception.set_slot("filename", path.into()));
        Ok(exception)
    }

    /// Gives an error an exception object of its own kind, with these arguments.
    pub fn give_exception(&self, error: &mut Error, arguments: impl IntoIterator<Item = Value>) -> Result<Value> {
        let exception = Instance::exception(self.builtin_class(error.kind().name()), Value::tuple(arguments));
        Ok(error.0.exception.insert(exception).clone())
    }
}
