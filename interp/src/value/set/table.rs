//! The hash table of a set.
//! Invariant: it probes and grows as CPython's does, so a set of numbers gives its items in the same order.

use crate::value::Value;

const FEWEST_SLOTS: usize = 8;
/// How many neighbours are tried after each jump.
const NEIGHBOURS: usize = 9;

#[derive(Clone, Default)]
pub(super) enum Slot {
    #[default]
    Empty,
    Removed,
    Full(i64, Value),
}

#[derive(Clone)]
pub(super) struct Table {
    pub slots: Vec<Slot>,
    pub len: usize,
    /// The slots that are not `Empty`.
    pub filled: usize,
    /// Where `pop` looks first.
    pub finger: usize,
}

impl Default for Table {
    fn default() -> Table {
        Table { slots: vec![Slot::Empty; FEWEST_SLOTS], len: 0, filled: 0, finger: 0 }
    }
}

/// The positions to try for a hash, in a table of this size. They never end.
pub(super) fn probes(hash: i64, size: usize) -> impl Iterator<Item = usize> {
    let mask = size - 1;
    let jumps = std::iter::successors(Some((hash as usize & mask, hash as usize)), move |&(at, rest)| {
        Some((at.wrapping_mul(5).wrapping_add(1).wrapping_add(rest >> 5) & mask, rest >> 5))
    });
    jumps.flat_map(move |(at, _)| at..=at + if at + NEIGHBOURS <= mask { NEIGHBOURS } else { 0 })
}

impl Table {
    pub fn entries(&self) -> impl Iterator<Item = (i64, &Value)> {
        self.slots.iter().filter_map(|slot| if let Slot::Full(hash, item) = slot { Some((*hash, item)) } else { None })
    }

    /// Into a slot that is not `Full`.
    pub fn put(&mut self, at: usize, hash: i64, item: Value) {
        let was_empty = matches!(std::mem::replace(&mut self.slots[at], Slot::Full(hash, item)), Slot::Empty);
        (self.len, self.filled) = (self.len + 1, self.filled + usize::from(was_empty));
        if was_empty && self.is_crowded(0) {
            self.make_room();
        }
    }

    /// For an item that is not there, in a table with room for it and no removals.
    pub fn put_new(&mut self, hash: i64, item: Value) {
        if let Some(at) = probes(hash, self.slots.len()).find(|&at| matches!(self.slots[at], Slot::Empty)) {
            self.slots[at] = Slot::Full(hash, item);
            (self.len, self.filled) = (self.len + 1, self.filled + 1);
        }
    }

    pub fn take(&mut self, at: usize) -> Option<Value> {
        self.len -= 1;
        if let Slot::Full(_, item) = std::mem::replace(&mut self.slots[at], Slot::Removed) { Some(item) } else { None }
    }

    pub fn is_crowded(&self, more: usize) -> bool {
        (self.filled + more) * 5 >= (self.slots.len() - 1) * 3
    }

    pub fn expect(&mut self, more: usize) {
        if self.is_crowded(more) {
            self.resize((self.len + more) * 2);
        }
    }

    /// After many removals.
    pub fn tidy(&mut self) {
        if self.filled - self.len > (self.slots.len() - 1) / 4 {
            self.make_room();
        }
    }

    fn make_room(&mut self) {
        self.resize(self.len * if self.len > 50_000 { 2 } else { 4 });
    }

    fn resize(&mut self, above: usize) {
        let slots = vec![Slot::Empty; (above + 1).next_power_of_two().max(FEWEST_SLOTS)];
        for slot in std::mem::replace(self, Table { slots, len: 0, filled: 0, finger: self.finger }).slots {
            if let Slot::Full(hash, item) = slot {
                self.put_new(hash, item);
            }
        }
    }
}
