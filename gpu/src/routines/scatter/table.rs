//! A block's bins in shared memory, which its threads update without atomics.
//!
//! Invariant: the threads of a warp merge what they have for one bin, and the warps then take turns. So the order of
//! the merges depends on the positions alone, and even float sums are reproducible.

use crate::element::{Elements, Num, Slot};
use crate::kernel::{Shuffle, Unary, Val};
use crate::routines::block::{Block, WARP};
use crate::routines::fold::Fold;

/// The threads of a GPU's block, and how many updates each brings to a turn.
pub const THREADS: u32 = 256;
pub const ITEMS: u8 = 8;

#[derive(Clone, Copy)]
pub struct Table<'b> {
    block: Block<'b>,
    fold: Fold,
    bins: Elements<'b>,
    capacity: u32,
}

#[derive(Clone, Copy)]
pub struct Entry<'b> {
    /// If not, the other fields may hold anything.
    pub exists: Val<'b>,
    pub bin: Val<'b>,
    pub value: Num<'b>,
}

impl<'b> Table<'b> {
    /// The first `used` bins start as the identity.
    pub fn new(block: Block<'b>, fold: Fold, capacity: u32, used: Val<'b>) -> Table<'b> {
        let bins = block.shared(fold.dtype, capacity);
        block.spread(used, |bin| bins.store(bin, fold.start(block.b)));
        block.b.barrier();
        Table { block, fold, bins, capacity }
    }

    /// For a thread that has the table to itself.
    pub fn update(&self, Entry { exists, bin, value }: Entry<'b>) {
        let Table { block, fold, bins, .. } = *self;
        block.b.when(exists, || bins.store(bin, fold.merge(bins.load(bin), value.cast(fold.dtype))));
    }

    /// Every thread of a GPU's block comes here with as many entries.
    pub fn update_together(&self, entries: &[Entry<'b>]) {
        let (block, b, bits) = (self.block, self.block.b, self.capacity.next_power_of_two().ilog2());
        let peers: Vec<_> = entries.iter().map(|entry| block.alike(entry.bin, bits) & entry.exists.ballot()).collect();
        let merged: Vec<_> = entries.iter().zip(peers).map(|(&entry, peers)| self.merge_peers(entry, peers)).collect();
        b.range(block.warp.lit(0), block.warps(), 1, |turn| {
            b.when(block.warp.eq(turn), || {
                for entry in merged {
                    self.update(entry);
                    b.warp_barrier();
                }
            });
            b.barrier();
        });
    }

    /// Of the threads of a warp that have one bin, only the last keeps an entry: their total. They merge in pairs, so
    /// that a crowd takes five steps at most.
    fn merge_peers(&self, entry: Entry<'b>, peers: Val<'b>) -> Entry<'b> {
        let (Table { block, fold, .. }, b) = (*self, self.block.b);
        let later = (peers >> block.lane >> 1_u32).unary(Unary::CountOnes);
        let total = Slot::new(entry.value.cast(fold.dtype));
        let (earlier, rank) = (b.variable(entry.exists.select(peers & block.lanes_below(), 0)), b.variable(later));
        b.repeat(|done| {
            let (waiting, own) = (earlier.get(), total.get());
            b.leave_if(waiting.ne(0).ballot().eq(0), done);
            let nearest = (waiting | 1).unary(Unary::LeadingZeros) ^ (WARP - 1);
            let other = own.map(|part| part.shuffle(Shuffle::Index, nearest));
            total.set(Num::select(waiting.ne(0), fold.merge(other, own), own));
            earlier.set(waiting & (rank.get() & 1).eq(0).ballot());
            rank.set(rank.get() / 2);
        });
        Entry { exists: entry.exists & later.eq(0), value: total.get(), ..entry }
    }

    pub fn copy_to(&self, output: Elements<'b>, count: Val<'b>) {
        self.block.spread(count, |bin| output.store(bin, self.bins.load(bin)));
    }
}
