//! Kernels for the LU and Cholesky factors of small matrices, and for substitution.
//!
//! Invariant: pivots are chosen as LAPACK chooses them, and a zero pivot leaves the factors finite.

use std::rc::Rc;

use frit_dense::{Operation, Problem};

use super::Stack;
use super::team::{Job, Matrix, Team, block_threads};
use crate::array::DType;
use crate::device::Device;
use crate::element::{Elements, Num, Slot};
use crate::error::Result;
use crate::kernel::{Builder, Sharing, Ty, Val, WARP};
use crate::routines::entry::{conjugate, divide, size, subtract_product};

/// A warp shares a right side of more than this many rows, unless there are so many sides for each multiprocessor.
const SOLO_ROWS: usize = 16;
const SOLO_SIDES: usize = 256;

pub(super) fn lu(device: &Rc<Device>, stack: Stack) -> Result<()> {
    if super::rows::suits(device, stack) {
        return super::rows::eliminate(device, stack);
    }
    stack.launch(device, stack.team_size(), 0, |Job { team, input, first: a, values: pivots, .. }| {
        team.copy(input, a);
        team.count(0, pivots.rows, |j| {
            let (pivot, largest) = team.first_largest(j, a.rows, |row| size(a.get(row, j)));
            team.once(|| pivots.set_real(j, 0, pivot));
            team.meet();
            team.share(0, a.columns, |column| a.swap((j, column), (pivot, column)));
            team.b.when(largest.ne(0), || {
                let head = a.get(j, j);
                team.share(j + 1, a.rows, |row| a.set(row, j, divide(a.get(row, j), head)));
                team.share_entries(a, j + 1, |row, column| {
                    a.set(row, column, subtract_product(a.get(row, column), a.get(row, j), a.get(j, column)));
                });
            });
        });
    })
}

pub(super) fn cholesky(device: &Rc<Device>, stack: Stack) -> Result<()> {
    stack.launch(device, stack.team_size(), 0, |Job { team, input, first: a, failed, .. }| {
        team.copy(input, a);
        let is_definite = team.b.variable(team.b.bool(true));
        team.count(0, a.rows, |j| {
            let square = a.get(j, j).re;
            let root = square.sqrt();
            is_definite.set(is_definite.get() & !square.le(0));
            team.share(j + 1, a.rows, |row| a.set(row, j, a.get(row, j).map(|part| part / root)));
            team.once(|| a.set_real(j, j, root));
            team.share_entries(a, j + 1, |row, column| {
                a.set(row, column, subtract_product(a.get(row, column), a.get(row, j), conjugate(a.get(column, j))));
            });
        });
        team.once(|| failed.set_real(0, 0, !is_definite.get()));
    })
}

pub(super) fn permutation(device: &Rc<Device>, stack: Stack) -> Result<()> {
    stack.launch(device, 1, 0, |Job { team, input: pivots, values: order, .. }| {
        team.count(0, order.rows, |row| order.set_real(row, 0, row));
        team.count(0, order.rows, |row| order.swap((row, 0), (row_number(pivots.get(row, 0), order.rows), 0)));
    })
}

fn row_number<'b>(pivot: Num<'b>, rows: Val<'b>) -> Val<'b> {
    pivot.re.to(Ty::I32).max(0).min(rows - 1)
}

/// A general system is factored first. Then each right side gets a thread, or a warp.
pub(super) fn solve(device: &Rc<Device>, stack: Stack) -> Result<()> {
    let (Problem { operation, n, k, .. }, dtype) = (stack.problem, stack.dtype);
    if operation == Operation::Solve && super::rows::suits(device, stack) {
        return super::rows::eliminate(device, stack);
    }
    let (mut matrices, mut step, mut _factors) = (stack.matrices, n * n, None);
    if operation == Operation::Solve {
        let problem = Problem { operation: Operation::Lu, ..stack.problem };
        step = problem.offsets()[4];
        matrices = _factors.insert(device.allocate(stack.count * step * dtype.size())?).address();
        lu(device, Stack { problem, records: matrices, ..stack })?;
    }
    let sides = stack.count * k;
    let size = if n > SOLO_ROWS && sides < SOLO_SIDES * device.target().processors as usize { WARP } else { 1 };
    let kernel = device.long_kernel(&("substitute", operation, dtype, size), |b| {
        build_substitution(&b, operation, dtype, size);
        b.finish("substitute", block_threads(size))
    })?;
    let args = [matrices, stack.sides, stack.records, sides as u64, step as u64, n as u64, k as u64];
    device.launch_long(&kernel, sides.div_ceil((block_threads(size) / size) as usize), &args, stack.effort())
}

fn build_substitution<'b>(b: &'b Builder, operation: Operation, dtype: DType, team_size: u32) {
    let [matrices, sides, records] =
        [Sharing::ReadOnly, Sharing::ReadOnly, Sharing::Plain].map(|sharing| Elements::param(b, dtype, sharing));
    let [total, step, n, k] = [(); 4].map(|()| b.param(Ty::U32));
    let (team, number) = Team::new(b, team_size);
    b.when(number.lt(total), || {
        let (which, side, wide) = (number / k, number % k, |value: Val<'b>| value.to(Ty::I64));
        let matrix = |elements| Matrix { elements, rows: n.to(Ty::I32), columns: n.to(Ty::I32) };
        let (a, given) = (matrices.offset(wide(which) * wide(step)), sides.offset(wide(number) * wide(n)));
        let record = records.offset(wide(which) * wide(n * k + 1));
        let (a, x, failed) = (matrix(a), matrix(record.offset(side * n)), matrix(record.offset(n * k)));
        team.share(0, a.rows, |row| x.set(row, 0, given.load(row)));
        if let Operation::Triangular { lower, unit } = operation {
            return substitute(team, a, x, lower, unit);
        }
        // The pivots follow the factors, as one more column.
        team.once(|| team.count(0, a.rows, |row| x.swap((row, 0), (row_number(a.get(row, a.columns), a.rows), 0))));
        team.meet();
        substitute(team, a, x, true, true);
        substitute(team, a, x, false, false);
        team.once(|| {
            b.when(side.eq(0), || {
                let is_singular = b.variable(b.bool(false));
                team.count(0, a.rows, |j| is_singular.set(is_singular.get() | size(a.get(j, j)).eq(0)));
                failed.set_real(0, 0, is_singular.get());
            });
        });
    });
}

/// A lone thread goes by rows and a team by columns, but each unknown loses its terms in the same order.
fn substitute<'b>(team: Team<'b>, a: Matrix<'b>, x: Matrix<'b>, lower: bool, unit: bool) {
    let at = |step: Val<'b>| if lower { step } else { a.rows - 1 - step };
    team.count(0, a.rows, |step| {
        let (own, rest) = (at(step), Slot::new(x.get(at(step), 0)));
        if team.size == 1 {
            team.count(0, step, |j| rest.set(subtract_product(rest.get(), a.get(own, at(j)), x.get(at(j), 0))));
        }
        let known = if unit { rest.get() } else { divide(rest.get(), a.get(own, own)) };
        if team.size > 1 {
            team.share(step + 1, a.rows, |i| {
                x.set(at(i), 0, subtract_product(x.get(at(i), 0), a.get(at(i), own), known))
            });
        }
        team.once(|| x.set(own, 0, known));
    });
    team.meet();
}
