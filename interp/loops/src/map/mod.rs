//! Decides how the iterations of a nest are shared among threads, for the inputs' present values. A parallel loop gets
//! a grid, here. A hot loop gets a schedule, by the guesses at its time in `host`, `teams` and `lazy`.
//!
//! Invariant: a plan depends only on counts and sizes, so a program runs the same way each time. A grid does not
//! depend on the device either, since a random draw depends on the iteration's place in it.

mod grid;
mod host;
mod lazy;
mod memory;
mod outline;
mod schedule;
mod teams;
mod traits;

use frit_gpu::device::Target;
pub use grid::axes;
pub use memory::{filled, filled_in_order};
pub use outline::{Outline, Sizes};
pub use schedule::{Barrier, Mapping, Schedule, Share, Team};
pub use traits::assigned;

use crate::depend::{Analysis, Claim, Safeguards, Trust};
use crate::inputs::Bound;
use crate::nest::{Counter, Nest, Node};

/// What stamping a shadow word costs a CPU, in instructions: one atomic exchange, and often a miss in the cache.
const STAMP_INSTRUCTIONS: f64 = 40.0;

/// Bytes of shadow or of backup that a CPU fills in the time of one instruction.
const BYTES_PER_INSTRUCTION: f64 = 2.0;

/// How many iterations an inner loop is taken to have, at most, when its work is weighed.
const TYPICAL_ITERATIONS: i128 = 16;

/// The same where too low a guess would let a card's watchdog end the launch.
const MANY_ITERATIONS: i128 = 4096;

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Plan {
    /// How many of the nest's `axes` make up the grid.
    pub rank: usize,
    pub safeguards: Safeguards,
    /// Whether one thread runs every iteration, in order, which needs no safeguards.
    pub is_in_order: bool,
    /// Whether an iteration's number needs 64 bits, with the bits that a shadow word adds to it.
    pub is_long: bool,
    /// Whether the checks only ask if an element is touched by two iterations, which takes a bit and not a word.
    pub is_screened: bool,
    /// All that a hot loop has.
    pub schedule: Schedule,
}

impl Plan {
    pub fn in_order(&self) -> Plan {
        Plan { safeguards: Safeguards::default(), is_in_order: true, ..self.clone() }
    }

    /// The plan with the cheaper checks, unless some of its accesses are meant to share elements.
    pub fn screened(&self) -> Option<Plan> {
        let may_be_alone = self.safeguards.claims.values().all(|claim| matches!(claim, Claim::Read | Claim::Exclusive));
        (self.is_checked() && may_be_alone).then(|| Plan { is_screened: true, ..self.clone() })
    }

    pub fn is_checked(&self) -> bool {
        !self.safeguards.claims.is_empty()
    }
}

/// The largest grid with no more to check than a smaller one: an inner loop may depend on itself where the outer does not.
pub fn plan(analysis: &Analysis, axes: &[Counter], counts: &[i128], bound: &Bound, trust: Trust) -> Plan {
    let grid: Vec<_> = axes.iter().map(|axis| (axis.id, axis.count.clone())).collect();
    let deepest = counts.iter().take_while(|&&count| count > 0).count().max(1);
    let mut best: Option<(usize, Safeguards)> = None;
    for rank in (1..=deepest).rev() {
        if best.as_ref().is_some_and(|(_, known)| known.claims.is_empty()) {
            break;
        }
        let safeguards = analysis.safeguards(&grid[..rank], bound, trust);
        if best.is_none() || safeguards.claims.is_empty() {
            best = Some((rank, safeguards));
        }
    }
    let (rank, safeguards) = best.unwrap_or_default();
    let iterations = counts[..rank].iter().fold(1, |total: i128, &count| total.saturating_mul(count));
    let spare_bits = if safeguards.claims.is_empty() { 1 } else { crate::emit::CLAIM_BITS };
    Plan { rank, safeguards, is_long: iterations >= (1 << (32 - spare_bits)) - 1, ..Plan::default() }
}

/// Whether a CPU would finish sooner on one thread than on all of them with the plan's checks.
pub fn is_quicker_in_order(nest: &Nest, plan: &Plan, outer_count: i128, bound: &Bound, target: Target) -> bool {
    if !target.is_host() || !plan.is_checked() {
        return false;
    }
    let (work, stamps) = weigh(&nest.body, plan, bound, outer_count as f64, TYPICAL_ITERATIONS);
    let bytes: usize = nest.written().into_iter().map(|input| bound.array(input).buffer_bytes()).sum();
    let checked =
        (work + stamps * STAMP_INSTRUCTIONS) / f64::from(target.processors) + bytes as f64 / BYTES_PER_INSTRUCTION;
    work <= checked
}

/// A generous guess at the instructions that the whole loop runs.
pub fn longest_work(nest: &Nest, plan: &Plan, outer_count: i128, bound: &Bound) -> u64 {
    weigh(&nest.body, plan, bound, outer_count as f64, MANY_ITERATIONS).0 as u64
}

/// About how many instructions these nodes take when they run `times`, and how many stamps. `guess` is for the loops
/// whose counts the host cannot know.
fn weigh(nodes: &[Node], plan: &Plan, bound: &Bound, times: f64, guess: i128) -> (f64, f64) {
    nodes.iter().fold((0.0, 0.0), |(work, stamps), node| {
        let (mut own, repeats) = match node {
            Node::Loop(each) => {
                let known = each.counter.as_ref().filter(|counter| counter.count.is_invariant);
                (2, known.map_or(each.most_iterations.min(guess), |counter| bound.evaluate(&counter.count).1))
            }
            _ => (1, 1),
        };
        if let Node::Compute(piece) = node {
            piece.iter().for_each(|stmt| stmt.walk(&mut |_| own += 1));
        }
        let is_stamped =
            node.access().is_some_and(|access| plan.safeguards.claims.keys().any(|(id, _)| *id == access.id));
        let inner = weigh(node.inner(), plan, bound, times * repeats as f64, guess);
        (work + times * f64::from(own) + inner.0, stamps + if is_stamped { times } else { 0.0 } + inner.1)
    })
}
