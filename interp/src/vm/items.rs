//! Runs the instructions that read and write items, and take the next of an iterator.
//! Invariant: a way round the general rules is taken only where it cannot fail, so each error is worded in one place.
//! An iterator that has ended is dropped at once, with whatever it held.

use std::rc::Rc;

use smallvec::SmallVec;

use super::frame::Register;
use super::operands::Cursor;
use crate::code::{Instr, Operand, Pc, Place, Reg, Subscript, Update};
use crate::value::Moving;
use crate::{Interpreter, Iter, Key, LazyIter, Result, Tuple, Value, arrays};

impl Interpreter {
    #[inline(always)]
    pub(super) fn next_in_range(&self, iterator: Reg) -> Option<i64> {
        let Register::Own(Value::Iterator(live)) = self.register(iterator) else { return None };
        match &mut *live.state()? {
            Iter::Range { range, position, length } if *position < *length => {
                *position += 1;
                Some(range.at(*position - 1))
            }
            _ => None,
        }
    }

    /// Gives the position to go on from. A pair that the next instruction would take apart is never made.
    #[inline(never)]
    pub(super) fn run_next(&mut self, at: Cursor<'_>, dst: Place, iterator: Reg, exhausted: Pc, end: Pc) -> Result<Pc> {
        let Register::Own(Value::Iterator(live)) = self.register(iterator) else {
            unreachable!("a loop's iterator is live at its head")
        };
        if let Some(item) = live.state().and_then(|mut state| state.next_at_hand()) {
            self.put(dst, item);
            return Ok(at.pc + 1);
        }
        self.run_computed_next(at, dst, live.clone(), iterator, exhausted, end)
    }

    #[inline(never)]
    fn run_computed_next(
        &mut self,
        at: Cursor<'_>,
        dst: Place,
        live: Rc<LazyIter>,
        iterator: Reg,
        exhausted: Pc,
        end: Pc,
    ) -> Result<Pc> {
        self.blame(at.span());
        if let Instr::Unpack { dsts, star: None, value: Operand::Take(taken) } = &at.code.instrs[at.pc as usize + 1]
            && let (&[first, second], true) = (&dsts[..], dst == Place::Temp(*taken) && at.pc + 1 < end)
            && let Some(mut state) = live.state().filter(|state| state.gives_pairs())
        {
            let mut pair = [Value::None, Value::None];
            if state.next_pair(self, &mut pair)? {
                drop(state);
                self.put(first, Moving::taken(&mut pair[0]));
                self.put(second, Moving::taken(&mut pair[1]));
                return Ok(at.pc + 2);
            }
        } else if let Some(item) = live.next_moving(self)? {
            self.put(dst, item);
            return Ok(at.pc + 1);
        }
        self.clear(Place::Temp(iterator));
        Ok(exhausted)
    }

    /// Gives the position to go on from.
    #[inline(never)]
    pub(super) fn run_get_item(
        &mut self,
        at: Cursor<'_>,
        dst: Place,
        container: Operand,
        index: &Subscript,
        update: Option<Update>,
    ) -> Result<Pc> {
        if let &Subscript::One(index) = index
            && let Some(item) =
                self.peek_both(at, container, index).and_then(|(container, index)| item_at_hand(container, index))
        {
            self.spend(container);
            self.spend(index);
            self.put(dst, item);
            return Ok(at.pc + 1);
        }
        self.get_other_item(at, dst, container, index, update)
    }

    #[inline(never)]
    fn get_other_item(
        &mut self,
        at: Cursor<'_>,
        dst: Place,
        container: Operand,
        index: &Subscript,
        update: Option<Update>,
    ) -> Result<Pc> {
        let container = self.value(at, container)?;
        self.blame(at.span());
        let item = if !container.is_numpy() {
            let index = self.index(at, index)?;
            Moving::of(self.get_item(&container, &index))?
        } else if let Some(selection) = self.selection_by(at, &container, index) {
            drop(container);
            return self.run_selecting(at.pc, dst, selection);
        } else if update.is_some_and(|update| update.may_wait) && !self.has_user_class {
            self.clear(dst);
            return Ok(at.pc + 1);
        } else {
            let indices = self.array_index(at, index)?;
            Moving::of(arrays::get_item(self, &container, &indices))?
        };
        self.put(dst, item);
        Ok(at.pc + 1)
    }

    #[inline(never)]
    pub(super) fn run_set_item(
        &mut self,
        at: Cursor<'_>,
        value: Operand,
        container: Operand,
        index: &Subscript,
    ) -> Result<()> {
        if let &Subscript::One(index) = index
            && let Some((held, key)) = self.peek_both(at, container, index).filter(|_| !self.is_provisional())
            && let Some(item) = self.peek(at, value)
            && set_at_hand(held, key, item)?
        {
            self.spend(value);
            self.spend(container);
            self.spend(index);
            return Ok(());
        }
        self.set_other_item(at, value, container, index)
    }

    #[inline(never)]
    fn set_other_item(&mut self, at: Cursor<'_>, value: Operand, container: Operand, index: &Subscript) -> Result<()> {
        let (value, container) = (self.side(at, value)?, self.value(at, container)?);
        self.blame(at.span());
        if container.is_numpy() {
            let indices = self.array_index(at, index)?;
            return arrays::set_item(self, &container, &indices, value);
        }
        let index = self.index(at, index)?;
        match self.is_provisional() {
            true => self.change_item(&container, &index, value),
            false => self.set_item(&container, &index, value),
        }
    }

    #[inline]
    fn index(&mut self, at: Cursor<'_>, index: &Subscript) -> Result<Value> {
        match index {
            &Subscript::One(only) => self.value(at, only),
            Subscript::Tuple(items) if items.len() <= Tuple::SHORT => Tuple::short(items.len(), |places| {
                items
                    .iter()
                    .zip(places)
                    .try_for_each(|(&item, place)| self.fetch(at, item).map(|value| value.fill(place)))
            }),
            Subscript::Tuple(_) => self.array_index(at, index).map(Value::tuple),
        }
    }

    /// The items of `i, j` in `array[i, j]`, with no tuple made for them.
    #[inline]
    pub(super) fn array_index(&mut self, at: Cursor<'_>, index: &Subscript) -> Result<SmallVec<[Value; 4]>> {
        let mut indices = SmallVec::new();
        for &operand in index.operands() {
            let item = self.value(at, operand)?;
            match (item.plain(), index) {
                (Value::Tuple(items), Subscript::One(_)) => indices.extend(items.iter().cloned()),
                _ => indices.push(item),
            }
        }
        Ok(indices)
    }
}

#[inline(always)]
fn item_at_hand(container: &Value, index: &Value) -> Option<Moving> {
    let among = |items: &[Value], index: i64| Some(Moving::cloned(&items[position_in(index, items.len())?]));
    match (container, index) {
        (Value::List(list), &Value::Int(index)) => among(&list.borrow(), index),
        (Value::Tuple(tuple), &Value::Int(index)) => among(tuple, index),
        (Value::Dict(dict), _) if dict.has_opaque_keys() => None,
        (Value::Dict(dict), &Value::Int(key)) => dict.fetch(&Key::Int(key)),
        (Value::Dict(dict), Value::Str(key)) => dict.get_text(key),
        _ => None,
    }
}

/// Says whether it has made the assignment.
#[inline(always)]
fn set_at_hand(container: &Value, index: &Value, item: &Value) -> Result<bool> {
    match (container, index) {
        (Value::List(list), &Value::Int(index)) => {
            list.will_hold(item);
            let items = &mut *list.borrow_mut();
            Ok(position_in(index, items.len()).map(|position| Moving::cloned(item).put(&mut items[position])).is_some())
        }
        (Value::Dict(dict), _) if dict.has_opaque_keys() => Ok(false),
        (Value::Dict(dict), &Value::Int(key)) => dict.insert(Key::Int(key), key.into(), item.clone()).map(|()| true),
        (Value::Dict(dict), Value::Str(key)) => dict.copy_in(&key.into(), item).map(|()| true),
        _ => Ok(false),
    }
}

#[inline(always)]
fn position_in(index: i64, length: usize) -> Option<usize> {
    let position = if index < 0 { index + length as i64 } else { index };
    Some(position as usize).filter(|&position| position < length)
}
