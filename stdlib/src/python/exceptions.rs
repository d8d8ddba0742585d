//! The classes of exceptions, and their methods.
//! Invariant: all that a built-in exception says of itself is in its `args`, or its `filename`.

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
    registry.alias("builtins.EnvironmentError", "builtins.OSError");
    registry.properties("StopIteration", &[VALUE]);
    registry.properties("SystemExit", &[CODE]);
    registry.properties("OSError", OS_ERROR_PARTS);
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
    Builtin::new(
        "add_note(self, note, /)",
        "Adds a line to what is shown if nothing catches it.",
        ("error = ValueError(); error.add_note('in row 3'); error.__notes__", "['in row 3']"),
        |interp, args| {
            let earlier = exception(args)?.field("__notes__").and_then(|notes| notes.sequence_items());
            let notes = Value::list(earlier.into_iter().flatten().chain([args.str(1)?.into()]));
            interp.set_attribute(&args[0], "__notes__", notes).map(Value::from)
        },
    ),
    Builtin::new(
        "with_traceback(self, traceback, /)",
        "Sets its `__traceback__`, and gives the exception.",
        ("ValueError('why').with_traceback(None)", "ValueError('why')"),
        |interp, args| interp.set_attribute(&args[0], "__traceback__", args[1].clone()).map(|()| args[0].clone()),
    ),
    Builtin::private("__str__(self)", str),
    Builtin::private("__repr__(self)", |interp, args| {
        let shown = arguments(interp, args)?.iter().map(|each| interp.repr(each)).collect::<Result<Vec<_>>>()?;
        Value::try_str(&format!("{}({})", args[0].type_name(), shown.join(", ")))
    }),
];

const VALUE: Builtin =
    Builtin::new("value(self)", "What the generator returned.", ("StopIteration(3).value", "3"), first);
const CODE: Builtin = Builtin::new("code(self)", "What `sys.exit` was given.", ("SystemExit(2).code", "2"), first);

const OS_ERROR_PARTS: &[Builtin] = &[
    Builtin::new("errno(self)", "The system's number for it.", ("OSError(2, 'gone').errno", "2"), |interp, args| {
        Ok(os_parts(interp, args)?.map(|[number, ..]| number).into())
    }),
    Builtin::new(
        "strerror(self)",
        "The system's words for it.",
        ("OSError(2, 'gone').strerror", "'gone'"),
        |interp, args| Ok(os_parts(interp, args)?.map(|[_, text, _]| text).into()),
    ),
    Builtin::new(
        "filename(self)",
        "The file that it is about.",
        ("OSError(2, 'gone', 'a').filename", "'a'"),
        |interp, args| Ok(os_parts(interp, args)?.map(|[.., path]| path).into()),
    ),
];

fn first(interp: &mut Interpreter, args: &Args) -> Result<Value> {
    Ok(arguments(interp, args)?.into_iter().next().into())
}

fn os_parts(interp: &mut Interpreter, args: &Args) -> Result<Option<[Value; 3]>> {
    Ok(match &*arguments(interp, args)? {
        [number, text] => Some([number.clone(), text.clone(), exception(args)?.field("filename").into()]),
        [number, text, path] => Some([number, text, path].map(Value::clone)),
        _ => None,
    })
}

const KEY_ERROR_STR: Builtin = Builtin::private("__str__(self)", |interp, args| match &*arguments(interp, args)? {
    [key] => Value::try_str(&interp.repr(key)?),
    _ => str(interp, args),
});

const OS_ERROR_STR: Builtin = Builtin::private("__str__(self)", |interp, args| {
    let Some([number, text, path]) = os_parts(interp, args)? else { return str(interp, args) };
    let path = if path.is_none() { String::new() } else { format!(": {}", interp.repr(&path)?) };
    Value::try_str(&format!("[Errno {}] {}{path}", interp.str(&number)?, interp.str(&text)?))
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
