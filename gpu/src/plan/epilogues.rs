//! Joins a short element-wise kernel to the routine before it, so that the routine's own result never reaches memory.

use super::group::{Group, access_along};
use super::items::Item;
use super::reuse::Lifetimes;
use crate::array::Layout;
use crate::graph::Op;
use crate::schedule::{Role, TermKind};

/// A routine repeats its epilogue's text for each of the many results that a thread has.
const LONGEST: i64 = 32;

pub fn join(items: &[Item], groups: Vec<Group>) -> Vec<Group> {
    let takes_one = |group: &Group| {
        group.solo.filter(|&solo| matches!(&items[solo].op, Some(Op::Routine(routine)) if routine.takes_epilogue()))
    };
    if !groups.iter().any(|group| takes_one(group).is_some()) {
        return groups;
    }
    let Lifetimes { survives, last_reader, .. } = Lifetimes::new(items, &groups);
    let mut joined: Vec<Group> = Vec::with_capacity(groups.len());
    for (number, mut group) in groups.into_iter().enumerate() {
        if let Some(routine) = joined.last_mut().filter(|routine| routine.epilogue.is_none())
            && let Some(result) =
                takes_one(routine).filter(|&result| !survives[result] && last_reader[result] == Some(number))
            && let Some((term, place)) = sole_load(&group, result, items[result].size())
        {
            group.fused.terms[term].kind = TermKind::Given(place);
            group.fused.places[place].item = None;
            group.fused.results.push(term);
            (routine.epilogue, routine.outputs) = (Some(group.fused), group.outputs);
        } else {
            joined.push(group);
        }
    }
    joined
}

/// The term and the place with which a plain kernel reads an item, if it reads each element once, in order.
fn sole_load(group: &Group, item: usize, size: usize) -> Option<(usize, usize)> {
    let fused = &group.fused;
    let shape: Vec<usize> = fused.axes.iter().map(|axis| axis.extent as usize).collect();
    let is_plain = group.solo.is_none() && !group.in_place && fused.axes.iter().all(|axis| axis.role == Role::Outer);
    let mut places = (0..fused.places.len()).filter(|&place| fused.places[place].item == Some(item));
    let place = places.next().filter(|_| places.next().is_none() && is_plain && fused.cost() <= LONGEST)?;
    let is_in_order =
        fused.points() as usize == size && fused.places[place].access == access_along(&Layout::dense(&shape), 0..);
    let term = fused.terms.iter().position(|term| matches!(term.kind, TermKind::Load(loaded) if loaded == place))?;
    is_in_order.then_some((term, place))
}
