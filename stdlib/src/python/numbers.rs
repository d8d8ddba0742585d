//! The built-in functions on numbers, and the attributes of `int`, `float` and `complex`.
//! Invariant: rounding is exact, and halves go to the even neighbour.

use frit_interp::limits::int_overflow;
use frit_interp::number::truncate;
use frit_interp::{Args, BinaryOp, Builtin, CallArgs, Interpreter, Registry, Result, Value, bail, error};
use num_complex::Complex64;

use super::reductions::{as_numpy, refuse_keywords};

pub(super) const FUNCTIONS: &[Builtin] = &[
    Builtin::new(
        "abs(x, /, **keywords)",
        "The absolute value. Given an array, it is `np.abs`.",
        ("abs(3 - 4j)", "5.0"),
        abs,
    ),
    Builtin::new(
        "round(number, ndigits=None, **keywords)",
        "The nearest integer, or the nearest number with `ndigits` decimals. Given an array, it is `np.round`; after `import numpy`, only with keywords.",
        ("round(2.5), round(3.14159, 2)", "(2, 3.14)"),
        round,
    ),
    Builtin::new(
        "pow(base, exp, mod=None)",
        "`base ** exp`, or its remainder by `mod`, with no overflow.",
        ("pow(3, 1000, 7)", "4"),
        pow,
    ),
    Builtin::new("divmod(a, b, /)", "`a // b` and `a % b`.", ("divmod(-7, 2)", "(-4, 1)"), |interp, args| {
        if let Some(result) = interp.special_binary(["__divmod__", "__rdivmod__"], &args[0], &args[1])? {
            return Ok(result);
        }
        let quotient = interp.binary(BinaryOp::FloorDiv, args[0].clone(), args[1].clone())?;
        Ok(Value::tuple([quotient, interp.binary(BinaryOp::Mod, args[0].clone(), args[1].clone())?]))
    }),
    Builtin::new("bin(integer, /)", "An integer in binary.", ("bin(5)", "'0b101'"), |interp, args| {
        in_radix(interp, args, "#b")
    }),
    Builtin::new("oct(integer, /)", "An integer in octal.", ("oct(8)", "'0o10'"), |interp, args| {
        in_radix(interp, args, "#o")
    }),
    Builtin::new("hex(integer, /)", "An integer in hexadecimal.", ("hex(255)", "'0xff'"), |interp, args| {
        in_radix(interp, args, "#x")
    }),
];

const PARTS: &[Builtin] = &[
    Builtin::new("real(self)", "The real part.", ("(1 + 2j).real", "1.0"), |_, args| {
        Ok(args[0].as_int().map_or(complex(args)?.re.into(), Value::from))
    }),
    Builtin::new("imag(self)", "The imaginary part.", ("(1 + 2j).imag", "2.0"), |_, args| {
        Ok(args[0].as_int().map_or(complex(args)?.im.into(), |_| Value::Int(0)))
    }),
];

const CONJUGATE: Builtin =
    Builtin::new("conjugate(self)", "The complex conjugate.", ("(1 + 2j).conjugate()", "(1-2j)"), |_, args| {
        Ok(if let Value::Complex(z) = args[0] { z.conj().into() } else { args[0].clone() })
    });

const IS_INTEGER: Builtin =
    Builtin::new("is_integer(self)", "Whether the number is whole.", ("(2.0).is_integer()", "True"), |interp, args| {
        Ok((args.float(interp, 0)?.fract() == 0.0).into())
    });

const INT_METHODS: &[Builtin] = &[
    CONJUGATE,
    IS_INTEGER,
    Builtin::new(
        "bit_length(self)",
        "How many bits the absolute value needs.",
        ("(255).bit_length()", "8"),
        |interp, args| Ok(Value::Int((128 - interp.to_int(&args[0])?.unsigned_abs().leading_zeros()).into())),
    ),
    Builtin::new(
        "bit_count(self)",
        "How many bits of the absolute value are one.",
        ("(5).bit_count()", "2"),
        |interp, args| Ok(Value::Int(interp.to_int(&args[0])?.unsigned_abs().count_ones().into())),
    ),
];

const FLOAT_METHODS: &[Builtin] = &[
    CONJUGATE,
    IS_INTEGER,
    Builtin::new(
        "hex(self)",
        "The exact value, in hexadecimal.",
        ("(0.75).hex()", "'0x1.8000000000000p-1'"),
        float_hex,
    ),
    Builtin::new(
        "as_integer_ratio(self)",
        "The exact value, as a fraction.",
        ("(0.75).as_integer_ratio()", "(3, 4)"),
        |interp, args| {
            let (mut numerator, mut denominator) = (args.float(interp, 0)?, 1_i128);
            while numerator.is_finite() && numerator.fract() != 0.0 {
                numerator *= 2.0;
                denominator = denominator.checked_mul(2).ok_or_else(int_overflow)?;
            }
            Ok(Value::tuple([truncate(numerator)?.into(), denominator.into()]))
        },
    ),
];

pub(super) fn register(registry: &mut Registry) {
    for (class, methods) in [("int", INT_METHODS), ("float", FLOAT_METHODS), ("complex", &[CONJUGATE])] {
        registry.properties(class, PARTS);
        registry.methods(class, methods);
    }
}

fn complex(args: &Args) -> Result<Complex64> {
    args[0].as_complex().ok_or_else(|| args.wrong_type(0, "a number"))
}

fn in_radix(interp: &mut Interpreter, args: &Args, spec: &str) -> Result<Value> {
    let int = interp.to_int(&args[0])?;
    interp.format(&int.into(), spec).map(Value::from)
}

fn abs(interp: &mut Interpreter, args: &Args) -> Result<Value> {
    if args[0].is_numpy() {
        return as_numpy(interp, args, &args[..1]);
    }
    refuse_keywords(args)?;
    match (&args[0], args[0].as_int()) {
        (Value::Float(float), _) => Ok(float.abs().into()),
        (Value::Complex(z), _) if z.is_finite() && z.norm().is_infinite() => {
            bail!(OverflowError, "absolute value too large")
        }
        (Value::Complex(z), _) => Ok(z.norm().into()),
        (_, Some(int)) => int.checked_abs().map(Value::from).ok_or_else(int_overflow),
        (other, None) => match interp.attribute(other, "__abs__") {
            Ok(method) => interp.call(&method, []),
            Err(_) => bail!(TypeError, "bad operand type for abs(): '{}'", other.type_name()),
        },
    }
}

pub(super) fn round(interp: &mut Interpreter, args: &Args) -> Result<Value> {
    let has_keywords = interp.truth(&args[2])?;
    match (&args[0], args.optional(1)) {
        (number, Some(_)) if number.is_numpy() => return as_numpy(interp, args, &args[..2]),
        // With no digits, a NumPy scalar rounds to a Python int, as a float does.
        (number, None) if number.is_numpy() && (has_keywords || !number.is_numpy_scalar()) => {
            return as_numpy(interp, args, &args[..1]);
        }
        _ => refuse_keywords(args)?,
    }
    if let Some(rounded) = interp.call_special(&args[0], "__round__", CallArgs::new(args.optional(1).cloned()))? {
        return Ok(rounded);
    }
    let digits = args.optional(1).map(|_| args.int(interp, 1)).transpose()?;
    match (interp.untraced(|interp| interp.to_python(&args[0]))?, digits) {
        (Value::Float(float), None) => truncate(float.round_ties_even()).map(Value::from),
        (Value::Float(float), Some(digits)) => match round_float(float, digits) {
            rounded if rounded.is_infinite() && float.is_finite() => {
                bail!(OverflowError, "rounded value too large to represent")
            }
            rounded => Ok(rounded.into()),
        },
        (other, digits) => {
            let int = other.as_int().ok_or_else(|| args.wrong_type(0, "a real number"))?;
            round_int(int, digits.unwrap_or(0).min(0).unsigned_abs()).map(Value::from).ok_or_else(int_overflow)
        }
    }
}

/// The nearest multiple of 10 to the power of `zeros`.
fn round_int(int: i128, zeros: u64) -> Option<i128> {
    let Some(unit) = 10_i128.checked_pow(zeros.min(100) as u32) else { return Some(0) };
    let (units, rest) = (int.div_euclid(unit), int.rem_euclid(unit));
    let rounds_up = rest > unit - rest || (rest == unit - rest && units & 1 == 1);
    (units + i128::from(rounds_up)).checked_mul(unit)
}

/// Rounds through decimal text, which is exact.
fn round_float(float: f64, digits: i64) -> f64 {
    let text = if digits >= 0 {
        format!("{float:.*}", digits.min(400) as usize)
    } else {
        let whole = format!("{:.0}", float.abs().trunc());
        match whole.len() as i64 + digits {
            _ if !float.is_finite() => return float,
            kept @ 1.. => format!("{float:.*e}", kept as usize - 1),
            0 if format!("5e{}", whole.len() - 1).parse().is_ok_and(|half: f64| float.abs() > half) => {
                format!("1e{}", whole.len())
            }
            _ => "0".into(),
        }
    };
    text.parse().unwrap_or(float).copysign(float)
}

fn pow(interp: &mut Interpreter, args: &Args) -> Result<Value> {
    if args[2].is_none() {
        return interp.binary(BinaryOp::Pow, args[0].clone(), args[1].clone());
    }
    if let Some(power) = interp.call_special(&args[0], "__pow__", [args[1].clone(), args[2].clone()])? {
        return Ok(power);
    }
    let (base, exponent, modulus) = (interp.to_int(&args[0])?, interp.to_int(&args[1])?, interp.to_int(&args[2])?);
    let size = modulus.checked_abs().ok_or_else(int_overflow)?;
    if size == 0 {
        bail!(ValueError, "pow() 3rd argument cannot be 0");
    }
    let mut square = base.rem_euclid(size);
    if exponent < 0 {
        square =
            inverse(square, size).ok_or_else(|| error!(ValueError, "base is not invertible for the given modulus"))?;
    }
    let (mut power, mut bits) = (1 % size, exponent.unsigned_abs());
    while bits > 0 {
        if bits & 1 == 1 {
            power = multiply(power, square, size);
        }
        square = multiply(square, square, size);
        bits >>= 1;
    }
    Ok(if modulus < 0 && power != 0 { power + modulus } else { power }.into())
}

/// `a * b % modulus`, for factors from 0 up to the modulus. A product past 128 bits is built by doubling.
fn multiply(a: i128, b: i128, modulus: i128) -> i128 {
    let add = |x: i128, y: i128| ((x as u128 + y as u128) % modulus as u128) as i128;
    match a.checked_mul(b) {
        Some(product) => product % modulus,
        None => (0..127).rev().fold(0, |sum, bit| add(add(sum, sum), a * ((b >> bit) & 1))),
    }
}

/// By Euclid's extended algorithm.
fn inverse(value: i128, modulus: i128) -> Option<i128> {
    let (mut older, mut newer) = ((modulus, 0_i128), (value, 1_i128));
    while newer.0 != 0 {
        let quotient = older.0 / newer.0;
        (older, newer) = (newer, (older.0 % newer.0, older.1 - quotient * newer.1));
    }
    (older.0 == 1).then(|| older.1.rem_euclid(modulus))
}

fn float_hex(interp: &mut Interpreter, args: &Args) -> Result<Value> {
    let float = args.float(interp, 0)?;
    let sign = if float.is_sign_negative() { "-" } else { "" };
    let (exponent, fraction) = ((float.abs().to_bits() >> 52) as i64, float.to_bits() & ((1 << 52) - 1));
    Ok(match (exponent, fraction) {
        (0x7ff, _) => frit_interp::float_repr(float),
        (0, 0) => format!("{sign}0x0.0p+0"),
        _ => format!("{sign}0x{}.{fraction:013x}p{:+}", exponent.min(1), exponent.max(1) - 1023),
    }
    .into())
}
