//! An error, rendered, so that any thread can show it.

use frit_interp::{Error, ErrorKind, Interpreter};

#[derive(Debug)]
pub struct Failure {
    pub kind: ErrorKind,
    /// The name of its class, which may be the user's own.
    pub name: String,
    pub message: String,
    /// The whole report, with its source lines and advice.
    pub plain: String,
    pub coloured: String,
    /// Set when the program asked to exit.
    pub exit_status: Option<i32>,
}

impl Failure {
    pub fn new(interp: &Interpreter, error: &Error) -> Failure {
        Failure {
            kind: error.kind(),
            name: error.name().to_owned(),
            message: error.message().to_owned(),
            plain: interp.render_error(error, false),
            coloured: interp.render_error(error, true),
            exit_status: error.exit_status(),
        }
    }
}
