//! A bounded cache with exact keys, for plans and kernels.

use std::hash::{Hash, Hasher};

use rustc_hash::FxHashMap;

/// Everything that some values hash, kept whole: equal keys mean equal values, with no chance of a collision.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Key(Vec<u64>);

impl Key {
    /// The key of one value.
    pub fn of(value: &impl Hash) -> Key {
        let mut key = Key::default();
        value.hash(&mut key);
        key
    }

    pub fn with_capacity(words: usize) -> Key {
        Key(Vec::with_capacity(words))
    }
}

macro_rules! one_word_each {
    ($($method:ident $int:ty),*) => {$(
        #[inline]
        fn $method(&mut self, value: $int) {
            self.0.push(value as u64);
        }
    )*};
}

impl Hasher for Key {
    one_word_each!(write_u8 u8, write_u32 u32, write_u64 u64, write_usize usize);

    fn write(&mut self, bytes: &[u8]) {
        let (words, rest) = bytes.as_chunks::<8>();
        self.0.extend(words.iter().map(|word| u64::from_le_bytes(*word)));
        self.0.push(rest.iter().fold(1, |word, &byte| word << 8 | u64::from(byte)));
    }

    fn finish(&self) -> u64 {
        std::hash::BuildHasher::hash_one(&rustc_hash::FxBuildHasher, &self.0)
    }
}

/// Holds two generations. When the young one fills, whatever in the old one was not used meanwhile is dropped.
pub struct Cache<V> {
    young: FxHashMap<Key, V>,
    old: FxHashMap<Key, V>,
    /// What the young generation holds, and may hold, counted in words of key.
    weight: usize,
    limit: usize,
}

/// What an entry weighs beyond its key, in words.
const ENTRY_WEIGHT: usize = 256;

impl<V: Clone> Cache<V> {
    /// Holds at most twice `entries` values, and fewer if their keys are long.
    pub fn new(entries: usize) -> Cache<V> {
        Cache { young: FxHashMap::default(), old: FxHashMap::default(), weight: 0, limit: entries * ENTRY_WEIGHT }
    }

    pub fn get(&mut self, key: &Key) -> Option<V> {
        if let Some(value) = self.young.get(key) {
            return Some(value.clone());
        }
        let (key, value) = self.old.remove_entry(key)?;
        self.insert(key, value.clone());
        Some(value)
    }

    pub fn insert(&mut self, key: Key, value: V) {
        if self.weight >= self.limit {
            self.old = std::mem::take(&mut self.young);
            self.weight = 0;
        }
        self.weight += ENTRY_WEIGHT + key.0.len();
        self.young.insert(key, value);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_cache_stays_bounded_and_keeps_what_is_used() {
        let mut cache = Cache::new(8);
        cache.insert(Key::of(&"favourite"), 0);
        for n in 1..1000 {
            cache.insert(Key::of(&n), n);
            assert_eq!(cache.get(&Key::of(&"favourite")), Some(0));
        }
        assert!(cache.young.len() + cache.old.len() <= 16);
        assert_eq!(cache.get(&Key::of(&1)), None);
    }
}
