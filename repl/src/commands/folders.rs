//! `%pwd`, `%cd` and `%%writefile`.

use std::env;
use std::path::{Path, PathBuf};

use frit_interp::{Command, Error, Interpreter, Result, Value, error};

use super::arguments::{one_file, with_home, words};
use super::expansion::expanded;
use super::say;

#[derive(Default)]
struct PreviousFolder(Option<PathBuf>);

pub fn working(_: &mut Interpreter, _: &Command) -> Result<Value> {
    Ok(env::current_dir()?.to_string_lossy().into_owned().into())
}

/// Whether one of the flags is given, and the other words, with variables put in.
fn arguments(interp: &mut Interpreter, command: &Command, flags: &[&str]) -> Result<(bool, Vec<String>)> {
    // Quoted, so that a value stays one word whatever it holds.
    let argument = expanded(interp, &command.argument, |value, quote| {
        let quote = quote.map(String::from).unwrap_or_default();
        format!("{quote}'{}'{quote}", value.replace('\'', r"'\''"))
    })?;
    let (given, rest): (Vec<_>, _) =
        words(&Command { argument, ..command.clone() })?.into_iter().partition(|word| flags.contains(&word.as_str()));
    Ok((!given.is_empty(), rest))
}

pub fn change(interp: &mut Interpreter, command: &Command) -> Result<Value> {
    let (is_quiet, words) = arguments(interp, command, &["-q"])?;
    let folder = match words.join(" ").as_str() {
        "" => with_home("~".to_owned()).into(),
        "-" => {
            interp.state::<PreviousFolder>().0.clone().ok_or_else(|| error!(UsageError, "there is no folder before"))?
        }
        name => PathBuf::from(name),
    };
    let before = env::current_dir().ok();
    env::set_current_dir(&folder).map_err(|error| Error::io(&error, &folder))?;
    interp.state::<PreviousFolder>().0 = before;
    if is_quiet { Ok(Value::None) } else { say(interp, env::current_dir()?.display()) }
}

pub fn write_file(interp: &mut Interpreter, command: &Command) -> Result<Value> {
    let (appends, words) = arguments(interp, command, &["-a", "--append"])?;
    let path = one_file(command, words)?;
    let doing = match Path::new(&path).exists() {
        true if appends => "Appending to",
        true => "Overwriting",
        false => "Writing",
    };
    let body = command.body.as_deref().unwrap_or_default();
    let ending = if body.is_empty() || body.ends_with('\n') { "" } else { "\n" };
    frit_stdlib::write_text(interp, &path, &format!("{body}{ending}"), appends)?;
    say(interp, format!("{doing} {path}"))
}
