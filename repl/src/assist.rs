//! Completion, signatures and help for text that is being typed, in the terminal or a notebook.
//! Invariant: none of it runs the user's code or computes an array. Positions are byte offsets.

pub mod path;

use std::path::Path;

use frit_interp::syntax::{self, Highlight, KEYWORDS};
use frit_interp::{Help, Interpreter, Value};

use self::path::is_in_name;
use crate::commands::{COMMANDS, Spec, Takes, describe, with_home};

#[derive(Debug, Default, PartialEq)]
pub struct Completions {
    /// Each candidate replaces the text from here to the cursor.
    pub start: usize,
    pub candidates: Vec<String>,
}

/// Completes `before`, the text up to the cursor.
pub fn complete(interp: &mut Interpreter, before: &str) -> Completions {
    let (word, mut candidates) = candidates(interp, before);
    candidates.retain(|candidate| candidate.starts_with(word));
    candidates.sort();
    candidates.dedup();
    Completions { start: before.len() - word.len(), candidates }
}

/// The end of `before` that is being completed, and all that could stand there.
fn candidates<'a>(interp: &mut Interpreter, before: &'a str) -> (&'a str, Vec<String>) {
    let line = before.rsplit('\n').next().unwrap_or_default().trim_start();
    if line.starts_with("%%") && !line.contains(' ') {
        return (line, COMMANDS.iter().filter_map(Spec::as_cell).collect());
    }
    if line.starts_with('%') && !line.contains(' ') {
        return (line, COMMANDS.iter().map(|spec| spec.as_typed().to_owned()).collect());
    }
    let before = without_cell_command(before);
    let last = syntax::highlight(before).pop().filter(|(range, _)| range.end == before.len());
    match (command_in(line), last) {
        _ if line.starts_with('!') => paths(line.rsplit([' ', '"', '\'', '!']).next().unwrap_or_default()),
        (Some((spec, argument)), _) => match spec.takes {
            Takes::Word(words) | Takes::Text(words) => (argument, words.iter().map(|&word| word.into()).collect()),
            Takes::Path => paths(argument.rsplit([' ', '"', '\'']).next().unwrap_or_default()),
            Takes::Code => names(interp, argument),
        },
        (None, Some((range, Highlight::String))) => {
            let word = before[range.clone()].rsplit(['"', '\'']).next().unwrap_or_default();
            keys(interp, &before[..range.start]).map_or_else(|| paths(word), |keys| (word, keys))
        }
        (None, Some((_, Highlight::Comment | Highlight::Number))) => ("", Vec::new()),
        (None, _) => names(interp, before),
    }
}

/// The code of a cell, which to the scanner is all one command if it starts with `%%`.
fn without_cell_command(text: &str) -> &str {
    text.split_once('\n').filter(|(first, _)| first.starts_with("%%")).map_or(text, |(_, code)| code)
}

/// The keys of the dict whose `[` ends `before`, without their quotes.
fn keys(interp: &mut Interpreter, before: &str) -> Option<Vec<String>> {
    let owner = path::value(interp, path::suffix(before.strip_suffix('[')?))?;
    let Value::Dict(dict) = owner.plain() else { return None };
    let is_plain = |key: &&str| !key.contains(['"', '\'', '\\', '\n']);
    Some(dict.items().filter_map(|(key, _)| key.as_str().filter(is_plain).map(str::to_owned)).collect())
}

/// The command that `line` starts with, and what follows its name.
fn command_in(line: &str) -> Option<(&'static Spec, &str)> {
    let (name, argument) = line.strip_prefix(['%', ':'])?.trim_start_matches('%').split_once(' ')?;
    Some((Spec::named(name)?, argument.trim_start()))
}

fn names<'a>(interp: &mut Interpreter, before: &'a str) -> (&'a str, Vec<String>) {
    let path = path::suffix(before);
    if let Some((owner, word)) = path::split_attribute(path) {
        return (word, path::value(interp, owner).map(|owner| interp.attribute_names(&owner)).unwrap_or_default());
    }
    if let Some(keys) = keys(interp, before) {
        return (path, keys.iter().map(|key| format!("'{key}'")).collect());
    }
    let mut names: Vec<String> = interp.globals().iter().map(|(name, _)| name.to_string()).collect();
    let is_import = matches!(before[..before.len() - path.len()].split_whitespace().last(), Some("import" | "from"));
    let known = if is_import { interp.registry().modules() } else { Vec::new() };
    names.extend(known.iter().chain(&interp.registry().bare_names()).chain(KEYWORDS).map(|&name| name.to_owned()));
    let help = open_call(before).and_then(|callee| path::help(interp, callee));
    names.extend(help.iter().flat_map(keywords).map(|name| format!("{name}=")));
    (path, names)
}

/// The parameters that may be given by name. Those behind a `**` are the ones that the summary says it "takes".
fn keywords(help: &Help) -> Vec<&str> {
    let list = help.signature.split_once('(').map_or("", |(_, list)| list);
    let parameters = list.rsplit(", /").next().unwrap_or_default().split(',');
    let mut names: Vec<_> = parameters.filter_map(|each| each.split(['=', ')']).next()).map(str::trim).collect();
    if let Some((_, taken)) = help.summary.split_once("It takes").filter(|_| list.contains("**")) {
        names.extend(taken.split('`').skip(1).step_by(2));
    }
    names.retain(|&name| name != "self" && name.starts_with(char::is_alphabetic) && name.chars().all(is_in_name));
    names
}

fn paths(typed: &str) -> (&str, Vec<String>) {
    let (folder, word) = typed.split_at(typed.rfind('/').map_or(0, |at| at + 1));
    let folder = Path::new(".").join(with_home(folder.to_owned()));
    let names = folder.read_dir().into_iter().flatten().flatten().filter_map(|entry| {
        let name =
            entry.file_name().into_string().ok().filter(|name| word.starts_with('.') || !name.starts_with('.'))?;
        Some(if entry.path().is_dir() { name + "/" } else { name })
    });
    (word, names.collect())
}

/// The name of the innermost call that is still open at the end of `before`.
pub fn open_call(before: &str) -> Option<&str> {
    let before = without_cell_command(before);
    let code = command_in(before).map_or(before, |(_, argument)| argument);
    let mut open = Vec::new();
    for (range, _) in syntax::highlight(code).into_iter().filter(|(_, kind)| *kind == Highlight::Bracket) {
        match &code[range.clone()] {
            "(" => open.push(path::suffix(&code[..range.start])),
            "[" | "{" => open.push(""),
            _ => drop(open.pop()),
        }
    }
    open.into_iter().rfind(|callee| !callee.is_empty())
}

/// Help for the name under the cursor, or else for the call around it.
pub fn inspect(interp: &mut Interpreter, text: &str, cursor: usize) -> Option<String> {
    let end = text.len() - text[cursor..].trim_start_matches(is_in_name).len();
    let path = path::suffix(&text[..end]);
    let line = text[..end].rsplit('\n').next().unwrap_or_default().trim_start();
    let topic = if line.strip_suffix(path).is_some_and(|mark| matches!(mark, "%" | "%%")) { line } else { path };
    let [named, called] = [Some(topic), open_call(&text[..cursor])];
    // In a call, `name=` is its keyword and no variable.
    let is_keyword = text[end..].starts_with('=') && !text[end..].starts_with("==");
    if is_keyword { [called, named] } else { [named, called] }.into_iter().find_map(|topic| describe(interp, topic?))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::session::Session;

    #[test]
    fn each_kind_of_word_is_completed() {
        let (mut session, _) = Session::captured();
        session.run_script("test", "vélocité = 'a'\ndef step(dt, damping=0): pass").unwrap();
        session
            .run_script("test", "fig, axs = plt.subplots(2, 2)\nax = axs[0, 0]\nruns = {'a.b': [{'mass': ax}]}")
            .unwrap();
        let cases = [
            ("1 + vél", "vél", "vélocité"),
            ("vélocité.upp", "upp", "upper"),
            ("whil", "whil", "while"),
            ("step(1, damp", "damp", "damping="),
            ("ax.set_xla", "set_xla", "set_xlabel"),
            ("axs[0, -1].set_xla", "set_xla", "set_xlabel"),
            ("f(axs[1][0].twinx", "twinx", "twinx"),
            ("axs.flat[3].hist2", "hist2", "hist2d"),
            ("axs[0, 0].plot(x, linew", "linew", "linewidth="),
            ("ax.set_xlabel(xlab", "xlab", "xlabel="),
            ("runs['a.", "a.", "a.b"),
            ("runs[", "", "'a.b'"),
            ("runs['a.b'][0][\"ma", "ma", "mass"),
            ("runs['a.b'][0]['mass'].annot", "annot", "annotate"),
            ("%%timei", "%%timei", "%%timeit"),
            ("%%time\nruns['a", "a", "a.b"),
            ("!cat src/mai", "mai", "main.rs"),
            ("%fast", "%fast", "%fastmath"),
            ("%fastmath of", "of", "off"),
            ("%time vél", "vél", "vélocité"),
            ("%run src/mai", "mai", "main.rs"),
            ("f('./sr", "sr", "src/"),
        ];
        for (before, word, candidate) in cases {
            let expected = Completions { start: before.len() - word.len(), candidates: vec![candidate.to_owned()] };
            assert_eq!(complete(&mut session.interp, before), expected, "{before}");
        }
        for before in ["# whil", "1.", "f().", "missing.", "axs[9, 9].", "axs[step(1)]."] {
            assert_eq!(complete(&mut session.interp, before).candidates, [""; 0], "{before}");
        }
    }

    #[test]
    fn help_follows_items_keywords_and_cell_commands() {
        let (mut session, _) = Session::captured();
        session.run_script("test", "fig, axs = plt.subplots(2)\nax = axs[0]\nlabel = 1").unwrap();
        let cases = [
            ("ax.plot", "Axes.plot("),
            ("axs[1].plot", "Axes.plot("),
            ("axs[1].plot(x, ", "Axes.plot("),
            ("%%time\nax.plot(", "Axes.plot("),
            ("axs[1]", "One plot in a figure"),
            ("%%timeit", "Time many runs"),
            ("while", "keyword"),
        ];
        for (text, said) in cases {
            let help = inspect(&mut session.interp, text, text.len()).unwrap_or_default();
            assert!(help.contains(said), "{text}: {help}");
        }
        assert!(inspect(&mut session.interp, "ax.plot(label=2)", 10).unwrap().contains("Axes.plot("));
    }

    #[test]
    fn the_open_call_is_the_innermost_named_one() {
        assert_eq!(open_call("np.sum(abs(x), [(1, ')'"), Some("np.sum"));
        assert_eq!(open_call("%time f(g("), Some("g"));
        assert_eq!(open_call("f(x) + (1"), None);
    }
}
