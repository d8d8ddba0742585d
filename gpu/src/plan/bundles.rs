//! Finds the neighbouring steps of a plan that can share a launch, such as the writes to an array's boundary rows.
//!
//! Invariant: steps run side by side only if none of them writes an element that another reads or writes.

use std::cell::{Cell, OnceCell};
use std::ops::Range;

use super::{Plan, Step, Work};
use crate::device::Device;
use crate::schedule::{LastCompiled, Manner, Place, TermKind};

/// Writes in place share launches from the start, which saves compiling too. Other steps often have their kernels
/// already, and get a joint one when the plan has run this often.
const RUNS_OF_A_HOT_PLAN: u32 = 16;
/// A launch is a small share of the time of a step with more points than this.
const MOST_POINTS_SIDE_BY_SIDE: i64 = 1 << 20;
/// One block takes about as long as a launch over this many points.
const MOST_POINTS_IN_TURN: i64 = 2048;
/// A bundle's limits, which keep its compile short and its launch arguments within the 512 that there may be.
const MOST_STEPS: usize = 16;
const MOST_COST: i64 = 800;
const MOST_WORDS: usize = 480;

/// Steps that share a launch.
pub struct Bundled {
    pub steps: Range<usize>,
    pub manner: Manner,
    pub kernel: LastCompiled,
}

#[derive(Default)]
pub struct Bundles {
    runs: Cell<u32>,
    of_writes: OnceCell<Vec<Bundled>>,
    of_all: OnceCell<Vec<Bundled>>,
}

impl Plan {
    /// Counts one more run, and gives the bundles for it in order.
    pub fn bundles_for_a_run(&self) -> &[Bundled] {
        let Bundles { runs, of_writes, of_all } = &self.bundles;
        runs.update(|runs| runs.saturating_add(1));
        match runs.get() > RUNS_OF_A_HOT_PLAN {
            true => of_all.get_or_init(|| find(&self.steps, |_| true)),
            false => of_writes.get_or_init(|| find(&self.steps, |step| step.outputs[0].reason == super::Reason::Write)),
        }
    }
}

fn find(steps: &[Step], is_wanted: fn(&Step) -> bool) -> Vec<Bundled> {
    let (mut bundles, mut start) = (Vec::new(), 0);
    while start < steps.len() {
        let lengths =
            [Manner::InTurn, Manner::SideBySide].map(|manner| (longest(&steps[start..], manner, is_wanted), manner));
        let (length, manner) = if lengths[0].0 > lengths[1].0 { lengths[0] } else { lengths[1] };
        if length > 1 {
            bundles.push(Bundled { steps: start..start + length, manner, kernel: LastCompiled::default() });
        }
        start += length.max(1);
    }
    bundles
}

/// How many of the first steps can be bundled in this manner.
fn longest(steps: &[Step], manner: Manner, is_wanted: fn(&Step) -> bool) -> usize {
    let (mut cost, mut words, mut counters) = (0, 0, 0);
    let joins = |&(number, step): &(usize, &Step)| {
        let is_kernel = matches!(step.work, Work::Kernel) && is_wanted(step);
        let Some(schedule) = step.schedule.as_ref().filter(|schedule| is_kernel && schedule.suits(manner)) else {
            return false;
        };
        cost += step.fused.cost();
        (words, counters) = (words + schedule.bundled_words(), counters + schedule.counters());
        let has_room = cost <= MOST_COST && words <= MOST_WORDS && counters <= Device::COUNTERS;
        has_room
            && match manner {
                Manner::InTurn => step.fused.points() <= MOST_POINTS_IN_TURN,
                Manner::SideBySide => {
                    let clashes_with = |earlier: &Step| clash(&steps[..=number], earlier, step);
                    step.fused.points() <= MOST_POINTS_SIDE_BY_SIDE && !steps[..number].iter().any(clashes_with)
                }
            }
    };
    steps.iter().enumerate().take(MOST_STEPS).take_while(joins).count()
}

/// Whether one of two steps of a bundle may write an element that the other reads or writes.
fn clash(bundle: &[Step], a: &Step, b: &Step) -> bool {
    // An output that takes over a buffer is known by the first slot that had it.
    let buffer = |place: &Place| {
        let outputs = bundle.iter().rev().flat_map(|step| &step.outputs);
        outputs.fold(place.item, |slot, output| if slot == Some(output.slot) { output.donor.or(slot) } else { slot })
    };
    let disturbs = |writer: &Step, other: &Step| {
        let mut written = writer.fused.sinks.iter().map(|sink| &writer.fused.places[sink.place]);
        written.any(|written| {
            let is_gathered = |number: usize| {
                other.fused.terms.iter().any(|term| matches!(term.kind, TermKind::Gather(place, _) if place == number))
            };
            let overlaps = |place: &Place| {
                place.access.may_overlap(&other.fused.ranges(&place.region), &written.access, &writer.fused.ranges(&[]))
            };
            let mut places =
                other.fused.places.iter().enumerate().filter(|(_, place)| buffer(place) == buffer(written));
            places.any(|(number, place)| is_gathered(number) || overlaps(place))
        })
    };
    disturbs(a, b) || disturbs(b, a)
}
