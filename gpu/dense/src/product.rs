//! Matrix products, by faer.

use bytemuck::{Pod, cast_slice, cast_slice_mut};
use faer::traits::ComplexField;
use faer::traits::math_utils::one;
use faer::{Accum, MatMut, MatRef, Par, c32, c64};
use rayon::prelude::*;

use crate::Field;

/// About how many multiply-adds it takes to repay waking another thread.
const SHARED_WORK: usize = 1 << 20;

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
        faer::linalg::matmul::matmul(result, Accum::Replace, a, b, one::<T>(), par);
    };
    if threads > 1 && count >= threads && work.saturating_mul(count) >= SHARED_WORK {
        product.par_chunks_mut(m * n).enumerate().for_each(|each| one_product(Par::Seq, each));
    } else {
        let par = if threads > 1 && work >= SHARED_WORK { Par::rayon(threads) } else { Par::Seq };
        product.chunks_mut(m * n).enumerate().for_each(|each| one_product(par, each));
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
