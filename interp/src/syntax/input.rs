//! Tokens as input for nom, and the parsers of single tokens.
//! Invariant: the grammar needs one token of look-ahead, so a mismatch consumes nothing and any other fault is final.

use nom::error::ParseError;
use nom::{IResult, Needed, Parser};

use super::scanner::{Kind, Token, normalized};
use super::{advice, syntax_error};
use crate::{Error, Result, Span, limits};

#[derive(Clone, Copy)]
pub(super) struct Tokens<'a> {
    /// Ends with `End`, which is never consumed.
    rest: &'a [Token<'a>],
    /// Where the last token consumed ends.
    end: u32,
    /// How many parsers of expressions are waiting for this one.
    pub depth: usize,
}

pub(super) enum Fault {
    Mismatch,
    Syntax(Error),
}

pub(super) type Parsed<'a, T> = IResult<Tokens<'a>, T, Fault>;

impl From<Error> for nom::Err<Fault> {
    fn from(error: Error) -> Self {
        nom::Err::Failure(Fault::Syntax(error))
    }
}

pub(super) fn fail<T>(error: Error) -> Result<T, nom::Err<Fault>> {
    Err(error.into())
}

/// Runs `parser`, which must use all the tokens. It sees each name in its normal spelling.
pub(super) fn run<T>(parser: fn(Tokens) -> Parsed<T>, tokens: Vec<Token>, depth: usize) -> Result<T> {
    let unusual = tokens.iter().enumerate().filter(|(_, token)| token.kind == Kind::Name && !token.text.is_ascii());
    let names: Vec<_> = unusual.map(|(position, token)| (position, normalized(token.text))).collect();
    // Rebound, so that they may borrow from `names`.
    let mut tokens: Vec<Token> = tokens;
    for (position, name) in &names {
        tokens[*position].text = name;
    }
    match parser(Tokens { rest: &tokens, end: 0, depth }) {
        Ok((rest, parsed)) if rest.peek().kind == Kind::End => Ok(parsed),
        Ok((rest, _)) => Err(advice::expected("the end of the expression", rest.peek())),
        Err(nom::Err::Failure(Fault::Syntax(error))) => Err(error),
        Err(_) => Err(syntax_error(tokens[0].span, "invalid syntax")),
    }
}

impl<'a> Tokens<'a> {
    pub fn peek(&self) -> &'a Token<'a> {
        &self.rest[0]
    }

    pub fn second(&self) -> &'a Token<'a> {
        self.rest.get(1).unwrap_or(self.peek())
    }

    /// The tokens from here to the end of the line.
    pub fn line(&self) -> &'a [Token<'a>] {
        self.rest.split(|token| token.kind == Kind::Newline).next().unwrap_or_default()
    }

    /// Whether the next token is this keyword, operator or bracket.
    pub fn at(&self, text: &str) -> bool {
        self.peek().text == text
    }

    pub fn advance(self) -> Tokens<'a> {
        match self.rest {
            [_] | [] => self,
            [first, rest @ ..] if first.text.is_empty() => Tokens { rest, ..self },
            [first, rest @ ..] => Tokens { rest, end: first.span.end, ..self },
        }
    }

    /// The span of what was consumed since `start`.
    pub fn since(&self, start: Tokens) -> Span {
        Span { start: start.peek().span.start, end: self.end }
    }

    pub fn starts_expression(&self) -> bool {
        let token = self.peek();
        matches!(token.kind, Kind::Name | Kind::Number | Kind::String | Kind::Open)
            || matches!(token.text, "-" | "+" | "~" | "*" | "**" | "..." | "not" | "lambda" | "None" | "True" | "False")
    }
}

/// Matches a keyword, an operator or a bracket.
pub(super) fn symbol<'a>(text: &'static str) -> impl Fn(Tokens<'a>) -> Parsed<'a, Span> {
    move |input| {
        if input.at(text) { Ok((input.advance(), input.peek().span)) } else { Err(nom::Err::Error(Fault::Mismatch)) }
    }
}

/// Like `symbol`, where nothing else may stand.
pub(super) fn require<'a>(text: &'static str) -> impl Fn(Tokens<'a>) -> Parsed<'a, Span> {
    move |input| symbol(text)(input).or_else(|_| fail(advice::expected(&format!("'{text}'"), input.peek())))
}

pub(super) fn name(input: Tokens<'_>) -> Parsed<'_, &Token<'_>> {
    match input.peek() {
        token if token.kind == Kind::Name => Ok((input.advance(), token)),
        token => fail(advice::expected("a name", token)),
    }
}

/// Runs `parser` one level deeper, within the limit.
pub(super) fn deeper<'a, T>(
    input: Tokens<'a>,
    mut parser: impl Parser<Tokens<'a>, Output = T, Error = Fault>,
) -> Parsed<'a, T> {
    if input.depth >= limits::EXPRESSION_DEPTH {
        return fail(too_deep(input.peek().span));
    }
    let inner = Tokens { depth: input.depth + 1, ..input };
    let (rest, parsed) = limits::with_stack(|| parser.parse(inner))?;
    Ok((Tokens { depth: input.depth, ..rest }, parsed))
}

pub(super) fn too_deep(span: Span) -> Error {
    syntax_error(span, format!("the expression nests more than {} operations deep", limits::EXPRESSION_DEPTH))
        .with_help("split it into several statements, or use a loop")
}

impl ParseError<Tokens<'_>> for Fault {
    fn from_error_kind(_: Tokens, _: nom::error::ErrorKind) -> Fault {
        Fault::Mismatch
    }

    fn append(_: Tokens, _: nom::error::ErrorKind, other: Fault) -> Fault {
        other
    }
}

impl<'a> nom::Input for Tokens<'a> {
    type Item = &'a Token<'a>;
    type Iter = std::slice::Iter<'a, Token<'a>>;
    type IterIndices = std::iter::Enumerate<Self::Iter>;

    fn input_len(&self) -> usize {
        self.rest.len()
    }

    fn take(&self, index: usize) -> Self {
        Tokens { rest: &self.rest[..index], ..*self }
    }

    fn take_from(&self, index: usize) -> Self {
        (0..index).fold(*self, |tokens, _| tokens.advance())
    }

    fn take_split(&self, index: usize) -> (Self, Self) {
        (self.take_from(index), self.take(index))
    }

    fn position<P: Fn(Self::Item) -> bool>(&self, predicate: P) -> Option<usize> {
        self.rest.iter().position(predicate)
    }

    fn iter_elements(&self) -> Self::Iter {
        self.rest.iter()
    }

    fn iter_indices(&self) -> Self::IterIndices {
        self.rest.iter().enumerate()
    }

    fn slice_index(&self, count: usize) -> Result<usize, Needed> {
        if count <= self.rest.len() { Ok(count) } else { Err(Needed::new(count - self.rest.len())) }
    }
}
