//! Singular values and eigenvalues, by faer.
//!
//! Invariant: faer sees only finite matrices, scaled by a power of two so that their largest entry is about 1.

use faer::diag::DiagMut;
use faer::dyn_stack::{MemBuffer, MemStack, StackReq};
use faer::linalg::evd::{self, ComputeEigenvectors};
use faer::linalg::svd::{self, ComputeSvdVectors};
use faer::reborrow::{Reborrow, ReborrowMut};
use faer::{MatMut, MatRef, Par, c64};

use super::{Entry, Parts};
use crate::{Failure, zeroed};

pub(super) fn svd<T: Entry>(a: MatRef<'_, T>, parts: Parts<'_, T>, par: Par) -> Result<bool, Failure> {
    let (Parts { first: u, second: mut adjoint, values }, (m, n)) = (parts, a.shape());
    let wanted = match u.ncols() {
        0 => ComputeSvdVectors::No,
        columns if columns == m => ComputeSvdVectors::Full,
        _ => ComputeSvdVectors::Thin,
    };
    let scratch = svd::svd_scratch::<T>(m, n, wanted, wanted, par, Default::default());
    let converged = scaled(a, values, scratch, |a, values, stack| {
        let (values, v) = (DiagMut::from_slice_mut(values), unless_empty(adjoint.rb_mut()));
        svd::svd(a, values, unless_empty(u), v, par, stack, Default::default()).is_ok()
    })?;
    for (row, column) in (0..adjoint.nrows()).flat_map(|row| (0..=row).map(move |column| (row, column))) {
        let (below, above) = (adjoint[(row, column)], adjoint[(column, row)]);
        (adjoint[(row, column)], adjoint[(column, row)]) = (above.conjugate(), below.conjugate());
    }
    Ok(converged)
}

pub(super) fn eigh<T: Entry>(a: MatRef<'_, T>, parts: Parts<'_, T>, par: Par) -> Result<bool, Failure> {
    let scratch = evd::self_adjoint_evd_scratch::<T>(a.nrows(), wanted(&parts), par, Default::default());
    scaled(a, parts.values, scratch, |a, values, stack| {
        let (values, vectors) = (DiagMut::from_slice_mut(values), unless_empty(parts.first));
        evd::self_adjoint_evd(a, values, vectors, par, stack, Default::default()).is_ok()
    })
}

pub(super) fn complex_eig(a: MatRef<'_, c64>, parts: Parts<'_, c64>, par: Par) -> Result<bool, Failure> {
    balanced(a, parts, |a, parts| complex_eigenpairs(a, parts, par))
}

pub(super) fn real_eig(a: MatRef<'_, f64>, parts: Parts<'_, c64>, par: Par) -> Result<bool, Failure> {
    balanced(a, parts, |a, parts| real_eigenpairs(a, parts, par))
}

/// Has `decompose` work on a similar matrix in which each row is about as long as its column. Errors are relative to
/// the largest entry, so without this a change of units would spoil the eigenvalues.
fn balanced<T: Entry>(
    a: MatRef<'_, T>,
    parts: Parts<'_, c64>,
    decompose: impl FnOnce(MatRef<'_, T>, Parts<'_, c64>) -> Result<bool, Failure>,
) -> Result<bool, Failure> {
    let (Parts { first: mut vectors, mut second, values }, n) = (parts, a.nrows());
    let (mut elements, mut scales) = (zeroed::<T>(n * n)?, zeroed::<f64>(n)?);
    let mut similar = MatMut::from_column_major_slice_mut(&mut elements, n, n);
    similar.copy_from(a);
    scales.fill(1.0);
    let mut has_changed = true;
    while std::mem::take(&mut has_changed) {
        for (j, scale) in scales.iter_mut().enumerate() {
            let (column, row) = (similar.rb().col(j).norm_l2(), similar.rb().row(j).norm_l2());
            let factor = ((row.log2() - column.log2()) / 2.0).round().exp2();
            if (1e-150..1e150).contains(&(*scale * factor)) && column * factor + row / factor < 0.95 * (column + row) {
                for other in (0..n).filter(|&other| other != j) {
                    similar[(other, j)] *= T::from(factor);
                    similar[(j, other)] *= T::from(1.0 / factor);
                }
                (*scale, has_changed) = (*scale * factor, true);
            }
        }
    }
    let converged = decompose(similar.rb(), Parts { first: vectors.rb_mut(), second: second.rb_mut(), values })?;
    for j in 0..vectors.ncols() {
        scales.iter().enumerate().for_each(|(row, &scale)| vectors[(row, j)] *= scale);
    }
    Ok(converged)
}

fn complex_eigenpairs(a: MatRef<'_, c64>, parts: Parts<'_, c64>, par: Par) -> Result<bool, Failure> {
    let scratch = evd::evd_scratch::<c64>(a.nrows(), ComputeEigenvectors::No, wanted(&parts), par, Default::default());
    scaled(a, parts.values, scratch, |a, values, stack| {
        let (values, vectors) = (DiagMut::from_slice_mut(values), unless_empty(parts.first));
        evd::evd_cplx(a, values, None, vectors, par, stack, Default::default()).is_ok()
    })
}

fn real_eigenpairs(a: MatRef<'_, f64>, mut parts: Parts<'_, c64>, par: Par) -> Result<bool, Failure> {
    let (n, count) = (a.nrows(), parts.first.ncols());
    let scratch = evd::evd_scratch::<f64>(n, ComputeEigenvectors::No, wanted(&parts), par, Default::default());
    let (mut values, mut elements) = (zeroed::<f64>(2 * n)?, zeroed::<f64>(n * count)?);
    let mut vectors = MatMut::from_column_major_slice_mut(&mut elements, n, count);
    let converged = scaled(a, &mut values, scratch, |a, values, stack| {
        let (re, im) = values.split_at_mut(n);
        let (re, im) = (DiagMut::from_slice_mut(re), DiagMut::from_slice_mut(im));
        evd::evd_real(a, re, im, None, unless_empty(vectors.rb_mut()), par, stack, Default::default()).is_ok()
    })?;
    // A conjugate pair shares two columns: the first vector's real parts, and its imaginary ones.
    let mut j = 0;
    while j < n {
        let is_pair = values[n + j] != 0.0 && j + 1 < n;
        for (at, sign) in [(j, 1.0), (j + 1, -1.0)].into_iter().take(1 + usize::from(is_pair)) {
            parts.values[at] = c64::new(values[j], sign * values[n + j]);
            for row in 0..count {
                let im = if is_pair { sign * vectors[(row, j + 1)] } else { 0.0 };
                parts.first[(row, at)] = c64::new(vectors[(row, j)], im);
            }
        }
        j += 1 + usize::from(is_pair);
    }
    Ok(converged)
}

fn wanted<T>(parts: &Parts<'_, T>) -> ComputeEigenvectors {
    if parts.first.ncols() > 0 { ComputeEigenvectors::Yes } else { ComputeEigenvectors::No }
}

fn unless_empty<T>(matrix: MatMut<'_, T>) -> Option<MatMut<'_, T>> {
    (matrix.ncols() > 0).then_some(matrix)
}

/// Has `decompose` find the values of a scaled copy of `a`, and scales them back.
fn scaled<T: Entry>(
    a: MatRef<'_, T>,
    values: &mut [T],
    scratch: StackReq,
    decompose: impl FnOnce(MatRef<'_, T>, &mut [T], &mut MemStack) -> bool,
) -> Result<bool, Failure> {
    let (m, n) = a.shape();
    let mut copy = zeroed::<T>(m * n)?;
    MatMut::from_column_major_slice_mut(&mut copy, m, n).copy_from(a);
    let sizes = || copy.iter().flat_map(|entry| entry.parts()).map(f64::abs);
    if !sizes().all(f64::is_finite) {
        return Ok(false);
    }
    let exponent = sizes().fold(0.0, f64::max).log2().clamp(-1000.0, 1000.0) as i32;
    let (down, up) = (T::from(2_f64.powi(-exponent)), T::from(2_f64.powi(exponent)));
    copy.iter_mut().for_each(|entry| *entry *= down);
    let mut memory = MemBuffer::try_new(scratch).map_err(|_| Failure::NoMemory)?;
    let converged = decompose(MatRef::from_column_major_slice(&copy, m, n), values, MemStack::new(&mut memory));
    values.iter_mut().for_each(|value| *value *= up);
    Ok(converged)
}
