//! Parses statements and blocks.
//! Invariant: a statement's first token picks its parser, so nothing is parsed twice.

use std::rc::Rc;

use nom::Parser;
use nom::combinator::opt;
use nom::multi::{many0, separated_list1};
use nom::sequence::preceded;

use super::ast::{
    Annotated, BinaryOp, Block, Expr, ExprKind, For, FunctionDef, Import, Imported, Name, Scope, Stmt, StmtKind, While,
};
use super::expr::{check_target, expression, expressions, loop_target, more_items, named, parameters, right_side};
use super::input::{Parsed, Tokens, fail, name, require, symbol};
use super::scanner::{Kind, Token};
use super::{advice, class, guarded, pattern, syntax_error};
use crate::{Error, ErrorKind, Value, limits};

/// Statements, up to the end of the input or of the block.
pub(super) fn program(mut input: Tokens) -> Parsed<Block> {
    let mut block = Vec::new();
    while !matches!(input.peek().kind, Kind::End | Kind::Dedent) {
        let start = input;
        let kind;
        (input, kind) = match input.peek().text {
            "if" => branches(input)?,
            "while" => while_loop(input)?,
            "for" => for_loop(input)?,
            "try" => guarded::try_statement(input)?,
            "with" => guarded::with_statement(input)?,
            "match" if pattern::starts_match(input) => pattern::match_statement(input)?,
            "def" => definition(input)?,
            "class" | "@" => class::decorated(input)?,
            _ => {
                (input, ()) = simple_line(input, &mut block)?;
                continue;
            }
        };
        block.push(Stmt { kind, span: input.since(start) });
    }
    Ok((input, block))
}

/// A colon, and the statements that it introduces.
pub(super) fn suite(input: Tokens) -> Parsed<Block> {
    let (input, colon) = require(":")(input)?;
    if input.peek().kind != Kind::Newline {
        let mut block = Vec::new();
        let (input, ()) = simple_line(input, &mut block)?;
        return Ok((input, block));
    }
    let next = input.second();
    if next.kind != Kind::Indent {
        let span = if next.text.is_empty() { colon } else { next.span };
        return fail(Error::new(ErrorKind::IndentationError, "expected an indented block").at(span));
    }
    let (input, block) = limits::with_stack(|| program(input.advance().advance()))?;
    Ok((input.advance(), block))
}

pub(super) fn else_suite(input: Tokens) -> Parsed<Block> {
    opt(preceded(symbol("else"), suite)).map(Option::unwrap_or_default).parse(input)
}

fn branches(input: Tokens) -> Parsed<StmtKind> {
    let more = many0(preceded(symbol("elif"), (named, suite)));
    let (input, (first, mut branches, otherwise)) = ((named, suite), more, else_suite).parse(input.advance())?;
    branches.insert(0, first);
    Ok((input, StmtKind::If { branches, otherwise }))
}

fn while_loop(input: Tokens) -> Parsed<StmtKind> {
    let (input, (test, body, otherwise)) = (named, suite, else_suite).parse(input.advance())?;
    Ok((input, StmtKind::While(While { test, body, otherwise }.into())))
}

fn for_loop(input: Tokens) -> Parsed<StmtKind> {
    let (input, (target, _, iterable, body, otherwise)) =
        (loop_target, require("in"), expressions, suite, else_suite).parse(input.advance())?;
    Ok((input, StmtKind::For(For { target, iterable, body, otherwise }.into())))
}

fn definition(input: Tokens) -> Parsed<StmtKind> {
    function.map(|function| StmtKind::Def { name: Name::unresolved(&function.name), function }).parse(input)
}

pub(super) fn function(start: Tokens) -> Parsed<Box<FunctionDef>> {
    let result_annotation = opt(preceded(symbol("->"), expression));
    let (input, (token, _, _, mut parameters, _, result, body)) =
        (name, type_parameters, require("("), |i| parameters(i, ")"), require(")"), result_annotation, suite)
            .parse(start.advance())?;
    parameters.annotations.extend(result.map(|written| ("return".into(), written.span)));
    let (name, docstring, span) = (token.text.into(), docstring(&body), input.since(start));
    Ok((input, Box::new(FunctionDef { name, parameters, body, docstring, scope: Scope::default(), span })))
}

/// Passes over the `[T]` of a generic function or class, which only annotations use. Says whether there was one.
pub(super) fn type_parameters(input: Tokens) -> Parsed<bool> {
    let parameter = (opt(symbol("*")), opt(symbol("**")), name, opt((symbol(":"), expression)));
    opt((symbol("["), separated_list1(symbol(","), parameter), require("]"))).map(|found| found.is_some()).parse(input)
}

pub(super) fn docstring(body: &Block) -> Option<Rc<str>> {
    match body.first().map(|stmt| &stmt.kind) {
        Some(StmtKind::Expr(Expr { kind: ExprKind::Constant(Value::Str(text)), .. })) => Some(text.clone().into()),
        _ => None,
    }
}

/// Adds the statements of one line, parted by `;`.
fn simple_line<'a>(mut input: Tokens<'a>, block: &mut Block) -> Parsed<'a, ()> {
    let first = input.peek();
    let explained = |fault| advice::foreign_statement(first).map_or(fault, Into::into);
    loop {
        let start = input;
        let kind;
        (input, kind) = simple(input)?;
        block.push(Stmt { kind, span: input.since(start) });
        let semicolon;
        (input, semicolon) = opt(symbol(";")).parse(input)?;
        if input.peek().kind == Kind::Newline {
            // As in a notebook, a last `;` keeps the value from being echoed.
            block.extend(semicolon.map(|span| Stmt { kind: StmtKind::Pass, span }));
            return Ok((input.advance(), ()));
        }
        if semicolon.is_none() {
            let fault = advice::expected("the end of the line", input.peek()).into();
            return Err(if input.since(start) == first.span { explained(fault) } else { fault });
        }
    }
}

fn simple(input: Tokens) -> Parsed<StmtKind> {
    let (token, after) = (input.peek(), input.advance());
    let names = |input| separated_list1(symbol(","), name.map(|token| Rc::from(token.text))).parse(input);
    match token.text {
        _ if token.kind == Kind::Command => Ok((after, StmtKind::Command(super::command::parse(token).into()))),
        "pass" => Ok((after, StmtKind::Pass)),
        "break" => Ok((after, StmtKind::Break)),
        "continue" => Ok((after, StmtKind::Continue)),
        "return" if !after.starts_expression() => Ok((after, StmtKind::Return(None))),
        "return" => expressions.map(|value| StmtKind::Return(Some(value))).parse(after),
        "global" => names.map(StmtKind::Global).parse(after),
        "nonlocal" => names.map(StmtKind::Nonlocal).parse(after),
        "raise" if !after.starts_expression() => Ok((after, StmtKind::Raise(None, None))),
        "raise" => (expression, opt(preceded(symbol("from"), expression)))
            .map(|(exception, cause)| StmtKind::Raise(Some(exception), cause))
            .parse(after),
        "assert" => (expression, opt(preceded(symbol(","), expression)))
            .map(|(test, message)| StmtKind::Assert { test, message })
            .parse(after),
        "del" => {
            let (input, first) = expression(after)?;
            let (input, targets) = more_items(input, first, expression)?;
            targets.iter().try_for_each(check_target)?;
            Ok((input, StmtKind::Delete(targets)))
        }
        "import" => separated_list1(symbol(","), module_import).map(StmtKind::Import).parse(after),
        "from" => member_imports(after),
        _ => assignment(input),
    }
}

fn assignment(start: Tokens) -> Parsed<StmtKind> {
    let (input, first) = right_side(start)?;
    let is_single = matches!(first.kind, ExprKind::Name(_) | ExprKind::Index(..) | ExprKind::Attribute(_));
    if let Some(op) = input.peek().text.strip_suffix('=').and_then(BinaryOp::from_symbol) {
        check_target(&first)?;
        if !is_single {
            return fail(syntax_error(first.span, "an augmented assignment has one target"));
        }
        let (input, value) = right_side(input.advance())?;
        return Ok((input, StmtKind::AugAssign { target: first, op, value }));
    }
    let (input, annotation) = if is_single { opt((symbol(":"), expression)).parse(input)? } else { (input, None) };
    let (input, mut targets) = many0(preceded(symbol("="), right_side)).parse(input)?;
    let annotated = match (&first.kind, annotation) {
        (ExprKind::Name(name), Some((_, annotation))) => Some((name.text.clone(), annotation)),
        (_, Some(_)) if targets.is_empty() => return Ok((input, StmtKind::Pass)),
        (_, None) if targets.is_empty() => return Ok((input, StmtKind::Expr(first))),
        _ => None,
    };
    let value = targets.pop();
    targets.insert(0, first);
    targets.iter().try_for_each(check_target)?;
    let assignment = value.map(|value| StmtKind::Assign { targets, value });
    let Some((name, annotation)) = annotated else { return Ok((input, assignment.unwrap_or(StmtKind::Pass))) };
    let assignment = assignment.map(|kind| kind.at(input.since(start)));
    Ok((input, StmtKind::Annotated(Annotated { name, annotation, assignment }.into())))
}

/// A module's name in `from ... import`, which may start with dots.
fn relative_name(mut input: Tokens) -> Parsed<Rc<str>> {
    let mut dots = String::new();
    while input.at(".") || input.at("...") {
        dots += input.peek().text;
        input = input.advance();
    }
    if input.at("import") && !dots.is_empty() {
        return Ok((input, dots.into()));
    }
    dotted_name.map(|name| format!("{dots}{name}").into()).parse(input)
}

fn dotted_name(input: Tokens) -> Parsed<Rc<str>> {
    separated_list1(symbol("."), name.map(|token| token.text)).map(|parts| parts.join(".").into()).parse(input)
}

fn renaming(input: Tokens) -> Parsed<Option<Name>> {
    opt(preceded(symbol("as"), name.map(|token| Name::unresolved(token.text)))).parse(input)
}

fn module_import(input: Tokens) -> Parsed<Import> {
    let root = input.peek().text;
    let (input, (module, renamed)) = (dotted_name, renaming).parse(input)?;
    let (what, name) =
        renamed.map_or_else(|| (Imported::Root, Name::unresolved(root)), |name| (Imported::Module, name));
    Ok((input, Import { module, what, name }))
}

fn member_imports(input: Tokens) -> Parsed<StmtKind> {
    fn member(input: Tokens<'_>) -> Parsed<'_, (&Token<'_>, Option<Name>)> {
        (name, renaming).parse(input)
    }
    let (input, (module, _, bracket)) = (relative_name, require("import"), opt(symbol("("))).parse(input)?;
    if input.at("*") && bracket.is_none() {
        return Ok((input.advance(), StmtKind::ImportAll(module)));
    }
    let (input, first) = member(input)?;
    let (input, members) = more_items(input, first, member)?;
    let imports = members.into_iter().map(|(token, renamed)| Import {
        module: module.clone(),
        what: Imported::Member(token.text.into()),
        name: renamed.unwrap_or_else(|| Name::unresolved(token.text)),
    });
    let input = if bracket.is_some() { require(")")(input)?.0 } else { input };
    Ok((input, StmtKind::Import(imports.collect())))
}
