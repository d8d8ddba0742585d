//! What the threads of a block compute together. A block of one thread, as on the CPU, needs none of it.
//!
//! Invariant: values combine in an order that the thread numbers alone decide.

use crate::array::DType;
use crate::element::{Elements, Num, Slot};
pub use crate::kernel::WARP;
use crate::kernel::{Atomic, Builder, Format, Pointer, Sharing, Shuffle, Special, Ty, Val};

/// A thread's place in its block.
#[derive(Clone, Copy)]
pub struct Block<'b> {
    pub b: &'b Builder,
    pub threads: u32,
    /// The block's place in the grid.
    pub number: Val<'b>,
    pub thread: Val<'b>,
    pub warp: Val<'b>,
    pub lane: Val<'b>,
}

impl<'b> Block<'b> {
    pub fn new(b: &'b Builder, threads: u32) -> Block<'b> {
        let thread = if threads == 1 { b.int(Ty::U32, 0) } else { b.special(Special::Thread) };
        Block { b, threads, number: b.special(Special::Block), thread, warp: thread / WARP, lane: thread % WARP }
    }

    /// Numbers the blocks in the order they start, by counting them at `counter`: a `U32` that starts at 0, or for a lone
    /// block, address 0. A block may then wait for lower numbers, which a GPU's own numbering does not allow.
    /// `meanwhile` runs while the number is on its way, and a barrier follows it.
    pub fn take_ticket(self, counter: Val<'b>, meanwhile: impl FnOnce()) -> Block<'b> {
        let (b, format, is_first) = (self.b, Format::Full(Ty::U32), self.thread.eq(0));
        let (ticket, posted) = (b.variable(b.int(Ty::U32, 0)), b.shared(format, 1));
        let take = || ticket.set(Pointer::global(counter, format, Sharing::Volatile).atomic(Atomic::Add, 0, 1));
        b.when(is_first & counter.ne(0), take);
        meanwhile();
        b.when(is_first, || posted.store(0, ticket.get()));
        b.barrier();
        Block { number: posted.load(0), ..self }
    }

    pub fn warps(self) -> u32 {
        self.threads / WARP
    }

    /// A lone thread is a warp of its own, here and in the methods that work on a warp.
    pub fn warp_width(self) -> u32 {
        self.threads.min(WARP)
    }

    /// A bit for each thread of the warp in which this holds.
    pub fn ballot(self, holds: Val<'b>) -> Val<'b> {
        if self.threads == 1 { holds.to(Ty::U32) } else { holds.ballot() }
    }

    pub fn meet_in_warp(self) {
        if self.threads > 1 {
            self.b.warp_barrier();
        }
    }

    /// This thread's number among those of all the blocks.
    pub fn in_grid(self) -> Val<'b> {
        self.number * self.threads + self.thread
    }

    pub fn shared(self, dtype: DType, count: u32) -> Elements<'b> {
        Elements { dtype, pointer: self.b.shared(dtype.format(), count * dtype.parts() as u32) }
    }

    /// Shares `0..count` among the threads.
    pub fn spread(self, count: Val<'b>, body: impl FnOnce(Val<'b>)) {
        self.b.range(self.thread.to(count.ty()), count, self.threads, body);
    }

    /// A bit for each earlier thread of the warp.
    pub fn lanes_below(self) -> Val<'b> {
        (self.lane.lit(1) << self.lane) - 1
    }

    /// A bit for each thread of the warp whose number has the same low `bits` as this one's.
    pub fn alike(self, number: Val<'b>, bits: u32) -> Val<'b> {
        !(0..bits).fold(number.lit(0), |unlike, bit| {
            let is_set = (number & (1 << bit)).ne(0);
            unlike | (is_set.ballot() ^ is_set.select(number.lit(u32::MAX), 0))
        })
    }

    /// Every thread's value merged, in every thread. Not for use in a loop.
    pub fn reduce(self, value: Num<'b>, merge: impl Fn(Num<'b>, Num<'b>) -> Num<'b>) -> Num<'b> {
        if self.threads == 1 {
            return value;
        }
        let (total, of_warps) = (Slot::new(value), self.shared(value.dtype, self.warps()));
        self.b.range(self.lane.lit(0), WARP.ilog2(), 1, |step| {
            let own = total.get();
            total.set(merge(own, own.map(|part| part.shuffle(Shuffle::Down, step.lit(1) << step))));
        });
        self.b.when(self.lane.eq(0), || of_warps.store(self.warp, total.get()));
        self.b.barrier();
        total.set(of_warps.load(self.warp.lit(0)));
        self.b.range(self.warp.lit(1), self.warps(), 1, |warp| total.set(merge(total.get(), of_warps.load(warp))));
        total.get()
    }

    /// The sum of this thread's integer and those of the warp's earlier threads.
    pub fn sum_in_warp(self, value: Val<'b>) -> Val<'b> {
        (0..self.warp_width().ilog2())
            .map(|step| 1_u32 << step)
            .fold(value, |sum, distance| self.lane.ge(distance).select(sum + sum.shuffle(Shuffle::Up, distance), sum))
    }

    /// The sum of the earlier threads' integers, and of all. In a loop, another barrier must come before its next use.
    pub fn sum_before(self, value: Val<'b>) -> (Val<'b>, Val<'b>) {
        let sum = self.sum_in_warp(value);
        let of_warps = self.b.shared(Format::Full(value.ty()), self.warps());
        self.b.when(self.lane.eq(WARP - 1), || of_warps.store(self.warp, sum));
        self.b.barrier();
        let sums = of_warps.load_run(0, self.warps() as u8);
        let (mut before, mut total) = (value.lit(0), value.lit(0));
        for warp in 0..self.warps() {
            before = self.warp.eq(warp).select(total, before);
            total = total + sums.lane(warp as u8);
        }
        (before + sum - value, total)
    }
}
