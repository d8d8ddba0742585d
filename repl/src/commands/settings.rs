//! The commands with which a notebook sets IPython up: `%matplotlib`, `%config`, `%load_ext` and `%autoreload`.

use frit_interp::{Command, ErrorKind, Interpreter, Result, Value, error};

use super::misuse;

#[derive(Default)]
struct Autoreload(bool);

pub fn accept(_: &mut Interpreter, _: &Command) -> Result<Value> {
    Ok(Value::None)
}

pub fn load_extension(_: &mut Interpreter, command: &Command) -> Result<Value> {
    match command.argument.as_str() {
        "autoreload" => Ok(Value::None),
        "" => Err(misuse(command, format!("%{} needs a name", command.name))),
        name => {
            Err(error!(ModuleNotFoundError, "frit lacks the extension '{name}'").with_help("it has only autoreload"))
        }
    }
}

pub fn autoreload(interp: &mut Interpreter, command: &Command) -> Result<Value> {
    match command.argument.as_str() {
        "" | "now" => interp.reload_edited_modules()?,
        "0" | "off" => interp.state::<Autoreload>().0 = false,
        "2" | "3" | "all" | "complete" => interp.state::<Autoreload>().0 = true,
        mode => return Err(misuse(command, format!("frit lacks the mode '{mode}'"))),
    }
    Ok(Value::None)
}

/// Runs before each input. A module that fails must not stop the input, which may be about to mend it.
pub fn reload_if_asked(interp: &mut Interpreter) -> Result<()> {
    while interp.state::<Autoreload>().0 {
        match interp.reload_edited_modules() {
            Err(error) if error.is(ErrorKind::Exception) => {
                interp.notice(&format!("a module failed to reload: {}", interp.render_error(&error, false)));
            }
            outcome => return outcome,
        }
    }
    Ok(())
}
