//! Arithmetic among Python's own numbers, which raises where NumPy's would give an infinity or a NaN.

use frit_gpu::element::{Num, float};
use frit_gpu::kernel::Val;
use frit_gpu::{DType, Kind};

use super::ufuncs::uniform_signature;
use crate::inputs::NumType;
use crate::specialise::symbols::{Int, Number, Sym};
use crate::specialise::{Specialiser, Staged, unsupported};
use frit_interp::{BinaryOp, ErrorKind};

impl<'b> Specialiser<'_, 'b> {
    pub fn arithmetic(&mut self, op: BinaryOp, a: &Number<'b>, b: &Number<'b>) -> Staged<Sym<'b>> {
        if !(a.ty().weak && b.ty().weak) {
            return self.scalar_ufunc(self.func_of(op)?, &self.widened([a, b])).map(Sym::from);
        }
        let is_bitwise = matches!(op, BinaryOp::BitAnd | BinaryOp::BitOr | BinaryOp::BitXor);
        match (a.as_int(), b.as_int(), op) {
            _ if is_bitwise && a.ty() == NumType::BOOL && b.ty() == NumType::BOOL => {
                Ok(self.scalar_ufunc(self.func_of(op)?, &[a.clone(), b.clone()])?.cast(NumType::BOOL).into())
            }
            (Some(x), Some(y), BinaryOp::Pow) => self.int_power(&x, &y),
            (Some(x), Some(y), _) if op != BinaryOp::Div => self.python_ints(op, &x, &y).map(Sym::from),
            _ if is_bitwise || matches!(op, BinaryOp::Shl | BinaryOp::Shr) => {
                Err(self.fail(ErrorKind::TypeError, &format!("'{}' needs integers", op.symbol())))
            }
            _ if a.ty().kind() == Kind::Complex || b.ty().kind() == Kind::Complex => {
                self.python_complex(op, a, b).map(Sym::from)
            }
            (x, y, _) => {
                let is_of_ints = x.is_some() && y.is_some();
                if matches!(op, BinaryOp::Div | BinaryOp::FloorDiv | BinaryOp::Mod) && !self.is_kernel() {
                    let message = match op {
                        BinaryOp::Div if is_of_ints => "division by zero",
                        BinaryOp::Div => "float division by zero",
                        _ => "float division or modulo by zero",
                    };
                    let is_zero = self.truth_of(b).negated();
                    self.check(&is_zero, ErrorKind::ZeroDivisionError, message, &[])?;
                }
                if let (Some(x), Some(y), false) = (&x, &y, self.is_kernel()) {
                    return self.true_quotient(x, y).map(|quotient| Number::float(quotient).into());
                }
                let (x, y) = (self.cast(a, NumType::FLOAT).num().re, self.cast(b, NumType::FLOAT).num().re);
                let result = match op {
                    BinaryOp::Add => x + y,
                    BinaryOp::Sub => x - y,
                    BinaryOp::Mul => x * y,
                    BinaryOp::Div => x / y,
                    BinaryOp::FloorDiv => float::divmod(x, y).0,
                    BinaryOp::Mod => float::divmod(x, y).1,
                    _ => self.float_power(x, y)?,
                };
                Ok(Number::float(result).into())
            }
        }
    }

    fn int_power(&mut self, base: &Int<'b>, exponent: &Int<'b>) -> Staged<Sym<'b>> {
        let Some(count @ 0..64) = exponent.constant() else {
            return self.call_form("builtins._int_power", &[base.clone().into(), exponent.clone().into()]);
        };
        let mut power = self.int(1);
        for bit in (0..6).rev() {
            power = self.python_ints(BinaryOp::Mul, &power, &power)?;
            if count >> bit & 1 == 1 {
                power = self.python_ints(BinaryOp::Mul, &power, base)?;
            }
        }
        Ok(power.into())
    }

    fn float_power(&mut self, x: Val<'b>, y: Val<'b>) -> Staged<Val<'b>> {
        let power = match y.constant().map(|known| known.as_float()) {
            _ if !self.is_parallel() => self.unchecked(&frit_interp::math::POW, &[x, y]),
            Some(2.0) => x * x,
            _ => float::power(x, y),
        };

        self.rarely(!is_finite(power) & !self.is_kernel(), |this| {
            let is_wrong = is_finite(x) & is_finite(y);
            this.check_that_not(
                is_wrong & x.eq(0.0),
                ErrorKind::ZeroDivisionError,
                "0.0 cannot be raised to a negative power",
            )?;
            let complex = "a negative number to a fractional power is complex: inside prange, write complex(x) ** y";
            this.check_that_not(is_wrong & power.is_nan(), ErrorKind::ValueError, complex)?;
            this.check_that_not(is_wrong, ErrorKind::OverflowError, "the power is too large for a float")
        })?;
        Ok(power)
    }

    fn python_complex(&mut self, op: BinaryOp, a: &Number<'b>, b: &Number<'b>) -> Staged<Number<'b>> {
        let ty = NumType::python(DType::Complex128);
        let (x, y) = (a.cast(ty).num(), b.cast(ty).num());
        let times = |x: Num<'b>, y: Num<'b>| {
            let (x, y) = (x.as_complex(), y.as_complex());
            Num { dtype: ty.dtype, re: x.re * y.re - x.im * y.im, im: Some(x.re * y.im + x.im * y.re) }
        };
        let result = match (op, b.constant()) {
            (BinaryOp::Add | BinaryOp::Sub, _) => uniform_signature(self.func_of(op)?, ty.dtype).apply(&[x, y]),
            (BinaryOp::Mul, _) => times(x, y),
            (BinaryOp::Pow, Some(count @ 1.0..=16.0)) if count.fract() == 0.0 => {
                let (mut power, mut square) = (Number::from(self.int(1)).cast(ty).num(), x);
                for bit in 0..5 {
                    power = if count as u32 >> bit & 1 == 1 { times(power, square) } else { power };
                    square = times(square, square);
                }
                let is_infinite = power.re.abs().eq(f64::INFINITY) | power.part(1).abs().eq(f64::INFINITY);
                self.check_that_not(
                    is_infinite,
                    ErrorKind::OverflowError,
                    "the power is too large for a complex number",
                )?;
                power
            }
            (BinaryOp::Div | BinaryOp::Pow, _) if self.is_parallel() => {
                let is_zero = match op {
                    BinaryOp::Div => !self.truth_of(b).val,
                    _ => !self.truth_of(a).val & (y.re.lt(0.0) | y.part(1).ne(0.0)),
                };
                self.check_that_not(is_zero, ErrorKind::ZeroDivisionError, "complex division by zero")?;
                uniform_signature(self.func_of(op)?, ty.dtype).apply(&[x, y])
            }
            _ => unsupported!(self, "'{}' on complex numbers has no compiled form", op.symbol()),
        };
        Ok(Number::Inexact(ty, result))
    }
}

pub fn is_finite(value: Val<'_>) -> Val<'_> {
    value.abs().lt(f64::INFINITY)
}
