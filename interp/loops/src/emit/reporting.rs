//! What the iterations of a parallel loop tell the host: a failure, and calls of `print`.
//!
//! Invariant: a failed check leaves its iteration at once, so nothing after it sees a bad value.

use std::rc::Rc;

use frit_gpu::kernel::{Atomic, Sharing, Ty, Unary, Val, Value};

use super::Emitter;
use crate::map::Team;
use crate::nest::{Fault, Node, Print, walk};
use crate::program::{BUCKETS, LAST_REPORTED, PIECE_BITS, PIECES, Parameter, RECORDS_PER_BUCKET, exit};

impl<'b> Emitter<'_, 'b> {
    pub(super) fn start_reports(&mut self) {
        let (mut failing, mut printing) = (None, None);
        walk(&self.nest.body, &mut |node| match node {
            Node::Fail(_, words) => failing = failing.max(Some(words.len())),
            Node::Meet(_) if self.by_hand.may_miss_meetings() => failing = failing.max(Some(0)),
            Node::Print(_, words) => printing = printing.max(Some(words.len())),
            _ => {}
        });
        self.reports.failure = failing.map(|words| (self.reports.reserve(1 + PIECES * words), words));
        self.reports.printing = printing.map(|words| (self.reports.reserve(2 * BUCKETS), 2 + words));
        self.reports.clash = self.plan.is_checked().then(|| self.reports.reserve(3));
        self.grid.message = (0..failing.unwrap_or(0)).map(|_| self.register(Ty::U64)).collect();
    }

    pub(super) fn fail(&mut self, fault: &Rc<Fault>, words: &[Value]) {
        // A word left unset here would hold a register all through the kernel.
        for (i, variable) in self.grid.message.iter().enumerate() {
            variable.set(words.get(i).map_or_else(|| self.b.int(Ty::U64, 0), |&word| self.value(word)));
        }
        self.reports.faults.push(fault.clone());
        self.stop(self.reports.faults.len() - 1);
    }

    /// Larger for earlier iterations, above room for one piece of a word.
    fn rank(&self) -> Val<'b> {
        let order = self.by_hand.failure_order(self.grid.iteration());
        (self.b.int(Ty::U64, LAST_REPORTED + 1) - order.min(LAST_REPORTED)) << PIECE_BITS
    }

    pub(super) fn record_failure(&mut self) {
        let Some((first, _)) = self.reports.failure else { return };
        let words: Vec<_> = self.grid.message.iter().map(|word| word.get()).collect();
        self.record_ranked(first, self.rank(), self.site.get(), &words);
    }

    /// Each word of the record keeps its greatest offer, so all of them come from one iteration with no lock.
    pub(super) fn record_ranked(&mut self, first: usize, rank: Val<'b>, number: Val<'b>, words: &[Val<'b>]) {
        let status = self.status();
        status.atomic(Atomic::Max, first, rank | number.to(Ty::U64));
        for (i, &word) in words.iter().enumerate() {
            for piece in 0..PIECES {
                let bits = (word >> (PIECE_BITS * piece as u32)) & ((1u64 << PIECE_BITS) - 1);
                status.atomic(Atomic::Max, first + 1 + PIECES * i + piece, rank | bits);
            }
        }
    }

    /// Whether an earlier iteration has failed, or two have clashed, so that this one's work will not be wanted.
    pub(super) fn is_needless(&mut self) -> Val<'b> {
        let mut is_needless = self.b.bool(false);
        if let Some((first, _)) = self.reports.failure {
            let failed = self.volatile_status().load(first);
            is_needless = (failed >> PIECE_BITS).gt(self.rank() >> PIECE_BITS);
        }
        if self.plan.schedule.team != Team::Thread {
            is_needless = self.volatile_status().load(self.reports.exit + exit::TROUBLE).ne(0);
        }
        if let Some(clash) = self.reports.clash {
            is_needless = is_needless | self.volatile_status().load(clash).ne(0);
        }
        is_needless
    }

    /// Leaves a record in a bucket for each power of two of the iteration, so the first iterations always find room.
    pub(super) fn print(&mut self, print: &Rc<Print>, words: &[Value]) {
        let Some((counters, width)) = self.reports.printing else { unreachable!("the prints have been counted") };
        let (b, iteration, status) = (self.b, self.grid.iteration(), self.status());
        let bucket = iteration.lit(64) - iteration.unary(Unary::LeadingZeros);
        let ticket = status.atomic(Atomic::Add, bucket + counters, 1);
        let record =
            self.words_at(Parameter::Prints, Sharing::Plain).offset((bucket * RECORDS_PER_BUCKET + ticket) * width);
        let all = [iteration, iteration.lit(self.reports.prints.len())].into_iter().chain(self.values(words));
        b.if_else(
            ticket.lt(RECORDS_PER_BUCKET),
            || all.enumerate().for_each(|(i, word)| record.store(i, word)),
            || _ = status.atomic(Atomic::Max, bucket + (counters + BUCKETS), !iteration),
        );
        self.reports.prints.push(print.clone());
    }
}
