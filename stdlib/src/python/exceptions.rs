//! The classes of exceptions, and their methods.
//! Invariant: all that a built-in exception knows is in its `args`.

use frit_interp::{Args, Builtin, Doc, ErrorKind, Instance, Interpreter, Registry, Result, Value, bail};

pub(super) fn register(registry: &mut Registry) {
    for &kind in ErrorKind::ALL.iter().filter(|&&kind| kind != ErrorKind::UsageError) {
        let doc = Doc::new(
            kind.name(),
            "An error for `raise`, which takes its message.",
            ("str(ValueError('why'))", "'why'"),
        );
        registry.value(kind.module(), doc, move |interp| Ok(interp.builtin_class(kind.name()).into()));
    }
    registry.alias("builtins.IOError", "builtins.OSError");
    registry.alias("builtins._AxisError", "numpy.exceptions.AxisError");
    registry.static_methods("BaseException", &[NEW]);
    registry.methods("BaseException", METHODS);
    registry.methods("KeyError", &[KEY_ERROR_STR]);
    registry.methods("OSError", &[OS_ERROR_STR]);
}

const NEW: Builtin = Builtin::private("__new__(cls, /, *args, **keywords)", |_, args| {
    let class = args[0].as_class().filter(|class| class.is_exception());
    let exception = Instance::new(class.ok_or_else(|| args.wrong_type(0, "a class of exceptions"))?.clone())?;
    exception.slots().inspect(|slots| slots.insert_str("args", args[1].clone()));
    Ok(Value::Instance(exception))
});

const METHODS: &[Builtin] = &[
    Builtin::private("__init__(self, /, *args, **keywords)", |_, args| {
        if args[2].item_count() != Some(0) {
            bail!(TypeError, "{}() takes no keyword arguments", args[0].type_name());
        }
        exception(args)?.slots().inspect(|slots| slots.insert_str("args", args[1].clone()));
        Ok(Value::None)
    }),
    Builtin::private("__str__(self)", str),
    Builtin::private("__repr__(self)", |interp, args| {
        let shown = arguments(interp, args)?.iter().map(|each| interp.repr(each)).collect::<Result<Vec<_>>>()?;
        Value::try_str(&format!("{}({})", args[0].type_name(), shown.join(", ")))
    }),
];

const KEY_ERROR_STR: Builtin = Builtin::private("__str__(self)", |interp, args| match &*arguments(interp, args)? {
    [key] => Value::try_str(&interp.repr(key)?),
    _ => str(interp, args),
});

const OS_ERROR_STR: Builtin = Builtin::private("__str__(self)", |interp, args| match &*arguments(interp, args)? {
    [number, text, path @ ..] if path.len() <= 1 => {
        let path = path.first().map_or(Ok(String::new()), |path| interp.repr(path).map(|path| format!(": {path}")))?;
        Value::try_str(&format!("[Errno {}] {}{path}", interp.str(number)?, interp.str(text)?))
    }
    _ => str(interp, args),
});

fn exception<'a>(args: &'a Args) -> Result<&'a Instance> {
    let instance = args[0].as_instance().filter(|instance| instance.class().is_exception());
    instance.map(|instance| &**instance).ok_or_else(|| args.wrong_type(0, "an exception"))
}

fn arguments(interp: &mut Interpreter, args: &Args) -> Result<Vec<Value>> {
    exception(args)?.field("args").map_or(Ok(Vec::new()), |held| interp.collect(&held))
}

fn str(interp: &mut Interpreter, args: &Args) -> Result<Value> {
    Value::try_str(&match &*arguments(interp, args)? {
        [] => String::new(),
        [only] => interp.str(only)?,
        several => interp.repr(&Value::tuple(several.to_vec()))?,
    })
}
