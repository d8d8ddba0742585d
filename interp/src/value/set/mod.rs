//! Sets and frozen sets.
//! Invariant: no borrow of the table is held while items are compared, since that may run any code.

mod table;

use std::cell::RefCell;
use std::rc::Rc;

use table::{Slot, Table, probes};

use super::{Iter, Object, Value, release};
use crate::{BinaryOp, CompareOp, Interpreter, Result, bail, limits};

#[derive(Default)]
pub struct Set {
    /// Shared with its iterators.
    table: Rc<RefCell<Table>>,
    pub is_frozen: bool,
}

/// Where a search for an item has ended.
enum Search {
    Found(usize),
    Free(usize),
}

impl Set {
    pub fn new(is_frozen: bool) -> Set {
        Set { table: Rc::default(), is_frozen }
    }

    pub fn of(interp: &mut Interpreter, items: &Value, is_frozen: bool) -> Result<Set> {
        let set = Set::new(is_frozen);
        set.extend(interp, items).map(|()| set)
    }

    pub fn copy(&self, interp: &mut Interpreter, is_frozen: bool) -> Result<Set> {
        let set = Set::new(is_frozen);
        set.merge(interp, self).map(|()| set)
    }

    pub fn len(&self) -> usize {
        self.table.borrow().len
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    pub fn items(&self) -> Vec<Value> {
        self.table.borrow().entries().map(|(_, item)| item.clone()).collect()
    }

    fn entries(&self) -> Vec<(i64, Value)> {
        self.table.borrow().entries().map(|(hash, item)| (hash, item.clone())).collect()
    }

    fn search(&self, interp: &mut Interpreter, hash: i64, item: &Value) -> Result<Search> {
        let (size, mut removed) = (self.table.borrow().slots.len(), None);
        for at in probes(hash, size) {
            let other = match &self.table.borrow().slots[at] {
                Slot::Empty => return Ok(Search::Free(removed.unwrap_or(at))),
                Slot::Full(own, other) if *own == hash => other.clone(),
                Slot::Full(..) => continue,
                Slot::Removed => {
                    removed = Some(at);
                    continue;
                }
            };
            let state = || (self.table.borrow().slots.len(), self.table.borrow().filled, self.len());
            let (before, is_equal) = (state(), interp.check_interrupt().and_then(|()| interp.equals(&other, item))?);
            let is_in_place = matches!(self.table.borrow().slots.get(at), Some(Slot::Full(..)));
            if state() != before
                || !is_in_place
                || removed.is_some_and(|at| !matches!(self.table.borrow().slots[at], Slot::Removed))
            {
                bail!(RuntimeError, "Set changed while its items were compared");
            }
            if is_equal {
                return Ok(Search::Found(at));
            }
        }
        unreachable!("a table always has an empty slot")
    }

    /// A set is looked for as the frozen set of its items.
    fn search_for(&self, interp: &mut Interpreter, item: &Value) -> Result<Search> {
        let hash =
            item.plain_for("__hash__").downcast::<Set>().map_or_else(|| interp.hash(item), |set| Ok(set.hash()))?;
        self.search(interp, hash, item)
    }

    pub fn has(&self, interp: &mut Interpreter, item: &Value) -> Result<bool> {
        Ok(matches!(self.search_for(interp, item)?, Search::Found(_)))
    }

    fn has_entry(&self, interp: &mut Interpreter, (hash, item): &(i64, Value)) -> Result<bool> {
        Ok(matches!(self.search(interp, *hash, item)?, Search::Found(_)))
    }

    pub fn add(&self, interp: &mut Interpreter, item: Value) -> Result<()> {
        let entry = (interp.hash(&item)?, item);
        self.add_entry(interp, entry)
    }

    fn add_entry(&self, interp: &mut Interpreter, (hash, item): (i64, Value)) -> Result<()> {
        if let Search::Free(at) = self.search(interp, hash, &item)? {
            let mut table = self.table.borrow_mut();
            if table.len >= limits::DICT_ITEMS {
                bail!(MemoryError, "a set holds at most {} items", limits::DICT_ITEMS);
            }
            if table.is_crowded(1) {
                limits::check_room(4 * size_of_val(&table.slots[..]))?;
            }
            table.put(at, hash, item);
        }
        Ok(())
    }

    /// Says whether it was there.
    pub fn discard(&self, interp: &mut Interpreter, item: &Value) -> Result<bool> {
        let Search::Found(at) = self.search_for(interp, item)? else { return Ok(false) };
        let removed = self.table.borrow_mut().take(at);
        Ok(removed.is_some())
    }

    pub fn pop(&self) -> Option<Value> {
        let mut table = self.table.borrow_mut();
        let (size, first) = (table.slots.len(), table.finger);
        let at = (first..first + size).map(|at| at % size).find(|&at| matches!(table.slots[at], Slot::Full(..)))?;
        table.finger = at + 1;
        table.take(at)
    }

    pub fn clear(&self) {
        self.table.take();
    }

    pub fn extend(&self, interp: &mut Interpreter, items: &Value) -> Result<()> {
        match items {
            _ if let Some(other) = items.plain().downcast() => return self.merge(interp, other),
            Value::Dict(dict) => self.table.borrow_mut().expect(dict.len()),
            _ => {}
        }
        let mut items = interp.iterate(items)?;
        while let Some(item) = items.next(interp)? {
            interp.check_interrupt()?;
            self.add(interp, item)?;
        }
        Ok(())
    }

    fn merge(&self, interp: &mut Interpreter, other: &Set) -> Result<()> {
        if other.is_empty() || Rc::ptr_eq(&self.table, &other.table) {
            return Ok(());
        }
        limits::check_room(4 * other.len() * size_of::<Slot>())?;
        let (mut table, source) = (self.table.borrow_mut(), other.table.borrow());
        table.expect(source.len);
        if table.filled > 0 {
            drop((table, source));
            return other.entries().into_iter().try_for_each(|entry| self.add_entry(interp, entry));
        }
        if table.slots.len() == source.slots.len() && source.filled == source.len {
            *table = Table { finger: table.finger, ..source.clone() };
        } else {
            source.entries().for_each(|(hash, item)| table.put_new(hash, item.clone()));
        }
        Ok(())
    }

    /// `self op other`, for `| & - ^` and any iterable.
    pub fn combined(&self, interp: &mut Interpreter, op: BinaryOp, other: &Value) -> Result<Set> {
        let (result, other_set) = (Set::new(self.is_frozen), other.plain().downcast::<Set>());
        let (kept, filter, is_wanted) = match (op, other_set) {
            (BinaryOp::BitAnd, Some(other)) if other.len() > self.len() => (self.entries(), other, true),
            (BinaryOp::BitAnd, Some(other)) => (other.entries(), self, true),
            (BinaryOp::BitAnd, None) => {
                let items = interp.collect(other)?.into_iter();
                (items.map(|item| Ok((interp.hash(&item)?, item))).collect::<Result<_>>()?, self, true)
            }
            (BinaryOp::Sub, Some(other)) if self.len() / 4 <= other.len() => (self.entries(), other, false),
            (BinaryOp::BitXor, _) => {
                result.extend(interp, other)?;
                return result.toggle(interp, self).map(|()| result);
            }
            _ => {
                result.merge(interp, self)?;
                return result.change(interp, op, other).map(|()| result);
            }
        };
        for entry in kept {
            if filter.has_entry(interp, &entry)? == is_wanted {
                result.add_entry(interp, entry)?;
            }
        }
        Ok(result)
    }

    /// `self op= other`, likewise.
    pub fn change(&self, interp: &mut Interpreter, op: BinaryOp, other: &Value) -> Result<()> {
        match op {
            BinaryOp::BitOr => self.extend(interp, other)?,
            BinaryOp::BitAnd => self.table.swap(&self.combined(interp, op, other)?.table),
            BinaryOp::BitXor => match other.plain().downcast() {
                Some(other) => self.toggle(interp, other)?,
                None => Set::of(interp, other, false).and_then(|other| self.toggle(interp, &other))?,
            },
            _ => {
                interp.collect(other)?.iter().try_for_each(|item| self.discard(interp, item).map(drop))?;
                self.table.borrow_mut().tidy();
            }
        }
        Ok(())
    }

    fn toggle(&self, interp: &mut Interpreter, other: &Set) -> Result<()> {
        other.entries().into_iter().try_for_each(|entry| match self.discard(interp, &entry.1)? {
            true => Ok(()),
            false => self.add_entry(interp, entry),
        })
    }

    pub fn is_subset(&self, interp: &mut Interpreter, other: &Set) -> Result<bool> {
        let mut entries = if self.len() <= other.len() { self.entries() } else { return Ok(false) }.into_iter();
        entries.try_fold(true, |so_far, entry| Ok(so_far && other.has_entry(interp, &entry)?))
    }

    /// CPython's, which does not depend on the order.
    pub(crate) fn hash(&self) -> i64 {
        let spread = |hash: u64| (hash ^ 89_869_747 ^ (hash << 16)).wrapping_mul(3_644_798_167);
        let joined = self.table.borrow().entries().fold(0, |all, (hash, _)| all ^ spread(hash as u64));
        let sized = joined ^ (self.len() as u64 + 1).wrapping_mul(1_927_868_237);
        match (sized ^ (sized >> 11) ^ (sized >> 25)).wrapping_mul(69_069).wrapping_add(907_133_923) as i64 {
            -1 => 590_923_713,
            hash => hash,
        }
    }

    /// As `repr` shows it, for a class of this name.
    pub(crate) fn text(&self, interp: &mut Interpreter, class_name: &str) -> Result<String> {
        let listed = interp.repr(&Value::list(self.items()))?;
        Ok(match (&listed[1..listed.len() - 1], class_name) {
            ("", _) => format!("{class_name}()"),
            (items, "set") => format!("{{{items}}}"),
            (items, _) => format!("{class_name}({{{items}}})"),
        })
    }
}

fn is_set_operator(op: BinaryOp) -> bool {
    matches!(op, BinaryOp::BitOr | BinaryOp::BitAnd | BinaryOp::BitXor | BinaryOp::Sub)
}

impl Object for Set {
    fn type_name(&self) -> &str {
        if self.is_frozen { "frozenset" } else { "set" }
    }

    fn references(&self) -> Vec<Value> {
        // An iterator holds the items too, in a way that cannot be seen.
        if Rc::strong_count(&self.table) == 1 && self.table.try_borrow().is_ok() { self.items() } else { Vec::new() }
    }

    fn repr(&self, interp: &mut Interpreter) -> Result<String> {
        self.text(interp, self.type_name())
    }

    fn binary(&self, interp: &mut Interpreter, op: BinaryOp, other: &Value, reflected: bool) -> Result<Option<Value>> {
        let applies = is_set_operator(op) && !reflected && other.downcast::<Set>().is_some();
        applies.then(|| self.combined(interp, op, other).map(Value::object)).transpose()
    }

    fn update(&self, interp: &mut Interpreter, op: BinaryOp, other: &Value) -> Result<bool> {
        let applies = is_set_operator(op) && !self.is_frozen && other.plain().downcast::<Set>().is_some();
        applies.then(|| self.change(interp, op, other)).transpose().map(|_| applies)
    }

    fn compare(&self, interp: &mut Interpreter, op: CompareOp, other: &Value) -> Result<Option<Value>> {
        let Some(other) = other.downcast::<Set>() else { return Ok(None) };
        let (small, large) = if matches!(op, CompareOp::Gt | CompareOp::Ge) { (other, self) } else { (self, other) };
        let test = if op == CompareOp::Ne { CompareOp::Eq } else { op };
        let holds = test.accepts(Some(self.len().cmp(&other.len())))
            && interp.nested("comparing", |interp| small.is_subset(interp, large))?;
        Ok(Some((holds != (op == CompareOp::Ne)).into()))
    }

    fn contains(&self, interp: &mut Interpreter, item: &Value) -> Result<Option<bool>> {
        self.has(interp, item).map(Some)
    }

    fn iterate(&self, _: &mut Interpreter) -> Result<Option<Iter>> {
        let (shared, len, mut position) = (Set { table: self.table.clone(), is_frozen: true }, self.len(), 0);
        Ok(Some(Iter::from_fn(move |_| {
            let table = shared.table.borrow();
            if table.len != len {
                bail!(RuntimeError, "Set changed size during iteration");
            }
            Ok(table.slots.iter().skip(position).find_map(|slot| {
                position += 1;
                if let Slot::Full(_, item) = slot { Some(item.clone()) } else { None }
            }))
        })))
    }

    fn length(&self, _: &mut Interpreter) -> Result<Option<usize>> {
        Ok(Some(self.len()))
    }
}

impl Drop for Set {
    fn drop(&mut self) {
        if let Some(table) = Rc::get_mut(&mut self.table) {
            release(std::mem::take(&mut table.get_mut().slots));
        }
    }
}
