//! Builds expressions, and visits the children of expressions and statements.
//! Invariant: every expression is made by `Expr::new`, which folds constants and bounds the tree's height.

use super::ast::{BinaryOp, Block, Clause, Expr, ExprKind, FormatPart, Parameters, Stmt, StmtKind};
use super::input::too_deep;
use crate::number;
use crate::{Result, Span, Value, limits};

/// Arithmetic on longer integers is not folded, nor is a power or a shift by more than this.
const FOLDED_BITS: u64 = 1024;

impl Stmt {
    /// The blocks directly inside it that run in the same frame.
    pub fn inner_blocks(&self) -> Vec<&Block> {
        match &self.kind {
            StmtKind::If { branches, otherwise } => branches.iter().map(|(_, body)| body).chain([otherwise]).collect(),
            StmtKind::While(each) => vec![&each.body, &each.otherwise],
            StmtKind::For(each) => vec![&each.body, &each.otherwise],
            StmtKind::Try(guarded) => {
                let handlers = guarded.handlers.iter().map(|(_, body)| body);
                [&guarded.body].into_iter().chain(handlers).chain([&guarded.otherwise, &guarded.finally]).collect()
            }
            StmtKind::With(with) => vec![&with.body],
            _ => Vec::new(),
        }
    }

    /// The expressions directly inside it that run in the same frame.
    pub fn exprs(&self) -> Vec<&Expr> {
        match &self.kind {
            StmtKind::Expr(only) | StmtKind::Return(Some(only)) => vec![only],
            StmtKind::Assign { targets, value } => targets.iter().chain([value]).collect(),
            StmtKind::Annotated(annotated) => annotated.assignment.iter().flat_map(Stmt::exprs).collect(),
            StmtKind::AugAssign { target, value, .. } => vec![target, value],
            StmtKind::If { branches, .. } => branches.iter().map(|(test, _)| test).collect(),
            StmtKind::While(each) => vec![&each.test],
            StmtKind::For(each) => vec![&each.iterable],
            StmtKind::Try(guarded) => guarded.handlers.iter().filter_map(|(classes, _)| classes.as_ref()).collect(),
            StmtKind::With(with) => vec![&with.manager],
            StmtKind::Def { function, .. } => function.parameters.defaults().collect(),
            StmtKind::Assert { test, message } => [test].into_iter().chain(message).collect(),
            StmtKind::Raise(exception, cause) => exception.iter().chain(cause).collect(),
            _ => Vec::new(),
        }
    }
}

impl StmtKind {
    pub(super) fn at(self, span: Span) -> Stmt {
        Stmt { kind: self, span }
    }

    pub(super) fn assignment(target: Expr, value: Expr) -> StmtKind {
        StmtKind::Assign { targets: vec![target], value }
    }

    pub(super) fn block(statements: Block) -> StmtKind {
        StmtKind::If { branches: Vec::new(), otherwise: statements }
    }
}

impl Parameters {
    pub fn defaults(&self) -> impl Iterator<Item = &Expr> {
        self.list.iter().filter_map(|parameter| parameter.default.as_ref())
    }
}

impl Expr {
    pub(super) fn new(kind: ExprKind, span: Span) -> Result<Expr> {
        let mut expr = Expr { kind: folded(&kind).map_or(kind, ExprKind::Constant), span, height: 0 };
        let mut tallest = 0;
        expr.for_each_child(&mut |child| tallest = tallest.max(child.height));
        expr.height = tallest + 1;
        if expr.height as usize > limits::EXPRESSION_DEPTH { Err(too_deep(span)) } else { Ok(expr) }
    }

    pub(super) fn constant(value: Value, span: Span) -> Expr {
        Expr { kind: ExprKind::Constant(value), span, height: 1 }
    }

    pub fn as_constant(&self) -> Option<&Value> {
        if let ExprKind::Constant(value) = &self.kind { Some(value) } else { None }
    }

    /// Visits each expression directly inside this one, those of a lambda or a generator too.
    pub fn for_each_child<'a>(&'a self, visit: &mut dyn FnMut(&'a Expr)) {
        match &self.kind {
            ExprKind::Constant(_) | ExprKind::Name(_) | ExprKind::Caught => {}
            ExprKind::Format(parts) => visit_fields(parts, visit),
            ExprKind::Tuple(items) | ExprKind::List(items) | ExprKind::Set(items) => items.iter().for_each(visit),
            ExprKind::Dict(items) => items.iter().flat_map(|(key, value)| key.iter().chain([value])).for_each(visit),
            ExprKind::Starred(inner)
            | ExprKind::Unary(_, inner)
            | ExprKind::Not(inner)
            | ExprKind::Yield(inner)
            | ExprKind::YieldFrom(inner) => visit(inner),
            ExprKind::Slice(parts) => parts.iter().for_each(visit),
            ExprKind::Binary(_, a, b)
            | ExprKind::And(a, b)
            | ExprKind::Or(a, b)
            | ExprKind::Index(a, b)
            | ExprKind::Named(a, b) => {
                visit(a);
                visit(b);
            }
            ExprKind::Compare(first, rest) => {
                visit(first);
                rest.iter().for_each(|(_, next)| visit(next));
            }
            ExprKind::Conditional { test, then, otherwise } => {
                [test, then, otherwise].into_iter().for_each(|e| visit(e))
            }
            ExprKind::Attribute(attribute) => visit(&attribute.object),
            ExprKind::Call(call) => {
                visit(&call.callee);
                call.positional.iter().chain(call.keywords.iter().map(|(_, value)| value)).for_each(visit);
            }
            ExprKind::Lambda(def) => {
                def.parameters.defaults().for_each(&mut *visit);
                if let Some(StmtKind::Return(Some(body))) = def.body.first().map(|stmt| &stmt.kind) {
                    visit(body);
                }
            }
            ExprKind::Comprehension(inner) => {
                clause_parts(&inner.clauses).chain(&inner.key).chain([&inner.element]).for_each(visit);
            }
            ExprKind::Generator(inner) => clause_parts(&inner.clauses).chain([&inner.element]).for_each(visit),
        }
    }
}

fn clause_parts(clauses: &[Clause]) -> impl Iterator<Item = &Expr> {
    clauses.iter().flat_map(|clause| [&clause.iterable, &clause.target].into_iter().chain(&clause.conditions))
}

fn visit_fields<'a>(parts: &'a [FormatPart], visit: &mut dyn FnMut(&'a Expr)) {
    for part in parts {
        if let FormatPart::Field { value, spec, .. } = part {
            visit(value);
            visit_fields(spec, visit);
        }
    }
}

/// The value of an expression made of constants. One that fails is left to fail when it runs.
fn folded(kind: &ExprKind) -> Option<Value> {
    let constant = |expr: &Expr| expr.as_constant().cloned();
    match kind {
        ExprKind::Unary(op, operand) => number::unary(*op, operand.as_constant()?)?.ok(),
        ExprKind::Binary(op, left, right) => {
            let (left, right) = (left.as_constant()?, right.as_constant()?);
            // A long calculation is left until it can be interrupted.
            let is_short = |int: &Value| int.as_big().is_none_or(|int| int.bits() <= FOLDED_BITS);
            let is_steep = matches!(op, BinaryOp::Pow | BinaryOp::Shl)
                && left.as_int().is_some()
                && right.as_int().is_some_and(|count| count > FOLDED_BITS.into());
            (is_short(left) && is_short(right) && !is_steep).then(|| number::binary(*op, left, right))??.ok()
        }
        ExprKind::Tuple(items) if !items.is_empty() && items.iter().all(Expr::is_literal) => {
            Some(Value::tuple(items.iter().filter_map(constant)))
        }
        ExprKind::Slice(parts) => Some(Value::slice(constant(&parts[0])?, constant(&parts[1])?, constant(&parts[2])?)),
        _ => None,
    }
}
