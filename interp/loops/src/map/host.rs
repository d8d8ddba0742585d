//! Schedules a hot loop for the CPU: which loops become vectors, and whether threads share the outermost.
//!
//! Times are in nanoseconds on a server's core, and need only be right within a factor of two.

use std::collections::BTreeMap;

use frit_gpu::device::Target;

use super::outline::{Outline, Sizes, Step};
use super::schedule::{Mapping, Schedule, Share, Team};
use crate::depend::Iterations;
use crate::formula::CounterId;
use crate::nest::Role;

const INSTRUCTION: f64 = 0.08;
const NEAR_ACCESS: f64 = 0.2;
const FAR_ACCESS: f64 = 0.8;
/// One addition must wait for the one before.
const TERM: f64 = 0.9;
const LOOP_START: f64 = 2.0;
const WAKING_THREADS: f64 = 30_000.0;

/// Threads take blocks as they come free, which evens out unequal iterations.
const BLOCKS_PER_THREAD: f64 = 16.0;
const MOST_SCRATCH_BYTES: f64 = (256 << 20) as f64;

struct Chooser<'c> {
    sizes: Sizes<'c>,
    /// With none, only the axes of array operations are taken out of order.
    proofs: Option<&'c Iterations<'c>>,
    may_abort: bool,
    lanes: BTreeMap<CounterId, u8>,
}

impl Outline {
    /// With `may_abort`, a failed check need not leave the arrays as the interpreter would have them.
    pub fn on_one_thread(&self, sizes: Sizes<'_>, proofs: Option<&Iterations<'_>>, may_abort: bool) -> Mapping {
        let mut chooser = Chooser { sizes, proofs, may_abort, lanes: BTreeMap::new() };
        let nanoseconds = chooser.time(self);
        Mapping {
            schedule: Schedule { lanes: chooser.lanes, may_abort, ..Schedule::default() },
            blocks: 1,
            nanoseconds,
        }
    }

    /// The same on all threads, if that is quicker.
    pub fn on_host(&self, sizes: Sizes<'_>, proofs: &Iterations<'_>, alone: Mapping, target: Target) -> Mapping {
        let (count, threads) = (sizes.count(self), f64::from(target.processors));
        let blocks = (threads * BLOCKS_PER_THREAD)
            .min(count)
            .min(MOST_SCRATCH_BYTES / sizes.scratch_bytes(self))
            .max(1.0)
            .floor();
        let nanoseconds = alone.nanoseconds / threads.min(blocks) + WAKING_THREADS;
        if nanoseconds >= alone.nanoseconds || self.traits.obstacle.is_some() || proofs.dependence(self.id).is_some() {
            return alone;
        }
        let shares =
            [(self.id, Share { members: Team::Thread, first: 0, depth: 1, is_long: true, polls: true })].into();
        let schedule = Schedule { team: Team::Grid, threads: 1, shares, may_abort: true, ..alone.schedule };
        Mapping { schedule, blocks: blocks as u64, nanoseconds }
    }
}

impl Chooser<'_> {
    fn time(&mut self, each: &Outline) -> f64 {
        let access = |step| if step == Step::Far { FAR_ACCESS } else { NEAR_ACCESS };
        let own = each.instructions * INSTRUCTION
            + each.accesses.iter().map(|reach| access(reach.step(each.id))).sum::<f64>();
        let is_reduction = matches!(each.role, Role::Terms(..));
        let own = if is_reduction && each.inner.is_empty() { own.max(TERM) } else { own };
        let (count, one) = (self.sizes.count(each), own + each.inner.iter().map(|inner| self.time(inner)).sum::<f64>());

        // Several accumulators, or a whole line of the cache, pay for more lanes.
        let is_narrow = each.accesses.iter().all(|reach| reach.bytes <= 4);
        let is_fixed = each.count.as_ref().is_some_and(|count| count.is_invariant);
        let lanes =
            if (is_reduction || is_narrow || !each.inner.is_empty()) && !(is_fixed && count < 8.0) { 8.0 } else { 4.0 };
        let (steps, scalar) = ((count / lanes).floor(), count * one + LOOP_START);
        let wide = steps * self.wide_time(each, each.id, lanes) + (count - steps * lanes) * one + 2.0 * LOOP_START;
        // This schedule may come to serve other sizes, and for an innermost axis it costs little if they stay small.
        let is_wanted =
            wide < scalar || (each.is_axis() && each.inner.is_empty() && count >= if is_fixed { lanes } else { 0.0 });
        if !(is_wanted && self.takes_lanes(each)) {
            return scalar;
        }
        self.lanes.insert(each.id, lanes as u8);
        wide
    }

    fn takes_lanes(&self, each: &Outline) -> bool {
        let traits = &each.traits;
        let is_proved = || {
            traits.obstacle.is_none()
                && !traits.has_exits
                && self.proofs.is_some_and(|proofs| proofs.dependence(each.id).is_none())
        };
        traits.takes_lanes && (self.may_abort || !traits.has_logged_writes) && (each.is_axis() || is_proved())
    }

    /// One iteration of `each`, for so many positions of the loop `across`. A vector holds two.
    fn wide_time(&self, each: &Outline, across: CounterId, lanes: f64) -> f64 {
        let access = |(step, own)| match (step, own) {
            (Step::None, Step::Far) => FAR_ACCESS,
            (Step::None, _) => NEAR_ACCESS,
            (Step::Near, Step::Far) => FAR_ACCESS + NEAR_ACCESS * lanes / 2.0,
            (Step::Near, _) => NEAR_ACCESS * lanes / 2.0,
            (Step::Far, _) => FAR_ACCESS * lanes,
        };
        let accesses = each.accesses.iter().map(|reach| access((reach.step(across), reach.step(each.id))));
        let inner =
            each.inner.iter().map(|inner| self.sizes.count(inner) * self.wide_time(inner, across, lanes) + LOOP_START);
        each.instructions * INSTRUCTION * lanes / 3.0 + accesses.chain(inner).sum::<f64>()
    }
}
