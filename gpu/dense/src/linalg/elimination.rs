//! LU and Cholesky factors, and substitution. Each halves its matrix, which leaves most of the work to products.
//!
//! Invariant: pivots are chosen as LAPACK chooses them, and a zero pivot leaves the factors finite.

use faer::linalg::matmul::triangular::{self, BlockStructure};
use faer::reborrow::{Reborrow, ReborrowMut};
use faer::traits::pulp::Arch;
use faer::{Accum, MatMut, MatRef, Par};
use rayon::prelude::*;

use super::{Entry, Parts, column, subtract_product};
use crate::{Failure, zeroed};

/// Plain loops beat products on this few columns.
const NARROW: usize = 8;
/// Those loops take this many right sides at once, as the lanes of vectors.
const SIDES_TOGETHER: usize = 4;
/// A thread takes at least this many right sides, so that its products are wide enough.
const NARROWEST_PANEL: usize = 48;

pub(super) fn lu<T: Entry>(a: MatRef<'_, T>, mut parts: Parts<'_, T>, par: Par) -> Result<bool, Failure> {
    let mut pivots = zeroed(parts.values.len())?;
    parts.first.copy_from(a);
    eliminate(parts.first, &mut pivots, par);
    parts.values.iter_mut().zip(pivots).for_each(|(value, pivot)| *value = T::from(pivot as f64));
    Ok(true)
}

pub(super) fn permutation<T: Entry>(pivots: MatRef<'_, T>, order: &mut [T]) -> bool {
    order.iter_mut().enumerate().for_each(|(row, place)| *place = T::from(row as f64));
    let last = order.len() - 1;
    (0..=last).for_each(|row| order.swap(row, (pivots[(row, 0)].parts()[0] as usize).min(last)));
    true
}

pub(super) fn solve<T: Entry>(
    a: MatRef<'_, T>,
    sides: MatRef<'_, T>,
    mut x: MatMut<'_, T>,
    par: Par,
) -> Result<bool, Failure> {
    let n = a.nrows();
    let (mut elements, mut pivots) = (zeroed::<T>(n * n)?, zeroed(n)?);
    let mut factors = MatMut::from_column_major_slice_mut(&mut elements, n, n);
    factors.copy_from(a);
    eliminate(factors.rb_mut(), &mut pivots, par);
    x.copy_from(sides);
    in_panels(x, par, |mut x, par| {
        exchange(x.rb_mut(), &pivots);
        substitute(factors.rb(), x.rb_mut(), true, true, par);
        substitute(factors.rb(), x, false, false, par);
    });
    Ok((0..n).all(|j| factors[(j, j)] != T::from(0.0)))
}

/// Does `work` on groups of right sides, which threads share if there are enough. The groups depend only on the sizes.
pub(super) fn in_panels<T: Entry>(mut x: MatMut<'_, T>, par: Par, work: impl Fn(MatMut<'_, T>, Par) + Sync) {
    let (sides, width) = (x.ncols(), NARROWEST_PANEL.max(x.nrows() / 4).next_multiple_of(SIDES_TOGETHER));
    if par.degree() > 1 && sides >= width * par.degree() {
        x.par_col_chunks_mut(width).for_each(|panel| work(panel, Par::Seq));
    } else {
        (0..sides).step_by(width).for_each(|first| work(x.rb_mut().subcols_mut(first, width.min(sides - first)), par));
    }
}

/// Factors in place. There is a pivot for each entry of the diagonal.
fn eliminate<T: Entry>(mut a: MatMut<'_, T>, pivots: &mut [usize], par: Par) {
    if pivots.len() <= NARROW {
        for j in 0..pivots.len() {
            let size = |entry: &T| entry.parts().map(f64::abs).iter().sum::<f64>();
            let candidates = column(a.rb_mut(), j).iter().map(size).enumerate().skip(j);
            let (pivot, largest) = candidates.reduce(|best, next| if next.1 > best.1 { next } else { best }).unwrap();
            pivots[j] = pivot;
            (0..a.ncols()).for_each(|other| column(a.rb_mut(), other).swap(j, pivot));
            if largest != 0.0 {
                let (left, mut right) = a.rb_mut().split_at_col_mut(j + 1);
                let (head, below) = column(left, j).split_at_mut(j + 1);
                below.iter_mut().for_each(|entry| *entry = entry.divided_by(head[j]));
                for other in 0..right.ncols() {
                    let (head, rest) = column(right.rb_mut(), other).split_at_mut(j + 1);
                    subtract_multiple(rest, below, head[j]);
                }
            }
        }
        return;
    }
    let half = (pivots.len() / 2).next_multiple_of(NARROW);
    let ((mut left, mut right), (early, late)) = (a.split_at_col_mut(half), pivots.split_at_mut(half));
    eliminate(left.rb_mut(), early, par);
    exchange(right.rb_mut(), early);
    let ((corner, below), (mut beside, mut rest)) = (left.split_at_row_mut(half), right.split_at_row_mut(half));
    substitute(corner.rb(), beside.rb_mut(), true, true, par);
    subtract_product(rest.rb_mut(), below.rb(), beside.rb(), par);
    eliminate(rest, late, par);
    exchange(below, late);
    late.iter_mut().for_each(|pivot| *pivot += half);
}

fn exchange<T>(mut a: MatMut<'_, T>, pivots: &[usize]) {
    for j in 0..a.ncols() {
        let entries = column(a.rb_mut(), j);
        pivots.iter().enumerate().for_each(|(row, &pivot)| entries.swap(row, pivot));
    }
}

pub(super) fn subtract_multiple<T: Entry>(target: &mut [T], source: &[T], factor: T) {
    target.iter_mut().zip(source).for_each(|(target, &source)| *target -= source * factor);
}

/// Replaces `x` with the solution of one triangle of `a` for it. It divides, so that exact answers come out exact.
pub(super) fn substitute<T: Entry>(a: MatRef<'_, T>, x: MatMut<'_, T>, lower: bool, unit: bool, par: Par) {
    let n = a.nrows();
    if n <= NARROW {
        let even = x.ncols() / SIDES_TOGETHER * SIDES_TOGETHER;
        let (most, rest) = x.split_at_col_mut(even);
        if even > 0 {
            Arch::new().dispatch(
                #[inline(always)]
                || substitute_narrow::<T, SIDES_TOGETHER>(a, most, lower, unit),
            );
        }
        if rest.ncols() > 0 {
            substitute_narrow::<T, 1>(a, rest, lower, unit);
        }
        return;
    }
    let half = (n / 2).next_multiple_of(NARROW);
    let ((top_left, top_right, bottom_left, bottom_right), (top, bottom)) =
        (a.split_at(half, half), x.split_at_row_mut(half));
    let ([first, coupling, second], [mut early, mut late]) = match lower {
        true => ([top_left, bottom_left, bottom_right], [top, bottom]),
        false => ([bottom_right, top_right, top_left], [bottom, top]),
    };
    substitute(first, early.rb_mut(), lower, unit, par);
    subtract_product(late.rb_mut(), coupling, early.rb(), par);
    substitute(second, late, lower, unit, par);
}

/// `substitute` for at most `NARROW` rows, and a multiple of `SIDES` right sides.
#[inline(always)]
#[expect(clippy::needless_range_loop, reason = "a side is a column of the tile")]
fn substitute_narrow<T: Entry, const SIDES: usize>(a: MatRef<'_, T>, mut x: MatMut<'_, T>, lower: bool, unit: bool) {
    // Rows are numbered in the order in which they are solved, which makes either triangle a lower one.
    let (n, zero) = (a.nrows().min(NARROW), T::from(0.0));
    let place = |step: usize| if lower { step } else { n - 1 - step };
    let (mut triangle, mut tile) = ([[zero; NARROW]; NARROW], [[zero; SIDES]; NARROW]);
    (0..n).for_each(|row| (0..=row).for_each(|j| triangle[row][j] = a[(place(row), place(j))]));
    for first in (0..x.ncols()).step_by(SIDES) {
        for side in 0..SIDES {
            let x = column(x.rb_mut(), first + side);
            (0..n).for_each(|row| tile[row][side] = x[place(row)]);
        }
        for row in 0..n {
            let mut rest = tile[row];
            for (known, &factor) in tile.iter().zip(&triangle[row][..row]) {
                rest.iter_mut().zip(known).for_each(|(rest, &known)| *rest -= factor * known);
            }
            if !unit {
                rest.iter_mut().for_each(|rest| *rest = rest.divided_by(triangle[row][row]));
            }
            tile[row] = rest;
        }
        for side in 0..SIDES {
            let x = column(x.rb_mut(), first + side);
            (0..n).for_each(|row| x[place(row)] = tile[row][side]);
        }
    }
}

pub(super) fn cholesky<T: Entry>(a: MatRef<'_, T>, mut factor: MatMut<'_, T>, par: Par) -> Result<bool, Failure> {
    factor.copy_from(a);
    Ok(square_root(factor, par))
}

/// Factors in place, with the upper triangle for scratch.
fn square_root<T: Entry>(mut a: MatMut<'_, T>, par: Par) -> bool {
    let n = a.nrows();
    if n == 1 {
        let square = a[(0, 0)].parts()[0];
        a[(0, 0)] = T::from(square.sqrt());
        return square > 0.0 || square.is_nan();
    }
    let (mut corner, mut beside, mut below, mut rest) = a.split_at_mut(n / 2, n / 2);
    if !square_root(corner.rb_mut(), par) {
        return false;
    }
    beside.copy_from(below.rb().adjoint());
    substitute(corner.rb(), beside.rb_mut(), true, false, par);
    below.copy_from(beside.rb().adjoint());
    if n <= 16 * NARROW {
        subtract_product(rest.rb_mut(), below.rb(), beside.rb(), par);
    } else {
        let (lower, whole, factor) = (BlockStructure::TriangularLower, BlockStructure::Rectangular, T::from(-1.0));
        triangular::matmul(rest.rb_mut(), lower, Accum::Add, below.rb(), whole, beside.rb(), whole, factor, par);
    }
    square_root(rest, par)
}
