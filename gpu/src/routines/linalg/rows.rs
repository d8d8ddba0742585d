//! Factors or solves many small systems at once, each in the registers of part of a warp, a row to a thread.
//!
//! Invariant: it chooses the pivots, and rounds, as `elimination.rs` does. Rows stay in their threads, and trade places
//! only in name.

use std::rc::Rc;

use frit_dense::{Operation, Problem};

use super::Stack;
use crate::array::DType;
use crate::device::Device;
use crate::element::{Elements, Num};
use crate::error::Result;
use crate::kernel::{Builder, Sharing, Shuffle, Ty, Val, WARP};
use crate::routines::block::Block;
use crate::routines::entry::{divide, from_real, size, subtract_product};

const THREADS: u32 = 128;

/// A row, with its right sides, may take this many bytes of registers.
const ROW_BYTES: usize = 320;

/// Fewer systems than this for each multiprocessor do not repay a kernel of their own size.
const FEWEST_SYSTEMS: usize = 16;

pub(super) fn suits(device: &Device, Stack { problem, dtype, count, .. }: Stack) -> bool {
    let Problem { m, n, .. } = problem;
    let fits = m == n && (2..=WARP as usize).contains(&n) && (n + sides_of(problem)) * dtype.size() <= ROW_BYTES;
    fits && count >= FEWEST_SYSTEMS * device.target().processors as usize
}

fn sides_of(problem: Problem) -> usize {
    if problem.operation == Operation::Lu { 0 } else { problem.k }
}

pub(super) fn eliminate(device: &Rc<Device>, stack: Stack) -> Result<()> {
    let (n, k) = (stack.problem.n as u32, sides_of(stack.problem) as u32);
    let name = if k == 0 { "lu_by_rows" } else { "solve_by_rows" };
    let kernel = device.long_kernel(&(name, stack.dtype, n, k), |b| {
        build(&b, stack.dtype, n, k);
        b.finish(name, THREADS)
    })?;
    let blocks = stack.count.div_ceil((THREADS / n.next_power_of_two()) as usize);
    device.launch_long(
        &kernel,
        blocks,
        &[stack.matrices, stack.sides, stack.records, stack.count as u64],
        stack.effort(),
    )
}

/// With no right sides, it gives the factors.
fn build<'b>(b: &'b Builder, dtype: DType, n: u32, k: u32) {
    let [matrices, sides, records] =
        [Sharing::ReadOnly, Sharing::ReadOnly, Sharing::Plain].map(|sharing| Elements::param(b, dtype, sharing));
    let (block, count, width) = (Block::new(b, THREADS), b.param(Ty::I64), n.next_power_of_two());
    let which = block.number.to(Ty::I64) * (THREADS / width) + (block.thread / width).to(Ty::I64);
    // Spare threads go along with the others, on a copy of the last row or system, since all must be at each shuffle.
    let (member, system) = (block.thread % width, which.min(count - 1));
    let column =
        |all: Elements<'b>, columns: u32, at: u32| all.offset(system * (n * columns)).load(member.min(n - 1) + at * n);
    let mut row: Vec<Num<'b>> =
        (0..n).map(|at| column(matrices, n, at)).chain((0..k).map(|at| column(sides, k, at))).collect();
    let from = |lane: Val<'b>, value: Num<'b>| value.map(|part| part.shuffle(Shuffle::Index, lane));

    let (mut place, mut is_singular, mut pivots) = (member, b.bool(false), Vec::new());
    // The row that changed places with this thread's number.
    let mut exchanged = member;
    for j in 0..n {
        let (own, at) = (size(row[j as usize]), j as usize);
        // The first of the largest wins. A NaN wins only if it is there already.
        let own = own.is_nan().select(place.eq(j).select(own.lit(f64::INFINITY), -1), own);
        let mut best = ((place.ge(j) & place.lt(n)).select(own, -2), place * WARP + block.lane);
        for distance in (0..width.ilog2()).map(|step| 1_u32 << step) {
            let other = (best.0.shuffle(Shuffle::Xor, distance), best.1.shuffle(Shuffle::Xor, distance));
            let wins = other.0.gt(best.0) | (other.0.eq(best.0) & other.1.lt(best.1));
            best = (wins.select(other.0, best.0), wins.select(other.1, best.1));
        }
        let pivot = best.1 % WARP;
        place = block.lane.eq(pivot).select(place.lit(j), place.eq(j).select(best.1 / WARP, place));
        is_singular = is_singular | best.0.eq(0);
        let (factor, is_below) = (divide(row[at], from(pivot, row[at])), place.gt(j) & best.0.ne(0));
        for entry in &mut row[at + 1..] {
            *entry = Num::select(is_below, subtract_product(*entry, factor, from(pivot, *entry)), *entry);
        }
        if k == 0 {
            row[at] = Num::select(is_below, factor, row[at]);
            exchanged = member.eq(j).select(best.1 / WARP, exchanged);
        }
        pivots.push(pivot);
    }
    let is_own = which.lt(count) & member.lt(n);
    if k == 0 {
        return b.when(is_own, || {
            let record = records.offset(which * (n * n + n + 1));
            (0_u32..).zip(&row).for_each(|(column, &entry)| record.store(place + column * n, entry));
            record.store(member + n * n, from_real(dtype, exchanged));
        });
    }

    let (matrix, unknowns) = row.split_at_mut(n as usize);
    for (j, (&entry, &pivot)) in (0..n).zip(matrix.iter().zip(&pivots)).rev() {
        for rest in unknowns.iter_mut() {
            let known = divide(from(pivot, *rest), from(pivot, entry));
            *rest =
                Num::select(place.lt(j), subtract_product(*rest, entry, known), Num::select(place.eq(j), known, *rest));
        }
    }
    b.when(is_own, || {
        let record = records.offset(which * (n * k + 1));
        (0_u32..).zip(&*unknowns).for_each(|(side, &value)| record.store(place + side * n, value));
        b.when(member.eq(0), || record.store(member.lit(n * k), from_real(dtype, is_singular)));
    });
}
