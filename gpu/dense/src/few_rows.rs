//! The product of a few rows and a large matrix that lies row by row.
//!
//! A general product first copies the matrix into tiles, which takes longer than all the arithmetic of so few rows. This
//! one reads it once where it lies, a few of its rows at a time, while the results wait in the cache.
//!
//! Invariant: an element's terms are added in one order, however the columns are shared among threads.

use bytemuck::Pod;
use faer::reborrow::ReborrowMut;
use faer::traits::math_utils::one;
use faer::traits::pulp::{Arch, Simd, WithSimd};
use faer::traits::{ComplexField, SimdCtx};
use faer::{Accum, MatMut, MatRef, Par};
use rayon::prelude::*;

/// With more rows than this, or a matrix of fewer elements than that, the copy is repaid.
const MOST_ROWS: usize = 16;
const FEWEST_ELEMENTS: usize = 1 << 16;
/// The matrix's rows that are read side by side. More might not fit in one set of the level-one cache.
const DEPTH: usize = 8;
/// The rows of results that are in registers at once, with two vectors for each.
const TILE_ROWS: usize = 4;
/// A panel's columns are a multiple of this many, which every tile divides.
const COLUMN_UNIT: usize = 32;
/// The most of each row that a thread takes at a time.
const PANEL_BYTES: usize = 8192;

pub(crate) fn suits<T: ComplexField>(a: MatRef<'_, T>, b: MatRef<'_, T>) -> bool {
    let is_large = b.ncols() >= 8 * COLUMN_UNIT && b.nrows() * b.ncols() >= FEWEST_ELEMENTS;
    T::IS_REAL && a.nrows() <= MOST_ROWS && b.col_stride() == 1 && is_large
}

/// `result` lies row by row.
pub(crate) fn multiply<T: ComplexField + Pod>(result: MatMut<'_, T>, a: MatRef<'_, T>, b: MatRef<'_, T>, par: Par) {
    let even = b.ncols() / COLUMN_UNIT * COLUMN_UNIT;
    let ((mut result, last_results), (b, last_columns)) = (result.split_at_col_mut(even), b.split_at_col(even));
    faer::linalg::matmul::matmul(last_results, Accum::Replace, a, last_columns, one::<T>(), Par::Seq);
    let panels = (even * size_of::<T>()).div_ceil(PANEL_BYTES).next_multiple_of(par.degree());
    let width = even.div_ceil(panels).next_multiple_of(COLUMN_UNIT);
    match par {
        Par::Seq => (0..even).step_by(width).for_each(|first| {
            let count = width.min(even - first);
            Panel { result: result.rb_mut().subcols_mut(first, count), a, b: b.subcols(first, count) }.fill();
        }),
        _ => result
            .par_col_chunks_mut(width)
            .zip(b.par_col_chunks(width))
            .for_each(|(result, b)| Panel { result, a, b }.fill()),
    }
}

/// Some columns of the result, and the same columns of the matrix.
struct Panel<'a, T> {
    result: MatMut<'a, T>,
    a: MatRef<'a, T>,
    b: MatRef<'a, T>,
}

impl<T: ComplexField + Pod> Panel<'_, T> {
    fn fill(self) {
        if const { T::IS_REAL } {
            Arch::new().dispatch(self);
        }
    }
}

impl<T: ComplexField + Pod> WithSimd for Panel<'_, T> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) {
        let (Panel { mut result, a, b }, context) = (self, T::simd_ctx(simd));
        let simd = SimdCtx::<T, S>::new(&context);
        result.fill(T::zeroed());
        let (width, mut factors) = (size_of::<Pair<T, S>>() / size_of::<T>(), [[T::zeroed(); MOST_ROWS]; DEPTH]);
        assert!(
            result.col_stride() == 1
                && b.col_stride() == 1
                && b.ncols() % width == 0
                && result.shape() == (a.nrows(), b.ncols())
        );
        for first in (0..b.nrows()).step_by(DEPTH) {
            let factors = &mut factors[..DEPTH.min(b.nrows() - first)];
            for (factors, step) in factors.iter_mut().zip(first..) {
                (0..a.nrows()).for_each(|row| factors[row] = a[(row, step)]);
            }
            for column in (0..b.ncols()).step_by(width) {
                for row in (0..a.nrows().min(MOST_ROWS)).step_by(TILE_ROWS) {
                    let sums = (result.rb_mut().ptr_at_mut(row, column), result.row_stride());
                    let terms = (b.ptr_at(first, column), b.row_stride());
                    // SAFETY: these rows of the two views have `width` adjacent elements from this column on.
                    unsafe {
                        match a.nrows() - row {
                            1 => add_tile::<T, S, 1>(simd, sums, factors, row, terms),
                            2 => add_tile::<T, S, 2>(simd, sums, factors, row, terms),
                            3 => add_tile::<T, S, 3>(simd, sums, factors, row, terms),
                            _ => add_tile::<T, S, TILE_ROWS>(simd, sums, factors, row, terms),
                        }
                    }
                }
            }
        }
    }
}

type Pair<T, S> = [<T as ComplexField>::SimdVec<S>; 2];

/// Adds to `ROWS` rows of sums the rows of terms, each times its factors from `first_row` on.
///
/// # Safety
/// Each pointer comes with the distance to its next row. There is a pair of vectors in each of `ROWS` rows of sums, and
/// in a row of terms for each of `factors`.
#[inline(always)]
unsafe fn add_tile<T: ComplexField + Pod, S: Simd, const ROWS: usize>(
    simd: &SimdCtx<T, S>,
    (sums, sums_apart): (*mut T, isize),
    factors: &[[T; MOST_ROWS]],
    first_row: usize,
    (terms, terms_apart): (*const T, isize),
) {
    let mut tile = [[simd.zero(); 2]; ROWS];
    for (factors, step) in factors.iter().zip(0..) {
        // SAFETY: the caller's promise.
        let [left, right] = unsafe { terms.offset(step * terms_apart).cast::<Pair<T, S>>().read_unaligned() };
        for (pair, &factor) in tile.iter_mut().zip(&factors[first_row..first_row + ROWS]) {
            let factor = simd.splat(factor);
            *pair = [simd.mul_add(factor, left, pair[0]), simd.mul_add(factor, right, pair[1])];
        }
    }
    for (pair, row) in tile.iter().zip(0..) {
        // SAFETY: the caller's promise.
        unsafe {
            let place = sums.offset(row * sums_apart).cast::<Pair<T, S>>();
            let [left, right] = place.read_unaligned();
            place.write_unaligned([simd.add(left, pair[0]), simd.add(right, pair[1])]);
        }
    }
}
