//! What the interpreter knows of a CPython around it, which the `python` crate supplies.
//!
//! A Python object is an instance of a *mirror* (`class/mirror.rs`), so operators and protocols need no case for it.
//! Whatever frit lacks is a question to one function, [`Interpreter::ask_python`].
//!
//! Invariant: with no Python attached every question goes unanswered, and frit's own error stands.

mod fallback;

use std::any::Any;
use std::rc::Rc;

use rustc_hash::FxHashMap;

use crate::{CallArgs, Help, Interpreter, Result, Span, Value};

/// The Python object behind an instance or a class.
pub trait Foreign: Any {
    fn attribute_names(&self) -> Vec<String>;

    fn help(&self) -> Option<Help>;
}

/// One of Python's frames, in the trace of an error.
pub struct ForeignFrame {
    pub file: String,
    pub line: usize,
    pub function: String,
    pub text: String,
}

/// Reads them, innermost first. Most errors are caught, and never need it.
#[derive(Clone)]
pub struct ForeignFrames(pub Rc<dyn Fn() -> Vec<ForeignFrame>>);

impl std::fmt::Debug for ForeignFrames {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("Python's frames")
    }
}

/// What the calls into Python from one place in the source have cost.
#[derive(Clone, Copy, Default)]
pub struct PythonCost {
    pub calls: u64,
    /// Less the time in frit's own callbacks.
    pub seconds: f64,
    pub bytes_copied: u64,
}

#[derive(Default)]
pub struct PythonLink {
    /// Takes a question's name and arguments. `NotImplemented` is no answer.
    asker: Option<Value>,
    /// Counts the calls into Python, any of which may have had effects.
    pub calls: u64,
    /// While a statement is being profiled.
    pub costs: Option<FxHashMap<Span, PythonCost>>,
    /// Whether Python calls in from a thread with a small stack, one operation at a time.
    pub is_caller: bool,
}

impl Interpreter {
    pub fn attach_python(&mut self, asker: Value) {
        self.python.asker = Some(asker);
    }

    #[inline]
    pub fn has_python(&self) -> bool {
        self.python.asker.is_some()
    }

    /// Calls the function of this name in `python/frit/_questions.py`.
    #[cold]
    pub fn ask_python(&mut self, question: &str, args: impl IntoIterator<Item = Value>) -> Result<Option<Value>> {
        let Some(asker) = self.python.asker.clone() else { return Ok(None) };
        let answer = self.call_unwatched(&asker, &mut CallArgs::new([question.into()].into_iter().chain(args)))?;
        Ok(Some(answer).filter(|answer| !matches!(answer, Value::NotImplemented)))
    }
}

impl Value {
    /// The Python object that this stands for.
    #[inline]
    pub fn foreign(&self) -> Option<&dyn Foreign> {
        match self {
            Value::Instance(instance) => instance.foreign(),
            Value::Class(class) => class.mirror().map(|mirror| &*mirror.object),
            _ => None,
        }
    }
}
