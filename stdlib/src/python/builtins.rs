//! `print`, and the built-in functions that ask about any value.
//! Invariant: `print` makes all its text before it writes any, so an error never leaves half a line.

use frit_interp::limits::push_text;
use frit_interp::{Args, Builtin, Display, Interpreter, Result, Value, bail, error};

use super::system::Stream;

pub(super) const FUNCTIONS: &[Builtin] = &[
    Builtin::new(
        "print(*values, sep=' ', end='\\n', file=None, flush=False)",
        "Writes the values, with `sep` between them and `end` after.",
        ("print(1, 'a', 2.5, sep=', ')", "1, a, 2.5"),
        print,
    )
    .with_effects(),
    Builtin::new(
        "len(value, /)",
        "The number of items, or of an array's rows.",
        ("len([4, 5, 6])", "3"),
        |interp, args| interp.length(&args[0]).map(Value::from),
    ),
    Builtin::new("repr(value, /)", "A value as the prompt shows it.", ("print(repr('a'))", "'a'"), |interp, args| {
        Value::try_str(&interp.repr(&args[0])?)
    }),
    Builtin::new(
        "ascii(value, /)",
        "Like `repr`, with escapes for all but ASCII.",
        ("print(ascii('é'))", "'\\xe9'"),
        |interp, args| Value::try_str(&interp.converted(&args[0], 'a')?),
    ),
    Builtin::new(
        "format(value, spec='', /)",
        "A value as text, by a format specification.",
        ("format(1234.5, ',.2f')", "'1,234.50'"),
        |interp, args| Value::try_str(&interp.format(&args[0], args.str(1)?)?),
    ),
    Builtin::new("callable(value, /)", "Whether a value can be called.", ("callable(len)", "True"), |_, args| {
        Ok(args[0].is_callable().into())
    }),
    Builtin::new(
        "hash(value, /)",
        "An integer that equal values share.",
        ("hash(2) == hash(2.0)", "True"),
        |interp, args| interp.hash(&args[0]).map(Value::from),
    ),
    Builtin::new(
        "help(value=..., /)",
        "Shows what a function does, as `name?` would.",
        ("help(lambda x: x)", "<lambda>(x)"),
        help,
    )
    .with_effects(),
    Builtin::new("ord(character, /)", "The code of a character.", ("ord('A')", "65"), ord),
    Builtin::new("chr(code, /)", "The character with a code.", ("chr(960)", "'π'"), |interp, args| {
        let code = args.int(interp, 0)?;
        let character = u32::try_from(code).ok().and_then(char::from_u32);
        character.map(Value::from).ok_or_else(|| error!(ValueError, "{code} is not the code of a character"))
    }),
];

fn print(interp: &mut Interpreter, args: &Args) -> Result<Value> {
    let (separator, end) = (args.optional_str(1)?.unwrap_or(" "), args.optional_str(2)?.unwrap_or("\n"));
    let file = args.optional(3).cloned().map_or_else(|| interp.builtin("sys.stdout"), Ok)?;
    let mut text = String::new();
    for (position, value) in args.rest(0).iter().enumerate() {
        push_text(&mut text, if position > 0 { separator } else { "" })?;
        push_text(&mut text, &interp.untraced(|interp| interp.str(value))?)?;
    }
    push_text(&mut text, end)?;
    match file.downcast::<Stream>() {
        Some(stream) => stream.write(interp, &text)?,
        None => interp.attribute(&file, "write").and_then(|write| interp.call(&write, [text.into()])).map(drop)?,
    }
    if args.bool(interp, 4)? {
        interp.attribute(&file, "flush").and_then(|flush| interp.call(&flush, []))?;
    }
    Ok(Value::None)
}

fn help(interp: &mut Interpreter, args: &Args) -> Result<Value> {
    if args.given(0).is_none() {
        return interp
            .print("help(name), or name?, describes a function or a module. %help lists the commands.\n")
            .map(Value::from);
    }
    let found = match args[0].as_str() {
        Some(name) => interp.help(name),
        None => interp.help_for(&args[0]),
    };
    let help = found.ok_or_else(|| error!(ValueError, "there is no help for this {}", args[0].type_name()))?;
    interp.display(&Display::text(help.to_string())).map(Value::from)
}

fn ord(_: &mut Interpreter, args: &Args) -> Result<Value> {
    if let Some(&[only]) = args[0].as_bytes().as_deref().map(Vec::as_slice) {
        return Ok(Value::Int(only.into()));
    }
    let mut characters = args.str(0)?.chars();
    match (characters.next(), characters.next()) {
        (Some(only), None) => Ok(Value::Int(u32::from(only).into())),
        _ => {
            bail!(TypeError, "ord() expected a character, but string of length {} found", args.str(0)?.chars().count())
        }
    }
}
