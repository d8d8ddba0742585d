//! What NumPy's primitives do with text. The library's functions that are built on these alone then take text too.
//! Invariant: a primitive sees only codes, and only if it moves or orders elements. Every other refuses text.

use frit_interp::arrays::text::{
    CODE, FlatText, TextArray, TextDType, holds_text, ranked, text_dtype, to_text, width_as_text,
};
use frit_interp::arrays::{as_number, dtype_of, to_dtype};
use frit_interp::{Args, Interpreter, Overload, Primitive, Registry, Result, Value, bail};

use crate::files::text_bytes;

const OVERLOADS: &[(Overload, &[&str])] = &[
    (described, &["numpy.shape", "numpy.ndim", "numpy._count", "numpy._strides", "ndarray.size", "ndarray.flags"]),
    (moved, &["numpy.reshape", "numpy.ravel", "numpy.transpose", "numpy.roll", "numpy.broadcast_to", "numpy._pick"]),
    (moved, &["numpy._checked", "numpy._operand", "numpy._as_strided"]),
    (moved, &["ndarray.reshape", "ndarray.transpose", "ndarray.T", "ndarray.item", "ndarray.tolist"]),
    (converted, &["numpy.array", "numpy.asarray", "numpy.copy", "numpy.astype"]),
    (filled, &["numpy.empty", "numpy.zeros", "numpy.ones", "numpy.full"]),
    (filled, &["numpy.empty_like", "numpy.zeros_like", "numpy.ones_like", "numpy.full_like"]),
    (joined, &["numpy.concatenate", "numpy.stack"]),
    (|interp, args, primitive| by_rank(interp, args, primitive, &[1, 2], true), &["numpy.where", "numpy._where"]),
    (|interp, args, primitive| by_rank(interp, args, primitive, &[0], true), &["numpy._sort"]),
    (|interp, args, primitive| by_rank(interp, args, primitive, &[0, 1], false), &["numpy._search"]),
    (
        |interp, args, primitive| by_rank(interp, args, primitive, &[0], false),
        &["numpy._argsort", "numpy.argmax", "numpy.argmin"],
    ),
    (property, &["ndarray.dtype", "ndarray.itemsize", "ndarray.nbytes", "ndarray.flat"]),
    (property, &["dtype.char", "dtype.kind", "dtype.name", "dtype.itemsize", "dtype.str", "dtype.type"]),
    (promoted, &["numpy.result_type", "numpy.promote_types"]),
    (is_subtype, &["numpy.issubdtype"]),
];

pub(super) fn register(registry: &mut Registry) {
    registry.alias("numpy.str_", "str");
    for (overload, paths) in OVERLOADS {
        paths.iter().for_each(|path| registry.overload(path, *overload));
    }
}

fn first_as_text(interp: &mut Interpreter, args: &Args) -> Result<Option<TextArray>> {
    holds_text(&args[0]).then(|| to_text(interp, &args[0], None)).transpose()
}

/// The result does not depend on the elements.
fn described(interp: &mut Interpreter, args: &Args, primitive: Primitive) -> Result<Option<Value>> {
    first_as_text(interp, args)?.map(|text| primitive(interp, &args.with([(0, text.codes.into())]))).transpose()
}

/// The result is made of the first argument's elements.
fn moved(interp: &mut Interpreter, args: &Args, primitive: Primitive) -> Result<Option<Value>> {
    let Some(text) = first_as_text(interp, args)? else { return Ok(None) };
    let codes = primitive(interp, &args.with([(0, text.codes.clone().into())]))?;
    text.decoded(interp, codes).map(Some)
}

/// The result depends on the order of the elements at `positions`, or else `is_text`, and is made of them.
fn by_rank(
    interp: &mut Interpreter,
    args: &Args,
    primitive: Primitive,
    positions: &[usize],
    is_text: bool,
) -> Result<Option<Value>> {
    let count = positions.iter().filter(|&&position| holds_text(&args[position])).count();
    // As in NumPy, an array of numbers may join text as text, but a Python number may not.
    let has_number = positions.iter().any(|&position| as_number(&args[position]).is_some());
    if count == 0 || has_number || (count < positions.len() && !is_text) {
        return Ok(None);
    }
    let sides = positions.iter().map(|&position| to_text(interp, &args[position], None)).collect::<Result<Vec<_>>>()?;
    let sides = ranked(interp.runtime(), &sides)?;
    let codes = positions.iter().zip(&sides).map(|(&position, side)| (position, side.codes.clone().into()));
    let result = primitive(interp, &args.with(codes))?;
    if is_text { sides[0].decoded(interp, result) } else { Ok(result) }.map(Some)
}

/// The position of the `dtype` argument, and that argument if it is given.
fn dtype_argument<'a>(args: &'a Args) -> (Option<usize>, Option<&'a Value>) {
    let position = args.position_of("dtype");
    (position, position.and_then(|position| args.optional(position)))
}

fn converted(interp: &mut Interpreter, args: &Args, primitive: Primitive) -> Result<Option<Value>> {
    let (position, given) = dtype_argument(args);
    let dtype = given.and_then(text_dtype);
    // The library casts the numbers that it has computed, which is not how NumPy's `eye`, say, makes text.
    let is_computed = interp.in_library() && args.function_name() == "astype";
    if (dtype.is_none() || is_computed) && !holds_text(&args[0]) {
        return Ok(None);
    }
    if args.position_of("casting").is_some_and(|casting| args[casting].as_str() != Some("unsafe")) {
        bail!(TypeError, "frit converts to and from text only with casting='unsafe'");
    }
    let text = to_text(interp, &args[0], dtype)?;
    if let (Some(given), None) = (given, dtype) {
        let numbers = text.to_numbers(interp, to_dtype(given)?)?;
        return primitive(interp, &args.with([(0, numbers.into())])).map(Some);
    }
    let changes = [(0, text.codes.clone().into())].into_iter().chain(position.map(|position| (position, CODE.into())));
    match (primitive(interp, &args.with(changes))?, args[0].downcast::<TextArray>()) {
        (Value::Array(codes), Some(source)) if codes.is(&source.codes) => Ok(Some(args[0].clone())),
        // A NumPy scalar stays a scalar.
        (Value::Array(codes), _) if args.function_name() == "astype" && args[0].is_numpy_scalar() => {
            text.decoded(interp, Value::LazyScalar(codes)).map(Some)
        }
        (codes, _) => text.decoded(interp, codes).map(Some),
    }
}

fn filled(interp: &mut Interpreter, args: &Args, primitive: Primitive) -> Result<Option<Value>> {
    let ((Some(position), given), fill) = (dtype_argument(args), args.position_of("fill_value")) else {
        return Ok(None);
    };
    let model = if args.function_name().ends_with("_like") { first_as_text(interp, args)? } else { None };
    let mut changes: Vec<_> = model.iter().map(|model| (0, Value::from(model.codes.clone()))).collect();
    let dtype = match (given, &model) {
        // With no elements to measure, NumPy takes `str` for one character.
        (Some(given), _) if let Some(dtype) = text_dtype(given) => Some(TextDType(dtype.0.max(1))),
        (Some(_), Some(_)) => return primitive(interp, &args.with(changes)).map(Some),
        (None, Some(model)) => Some(TextDType(model.width)),
        (None, None) if args.function_name() == "full" && holds_text(&args[1]) => None,
        _ => return Ok(None),
    };
    let usual = Value::from(if args.function_name().starts_with("ones") { "1" } else { "" });
    let text = to_text(interp, fill.map_or(&usual, |fill| &args[fill]), dtype)?;
    changes.push((position, CODE.into()));
    let blank = primitive(interp, &args.with(changes.into_iter().chain(fill.map(|fill| (fill, Value::Int(0))))))?;
    interp.set_item(&blank, &Value::Ellipsis, Value::from(text.codes.clone()))?;
    text.decoded(interp, blank).map(Some)
}

fn joined(interp: &mut Interpreter, args: &Args, primitive: Primitive) -> Result<Option<Value>> {
    let (position, given) = dtype_argument(args);
    let dtype = given.and_then(text_dtype);
    if (dtype.is_none() && !holds_text(&args[0])) || given.is_some() != dtype.is_some() || args[0].as_str().is_some() {
        return Ok(None);
    } else if args.position_of("out").is_some_and(|out| !args[out].is_none()) {
        bail!(TypeError, "frit joins text only into a new array: assign the result, in place of out=");
    }
    // With no dtype, numbers keep the room that theirs needs.
    let pieces = interp.collect(&args[0])?.into_iter().map(|piece| to_text(interp, &piece, dtype.filter(|d| d.0 > 0)));
    let pieces = pieces.collect::<Result<Vec<_>>>()?;
    let pieces = ranked(interp.runtime(), &pieces)?;
    let codes = Value::list(pieces.iter().map(|piece| piece.codes.clone().into()));
    let result = primitive(interp, &args.with([(0, codes)].into_iter().chain(position.map(|at| (at, Value::None)))))?;
    pieces.first().map(|first| first.decoded(interp, result)).transpose()
}

/// Of an array of text or of its dtype.
fn property(interp: &mut Interpreter, args: &Args, _: Primitive) -> Result<Option<Value>> {
    let text = args[0].downcast::<TextArray>();
    let Some(dtype) = text.map(|text| TextDType(text.width)).or(text_dtype(&args[0])) else { return Ok(None) };
    let bytes = text_bytes(dtype.0);
    Ok(Some(match args.function_name() {
        "dtype" => Value::object(dtype),
        "flat" => text.map(|text| Value::object(FlatText(text.clone()))).into(),
        "itemsize" => bytes.into(),
        "nbytes" => (bytes as i128 * text.map_or(0, |text| text.codes.size()) as i128).into(),
        "name" => dtype.width().map_or("str".to_owned(), |_| format!("str{}", 8 * bytes)).into(),
        "str" => dtype.code().into(),
        // The library calls it to make a zero, which as text would be "0".
        "type" if interp.in_library() => return Ok(None),
        "type" => interp.builtin_class("str").into(),
        _ => "U".into(),
    }))
}

fn promoted(_: &mut Interpreter, args: &Args, _: Primitive) -> Result<Option<Value>> {
    let operands = if args.len() == 1 { args.rest(0) } else { &args[..] };
    let own_width = |value: &Value| match value.downcast::<TextArray>() {
        Some(text) => Some(text.width),
        None => text_dtype(value).map(|dtype| dtype.0),
    };
    if !operands.iter().any(|value| own_width(value).is_some()) || operands.iter().any(|v| as_number(v).is_some()) {
        return Ok(None);
    }
    let width = |value: &Value| match own_width(value) {
        Some(width) => Ok(width),
        None => dtype_of(value).map_or_else(|| to_dtype(value), Ok).map(width_as_text),
    };
    let widths = operands.iter().map(width).collect::<Result<Vec<_>>>()?;
    Ok(widths.into_iter().max().map(|width| Value::object(TextDType(width))))
}

fn is_subtype(interp: &mut Interpreter, args: &Args, primitive: Primitive) -> Result<Option<Value>> {
    match (text_dtype(&args[0]), text_dtype(&args[1])) {
        (None, None) => Ok(None),
        (Some(_), Some(_)) => Ok(Some(true.into())),
        (Some(_), None) => Ok(Some(args[1].is(&interp.builtin("numpy.generic")?).into())),
        (None, Some(_)) => primitive(interp, &args.with([(1, args[0].clone())])).map(|_| Some(false.into())),
    }
}
