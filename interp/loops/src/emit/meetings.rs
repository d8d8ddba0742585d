//! The barriers and warp operations of a kernel by hand.
//!
//! A barrier that the whole block is sure to reach is the hardware's. Any other counts its threads, and they fail unless
//! all are there. Likewise a thread votes before a barrier if others of its warp might be waiting for it at a shuffle,
//! where both would hang.
//!
//! A barrier of the grid needs every block, but no thread that has ended. Numba's own examples rely on that.

use frit_gpu::Origin;
use frit_gpu::kernel::{Atomic, Format, Meeting, Pointer, Sharing, Space, Special, Ty, Val, Variable};

use super::Emitter;
use crate::depend::doubtful_meetings;
use crate::map::Team;
use crate::nest::{Meet, Node, holds};
use crate::program::Parameter;
use crate::races::Event;

/// The block's words of shared memory. One for each doubtful barrier follows.
mod word {
    /// How many threads have returned early, and how many have ended in any way.
    pub const RETURNED: usize = 0;
    pub const ENDED: usize = 1;
    /// Counts the threads whose flag holds, and those at a barrier of the grid.
    pub const FLAGS: usize = 2;
    pub const AT_GRID: usize = 3;
    /// Whether some block has ended instead of coming to a barrier of the grid.
    pub const IS_MISSED: usize = 4;
    pub const DOUBTFUL: usize = 5;
}

#[derive(Default)]
pub struct Checks<'n, 'b> {
    /// The barriers that only some threads may reach.
    doubtful: Vec<&'n Meet>,
    /// Where the [`word`]s are, if any barrier counts.
    words: Option<Pointer<'b>>,
    warps_vote: bool,
    has_products: bool,
}

impl Checks<'_, '_> {
    pub fn are_needed(&self) -> bool {
        !self.doubtful.is_empty() || self.warps_vote || self.has_products
    }
}

struct HeadCount<'b> {
    count: Val<'b>,
    /// How many threads need not come to this barrier.
    excused: Val<'b>,
    /// Holds in one of those counted, if another barrier has come since the last count in that word.
    is_first: Val<'b>,
}

#[derive(Clone, Copy)]
pub struct GridBarrier<'b> {
    /// How many of them this thread has come to.
    passed: Variable<'b>,
    /// Two words of the status: how many times blocks have arrived, and whether any has ended.
    arrivals: usize,
}

impl<'n, 'b> Emitter<'n, 'b> {
    pub(super) fn plan_checks(&self) -> Checks<'n, 'b> {
        let has = |is_wanted: &dyn Fn(&Node) -> bool| holds(&self.nest.body, &is_wanted);
        let [doubtful, in_warps] =
            [Team::Block, Team::Warp].map(|team| doubtful_meetings(self.nest, self.inputs, team));
        let may_hang = in_warps.iter().any(|meet| meet.meeting != Meeting::Active)
            && has(&|node| matches!(node, Node::Meet(meet) if meet.is_barrier()));
        let counts = !doubtful.is_empty() || has(&|node| matches!(node, Node::Meet(meet) if meet.is_counting()));
        let words = (word::DOUBTFUL + doubtful.len()) as u32;
        Checks {
            words: counts.then(|| self.b.shared(Format::Full(Ty::U32), words)),
            doubtful,
            warps_vote: may_hang && self.target.has_independent_threads(),
            has_products: has(
                &|node| matches!(node, Node::Meet(meet) if matches!(meet.meeting, Meeting::Product { .. })),
            ),
        }
    }

    pub(super) fn start_checks(&mut self) {
        if let (b, Checks { doubtful, words: Some(words), .. }) = (self.b, &self.by_hand.checks) {
            let all = 0..word::DOUBTFUL + doubtful.len();
            b.when(b.special(Special::Thread).eq(0), || all.for_each(|at| words.store(at, 0)));
            b.meet(Meeting::Block, &[], Origin::default());
        }
    }

    pub(super) fn leave(&mut self) {
        if !self.by_hand.checks.doubtful.is_empty() {
            self.block_words().atomic(Atomic::Add, word::RETURNED, 1);
            self.b.fence();
        }
        self.stops.into_iter().for_each(|[_, ended]| self.b.leave(ended));
    }

    pub(super) fn meet(&mut self, meet: &Meet) {
        let (b, operands) = (self.b, self.values(&meet.operands));
        self.by_hand.clock.into_iter().for_each(|(meetings, _)| meetings.set(meetings.get() + 1));
        let result = match meet.meeting {
            Meeting::Block => {
                let checked = self.check_barrier(meet).map(|heads| heads.count);
                let counted = operands.first().map(|&flag| self.count_heads(meet, word::FLAGS, flag).count);
                counted.or(checked).unwrap_or_else(|| self.block_barrier(meet))
            }
            Meeting::Grid => self.barrier_of_grid(meet),
            Meeting::Product { .. } => {
                let all = b.int(Ty::U32, u32::MAX);
                self.check_warp(meet, all);
                self.miss_if(meet, self.hold(meet, Meeting::Ballot, &[all, b.bool(true)]).ne(all));
                self.hold(
                    meet,
                    meet.meeting,
                    &[&operands[..4], &operands[4..6], &operands[6..]].map(|lanes| b.pack(lanes)),
                )
            }
            other => {
                operands.first().into_iter().for_each(|&mask| self.check_warp(meet, mask));
                self.hold(meet, other, &operands)
            }
        };
        (0..).zip(&meet.results).for_each(|(lane, &value)| self.replay.define(value, result.lane(lane)));
        let (event, count) = match (meet.meeting, self.by_hand.grid_barrier) {
            (Meeting::Block, _) => (Event::BlockBarrier, b.int(Ty::U64, 0)),
            (Meeting::Warp, _) => (Event::WarpBarrier, b.int(Ty::U64, 0)),
            (Meeting::Grid, Some(barrier)) => (Event::GridBarrier, barrier.passed.get()),
            _ => return,
        };
        self.watch(event, Space::Global, count, meet.span);
    }

    /// Only the CPU can tell that threads will never arrive. Elsewhere, a place would keep equal texts from sharing a kernel.
    fn hold(&self, meet: &Meet, meeting: Meeting, operands: &[Val<'b>]) -> Val<'b> {
        let origin = if self.target.is_host() && !meet.is_barrier() { meet.span.to_bits() } else { 0 };
        self.b.meet(meeting, operands, Origin(origin))
    }

    fn miss_if(&mut self, meet: &Meet, is_missed: Val<'b>) {
        { self.b }.when(is_missed, || self.fail(&meet.fault, &[]));
    }

    /// Fails if some of a whole warp's threads have gone on to a barrier.
    fn check_warp(&mut self, meet: &Meet, mask: Val<'b>) {
        if let (b, true) = (self.b, self.by_hand.checks.warps_vote) {
            b.when(mask.eq(u32::MAX), || {
                self.miss_if(meet, self.hold(meet, Meeting::Ballot, &[mask, b.bool(false)]).ne(0))
            });
        }
    }

    fn block_threads(&self) -> u32 {
        self.nest.threads.as_ref().map_or(1, |threads| threads.shape.threads())
    }

    fn block_words(&self) -> Pointer<'b> {
        self.by_hand.checks.words.expect("the barriers that count have been found")
    }

    fn block_barrier(&self, meet: &Meet) -> Val<'b> {
        if self.by_hand.checks.warps_vote {
            self.hold(meet, Meeting::Ballot, &[self.b.int(Ty::U32, u32::MAX), self.b.bool(true)]);
        }
        self.hold(meet, Meeting::Block, &[])
    }

    /// A barrier that counts the threads whose flag holds, in a word that it leaves at zero.
    ///
    /// PTX has `barrier.red` for this, but with the assembler of CUDA 13.0 that miscounts in a warp that has diverged.
    fn count_heads(&self, meet: &Meet, at: usize, flag: Val<'b>) -> HeadCount<'b> {
        let (b, words) = (self.b, self.block_words());
        let is_first = b.variable(b.bool(false));
        b.when(flag, || is_first.set(words.atomic(Atomic::Add, at, 1).eq(0)));
        self.block_barrier(meet);
        let excused = if meet.meeting == Meeting::Grid { word::ENDED } else { word::RETURNED };
        let [count, excused] = [at, excused].map(|at| words.load(at));
        self.block_barrier(meet);
        b.when(flag, || _ = words.atomic(Atomic::Add, at, u32::MAX));
        HeadCount { count, excused, is_first: is_first.get() }
    }

    /// Holds a barrier if it is a doubtful one, and fails unless every thread is there or excused.
    fn check_barrier(&mut self, meet: &Meet) -> Option<HeadCount<'b>> {
        let site = self.by_hand.checks.doubtful.iter().position(|other| other.results == meet.results)?;
        let heads = self.count_heads(meet, word::DOUBTFUL + site, self.b.bool(true));
        self.miss_if(meet, (heads.count + heads.excused).lt(self.block_threads()));
        Some(heads)
    }

    pub(super) fn start_grid_barriers(&mut self) -> GridBarrier<'b> {
        GridBarrier { passed: self.b.variable(self.b.int(Ty::U64, 0)), arrivals: self.reports.reserve(2) }
    }

    fn barrier_of_grid(&mut self, meet: &Meet) -> Val<'b> {
        let (b, Some(GridBarrier { passed, arrivals })) = (self.b, self.by_hand.grid_barrier) else {
            unreachable!("the grid's barriers have been found")
        };
        let heads = self.check_barrier(meet).unwrap_or_else(|| self.count_heads(meet, word::AT_GRID, b.bool(true)));
        passed.set(passed.get() + 1);
        let is_missed = match self.target.is_host() {
            true => self.hold(meet, Meeting::Grid, &[]).eq(0),
            false => {
                b.when(heads.is_first, || self.wait_for_blocks(passed.get(), arrivals));
                self.block_barrier(meet);
                self.block_words().load(word::IS_MISSED).ne(0)
            }
        };
        // A block may have ended because it failed, which is then the error to raise.
        b.when(is_missed, || {
            self.by_hand.clock.into_iter().for_each(|(meetings, _)| meetings.set(u32::MAX));
            self.fail(&meet.fault, &[]);
        });
        heads.count
    }

    /// One thread speaks for each block, and finds out if some block has ended instead of coming.
    fn wait_for_blocks(&mut self, passed: Val<'b>, arrivals: usize) {
        let (b, status, words) = (self.b, self.words_at(Parameter::Status, Sharing::Acquire), self.block_words());
        let goal = passed * b.special(Special::BlockCount).to(Ty::U64);
        b.fence();
        status.atomic(Atomic::Add, arrivals, 1);
        b.repeat(|done| {
            // In this order, a block that has ended after passing the barrier is not taken for one that never came.
            let has_ended = status.load(arrivals + 1).ne(0);
            b.leave_if(status.load(arrivals).ge(goal), done);
            b.when(has_ended, || {
                words.store(word::IS_MISSED, 1);
                b.leave(done);
            });
        });
    }

    pub(super) fn end_grid_barriers(&mut self) {
        let (b, Some(GridBarrier { arrivals, .. })) = (self.b, self.by_hand.grid_barrier) else { return };
        let (status, threads) = (self.volatile_status(), self.block_threads());
        b.when(b.special(Special::Thread).lt(threads), || {
            let is_last = self.block_words().atomic(Atomic::Add, word::ENDED, 1).eq(threads - 1);
            b.fence();
            b.when(is_last, || status.store(arrivals + 1, 1));
        });
    }
}
