//! The module `sys`.

use frit_interp::{Args, Builtin, Doc, Error, ErrorKind, Interpreter, Object, Registry, Result, Value, error};

#[derive(Clone, Copy)]
pub(super) enum Stream {
    Stdout,
    Stderr,
}

impl Stream {
    pub fn write(self, interp: &mut Interpreter, text: &str) -> Result<()> {
        match self {
            Stream::Stdout => interp.print(text),
            Stream::Stderr => interp.settle().and_then(|()| Ok(interp.output().stderr(text)?)),
        }
    }
}

impl Object for Stream {
    fn type_name(&self) -> &str {
        "TextIO"
    }

    fn attribute(&self, _: &mut Interpreter, name: &str) -> Result<Option<Value>> {
        Ok((name == "name").then(|| if let Stream::Stdout = self { "<stdout>" } else { "<stderr>" }.into()))
    }
}

const STREAM_METHODS: &[Builtin] = &[
    Builtin::new(
        "write(self, text, /)",
        "Writes the text, and gives its length.",
        ("import sys\nsys.stdout.write('a\\n');", "a"),
        |interp, args| {
            let stream = args[0].downcast::<Stream>().ok_or_else(|| args.wrong_type(0, "a stream"))?;
            stream.write(interp, args.str(1)?)?;
            interp.length(&args[1]).map(Value::from)
        },
    ),
    Builtin::new(
        "isatty(self)",
        "Whether it is a terminal.",
        ("import sys\nsys.stdout.isatty() in (True, False)", "True"),
        |interp, _| Ok(interp.output().columns().is_some().into()),
    ),
    Builtin::new(
        "flush(self)",
        "Sends on what has been written.",
        ("import sys\nprint(sys.stdout.flush())", "None"),
        |interp, _| Ok(interp.output().flush()?.into()),
    ),
];

const EXIT: Builtin = Builtin::new(
    "exit(status=None, /)",
    "Ends the script with an exit status. Given a message, it prints that to standard error, and the status is 1.",
    ("import sys\nif len(sys.argv) > 2: sys.exit('too many arguments')\nprint('going on')", "going on"),
    exit,
);

const FUNCTIONS: &[Builtin] = &[
    Builtin::new(
        "exc_info()",
        "The class of the exception that is being handled, the exception, and its traceback.",
        ("import sys\nsys.exc_info()", "(None, None, None)"),
        |interp, _| Ok(Value::tuple(interp.exception_triple(interp.handled_exception()))),
    ),
    Builtin::new(
        "exception()",
        "The exception that is being handled.",
        ("import sys\nprint(sys.exception())", "None"),
        |interp, _| Ok(interp.handled_exception().into()),
    ),
    Builtin::new(
        "getrecursionlimit()",
        "How deep calls may nest.",
        ("import sys\nsys.getrecursionlimit()", "1000"),
        |interp, _| Ok(interp.call_limit.into()),
    ),
    Builtin::new(
        "setrecursionlimit(limit, /)",
        "Sets how deep calls may nest, as far as the stack has room.",
        ("import sys\nsys.setrecursionlimit(1000); sys.getrecursionlimit()", "1000"),
        |interp, args| {
            let limit = usize::try_from(args.int(interp, 0)?).ok().filter(|&limit| limit > 0);
            interp.call_limit =
                limit.ok_or_else(|| error!(ValueError, "recursion limit must be greater or equal than 1"))?;
            Ok(Value::None)
        },
    ),
];

pub(super) fn register(registry: &mut Registry) {
    registry.functions("sys", &[EXIT]);
    registry.functions("sys", FUNCTIONS);
    let doc =
        Doc::new("path", "The folders in which `import` looks, the script's first.", ("import sys\nsys.path", "['']"));
    registry.value("sys", doc, |_| Ok(Value::list(["".into()])));
    let doc = Doc::new(
        "version_info",
        "The version of Python that frit follows.",
        ("import sys\nsys.version_info >= (3, 10)", "True"),
    );
    registry.value("sys", doc, |_| {
        let parts = [("major", 3.into()), ("minor", 11.into()), ("micro", 0.into()), ("releaselevel", "final".into())];
        Ok(Value::named_tuple("sys.version_info", parts.into_iter().chain([("serial", 0.into())])))
    });
    let doc = Doc::new(
        "byteorder",
        "Which end of a number comes first in memory.",
        ("import sys\nsys.byteorder", "'little'"),
    );
    registry.value("sys", doc, |_| Ok("little".into()));
    let doc = Doc::new("version", "The same as text.", ("import sys\nsys.version[:4]", "'3.11'"));
    registry.value("sys", doc, |_| Ok(concat!("3.11.0 (frit ", env!("CARGO_PKG_VERSION"), ")").into()));
    let doc = Doc::new("implementation", "Which Python this is.", ("import sys\nsys.implementation.name", "'frit'"));
    registry.value("sys", doc, |_| {
        Ok(Value::named_tuple("namespace", [("name", "frit".into()), ("version", env!("CARGO_PKG_VERSION").into())]))
    });
    let doc = Doc::new("platform", "The operating system.", ("import sys\nsys.platform", "'linux'"));
    registry.value("sys", doc, |_| Ok(std::env::consts::OS.into()));
    registry.alias("builtins.exit", "sys.exit");
    registry.alias("builtins.quit", "sys.exit");
    registry.methods("TextIO", STREAM_METHODS);

    let doc = Doc::new("argv", "The script's path, then its arguments.", ("import sys\nsys.argv[1:]", "[]"));
    registry.value("sys", doc, |_| Ok(Value::list(["".into()])));
    let doc = Doc::new("stdout", "Standard output.", ("import sys\nprint(1, file=sys.stdout)", "1"));
    registry.value("sys", doc, |_| Ok(Value::object(Stream::Stdout)));
    let doc = Doc::new("stderr", "Standard error.", ("import sys\nprint('aside', file=sys.stderr); print(1)", "1"));
    registry.value("sys", doc, |_| Ok(Value::object(Stream::Stderr)));
    let doc = Doc::new(
        "__stdout__",
        "Standard output, as it was at the start.",
        ("import sys\nprint(1, file=sys.__stdout__)", "1"),
    );
    registry.value("sys", doc, |_| Ok(Value::object(Stream::Stdout)));
    let doc = Doc::new(
        "__stderr__",
        "Standard error, as it was at the start.",
        ("import sys\nsys.__stderr__.name", "'<stderr>'"),
    );
    registry.value("sys", doc, |_| Ok(Value::object(Stream::Stderr)));
    let doc = Doc::new("maxsize", "The greatest index.", ("import sys\nsys.maxsize == 2**63 - 1", "True"));
    registry.value("sys", doc, |_| Ok(i64::MAX.into()));
    let doc = Doc::new(
        "float_info",
        "The limits of a float.",
        ("import sys\nsys.float_info.epsilon", "2.220446049250313e-16"),
    );
    registry.value("sys", doc, |_| {
        let limits = [("max", f64::MAX), ("min", f64::MIN_POSITIVE), ("epsilon", f64::EPSILON)]
            .map(|(name, x)| (name, x.into()));
        Ok(Value::named_tuple(
            "sys.float_info",
            limits.into_iter().chain([("dig", 15.into()), ("mant_dig", 53.into())]),
        ))
    });
}

fn exit(interp: &mut Interpreter, args: &Args) -> Result<Value> {
    let exception = interp.give_exception(&mut Error::new(ErrorKind::SystemExit, ""), args.optional(0).cloned())?;
    Err(interp.raised(&exception)?)
}
