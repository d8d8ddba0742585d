//! The values of number and string tokens, and the fields of f-strings.
//! Invariant: the expression in a field keeps its true span, so its errors point into the string.

use num_complex::Complex64;

use super::ast::{Expr, ExprKind, FormatPart};
use super::input::{self, Parsed, Tokens, fail};
use super::scanner::{self, Kind, Token, quote_length};
use super::{expr, layout, syntax_error};
use crate::number::{parse_float, parse_int};
use crate::{ErrorKind, Result, Span, Value};

pub(super) fn number(token: &Token) -> Result<Value> {
    let text = token.text;
    let invalid = || {
        let error = syntax_error(token.span, "invalid number literal");
        match text.trim_start_matches(|c: char| c.is_ascii_digit() || c == '.') {
            "" => error.with_help("leading zeros are not allowed; an octal number starts with 0o"),
            "i" | "im" => error.with_help("an imaginary number ends in j, as in 2j"),
            _ => error.with_help("to multiply, write '*', as in 2 * x"),
        }
    };
    let has_radix = matches!(text.as_bytes(), [b'0', b'x' | b'X' | b'o' | b'O' | b'b' | b'B', ..]);
    if has_radix || text.bytes().all(|byte| byte.is_ascii_digit() || byte == b'_') {
        return match parse_int(text, 0) {
            Ok(int) => Ok(int),
            Err(error) if error.kind() == ErrorKind::OverflowError => Err(error.at(token.span)),
            Err(_) => Err(invalid()),
        };
    }
    match text.strip_suffix(['j', 'J']) {
        Some(digits) => parse_float(digits).map(|imaginary| Value::Complex(Complex64::new(0.0, imaginary))),
        None => parse_float(text).map(Value::Float),
    }
    .ok_or_else(invalid)
}

/// Adjacent string tokens, joined.
pub(super) fn strings(start: Tokens) -> Parsed<Expr> {
    let is_bytes = start.peek().text.chars().take_while(char::is_ascii_alphabetic).any(|c| matches!(c, 'b' | 'B'));
    let mut builder = Builder { is_bytes, depth: start.depth, ..Builder::default() };
    let mut input = start;
    while input.peek().kind == Kind::String {
        let token = input.peek();
        let (prefix, quoted) = token.text.split_at(token.text.find(['"', '\'']).unwrap_or(0));
        if prefix.contains(['b', 'B']) != builder.is_bytes {
            return fail(syntax_error(token.span, "cannot mix bytes and nonbytes literals"));
        }
        if builder.is_bytes && !quoted.is_ascii() {
            return fail(syntax_error(token.span, "bytes can only contain ASCII literal characters"));
        }
        let quote = quote_length(quoted.as_bytes());
        let body = &quoted[quote..quoted.len() - quote];
        let base = token.span.start + (prefix.len() + quote) as u32;
        builder.is_raw = prefix.contains(['r', 'R']);
        builder.add(body, base, prefix.contains(['f', 'F']))?;
        input = input.advance();
    }
    let kind = if is_bytes {
        ExprKind::Constant(Value::bytes(builder.text.chars().map(|character| character as u8).collect()))
    } else if builder.parts.is_empty() {
        ExprKind::Constant(builder.text.into())
    } else {
        ExprKind::Format(builder.finish())
    };
    expr::node(start, input, kind)
}

#[derive(Default)]
struct Builder {
    parts: Vec<FormatPart>,
    /// The text since the last field.
    text: String,
    is_raw: bool,
    /// Each character of the text is then a byte, and there are no escapes for larger ones.
    is_bytes: bool,
    depth: usize,
}

impl Builder {
    fn add(&mut self, body: &str, base: u32, is_format: bool) -> Result<()> {
        let mut at = 0;
        while let Some(character) = body[at..].chars().next() {
            let (rest, start) = (&body[at..], base + at as u32);
            let here = Span { start, end: start + 1 };
            at += match character {
                '\\' if !(self.is_raw || (self.is_bytes && rest[1..].starts_with(['u', 'U', 'N']))) => {
                    1 + escape(&rest[1..], &mut self.text).map_err(|why| syntax_error(here, why))?
                }
                '{' | '}' if is_format && rest[1..].starts_with(character) => {
                    self.text.push(character);
                    2
                }
                '{' if is_format => self.field(rest, start)?,
                '}' if is_format => return Err(syntax_error(here, "f-string: single '}' is not allowed; write '}}'")),
                _ => {
                    self.text.push(character);
                    character.len_utf8()
                }
            };
        }
        Ok(())
    }

    /// Adds the field that starts `text`, and gives its length.
    fn field(&mut self, text: &str, base: u32) -> Result<usize> {
        let invalid = |length: usize, why| syntax_error(Span { start: base, end: base + length as u32 }, why);
        let field = scanner::field(text.as_bytes(), 1, 0).ok_or_else(|| invalid(1, "f-string: expecting '}'"))?;
        let written = &text[1..field.expression_end];
        let echoed = written.trim_end().strip_suffix('=');
        let code = echoed.unwrap_or(written);
        if code.trim().is_empty() {
            return Err(invalid(field.end, "f-string: empty expression not allowed"));
        }
        let value = input::run(expr::right_side, layout::tokenize_field(code, base + 1)?, self.depth + 1)?;
        let has_spec = field.colon + 1 < field.end;
        let conversion = match text[field.expression_end..field.colon].trim_end() {
            "" => (echoed.is_some() && !has_spec).then_some('r'),
            "!r" => Some('r'),
            "!s" => Some('s'),
            "!a" => Some('a'),
            _ => return Err(invalid(field.end, "f-string: the conversion must be !r, !s or !a")),
        };
        let mut spec = Builder { is_raw: self.is_raw, depth: self.depth + 1, ..Builder::default() };
        if has_spec {
            spec.add(&text[field.colon + 1..field.end - 1], base + field.colon as u32 + 1, true)?;
        }
        if echoed.is_some() {
            self.text += written;
        }
        self.end_text();
        self.parts.push(FormatPart::Field { value, conversion, spec: spec.finish() });
        Ok(field.end)
    }

    fn end_text(&mut self) {
        if !self.text.is_empty() {
            self.parts.push(FormatPart::Text(std::mem::take(&mut self.text).into()));
        }
    }

    fn finish(mut self) -> Vec<FormatPart> {
        self.end_text();
        self.parts
    }
}

/// Adds the character that the escape at the start of `rest` means, and gives the escape's length.
fn escape(rest: &str, text: &mut String) -> Result<usize, &'static str> {
    let coded = |skip: usize, digits: usize, radix| {
        let code = rest.get(skip..skip + digits).filter(|code| code.bytes().all(|byte| byte.is_ascii_hexdigit()));
        let character = code.and_then(|code| char::from_u32(u32::from_str_radix(code, radix).ok()?));
        character.map(|character| (character, skip + digits)).ok_or("this escape is not the code of a character")
    };
    let (character, length) = match rest.chars().next() {
        Some('\n') => return Ok(1),
        Some(same @ ('\\' | '\'' | '"')) => (same, 1),
        Some('a') => ('\x07', 1),
        Some('b') => ('\x08', 1),
        Some('f') => ('\x0c', 1),
        Some('n') => ('\n', 1),
        Some('r') => ('\r', 1),
        Some('t') => ('\t', 1),
        Some('v') => ('\x0b', 1),
        Some('x') => coded(1, 2, 16)?,
        Some('u') => coded(1, 4, 16)?,
        Some('U') => coded(1, 8, 16)?,
        Some('0'..='7') => coded(0, rest.bytes().take(3).take_while(|byte| matches!(byte, b'0'..=b'7')).count(), 8)?,
        Some('N') => return Err("frit does not support \\N{name}; write the character itself, or \\u and its code"),
        _ => ('\\', 0),
    };
    text.push(character);
    Ok(length)
}
