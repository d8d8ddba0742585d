//! `object`, `type`, `super`, and the decorators of methods.
//! Invariant: a method of `object` does what an operation does for an instance whose class does not define it.

use frit_interp::{
    Args, Builtin, CallArgs, ClassMethod, CompareOp, Dict, Doc, ErrorKind, Instance, Interpreter, Key, Property,
    Registry, Result, StaticMethod, Super, Value, bail, error,
};

pub(super) fn register(registry: &mut Registry) {
    for &constructor in CLASSES {
        registry.class("builtins", constructor);
    }
    let doc = Doc::new("object", "The class from which all others derive.", ("isinstance(1, object)", "True"));
    registry.value("builtins", doc, |interp| Ok(interp.builtin_class("object").into()));
    let summary = "What an operator's method returns to let the other operand try.";
    let doc = Doc::new("NotImplemented", summary, ("(1).__add__(0.5)", "NotImplemented"));
    registry.value("builtins", doc, |_| Ok(Value::NotImplemented));
    registry.functions("builtins", &[BUILD_CLASS, NAMED_TUPLE, LIKE_SEQUENCE]);
    registry.static_methods("object", OBJECT_FUNCTIONS);
    registry.methods("object", OBJECT_METHODS);
    registry.methods("type", &[MRO]);
    registry.methods("property", PROPERTY_METHODS);
}

const CLASSES: &[Builtin] = &[
    Builtin::new(
        "type(value, bases=..., members=..., /, **keywords)",
        "The class of a value. Given a name, bases and a dict of members, a new class.",
        ("type(1.5)", "<class 'float'>"),
        class_of_or_new,
    ),
    Builtin::new(
        "super(cls=..., value=..., /)",
        "In a method, the object with the methods that its class has inherited.",
        ("class Late(ValueError):\n    def __init__(self): super().__init__('too late')\nstr(Late())", "'too late'"),
        |interp, args| match (args.given(0), args.given(1)) {
            (Some(after), Some(value)) if after.foreign().is_some() => {
                interp.ask_python("parent", [after.clone(), value.clone()]).map(Value::from)
            }
            (Some(Value::Class(after)), Some(value)) => Super::new(after.clone(), value.clone()).map(Value::object),
            (None, _) => bail!(RuntimeError, "super() with no arguments works only in a method that has parameters"),
            _ => bail!(TypeError, "super() takes no arguments, or a class and an object"),
        },
    ),
    Builtin::new(
        "property(fget=None, fset=None, fdel=None, doc=None)",
        "Makes a method an attribute, whose value is computed each time that it is read.",
        ("class Unit:\n    @property\n    def size(self): return 1\nUnit().size", "1"),
        |_, args| {
            let [getter, setter, deleter, doc] = [0, 1, 2, 3].map(|position| args[position].clone());
            Ok(Value::object(Property { getter, setter, deleter, doc }))
        },
    ),
    Builtin::new(
        "classmethod(function, /)",
        "Makes a method take the class as its first argument.",
        ("class Unit:\n    @classmethod\n    def name(cls): return cls.__name__\nUnit.name()", "'Unit'"),
        |_, args| Ok(Value::object(ClassMethod(args[0].clone()))),
    ),
    Builtin::new(
        "staticmethod(function, /)",
        "Makes a method take no `self`.",
        ("class Unit:\n    @staticmethod\n    def twice(x): return 2 * x\nUnit().twice(4)", "8"),
        |_, args| Ok(Value::object(StaticMethod(args[0].clone()))),
    ),
];

fn class_of_or_new(interp: &mut Interpreter, args: &Args) -> Result<Value> {
    match (&args[0], args.given(1), args.given(2).map(Value::plain)) {
        (value, None, None) if args[3].item_count() == Some(0) => Ok(interp.shown_class(value).into()),
        (Value::Str(name), Some(Value::Tuple(bases)), Some(members @ Value::Dict(_))) => {
            let (namespace, keywords) = (Dict::default(), CallArgs::default().with_keywords(&args[3]));
            interp.update_dict(&namespace, members)?;
            interp.build_class(name.clone().into(), bases, namespace, keywords.keywords, None)
        }
        _ => bail!(TypeError, "type() takes one value, or a name, a tuple of bases and a dict"),
    }
}

/// What a `class` statement calls. The body fills a namespace, and returns a closure over its `__class__`.
const BUILD_CLASS: Builtin = Builtin::private("__build_class__(body, name, /, *bases, **keywords)", |interp, args| {
    let (filled, namespace) = (Value::from(Dict::default()), Dict::default());
    let Value::Function(closure) = interp.call(&args[0], [filled.clone()])? else {
        return Err(args.wrong_type(0, "the body of a class"));
    };
    interp.update_dict(&namespace, &filled)?;
    let (cell, keywords) =
        (closure.variables().next().map(|(_, cell)| cell), CallArgs::default().with_keywords(&args[3]));
    interp.build_class(args.str(1)?.into(), args.rest(2), namespace, keywords.keywords, cell)
});

const NAMED_TUPLE: Builtin = Builtin::private("_named_tuple(type_name, /, **items)", |_, args| {
    let items = CallArgs::default().with_keywords(&args[1]).keywords;
    Ok(Value::named_tuple(args.str(0)?, items.iter().map(|(name, item)| (&**name, item.clone()))))
});

/// These items in a list or a tuple like the model, with its names if it has any.
const LIKE_SEQUENCE: Builtin = Builtin::private("_like_sequence(model, items)", |interp, args| {
    crate::tree::like_sequence(&args[0], interp.collect(&args[1])?)
});

const MRO: Builtin = Builtin::new(
    "mro(self)",
    "The class and its ancestors, in the order in which they are searched.",
    ("bool.mro()", "[<class 'bool'>, <class 'int'>, <class 'object'>]"),
    |_, args| {
        let class = args[0].as_class().ok_or_else(|| args.wrong_type(0, "a class"))?;
        Ok(Value::list(class.mro().cloned().map(Value::from)))
    },
);

const PROPERTY_METHODS: &[Builtin] = &[
    Builtin::new(
        "getter(self, function, /)",
        "The property with this function for reading it.",
        ("property().getter(len).fget", "<built-in function len>"),
        |_, args| with_part(args, |property| &mut property.getter),
    ),
    Builtin::new(
        "setter(self, function, /)",
        "The property with this function for assigning to it.",
        ("property().setter(print).fset", "<built-in function print>"),
        |_, args| with_part(args, |property| &mut property.setter),
    ),
    Builtin::new(
        "deleter(self, function, /)",
        "The property with this function for deleting it.",
        ("property().deleter(print).fdel", "<built-in function print>"),
        |_, args| with_part(args, |property| &mut property.deleter),
    ),
    Builtin::private("__get__(self, instance, owner=None, /)", |interp, args| match &args[1] {
        Value::None => Ok(args[0].clone()),
        instance => interp.call(&property(args)?.getter, [instance.clone()]),
    }),
    Builtin::private("__delete__(self, instance, /)", |interp, args| {
        interp.call(&property(args)?.deleter, [args[1].clone()])
    }),
    Builtin::private("__set__(self, instance, value, /)", |interp, args| {
        interp.call(&property(args)?.setter, [args[1].clone(), args[2].clone()])
    }),
];

fn property<'a>(args: &'a Args) -> Result<&'a Property> {
    args[0].downcast().ok_or_else(|| args.wrong_type(0, "a property"))
}

fn with_part(args: &Args, part: fn(&mut Property) -> &mut Value) -> Result<Value> {
    let mut changed = property(args)?.clone();
    *part(&mut changed) = args[1].clone();
    Ok(Value::object(changed))
}

const OBJECT_FUNCTIONS: &[Builtin] = &[
    Builtin::private("__new__(cls, /, *args, **keywords)", |_, args| {
        let class = args[0].as_class().ok_or_else(|| args.wrong_type(0, "a class"))?;
        Instance::new(class.clone()).map(Value::Instance)
    }),
    Builtin::private("__init_subclass__()", |_, _| Ok(Value::None)),
];

const OBJECT_METHODS: &[Builtin] = &[
    Builtin::private("__init__(self, /)", |_, _| Ok(Value::None)),
    Builtin::private("__repr__(self)", |interp, args| Value::try_str(&interp.repr_by_default(&args[0])?)),
    Builtin::private("__str__(self)", |interp, args| match &args[0] {
        text if text.as_str().is_some() => Ok(text.plain().clone()),
        instance @ Value::Instance(_) => Value::try_str(&interp.repr(instance)?),
        other => Value::try_str(&interp.str(other)?),
    }),
    Builtin::private("__format__(self, spec, /)", |interp, args| match (&args[0], args.str(1)?) {
        (instance @ Value::Instance(_), "") => Value::try_str(&interp.str(instance)?),
        (Value::Instance(own), _) if own.payload().is_none() => {
            bail!(TypeError, "a {} takes no format specification", args[0].type_name())
        }
        (other, spec) => Value::try_str(&interp.format(other.plain(), spec)?),
    }),
    Builtin::private("__hash__(self)", |interp, args| match args[0].plain() {
        instance @ Value::Instance(_) => Ok(Key::Address(instance.address().unwrap_or(0)).hash_value().into()),
        other => interp.hash(other).map(Value::from),
    }),
    Builtin::private("__eq__(self, other, /)", |interp, args| compare(interp, args, CompareOp::Eq)),
    Builtin::private("__ne__(self, other, /)", |interp, args| compare(interp, args, CompareOp::Ne)),
    Builtin::private("__lt__(self, other, /)", |interp, args| compare(interp, args, CompareOp::Lt)),
    Builtin::private("__le__(self, other, /)", |interp, args| compare(interp, args, CompareOp::Le)),
    Builtin::private("__gt__(self, other, /)", |interp, args| compare(interp, args, CompareOp::Gt)),
    Builtin::private("__ge__(self, other, /)", |interp, args| compare(interp, args, CompareOp::Ge)),
    Builtin::private("__getattribute__(self, name, /)", |interp, args| {
        interp.attribute_by_default(&args[0], args.str(1)?)
    }),
    Builtin::private("__setattr__(self, name, value, /)", |interp, args| change(interp, args, Some(args[2].clone()))),
    Builtin::private("__delattr__(self, name, /)", |interp, args| change(interp, args, None)),
];

fn compare(interp: &mut Interpreter, args: &Args, op: CompareOp) -> Result<Value> {
    let answer = match (args[0].plain(), op) {
        (Value::Instance(_), CompareOp::Ne) if args[0].is(&args[1]) && !defines_equality(&args[0]) => {
            Some(false.into())
        }
        (Value::Instance(_), CompareOp::Ne) => interp.negated_equality(&args[0], &args[1])?,
        (Value::Instance(_), _) => (op == CompareOp::Eq && args[0].is(&args[1])).then_some(true.into()),
        _ if args[1].plain().as_instance().is_some() => None,
        (own, _) => match interp.compare(op, own.clone(), args[1].plain().clone()) {
            Err(error) if error.kind() == ErrorKind::TypeError => None,
            answer => Some(answer?),
        },
    };
    Ok(answer.unwrap_or(Value::NotImplemented))
}

fn defines_equality(value: &Value) -> bool {
    value.as_instance().is_some_and(|instance| instance.class().defines("__eq__"))
}

fn change(interp: &mut Interpreter, args: &Args, value: Option<Value>) -> Result<Value> {
    let name = args.str(1)?;
    let fixed = || error!(AttributeError, "cannot change attribute '{name}' of a '{}' object", args[0].type_name());
    interp.change_by_default(&args[0], args[0].as_instance().ok_or_else(fixed)?, name, value).map(Value::from)
}
