//! Reads what follows a command's name: words, files and options.

use frit_interp::{Command, Result};

use super::misuse;

pub fn one_file(command: &Command, words: Vec<String>) -> Result<String> {
    let [path] = words.try_into().map_err(|_| misuse(command, format!("%{} takes one file", command.name)))?;
    if path.starts_with('-') {
        return Err(misuse(command, format!("%{} has no option {path}", command.name)));
    }
    Ok(path)
}

/// A command's argument, split and unquoted as a shell would, with a leading `~/` standing for the home folder.
pub fn words(command: &Command) -> Result<Vec<String>> {
    let words = shlex::split(&command.argument).ok_or_else(|| misuse(command, "a quote is never closed".to_owned()))?;
    Ok(words.into_iter().map(with_home).collect())
}

pub fn with_home(word: String) -> String {
    match word.strip_prefix('~').filter(|rest| rest.is_empty() || rest.starts_with('/')).zip(std::env::home_dir()) {
        Some((rest, home)) => format!("{}{rest}", home.display()),
        None => word,
    }
}

/// Takes `name VALUE` or `name=VALUE` from the front of `rest`.
pub fn take_option<'a>(rest: &mut &'a str, name: &str) -> Option<&'a str> {
    let after = rest.strip_prefix(name)?;
    let is_joined_number = after.starts_with(|c: char| c.is_ascii_digit());
    let after = if is_joined_number { after } else { after.strip_prefix([' ', '='])?.trim_start() };
    let (value, remainder) = after.split_once(' ').unwrap_or((after, ""));
    *rest = remainder.trim_start();
    Some(value)
}
