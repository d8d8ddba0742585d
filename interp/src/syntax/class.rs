//! Parses classes and decorators.
//! Invariant: both become assignments and calls, so nothing past the resolver knows of them.
//!
//! ```text
//! @d                              f = d(<function f>)
//! def f(): ...
//!
//! class C(Base, key=1): body      C = __build_class__(<function C(namespace): body>, "C", Base, key=1)
//! ```

use nom::Parser;

use super::ast::{Call, Expr, ExprKind, FunctionDef, Name, Parameter, Parameters, Scope, StmtKind};
use super::atom::arguments;
use super::expr::named;
use super::input::{Parsed, Tokens, fail, name};
use super::scanner::Kind;
use super::stmt::{docstring, function, suite, type_parameters};
use super::{advice, syntax_error};
use crate::{Result, Span, Value};

/// The one parameter of a class's body: the dict in which it binds its names.
pub(super) const NAMESPACE: &str = "<namespace>";

/// The message of the error for a decorator that more lines could complete.
pub(super) const NOTHING_DECORATED: &str = "a decorator needs a 'def' or a 'class' on the next line";

/// A `class`, or a `def` or a `class` after decorators.
pub(super) fn decorated(mut input: Tokens) -> Parsed<StmtKind> {
    let mut decorators = Vec::new();
    while input.at("@") {
        let decorator;
        (input, decorator) = named(input.advance())?;
        if input.peek().kind != Kind::Newline {
            return fail(advice::expected("the end of the line", input.peek()));
        }
        decorators.push(decorator);
        input = input.advance();
    }
    let name = input.second();
    let (rest, mut value) = match (input.peek().text, decorators.last()) {
        ("def", _) => {
            let (rest, def) = function(input)?;
            (rest, Expr::new(ExprKind::Lambda(def), name.span)?)
        }
        ("class", _) | (_, None) => class(input)?,
        (_, Some(last)) => {
            let unsupported = advice::unsupported_token(input.peek());
            return fail(unsupported.unwrap_or_else(|| syntax_error(last.span, NOTHING_DECORATED)));
        }
    };
    for callee in decorators.into_iter().rev() {
        let span = callee.span;
        value = Expr::new(ExprKind::Call(Call { callee, positional: vec![value], keywords: Vec::new() }.into()), span)?;
    }
    Ok((rest, StmtKind::Assign { targets: vec![variable(name.text, name.span)?], value }))
}

fn class(start: Tokens) -> Parsed<Expr> {
    let (input, token) = name(start.advance())?;
    let mut call = Call { callee: variable("__build_class__", token.span)?, positional: vec![], keywords: vec![] };
    let (mut input, generics) = type_parameters(input)?;
    if input.at("(") {
        (input, call) = arguments(input.advance(), call.callee)?;
    }
    let header = input.since(start);
    let (input, mut body) = suite.parse(input)?;
    if generics {
        let subscript = variable("__generic_subscript__", header)?;
        body.push(StmtKind::assignment(variable("__class_getitem__", header)?, subscript).at(header));
    }
    let list = vec![Parameter { name: NAMESPACE.into(), default: None }];
    let def = FunctionDef {
        name: token.text.into(),
        parameters: Parameters { list, positional: 1, ..Parameters::default() },
        docstring: docstring(&body),
        body,
        scope: Scope { is_class: true, ..Scope::default() },
        span: input.since(start),
    };
    let body = Expr::new(ExprKind::Lambda(Box::new(def)), header)?;
    call.positional.splice(..0, [body, Expr::constant(Value::from(token.text), token.span)]);
    Ok((input, Expr::new(ExprKind::Call(call.into()), header)?))
}

pub(super) fn variable(name: &str, span: Span) -> Result<Expr> {
    Expr::new(ExprKind::Name(Name::unresolved(name)), span)
}
