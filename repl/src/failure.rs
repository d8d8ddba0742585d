//! An error, rendered, so that any thread can show it.

use frit_interp::{Error, ErrorKind, Interpreter, Palette};

/// JupyterLab shows an error in a red box, and darkens a colour that is also bold, which its dark theme then hides.
const NOTEBOOK: Palette = Palette { alarm: "1", place: "", advice: "1" };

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
    pub fn new(interp: &mut Interpreter, error: &Error) -> Failure {
        let palette = if interp.output().is_notebook() { NOTEBOOK } else { Palette::TERMINAL };
        Failure {
            kind: error.kind(),
            name: error.name().to_owned(),
            message: error.message().to_owned(),
            plain: interp.render_error(error, false),
            coloured: interp.render_error_in(error, palette),
            exit_status: error.exit_status(),
        }
    }
}
