//! NumPy's functions on scalars, and its conversions.

use frit_gpu::element::{Num, Signature};
use frit_gpu::kernel::Ty;
use frit_gpu::{DType, Func, Kind};

use crate::formula::{INT64, Op, within};
use crate::inputs::NumType;
use crate::specialise::symbols::{Int, Number, Sym, Truth};
use crate::specialise::{Specialiser, Staged};
use frit_interp::arrays::{compare_func, may_not_fit};
use frit_interp::{BinaryOp, CompareOp, ErrorKind};

const COMPARISONS: [CompareOp; 6] =
    [CompareOp::Eq, CompareOp::Ne, CompareOp::Lt, CompareOp::Le, CompareOp::Gt, CompareOp::Ge];

/// What the last operand is, which decides how a power is computed.
#[derive(Clone, Copy, PartialEq)]
pub enum Exponent {
    /// The interpreter's kernel would have it compiled in.
    Literal,
    Scalar,
    Element,
}

impl<'b> Specialiser<'_, 'b> {
    /// One of NumPy's functions, on scalars.
    pub fn scalar_ufunc(&mut self, func: Func, operands: &[Number<'b>]) -> Staged<Number<'b>> {
        self.element_ufunc(func, operands, Exponent::Scalar)
    }

    /// The same for one element of an array.
    pub fn element_ufunc(&mut self, func: Func, operands: &[Number<'b>], last: Exponent) -> Staged<Number<'b>> {
        let types: Vec<_> = operands.iter().map(|operand| operand.ty().operand()).collect();
        let mut signature = self.or_fail(func.resolve(&types))?;
        let (output, ints) =
            (NumType::numpy(signature.output), operands.iter().map(Number::as_int).collect::<Option<Vec<_>>>());
        if let (Some([a, b]), Some(op)) =
            (ints.as_deref(), COMPARISONS.into_iter().find(|&op| compare_func(op) == func))
        {
            return Ok(Number::Bool(output, self.compare_ints(op, a, b)));
        }
        let cast = operands.iter().zip(signature.inputs).map(|(operand, dtype)| self.as_element(operand, dtype));
        let operands = cast.collect::<Staged<Vec<_>>>()?;
        if let [Number::Int(_, a), Number::Int(_, b)] = &operands[..]
            && let Some(exact) = self.without_wrapping(func, a, b, signature.output)
        {
            return Ok(Number::Int(output, exact));
        }
        let nums: Vec<Num<'b>> = operands.iter().map(Number::num).collect();
        if func == Func::Power {
            if let Number::Int(_, exponent) = &operands[1] {
                let is_negative = self.compare_ints(CompareOp::Lt, exponent, &self.int(0));
                let message = "Integers to negative integer powers are not allowed: make the base a float";
                self.check(&is_negative, ErrorKind::ValueError, message, &[])?;
            }
            if last == Exponent::Element {
                return Ok(Number::new(signature.call(&nums), false));
            }
            // NumPy computes these powers by simpler functions.
            let simpler = [(2.0, Func::Square), (1.0, Func::Positive), (0.5, Func::Sqrt), (-1.0, Func::Reciprocal)];
            match operands[1].constant().or_else(|| {
                nums[1]
                    .re
                    .constant()
                    .filter(|_| nums[1].part(1).constant().is_some_and(|im| im.bits == 0))
                    .map(|re| re.as_float())
            }) {
                Some(exponent) => {
                    signature.func =
                        simpler.into_iter().find(|(known, _)| *known == exponent).map_or(func, |(_, func)| func)
                }
                None if signature.output.kind() >= Kind::Float => {
                    let is_real = nums[1].im.map_or(self.b.bool(true), |im| im.eq(0.0));
                    let power = simpler.into_iter().fold(signature.call(&nums), |power, (exponent, func)| {
                        Num::select(
                            nums[1].re.eq(exponent) & is_real,
                            Signature { func, ..signature }.apply(&nums),
                            power,
                        )
                    });
                    return Ok(Number::new(power, false));
                }
                None => {}
            }
            // Otherwise the interpreter's power knows no constant exponents, which may round differently.
            if signature.func == Func::Power && !self.is_parallel() && last != Exponent::Literal {
                return Ok(Number::new(signature.call(&nums), false));
            }
        }
        Ok(Number::new(signature.apply(&nums), false))
    }

    /// The result with its bounds, where NumPy's wrapping arithmetic cannot differ from exact arithmetic.
    fn without_wrapping(&mut self, func: Func, a: &Int<'b>, b: &Int<'b>, dtype: DType) -> Option<Int<'b>> {
        let room =
            dtype.integer_range().filter(|_| self.state.facts.fits_64_bits(a) && self.state.facts.fits_64_bits(b))?;
        let op = match func {
            Func::Add => Op::Add,
            Func::Subtract => Op::Sub,
            Func::Multiply => Op::Mul,
            Func::Minimum => Op::Min,
            Func::Maximum => Op::Max,
            Func::FloorDivide if self.bounds(b).0 > 0 => Op::FloorDiv,
            Func::Remainder if self.bounds(b).0 > 0 => Op::Mod,
            Func::BitwiseAnd => return Some(self.bitwise(BinaryOp::BitAnd, a, b)),
            _ => return None,
        };
        let bounds = self.result_bounds(op, a, b);
        (within(bounds, room) && within(bounds, INT64)).then(|| self.exact(op, a, b))
    }

    /// Converts as `astype` does.
    pub fn cast(&self, number: &Number<'b>, ty: NumType) -> Number<'b> {
        let promoted = self.integers.promotions.get(&(number.register(), ty.dtype)).filter(|_| number.ty().weak);
        promoted.map_or_else(|| number.cast(ty), |&num| Number::Inexact(ty, num))
    }

    /// Converts as NumPy does for an operand, or for an array's elements: a Python number must fit.
    pub fn as_element(&mut self, number: &Number<'b>, dtype: DType) -> Staged<Number<'b>> {
        if number.ty().weak { self.packed(number, dtype) } else { Ok(number.cast(NumType::numpy(dtype))) }
    }

    /// Converts as NumPy does for a scalar that is assigned: one of its own must fit a signed integer too.
    pub fn packed(&mut self, number: &Number<'b>, dtype: DType) -> Staged<Number<'b>> {
        let (from, to) = (number.ty(), NumType::numpy(dtype));
        if from.weak && from.kind() == Kind::Complex && !dtype.is_complex() && dtype != DType::Bool {
            return Err(self.fail(ErrorKind::TypeError, &format!("a complex number cannot be converted to {dtype}")));
        }
        let is_checked = dtype.is_integer() && !self.is_kernel();
        let Some(room) = dtype.integer_range().filter(|_| is_checked && (from.weak || may_not_fit(from.dtype, dtype)))
        else {
            return Ok(self.cast(number, to));
        };
        let real = from.dtype.is_complex().then(|| number.cast(NumType { dtype: from.dtype.real(), ..from }));
        let int = self.truncated(real.as_ref().unwrap_or(number))?;
        let is_outside = Truth::new(self.is_outside(&int, room));
        let message = format!("Python integer {{}} out of bounds for {dtype}");
        self.check(&is_outside, ErrorKind::OverflowError, &message, &[int.clone().into()])?;
        let (low, high) = self.bounds(&int);
        Ok(Number::Int(to, Int { bounds: (low.clamp(room.0, room.1), high.clamp(room.0, room.1)), ..int }))
    }

    /// `int(number)`, but for the check that a `uint64` fits.
    pub fn truncated(&mut self, number: &Number<'b>) -> Staged<Int<'b>> {
        if let Some(int) = number.as_int() {
            return Ok(int);
        }
        if number.ty().kind() == Kind::Complex {
            return Err(self.fail(ErrorKind::TypeError, "a complex number cannot be converted to int"));
        }
        let x = number.num().re;
        self.rarely(!x.abs().lt(2f64.powi(63)), |this| {
            this.check_that_not(x.is_nan(), ErrorKind::ValueError, "cannot convert float NaN to integer")?;
            this.check_that_not(
                x.abs().eq(f64::INFINITY),
                ErrorKind::OverflowError,
                "cannot convert float infinity to integer",
            )?;
            this.check_overflow(x.ne(-(2f64.powi(63))))
        })?;
        Ok(Int::between(x.to(Ty::I64), INT64))
    }

    /// What `operator.index` gives.
    pub fn index_number(&mut self, sym: &Sym<'b>) -> Staged<Int<'b>> {
        let sym = self.unboxed(sym)?;
        let index = self.split_numbers(&[sym], &mut |this, sym| match &sym[0] {
            Sym::Number(number) => {
                match number.as_int().filter(|_| number.ty().weak || number.ty().kind() != Kind::Bool) {
                    Some(int) => this.as_python_int(int).map(Sym::from),
                    None => Err(this.fail(
                        ErrorKind::TypeError,
                        &format!("{} cannot be interpreted as an integer", sym[0].description()),
                    )),
                }
            }
            other => Err(this.unexpected("taking an integer from", other)),
        })?;
        let Sym::Number(Number::Int(_, int)) = index else { unreachable!("integers merge into an integer") };
        Ok(int)
    }

    pub fn as_python_int(&mut self, int: Int<'b>) -> Staged<Int<'b>> {
        let is_huge = self.is_outside(&int, INT64);
        self.check_overflow(is_huge)?;
        Ok(Int { bounds: (int.bounds.0.min(INT64.1), int.bounds.1.min(INT64.1)), ..int })
    }
}

/// A function whose operands and result all have one dtype.
pub fn uniform_signature(func: Func, dtype: DType) -> Signature {
    Signature { func, inputs: [dtype; 3], output: dtype }
}
