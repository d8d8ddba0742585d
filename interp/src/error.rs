//! Errors as values: Python's name, a message, advice, and the places that the error passed through.
//! Invariant: an error is one pointer wide, so success costs nothing; text is made only by `render`.

use std::fmt;
use std::rc::Rc;

use crate::{ForeignFrames, Span, Text, Value};

pub type Result<T, E = Error> = std::result::Result<T, E>;

macro_rules! error_kinds {
    ($($kind:ident($($base:ident),*))*) => {
        /// The built-in classes of exceptions, Python's and NumPy's. Rust code raises one without making an object.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub enum ErrorKind { $($kind),* }

        impl ErrorKind {
            pub const ALL: &[ErrorKind] = &[$(ErrorKind::$kind),*];

            pub fn name(self) -> &'static str {
                match self { $(ErrorKind::$kind => stringify!($kind)),* }
            }

            pub(crate) fn bases(self) -> &'static [ErrorKind] {
                match self { $(ErrorKind::$kind => &[$(ErrorKind::$base),*]),* }
            }
        }
    };
}

error_kinds! {
    BaseException()
    GeneratorExit(BaseException) KeyboardInterrupt(BaseException) SystemExit(BaseException) Exception(BaseException)
    ArithmeticError(Exception)
    FloatingPointError(ArithmeticError) OverflowError(ArithmeticError) ZeroDivisionError(ArithmeticError)
    AssertionError(Exception) AttributeError(Exception) BufferError(Exception) EOFError(Exception)
    ImportError(Exception) ModuleNotFoundError(ImportError)
    LookupError(Exception) IndexError(LookupError) KeyError(LookupError)
    MemoryError(Exception) NameError(Exception) UnboundLocalError(NameError)
    OSError(Exception) ConnectionError(OSError) BrokenPipeError(ConnectionError) FileExistsError(OSError)
    FileNotFoundError(OSError) InterruptedError(OSError) IsADirectoryError(OSError) NotADirectoryError(OSError)
    PermissionError(OSError) TimeoutError(OSError)
    RuntimeError(Exception) NotImplementedError(RuntimeError) RecursionError(RuntimeError)
    StopIteration(Exception) SyntaxError(Exception) IndentationError(SyntaxError) TabError(IndentationError)
    SystemError(Exception) TypeError(Exception) UsageError(Exception)
    ValueError(Exception) UnicodeError(ValueError) UnicodeDecodeError(UnicodeError) UnicodeEncodeError(UnicodeError)
    AxisError(ValueError, IndexError) LinAlgError(ValueError)
    Warning(Exception) DeprecationWarning(Warning) FutureWarning(Warning) RuntimeWarning(Warning) UserWarning(Warning)
    ImportWarning(Warning) PendingDeprecationWarning(Warning) ResourceWarning(Warning) SyntaxWarning(Warning)
    ComplexWarning(RuntimeWarning) RankWarning(RuntimeWarning) VisibleDeprecationWarning(UserWarning)
}

impl ErrorKind {
    pub fn module(self) -> &'static str {
        match self {
            ErrorKind::AxisError
            | ErrorKind::ComplexWarning
            | ErrorKind::RankWarning
            | ErrorKind::VisibleDeprecationWarning => "numpy.exceptions",
            ErrorKind::LinAlgError => "numpy.linalg",
            _ => "builtins",
        }
    }

    fn derives_from(self, other: ErrorKind) -> bool {
        self == other || self.bases().iter().any(|base| base.derives_from(other))
    }

    pub(crate) fn from_name(name: &str) -> Option<ErrorKind> {
        Self::ALL.iter().copied().find(|kind| kind.name() == name)
    }
}

/// Returns early with an error: `bail!(TypeError, "cannot add {what}")`.
#[macro_export]
macro_rules! bail {
    ($kind:ident, $($message:tt)+) => { return Err($crate::error!($kind, $($message)+)) };
}

/// Makes an error: `error!(TypeError, "cannot add {what}").with_help("...")`.
#[macro_export]
macro_rules! error {
    ($kind:ident, $($message:tt)+) => { $crate::Error::new($crate::ErrorKind::$kind, format!($($message)+)) };
}

#[derive(Clone, Debug)]
pub struct Error(pub(crate) Box<Details>);

#[derive(Clone, Debug)]
pub(crate) struct Details {
    /// Its class, or else the nearest built-in ancestor of that.
    pub kind: ErrorKind,
    /// The object that was raised. For an error from Rust, `Interpreter::exception_of` makes it when it is needed.
    pub exception: Option<Value>,
    pub message: String,
    pub help: Option<String>,
    /// Where the error is in the frame that it is now leaving.
    pub span: Option<Span>,
    /// The frames already left, innermost first, each with the name of its function.
    pub trace: Vec<(Span, Rc<str>)>,
    /// Python's frames, with how many of `trace` lie inside them.
    pub foreign_frames: Vec<(usize, ForeignFrames)>,
    /// The operation that an array error belongs to, which may have run long before it was noticed.
    pub origin: Option<Span>,
    pub exit_status: Option<i32>,
    /// The system's number for an `OSError`, and the file that it is about.
    pub errno: Option<i32>,
    pub path: Option<String>,
    /// The name that a `NameError` did not find.
    pub undefined: Option<Rc<str>>,
    /// The dict and the key of a `KeyError`, until it leaves a frame. One that is caught there needs no advice.
    pub missed: Option<(Value, Text)>,
    /// The message of a refusal to read a traced value, until it reaches the user's code.
    pub traced_read: Option<String>,
}

impl Error {
    #[cold]
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Error {
        let message = message.into();
        Error(Box::new(Details {
            kind,
            exception: None,
            message,
            help: None,
            span: None,
            trace: vec![],
            foreign_frames: vec![],
            origin: None,
            exit_status: None,
            errno: None,
            path: None,
            undefined: None,
            missed: None,
            traced_read: None,
        }))
    }

    /// What Ctrl-C raises.
    pub fn interrupted() -> Error {
        Error::new(ErrorKind::KeyboardInterrupt, "")
    }

    /// What `sys.exit(status)` raises.
    pub fn exit(status: i32) -> Error {
        let mut error = Error::new(ErrorKind::SystemExit, status.to_string());
        error.0.exit_status = Some(status);
        error
    }

    /// A failure to read or write `path`, under Python's name for it.
    pub fn io(error: &std::io::Error, path: impl AsRef<std::path::Path>) -> Error {
        let copy = error.raw_os_error().map(std::io::Error::from_raw_os_error);
        Error::from(copy.unwrap_or_else(|| std::io::Error::new(error.kind(), error.to_string())))
            .about_file(&path.as_ref().to_string_lossy())
    }

    /// Adds a file's name to the message.
    pub fn about_file(mut self, path: &str) -> Error {
        self.0.message += &format!(": '{path}'");
        self.0.path = Some(path.to_owned());
        self
    }

    /// For an error about a copy of a file.
    pub fn renaming_file(mut self, copy: &str, original: &str) -> Error {
        self.0.message = self.0.message.replace(copy, original);
        self.0.path = self.0.path.take().map(|path| path.replace(copy, original));
        self
    }

    /// Adds to the message, in brackets.
    pub fn with_detail(mut self, detail: &str) -> Error {
        let message = &mut self.0.message;
        *message = if message.is_empty() { detail.into() } else { format!("{message} ({detail})") };
        self
    }

    /// Adds the next step: what to write or do instead.
    pub fn with_help(mut self, help: impl Into<String>) -> Error {
        self.0.help = Some(help.into());
        self
    }

    /// Adds "did you mean", if one of `candidates` is close to `name`.
    pub fn suggesting<S: AsRef<str>>(self, name: &str, candidates: impl IntoIterator<Item = S>) -> Error {
        match closest(name, candidates) {
            Some(close) => self.with_help(format!("did you mean '{}'?", close.as_ref())),
            None => self,
        }
    }

    /// If the error is an undefined name in the frame that it is now leaving, offers that frame's names instead.
    #[cold]
    pub(crate) fn suggesting_locals(mut self, names: &[Rc<str>]) -> Error {
        match self.0.undefined.take() {
            Some(name) => self.suggesting(&name, names),
            None => self,
        }
    }

    /// If the error is a missing key, offers one that the dict has.
    pub(crate) fn suggesting_keys(mut self) -> Error {
        /// Comparing more would hold up the message.
        const CANDIDATES: usize = 1000;
        let Some((Value::Dict(dict), name)) = self.0.missed.take() else { return self };
        self.suggesting(&name, dict.items().take(CANDIDATES).filter_map(|(key, _)| key.as_str().map(str::to_owned)))
    }

    /// Places the error at `span`, unless it already has a place in this frame.
    #[cold]
    pub fn at(mut self, span: Span) -> Error {
        self.0.span.get_or_insert(span);
        self
    }

    /// Records that the error left `function`, so that the caller can place it too.
    #[cold]
    pub fn leaving(mut self, function: &Rc<str>) -> Error {
        if let Some(span) = self.0.span.take() {
            self.0.trace.push((span, function.clone()));
        }
        self
    }

    /// Records that the error has passed through Python's code.
    pub fn leaving_python(mut self, frames: ForeignFrames) -> Error {
        self.0.foreign_frames.push((self.0.trace.len(), frames));
        self
    }

    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    /// Whether its exception is an instance of this built-in class, as `except` would ask.
    pub fn is(&self, kind: ErrorKind) -> bool {
        match &self.0.exception {
            Some(Value::Instance(exception)) => exception.class().mro().any(|class| class.error_kind() == Some(kind)),
            _ => self.0.kind.derives_from(kind),
        }
    }

    /// The name of its class.
    pub fn name(&self) -> &str {
        self.0.exception.as_ref().map_or(self.0.kind.name(), Value::type_name)
    }

    pub fn message(&self) -> &str {
        &self.0.message
    }

    pub fn help(&self) -> Option<&str> {
        self.0.help.as_deref()
    }

    /// Whether this is an array operation's error, which came later than that operation.
    pub fn is_from_an_array(&self) -> bool {
        self.0.origin.is_some()
    }

    /// The status asked for, if this is `sys.exit`.
    pub fn exit_status(&self) -> Option<i32> {
        self.0.exit_status
    }
}

/// The candidate that `name` is most likely a slip for.
fn closest<S: AsRef<str>>(name: &str, candidates: impl IntoIterator<Item = S>) -> Option<S> {
    let allowed = (name.len() / 3).min(3);
    let lower = name.to_lowercase();
    candidates
        .into_iter()
        .filter(|candidate| candidate.as_ref() != name && candidate.as_ref().len().abs_diff(name.len()) <= allowed)
        .map(|candidate| (strsim::osa_distance(&lower, &candidate.as_ref().to_lowercase()), candidate))
        .filter(|(distance, _)| *distance <= allowed)
        .min_by(|a, b| (a.0, a.1.as_ref()).cmp(&(b.0, b.1.as_ref())))
        .map(|(_, candidate)| candidate)
}

impl From<std::io::Error> for Error {
    fn from(error: std::io::Error) -> Error {
        use std::io::ErrorKind as Io;
        let kind = match error.kind() {
            Io::NotFound => ErrorKind::FileNotFoundError,
            Io::PermissionDenied => ErrorKind::PermissionError,
            Io::AlreadyExists => ErrorKind::FileExistsError,
            Io::IsADirectory => ErrorKind::IsADirectoryError,
            Io::NotADirectory => ErrorKind::NotADirectoryError,
            Io::BrokenPipe => ErrorKind::BrokenPipeError,
            Io::OutOfMemory => ErrorKind::MemoryError,
            _ => ErrorKind::OSError,
        };
        let text = error.to_string();
        let mut converted = Error::new(kind, text.split(" (os error").next().unwrap_or_default());
        converted.0.errno = error.raw_os_error();
        converted
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.message() {
            "" => f.write_str(self.name()),
            message => write!(f, "{}: {message}", self.name()),
        }
    }
}

impl std::error::Error for Error {}
