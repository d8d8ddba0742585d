//! Tuples, lists, ranges and slices.
//! Invariant: no borrow of a list is held while a program's code runs.

use std::cell::RefCell;
use std::mem::take;
use std::ops::Deref;
use std::rc::Rc;

use smallvec::SmallVec;

use super::{Moving, Tracked, Untracked, Value, holds_values, release};
use crate::{Result, limits};

pub struct Tuple {
    items: SmallVec<[Value; Tuple::SHORT]>,
    pub names: Option<Box<TupleNames>>,
}

pub struct TupleNames {
    pub type_name: Rc<str>,
    pub fields: Vec<Rc<str>>,
}

impl Tuple {
    /// This many items fit in the tuple's own allocation.
    pub(crate) const SHORT: usize = 3;

    #[inline]
    pub(super) fn new(items: impl IntoIterator<Item = Value>, names: Option<Box<TupleNames>>) -> Tuple {
        Tuple { items: items.into_iter().collect(), names }
    }

    /// Up to `SHORT` items, which `fill` puts straight into their places.
    #[inline(always)]
    pub(crate) fn short(length: usize, fill: impl FnOnce(&mut [Value]) -> Result<()>) -> Result<Value> {
        let items = SmallVec::from_buf_and_len([Value::None, Value::None, Value::None], length);
        let mut tuple = Rc::new(Tuple { items, names: None });
        Rc::get_mut(&mut tuple).map_or(Ok(()), |tuple| fill(&mut tuple.items))?;
        Ok(Value::Tuple(tuple))
    }

    /// Leaves `None` in place of each item.
    #[inline]
    pub(crate) fn taking(items: &mut [Value]) -> Result<Value> {
        if items.len() > Tuple::SHORT {
            return Ok(Tuple::from_vec(items.iter_mut().map(take).collect()));
        }
        Tuple::short(items.len(), |places| {
            items.iter_mut().zip(places).for_each(|(item, place)| Moving::taken(item).put(place));
            Ok(())
        })
    }

    /// Takes over the vector's memory, where `Value::tuple` would copy it.
    pub fn from_vec(items: Vec<Value>) -> Value {
        Value::Tuple(Rc::new(Tuple { items: SmallVec::from_vec(items), names: None }))
    }
}

impl Deref for Tuple {
    type Target = [Value];

    #[inline]
    fn deref(&self) -> &[Value] {
        &self.items
    }
}

impl Drop for Tuple {
    fn drop(&mut self) {
        if self.items.iter().any(holds_values) {
            release(take(&mut self.items));
        } else if !self.items.spilled() {
            self.items.iter_mut().for_each(Value::empty);
            // SAFETY: the items that this leaves out hold nothing.
            unsafe { self.items.set_len(0) };
        }
    }
}

pub struct List(RefCell<Vec<Value>>, Untracked);

impl List {
    pub(super) fn shared(items: Vec<Value>) -> Rc<List> {
        let list = Rc::new(List(RefCell::new(items), Untracked::default()));
        list.1.set(Tracked::List(Rc::downgrade(&list)));
        list
    }

    /// Must come before an item is stored through `borrow_mut`, or a cycle that it closes is never freed.
    #[inline]
    pub fn will_hold(&self, item: &Value) {
        self.1.note(item);
    }

    #[inline]
    pub fn get(&self, index: usize) -> Option<Value> {
        self.0.borrow().get(index).cloned()
    }

    pub fn extend(&self, more: Vec<Value>) -> Result<()> {
        more.iter().for_each(|item| self.will_hold(item));
        let mut items = self.0.borrow_mut();
        limits::reserve_items(&mut items, more.len())?;
        items.extend(more);
        Ok(())
    }

    #[inline]
    pub fn push(&self, item: Value) -> Result<()> {
        self.will_hold(&item);
        let mut items = self.0.borrow_mut();
        limits::reserve_items(&mut items, 1)?;
        Moving::new(item).push_onto(&mut items);
        Ok(())
    }
}

impl Deref for List {
    type Target = RefCell<Vec<Value>>;

    #[inline]
    fn deref(&self) -> &Self::Target {
        &self.0
    }
}

impl Drop for List {
    fn drop(&mut self) {
        release(self.0.take());
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Range {
    pub start: i64,
    pub stop: i64,
    /// Never zero.
    pub step: i64,
    /// Made by `prange`: a loop's iterations should run at once if they are independent.
    pub parallel: bool,
    /// Whether such a loop makes sure that they are.
    pub checked: bool,
}

impl Range {
    pub fn new(start: i64, stop: i64, step: i64) -> Range {
        Range { start, stop, step, parallel: false, checked: true }
    }

    pub fn len(&self) -> u64 {
        let is_empty = if self.step > 0 { self.start >= self.stop } else { self.start <= self.stop };
        if self.step == 1 && !is_empty {
            return self.start.abs_diff(self.stop);
        }
        if is_empty { 0 } else { self.start.abs_diff(self.stop).div_ceil(self.step.unsigned_abs()) }
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The item at a position less than `len`.
    #[inline]
    pub fn at(&self, position: u64) -> i64 {
        self.start.wrapping_add(self.step.wrapping_mul(position as i64))
    }

    /// The same items from last to first, unless its bounds would not fit.
    pub fn reversed(&self) -> Option<Range> {
        let stop = self.start.checked_sub(self.step.signum())?;
        let start = self.len().checked_sub(1).map_or(stop, |last| self.at(last));
        Some(Range::new(start, stop, self.step.checked_neg()?))
    }

    pub fn iter(self) -> impl DoubleEndedIterator<Item = i64> {
        (0..self.len()).map(move |position| self.at(position))
    }
}

/// `Interpreter::slice_range` turns one into positions.
pub struct Slice {
    pub start: Value,
    pub stop: Value,
    pub step: Value,
}

impl Drop for Slice {
    fn drop(&mut self) {
        if [&self.start, &self.stop, &self.step].iter().any(|part| !matches!(part, Value::None | Value::Int(_))) {
            release([take(&mut self.start), take(&mut self.stop), take(&mut self.step)]);
        }
    }
}
