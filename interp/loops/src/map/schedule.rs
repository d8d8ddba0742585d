//! How a hot loop's work is laid on threads and lanes.
//!
//! A *team* of threads runs the whole nest in step, each with the same scalars. At a shared loop it splits into smaller
//! teams, its members, which take the iterations in turn.

use std::collections::{BTreeMap, BTreeSet};

use crate::formula::CounterId;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Team {
    #[default]
    Thread,
    Warp,
    Block,
    Grid,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Schedule {
    pub team: Team,
    /// In a block, on a GPU.
    pub threads: u32,
    pub shares: BTreeMap<CounterId, Share>,
    pub barriers: BTreeSet<Barrier>,
    /// The loops that the CPU takes several iterations of at once, and how many.
    pub lanes: BTreeMap<CounterId, u8>,
    /// Whether the blocks of a grid wait for each other. If not, they share the outermost loop.
    pub is_resident: bool,
    /// Whether a check that fails after a write gives up the whole run, for the host to put the arrays back. Otherwise
    /// the kernel logs such writes, and takes back one statement.
    pub may_abort: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Share {
    pub members: Team,
    /// The member that takes the first iteration.
    pub first: u32,
    /// How many loops, from this one inwards, are counted through as one.
    pub depth: usize,
    /// Whether that count needs 64 bits.
    pub is_long: bool,
    /// Whether it may last long enough to look for Ctrl-C.
    pub polls: bool,
}

/// A team waits before this.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Barrier {
    Access(u32),
    Loop(CounterId),
}

/// A schedule for some sizes.
#[derive(Clone)]
pub struct Mapping {
    pub schedule: Schedule,
    pub blocks: u64,
    /// A guess at its time.
    pub nanoseconds: f64,
}

impl Team {
    /// Its threads, in a grid of this many blocks.
    pub fn size(self, threads: u32, blocks: u64) -> u64 {
        match self {
            Team::Thread => 1,
            Team::Warp => crate::program::WARP,
            Team::Block => threads.into(),
            Team::Grid => u64::from(threads) * blocks,
        }
    }
}
