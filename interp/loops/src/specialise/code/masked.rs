//! `(a * b + c) & mask` and `(a * b + c) % 2**k`, as hashes and generators of random numbers write them. The result
//! depends only on the low 64 bits of what comes before the mask, so an overflow there is no error.

use frit_gpu::kernel::{Ty, Val};
use frit_interp::BinaryOp;
use frit_interp::code::{Instr, Operand, Pc, Place};

use crate::formula::{INT64, Op, within};
use crate::inputs::NumType;
use crate::specialise::scalars::overflows;
use crate::specialise::symbols::{Int, Number, Sym};
use crate::specialise::{Specialiser, Staged};

/// Whether the low bits of its result depend only on those of its operands.
fn keeps_low_bits(op: BinaryOp) -> bool {
    matches!(op, BinaryOp::Add | BinaryOp::Sub | BinaryOp::Mul | BinaryOp::Shl | BinaryOp::BitXor | BinaryOp::BitOr)
}

impl<'b> Specialiser<'_, 'b> {
    /// The binary operation at `pc`.
    pub(super) fn maybe_masked(&mut self, pc: Pc, op: BinaryOp, left: &Sym<'b>, right: &Sym<'b>) -> Staged<Sym<'b>> {
        let plain = |sym: &Sym<'b>| {
            if let Sym::Wrapped(int, overflows) = sym {
                (int.clone().into(), Some(*overflows))
            } else {
                (sym.clone(), None)
            }
        };
        let ((a, of_a), (b, of_b)) = (plain(left), plain(right));
        let (ints, mut inherited) =
            (self.python_int(&a).zip(self.python_int(&b)), of_a.into_iter().chain(of_b).reduce(|a, b| a | b));
        match (ints, op) {
            (Some((x, y)), _)
                if keeps_low_bits(op)
                    && self.leads_to_mask(pc)
                    && let Some(low) = self.low_bits(op, &x, &y) =>
            {
                let (int, overflows) = (low.0, low.1.into_iter().chain(inherited).reduce(|a, b| a | b));
                return Ok(
                    overflows.map_or_else(|| int.clone().into(), |overflows| Sym::Wrapped(int.clone(), overflows))
                );
            }
            (Some((_, y)), BinaryOp::BitAnd | BinaryOp::Mod) if of_b.is_none() => {
                let y = y.val.to(Ty::I64);
                let is_harmless = if op == BinaryOp::BitAnd { y.ge(0) } else { (y & (y - 1)).eq(0) };
                inherited = inherited.map(|overflows| overflows & !is_harmless);
            }
            _ => {}
        }
        inherited.into_iter().try_for_each(|overflows| self.check_overflow(overflows))?;
        self.binary(op, &a, &b)
    }

    /// Whether the result of the instruction at `pc` goes straight into the left side of a mask.
    fn leads_to_mask(&self, mut pc: Pc) -> bool {
        while let Some((user, &Instr::Binary { op, left, .. })) = self.user_of(pc) {
            if !keeps_low_bits(op) {
                let is_left = matches!(left, Operand::Take(own) if self.frame.code.instrs[pc as usize].writes()[0] == Place::Temp(own));
                return is_left && matches!(op, BinaryOp::BitAnd | BinaryOp::Mod);
            }
            pc = user;
        }
        false
    }

    /// The low 64 bits of `x op y`, and where there are more.
    fn low_bits(&mut self, op: BinaryOp, x: &Int<'b>, y: &Int<'b>) -> Option<(Int<'b>, Option<Val<'b>>)> {
        let (exact, y) = match (op, y.constant()) {
            (_, Some(_)) if x.constant().is_some() => return None,
            (BinaryOp::Add, _) => (Op::Add, y.clone()),
            (BinaryOp::Sub, _) => (Op::Sub, y.clone()),
            (BinaryOp::Mul, _) => (Op::Mul, y.clone()),
            (BinaryOp::Shl, Some(count @ 0..63)) => (Op::Mul, self.int(1 << count)),
            (BinaryOp::Shl, _) => return None,
            _ => return Some((self.bitwise(op, x, y), None)),
        };
        if within(self.result_bounds(exact, x, &y), INT64) {
            return Some((self.exact(exact, x, &y), None));
        }
        let (overflows, x, y) = (overflows(exact, x, &y), x.val.to(Ty::I64), y.val.to(Ty::I64));
        let low = match exact {
            Op::Add => x + y,
            Op::Sub => x - y,
            _ => x * y,
        };
        Some((Int::between(low, INT64), Some(overflows)))
    }

    fn python_int(&self, sym: &Sym<'b>) -> Option<Int<'b>> {
        match sym {
            Sym::Number(Number::Int(NumType::INT, int)) if self.state.facts.fits_64_bits(int) => Some(int.clone()),
            _ => None,
        }
    }
}
