//! Proves, for the inputs' present values, that the iterations of one of a hot nest's loops do not meet in memory.
//!
//! Invariant: whatever is not proved apart is taken to meet.

use std::cell::{Cell, RefCell};

use frit_interp::Span;
use rustc_hash::FxHashMap;

use super::affine::{self, Axis, Element, Tie};
use crate::formula::{CounterId, Formula};
use crate::inputs::{Bound, Input};
use crate::nest::{Access, Loop, Nest, Node, Owner};

/// Each takes some tens of microseconds.
const MOST_SYSTEMS: u32 = 5000;

/// An access to one of the arrays that it may be in.
pub(super) struct Touch<'n> {
    pub access: &'n Access,
    pub buffer: Owner,
    pub is_write: bool,
    /// The loops around it, outermost first.
    pub loops: Vec<&'n Loop>,
    /// How many of them are around the making of its array. Each iteration of those has an array of its own.
    pub made_within: usize,
    owner: Owner,
    /// Whether two elements are the same only if their indices say so.
    has_plain_indices: bool,
    conditions: Vec<Formula>,
}

pub struct Iterations<'n> {
    /// Only those to buffers that are written.
    pub(super) touches: Vec<Touch<'n>>,
    pub(super) bound: &'n Bound,
    verdicts: RefCell<FxHashMap<CounterId, Option<Span>>>,
    systems: Cell<u32>,
}

impl<'n> Iterations<'n> {
    pub fn of(nest: &'n Nest, inputs: &[Input], bound: &'n Bound) -> Iterations<'n> {
        let (mut found, mut made) = (Vec::new(), FxHashMap::default());
        gather(&nest.body, &mut Vec::new(), &mut |node, loops| match node {
            Node::Allocate(new) => drop(made.insert(Owner::Scratch(new.key), (loops.to_vec(), new.size.is_invariant))),
            _ => found.extend(node.access().map(|access| (access, node.written().is_some(), loops.to_vec()))),
        });
        let mut touches = Vec::new();
        for (access, is_write, loops) in found {
            for &owner in access.owners.iter() {
                let (buffer, made_within, has_plain_indices) = match (owner.input(), made.get(&owner)) {
                    (Some(input), _) => {
                        let pattern = inputs[input].array();
                        let is_same_size = inputs[pattern.buffer].array().element.dtype.size() == access.dtype.size();
                        (Owner::Input(pattern.buffer), 0, is_same_size && !pattern.may_overlap)
                    }
                    (None, Some((around, is_fixed))) => {
                        let is_row = access.indices.as_ref().is_some_and(|indices| indices.len() == 1);
                        (owner, shared_depth(around, &loops), *is_fixed || is_row)
                    }
                    (None, None) => (owner, 0, false),
                };
                let conditions = access.conditions.iter().filter(|condition| condition.is_exact()).cloned().collect();
                let loops = loops.clone();
                touches.push(Touch {
                    access,
                    buffer,
                    is_write,
                    loops,
                    made_within,
                    owner,
                    has_plain_indices,
                    conditions,
                });
            }
        }
        let written: Vec<Owner> = touches.iter().filter(|touch| touch.is_write).map(|touch| touch.buffer).collect();
        touches.retain(|touch| written.contains(&touch.buffer));
        Iterations { touches, bound, verdicts: RefCell::default(), systems: Cell::new(0) }
    }

    /// An access by which two iterations of this loop may meet, if there is one. Its registers carry nothing.
    pub fn dependence(&self, id: CounterId) -> Option<Span> {
        let known = self.verdicts.borrow().get(&id).copied();
        known.unwrap_or_else(|| {
            let verdict = self.find_dependence(id);
            self.verdicts.borrow_mut().insert(id, verdict);
            verdict
        })
    }

    fn find_dependence(&self, id: CounterId) -> Option<Span> {
        let depth_in = |touch: &Touch<'_>| touch.loops.iter().position(|each| each.id == id);
        let is_shared = |touch: &&Touch<'_>| depth_in(touch).is_some_and(|depth| touch.made_within <= depth);
        let inside: Vec<&Touch<'n>> = self.touches.iter().filter(is_shared).collect();
        let depth = depth_in(inside.first()?)?;
        let tie = |(level, each): (usize, &&'n Loop)| {
            Some((if level < depth { Tie::Same } else { Tie::Different }, [axis_of(each)?; 2]))
        };
        let ties: Vec<_> = inside[0].loops[..=depth].iter().enumerate().filter_map(tie).collect();
        let mut pairs = inside.iter().filter(|a| a.is_write).flat_map(|a| inside.iter().map(move |b| (a, b)));
        pairs.find(|(a, b)| self.may_meet(a, b, &ties)).map(|(_, b)| b.access.span)
    }

    pub(super) fn may_meet(&self, a: &Touch<'_>, b: &Touch<'_>, ties: &[(Tie, [Axis<'_>; 2])]) -> bool {
        if a.buffer != b.buffer {
            return false;
        }
        self.systems.set(self.systems.get() + 1);
        let pair = [a, b].map(|touch| Element {
            owner: touch.owner,
            indices: touch.access.indices.as_deref(),
            conditions: &touch.conditions,
        });
        let is_solved = a.has_plain_indices && b.has_plain_indices && self.systems.get() <= MOST_SYSTEMS;
        !is_solved || affine::may_meet(pair, ties, self.bound)
    }
}

pub(super) fn axis_of(each: &Loop) -> Option<Axis<'_>> {
    each.counter.as_ref().map(|counter| (counter.id, &counter.count))
}

/// How many loops are around both.
pub(super) fn shared_depth(a: &[&Loop], b: &[&Loop]) -> usize {
    a.iter().zip(b).take_while(|(a, b)| a.id == b.id).count()
}

fn gather<'n>(nodes: &'n [Node], loops: &mut Vec<&'n Loop>, visit: &mut impl FnMut(&'n Node, &[&'n Loop])) {
    for node in nodes {
        visit(node, loops);
        let outer = loops.len();
        if let Node::Loop(each) = node {
            loops.push(each);
        }
        gather(node.inner(), loops, visit);
        loops.truncate(outer);
    }
}
