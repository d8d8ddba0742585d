//! The module `math`.
//!
//! Invariant: a hot loop calls the very functions that the interpreter does, so its results do not change when
//! it becomes hot. A parallel loop uses frit's own, which are the same on every device.

use frit_gpu::element::Num;
use frit_gpu::kernel::Val;
use frit_gpu::{DType, Func, Kind};

use crate::inputs::NumType;
use crate::specialise::code::Args;
use crate::specialise::scalars::{is_finite, uniform_signature};
use crate::specialise::symbols::{Number, Sym, Truth};
use crate::specialise::{Specialiser, Step};
use frit_interp::{BinaryOp, ErrorKind};

/// What a result that is not finite means, when the arguments are.
#[derive(Clone, Copy, PartialEq)]
enum Trouble {
    Never,
    /// It is outside the domain, or at a pole.
    Domain,
    Overflow,
    /// A pole if the first argument is not positive, and otherwise an overflow.
    Either,
}

type Host = fn(f64, f64) -> f64;

/// With no host function, frit's own is exact.
#[rustfmt::skip]
const FUNCTIONS: &[(&str, Func, Trouble, Option<Host>)] = &[
    ("sqrt", Func::Sqrt, Trouble::Domain, None),
    ("fabs", Func::Absolute, Trouble::Never, None),
    ("copysign", Func::CopySign, Trouble::Never, None),
    ("fmod", Func::Fmod, Trouble::Domain, None),
    ("nextafter", Func::NextAfter, Trouble::Overflow, Some(libm::nextafter)),
    ("cbrt", Func::Cbrt, Trouble::Never, Some(|x, _| x.cbrt())),
    ("exp", Func::Exp, Trouble::Overflow, Some(|x, _| x.exp())),
    ("exp2", Func::Exp2, Trouble::Overflow, Some(|x, _| x.exp2())),
    ("expm1", Func::Expm1, Trouble::Overflow, Some(|x, _| x.exp_m1())),
    ("log", Func::Log, Trouble::Domain, Some(|x, _| x.ln())),
    ("log2", Func::Log2, Trouble::Domain, Some(|x, _| x.log2())),
    ("log10", Func::Log10, Trouble::Domain, Some(|x, _| x.log10())),
    ("log1p", Func::Log1p, Trouble::Domain, Some(|x, _| x.ln_1p())),
    ("sin", Func::Sin, Trouble::Domain, Some(|x, _| x.sin())),
    ("cos", Func::Cos, Trouble::Domain, Some(|x, _| x.cos())),
    ("tan", Func::Tan, Trouble::Domain, Some(|x, _| x.tan())),
    ("asin", Func::Arcsin, Trouble::Domain, Some(|x, _| x.asin())),
    ("acos", Func::Arccos, Trouble::Domain, Some(|x, _| x.acos())),
    ("atan", Func::Arctan, Trouble::Never, Some(|x, _| x.atan())),
    ("atan2", Func::Arctan2, Trouble::Never, Some(f64::atan2)),
    ("sinh", Func::Sinh, Trouble::Overflow, Some(|x, _| x.sinh())),
    ("cosh", Func::Cosh, Trouble::Overflow, Some(|x, _| x.cosh())),
    ("tanh", Func::Tanh, Trouble::Never, Some(|x, _| x.tanh())),
    ("asinh", Func::Arcsinh, Trouble::Never, Some(|x, _| libm::asinh(x))),
    ("acosh", Func::Arccosh, Trouble::Domain, Some(|x, _| libm::acosh(x))),
    ("atanh", Func::Arctanh, Trouble::Domain, Some(|x, _| libm::atanh(x))),
    ("erf", Func::Erf, Trouble::Never, Some(|x, _| libm::erf(x))),
    ("erfc", Func::Erfc, Trouble::Never, Some(|x, _| libm::erfc(x))),
    ("gamma", Func::Gamma, Trouble::Either, Some(|x, _| libm::tgamma(x))),
    ("lgamma", Func::Gammaln, Trouble::Either, Some(|x, _| libm::lgamma(x))),
    ("pow", Func::Power, Trouble::Either, Some(f64::powf)),
    ("hypot", Func::Hypot, Trouble::Never, Some(f64::hypot)),
];

impl<'b> Specialiser<'_, 'b> {
    pub fn math_function(&mut self, func: Func, args: &[Val<'b>]) -> Step<Val<'b>> {
        let host = FUNCTIONS.iter().find_map(|&(name, known, _, host)| Some((name, host.filter(|_| known == func)?)));
        Ok(match host {
            Some((name, host)) if !self.is_parallel() => self.b.call_host(name, host, args[0], args[args.len() - 1]),
            _ => {
                uniform_signature(func, DType::Float64)
                    .apply(&args.iter().map(|&arg| Num::real(DType::Float64, arg)).collect::<Vec<_>>())
                    .re
            }
        })
    }

    pub(super) fn math_builtin(&mut self, name: &str, args: &Args<'b>) -> Step<Option<Sym<'b>>> {
        let real = |arg: &Sym<'b>| match arg {
            Sym::Number(number) if number.ty().kind() < Kind::Complex => Some(number.clone()),
            _ => None,
        };
        let Some(numbers) = args.plain().and_then(|args| args.iter().map(real).collect::<Option<Vec<_>>>()) else {
            return Ok(None);
        };
        let floats: Vec<Val<'b>> = numbers.iter().map(|number| number.cast(NumType::FLOAT).num().re).collect();
        let result = match (name, &floats[..]) {
            ("floor", [_]) => return self.whole(Func::Floor, &numbers[0]).map(Some),
            ("ceil", [_]) => return self.whole(Func::Ceil, &numbers[0]).map(Some),
            ("trunc", [_]) => return self.whole(Func::Trunc, &numbers[0]).map(Some),
            ("isnan", [x]) => return Ok(Some(Truth::new(x.is_nan()).into())),
            ("isinf", [x]) => return Ok(Some(Truth::new(x.abs().eq(f64::INFINITY)).into())),
            ("isfinite", [x]) => return Ok(Some(Truth::new(is_finite(*x)).into())),
            ("log", [x, base]) => {
                let (x, base) = (
                    self.checked_math(Func::Log, Trouble::Domain, &[*x])?,
                    self.checked_math(Func::Log, Trouble::Domain, &[*base])?,
                );
                return self.arithmetic(BinaryOp::Div, &Number::float(x), &Number::float(base)).map(Some);
            }
            ("degrees", [x]) => *x * (180.0 / std::f64::consts::PI),
            ("radians", [x]) => *x * (std::f64::consts::PI / 180.0),
            ("hypot", [first, rest @ ..]) => {
                rest.iter().try_fold(first.abs(), |length, &next| self.math_function(Func::Hypot, &[length, next]))?
            }
            _ => match FUNCTIONS.iter().find(|(known, func, ..)| *known == name && func.arity() == floats.len()) {
                Some(&(_, func, trouble, _)) => self.checked_math(func, trouble, &floats)?,
                None => return Ok(None),
            },
        };
        Ok(Some(Number::float(result).into()))
    }

    fn checked_math(&mut self, func: Func, trouble: Trouble, args: &[Val<'b>]) -> Step<Val<'b>> {
        const DOMAIN: &str = "math domain error";
        let result = self.math_function(func, args)?;
        if func == Func::Sqrt {
            return self.check_that_not(args[0].lt(0.0), ErrorKind::ValueError, DOMAIN).map(|()| result);
        }

        self.rarely(!is_finite(result) & (trouble != Trouble::Never), |this| {
            let is_new_nan = args.iter().fold(result.is_nan(), |is_new, arg| is_new & !arg.is_nan());
            let is_new_infinity = args.iter().fold(!result.is_nan(), |is_new, &arg| is_new & is_finite(arg));
            let is_pole = match (trouble, func) {
                (Trouble::Either, Func::Power) => args[0].eq(0.0),
                (Trouble::Either, _) => args[0].le(0.0),
                _ => this.b.bool(trouble == Trouble::Domain),
            };
            this.check_that_not(is_new_nan | (is_new_infinity & is_pole), ErrorKind::ValueError, DOMAIN)?;
            this.check_that_not(is_new_infinity & !is_pole, ErrorKind::OverflowError, "math range error")
        })?;
        Ok(result)
    }
}
