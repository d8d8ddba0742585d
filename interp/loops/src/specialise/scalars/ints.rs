//! Exact arithmetic on integers, with their bounds. Python's `int` is 64 bits here, and overflow is checked.
//!
//! Invariant: a result's bounds hold wherever it is visible, so a check that they rule out is never emitted.

use std::rc::Rc;

use frit_gpu::DType;
use frit_gpu::element::{Num, integer};
use frit_gpu::kernel::{Compare, Ty, Val, Value};
use rustc_hash::FxHashMap;

use crate::OVERFLOW;

use crate::formula::{Formula, INT64, Interval, Op, hull, within};
use crate::specialise::symbols::{Int, Truth};
use crate::specialise::{Specialiser, Staged, unsupported};
use frit_interp::{BinaryOp, CompareOp, ErrorKind};

#[derive(Default)]
pub struct Integers<'b> {
    /// Those that the host can compute, and that may be the limits of loops.
    pub invariants: Vec<Int<'b>>,
    /// For each product with an invariant, that invariant.
    products: FxHashMap<u32, Int<'b>>,
    /// For a Python number that has crossed a merge, the same number in the dtype that it met there.
    pub promotions: FxHashMap<(Value, DType), Num<'b>>,
}

impl<'b> Integers<'b> {
    pub fn note_invariant(&mut self, int: &Int<'b>) {
        if self.invariants.iter().all(|known| known.root != int.root) {
            // Its bounds may hold only on the path that made it.
            self.invariants.push(Int { bounds: INT64, ..int.clone() });
        }
    }
}

impl<'b> Specialiser<'_, 'b> {
    pub fn int(&self, value: i128) -> Int<'b> {
        Int::between(self.b.int(if value > INT64.1 { Ty::U64 } else { Ty::I64 }, value), (value, value))
    }

    pub fn bounds(&self, int: &Int<'b>) -> Interval {
        self.state.facts.bounds(int)
    }

    /// The operands in the narrowest registers that hold them and `result`.
    pub fn registers(&self, a: &Int<'b>, b: &Int<'b>, result: Interval) -> (Val<'b>, Val<'b>) {
        let ty = self.register_for(hull(hull(self.bounds(a), self.bounds(b)), result));
        (a.val.to(ty), b.val.to(ty))
    }

    /// The bounds of `a op b`, were there no limit to an integer's size.
    pub fn result_bounds(&self, op: Op, a: &Int<'b>, b: &Int<'b>) -> Interval {
        let (low, high) = op.apply(self.bounds(a), self.bounds(b));
        let ordered = [1, 0].into_iter().find(|&gap| op == Op::Sub && low < gap && self.state.facts.proves(b, gap, a));
        (ordered.unwrap_or(low).min(high), high)
    }

    /// `a op b`, where that is known to fit in 64 bits, and a divisor not to be zero.
    pub fn exact(&mut self, op: Op, a: &Int<'b>, b: &Int<'b>) -> Int<'b> {
        let facts = &self.state.facts;
        match op {
            Op::Add | Op::Mul if a.constant().is_some() && b.constant().is_none() => return self.exact(op, b, a),
            Op::Add | Op::Sub if b.constant() == Some(0) => return a.clone(),
            Op::Mul | Op::FloorDiv if b.constant() == Some(1) => return a.clone(),
            Op::Sub if a.root == b.root => return self.int((a.shift - b.shift).clamp(INT64.0, INT64.1)),
            Op::Min | Op::Max if facts.proves(a, 0, b) => return if op == Op::Min { a } else { b }.clone(),
            Op::Min | Op::Max if facts.proves(b, 0, a) => return if op == Op::Min { b } else { a }.clone(),
            _ => {}
        }
        let (is_natural, bounds) =
            (self.bounds(a).0 >= 0 && self.bounds(b).0 >= 0, clamped(self.result_bounds(op, a, b)));
        let difference = if op == Op::Sub { self.difference(a, b) } else { None };
        match difference.clone().filter(|difference| difference.is_invariant) {
            Some(difference) if let Some(value) = difference.as_constant() => return self.int(value),
            Some(difference) => return self.invariant(difference, bounds),
            None => {}
        }
        let (x, y) = self.registers(a, b, bounds);
        let unsigned = |val: Val<'b>| val.to(val.ty().unsigned());
        let val = match op {
            Op::Add => x + y,
            Op::Sub => x - y,
            Op::Mul => x * y,
            Op::Min => x.min(y),
            Op::Max => x.max(y),
            Op::FloorDiv if is_natural => (unsigned(x) / unsigned(y)).to(x.ty()),
            Op::Mod if is_natural => (unsigned(x) % unsigned(y)).to(x.ty()),
            Op::FloorDiv => integer::divmod(x, y).0,
            _ => integer::divmod(x, y).1,
        };
        let mut result = Int::new(val, bounds, difference.unwrap_or_else(|| self.formula_of(op, a, b, bounds)));
        if result.constant().is_none() {
            self.relate(op, a, b, &mut result);
            if result.formula.is_invariant {
                self.integers.note_invariant(&result);
            }
        }
        result
    }

    /// In a hot loop, the formula of `a - b` if parts of it cancel.
    fn difference(&self, a: &Int<'b>, b: &Int<'b>) -> Option<Formula> {
        (!self.is_parallel()).then(|| a.formula.shortened_difference(&b.formula))?
    }

    fn formula_of(&self, op: Op, a: &Int<'b>, b: &Int<'b>, bounds: Interval) -> Formula {
        let is_tile = |major: &Int<'b>, minor: &Int<'b>| {
            let width = self.integers.products.get(&major.root).filter(|_| op == Op::Add && major.shift == 0);
            width.is_some_and(|width| self.bounds(minor).0 >= 0 && self.state.facts.proves(minor, 1, width))
        };
        match () {
            _ if is_tile(a, b) => Formula::within(Op::Tile, &a.formula, &b.formula, bounds),
            _ if is_tile(b, a) => Formula::within(Op::Tile, &b.formula, &a.formula, bounds),
            _ => Formula::within(op, &a.formula, &b.formula, bounds),
        }
    }

    /// Notes how a result compares with its operands.
    fn relate(&mut self, op: Op, a: &Int<'b>, b: &Int<'b>, result: &mut Int<'b>) {
        let (least_a, least_b, is_kernel) = (self.bounds(a).0, self.bounds(b).0, self.is_kernel());
        let facts = &mut self.state.facts;
        match (op, b.constant()) {
            (Op::Add, Some(step)) => (result.root, result.shift) = (a.root, a.shift + step),
            (Op::Sub, Some(step)) => (result.root, result.shift) = (a.root, a.shift - step),
            (Op::Add, None) if least_b >= 0 => facts.order(a, least_b, result),
            (Op::Sub, None) if least_b >= 0 => facts.order(result, least_b, a),
            (Op::Min, _) => [a, b].into_iter().for_each(|operand| facts.order(result, 0, operand)),
            (Op::Max, _) => [a, b].into_iter().for_each(|operand| facts.order(operand, 0, result)),
            (Op::Mod, None) if least_b >= 0 => facts.order(result, 1, b),
            // A loop that halves or doubles a number is then seen to end.
            (Op::FloorDiv, Some(2..)) if least_a >= 1 && is_kernel => facts.order(result, 1, a),
            (Op::Mul, Some(2..)) if least_a >= 1 && is_kernel => facts.order(a, 1, result),
            (Op::FloorDiv, _) if least_a >= 0 && least_b >= 0 => facts.order(result, 0, a),
            (Op::Mul, _) if a.formula.is_invariant != b.formula.is_invariant => {
                self.integers.products.insert(result.root, if a.formula.is_invariant { a } else { b }.clone());
            }
            _ => {}
        }
    }

    /// `a op b` for `+`, `-` and `*`, failing on overflow.
    pub fn checked(&mut self, op: Op, a: &Int<'b>, b: &Int<'b>) -> Staged<Int<'b>> {
        if !within(self.result_bounds(op, a, b), INT64) {
            self.check_overflow(overflows(op, a, b))?;
        }
        Ok(self.exact(op, a, b))
    }

    pub fn check_overflow(&mut self, overflows: Val<'b>) -> Staged<()> {
        self.check_that_not(overflows, ErrorKind::OverflowError, OVERFLOW)
    }

    /// Python's operators on two `int`s, but for `/` and `**`.
    pub fn python_ints(&mut self, op: BinaryOp, a: &Int<'b>, b: &Int<'b>) -> Staged<Int<'b>> {
        if !(self.state.facts.fits_64_bits(a) && self.state.facts.fits_64_bits(b)) {
            unsupported!(self, "an int has more than 64 bits");
        }
        let zero = self.int(0);
        match op {
            BinaryOp::Add => self.checked(Op::Add, a, b),
            BinaryOp::Sub => self.checked(Op::Sub, a, b),
            BinaryOp::Mul => self.checked(Op::Mul, a, b),
            BinaryOp::FloorDiv | BinaryOp::Mod => {
                let is_zero = self.compare_ints(CompareOp::Eq, b, &zero);
                self.check(&is_zero, ErrorKind::ZeroDivisionError, "integer division or modulo by zero", &[])?;
                if op == BinaryOp::FloorDiv && !within(self.result_bounds(Op::FloorDiv, a, b), INT64) {
                    self.check_overflow(a.val.to(Ty::I64).eq(i64::MIN) & b.val.eq(-1))?;
                }
                Ok(self.exact(if op == BinaryOp::Mod { Op::Mod } else { Op::FloorDiv }, a, b))
            }
            BinaryOp::Shl | BinaryOp::Shr => {
                let is_negative = self.compare_ints(CompareOp::Lt, b, &zero);
                self.check(&is_negative, ErrorKind::ValueError, "negative shift count", &[])?;
                self.shifted(op == BinaryOp::Shl, a, b)
            }
            _ => Ok(self.bitwise(op, a, b)),
        }
    }

    fn shifted(&mut self, is_left: bool, a: &Int<'b>, count: &Int<'b>) -> Staged<Int<'b>> {
        if let Some(count @ 0..63) = count.constant() {
            let factor = self.int(1 << count);
            return if is_left { self.checked(Op::Mul, a, &factor) } else { Ok(self.exact(Op::FloorDiv, a, &factor)) };
        }
        let (x, bounded) = (a.val.to(Ty::I64), count.val.min(63));
        if !is_left {
            return Ok(Int::between(x >> bounded, hull(self.bounds(a), (0, 0))));
        }
        let bounds = Op::Mul.apply(self.bounds(a), (1, 1 << self.bounds(count).1.clamp(0, 64)));
        if !within(bounds, INT64) {
            self.check_overflow(((x << bounded) >> bounded).ne(x) | (count.val.gt(63) & x.ne(0)))?;
        }
        Ok(Int::between(x << bounded, clamped(bounds)))
    }

    /// `&`, `|` or `^`.
    pub fn bitwise(&mut self, op: BinaryOp, a: &Int<'b>, b: &Int<'b>) -> Int<'b> {
        let (of_a, of_b) = (self.bounds(a), self.bounds(b));
        if let (BinaryOp::BitAnd, Some(mask @ 0..0x4000_0000_0000_0000)) = (op, b.constant())
            && (mask as u64 + 1).is_power_of_two()
        {
            return self.exact(Op::Mod, a, &self.int(mask + 1));
        }
        let (low, high) = hull(of_a, of_b);
        let ones = (high.max(-low - 1).max(0) as u128 + 1).next_power_of_two() as i128 - 1;
        let natural_high = [of_a, of_b].into_iter().filter(|bounds| bounds.0 >= 0).map(|bounds| bounds.1).min();
        let bounds = match (op, natural_high) {
            (BinaryOp::BitAnd, Some(high)) => (0, high),
            _ => (if low >= 0 { 0 } else { -ones - 1 }, ones),
        };
        let (x, y) = self.registers(a, b, bounds);
        Int::between(
            if op == BinaryOp::BitAnd {
                x & y
            } else if op == BinaryOp::BitOr {
                x | y
            } else {
                x ^ y
            },
            bounds,
        )
    }

    pub fn compare_ints(&mut self, op: CompareOp, a: &Int<'b>, b: &Int<'b>) -> Truth<'b> {
        if let Some(known) = self.state.facts.decide(op, a, b) {
            return Truth::new(self.b.bool(known));
        }
        let val = if self.state.facts.fits_64_bits(a) && self.state.facts.fits_64_bits(b) {
            let (x, y) = self.registers(a, b, (0, 0));
            x.compare(ir_comparison(op), y)
        } else {
            let wide = |int: &Int<'b>| {
                let dtype = if int.val.ty() == Ty::U64 { DType::UInt64 } else { DType::Int64 };
                Num::real(dtype, int.val.to(dtype.register()))
            };
            frit_gpu::element::compare(ir_comparison(op), wide(a), wide(b))
        };
        let formula = match self.difference(a, b) {
            Some(difference) => Formula::within(Op::Compare(op), &difference, &Formula::constant(0), (0, 1)),
            None => Formula::within(Op::Compare(op), &a.formula, &b.formula, (0, 1)),
        };
        Truth { val, formula, comparison: Some(Rc::new((op, a.clone(), b.clone()))), choice: None }
    }

    pub fn select_int(&mut self, truth: &Truth<'b>, then: &Int<'b>, otherwise: &Int<'b>) -> Int<'b> {
        if let Some(known) = truth.constant() {
            return if known { then } else { otherwise }.clone();
        }
        let bounds = hull(self.bounds(then), self.bounds(otherwise));
        let ty = self.holder_for(bounds);
        let formula = Formula::within(Op::Either, &then.formula, &otherwise.formula, bounds);
        Int::new(truth.val.select(then.val.to(ty), otherwise.val.to(ty)), bounds, formula)
    }

    /// Where an integer is outside `room`.
    pub fn is_outside(&mut self, int: &Int<'b>, room: Interval) -> Val<'b> {
        let (least, most) = (self.int(room.0), self.int(room.1));
        self.compare_ints(CompareOp::Lt, int, &least).val | self.compare_ints(CompareOp::Gt, int, &most).val
    }
}

pub fn ir_comparison(op: CompareOp) -> Compare {
    match op {
        CompareOp::Eq => Compare::Eq,
        CompareOp::Ne => Compare::Ne,
        CompareOp::Lt => Compare::Lt,
        CompareOp::Le => Compare::Le,
        CompareOp::Gt => Compare::Gt,
        CompareOp::Ge => Compare::Ge,
    }
}

fn clamped((low, high): Interval) -> Interval {
    (low.clamp(INT64.0, INT64.1), high.clamp(INT64.0, INT64.1))
}

/// Where `a op b` needs more than 64 bits, for `+`, `-` and `*`.
pub fn overflows<'b>(op: Op, a: &Int<'b>, b: &Int<'b>) -> Val<'b> {
    let (x, y) = (a.val.to(Ty::I64), b.val.to(Ty::I64));
    match (op, b.constant().map(|step| if op == Op::Sub { -step } else { step })) {
        (Op::Mul, Some(factor @ 1..)) => x.gt((INT64.1 / factor) as i64) | x.lt((INT64.0 / factor) as i64),
        (Op::Mul, _) if a.constant().is_some_and(|factor| factor > 0) => overflows(op, b, a),
        (Op::Mul, _) => x.mul_high(y).ne((x * y) >> 63),
        (_, Some(step @ 0..)) => x.gt((INT64.1 - step) as i64),
        (_, Some(step)) => x.lt((INT64.0 - step) as i64),
        (Op::Add, None) => ((x ^ (x + y)) & (y ^ (x + y))).lt(0),
        _ => ((x ^ y) & (x ^ (x - y))).lt(0),
    }
}
