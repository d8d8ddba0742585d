//! Expressions.
//!
//! Invariant: operands are evaluated once each, in Python's order.

use crate::compile::symbols::Sym;
use crate::compile::{Compiler, Step, unsupported};
use crate::recipe::Form;
use frit_interp::BinaryOp;
use frit_interp::syntax::ast::{Expr, ExprKind, FormatPart};

impl<'b> Compiler<'_, 'b> {
    pub fn eval(&mut self, expr: &Expr) -> Step<Sym<'b>> {
        let sym = self.at(expr.span, |this| match &expr.kind {
            ExprKind::Constant(value) => this.constant(value),
            ExprKind::Name(name) => this.read(name),
            ExprKind::Format(parts) => this.formatted(parts),
            ExprKind::Tuple(items) => this.stored_items(Form::Tuple, items),
            ExprKind::List(items) => this.stored_items(Form::List, items),
            ExprKind::Slice(parts) => this.stored_items(Form::Slice, &parts[..]),
            ExprKind::Unary(op, operand) => this.eval(operand).and_then(|operand| this.unary(*op, &operand)),
            ExprKind::Not(operand) => Ok(this.test(operand)?.negated().into()),
            ExprKind::Binary(op @ (BinaryOp::BitAnd | BinaryOp::Mod), left, right) if this.may_wrap(left) => {
                this.masked(*op, left, right)
            }
            ExprKind::Binary(op, left, right) => {
                let operands = this.operands([&**left, &**right])?;
                this.binary(*op, &operands[0], &operands[1])
            }
            ExprKind::And(left, right) | ExprKind::Or(left, right) => {
                let left = this.eval(left)?;
                let truth = this.truth(&left)?;
                let truth = if let ExprKind::And(..) = expr.kind { truth } else { truth.negated() };
                this.branch(&truth, |this| this.eval(right), |_| Ok(left))
            }
            ExprKind::Compare(first, rest) => this.merge(None, |this, end| {
                this.comparisons(first, rest, |this, holds| {
                    this.truth(&holds).and_then(|truth| this.jump_if(&truth.negated(), end, holds))
                })
            }),
            ExprKind::Conditional { test, then, otherwise } => this.merge(None, |this, end| {
                this.rejoin(None, |this, skip| {
                    this.require(test, true, skip)?;
                    let value = this.eval(then)?;
                    this.jump(end, value)
                })?;
                this.eval(otherwise)
            }),
            ExprKind::Attribute(attribute) => {
                let object = this.eval(&attribute.object)?;
                this.split(&object, &mut |this, object| this.attribute(object, &attribute.name))
            }
            ExprKind::Index(container, index) => {
                let operands = this.operands([&**container, &**index])?;
                this.get_item(&operands[0], &operands[1])
            }
            ExprKind::Call(call) => this.eval_call(call),
            ExprKind::Lambda(def) => this.closure(def),
            ExprKind::Comprehension(_) | ExprKind::Generator(_) => match expr.kind {
                ExprKind::Comprehension(ref inner) if inner.key.is_none() => this.collected(Form::List, expr),
                _ => unsupported!(this, "a generator or a dict comprehension has no compiled form here"),
            },
            ExprKind::Dict(pairs) => this.new_dict(pairs),
            ExprKind::Yield(_) => unsupported!(this, "'yield' has no compiled form"),
            ExprKind::Starred(_) => unsupported!(this, "'*' has no compiled form here"),
        })?;
        self.bounded(sym)
    }

    pub fn bounded(&self, sym: Sym<'b>) -> Step<Sym<'b>> {
        if !sym.fits(&mut { Sym::MOST_PARTS }) {
            unsupported!(self, "a tuple or a list holds more than {} values", Sym::MOST_PARTS);
        }
        Ok(sym)
    }

    /// Evaluates in order, and spreads starred ones.
    pub fn operands<'e>(&mut self, exprs: impl IntoIterator<Item = &'e Expr>) -> Step<Vec<Sym<'b>>> {
        let (key, mut operands) = (self.key(), Vec::new());
        for expr in exprs {
            let (effects, has_lazy) = (self.effects, operands.iter().any(|operand| matches!(operand, Sym::Lazy(_))));
            if let ExprKind::Starred(inner) = &expr.kind {
                let items = self.eval(inner)?;
                operands.extend(self.fixed_items(&items)?);
            } else {
                let operand = self.eval(expr)?;
                operands.push(if self.lessons.eager.contains(&key) { self.stored(operand)? } else { operand });
            }
            if has_lazy && self.effects != effects {
                self.is_stale |= self.lessons.eager.insert(key);
            }
        }
        Ok(operands)
    }

    fn stored_items(&mut self, form: Form, items: &[Expr]) -> Step<Sym<'b>> {
        let items = self.operands(items)?;
        Ok(Sym::Record(form, items.into_iter().map(|item| self.stored(item)).collect::<Step<_>>()?))
    }

    fn formatted(&mut self, parts: &[FormatPart]) -> Step<Sym<'b>> {
        let pieces = parts.iter().map(|part| match part {
            FormatPart::Text(text) => Ok(Sym::text(text)),
            FormatPart::Field { value, conversion, spec, .. } => {
                let value = self.eval(value).and_then(|value| self.stored(value))?;
                Ok(Sym::record(Form::Field(*conversion), [value, self.formatted(spec)?]))
            }
        });
        Ok(Sym::Record(Form::Text, pieces.collect::<Step<_>>()?))
    }
}
