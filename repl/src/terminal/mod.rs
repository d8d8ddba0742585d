//! A session on standard input: with a line editor on a terminal, and without one on a pipe.
//! Invariant: only the end of input, `exit`, or the loss of standard output ends it.

mod banner;
mod editor;
mod helper;

use std::io::{self, BufRead, IsTerminal};

use frit_interp::syntax::{self, Completeness};
use frit_interp::{ErrorKind, Output};

use crate::assist::path::is_in_name;
use crate::console::{self, Console};
use crate::process::{self, SecondInterrupt};
use crate::script;
use crate::session::Worker;

pub fn run(worker: &Worker) -> i32 {
    let mut prompt = Prompt { worker, inputs: 0 };
    let outcome = if io::stdin().is_terminal() { editor::converse(&mut prompt) } else { follow_pipe(&mut prompt) };
    outcome.unwrap_or_else(|error| {
        console::complain(format_args!("cannot read input: {error}"));
        process::FAILURE
    })
}

struct Prompt<'a> {
    worker: &'a Worker,
    inputs: usize,
}

impl Prompt<'_> {
    /// Runs one input and shows what comes of it. Gives an exit status if that ends the session.
    fn enter(&mut self, mut text: String) -> Option<i32> {
        match text.trim() {
            "" => return None,
            "exit" | "quit" => return Some(process::SUCCESS),
            "help" => text = "%help".to_owned(),
            _ => {}
        }
        self.inputs += 1;
        let name = format!("<input {}>", self.inputs);
        self.worker.interrupt().clear();
        console::begin_input();
        let outcome = console::attend(self.worker.submit(move |session| session.run_input(&name, &text)))?;
        console::end_line();
        match outcome {
            Ok(None) => {}
            Ok(Some(echo)) if Console.display(&echo).and_then(|()| console::flush()).is_ok() => {}
            Ok(Some(_)) => return Some(process::FAILURE),
            Err(failure) if failure.exit_status.is_some() || failure.kind == ErrorKind::BrokenPipeError => {
                return Some(script::conclude(&failure));
            }
            Err(failure) => console::report(&failure),
        }
        console::is_broken().then_some(process::FAILURE)
    }
}

fn follow_pipe(prompt: &mut Prompt) -> io::Result<i32> {
    process::catch_interrupts(prompt.worker.interrupt(), SecondInterrupt::Waits);
    if !script::has_device(prompt.worker) {
        return Ok(process::WRONG_CALL);
    }
    let mut block = Block::default();
    // Standard input is locked only for a line, since `input()` reads it too.
    while let Some(line) = { io::stdin().lock().split(b'\n').next() } {
        let ready = block.push(String::from_utf8_lossy(&line?).trim_end_matches('\r'));
        if let Some(status) = ready.into_iter().find_map(|input| prompt.enter(input)) {
            return Ok(status);
        }
    }
    Ok(prompt.enter(block.text).unwrap_or(process::SUCCESS))
}

/// Lines that do not make a whole input yet.
#[derive(Default)]
struct Block {
    text: String,
    /// What the next line is expected to start with.
    indent: String,
}

impl Block {
    /// Adds a line, and takes out the inputs that are then ready.
    fn push(&mut self, line: &str) -> Vec<String> {
        let mut ready = Vec::new();
        if self.is_ended_by(line) {
            ready.push(std::mem::take(&mut self.text));
        }
        if !self.text.is_empty() {
            self.text.push('\n');
        }
        self.text += line;
        match syntax::completeness(&self.text) {
            Completeness::Incomplete { indent } => self.indent = indent,
            _ => ready.push(std::mem::take(self).text),
        }
        ready
    }

    /// Whether `line` starts a new statement after a finished block, which then needs no blank line.
    fn is_ended_by(&self, line: &str) -> bool {
        let word = line.split(|c| !is_in_name(c)).next().unwrap_or_default();
        let is_clause = matches!(word, "elif" | "else" | "except" | "finally");
        let starts_statement = line.starts_with(|c: char| !c.is_whitespace() && c != '#') && !is_clause;
        starts_statement
            && !self.indent.is_empty()
            && !self.text.starts_with("%%")
            && syntax::completeness(&format!("{}\n", self.text)) == Completeness::Complete
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lines_gather_into_inputs() {
        let lines = ["x = (1,", "2)", "if x:", "  a", "else:", "  b", "c", "def f():", "  pass", "", "1 +"];
        let mut block = Block::default();
        let inputs: Vec<_> = lines.into_iter().flat_map(|line| block.push(line)).collect();
        assert_eq!(inputs, ["x = (1,\n2)", "if x:\n  a\nelse:\n  b", "c", "def f():\n  pass\n", "1 +"]);
    }

    #[test]
    fn a_try_keeps_all_its_clauses() {
        let statement = "try:\n  a\nexcept A:\n  b\nexcept B:\n  c\nelse:\n  d\nfinally:\n  e";
        let mut block = Block::default();
        let inputs: Vec<_> = statement.lines().chain(["exception"]).flat_map(|line| block.push(line)).collect();
        assert_eq!(inputs, [statement, "exception"]);
    }
}
