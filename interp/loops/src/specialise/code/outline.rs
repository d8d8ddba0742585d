//! Finds the blocks that turn a piece of code's forward jumps into structured ones, and what is live in it.
//!
//! Invariant: each jump's target ends a block that holds the jump, and blocks and loops nest properly.

use std::collections::BTreeMap;
use std::ops::Range;

use frit_interp::code::{Code, Instr, Liveness, Pc};
use rustc_hash::FxHashMap;

use crate::specialise::{Root, RootKind};

pub struct Outline {
    pub liveness: Liveness,
    /// The ends of the blocks that start at each position, innermost first.
    blocks: FxHashMap<Pc, Vec<Pc>>,
}

impl Outline {
    pub fn of(code: &Code) -> Outline {
        Outline::within(code, 0..code.instrs.len() as Pc, Liveness::of(code))
    }

    /// A parallel loop carries nothing from one iteration to the next.
    pub fn of_loop(root: &Root<'_>) -> Outline {
        let each = root.each();
        let live = if root.kind == RootKind::Parallel { each.head..each.back_edge } else { each.range() };
        Outline::within(root.code, each.range(), Liveness::within(root.code, live))
    }

    fn within(code: &Code, range: Range<Pc>, liveness: Liveness) -> Outline {
        let mut starts: BTreeMap<Pc, Pc> = BTreeMap::new();
        for pc in range.clone() {
            let (Instr::Jump(target) | Instr::Branch { target, .. } | Instr::Next { exhausted: target, .. }) =
                code.instrs[pc as usize]
            else {
                continue;
            };
            if range.contains(&target) {
                // A jump out of a loop needs a block around the whole of it, from its `Enter`.
                let left = code.loops_around(pc).find(|each| !each.range().contains(&target));
                starts.entry(target).or_insert(left.map_or(pc, |each| each.head - 1));
            }
        }
        let (mut blocks, mut closed) = (FxHashMap::<Pc, Vec<Pc>>::default(), Vec::<Range<Pc>>::new());
        for (end, mut start) in starts {
            while let Some(inner) = closed.pop_if(|inner| inner.end > start) {
                start = start.min(inner.start);
            }
            closed.push(start..end);
            blocks.entry(start).or_default().push(end);
        }
        Outline { liveness, blocks }
    }

    /// The end of the outermost block that starts at `pc` and ends before `limit`.
    pub fn block_at(&self, pc: Pc, limit: Pc) -> Option<Pc> {
        self.blocks.get(&pc)?.iter().copied().rfind(|&end| end < limit)
    }
}
