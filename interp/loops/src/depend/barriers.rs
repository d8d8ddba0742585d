//! Finds where the threads of a team must wait for each other.
//!
//! Every thread of a team runs the code outside its shared loops: all load, and the first stores. Two accesses need a
//! barrier between them only if different threads may touch one element by them. So a recurrence down the columns of an
//! array needs none, since each thread keeps its own columns.
//!
//! Invariant: on every path between two such accesses, one of them a write, there is a barrier.

use std::collections::BTreeSet;

use rustc_hash::FxHashMap;

use super::affine::Tie;
use super::iterations::{Iterations, Touch, axis_of, shared_depth};
use crate::map::{Barrier, Schedule, Team};
use crate::nest::{Label, Loop, Nest, Node, Role};

/// An access that no barrier has followed yet.
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
struct Open {
    touch: usize,
    /// How many of the loops around it are still in that iteration, and whether the next one has just moved on.
    depth: usize,
    has_advanced: bool,
}

type Opens = BTreeSet<Open>;

struct Placer<'p, 'n> {
    iterations: &'p Iterations<'n>,
    schedule: &'p Schedule,
    barriers: BTreeSet<Barrier>,
    /// The team at hand, and how many loops are around all its work.
    team: (Team, usize),
    at_ends: FxHashMap<Label, Opens>,
    conflicts: FxHashMap<(Open, usize, usize), bool>,
}

impl Iterations<'_> {
    pub fn barriers(&self, nest: &Nest, schedule: &Schedule) -> BTreeSet<Barrier> {
        let (barriers, at_ends, conflicts) = Default::default();
        let mut placer = Placer { iterations: self, schedule, barriers, team: (schedule.team, 0), at_ends, conflicts };
        placer.nodes(&nest.body, 0, Opens::new());
        placer.barriers
    }
}

impl Placer<'_, '_> {
    /// Gives what is open after these nodes, which are inside `depth` loops.
    fn nodes(&mut self, nodes: &[Node], depth: usize, mut open: Opens) -> Opens {
        for node in nodes {
            open = match node {
                Node::If(_, inner) => &self.nodes(inner, depth, open.clone()) | &open,
                Node::Block(label, inner) => {
                    let after = self.nodes(inner, depth, open);
                    outside(&after | &self.at_ends.remove(label).unwrap_or_default(), depth)
                }
                Node::Break(label) => {
                    self.at_ends.entry(*label).or_default().extend(open);
                    Opens::new()
                }
                Node::Exit => Opens::new(),
                Node::Loop(each) if self.schedule.shares.contains_key(&each.id) => self.shared(each, depth, open),
                Node::Loop(each) => self.in_order(each, depth, open),
                _ if let Some(access) = node.access() => {
                    self.pass(Barrier::Access(access.id), open, |touch| touch.access.id == access.id)
                }
                _ => open,
            };
        }
        open
    }

    /// Goes past accesses that run together, with a barrier before them if they need one.
    fn pass(&mut self, place: Barrier, mut open: Opens, is_among: impl Fn(&Touch<'_>) -> bool) -> Opens {
        let touches = &self.iterations.touches;
        let together: Vec<usize> = (0..touches.len()).filter(|&touch| is_among(&touches[touch])).collect();
        let mut pairs = open.iter().flat_map(|&earlier| together.iter().map(move |&later| (earlier, later)));
        if self.barriers.contains(&place) || pairs.any(|(earlier, later)| self.is_conflict(earlier, later)) {
            self.barriers.insert(place);
            open.clear();
        }
        let opened = |touch: usize| Open { touch, depth: self.first_shared(&touches[touch]), has_advanced: false };
        open.extend(together.into_iter().map(opened));
        open
    }

    fn in_order(&mut self, each: &Loop, depth: usize, mut open: Opens) -> Opens {
        let place = Barrier::Loop(each.id);
        let carried = self.until_settled(&each.body, depth, &|open| {
            let advanced = |own: Open| if own.depth > depth { Open { depth, has_advanced: true, ..own } } else { own };
            open.into_iter().map(advanced).collect()
        });
        // What came before the loop is waited for once, and not in each iteration.
        let (placed, at_ends) = (self.barriers.clone(), self.at_ends.clone());
        if !self.barriers.contains(&place) && !open.is_empty() {
            open.extend(carried);
            self.nodes(&each.body, depth + 1, open);
            if self.barriers != placed {
                (self.barriers, self.at_ends) = (placed, at_ends);
                self.barriers.insert(place);
            }
        }
        // The only way out is a break.
        Opens::new()
    }

    /// Goes round a loop until its iterations need no more barriers. Gives what one leaves open for the next.
    fn until_settled(&mut self, body: &[Node], depth: usize, to_next: &dyn Fn(Opens) -> Opens) -> Opens {
        let mut carried = Opens::new();
        loop {
            let (placed, at_ends) = (self.barriers.len(), self.at_ends.clone());
            let next = to_next(self.nodes(body, depth + 1, carried.clone()));
            if self.barriers.len() == placed && next.is_subset(&carried) {
                return carried;
            }
            carried = if self.barriers.len() == placed { &carried | &next } else { next };
            self.at_ends = at_ends;
        }
    }

    fn shared(&mut self, each: &Loop, depth: usize, open: Opens) -> Opens {
        let (share, touches) = (&self.schedule.shares[&each.id], &self.iterations.touches);
        if share.members != Team::Thread {
            let (innermost, within) = (each.joined(share.depth)[share.depth - 1], depth + share.depth);
            let (outer, at_ends) = (std::mem::replace(&mut self.team, (share.members, within)), self.at_ends.clone());
            // A member's iterations meet only in the memory of its own arrays.
            self.until_settled(&innermost.body, within - 1, &|open| {
                let own = open.into_iter().filter(|own| touches[own.touch].made_within > depth);
                own.map(|own| Open { depth: 0, has_advanced: false, ..own }).collect()
            });
            (self.team, self.at_ends) = (outer, at_ends);
        }
        let is_shared = |touch: &Touch<'_>| {
            touch.made_within <= depth && touch.loops.get(depth).is_some_and(|own| own.id == each.id)
        };
        let mut open = self.pass(Barrier::Loop(each.id), open, is_shared);
        // Merging the terms of a block or a grid takes a barrier.
        if matches!(each.role, Role::Terms(..)) && self.team.0 >= Team::Block {
            open.clear();
        }
        open
    }

    /// The depth of the loop that the team at hand shares around this access, or of the access itself.
    fn first_shared(&self, touch: &Touch<'_>) -> usize {
        let is_shared = |&depth: &usize| self.schedule.shares.contains_key(&touch.loops[depth].id);
        (self.team.1..touch.loops.len()).find(is_shared).unwrap_or(touch.loops.len())
    }

    fn is_conflict(&mut self, earlier: Open, later: usize) -> bool {
        let touches = &self.iterations.touches;
        let (a, b) = (&touches[earlier.touch], &touches[later]);
        if a.buffer != b.buffer || !(a.is_write || b.is_write) {
            return false;
        }
        let key = (earlier, later, self.team.1);
        self.conflicts.get(&key).copied().unwrap_or_else(|| {
            let is_conflict = self.may_be_two_threads(earlier, a, b);
            self.conflicts.insert(key, is_conflict);
            is_conflict
        })
    }

    fn may_be_two_threads(&self, earlier: Open, a: &Touch<'_>, b: &Touch<'_>) -> bool {
        let (common, starts) = (shared_depth(&a.loops, &b.loops), [a, b].map(|touch| self.first_shared(touch)));
        let tie = |tie: Tie, each| Some((tie, [axis_of(each)?; 2]));
        let mut ties: Vec<_> =
            a.loops[..earlier.depth.min(common)].iter().filter_map(|each| tie(Tie::Same, each)).collect();
        if earlier.has_advanced && earlier.depth < common {
            ties.extend(tie(Tie::Earlier, a.loops[earlier.depth]));
        }
        let [first, second] = [(a, starts[0]), (b, starts[1])].map(|(touch, start)| {
            let share = self.schedule.shares.get(&touch.loops.get(start)?.id)?;
            let axes = touch.loops.get(start..start + share.depth).filter(|_| share.members == Team::Thread);
            Some(axes.and_then(|axes| axes.iter().map(|each| axis_of(each)).collect::<Option<Vec<_>>>()))
        });
        let [own, other] = [(a, starts[0]), (b, starts[1])]
            .map(|(touch, start)| Some(self.schedule.shares.get(&touch.loops.get(start)?.id)?.first));
        match (first, second) {
            (None, None) if a.is_write && b.is_write => return false,
            // Grids with rows of one length give each position to the same thread.
            (Some(Some(first)), Some(Some(second))) if first.len() == second.len() && own == other => {
                let length =
                    |count: &crate::formula::Formula| count.is_invariant.then(|| self.iterations.bound.evaluate(count));
                let is_alike =
                    first.iter().zip(&second).skip(1).all(|(x, y)| length(x.1).is_some() && length(x.1) == length(y.1));
                ties.extend(first.into_iter().zip(second).filter(|_| is_alike).map(|(x, y)| (Tie::Different, [x, y])));
            }
            _ => {}
        }
        self.iterations.may_meet(a, b, &ties)
    }
}

/// What is open, seen from a place that has `depth` loops around it.
fn outside(open: Opens, depth: usize) -> Opens {
    let seen = |own: Open| if own.depth >= depth { Open { depth, has_advanced: false, ..own } } else { own };
    open.into_iter().map(seen).collect()
}
