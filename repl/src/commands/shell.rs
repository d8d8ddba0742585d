//! `!command`, and the commands that run other programs or set their environment.
//! Invariant: a value that is put into a command reaches the shell as a parameter, and is never parsed as its code.

use std::collections::BTreeMap;
use std::env;

use frit_interp::{Command, Interpreter, Result, Value, error};

use super::child;
use super::expansion::expanded;
use super::{misuse, say};
use crate::assist::path::is_in_name;

/// What `%env` has set. The process's own environment cannot safely change while its other threads run.
#[derive(Default)]
struct Environment(BTreeMap<String, String>);

pub fn system(interp: &mut Interpreter, command: &Command) -> Result<Value> {
    let first = command.argument.split(|c| !is_in_name(c)).next().unwrap_or_default();
    let is_truth = |value: Value| matches!(value, Value::Bool(_)) || value.is_numpy();
    if matches!(first, "True" | "False") || (command.target.is_some() && interp.global(first).is_some_and(is_truth)) {
        return Err(error!(SyntaxError, "'!' starts a shell command").with_help("write 'not', or '~' for arrays"));
    }
    run_line(interp, command, "")
}

pub fn list(interp: &mut Interpreter, command: &Command) -> Result<Value> {
    run_line(interp, command, "ls -CF ")
}

pub fn pip(interp: &mut Interpreter, command: &Command) -> Result<Value> {
    if let Some(python) = interp.ask_python("executable", [])? {
        let quoted =
            shlex::try_quote(python.as_str().unwrap_or_default()).map_err(|error| error!(OSError, "{error}"))?;
        return run_line(interp, command, &format!("{quoted} -m pip "));
    }
    let value = run_line(interp, command, "python3 -m pip ")?;
    if command.argument.starts_with("install") {
        say(interp, "That was for python3: this frit loads no Python packages. One that is installed with pip does.")?;
    }
    Ok(value)
}

pub fn script(interp: &mut Interpreter, command: &Command) -> Result<Value> {
    let program = shell(interp, command.body.as_deref().unwrap_or_default(), &[]);
    match child::run(interp, program, None)? {
        0 => Ok(Value::None),
        status => Err(error!(RuntimeError, "the script ended with status {status}")),
    }
}

/// As in IPython, a command that fails is no error, and leaves its status in `_exit_code`.
fn run_line(interp: &mut Interpreter, command: &Command, start: &str) -> Result<Value> {
    let mut values = Vec::new();
    let line = expanded(interp, &command.argument, |value, quote| {
        values.push(value);
        let parameter = format!("${{{}}}", values.len());
        if quote == Some('\'') { format!("'\"{parameter}\"'") } else { parameter }
    })?;
    let program = shell(interp, &format!("{start}{line}"), &values);
    let mut kept = (command.target.is_some() || command.name == "sx").then(String::new);
    let status = child::run(interp, program, kept.as_mut())?;
    interp.set_global("_exit_code", i64::from(status).into());
    Ok(kept.map(|text| Value::list(text.lines().map(Value::from))).into())
}

fn shell(interp: &mut Interpreter, code: &str, parameters: &[String]) -> std::process::Command {
    let has_bash = env::split_paths(&env::var_os("PATH").unwrap_or_default()).any(|path| path.join("bash").is_file());
    let name = if has_bash { "bash" } else { "sh" };
    let mut program = std::process::Command::new(name);
    program.args(["-c", "--", code, name]).args(parameters).envs(&interp.state::<Environment>().0);
    program
}

pub fn environment(interp: &mut Interpreter, command: &Command) -> Result<Value> {
    let argument = expanded(interp, &command.argument, |value, _| value)?;
    let inherited = env::vars_os().map(|(name, value)| [name, value].map(|text| text.to_string_lossy().into_owned()));
    let mut all: BTreeMap<_, _> = inherited.map(|[name, value]| (name, value)).collect();
    all.extend(interp.state::<Environment>().0.clone());
    if argument.is_empty() {
        // A notebook keeps its output, and is often shared.
        let is_secret =
            |name: &str| ["KEY", "TOKEN", "SECRET", "PASS"].iter().any(|word| name.to_uppercase().contains(word));
        let shown =
            |(name, value): (&String, &String)| (name.clone(), if is_secret(name) { "<hidden>" } else { value }.into());
        return Ok(Value::dict(all.iter().map(shown)));
    }
    let Some((name, value)) = argument.split_once('=').or_else(|| argument.split_once(' ')) else {
        let value = all.remove(&argument).map(Value::from);
        return value.ok_or_else(|| error!(UsageError, "the environment has no variable {argument}"));
    };
    let (name, value) = (name.trim(), value.trim());
    if name.is_empty() || name.contains(char::is_whitespace) || argument.contains('\0') {
        return Err(misuse(command, format!("{argument:?} cannot be set")));
    }
    if name.starts_with("CUDA_") || name.starts_with("FRIT_") {
        interp.notice(&format!(
            "frit read {name} when it started, so only shell commands see this; %device picks a card"
        ));
    }
    interp.ask_python("set_variable", [name.into(), value.into()])?;
    interp.state::<Environment>().0.insert(name.to_owned(), value.to_owned());
    say(interp, format!("env: {name}={value}"))
}
