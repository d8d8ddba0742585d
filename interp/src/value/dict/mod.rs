//! Dicts.
//! Invariant: removing an item leaves a hole, so that it takes constant time; holes are closed before a position is used.

use std::cell::{Cell, RefCell};
use std::hash::{BuildHasher, Hash, Hasher};
use std::rc::Rc;

use indexmap::map::RawEntryApiV1;
use indexmap::{Equivalent, IndexMap};
use rustc_hash::FxBuildHasher;

use super::key::{Key, mixed};
use super::{Tracked, Untracked, Value, release};
use crate::{Result, bail, error, limits};

/// By `hash_value` alone, so that an instance whose hash is that of a built-in value meets it in a dict.
impl Hash for Key {
    #[inline]
    fn hash<H: Hasher>(&self, state: &mut H) {
        state.write_i64(self.hash_value());
    }
}

/// Finds a `Key::Str` without making one.
struct Name<'a>(&'a str);

impl Hash for Name<'_> {
    #[inline]
    fn hash<H: Hasher>(&self, state: &mut H) {
        state.write_i64(mixed(self.0));
    }
}

impl Equivalent<Key> for Name<'_> {
    #[inline]
    fn equivalent(&self, key: &Key) -> bool {
        matches!(key, Key::Str(text) if **text == *self.0)
    }
}

/// Keeps the order of insertion, and each key's value as first given.
#[derive(Default)]
pub struct Dict {
    map: RefCell<IndexMap<Key, (Value, Value), FxBuildHasher>>,
    holes: Cell<usize>,
    /// How many items at the start are known to be holes.
    leading_holes: Cell<usize>,
    removals: Cell<usize>,
    has_opaque_keys: Cell<bool>,
    untracked: Untracked,
}

impl Dict {
    /// The one way to put a dict where values can refer to it, since the collector of cycles must know of it.
    pub fn shared(self) -> Rc<Dict> {
        let dict = Rc::new(self);
        dict.untracked.set(Tracked::Dict(Rc::downgrade(&dict)));
        dict
    }

    pub fn len(&self) -> usize {
        self.map.borrow().len() - self.holes.get()
    }

    /// What changes when its keys or their order do.
    pub(super) fn version(&self) -> [usize; 2] {
        [self.len(), self.removals.get()]
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    pub fn get(&self, key: &Key) -> Option<Value> {
        self.map.borrow().get(key).map(|(_, value)| value.clone())
    }

    #[inline]
    pub fn get_str(&self, name: &str) -> Option<Value> {
        self.map.borrow().get(&Name(name)).map(|(_, value)| value.clone())
    }

    /// Whether it may have a `Key::Opaque`.
    #[inline]
    pub(crate) fn has_opaque_keys(&self) -> bool {
        self.has_opaque_keys.get()
    }

    /// The keys with the same hash as `key`, each with the value that it was made from.
    pub(crate) fn keys_hashed_like(&self, key: &Key) -> Vec<(Key, Value)> {
        let (map, hash, mut keys) = (self.map.borrow(), key.hash_value(), Vec::new());
        map.raw_entry_v1().from_hash(map.hasher().hash_one(key), |other| {
            keys.extend((other.hash_value() == hash && !matches!(other, Key::Hole(_))).then(|| other.clone()));
            false
        });
        keys.into_iter().filter_map(|key| map.get(&key).map(|(original, _)| (key, original.clone()))).collect()
    }

    /// Visits each key and value, unless the dict is being changed.
    pub(super) fn for_each_reference(&self, visit: impl FnMut(&Value)) {
        let map = self.map.try_borrow();
        map.iter().flat_map(|map| map.values()).flat_map(|(key, value)| [key, value]).for_each(visit);
    }

    /// The key and value at a position in the order of insertion.
    pub fn item(&self, position: usize) -> Option<(Value, Value)> {
        // A cache that drops its oldest key asks for the first after every removal.
        if position == 0 {
            let map = self.map.borrow();
            while let Some((Key::Hole(_), _)) = map.get_index(self.leading_holes.get()) {
                self.leading_holes.update(|count| count + 1);
            }
            return map.get_index(self.leading_holes.get()).map(|(_, item)| item.clone());
        }
        self.close_holes();
        self.map.borrow().get_index(position).map(|(_, item)| item.clone())
    }

    /// One at a time, since there may be no memory for a copy of all.
    pub fn items(&self) -> impl Iterator<Item = (Value, Value)> {
        (0..self.len()).map_while(|position| self.item(position))
    }

    /// `original` is the value that `key` was made from.
    pub fn insert(&self, key: Key, original: Value, value: Value) -> Result<()> {
        [&original, &value].into_iter().for_each(|held| self.untracked.note(held));
        let len = self.len();
        let mut map = self.map.borrow_mut();
        if len >= limits::DICT_ITEMS && !map.contains_key(&key) {
            bail!(MemoryError, "a dict holds at most {} items", limits::DICT_ITEMS);
        }
        // Left to itself, a map that cannot double grows by one item, and so is copied at every insertion.
        let more = if map.len() == map.capacity() { map.len().max(3) } else { 0 };
        map.try_reserve_exact(more).map_err(|_| error!(MemoryError, "no memory for a dict of {len} items"))?;
        self.has_opaque_keys.update(|has| has || key.is_opaque());
        map.entry(key).or_insert((original, Value::None)).1 = value;
        Ok(())
    }

    pub fn insert_str(&self, name: &str, value: Value) {
        self.untracked.note(&value);
        let name: Rc<str> = name.into();
        self.map.borrow_mut().insert(Key::Str(name.clone()), (Value::Str(name), value));
    }

    /// Like `insert_str`, within the limit on a dict's size.
    #[inline]
    pub fn try_insert_str(&self, name: &str, value: Value) -> Result<()> {
        self.untracked.note(&value);
        if let Some((_, held)) = self.map.borrow_mut().get_mut(&Name(name)) {
            *held = value;
            return Ok(());
        }
        let name: Rc<str> = name.into();
        self.insert(Key::Str(name.clone()), Value::Str(name), value)
    }

    pub fn remove_str(&self, name: &str) -> Option<Value> {
        self.remove(&Key::Str(name.into()))
    }

    pub fn remove(&self, key: &Key) -> Option<Value> {
        if self.holes.get() > self.len() {
            self.close_holes();
        }
        let mut map = self.map.borrow_mut();
        let position = map.get_index_of(key)?;
        // The new last item, a hole, takes the place of the one removed.
        map.insert(Key::Hole(position), Default::default());
        self.holes.update(|count| count + 1);
        self.removals.update(|count| count + 1);
        map.swap_remove_index(position).map(|(_, (_, value))| value)
    }

    /// Makes an item the first, in the last of the holes at the start. Says whether there was such an item.
    pub fn move_to_front(&self, key: &Key) -> bool {
        if self.leading_holes.get() == 0 {
            self.close_holes();
            let spare = self.len() / 2 + 1;
            let holes = (0..spare).map(|position| (Key::Hole(position), Default::default()));
            self.map.replace(holes.chain(self.map.take()).collect());
            self.holes.set(spare);
            self.leading_holes.set(spare);
        }
        let (mut map, front) = (self.map.borrow_mut(), self.leading_holes.get() - 1);
        let Some(position) = map.get_index_of(key) else { return false };
        map.swap_indices(position, front);
        map.insert(Key::Hole(position), Default::default());
        map.swap_remove_index(position);
        self.leading_holes.set(front);
        self.removals.update(|count| count + 1);
        true
    }

    pub fn pop_last(&self) -> Option<(Value, Value)> {
        let mut map = self.map.borrow_mut();
        loop {
            let (key, item) = map.pop()?;
            self.leading_holes.update(|count| count.min(map.len()));
            match key {
                Key::Hole(_) => self.holes.update(|count| count - 1),
                _ => {
                    self.removals.update(|count| count + 1);
                    return Some(item);
                }
            }
        }
    }

    pub fn clear(&self) {
        self.holes.set(0);
        self.leading_holes.set(0);
        self.map.take();
    }

    fn close_holes(&self) {
        if self.holes.take() > 0 {
            self.leading_holes.set(0);
            self.map.borrow_mut().retain(|key, _| !matches!(key, Key::Hole(_)));
        }
    }
}

impl Drop for Dict {
    fn drop(&mut self) {
        // Each call of a function with `**kwargs` drops an empty one.
        if !self.map.get_mut().is_empty() {
            release(self.map.take());
        }
    }
}
