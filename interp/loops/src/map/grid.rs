//! Finds the inner `prange` loops that can be axes of the grid.
//!
//! Each iteration of such a grid runs the code before the inner loop again, and then one of its iterations. Invariant:
//! taken in row-major order, they do just what the nest does.

use frit_gpu::kernel::{Stmt, Var};
use rustc_hash::FxHashSet;

use crate::inputs::Input;
use crate::nest::{Counter, Label, Loop, Nest, Node, Owner, walk};

/// [`crate::formula::Formula::identifies`] has a bit for each.
const MOST_AXES: usize = 6;

/// The outermost first.
pub fn axes(nest: &Nest, inputs: &[Input]) -> Vec<Counter> {
    let written = nest.written_buffers(inputs);
    let is_written = |owner: &Owner| owner.input().is_some_and(|input| written.contains(&inputs[input].array().buffer));
    let (mut axes, mut body, mut before) = (Vec::from_iter(nest.parallel.clone()), &nest.body[..], Effects::default());
    while let Some((each, counter)) = last_loop(body, &mut before).filter(|_| axes.len() < MOST_AXES) {
        let mut inside = Effects::default();
        walk(&each.body, &mut |node| inside.note(node));
        let can_repeat = !before.shows && !before.read.iter().any(is_written);
        // Its one way out is the test of its counter.
        let is_independent = inside.escapes() == 1
            && before.registers.is_disjoint(&inside.registers)
            && before.made.is_disjoint(&inside.written)
            && before.offered.is_disjoint(&inside.offered);
        if !(can_repeat && is_independent) {
            break;
        }
        axes.push(counter.clone());
        body = &each.body;
    }
    axes
}

/// The `prange` loop that ends these nodes, if one does. What comes before it is added to `before`.
fn last_loop<'n>(nodes: &'n [Node], before: &mut Effects) -> Option<(&'n Loop, &'n Counter)> {
    let (last, others) = nodes.split_last()?;
    walk(others, &mut |node| before.note(node));
    match last {
        Node::Block(_, inner) => last_loop(inner, before),
        Node::Loop(each) => Some((each, each.counter.as_ref().filter(|counter| counter.axis.is_some())?)),
        _ => None,
    }
}

/// What some nodes do.
#[derive(Default)]
struct Effects {
    /// Whether doing it twice would show.
    shows: bool,
    read: FxHashSet<Owner>,
    written: FxHashSet<Owner>,
    made: FxHashSet<Owner>,
    /// The registers that it sets, and the variables whose last value it offers.
    registers: FxHashSet<Var>,
    offered: FxHashSet<usize>,
    blocks: FxHashSet<Label>,
    breaks: Vec<Label>,
}

impl Effects {
    fn note(&mut self, node: &Node) {
        match node {
            Node::Compute(piece) => piece.iter().for_each(|stmt| {
                stmt.walk(&mut |stmt| {
                    if let Stmt::Set(var, _) = stmt {
                        self.registers.insert(*var);
                    }
                })
            }),
            Node::Block(label, _) => _ = self.blocks.insert(*label),
            Node::Break(label) => self.breaks.push(*label),
            Node::Allocate(allocation) => _ = self.made.insert(Owner::Scratch(allocation.key)),
            Node::Load(access, _) => self.read.extend(access.owners.iter()),
            Node::Store(access, _) | Node::Update(access, _) => {
                self.written.extend(access.owners.iter());
                self.shows |= access.owners.iter().any(|owner| owner.input().is_some());
            }
            Node::Offer(offer, ..) if offer.rule.is_none() => _ = self.offered.insert(offer.variable),
            Node::Draw(..) | Node::Print(..) | Node::Accumulate(..) | Node::Offer(..) => self.shows = true,
            _ => {}
        }
    }

    fn escapes(&self) -> usize {
        self.breaks.iter().filter(|label| !self.blocks.contains(label)).count()
    }
}
