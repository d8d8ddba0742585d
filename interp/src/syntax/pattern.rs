//! Parses `match`, into an `if` whose tests take the subject apart.
//!
//! ```text
//! match p:                  if (<0> := p, ) and (<1> := __match_sequence__(<0>, 2, None)) is not None
//!     case (0, y): ...             and (<2> := <1>[0], ) and <2> == 0 and (<3> := <1>[1], ) and (y := <3>, ): ...
//! ```
//!
//! Invariant: a case binds its names only once its whole pattern has matched, and the hidden variables are emptied
//! before any block runs.

use std::rc::Rc;

use nom::Parser;
use nom::combinator::opt;
use nom::multi::{many0, separated_list1};
use nom::sequence::{preceded, terminated};

use super::ast::{Attribute, Call, CompareOp, Comparison, Expr, ExprKind, StmtKind};
use super::class::variable;
use super::expr::{element, more_items, named, node, pattern_value, tuple_of};
use super::input::{Parsed, Tokens, deeper, fail, name, require, symbol};
use super::scanner::Kind;
use super::stmt::suite;
use super::{advice, syntax_error};
use crate::{Error, ErrorKind, Result, Span, Value, limits};

struct Pattern {
    kind: PatternKind,
    span: Span,
}

enum PatternKind {
    Wildcard,
    Value(Expr),
    /// `pattern as name`; a name alone has a wildcard.
    Capture(Box<Pattern>, Rc<str>),
    /// `*name`, in a sequence.
    Rest(Box<Pattern>),
    Either(Vec<Pattern>),
    Sequence(Vec<Pattern>),
    /// A missing key is `**name`.
    Mapping(Vec<(Option<Expr>, Pattern)>),
    Class(Expr, Vec<(Option<Rc<str>>, Pattern)>),
}

/// `match` is a keyword only on a line that ends in a colon.
pub(super) fn starts_match(input: Tokens) -> bool {
    input.line().last().is_some_and(|last| last.text == ":")
}

pub(super) fn match_statement(start: Tokens) -> Parsed<StmtKind> {
    let (input, (subject, colon)) = (|input| tuple_of(input, element), require(":")).parse(start.advance())?;
    if input.second().kind != Kind::Indent {
        return fail(Error::new(ErrorKind::IndentationError, "expected an indented block").at(colon));
    }
    let (mut input, mut branches, mut hidden_count) = (input.advance().advance(), Vec::new(), 1);
    let mut first = Some(always(bind(hidden(0, subject.span)?, subject)?)?);
    let mut is_exhausted = false;
    while input.peek().kind != Kind::Dedent {
        let guard = opt(preceded(symbol("if"), named));
        let (rest, (keyword, pattern, guard, body)) = (require("case"), open_sequence, guard, suite).parse(input)?;
        if std::mem::replace(&mut is_exhausted, guard.is_none() && pattern.matches_all()) {
            return fail(
                syntax_error(keyword, "an earlier case matches everything, so this one is never reached")
                    .with_help("a plain name in a pattern is assigned; to compare, write 'case x if x == name'"),
            );
        }
        let mut case = Case { hidden_count: 1, captures: Vec::new() };
        let (span, mut tests) = (pattern.span, Vec::from_iter(first.take()));
        case.add_tests(pattern, 0, &mut tests)?;
        for (name, held) in case.captures {
            tests.push(always(bind(variable(&name, span)?, hidden(held, span)?)?)?);
        }
        hidden_count = hidden_count.max(case.hidden_count);
        branches.push((all_of(tests.into_iter().chain(guard), span)?, body, case.hidden_count));
        input = rest;
    }
    let emptying = |count: u32| {
        let targets = (0..count).map(|number| hidden(number, colon)).collect::<Result<_>>()?;
        Ok::<_, Error>(StmtKind::Assign { targets, value: Expr::constant(Value::None, colon) }.at(colon))
    };
    let mut used = 1;
    let branches = branches.into_iter().map(|(test, mut body, count)| {
        used = used.max(count);
        body.insert(0, emptying(used.min(MOST_EMPTIED))?);
        Ok((test, body))
    });
    let branches = branches.collect::<Result<_>>()?;
    Ok((input.advance(), StmtKind::If { branches, otherwise: vec![emptying(hidden_count)?] }))
}

/// Keeps the code of many cases after a vast one short. The other variables go with the frame.
const MOST_EMPTIED: u32 = 64;

/// A pattern, or several with commas and no brackets.
fn open_sequence(start: Tokens) -> Parsed<Pattern> {
    let (input, first) = sequence_item(start)?;
    if !input.at(",") && !matches!(first.kind, PatternKind::Rest(_)) {
        return Ok((input, first));
    }
    let (input, items) = more_items(input, first, sequence_item)?;
    Ok((input, Pattern { kind: PatternKind::Sequence(items), span: input.since(start) }))
}

fn sequence_item(start: Tokens) -> Parsed<Pattern> {
    if !start.at("*") {
        return pattern(start);
    }
    let (input, inner) = capture(start.advance())?;
    Ok((input, Pattern { kind: PatternKind::Rest(inner.into()), span: input.since(start) }))
}

fn pattern(start: Tokens) -> Parsed<Pattern> {
    let (input, mut choices) = deeper(start, separated_list1(symbol("|"), closed))?;
    let span = input.since(start);
    let whole =
        if choices.len() == 1 { choices.remove(0) } else { Pattern { kind: PatternKind::Either(choices), span } };
    let (input, renamed) = opt(preceded(symbol("as"), name)).parse(input)?;
    Ok((input, renamed.into_iter().fold(whole, |inner, token| inner.captured_as(token.text))))
}

fn capture(input: Tokens) -> Parsed<Pattern> {
    let (input, token) = name(input)?;
    let anything = Pattern { kind: PatternKind::Wildcard, span: token.span };
    Ok((input, if token.text == "_" { anything } else { anything.captured_as(token.text) }))
}

fn closed(start: Tokens) -> Parsed<Pattern> {
    let (token, inner) = (start.peek(), start.advance());
    let (input, kind) = match token.text {
        "(" if !inner.at(")") => return terminated(open_sequence, require(")")).parse(inner),
        "(" => (inner.advance(), PatternKind::Sequence(Vec::new())),
        "[" => listed(inner, sequence_item, "]").map(|(input, items)| (input, PatternKind::Sequence(items)))?,
        "{" => listed(inner, mapping_item, "}").map(|(input, items)| (input, PatternKind::Mapping(items)))?,
        _ if token.kind == Kind::Name && !inner.at(".") && !inner.at("(") => return capture(start),
        _ => match value(start)? {
            (input, class) if input.at("(") && token.kind == Kind::Name => listed(input.advance(), class_item, ")")
                .map(|(input, items)| (input, PatternKind::Class(class, items)))?,
            (input, value) => (input, PatternKind::Value(value)),
        },
    };
    Ok((input, Pattern { kind, span: input.since(start) }))
}

/// A literal, or a dotted name.
fn value(start: Tokens) -> Parsed<Expr> {
    if start.peek().kind != Kind::Name {
        let (input, literal) = pattern_value(start)?;
        return if literal.is_literal() {
            Ok((input, literal))
        } else {
            fail(advice::expected("a pattern", start.peek()))
        };
    }
    let (input, (first, rest)) = (name, many0(preceded(symbol("."), name))).parse(start)?;
    rest.into_iter().try_fold((input, variable(first.text, first.span)?), |(_, object), token| {
        node(start, input, ExprKind::Attribute(Attribute { object, name: token.text.into() }.into()))
    })
}

fn listed<'a, T>(input: Tokens<'a>, item: fn(Tokens<'a>) -> Parsed<'a, T>, closer: &'static str) -> Parsed<'a, Vec<T>> {
    if input.at(closer) {
        return Ok((input.advance(), Vec::new()));
    }
    let (input, first) = item(input)?;
    let (input, items) = more_items(input, first, item)?;
    Ok((require(closer)(input)?.0, items))
}

fn mapping_item(input: Tokens) -> Parsed<(Option<Expr>, Pattern)> {
    if input.at("**") {
        return capture.map(|rest| (None, rest)).parse(input.advance());
    }
    (value, require(":"), pattern).map(|(key, _, inner)| (Some(key), inner)).parse(input)
}

fn class_item(input: Tokens) -> Parsed<(Option<Rc<str>>, Pattern)> {
    if input.second().text != "=" {
        return pattern.map(|inner| (None, inner)).parse(input);
    }
    (name, require("="), pattern).map(|(token, _, inner)| (Some(token.text.into()), inner)).parse(input)
}

impl Pattern {
    fn captured_as(self, name: &str) -> Pattern {
        Pattern { span: self.span, kind: PatternKind::Capture(self.into(), name.into()) }
    }

    fn matches_all(&self) -> bool {
        match &self.kind {
            PatternKind::Wildcard => true,
            PatternKind::Capture(inner, _) => inner.matches_all(),
            PatternKind::Either(choices) => choices.iter().any(Pattern::matches_all),
            _ => false,
        }
    }
}

/// Turns the pattern of one case into tests.
struct Case {
    hidden_count: u32,
    /// Each name that it binds, and the hidden variable with its value.
    captures: Vec<(Rc<str>, u32)>,
}

impl Case {
    fn new_hidden(&mut self) -> u32 {
        self.hidden_count += 1;
        self.hidden_count - 1
    }

    /// `subject` is the number of a hidden variable.
    fn add_tests(&mut self, Pattern { kind, span }: Pattern, subject: u32, tests: &mut Vec<Expr>) -> Result<()> {
        let constant = |value: Value| Expr::constant(value, span);
        let (splitter, arguments, parts) = match kind {
            PatternKind::Wildcard => return Ok(()),
            PatternKind::Value(value) => {
                let is_singleton = matches!(value.as_constant(), Some(Value::None | Value::Bool(_)));
                let op = if is_singleton { Comparison::Is } else { Comparison::Rich(CompareOp::Eq) };
                tests.push(compare(hidden(subject, span)?, op, value)?);
                return Ok(());
            }
            PatternKind::Capture(inner, name) => {
                self.captures.push((name, subject));
                return self.add_tests(*inner, subject, tests);
            }
            PatternKind::Rest(inner) => return self.add_tests(*inner, subject, tests),
            PatternKind::Either(choices) => return self.either(choices, subject, span).map(|test| tests.push(test)),
            PatternKind::Sequence(items) => {
                let mut stars = (0..items.len()).filter(|&at| matches!(items[at].kind, PatternKind::Rest(_)));
                let (star, None) = (stars.next(), stars.next()) else {
                    return Err(syntax_error(span, "multiple starred names in sequence pattern"));
                };
                ("__match_sequence__", [constant(items.len().into()), constant(star.into())], items)
            }
            PatternKind::Mapping(items) => {
                let (keys, parts): (Vec<_>, Vec<_>) = items.into_iter().unzip();
                if keys.iter().rev().skip(1).any(Option::is_none) {
                    return Err(syntax_error(span, "'**' must come last in a pattern"));
                }
                let has_rest = constant(keys.last().is_some_and(Option::is_none).into());
                let keys = Expr::new(ExprKind::Tuple(keys.into_iter().flatten().collect()), span)?;
                ("__match_mapping__", [keys, has_rest], parts)
            }
            PatternKind::Class(class, items) => {
                let (names, parts): (Vec<_>, Vec<_>) = items.into_iter().unzip();
                if !names.is_sorted_by_key(Option::is_some) {
                    return Err(syntax_error(span, "positional patterns follow keyword patterns"));
                }
                ("__match_class__", [class, constant(Value::tuple(names.into_iter().map(Value::from)))], parts)
            }
        };
        let (callee, split) = (variable(splitter, span)?, self.new_hidden());
        let positional = [hidden(subject, span)?].into_iter().chain(arguments).collect();
        let call = Expr::new(ExprKind::Call(Call { callee, positional, keywords: Vec::new() }.into()), span)?;
        tests.push(compare(bind(hidden(split, span)?, call)?, Comparison::IsNot, constant(Value::None))?);
        for (position, part) in parts.into_iter().enumerate() {
            let own = self.new_hidden();
            let item = Expr::new(ExprKind::Index(hidden(split, span)?.into(), constant(position.into()).into()), span)?;
            tests.push(always(bind(hidden(own, span)?, item)?)?);
            limits::with_stack(|| self.add_tests(part, own, tests))?;
        }
        Ok(())
    }

    /// Each choice leaves the values of its names in the same hidden variables.
    fn either(&mut self, choices: Vec<Pattern>, subject: u32, span: Span) -> Result<Expr> {
        let (before, mut shared, mut whole) = (self.captures.len(), Vec::new(), None);
        for choice in choices {
            let mut tests = Vec::new();
            self.add_tests(choice, subject, &mut tests)?;
            let mut own = self.captures.split_off(before);
            own.sort();
            if whole.is_none() {
                shared = own.iter().map(|(name, _)| (name.clone(), self.new_hidden())).collect();
            }
            if !own.iter().map(|(name, _)| name).eq(shared.iter().map(|(name, _)| name)) {
                return Err(syntax_error(span, "alternative patterns bind different names"));
            }
            for ((_, from), (_, to)) in own.iter().zip(&shared) {
                tests.push(always(bind(hidden(*to, span)?, hidden(*from, span)?)?)?);
            }
            let next = all_of(tests, span)?;
            whole = Some(match whole {
                Some(earlier) => Expr::new(ExprKind::Or(Box::new(earlier), next.into()), span)?,
                None => next,
            });
        }
        self.captures.extend(shared);
        all_of(whole, span)
    }
}

fn hidden(number: u32, span: Span) -> Result<Expr> {
    variable(&format!("<{number}>"), span)
}

fn bind(target: Expr, value: Expr) -> Result<Expr> {
    let span = value.span;
    Expr::new(ExprKind::Named(target.into(), value.into()), span)
}

/// A test that evaluates `effect`, and holds.
fn always(effect: Expr) -> Result<Expr> {
    let span = effect.span;
    Expr::new(ExprKind::Tuple(vec![effect]), span)
}

fn compare(left: Expr, op: Comparison, right: Expr) -> Result<Expr> {
    let span = right.span;
    Expr::new(ExprKind::Compare(left.into(), vec![(op, right)]), span)
}

fn all_of(tests: impl IntoIterator<Item = Expr>, span: Span) -> Result<Expr> {
    let both = |earlier: Expr, next: Expr| Expr::new(ExprKind::And(earlier.into(), next.into()), span);
    tests.into_iter().try_fold(Expr::constant(Value::Bool(true), span), both)
}
