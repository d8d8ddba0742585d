//! Errors, named as Python names them, with the operation that caused them.

use std::fmt;

/// Where an operation came from. The caller chooses its meaning; it returns in errors and in reports.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Origin(pub u64);

/// What went wrong. Those without a description are Python's or NumPy's errors of that name.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    Value,
    Type,
    Index,
    Axis,
    Overflow,
    ZeroDivision,
    Memory,
    LinAlg,
    /// The device or its driver failed, or is missing.
    Device,
    /// The work was asked to stop.
    Interrupted,
    /// The host read a value that a derivative depends on.
    TracedRead,
}

impl ErrorKind {
    pub fn python_name(self) -> &'static str {
        match self {
            ErrorKind::Value | ErrorKind::TracedRead => "ValueError",
            ErrorKind::Type => "TypeError",
            ErrorKind::Index => "IndexError",
            ErrorKind::Axis => "AxisError",
            ErrorKind::ZeroDivision => "ZeroDivisionError",
            ErrorKind::Overflow => "OverflowError",
            ErrorKind::Memory => "MemoryError",
            ErrorKind::LinAlg => "LinAlgError",
            ErrorKind::Device => "RuntimeError",
            ErrorKind::Interrupted => "KeyboardInterrupt",
        }
    }
}

/// A failure. One that depends on data may come from a later call than the one that caused it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Error {
    /// Its class.
    pub kind: ErrorKind,
    /// For people to read: the wording may change.
    pub message: String,
    /// Set when the error comes later than the operation that caused it.
    pub origin: Option<Origin>,
}

/// The result of anything that can fail.
pub type Result<T> = std::result::Result<T, Error>;

impl Error {
    /// An error with this message.
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Error {
        Error { kind, message: message.into(), origin: None }
    }

    /// The work was asked to stop.
    pub fn interrupted() -> Error {
        Error::new(ErrorKind::Interrupted, "")
    }

    /// Blames `origin`, unless an operation is blamed already.
    pub fn at(self, origin: Origin) -> Error {
        Error { origin: self.origin.or(Some(origin)), ..self }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.kind.python_name(), self.message)
    }
}

impl std::error::Error for Error {}

/// Returns an error of the given kind, with a formatted message.
#[macro_export]
macro_rules! bail {
    ($kind:ident, $($message:tt)*) => {
        return Err($crate::Error::new($crate::ErrorKind::$kind, format!($($message)*)))
    };
}
pub use bail;
