//! The methods of generators.

use frit_interp::{
    Args, Builtin, CallArgs, Error, ErrorKind, Interpreter, LazyIter, Registry, Result, Resumed, Signal, Value,
};

const METHODS: &[Builtin] = &[
    Builtin::new(
        "send(self, value, /)",
        "Goes on, with `value` as the result of the `yield`, and gives the next item.",
        ("def echo(): yield (yield)\ng = echo(); next(g); g.send(3)", "3"),
        |interp, args| signal(interp, generator(args)?, Signal::Send(args[1].clone())),
    ),
    Builtin::new(
        "throw(self, exception, value=None, traceback=None, /)",
        "Raises the exception at the `yield`, and gives the next item.",
        ("def calm():\n    try: yield 1\n    except KeyError: yield 2\ng = calm(); next(g); g.throw(KeyError)", "2"),
        |interp, args| {
            let exception = match (&args[1], &args[2]) {
                (exception, Value::None) => exception.clone(),
                (class, value) if interp.is_instance(value, class)? => value.clone(),
                (class, Value::Tuple(arguments)) => interp.call(class, CallArgs::new(arguments.to_vec()))?,
                (class, argument) => interp.call(class, [argument.clone()])?,
            };
            let error = interp.raised(&exception)?;
            signal(interp, generator(args)?, Signal::Throw(error))
        },
    ),
    Builtin::new(
        "close(self)",
        "Ends it, which runs the `finally` blocks around its `yield`.",
        ("g = (k for k in range(3)); g.close(); list(g)", "[]"),
        |interp, args| interp.close_generator(generator(args)?).map(Value::from),
    ),
];

pub(super) fn register(registry: &mut Registry) {
    registry.methods("generator", METHODS);
}

fn generator<'a>(args: &'a Args) -> Result<&'a LazyIter> {
    match &args[0] {
        Value::Iterator(generator) if generator.name == "generator" => Ok(generator),
        _ => Err(args.wrong_type(0, "a generator")),
    }
}

pub(super) fn signal(interp: &mut Interpreter, generator: &LazyIter, signal: Signal) -> Result<Value> {
    let outcome = interp.signal(generator, signal)?;
    item_of(interp, outcome)
}

/// The next item. What was returned instead goes into a `StopIteration`.
pub(super) fn item_of(interp: &mut Interpreter, outcome: Resumed) -> Result<Value> {
    let end = match outcome {
        Resumed::Yielded(item) => return Ok(item),
        Resumed::Returned(Value::None) => Error::new(ErrorKind::StopIteration, ""),
        Resumed::Returned(value) => {
            let exception = interp.give_exception(&mut Error::new(ErrorKind::StopIteration, ""), [value])?;
            interp.raised(&exception)?
        }
    };
    Err(end)
}
