//! New arrays: from values, from a shape, from a range.
//! Invariant: only an array made from the program's own numbers takes memory at once; the rest are formulas.

use frit_gpu::{Array, AxisOrder, DType, Func, Number, Operand, OperandType, Order, Scalar, Shape};
use frit_interp::arrays::{as_number, dtype_of, fresh, to_array, to_array_as, to_dtype, to_operand};
use frit_interp::{Args, Builtin, Interpreter, Registry, Result, Value, bail, error};

use super::args;
use super::dtypes::check_cast;

pub(super) fn register(registry: &mut Registry) {
    registry.functions("numpy", FUNCTIONS);
    registry.class(
        "numpy",
        Builtin::new(
            "ndarray(shape, dtype=None, order=None)",
            "The class of arrays. Calling it is `empty`.",
            ("isinstance(zeros(3), ndarray)", "True"),
            |interp, args| filled(interp, args, None),
        ),
    );
    registry.alias("numpy.asnumpy", "numpy.asarray");
    registry.alias("ndarray.astype", "numpy.astype");
}

const FUNCTIONS: &[Builtin] = &[
    Builtin::new(
        "array(object, dtype=None, *, copy=True, order=None, ndmin=0)",
        "A new array from numbers, nested sequences or other arrays.",
        ("array([[1, 2], [3, 4.5]])", "array([[1. , 2. ],\n       [3. , 4.5]])"),
        array,
    ),
    Builtin::new(
        "asarray(a, dtype=None, order=None, *, copy=None)",
        "The argument as an array, which is itself if it is one already.",
        ("asarray((1, 2), float32)", "array([1., 2.], dtype=float32)"),
        |interp, args| Ok(converted(interp, &args[0], &args[1], &args[3], args::order(args, 2, Order::Keep)?)?.into()),
    ),
    Builtin::new(
        "copy(a, order=None)",
        "A new array with the same elements.",
        ("copy(arange(3))", "array([0, 1, 2])"),
        |interp, args| {
            Ok(converted(interp, &args[0], &Value::None, &true.into(), args::order(args, 1, Order::Keep)?)?.into())
        },
    ),
    Builtin::new(
        "astype(x, dtype, order=None, casting='unsafe', *, copy=True)",
        "The elements converted to a dtype. Floats become integers by truncation.",
        ("array([1.7, -1.7]).astype(int)", "array([ 1, -1])"),
        astype,
    ),
    Builtin::new(
        "empty(shape, dtype=None, order=None)",
        "An array of unspecified values.",
        ("empty((2, 3)).shape", "(2, 3)"),
        |interp, args| filled(interp, args, None),
    ),
    Builtin::new(
        "zeros(shape, dtype=None, order=None)",
        "An array of zeros.",
        ("zeros(3)", "array([0., 0., 0.])"),
        |interp, args| filled(interp, args, Some(false)),
    ),
    Builtin::new(
        "ones(shape, dtype=None, order=None)",
        "An array of ones.",
        ("ones(3, int)", "array([1, 1, 1])"),
        |interp, args| filled(interp, args, Some(true)),
    ),
    Builtin::new(
        "full(shape, fill_value, dtype=None, order=None)",
        "An array of one value, or of one array broadcast.",
        ("full(2, 1.5)", "array([1.5, 1.5])"),
        |interp, args| {
            let outline = Outline::of_shape(interp, args, 3)?;
            Ok(full(interp, &outline, &args[1], args::dtype(&args[2])?)?.into())
        },
    ),
    Builtin::new(
        "empty_like(prototype, dtype=None, order=None, *, shape=None)",
        "Unspecified values, in the shape and dtype of an array.",
        ("empty_like(arange(3)).shape", "(3,)"),
        |interp, args| {
            let (outline, dtype) = Outline::like(interp, args, 1)?;
            Ok(outline.make(|shape| interp.runtime().empty(shape, dtype))?.into())
        },
    ),
    Builtin::new(
        "zeros_like(a, dtype=None, order=None, *, shape=None)",
        "Zeros, in the shape and dtype of an array.",
        ("zeros_like(arange(3))", "array([0, 0, 0])"),
        |interp, args| full_like(interp, args, &0.into(), 1),
    ),
    Builtin::new(
        "ones_like(a, dtype=None, order=None, *, shape=None)",
        "Ones, in the shape and dtype of an array.",
        ("ones_like(arange(3))", "array([1, 1, 1])"),
        |interp, args| full_like(interp, args, &1.into(), 1),
    ),
    Builtin::new(
        "full_like(a, fill_value, dtype=None, order=None, *, shape=None)",
        "One value, in the shape and dtype of an array.",
        ("full_like(arange(3), 7.5)", "array([7, 7, 7])"),
        |interp, args| full_like(interp, args, &args[1], 2),
    ),
    Builtin::new(
        "arange(start=None, stop=None, step=None, dtype=None)",
        "Evenly spaced values from start (or 0) up to, but not including, stop.",
        ("arange(2, 10, 3)", "array([2, 5, 8])"),
        arange,
    ),
];

fn array(interp: &mut Interpreter, args: &Args) -> Result<Value> {
    let mut array = converted(interp, &args[0], &args[1], &args[2], args::order(args, 3, Order::Keep)?)?;
    for _ in array.rank() as i64..args.int(interp, 4)? {
        array = array.insert_axis(0)?;
    }
    Ok(array.into())
}

/// `copy` is true for always, false for never, and `None` for when it is needed.
fn converted(interp: &mut Interpreter, value: &Value, dtype: &Value, copy: &Value, order: Order) -> Result<Array> {
    let (copy, dtype) = ((!copy.is_none()).then(|| interp.truth(copy)).transpose()?, args::dtype(dtype)?);
    let array = if let Value::Array(array) = value { array.clone() } else { to_array_as(interp, value, dtype)? };
    let dtype = dtype.unwrap_or(array.dtype());
    let will_do = dtype == array.dtype() && (order == Order::Any || is_in_order(&array, order));
    match copy {
        Some(false) if !will_do || !matches!(value, Value::Array(_)) => {
            bail!(ValueError, "unable to avoid a copy while creating an array as requested")
        }
        Some(true) if matches!(value, Value::Array(_) | Value::Object(_) | Value::Instance(_)) => {}
        _ if will_do => return Ok(array),
        _ => {}
    }
    let order = if order == Order::Any && dtype != array.dtype() { Order::Keep } else { order };
    Ok(interp.runtime().astype(&array, dtype, order)?)
}

fn is_in_order(array: &Array, order: Order) -> bool {
    match order {
        Order::C => array.layout().is_contiguous(),
        Order::Fortran => array.layout().is_fortran_contiguous(),
        Order::Any => is_in_order(array, Order::C) || is_in_order(array, Order::Fortran),
        Order::Keep => true,
    }
}

fn astype(interp: &mut Interpreter, args: &Args) -> Result<Value> {
    let (dtype, from) = (to_dtype(&args[1])?, dtype_of(&args[0]).ok_or_else(|| args.wrong_type(0, "an array"))?);
    check_cast(from, dtype, args.str(3)?)?;
    let (may_share, order) = (from == dtype && !args.bool(interp, 4)?, args::order(args, 2, Order::Keep)?);
    Ok(match &args[0] {
        Value::Scalar(scalar) => scalar.cast(dtype).into(),
        Value::LazyScalar(array) => fresh(interp.runtime().cast(array, dtype)?),
        Value::Array(array) if !(may_share && is_in_order(array, order)) => {
            interp.runtime().astype(array, dtype, order)?.into()
        }
        same => same.clone(),
    })
}

/// The shape of a new array, and the order of its axes unless that is C's.
struct Outline {
    shape: Shape,
    order: Option<AxisOrder>,
}

impl Outline {
    /// From the first argument, and the `order` at this position.
    fn of_shape(interp: &mut Interpreter, args: &Args, order: usize) -> Result<Outline> {
        let shape = args::shape(interp, &args[0])?;
        let is_fortran = args::order(args, order, Order::C)? == Order::Fortran;
        Ok(Outline { order: is_fortran.then(|| AxisOrder::new((0..shape.len()).rev())), shape })
    }

    /// With the dtype, for a `*_like` function, whose `dtype`, `order` and `shape` start at `first`.
    fn like(interp: &mut Interpreter, args: &Args, first: usize) -> Result<(Outline, DType)> {
        let model = to_array(interp, &args[0])?;
        let shape = args.optional(first + 2).map_or(Ok(model.shape().into()), |shape| args::shape(interp, shape))?;
        let order = AxisOrder::like(model.layout(), args::order(args, first + 1, Order::Keep)?, shape.len());
        Ok((Outline { shape, order: order.unless_c() }, args::dtype(&args[first])?.unwrap_or(model.dtype())))
    }

    /// `c_ordered` makes an array of any shape that it is given.
    fn make(&self, c_ordered: impl FnOnce(&[usize]) -> frit_gpu::Result<Array>) -> Result<Array> {
        let Some(order) = &self.order else { return Ok(c_ordered(&self.shape)?) };
        let sorted: Shape = order.axes().iter().map(|&axis| self.shape[axis]).collect();
        Ok(order.restored(&c_ordered(&sorted)?))
    }
}

fn filled(interp: &mut Interpreter, args: &Args, fill: Option<bool>) -> Result<Value> {
    let (outline, dtype) = (Outline::of_shape(interp, args, 2)?, to_dtype(&args[1])?);
    let array = outline.make(|shape| match fill {
        Some(fill) => interp.runtime().full(shape, Scalar::from(fill).cast(dtype)),
        None => interp.runtime().empty(shape, dtype),
    })?;
    Ok(array.into())
}

fn full(interp: &mut Interpreter, outline: &Outline, fill: &Value, dtype: Option<DType>) -> Result<Array> {
    let dtype = dtype.or(matches!(fill, Value::BigInt(_)).then_some(DType::UInt64));
    let fill = to_operand(interp, fill)?;
    let (runtime, dtype) = (interp.runtime(), dtype.unwrap_or(DType::common(&[fill.operand_type()])));
    outline.make(|shape| match fill.operand() {
        Operand::Array(array) => {
            let spread = array.broadcast_to(&outline.shape)?;
            runtime.cast(&outline.order.as_ref().map_or(spread.clone(), |order| order.sorted(&spread)), dtype)
        }
        Operand::Number(int @ Number::Int(_)) => runtime.full(shape, Scalar::new(dtype, int)?),
        Operand::Scalar(scalar) => runtime.full(shape, scalar.cast(dtype)),
        Operand::Number(number) | Operand::Literal(number) => runtime.full(shape, Scalar::converted(dtype, number)),
    })
}

fn full_like(interp: &mut Interpreter, args: &Args, fill: &Value, first: usize) -> Result<Value> {
    let (outline, dtype) = Outline::like(interp, args, first)?;
    Ok(full(interp, &outline, fill, Some(dtype))?.into())
}

fn arange(interp: &mut Interpreter, args: &Args) -> Result<Value> {
    let (zero, one) = (Value::Int(0), Value::Int(1));
    let given = match (args.optional(0), args.optional(1)) {
        (start, Some(stop)) => [start.unwrap_or(&zero), stop, args.optional(2).unwrap_or(&one)],
        (Some(stop), None) => [&zero, stop, args.optional(2).unwrap_or(&one)],
        (None, None) => bail!(TypeError, "arange() needs a stop"),
    };
    let (mut bounds, mut types) = ([Number::Int(0); 3], vec![OperandType::Strong(DType::Int64)]);
    for (bound, value) in bounds.iter_mut().zip(given) {
        let number = as_number(&interp.to_python(value)?).filter(|number| !matches!(number, Number::Complex(..)));
        *bound = number.ok_or_else(|| error!(TypeError, "arange() takes real numbers, not {}", value.type_name()))?;
        let dtype = dtype_of(value).or(matches!(value, Value::BigInt(_)).then_some(DType::UInt64));
        types.push(dtype.map_or(OperandType::Weak(bound.kind()), OperandType::Strong));
    }
    let dtype = args::dtype(&args[3])?.unwrap_or(DType::common(&types));
    let (count, second) = extent(bounds)?;
    if dtype == DType::Bool && count > 2 {
        bail!(TypeError, "arange() of booleans has at most 2 elements");
    }
    // As NumPy does, convert the first two elements, and step by their difference.
    let working = match dtype {
        DType::Float16 | DType::BFloat16 => DType::Float32,
        DType::Bool => DType::Int8,
        other => other,
    };
    let element = |number, exists| if exists { Scalar::new(dtype, number) } else { Ok(Scalar::from(false)) };
    let (first, second) = (element(bounds[0], count > 0)?.cast(working), element(second, count > 1)?.cast(working));
    let (runtime, step) = (interp.runtime(), Func::Subtract.eval(&[second, first].map(frit_gpu::Operand::from))?);
    let mut values = runtime.cast(&runtime.arange(count)?, working)?;
    if step.number().parts() != (1.0, 0.0) {
        values = runtime.apply(Func::Multiply, &[(&values).into(), step.into()])?;
    }
    if first.number().parts().0 != 0.0 || step.number().parts().0 < 0.0 {
        values = runtime.apply(Func::Add, &[(&values).into(), first.into()])?;
    }
    Ok(runtime.cast(&values, dtype)?.into())
}

/// How many elements a range has, and the second of them.
fn extent(bounds: [Number; 3]) -> Result<(usize, Number)> {
    let too_long = || error!(ValueError, "arange() cannot count that many elements");
    let [start, stop, step] = bounds.map(|bound| bound.parts().0);
    if step == 0.0 {
        bail!(ZeroDivisionError, "arange()'s step is zero");
    }
    if let [Number::Int(start), Number::Int(stop), Number::Int(step)] = bounds {
        let distance = if (stop > start) == (step > 0) { stop.abs_diff(start) } else { 0 };
        let count = distance.div_ceil(step.unsigned_abs()).try_into().map_err(|_| too_long())?;
        return Ok((count, Number::Int(start.saturating_add(step))));
    }
    match ((stop - start) / step).ceil() {
        0.0 if step.is_infinite() && (stop - start) * step > 0.0 => Ok((1, Number::Float(start))),
        count if count.is_finite() && count < i64::MAX as f64 => Ok((count as usize, Number::Float(start + step))),
        _ => Err(too_long()),
    }
}
