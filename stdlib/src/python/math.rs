//! The primitives of the module `math`. The rest of it is in `library/python/math.gpu`.
//! Invariant: what a function of real numbers computes, and when it fails, is in the table `frit_interp::math`.

use std::f64::consts;

use frit_gpu::Func;
use frit_interp::math::{self, Infinity, RealFunction};
use frit_interp::number::truncate;
use frit_interp::{Args, BinaryOp, Builtin, Doc, Interpreter, Registry, Result, Value, bail};
use num_bigint::BigInt;
use num_traits::Signed;

use super::numbers::big;
use crate::traced::{self, is_traced};

/// Declares a function. Its example is a call and the result.
macro_rules! declare {
    ($signature:literal, $summary:literal, $call:literal => $result:literal, $body:expr) => {
        Builtin::new($signature, $summary, (concat!("import math\nmath.", $call), $result), $body)
    };
}

const FUNCTIONS: &[Builtin] = &[
    declare!("sqrt(x, /)", "The square root.", "sqrt(9)" => "3.0", |i, a| real(i, a, &math::SQRT)),
    declare!("cbrt(x, /)", "The cube root.", "cbrt(-8)" => "-2.0", |i, a| real(i, a, &math::CBRT)),
    declare!("exp(x, /)", "e to the power of x.", "exp(0)" => "1.0", |i, a| real(i, a, &math::EXP)),
    declare!("exp2(x, /)", "2 to the power of x.", "exp2(3)" => "8.0", |i, a| real(i, a, &math::EXP2)),
    declare!("expm1(x, /)", "`exp(x) - 1`, accurate near 0.", "expm1(1e-20)" => "1e-20", |i, a| real(i, a, &math::EXPM1)),
    declare!("log(x, base=None, /)", "The natural logarithm, or that to a base.", "log(8, 2)" => "3.0", log),
    declare!("log2(x, /)", "The logarithm to base 2.", "log2(8)" => "3.0", |i, a| real(i, a, &math::LOG2)),
    declare!("log10(x, /)", "The logarithm to base 10.", "log10(100)" => "2.0", |i, a| real(i, a, &math::LOG10)),
    declare!("log1p(x, /)", "`log(1 + x)`, accurate near 0.", "log1p(1e-20)" => "1e-20", |i, a| real(i, a, &math::LOG1P)),
    declare!("sin(x, /)", "The sine.", "sin(math.pi / 2)" => "1.0", |i, a| real(i, a, &math::SIN)),
    declare!("cos(x, /)", "The cosine.", "cos(math.pi)" => "-1.0", |i, a| real(i, a, &math::COS)),
    declare!("tan(x, /)", "The tangent.", "tan(0)" => "0.0", |i, a| real(i, a, &math::TAN)),
    declare!("asin(x, /)", "The inverse sine.", "asin(1)" => "1.5707963267948966", |i, a| real(i, a, &math::ASIN)),
    declare!("acos(x, /)", "The inverse cosine.", "acos(-1)" => "3.141592653589793", |i, a| real(i, a, &math::ACOS)),
    declare!("atan(x, /)", "The inverse tangent.", "atan(1)" => "0.7853981633974483", |i, a| real(i, a, &math::ATAN)),
    declare!("atan2(y, x, /)", "The angle of the point (x, y).", "atan2(0, -1)" => "3.141592653589793", |i, a| real(i, a, &math::ATAN2)),
    declare!("sinh(x, /)", "The hyperbolic sine.", "sinh(0)" => "0.0", |i, a| real(i, a, &math::SINH)),
    declare!("cosh(x, /)", "The hyperbolic cosine.", "cosh(0)" => "1.0", |i, a| real(i, a, &math::COSH)),
    declare!("tanh(x, /)", "The hyperbolic tangent.", "tanh(50)" => "1.0", |i, a| real(i, a, &math::TANH)),
    declare!("asinh(x, /)", "The inverse hyperbolic sine.", "asinh(0)" => "0.0", |i, a| real(i, a, &math::ASINH)),
    declare!("acosh(x, /)", "The inverse hyperbolic cosine.", "acosh(1)" => "0.0", |i, a| real(i, a, &math::ACOSH)),
    declare!("atanh(x, /)", "The inverse hyperbolic tangent.", "atanh(0)" => "0.0", |i, a| real(i, a, &math::ATANH)),
    declare!("erf(x, /)", "The error function.", "erf(1)" => "0.8427007929497149", |i, a| real(i, a, &math::ERF)),
    declare!("erfc(x, /)", "`1 - erf(x)`, accurate for large x.", "erfc(0)" => "1.0", |i, a| real(i, a, &math::ERFC)),
    declare!("gamma(x, /)", "The gamma function.", "gamma(5)" => "24.0", |i, a| real(i, a, &math::GAMMA)),
    declare!("lgamma(x, /)", "The logarithm of `abs(gamma(x))`.", "lgamma(2)" => "0.0", |i, a| real(i, a, &math::LGAMMA)),
    declare!("fabs(x, /)", "The absolute value, as a float.", "fabs(-2)" => "2.0", |i, a| real(i, a, &math::FABS)),
    declare!("floor(x, /)", "The greatest integer not above x.", "floor(-2.5)" => "-3", |i, a| whole(i, a, f64::floor)),
    declare!("ceil(x, /)", "The least integer not below x.", "ceil(2.1)" => "3", |i, a| whole(i, a, f64::ceil)),
    declare!("trunc(x, /)", "The integer part.", "trunc(-2.5)" => "-2", |i, a| whole(i, a, f64::trunc)),
    declare!("isnan(x, /)", "Whether x is NaN.", "isnan(math.nan)" => "True", |i, a| test(i, a, f64::is_nan)),
    declare!("isinf(x, /)", "Whether x is infinite.", "isinf(-math.inf)" => "True", |i, a| test(i, a, f64::is_infinite)),
    declare!("isfinite(x, /)", "Whether x is neither infinite nor NaN.", "isfinite(1)" => "True", |i, a| test(i, a, f64::is_finite)),
    declare!("pow(x, y, /)", "x to the power of y, as a float.", "pow(2, 10)" => "1024.0", |i, a| real(i, a, &math::POW)),
    declare!("fmod(x, y, /)", "The remainder, with the sign of x.", "fmod(-7, 2)" => "-1.0", |i, a| real(i, a, &math::FMOD)),
    declare!("remainder(x, y, /)", "x less the nearest multiple of y.", "remainder(7, 4)" => "-1.0", remainder),
    declare!("copysign(x, y, /)", "x with the sign of y.", "copysign(2, -1)" => "-2.0", |i, a| real(i, a, &math::COPYSIGN)),
    declare!("nextafter(x, y, /)", "The float after x, towards y.", "nextafter(1, 2)" => "1.0000000000000002", |i, a| real(i, a, &math::NEXTAFTER)),
    declare!("ulp(x, /)", "The spacing of floats at x.", "ulp(1)" => "2.220446049250313e-16", |i, a| {
        Ok(Value::Float(match constant(i, a)?.abs() {
            f64::INFINITY => f64::INFINITY,
            f64::MAX => f64::MAX - f64::MAX.next_down(),
            size => size.next_up() - size,
        }))
    }),
    declare!("frexp(x, /)", "m and e such that x is `m * 2**e`, with m from 0.5 up to 1.", "frexp(8)" => "(0.5, 4)", |i, a| {
        let (mantissa, exponent) = libm::frexp(constant(i, a)?);
        Ok(Value::tuple([traced::linear(i, mantissa, [(&a[0], libm::ldexp(1.0, -exponent))])?, exponent.into()]))
    }),
    declare!("ldexp(x, i, /)", "`x * 2**i`.", "ldexp(0.5, 4)" => "8.0", |i, a| {
        let exponent = a.int(i, 1)?.clamp(-9999, 9999) as i32;
        let x = constant(i, a)?;
        let scaled = Infinity::Overflow.checked(&[x], libm::ldexp(x, exponent))?;
        traced::linear(i, scaled, [(&a[0], libm::ldexp(1.0, exponent))])
    }),
    declare!("hypot(*coordinates)", "The length of a vector.", "hypot(3, 4)" => "5.0", |i, a| length(i, a.rest(0))),
    declare!("fsum(items, /)", "The sum, rounded only once.", "fsum([0.1] * 10)" => "1.0", |i, a| {
        let terms = i.collect(&a[0])?;
        let sum = exact_sum(&i.untraced(|i| floats(i, &terms))?)?;
        traced::linear(i, sum, terms.iter().map(|term| (term, 1.0)))
    }),
    declare!("prod(items, /, *, start=1)", "The product.", "prod([2, 3, 4])" => "24", |i, a| {
        i.collect(&a[0])?.into_iter().try_fold(a[1].clone(), |product, item| i.binary(BinaryOp::Mul, product, item))
    }),
    declare!("gcd(*integers)", "The greatest common divisor.", "gcd(12, 18)" => "6", gcd),
    // A number as a `float`, which unlike `float()` refuses text, and one as an `int`, which refuses a float.
    Builtin::private("_real(x)", |i, a| match &a[0] {
        Value::Array(one) | Value::LazyScalar(one) if one.size() == 1 && is_traced(i, &a[0]) => traced::number(i, one),
        other => i.to_float(other).map(Value::Float),
    }),
    Builtin::private("_integer(n)", |i, a| i.to_integer(&a[0])),
    Builtin::private("_whole_root(n)", |i, a| {
        Ok(big(i, &a[0])?.magnitude().sqrt()).map(|root| BigInt::from(root).into())
    }),
];

const CONSTANTS: [(Doc, f64); 5] = [
    (Doc::new("pi", "Half a turn, in radians.", ("import math\nmath.pi", "3.141592653589793")), consts::PI),
    (Doc::new("tau", "A whole turn, in radians.", ("import math\nmath.tau", "6.283185307179586")), consts::TAU),
    (Doc::new("e", "The base of the natural logarithm.", ("import math\nmath.e", "2.718281828459045")), consts::E),
    (Doc::new("inf", "Infinity.", ("import math\nmath.inf", "inf")), f64::INFINITY),
    (Doc::new("nan", "Not a number.", ("import math\nmath.nan", "nan")), f64::NAN),
];

pub(super) fn register(registry: &mut Registry) {
    registry.functions("math", FUNCTIONS);
    registry.library("math", "python/math.gpu", include_str!("../../library/python/math.gpu"));
    for (doc, constant) in CONSTANTS {
        registry.value("math", doc, move |_| Ok(constant.into()));
    }
}

fn argument(interp: &mut Interpreter, args: &Args) -> Result<f64> {
    args.float(interp, 0).map_err(|error| match args[0] {
        Value::Array(_) => error.with_help("math's functions take one number; NumPy's take arrays"),
        _ => error,
    })
}

/// The first argument's value, whether or not a derivative depends on it.
fn constant(interp: &mut Interpreter, args: &Args) -> Result<f64> {
    interp.untraced(|interp| argument(interp, args))
}

/// Under a derivative the host only looks for errors, and the value is the ufunc's.
fn real(interp: &mut Interpreter, args: &Args, function: &RealFunction) -> Result<Value> {
    let operands = &args[..function.func.arity()];
    // An `int` too large for a float still has a logarithm.
    if let (Value::BigInt(int), Func::Log | Func::Log2 | Func::Log10) = (&args[0], function.func)
        && int.bits() > f64::MAX_EXP as u64 - 1
    {
        let leading = Value::from(&**int >> (int.bits() - 64)).as_float().unwrap_or_default() / 2_f64.powi(64);
        return Ok((function.apply(&[leading])? + function.apply(&[2.0])? * int.bits() as f64).into());
    }
    let on_host = |interp: &mut Interpreter| match operands {
        [_] => function.apply(&[argument(interp, args)?]),
        _ => function.apply(&[argument(interp, args)?, args.float(interp, 1)?]),
    };
    if operands.iter().any(|operand| is_traced(interp, operand)) {
        interp.untraced(on_host)?;
        return traced::call(interp, function.func, operands);
    }
    on_host(interp).map(Value::Float)
}

fn test(interp: &mut Interpreter, args: &Args, holds: fn(f64) -> bool) -> Result<Value> {
    Ok(holds(constant(interp, args)?).into())
}

fn log(interp: &mut Interpreter, args: &Args) -> Result<Value> {
    let logarithm = real(interp, args, &math::LOG)?;
    if args[1].is_none() {
        return Ok(logarithm);
    }
    let base = interp.untraced(|interp| args.float(interp, 1))?;
    let divisor = match math::LOG.apply(&[base])? {
        0.0 => bail!(ZeroDivisionError, "float division by zero"),
        _ if is_traced(interp, &args[1]) => traced::call(interp, Func::Log, &args[1..])?,
        divisor => divisor.into(),
    };
    interp.binary(BinaryOp::Div, logarithm, divisor)
}

/// Not the ufunc of that name, which rounds the quotient down.
fn remainder(interp: &mut Interpreter, args: &Args) -> Result<Value> {
    let (x, y) = (constant(interp, args)?, interp.untraced(|interp| args.float(interp, 1))?);
    let rest = Infinity::Pole.checked(&[x, y], libm::remainder(x, y))?;
    traced::linear(interp, rest, [(&args[0], 1.0), (&args[1], ((rest - x) / y).round())])
}

fn whole(interp: &mut Interpreter, args: &Args, round: fn(f64) -> f64) -> Result<Value> {
    if args[0].as_instance().is_some()
        && let Some(whole) = interp.call_special(&args[0], &format!("__{}__", args.function_name()), [])?
    {
        return Ok(whole);
    }
    interp.untraced(|interp| match interp.to_python(&args[0])? {
        int if int.as_int().is_some() => interp.to_integer(&int),
        _ => truncate(round(argument(interp, args)?)),
    })
}

fn length(interp: &mut Interpreter, coordinates: &[Value]) -> Result<Value> {
    if !coordinates.iter().any(|coordinate| is_traced(interp, coordinate)) {
        return Ok(floats(interp, coordinates)?.into_iter().fold(0.0, math::HYPOT.host).into());
    }
    coordinates
        .iter()
        .try_fold(Value::Float(0.0), |so_far, next| traced::call(interp, Func::Hypot, &[so_far, next.clone()]))
}

fn floats(interp: &mut Interpreter, items: &[Value]) -> Result<Vec<f64>> {
    items.iter().map(|item| interp.to_float(item)).collect()
}

/// Shewchuk's algorithm: the running sum is held exactly, as floats that do not overlap, smallest first.
fn exact_sum(terms: &[f64]) -> Result<f64> {
    if terms.iter().any(|term| !term.is_finite()) {
        return Infinity::Overflow.checked(terms, terms.iter().filter(|term| !term.is_finite()).sum());
    }
    let two_sum = |a: f64, b: f64| {
        let (large, small) = if a.abs() < b.abs() { (b, a) } else { (a, b) };
        (large + small, small - ((large + small) - large))
    };
    let mut parts: Vec<f64> = Vec::new();
    for &term in terms {
        let mut carried = term;
        parts.retain_mut(|part| {
            (carried, *part) = two_sum(carried, *part);
            *part != 0.0
        });
        if !carried.is_finite() {
            return Infinity::Overflow.checked(terms, f64::INFINITY);
        }
        parts.push(carried);
    }
    let (mut sum, mut lost) = (0.0, 0.0);
    while let Some(part) = parts.pop_if(|_| lost == 0.0) {
        (sum, lost) = two_sum(sum, part);
    }
    // If exactly half a unit was lost, the parts that remain decide which way it rounds.
    let goes_further = parts.last().is_some_and(|next| next.signum() == lost.signum());
    Ok(if goes_further && (sum + 2.0 * lost) - sum == 2.0 * lost { sum + 2.0 * lost } else { sum })
}

fn gcd(interp: &mut Interpreter, args: &Args) -> Result<Value> {
    let mut divisor = BigInt::ZERO;
    for item in args.rest(0) {
        // The crate's method takes a step for each bit of the larger, and cannot be interrupted.
        let mut rest = big(interp, item)?;
        while rest != BigInt::ZERO {
            interp.check_interrupt()?;
            (rest, divisor) = (divisor % &rest, rest);
        }
    }
    Ok(divisor.abs().into())
}
