//! The classes `set` and `frozenset`, and their methods.

use frit_interp::{Args, BinaryOp, Builtin, Interpreter, Registry, Result, Set, Value, error};

const CLASSES: &[Builtin] = &[
    Builtin::new(
        "set(items=(), /)",
        "A new set of the different items.",
        ("set([2, 1, 2])", "{1, 2}"),
        |interp, args| Set::of(interp, &args[0], false).map(Value::object),
    ),
    Builtin::new(
        "frozenset(items=(), /)",
        "A set that cannot change, and so can be a key.",
        ("frozenset([2, 1])", "frozenset({1, 2})"),
        |interp, args| match args[0].downcast::<Set>() {
            Some(set) if set.is_frozen => Ok(args[0].clone()),
            _ => Set::of(interp, &args[0], true).map(Value::object),
        },
    ),
];

const READING: &[Builtin] = &[
    Builtin::new("union(self, /, *others)", "The items that any has.", ("{1}.union([2])", "{1, 2}"), |interp, args| {
        combined(interp, args, BinaryOp::BitOr)
    }),
    Builtin::new(
        "intersection(self, /, *others)",
        "The items that all have.",
        ("{1, 2}.intersection([2, 3])", "{2}"),
        |interp, args| combined(interp, args, BinaryOp::BitAnd),
    ),
    Builtin::new(
        "difference(self, /, *others)",
        "Its items that no other has.",
        ("{1, 2}.difference([2, 3])", "{1}"),
        |interp, args| combined(interp, args, BinaryOp::Sub),
    ),
    Builtin::new(
        "symmetric_difference(self, other, /)",
        "The items that just one of the two has.",
        ("{1, 2}.symmetric_difference([2, 3])", "{1, 3}"),
        |interp, args| set(args)?.combined(interp, BinaryOp::BitXor, &args[1]).map(Value::object),
    ),
    Builtin::new(
        "issubset(self, other, /)",
        "Whether the other has all its items.",
        ("{1}.issubset([1, 2])", "True"),
        |interp, args| {
            let other = Set::of(interp, &args[1], false)?;
            set(args)?.is_subset(interp, &other).map(Value::from)
        },
    ),
    Builtin::new(
        "issuperset(self, other, /)",
        "Whether it has all the other's items.",
        ("{1}.issuperset([])", "True"),
        |interp, args| Set::of(interp, &args[1], false)?.is_subset(interp, set(args)?).map(Value::from),
    ),
    Builtin::new(
        "isdisjoint(self, other, /)",
        "Whether they share no item.",
        ("{1}.isdisjoint([2])", "True"),
        |interp, args| Ok(set(args)?.combined(interp, BinaryOp::BitAnd, &args[1])?.is_empty().into()),
    ),
    Builtin::new("copy(self)", "A set of the same items.", ("{1}.copy()", "{1}"), |interp, args| match set(args)? {
        frozen if frozen.is_frozen => Ok(args[0].clone()),
        set => set.copy(interp, false).map(Value::object),
    }),
];

const CHANGING: &[Builtin] = &[
    Builtin::new("add(self, item, /)", "Adds an item.", ("s = {1}; s.add(2); s", "{1, 2}"), |interp, args| {
        changed(interp, args)?.add(interp, args[1].clone()).map(Value::from)
    }),
    Builtin::new(
        "discard(self, item, /)",
        "Removes an item if it is there.",
        ("s = {1}; s.discard(2); s", "{1}"),
        |interp, args| changed(interp, args)?.discard(interp, &args[1]).map(|_| Value::None),
    ),
    Builtin::new(
        "remove(self, item, /)",
        "Removes an item, which must be there.",
        ("s = {1}; s.remove(1); s", "set()"),
        |interp, args| {
            let was_there = changed(interp, args)?.discard(interp, &args[1])?;
            if was_there { Ok(Value::None) } else { Err(interp.missing_key(&args[0], &args[1])) }
        },
    ),
    Builtin::new("pop(self)", "Removes some item, and gives it.", ("{7}.pop()", "7"), |interp, args| {
        changed(interp, args)?.pop().ok_or_else(|| error!(KeyError, "pop from an empty set"))
    }),
    Builtin::new("clear(self)", "Removes all items.", ("s = {1}; s.clear(); s", "set()"), |interp, args| {
        changed(interp, args).map(Set::clear).map(Value::from)
    }),
    Builtin::new(
        "update(self, /, *others)",
        "Adds the others' items.",
        ("s = {1}; s.update([2]); s", "{1, 2}"),
        |interp, args| change(interp, args, BinaryOp::BitOr, args.rest(1)),
    ),
    Builtin::new(
        "intersection_update(self, /, *others)",
        "Keeps the items that all the others have.",
        ("s = {1, 2}; s.intersection_update([2]); s", "{2}"),
        |interp, args| change(interp, args, BinaryOp::BitAnd, args.rest(1)),
    ),
    Builtin::new(
        "difference_update(self, /, *others)",
        "Removes the others' items.",
        ("s = {1, 2}; s.difference_update([2]); s", "{1}"),
        |interp, args| change(interp, args, BinaryOp::Sub, args.rest(1)),
    ),
    Builtin::new(
        "symmetric_difference_update(self, other, /)",
        "Removes the other's items that it has, and adds the rest.",
        ("s = {1, 2}; s.symmetric_difference_update([2, 3]); s", "{1, 3}"),
        |interp, args| change(interp, args, BinaryOp::BitXor, &args[1..]),
    ),
];

pub(super) fn register(registry: &mut Registry) {
    CLASSES.iter().for_each(|&constructor| registry.class("builtins", constructor));
    ["set", "frozenset"].into_iter().for_each(|class| registry.methods(class, READING));
    registry.methods("set", CHANGING);
}

fn set<'a>(args: &'a Args) -> Result<&'a Set> {
    args[0].downcast().ok_or_else(|| args.wrong_type(0, "a set"))
}

fn changed<'a>(interp: &mut Interpreter, args: &'a Args) -> Result<&'a Set> {
    interp.before_change()?;
    set(args).ok().filter(|set| !set.is_frozen).ok_or_else(|| args.wrong_type(0, "a set"))
}

fn change(interp: &mut Interpreter, args: &Args, op: BinaryOp, others: &[Value]) -> Result<Value> {
    let set = changed(interp, args)?;
    others.iter().try_for_each(|other| set.change(interp, op, other)).map(Value::from)
}

fn combined(interp: &mut Interpreter, args: &Args, op: BinaryOp) -> Result<Value> {
    let set = set(args)?;
    let Some((first, rest)) = args.rest(1).split_first() else {
        return set.copy(interp, set.is_frozen).map(Value::object);
    };
    let result = set.combined(interp, op, first)?;
    rest.iter().try_for_each(|other| result.change(interp, op, other)).map(|()| Value::object(result))
}
