//! What the line editor shows while the user types: colours, completions and signatures.
//! Invariant: none of it changes the width of the text, and a hint never wraps.

use std::borrow::Cow;

use colored::Colorize;
use frit_interp::syntax::{self, Highlight};
use rustyline::completion::Completer;
use rustyline::highlight::{CmdKind, Highlighter};
use rustyline::hint::{Hint, Hinter};
use rustyline::validate::Validator;
use rustyline::{Context, Result};

use super::banner::Banner;
use crate::commands::Spec;
use crate::console::{self, STDOUT, USUAL_COLUMNS};
use crate::session::Worker;
use crate::{assist, units};

/// Longer text was pasted, and colouring it at each key would lag.
const LONGEST_ASSISTED: usize = 20_000;
/// The prompt, and a margin.
const RESERVED_COLUMNS: usize = 8;
const SHORTEST_HINT: usize = 12;

pub struct Helper {
    worker: Worker,
    banner: Banner,
}

impl Helper {
    pub fn new(worker: Worker, banner: Banner) -> Helper {
        Helper { worker, banner }
    }
}

impl rustyline::Helper for Helper {}

impl Validator for Helper {}

impl Completer for Helper {
    type Candidate = String;

    fn complete(&self, line: &str, cursor: usize, _: &Context) -> Result<(usize, Vec<String>)> {
        let before = line[..cursor].to_owned();
        let found = self.worker.ask(move |session| assist::complete(&mut session.interp, &before)).unwrap_or_default();
        Ok((found.start, found.candidates))
    }
}

/// Shown after the line, and never inserted into it.
pub struct Signature(String);

impl Hint for Signature {
    fn display(&self) -> &str {
        &self.0
    }

    fn completion(&self) -> Option<&str> {
        None
    }
}

impl Hinter for Helper {
    type Hint = Signature;

    fn hint(&self, line: &str, cursor: usize, _: &Context) -> Option<Signature> {
        if !line.is_empty() {
            self.banner.leave();
        }
        // Without colour, a hint would look like typed text.
        if !STDOUT.has_colour || line.len() > LONGEST_ASSISTED {
            return None;
        }
        let text = match line
            .strip_prefix('%')
            .and_then(|rest| Spec::named(rest.trim_start_matches('%').strip_suffix(' ')?))
        {
            Some(spec) => spec.usage.split_once(' ')?.1.to_owned(),
            None => {
                let callee = assist::open_call(&line[..cursor])?.to_owned();
                format!(
                    "   {}",
                    self.worker.ask(move |session| assist::path::help(&mut session.interp, &callee))??.signature
                )
            }
        };
        let used = line.rsplit('\n').next()?.chars().count() + RESERVED_COLUMNS;
        let room =
            console::columns().unwrap_or(USUAL_COLUMNS).checked_sub(used).filter(|&room| room >= SHORTEST_HINT)?;
        Some(Signature(units::clipped(&text, room)))
    }
}

impl Highlighter for Helper {
    fn highlight<'l>(&self, line: &'l str, _: usize) -> Cow<'l, str> {
        if line.len() > LONGEST_ASSISTED { line.into() } else { coloured(line, true).into() }
    }

    fn highlight_prompt<'b, 's: 'b, 'p: 'b>(&'s self, prompt: &'p str, _: bool) -> Cow<'b, str> {
        prompt.green().bold().to_string().into()
    }

    fn highlight_hint<'h>(&self, hint: &'h str) -> Cow<'h, str> {
        hint.dimmed().to_string().into()
    }

    fn highlight_char(&self, line: &str, _: usize, kind: CmdKind) -> bool {
        kind == CmdKind::Other && line.len() <= LONGEST_ASSISTED
    }
}

fn coloured(code: &str, may_be_command: bool) -> String {
    let (mut out, mut done) = (String::new(), 0);
    for (range, kind) in syntax::highlight(code) {
        let token = &code[range.clone()];
        out += &code[done..range.start];
        out += &match kind {
            Highlight::Keyword => token.magenta().to_string(),
            Highlight::Constant | Highlight::Number => token.cyan().to_string(),
            Highlight::String => token.yellow().to_string(),
            Highlight::Comment => token.dimmed().to_string(),
            Highlight::Name if code[range.end..].starts_with('(') => token.bright_blue().to_string(),
            Highlight::Command if may_be_command => {
                let (name, argument) = token.split_at(token.find(char::is_whitespace).unwrap_or(token.len()));
                format!("{}{}", name.magenta().bold(), coloured(argument, false))
            }
            _ => token.to_owned(),
        };
        done = range.end;
    }
    out + &code[done..]
}
