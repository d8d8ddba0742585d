//! The primitives that bring their own kernels: sorts, searches, scans, scatters and compaction.
//! Invariant: nothing is composed here. Each function checks its arguments and hands them to the runtime.

use frit_gpu::{Array, AxisOrder, DType, Func, OperandType, Order, Slice};
use frit_interp::arrays::{Ufunc, accumulator, destination, fresh, store, to_array, to_indices, to_operand};
use frit_interp::{Args, Builtin, Interpreter, Registry, Result, Value, bail};

use super::args;

pub(super) fn register(registry: &mut Registry) {
    registry.functions("numpy", FUNCTIONS);
}

const FUNCTIONS: &[Builtin] = &[
    Builtin::new(
        "nonzero(a)",
        "For each axis, the indices of the elements that are not zero.",
        ("nonzero([[0, 3], [4, 0]])", "(array([0, 1]), array([1, 0]))"),
        |interp, args| {
            let array = to_array(interp, &args[0])?;
            Ok(Value::tuple(interp.runtime().nonzero(&array)?.into_iter().map(Value::from)))
        },
    ),
    Builtin::new(
        "bincount(x, /, weights=None, minlength=0)",
        "How often each integer from zero up occurs, or else the sum of its weights.",
        ("bincount([0, 2, 2]), bincount([0, 2, 2], [1, 2, 0.5])", "(array([1, 0, 2]), array([1. , 0. , 2.5]))"),
        |interp, args| {
            let (bins, weights, length) = bins_and_weights(interp, args)?;
            Ok(interp.runtime().bincount(&bins, weights.as_ref(), length)?.into())
        },
    ),
    // `bincount` with no wait: the length is given, and a bin outside it is left out.
    Builtin::private("_bin_totals(bins, weights, length)", |interp, args| {
        let (bins, weights, length) = bins_and_weights(interp, args)?;
        Ok(interp.runtime().bincount_within(&bins, weights.as_ref(), length)?.into())
    }),
    Builtin::private("_sort(a, axis)", |interp, args| {
        let (array, axis) = along(interp, &args[0], &args[1])?;
        let order = AxisOrder::like(array.layout(), Order::Keep, array.rank()).unless_c();
        Ok(args::along_in_order(order, &array, axis, |array, axis| interp.runtime().sort(array, axis))?.into())
    }),
    Builtin::private("_element_of_rank(a, axes, rank)", |interp, args| {
        let (array, axes, rank) = (to_array(interp, &args[0])?, args.int(interp, 1)?, args.int(interp, 2)?);
        Ok(interp.runtime().element_of_rank(&array, axes as usize, rank as usize)?.into())
    }),
    // None if a sort is the better way.
    Builtin::private("_elements_of_ranks(lines, ranks)", |interp, args| {
        let (lines, ranks) = (to_array(interp, &args[0])?, to_array(interp, &args[1])?);
        Ok(interp.runtime().elements_of_ranks(&lines, &ranks)?.map(Value::from).into())
    }),
    Builtin::private("_partition(a, axis, rank, gives_indices)", |interp, args| {
        let (array, axis) = along(interp, &args[0], &args[1])?;
        let (rank, gives_indices) = (args.int(interp, 2)? as usize, args.bool(interp, 3)?);
        let order = AxisOrder::like(array.layout(), Order::Keep, array.rank()).unless_c().filter(|_| !gives_indices);
        let partition = |array: &Array, axis| interp.runtime().partition(array, axis, rank, gives_indices);
        Ok(args::along_in_order(order, &array, axis, partition)?.into())
    }),
    Builtin::private("_argsort(a, axis)", |interp, args| {
        let (array, axis) = along(interp, &args[0], &args[1])?;
        Ok(interp.runtime().argsort(&array, axis)?.into())
    }),
    Builtin::private("_search(sorted, needles, right)", |interp, args| {
        let (sorted, needles) = (to_array(interp, &args[0])?, to_array(interp, &args[1])?);
        let right = interp.truth(&args[2])?;
        Ok(fresh(interp.runtime().searchsorted(&sorted, &needles, right)?))
    }),
    // `a[indices]`, for index arrays that are known to be in bounds: no check is run, and a stray is clamped.
    Builtin::private("_pick(a, *indices)", |interp, args| {
        let (array, indices) = (to_array(interp, &args[0])?, to_indices(interp, args.rest(1))?);
        Ok(fresh(interp.runtime().index_trusted(&array, &indices)?))
    }),
    Builtin::private("_ufunc_accumulate(ufunc, array, axis, dtype, out)", |interp, args| {
        let (func, (array, axis)) = (func_of(args)?, along(interp, &args[1], &args[2])?);
        let dtype = folded_dtype(func, &array, &args[3..])?;
        let scan = |array: &Array, axis| interp.runtime().accumulate(func, array, axis, dtype);
        let running = args::along_in_order(args::memory_order(&array), &array, axis, scan)?;
        store_as_is(interp, running, &args[4])
    }),
    Builtin::private("_ufunc_reduceat(ufunc, array, indices, axis, dtype, out)", |interp, args| {
        let (func, (array, axis)) = (func_of(args)?, along(interp, &args[1], &args[3])?);
        let (starts, dtype) = (to_array(interp, &args[2])?, folded_dtype(func, &array, &args[4..])?);
        let reduce = |array: &Array, axis| interp.runtime().reduce_at(func, array, &starts, axis, dtype);
        // The reduced axis has no say in the order.
        let first = array.slice(axis, Slice::range(0, 1))?;
        let totals = args::along_in_order(args::memory_order(&first), &array, axis, reduce)?;
        store_as_is(interp, totals, &args[5])
    }),
    Builtin::private("_ufunc_at(ufunc, a, indices, b)", update_at),
];

fn func_of(args: &Args) -> Result<Func> {
    args[0].downcast::<Ufunc>().map(|ufunc| ufunc.0).ok_or_else(|| args.wrong_type(0, "a ufunc"))
}

fn along(interp: &mut Interpreter, array: &Value, axis: &Value) -> Result<(Array, usize)> {
    let array = to_array(interp, array)?;
    let axis = args::axis(interp, axis, array.rank())?;
    Ok((array, axis))
}

fn bins_and_weights(interp: &mut Interpreter, args: &Args) -> Result<(Array, Option<Array>, usize)> {
    let weights = args.optional(1).map(|weights| to_array(interp, weights)).transpose()?;
    let Ok(length) = usize::try_from(args.int(interp, 2)?) else {
        bail!(ValueError, "'minlength' must not be negative")
    };
    Ok((to_array(interp, &args[0])?, weights, length))
}

/// The dtype in which `func` combines the elements, given the `dtype` and `out` arguments.
fn folded_dtype(func: Func, array: &Array, dtype_and_out: &[Value]) -> Result<DType> {
    let given = match (args::dtype(&dtype_and_out[0])?, destination(&dtype_and_out[1])?) {
        (Some(dtype), _) => return Ok(dtype),
        (None, Some(out)) => out.dtype().promote(array.dtype()),
        _ if matches!(func, Func::Add | Func::Multiply) => accumulator(array.dtype()),
        _ => array.dtype(),
    };
    Ok(func.resolve(&[OperandType::Strong(given); 2])?.output)
}

/// As a reduction stores: with any cast.
fn store_as_is(interp: &mut Interpreter, result: Array, out: &Value) -> Result<Value> {
    let result = match destination(out)? {
        Some(out) => interp.runtime().astype(&result, out.dtype(), Order::Keep)?,
        None => result,
    };
    store(interp, result.into(), out)
}

fn update_at(interp: &mut Interpreter, args: &Args) -> Result<Value> {
    let func = func_of(args)?;
    let Value::Array(target) = &args[1] else { bail!(TypeError, "first operand must be array") };
    match (func.arity(), args.optional(3)) {
        (1, Some(_)) => bail!(ValueError, "second operand provided when ufunc is unary"),
        (2, None) => bail!(ValueError, "second operand needed for ufunc"),
        _ => {}
    }
    let index = if matches!(args[2], Value::Tuple(_)) { args.rest(2) } else { &args[2..3] };
    let indices = to_indices(interp, index)?;
    let value = args.optional(3).map(|value| to_operand(interp, value)).transpose()?;
    interp.runtime().apply_at(func, target, &indices, value.as_ref().map(|value| value.operand()))?;
    Ok(Value::None)
}
