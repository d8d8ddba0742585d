//! Operators. Python's numbers follow Python's rules among themselves, and NumPy's with anything of NumPy's.
//!
//! Invariant: every result has the type that the interpreter would give it, and in a hot loop its bits too.

use frit_gpu::kernel::Ty;
use frit_gpu::{DType, Func, Kind};

use crate::formula::Op;
use crate::inputs::NumType;
use crate::recipe::Compound;
use crate::specialise::symbols::{Number, Sym, Truth};
use crate::specialise::{Specialiser, Staged};
use frit_interp::arrays::{binary_func, compare_func};
use frit_interp::{BinaryOp, CompareOp, ErrorKind, UnaryOp, Value, number};

impl<'b> Specialiser<'_, 'b> {
    pub fn binary(&mut self, op: BinaryOp, a: &Sym<'b>, b: &Sym<'b>) -> Staged<Sym<'b>> {
        if let Some(result) = self.known_value(a).zip(self.known_value(b)).and_then(|(a, b)| number::binary(op, &a, &b))
        {
            return self.or_fail(result).and_then(|result| self.constant(&result));
        }
        if self.has_instance(&[a, b]) {
            return self.special_binary(op, a, b);
        }
        let operands = [a.clone(), b.clone()];
        match &operands {
            [Sym::Running(_), _] | [_, Sym::Running(_)] => {
                let (a, b) = (self.unboxed(a)?, self.unboxed(b)?);
                return self.running_binary(op, &a, &b);
            }
            [array, _] | [_, array] if array.is_array() && op != BinaryOp::MatMul => {
                return self.ufunc(self.func_of(op)?, &operands);
            }
            _ => {}
        }
        // A power of integers is a loop.
        let is_loop = op == BinaryOp::MatMul
            || (op == BinaryOp::Pow
                && self.known_value(b).is_none_or(|exponent| exponent.as_int().is_some_and(|n| !(0..64).contains(&n))));
        (if is_loop { Self::split_all } else { Self::split_numbers })(self, &operands, &mut |this, operands| {
            match operands {
                [Sym::Running(_), _] | [_, Sym::Running(_)] => this.running_binary(op, &operands[0], &operands[1]),
                _ if op == BinaryOp::MatMul => this.call_by_path("numpy.matmul", operands.to_vec().into()),
                [Sym::Number(a), Sym::Number(b)] => this.arithmetic(op, a, b),
                [a, b] if a.is_array() || b.is_array() => this.ufunc(this.func_of(op)?, operands),
                [Sym::Known(Value::Str(_)), _] if op == BinaryOp::Mod => {
                    Ok(Sym::record(Compound::Percent, operands.to_vec()))
                }
                [a, b] if op == BinaryOp::Add && is_text(a) && is_text(b) => {
                    this.bounded(Sym::record(Compound::Text, operands.to_vec()))
                }
                [Sym::Record(form @ (Compound::Tuple | Compound::List), a), Sym::Record(other, b)]
                    if op == BinaryOp::Add && form == other =>
                {
                    this.bounded(Sym::record(form.clone(), a.iter().chain(b.iter()).cloned()))
                }
                [Sym::Record(form @ (Compound::Tuple | Compound::List), items), times]
                | [times, Sym::Record(form @ (Compound::Tuple | Compound::List), items)]
                    if op == BinaryOp::Mul
                        && let Some(times @ ..=16) = times.as_constant_int() =>
                {
                    this.bounded(Sym::record(form.clone(), (0..times).flat_map(|_| items.iter().cloned())))
                }
                [Sym::Record(Compound::List, items), times @ Sym::Number(_)]
                    if op == BinaryOp::Mul && items.len() == 1 =>
                {
                    this.repeated(&items[0], times)
                }
                [Sym::Number(a), Sym::Known(huge @ Value::BigInt(_))]
                    if (op == BinaryOp::Div || a.ty().kind() == Kind::Float)
                        && let Some(rounded) = huge.as_float().filter(|rounded| rounded.is_finite()) =>
                {
                    this.require_one_rounding(a, huge, rounded)?;
                    this.arithmetic(op, a, &Number::float(this.b.float(Ty::F64, rounded)))
                }
                [Sym::Number(_), other] | [other, _] => Err(this.unexpected(&format!("'{}' on", op.symbol()), other)),
                _ => unreachable!("there are two operands"),
            }
        })
    }

    pub fn func_of(&self, op: BinaryOp) -> Staged<Func> {
        binary_func(op).ok_or_else(|| self.unsupported(format!("'{}=' has no compiled form", op.symbol())))
    }

    pub fn unary(&mut self, op: UnaryOp, operand: &Sym<'b>) -> Staged<Sym<'b>> {
        if let Some(result) = self.call_special(operand, op.special_method(), Default::default())? {
            return Ok(result);
        }
        let operand = &self.plain_for(operand, &[])?;
        let func = match op {
            UnaryOp::Neg => Func::Negative,
            UnaryOp::Pos => Func::Positive,
            UnaryOp::Invert => Func::Invert,
        };
        self.split_numbers(std::slice::from_ref(operand), &mut |this, operands| match &operands[0] {
            Sym::Number(number) if number.ty().weak => match (op, number.as_int()) {
                (UnaryOp::Neg, Some(int)) if let Some(known) = int.constant() => this.constant(&(-known).into()),
                (UnaryOp::Pos, Some(int)) => Ok(int.into()),
                (_, Some(int)) => {
                    this.python_ints(BinaryOp::Sub, &this.int(-i128::from(op == UnaryOp::Invert)), &int).map(Sym::from)
                }
                (_, None) => Ok(this.scalar_ufunc(func, std::slice::from_ref(number))?.cast(number.ty()).into()),
            },
            operand @ Sym::Record(..) => Err(this.unexpected(&format!("'{}' on", op.symbol()), operand)),
            _ => this.ufunc(func, operands),
        })
    }

    pub fn compare(&mut self, op: CompareOp, a: &Sym<'b>, b: &Sym<'b>) -> Staged<Sym<'b>> {
        if self.has_instance(&[a, b]) {
            return self.special_compare(op, a, b);
        }
        let is_equality = matches!(op, CompareOp::Eq | CompareOp::Ne);
        let constant =
            |this: &Self, is_equal: bool| Ok(Truth::new(this.b.bool(is_equal == (op == CompareOp::Eq))).into());
        self.split_numbers(&[a.clone(), b.clone()], &mut |this, operands| match operands {
            [running @ Sym::Running(_), _] | [_, running @ Sym::Running(_)] => {
                Err(this.unexpected("comparing", running))
            }
            [Sym::Number(a), Sym::Number(b)] => this.compare_numbers(op, a, b).map(Sym::from),
            [a, b] if a.is_array() || b.is_array() => this.ufunc(compare_func(op), operands),
            [Sym::Record(form @ (Compound::Tuple | Compound::List), _), Sym::Record(other, _)] if form == other => {
                this.compare_items(op, &operands[0], &operands[1])
            }
            [Sym::Known(a), Sym::Known(b)] => {
                let result = this.interp.compare(op, a.clone(), b.clone());
                let result = this.or_fail(result)?;
                this.constant(&result)
            }
            [a, b] if a.has_characters() && b.has_characters() => {
                let (a, b) = (this.codes(a)?, this.codes(b)?);
                this.compare_items(op, &a, &b)
            }
            // An `int` too large for a register is beyond any that is in one.
            [Sym::Number(Number::Int(NumType::INT, _)), Sym::Known(huge @ Value::BigInt(_))] => {
                let result = this.interp.compare(op, Value::Int(0), huge.clone());
                this.or_fail(result).and_then(|result| this.constant(&result))
            }
            [Sym::Known(Value::None), _] | [_, Sym::Known(Value::None)] if is_equality => constant(this, false),
            [text, Sym::Number(_)] | [Sym::Number(_), text] if is_equality && text.has_characters() => {
                constant(this, false)
            }
            [Sym::Number(_), other] | [other, _] => Err(this.unexpected("comparing", other)),
            _ => unreachable!("there are two operands"),
        })
    }

    fn compare_items(&mut self, op: CompareOp, a: &Sym<'b>, b: &Sym<'b>) -> Staged<Sym<'b>> {
        let ints = |sym: &Sym<'b>| {
            let int =
                |item: &Sym<'b>| if let Sym::Number(Number::Int(_, int)) = item { Some(int.clone()) } else { None };
            sym.items()?.iter().map(int).collect::<Option<Vec<_>>>()
        };
        let (Some(left), Some(right), CompareOp::Eq | CompareOp::Ne) = (ints(a), ints(b), op) else {
            return self.call_form("builtins._compare_items", &[a.clone(), Sym::text(op.symbol()), b.clone()]);
        };
        // Shapes are compared with no branch, and in a way that the host can follow.
        let is_equal =
            left.iter().zip(&right).fold(Truth::new(self.b.bool(left.len() == right.len())), |so_far, (x, y)| {
                let next = self.compare_ints(CompareOp::Eq, x, y);
                match so_far.constant() {
                    Some(true) => next,
                    _ => Truth {
                        formula: so_far.formula.with(Op::Min, &next.formula),
                        ..Truth::new(so_far.val & next.val)
                    },
                }
            });
        Ok(if op == CompareOp::Eq { is_equal } else { is_equal.negated() }.into())
    }

    pub fn compare_numbers(&mut self, op: CompareOp, a: &Number<'b>, b: &Number<'b>) -> Staged<Number<'b>> {
        let is_python = a.ty().weak && b.ty().weak;
        if is_python
            && [a, b].iter().any(|each| each.ty().kind() == Kind::Complex)
            && !matches!(op, CompareOp::Eq | CompareOp::Ne)
        {
            return Err(self.fail(ErrorKind::TypeError, "complex numbers have no order"));
        }
        if is_python && let Some(holds) = self.compare_exactly(op, a, b)? {
            return Ok(Number::Bool(NumType::BOOL, Truth::new(holds)));
        }
        let result = self.scalar_ufunc(compare_func(op), &[a.clone(), b.clone()])?;
        Ok(result.cast(NumType { dtype: DType::Bool, weak: is_python }))
    }
}

fn is_text(sym: &Sym<'_>) -> bool {
    sym.has_characters() || matches!(sym, Sym::Record(Compound::Text | Compound::Percent | Compound::Format, _))
}
