//! Builds expressions, and visits the children of expressions and statements.
//! Invariant: every expression is made by `Expr::new`, which folds constants and bounds the tree's height.

use super::ast::{Block, Clause, Expr, ExprKind, FormatPart, Stmt, StmtKind};
use super::input::too_deep;
use crate::number;
use crate::{Result, Span, Value, limits};

impl Stmt {
    /// The blocks directly inside it that run in the same frame.
    pub fn inner_blocks(&self) -> Vec<&Block> {
        match &self.kind {
            StmtKind::If { branches, otherwise } => branches.iter().map(|(_, body)| body).chain([otherwise]).collect(),
            StmtKind::While(each) => vec![&each.body, &each.otherwise],
            StmtKind::For(each) => vec![&each.body, &each.otherwise],
            _ => Vec::new(),
        }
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
            ExprKind::Constant(_) | ExprKind::Name(_) => {}
            ExprKind::Format(parts) => visit_fields(parts, visit),
            ExprKind::Tuple(items) | ExprKind::List(items) => items.iter().for_each(visit),
            ExprKind::Dict(items) => items.iter().flat_map(|(key, value)| key.iter().chain([value])).for_each(visit),
            ExprKind::Starred(inner) | ExprKind::Unary(_, inner) | ExprKind::Not(inner) | ExprKind::Yield(inner) => {
                visit(inner)
            }
            ExprKind::Slice(parts) => parts.iter().for_each(visit),
            ExprKind::Binary(_, a, b) | ExprKind::And(a, b) | ExprKind::Or(a, b) | ExprKind::Index(a, b) => {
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
                def.parameters.list.iter().filter_map(|parameter| parameter.default.as_ref()).for_each(&mut *visit);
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
        ExprKind::Binary(op, left, right) => number::binary(*op, left.as_constant()?, right.as_constant()?)?.ok(),
        ExprKind::Tuple(items) if !items.is_empty() && items.iter().all(Expr::is_literal) => {
            Some(Value::tuple(items.iter().filter_map(constant)))
        }
        ExprKind::Slice(parts) => Some(Value::slice(constant(&parts[0])?, constant(&parts[1])?, constant(&parts[2])?)),
        _ => None,
    }
}
