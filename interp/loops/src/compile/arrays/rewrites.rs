//! Statements of a parallel loop that are updates, though not written with `+=` and its like: `a[k] = a[k] + v`,
//! `a[k] = max(a[k], v)`, and `if v > best: best = v`. Taken as written, they would lose terms where iterations meet.
//!
//! Invariant: an element is updated this way only in an array that the loop does nothing else with.

use frit_gpu::Func;

use super::updates::Update;
use crate::compile::symbols::{Binding, Sym};
use crate::compile::syntax::{is_index_array, may_call};
use crate::compile::{Compiler, Step};
use frit_interp::syntax::ast::{Comparison, Expr, ExprKind, Stmt, StmtKind};
use frit_interp::{BinaryOp, CompareOp};

impl<'b> Compiler<'_, 'b> {
    /// Compiles the statement if it is of such a form, and says whether it is.
    pub fn rewrite(&mut self, stmt: &Stmt) -> Step<bool> {
        if !self.is_parallel() || self.frame.is_library || self.lessons.not_updates.contains(&stmt.span) {
            return Ok(false);
        }
        let Some((target, update, term)) = self.as_update(stmt)? else { return Ok(false) };
        match (&target.kind, update) {
            (ExprKind::Name(name), Update::Extreme { is_max, .. }) if matches!(stmt.kind, StmtKind::If { .. }) => {
                let Binding::Cell(cell) = self.frame.binding(name.slot) else { return Ok(false) };
                let Some(running @ Sym::Running(_)) = self.state.variables.get(&cell).map(|sym| Sym::clone(sym)) else {
                    return Ok(false);
                };
                let term = self.eval(term)?;
                let best = self.extreme_of(is_max, &[running, term])?;
                self.write(name, best).map(|()| true)
            }
            (ExprKind::Index(container, index), _)
                if matches!(container.kind, ExprKind::Name(_)) && !may_call(index) =>
            {
                let array = self.eval(container)?;
                if !matches!(&array, Sym::Array(view) if !view.is_table && view.placement.is_some()) {
                    return Ok(false);
                }
                let is_done = self.rewrite_element(&array, index, update, term)?;
                self.is_stale |= !is_done && self.lessons.not_updates.insert(stmt.span);
                Ok(is_done)
            }
            _ => Ok(false),
        }
    }

    fn rewrite_element(&mut self, array: &Sym<'b>, index: &Expr, update: Update, term: &Expr) -> Step<bool> {
        let operands = self.operands([index, term])?;
        let indices = if let Some(items) = operands[0].items() { items } else { &operands[..1] };
        let (Sym::Array(view), Sym::Number(term)) = (array, &operands[1]) else { return Ok(false) };
        let is_element = indices.len() == view.extents.len()
            && !is_index_array(&operands[0])
            && indices.iter().all(|index| matches!(index, Sym::Number(_)));
        if !is_element || term.ty().kind() > view.element.kind() || view.element.dtype.is_complex() {
            return Ok(false);
        }
        let (place, _) = self.select(view, indices)?;
        self.update_element(&place, update, term)?;
        let span = self.span;
        self.accesses.last_mut().into_iter().for_each(|noted| noted.rewritten = Some(span));
        Ok(true)
    }

    /// The target, how it is updated, and by what.
    fn as_update<'s>(&mut self, stmt: &'s Stmt) -> Step<Option<(&'s Expr, Update, &'s Expr)>> {
        if let StmtKind::If { branches, otherwise } = &stmt.kind {
            let ([(test, body)], []) = (&branches[..], &otherwise[..]) else { return Ok(None) };
            return Ok(if let [only] = &body[..] { self.as_extreme(test, only) } else { None });
        }
        let Some((target @ Expr { kind: ExprKind::Index(..), .. }, value)) = as_assignment(stmt) else {
            return Ok(None);
        };
        let (update, first, second) = match &value.kind {
            ExprKind::Binary(BinaryOp::Add, a, b) => (Update::Operator(BinaryOp::Add, Func::Add), &**a, &**b),
            ExprKind::Binary(BinaryOp::Sub, a, b) if self.is_same_text(a, target) => {
                (Update::Operator(BinaryOp::Sub, Func::Subtract), &**a, &**b)
            }
            ExprKind::Call(call)
                if let (ExprKind::Name(_), [a, b], []) =
                    (&call.callee.kind, &call.positional[..], &call.keywords[..]) =>
            {
                let Sym::Known(function) = self.eval(&call.callee)? else { return Ok(None) };
                let Some(("builtins", name @ ("min" | "max"))) = self.interp.path_of(&function) else {
                    return Ok(None);
                };
                (Update::Extreme { is_max: name == "max", is_old_first: self.is_same_text(a, target) }, a, b)
            }
            _ => return Ok(None),
        };
        let term = [(first, second), (second, first)].into_iter().find(|(old, _)| self.is_same_text(old, target));
        Ok(term.filter(|(_, term)| !matches!(term.kind, ExprKind::Starred(_))).map(|(_, term)| (target, update, term)))
    }

    /// The same for `if test: stmt`.
    fn as_extreme<'s>(&self, test: &Expr, stmt: &'s Stmt) -> Option<(&'s Expr, Update, &'s Expr)> {
        let (ExprKind::Compare(left, rest), (target, value)) = (&test.kind, as_assignment(stmt)?) else { return None };
        let (greater, lesser) = match &rest[..] {
            [(Comparison::Rich(CompareOp::Gt | CompareOp::Ge), right)] => (&**left, right),
            [(Comparison::Rich(CompareOp::Lt | CompareOp::Le), right)] => (right, &**left),
            _ => return None,
        };
        let is_max = self.is_same_text(greater, value) && self.is_same_text(lesser, target);
        let is_min = self.is_same_text(lesser, value) && self.is_same_text(greater, target);
        (is_max || is_min).then_some((target, Update::Extreme { is_max, is_old_first: true }, value))
    }

    fn is_same_text(&self, a: &Expr, b: &Expr) -> bool {
        let text = |expr: &Expr| Some(self.interp.sources().text(expr.span)?.replace(' ', ""));
        text(a).is_some_and(|a| Some(a) == text(b))
    }
}

fn as_assignment(stmt: &Stmt) -> Option<(&Expr, &Expr)> {
    match &stmt.kind {
        StmtKind::Assign { targets, value } if targets.len() == 1 => Some((&targets[0], value)),
        _ => None,
    }
}
