//! `eval`, `exec`, `globals` and `locals`.

use frit_interp::{Args, Builtin, CallArgs, GlobalsView, Interpreter, Registry, Result, Value};

const FUNCTIONS: &[Builtin] = &[
    Builtin::new(
        "eval(source, globals=None, locals=None, /)",
        "The value of an expression that is given as text, with the variables here or those in the dicts.",
        ("eval('2 * x', {'x': 4})", "8"),
        |interp, args| interp.evaluate(&source(args)?, true, &args[1], &args[2]),
    ),
    Builtin::new(
        "exec(source, globals=None, locals=None, /)",
        "Runs statements that are given as text, with the variables here or those in the dicts.",
        ("names = {}; exec('y = 3', names); names['y']", "3"),
        |interp, args| interp.evaluate(&source(args)?, false, &args[1], &args[2]),
    ),
    Builtin::new("globals()", "The file's variables, by name.", ("globals()['z'] = 5; z", "5"), |interp, _| {
        Ok(interp.globals_view())
    }),
    Builtin::new(
        "locals()",
        "The running function's variables, by name.",
        ("(lambda k: locals())(2)", "{'k': 2}"),
        |interp, _| Ok(interp.locals()),
    ),
    // A function that loops can inline and a workspace can save, from a `def` that the library has written.
    Builtin::private("_function(text, defaults, captured)", |interp, args| match (&args[1], &args[2]) {
        (Value::Dict(defaults), Value::Dict(captured)) => interp.function_from_text(args.str(0)?, defaults, captured),
        _ => Err(args.wrong_type(1, "a dict")),
    }),
];

macro_rules! reading {
    ($($name:literal $example:literal => $shown:literal,)*) => {
        &[$(Builtin::new(
            concat!($name, "(self, /, *args)"),
            concat!("A dict's `", $name, "`, of the variables as they are now."),
            (concat!("k = 1; ", $example), $shown),
            as_dict,
        ),)*]
    };
}

const READING: &[Builtin] = reading! {
    "keys" "'k' in globals().keys()" => "True",
    "values" "1 in list(globals().values())[-1:]" => "True",
    "items" "dict(globals().items())['k']" => "1",
    "get" "globals().get('k')" => "1",
    "copy" "globals().copy()['k']" => "1",
};

const UPDATE: Builtin = Builtin::new(
    "update(self, pairs=(), /, **items)",
    "Sets variables from pairs, a dict or keywords.",
    ("globals().update(k=2); k", "2"),
    |interp, args| {
        let items = frit_interp::Dict::default();
        args[1..].iter().try_for_each(|source| interp.update_dict(&items, source))?;
        items.items().try_for_each(|(name, value)| interp.set_item(&args[0], &name, value)).map(Value::from)
    },
);

pub(super) fn register(registry: &mut Registry) {
    registry.functions("builtins", FUNCTIONS);
    registry.methods("globals", READING);
    registry.methods("globals", &[UPDATE]);
}

fn source(args: &Args) -> Result<String> {
    match args[0].as_bytes() {
        Some(bytes) => super::codecs::Codec::UTF_8.decode(&bytes),
        None => args.str(0).map(str::to_owned),
    }
}

fn as_dict(interp: &mut Interpreter, args: &Args) -> Result<Value> {
    let dict = args[0].downcast::<GlobalsView>().ok_or_else(|| args.wrong_type(0, "globals()"))?.to_dict(interp);
    let method = interp.attribute(&dict, args.function_name())?;
    interp.call(&method, CallArgs::new(args.rest(1).to_vec()))
}
