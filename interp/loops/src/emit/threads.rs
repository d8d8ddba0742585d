//! The kernel around the body of a kernel by hand. Its grid and its blocks are launched flat, and a block is filled up to
//! whole warps with threads that end at once.
//!
//! A thread that fails just ends, and the others go on without it. They may then fail on what it never wrote, so failures
//! are ranked first by how many meetings came before them. Invariant: the error that is raised is not one of those.

use std::collections::BTreeMap;

use frit_gpu::kernel::{Format, Meeting, Pointer, Sharing, Space, Special, Ty, Val, Variable, WARP};
use frit_interp::Span;

use super::Emitter;
use super::meetings::{Checks, GridBarrier};
use crate::nest::{Access, Coordinate, Node, Shape, Threads, holds, walk};
use crate::program::{LAST_REPORTED, MOST_LOCAL_BYTES, Parameter};
use crate::races::{self, Event, Watched};

#[derive(Default)]
pub struct ByHand<'n, 'b> {
    /// Where each scratch array starts in local memory.
    pub local: BTreeMap<u64, Val<'b>>,
    pub checks: Checks<'n, 'b>,
    pub grid_barrier: Option<GridBarrier<'b>>,
    /// How many meetings this thread has come to, and how many bits a thread's number has.
    pub clock: Option<(Variable<'b>, Val<'b>)>,
    /// The word of the status which says that some thread has stopped because another failed.
    given_up: usize,
}

impl<'b> ByHand<'_, 'b> {
    pub fn is_resident(&self) -> bool {
        self.grid_barrier.is_some()
    }

    pub fn may_miss_meetings(&self) -> bool {
        self.checks.are_needed() || self.is_resident()
    }

    /// What a failure in this iteration or thread is ranked by.
    pub fn failure_order(&self, iteration: Val<'b>) -> Val<'b> {
        let Some((meetings, bits)) = self.clock else { return iteration };
        let latest = (iteration.lit(LAST_REPORTED) >> bits) - 1;
        (meetings.get().to(Ty::U64).min(latest) << bits) | iteration
    }
}

impl<'n, 'b> Emitter<'n, 'b> {
    /// Returns the threads in a block.
    pub(super) fn threads(&mut self, threads: &Threads) -> Result<u32, &'static str> {
        let (b, nest, count) = (self.b, self.nest, threads.shape.threads());
        let (thread, whole_warps) = (b.special(Special::Thread), count.next_multiple_of(WARP));
        b.shared(Format::U8, threads.shared_bytes);
        self.reserve_local_memory()?;
        self.grid.thread = Some([b.special(Special::Block), thread.lit(count), thread]);
        self.grid.draws = Some(b.variable(b.int(Ty::U64, 0)));
        self.polling.start_by_hand();
        self.by_hand.checks = self.plan_checks();
        if holds(&nest.body, &|node| matches!(node, Node::Meet(meet) if meet.meeting == Meeting::Grid)) {
            self.by_hand.grid_barrier = Some(self.start_grid_barriers());
        }
        self.start_reports();
        if self.reports.failure.is_some() {
            self.by_hand.clock = Some((b.variable(thread.lit(0)), self.parameter(Parameter::ThreadBits, Ty::U32)));
            self.by_hand.given_up = self.reports.reserve(1);
        }
        b.block(|ended| {
            if count < whole_warps {
                b.leave_if(thread.ge(count), ended);
            }
            self.start_checks();
            b.block(|failed| {
                self.stops = Some([failed, ended]);
                b.block(|_| self.nodes(&nest.body));
                b.leave(ended);
            });
            self.record_threads_failure();
        });
        self.end_grid_barriers();
        self.needs.most_iterations = self.polling.most_iterations().map(|inner| 1 + inner);
        Ok(whole_warps)
    }

    fn reserve_local_memory(&mut self) -> Result<(), &'static str> {
        let mut sizes = BTreeMap::<u64, i128>::new();
        walk(&self.nest.body, &mut |node| {
            if let Node::Allocate(array) = node {
                let (bytes, most) =
                    (array.size.as_constant().unwrap_or(0) * array.dtype.size() as i128, sizes.entry(array.key));
                most.and_modify(|most| *most = bytes.max(*most)).or_insert(bytes.max(1));
            }
        });
        if sizes.values().sum::<i128>() > MOST_LOCAL_BYTES.into() {
            return Err("its local arrays need more than the 512 KiB that a thread can have");
        }
        self.by_hand.local =
            sizes.into_iter().map(|(key, bytes)| (key, self.b.local(Format::U8, bytes as u32).base)).collect();
        Ok(())
    }

    pub(super) fn coordinate(&mut self, coordinate: Coordinate, shape: &Shape) -> Val<'b> {
        let (thread, block) = (self.b.special(Special::Thread), self.b.special(Special::Block));
        let is_last = |extents: [u32; 3], axis: usize| extents[axis + 1..].iter().all(|&extent| extent == 1);
        match coordinate {
            Coordinate::Lane => thread % WARP,
            Coordinate::Thread(axis) => {
                let rest = thread / shape.block[..axis].iter().product::<u32>();
                if is_last(shape.block, axis) { rest } else { rest % shape.block[axis] }
            }
            Coordinate::Block(axis) => {
                let rest = (0..axis).fold(block, |rest, earlier| self.over_blocks(rest, earlier));
                if is_last(shape.most_blocks, axis) {
                    return rest;
                }
                rest - self.over_blocks(rest, axis) * self.parameter(Parameter::Blocks(axis), Ty::U32)
            }
        }
    }

    /// Divides by the blocks along an axis. A multiplication spares each thread a division's twenty instructions.
    fn over_blocks(&mut self, number: Val<'b>, axis: usize) -> Val<'b> {
        let [factor, shift] =
            [Parameter::BlocksFactor, Parameter::BlocksShift].map(|part| self.parameter(part(axis), Ty::U32));
        (number * 2).mul_high(factor) >> shift
    }

    /// Whether some thread has failed, so that this one should stop: it may be waiting for that one.
    pub(super) fn gives_up(&mut self) -> Val<'b> {
        let (b, Some((first, _))) = (self.b, self.reports.failure) else { return self.b.bool(false) };
        let (status, given_up) = (self.volatile_status(), self.by_hand.given_up);
        let has_failed = status.load(first).ne(0);
        b.when(has_failed, || {
            status.store(given_up, 1);
            b.fence();
        });
        has_failed
    }

    fn record_threads_failure(&mut self) {
        if self.reports.failure.is_some() {
            let is_cause = self.volatile_status().load(self.by_hand.given_up).eq(0);
            { self.b }.when(is_cause, || self.record_failure());
        }
    }

    pub(super) fn fence(&mut self) {
        self.b.fence();
        self.watch(Event::Fence, Space::Global, self.b.int(Ty::U64, 0), Span::default());
    }

    pub(super) fn watch_access(&mut self, access: &Access, event: Event) {
        if self.is_watched()
            && let Pointer { space: space @ (Space::Global | Space::Shared), sharing: Sharing::Plain, base, .. } =
                self.memory(access).offset(self.value(access.offset)).pointer
        {
            self.watch(event, space, base, access.span);
        }
    }

    fn is_watched(&self) -> bool {
        self.nest.threads.as_ref().is_some_and(|threads| threads.shape.is_watched) && self.target.is_host()
    }

    /// Tells the race checker, if there is one. It stops the thread once it has no memory left.
    pub(super) fn watch(&mut self, event: Event, space: Space, address: Val<'b>, span: Span) {
        if let (true, Some([_, ended])) = (self.is_watched(), self.stops) {
            let who = (self.grid.iteration() << races::SITE_BITS) | self.reports.watched.len();
            let [address, who] = [address.to(Ty::U64), who].map(|word| word.bitcast(Ty::F64));
            self.b.leave_if(self.b.call_host("note", races::note, address, who).ne(0.0), ended);
            self.reports.watched.push(Watched { event, space, span });
        }
    }
}
