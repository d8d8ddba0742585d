//! Factorisations and solves for stacks of matrices, each of which lies column by column.
//!
//! Invariant: the arithmetic is in double precision whatever the field, as NumPy's is.

mod elimination;
mod householder;
mod spectral;

use std::ops::{AddAssign, Div, Mul, MulAssign, Neg, Sub, SubAssign};
use std::sync::atomic::{AtomicBool, Ordering};

use bytemuck::{Pod, cast_slice, cast_slice_mut};
use faer::traits::ComplexField;
use faer::{MatMut, MatRef, Par, c64};
use rayon::prelude::*;

use crate::{Failure, Field, zeroed};

/// About how many multiply-adds it takes to repay waking another thread.
const SHARED_WORK: usize = 1 << 21;
/// The same for threads that share one matrix, and so are woken for each of its products.
const SHARED_MATRIX_WORK: usize = 8 * SHARED_WORK;
/// What any matrix costs, however small, in multiply-adds.
const OVERHEAD: usize = 200;

/// What to do with an `m` by `n` matrix. Each variant lists its [`Problem::parts`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Operation {
    /// Both factors in one matrix; nothing; the row that each row was exchanged with, in turn.
    Lu,
    /// Takes a column of such exchanges. Nothing; nothing; the order that they leave the rows in.
    Permutation,
    /// Also takes `k` right sides. The solutions. It fails for a singular matrix.
    Solve,
    /// The same, from one triangle, which is not checked.
    Triangular { lower: bool, unit: bool },
    /// The lower factor, from the lower triangle, with anything above it. It fails unless positive definite or NaN.
    Cholesky,
    /// R, with the reflectors below it; `k` columns of Q; the reflectors' factors.
    Qr,
    /// For `m >= n`. `k` columns of U; V's adjoint, unless `k` is 0; the singular values, descending.
    Svd,
    /// From the lower triangle. `k` eigenvectors (all or none); nothing; the eigenvalues, ascending.
    Eigh,
    /// The same for any matrix, in no order, with vectors of any length. The results are always complex.
    Eig,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Problem {
    pub operation: Operation,
    pub m: usize,
    pub n: usize,
    pub k: usize,
}

impl Problem {
    /// The rows and columns of the parts of a matrix's record: two matrices, a vector, and a number that is not zero
    /// after a failure. They lie one after another, and have one dtype.
    pub fn parts(&self) -> [[usize; 2]; 4] {
        let (&Problem { m, n, k, .. }, none) = (self, [0, 0]);
        let (first, second, values) = match self.operation {
            Operation::Lu => ([m, n], none, m.min(n)),
            Operation::Permutation => (none, none, m),
            Operation::Solve | Operation::Triangular { .. } => ([m, k], none, 0),
            Operation::Cholesky => ([m, n], none, 0),
            Operation::Qr => ([m, n], [m, k], m.min(n)),
            Operation::Svd => ([m, k], if k > 0 { [n, n] } else { none }, n),
            Operation::Eigh | Operation::Eig => ([m, k], none, n),
        };
        [first, second, [values, 1], [1, 1]]
    }

    /// Where each part starts, and then the length of the record.
    pub fn offsets(&self) -> [usize; 5] {
        let mut offsets = [0_usize; 5];
        for (part, [rows, columns]) in self.parts().into_iter().enumerate() {
            offsets[part + 1] = offsets[part].saturating_add(rows.saturating_mul(columns));
        }
        offsets
    }

    /// About how many multiply-adds one matrix takes.
    pub fn work(&self) -> usize {
        let Problem { m, n, k, .. } = *self;
        (m * n).saturating_mul(match self.operation {
            Operation::Permutation => 1,
            Operation::Triangular { .. } => k,
            Operation::Lu | Operation::Solve | Operation::Cholesky => m.min(n) / 3 + k + 1,
            Operation::Qr => m.min(n) + k,
            Operation::Svd | Operation::Eigh | Operation::Eig => 4 * (n + k),
        })
    }
}

/// Fills a record for each matrix of `inputs[0]`. `inputs[1]` holds the right sides, if there are any. Neither `m` nor
/// `n` is 0. Raising `stop` ends the work between two matrices.
pub fn factor(
    field: Field,
    problem: Problem,
    inputs: [&[u8]; 2],
    records: &mut [u8],
    threads: usize,
    stop: &AtomicBool,
) -> Result<(), Failure> {
    let is_eig = problem.operation == Operation::Eig;
    let record_bytes = problem.offsets()[4] * if is_eig { field.complex() } else { field }.size();
    let count = records.len() / record_bytes;
    let one = |par: Par, (which, record): (usize, &mut [u8])| {
        if stop.load(Ordering::Relaxed) {
            return Err(Failure::Stopped);
        }
        let inputs = inputs.map(|bytes| &bytes[bytes.len() / count * which..][..bytes.len() / count]);
        match (field.is_complex(), is_eig) {
            (false, false) => {
                widened(field, inputs, record, |a, b, parts| run::<f64>(problem, a, b, parts, par), problem)
            }
            (true, false) => {
                widened(field, inputs, record, |a, b, parts| run::<c64>(problem, a, b, parts, par), problem)
            }
            (false, true) => widened(field, inputs, record, |a, _, parts| spectral::real_eig(a, parts, par), problem),
            (true, true) => widened(field, inputs, record, |a, _, parts| spectral::complex_eig(a, parts, par), problem),
        }
    };
    let products = if field.is_complex() { 4 } else { 1 };
    let work = problem.work().saturating_mul(products).saturating_add(OVERHEAD);
    if threads > 1 && count >= threads && work.saturating_mul(count) >= SHARED_WORK {
        records.par_chunks_mut(record_bytes).enumerate().try_for_each(|each| one(Par::Seq, each))
    } else {
        let par = if threads > 1 && work >= SHARED_MATRIX_WORK { Par::rayon(threads) } else { Par::Seq };
        records.chunks_mut(record_bytes).enumerate().try_for_each(|each| one(par, each))
    }
}

/// The two types that the work is done in.
trait Entry:
    ComplexField<Real = f64>
    + Pod
    + From<f64>
    + Neg<Output = Self>
    + Sub<Output = Self>
    + Mul<Output = Self>
    + Div<Output = Self>
    + AddAssign
    + SubAssign
    + MulAssign
{
    fn parts(self) -> [f64; 2];
    fn conjugate(self) -> Self;
    fn divided_by(self, divisor: Self) -> Self;
}

impl Entry for f64 {
    fn parts(self) -> [f64; 2] {
        [self, 0.0]
    }

    fn conjugate(self) -> f64 {
        self
    }

    fn divided_by(self, divisor: f64) -> f64 {
        self / divisor
    }
}

impl Entry for c64 {
    fn parts(self) -> [f64; 2] {
        [self.re, self.im]
    }

    fn conjugate(self) -> c64 {
        self.conj()
    }

    /// Scales first, since the divisor's square may be out of range.
    #[inline(always)]
    fn divided_by(self, divisor: c64) -> c64 {
        let scale = divisor.re.abs().max(divisor.im.abs());
        self.unscale(scale) / divisor.unscale(scale)
    }
}

/// A record, but for its last part.
struct Parts<'a, T> {
    first: MatMut<'a, T>,
    second: MatMut<'a, T>,
    values: &'a mut [T],
}

/// Runs `work`, which says whether it succeeded, on the inputs and the record in double precision.
fn widened<T: Entry, R: Entry>(
    field: Field,
    inputs: [&[u8]; 2],
    record: &mut [u8],
    work: impl FnOnce(MatRef<'_, T>, &[T], Parts<'_, R>) -> Result<bool, Failure>,
    problem: Problem,
) -> Result<(), Failure> {
    let in_double = |[a, b]: [&[u8]; 2], record: &mut [u8]| {
        let record: &mut [R] = cast_slice_mut(record);
        record.fill(R::from(0.0));
        let [[m, n], [rows, columns], [count, _], _] = problem.parts();
        let (first, rest) = record.split_at_mut(m * n);
        let (second, rest) = rest.split_at_mut(rows * columns);
        let (values, failed) = rest.split_at_mut(count);
        let first = MatMut::from_column_major_slice_mut(first, m, n);
        let second = MatMut::from_column_major_slice_mut(second, rows, columns);
        let a = MatRef::from_column_major_slice(cast_slice(a), problem.m, problem.n);
        let b = if b.is_empty() { &[] } else { cast_slice(b) };
        failed[0] = R::from(f64::from(!work(a, b, Parts { first, second, values })?));
        Ok(())
    };
    if matches!(field, Field::F64 | Field::C64) {
        return in_double(inputs, record);
    }
    let [a_length, b_length] = inputs.map(|bytes| bytes.len() / 4);
    let mut doubles = zeroed::<f64>(a_length + b_length + record.len() / 4)?;
    let singles = inputs.into_iter().filter(|bytes| !bytes.is_empty()).flat_map(cast_slice::<u8, f32>);
    doubles.iter_mut().zip(singles).for_each(|(double, &single)| *double = single.into());
    let (given, results) = doubles.split_at_mut(a_length + b_length);
    in_double([cast_slice(&given[..a_length]), cast_slice(&given[a_length..])], cast_slice_mut(results))?;
    cast_slice_mut::<u8, f32>(record).iter_mut().zip(results).for_each(|(single, double)| *single = *double as f32);
    Ok(())
}

fn run<T: Entry>(problem: Problem, a: MatRef<'_, T>, b: &[T], parts: Parts<'_, T>, par: Par) -> Result<bool, Failure> {
    let sides = || MatRef::from_column_major_slice(b, problem.m, problem.k);
    match problem.operation {
        Operation::Lu => elimination::lu(a, parts, par),
        Operation::Permutation => Ok(elimination::permutation(a, parts.values)),
        Operation::Solve => elimination::solve(a, sides(), parts.first, par),
        Operation::Triangular { lower, unit } => {
            let mut x = parts.first;
            x.copy_from(sides());
            elimination::in_panels(x, par, |x, par| elimination::substitute(a, x, lower, unit, par));
            Ok(true)
        }
        Operation::Cholesky => elimination::cholesky(a, parts.first, par),
        Operation::Qr => householder::qr(a, parts, par),
        Operation::Svd => spectral::svd(a, parts, par),
        Operation::Eigh => spectral::eigh(a, parts, par),
        Operation::Eig => unreachable!("its results have a type of their own"),
    }
}

/// `target -= a @ b`.
fn subtract_product<T: Entry>(target: MatMut<'_, T>, a: MatRef<'_, T>, b: MatRef<'_, T>, par: Par) {
    let par = if target.nrows() * target.ncols() * a.ncols() < SHARED_WORK { Par::Seq } else { par };
    faer::linalg::matmul::matmul(target, faer::Accum::Add, a, b, T::from(-1.0), par);
}

/// A column of a matrix that lies column by column.
fn column<T>(matrix: MatMut<'_, T>, index: usize) -> &mut [T] {
    matrix.col_mut(index).try_as_col_major_mut().expect("rows are adjacent").as_slice_mut()
}
