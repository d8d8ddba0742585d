//! The arguments that many of NumPy's functions share: shapes, axes, dtypes and orders.
//! Invariant: what comes out is checked, so an axis is in range and a shape can be represented.

use frit_gpu::{Array, AxisOrder, DType, MAX_RANK, Order, Shape, check_shape, normalize_axis};
use frit_interp::arrays::{to_array, to_dtype};
use frit_interp::{Args, Interpreter, Result, Value, bail, error, limits};

/// One integer, or a short sequence of them.
pub(crate) fn integers(interp: &mut Interpreter, value: &Value) -> Result<Vec<i64>> {
    let is_sequence = match value {
        Value::Array(array) => array.rank() > 0,
        _ => matches!(value, Value::Tuple(_) | Value::List(_) | Value::Range(_)),
    };
    if !is_sequence {
        return Ok(vec![interp.to_index(value)?]);
    }
    let count = interp.length(value)?;
    if count > MAX_RANK {
        bail!(ValueError, "an array has at most {MAX_RANK} dimensions, not {count}");
    }
    interp.collect(value)?.iter().map(|item| interp.to_index(item)).collect()
}

pub(crate) fn shape(interp: &mut Interpreter, value: &Value) -> Result<Shape> {
    let extent =
        |extent: i64| usize::try_from(extent).map_err(|_| error!(ValueError, "negative dimensions are not allowed"));
    let shape: Shape = integers(interp, value)?.into_iter().map(extent).collect::<Result<_>>()?;
    check_shape(&shape)?;
    Ok(shape)
}

pub(crate) fn axis(interp: &mut Interpreter, value: &Value, rank: usize) -> Result<usize> {
    Ok(normalize_axis(interp.to_index(value)?, rank)?)
}

/// One axis or several, in the order given; `None` is all of them.
pub(crate) fn axes(interp: &mut Interpreter, value: &Value, rank: usize) -> Result<Shape> {
    match value {
        Value::None => return Ok((0..rank).collect()),
        Value::Int(_) => return Ok([axis(interp, value, rank)?][..].into()),
        _ => {}
    }
    let mut axes = Shape::new();
    for given in integers(interp, value)? {
        let axis = normalize_axis(given, rank)?;
        if axes.contains(&axis) {
            bail!(ValueError, "duplicate value in 'axis': axis {axis} is repeated");
        }
        axes.push(axis);
    }
    Ok(axes)
}

/// `None` if the argument is.
pub(crate) fn dtype(value: &Value) -> Result<Option<DType>> {
    (!value.is_none()).then(|| to_dtype(value)).transpose()
}

/// The `order` argument at `position`.
pub(crate) fn order(args: &Args, position: usize, default: Order) -> Result<Order> {
    args.optional(position).map_or(Ok(default), |_| Ok(args.str(position)?.parse()?))
}

/// Does `work`, whose result has the array's axes, along one of them, and lays that result out in `order`.
pub(crate) fn along_in_order(
    order: Option<AxisOrder>,
    array: &Array,
    axis: usize,
    work: impl FnOnce(&Array, usize) -> frit_gpu::Result<Array>,
) -> Result<Array> {
    Ok(match order {
        None => work(array, axis)?,
        Some(order) => order.restored(&work(&order.sorted(array), order.position(axis))?),
    })
}

/// The order of a reduction or a scan of `array`, unless it is C's.
pub(crate) fn memory_order(array: &Array) -> Option<AxisOrder> {
    AxisOrder::of_operands([&**array.layout()].into_iter())
}

/// The items of a sequence, each as an array.
pub(crate) fn arrays(interp: &mut Interpreter, args: &Args, position: usize) -> Result<Vec<Array>> {
    let is_sequence = args[position].as_instance().is_some_and(|instance| instance.is_array_like());
    if !is_sequence && !matches!(args[position], Value::List(_) | Value::Tuple(_) | Value::Array(_)) {
        return Err(args.wrong_type(position, "a list or a tuple of arrays"));
    }
    let items = interp.collect(&args[position])?;
    if items.len() > limits::JOINED_ARRAYS {
        bail!(MemoryError, "one call joins at most {} arrays", limits::JOINED_ARRAYS);
    }
    items.iter().map(|item| to_array(interp, item)).collect()
}

pub(crate) fn tuple_of(numbers: &[usize]) -> Value {
    Value::tuple(numbers.iter().map(|&number| number.into()))
}

/// What a function that rearranges an array gives: a NumPy scalar stays one while it has no axes.
pub(crate) fn like(source: &Value, result: Array) -> Value {
    if source.is_numpy_scalar() && result.rank() == 0 { source.clone() } else { result.into() }
}
