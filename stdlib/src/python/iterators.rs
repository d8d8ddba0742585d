//! The built-in functions that make and advance iterators.
//! Invariant: each is lazy, and takes from its sources only what CPython would.

use frit_interp::{Args, Builtin, Error, ErrorKind, Interpreter, Iter, Result, Set, Signal, Value};

use super::generators::signal;
use crate::files::is_open_file;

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
        "iter(iterable, sentinel=..., /)",
        "An iterator over the items, for `next`; or over what a function gives, until that is `sentinel`.",
        ("next(iter('ab'))", "'a'"),
        iter,
    ),
    Builtin::new(
        "next(iterator, default=..., /)",
        "The next item, or `default` if there is none.",
        ("next((k for k in range(9) if k * k > 10), None)", "4"),
        |interp, args| match (next(interp, args), args.given(1)) {
            (Err(error), Some(default)) if error.is(ErrorKind::StopIteration) => Ok(default.clone()),
            (item, _) => item,
        },
    ),
];

fn iter(interp: &mut Interpreter, args: &Args) -> Result<Value> {
    let (source, Some(sentinel)) = (args[0].clone(), args.given(1).cloned()) else {
        return interp.iter_of(args[0].clone());
    };
    if !source.is_callable() {
        return Err(args.wrong_type(0, "callable"));
    }
    let step = move |interp: &mut Interpreter| match interp.call(&source, []) {
        Err(error) if error.is(ErrorKind::StopIteration) => Ok(None),
        item => item.and_then(|item| Ok((!interp.equals(&item, &sentinel)?).then_some(item))),
    };
    Ok(Value::iterator("callable_iterator", Iter::from_fn(step)))
}

fn next(interp: &mut Interpreter, args: &Args) -> Result<Value> {
    let item = match &args[0] {
        Value::Iterator(generator) if generator.name == "generator" => {
            return signal(interp, generator, Signal::Send(Value::None));
        }
        Value::Iterator(iterator) => {
            let outcome = interp.signal_any(iterator)?;
            return super::generators::item_of(interp, outcome);
        }
        file if is_open_file(file) => interp.iterate(file)?.next(interp)?,
        other => return interp.call_special(other, "__next__", [])?.ok_or_else(|| args.wrong_type(0, "an iterator")),
    };
    item.ok_or_else(|| Error::new(ErrorKind::StopIteration, ""))
}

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
    let sources = iterables.map(|iterable| interp.iterate(iterable)).collect::<Result<_>>()?;
    Ok(Value::iterator("map", Iter::Map { function: args[0].clone(), sources }))
}

fn filter(interp: &mut Interpreter, args: &Args) -> Result<Value> {
    Ok(Value::iterator("filter", Iter::Filter { function: args[0].clone(), sources: vec![interp.iterate(&args[1])?] }))
}

fn reversed(interp: &mut Interpreter, args: &Args) -> Result<Value> {
    let iter = match args[0].plain_for("__reversed__").clone() {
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
        other if matches!(other, Value::Iterator(_) | Value::Instance(_)) || other.downcast::<Set>().is_some() => {
            return Err(args.wrong_type(0, "a sequence").with_help("make a list of it first"));
        }
        other => {
            let backwards = Value::tuple(interp.collect(&other)?.into_iter().rev());
            interp.iterate(&backwards)?
        }
    };
    Ok(Value::iterator("reversed", iter))
}
