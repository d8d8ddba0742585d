//! Keeps freed allocations for reuse, since asking the driver or the system costs far more than a launch.
//!
//! Invariant: the back end runs work in order, so a block is reusable the moment it is freed.

use std::collections::BTreeMap;

use frit_kernel::Result;

use super::backend::{ALIGNMENT, Backend};

/// The cache may always grow to this; beyond it, only to the most that was ever in use.
const CACHE_FLOOR: usize = 64 << 20;
/// On a card, where freeing a block empties the queue, it may also grow to one part in this many of the memory.
const CARD_PARTS: u64 = 128;
/// A request may take a block that is a quarter larger; one up to this size, a block twice as large. So arrays that
/// shrink at each step go on using the same blocks.
const LOOSELY_FITTED: usize = 16 << 20;

#[derive(Default)]
pub struct Pool {
    /// Free blocks by capacity. Empty lists stay, so that a steady loop allocates nothing on the host.
    free: BTreeMap<usize, Vec<u64>>,
    pub cached: usize,
    pub in_use: usize,
    pub peak: usize,
}

/// Rounds up by at most an eighth, or 2 MiB, so that nearby sizes share blocks.
fn capacity_for(bytes: usize) -> usize {
    let step = (bytes.max(1).next_power_of_two() / 16).clamp(ALIGNMENT, 2 << 20);
    bytes.max(1).next_multiple_of(step)
}

impl Pool {
    /// A block's address and capacity, or `None` if there is no room even with the cache emptied.
    pub fn take(&mut self, backend: &dyn Backend, bytes: usize) -> Result<Option<(u64, usize)>> {
        if bytes as u64 > backend.target().memory_bytes {
            return Ok(None);
        }
        let wanted = capacity_for(bytes);
        let slack = if wanted <= LOOSELY_FITTED { wanted } else { wanted / 4 };
        let mut fitting = self.free.range_mut(wanted..=wanted + slack);
        let block = match fitting.find_map(|(&capacity, blocks)| Some((blocks.pop()?, capacity))) {
            Some(block) => {
                self.cached -= block.1;
                Some(block)
            }
            None => self.allocate(backend, wanted)?.map(|address| (address, wanted)),
        };
        if block.is_some() {
            self.in_use += bytes;
            self.peak = self.peak.max(self.in_use);
        }
        Ok(block)
    }

    pub fn put(&mut self, address: u64, capacity: usize, bytes: usize) {
        self.in_use -= bytes;
        self.cached += capacity;
        self.free.entry(capacity).or_default().push(address);
    }

    /// Gives every cached block back.
    pub fn trim(&mut self, backend: &dyn Backend) {
        for (capacity, blocks) in std::mem::take(&mut self.free) {
            // SAFETY: each block came from `allocate(capacity)`, and has just left the only list that held it.
            blocks.into_iter().for_each(|address| unsafe { backend.release(address, capacity) });
        }
        self.cached = 0;
    }

    fn allocate(&mut self, backend: &dyn Backend, capacity: usize) -> Result<Option<u64>> {
        let target = backend.target();
        let share = if target.is_host() { 0 } else { (target.memory_bytes / CARD_PARTS) as usize };
        if self.cached > self.peak.max(CACHE_FLOOR).max(share) {
            self.trim(backend);
        }
        match backend.allocate(capacity)? {
            None if self.cached > 0 => {
                self.trim(backend);
                backend.allocate(capacity)
            }
            address => Ok(address),
        }
    }
}
