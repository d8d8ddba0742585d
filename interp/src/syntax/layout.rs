//! Turns scanned tokens into logical lines and blocks.
//! Invariant: brackets match, every `Indent` has its `Dedent`, every line ends in `Newline`, and the last token is `End`.

use super::scanner::{Kind, Scanner, Token};
use super::{advice, syntax_error};
use crate::{Error, ErrorKind, Result, Span, limits};

pub(super) fn tokenize(text: &str, base: u32) -> Result<Vec<Token<'_>>> {
    let mut layout = Layout::default();
    let (mut line_start, mut in_line) = (Some(0), false);
    for token in Scanner::new(text, base) {
        match token.kind {
            Kind::Comment => {}
            Kind::Newline => {
                if std::mem::take(&mut in_line) {
                    layout.mark_end(Kind::Newline);
                }
                line_start = Some((token.span.end - base) as usize);
            }
            _ => {
                if let Some(start) = line_start.take() {
                    layout.indent(&text[start..(token.span.start - base) as usize], token.span)?;
                }
                in_line = true;
                layout.push(token)?;
            }
        }
    }
    if in_line {
        layout.mark_end(Kind::Newline);
    }
    for _ in 0..layout.indents.len() {
        layout.mark_end(Kind::Dedent);
    }
    layout.finish()
}

/// The tokens of the expression in an f-string's field.
pub(super) fn tokenize_field(text: &str, base: u32) -> Result<Vec<Token<'_>>> {
    let mut layout = Layout::default();
    Scanner::bracketed(text, base)
        .filter(|token| token.kind != Kind::Comment)
        .try_for_each(|token| layout.push(token))?;
    layout.finish()
}

#[derive(Default)]
struct Layout<'a> {
    tokens: Vec<Token<'a>>,
    brackets: Vec<Token<'a>>,
    indents: Vec<Width>,
}

/// An indentation, measured with tabs of eight columns and of one. The two must agree on which line is deeper.
#[derive(Clone, Copy, Default, PartialEq)]
struct Width {
    columns: usize,
    characters: usize,
}

impl<'a> Layout<'a> {
    fn push(&mut self, token: Token<'a>) -> Result<()> {
        let fail = |message: String| Err(syntax_error(token.span, message));
        match token.kind {
            Kind::Stray | Kind::OpenString => return Err(advice::bad_token(&token, self.tokens.last())),
            Kind::Open if self.brackets.len() == limits::BRACKET_DEPTH => {
                return fail(format!("brackets nest more than {} deep", limits::BRACKET_DEPTH));
            }
            Kind::Open => self.brackets.push(token),
            Kind::Close => match self.brackets.pop() {
                None => return fail(format!("unmatched '{}'", token.text)),
                Some(open) if !matches!((open.text, token.text), ("(", ")") | ("[", "]") | ("{", "}")) => {
                    return fail(format!("closing '{}' does not match opening '{}'", token.text, open.text));
                }
                Some(_) => {}
            },
            _ => {}
        }
        if self.tokens.len() >= limits::SOURCE_TOKENS {
            return fail(format!("the source is longer than the limit of {} tokens", limits::SOURCE_TOKENS));
        }
        self.tokens.push(token);
        Ok(())
    }

    /// Adds a token with no text, just after the last one.
    fn mark_end(&mut self, kind: Kind) {
        let end = self.tokens.last().map_or(0, |token| token.span.end);
        self.tokens.push(Token { kind, text: "", span: Span { start: end, end } });
    }

    fn indent(&mut self, blanks: &str, first: Span) -> Result<()> {
        let width = blanks.bytes().fold(Width::default(), |Width { columns, characters }, byte| match byte {
            b'\t' => Width { columns: columns / 8 * 8 + 8, characters: characters + 1 },
            b' ' => Width { columns: columns + 1, characters: characters + 1 },
            _ => Width::default(),
        });
        let fail = |kind, message: &str| Err(Error::new(kind, message).at(first));
        let before = self.indents.len();
        while self.indents.last().is_some_and(|outer| outer.columns > width.columns) {
            self.indents.pop();
            self.mark_end(Kind::Dedent);
        }
        let outer = self.indents.last().copied().unwrap_or_default();
        if width == outer {
            return Ok(());
        }
        if width.columns > outer.columns && self.indents.len() < before {
            return fail(ErrorKind::IndentationError, "unindent does not match any outer indentation level");
        }
        if width.columns == outer.columns || width.characters <= outer.characters {
            return fail(ErrorKind::TabError, "inconsistent use of tabs and spaces in indentation");
        }
        if self.indents.len() == limits::BLOCK_DEPTH {
            return fail(ErrorKind::IndentationError, &format!("blocks nest more than {} deep", limits::BLOCK_DEPTH));
        }
        self.indents.push(width);
        self.tokens.push(Token { kind: Kind::Indent, text: "", span: first });
        Ok(())
    }

    fn finish(mut self) -> Result<Vec<Token<'a>>> {
        if let Some(open) = self.brackets.last() {
            return Err(syntax_error(open.span, format!("'{}' {}", open.text, advice::NEVER_CLOSED)));
        }
        self.mark_end(Kind::End);
        Ok(self.tokens)
    }
}
