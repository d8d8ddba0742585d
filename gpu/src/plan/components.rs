//! Turns writes to an array's components in turn, such as `f[:, :, i] = ...` for each `i`, into one pass over it.
//!
//! In place, each such write would move the whole array through the cache to change a small part of it. Instead, whatever
//! reads the array between the writes is given what it would have found there, and the writes fuse as one expression.

use std::rc::Rc;

use super::expand::reads;
use super::group::access_along;
use super::items::{Arg, Item, Patch, readers_of};
use crate::array::Layout;
use crate::graph::Op;
use crate::schedule::{Ranges, is_small};

/// An array with more components than this is written in place.
const MOST_COMPONENTS: usize = 32;
const MOST_WRITES: usize = 4 * MOST_COMPONENTS;

/// Whether a region of an array of this size is one of a few that lie interleaved, and is worth treating so.
pub fn is_component(region: &Layout, size: usize) -> bool {
    !is_small(size as f64) && region.size() * MOST_COMPONENTS >= size && region.merged().strides.last() > Some(&1)
}

/// Says whether it has joined any.
pub fn join(items: &mut [Item]) -> bool {
    let is_write = |item: &Item| matches!(&item.op, Some(Op::Update(region)) if is_component(region, item.size()));
    if items.iter().filter(|item| is_write(item)).count() < 2 {
        return false;
    }
    let mut readers = readers_of(items);
    let mut patches: Vec<Option<Patch>> = vec![None; items.len()];
    for (item, patch) in items.iter().zip(&mut patches).filter(|(item, _)| is_write(item)) {
        *patch = region(item).and_then(|region| Patch::of(region, item.size()));
    }
    let mut has_joined = false;
    for last in (0..items.len()).rev() {
        let chain = chain(items, &patches, &readers, last);
        // Of several writes to one region, the last is all that shows.
        let shows = |&(number, &write): &(usize, &usize)| {
            chain[..number].iter().all(|&later| region(&items[later]) != region(&items[write]))
        };
        let showing: Vec<usize> = chain.iter().enumerate().filter(shows).map(|(_, &write)| write).collect();
        let written: usize = showing.iter().filter_map(|&write| region(&items[write])).map(Layout::size).sum();
        if showing.len() < 2 || 2 * written < items[last].size() {
            continue;
        }
        for (number, &write) in chain.iter().enumerate().skip(1) {
            for reader in std::mem::take(&mut readers[write]) {
                for arg in views_of(&items[reader], write, chain[number - 1] == reader).collect::<Vec<_>>() {
                    let Some(source) = forwarded(items, &patches, &chain[number..], &items[reader].args[arg]) else {
                        continue;
                    };
                    source.item().into_iter().for_each(|source| readers[source].push(reader));
                    items[reader].redirect(arg, source);
                }
            }
        }
        let bases = showing.iter().skip(1).copied().chain(items[chain[chain.len() - 1]].args[0].item());
        for (&write, base) in showing.iter().zip(bases) {
            let whole = Arg::View(base, items[base].layout.clone());
            items[write].redirect(0, whole);
            items[write].rebuilt = patches[write].take();
            readers[base].push(write);
        }
        chain.iter().for_each(|&write| patches[write] = None);
        has_joined = true;
    }
    has_joined
}

fn region(item: &Item) -> Option<&Layout> {
    if let Some(Op::Update(region)) = &item.op { Some(region) } else { None }
}

/// Which of an item's arguments are views of `input`, leaving out its base if it is the next write.
fn views_of(reader: &Item, input: usize, is_next: bool) -> impl Iterator<Item = usize> {
    (usize::from(is_next)..reader.args.len()).filter(move |&arg| reader.args[arg].item() == Some(input))
}

/// The writes that end in `last`, latest first, as far back as nothing needs the array as it was between them.
fn chain(items: &[Item], patches: &[Option<Patch>], readers: &[Vec<usize>], last: usize) -> Vec<usize> {
    let Some(Patch { frame, .. }) = &patches[last] else { return Vec::new() };
    let earlier = |&write: &usize| {
        let base = items[write].args[0].item()?;
        patches[base].as_ref().is_some_and(|patch| patch.frame == *frame && !items[base].is_wanted()).then_some(base)
    };
    let mut chain: Vec<usize> = std::iter::successors(Some(last), earlier).take(MOST_WRITES).collect();
    let is_needed = |chain: &[usize], number: usize| {
        readers[chain[number]].iter().any(|&reader| {
            let item = &items[reader];
            views_of(item, chain[number], chain[number - 1] == reader).any(|arg| {
                let takes_any_view = match item.op {
                    Some(Op::Update(_)) => arg > 0,
                    Some(Op::Cast | Op::Bitcast | Op::Apply(_) | Op::Reduce(_) | Op::Concat(_)) => true,
                    _ => false,
                };
                !takes_any_view || forwarded(items, patches, &chain[number..], &item.args[arg]).is_none()
            })
        })
    };
    // A read that lies across an earlier write ends the chain there, and is then a read of its base.
    for number in (1..chain.len()).rev() {
        if is_needed(&chain, number) {
            chain.truncate(number);
        }
    }
    chain
}

/// A view of the first of these writes, as a view of the value that one of them wrote, or of what was there before all.
fn forwarded(items: &[Item], patches: &[Option<Patch>], writes: &[usize], arg: &Arg) -> Option<Arg> {
    let Arg::View(_, view) = arg else { return None };
    let ranges: Ranges = view.shape.iter().filter(|&&extent| extent > 1).map(|&extent| (0, extent as i64)).collect();
    for &write in writes {
        let [read] = &reads(&items[write], patches[write].as_ref(), &access_along(view, 0..), &ranges)?[..] else {
            return None;
        };
        if read.arg == 1 {
            let (access, mut axes) = (read.access.as_ref()?, 0..);
            let stride =
                |&extent: &usize| if extent > 1 { axes.next().map_or(0, |axis| access.stride(axis)) } else { 0 };
            let layout = Layout {
                shape: view.shape.clone(),
                strides: view.shape.iter().map(stride).collect(),
                offset: access.offset,
            };
            let value = items[write].args[1].item().filter(|&value| items[value].dtype == items[write].dtype)?;
            return Some(Arg::View(value, Rc::new(layout)));
        }
    }
    Some(Arg::View(items[*writes.last()?].args[0].item()?, view.clone()))
}
