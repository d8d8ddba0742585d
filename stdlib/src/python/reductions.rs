//! `sum`, `min`, `max`, `any`, `all` and `sorted`.
//! Invariant: given one array and NumPy's keywords, each of the first five is NumPy's function. With no keyword it is
//! NumPy's or Python's, by how the program imports NumPy: see `Registry::python_functions`.

use frit_interp::{
    Args, BinaryOp, Builtin, CallArgs, CompareOp, Interpreter, Registry, Result, Value, bail, error, simple_order,
};

use super::numbers::round;
use super::sorting::sort;

pub(super) const FUNCTIONS: &[Builtin] = &[
    Builtin::new(
        "sum(items, /, start=..., **keywords)",
        "Adds up the items. Given an array, it is `np.sum`; after `import numpy`, only with keywords.",
        ("sum(k * k for k in range(4))", "14"),
        sum,
    ),
    Builtin::new(
        "min(*items, key=None, default=..., **keywords)",
        "The least argument, or the least item of one. Given one array, it is `np.min`; after `import numpy`, only with keywords.",
        ("min(3, 1, 2)", "1"),
        |interp, args| extreme(interp, args, CompareOp::Lt),
    ),
    Builtin::new(
        "max(*items, key=None, default=..., **keywords)",
        "The greatest argument, or the greatest item of one. Given one array, it is `np.max`; after `import numpy`, only with keywords.",
        ("max(['a', 'ccc', 'bb'], key=len)", "'ccc'"),
        |interp, args| extreme(interp, args, CompareOp::Gt),
    ),
    Builtin::new(
        "any(items, /, **keywords)",
        "Whether some item is true. Given an array, it is `np.any`; after `import numpy`, only with keywords.",
        ("any([0, 2])", "True"),
        |interp, args| search(interp, args, true),
    ),
    Builtin::new(
        "all(items, /, **keywords)",
        "Whether every item is true. Given an array, it is `np.all`; after `import numpy`, only with keywords.",
        ("all([0, 2])", "False"),
        |interp, args| search(interp, args, false),
    ),
    Builtin::new(
        "sorted(items, /, *, key=None, reverse=False)",
        "A new list of the items in order; equal ones keep theirs. For an array, `sort` is much faster.",
        ("sorted([3, -1, 2], key=abs)", "[-1, 2, 3]"),
        |interp, args| {
            let (items, reverse) = (interp.collect(&args[0])?, args.bool(interp, 2)?);
            sort(interp, &items, &args[1], reverse).map(Value::list)
        },
    ),
];

pub(super) fn register(registry: &mut Registry) {
    registry.library("builtins", "python/reductions.gpu", include_str!("../../library/python/reductions.gpu"));
    registry.python_functions(PYTHON_FUNCTIONS);
}

/// Each leaves all but one array with no keywords to its other meaning, whose help it shares.
const PYTHON_FUNCTIONS: &[Builtin] = &[
    Builtin::private("sum(items, /, start=..., **keywords)", |interp, args| {
        as_python(interp, args, &args[..1], args.given(1)).unwrap_or_else(|| sum(interp, args))
    }),
    Builtin::private("min(*items, key=None, default=..., **keywords)", |interp, args| {
        python_extreme(interp, args, CompareOp::Lt)
    }),
    Builtin::private("max(*items, key=None, default=..., **keywords)", |interp, args| {
        python_extreme(interp, args, CompareOp::Gt)
    }),
    Builtin::private("any(items, /, **keywords)", |interp, args| {
        as_python(interp, args, &args[..1], None).unwrap_or_else(|| search(interp, args, true))
    }),
    Builtin::private("all(items, /, **keywords)", |interp, args| {
        as_python(interp, args, &args[..1], None).unwrap_or_else(|| search(interp, args, false))
    }),
    Builtin::private("round(number, ndigits=None, **keywords)", |interp, args| {
        let array = if args[0].is_numpy_scalar() { &[] } else { &args[..1] };
        as_python(interp, args, array, None).unwrap_or_else(|| round(interp, args))
    }),
];

/// Calls the library's `_python_sum` or its like, if `items` is one array and none of NumPy's keywords is given.
fn as_python(interp: &mut Interpreter, args: &Args, items: &[Value], start: Option<&Value>) -> Option<Result<Value>> {
    let [only] = items else { return None };
    let mut call = || {
        if args.function_name() != "round" {
            interp.iterate(only)?;
        }
        let function = interp.builtin(&format!("_python_{}", args.function_name()))?;
        interp.call(&function, CallArgs::new([only].into_iter().chain(start).cloned()))
    };
    (only.is_numpy() && args.last()?.item_count() == Some(0)).then(&mut call)
}

fn python_extreme(interp: &mut Interpreter, args: &Args, beats: CompareOp) -> Result<Value> {
    let is_empty = matches!(args.rest(0), [Value::Array(array)] if array.shape().first() == Some(&0));
    let items = if args.optional(1).is_some() || (is_empty && args.given(2).is_some()) { &[] } else { args.rest(0) };
    as_python(interp, args, items, None).unwrap_or_else(|| extreme(interp, args, beats))
}

/// Calls NumPy's function of the same name, with the keywords that the last parameter collected.
pub(super) fn as_numpy(interp: &mut Interpreter, args: &Args, positional: &[Value]) -> Result<Value> {
    let numpy = interp.builtin("numpy")?;
    let function = interp.attribute(&numpy, args.function_name())?;
    interp.call(&function, CallArgs::new(positional.iter().cloned()).with_keywords(&args[args.len() - 1]))
}

/// Fails if the last parameter collected a keyword, which only NumPy's function would take.
pub(super) fn refuse_keywords(args: &Args) -> Result<()> {
    let Some(Value::Dict(keywords)) = args.last() else { return Ok(()) };
    let Some((keyword, _)) = keywords.item(0) else { return Ok(()) };
    let (name, keyword) = (args.function_name(), keyword.as_str().unwrap_or_default());
    Err(error!(TypeError, "{name}() got an unexpected keyword argument '{keyword}'")
        .with_help(format!("{name}() takes NumPy's keywords only when given one array; np.{name} also takes a list")))
}

fn sum(interp: &mut Interpreter, args: &Args) -> Result<Value> {
    match (&args[0], args.given(1)) {
        (Value::Array(_), Some(second)) => {
            let axis = second.as_int().unwrap_or(0);
            return Err(error!(TypeError, "the second argument of sum() is a start in Python and an axis in NumPy")
                .with_help(format!("write sum(array, axis={axis}), or add the start to the result")));
        }
        (array, None) if array.is_numpy() => return as_numpy(interp, args, &args[..1]),
        (_, Some(Value::Str(_))) => bail!(TypeError, "sum() can't sum strings; use ''.join(items)"),
        _ => refuse_keywords(args)?,
    }
    let mut total = args.given(1).cloned().unwrap_or(Value::Int(0));
    let is_plain = matches!(total, Value::Int(_) | Value::Float(_));
    interp.for_each_item(&args[0], is_plain, |interp, item| {
        total = match (std::mem::take(&mut total), item) {
            (Value::Float(a), Value::Float(b)) => Value::Float(a + b),
            (Value::Int(a), Value::Int(b)) => (i128::from(a) + i128::from(b)).into(),
            (total, item) => interp.binary(BinaryOp::Add, total, item)?,
        };
        interp.back_edge()
    })?;
    Ok(total)
}

fn extreme(interp: &mut Interpreter, args: &Args, beats: CompareOp) -> Result<Value> {
    let (name, key, default) = (args.function_name(), args.optional(1), args.given(2));
    if let ([first, second], None, None, Some(0)) = (args.rest(0), key, default, args[3].item_count())
        && let Some(order) = simple_order(second, first)
    {
        return Ok(if beats.accepts(Some(order)) { second } else { first }.clone());
    }
    let iterable = match args.rest(0) {
        [] => bail!(TypeError, "{name}() expected at least 1 argument, got 0"),
        [only] if only.is_numpy() && key.is_none() && default.is_none() => return as_numpy(interp, args, args.rest(0)),
        [only] => only,
        _ if default.is_some() => bail!(TypeError, "{name}() takes a default only with one argument"),
        several
            if key.is_none() && several.iter().any(|item| matches!(item, Value::Array(array) if array.size() != 1)) =>
        {
            return Err(error!(ValueError, "the truth value of an array is ambiguous, so {name}() cannot compare one")
                .with_help(format!("element by element, write {name}imum(a, b); along an axis, {name}(a, axis=0)")));
        }
        _ => &args[0],
    };
    refuse_keywords(args)?;
    let mut best: Option<(Value, Option<Value>)> = None;
    interp.for_each_item(iterable, key.is_none(), |interp, item| {
        interp.check_interrupt()?;
        let rank = key.map(|key| interp.call(key, [item.clone()])).transpose()?;
        let is_better = match &best {
            Some((best, own)) => interp.holds(beats, rank.as_ref().unwrap_or(&item), own.as_ref().unwrap_or(best))?,
            None => true,
        };
        if is_better {
            best = Some((item, rank));
        }
        Ok(())
    })?;
    best.map(|(item, _)| item)
        .or_else(|| default.cloned())
        .ok_or_else(|| error!(ValueError, "{name}() arg is an empty sequence"))
}

/// `any` looks for a true item, and `all` for a false one.
fn search(interp: &mut Interpreter, args: &Args, wanted: bool) -> Result<Value> {
    if args[0].is_numpy() {
        return as_numpy(interp, args, &args[..1]);
    }
    refuse_keywords(args)?;
    let mut items = interp.iterate(&args[0])?;
    while let Some(item) = items.next(interp)? {
        interp.check_interrupt()?;
        if interp.truth(&item)? == wanted {
            return Ok(wanted.into());
        }
    }
    Ok((!wanted).into())
}
