//! The built-in functions that make and advance iterators.
//! Invariant: each is lazy, and takes from its sources only what CPython would.

use frit_interp::{Args, Builtin, CallArgs, Error, ErrorKind, Interpreter, Iter, Result, Value};

pub(super) const FUNCTIONS: &[Builtin] = &[
    Builtin::new(
        "enumerate(iterable, start=0)",
        "Pairs each item with its count.",
        ("list(enumerate('ab', 1))", "[(1, 'a'), (2, 'b')]"),
        enumerate,
    ),
    Builtin::new(
        "zip(*iterables, strict=False)",
        "Tuples of one item from each, until the shortest ends; with `strict`, they must end together.",
        ("list(zip([1, 2], 'ab'))", "[(1, 'a'), (2, 'b')]"),
        zip,
    ),
    Builtin::new(
        "map(function, iterable, /, *more)",
        "The function's result for each item.",
        ("list(map(len, ['a', 'bc']))", "[1, 2]"),
        map,
    ),
    Builtin::new(
        "filter(function, iterable, /)",
        "The items for which the function is true; with `None`, those that are true.",
        ("list(filter(lambda k: k % 2, range(5)))", "[1, 3]"),
        filter,
    ),
    Builtin::new(
        "reversed(sequence, /)",
        "The items from last to first.",
        ("list(reversed(range(3)))", "[2, 1, 0]"),
        reversed,
    ),
    Builtin::new(
        "iter(iterable, /)",
        "An iterator over the items, for `next`.",
        ("next(iter('ab'))", "'a'"),
        |interp, args| interp.special_iterator(&args[0])?.map_or_else(|| interp.iterator(args[0].clone()), Ok),
    ),
    Builtin::new(
        "next(iterator, default=..., /)",
        "The next item, or `default` if there is none.",
        ("next((k for k in range(9) if k * k > 10), None)", "4"),
        |interp, args| {
            match (interp.call_special(&args[0], "__next__", []).transpose(), args.given(1)) {
                (Some(Err(error)), Some(default)) if error.is(ErrorKind::StopIteration) => return Ok(default.clone()),
                (Some(item), _) => return item,
                (None, _) => {}
            }
            let Value::Iterator(iterator) = &args[0] else { return Err(args.wrong_type(0, "an iterator")) };
            iterator
                .next(interp)?
                .or_else(|| args.given(1).cloned())
                .ok_or_else(|| Error::new(ErrorKind::StopIteration, ""))
        },
    ),
];

fn enumerate(interp: &mut Interpreter, args: &Args) -> Result<Value> {
    let (items, count) = (interp.iterate(&args[0])?.into(), Some(interp.to_int(&args[1])?));
    Ok(Value::iterator("enumerate", Iter::Enumerate { items, count }))
}

fn zip(interp: &mut Interpreter, args: &Args) -> Result<Value> {
    let sources = args.rest(0).iter().map(|iterable| interp.iterate(iterable)).collect::<Result<_>>()?;
    Ok(Value::iterator("zip", Iter::Zip { sources, is_strict: args.bool(interp, 1)? }))
}

fn map(interp: &mut Interpreter, args: &Args) -> Result<Value> {
    let iterables = [&args[1]].into_iter().chain(args.rest(2));
    let mut sources = iterables.map(|iterable| interp.iterate(iterable)).collect::<Result<Vec<_>>>()?;
    let function = args[0].clone();
    let step = move |interp: &mut Interpreter| {
        interp.back_edge()?;
        let mut items = CallArgs::default();
        for source in &mut sources {
            let Some(item) = source.next(interp)? else { return Ok(None) };
            items.positional.push(item);
        }
        interp.call(&function, items).map(Some)
    };
    Ok(Value::iterator("map", Iter::from_fn(step)))
}

fn filter(interp: &mut Interpreter, args: &Args) -> Result<Value> {
    let (function, mut items) = (args[0].clone(), interp.iterate(&args[1])?);
    let step = move |interp: &mut Interpreter| {
        while let Some(item) = items.next(interp)? {
            interp.back_edge()?;
            let verdict = if function.is_none() { item.clone() } else { interp.call(&function, [item.clone()])? };
            if interp.truth(&verdict)? {
                return Ok(Some(item));
            }
        }
        Ok(None)
    };
    Ok(Value::iterator("filter", Iter::from_fn(step)))
}

fn reversed(interp: &mut Interpreter, args: &Args) -> Result<Value> {
    let iter = match args[0].clone() {
        Value::Range(range) => match range.reversed() {
            Some(backwards) => Iter::from_range(&backwards),
            None => {
                let mut backwards = range.iter().rev();
                Iter::from_fn(move |_| Ok(backwards.next().map(Value::Int)))
            }
        },
        Value::List(list) => {
            let len = list.borrow().len();
            Iter::ReversedList(list, len)
        }
        backwards @ (Value::Array(_) | Value::Str(_)) => {
            let backwards = interp.get_item(&backwards, &Value::slice(Value::None, Value::None, Value::Int(-1)))?;
            interp.iterate(&backwards)?
        }
        Value::Instance(_) if let Some(iterator) = interp.call_special(&args[0], "__reversed__", [])? => {
            return Ok(iterator);
        }
        Value::Instance(instance) if instance.class().defines("__getitem__") => {
            Iter::by_index(args[0].clone(), (0..interp.length(&args[0])?).rev())
        }
        Value::Iterator(_) | Value::Instance(_) => {
            return Err(args.wrong_type(0, "a sequence").with_help("make a list of it first"));
        }
        other => {
            let backwards = Value::tuple(interp.collect(&other)?.into_iter().rev());
            interp.iterate(&backwards)?
        }
    };
    Ok(Value::iterator("reversed", iter))
}
