//! The kernel around the rest of a hot `for` or `while` loop, which one CPU thread runs.
//!
//! Where compiled code cannot go on, it leaves, and the interpreter runs the same statement again. Invariant: at every
//! exit, memory and all that is kept are as they were at the latest checkpoint.

use std::rc::Rc;

use frit_gpu::kernel::{Format, Pointer, Sharing, Ty, Value, Variable};
use frit_interp::code::Pc;
use rustc_hash::{FxHashMap, FxHashSet};

use super::{Emitter, to_word};
use crate::nest::{Kept, Label, Node, walk};
use crate::recipe::Recipe;

/// The most writes of one statement that can be undone.
const LOG_ENTRIES: u32 = 4096;

/// Records what a statement overwrites, if it may exit afterwards.
#[derive(Default)]
pub struct Log<'b> {
    /// The nodes that do so.
    writes: FxHashSet<*const Node>,
    /// For each write, its address, its size and the bits that were there; and how many there are.
    entries: Option<(Pointer<'b>, Variable<'b>)>,
}

/// Whether an exit can follow the start of these nodes with no checkpoint between, given the same of their end.
fn leads_to_exit(
    nodes: &[Node],
    after: bool,
    blocks: &mut FxHashMap<Label, bool>,
    writes: &mut FxHashSet<*const Node>,
) -> bool {
    nodes.iter().rfold(after, |after, node| {
        if after && (node.written().is_some() || matches!(node, Node::Draw(..))) {
            writes.insert(node);
        }
        match node {
            Node::Exit => true,
            Node::Checkpoint(_) => false,
            Node::Break(label) => blocks[label],
            Node::Block(label, inner) => {
                blocks.insert(*label, after);
                leads_to_exit(inner, after, blocks, writes)
            }
            // The end of the body leads to its start.
            Node::Loop(each) => {
                leads_to_exit(&each.body, false, blocks, writes) && leads_to_exit(&each.body, true, blocks, writes)
            }
            _ => leads_to_exit(node.inner(), after, blocks, writes) || after,
        }
    })
}

impl<'b> Emitter<'_, 'b> {
    /// Returns the threads in a block.
    pub(super) fn hot(&mut self) -> u32 {
        let (b, nest) = (self.b, self.nest);
        leads_to_exit(&nest.body, false, &mut FxHashMap::default(), &mut self.log.writes);
        self.log.entries = (!self.log.writes.is_empty())
            .then(|| (b.local(Format::Full(Ty::U64), 3 * LOG_ENTRIES), b.variable(b.int(Ty::U32, 0))));
        self.reports.exit = self.reports.reserve(2);
        let mut kept: Vec<(Kept, usize)> = Vec::new();
        walk(&nest.body, &mut |node| {
            let Node::Keep(what, _, words) = node else { return };
            match kept.iter_mut().find(|(known, _)| known == what) {
                Some((_, most)) => *most = words.len().max(*most),
                None => kept.push((*what, words.len())),
            }
        });
        self.reports.kept = kept.into_iter().map(|(what, words)| (what, self.reports.reserve(1 + words))).collect();

        b.block(|finished| {
            b.block(|cancelled| {
                b.block(|failed| {
                    self.stops = Some([failed, cancelled]);
                    self.nodes(&nest.body);
                });
                self.undo_writes();
                b.leave(finished);
            });
            self.site.set(0);
        });
        let status = self.status();
        status.store(self.reports.exit, self.site.get().to(Ty::U64));
        status.store(self.reports.exit + 1, self.polling.iterations());
        1
    }

    pub(super) fn checkpoint(&mut self, pc: Pc) {
        self.reports.checkpoints.push(pc);
        self.log.entries.into_iter().for_each(|(_, count)| count.set(0));
    }

    /// A statement's own code holds no other statement, so the latest checkpoint emitted is the latest one passed.
    pub(super) fn exit(&mut self) {
        self.stop(self.reports.checkpoints.len());
    }

    pub(super) fn keep(&mut self, what: Kept, recipe: &Rc<Recipe>, words: &[Value]) {
        let Some(&(_, first)) = self.reports.kept.iter().find(|(known, _)| *known == what) else {
            unreachable!("all that is kept has a place")
        };
        self.reports.recipes.push(recipe.clone());
        let status = self.status();
        status.store(first, self.reports.recipes.len());
        words.iter().enumerate().for_each(|(i, &word)| status.store(first + 1 + i, self.value(word)));
    }

    /// Comes before each write to memory.
    pub(super) fn log_write(&mut self, node: &Node, place: Pointer<'b>, parts: usize) {
        let Some((log, logged)) = self.log.entries.filter(|_| self.log.writes.contains(&std::ptr::from_ref(node)))
        else {
            return;
        };
        let (count, size) = (logged.get(), place.format.bytes());
        { self.b }.when(count.ge(LOG_ENTRIES - 1), || self.exit());
        for part in 0..parts {
            let (entry, old) = (log.offset((count + part) * 3), to_word(place.load(part)));
            let words = [place.base + part as u32 * size, old.lit(size), old];
            words.into_iter().enumerate().for_each(|(i, word)| entry.store(i, word));
        }
        logged.set(count + parts);
    }

    fn undo_writes(&mut self) {
        let (b, Some((log, logged))) = (self.b, self.log.entries) else { return };
        b.repeat(|done| {
            b.leave_if(logged.get().eq(0), done);
            logged.set(logged.get() - 1);
            let [address, size, old] = [0, 1, 2].map(|i| log.offset(logged.get() * 3).load(i));
            let bytes = Pointer::global(address, Format::U8, Sharing::Plain);
            b.range(size.lit(0), size, 1, |i| bytes.store(i, (old >> (i * 8)).to(Ty::U32)));
        });
    }
}
