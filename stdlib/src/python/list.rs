//! The methods of lists and tuples, and the attributes of ranges and slices.
//! Invariant: a method that fails leaves its list as it was.

use frit_interp::limits::reserve_items;
use frit_interp::{Args, Builtin, Interpreter, List, Registry, Result, Slice, Value, bail};

use super::sorting::sort;

const SEARCHES: &[Builtin] = &[
    Builtin::new(
        "count(self, value, /)",
        "How many items equal the value.",
        ("[1, 2, 1].count(1)", "2"),
        |interp, args| {
            let (mut items, mut count) = (interp.iterate(&args[0])?, 0_i64);
            while let Some(item) = items.next(interp)? {
                interp.check_interrupt()?;
                count += i64::from(interp.equals(&item, &args[1])?);
            }
            Ok(count.into())
        },
    ),
    Builtin::new(
        "index(self, value, start=None, stop=None, /)",
        "The position of the first item that equals the value.",
        ("['a', 'b'].index('b')", "1"),
        |interp, args| {
            find(interp, args, &Slice { start: args[2].clone(), stop: args[3].clone(), step: Value::None })
                .map(Value::from)
        },
    ),
];

const METHODS: &[Builtin] = &[
    Builtin::new(
        "append(self, item, /)",
        "Adds an item at the end.",
        ("a = [1]; a.append(2); a", "[1, 2]"),
        |interp, args| {
            interp.before_append(&args[0]);
            list(args)?.push(args[1].clone()).map(Value::from)
        },
    ),
    Builtin::new(
        "extend(self, items, /)",
        "Adds each item at the end.",
        ("a = [1]; a.extend((2, 3)); a", "[1, 2, 3]"),
        |interp, args| {
            let items = interp.collect(&args[1])?;
            interp.before_append(&args[0]);
            list(args)?.extend(items).map(Value::from)
        },
    ),
    Builtin::new(
        "insert(self, index, item, /)",
        "Adds an item before a position.",
        ("a = [1]; a.insert(0, 2); a", "[2, 1]"),
        |interp, args| {
            let index = args.int(interp, 1)?;
            interp.before_change()?;
            list(args)?.will_hold(&args[2]);
            let mut items = list(args)?.borrow_mut();
            reserve_items(&mut items, 1)?;
            let len = items.len() as i64;
            items.insert(if index < 0 { index + len } else { index }.clamp(0, len) as usize, args[2].clone());
            Ok(Value::None)
        },
    ),
    Builtin::new("pop(self, index=-1, /)", "Removes an item, and gives it.", ("[1, 2].pop()", "2"), |interp, args| {
        if list(args)?.borrow().is_empty() {
            bail!(IndexError, "pop from empty list");
        }
        let index = Value::Int(args.int(interp, 1)?);
        if let Value::Int(-1) = index {
            interp.before_change()?;
            if let Some(last) = list(args)?.borrow_mut().pop() {
                return Ok(last);
            }
        }
        let item = interp.get_item(&args[0], &index)?;
        interp.delete_item(&args[0], &index).map(|()| item)
    }),
    Builtin::new(
        "remove(self, value, /)",
        "Removes the first item that equals the value.",
        ("a = [1, 2]; a.remove(1); a", "[2]"),
        |interp, args| {
            let position = find(interp, args, &Slice { start: Value::None, stop: Value::None, step: Value::None })?;
            interp.delete_item(&args[0], &position.into()).map(Value::from)
        },
    ),
    Builtin::new("clear(self)", "Removes all items.", ("a = [1]; a.clear(); a", "[]"), |interp, args| {
        interp.before_change()?;
        list(args)?.take();
        Ok(Value::None)
    }),
    Builtin::new("copy(self)", "A new list of the same items.", ("[1, 2].copy()", "[1, 2]"), |interp, args| {
        interp.collect(&args[0]).map(Value::list)
    }),
    Builtin::new(
        "reverse(self)",
        "Reverses the list in place.",
        ("a = [1, 2]; a.reverse(); a", "[2, 1]"),
        |interp, args| {
            interp.before_change()?;
            list(args)?.borrow_mut().reverse();
            Ok(Value::None)
        },
    ),
    Builtin::new(
        "sort(self, *, key=None, reverse=False)",
        "Sorts the list in place; equal items keep their order.",
        ("a = [1, 3, 2]; a.sort(reverse=True); a", "[3, 2, 1]"),
        |interp, args| {
            let (items, reverse) = (interp.collect(&args[0])?, args.bool(interp, 2)?);
            let sorted = sort(interp, &items, &args[1], reverse)?;
            interp.before_change()?;
            let is_changed = list(args)?.borrow().len() != sorted.len();
            list(args)?.replace(sorted);
            if is_changed {
                frit_interp::bail!(ValueError, "list modified during sort");
            }
            Ok(Value::None)
        },
    ),
];

const BOUNDS: &[Builtin] = &[
    Builtin::new("start(self)", "Where it starts.", ("range(1, 9, 2).start", "1"), |_, args| bound(args, 0)),
    Builtin::new("stop(self)", "Where it stops.", ("range(1, 9, 2).stop", "9"), |_, args| bound(args, 1)),
    Builtin::new("step(self)", "The distance between its items.", ("range(1, 9, 2).step", "2"), |_, args| {
        bound(args, 2)
    }),
];

const INDICES: Builtin = Builtin::new(
    "indices(self, length, /)",
    "The start, stop and step that the slice means for a sequence of this length.",
    ("slice(-2, None).indices(5)", "(3, 5, 1)"),
    |interp, args| {
        let Value::Slice(slice) = &args[0] else { return Err(args.wrong_type(0, "a slice")) };
        let Ok(len) = usize::try_from(args.int(interp, 1)?) else { bail!(ValueError, "length should not be negative") };
        let range = interp.slice_range(slice, len)?;
        Ok(Value::tuple([range.start, range.stop, range.step].map(Value::Int)))
    },
);

pub(super) fn register(registry: &mut Registry) {
    registry.methods("list", METHODS);
    registry.methods("slice", &[INDICES]);
    ["list", "tuple", "range"].into_iter().for_each(|class| registry.methods(class, SEARCHES));
    ["range", "slice"].into_iter().for_each(|class| registry.properties(class, BOUNDS));
}

fn list<'a>(args: &'a Args) -> Result<&'a List> {
    if let Value::List(list) = &args[0] { Ok(list) } else { Err(args.wrong_type(0, "a list")) }
}

fn bound(args: &Args, which: usize) -> Result<Value> {
    match &args[0] {
        Value::Range(range) => Ok([range.start, range.stop, range.step][which].into()),
        Value::Slice(slice) => Ok([&slice.start, &slice.stop, &slice.step][which].clone()),
        _ => Err(args.wrong_type(0, "a range or a slice")),
    }
}

/// The position of the first item of `args[0]` in `within` that equals `args[1]`.
fn find(interp: &mut Interpreter, args: &Args, within: &Slice) -> Result<usize> {
    let len = interp.length(&args[0])?;
    for position in interp.slice_range(within, len)?.positions() {
        interp.check_interrupt()?;
        let item = interp.get_item(&args[0], &position.into())?;
        if interp.equals(&item, &args[1])? {
            return Ok(position);
        }
    }
    bail!(ValueError, "{:.200} is not in the {}", interp.repr(&args[1])?, args[0].type_name())
}
