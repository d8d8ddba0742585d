//! `(a * b + c) & mask` and `(a * b + c) % 2**k`, as hashes and generators of random numbers write them. The result
//! depends only on the low 64 bits of what comes before the mask, so an overflow there is no error.

use frit_gpu::kernel::{Ty, Val};

use super::ints::overflows;
use crate::compile::symbols::{Int, Number, Sym};
use crate::compile::syntax::may_call;
use crate::compile::{Compiler, Step};
use crate::formula::{INT64, Op, within};
use crate::patterns::NumType;
use frit_interp::BinaryOp;
use frit_interp::syntax::ast::{Expr, ExprKind};

/// A value; or, where the second part holds, only the low 64 bits of an `int`.
type Wrapped<'b> = (Sym<'b>, Option<Val<'b>>);

impl<'b> Compiler<'_, 'b> {
    /// Whether this is arithmetic whose low bits depend only on those of its operands.
    pub fn may_wrap(&self, expr: &Expr) -> bool {
        use BinaryOp::{Add, BitOr, BitXor, Mul, Shl, Sub};
        // An array expression must not stay lazy across a call that may write to its operands.
        matches!(expr.kind, ExprKind::Binary(Add | Sub | Mul | Shl | BitXor | BitOr, ..)) && !may_call(expr)
    }

    /// `left & right`, or `left % right`.
    pub fn masked(&mut self, op: BinaryOp, left: &Expr, right: &Expr) -> Step<Sym<'b>> {
        let (left, overflows) = self.wrapping(left)?;
        let left = if may_call(right) { self.stored(left)? } else { left };
        let right = self.eval(right)?;
        if let Some(overflows) = overflows {
            let is_harmless = self.python_int(&right).map_or(self.b.bool(false), |int| match int.val.to(Ty::I64) {
                mask if op == BinaryOp::BitAnd => mask.ge(0),
                modulus => (modulus & (modulus - 1)).eq(0),
            });
            self.check_overflow(overflows & !is_harmless)?;
        }
        self.binary(op, &left, &right)
    }

    fn wrapping(&mut self, expr: &Expr) -> Step<Wrapped<'b>> {
        let (ExprKind::Binary(op, left, right), true) = (&expr.kind, self.may_wrap(expr)) else {
            return Ok((self.eval(expr)?, None));
        };
        self.at(expr.span, |this| {
            let ((a, of_a), (b, of_b)) = (this.wrapping(left)?, this.wrapping(right)?);
            let inherited = [of_a, of_b].into_iter().flatten().reduce(|a, b| a | b);
            let Some((x, y)) = this.python_int(&a).zip(this.python_int(&b)).filter(|(x, y)| {
                (x.constant().is_none() || y.constant().is_none())
                    && (*op != BinaryOp::Shl || matches!(y.constant(), Some(0..63)))
            }) else {
                inherited.into_iter().try_for_each(|overflows| this.check_overflow(overflows))?;
                return Ok((this.binary(*op, &a, &b)?, None));
            };
            let (exact, y) = match (op, y.constant()) {
                (BinaryOp::Add, _) => (Op::Add, y),
                (BinaryOp::Sub, _) => (Op::Sub, y),
                (BinaryOp::Mul, _) => (Op::Mul, y),
                (BinaryOp::Shl, Some(count)) => (Op::Mul, this.int(1 << count)),
                _ => return Ok((this.bitwise(*op, &x, &y).into(), inherited)),
            };
            if within(this.result_bounds(exact, &x, &y), INT64) {
                return Ok((this.exact(exact, &x, &y).into(), inherited));
            }
            let (overflows, x, y) = (overflows(exact, &x, &y), x.val.to(Ty::I64), y.val.to(Ty::I64));
            let low = match exact {
                Op::Add => x + y,
                Op::Sub => x - y,
                _ => x * y,
            };
            Ok((Int::between(low, INT64).into(), Some(inherited.map_or(overflows, |earlier| earlier | overflows))))
        })
    }

    fn python_int(&self, sym: &Sym<'b>) -> Option<Int<'b>> {
        match sym {
            Sym::Number(Number::Int(NumType::INT, int)) if self.state.facts.fits_64_bits(int) => Some(int.clone()),
            _ => None,
        }
    }
}
