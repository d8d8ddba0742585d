//! The built-in functions that ask about a value's class and attributes.
//! Invariant: each gives the answer that the operation itself would, whether the class is built in or not.

use frit_interp::{Args, Builtin, Interpreter, Result, Value};

pub(super) const FUNCTIONS: &[Builtin] = &[
    Builtin::new(
        "isinstance(value, types, /)",
        "Whether a value's class is a type or derives from it, or from one in a tuple of types.",
        ("isinstance(3, (int, float))", "True"),
        |interp, args| interp.is_instance(&args[0], &args[1]).map(Value::from),
    ),
    Builtin::new(
        "issubclass(cls, types, /)",
        "Whether a class is a type or derives from it, or from one in a tuple of types.",
        ("issubclass(KeyError, LookupError)", "True"),
        |interp, args| {
            let class = args[0].as_class().ok_or_else(|| args.wrong_type(0, "a class"))?;
            interp.is_subclass(class, &args[1]).map(Value::from)
        },
    ),
    Builtin::new(
        "getattr(value, name, default=..., /)",
        "An attribute by its name, or `default` if there is none.",
        ("getattr(3j, 'imag')", "3.0"),
        |interp, args| match args.given(2) {
            Some(default) => Ok(interp.find_attribute(&args[0], args.str(1)?)?.unwrap_or_else(|| default.clone())),
            None => interp.attribute(&args[0], args.str(1)?),
        },
    )
    .with_effects(),
    Builtin::new(
        "hasattr(value, name, /)",
        "Whether a value has an attribute.",
        ("hasattr([], 'append'), hasattr([], '__len__')", "(True, True)"),
        |interp, args| Ok(interp.find_attribute(&args[0], args.str(1)?)?.is_some().into()),
    ),
    Builtin::new(
        "setattr(value, name, new, /)",
        "Sets an attribute by its name.",
        ("error = ValueError(); setattr(error, 'line', 3); error.line", "3"),
        |interp, args| interp.set_attribute(&args[0], args.str(1)?, args[2].clone()).map(Value::from),
    )
    .with_effects(),
    Builtin::new(
        "delattr(value, name, /)",
        "Deletes an attribute by its name.",
        ("error = ValueError(); error.line = 3; delattr(error, 'line'); vars(error)", "{}"),
        |interp, args| interp.delete_attribute(&args[0], args.str(1)?).map(Value::from),
    )
    .with_effects(),
    Builtin::new(
        "vars(value=..., /)",
        "The dict in which an object keeps its attributes.",
        ("error = ValueError(); error.line = 3; vars(error)", "{'line': 3}"),
        |interp, args| {
            if args.given(0).is_none() {
                return Ok(interp.locals());
            }
            interp.find_attribute(&args[0], "__dict__")?.ok_or_else(|| args.wrong_type(0, "an object with a __dict__"))
        },
    )
    .with_effects(),
    Builtin::new(
        "dir(value=..., /)",
        "The names of a value's attributes, or of the variables.",
        ("dir(())", "['count', 'index']"),
        dir,
    )
    .with_effects(),
    Builtin::new(
        "id(value, /)",
        "A number that two living values share only if one `is` the other.",
        ("a = b = []; id(a) == id(b), id(a) == id([])", "(True, False)"),
        |interp, args| match (&args[0], args[0].address()) {
            (_, Some(address)) => Ok(address.into()),
            (Value::Array(array) | Value::LazyScalar(array), _) => {
                Ok(num_bigint::BigInt::from(array.identity()).into())
            }
            // Equal numbers and strings of one type are the same, so their text serves.
            (other, _) => {
                let text = format!("{} {}", other.type_name(), interp.repr(other)?);
                Ok((-num_bigint::BigInt::from(std::hash::BuildHasher::hash_one(
                    interp.state::<std::hash::RandomState>(),
                    text,
                )))
                .into())
            }
        },
    )
    .with_effects(),
];

fn dir(interp: &mut Interpreter, args: &Args) -> Result<Value> {
    let mut names = match args.given(0) {
        Some(value) if let Some(names) = interp.call_special(value, "__dir__", [])? => {
            interp.collect(&names)?.iter().map(|name| interp.str(name)).collect::<Result<_>>()?
        }
        Some(value) => interp.all_attribute_names(value),
        None => {
            let variables = interp.locals();
            interp.collect(&variables)?.iter().filter_map(|name| name.as_str().map(String::from)).collect()
        }
    };
    names.sort();
    Ok(Value::list(names.into_iter().map(Value::from)))
}
