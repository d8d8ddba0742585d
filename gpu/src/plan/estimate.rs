//! What each item costs to compute, and whether it is worth storing for its own sake.

use super::Reason;
use super::items::{Arg, Item};
use crate::device::Target;
use crate::element::Reduction;
use crate::graph::Op;

/// Below this size, memory is of no concern: a value is stored if that makes later kernels simpler.
const SMALL_BYTES: usize = 1 << 20;

/// A flush leaves a large value as an expression until that takes this many instructions.
const LAZY_COST: u32 = 200;

/// A value is huge if it would take more than one part in this many of the device's memory.
pub const HUGE_SHARE: u64 = 8;

#[derive(Clone, Copy)]
pub struct Estimate {
    /// Instructions for one element, with everything beneath it fused that can be.
    pub cost: u32,
    /// The largest buffer that it is computed from.
    pinned: usize,
    /// Whether it is large, and much larger than what it is computed from: a broadcast, or a formula.
    pub expands: bool,
    /// A pending reduction of the same shape that it is computed from, which it could finish.
    pub finishes: Option<usize>,
    /// Why it must be stored, whoever reads it.
    pub stored: Option<Reason>,
}

/// Instructions for one element of this operation alone.
pub fn own_cost(item: &Item) -> u32 {
    match &item.op {
        Some(Op::Apply(signature)) => signature.cost(),
        Some(Op::Random(distribution)) => distribution.cost(item.dtype),
        Some(Op::Gather | Op::Reduce(_)) => 3,
        Some(Op::Concat(_) | Op::Update(_)) => 2 * item.args.len() as u32,
        Some(Op::Cast) => 0,
        _ => 1,
    }
}

pub fn estimates(items: &[Item], target: &Target) -> Vec<Estimate> {
    let mut all: Vec<Estimate> = Vec::with_capacity(items.len());
    for (index, item) in items.iter().enumerate() {
        let mut estimate = Estimate { cost: own_cost(item), pinned: 0, expands: false, finishes: None, stored: None };
        for arg in &item.args {
            let Arg::View(input, view) = arg else { continue };
            let (from, beneath) = (&items[*input], all[*input]);
            let loaded = beneath.stored.is_some() || !is_elementwise(from);
            estimate.pinned = estimate.pinned.max(if loaded { from.bytes() } else { 0 }).max(beneath.pinned);
            // A broadcast input is computed far less often than its reader, one way or another.
            let repeated = from.size() < view.size();
            estimate.cost = estimate.cost.saturating_add(if loaded || repeated { 1 } else { beneath.cost });
            // A copy is free, but a chain of them must not look so, or nothing would ever end it.
            let chained = !loaded && matches!((&item.op, &from.op), (Some(Op::Cast), Some(Op::Cast)));
            estimate.cost = estimate.cost.saturating_add(chained.into());
            if !repeated && from.size() == item.size() && is_elementwise(item) {
                estimate.finishes = estimate.finishes.or(beneath.finishes);
            }
        }
        if matches!(item.op, Some(Op::Reduce(_))) {
            estimate.finishes = Some(index);
        }
        estimate.expands = item.bytes() > SMALL_BYTES && item.bytes() / 4 > estimate.pinned;
        estimate.stored = item.op.as_ref().and_then(|op| reason_to_store(item, op, &estimate, target));
        all.push(estimate);
    }
    all
}

/// Whether a reader can compute this item an element at a time.
pub fn is_elementwise(item: &Item) -> bool {
    match &item.op {
        _ if item.is_swept => false,
        None | Some(Op::Reduce(_) | Op::Routine(_) | Op::Reinterpret) => false,
        Some(Op::Update(_)) => item.rebuilt.is_some(),
        Some(_) => true,
    }
}

/// Too large to store merely in the hope of saving time.
pub fn is_huge(item: &Item, target: &Target) -> bool {
    item.bytes() as u64 > target.memory_bytes / HUGE_SHARE
}

fn reason_to_store(item: &Item, op: &Op, estimate: &Estimate, target: &Target) -> Option<Reason> {
    let is_check = matches!(op, Op::Reduce(reducer) if reducer.reduction == Reduction::FirstNonzero);
    let from_nothing = estimate.pinned == 0 && is_elementwise(item);
    if item.early {
        Some(Reason::BeforeWrite)
    } else if is_check {
        Some(Reason::Check)
    } else if item.interest.needed {
        Some(Reason::Needed)
    } else if !item.interest.live || (from_nothing && estimate.cost <= 1) {
        None
    } else if item.interest.due && (!estimate.expands || estimate.cost > LAZY_COST) {
        Some(Reason::Carried)
    } else {
        let quicker_to_load = !estimate.expands || estimate.cost as usize > 2 * item.dtype.size();
        (item.interest.computed && quicker_to_load && !is_huge(item, target)).then_some(Reason::SecondUse)
    }
}
