//! What a line editor asks about text that is still being typed.
//! Invariant: the answers come from the real scanner and parser, so they cannot disagree with a run.

use std::ops::Range;

use super::advice::NEVER_CLOSED;
use super::class::NOTHING_DECORATED;
use super::guarded::NO_HANDLER;
use super::scanner::{Kind, Scanner, Token};
use crate::{ErrorKind, limits};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Completeness {
    Complete,
    /// More lines are needed; the next should start with `indent`.
    Incomplete {
        indent: String,
    },
    /// It has a syntax error that more lines cannot mend.
    Invalid,
}

/// Whether typed input is ready to run. A block ends with a blank line.
pub fn completeness(text: &str) -> Completeness {
    if text.len() > limits::SOURCE_BYTES {
        return Completeness::Invalid;
    }
    let tokens: Vec<Token> = Scanner::new(text, 0).filter(|token| token.kind != Kind::Comment).collect();
    let Some(last_line) = tokens.split(|token| token.kind == Kind::Newline).rfind(|line| !line.is_empty()) else {
        return Completeness::Complete;
    };
    let (first, last) = (&last_line[0], &last_line[last_line.len() - 1]);
    let indent = text[..first.span.start as usize].rsplit('\n').next().unwrap_or_default();
    let more = |indent: String| Completeness::Incomplete { indent };
    let ends_blank = text.rsplit_once('\n').is_some_and(|(_, line)| line.trim().is_empty());
    match super::parse(text, 0) {
        Ok(_) if !ends_blank && (!indent.is_empty() || first.text.starts_with("%%")) => more(indent.to_owned()),
        Ok(_) => Completeness::Complete,
        Err(error) if error.message().ends_with(NEVER_CLOSED) || last.text == "\\" => more(String::new()),
        Err(error) if error.message() == NO_HANDLER && !ends_blank => more(indent.to_owned()),
        Err(error) if error.message() == NOTHING_DECORATED && first.text == "@" => more(indent.to_owned()),
        Err(error)
            if error.kind() == ErrorKind::IndentationError && error.0.span == Some(last.span) && last.text == ":" =>
        {
            more(format!("{indent}    "))
        }
        Err(_) => Completeness::Invalid,
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Highlight {
    Keyword,
    /// `True`, `False` and `None`.
    Constant,
    Name,
    Number,
    String,
    Comment,
    Operator,
    Bracket,
    Command,
}

/// The byte ranges of the tokens in `text`, in order. It never fails: an unfinished string runs to its line's end.
pub fn highlight(text: &str) -> Vec<(Range<usize>, Highlight)> {
    let classify = |token: Token| {
        let highlight = match token.kind {
            Kind::Keyword if matches!(token.text, "True" | "False" | "None") => Highlight::Constant,
            Kind::Keyword => Highlight::Keyword,
            Kind::Name => Highlight::Name,
            Kind::Number => Highlight::Number,
            Kind::String | Kind::OpenString => Highlight::String,
            Kind::Comment => Highlight::Comment,
            Kind::Operator => Highlight::Operator,
            Kind::Open | Kind::Close => Highlight::Bracket,
            Kind::Command => Highlight::Command,
            Kind::Newline | Kind::Indent | Kind::Dedent | Kind::End | Kind::Stray => return None,
        };
        Some((token.span.start as usize..token.span.end as usize, highlight))
    };
    Scanner::new(text, 0).filter_map(classify).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn input_is_complete_when_it_can_run() {
        for text in ["", "1", "# note", "x = (1,\n 2)", "if x: y", "def f():\n  pass\n", "%time f(x)", "sum?"] {
            assert_eq!(completeness(text), Completeness::Complete, "{text:?}");
        }
        for text in ["1 +", "x = )", "try: x\n", "@f\nx", "'open", "if x:\ny"] {
            assert_eq!(completeness(text), Completeness::Invalid, "{text:?}");
        }
        let open =
            [("f(1,", ""), ("'''a", ""), ("1 + \\", ""), ("%%rust", ""), ("if x:", "    "), ("if x:\n  y", "  ")];
        for (text, indent) in open.into_iter().chain([
            ("if x:\n  if y:  # note", "      "),
            ("class A:\n  @property", "  "),
            ("try:\n  x", "  "),
            ("match x:", "    "),
        ]) {
            assert_eq!(completeness(text), Completeness::Incomplete { indent: indent.into() }, "{text:?}");
        }
    }

    #[test]
    fn unfinished_text_is_highlighted() {
        let expected = [
            (0..2, Highlight::Keyword),
            (3..4, Highlight::Name),
            (4..5, Highlight::Bracket),
            (5..8, Highlight::String),
        ];
        assert_eq!(highlight("if f('é"), expected);
    }
}
