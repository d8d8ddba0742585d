//! When a kernel may overwrite a buffer: for a write in place, or to spare an allocation.
//!
//! Invariant: a buffer is overwritten only if nothing reads its old value afterwards, even should the plan stop early,
//! and the kernel itself reads it only where the same thread writes, or where nothing is written.

use super::group::Group;
use super::items::{Item, Precautions};
use crate::device::Target;
use crate::schedule::{Place, Role, TermKind};

/// A smaller output is simply allocated: reuse saves it nothing, and would make a second variant of its kernel.
const REUSED_BYTES: usize = 1 << 20;

pub struct Lifetimes<'a> {
    items: &'a [Item],
    groups: &'a [Group],
    /// Whether something can still reach each item when the plan is done.
    pub survives: Vec<bool>,
    /// The last group that reads each item's buffer.
    pub last_reader: Vec<Option<usize>>,
}

impl<'a> Lifetimes<'a> {
    pub fn new(items: &'a [Item], groups: &'a [Group]) -> Lifetimes<'a> {
        let (mut stored, mut last_reader) = (vec![false; items.len()], vec![None; items.len()]);
        for (number, group) in groups.iter().enumerate() {
            group.outputs.iter().for_each(|&(item, _)| stored[item] = true);
            buffers_read(items, group).for_each(|item| last_reader[item] = Some(number));
        }
        let mut survives: Vec<bool> =
            items.iter().map(|item| item.interest.live || item.interest.kept || item.interest.needed).collect();
        for (index, item) in items.iter().enumerate().rev() {
            if survives[index] && !stored[index] {
                item.inputs().chain(item.bypassed.iter().copied()).for_each(|input| survives[input] = true);
            }
        }
        Lifetimes { items, groups, survives, last_reader }
    }

    /// Adds what each unsafe write in place needs, and says whether there was any.
    pub fn add_precautions(&self, precautions: &mut [Precautions]) -> bool {
        let mut added = false;
        for (number, group) in self.groups.iter().enumerate().filter(|(_, group)| group.in_place) {
            let (update, _) = group.outputs[0];
            let (item, Some(base)) = (&self.items[update], self.items[update].base()) else { continue };
            let shared = !self.dies_in(base, number);
            if shared && self.hasten_readers(base, update, precautions) {
                added = true;
            } else if shared || self.reads_what_it_writes(group, base) {
                let needs = &mut precautions[item.source];
                needs.rebuild = item.large_patch().is_some();
                *(if shared { &mut needs.copy_base } else { &mut needs.stage_values }) = true;
                added = true;
            }
        }
        added
    }

    /// For each output of a group, the item whose buffer it takes over.
    pub fn donors(&self, number: usize, target: &Target) -> Vec<Option<usize>> {
        let group = &self.groups[number];
        let mut donors: Vec<Option<usize>> = group.outputs.iter().map(|&(item, _)| self.items[item].base()).collect();
        // A kernel that may be cancelled must leave its inputs whole. So must one that makes a copy for a later step.
        let publishes_all = group.outputs.iter().all(|&(item, _)| !self.items[item].nodes.is_empty());
        if group.solo.is_some() || group.fused.is_long(target) || !publishes_all {
            return donors;
        }
        for (position, sink) in group.fused.sinks.iter().enumerate() {
            let (output, written) = (&self.items[group.outputs[position].0], &group.fused.places[sink.place]);
            if donors[position].is_none() && output.bytes() >= REUSED_BYTES {
                donors[position] = buffers_read(self.items, group).find(|&input| {
                    (self.items[input].size(), self.items[input].bytes()) == (output.size(), output.bytes())
                        && self.dies_in(input, number)
                        && !donors.contains(&Some(input))
                        && reads_of(group, input)
                            .all(|read| read.is_some_and(|read| is_own_element(group, read, written)))
                });
            }
        }
        donors
    }

    fn dies_in(&self, item: usize, group: usize) -> bool {
        !self.survives[item] && self.last_reader[item] == Some(group)
    }

    /// Has the base's other readers computed before the write, if that is much less work than copying the base.
    fn hasten_readers(&self, base: usize, update: usize, precautions: &mut [Precautions]) -> bool {
        let readers = || {
            self.items
                .iter()
                .enumerate()
                .filter(|&(index, item)| index != update && item.inputs().any(|input| input == base))
        };
        let worthwhile = !self.items[base].interest.live
            && !self.items[base].interest.kept
            && readers().all(|(index, _)| index < update)
            && readers().any(|(_, item)| !item.early)
            && readers().map(|(_, item)| item.bytes()).sum::<usize>() + REUSED_BYTES / 2
                <= self.items[base].bytes() / 2;
        if worthwhile {
            readers().for_each(|(_, item)| precautions[item.source].early = true);
        }
        worthwhile
    }

    fn reads_what_it_writes(&self, group: &Group, base: usize) -> bool {
        if let Some(solo) = group.solo {
            return reads_of(group, base).next().is_some()
                || self.items[solo].inputs().skip(1).any(|input| input == base);
        }
        let written = &group.fused.places[group.fused.sinks[0].place];
        let overlaps =
            |read: &Place| read.access.may_overlap(&group.ranges(&read.region), &written.access, &group.ranges(&[]));
        reads_of(group, base)
            .any(|read| read.is_none_or(|read| !is_own_element(group, read, written) && overlaps(read)))
    }
}

/// Whether each element read is one that the reading thread goes on to write, with no other thread still to read it.
fn is_own_element(group: &Group, read: &Place, written: &Place) -> bool {
    let along_rows = |place: &Place| group.fused.varies(place, Role::Inner);
    // A row's one result is stored while its other threads may still be at their last pass.
    let last_pass = group.fused.sinks.iter().any(|sink| along_rows(&group.fused.places[sink.place]));
    read.access == written.access && (along_rows(written) || !last_pass)
}

/// The places at which a group reads an item; `None` for a gather, which could be anywhere.
fn reads_of(group: &Group, item: usize) -> impl Iterator<Item = Option<&Place>> {
    group.fused.terms.iter().filter_map(move |term| match term.kind {
        TermKind::Load(place) if group.fused.places[place].item == Some(item) => Some(Some(&group.fused.places[place])),
        TermKind::Gather(place, _) if group.fused.places[place].item == Some(item) => Some(None),
        _ => None,
    })
}

/// Every item whose buffer a group needs, with repeats.
fn buffers_read<'a>(items: &'a [Item], group: &'a Group) -> impl Iterator<Item = usize> {
    let terms = [&group.fused]
        .into_iter()
        .chain(&group.epilogue)
        .flat_map(|fused| fused.terms.iter().map(move |term| (fused, term)));
    let loaded = terms.filter_map(|(fused, term)| match term.kind {
        TermKind::Load(place) | TermKind::Gather(place, _) => fused.places[place].item,
        _ => None,
    });
    let routine = group.solo.filter(|_| group.swept.is_none()).map(|solo| &items[solo]);
    let whole = routine.into_iter().flat_map(|item| item.inputs().take(item.args.len() - group.fused.results.len()));
    let swept = group.swept.iter().flat_map(|swept| swept.sweep.reads());
    loaded.chain(whole).chain(swept).chain(items[group.outputs[0].0].base())
}
