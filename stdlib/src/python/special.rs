//! The special methods of built-in values, such as `[].__len__`. Each built-in class lists those that it has.
//! Invariant: each only names an operation, whose meaning is defined elsewhere; operators never come this way.

use frit_interp::arrays::to_array;
use frit_interp::{
    Args, BinaryOp, Builtin, CallArgs, ErrorKind, Instance, Interpreter, Registry, Result, UnaryOp, Value,
};

pub(super) fn register(registry: &mut Registry) {
    registry.static_methods("_special", &[NEW]);
    for methods in [OPERATORS, FUNCTIONS, OTHERS] {
        registry.methods("_special", methods);
    }
}

macro_rules! operators {
    ($($stem:literal $op:ident)*) => {
        &[$(
            Builtin::private(concat!("__", $stem, "__(self, other, /)"), |i, args| binary(i, args, BinaryOp::$op, [0, 1])),
            Builtin::private(concat!("__r", $stem, "__(self, other, /)"), |i, args| binary(i, args, BinaryOp::$op, [1, 0])),
            Builtin::private(concat!("__i", $stem, "__(self, other, /)"), |interp, args| {
                interp.in_place(BinaryOp::$op, args[0].clone(), args[1].clone().into())
            }),
        )*]
    };
}

const OPERATORS: &[Builtin] = operators! {
    "add" Add "sub" Sub "mul" Mul "truediv" Div "floordiv" FloorDiv "mod" Mod "pow" Pow "matmul" MatMul
    "and" BitAnd "or" BitOr "xor" BitXor "lshift" Shl "rshift" Shr
};

macro_rules! functions {
    ($($stem:literal $path:literal)*) => {
        &[$(Builtin::private(concat!("__", $stem, "__(self, /, *args)"), |interp, args| {
            let function = interp.builtin($path)?;
            interp.call(&function, CallArgs::new(args[..1].iter().chain(args.rest(1)).cloned()))
        }),)*]
    };
}

const FUNCTIONS: &[Builtin] = functions! {
    "len" "len" "iter" "iter" "next" "next" "reversed" "reversed" "abs" "abs" "round" "round" "divmod" "divmod"
    "bool" "bool" "int" "int" "float" "float" "complex" "complex"
    "floor" "math.floor" "ceil" "math.ceil" "trunc" "math.trunc"
};

const OTHERS: &[Builtin] = &[
    Builtin::private("__neg__(self)", |interp, args| interp.unary(UnaryOp::Neg, args[0].clone())),
    Builtin::private("__pos__(self)", |interp, args| interp.unary(UnaryOp::Pos, args[0].clone())),
    Builtin::private("__invert__(self)", |interp, args| interp.unary(UnaryOp::Invert, args[0].clone())),
    Builtin::private("__index__(self)", |interp, args| interp.to_integer(&args[0])),
    Builtin::private("__rdivmod__(self, other, /)", |interp, args| {
        let divmod = interp.builtin("divmod")?;
        interp.call(&divmod, [args[1].clone(), args[0].clone()])
    }),
    Builtin::private("__contains__(self, item, /)", |interp, args| {
        interp.contains(&args[0], &args[1]).map(Value::from)
    }),
    Builtin::private("__getitem__(self, index, /)", |interp, args| interp.inherited_item(&args[0], &args[1])),
    Builtin::private("__init__(self, /, *args, **keywords)", refill),
    Builtin::private("__setitem__(self, index, value, /)", |interp, args| {
        interp.set_item(&args[0], &args[1], args[2].clone()).map(Value::from)
    }),
    Builtin::private("__delitem__(self, index, /)", |interp, args| {
        interp.delete_item(&args[0], &args[1]).map(Value::from)
    }),
    Builtin::private("__call__(self, /, *args, **keywords)", |interp, args| {
        let given = CallArgs::new(args.rest(1).to_vec()).with_keywords(&args[2]);
        interp.nested("calling", |interp| interp.call(&args[0], given))
    }),
    Builtin::private("__get__(self, instance, owner=None, /)", |_, args| {
        Ok(args.optional(1).map_or(args[0].clone(), |instance| Value::method(instance.clone(), args[0].clone())))
    }),
    Builtin::private("__array__(self)", |interp, args| to_array(interp, &args[0]).map(Value::from)),
];

/// An instance of a subclass holds a value of the built-in class. One that can change starts empty, for `__init__` to fill.
const NEW: Builtin = Builtin::private("__new__(cls, /, *args, **keywords)", |interp, args| {
    let class = args[0].as_class().and_then(|class| Some((class, class.wrapped()?)));
    let (class, wrapped) = class.ok_or_else(|| args.wrong_type(0, "a subclass of a built-in class"))?;
    let is_mutable = interp.class_member(wrapped, "__hash__")?.is_some_and(|hash| hash.value.is_none());
    let given =
        if is_mutable { CallArgs::default() } else { CallArgs::new(args.rest(1).to_vec()).with_keywords(&args[2]) };
    let payload = interp.call(&wrapped.clone().into(), given)?;
    if class.builtin_path().is_some() {
        return Ok(payload);
    }
    Instance::holding(class.clone(), Some(payload)).map(Value::Instance)
});

fn refill(interp: &mut Interpreter, args: &Args) -> Result<Value> {
    let given = CallArgs::new(args.rest(1).to_vec()).with_keywords(&args[2]);
    let items = interp.call(&interp.class_of(&args[0]).into(), given)?;
    if !matches!(args[0], Value::Dict(_)) {
        let clear = interp.attribute(&args[0], "clear")?;
        interp.call(&clear, [])?;
    }
    let is_sequence = matches!(items, Value::List(_)) || items.as_bytes().is_some();
    interp.in_place(if is_sequence { BinaryOp::Add } else { BinaryOp::BitOr }, args[0].clone(), items.into())?;
    Ok(Value::None)
}

/// A built-in class answers only for the classes that it knows: an `int` leaves a `float` to add itself.
fn binary(interp: &mut Interpreter, args: &Args, op: BinaryOp, [left, right]: [usize; 2]) -> Result<Value> {
    let width = |value: &Value| match value.plain() {
        Value::Float(_) => 1,
        Value::Complex(_) => 2,
        _ if value.is_numpy() => 3,
        Value::Instance(_) => 4,
        _ => 0,
    };
    if width(&args[1]) > width(&args[0]) && !matches!((op, &args[0]), (BinaryOp::Mod, Value::Str(_))) {
        return Ok(Value::NotImplemented);
    }
    let is_format = op == BinaryOp::Mod && args[left].as_str().is_some();
    let right = if is_format { &args[right] } else { args[right].plain() };
    match interp.binary(op, args[left].plain().clone(), right.clone()) {
        Err(error) if error.kind() == ErrorKind::TypeError && !is_format => Ok(Value::NotImplemented),
        result => result,
    }
}
