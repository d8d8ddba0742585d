//! The reductions that a kernel does directly.
//! Invariant: a reduction over every axis is a NumPy scalar, and stays on the device until its value is needed.

use frit_gpu::{Array, DType, Func, Kind, Order, Reduction, Runtime, Shape, Slice};
use frit_interp::arrays::{accumulator, destination, fresh, store, to_array, to_array_as};
use frit_interp::{Args, Builtin, Interpreter, Registry, Result, Value, bail};

use super::args;

pub(super) fn register(registry: &mut Registry) {
    registry.functions("numpy", FUNCTIONS);
    registry.alias("numpy.amax", "numpy.max");
    registry.alias("numpy.amin", "numpy.min");
}

const FUNCTIONS: &[Builtin] = &[
    Builtin::new(
        "sum(a, axis=None, dtype=None, out=None, keepdims=False, initial=None, where=True)",
        "The total, over all axes or those given. Small integers add up as 64-bit ones.",
        ("sum(array([[1, 2], [3, 4]]), axis=0)", "array([4, 6])"),
        |interp, args| reduce(interp, Func::Add, Request::with_dtype(args)?),
    ),
    Builtin::new(
        "prod(a, axis=None, dtype=None, out=None, keepdims=False, initial=None, where=True)",
        "The product, over all axes or those given.",
        ("prod(arange(1, 6))", "np.int64(120)"),
        |interp, args| reduce(interp, Func::Multiply, Request::with_dtype(args)?),
    ),
    Builtin::new(
        "max(a, axis=None, out=None, keepdims=False, initial=None, where=True)",
        "The greatest element, over all axes or those given. A NaN wins.",
        ("np.max([[1, 5], [3, 4]], axis=1)", "array([5, 4])"),
        |interp, args| reduce(interp, Func::Maximum, Request::plain(args, &args[4], &args[5])),
    ),
    Builtin::new(
        "min(a, axis=None, out=None, keepdims=False, initial=None, where=True)",
        "The least element, over all axes or those given. A NaN wins.",
        ("np.min([[1, 5], [3, 4]], axis=1)", "array([1, 3])"),
        |interp, args| reduce(interp, Func::Minimum, Request::plain(args, &args[4], &args[5])),
    ),
    Builtin::new(
        "all(a, axis=None, out=None, keepdims=False, *, where=True)",
        "Whether every element is true.",
        ("all(arange(3) < 2)", "np.False_"),
        |interp, args| reduce(interp, Func::LogicalAnd, Request::plain(args, &Value::None, &args[4])),
    ),
    Builtin::new(
        "any(a, axis=None, out=None, keepdims=False, *, where=True)",
        "Whether some element is true.",
        ("any(arange(3) < 2)", "np.True_"),
        |interp, args| reduce(interp, Func::LogicalOr, Request::plain(args, &Value::None, &args[4])),
    ),
    Builtin::new(
        "argmax(a, axis=None, out=None, *, keepdims=False)",
        "The index of the first greatest element, along an axis or in the flattened array.",
        ("argmax([1, 5, 5])", "np.int64(1)"),
        |interp, args| position_of(interp, args, Reduction::ArgMax),
    ),
    Builtin::new(
        "argmin(a, axis=None, out=None, *, keepdims=False)",
        "The index of the first least element, along an axis or in the flattened array.",
        ("argmin([[2, 1], [0, 3]], axis=1)", "array([1, 0])"),
        |interp, args| position_of(interp, args, Reduction::ArgMin),
    ),
];

/// The arguments of a reduction.
pub(super) struct Request<'a> {
    array: &'a Value,
    axis: &'a Value,
    dtype: Option<DType>,
    out: &'a Value,
    keepdims: &'a Value,
    initial: &'a Value,
    mask: &'a Value,
}

impl<'a> Request<'a> {
    /// In the order of `sum`'s parameters.
    pub fn with_dtype(args: &'a [Value]) -> Result<Request<'a>> {
        let (dtype, out, keepdims) = (args::dtype(&args[2])?, &args[3], &args[4]);
        Ok(Request { dtype, out, keepdims, ..Request::plain(args, &args[5], &args[6]) })
    }

    fn plain(args: &'a [Value], initial: &'a Value, mask: &'a Value) -> Request<'a> {
        Request { array: &args[0], axis: &args[1], dtype: None, out: &args[2], keepdims: &args[3], initial, mask }
    }
}

/// The reduction that folds with `func`, if a kernel has one.
pub(super) fn reduction_of(func: Func) -> Option<Reduction> {
    Some(match func {
        Func::Add => Reduction::Sum,
        Func::Multiply => Reduction::Product,
        Func::Maximum => Reduction::Max,
        Func::Minimum => Reduction::Min,
        Func::LogicalAnd | Func::BitwiseAnd => Reduction::And,
        Func::LogicalOr | Func::BitwiseOr => Reduction::Or,
        Func::LogicalXor | Func::BitwiseXor => Reduction::Xor,
        _ => return None,
    })
}

/// A scalar may be reduced along its one imaginary axis.
fn reduced_axes(interp: &mut Interpreter, axis: &Value, array: &Array) -> Result<Shape> {
    match axis {
        Value::Int(0 | -1) if array.rank() == 0 => Ok(Shape::new()),
        _ => args::axes(interp, axis, array.rank()),
    }
}

pub(super) fn reduce(interp: &mut Interpreter, func: Func, request: Request<'_>) -> Result<Value> {
    let Some(reduction) = reduction_of(func) else { bail!(TypeError, "{} has no direct reduction", func.name()) };
    let mut array = to_array(interp, request.array)?;
    let axes = reduced_axes(interp, request.axis, &array)?;
    let dtype = match (func, request.dtype, destination(request.out)?) {
        (Func::LogicalAnd | Func::LogicalOr | Func::LogicalXor, ..) => DType::Bool,
        (_, Some(dtype), _) => dtype,
        (_, None, Some(out)) => out.dtype().promote(array.dtype()),
        (Func::Add | Func::Multiply, ..) => accumulator(array.dtype()),
        _ => array.dtype(),
    };
    let mut initial =
        (!request.initial.is_none()).then(|| to_array_as(interp, request.initial, Some(dtype))).transpose()?;
    if initial.as_ref().is_some_and(|initial| initial.rank() > 0) {
        bail!(ValueError, "initial must be a scalar");
    }
    let (runtime, identity) = (interp.runtime().clone(), reduction.identity(dtype));
    if !matches!(request.mask, Value::Bool(true)) {
        let mask = to_array(interp, request.mask)?.broadcast_to(array.shape())?;
        if mask.dtype() != DType::Bool {
            bail!(TypeError, "where= takes an array of booleans, not of {}", mask.dtype());
        }
        if initial.is_none() && matches!(reduction, Reduction::Max | Reduction::Min) {
            bail!(ValueError, "{} has no identity, so where= needs initial= too", reduction.name());
        }
        array = runtime.apply(
            Func::Where,
            &[(&mask).into(), (&runtime.astype(&array, dtype, Order::Keep)?).into(), identity.into()],
        )?;
    }
    // A product that starts from `initial` may stay in range where that of the elements alone does not.
    let is_float_product = reduction == Reduction::Product && dtype.kind() >= Kind::Float && array.size() > 0;
    if let Some(initial) = initial.take_if(|_| is_float_product) {
        array = with_first_scaled(&runtime, &array, &axes, &initial)?;
    }
    let mut result = match (&initial, args::memory_order(&array)) {
        (Some(_), _) if array.size() == 0 => runtime.full(&shape_after(&array, &axes, false), identity)?,
        (_, None) => runtime.reduce(reduction, &array, &axes, dtype)?,
        (_, Some(order)) => {
            let positions: Shape = axes.iter().map(|&axis| order.position(axis)).collect();
            order.without(&axes).restored(&runtime.reduce(reduction, &order.sorted(&array), &positions, dtype)?)
        }
    };
    if let Some(initial) = &initial {
        result = runtime.apply(func, &[initial.into(), (&result).into()])?;
    }
    finish(interp, result, &array, &axes, &request)
}

/// A copy, of the dtype of `factor`, in which the first element along `axes` is multiplied by it.
fn with_first_scaled(runtime: &Runtime, array: &Array, axes: &[usize], factor: &Array) -> Result<Array> {
    let copy = runtime.astype(array, factor.dtype(), Order::Keep)?;
    let first = axes.iter().try_fold(copy.clone(), |view, &axis| view.slice(axis, Slice::range(0, 1)))?;
    runtime.assign(&first, (&runtime.apply(Func::Multiply, &[factor.into(), (&first).into()])?).into())?;
    Ok(copy)
}

fn position_of(interp: &mut Interpreter, args: &Args, reduction: Reduction) -> Result<Value> {
    let (array, request) = (to_array(interp, &args[0])?, Request::plain(args, &Value::None, &Value::None));
    if matches!(request.axis, Value::Tuple(_) | Value::List(_)) {
        return Err(args.wrong_type(1, "one integer"));
    }
    let axes = reduced_axes(interp, request.axis, &array)?;
    let result = interp.runtime().reduce(reduction, &array, &axes, array.dtype())?;
    finish(interp, result, &array, &axes, &request)
}

fn shape_after(array: &Array, axes: &[usize], keep: bool) -> Shape {
    let extent = |(axis, &extent): (usize, &usize)| if axes.contains(&axis) { keep.then_some(1) } else { Some(extent) };
    array.shape().iter().enumerate().filter_map(extent).collect()
}

fn finish(
    interp: &mut Interpreter,
    mut result: Array,
    array: &Array,
    axes: &[usize],
    request: &Request<'_>,
) -> Result<Value> {
    if interp.truth(request.keepdims)? {
        result = interp.runtime().reshape(&result, &shape_after(array, axes, true))?;
    }
    if let Some(out) = destination(request.out)? {
        result = interp.runtime().astype(&result, out.dtype(), Order::Keep)?;
    }
    store(interp, fresh(result), request.out)
}
