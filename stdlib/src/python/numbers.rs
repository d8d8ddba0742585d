//! The built-in functions on numbers, and the attributes of `int`, `float` and `complex`.
//! Invariant: rounding is exact, and halves go to the even neighbour.

use frit_interp::number::{checked, truncate};
use frit_interp::{Args, BinaryOp, Builtin, Bytes, CallArgs, Interpreter, Registry, Result, Value, bail, error};
use num_bigint::{BigInt, Sign};
use num_complex::Complex64;
use num_integer::Integer;
use num_traits::{Signed, Zero};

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
        Ok(args[0].as_big().map_or(complex(args)?.re.into(), |int| int.into_owned().into()))
    }),
    Builtin::new("imag(self)", "The imaginary part.", ("(1 + 2j).imag", "2.0"), |_, args| {
        Ok(args[0].as_int().map_or(complex(args)?.im.into(), |_| Value::Int(0)))
    }),
];

const CONJUGATE: Builtin =
    Builtin::new("conjugate(self)", "The complex conjugate.", ("(1 + 2j).conjugate()", "(1-2j)"), |_, args| {
        Ok(match args[0] {
            Value::Complex(z) => z.conj().into(),
            Value::Bool(truth) => i64::from(truth).into(),
            _ => args[0].clone(),
        })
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
        |interp, args| Ok(big(interp, &args[0])?.bits().into()),
    ),
    Builtin::new(
        "bit_count(self)",
        "How many bits of the absolute value are one.",
        ("(5).bit_count()", "2"),
        |interp, args| Ok(big(interp, &args[0])?.magnitude().count_ones().into()),
    ),
    Builtin::new(
        "as_integer_ratio(self)",
        "The number over 1.",
        ("(3).as_integer_ratio()", "(3, 1)"),
        |interp, args| Ok(Value::tuple([interp.to_integer(&args[0])?, 1.into()])),
    ),
    Builtin::new(
        "to_bytes(self, length=1, byteorder='big', *, signed=False)",
        "The number in this many bytes.",
        ("(258).to_bytes(2, 'little')", "b'\\x02\\x01'"),
        to_bytes,
    ),
];

const FRACTION: &[Builtin] = &[
    Builtin::new("numerator(self)", "The number itself.", ("(3).numerator", "3"), |interp, args| {
        interp.to_integer(&args[0])
    }),
    Builtin::new("denominator(self)", "Always 1.", ("(3).denominator", "1"), |_, _| Ok(1.into())),
];

const FROM_BYTES: Builtin = Builtin::new(
    "from_bytes(bytes, byteorder='big', *, signed=False)",
    "The number that the bytes stand for.",
    ("int.from_bytes(b'\\x01\\x02')", "258"),
    |interp, args| {
        let mut bytes = Bytes::collect(interp, &args[0])?;
        if is_big_endian(args, 1)? {
            bytes.reverse();
        }
        checked(if args.bool(interp, 2)? {
            BigInt::from_signed_bytes_le(&bytes)
        } else {
            BigInt::from_bytes_le(Sign::Plus, &bytes)
        })
    },
);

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
            let (mut numerator, mut denominator) = (args.float(interp, 0)?, BigInt::from(1));
            while numerator.is_finite() && numerator.fract() != 0.0 {
                numerator *= 2.0;
                denominator *= 2;
            }
            Ok(Value::tuple([truncate(numerator)?, denominator.into()]))
        },
    ),
];

pub(super) fn register(registry: &mut Registry) {
    registry.properties("int", FRACTION);
    registry.static_methods("int", &[FROM_BYTES]);
    for (class, methods) in [("int", INT_METHODS), ("float", FLOAT_METHODS), ("complex", &[CONJUGATE])] {
        registry.properties(class, PARTS);
        registry.methods(class, methods);
    }
}

fn complex(args: &Args) -> Result<Complex64> {
    args[0].as_complex().ok_or_else(|| args.wrong_type(0, "a number"))
}

pub(super) fn big(interp: &mut Interpreter, value: &Value) -> Result<BigInt> {
    Ok(interp.to_integer(value)?.as_big().unwrap_or_default().into_owned())
}

fn is_big_endian(args: &Args, position: usize) -> Result<bool> {
    match args.str(position)? {
        order @ ("big" | "little") => Ok(order == "big"),
        _ => bail!(ValueError, "byteorder must be either 'little' or 'big'"),
    }
}

fn to_bytes(interp: &mut Interpreter, args: &Args) -> Result<Value> {
    let (int, is_signed) = (big(interp, &args[0])?, args.bool(interp, 3)?);
    let Ok(length) = usize::try_from(args.int(interp, 1)?) else {
        bail!(ValueError, "length argument must be non-negative")
    };
    let mut bytes = if is_signed { int.to_signed_bytes_le() } else { int.to_bytes_le().1 };
    if int.is_negative() && !is_signed {
        bail!(OverflowError, "can't convert negative int to unsigned");
    }
    if bytes.len() > length && !int.is_zero() {
        bail!(OverflowError, "int too big to convert");
    }
    Bytes::check_length(length)?;
    bytes.resize(length, if int.is_negative() { 0xff } else { 0 });
    if is_big_endian(args, 2)? {
        bytes.reverse();
    }
    Ok(Value::bytes(bytes))
}

fn in_radix(interp: &mut Interpreter, args: &Args, spec: &str) -> Result<Value> {
    let int = interp.to_integer(&args[0])?;
    interp.format(&int, spec).map(Value::from)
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
        (Value::BigInt(int), _) => Ok(int.abs().into()),
        (_, Some(int)) => Ok(int.abs().into()),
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
        (Value::Float(float), None) => truncate(float.round_ties_even()),
        (Value::Float(float), Some(digits)) => match round_float(float, digits) {
            rounded if rounded.is_infinite() && float.is_finite() => {
                bail!(OverflowError, "rounded value too large to represent")
            }
            rounded => Ok(rounded.into()),
        },
        (other, digits) => {
            let int = other.as_big().ok_or_else(|| args.wrong_type(0, "a real number"))?;
            Ok(round_int(&int, digits.unwrap_or(0).min(0).unsigned_abs()).into())
        }
    }
}

/// The nearest multiple of 10 to the power of `zeros`.
fn round_int(int: &BigInt, zeros: u64) -> BigInt {
    let unit = BigInt::from(10).pow(zeros.min(int.bits() / 3 + 1) as u32);
    let (units, rest) = int.div_mod_floor(&unit);
    let rounds_up = (rest * 2_u8 + u8::from(units.is_odd())) > unit;
    (units + u8::from(rounds_up)) * unit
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
    if let Some(power) =
        interp.call_special(args[0].plain_for("__pow__"), "__pow__", [args[1].clone(), args[2].clone()])?
    {
        return Ok(power);
    }
    let (base, exponent, modulus) = (big(interp, &args[0])?, big(interp, &args[1])?, big(interp, &args[2])?);
    if modulus.is_zero() {
        bail!(ValueError, "pow() 3rd argument cannot be 0");
    }
    let inverse =
        || base.modinv(&modulus).ok_or_else(|| error!(ValueError, "base is not invertible for the given modulus"));
    let (base, mut power) =
        (if exponent.is_negative() { inverse()? } else { base.mod_floor(&modulus) }, BigInt::from(1));
    // Bit by bit, so that Ctrl-C is heard.
    for bit in (0..exponent.bits()).rev() {
        interp.check_interrupt()?;
        power = &power * &power % &modulus;
        if exponent.magnitude().bit(bit) {
            power = power * &base % &modulus;
        }
    }
    Ok(power.mod_floor(&modulus).into())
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
