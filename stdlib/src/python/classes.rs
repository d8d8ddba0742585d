//! The built-in classes of numbers and containers, and what calling each one makes.
//! Invariant: a conversion gives a plain Python value, whatever kind of number or container it was given.

use frit_gpu::Func;
use frit_interp::number::{parse_float, parse_int, truncate};
use frit_interp::{Args, Builtin, Dict, Doc, Interpreter, Range, Registry, Result, Tuple, Value, bail, error};
use num_complex::Complex64;

use super::codecs::Codec;
use crate::traced::{self, is_traced};

const CLASSES: &[Builtin] = &[
    Builtin::new("bool(value=False, /)", "Whether a value counts as true.", ("bool([])", "False"), |interp, args| {
        args.bool(interp, 0).map(Value::from)
    }),
    Builtin::new(
        "int(value=0, /, base=None)",
        "An integer of any size, from text or a number.",
        ("int(-2.7), int('ff', 16)", "(-2, 255)"),
        int,
    ),
    Builtin::new("float(value=0.0, /)", "A 64-bit float, from text or a number.", ("float('1e3')", "1000.0"), float),
    Builtin::new(
        "complex(real=0, imag=None)",
        "A complex number, from its parts or from text.",
        ("complex(1, -2)", "(1-2j)"),
        complex,
    ),
    Builtin::new(
        "str(object='', encoding=None, errors=None)",
        "A value as `print` shows it, or the text of bytes in an encoding.",
        ("str(2.5)", "'2.5'"),
        |interp, args| {
            if args.optional(1).or(args.optional(2)).is_none() {
                return Ok(match args[0] {
                    Value::Int(int) => Value::Str(int.into()),
                    Value::Str(_) => args[0].clone(),
                    _ => interp.str(&args[0])?.into(),
                });
            }
            Value::try_str(
                &Codec::from_args(args, 1)?.decode(&args[0].as_bytes().ok_or_else(|| args.wrong_type(0, "bytes"))?)?,
            )
        },
    ),
    Builtin::new(
        "tuple(items=(), /)",
        "A tuple of the items.",
        ("tuple([1, 2])", "(1, 2)"),
        |interp, args| match &args[0] {
            Value::Tuple(same) if same.names.is_none() => Ok(args[0].clone()),
            items => interp.collect(items).map(Tuple::from_vec),
        },
    ),
    Builtin::new("list(items=(), /)", "A new list of the items.", ("list('ab')", "['a', 'b']"), |interp, args| {
        interp.collect(&args[0]).map(Value::list)
    }),
    Builtin::new(
        "dict(pairs=(), /, **items)",
        "A new dict, from pairs, a dict or keywords.",
        ("dict([(1, 2)], a=3)", "{1: 2, 'a': 3}"),
        |interp, args| {
            let dict = Dict::default();
            args.iter().try_for_each(|source| interp.update_dict(&dict, source))?;
            Ok(dict.into())
        },
    ),
    Builtin::new(
        "range(start, stop=..., step=1, /)",
        "The integers from `start` up to `stop`; with one argument, from 0 up to that.",
        ("list(range(1, 10, 3))", "[1, 4, 7]"),
        |interp, args| range(interp, args, false),
    ),
    Builtin::new(
        "slice(start, stop=..., step=None, /)",
        "What `start:stop:step` means in an index; with one argument, `:stop`.",
        ("'abcd'[slice(1, 3)]", "'bc'"),
        |_, args| {
            Ok(match args.given(1) {
                Some(stop) => Value::slice(args[0].clone(), stop.clone(), args[2].clone()),
                None => Value::slice(Value::None, args[0].clone(), Value::None),
            })
        },
    ),
];

const PRANGE: Builtin = Builtin::new(
    "prange(start, stop=..., step=1, /, *, checked=True)",
    "A `range` over which a loop runs as one kernel. With `checked=False`, its iterations are trusted to be independent.",
    ("total = 0\nfor i in prange(5):\n    total += i\nprint(total)", "10"),
    |interp, args| range(interp, args, true),
);

pub(super) fn register(registry: &mut Registry) {
    for &constructor in CLASSES {
        registry.class("builtins", constructor);
    }
    registry.functions("builtins", &[PRANGE]);
    registry.value("builtins", Doc::new("Ellipsis", "What `...` means.", ("... is Ellipsis", "True")), |_| {
        Ok(Value::Ellipsis)
    });
}

fn range(interp: &mut Interpreter, args: &Args, parallel: bool) -> Result<Value> {
    let first = interp.to_index(&args[0])?;
    let (start, stop) = match args.given(1) {
        Some(stop) => (first, interp.to_index(stop)?),
        None => (0, first),
    };
    let checked = !parallel || interp.truth(&args[3])?;
    match interp.to_index(&args[2])? {
        0 => bail!(ValueError, "{}() step must not be zero", args.function_name()),
        step => Ok(Range { start, stop, step, parallel, checked }.into()),
    }
}

/// The argument as a Python value. NumPy still converts an array of one element, of any rank.
fn plain(interp: &mut Interpreter, value: &Value) -> Result<Value> {
    match value {
        Value::Array(array) if array.size() != 1 => {
            bail!(TypeError, "only an array of one element converts to a Python number")
        }
        Value::Array(array) => {
            let element = interp.get_item(value, &Value::tuple(array.shape().iter().map(|_| Value::Int(0))))?;
            interp.to_python(&element)
        }
        _ if let Some(bytes) = value.as_bytes() => Ok(frit_interp::Bytes::as_text(&bytes).into()),
        _ => interp.to_python(value.plain()),
    }
}

fn int(interp: &mut Interpreter, args: &Args) -> Result<Value> {
    if args.optional(1).is_some() {
        return match args.int(interp, 1)? {
            base @ (0 | 2..=36) => {
                parse_int(plain(interp, &args[0])?.as_str().ok_or_else(|| args.wrong_type(0, "a str"))?, base as u32)
            }
            _ => bail!(ValueError, "int() base must be from 2 to 36, or 0"),
        };
    }
    match args[0] {
        Value::Int(int) => return Ok(int.into()),
        Value::Float(float) => return truncate(float),
        _ => {}
    }
    if let Some(int) = interp.special_conversion(&args[0], "__int__", "int")? {
        return interp.to_integer(&int);
    }
    match interp.untraced(|interp| plain(interp, &args[0]))? {
        Value::Instance(instance) if instance.class().defines("__index__") => interp.to_integer(&args[0]),
        Value::Str(text) => parse_int(&text, 10),
        Value::Float(float) => truncate(float),
        other if other.as_int().is_some() => interp.to_integer(&other),
        _ => Err(args.wrong_type(0, "a string or a real number")),
    }
}

fn float(interp: &mut Interpreter, args: &Args) -> Result<Value> {
    match args[0] {
        Value::Float(float) => return Ok(float.into()),
        Value::Int(int) => return Ok((int as f64).into()),
        _ => {}
    }
    if let Value::Array(one) | Value::LazyScalar(one) = &args[0]
        && one.size() == 1
        && one.dtype().is_float()
        && is_traced(interp, &args[0])
    {
        return traced::number(interp, one);
    }
    match plain(interp, args[0].plain_for("__float__"))? {
        _ if args[0].plain_for("__float__").as_instance().is_some() => args.float(interp, 0),
        Value::BigInt(_) => args.float(interp, 0),
        Value::Str(text) => {
            interp.runtime().refuse_shown(&text)?;
            parse_float(&text).ok_or_else(|| error!(ValueError, "could not convert string to float: '{text:.200}'"))
        }
        other => other.as_float().ok_or_else(|| args.wrong_type(0, "a string or a real number")),
    }
    .map(Value::Float)
}

fn complex(interp: &mut Interpreter, args: &Args) -> Result<Value> {
    if let (Value::Str(text), Value::None) = (&args[0], &args[1]) {
        interp.runtime().refuse_shown(text)?;
        return parse_complex(text)
            .map(Value::from)
            .ok_or_else(|| error!(ValueError, "complex() arg is a malformed string"));
    }
    if args
        .iter()
        .all(|part| part.as_float().is_some() || matches!(part, Value::LazyScalar(one) if one.dtype().is_float()))
        && args.iter().any(|part| is_traced(interp, part))
    {
        return traced::call(interp, Func::Complex, args);
    }
    let real = complex_part(interp, &args[0])?;
    let mut z = real.as_complex().ok_or_else(|| args.wrong_type(0, "a number"))?;
    if let Some(imaginary) = args.optional(1) {
        let w = complex_part(interp, imaginary)?.as_complex().ok_or_else(|| args.wrong_type(1, "a number"))?;
        // Adding a zero that is not there would lose the sign of -0.0.
        z = Complex64::new(z.re - w.im, if let Value::Complex(_) = real { z.im + w.re } else { w.re });
    }
    Ok(z.into())
}

fn complex_part(interp: &mut Interpreter, value: &Value) -> Result<Value> {
    match interp.special_conversion(value, "__complex__", "complex")? {
        Some(z) => Ok(z),
        None if value.as_instance().is_some() => interp.to_float(value).map(Value::from),
        None if matches!(value, Value::BigInt(_)) => interp.to_float(value).map(Value::from),
        None => plain(interp, value),
    }
}

fn parse_complex(text: &str) -> Option<Complex64> {
    let text = text.trim();
    let text = text.strip_prefix('(').and_then(|inner| inner.strip_suffix(')')).unwrap_or(text).trim();
    let Some(text) = text.strip_suffix(['j', 'J']) else { return parse_float(text).map(Complex64::from) };
    let sign = text.rmatch_indices(['+', '-']).find(|(at, _)| !text[..*at].ends_with(['e', 'E']));
    let (real, imaginary) = text.split_at(sign.map_or(0, |(at, _)| at));
    let imaginary =
        parse_float(&if matches!(imaginary, "" | "+" | "-") { format!("{imaginary}1") } else { imaginary.into() })?;
    let real = if real.is_empty() { 0.0 } else { parse_float(real)? };
    (!text.contains(' ')).then_some(Complex64::new(real, imaginary))
}
