//! Arithmetic on Python's own numbers, and their text.
//! Invariant: results and errors are CPython's, except that an `int` past 128 bits is an `OverflowError`.

use std::cmp::Ordering;

use num_complex::Complex64;

use crate::limits::int_overflow;
use crate::{BinaryOp, Result, UnaryOp, Value, bail, error};

/// The cases that make up most scalar code, and cannot fail.
#[inline(always)]
pub(crate) fn quick(op: BinaryOp, left: &Value, right: &Value) -> Option<Value> {
    let (a, b) = match (left, right) {
        (&Value::Int(a), &Value::Int(b)) => {
            return match op {
                BinaryOp::Add => a.checked_add(b),
                BinaryOp::Sub => a.checked_sub(b),
                BinaryOp::Mul => a.checked_mul(b),
                BinaryOp::FloorDiv if b > 0 => Some(a.div_euclid(b)),
                BinaryOp::Mod if b > 0 => Some(a.rem_euclid(b)),
                BinaryOp::BitAnd => Some(a & b),
                BinaryOp::BitOr => Some(a | b),
                BinaryOp::BitXor => Some(a ^ b),
                _ => None,
            }
            .map(Value::Int);
        }
        (&Value::Float(a), &Value::Float(b)) => (a, b),
        (&Value::Float(a), &Value::Int(b)) => (a, b as f64),
        (&Value::Int(a), &Value::Float(b)) => (a as f64, b),
        _ => return None,
    };
    Some(Value::Float(match op {
        BinaryOp::Add => a + b,
        BinaryOp::Sub => a - b,
        BinaryOp::Mul => a * b,
        BinaryOp::Div if b != 0.0 => a / b,
        _ => return None,
    }))
}

/// `None` if these are not both numbers, or have no such operator.
pub fn binary(op: BinaryOp, left: &Value, right: &Value) -> Option<Result<Value>> {
    if let (Some(a), Some(b)) = (left.as_int(), right.as_int()) {
        let is_logical = matches!(op, BinaryOp::BitAnd | BinaryOp::BitOr | BinaryOp::BitXor);
        return match (integers(op, a, b).transpose()?, left, right) {
            (Ok(Value::Int(bit)), Value::Bool(_), Value::Bool(_)) if is_logical => Some(Ok(Value::Bool(bit != 0))),
            (result, ..) => Some(result),
        };
    }
    if let (Some(a), Some(b)) = (left.as_float(), right.as_float()) {
        return floats(op, a, b).transpose();
    }
    complexes(op, left.as_complex()?, right.as_complex()?).transpose()
}

pub fn unary(op: UnaryOp, operand: &Value) -> Option<Result<Value>> {
    Some(Ok(match (op, operand) {
        (UnaryOp::Neg, Value::Float(float)) => Value::Float(-float),
        (UnaryOp::Neg, Value::Complex(z)) => Value::Complex(-z),
        (UnaryOp::Pos, Value::Float(_) | Value::Complex(_)) => operand.clone(),
        (UnaryOp::Neg, _) => return Some(operand.as_int()?.checked_neg().map(Value::from).ok_or_else(int_overflow)),
        (UnaryOp::Pos, _) => operand.as_int()?.into(),
        (UnaryOp::Invert, _) => (!operand.as_int()?).into(),
    }))
}

fn integers(op: BinaryOp, a: i128, b: i128) -> Result<Option<Value>> {
    let rounds_down = || a.wrapping_rem(b) != 0 && (a < 0) != (b < 0);
    let result = match op {
        BinaryOp::Div if b == 0 => bail!(ZeroDivisionError, "division by zero"),
        BinaryOp::FloorDiv | BinaryOp::Mod if b == 0 => bail!(ZeroDivisionError, "integer division or modulo by zero"),
        BinaryOp::Shl | BinaryOp::Shr if b < 0 => bail!(ValueError, "negative shift count"),
        BinaryOp::Div => return Ok(Some(Value::Float(true_divide(a, b)))),
        BinaryOp::Pow if b < 0 => return floats(op, a as f64, b as f64),
        BinaryOp::MatMul => return Ok(None),
        BinaryOp::Add => a.checked_add(b),
        BinaryOp::Sub => a.checked_sub(b),
        BinaryOp::Mul => a.checked_mul(b),
        BinaryOp::FloorDiv => a.checked_div(b).map(|quotient| quotient - i128::from(rounds_down())),
        BinaryOp::Mod => Some(a.wrapping_rem(b) + if rounds_down() { b } else { 0 }),
        // Only 0, 1 and -1 survive an exponent past 128, and for them its parity is all that counts.
        BinaryOp::Pow => a.checked_pow(b.min(128 + (b & 1)) as u32),
        BinaryOp::BitAnd => Some(a & b),
        BinaryOp::BitOr => Some(a | b),
        BinaryOp::BitXor => Some(a ^ b),
        BinaryOp::Shl if a == 0 => Some(0),
        BinaryOp::Shl => (b < 128 && (a << b) >> b == a).then(|| a << b),
        BinaryOp::Shr => Some(a >> b.min(127)),
    };
    result.map(|int| Some(int.into())).ok_or_else(int_overflow)
}

/// The quotient, rounded once.
fn true_divide(a: i128, b: i128) -> f64 {
    const EXACT: u128 = 1 << 53;
    let (dividend, divisor) = (a.unsigned_abs(), b.unsigned_abs());
    if dividend <= EXACT && divisor <= EXACT {
        return a as i64 as f64 / b as i64 as f64;
    }
    let (mut quotient, mut remainder, mut exponent) = (dividend / divisor, dividend % divisor, 0);
    while remainder != 0 && quotient >> 64 == 0 {
        quotient = quotient * 2 + remainder * 2 / divisor;
        remainder = remainder * 2 % divisor;
        exponent -= 1;
    }
    let magnitude = (quotient | u128::from(remainder != 0)) as f64 * 2_f64.powi(exponent);
    if (a < 0) == (b < 0) { magnitude } else { -magnitude }
}

fn floats(op: BinaryOp, a: f64, b: f64) -> Result<Option<Value>> {
    Ok(Some(Value::Float(match op {
        BinaryOp::Div if b == 0.0 => bail!(ZeroDivisionError, "float division by zero"),
        BinaryOp::FloorDiv | BinaryOp::Mod if b == 0.0 => bail!(ZeroDivisionError, "float division or modulo by zero"),
        BinaryOp::Add => a + b,
        BinaryOp::Sub => a - b,
        BinaryOp::Mul => a * b,
        BinaryOp::Div => a / b,
        BinaryOp::FloorDiv => float_divmod(a, b).0,
        BinaryOp::Mod => float_divmod(a, b).1,
        BinaryOp::Pow => match a.powf(b) {
            power if power.is_finite() || !a.is_finite() || !b.is_finite() => power,
            _ if a == 0.0 => bail!(ZeroDivisionError, "0.0 cannot be raised to a negative power"),
            power if power.is_nan() => return complexes(op, a.into(), b.into()),
            _ => bail!(OverflowError, "the power is too large for a float"),
        },
        _ => return Ok(None),
    })))
}

/// The floor of the quotient, and the remainder with the sign of the divisor.
fn float_divmod(a: f64, b: f64) -> (f64, f64) {
    let mut remainder = a % b;
    let mut quotient = (a - remainder) / b;
    if remainder == 0.0 {
        remainder = 0_f64.copysign(b);
    } else if (remainder < 0.0) != (b < 0.0) {
        remainder += b;
        quotient -= 1.0;
    }
    let floor = quotient.floor();
    let nearest = if quotient - floor > 0.5 { floor + 1.0 } else { floor };
    (if quotient == 0.0 { 0_f64.copysign(a / b) } else { nearest }, remainder)
}

fn complexes(op: BinaryOp, a: Complex64, b: Complex64) -> Result<Option<Value>> {
    Ok(Some(Value::Complex(match op {
        BinaryOp::Add => a + b,
        BinaryOp::Sub => a - b,
        BinaryOp::Mul => a * b,
        BinaryOp::Div => complex_divide(a, b)?,
        BinaryOp::Pow => match complex_power(a, b)? {
            power if power.is_infinite() => bail!(OverflowError, "the power is too large for a complex number"),
            power => power,
        },
        _ => return Ok(None),
    })))
}

/// Smith's method, which squares nothing and so does not overflow early.
fn complex_divide(a: Complex64, b: Complex64) -> Result<Complex64> {
    if b == Complex64::ZERO {
        bail!(ZeroDivisionError, "complex division by zero");
    }
    Ok(if b.re.abs() >= b.im.abs() {
        let ratio = b.im / b.re;
        Complex64::new(a.re + a.im * ratio, a.im - a.re * ratio) / (b.re + b.im * ratio)
    } else {
        let ratio = b.re / b.im;
        Complex64::new(a.re * ratio + a.im, a.im * ratio - a.re) / (b.re * ratio + b.im)
    })
}

fn complex_power(a: Complex64, b: Complex64) -> Result<Complex64> {
    if a == Complex64::ZERO && (b.im != 0.0 || b.re < 0.0) {
        bail!(ZeroDivisionError, "0.0 cannot be raised to a negative or complex power");
    }
    if b.im == 0.0 && b.re.fract() == 0.0 && b.re.abs() <= 100.0 {
        let (mut power, mut square, mut bits) = (Complex64::ONE, a, b.re.abs() as u32);
        while bits > 0 {
            if bits & 1 == 1 {
                power *= square;
            }
            square *= square;
            bits >>= 1;
        }
        return if b.re > 0.0 { Ok(power) } else { complex_divide(Complex64::ONE, power) };
    }
    let (radius, angle) = a.to_polar();
    let (mut length, mut phase) = (radius.powf(b.re), angle * b.re);
    if b.im != 0.0 {
        length /= (angle * b.im).exp();
        phase += b.im * radius.ln();
    }
    Ok(Complex64::from_polar(length, phase))
}

/// The exact order of two real numbers: `Some(None)` if one is NaN, and `None` if one is no real number.
#[inline]
pub fn order(left: &Value, right: &Value) -> Option<Option<Ordering>> {
    fn mixed(int: i128, float: f64) -> Option<Ordering> {
        let rounded = (int as f64).partial_cmp(&float)?;
        Some(rounded.then_with(|| if float >= i128::MAX as f64 { Ordering::Less } else { int.cmp(&(float as i128)) }))
    }
    Some(match (left, right) {
        (Value::Int(a), Value::Int(b)) => Some(a.cmp(b)),
        (Value::Float(a), Value::Float(b)) => a.partial_cmp(b),
        (Value::Float(a), &Value::Int(b)) if b.unsigned_abs() <= 1 << 53 => a.partial_cmp(&(b as f64)),
        (Value::Float(a), _) => mixed(right.as_int()?, *a).map(Ordering::reverse),
        (_, Value::Float(b)) => mixed(left.as_int()?, *b),
        _ => Some(left.as_int()?.cmp(&right.as_int()?)),
    })
}

/// `int(float)`
pub fn truncate(float: f64) -> Result<i128> {
    match float {
        _ if float.is_nan() => bail!(ValueError, "cannot convert float NaN to integer"),
        _ if float.is_infinite() => bail!(OverflowError, "cannot convert float infinity to integer"),
        _ if float >= i128::MAX as f64 || float < i128::MIN as f64 => Err(int_overflow()),
        _ => Ok(float as i128),
    }
}

/// `text` without its underscores, if each stands between two digits.
fn without_underscores(text: &str, is_digit: fn(&u8) -> bool) -> Option<String> {
    let bytes = text.as_bytes();
    let is_between = |at: usize| at > 0 && is_digit(&bytes[at - 1]) && bytes.get(at + 1).is_some_and(is_digit);
    text.match_indices('_').all(|(at, _)| is_between(at)).then(|| text.replace('_', ""))
}

/// `int(text, base)`, for a base from 2 to 36, or 0 to go by the prefix.
pub fn parse_int(text: &str, base: u32) -> Result<i128> {
    let invalid = || error!(ValueError, "invalid literal for int() with base {base}: '{text:.200}'");
    let trimmed = text.trim();
    let (sign, unsigned) = trimmed.split_at(usize::from(trimmed.starts_with(['+', '-'])));
    let digits = without_underscores(unsigned, u8::is_ascii_alphanumeric).ok_or_else(invalid)?;
    let (radix, digits) = match (digits.as_bytes(), base) {
        ([b'0', b'x' | b'X', ..], 0 | 16) => (16, &digits[2..]),
        ([b'0', b'o' | b'O', ..], 0 | 8) => (8, &digits[2..]),
        ([b'0', b'b' | b'B', ..], 0 | 2) => (2, &digits[2..]),
        ([b'0', rest @ ..], 0) if rest.iter().any(|&digit| digit != b'0') => return Err(invalid()),
        _ => (if base == 0 { 10 } else { base }, &*digits),
    };
    if digits.is_empty() || !digits.chars().all(|digit| digit.is_digit(radix)) {
        return Err(invalid());
    }
    i128::from_str_radix(&format!("{sign}{digits}"), radix).map_err(|_| int_overflow())
}

/// `float(text)`
pub fn parse_float(text: &str) -> Option<f64> {
    without_underscores(text.trim(), u8::is_ascii_digit)?.parse().ok()
}
