//! Arithmetic on Python's own numbers, and their text.
//! Invariant: results and errors are CPython's, except that an `int` past `limits::INT_BITS` is an `OverflowError`.

use std::cmp::Ordering;

use num_bigint::BigInt;
use num_complex::Complex64;
use num_integer::Integer;
use num_traits::{FromPrimitive, Signed, ToPrimitive, Zero};

use crate::limits::{INT_BITS, int_overflow};
use crate::{BinaryOp, Result, UnaryOp, Value, bail, error};

/// Every integer up to this size is a float too.
const EXACT_AS_FLOAT: u64 = 1 << f64::MANTISSA_DIGITS;

/// The cases that make up most scalar code, and cannot fail.
#[inline(always)]
pub(crate) fn quick(op: BinaryOp, left: &Value, right: &Value) -> Option<Value> {
    let (a, b) = match (left, right) {
        (&Value::Int(a), &Value::Int(b)) => {
            return match op {
                BinaryOp::Div if b != 0 && a.unsigned_abs().max(b.unsigned_abs()) <= EXACT_AS_FLOAT => {
                    return Some(Value::Float(a as f64 / b as f64));
                }
                BinaryOp::Pow if b == 2 => a.checked_mul(a),
                BinaryOp::Shr if b >= 0 => Some(a >> b.min(63)),
                BinaryOp::Shl if (0..63).contains(&b) => a.checked_mul(1 << b),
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
    if left.as_int().is_some() && right.as_int().is_some() {
        let is_logical = matches!(op, BinaryOp::BitAnd | BinaryOp::BitOr | BinaryOp::BitXor);
        return match (integers(op, left, right).transpose()?, left, right) {
            (Ok(Value::Int(bit)), Value::Bool(_), Value::Bool(_)) if is_logical => Some(Ok(Value::Bool(bit != 0))),
            (result, ..) => Some(result),
        };
    }
    let (a, b) = (left.as_complex()?, right.as_complex()?);
    let is_real = left.as_float().is_some() && right.as_float().is_some();
    let result = || if is_real { floats(op, a.re, b.re) } else { complexes(op, a, b) };
    check_fits_float(left).and(check_fits_float(right)).and_then(|()| result()).transpose()
}

/// Fails for an `int` that `Value::as_float` would make infinite.
#[inline]
pub fn check_fits_float(value: &Value) -> Result<()> {
    if matches!(value, Value::BigInt(_)) && value.as_float().is_some_and(f64::is_infinite) {
        bail!(OverflowError, "int too large to convert to float");
    }
    Ok(())
}

pub fn unary(op: UnaryOp, operand: &Value) -> Option<Result<Value>> {
    Some(Ok(match (op, operand) {
        (UnaryOp::Neg, Value::Float(float)) => Value::Float(-float),
        (UnaryOp::Neg, Value::Complex(z)) => Value::Complex(-z),
        (UnaryOp::Pos, Value::Float(_) | Value::Complex(_)) => operand.clone(),
        (UnaryOp::Neg, Value::BigInt(int)) => (-&**int).into(),
        (UnaryOp::Pos, Value::BigInt(_)) => operand.clone(),
        (UnaryOp::Invert, Value::BigInt(int)) => (!&**int).into(),
        (UnaryOp::Neg, _) => (-operand.as_int()?).into(),
        (UnaryOp::Pos, _) => operand.as_int()?.into(),
        (UnaryOp::Invert, _) => (!operand.as_int()?).into(),
    }))
}

fn integers(op: BinaryOp, left: &Value, right: &Value) -> Result<Option<Value>> {
    let (a, b) = (left.as_int().unwrap_or(0), right.as_int().unwrap_or(0));
    match op {
        BinaryOp::Div if b == 0 => bail!(ZeroDivisionError, "division by zero"),
        BinaryOp::FloorDiv | BinaryOp::Mod if b == 0 => bail!(ZeroDivisionError, "integer division or modulo by zero"),
        BinaryOp::Shl | BinaryOp::Shr if b < 0 => bail!(ValueError, "negative shift count"),
        BinaryOp::Div if a.unsigned_abs().max(b.unsigned_abs()) <= EXACT_AS_FLOAT.into() => {
            return floats(op, a as i64 as f64, b as i64 as f64);
        }
        BinaryOp::Pow if b < 0 => return binary(op, left, &right.as_float().into()).transpose(),
        BinaryOp::MatMul => return Ok(None),
        _ => {}
    }
    let is_exact = |int: i128| int != i128::MIN && int != i128::MAX;
    match (is_exact(a) && is_exact(b)).then(|| narrow(op, a, b)).flatten() {
        Some(int) => Ok(Some(int.into())),
        None => left.as_big().zip(right.as_big()).map(|(a, b)| wide(op, &a, &b)).transpose(),
    }
}

/// The result, if it is an integer that fits in 128 bits. This allocates nothing.
fn narrow(op: BinaryOp, a: i128, b: i128) -> Option<i128> {
    match op {
        BinaryOp::Add => a.checked_add(b),
        BinaryOp::Sub => a.checked_sub(b),
        BinaryOp::Mul => a.checked_mul(b),
        BinaryOp::FloorDiv => Some(Integer::div_floor(&a, &b)),
        BinaryOp::Mod => Some(a.mod_floor(&b)),
        BinaryOp::Pow => a.checked_pow(b.try_into().ok()?),
        BinaryOp::BitAnd => Some(a & b),
        BinaryOp::BitOr => Some(a | b),
        BinaryOp::BitXor => Some(a ^ b),
        BinaryOp::Shl => (b < 128 && (a << b) >> b == a).then(|| a << b),
        BinaryOp::Shr => Some(a >> b.min(127)),
        BinaryOp::Div | BinaryOp::MatMul => None,
    }
}

fn wide(op: BinaryOp, a: &BigInt, b: &BigInt) -> Result<Value> {
    let count = b.to_u64().unwrap_or(u64::MAX);
    let least_bits = match op {
        BinaryOp::Mul => (a.bits() + b.bits()).saturating_sub(1),
        BinaryOp::Pow => a.bits().saturating_sub(1).saturating_mul(count),
        BinaryOp::Shl if !a.is_zero() => a.bits().saturating_add(count),
        _ => 0,
    };
    if least_bits > INT_BITS {
        return Err(int_overflow());
    }
    checked(match op {
        BinaryOp::Add => a + b,
        BinaryOp::Sub => a - b,
        BinaryOp::Mul => a * b,
        BinaryOp::FloorDiv => a.div_floor(b),
        BinaryOp::Mod => a.mod_floor(b),
        // Only 0, 1 and -1 survive a vast exponent, and for them its parity is all that counts.
        BinaryOp::Pow => a.pow(if count > INT_BITS { 2 + u32::from(b.is_odd()) } else { count as u32 }),
        BinaryOp::BitAnd => a & b,
        BinaryOp::BitOr => a | b,
        BinaryOp::BitXor => a ^ b,
        BinaryOp::Shl => a << count.min(INT_BITS),
        BinaryOp::Shr => a >> count.min(INT_BITS),
        BinaryOp::Div | BinaryOp::MatMul => return true_divide(a, b).map(Value::Float),
    })
}

/// An `int`, if it is within the limit.
pub fn checked(int: BigInt) -> Result<Value> {
    if int.bits() > INT_BITS { Err(int_overflow()) } else { Ok(int.into()) }
}

/// The quotient, rounded once.
fn true_divide(a: &BigInt, b: &BigInt) -> Result<f64> {
    // Two bits more than a float keeps, the last of which says whether anything is left over. A subnormal keeps fewer.
    let scale = (a.bits() as i64 - b.bits() as i64 - 55).max(-1076);
    let (dividend, divisor) = (a.magnitude() << (-scale).max(0), b.magnitude() << scale.max(0));
    let (quotient, rest) = dividend.div_rem(&divisor);
    let bits = quotient.to_u64().unwrap_or(0) | u64::from(!rest.is_zero());
    let unit = 1 << (64 - bits.leading_zeros()).saturating_sub(53).max(2);
    let rounded = (bits + unit / 2 - 1 + ((bits / unit) & 1)) & !(unit - 1);
    match libm::ldexp(rounded as f64, scale.min(2000) as i32) {
        f64::INFINITY => bail!(OverflowError, "integer division result too large for a float"),
        size => Ok(if a.is_negative() == b.is_negative() { size } else { -size }),
    }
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
    fn mixed(int: &Value, float: f64) -> Option<Option<Ordering>> {
        let (int, rounded) = (int.as_big()?, int.as_float()?.partial_cmp(&float));
        let exactly = || {
            BigInt::from_f64(float)
                .map_or(if float > 0.0 { Ordering::Less } else { Ordering::Greater }, |whole| (*int).cmp(&whole))
        };
        Some(rounded.map(|order| order.then_with(exactly)))
    }
    Some(match (left, right) {
        (Value::Int(a), Value::Int(b)) => Some(a.cmp(b)),
        (Value::Float(a), Value::Float(b)) => a.partial_cmp(b),
        (Value::Float(a), &Value::Int(b)) if b.unsigned_abs() <= EXACT_AS_FLOAT => a.partial_cmp(&(b as f64)),
        (&Value::Int(a), Value::Float(b)) if a.unsigned_abs() <= EXACT_AS_FLOAT => (a as f64).partial_cmp(b),
        (Value::Float(a), _) => mixed(right, *a)?.map(Ordering::reverse),
        (_, Value::Float(b)) => mixed(left, *b)?,
        (Value::BigInt(a), Value::BigInt(b)) => Some(a.cmp(b)),
        _ => Some(left.as_int()?.cmp(&right.as_int()?)),
    })
}

/// `int(float)`
pub fn truncate(float: f64) -> Result<Value> {
    match float {
        _ if float.is_nan() => bail!(ValueError, "cannot convert float NaN to integer"),
        _ if float.is_infinite() => bail!(OverflowError, "cannot convert float infinity to integer"),
        _ if float.abs() < i64::MAX as f64 => Ok(Value::Int(float as i64)),
        _ => Ok(BigInt::from_f64(float).into()),
    }
}

/// `text` without its underscores, if each stands between two digits.
fn without_underscores(text: &str, is_digit: fn(&u8) -> bool) -> Option<String> {
    let bytes = text.as_bytes();
    let is_between = |at: usize| at > 0 && is_digit(&bytes[at - 1]) && bytes.get(at + 1).is_some_and(is_digit);
    text.match_indices('_').all(|(at, _)| is_between(at)).then(|| text.replace('_', ""))
}

/// `int(text, base)`, for a base from 2 to 36, or 0 to go by the prefix.
pub fn parse_int(text: &str, base: u32) -> Result<Value> {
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
    if digits.trim_start_matches('0').len() as f64 * f64::from(radix).log2() > (INT_BITS + 8) as f64 {
        return Err(int_overflow());
    }
    let signed = format!("{sign}{digits}");
    let wide = || checked(BigInt::parse_bytes(signed.as_bytes(), radix).ok_or_else(invalid)?);
    i64::from_str_radix(&signed, radix).map_or_else(|_| wide(), |int| Ok(int.into()))
}

/// `float(text)`
pub fn parse_float(text: &str) -> Option<f64> {
    without_underscores(text.trim(), u8::is_ascii_digit)?.parse().ok()
}
