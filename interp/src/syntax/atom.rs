//! Parses names, brackets and comprehensions, and the calls, indices and attributes that follow them.
//! Invariant: a parser here that has seen its opening bracket consumes the closing one or fails.

use nom::Parser;
use nom::multi::{many0, many1};
use nom::sequence::{preceded, terminated};

use super::ast::{Attribute, Call, Clause, Comprehension, Expr, ExprKind, Generator, Name, Scope, Slot};
use super::expr::{disjunction, element, expression, loop_target, more_items, more_items_while, node, yielded};
use super::input::{Parsed, Tokens, fail, name, require, symbol};
use super::scanner::Kind;
use super::{advice, literal, syntax_error};
use crate::Value;

impl Name {
    /// A name whose slot `resolve` has yet to fill in.
    pub(super) fn unresolved(text: &str) -> Name {
        Name { text: text.into(), slot: Slot::Global(u32::MAX) }
    }
}

pub(super) fn postfixed(start: Tokens) -> Parsed<Expr> {
    let (mut input, mut object) = atom(start)?;
    loop {
        let kind;
        (input, kind) = match input.peek().text {
            "(" => arguments(input.advance(), object).map(|(input, call)| (input, ExprKind::Call(call.into())))?,
            "[" => {
                let (input, index) = terminated(subscripts, require("]")).parse(input.advance())?;
                (input, ExprKind::Index(object.into(), index.into()))
            }
            "." => {
                let (input, token) = name(input.advance())?;
                let attribute = Attribute { object, name: token.text.into() };
                (input, ExprKind::Attribute(attribute.into()))
            }
            _ => return Ok((input, object)),
        };
        object = node(start, input, kind)?.1;
    }
}

fn atom(start: Tokens) -> Parsed<Expr> {
    let token = start.peek();
    let value = match (token.kind, token.text) {
        (Kind::Name, text) => return node(start, start.advance(), ExprKind::Name(Name::unresolved(text))),
        (Kind::String, _) => return literal::strings(start),
        (Kind::Number, _) => literal::number(token)?,
        (_, "(") => return parenthesised(start),
        (_, "[") => return list(start),
        (_, "{") => return dict(start),
        (_, "None") => Value::None,
        (_, "True") => Value::Bool(true),
        (_, "False") => Value::Bool(false),
        (_, "...") => Value::Ellipsis,
        _ => return fail(advice::expected("an expression", token)),
    };
    Ok((start.advance(), Expr::constant(value, token.span)))
}

fn parenthesised(start: Tokens) -> Parsed<Expr> {
    if start.second().text == ")" {
        return node(start, start.advance().advance(), ExprKind::Tuple(Vec::new()));
    }
    if start.second().text == "yield" {
        return terminated(yielded, require(")")).parse(start.advance());
    }
    let (input, first) = element(start.advance())?;
    let (input, kind) = match input.peek().text {
        "for" => generator(input, first)?,
        "," => more_items(input, first, element).map(|(input, items)| (input, ExprKind::Tuple(items)))?,
        _ => return Ok((require(")")(input)?.0, first)),
    };
    node(start, require(")")(input)?.0, kind)
}

fn list(start: Tokens) -> Parsed<Expr> {
    if start.second().text == "]" {
        return node(start, start.advance().advance(), ExprKind::List(Vec::new()));
    }
    let (input, first) = element(start.advance())?;
    let (input, kind) = if input.at("for") {
        comprehension(input, None, first, false)?
    } else {
        more_items(input, first, element).map(|(input, items)| (input, ExprKind::List(items)))?
    };
    node(start, require("]")(input)?.0, kind)
}

fn dict(start: Tokens) -> Parsed<Expr> {
    if start.second().text == "}" {
        return node(start, start.advance().advance(), ExprKind::Dict(Vec::new()));
    }
    let (input, first) = match start.second().text {
        "**" => dict_item(start.advance())?,
        _ => match element(start.advance())? {
            (input, key) if input.at(":") => {
                expression(input.advance()).map(|(input, value)| (input, (Some(key), value)))?
            }
            (input, first) => return set(start, input, first),
        },
    };
    let (input, kind) = match first {
        (Some(key), value) if input.at("for") => comprehension(input, Some(key), value, false)?,
        first => more_items(input, first, dict_item).map(|(input, items)| (input, ExprKind::Dict(items)))?,
    };
    node(start, require("}")(input)?.0, kind)
}

/// The rest of a set, after its first item.
fn set<'a>(start: Tokens<'a>, input: Tokens<'a>, first: Expr) -> Parsed<'a, Expr> {
    let (input, kind) = if input.at("for") {
        comprehension(input, None, first, true)?
    } else {
        more_items(input, first, element).map(|(input, items)| (input, ExprKind::Set(items)))?
    };
    node(start, require("}")(input)?.0, kind)
}

fn dict_item(input: Tokens) -> Parsed<(Option<Expr>, Expr)> {
    if input.at("**") {
        return expression.map(|value| (None, value)).parse(input.advance());
    }
    let (input, key) = element(input)?;
    let (input, value) = preceded(require(":"), expression).parse(input)?;
    Ok((input, (Some(key), value)))
}

fn clauses(input: Tokens) -> Parsed<Vec<Clause>> {
    let clause = (symbol("for"), loop_target, require("in"), disjunction, many0(preceded(symbol("if"), disjunction)));
    many1(clause.map(|(_, target, _, iterable, conditions)| Clause { target, iterable, conditions })).parse(input)
}

fn comprehension(input: Tokens, key: Option<Expr>, element: Expr, is_set: bool) -> Parsed<ExprKind> {
    let (input, clauses) = clauses(input)?;
    Ok((input, ExprKind::Comprehension(Comprehension { key, is_set, element, clauses, slots: 0..0 }.into())))
}

fn generator(input: Tokens, element: Expr) -> Parsed<ExprKind> {
    let (input, clauses) = clauses(input)?;
    Ok((input, ExprKind::Generator(Box::new(Generator { element, clauses, scope: Scope::default() }))))
}

/// All that stands between square brackets. A comma or a star makes it a tuple.
fn subscripts(start: Tokens) -> Parsed<Expr> {
    let (input, first) = subscript(start)?;
    if !input.at(",") && !start.at("*") {
        return Ok((input, first));
    }
    let (input, items) = more_items_while(input, first, subscript, |next| next.starts_expression() || next.at(":"))?;
    node(start, input, ExprKind::Tuple(items))
}

fn subscript(start: Tokens) -> Parsed<Expr> {
    fn part(input: Tokens) -> Parsed<Expr> {
        if matches!(input.peek().text, ":" | "," | "]") {
            return Ok((input, Expr::constant(Value::None, input.peek().span)));
        }
        element(input)
    }
    let (input, first) = if start.at(":") { part(start)? } else { element(start)? };
    if !input.at(":") {
        return Ok((input, first));
    }
    let (input, stop) = part(input.advance())?;
    let (input, step) =
        if input.at(":") { part(input.advance())? } else { (input, Expr::constant(Value::None, stop.span)) };
    node(start, input, ExprKind::Slice(Box::new([first, stop, step])))
}

/// The rest of a call, after its opening bracket.
pub(super) fn arguments(mut input: Tokens, callee: Expr) -> Parsed<Call> {
    let mut call = Call { callee, positional: Vec::new(), keywords: Vec::new() };
    let mut seen = rustc_hash::FxHashSet::default();
    while !input.at(")") {
        let (start, first) = (input, input.peek());
        let mut value;
        if first.text == "**" {
            (input, value) = expression(input.advance())?;
            call.keywords.push((None, value));
        } else if input.second().text == "=" && matches!(first.kind, Kind::Name | Kind::Keyword) {
            (input, (_, _, value)) = (name, require("="), expression).parse(input)?;
            if !seen.insert(first.text) {
                return fail(syntax_error(first.span, format!("keyword argument repeated: {}", first.text)));
            }
            call.keywords.push((Some(first.text.into()), value));
        } else {
            (input, value) = element(input)?;
            if input.at("for") {
                let (after, kind) = generator(input, value)?;
                (input, value) = node(start, after, kind)?;
                if !call.positional.is_empty() || !input.at(")") {
                    return fail(syntax_error(
                        value.span,
                        "a generator expression must be in brackets of its own here",
                    ));
                }
            }
            if call.keywords.len() > if first.text == "*" { seen.len() } else { 0 } {
                return fail(syntax_error(value.span, "positional argument follows keyword argument"));
            }
            call.positional.push(value);
        }
        if !input.at(",") {
            break;
        }
        input = input.advance();
    }
    Ok((require(")")(input)?.0, call))
}
