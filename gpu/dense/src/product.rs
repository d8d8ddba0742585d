//! Matrix products, by faer.

use bytemuck::{Pod, cast_slice, cast_slice_mut};
use faer::linalg::matmul::triangular::{self, BlockStructure};
use faer::traits::ComplexField;
use faer::traits::math_utils::one;
use faer::{Accum, MatMut, MatRef, Par, c32, c64};
use rayon::prelude::*;

use crate::{Field, few_rows};

/// About how many multiply-adds it takes to repay waking another thread.
const SHARED_WORK: usize = 1 << 20;
/// Half of a smaller product takes as long as all of it, since tiles straddle the diagonal.
const SYMMETRIC_SIDE: usize = 64;
/// A triangle is mirrored in bands this wide, whose cache lines are used whole.
const MIRRORED_COLUMNS: usize = 16;

/// A stack of matrices somewhere within `bytes`. Positions count elements.
#[derive(Clone, Copy)]
pub struct Matrices<'a> {
    pub bytes: &'a [u8],
    pub first: usize,
    /// From one matrix to the next, from row to row, and from column to column.
    pub strides: [isize; 3],
}

/// Fills `product`, in C order, with as many products of `m` by `k` and `k` by `n` matrices as it holds.
/// No size is 0.
pub fn matmul(field: Field, sizes: [usize; 3], a: Matrices<'_>, b: Matrices<'_>, product: &mut [u8], threads: usize) {
    let multiply = match field {
        Field::F32 => multiply::<f32>,
        Field::F64 => multiply::<f64>,
        Field::C32 => multiply::<c32>,
        Field::C64 => multiply::<c64>,
    };
    multiply(sizes, a, b, product, threads);
}

fn multiply<T: ComplexField + Pod>(
    [m, n, k]: [usize; 3],
    a: Matrices<'_>,
    b: Matrices<'_>,
    product: &mut [u8],
    threads: usize,
) {
    let product: &mut [T] = cast_slice_mut(product);
    let (count, work) = (product.len() / (m * n), (m * n).saturating_mul(k));
    let one_product = |par: Par, (which, elements): (usize, &mut [T])| {
        let result = MatMut::from_row_major_slice_mut(elements, m, n);
        let (a, b) = (a.matrix::<T>(which, m, k), b.matrix::<T>(which, k, n));
        let is_transpose = (a.as_ptr(), a.row_stride(), a.col_stride()) == (b.as_ptr(), b.col_stride(), b.row_stride());
        if is_transpose && m == n && m >= SYMMETRIC_SIDE {
            symmetric(result, a, b, par);
        } else if few_rows::suits(a, b) {
            few_rows::multiply(result, a, b, par);
        } else {
            faer::linalg::matmul::matmul(result, Accum::Replace, a, b, one::<T>(), par);
        }
    };
    if threads > 1 && count >= threads && work.saturating_mul(count) >= SHARED_WORK {
        product.par_chunks_mut(m * n).enumerate().for_each(|each| one_product(Par::Seq, each));
    } else {
        let par = if threads > 1 && work >= SHARED_WORK { Par::rayon(threads) } else { Par::Seq };
        product.chunks_mut(m * n).enumerate().for_each(|each| one_product(par, each));
    }
}

/// The product of a matrix and its transpose, of which one triangle is a copy of the other.
fn symmetric<T: ComplexField + Pod>(mut result: MatMut<'_, T>, a: MatRef<'_, T>, b: MatRef<'_, T>, par: Par) {
    let (lower, whole, side) = (BlockStructure::TriangularLower, BlockStructure::Rectangular, result.nrows());
    triangular::matmul(result.as_mut().transpose_mut(), lower, Accum::Replace, a, whole, b, whole, one::<T>(), par);
    for first in (0..side).step_by(MIRRORED_COLUMNS) {
        for row in first..side {
            (first..row.min(first + MIRRORED_COLUMNS)).for_each(|column| result[(row, column)] = result[(column, row)]);
        }
    }
}

impl<'a> Matrices<'a> {
    fn matrix<T: Pod>(self, which: usize, rows: usize, columns: usize) -> MatRef<'a, T> {
        let (elements, [step, down, across]): (&[T], _) = (cast_slice(self.bytes), self.strides);
        let first = self.first as isize + which as isize * step;
        let (bottom, right) = ((rows as isize - 1) * down, (columns as isize - 1) * across);
        assert!([0, bottom, right, bottom + right].iter().all(|corner| ((first + corner) as usize) < elements.len()));
        // SAFETY: the four corners lie within the slice, and so do the elements between them.
        unsafe { MatRef::from_raw_parts(elements.as_ptr().offset(first), rows, columns, down, across) }
    }
}
