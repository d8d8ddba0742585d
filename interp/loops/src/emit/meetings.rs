//! The barriers and warp operations of a kernel by hand.
//!
//! A barrier that the whole block is sure to reach is the hardware's. In a kernel with any other, every barrier counts the
//! threads that are at a doubtful one, and those fail unless they are all there. Likewise a thread votes before a barrier
//! if others of its warp might be waiting for it at a shuffle, where both would hang.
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

#[derive(Default)]
pub struct Checks<'n, 'b> {
    /// The barriers that only some threads may reach.
    doubtful: Vec<&'n Meet>,
    /// If there are any, counts the block's threads that have returned early.
    returned: Option<Pointer<'b>>,
    warps_vote: bool,
    has_products: bool,
}

impl Checks<'_, '_> {
    pub fn are_needed(&self) -> bool {
        !self.doubtful.is_empty() || self.warps_vote || self.has_products
    }
}

#[derive(Clone, Copy)]
pub struct GridBarrier<'b> {
    /// How many of them this thread has come to.
    passed: Variable<'b>,
    /// Two words of the status: how many times blocks have arrived, and whether any has ended.
    arrivals: usize,
    /// Two words of the block's: [`ENDED`] and [`ELECTION`].
    words: Pointer<'b>,
}

/// How many of the block's threads have ended.
const ENDED: u32 = 0;
/// A mark that changes at each barrier. The thread that changes it speaks for the block.
const ELECTION: u32 = 1;

impl<'n, 'b> Emitter<'n, 'b> {
    pub(super) fn plan_checks(&self) -> Checks<'n, 'b> {
        let has = |is_wanted: &dyn Fn(&Node) -> bool| holds(&self.nest.body, &is_wanted);
        let [doubtful, in_warps] =
            [Team::Block, Team::Warp].map(|team| doubtful_meetings(self.nest, self.inputs, team));
        let may_hang = in_warps.iter().any(|meet| meet.meeting != Meeting::Active)
            && has(&|node| matches!(node, Node::Meet(meet) if meet.is_barrier()));
        let counts_returns = !doubtful.is_empty() && has(&|node| matches!(node, Node::Leave));
        Checks {
            returned: counts_returns.then(|| self.b.shared(Format::Full(Ty::U32), 1)),
            doubtful,
            warps_vote: may_hang && self.target.has_independent_threads(),
            has_products: has(
                &|node| matches!(node, Node::Meet(meet) if matches!(meet.meeting, Meeting::Product { .. })),
            ),
        }
    }

    pub(super) fn start_checks(&mut self) {
        let (b, returned, grid) = (self.b, self.by_hand.checks.returned, self.by_hand.grid_barrier);
        if returned.is_some() || grid.is_some() {
            b.when(b.special(Special::Thread).eq(0), || {
                returned.into_iter().for_each(|returned| returned.store(0, 0));
                grid.into_iter().for_each(|grid| [ENDED, ELECTION].into_iter().for_each(|at| grid.words.store(at, 0)));
            });

            b.meet(Meeting::Block, &[], Origin::default());
        }
    }

    pub(super) fn leave(&mut self) {
        if let Some(returned) = self.by_hand.checks.returned {
            returned.atomic(Atomic::Add, 0, 1);
            self.b.fence();
        }
        self.stops.into_iter().for_each(|[_, ended]| self.b.leave(ended));
    }

    pub(super) fn meet(&mut self, meet: &Meet) {
        let (b, operands) = (self.b, self.values(&meet.operands));
        self.by_hand.clock.into_iter().for_each(|(meetings, _)| meetings.set(meetings.get() + 1));
        let result = match meet.meeting {
            Meeting::Block | Meeting::Count => self.block_barrier(meet, operands.first().copied()),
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
            (Meeting::Block | Meeting::Count, _) => (Event::BlockBarrier, b.int(Ty::U64, 0)),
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

    /// With a flag, gives the number of threads in which that holds.
    fn block_barrier(&mut self, meet: &Meet, flag: Option<Val<'b>>) -> Val<'b> {
        let (b, Checks { doubtful, returned, warps_vote, .. }) = (self.b, &self.by_hand.checks);
        let excused = match self.by_hand.grid_barrier {
            Some(grid) if meet.meeting == Meeting::Grid => Some((grid.words, ENDED)),
            _ => returned.map(|returned| (returned, 0)),
        };
        let sites = doubtful.len();
        let site = doubtful.iter().position(|other| other.results == meet.results);
        if *warps_vote {
            self.hold(meet, Meeting::Ballot, &[b.int(Ty::U32, u32::MAX), b.bool(true)]);
        }
        let count = |this: &Self, flag: Val<'b>| this.hold(meet, Meeting::Count, &[flag]);
        let here = if sites > 0 { Some(count(self, b.bool(site.is_some()))) } else { None };
        if let Some((site, here)) = site.zip(here) {
            let threads = self.block_threads();
            b.when(here.ne(threads), || {
                let excused = excused.map_or(here.lit(0), |(words, at)| words.atomic(Atomic::Add, at, 0));
                self.miss_if(meet, (here + excused).lt(threads));
            });
            // The threads are all at one barrier if they agree on each bit of its number.
            for bit in 0..sites.next_power_of_two().ilog2() {
                let is_set = site >> bit & 1 == 1;
                self.miss_if(meet, count(self, b.bool(is_set)).ne(here * u32::from(is_set)));
            }
        }
        flag.map(|flag| count(self, flag)).or(here).unwrap_or_else(|| self.hold(meet, Meeting::Block, &[]))
    }

    pub(super) fn start_grid_barriers(&mut self) -> GridBarrier<'b> {
        let (passed, words) = (self.b.variable(self.b.int(Ty::U64, 0)), self.b.shared(Format::Full(Ty::U32), 2));
        GridBarrier { passed, arrivals: self.reports.reserve(2), words }
    }

    fn barrier_of_grid(&mut self, meet: &Meet) -> Val<'b> {
        let (b, Some(GridBarrier { passed, arrivals, words })) = (self.b, self.by_hand.grid_barrier) else {
            unreachable!("the grid's barriers have been found")
        };
        let here = self.block_barrier(meet, Some(b.bool(true)));
        passed.set(passed.get() + 1);
        let is_missed = match self.target.is_host() {
            true => self.hold(meet, Meeting::Grid, &[]).eq(0),
            false => {
                let speaks = b.variable(b.special(Special::Thread).eq(0));
                b.when(here.ne(self.block_threads()), || {
                    let mark = (passed.get().to(Ty::U32) & 1) + 1;
                    speaks.set(words.atomic(Atomic::Exchange, ELECTION, mark).ne(mark));
                });
                let is_missed = self.wait_for_blocks(speaks.get(), passed.get(), arrivals);
                self.hold(meet, Meeting::Count, &[is_missed]).ne(0)
            }
        };
        // A block may have ended because it failed, which is then the error to raise.
        b.when(is_missed, || {
            self.by_hand.clock.into_iter().for_each(|(meetings, _)| meetings.set(u32::MAX));
            self.fail(&meet.fault, &[]);
        });
        here
    }

    /// One thread speaks for each block, and finds out if some block has ended instead of coming.
    fn wait_for_blocks(&mut self, speaks: Val<'b>, passed: Val<'b>, arrivals: usize) -> Val<'b> {
        let (b, status) = (self.b, self.words_at(Parameter::Status, Sharing::Acquire));
        let (goal, is_missed) = (passed * b.special(Special::BlockCount).to(Ty::U64), b.variable(b.bool(false)));
        b.when(speaks, || {
            b.fence();
            status.atomic(Atomic::Add, arrivals, 1);
            b.repeat(|done| {
                // In this order, a block that has ended after passing the barrier is not taken for one that never came.
                let has_ended = status.load(arrivals + 1).ne(0);
                b.leave_if(status.load(arrivals).ge(goal), done);
                b.when(has_ended, || {
                    is_missed.set(true);
                    b.leave(done);
                });
            });
        });
        is_missed.get()
    }

    pub(super) fn end_grid_barriers(&mut self) {
        let (b, Some(GridBarrier { arrivals, words, .. })) = (self.b, self.by_hand.grid_barrier) else { return };
        let (status, threads) = (self.words_at(Parameter::Status, Sharing::Volatile), self.block_threads());
        b.when(b.special(Special::Thread).lt(threads), || {
            let is_last = words.atomic(Atomic::Add, ENDED, 1).eq(threads - 1);
            b.fence();
            b.when(is_last, || status.store(arrivals + 1, 1));
        });
    }
}
