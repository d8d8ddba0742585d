//! `%help`, and what `name?` says of a function, a variable or a command.

use colored::Colorize;
use frit_interp::syntax::KEYWORDS;
use frit_interp::{Command, Display, Interpreter, Result, Value, bail};

use super::{COMMANDS, Spec, say, show_table};
use crate::assist::path;
use crate::{units, variables};

pub fn help(interp: &mut Interpreter, command: &Command) -> Result<Value> {
    let topic = command.argument.as_str();
    if topic.is_empty() {
        let rows = COMMANDS.iter().map(|spec| vec![spec.usage.to_owned(), spec.summary.to_owned()]);
        show_table(interp, &["command", "what it does"], rows)?;
        return say(interp, "\nThe rest is Python, with NumPy built in. Try sum(rand(10**6)), or linspace?");
    }
    let Some(text) = describe(interp, topic) else {
        bail!(NameError, "there is no help for '{topic}', which is not defined");
    };
    let (first, rest) = text.split_at(text.find('\n').unwrap_or(text.len()));
    interp.display(&Display { ansi: Some(format!("{}{rest}", first.bold())), ..Display::text(&text) })?;
    Ok(Value::None)
}

/// Help for a path, a keyword or a command.
pub fn describe(interp: &mut Interpreter, topic: &str) -> Option<String> {
    let command = Spec::named(topic.trim_start_matches(['%', ':'])).map(Spec::help);
    if topic.starts_with(['%', ':']) {
        return command;
    }
    if KEYWORDS.contains(&topic) {
        return Some(format!("{topic}\n\nA keyword, which means what it does in Python."));
    }
    if let Some(help) = path::help(interp, topic) {
        return Some(help.to_string());
    }
    let Some(value) = path::value(interp, topic) else { return command };
    let mut text = format!("{topic}: {}", variables::kind_of(&value));
    if let Some(holding) = variables::largest(interp).iter().find(|holding| &*holding.name == topic) {
        text += &format!(", {}, {}", holding.size(), holding.state());
    } else if value.address().is_none() && value.arrays().is_empty() {
        text += &format!(" = {}", units::clipped(&interp.repr(&value).ok()?, 200));
    }
    let class = value.as_instance().and_then(|instance| interp.help_for(&instance.class().clone().into()));
    text.extend(class.filter(|help| !help.summary.is_empty()).map(|help| format!("\n\n{}", help.summary)));
    Some(text)
}
