//! The classes `bytes` and `bytearray`, and their methods.
//! Invariant: a method that strings have too is the string's own, run on `Bytes::as_text`. Only searches, which may
//! look at a small part of a large buffer, copy nothing.

use frit_interp::{Args, Builtin, Bytes, CallArgs, Interpreter, Registry, Result, Slice, Value, bail, error};

use super::codecs::Codec;

const CLASSES: &[Builtin] = &[
    Builtin::new(
        "bytes(source=(), encoding=None, errors=None)",
        "Bytes with these values, that many zeros, or those of a string in an encoding.",
        ("bytes([65, 66])", "b'AB'"),
        |interp, args| made(interp, args).map(Value::bytes),
    ),
    Builtin::new(
        "bytearray(source=(), encoding=None, errors=None)",
        "Like `bytes`, but they can change.",
        ("b = bytearray(2); b[0] = 65; b", "bytearray(b'A\\x00')"),
        |interp, args| made(interp, args).map(|data| Value::object(Bytes::new(data, true))),
    ),
];

macro_rules! like_strings {
    ($($name:literal $arguments:literal => $shown:literal,)*) => {
        &[$(Builtin::new(
            concat!($name, "(self, /, *args, **keywords)"),
            concat!("A string's `", $name, "`, with ASCII's letters and spaces."),
            (concat!("b'a b'.", $name, "(", $arguments, ")"), $shown),
            as_string,
        ),)*]
    };
}

const LIKE_STRINGS: &[Builtin] = like_strings! {
    "capitalize" "" => "b'A b'", "center" "5, b'.'" => "b'.a b.'", "count" "b'a'" => "1", "endswith" "b'b'" => "True",
    "expandtabs" "" => "b'a b'", "find" "b'b'" => "2", "index" "b'b'" => "2", "isalnum" "" => "False",
    "isalpha" "" => "False", "isdigit" "" => "False", "islower" "" => "True", "isspace" "" => "False",
    "istitle" "" => "False", "isupper" "" => "False", "join" "[b'(', b')']" => "b'(a b)'", "ljust" "4" => "b'a b '",
    "lower" "" => "b'a b'", "lstrip" "b'a'" => "b' b'", "partition" "b' '" => "(b'a', b' ', b'b')",
    "removeprefix" "b'a'" => "b' b'", "removesuffix" "b'b'" => "b'a '", "replace" "b' ', b'-'" => "b'a-b'",
    "rfind" "b'a'" => "0", "rindex" "b'a'" => "0", "rjust" "4" => "b' a b'", "rpartition" "b' '" => "(b'a', b' ', b'b')",
    "rsplit" "" => "[b'a', b'b']", "rstrip" "b'b'" => "b'a '", "split" "" => "[b'a', b'b']", "splitlines" "" => "[b'a b']",
    "startswith" "b'a'" => "True", "strip" "b'ab'" => "b' '", "swapcase" "" => "b'A B'", "title" "" => "b'A B'",
    "upper" "" => "b'A B'", "zfill" "4" => "b'0a b'",
};

const METHODS: &[Builtin] = &[
    Builtin::new(
        "decode(self, encoding='utf-8', errors='strict')",
        "The text that the bytes stand for.",
        ("b'\\xc3\\xa9'.decode()", "'é'"),
        |_, args| Value::try_str(&Codec::from_args(args, 1)?.decode(&bytes(args)?.data.borrow())?),
    ),
    Builtin::new(
        "hex(self, sep='')",
        "Two hexadecimal digits for each byte.",
        ("b'AB'.hex(':')", "'41:42'"),
        |_, args| {
            let (data, separator) = (bytes(args)?.data.borrow(), args.str(1)?);
            Bytes::check_length(data.len().saturating_mul(2 + separator.len()))?;
            let mut text = data.iter().fold(String::new(), |text, byte| text + &format!("{byte:02x}") + separator);
            text.truncate(text.len().saturating_sub(separator.len()));
            Value::try_str(&text)
        },
    ),
    Builtin::new("isascii(self)", "Whether all are below 128.", ("b'ab'.isascii()", "True"), |_, args| {
        Ok(bytes(args)?.data.borrow().is_ascii().into())
    }),
];

const ENCODE: Builtin = Builtin::new(
    "encode(self, encoding='utf-8', errors='strict')",
    "The text as bytes.",
    ("'é'.encode()", "b'\\xc3\\xa9'"),
    |_, args| Codec::from_args(args, 1)?.encode(args.str(0)?).map(Value::bytes),
);

const FROM_HEX: [Builtin; 2] = [
    Builtin::new("fromhex(text, /)", "The bytes with these digits.", ("bytes.fromhex('41 42')", "b'AB'"), |_, args| {
        from_hex(args).map(Value::bytes)
    }),
    Builtin::new(
        "fromhex(text, /)",
        "The bytes with these digits.",
        ("bytearray.fromhex('41')", "bytearray(b'A')"),
        |_, args| from_hex(args).map(|data| Value::object(Bytes::new(data, true))),
    ),
];

pub(super) fn register(registry: &mut Registry) {
    registry.methods("str", &[ENCODE]);
    for ((&constructor, class), from_hex) in CLASSES.iter().zip(["bytes", "bytearray"]).zip(FROM_HEX) {
        registry.class("builtins", constructor);
        registry.methods(class, LIKE_STRINGS);
        registry.methods(class, METHODS);
        registry.static_methods(class, &[from_hex]);
    }
    registry.library("bytearray", "python/bytearray.gpu", include_str!("../../library/python/bytearray.gpu"));
}

fn bytes<'a>(args: &'a Args) -> Result<&'a Bytes> {
    args[0].downcast().ok_or_else(|| args.wrong_type(0, "bytes"))
}

fn made(interp: &mut Interpreter, args: &Args) -> Result<Vec<u8>> {
    match (&args[0], args.optional(1)) {
        (_, Some(_)) => Codec::from_args(args, 1)?.encode(args.str(0)?),
        (Value::Array(_), _) => crate::files::array_bytes(interp, &args[0]),
        (source, _) if let Some(own) = interp.call_special(source, "__bytes__", [])? => Bytes::collect(interp, &own),
        (count, _) if count.plain().as_int().is_some() || count.is_numpy_scalar() => {
            let count = usize::try_from(args.int(interp, 0)?).map_err(|_| error!(ValueError, "negative count"))?;
            Bytes::check_length(count).map(|()| vec![0; count])
        }
        (items, _) => Bytes::collect(interp, items),
    }
}

fn from_hex(args: &Args) -> Result<Vec<u8>> {
    let words = args.str(0)?.split_whitespace().map(|word| data_encoding::HEXLOWER_PERMISSIVE.decode(word.as_bytes()));
    let words: Result<Vec<_>, _> = words.collect();
    words.map(|words| words.concat()).map_err(|_| error!(ValueError, "non-hexadecimal number found in fromhex() arg"))
}

fn as_string(interp: &mut Interpreter, args: &Args) -> Result<Value> {
    let (name, mut given) = (args.function_name(), CallArgs::new(args.rest(1).to_vec()).with_keywords(&args[2]));
    if let ("find" | "index" | "rfind" | "rindex" | "startswith" | "endswith", 1..=3, true) =
        (name, given.positional.len(), given.keywords.is_empty())
    {
        return search(interp, bytes(args)?, name, &given.positional);
    }
    match (name, given.positional.first_mut()) {
        ("join", Some(parts)) => *parts = Value::tuple(interp.collect(parts)?),
        ("count", Some(part)) if part.as_int().is_some() => {
            *part = Value::bytes(vec![Bytes::byte(interp, part)?]);
        }
        _ => {}
    }
    for argument in given.positional.iter_mut().chain(given.keywords.iter_mut().map(|(_, value)| value)) {
        *argument = match &*argument {
            Value::Tuple(items) => Value::tuple(items.iter().map(to_text).collect::<Result<Vec<_>>>()?),
            other => to_text(other)?,
        };
    }
    let method = interp.attribute(&to_text(&args[0])?, name)?;
    let (own, result) = (bytes(args)?, interp.call(&method, given)?);
    let to_bytes = |value: Value| match value.as_str().map(Bytes::from_text) {
        Some(data) if !own.is_mutable && data == *own.data.borrow() => args[0].clone(),
        Some(data) => own.like(data),
        None => value,
    };
    Ok(match result.sequence_items() {
        Some(items) if matches!(result, Value::List(_)) => Value::list(items.into_iter().map(to_bytes)),
        Some(items) => Value::tuple(items.into_iter().map(to_bytes)),
        None => to_bytes(result),
    })
}

/// The arguments are what to look for, and perhaps a start and a stop.
fn search(interp: &mut Interpreter, own: &Bytes, name: &str, args: &[Value]) -> Result<Value> {
    let [start, stop] = [1, 2].map(|position| args.get(position).cloned().unwrap_or_default());
    let is_past_end = interp.to_python(&start)?.as_int().is_some_and(|start| start > own.data.borrow().len() as i128);
    let length = own.data.borrow().len();
    let range = interp.slice_range(&Slice { start, stop, step: Value::None }, length)?;
    let parts = match &args[0] {
        Value::Tuple(parts) if name.ends_with("with") => parts.to_vec(),
        byte if !name.ends_with("with") && byte.as_bytes().is_none() && byte.as_str().is_none() => {
            vec![Value::bytes(vec![Bytes::byte(interp, byte)?])]
        }
        part => vec![part.clone()],
    };
    let (data, mut found) = (own.data.borrow(), None);
    let window = data.get(range.start as usize..range.stop as usize).filter(|_| !is_past_end);
    for part in &parts {
        let part = part
            .as_bytes()
            .ok_or_else(|| error!(TypeError, "a bytes-like object is required, not '{}'", part.type_name()))?;
        found = found.or(window.and_then(|window| match name {
            "startswith" => window.starts_with(&part).then_some(0),
            "endswith" => window.ends_with(&part).then_some(0),
            "find" | "index" => memchr::memmem::find(window, &part),
            _ => memchr::memmem::rfind(window, &part),
        }));
    }
    match found {
        _ if name.ends_with("with") => Ok(found.is_some().into()),
        Some(offset) => Ok((range.start as usize + offset).into()),
        None if name.ends_with("find") => Ok((-1).into()),
        None => bail!(ValueError, "subsection not found"),
    }
}

fn to_text(value: &Value) -> Result<Value> {
    if value.as_str().is_some() {
        bail!(TypeError, "a bytes-like object is required, not 'str'");
    }
    value.as_bytes().map_or_else(|| Ok(value.clone()), |data| Value::try_str(&Bytes::as_text(&data)))
}
