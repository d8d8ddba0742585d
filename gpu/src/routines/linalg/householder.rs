//! A kernel for the QR factors of small matrices.
//!
//! Invariant: the signs are LAPACK's, and R's diagonal is real.

use std::rc::Rc;

use super::Stack;
use super::team::{Job, Matrix, Team};
use crate::device::Device;
use crate::element::{Num, Slot};
use crate::error::Result;
use crate::kernel::Val;
use crate::routines::entry::{
    add_product, conjugate, divide, from_real, larger, multiply, size, squared_magnitude, subtract, subtract_product,
};

pub(super) fn qr(device: &Rc<Device>, stack: Stack) -> Result<()> {
    stack.launch(device, stack.team_size(), 0, |Job { team, input, first, second, values, .. }| {
        team.copy(input, first);
        factor(team, first, second, values);
    })
}

/// Leaves R and the reflectors in `a`, and fills `q` and the reflectors' `factors`.
pub(super) fn factor<'b>(team: Team<'b>, a: Matrix<'b>, q: Matrix<'b>, factors: Matrix<'b>) {
    team.count(0, factors.rows, |j| {
        let head = a.get(j, j);
        let largest = team.b.variable(head.as_complex().im.abs());
        team.count(j + 1, a.rows, |row| largest.set(larger(largest.get(), size(a.get(row, j)))));
        let (scale, sum) = (larger(largest.get(), head.re.abs()), team.b.variable(head.re.lit(0)));
        team.count(j, a.rows, |row| sum.set(sum.get() + squared_magnitude(a.get(row, j).map(|part| part / scale))));
        let reflected = from_real(head.dtype, -(sum.get().sqrt() * scale).copysign(head.re));
        let factor = subtract(reflected, head).map(|part| part / reflected.re);
        team.meet();
        let reflect_columns = || {
            team.once(|| {
                a.set(j, j, reflected);
                factors.set(j, 0, factor);
            });
            team.share(j + 1, a.rows, |row| a.set(row, j, divide(a.get(row, j), subtract(head, reflected))));
            team.share(j + 1, a.columns, |column| reflect(team, a, j, conjugate(factor), a, column));
        };
        team.b.if_else(largest.get().ne(0), reflect_columns, || team.once(|| factors.set_real(j, 0, j.lit(0))));
    });
    team.meet();
    team.share(0, q.columns, |column| {
        team.count(0, q.rows, |row| q.set_real(row, column, row.eq(column)));
        let count = factors.rows.min(column + 1);
        team.count(0, count, |step| reflect(team, a, count - 1 - step, factors.get(count - 1 - step, 0), q, column));
    });
}

/// Applies the reflector in column `j` of `a` to a column of `target`.
fn reflect<'b>(team: Team<'b>, a: Matrix<'b>, j: Val<'b>, factor: Num<'b>, target: Matrix<'b>, column: Val<'b>) {
    let sum = Slot::new(target.get(j, column));
    team.count(j + 1, a.rows, |row| sum.set(add_product(sum.get(), conjugate(a.get(row, j)), target.get(row, column))));
    let weight = multiply(sum.get(), factor);
    target.set(j, column, subtract(target.get(j, column), weight));
    team.count(j + 1, a.rows, |row| {
        target.set(row, column, subtract_product(target.get(row, column), a.get(row, j), weight));
    });
}
