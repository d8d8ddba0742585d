//! The frame of a kernel for a stack of small matrices: one thread, or one block, works on each.
//!
//! Invariant: every thread of a team takes the same branches, and works out pivots and norms for itself.

use std::rc::Rc;

use super::Stack;
use crate::device::{Device, Effort};
use crate::element::{Elements, Num};
use crate::error::Result;
use crate::kernel::{Builder, Like, Sharing, Shuffle, Special, Ty, Val, WARP};
use crate::routines::entry::from_real;

/// Up to this side, a matrix has too little work to share.
const SOLO_SIDE: usize = 8;

/// Instructions for a multiply-add whose operands are in memory.
const MULTIPLY_ADD_COST: usize = 32;

/// The size of a block in which each thread is a team.
const SOLO_THREADS: u32 = 64;

/// The size of a block, for teams of this size.
pub fn block_threads(size: u32) -> u32 {
    if size == 1 { SOLO_THREADS } else { size }
}

#[derive(Clone, Copy)]
pub struct Team<'b> {
    pub b: &'b Builder,
    pub size: u32,
    member: Val<'b>,
}

/// A matrix in global memory. Indices are `I32`.
#[derive(Clone, Copy)]
pub struct Matrix<'b> {
    pub elements: Elements<'b>,
    pub rows: Val<'b>,
    pub columns: Val<'b>,
}

/// What a team is given: its matrix, its record's parts, and a matrix of scratch if it asked for one.
pub struct Job<'b> {
    pub team: Team<'b>,
    pub input: Matrix<'b>,
    pub first: Matrix<'b>,
    pub second: Matrix<'b>,
    pub values: Matrix<'b>,
    pub failed: Matrix<'b>,
    pub scratch: Matrix<'b>,
}

impl Stack {
    /// How many threads should share a matrix.
    pub(super) fn team_size(self) -> u32 {
        match self.problem.m.max(self.problem.n) {
            side if side <= SOLO_SIDE => 1,
            ..=24 => 32,
            _ => 256,
        }
    }

    /// Runs `body` on each matrix, by teams of `size` threads.
    pub(super) fn launch(self, device: &Rc<Device>, size: u32, scratch: u64, body: fn(Job<'_>)) -> Result<()> {
        let (dtype, name) = (self.dtype, super::name(self.problem.operation));
        let threads = block_threads(size);
        let kernel = device.long_kernel(&("small matrices", name, dtype, size), |b| {
            build(&b, self, size, body);
            b.finish(name, threads)
        })?;
        let sizes = [[self.count, self.problem.offsets()[4]], [self.problem.m, self.problem.n]];
        let sizes = sizes.into_iter().chain(self.problem.parts()).flatten().map(|size| size as u64);
        let args: Vec<u64> = [self.matrices, self.records, scratch].into_iter().chain(sizes).collect();
        device.launch_long(&kernel, self.count.div_ceil((threads / size) as usize), &args, self.effort())
    }

    pub(super) fn effort(self) -> Effort {
        Effort::stoppable(self.problem.work().saturating_mul(self.count).saturating_mul(MULTIPLY_ADD_COST))
    }
}

fn build<'b>(b: &'b Builder, stack: Stack, size: u32, body: fn(Job<'_>)) {
    let [inputs, records, scratch] =
        [Sharing::ReadOnly, Sharing::Plain, Sharing::Plain].map(|sharing| Elements::param(b, stack.dtype, sharing));
    let [count, length, m, n] = [(); 4].map(|()| b.param(Ty::I32));
    let parts = [(); 4].map(|()| [b.param(Ty::I32), b.param(Ty::I32)]);
    let (team, which) = Team::new(b, size);
    b.when(which.lt(count.to(Ty::U32)), || {
        let own = |all: Elements<'b>, length: Val<'b>| all.offset(which.to(Ty::I64) * length.to(Ty::I64));
        let [input, scratch] = [inputs, scratch].map(|all| Matrix { elements: own(all, m * n), rows: m, columns: n });
        let mut next = own(records, length);
        let [first, second, values, failed] = parts.map(|[rows, columns]| {
            let after = next.offset(rows * columns);
            Matrix { elements: std::mem::replace(&mut next, after), rows, columns }
        });
        body(Job { team, input, first, second, values, failed, scratch });
    });
}

impl<'b> Team<'b> {
    /// This thread's team, and its number in the grid.
    pub fn new(b: &'b Builder, size: u32) -> (Team<'b>, Val<'b>) {
        let (block, thread) = (b.special(Special::Block), b.special(Special::Thread));
        let (which, member) = if size == 1 { (block * SOLO_THREADS + thread, thread.lit(0)) } else { (block, thread) };
        (Team { b, size, member: member.to(Ty::I32) }, which)
    }

    /// Every thread counts from `start` up to `end`.
    pub fn count(self, start: impl Like<'b>, end: Val<'b>, body: impl FnOnce(Val<'b>)) {
        self.b.range(end.lit(start), end, 1, body);
    }

    /// Shares a range among the threads, and waits for all of them.
    pub fn share(self, start: impl Like<'b>, end: Val<'b>, body: impl FnOnce(Val<'b>)) {
        self.b.range(end.lit(start) + self.member, end, self.size, body);
        self.meet();
    }

    /// The same for the entries of a matrix from row and column `start` on.
    pub fn share_entries(self, matrix: Matrix<'b>, start: impl Like<'b>, body: impl FnOnce(Val<'b>, Val<'b>)) {
        if self.size == 1 {
            return self.count(start, matrix.columns, |column| self.count(start, matrix.rows, |row| body(row, column)));
        }
        let (rows, columns) = (matrix.rows - start, matrix.columns - start);
        self.share(0, rows * columns, |at| body(at % rows + start, at / rows + start));
    }

    /// Where in a range a value is first at its largest, and that value. A NaN wins only at the start.
    pub fn first_largest(self, start: Val<'b>, end: Val<'b>, value: impl Fn(Val<'b>) -> Val<'b>) -> (Val<'b>, Val<'b>) {
        let (b, width) = (self.b, self.size.min(WARP));
        let (place, largest) = (b.variable(start), b.variable(value(start)));
        let offer = |at: Val<'b>, candidate: Val<'b>| {
            let wins = candidate.gt(largest.get()) | (candidate.eq(largest.get()) & at.lt(place.get()));
            place.set(wins.select(at, place.get()));
            largest.set(wins.select(candidate, largest.get()));
        };
        b.range(start + 1 + self.member % width, end, width, |at| offer(at, value(at)));
        for distance in (0..width.ilog2()).map(|step| 1_u32 << step) {
            offer(place.get().shuffle(Shuffle::Down, distance), largest.get().shuffle(Shuffle::Down, distance));
        }
        let of_first = |own: Val<'b>| if width > 1 { own.shuffle(Shuffle::Index, 0) } else { own };
        (of_first(place.get()), of_first(largest.get()))
    }

    /// One thread does this, and none waits for it.
    pub fn once(self, body: impl FnOnce()) {
        self.b.when(self.member.eq(0), body);
    }

    pub fn meet(self) {
        if self.size > 1 {
            self.b.barrier();
        }
    }

    pub fn copy(self, from: Matrix<'b>, to: Matrix<'b>) {
        self.share(0, from.rows * from.columns, |at| to.elements.store(at, from.elements.load(at)));
    }
}

impl<'b> Matrix<'b> {
    pub fn get(self, row: impl Like<'b>, column: impl Like<'b>) -> Num<'b> {
        self.elements.load(self.rows * column + row)
    }

    pub fn set(self, row: impl Like<'b>, column: impl Like<'b>, value: Num<'b>) {
        self.elements.store(self.rows * column + row, value);
    }

    /// Stores a real number, an integer or a boolean.
    pub fn set_real(self, row: impl Like<'b>, column: impl Like<'b>, value: Val<'b>) {
        self.set(row, column, from_real(self.elements.dtype, value));
    }

    pub fn swap(self, (row, column): (Val<'b>, impl Like<'b>), (other_row, other_column): (Val<'b>, impl Like<'b>)) {
        let (one, other) = (self.get(row, column), self.get(other_row, other_column));
        self.set(row, column, other);
        self.set(other_row, other_column, one);
    }
}
