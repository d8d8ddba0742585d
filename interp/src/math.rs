//! What the functions of real numbers in the module `math` compute, for the interpreter and compiled loops alike.
//! Invariant: as in CPython, an argument outside the domain is a `ValueError` and a result too large is an
//! `OverflowError`; NaN and infinity come out only where they went in.

use frit_gpu::Func;

use crate::{Error, ErrorKind, Result};

/// A function of one or two floats.
pub struct RealFunction {
    pub name: &'static str,
    /// The same function on a device, or under a derivative. Its last bit may differ from the host's.
    pub func: Func,
    pub infinity: Infinity,
    /// A function of one argument ignores the second.
    pub host: fn(f64, f64) -> f64,
}

/// What an infinite result of finite arguments means.
#[derive(Clone, Copy, PartialEq)]
pub enum Infinity {
    /// No such result occurs, and no NaN either.
    Never,
    /// It is the answer.
    Allowed,
    Pole,
    Overflow,
    /// A pole if the first argument is zero, and otherwise an overflow.
    PoleAtZero,
    /// A pole if the argument is a whole number up to zero, and otherwise an overflow.
    PolesUpToZero,
}

pub const DOMAIN_ERROR: (ErrorKind, &str) = (ErrorKind::ValueError, "math domain error");
pub const RANGE_ERROR: (ErrorKind, &str) = (ErrorKind::OverflowError, "math range error");

macro_rules! real_functions {
    ($($constant:ident = $name:literal, $func:ident, $infinity:ident, $host:expr;)*) => {
        $(pub const $constant: RealFunction =
            RealFunction { name: $name, func: Func::$func, infinity: Infinity::$infinity, host: $host };)*
        pub const REAL_FUNCTIONS: &[RealFunction] = &[$($constant),*];
    };
}

real_functions! {
    SQRT = "sqrt", Sqrt, Pole, |x, _| x.sqrt();
    CBRT = "cbrt", Cbrt, Never, |x, _| x.cbrt();
    EXP = "exp", Exp, Overflow, |x, _| x.exp();
    EXP2 = "exp2", Exp2, Overflow, |x, _| x.exp2();
    EXPM1 = "expm1", Expm1, Overflow, |x, _| x.exp_m1();
    LOG = "log", Log, Pole, |x, _| x.ln();
    LOG2 = "log2", Log2, Pole, |x, _| x.log2();
    LOG10 = "log10", Log10, Pole, |x, _| x.log10();
    LOG1P = "log1p", Log1p, Pole, |x, _| x.ln_1p();
    SIN = "sin", Sin, Pole, |x, _| x.sin();
    COS = "cos", Cos, Pole, |x, _| x.cos();
    TAN = "tan", Tan, Pole, |x, _| x.tan();
    ASIN = "asin", Arcsin, Pole, |x, _| x.asin();
    ACOS = "acos", Arccos, Pole, |x, _| x.acos();
    ATAN = "atan", Arctan, Never, |x, _| x.atan();
    ATAN2 = "atan2", Arctan2, Never, f64::atan2;
    SINH = "sinh", Sinh, Overflow, |x, _| x.sinh();
    COSH = "cosh", Cosh, Overflow, |x, _| x.cosh();
    TANH = "tanh", Tanh, Never, |x, _| x.tanh();
    ASINH = "asinh", Arcsinh, Never, |x, _| libm::asinh(x);
    ACOSH = "acosh", Arccosh, Pole, |x, _| libm::acosh(x);
    ATANH = "atanh", Arctanh, Pole, |x, _| libm::atanh(x);
    ERF = "erf", Erf, Never, |x, _| libm::erf(x);
    ERFC = "erfc", Erfc, Never, |x, _| libm::erfc(x);
    GAMMA = "gamma", Gamma, PolesUpToZero, |x, _| libm::tgamma(x);
    LGAMMA = "lgamma", Gammaln, PolesUpToZero, |x, _| libm::lgamma(x);
    FABS = "fabs", Absolute, Never, |x, _| x.abs();
    POW = "pow", Power, PoleAtZero, f64::powf;
    FMOD = "fmod", Fmod, Pole, |x, y| x % y;
    COPYSIGN = "copysign", CopySign, Never, f64::copysign;
    NEXTAFTER = "nextafter", NextAfter, Never, libm::nextafter;
    HYPOT = "hypot", Hypot, Allowed, f64::hypot;
}

impl RealFunction {
    /// Whether IEEE 754 fixes every bit of the result, so that `func` and `host` cannot differ.
    pub fn is_exact(&self) -> bool {
        matches!(self.func, Func::Sqrt | Func::Absolute | Func::Fmod | Func::CopySign)
    }

    /// The result, or Python's error.
    #[inline]
    pub fn apply(&self, arguments: &[f64]) -> Result<f64> {
        self.infinity.checked(arguments, (self.host)(arguments[0], arguments[arguments.len() - 1]))
    }
}

impl Infinity {
    /// `result`, unless it is a NaN or an infinity that the arguments do not excuse.
    #[inline]
    pub fn checked(self, arguments: &[f64], result: f64) -> Result<f64> {
        let (kind, message) = match self {
            _ if result.is_finite() => return Ok(result),
            _ if result.is_nan() && !arguments.iter().any(|x| x.is_nan()) => DOMAIN_ERROR,
            _ if !arguments.iter().all(|x| x.is_finite()) => return Ok(result),
            Infinity::Never | Infinity::Allowed => return Ok(result),
            Infinity::Pole => DOMAIN_ERROR,
            Infinity::PoleAtZero if arguments[0] == 0.0 => DOMAIN_ERROR,
            Infinity::PolesUpToZero if arguments[0] <= 0.0 && arguments[0].fract() == 0.0 => DOMAIN_ERROR,
            _ => RANGE_ERROR,
        };
        Err(Error::new(kind, message))
    }
}
