//! Tests: truth, chains of comparisons, `is` and `in`.

use frit_gpu::DType;

use crate::compile::control::Target;
use crate::compile::symbols::{Number, Sym, Truth};
use crate::compile::{Compiler, Step};
use crate::patterns::NumType;
use crate::recipe::Form;
use frit_interp::syntax::ast::{Comparison, Expr, ExprKind};
use frit_interp::{CompareOp, Value};

impl<'b> Compiler<'_, 'b> {
    pub(super) fn test(&mut self, expr: &Expr) -> Step<Truth<'b>> {
        let value = self.eval(expr)?;
        self.at(expr.span, |this| this.truth(&value))
    }

    /// Carries on where the truth of `expr` is `wanted`, and jumps to `otherwise` elsewhere. What `a and b` computes and
    /// proves is then there for the code that it guards.
    pub fn require(&mut self, expr: &Expr, wanted: bool, otherwise: Target) -> Step<()> {
        let leave_unless = |this: &mut Self, holds: &Sym<'b>, wanted: bool, target| {
            let truth = this.truth(holds)?;
            this.jump_if(&if wanted { truth.negated() } else { truth }, target, Sym::NONE)
        };
        self.at(expr.span, |this| match &expr.kind {
            ExprKind::Not(inner) => this.require(inner, !wanted, otherwise),
            ExprKind::And(left, right) | ExprKind::Or(left, right)
                if wanted == matches!(expr.kind, ExprKind::And(..)) =>
            {
                this.require(left, wanted, otherwise)?;
                this.require(right, wanted, otherwise)
            }
            ExprKind::And(left, right) | ExprKind::Or(left, right) => this.rejoin(None, |this, decided| {
                this.require(left, !wanted, decided)?;
                this.require(right, wanted, otherwise)
            }),
            ExprKind::Compare(first, rest) if wanted => {
                let last = this.comparisons(first, rest, |this, holds| leave_unless(this, &holds, true, otherwise))?;
                leave_unless(this, &last, true, otherwise)
            }
            ExprKind::Compare(first, rest) => this.rejoin(None, |this, decided| {
                let last = this.comparisons(first, rest, |this, holds| leave_unless(this, &holds, true, decided))?;
                leave_unless(this, &last, false, otherwise)
            }),
            _ => this.eval(expr).and_then(|value| leave_unless(this, &value, wanted, otherwise)),
        })
    }

    /// Gives the last outcome of a chain, after handing each earlier one to `need`.
    pub(super) fn comparisons(
        &mut self,
        first: &Expr,
        rest: &[(Comparison, Expr)],
        mut need: impl FnMut(&mut Self, Sym<'b>) -> Step<()>,
    ) -> Step<Sym<'b>> {
        let mut pair = self.operands([first, &rest[0].1])?;
        let mut holds = self.comparison(rest[0].0, &pair[0], &pair[1])?;
        for (comparison, next) in &rest[1..] {
            need(self, holds)?;
            pair = vec![pair.swap_remove(1), self.eval(next)?];
            holds = self.comparison(*comparison, &pair[0], &pair[1])?;
        }
        Ok(holds)
    }

    fn comparison(&mut self, comparison: Comparison, a: &Sym<'b>, b: &Sym<'b>) -> Step<Sym<'b>> {
        let holds = match comparison {
            Comparison::Rich(op) => return self.compare(op, a, b),
            Comparison::Is | Comparison::IsNot => {
                self.split_all(&[a.clone(), b.clone()], &mut |this, pair| this.identical(&pair[0], &pair[1]))?
            }
            Comparison::In | Comparison::NotIn => self.contains(b, a)?,
        };
        let truth = self.truth(&holds)?;
        Ok(if matches!(comparison, Comparison::Is | Comparison::In) { truth } else { truth.negated() }.into())
    }

    fn identical(&mut self, a: &Sym<'b>, b: &Sym<'b>) -> Step<Sym<'b>> {
        let is_flag = |sym: &Sym<'b>| matches!(sym, Sym::Number(number) if number.ty() == NumType::BOOL);
        let is_same = match (a, b) {
            (running @ Sym::Running(_), _) | (_, running @ Sym::Running(_)) => {
                return Err(self.unexpected("'is' on", running));
            }
            _ if is_flag(a) && is_flag(b) => return self.compare(CompareOp::Eq, a, b),
            (Sym::Known(a), Sym::Known(b)) => a.is(b),
            (Sym::Known(Value::None | Value::Ellipsis | Value::Class(_)), _)
            | (_, Sym::Known(Value::None | Value::Ellipsis | Value::Class(_))) => false,
            _ if is_flag(a) || is_flag(b) => false,
            _ => return Err(self.unexpected("'is' on", a)),
        };
        Ok(Truth::new(self.b.bool(is_same)).into())
    }

    fn contains(&mut self, container: &Sym<'b>, item: &Sym<'b>) -> Step<Sym<'b>> {
        match (container, self.known_value(item)) {
            _ if self.is_dict(container) => self.has_key(container, item),
            (Sym::Known(container), Some(item)) => {
                let found = self.interp.contains(container, &item);
                Ok(Truth::new(self.b.bool(self.or_fail(found)?)).into())
            }
            _ if container.has_characters() => {
                let codes = vec![self.codes(container)?, self.codes(item)?];
                self.call_by_path("builtins.contains_text", codes.into())
            }
            _ => self.call_by_path("builtins.contains", vec![container.clone(), item.clone()].into()),
        }
    }

    pub fn truth_of(&mut self, number: &Number<'b>) -> Truth<'b> {
        match number {
            Number::Bool(_, truth) => truth.clone(),
            Number::Int(_, int) => self.compare_ints(CompareOp::Ne, int, &self.int(0)),
            Number::Inexact(_, num) => Truth::new(num.cast(DType::Bool).re),
        }
    }

    pub fn truth(&mut self, sym: &Sym<'b>) -> Step<Truth<'b>> {
        let truth = self.split(sym, &mut |this, sym| {
            let known = match sym {
                Sym::Number(number) => return Ok(this.truth_of(number).into()),
                Sym::Known(value) => this.interp.truth(value)?,
                Sym::Closure(_) => true,
                Sym::Record(Form::Tuple | Form::List, items) => !items.is_empty(),
                Sym::Array(view) if view.extents.is_empty() => {
                    return this.element(sym, &[]).map(|element| this.truth_of(&element).into());
                }
                _ if matches!(sym, Sym::Record(Form::Characters, _)) || sym.is_table() => {
                    return this.length(sym).map(|length| this.truth_of(&length.into()).into());
                }
                _ => return Err(this.unexpected("the truth of", sym)),
            };
            Ok(Truth::new(this.b.bool(known)).into())
        })?;
        let Sym::Number(number) = truth else { unreachable!("booleans merge into a boolean") };
        Ok(self.truth_of(&number))
    }
}
