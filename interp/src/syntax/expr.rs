//! Parses operators, lambdas, parameters and assignment targets.
//! Invariant: chains that lean left are parsed in a loop, and every recursion passes through `deeper`.

use nom::Parser;
use nom::combinator::opt;
use nom::sequence::preceded;

use super::ast::{BinaryOp, CompareOp, Comparison, Expr, ExprKind, FunctionDef, Parameter, Parameters, Scope};
use super::ast::{Stmt, StmtKind, UnaryOp};
use super::class::variable;
use super::input::{Parsed, Tokens, deeper, fail, name, require, symbol};
use super::{atom, syntax_error};
use crate::{Result, Value};

/// How tightly an operator binds, loosest first.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Level {
    Or,
    And,
    Not,
    Compare,
    BitOr,
    BitXor,
    BitAnd,
    Shift,
    Sum,
    Product,
    Sign,
    Power,
}

/// An operator's own level, and that of its right operand.
fn levels(op: BinaryOp) -> (Level, Level) {
    match op {
        BinaryOp::BitOr => (Level::BitOr, Level::BitXor),
        BinaryOp::BitXor => (Level::BitXor, Level::BitAnd),
        BinaryOp::BitAnd => (Level::BitAnd, Level::Shift),
        BinaryOp::Shl | BinaryOp::Shr => (Level::Shift, Level::Sum),
        BinaryOp::Add | BinaryOp::Sub => (Level::Sum, Level::Product),
        BinaryOp::Pow => (Level::Power, Level::Sign),
        _ => (Level::Product, Level::Sign),
    }
}

/// Finishes the expression that began at `start`.
pub(super) fn node<'a>(start: Tokens<'a>, rest: Tokens<'a>, kind: ExprKind) -> Parsed<'a, Expr> {
    Ok((rest, Expr::new(kind, rest.since(start))?))
}

/// One expression, with no comma outside brackets.
pub(super) fn expression(start: Tokens) -> Parsed<Expr> {
    if start.at("lambda") {
        return deeper(start, lambda);
    }
    let (input, then) = disjunction(start)?;
    if !input.at("if") {
        return Ok((input, then));
    }
    let (input, (test, _)) = (disjunction, require("else")).parse(input.advance())?;
    let (input, otherwise) = deeper(input, expression)?;
    node(start, input, ExprKind::Conditional { test: test.into(), then: then.into(), otherwise: otherwise.into() })
}

/// An expression with no `if` or `lambda` outside brackets.
pub(super) fn disjunction(input: Tokens) -> Parsed<Expr> {
    operation(input, Level::Or)
}

fn operation(input: Tokens, loosest: Level) -> Parsed<Expr> {
    deeper(input, |start| {
        let (mut input, mut left) = prefixed(start, loosest)?;
        loop {
            let symbol = input.peek().text;
            let kind = if let Some(op) = BinaryOp::from_symbol(symbol).filter(|&op| levels(op).0 >= loosest) {
                let right;
                (input, right) = operation(input.advance(), levels(op).1)?;
                ExprKind::Binary(op, left.into(), right.into())
            } else if loosest <= Level::Compare && comparison(input).is_some() {
                let mut chain = Vec::new();
                while let Some((after, op)) = comparison(input) {
                    let right;
                    (input, right) = operation(after, Level::BitOr)?;
                    chain.push((op, right));
                }
                ExprKind::Compare(left.into(), chain)
            } else if symbol == "and" && loosest <= Level::And {
                let right;
                (input, right) = operation(input.advance(), Level::Not)?;
                ExprKind::And(left.into(), right.into())
            } else if symbol == "or" && loosest <= Level::Or {
                let right;
                (input, right) = operation(input.advance(), Level::And)?;
                ExprKind::Or(left.into(), right.into())
            } else {
                return Ok((input, left));
            };
            left = node(start, input, kind)?.1;
        }
    })
}

fn prefixed(start: Tokens, loosest: Level) -> Parsed<Expr> {
    if let Some(op) = UnaryOp::from_symbol(start.peek().text) {
        let (input, operand) = operation(start.advance(), Level::Sign)?;
        node(start, input, ExprKind::Unary(op, operand.into()))
    } else if start.at("not") && loosest <= Level::Not {
        let (input, operand) = operation(start.advance(), Level::Not)?;
        node(start, input, ExprKind::Not(operand.into()))
    } else {
        atom::postfixed(start)
    }
}

fn comparison(input: Tokens) -> Option<(Tokens, Comparison)> {
    let after = input.advance();
    Some(match (input.peek().text, input.second().text) {
        ("is", "not") => (after.advance(), Comparison::IsNot),
        ("not", "in") => (after.advance(), Comparison::NotIn),
        ("is", _) => (after, Comparison::Is),
        ("in", _) => (after, Comparison::In),
        (symbol, _) => (after, Comparison::Rich(CompareOp::from_symbol(symbol)?)),
    })
}

/// `item`, or `*operand`.
fn starred<'a>(start: Tokens<'a>, item: fn(Tokens<'a>) -> Parsed<'a, Expr>) -> Parsed<'a, Expr> {
    if !start.at("*") {
        return item(start);
    }
    let (input, inner) = item(start.advance())?;
    node(start, input, ExprKind::Starred(inner.into()))
}

pub(super) fn element(input: Tokens) -> Parsed<Expr> {
    starred(input, named)
}

/// An expression, or `name := expression`.
pub(super) fn named(start: Tokens) -> Parsed<Expr> {
    if start.second().text != ":=" {
        return expression(start);
    }
    let (input, token) = name(start)?;
    let (input, value) = deeper(input.advance(), expression)?;
    node(start, input, ExprKind::Named(variable(token.text, token.span)?.into(), value.into()))
}

/// Goes on from `first`, the start of a list of items with commas, which may end in one.
pub(super) fn more_items<'a, T>(
    input: Tokens<'a>,
    first: T,
    item: fn(Tokens<'a>) -> Parsed<'a, T>,
) -> Parsed<'a, Vec<T>> {
    more_items_while(input, first, item, Tokens::starts_expression)
}

/// The same for items that may start with other tokens than an expression does.
pub(super) fn more_items_while<'a, T>(
    mut input: Tokens<'a>,
    first: T,
    item: fn(Tokens<'a>) -> Parsed<'a, T>,
    starts_item: fn(&Tokens<'a>) -> bool,
) -> Parsed<'a, Vec<T>> {
    let mut items = vec![first];
    while input.at(",") {
        input = input.advance();
        if !starts_item(&input) {
            break;
        }
        let next;
        (input, next) = item(input)?;
        items.push(next);
    }
    Ok((input, items))
}

/// One item, or a tuple of them with no brackets.
pub(super) fn tuple_of<'a>(start: Tokens<'a>, item: fn(Tokens<'a>) -> Parsed<'a, Expr>) -> Parsed<'a, Expr> {
    let (input, first) = item(start)?;
    if !input.at(",") {
        return Ok((input, first));
    }
    let (input, items) = more_items(input, first, item)?;
    node(start, input, ExprKind::Tuple(items))
}

pub(super) fn expressions(input: Tokens) -> Parsed<Expr> {
    tuple_of(input, |input| starred(input, expression))
}

/// What may stand alone as a statement, or to the right of an assignment.
pub(super) fn right_side(input: Tokens) -> Parsed<Expr> {
    if input.at("yield") { yielded(input) } else { expressions(input) }
}

pub(super) fn yielded(start: Tokens) -> Parsed<Expr> {
    let after = start.advance();
    if after.at("from") {
        let (input, source) = deeper(after.advance(), expression)?;
        return node(start, input, ExprKind::YieldFrom(source.into()));
    }
    let (input, value) = match after.starts_expression() {
        true => deeper(after, expressions)?,
        false => (after, Expr::constant(Value::None, start.peek().span)),
    };
    node(start, input, ExprKind::Yield(value.into()))
}

/// A literal or a dotted name in a pattern, which ends before `|`.
pub(super) fn pattern_value(input: Tokens) -> Parsed<Expr> {
    operation(input, Level::Sum)
}

/// The target of a `for`, which ends before `in`.
pub(super) fn loop_target(input: Tokens) -> Parsed<Expr> {
    let (input, target) = tuple_of(input, |input| starred(input, |input| operation(input, Level::BitOr)))?;
    check_target(&target)?;
    Ok((input, target))
}

pub(super) fn check_target(target: &Expr) -> Result<()> {
    let what = match &target.kind {
        ExprKind::Name(_) | ExprKind::Index(..) | ExprKind::Attribute(_) => return Ok(()),
        ExprKind::Tuple(items) | ExprKind::List(items) => {
            if items.iter().filter(|item| matches!(item.kind, ExprKind::Starred(_))).count() > 1 {
                return Err(syntax_error(target.span, "multiple starred expressions in assignment"));
            }
            return items.iter().try_for_each(|item| match &item.kind {
                ExprKind::Starred(inner) => check_target(inner),
                _ => check_target(item),
            });
        }
        ExprKind::Call(_) => {
            let help = "index with square brackets, as in x[i] = value, or define a function with 'def'";
            return Err(syntax_error(target.span, "cannot assign to a function call").with_help(help));
        }
        ExprKind::Starred(_) => "a starred name outside a list or tuple",
        ExprKind::Constant(_) => "a literal",
        _ => "an expression",
    };
    Err(syntax_error(target.span, format!("cannot assign to {what}")))
}

fn lambda(start: Tokens) -> Parsed<Expr> {
    let (input, parameters) = parameters(start.advance(), ":")?;
    let (input, body) = preceded(require(":"), expression).parse(input)?;
    let body = vec![Stmt { span: body.span, kind: StmtKind::Return(Some(body)) }];
    let (name, scope, span) = ("<lambda>".into(), Scope::default(), input.since(start));
    node(start, input, ExprKind::Lambda(Box::new(FunctionDef { name, parameters, body, docstring: None, scope, span })))
}

/// The parameters of a `def` or a `lambda`, up to `closer`.
pub(super) fn parameters<'a>(mut input: Tokens<'a>, closer: &str) -> Parsed<'a, Parameters> {
    let mut parameters = Parameters::default();
    let mut seen = rustc_hash::FxHashSet::default();
    let mut keyword_only = false;
    let mut has_bare_star = false;
    while !input.at(closer) {
        let first = input.peek();
        let invalid = |message: &str| fail(syntax_error(first.span, message));
        let marker = if matches!(first.text, "*" | "**" | "/") { first.text } else { "" };
        if parameters.has_keywords {
            return invalid("no parameter may follow the '**' one");
        }
        if keyword_only && matches!(marker, "*" | "/") {
            return invalid("only keyword parameters may follow '*'");
        }
        if !marker.is_empty() {
            input = input.advance();
        }
        keyword_only |= marker.starts_with('*');
        has_bare_star |= marker == "*" && input.at(",");
        if marker == "/" {
            parameters.positional_only = parameters.positional;
        } else if marker != "*" || !input.at(",") {
            let (token, mut default);
            (input, token) = name(input)?;
            if !seen.insert(token.text) {
                return invalid(&format!("duplicate argument '{}' in function definition", token.text));
            }
            if closer == ")" {
                let annotation;
                (input, annotation) = opt(preceded(symbol(":"), element)).parse(input)?;
                parameters.annotations.extend(annotation.map(|written| (token.text.into(), written.span)));
            }
            default = None;
            if marker.is_empty() {
                (input, default) = opt(preceded(symbol("="), expression)).parse(input)?;
            }
            if !keyword_only && default.is_none() && parameters.list.last().is_some_and(|p| p.default.is_some()) {
                return invalid("non-default argument follows default argument");
            }
            parameters.list.push(Parameter { name: token.text.into(), default });
            parameters.positional += usize::from(!keyword_only);
            parameters.has_rest |= marker == "*";
            parameters.has_keywords |= marker == "**";
        }
        if !input.at(",") {
            break;
        }
        input = input.advance();
    }
    if has_bare_star && parameters.list.len() == parameters.positional + usize::from(parameters.has_keywords) {
        return fail(syntax_error(input.peek().span, "named arguments must follow bare *"));
    }
    Ok((input, parameters))
}
