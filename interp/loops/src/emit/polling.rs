//! Looks for Ctrl-C every so many iterations.
//!
//! Invariant: only a loop that provably ends soon, and holds no other, goes without. It is charged to the one around it.

use frit_gpu::kernel::{Builder, Format, Pointer, Sharing, Ty, Val, Variable};

use super::Emitter;
use crate::nest::{Loop, Node, walk};
use crate::program::{ITERATIONS_PER_POLL, Parameter};

pub struct Polling<'b> {
    /// Iterations left until the next poll, and the polls so far.
    fuel: Variable<'b>,
    polls: Variable<'b>,
    /// Iterations of short loops that have not been taken from the fuel yet.
    owed: i64,
    has_polled: bool,
}

impl<'b> Polling<'b> {
    pub fn new(b: &'b Builder) -> Polling<'b> {
        let (fuel, polls) = (b.variable(b.int(Ty::I32, ITERATIONS_PER_POLL)), b.variable(b.int(Ty::U64, 0)));
        Polling { fuel, polls, owed: 0, has_polled: false }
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

impl Emitter<'_, '_> {
    pub(super) fn end_iteration(&mut self, each: &Loop) {
        let mut is_short = each.most_iterations <= ITERATIONS_PER_POLL.into();
        walk(&each.body, &mut |node| is_short &= !matches!(node, Node::Loop(_)));
        if is_short { self.polling.owed += each.most_iterations as i64 } else { self.poll() }
    }

    pub(super) fn poll(&mut self) {
        let (b, Polling { fuel, polls, .. }) = (self.b, &self.polling);
        let (fuel, polls) = (*fuel, *polls);
        let left = fuel.get() - (1 + std::mem::take(&mut self.polling.owed)).min(ITERATIONS_PER_POLL.into());
        self.polling.has_polled = true;
        fuel.set(left);
        b.when(left.lt(0), || {
            fuel.set(ITERATIONS_PER_POLL);
            if self.nest.parallel.is_none() {
                polls.set(polls.get() + 1);
            }
            let flag = Pointer::global(self.parameter(Parameter::Cancel, Ty::U64), Format::U8, Sharing::Volatile);
            let should_stop = flag.load(0).ne(0) | self.is_needless();
            self.stops.into_iter().for_each(|[_, cancelled]| b.leave_if(should_stop, cancelled));
        });
    }
}
