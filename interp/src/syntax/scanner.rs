//! Cuts text into tokens, with no regard for indentation.
//! Invariant: it never fails, so highlighting can use it; what is not a token comes out as `Stray` or `OpenString`.

use std::borrow::Cow;

use unicode_normalization::UnicodeNormalization;

use super::command;
use crate::{Span, limits};

/// The keywords of the statements and operators that frit has.
pub const KEYWORDS: &[&str] = &[
    "False", "None", "True", "and", "as", "assert", "break", "class", "continue", "def", "del", "elif", "else",
    "except", "finally", "for", "from", "global", "if", "import", "in", "is", "lambda", "nonlocal", "not", "or",
    "pass", "raise", "return", "try", "while", "with", "yield",
];
const MISSING_KEYWORDS: &[&str] = &["async", "await"];

/// Longest first. `&&` and `||` are here to be advised against.
const OPERATORS: &[&str] = &[
    "**=", "//=", ">>=", "<<=", "...", "**", "//", ">>", "<<", "<=", ">=", "==", "!=", "->", ":=", "+=", "-=", "*=",
    "/=", "%=", "&=", "|=", "^=", "@=", "&&", "||",
];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Kind {
    Name,
    Keyword,
    Number,
    String,
    Operator,
    Open,
    Close,
    /// A whole `%command`, `:command`, `!command` or `name?` line, or a `%%command` cell.
    Command,
    Comment,
    Newline,
    Indent,
    Dedent,
    End,
    OpenString,
    Stray,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Token<'a> {
    pub kind: Kind,
    pub text: &'a str,
    pub span: Span,
}

pub(super) struct Scanner<'a> {
    text: &'a str,
    base: u32,
    at: usize,
    brackets: usize,
    at_line_start: bool,
}

impl<'a> Scanner<'a> {
    pub fn new(text: &'a str, base: u32) -> Scanner<'a> {
        Scanner { text, base, at: 0, brackets: 0, at_line_start: true }
    }

    /// Scans the expression in an f-string's field, as if it stood in brackets.
    pub fn bracketed(text: &'a str, base: u32) -> Scanner<'a> {
        Scanner { text, base, at: 0, brackets: 1, at_line_start: false }
    }

    fn skip_blanks(&mut self) {
        loop {
            match &self.text.as_bytes()[self.at..] {
                [b' ' | b'\t' | b'\x0c' | b'\r', ..] => self.at += 1,
                [b'\n', ..] if self.brackets > 0 => self.at += 1,
                [b'\\', b'\n', _, ..] if !self.at_line_start => self.at += 2,
                _ => return,
            }
        }
    }

    /// The kind and length of the token that starts `rest`.
    fn classify(&mut self, rest: &str, first: char) -> (Kind, usize) {
        if self.at_line_start
            && let Some(length) = command::length(rest, &self.text[..self.at])
        {
            return (Kind::Command, length);
        }
        match first {
            '\n' => (Kind::Newline, 1),
            '#' => (Kind::Comment, line_length(rest)),
            '(' | '[' | '{' => {
                self.brackets += 1;
                (Kind::Open, 1)
            }
            ')' | ']' | '}' => {
                self.brackets = self.brackets.saturating_sub(1);
                (Kind::Close, 1)
            }
            '"' | '\'' => string(rest, 0),
            '0'..='9' => (Kind::Number, number_length(rest)),
            '.' if rest[1..].starts_with(|c: char| c.is_ascii_digit()) => (Kind::Number, number_length(rest)),
            _ if first == '_' || first.is_alphabetic() => {
                let (word, after) = rest.split_at(name_length(rest));
                if after.starts_with(['"', '\'']) && is_string_prefix(word) {
                    return string(rest, word.len());
                }
                (if is_keyword(word) { Kind::Keyword } else { Kind::Name }, word.len())
            }
            _ => match OPERATORS.iter().find(|operator| rest.starts_with(**operator)) {
                Some(operator) => (Kind::Operator, operator.len()),
                None if "+-*/%@&|^~<>=.,:;".contains(first) => (Kind::Operator, 1),
                None => (Kind::Stray, first.len_utf8()),
            },
        }
    }
}

impl<'a> Iterator for Scanner<'a> {
    type Item = Token<'a>;

    fn next(&mut self) -> Option<Token<'a>> {
        self.skip_blanks();
        let rest = &self.text[self.at..];
        let (kind, length) = self.classify(rest, rest.chars().next()?);
        let start = self.base + self.at as u32;
        self.at += length;
        self.at_line_start = kind == Kind::Newline;
        Some(Token { kind, text: &rest[..length], span: Span { start, end: start + length as u32 } })
    }
}

pub(super) fn line_length(text: &str) -> usize {
    text.find('\n').unwrap_or(text.len())
}

pub(super) fn name_length(text: &str) -> usize {
    // Python lets a middle dot continue a name, but `a·b` is nearly always meant as a product.
    let continues = |c: char| c.is_alphabetic() || (unicode_ident::is_xid_continue(c) && c != '·');
    text.find(|c| !continues(c)).unwrap_or(text.len())
}

fn is_keyword(word: &str) -> bool {
    KEYWORDS.contains(&word) || MISSING_KEYWORDS.contains(&word)
}

/// The one spelling of a name, which as in Python is its NFKC form: the micro sign is the Greek letter mu.
/// A name that would become a keyword is left as it is.
pub fn normalized(name: &str) -> Cow<'_, str> {
    let normal = (!name.is_ascii()).then(|| name.nfkc().collect::<String>());
    normal.filter(|normal| !is_keyword(normal)).map_or(Cow::Borrowed(name), Cow::Owned)
}

/// Takes in any letters that follow, so that `2x` is one bad number.
fn number_length(text: &str) -> usize {
    let bytes = text.as_bytes();
    let is_hex = matches!(bytes, [b'0', b'x' | b'X', ..]);
    let (mut length, mut seen_point) = (0, false);
    while let Some(&byte) = bytes.get(length) {
        match byte {
            b'.' if !seen_point && !is_hex && !text[..length].ends_with(['j', 'J']) => seen_point = true,
            b'+' | b'-' if !is_hex && matches!(bytes[length - 1], b'e' | b'E') => seen_point = true,
            b'a'..=b'z' if !is_hex && starts_with_keyword(&text[length..]) => break,
            b'0'..=b'9' | b'a'..=b'z' | b'A'..=b'Z' | b'_' => {}
            _ => break,
        }
        length += 1;
    }
    length
}

fn starts_with_keyword(text: &str) -> bool {
    ["and", "else", "for", "if", "in", "or"].iter().any(|keyword| text.starts_with(keyword))
}

fn is_string_prefix(word: &str) -> bool {
    ["r", "f", "u", "b", "rf", "fr", "rb", "br"].iter().any(|prefix| word.eq_ignore_ascii_case(prefix))
}

pub(super) fn quote_length(text: &[u8]) -> usize {
    if matches!(text, [a, b, c, ..] if a == b && b == c) { 3 } else { 1 }
}

fn string(rest: &str, prefix: usize) -> (Kind, usize) {
    let is_format = rest[..prefix].contains(['f', 'F']);
    // An f-string with a bad field still ends at its quote, where the parser can say what is wrong with it.
    let end =
        string_end(rest.as_bytes(), prefix, is_format, 0).or_else(|| string_end(rest.as_bytes(), prefix, false, 0));
    match end {
        Some(end) => (Kind::String, end),
        None if quote_length(&rest.as_bytes()[prefix..]) == 3 => (Kind::OpenString, rest.len()),
        None => (Kind::OpenString, line_length(rest)),
    }
}

/// Where the string whose opening quote is at `start` ends.
fn string_end(text: &[u8], start: usize, is_format: bool, depth: usize) -> Option<usize> {
    let quote = &text[start..start + quote_length(&text[start..])];
    let mut at = start + quote.len();
    loop {
        at = match text.get(at..)? {
            rest if rest.starts_with(quote) => return Some(at + quote.len()),
            [b'\n', ..] if quote.len() == 1 => return None,
            [b'\\', b'{', ..] => at + 1,
            [b'\\', ..] | [b'{', b'{', ..] => at + 2,
            [b'{', ..] if is_format => field(text, at + 1, depth + 1)?.end,
            _ => at + 1,
        };
    }
}

/// The parts of `{expression!conversion:spec}`, as offsets.
pub(super) struct Field {
    pub expression_end: usize,
    /// Where the `:` is, or the `}` if there is none.
    pub colon: usize,
    /// Just past the `}`.
    pub end: usize,
}

/// Measures the field of an f-string whose expression starts at `start`.
pub(super) fn field(text: &[u8], start: usize, depth: usize) -> Option<Field> {
    if depth > limits::BRACKET_DEPTH {
        return None;
    }
    let text = &text[..text.len().min(start + limits::FIELD_BYTES)];
    let (mut at, mut brackets, mut conversion) = (start, 0_usize, None);
    loop {
        match text.get(at..)? {
            [b':' | b'}', ..] if brackets == 0 => break,
            [b'!', next, ..] if brackets == 0 && *next != b'=' => conversion = conversion.or(Some(at)),
            [b'(' | b'[' | b'{', ..] => brackets += 1,
            [b')' | b']' | b'}', ..] => brackets = brackets.checked_sub(1)?,
            [b'"' | b'\'', ..] => at = string_end(text, at, matches!(text[at - 1], b'f' | b'F'), depth)? - 1,
            _ => {}
        }
        at += 1;
    }
    let colon = at;
    loop {
        at = match text.get(at)? {
            b'}' => return Some(Field { expression_end: conversion.unwrap_or(colon), colon, end: at + 1 }),
            b'{' => field(text, at + 1, depth + 1)?.end,
            b'\n' => return None,
            _ => at + 1,
        };
    }
}
