//! IPython's additions to Python: `%name`, `%%name`, `!line` and `name?`.
//! Invariant: no line of valid Python is taken for one of them.

use super::scanner::{Kind, Scanner, Token, line_length, name_length};
use crate::{Command, Span};

/// The length of the command that starts `rest`, if one does. `earlier` is the source before it.
pub(super) fn length(rest: &str, earlier: &str) -> Option<usize> {
    if rest.strip_prefix("%%").is_some_and(is_named) {
        // A notebook's cell may write a file that has markers of its own.
        let is_whole = rest.starts_with("%%writefile") && earlier.trim_start().is_empty();
        return Some(if is_whole { rest.len() } else { cell_length(rest) });
    }
    let line = rest[..line_length(rest)].trim_end();
    let is_command = asks_help(line) || line.strip_prefix(':').is_some_and(is_named) || is_marked(assigned(line).1);
    is_command.then_some(line.len())
}

fn is_named(text: &str) -> bool {
    text.starts_with(|c: char| c.is_ascii_alphabetic())
}

fn is_marked(text: &str) -> bool {
    // `!(a > b)` is a habit from C, and would do harm in a shell.
    text.strip_prefix('%').is_some_and(is_named)
        || text.strip_prefix('!').is_some_and(|rest| !rest.starts_with(['=', '(']))
}

/// `name?`, `?np.sum` or `axs[0].plot?`.
fn asks_help(line: &str) -> bool {
    let topic = line.trim_matches('?');
    let is_name = |part: &str| name_length(part) == part.len();
    // What stands between square brackets is a key.
    let is_path = || topic.split(['[', ']']).step_by(2).all(|names| names.split('.').all(is_name));
    topic.len() < line.len() && topic.matches('[').count() == topic.matches(']').count() && is_path()
}

/// The variable that a line assigns to, if it starts with one, and the rest.
fn assigned(line: &str) -> (Option<&str>, &str) {
    let (name, after) = line.split_at(name_length(line));
    match after.trim_start().strip_prefix('=').map(str::trim_start) {
        Some(rest) if is_marked(rest) && name.starts_with(|c: char| !c.is_ascii_digit()) => (Some(name), rest),
        _ => (None, line),
    }
}

/// In a script, a cell ends at the marker that nbconvert, Jupytext or an editor puts before the next.
fn cell_length(rest: &str) -> usize {
    let is_marker = |line: &str| {
        let comment = line.strip_prefix('#').unwrap_or_default().trim_start_matches(' ');
        ["%%", "In[", "<codecell>"].iter().any(|marker| comment.starts_with(marker))
    };
    rest.match_indices('\n').map(|(at, _)| at).find(|at| is_marker(&rest[at + 1..])).unwrap_or(rest.len())
}

pub(super) fn parse(token: &Token) -> Command {
    let span_of = |part: &str| {
        let start = token.span.start + (part.as_ptr().addr() - token.text.as_ptr().addr()) as u32;
        Span { start, end: start + part.len() as u32 }
    };
    let (line, body) = token.text.split_once('\n').unwrap_or((token.text, &token.text[token.text.len()..]));
    let (target, line) = assigned(line);
    let (name, argument) = if let Some(shell_line) = line.strip_prefix('!') {
        ("system", shell_line.trim())
    } else if line.starts_with(['%', ':']) {
        let named = line.trim_start_matches(['%', ':']);
        let (name, argument) = named.split_at(name_length(named));
        (name, without_comment(argument))
    } else {
        ("help", line.trim_matches('?'))
    };
    Command {
        name: name.to_owned(),
        argument: argument.to_owned(),
        body: line.starts_with("%%").then(|| body.to_owned()),
        target: target.map(str::to_owned),
        argument_span: span_of(argument),
        body_span: span_of(body),
    }
}

fn without_comment(argument: &str) -> &str {
    let comment = Scanner::bracketed(argument, 0).find(|token| token.kind == Kind::Comment);
    match comment.map(|token| &argument[..token.span.start as usize]) {
        Some(before) if before.ends_with([' ', '\t']) => before.trim(),
        _ => argument.trim(),
    }
}
