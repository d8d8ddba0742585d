//! The primitives of the module `math`, by the table in `frit_interp::math`.
//!
//! Invariant: a hot loop calls the very functions that the interpreter does, so its results do not change when it
//! becomes hot. A parallel loop uses frit's own, which are the same on every device.

use frit_gpu::element::Num;
use frit_gpu::kernel::Val;
use frit_gpu::{DType, Func, Kind};
use frit_interp::BinaryOp;
use frit_interp::math::{self, DOMAIN_ERROR, Infinity, RANGE_ERROR, REAL_FUNCTIONS, RealFunction};

use super::{Primitives, rest};
use crate::formula::{INT64, Op};
use crate::inputs::NumType;
use crate::specialise::scalars::{is_finite, uniform_signature};
use crate::specialise::symbols::{Int, Number, Sym, Truth};
use crate::specialise::{Specialiser, Staged};

/// Past this exponent, `ldexp` takes every float to zero or to infinity.
const WIDEST_SHIFT: i128 = 9999;

pub(super) const PRIMITIVES: Primitives = &[
    ("math._real", |this, args| this.real(&args[0]).map(|x| Number::float(x).into())),
    ("math._integer", |this, args| this.index_number(&args[0]).map(Sym::from)),
    ("math.floor", |this, args| this.rounded(Func::Floor, &args[0])),
    ("math.ceil", |this, args| this.rounded(Func::Ceil, &args[0])),
    ("math.trunc", |this, args| this.rounded(Func::Trunc, &args[0])),
    ("math.isnan", |this, args| Ok(Truth::new(this.real(&args[0])?.is_nan()).into())),
    ("math.isinf", |this, args| Ok(Truth::new(this.real(&args[0])?.abs().eq(f64::INFINITY)).into())),
    ("math.isfinite", |this, args| Ok(Truth::new(is_finite(this.real(&args[0])?)).into())),
    ("math.log", |this, args| {
        let logarithm = this.apply_real(&math::LOG, &args[..1])?;
        if args[1].is_none() {
            return Ok(logarithm);
        }
        this.apply_real(&math::LOG, &args[1..]).and_then(|divisor| this.binary(BinaryOp::Div, &logarithm, &divisor))
    }),
    ("math.hypot", |this, args| {
        let sides = rest(&args[0]).iter().map(|side| this.real(side)).collect::<Staged<Vec<_>>>()?;
        let Some((first, others)) = sides.split_first() else { return this.constant(&0.0.into()) };
        let length = others.iter().fold(first.abs(), |length, &next| this.unchecked(&math::HYPOT, &[length, next]));
        Ok(Number::float(length).into())
    }),
    ("math.ldexp", |this, args| {
        let (exponent, x) = (this.index_number(&args[1])?, this.real(&args[0])?);
        let exponent = this.exact(Op::Min, &exponent, &this.int(WIDEST_SHIFT));
        let exponent = this.exact(Op::Max, &exponent, &this.int(-WIDEST_SHIFT));
        let scaled = this.scalar_ufunc(Func::Ldexp, &[Number::float(x), exponent.into()])?.num().re;
        this.check_result(Infinity::Overflow, &[x], scaled).map(|()| Number::float(scaled).into())
    }),
    ("math.gcd", |this, args| {
        let divisor = rest(&args[0]).iter().try_fold(this.int(0), |divisor, next| {
            let size = this.index_number(next).and_then(|next| this.size_of(&next))?;
            if divisor.constant() == Some(0) {
                return Ok(size);
            }
            let common = this.scalar_ufunc(Func::Gcd, &[divisor.into(), size.into()])?;
            Staged::Ok(Int::between(common.num().re, (0, INT64.1)))
        });
        divisor.map(Sym::from)
    }),
    ("math.prod", |this, args| {
        this.split(&args[0], &mut |this, items| this.call_form("builtins._product", &[items.clone(), args[1].clone()]))
    }),
];

pub(super) fn real_function(path: &str) -> Option<&'static RealFunction> {
    let name = path.strip_prefix("math.")?;
    REAL_FUNCTIONS.iter().find(|function| function.name == name)
}

impl<'b> Specialiser<'_, 'b> {
    /// A real number of any type, as a `float`.
    pub fn real(&mut self, sym: &Sym<'b>) -> Staged<Val<'b>> {
        let sym = self.unboxed(sym)?;
        let float = self.as_one(&sym, &mut |this, number| match number.ty().kind() {
            Kind::Complex => Err(this.unexpected("taking a float from", &number.clone().into())),
            _ => Ok(number.cast(NumType::FLOAT)),
        });
        Ok(float?.num().re)
    }

    fn rounded(&mut self, rounding: Func, sym: &Sym<'b>) -> Staged<Sym<'b>> {
        let sym = self.unboxed(sym)?;
        self.split_numbers(&[sym], &mut |this, sym| match &sym[0] {
            Sym::Number(number) if number.ty().kind() < Kind::Complex => this.whole(rounding, number),
            other => Err(this.unexpected("rounding", other)),
        })
    }

    pub(super) fn apply_real(&mut self, function: &RealFunction, args: &[Sym<'b>]) -> Staged<Sym<'b>> {
        if let Some(single) = self.in_single_precision(function.func, args) {
            return Ok(single);
        }
        let args = args.iter().map(|arg| self.real(arg)).collect::<Staged<Vec<_>>>()?;
        let result = self.unchecked(function, &args);
        match function.func {
            _ if self.is_kernel() => {}
            // This test need not wait for the result.
            Func::Sqrt => self.check_that_not(args[0].lt(0.0), DOMAIN_ERROR.0, DOMAIN_ERROR.1)?,
            _ => self.check_result(function.infinity, &args, result)?,
        }
        Ok(Number::float(result).into())
    }

    /// The result, whether or not Python would raise an error for it.
    pub fn unchecked(&mut self, function: &RealFunction, args: &[Val<'b>]) -> Val<'b> {
        if !self.is_parallel() && !function.is_exact() {
            return self.b.call_host(function.name, function.host, args[0], args[args.len() - 1]);
        }
        let args: Vec<_> = args.iter().map(|&arg| Num::real(DType::Float64, arg)).collect();
        uniform_signature(function.func, DType::Float64).apply(&args).re
    }

    /// Fails as [`Infinity::checked`] does.
    fn check_result(&mut self, infinity: Infinity, args: &[Val<'b>], result: Val<'b>) -> Staged<()> {
        let is_pole = match infinity {
            Infinity::Never | Infinity::Allowed => return Ok(()),
            Infinity::Pole | Infinity::Overflow => self.b.bool(infinity == Infinity::Pole),
            Infinity::PoleAtZero => args[0].eq(0.0),
            Infinity::PolesUpToZero => args[0].le(0.0) & args[0].eq(args[0].rint()),
        };
        self.rarely(!is_finite(result), |this| {
            let is_new_nan = args.iter().fold(result.is_nan(), |is_new, arg| is_new & !arg.is_nan());
            let is_new_infinity = args.iter().fold(!result.is_nan(), |is_new, &arg| is_new & is_finite(arg));
            this.check_that_not(is_new_nan | (is_new_infinity & is_pole), DOMAIN_ERROR.0, DOMAIN_ERROR.1)?;
            this.check_that_not(is_new_infinity & !is_pole, RANGE_ERROR.0, RANGE_ERROR.1)
        })
    }
}
