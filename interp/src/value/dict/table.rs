//! A dict's items in their order, with an index by hash once there are more than a few.
//! Invariant: removing an item leaves a hole, so that it takes constant time. The last place is never a hole.

use hashbrown::HashTable;

use crate::{Key, Value};

/// Comparing this many hashes is as quick as a probe, and saves most instances an index.
const SCANNED: usize = 8;

/// A walk over more items than this, to reach a position, closes the holes instead.
const LONGEST_WALK: usize = 32;

pub struct Entry {
    pub hash: i64,
    pub key: Key,
    /// The value that the key was first made from.
    pub original: Value,
    pub value: Value,
}

#[derive(Default)]
pub struct Table {
    entries: Vec<Option<Entry>>,
    /// The place of each item, unless all are scanned.
    index: Option<Box<HashTable<u32>>>,
    len: u32,
    /// The places before this one are holes.
    first: u32,
    /// A position, and its place less `first`: where the last walk among holes ended.
    cursor: (u32, u32),
}

impl Drop for Table {
    /// Most items hold little or nothing, which `empty` finds out far sooner than dropping them would.
    fn drop(&mut self) {
        for entry in self.entries.iter_mut().flatten() {
            entry.original.empty();
            entry.value.empty();
            match &mut entry.key {
                Key::Int(_) => {}
                Key::Str(text) => *text = "".into(),
                other => *other = Key::None,
            }
        }
        // SAFETY: the entries that this leaves out hold nothing.
        unsafe { self.entries.set_len(0) };
    }
}

/// A number is its own hash, and the index wants every bit to count.
#[inline]
fn spread(hash: i64) -> u64 {
    (hash as u64).wrapping_mul(0xf135_7aea_2e62_a9c5).rotate_left(26)
}

fn spread_at(entries: &[Option<Entry>], place: u32) -> u64 {
    entries[place as usize].as_ref().map_or(0, |entry| spread(entry.hash))
}

impl Table {
    #[inline]
    pub fn len(&self) -> usize {
        self.len as usize
    }

    pub fn entries(&self) -> impl Iterator<Item = &Entry> {
        self.entries[self.first as usize..].iter().flatten()
    }

    #[inline]
    pub fn at(&self, place: usize) -> Option<&Entry> {
        self.entries.get(place)?.as_ref()
    }

    #[inline]
    pub fn at_mut(&mut self, place: usize) -> Option<&mut Entry> {
        self.entries.get_mut(place)?.as_mut()
    }

    /// `None` unless these are different places of items.
    #[inline(always)]
    pub fn values_at<const N: usize>(&mut self, places: [usize; N]) -> Option<[&mut Value; N]> {
        let entries =
            self.entries.get_disjoint_mut(places).ok().filter(|all| all.iter().all(|entry| entry.is_some()))?;
        Some(entries.map(|entry| &mut entry.as_mut().expect("none is a hole").value))
    }

    /// The place of the first item with this hash that `is_wanted` accepts.
    #[inline(always)]
    pub fn find(&self, hash: i64, mut is_wanted: impl FnMut(&Entry) -> bool) -> Option<usize> {
        let mut fits = |entry: &Option<Entry>| matches!(entry, Some(entry) if entry.hash == hash && is_wanted(entry));
        if let Some(index) = &self.index {
            return Some(*index.find(spread(hash), |&place| fits(&self.entries[place as usize]))? as usize);
        }
        (0..self.entries.len()).find(|&place| fits(&self.entries[place]))
    }

    /// Makes room for one more, and says whether there was the memory.
    #[inline]
    pub fn reserve(&mut self) -> bool {
        let is_roomy = self.index.as_ref().is_none_or(|index| index.len() < index.capacity());
        (is_roomy && self.entries.len() < self.entries.capacity()) || self.grow()
    }

    fn grow(&mut self) -> bool {
        if self.entries.len() == self.entries.capacity() && self.entries.len() > 2 * self.len() {
            self.close_holes(0);
        }
        let Table { entries, index, .. } = self;
        entries.try_reserve(1).is_ok()
            && index.as_mut().is_none_or(|index| index.try_reserve(1, |&place| spread_at(entries, place)).is_ok())
    }

    /// For a key that is not there. Gives its place.
    #[inline(always)]
    pub fn push(&mut self, entry: Entry) -> usize {
        let (hash, place) = (entry.hash, self.entries.len());
        self.entries.push(Some(entry));
        self.len += 1;
        match &mut self.index {
            Some(index) => {
                _ = index.insert_unique(spread(hash), place as u32, |&place| spread_at(&self.entries, place))
            }
            None if place >= SCANNED => self.reindex(),
            None => {}
        }
        place
    }

    pub fn remove(&mut self, place: usize) -> Option<Entry> {
        let entry = self.entries.get_mut(place)?.take()?;
        if let Some(index) = &mut self.index
            && let Ok(listed) = index.find_entry(spread(entry.hash), |&other| other as usize == place)
        {
            listed.remove();
        }
        (self.len, self.cursor) = (self.len - 1, (0, 0));
        while self.entries.pop_if(|last| last.is_none()).is_some() {}
        let first = (self.first as usize).min(self.entries.len());
        self.first = (first + self.entries[first..].iter().take_while(|entry| entry.is_none()).count()) as u32;
        // So that going through the items takes a time in proportion to their number.
        if self.entries.len() - self.first as usize > 4 * self.len() + SCANNED {
            self.close_holes(0);
        }
        Some(entry)
    }

    pub fn pop(&mut self) -> Option<Entry> {
        self.remove(self.entries.len().checked_sub(1)?)
    }

    /// For a key that is not there. It takes the last of the holes at the start.
    pub fn push_front(&mut self, entry: Entry) {
        if self.len == 0 {
            self.push(entry);
            return;
        }
        if self.first == 0 {
            self.close_holes(self.len() / 2 + 1);
        }
        (self.first, self.len, self.cursor) = (self.first - 1, self.len + 1, (0, 0));
        let hash = entry.hash;
        self.entries[self.first as usize] = Some(entry);
        if let Some(index) = &mut self.index {
            index.insert_unique(spread(hash), self.first, |&place| spread_at(&self.entries, place));
        }
    }

    /// The item at a position in the order of insertion.
    #[inline]
    pub fn nth(&mut self, position: usize) -> Option<&Entry> {
        if position >= self.len() {
            return None;
        }
        let has_holes = self.first as usize + self.len() < self.entries.len();
        let distance = if has_holes && position > 0 { self.walk_to(position) } else { position };
        self.at(self.first as usize + distance)
    }

    /// How far the item at a position lies after the first.
    fn walk_to(&mut self, position: usize) -> usize {
        let (known, start) = if position >= self.cursor.0 as usize { self.cursor } else { (0, 0) };
        let steps = position - known as usize;
        if steps > LONGEST_WALK {
            self.close_holes(0);
            return position;
        }
        let rest = self.entries[(self.first + start) as usize..].iter().zip(start..);
        let distance = rest.filter(|(entry, _)| entry.is_some()).nth(steps).map_or(start, |(_, distance)| distance);
        self.cursor = (position as u32, distance);
        distance as usize
    }

    /// Leaves no holes but this many at the start.
    fn close_holes(&mut self, spare: usize) {
        self.entries.retain(Option::is_some);
        self.entries.splice(..0, std::iter::repeat_with(|| None).take(spare));
        (self.first, self.cursor) = (spare as u32, (0, 0));
        self.reindex();
    }

    fn reindex(&mut self) {
        self.index = (self.entries.len() > SCANNED).then(|| {
            let mut index = HashTable::with_capacity(self.len() + self.len() / 2);
            for (entry, place) in self.entries.iter().zip(0..) {
                if let Some(entry) = entry {
                    index.insert_unique(spread(entry.hash), place, |&place| spread_at(&self.entries, place));
                }
            }
            Box::new(index)
        });
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_keeps_the_order_of_a_plain_list() {
        let (mut table, mut expected, mut state) = (Table::default(), Vec::<i64>::new(), 1_u64);
        let mut below = |bound: usize| {
            state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
            (state >> 33) as usize % bound.max(1)
        };
        for turn in 0..60_000 {
            let key = below([6, 40, 300][turn / 2000 % 3]) as i64;
            // Keys share hashes, as those of a class may.
            let entry = Entry { hash: key / 2, key: Key::Int(key), original: Value::None, value: Value::None };
            let found = table.find(entry.hash, |other| other.key == entry.key);
            assert_eq!(found.is_some(), expected.contains(&key));
            match (found, below(8)) {
                (Some(place), _) => {
                    assert!(table.remove(place).is_some() && expected.extract_if(.., |own| *own == key).count() == 1)
                }
                (None, 0) => assert_eq!(table.pop().map(|last| last.key), expected.pop().map(Key::Int)),
                (None, 1) => {
                    table.push_front(entry);
                    expected.insert(0, key);
                }
                (None, _) => {
                    assert!(table.reserve());
                    table.push(entry);
                    expected.push(key);
                }
            }
            let start = below(expected.len());
            for position in start..start + 3 {
                let key = table.nth(position).map(|entry| entry.key.clone());
                assert_eq!(key, expected.get(position).copied().map(Key::Int));
            }
            assert_eq!(table.len(), expected.len());
        }
    }
}
