//! Kernels for the eigenvalues and singular values of many tiny matrices, by Jacobi's rotations, a thread for each.
//!
//! Invariant: the matrix is first scaled by a power of two, so that no square overflows.

use std::rc::Rc;

use frit_dense::{Operation, Problem};

use super::team::{Job, Matrix, Team};
use super::{Stack, householder};
use crate::device::Device;
use crate::element::{Num, Slot};
use crate::error::Result;
use crate::kernel::{Ty, Val};
use crate::routines::entry::{add_product, conjugate, larger, size, squared_magnitude, subtract_product};

/// Convergence is quadratic, and takes under ten. Rounding errors alone can keep rotations going past that.
const MOST_SWEEPS: i32 = 30;

pub(super) fn rotate(device: &Rc<Device>, stack: Stack) -> Result<()> {
    let Problem { operation, m, n, .. } = stack.problem;
    let scratch = device.allocate(stack.count * m * n * stack.dtype.size())?;
    stack.launch(device, 1, scratch.address(), if operation == Operation::Eigh { eigh } else { svd })
}

fn eigh(Job { team, input, first: vectors, values, failed, scratch: a, .. }: Job<'_>) {
    let scale = scale_of(team, input);
    team.share_entries(a, 0, |row, column| {
        let lower = input.get(row.max(column), row.min(column)).map(|part| part / scale);
        a.set(row, column, Num::select(row.lt(column), conjugate(lower), lower));
    });
    // With no columns, it has no rows to rotate either.
    let vectors = Matrix { rows: vectors.columns, ..vectors };
    sweep(team, vectors, a.columns, |p, q| {
        let (top, bottom, coupling) = (a.get(p, p).re, a.get(q, q).re, a.get(p, q));
        let rotation = Rotation::clearing(top, bottom, coupling);
        team.b.when(rotation.is_needed, || {
            rotation.apply(team, a, p, q);
            a.set_real(p, p, top - rotation.shift);
            a.set_real(q, q, bottom + rotation.shift);
            [(p, q), (q, p)].into_iter().for_each(|(row, column)| a.set_real(row, column, top.lit(0)));
            team.count(0, a.rows, |other| {
                [p, q].into_iter().for_each(|row| a.set(row, other, conjugate(a.get(other, row))));
            });
        });
        rotation
    });
    team.count(0, a.rows, |j| values.set_real(j, 0, a.get(j, j).re * scale));
    sort(team, values, |a, b| a.lt(b), &[vectors]);
    failed.set_real(0, 0, a.rows.lit(0));
}

/// Rotates the columns until they are orthogonal. Their QR factors then give U, even where some have vanished.
fn svd<'b>(Job { team, input, first: u, second: v, values, failed, scratch: a }: Job<'b>) {
    let scale = scale_of(team, input);
    team.share_entries(a, 0, |row, column| a.set(row, column, input.get(row, column).map(|part| part / scale)));
    let dot = |p: Val<'b>, q: Val<'b>| {
        let sum = Slot::zero(team.b, a.elements.dtype);
        team.count(0, a.rows, |row| sum.set(add_product(sum.get(), conjugate(a.get(row, p)), a.get(row, q))));
        sum.get()
    };
    sweep(team, v, a.columns, |p, q| {
        let rotation = Rotation::clearing(dot(p, p).re, dot(q, q).re, dot(p, q));
        team.b.when(rotation.is_needed, || rotation.apply(team, a, p, q));
        rotation
    });
    team.count(0, a.columns, |j| values.set_real(j, 0, dot(j, j).re));
    sort(team, values, |a, b| a.gt(b), &[a, v]);
    householder::factor(team, a, u, values);
    team.count(0, a.columns, |j| values.set_real(j, 0, a.get(j, j).re.abs() * scale));
    // U's columns want R's signs, which V's can take just as well.
    team.share_entries(v, 0, |row, j| {
        v.set(row, j, v.get(row, j).map(|part| a.get(j, j).re.lt(0).select(-part, part)))
    });
    // Rounding may have changed the order of two values that are all but equal.
    sort(team, values, |a, b| a.gt(b), &[Matrix { rows: v.rows.gt(0).select(u.rows, 0), ..u }, v]);
    team.count(0, v.rows, |row| {
        team.count(0, row + 1, |column| {
            let (below, above) = (v.get(row, column), v.get(column, row));
            v.set(row, column, conjugate(above));
            v.set(column, row, conjugate(below));
        });
    });
    failed.set_real(0, 0, a.rows.lit(0));
}

/// A power of two near the largest entry.
fn scale_of<'b>(team: Team<'b>, a: Matrix<'b>) -> Val<'b> {
    let (ty, bits, exponent, least) = match a.elements.dtype.register() {
        Ty::F32 => (Ty::F32, Ty::U32, u64::from(f32::INFINITY.to_bits()), f32::MIN_POSITIVE.into()),
        _ => (Ty::F64, Ty::U64, f64::INFINITY.to_bits(), f64::MIN_POSITIVE),
    };
    let largest = team.b.variable(team.b.float(ty, least));
    team.share_entries(a, 0, |row, column| {
        largest.set(larger(largest.get(), size(a.get(row, column).map(|x| x * 0.5))))
    });
    (largest.get().bitcast(bits) & exponent).bitcast(ty)
}

/// Offers `step` each pair of `n` columns until it rotates none, and gathers its rotations in `vectors`.
fn sweep<'b>(team: Team<'b>, vectors: Matrix<'b>, n: Val<'b>, step: impl FnOnce(Val<'b>, Val<'b>) -> Rotation<'b>) {
    team.share_entries(vectors, 0, |row, column| vectors.set_real(row, column, row.eq(column)));
    team.b.block(|converged| {
        team.count(0, n.lit(MOST_SWEEPS), |_| {
            let has_rotated = team.b.variable(team.b.bool(false));
            team.count(0, n, |p| {
                team.count(p + 1, n, |q| {
                    let rotation = step(p, q);
                    team.b.when(rotation.is_needed, || {
                        rotation.apply(team, vectors, p, q);
                        has_rotated.set(true);
                    });
                });
            });
            team.b.leave_if(!has_rotated.get(), converged);
        });
    });
}

/// Orders the values, and the columns of `others` with them.
fn sort<'b>(team: Team<'b>, values: Matrix<'b>, precedes: fn(Val<'b>, Val<'b>) -> Val<'b>, others: &[Matrix<'b>]) {
    team.count(0, values.rows, |p| {
        team.count(p + 1, values.rows, |q| {
            team.b.when(precedes(values.get(q, 0).re, values.get(p, 0).re), || {
                values.swap((p, 0), (q, 0));
                others.iter().for_each(|other| team.count(0, other.rows, |row| other.swap((row, p), (row, q))));
            });
        });
    });
}

#[derive(Clone, Copy)]
struct Rotation<'b> {
    is_needed: Val<'b>,
    cosine: Val<'b>,
    sine: Num<'b>,
    /// What it moves from the first diagonal entry to the second.
    shift: Val<'b>,
}

impl<'b> Rotation<'b> {
    /// The one that makes a Hermitian matrix of two rows diagonal. `coupling` is its upper corner.
    fn clearing(top: Val<'b>, bottom: Val<'b>, coupling: Num<'b>) -> Rotation<'b> {
        let epsilon = if top.ty() == Ty::F32 { f32::EPSILON.into() } else { f64::EPSILON };
        let magnitude = squared_magnitude(coupling).sqrt();
        let cotangent = (bottom - top) / (magnitude * 2.0);
        let tangent = (1.0 / (cotangent.abs() + cotangent.fma(cotangent, 1.0).sqrt())).copysign(cotangent);
        let cosine = 1.0 / tangent.fma(tangent, 1.0).sqrt();
        Rotation {
            is_needed: magnitude.gt(larger((top * bottom).abs().sqrt(), top.lit(epsilon)) * epsilon),
            cosine,
            sine: coupling.map(|part| part / magnitude * (tangent * cosine)),
            shift: tangent * magnitude,
        }
    }

    fn apply(self, team: Team<'b>, a: Matrix<'b>, p: Val<'b>, q: Val<'b>) {
        team.count(0, a.rows, |row| {
            let (x, y) = (a.get(row, p), a.get(row, q));
            a.set(row, p, subtract_product(x.map(|part| part * self.cosine), conjugate(self.sine), y));
            a.set(row, q, add_product(y.map(|part| part * self.cosine), self.sine, x));
        });
    }
}
