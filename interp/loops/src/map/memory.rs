//! Finds memory that need not be filled first: arrays that the grid overwrites whole, and scratch arrays that can be
//! zeroed as they are written.

use rustc_hash::FxHashSet;

use crate::formula::{CounterId, Formula, Node as Term};
use crate::inputs::Input;
use crate::nest::{Access, Counter, Label, Nest, Node, Owner, walk};

/// The inputs that are only written, and by every iteration at its own position: the grid's axis for each of theirs.
pub fn filled(nest: &Nest, inputs: &[Input], grid: &[Counter]) -> Vec<(usize, Vec<usize>)> {
    let mut certain = Vec::new();
    certain_stores(&nest.body, grid, &mut Vec::new(), &mut certain);
    let axis_of = |index: &Formula| {
        grid.iter().position(|axis| matches!(index.node(), Term::Position(counter, _) if *counter == axis.id))
    };
    let mut found: Vec<(usize, Vec<usize>)> = Vec::new();
    for access in certain {
        let axes = access.indices.as_ref().and_then(|indices| indices.iter().map(axis_of).collect::<Option<Vec<_>>>());
        let (Some(input), Some(axes)) = (access.owners[0].input(), axes) else { continue };
        let (pattern, mut is_only_stored) = (inputs[input].array(), true);
        walk(&nest.body, &mut |node| {
            for other in node.access().iter().flat_map(|access| access.owners.iter().filter_map(Owner::input)) {
                let is_store = other == input && matches!(node, Node::Store(..));
                is_only_stored &= is_store || inputs[other].array().buffer != pattern.buffer;
            }
        });
        let is_covering = axes.len() == grid.len() && (0..grid.len()).all(|axis| axes.contains(&axis));
        if is_covering && is_only_stored && !pattern.is_table && found.iter().all(|(known, _)| *known != input) {
            found.push((input, axes));
        }
    }
    found
}

/// The stores that every iteration makes unless it fails. `skips` are the open blocks that some path has left.
fn certain_stores<'n>(nodes: &'n [Node], grid: &[Counter], skips: &mut Vec<Label>, found: &mut Vec<&'n Access>) {
    for node in nodes {
        match node {
            Node::Store(access, _) if skips.is_empty() => found.push(access),
            Node::Block(label, inner) => {
                certain_stores(inner, grid, skips, found);
                skips.retain(|skipped| skipped != label);
            }
            Node::Loop(each) if each.counter.as_ref().is_some_and(|own| grid.iter().any(|axis| axis.id == own.id)) => {
                // The test of the counter comes first, and never holds along an axis of the grid.
                let test = each.body.iter().position(|node| matches!(node, Node::If(..)));
                certain_stores(&each.body[test.map_or(0, |test| test + 1)..], grid, skips, found);
            }
            _ => {
                let (mut inside, mut left) = (Vec::new(), Vec::new());
                walk(std::slice::from_ref(node), &mut |node| match node {
                    Node::Block(label, _) => inside.push(*label),
                    Node::Break(label) => left.push(*label),
                    _ => {}
                });
                skips.extend(left.into_iter().filter(|label| !inside.contains(label)));
            }
        }
    }
}

/// The scratch arrays that are indexed only by constants and inner counters. They are likely to be filled from the start,
/// as a recurrence fills one, and then need no zeros at all.
pub fn filled_in_order(nest: &Nest) -> FxHashSet<u64> {
    let (mut zeroed, mut scattered) = (FxHashSet::default(), FxHashSet::default());
    let is_steady =
        |index: &Formula| index.as_constant().is_some() || index.follows(&|counter| counter != CounterId::ROOT);
    walk(&nest.body, &mut |node| {
        if let Node::Zero(zeroing) = node {
            zeroed.insert(zeroing.key);
        }
        let is_scattered =
            |access: &&Access| !access.indices.as_ref().is_some_and(|indices| indices.iter().all(is_steady));
        scattered.extend(node.access().filter(is_scattered).iter().flat_map(|access| access.owners.iter().copied()));
    });
    zeroed.retain(|&key| !scattered.contains(&Owner::Scratch(key)));
    zeroed
}
