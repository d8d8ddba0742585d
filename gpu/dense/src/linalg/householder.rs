//! QR factors, by panels of reflectors.
//!
//! Invariant: the signs are LAPACK's, and no column is ever dropped for being small.

use faer::linalg::matmul::matmul;
use faer::reborrow::{Reborrow, ReborrowMut};
use faer::{Accum, ColRef, MatMut, MatRef, Par};

use super::elimination::{substitute, subtract_multiple};
use super::{Entry, Parts, column, subtract_product};
use crate::{Failure, zeroed};

/// How many reflectors are applied together, and on how few columns that does not pay.
const PANEL: usize = 32;
const FEW_COLUMNS: usize = 8;

pub(super) fn qr<T: Entry>(a: MatRef<'_, T>, parts: Parts<'_, T>, par: Par) -> Result<bool, Failure> {
    let Parts { first: mut r, second: mut q, values: factors } = parts;
    r.copy_from(a);
    let panels = (0..factors.len()).step_by(PANEL).map(|start| start..(start + PANEL).min(a.nrows()).min(a.ncols()));
    for range in panels.clone() {
        let (mut panel, rest) = r.rb_mut().get_mut(range.start.., range.start..).split_at_col_mut(range.len());
        let factors = &mut factors[range];
        for (j, factor) in factors.iter_mut().enumerate() {
            let (left, right) = panel.rb_mut().get_mut(j.., j..).split_at_col_mut(1);
            let entries = column(left, 0);
            *factor = make_reflector(entries);
            reflect(&entries[1..], factor.conjugate(), right);
        }
        reflect_by_panel(panel, factors, rest, true, par)?;
    }
    (0..q.ncols()).for_each(|j| q[(j, j)] = T::from(1.0));
    for range in panels.rev().filter(|_| q.ncols() > 0).collect::<Vec<_>>() {
        let (panel, rest) =
            (r.rb_mut().get_mut(range.start.., range.clone()), q.rb_mut().get_mut(range.start.., range.start..));
        reflect_by_panel(panel, &factors[range], rest, false, par)?;
    }
    Ok(true)
}

/// Leaves the reflected column's one entry, then the reflector's vector but for its leading 1. Returns its factor.
fn make_reflector<T: Entry>(entries: &mut [T]) -> T {
    let (head, [re, im], tail) = (entries[0], entries[0].parts(), ColRef::from_slice(&entries[1..]).norm_l2());
    if tail == 0.0 && im == 0.0 {
        return T::from(0.0);
    }
    let reflected = T::from(-re.hypot(im).hypot(tail).copysign(re));
    entries[0] = reflected;
    entries[1..].iter_mut().for_each(|entry| *entry = entry.divided_by(head - reflected));
    (reflected - head).divided_by(reflected)
}

fn reflect<T: Entry>(tail: &[T], factor: T, mut target: MatMut<'_, T>) {
    for j in 0..target.ncols() {
        let (head, rest) = column(target.rb_mut(), j).split_at_mut(1);
        let mut sums = [T::from(0.0); 4];
        for (vector, entries) in tail.chunks(4).zip(rest.chunks(4)) {
            (sums.iter_mut().zip(vector).zip(entries)).for_each(|((sum, &v), &x)| *sum += v.conjugate() * x);
        }
        let mut weight = head[0];
        sums.into_iter().for_each(|sum| weight += sum);
        head[0] -= weight * factor;
        subtract_multiple(rest, tail, weight * factor);
    }
}

/// Multiplies `target` by the product of a panel's reflectors, or by its adjoint.
fn reflect_by_panel<T: Entry>(
    mut panel: MatMut<'_, T>,
    factors: &[T],
    mut target: MatMut<'_, T>,
    adjoint: bool,
    par: Par,
) -> Result<(), Failure> {
    let (rows, count, columns) = (panel.nrows(), factors.len(), target.ncols());
    let factor = |j: usize| if adjoint { factors[j].conjugate() } else { factors[j] };
    if columns <= FEW_COLUMNS {
        for j in (0..count).map(|step| if adjoint { step } else { count - 1 - step }) {
            reflect(&column(panel.rb_mut(), j)[j + 1..], factor(j), target.rb_mut().get_mut(j.., ..));
        }
        return Ok(());
    }
    let mut scratch = zeroed::<T>(count * (2 * rows + count + columns))?;
    let (tall, wide) = scratch.split_at_mut(2 * rows * count);
    let (mut vectors, mut scaled) = MatMut::from_column_major_slice_mut(tall, rows, 2 * count).split_at_col_mut(count);
    for (j, row) in (0..count).flat_map(|j| (j..rows).map(move |row| (j, row))) {
        vectors[(row, j)] = if row == j { T::from(1.0) } else { panel[(row, j)] };
        scaled[(row, j)] = vectors[(row, j)].conjugate() * factor(j);
    }
    // Each reflector's weights are what it would take from the target, less what those before it have taken.
    let (mut overlaps, mut weights) =
        MatMut::from_column_major_slice_mut(wide, count, count + columns).split_at_col_mut(count);
    matmul(overlaps.rb_mut(), Accum::Replace, scaled.rb().transpose(), vectors.rb(), T::from(1.0), par);
    matmul(weights.rb_mut(), Accum::Replace, scaled.rb().transpose(), target.rb(), T::from(1.0), par);
    substitute(overlaps.rb(), weights.rb_mut(), adjoint, true, par);
    subtract_product(target, vectors.rb(), weights.rb(), par);
    Ok(())
}
