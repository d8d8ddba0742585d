//! Lowers tests, `and`, `or` and chained comparisons to jumps.
//! Invariant: a test leaves no temporary behind, whichever way it goes.

use super::{Label, Lowering};
use crate::code::{Comparison, Instr, Operand, Place, Reg};
use crate::syntax::ast::{Expr, ExprKind};
use crate::{Span, Value};

impl Lowering {
    /// Jumps to `label` if the truth of `condition` is `when`.
    pub(super) fn test(&mut self, condition: &Expr, when: bool, label: &mut Label) {
        self.test_within(condition, when, label, condition.span);
    }

    /// A value that has no truth is reported at `span`: the `and` or `or` that asked for it.
    fn test_within(&mut self, condition: &Expr, when: bool, label: &mut Label, span: Span) {
        self.scoped(|this| match &condition.kind {
            ExprKind::Constant(Value::Bool(flag)) if *flag == when => this.jump(label, span),
            ExprKind::Constant(Value::Bool(_)) => {}
            ExprKind::Not(inner) => this.test(inner, !when, label),
            // A pattern binds its names in tuples, which are true, and need not be made.
            ExprKind::Tuple(items) if let [Expr { kind: ExprKind::Named(target, value), .. }] = &items[..] => {
                this.assignment(std::slice::from_ref(target), value, span);
                if when {
                    this.jump(label, span);
                }
            }
            ExprKind::And(left, right) | ExprKind::Or(left, right) => {
                let (decides, mut past) = (matches!(condition.kind, ExprKind::Or(..)), Label::default());
                this.test_within(left, decides, if decides == when { label } else { &mut past }, condition.span);
                this.test_within(right, when, label, span);
                this.bind(past);
            }
            ExprKind::Compare(first, rest) => this.test_comparison(first, rest, when, label, [condition.span, span]),
            _ => {
                let value = this.operand(condition);
                this.branch(value, when, label, span);
            }
        });
    }

    fn test_comparison(
        &mut self,
        first: &Expr,
        rest: &[(Comparison, Expr)],
        when: bool,
        label: &mut Label,
        [own, span]: [Span; 2],
    ) {
        let (result, mut fails) = (self.temporary(), Label::default());
        let middles = self.comparisons(first, rest, result, true, &mut fails, own);
        self.branch(Operand::Take(result), when, label, span);
        let mut past = Label::default();
        if middles.is_empty() {
            if when { &mut past } else { label }.0.append(&mut fails.0);
        } else {
            self.jump(&mut past, span);
            self.bind(fails);
            middles.into_iter().for_each(|middle| _ = self.emit(Instr::Clear(Place::Temp(middle)), span));
            if !when {
                self.jump(label, span);
            }
        }
        self.bind(past);
    }

    /// The value of `a < b < c`, in a new temporary.
    pub(super) fn chained_comparison(&mut self, first: &Expr, rest: &[(Comparison, Expr)], span: Span) -> Reg {
        let (result, mut fails) = (self.temporary(), Label::default());
        let middles = self.comparisons(first, rest, result, false, &mut fails, span);
        self.bind(fails);
        middles.into_iter().for_each(|middle| _ = self.emit(Instr::Clear(Place::Temp(middle)), span));
        result
    }

    /// Makes each comparison into `result`, and jumps to `fails` if one before the last is false. Gives the
    /// temporaries that may then still hold a middle operand.
    fn comparisons(
        &mut self,
        first: &Expr,
        rest: &[(Comparison, Expr)],
        result: Reg,
        is_tested: bool,
        fails: &mut Label,
        span: Span,
    ) -> Vec<Reg> {
        let (dst, mut middles, mut previous) = (Place::Temp(result), Vec::new(), None);
        for (position, (op, next)) in rest.iter().enumerate() {
            let (left, right) = match previous {
                Some(left) => (left, self.operand(next)),
                None if rest.len() == 1 => {
                    let operands = self.operands([first, next]);
                    (operands[0], operands[1])
                }
                None => (self.held(first), self.operand(next)),
            };
            if position + 1 == rest.len() {
                self.emit(Instr::Compare { dst, op: *op, left, right, is_tested }, span);
                break;
            }
            let right = self.pinned(right, next.span);
            previous = Some(right);
            if let Operand::Take(middle) = right {
                middles.push(middle);
            }
            self.emit(Instr::Compare { dst, op: *op, left, right: right.kept(), is_tested }, span);
            self.branch(if is_tested { Operand::Take(result) } else { Operand::Read(dst) }, false, fails, span);
        }
        middles
    }

    /// The value of `left or right` (which a true `left` decides) or `left and right`, in a new temporary.
    pub(super) fn short_circuit(&mut self, left: &Expr, decides: bool, right: &Expr, span: Span) -> Reg {
        let (dst, mut end) = (Place::Temp(self.top), Label::default());
        self.compute(left, dst);
        self.branch(Operand::Read(dst), decides, &mut end, span);
        self.emit(Instr::Clear(dst), span);
        self.compute(right, dst);
        self.bind(end);
        self.temporary()
    }
}
