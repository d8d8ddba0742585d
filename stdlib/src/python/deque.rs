//! The two ends of a `collections.deque`, whose class is in the library.
//! Invariant: its items are those of the list `_items` from `_first` on, and each change adds one to `_changes`.

use frit_interp::limits::reserve_items;
use frit_interp::{Args, Builtin, Interpreter, List, Name, Result, Value, error};

pub(super) const FUNCTIONS: &[Builtin] = &[
    Builtin::private("_deque_length(self)", |_, args| with_deque(args, |deque| Ok(deque.len().into()))),
    Builtin::private("_push_right(self, item)", |interp, args| {
        let push = |mut deque: Deque| {
            deque.push_right(&args[1])?;
            Ok(if deque.is_overfull() { deque.pop_left()? } else { Value::None })
        };
        change(interp, args, push).map(|_| Value::None)
    }),
    Builtin::private("_push_left(self, item)", |interp, args| {
        let push = |mut deque: Deque| {
            deque.push_left(&args[1])?;
            Ok(if deque.is_overfull() { deque.pop_right()? } else { Value::None })
        };
        change(interp, args, push).map(|_| Value::None)
    }),
    Builtin::private("_pop_right(self)", |interp, args| change(interp, args, |mut deque| deque.pop_right())),
    Builtin::private("_pop_left(self)", |interp, args| change(interp, args, |mut deque| deque.pop_left())),
];

thread_local!(static SLOTS: [Name; 4] = ["_items", "_first", "_changes", "maxlen"].map(Name::new));

struct Deque<'a> {
    items: &'a List,
    /// From 0 to the length of `items`.
    first: &'a mut i64,
    changes: &'a mut i64,
    maxlen: &'a Value,
}

/// `work` gives back what it removes, since nothing may be dropped while the slots are borrowed.
#[inline(always)]
fn with_deque(args: &Args, work: impl FnOnce(Deque) -> Result<Value>) -> Result<Value> {
    let checked = |values: [&mut Value; 4]| match values {
        [Value::List(items), Value::Int(first), Value::Int(changes), maxlen]
            if *first as usize <= items.borrow().len() =>
        {
            Some(work(Deque { items, first, changes, maxlen }))
        }
        _ => None,
    };
    let slots = args[0].as_instance().and_then(|instance| instance.slots());
    let outcome = slots.and_then(|slots| SLOTS.with(|names| slots.with_values(names, checked))?);
    outcome.unwrap_or_else(|| Err(args.wrong_type(0, "a deque whose __init__ has run")))
}

#[inline(always)]
fn change(interp: &mut Interpreter, args: &Args, work: impl FnOnce(Deque) -> Result<Value>) -> Result<Value> {
    interp.before_change()?;
    with_deque(args, work)
}

impl Deque<'_> {
    fn len(&self) -> usize {
        self.items.borrow().len() - *self.first as usize
    }

    fn is_overfull(&self) -> bool {
        self.maxlen.as_int().is_some_and(|most| self.len() as i128 > most)
    }

    fn count_change(&mut self) {
        *self.changes = self.changes.wrapping_add(1);
    }

    fn push_right(&mut self, item: &Value) -> Result<()> {
        self.count_change();
        self.items.push(item.clone())
    }

    fn push_left(&mut self, item: &Value) -> Result<()> {
        self.count_change();
        self.items.will_hold(item);
        let items = &mut *self.items.borrow_mut();
        if *self.first == 0 {
            let room = items.len() / 2 + 1;
            reserve_items(items, room)?;
            items.splice(..0, std::iter::repeat_n(Value::None, room));
            *self.first = room as i64;
        }
        *self.first -= 1;
        items[*self.first as usize] = item.clone();
        Ok(())
    }

    fn before_pop(&mut self) -> Result<()> {
        if self.len() == 0 {
            return Err(error!(IndexError, "pop from an empty deque"));
        }
        self.count_change();
        Ok(())
    }

    fn pop_right(&mut self) -> Result<Value> {
        self.before_pop().map(|()| self.items.borrow_mut().pop().unwrap_or_default())
    }

    fn pop_left(&mut self) -> Result<Value> {
        self.before_pop()?;
        let items = &mut *self.items.borrow_mut();
        let item = std::mem::take(&mut items[*self.first as usize]);
        *self.first += 1;
        if 3 * *self.first as usize > 2 * items.len() {
            items.drain(..std::mem::take(self.first) as usize);
        }
        Ok(item)
    }
}
