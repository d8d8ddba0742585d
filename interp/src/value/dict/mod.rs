//! Dicts.
//! Invariant: no borrow of the table is held while a program's code runs.

mod table;

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use table::{Entry, Table};

use super::key::Key;
use super::{Moving, Text, Tracked, Untracked, Value, holds_values, release};
use crate::{Result, bail, limits};

/// Keeps the order of insertion, and each key's value as first given.
#[derive(Default)]
pub struct Dict {
    table: RefCell<Table>,
    removals: Cell<u32>,
    has_opaque_keys: Cell<bool>,
    untracked: Untracked,
}

/// A string that is looked up again and again, with its hash.
#[derive(Clone)]
pub struct Name {
    text: Text,
    hash: i64,
    /// Where it was last found. The instances of a class mostly have each attribute in the same place.
    place: Cell<usize>,
}

impl Name {
    #[inline]
    pub fn new(text: &str) -> Name {
        Name { text: text.into(), hash: Text::hash_of(text), place: Cell::new(0) }
    }

    #[inline(always)]
    fn is_key_of(&self, entry: &Entry) -> bool {
        matches!(&entry.key, Key::Str(text) if *text == self.text)
    }

    #[inline(always)]
    fn place_in(&self, table: &Table) -> Option<usize> {
        match table.at(self.place.get()) {
            Some(entry) if entry.hash == self.hash && self.is_key_of(entry) => Some(self.place.get()),
            _ => self.search(table),
        }
    }

    #[inline(never)]
    fn search(&self, table: &Table) -> Option<usize> {
        table.find(self.hash, |entry| self.is_key_of(entry)).inspect(|&place| self.place.set(place))
    }
}

impl From<&Text> for Name {
    #[inline(always)]
    fn from(text: &Text) -> Name {
        Name { text: text.clone(), hash: text.hash_value(), place: Cell::new(0) }
    }
}

impl Dict {
    /// The one way to put a dict where values can refer to it, since the collector of cycles must know of it.
    #[inline]
    pub fn shared(self) -> Rc<Dict> {
        let dict = Rc::new(self);
        dict.untracked.set(Tracked::Dict(Rc::downgrade(&dict)));
        dict
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.table.borrow().len()
    }

    /// What changes when its keys or their order do.
    #[inline]
    pub(super) fn version(&self) -> [usize; 2] {
        [self.len(), self.removals.get() as usize]
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    #[inline(always)]
    fn value_where(&self, hash: i64, is_wanted: impl FnMut(&Entry) -> bool) -> Option<Moving> {
        let table = self.table.borrow();
        Some(Moving::cloned(&table.at(table.find(hash, is_wanted)?)?.value))
    }

    #[inline]
    pub fn get(&self, key: &Key) -> Option<Value> {
        self.fetch(key).map(Moving::into_value)
    }

    #[inline(always)]
    pub(crate) fn fetch(&self, key: &Key) -> Option<Moving> {
        self.value_where(key.hash_value(), |entry| entry.key.matches(key))
    }

    #[inline]
    pub fn get_str(&self, name: &str) -> Option<Value> {
        self.get_hashed(Text::hash_of(name), name)
    }

    /// For looking one string up in several dicts.
    #[inline]
    pub(crate) fn hash_of(name: &str) -> i64 {
        Text::hash_of(name)
    }

    #[inline]
    pub(crate) fn get_hashed(&self, hash: i64, name: &str) -> Option<Value> {
        self.value_where(hash, |entry| matches!(&entry.key, Key::Str(text) if **text == *name)).map(Moving::into_value)
    }

    #[inline(always)]
    pub(crate) fn get_named(&self, name: &Name) -> Option<Moving> {
        let table = self.table.borrow();
        Some(Moving::cloned(&table.at(name.place_in(&table)?)?.value))
    }

    /// Lets `work` read and change the values under these names, if it has them all. It must store no container there.
    #[inline(always)]
    pub fn with_values<const N: usize, T>(
        &self,
        names: &[Name; N],
        work: impl FnOnce([&mut Value; N]) -> T,
    ) -> Option<T> {
        let (table, mut places) = (&mut *self.table.borrow_mut(), [0; N]);
        for (place, name) in places.iter_mut().zip(names) {
            *place = name.place_in(table)?;
        }
        Some(work(table.values_at(places)?))
    }

    #[inline(always)]
    pub(crate) fn get_text(&self, key: &Text) -> Option<Moving> {
        self.value_where(key.hash_value(), |entry| matches!(&entry.key, Key::Str(text) if text == key))
    }

    /// Whether it may have a `Key::Opaque`.
    #[inline]
    pub(crate) fn has_opaque_keys(&self) -> bool {
        self.has_opaque_keys.get()
    }

    /// The keys with the same hash as `key`, each with the value that it was made from.
    pub(crate) fn keys_hashed_like(&self, key: &Key) -> Vec<(Key, Value)> {
        let mut keys = Vec::new();
        self.table.borrow().find(key.hash_value(), |entry| {
            keys.push((entry.key.clone(), entry.original.clone()));
            false
        });
        keys
    }

    /// Visits each key and value, unless the dict is being changed.
    pub(super) fn for_each_reference(&self, visit: impl FnMut(&Value)) {
        let table = self.table.try_borrow();
        table
            .iter()
            .flat_map(|table| table.entries())
            .flat_map(|entry| [&entry.original, &entry.value])
            .for_each(visit);
    }

    /// The key and value at a position in the order of insertion.
    #[inline]
    pub fn item(&self, position: usize) -> Option<(Value, Value)> {
        self.table.borrow_mut().nth(position).map(|entry| (entry.original.clone(), entry.value.clone()))
    }

    /// The same, into two places. Says whether there is such an item.
    #[inline]
    pub(super) fn item_into(&self, position: usize, [key, value]: &mut [Value; 2]) -> bool {
        let table = &mut *self.table.borrow_mut();
        let Some(entry) = table.nth(position) else { return false };
        Moving::cloned(&entry.original).put(key);
        Moving::cloned(&entry.value).put(value);
        true
    }

    /// One at a time, since there may be no memory for a copy of all.
    pub fn items(&self) -> impl Iterator<Item = (Value, Value)> {
        (0..self.len()).map_while(|position| self.item(position))
    }

    /// `original` is the value that `key` was made from.
    #[inline]
    pub fn insert(&self, key: Key, original: Value, value: Value) -> Result<()> {
        self.untracked.note(&original);
        let hash = key.hash_value();
        match self.replace(hash, |entry| entry.key.matches(&key), value) {
            Some(value) => {
                self.has_opaque_keys.update(|has| has || key.is_opaque());
                add(&mut self.table.borrow_mut(), Entry { hash, key, original, value }).map(drop)
            }
            None => Ok(()),
        }
    }

    /// For a dict that the program cannot have filled.
    pub fn insert_str(&self, name: &str, value: Value) {
        let name = Name::new(name);
        if let Some(value) = self.replace(name.hash, |entry| name.is_key_of(entry), value) {
            self.table.borrow_mut().push(name.entry(value));
        }
    }

    /// Like `insert_str`, within the limit on a dict's size.
    pub fn try_insert_str(&self, name: &str, value: Value) -> Result<()> {
        self.copy_in(&Name::new(name), &value)
    }

    /// The same for a value that stays where it is.
    #[inline(always)]
    pub(crate) fn copy_in(&self, name: &Name, value: &Value) -> Result<()> {
        self.untracked.note(value);
        let table = &mut *self.table.borrow_mut();
        let Some(entry) = name.place_in(table).and_then(|place| table.at_mut(place)) else {
            return name.add_to(table, value);
        };
        Moving::cloned(value).put(&mut entry.value);
        Ok(())
    }

    /// Gives the value back if there is no such key.
    #[inline(always)]
    fn replace(&self, hash: i64, is_wanted: impl FnMut(&Entry) -> bool, value: Value) -> Option<Value> {
        self.untracked.note(&value);
        let table = &mut *self.table.borrow_mut();
        let Some(entry) = table.find(hash, is_wanted).and_then(|place| table.at_mut(place)) else { return Some(value) };
        Moving::new(value).put(&mut entry.value);
        None
    }

    pub fn remove_str(&self, name: &str) -> Option<Value> {
        self.remove(&Key::Str(name.into()))
    }

    pub fn remove(&self, key: &Key) -> Option<Value> {
        self.take(key).map(|entry| entry.value)
    }

    fn take(&self, key: &Key) -> Option<Entry> {
        let table = &mut *self.table.borrow_mut();
        let place = table.find(key.hash_value(), |entry| entry.key.matches(key))?;
        self.removals.update(|count| count.wrapping_add(1));
        table.remove(place)
    }

    /// Makes an item the first. Says whether there was such an item.
    pub fn move_to_front(&self, key: &Key) -> bool {
        self.take(key).map(|entry| self.table.borrow_mut().push_front(entry)).is_some()
    }

    pub fn remove_first(&self) {
        let first = self.table.borrow_mut().nth(0).map(|entry| entry.key.clone());
        first.and_then(|key| self.take(&key));
    }

    pub fn pop_last(&self) -> Option<(Value, Value)> {
        let entry = self.table.borrow_mut().pop()?;
        self.removals.update(|count| count.wrapping_add(1));
        Some((entry.original, entry.value))
    }

    pub fn clear(&self) {
        self.table.take();
    }
}

impl Name {
    #[inline(never)]
    fn add_to(&self, table: &mut Table, value: &Value) -> Result<()> {
        add(table, self.entry(value.clone())).map(drop)
    }

    #[inline(always)]
    fn entry(&self, value: Value) -> Entry {
        Entry { hash: self.hash, key: Key::Str(self.text.clone()), original: Value::Str(self.text.clone()), value }
    }
}

/// For a key that is not there. Gives its place.
#[inline(always)]
fn add(table: &mut Table, entry: Entry) -> Result<usize> {
    if table.len() >= limits::DICT_ITEMS || !table.reserve() { no_room(table.len()) } else { Ok(table.push(entry)) }
}

#[cold]
fn no_room(len: usize) -> Result<usize> {
    if len >= limits::DICT_ITEMS {
        bail!(MemoryError, "a dict holds at most {} items", limits::DICT_ITEMS);
    }
    bail!(MemoryError, "no memory for a dict of {len} items")
}

impl Drop for Dict {
    fn drop(&mut self) {
        let table = self.table.get_mut();
        if table.entries().any(|entry| holds_values(&entry.original) || holds_values(&entry.value)) {
            release(std::mem::take(table));
        }
    }
}
