//! Looks for Ctrl-C every so many iterations.
//!
//! Invariant: only a loop that provably ends soon, and holds no other, goes without. It is charged to the one around it.

use frit_gpu::Origin;
use frit_gpu::kernel::{Builder, Format, Meeting, Pointer, Sharing, Ty, Val, Variable};

use super::Emitter;
use crate::map::Team;
use crate::nest::{Loop, Node, Role, holds, walk};
use crate::program::{ITERATIONS_PER_POLL, Parameter};

/// An iteration of a whole team takes as long as many of one thread.
const TEAM_ITERATION: i64 = 16;

/// A kernel by hand may have millions of blocks still to start after Ctrl-C, so each looks early.
pub const FIRST_POLL_BY_HAND: i32 = 256;

pub struct Polling<'b> {
    is_on: bool,
    /// Iterations left until the next poll, and the polls so far.
    fuel: Variable<'b>,
    polls: Variable<'b>,
    /// Iterations of short loops that have not been taken from the fuel yet.
    owed: i64,
    has_polled: bool,
}

impl<'b> Polling<'b> {
    pub fn new(b: &'b Builder, is_on: bool) -> Polling<'b> {
        let (fuel, polls) = (b.variable(b.int(Ty::I32, ITERATIONS_PER_POLL)), b.variable(b.int(Ty::U64, 0)));
        Polling { is_on, fuel, polls, owed: 0, has_polled: false }
    }

    pub fn start_by_hand(&self) {
        self.fuel.set(FIRST_POLL_BY_HAND);
    }

    /// A bound on the iterations of the loops emitted so far, if they are all short.
    pub fn most_iterations(&self) -> Option<u64> {
        (!self.has_polled).then_some(self.owed as u64)
    }

    /// How many iterations a hot loop has run.
    pub fn iterations(&self) -> Val<'b> {
        let fuel = self.fuel.get();
        self.polls.get() * ITERATIONS_PER_POLL + (fuel.lit(ITERATIONS_PER_POLL) - fuel).to(Ty::U64)
    }
}

/// A bound on the iterations of a loop and of those inside it.
pub fn most_work(each: &Loop) -> i128 {
    let inner = each.inner_loops().into_iter().map(most_work).fold(0, i128::saturating_add);
    each.most_iterations.saturating_mul(inner.max(1))
}

impl<'b> Emitter<'_, 'b> {
    pub(super) fn end_iteration(&mut self, each: &Loop) {
        if !self.polling.is_on || self.is_charged_whole(each) {
            return;
        }
        if self.nest.threads.is_some() {
            return self.end_threads_iteration(each);
        }
        let mut is_short = self.team() == Team::Thread && each.most_iterations <= ITERATIONS_PER_POLL.into();
        walk(&each.body, &mut |node| is_short &= !matches!(node, Node::Loop(_)));
        if is_short { self.polling.owed += each.most_iterations as i64 } else { self.poll() }
    }

    /// In a kernel by hand a whole nest of loops may be short, so that the assembler can unroll it.
    fn end_threads_iteration(&mut self, each: &Loop) {
        // It may be spinning on a lock that another thread of its block holds.
        if each.counter.is_none() && holds(&each.body, &|node| matches!(node, Node::Atomic(..))) {
            self.b.meet(Meeting::Pause, &[], Origin::default());
        }
        match most_work(each) {
            work if work <= ITERATIONS_PER_POLL.into() => self.polling.owed += work as i64,
            _ => self.poll(),
        }
    }

    /// A hot loop's array operations are never cut short.
    pub(super) fn is_charged_whole(&self, each: &Loop) -> bool {
        self.nest.parallel.is_none() && matches!(each.role, Role::Elements | Role::Terms(..))
    }

    /// Takes so many iterations from the fuel, for the next poll to see.
    pub(super) fn charge(&self, iterations: Val<'b>) {
        if self.polling.is_on {
            let (fuel, most) = (self.polling.fuel, iterations.min(ITERATIONS_PER_POLL).to(Ty::I32));
            fuel.set((fuel.get() - most * self.iteration_weight()).max(-1));
        }
    }

    fn iteration_weight(&self) -> i64 {
        if self.team() == Team::Thread { 1 } else { TEAM_ITERATION }
    }

    pub(super) fn is_cancelled(&mut self) -> Val<'b> {
        Pointer::global(self.parameter(Parameter::Cancel, Ty::U64), Format::U8, Sharing::Volatile).load(0).ne(0)
    }

    pub(super) fn poll(&mut self) {
        let (b, Polling { fuel, polls, .. }) = (self.b, &self.polling);
        let (fuel, polls) = (*fuel, *polls);
        let left = fuel.get()
            - (self.iteration_weight() + std::mem::take(&mut self.polling.owed)).min(ITERATIONS_PER_POLL.into());
        self.polling.has_polled = true;
        fuel.set(left);
        b.when(left.lt(0), || {
            fuel.set(ITERATIONS_PER_POLL);
            if self.nest.parallel.is_none() {
                polls.set(polls.get() + 1);
            }
            let is_needless = if self.nest.threads.is_some() { self.gives_up() } else { self.is_needless() };
            let should_stop = self.is_cancelled() | is_needless;
            let should_stop = self.agreed(should_stop);
            self.stops.into_iter().for_each(|[_, cancelled]| b.leave_if(should_stop, cancelled));
        });
    }
}
