//! What each [`Func`] computes, as IR. Every result is rounded to its dtype, so fusing never changes a value.

use super::func::{Func, Signature};
use super::num::Num;
use super::scaled::BEYOND_RANGE;
use super::{float, integer};
use crate::ir::{Compare, Ty, Unary, Val};
use crate::maths::{self, complex};
use crate::{DType, Kind};

impl Signature {
    /// Casts the operands, and applies the function.
    pub fn apply<'b>(&self, operands: &[Num<'b>]) -> Num<'b> {
        let operand = |index: usize| operands[index].cast(self.inputs[index]);
        let (a, b) = (operand(0), operand(self.func.arity().min(2) - 1));
        let test = |holds| Num::real(DType::Bool, holds);
        match self.func {
            Func::Where => Num::select(a.re, b, operand(2)),
            Func::Positive => a,
            Func::Real => Num::real(self.output, a.re),
            Func::Imag => Num::real(self.output, a.as_complex().im),
            Func::Complex => Num { dtype: self.output, re: a.re, im: Some(b.re) },
            Func::Equal => test(compare(Compare::Eq, a, b)),
            Func::NotEqual => test(compare(Compare::Ne, a, b)),
            Func::Less => test(compare(Compare::Lt, a, b)),
            Func::LessEqual => test(compare(Compare::Le, a, b)),
            Func::Greater => test(compare(Compare::Gt, a, b)),
            Func::GreaterEqual => test(compare(Compare::Ge, a, b)),
            Func::IsNan => test(a.is_nan()),
            Func::IsInf => test(a.any_float_part(|part| part.abs().eq(f64::INFINITY))),
            Func::IsFinite => test(!a.any_float_part(|part| !part.abs().lt(f64::INFINITY))),
            Func::Maximum | Func::Minimum | Func::Fmax | Func::Fmin => extreme(self.func, a, b),
            _ => match a.dtype.kind() {
                Kind::Bool => test(on_booleans(self.func, a.re, b.re)),
                Kind::Signed | Kind::Unsigned => Num::real(self.output, on_integers(self.func, a.re, b.re)).rounded(),
                Kind::Float => Num::real(self.output, on_floats(self.func, a, b)).rounded(),
                Kind::Complex => on_complex(self.func, a, b),
            },
        }
    }
}

impl<'b> Num<'b> {
    pub fn is_nan(self) -> Val<'b> {
        self.any_float_part(Val::is_nan)
    }

    fn any_float_part(self, test: impl Fn(Val<'b>) -> Val<'b>) -> Val<'b> {
        self.parts()
            .filter(|part| part.ty().is_float())
            .fold(self.re.builder().bool(false), |any, part| any | test(part))
    }
}

/// The order of a sort: by which parts are NaN, then by the real part, then by the imaginary one.
pub fn comes_before<'b>(a: Num<'b>, b: Num<'b>) -> Val<'b> {
    let keys = |value: Num<'b>| {
        let nans = value.parts().filter(|part| part.ty().is_float()).map(Val::is_nan);
        nans.chain(value.parts()).collect::<Vec<_>>()
    };
    let less = |a: Val<'b>, b: Val<'b>| if a.ty() == Ty::Bool { !a & b } else { a.lt(b) };
    let never = a.re.builder().bool(false);
    keys(a).into_iter().zip(keys(b)).rfold(never, |later, (a, b)| less(a, b) | (!less(b, a) & later))
}

/// Complex numbers order by their real parts first. The operands have one dtype, or are `int64` and `uint64`.
pub fn compare<'b>(op: Compare, a: Num<'b>, b: Num<'b>) -> Val<'b> {
    if a.dtype != b.dtype {
        let negative = if a.re.ty().is_signed() { a.re.lt(0) } else { b.re.lt(0) };
        let sign = |operand: Num<'b>| operand.re.builder().int(Ty::I32, -i32::from(operand.re.ty().is_signed()));
        return negative.select(sign(a).compare(op, sign(b)), a.re.to(Ty::U64).compare(op, b.re.to(Ty::U64)));
    }
    let (Some(a_im), Some(b_im)) = (a.im, b.im) else { return a.re.compare(op, b.re) };
    match op {
        Compare::Eq => a.re.eq(b.re) & a_im.eq(b_im),
        Compare::Ne => a.re.ne(b.re) | a_im.ne(b_im),
        _ => a.re.eq(b.re).select(a_im.compare(op, b_im), a.re.compare(op, b.re) & !(a_im.is_nan() | b_im.is_nan())),
    }
}

/// `maximum` and `minimum` keep a NaN; `fmax` and `fmin` pass over it.
fn extreme<'b>(func: Func, a: Num<'b>, b: Num<'b>) -> Num<'b> {
    let larger = matches!(func, Func::Maximum | Func::Fmax);
    match a.dtype.kind() {
        Kind::Bool => a.map(|x| if larger { x | b.re } else { x & b.re }),
        Kind::Signed | Kind::Unsigned => a.map(|x| if larger { x.max(b.re) } else { x.min(b.re) }),
        Kind::Float | Kind::Complex => {
            let decided = if matches!(func, Func::Maximum | Func::Minimum) { a.is_nan() } else { b.is_nan() };
            Num::select(compare(if larger { Compare::Gt } else { Compare::Lt }, a, b) | decided, a, b)
        }
    }
}

fn on_booleans<'b>(func: Func, a: Val<'b>, b: Val<'b>) -> Val<'b> {
    match func {
        Func::Add | Func::LogicalOr | Func::BitwiseOr => a | b,
        Func::Multiply | Func::LogicalAnd | Func::BitwiseAnd => a & b,
        Func::LogicalXor | Func::BitwiseXor => a ^ b,
        Func::LogicalNot | Func::Invert => !a,
        Func::Absolute | Func::Floor | Func::Ceil | Func::Trunc => a,
        _ => unreachable!("{func:?} does not resolve to bool"),
    }
}

fn on_integers<'b>(func: Func, a: Val<'b>, b: Val<'b>) -> Val<'b> {
    match func {
        Func::Add => a + b,
        Func::Subtract => a - b,
        Func::Multiply | Func::Square => a * b,
        Func::FloorDivide => integer::divmod(a, b).0,
        Func::Remainder => integer::divmod(a, b).1,
        Func::Fmod => integer::fmod(a, b),
        Func::Power => integer::power(a, b),
        Func::Negative => -a,
        Func::Absolute => integer::magnitude(a).to(a.ty()),
        Func::Sign => a.gt(0).to(a.ty()) - a.lt(0).to(a.ty()),
        Func::Reciprocal => integer::magnitude(a).eq(1).select(a, 0),
        Func::Conjugate | Func::Floor | Func::Ceil | Func::Trunc => a,
        Func::BitwiseAnd => a & b,
        Func::BitwiseOr => a | b,
        Func::BitwiseXor => a ^ b,
        Func::Invert => !a,
        Func::LeftShift => integer::shift(a, b, true),
        Func::RightShift => integer::shift(a, b, false),
        Func::BitwiseCount => integer::magnitude(a).unary(Unary::CountOnes).to(Ty::U32),
        Func::Gcd => integer::gcd(a, b),
        Func::Lcm => integer::lcm(a, b),
        _ => unreachable!("{func:?} does not resolve to integers"),
    }
}

fn on_floats<'b>(func: Func, first: Num<'b>, second: Num<'b>) -> Val<'b> {
    let (a, b) = (first.re, second.re);
    match func {
        Func::Add => a + b,
        Func::Subtract => a - b,
        Func::Multiply | Func::Square => a * b,
        Func::Divide => a / b,
        Func::FloorDivide => float::divmod(a, b).0,
        Func::Remainder => float::divmod(a, b).1,
        Func::Fmod => maths::fmod(a, b),
        Func::Power => float::power(a, b),
        Func::Negative => -a,
        Func::Absolute => a.abs(),
        Func::Sign => a.gt(0.0).select(a.lit(1.0), a.lt(0.0).select(a.lit(-1.0), a.abs())),
        Func::Reciprocal => 1.0 / a,
        Func::Conjugate => a,
        Func::Signbit => a.bitcast(a.ty().signed()).lt(0),
        Func::Floor => a.floor(),
        Func::Ceil => a.unary(Unary::Ceil),
        Func::Trunc => a.unary(Unary::Trunc),
        Func::Rint => a.rint(),
        Func::CopySign => a.copysign(b),
        Func::NextAfter => float::next_after(first, second),
        Func::Ldexp => maths::ldexp(a, b.max(-BEYOND_RANGE).min(BEYOND_RANGE).to(Ty::I32)),
        Func::Sqrt => a.sqrt(),
        Func::Cbrt => maths::cbrt(a),
        Func::Hypot => maths::hypot(a, b),
        Func::Exp => maths::exp(a),
        Func::Exp2 => maths::exp2(a),
        Func::Expm1 => maths::expm1(a),
        Func::Log => maths::log(a),
        Func::Log2 => maths::log2(a),
        Func::Log10 => maths::log10(a),
        Func::Log1p => maths::log1p(a),
        Func::LogAddExp => maths::logaddexp(a, b),
        Func::LogAddExp2 => maths::logaddexp2(a, b),
        Func::Sin => maths::sin(a),
        Func::Cos => maths::cos(a),
        Func::Tan => maths::tan(a),
        Func::Arcsin => maths::asin(a),
        Func::Arccos => maths::acos(a),
        Func::Arctan => maths::atan(a),
        Func::Arctan2 => maths::atan2(a, b),
        Func::Sinh => maths::sinh(a),
        Func::Cosh => maths::cosh(a),
        Func::Tanh => maths::tanh(a),
        Func::Arcsinh => maths::asinh(a),
        Func::Arccosh => maths::acosh(a),
        Func::Arctanh => maths::atanh(a),
        Func::Erf => maths::erf(a),
        Func::Erfc => maths::erfc(a),
        Func::Erfinv => maths::erfinv(a),
        Func::Ndtri => maths::ndtri(a),
        Func::Gamma => maths::gamma(a),
        Func::Gammaln => maths::gammaln(a),
        Func::Digamma => maths::digamma(a),
        _ => unreachable!("{func:?} does not resolve to floats"),
    }
}

fn on_complex<'b>(func: Func, first: Num<'b>, second: Num<'b>) -> Num<'b> {
    let (a, b) = (first.as_complex(), second.as_complex());
    let of = |re, im| complex::Complex { re, im };
    let result = match func {
        Func::Absolute => return Num::real(first.dtype.real(), complex::abs(a)),
        Func::Add => of(a.re + b.re, a.im + b.im),
        Func::Subtract => of(a.re - b.re, a.im - b.im),
        Func::Multiply | Func::Square => complex::mul(a, b),
        Func::Divide => complex::div(a, b),
        Func::Power => complex::pow(a, b),
        Func::Negative => of(-a.re, -a.im),
        Func::Sign => complex::sign(a),
        Func::Reciprocal => complex::reciprocal(a),
        Func::Conjugate => of(a.re, -a.im),
        Func::Rint => of(a.re.rint(), a.im.rint()),
        Func::Sqrt => complex::sqrt(a),
        Func::Exp => complex::exp(a),
        Func::Exp2 => complex::exp2(a),
        Func::Expm1 => complex::expm1(a),
        Func::Log => complex::log(a),
        Func::Log2 => complex::log2(a),
        Func::Log10 => complex::log10(a),
        Func::Log1p => complex::log1p(a),
        Func::Sin => complex::sin(a),
        Func::Cos => complex::cos(a),
        Func::Tan => complex::tan(a),
        Func::Arcsin => complex::asin(a),
        Func::Arccos => complex::acos(a),
        Func::Arctan => complex::atan(a),
        Func::Sinh => complex::sinh(a),
        Func::Cosh => complex::cosh(a),
        Func::Tanh => complex::tanh(a),
        Func::Arcsinh => complex::asinh(a),
        Func::Arccosh => complex::acosh(a),
        Func::Arctanh => complex::atanh(a),
        _ => unreachable!("{func:?} does not resolve to complex numbers"),
    };
    Num::complex(first.dtype, result)
}
