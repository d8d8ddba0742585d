//! What the `.gpu` library needs beyond the public names.
//! Invariant: every name here starts with `_`, so no program can see it.

use std::rc::Rc;

use frit_gpu::{AxisOrder, DType, Func, Kind, Order};
use frit_interp::arrays::{apply, as_number, store, to_array, to_array_as};
use frit_interp::{Args, Builtin, CallArgs, Dict, ErrorKind, Interpreter, Registry, Result, Value};

use super::args::{self, tuple_of};

pub(super) fn register(registry: &mut Registry) {
    registry.functions("numpy", FUNCTIONS);
}

const FUNCTIONS: &[Builtin] = &[
    Builtin::private("_axis(axis, ndim)", |interp, args| {
        let rank = args.int(interp, 1)?.max(0) as usize;
        Ok(args::axis(interp, &args[0], rank)?.into())
    }),
    Builtin::private("_axes(axis, ndim)", |interp, args| {
        let rank = args.int(interp, 1)?.max(0) as usize;
        Ok(tuple_of(&args::axes(interp, &args[0], rank)?))
    }),
    Builtin::private("_index(integer)", |interp, args| Ok(interp.to_index(&args[0])?.into())),
    Builtin::private("_shape(size)", |interp, args| Ok(tuple_of(&args::shape(interp, &args[0])?))),
    // How many elements a reduction over these axes combines.
    Builtin::private("_count(a, axis)", |interp, args| {
        let array = to_array(interp, &args[0])?;
        let axes = args::axes(interp, &args[1], array.rank())?;
        Ok(axes.iter().map(|&axis| array.shape()[axis]).product::<usize>().into())
    }),
    Builtin::private("_out(result, out)", |interp, args| store(interp, args[0].clone(), &args[1])),
    // `asarray`, except that a Python number stays weak and a NumPy scalar stays one.
    Builtin::private("_operand(x)", |interp, args| match &args[0] {
        kept if kept.is_numpy_scalar() || as_number(kept).is_some() => Ok(kept.clone()),
        other => Ok(to_array(interp, other)?.into()),
    }),
    // `asarray`, with integers and booleans as `float64`.
    Builtin::private("_inexact(a)", |interp, args| {
        let array = to_array(interp, &args[0])?;
        let dtype = (array.dtype().kind() < Kind::Float).then_some(DType::Float64);
        Ok(to_array_as(interp, &array.into(), dtype)?.into())
    }),
    Builtin::private("_complex(real, imag)", |interp, args| apply(interp, Func::Complex, args)),
    // `where`, except that scalars give a scalar.
    Builtin::private("_where(condition, x, y)", |interp, args| apply(interp, Func::Where, args)),
    Builtin::private("_checked(value, faults, error, message)", checked),
    // The present, on a clock that ticks with each array operation.
    Builtin::private("_moment()", |interp, _| Ok(interp.runtime().moment().into())),
    Builtin::private("_is_written_since(moment, *arrays)", |interp, args| {
        let moment = args.int(interp, 0)? as u64;
        Ok(args
            .rest(1)
            .iter()
            .any(|each| matches!(each, Value::Array(array) if array.has_changed_since(moment)))
            .into())
    }),
    // The array itself if it is the whole of its buffer, in order, and otherwise a copy.
    Builtin::private("_unless_a_view(a)", |interp, args| {
        let array = to_array(interp, &args[0])?;
        let is_whole = array.layout().is_contiguous() && array.size() * array.dtype().size() == array.buffer_bytes();
        Ok(if is_whole { array } else { interp.runtime().copy(&array)? }.into())
    }),
    Builtin::private("_laid_out(result, model, order='K', reduced=())", laid_out),
    // Strides here count elements.
    Builtin::private("_strides(a)", |interp, args| {
        Ok(Value::tuple(to_array(interp, &args[0])?.layout().strides.iter().map(|&stride| stride.into())))
    }),
    // A read-only view whose strides are made from `_strides(a)`, and which keeps to a's elements. Only such a view can
    // be compiled, since a loop lays out its own arrays in another way.
    Builtin::private("_as_strided(a, shape, strides)", strided),
    // The same for any strides that stay within a's buffer.
    Builtin::private("_view_buffer(a, shape, strides)", strided),
    // `function(*args)`, for a pure function of plain data whose result nobody changes.
    Builtin::private("_remembered(function, *args)", remembered),
    // True in a compiled loop. It only chooses between methods that give the same result.
    Builtin::private("_in_one_thread()", |_, _| Ok(false.into())),
];

/// The results of the latest calls through `_remembered`.
#[derive(Default)]
struct Remembered(Rc<Dict>);

const MOST_REMEMBERED: usize = 1024;

fn remembered(interp: &mut Interpreter, args: &Args) -> Result<Value> {
    let (results, call) = (interp.state::<Remembered>().0.clone(), Value::tuple([args[0].clone(), args[1].clone()]));
    let key = interp.key_in(&results, &call)?;
    if let Some(result) = results.get(&key) {
        return Ok(result);
    }
    let result = interp.call(&args[0], CallArgs::new(args.rest(1).iter().cloned()))?;
    if results.len() >= MOST_REMEMBERED {
        results.remove_first();
    }
    results.insert(key, call, result.clone()).map(|()| result)
}

fn strided(interp: &mut Interpreter, args: &Args) -> Result<Value> {
    let (array, shape) = (to_array(interp, &args[0])?, args::shape(interp, &args[1])?);
    Ok(array.as_strided(&shape, &args::integers(interp, &args[2])?, 0)?.into())
}

/// `result`, or a copy, that lies in memory as `empty_like(model, order=order)` would without the `reduced` axes.
fn laid_out(interp: &mut Interpreter, args: &Args) -> Result<Value> {
    let result = match &args[0] {
        Value::Array(result) if result.rank() > 1 => result,
        other => return Ok(other.clone()),
    };
    let model = if let Value::Array(model) = &args[1] { model.clone() } else { to_array(interp, &false.into())? };
    let reduced = args::axes(interp, &args[3], model.rank())?;
    let order = AxisOrder::like(model.layout(), args::order(args, 2, Order::Keep)?, result.rank() + reduced.len());
    let order = order.without(&reduced);
    let sorted = order.sorted(result);
    Ok(if sorted.layout().is_contiguous() { result.clone() } else { order.restored(&interp.runtime().copy(&sorted)?) }
        .into())
}

/// `value`, which fails later if any of `faults` is not zero, or at once if that is a number on the host.
/// The first such replaces `{}` in the message.
fn checked(interp: &mut Interpreter, args: &Args) -> Result<Value> {
    use frit_gpu::ErrorKind as Late;
    let kind = match args[2].as_class().and_then(|class| class.error_kind()) {
        Some(ErrorKind::ValueError) => Late::Value,
        Some(ErrorKind::IndexError) => Late::Index,
        Some(ErrorKind::TypeError) => Late::Type,
        Some(ErrorKind::OverflowError) => Late::Overflow,
        Some(ErrorKind::ZeroDivisionError) => Late::ZeroDivision,
        Some(ErrorKind::LinAlgError) => Late::LinAlg,
        _ => return Err(args.wrong_type(2, "an error that arrays can raise")),
    };
    let message = args.str(3)?.to_owned();
    let describe = move |fault: i64| frit_gpu::Error::new(kind, message.replace("{}", &fault.to_string()));
    if !matches!(args[1], Value::Array(_) | Value::LazyScalar(_)) {
        return match (&args[0], &args[1]) {
            (_, faults) if interp.truth(faults)? => Err(describe(interp.to_index(faults).unwrap_or(1)).into()),
            // The result's order must not depend on whether the host happened to have the faults.
            (Value::Array(value), Value::Scalar(_)) => Ok(interp.runtime().copy(value)?.into()),
            (value, _) => Ok(value.clone()),
        };
    }
    let (value, faults) = (to_array(interp, &args[0])?, to_array(interp, &args[1])?);
    let guarded = interp.runtime().checked(&value, &faults, describe)?;
    Ok(if args[0].is_numpy_scalar() { Value::LazyScalar(guarded) } else { guarded.into() })
}
