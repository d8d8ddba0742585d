//! The kernel around the rest of a hot `for` or `while` loop.
//!
//! Where compiled code cannot go on, it leaves, and the interpreter runs the same statement again. Invariant: at every
//! exit, memory and all that is kept are as they were at the latest checkpoint, or else the run is marked as aborted.

use frit_gpu::kernel::{Atomic, Format, Pointer, Sharing, Ty, Val, Variable};
use frit_interp::code::Pc;

use super::{Emitter, to_word};
use crate::depend::Undo;
use crate::formula::CounterId;
use crate::nest::{Access, Node, walk};
use crate::program::exit;

/// The most writes of one statement that can be undone.
const LOG_ENTRIES: u32 = 4096;

#[derive(Default)]
pub struct Log<'b> {
    undo: Undo,
    /// For each write that may be undone, its address, its size and the bits that were there; and how many there are.
    entries: Option<(Pointer<'b>, Variable<'b>)>,
    tallies: Vec<Tally<'b>>,
    /// The outermost loop, and its iterations so far.
    root: Option<(CounterId, Variable<'b>)>,
}

/// Counts the blocks taken from a random stream, or with none the appends.
struct Tally<'b> {
    stream: Option<usize>,
    word: usize,
    now: Variable<'b>,
    at_checkpoint: Variable<'b>,
}

impl<'b> Emitter<'_, 'b> {
    /// Returns the threads in a block.
    pub(super) fn hot(&mut self) -> u32 {
        let (b, nest, schedule) = (self.b, self.nest, &self.plan.schedule);
        self.log.undo = Undo::of(nest);
        self.log.entries = (!self.log.undo.writes.is_empty() && !schedule.may_abort)
            .then(|| (b.local(Format::Full(Ty::U64), 3 * LOG_ENTRIES), b.variable(b.int(Ty::U32, 0))));
        self.reports.exit = self.reports.reserve(exit::WORDS);
        self.start_team();
        self.start_keeping();
        walk(&nest.body, &mut |node| match node {
            Node::Draw(input, ..) => self.start_tally(Some(*input)),
            Node::Append(..) => self.start_tally(None),
            Node::Loop(each) if self.log.root.is_none() => self.log.root = Some((each.id, self.counter())),
            _ => {}
        });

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
        let (status, first) = (self.status(), self.reports.exit);
        b.when(self.is_leader(), || {
            status.store(first + exit::CHECKPOINT, self.site.get().to(Ty::U64));
            status.store(first + exit::ITERATIONS, self.polling.iterations());
            self.log.root.iter().for_each(|(_, count)| status.store(first + exit::ROOT_ITERATIONS, count.get()));
            self.log.tallies.iter().for_each(|tally| status.store(tally.word, tally.now.get()));
        });
        self.finish_keeping();
        schedule.threads.max(1)
    }

    /// A register that starts at 0.
    pub(super) fn counter(&self) -> Variable<'b> {
        self.b.variable(self.b.int(Ty::U64, 0))
    }

    fn start_tally(&mut self, stream: Option<usize>) {
        if self.log.tallies.iter().all(|known| known.stream != stream) {
            let word = self.reports.reserve(1);
            self.log.tallies.push(Tally { stream, word, now: self.counter(), at_checkpoint: self.counter() });
            match stream {
                Some(input) => self.reports.streams.push((input, word)),
                None => self.start_appending(word),
            }
        }
    }

    /// Adds to a tally, and gives what it was.
    pub(super) fn tally(&self, stream: Option<usize>, more: Val<'b>) -> Val<'b> {
        let tally = self.log.tallies.iter().find(|tally| tally.stream == stream).expect("each has been started");
        let so_far = tally.now.get();
        tally.now.set(so_far + more);
        so_far
    }

    pub(super) fn count_iterations(&self, id: CounterId, more: Val<'b>) {
        if let Some((_, count)) = self.log.root.filter(|&(root, _)| root == id) {
            count.set(count.get() + more.to(Ty::U64));
        }
    }

    pub(super) fn checkpoint(&mut self, pc: Pc) {
        self.reports.checkpoints.push(pc);
        if !self.is_in_share() {
            self.log.entries.into_iter().for_each(|(_, count)| count.set(0));
            self.log.tallies.iter().for_each(|tally| tally.at_checkpoint.set(tally.now.get()));
        }
    }

    /// A statement's own code holds no other statement, so the latest checkpoint emitted is the latest one passed.
    pub(super) fn exit(&mut self) {
        let has_written = self.reports.checkpoints.last().is_some_and(|pc| self.log.undo.statements.contains(pc));
        if !(self.is_in_share() || (has_written && self.plan.schedule.may_abort)) {
            return self.stop(self.reports.checkpoints.len());
        }
        self.reports.aborts = true;
        self.report_trouble(exit::ABORTED);
        self.stops.into_iter().for_each(|[_, cancelled]| self.b.leave(cancelled));
    }

    pub(super) fn report_trouble(&mut self, trouble: u64) {
        self.status().atomic(Atomic::Max, self.reports.exit + exit::TROUBLE, trouble);
    }

    /// Comes before each write to memory.
    pub(super) fn log_write(&mut self, access: &Access, place: Pointer<'b>) {
        let Some((log, logged)) = self.log.entries.filter(|_| self.log.undo.writes.contains(&access.id)) else {
            return;
        };
        let (count, size, parts) = (logged.get(), place.format.bytes(), access.dtype.parts());
        { self.b }.when(count.ge(LOG_ENTRIES - 1), || self.exit());
        for part in 0..parts {
            let (entry, old) = (log.offset((count + part) * 3), to_word(place.load(part)));
            let words = [place.base + part as u32 * size, old.lit(size), old];
            words.into_iter().enumerate().for_each(|(i, word)| entry.store(i, word));
        }
        logged.set(count + parts);
    }

    fn undo_writes(&mut self) {
        self.log.tallies.iter().for_each(|tally| tally.now.set(tally.at_checkpoint.get()));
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
