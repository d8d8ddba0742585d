//! The derivatives of the element-wise functions.
//!
//! Invariant: at a kink the two sides count equally, and a function that is constant between jumps has derivative zero.

use std::f64::consts::{FRAC_2_SQRT_PI, LN_2, LN_10, PI, SQRT_2};

use super::entry::Reads;
use super::no_derivative;
use super::term::Term;
use crate::array::{DType, Number};
use crate::element::Func::{self, *};
use crate::error::Result;

/// What a function's rule does with a cotangent.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Flow {
    /// Passes it on, perhaps negated or conjugated.
    Passes,
    /// Passes it to the operand that was picked.
    Selects,
    /// Multiplies it by a slope.
    Scales,
}

pub fn flow(func: Func) -> Flow {
    match func {
        Add | Subtract | Positive | Negative | Real | Imag | Conjugate | Complex => Flow::Passes,
        Where | Maximum | Minimum | Fmax | Fmin => Flow::Selects,
        _ => Flow::Scales,
    }
}

/// Whether the operand `x` is the extreme `y`.
pub fn wins<'a>(func: Func, x: Term<'a>, y: Term<'a>) -> Term<'a> {
    if matches!(func, Fmax | Fmin) { x.equals(y) } else { x.equals(y).with(LogicalOr, x.map(IsNan)) }
}

/// What `pull` uses for one operand's share.
pub fn reads(func: Func, which: usize) -> Reads {
    match func {
        _ if flow(func) == Flow::Passes => Reads::NOTHING,
        FloorDivide | Floor | Ceil | Trunc | Rint => Reads::NOTHING,
        Multiply => Reads::input(1 - which),
        Divide if which == 0 => Reads::input(1),
        Divide => Reads::input(1).and(Reads::RESULT),
        Where => Reads::input(0),
        Power if which == 0 => Reads::INPUTS,
        Square | Log | Log2 | Log10 | Log1p | Expm1 | Sin | Cos | Sinh | Cosh | Arctan | Erf | Erfc => Reads::INPUTS,
        Reciprocal | Sqrt | Cbrt | Exp | Exp2 | Tan => Reads::RESULT,
        Tanh | LogAddExp | LogAddExp2 => Reads::INPUTS,
        _ => Reads::ALL,
    }
}

/// The share of `g`, the cotangent of `y = func(operands)`, that goes to one operand. `None` is zero.
pub fn pull<'a>(
    (func, dtype): (Func, DType),
    operands: &[Term<'a>],
    which: usize,
    y: Term<'a>,
    g: Term<'a>,
) -> Result<Option<Term<'a>>> {
    // For a function of two: `x` is the operand in question, and `a` and `b` are both, in order.
    let (x, a, b, is_first) = (operands[which], operands[0], operands[operands.len().min(2) - 1], which == 0);
    Ok(Some(match func {
        Add | Positive | Real => g,
        Subtract | Remainder | Fmod if is_first => g,
        Subtract | Negative => -g,
        Multiply => g * if is_first { b } else { a },
        Divide if is_first => g / b,
        Divide => -(g * y / b),
        Remainder | Fmod => g * ((y - a) / b).map(Rint),
        Power if is_first => {
            // The zeroth power is flat even where the base has no reciprocal.
            let is_flat =
                if b.is_array() { b.equals(0.0).with(LogicalAnd, (1.0 / a).map(IsInf)) } else { b.equals(0.0) };
            g * b * a.with(Power, is_flat.choose(1.0, b - 1.0))
        }
        Power => g * y * a.equals(0.0).choose(1.0, a).map(Log),
        Absolute if dtype.is_complex() => g * x.map(Conjugate) / y.equals(0.0).choose(1.0, y),
        Absolute => g * x.map(Sign),
        Sign if dtype.is_complex() => {
            let size = x.map(Absolute);
            (g - (g * y).map(Real) * y.map(Conjugate)) / size.equals(0.0).choose(f64::INFINITY, size)
        }
        Square => g * (x + x),
        Reciprocal => -(g * y * y),
        Conjugate => g.map(Conjugate),
        Imag if dtype.is_complex() => g * Number::Complex(0.0, -1.0),
        Complex if is_first => g.map(Real),
        Complex => -g.map(Imag),
        Maximum | Minimum | Fmax | Fmin => wins(func, x, y).choose(a.equals(b).choose(g * 0.5, g), 0.0),
        Where if which == 1 => a.choose(g, 0.0),
        Where if which == 2 => a.choose(0.0, g),
        CopySign if is_first => g * x.map(Sign) * y.map(Sign),
        NextAfter if is_first => g,
        Ldexp if is_first => g.with(Ldexp, b),
        Sqrt => g * 0.5 / y,
        Cbrt => g / (3.0 * y * y),
        Hypot => g * x / y.equals(0.0).choose(1.0, y),
        Exp => growing(g, y),
        Exp2 => growing(g, y) * LN_2,
        Expm1 => growing(g, x.map(Exp)),
        Log => g / in_range(x),
        Log2 => g / (in_range(x) * LN_2),
        Log10 => g / (in_range(x) * LN_10),
        Log1p => g / (in_range(x) + 1.0),
        LogAddExp | LogAddExp2 => {
            let other = if is_first { b } else { a };
            let lead = x.equals(other).with(LogicalAnd, x.map(IsInf)).choose(0.0, other - x);
            g / (1.0 + lead.map(if func == LogAddExp { Exp } else { Exp2 }))
        }
        Sin => g * x.map(Cos),
        Cos => -(g * x.map(Sin)),
        Tan => g * (1.0 + y * y),
        Arcsin => g / ((1.0 - x) * (1.0 + x)).map(Sqrt),
        Arccos => -(g / ((1.0 - x) * (1.0 + x)).map(Sqrt)),
        Arctan => g / (1.0 + x * x),
        Arctan2 => {
            let radius = a.with(Hypot, b);
            g * (if is_first { b } else { -a } / radius) / radius
        }
        Sinh => growing(g, x.map(Cosh)),
        Cosh => growing(g, x.map(Sinh)),
        // 1 - y * y would cancel to nothing once y rounds to 1.
        Tanh => g * x.map(Cosh).map(Reciprocal).map(Square),
        Arcsinh => g / y.map(Cosh),
        Arccosh => g / y.map(Sinh),
        Arctanh => g / ((1.0 - x) * (1.0 + x)),
        Erf => g * FRAC_2_SQRT_PI * (-(x * x)).map(Exp),
        Erfc => g * -FRAC_2_SQRT_PI * (-(x * x)).map(Exp),
        Erfinv => g / FRAC_2_SQRT_PI * (y * y).map(Exp),
        Ndtri => g * (2.0 * SQRT_2 / FRAC_2_SQRT_PI) * (0.5 * y * y).map(Exp),
        Gamma => g * y * x.map(Digamma),
        Gammaln => g * x.map(Digamma),
        Digamma => g * trigamma(x),
        Sign | Imag | Where | FloorDivide | Floor | Ceil | Trunc | Rint | CopySign | NextAfter | Ldexp => {
            return Ok(None);
        }
        _ => return Err(no_derivative(func.name())),
    }))
}

/// `g * slope`, for a slope that may have overflowed. A zero `g` then means that the infinity has been absorbed, as in
/// `1 / (1 + exp(x))`, and that the result is flat.
fn growing<'a>(g: Term<'a>, slope: Term<'a>) -> Term<'a> {
    g.equals(0.0).with(LogicalAnd, slope.map(IsInf)).choose(0.0, g * slope)
}

/// A logarithm does not absorb an overflow: `log(1 + exp(x))` is not flat there, so its slope must not come out as zero.
fn in_range(x: Term<'_>) -> Term<'_> {
    x.equals(f64::INFINITY).choose(f64::NAN, x)
}

/// Reflects to `x >= 1/2`, steps up by ten, and there takes the asymptotic series in Bernoulli's numbers.
fn trigamma(x: Term<'_>) -> Term<'_> {
    const BERNOULLI: [f64; 7] =
        [1.0 / 6.0, -1.0 / 30.0, 1.0 / 42.0, -1.0 / 30.0, 5.0 / 66.0, -691.0 / 2730.0, 7.0 / 6.0];
    let is_left = x.with(Less, 0.5);
    let right = is_left.choose(1.0 - x, x);
    let r = 1.0 / (right + 10.0);
    let series = BERNOULLI.iter().rev().fold(r * 0.0, |sum, &coefficient| (sum + coefficient) * r * r);
    let sum = (0..10).fold(r * (1.0 + 0.5 * r + series), |sum, step| sum + 1.0 / (right + f64::from(step)).map(Square));
    let sine = (PI * is_left.choose(x - x.map(Rint), 0.5)).map(Sin);
    is_left.choose(PI * PI / (sine * sine) - sum, sum)
}
