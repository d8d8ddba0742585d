//! `%vars`, `%who`, `%reset`, `%run`, `%save` and `%restore`.

use frit_interp::{Command, Interpreter, Result, Value, bail};

use super::arguments::{one_file, words};
use super::{misuse, say, show_table};
use crate::{units, variables};

const VALUE_CHARACTERS: usize = 40;

pub fn variables(interp: &mut Interpreter, _: &Command) -> Result<Value> {
    let holdings = variables::largest(interp);
    let mut rows = Vec::new();
    for (name, value) in interp.globals().into_iter().filter(|(name, _)| !name.starts_with("__")) {
        let summary = match (holdings.iter().find(|holding| holding.name == name), &value) {
            (Some(holding), _) => format!("{} ({})", holding.state(), holding.size()),
            (None, Value::List(_) | Value::Tuple(_) | Value::Dict(_)) => units::count(interp.length(&value)?, "item"),
            (None, Value::Function(_)) => interp.help_for(&value).map(|help| help.signature).unwrap_or_default(),
            // An object's text could take work to make.
            (None, Value::Object(_) | Value::Instance(_)) => String::new(),
            (None, _) => interp.repr(&value)?,
        };
        rows.push(vec![name.to_string(), variables::kind_of(&value), units::clipped(&summary, VALUE_CHARACTERS)]);
    }
    if rows.is_empty() {
        return say(interp, "There are no variables.");
    }
    rows.sort();
    show_table(interp, &["name", "type", "value"], rows)
}

pub fn who(interp: &mut Interpreter, command: &Command) -> Result<Value> {
    let types = words(command)?;
    let is_wanted =
        |value: &Value| types.is_empty() || types.iter().any(|name| value.type_name().rsplit('.').next() == Some(name));
    let listed = interp.globals().into_iter().filter(|(name, value)| !name.starts_with('_') && is_wanted(value));
    let mut names: Vec<_> = listed.map(|(name, _)| name).collect();
    names.sort();
    say(interp, if names.is_empty() { "There are no such variables.".to_owned() } else { names.join("\t") })
}

pub fn reset(interp: &mut Interpreter, _: &Command) -> Result<Value> {
    interp.clear_globals();
    frit_interp::collect_cycles();
    interp.runtime().trim();
    Ok(Value::None)
}

pub fn run(interp: &mut Interpreter, command: &Command) -> Result<Value> {
    let arguments = words(command)?;
    let Some(path) = arguments.first().cloned() else {
        return Err(misuse(command, "%run needs a file".to_owned()));
    };
    let text = frit_stdlib::read_script(interp, &path)?;
    let outer = interp.set_arguments(Value::list(arguments.into_iter().map(Value::from)));
    let result = interp.nested("running files", |interp| interp.run_script(&path, &text));
    interp.set_arguments(outer);
    match result {
        // The file is done; whatever ran it goes on.
        Err(error) if error.exit_status() == Some(0) => Ok(Value::None),
        Err(error) if error.exit_status().is_some() => {
            bail!(RuntimeError, "{path} exited with status {}", error.message())
        }
        other => other.map(Value::from),
    }
}

pub fn save(interp: &mut Interpreter, command: &Command) -> Result<Value> {
    let (flags, rest): (Vec<_>, _) = words(command)?.into_iter().partition(|word| word == "--force" || word == "-f");
    let path = one_file(command, rest)?;
    let (count, left_out) = frit_stdlib::workspace::save(interp, &path, !flags.is_empty())?;
    for (name, reason) in left_out {
        interp.notice(&format!("'{name}' is left out: {reason}"));
    }
    confirm(interp, &format!("saved {} to {path}", units::count(count, "variable")))
}

pub fn restore(interp: &mut Interpreter, command: &Command) -> Result<Value> {
    let path = one_file(command, words(command)?)?;
    let count = frit_stdlib::workspace::restore(interp, &path)?;
    confirm(interp, &format!("restored {} from {path}", units::count(count, "variable")))
}

/// A script keeps standard output for its own words, but a notebook would show standard error as a failure.
fn confirm(interp: &mut Interpreter, news: &str) -> Result<Value> {
    if interp.output().is_notebook() {
        return say(interp, news);
    }
    interp.notice(news);
    Ok(Value::None)
}
