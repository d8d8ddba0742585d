//! The modules of Python's, and of Numba's, that are written in frit's own language.
//! Invariant: each is here because it must know frit's functions and classes, or because most scripts start with it.

use frit_interp::arrays::Generator;
use frit_interp::{BinaryOp, Builtin, Doc, Interpreter, Object, Registry, Result, TupleField, Value, bail};

use crate::tables::{borrowed, library};

const LIBRARY: &[(&str, &str, &str)] = library! {
    in "python/";
    "__future__": "future.gpu",
    "abc": "abc.gpu",
    "collections": "collections.gpu",
    "collections": "deque.gpu",
    "collections": "wrappers.gpu",
    "collections.abc": "collections_abc.gpu",
    "contextlib": "contextlib.gpu",
    "copy": "copy.gpu",
    "dataclasses": "dataclasses.gpu",
    "enum": "enum.gpu",
    "functools": "functools.gpu",
    "itertools": "itertools.gpu",
    "numba": "numba.gpu",
    "operator": "operator.gpu",
    "timeit": "timeit.gpu",
    "tqdm": "tqdm.gpu",
    "typing": "typing.gpu",
    "warnings": "warnings.gpu",
};

const INTERFACES: &[(&str, &str)] = borrowed! {
    "typing" from "collections.abc":
    Callable Collection Container Generator Hashable ItemsView Iterable Iterator KeysView Mapping MutableMapping
    MutableSequence MutableSet Reversible Sequence Sized ValuesView;
};

const ALIASES: &[(&str, &str)] = &[
    ("builtins.__generic_subscript__", "typing._subscript"),
    // So that a program for the Python package runs in frit too.
    ("frit.grad", "builtins.grad"),
    ("frit.jit", "numba.jit"),
    ("frit.jvp", "builtins.jvp"),
    ("frit.numpy", "numpy"),
    ("frit.prange", "builtins.prange"),
    ("frit.scipy", "scipy"),
    ("frit.stats", "builtins.stats"),
    ("frit.stop_gradient", "builtins.stop_gradient"),
    ("frit.sync", "builtins.sync"),
    ("frit.value_and_grad", "builtins.value_and_grad"),
    ("numba.prange", "builtins.prange"),
    ("numba.types", "numba"),
    ("operator.inv", "operator.invert"),
    ("tqdm.auto", "tqdm"),
    ("tqdm.autonotebook", "tqdm"),
    ("tqdm.notebook", "tqdm"),
    ("typing.AbstractSet", "collections.abc.Set"),
    ("typing.ChainMap", "collections.ChainMap"),
    ("typing.Counter", "collections.Counter"),
    ("typing.DefaultDict", "collections.defaultdict"),
    ("typing.Deque", "collections.deque"),
    ("typing.Dict", "builtins.dict"),
    ("typing.FrozenSet", "builtins.frozenset"),
    ("typing.List", "builtins.list"),
    ("typing.OrderedDict", "collections.OrderedDict"),
    ("typing.Set", "builtins.set"),
    ("typing.Text", "builtins.str"),
    ("typing.Tuple", "builtins.tuple"),
    ("typing.Type", "builtins.type"),
];

/// The names that mean something only to a type checker.
const ANNOTATIONS: [(&str, &str); 2] = [
    (
        "typing",
        "Annotated Any AnyStr Awaitable BinaryIO ClassVar Concatenate ContextManager Coroutine Final IO Literal LiteralString \
         Match Never NoReturn NotRequired Optional Pattern Required Self SupportsAbs SupportsComplex SupportsFloat \
         SupportsIndex SupportsInt SupportsRound TextIO TypeAlias TypeGuard Union Unpack",
    ),
    ("numpy.typing", "ArrayLike DTypeLike NBitBase NDArray"),
];

/// Each of Numba's names for a type, with NumPy's.
const NUMBA_TYPES: &str = "boolean:bool bool_:bool b1:bool int8 int16 int32 int64 uint8 uint16 uint32 uint64 float16 float32 \
    float64 complex64 complex128 i1 i2 i4 i8 u1 u2 u4 u8 f4 f8 c8 c16 byte:uint8 intc intp uintc uintp int_ double void none:void";

const PRIVATE: &[Builtin] = &[
    Builtin::private("_tuple_field(position)", |interp, args| {
        Ok(Value::object(TupleField(args.int(interp, 0)? as usize)))
    }),
    // The file, line and text of the user's statement that is running.
    Builtin::private("_place()", |interp, _| {
        let place = interp.sources().locate(interp.origin());
        Ok(Value::tuple(place.map_or(["<unknown>".into(), 0.into(), "".into()], |place| {
            [place.source.name.as_str().into(), place.line.into(), place.line_text().trim().into()]
        })))
    }),
    // What an instance holds in its slots and its `__dict__`, or `None` for any other value.
    Builtin::private("_fields_of(value)", |_, args| {
        let named = |(name, value): (Value, Value)| Some((name.as_str()?.to_owned(), value));
        Ok(args[0].as_instance().map(|instance| Value::dict(instance.fields().filter_map(named))).into())
    }),
    // Whether a class's instances have a method, which is not so for those of `type` itself.
    Builtin::private("_has_member(cls, name)", |interp, args| {
        let class = args[0].as_class().ok_or_else(|| args.wrong_type(0, "a class"))?;
        Ok(interp.class_member(class, args.str(1)?)?.is_some_and(|member| !member.value.is_none()).into())
    }),
    Builtin::private("_set_field(instance, name, value)", |_, args| {
        let instance = args[0].as_instance().ok_or_else(|| args.wrong_type(0, "an instance"))?;
        instance.set_field(args.str(1)?, args[2].clone()).map(Value::from)
    }),
    Builtin::private("_copy_of_primitive(value)", |_, args| copy_of_primitive(&args[0])),
    Builtin::private("_globals_of(module)", |interp, args| Ok(interp.globals_of(args.str(0)?))),
    Builtin::private("_move_to_front(dict, key)", |interp, args| {
        let Value::Dict(dict) = args[0].plain() else { return Err(args.wrong_type(0, "a dict")) };
        interp.before_change()?;
        let is_found = dict.move_to_front(&interp.key_in(dict, &args[1])?);
        if is_found { Ok(Value::None) } else { Err(interp.missing_key(&args[0], &args[1])) }
    }),
    // Adds `step` to the count of each item, in a dict whose class leaves its items to `dict`.
    Builtin::private("_count_items(counts, items, step)", |interp, args| {
        let Value::Dict(counts) = args[0].plain() else { return Err(args.wrong_type(0, "a dict")) };
        let count = |interp: &mut Interpreter, item: Value| {
            interp.back_edge().and_then(|()| interp.before_change())?;
            let key = interp.key_in(counts, &item)?;
            let total = match (counts.get(&key).unwrap_or(Value::Int(0)), &args[2]) {
                (Value::Int(count), &Value::Int(step)) => (i128::from(count) + i128::from(step)).into(),
                (count, step) => interp.binary(BinaryOp::Add, count, step.clone())?,
            };
            counts.insert(key, item, total)
        };
        interp.for_each_item(&args[1], false, count).map(Value::from)
    }),
    // The names of a function's parameters and a dict of their defaults, if all may be given by position.
    Builtin::private("_parameters_of(function)", |_, args| match &args[0] {
        Value::Function(function) if function.code.parameters.positional == function.defaults.len() => {
            let names = function.code.parameters.list.iter().map(|parameter| parameter.name.clone().into());
            Ok(Value::tuple([
                Value::list(names),
                Value::dict(function.defaults().map(|(name, value)| (name, value.clone()))),
            ]))
        }
        _ => Ok(Value::None),
    }),
    // What Python's own `copy` gives for one of its objects, and `NotImplemented` for any other value.
    Builtin::private("_copy_in_python(value, is_deep)", |interp, args| match args[0].foreign() {
        Some(_) => interp.ask_python("copy", args.to_vec()).map(Value::from),
        None => Ok(Value::NotImplemented),
    }),
    // See `Interpreter::ask_python`.
    Builtin::private("_ask_python(question, /, *args)", |interp, args| {
        Ok(interp.ask_python(args.str(0)?, args.rest(1).to_vec())?.unwrap_or(Value::NotImplemented))
    }),
    Builtin::private("_columns()", |interp, _| Ok(interp.output().columns().into())),
    Builtin::private("_is_keyword(name)", |_, args| Ok(frit_interp::syntax::KEYWORDS.contains(&args.str(0)?).into())),
];

/// Functions, modules and the like never change, and serve as their own copies.
fn copy_of_primitive(value: &Value) -> Result<Value> {
    if let Some(original) = value.downcast::<Generator>() {
        let copy = Generator::new(original.stream.get());
        copy.children.set(original.children.get());
        return Ok(Value::object(copy));
    }
    let has_position = |object: &dyn Object| object.special_methods().iter().any(|list| list.contains("next"));
    match value {
        Value::Iterator(_) => bail!(TypeError, "cannot copy a '{}' object", value.type_name()),
        Value::Object(object) if has_position(&**object) => {
            bail!(TypeError, "cannot copy a '{}' object", value.type_name())
        }
        _ => Ok(value.clone()),
    }
}

pub(super) fn register(registry: &mut Registry) {
    registry.functions("builtins", PRIVATE);
    for (module, file, text) in LIBRARY {
        registry.python_library(module, file, text);
    }
    for (path, target) in INTERFACES.iter().chain(ALIASES) {
        registry.alias(path, target);
    }
    for (module, names) in ANNOTATIONS {
        for name in names.split_whitespace() {
            let example = ("from typing import Optional\nOptional[int]", "typing.Optional[int]");
            registry.value(
                module,
                Doc::new(name, "For annotations, which frit does not check.", example),
                move |interp| {
                    let form = interp.builtin("typing._Form")?;
                    interp.call(&form, [format!("{module}.{name}").into()])
                },
            );
        }
    }
    for (name, dtype) in NUMBA_TYPES.split_whitespace().map(|pair| pair.split_once(':').unwrap_or((pair, pair))) {
        let example = ("import numba\nnumba.float64[:]", "float64[:]");
        registry.value(
            "numba",
            Doc::new(name, "A type for signatures, which also converts a number.", example),
            move |interp| {
                let class = interp.builtin("numba._Type")?;
                interp.call(&class, [dtype.into()])
            },
        );
    }
}
