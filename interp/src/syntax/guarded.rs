//! Parses `try` and `with`.
//! Invariant: `except E as name` becomes plain statements, so the resolver sees an assignment and a `del`.

use nom::Parser;
use nom::combinator::opt;
use nom::sequence::preceded;

use super::ast::{Block, Expr, ExprKind, StmtKind, Try, With};
use super::class::variable;
use super::expr::{check_target, expression, more_items};
use super::input::{Parsed, Tokens, fail, name, require, symbol};
use super::scanner::Kind;
use super::stmt::{else_suite, suite};
use super::{advice, syntax_error};
use crate::{Result, Span, Value, limits};

/// The message of the error for a `try` that more lines could complete.
pub(super) const NO_HANDLER: &str = "a 'try' needs an 'except' or a 'finally' after it";

pub(super) fn try_statement(start: Tokens) -> Parsed<StmtKind> {
    let (mut input, body) = suite(start.advance())?;
    let mut guarded = Try { body, ..Try::default() };
    while input.at("except") {
        if guarded.handlers.last().is_some_and(|(classes, _)| classes.is_none()) {
            return fail(syntax_error(input.peek().span, "a bare 'except' must come last"));
        }
        let next;
        (input, next) = handler(input.advance())?;
        guarded.handlers.push(next);
    }
    if !guarded.handlers.is_empty() {
        (input, guarded.otherwise) = else_suite(input)?;
    }
    if input.at("finally") {
        (input, guarded.finally) = suite(input.advance())?;
    } else if guarded.handlers.is_empty() {
        return fail(syntax_error(start.peek().span, NO_HANDLER));
    }
    Ok((input, StmtKind::Try(guarded.into())))
}

fn handler(input: Tokens) -> Parsed<(Option<Expr>, Block)> {
    if input.at("*") {
        return fail(advice::unsupported(input.peek().span, "groups of exceptions", "write 'except', with no star"));
    }
    if input.at(":") {
        return suite.map(|body| (None, body)).parse(input);
    }
    let (input, (classes, bound, body)) = (expression, opt(preceded(symbol("as"), name)), suite).parse(input)?;
    let body = match bound {
        Some(token) => with_exception_named(token.text, token.span, body)?,
        None => body,
    };
    Ok((input, (Some(classes), body)))
}

/// The name goes at the end of the block, so that it does not keep the exception alive.
fn with_exception_named(name: &str, span: Span, body: Block) -> Result<Block> {
    let assign = |value| variable(name, span).map(|target| StmtKind::assignment(target, value).at(span));
    let finally =
        vec![assign(Expr::constant(Value::None, span))?, StmtKind::Delete(vec![variable(name, span)?]).at(span)];
    let guarded = StmtKind::Try(Try { body, finally, ..Try::default() }.into());
    Ok(vec![assign(Expr::new(ExprKind::Caught, span)?)?, guarded.at(span)])
}

pub(super) fn with_statement(start: Tokens) -> Parsed<StmtKind> {
    let is_bracketed = has_bracketed_items(start.advance());
    let (input, first) = with_item(if is_bracketed { start.advance().advance() } else { start.advance() })?;
    let (input, mut items) = more_items(input, first, with_item)?;
    if items.len() > limits::MANAGERS {
        return fail(syntax_error(input.since(start), format!("a 'with' takes at most {} managers", limits::MANAGERS)));
    }
    let (input, mut body) = suite(if is_bracketed { require(")")(input)?.0 } else { input })?;
    while let Some((manager, target)) = items.pop() {
        let span = manager.span;
        body = vec![StmtKind::With(With { manager, target, body }.into()).at(span)];
    }
    Ok((input, body.pop().map_or(StmtKind::Pass, |only| only.kind)))
}

/// Whether one pair of brackets holds all that comes before the colon.
fn has_bracketed_items(input: Tokens) -> bool {
    let (line, mut depth) = (input.line(), 0);
    let end = line.iter().position(|token| {
        depth += i32::from(token.kind == Kind::Open) - i32::from(token.kind == Kind::Close);
        depth == 0
    });
    input.at("(")
        && input.second().text != "yield"
        && end.and_then(|end| line.get(end + 1)).is_some_and(|next| next.text == ":")
}

fn with_item(input: Tokens) -> Parsed<(Expr, Option<Expr>)> {
    let (input, (manager, target)) = (super::expr::named, opt(preceded(symbol("as"), expression))).parse(input)?;
    target.iter().try_for_each(check_target)?;
    Ok((input, (manager, target)))
}
