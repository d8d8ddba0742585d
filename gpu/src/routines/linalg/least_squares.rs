//! Least squares on a tiny matrix, in one step on the host.
//!
//! Invariant: it gives what a caller would make of the singular value decomposition, or declines. So every error, and
//! every derivative, is that caller's.

use bytemuck::{cast_slice, cast_slice_mut};
use frit_dense::{Field, Operation, Problem};

use crate::array::{Array, DType, Layout};
use crate::error::Result;
use crate::routines::host::failed;
use crate::runtime::Runtime;

impl Runtime {
    /// The shortest `x` that minimises `|a @ x - b|`, the singular values of `a`, and how many of those count: the ones
    /// above `tolerance` times the greatest. `None` unless both are tiny `float64` arrays, and `a` is finite and not wide.
    pub fn tiny_least_squares(&self, a: &Array, b: &Array, tolerance: f64) -> Result<Option<(Array, Array, usize)>> {
        let (&[m, n], Some((&rows, sides))) = (a.shape(), b.shape().split_first()) else { return Ok(None) };
        if [a.dtype(), b.dtype()] != [DType::Float64; 2] || rows != m || m < n || a.size() == 0 || b.size() == 0 {
            return Ok(None);
        }
        let (problem, solved, mut rank) = (Problem { operation: Operation::Svd, m, n, k: n }, b.size() / m * n, None);
        let results = self.tiny_routine(&[&a.transpose(), b], &[solved + n], DType::Float64, |inputs, output| {
            let ([_, adjoint, values, verdict, length], a) = (problem.offsets(), inputs[0]);
            let mut record = vec![0.0; length];
            if cast_slice::<u8, f64>(a).iter().all(|entry| entry.is_finite()) {
                let stop = self.interrupt().flag();
                frit_dense::factor(Field::F64, problem, [a, &[]], cast_slice_mut(&mut record), 1, stop)
                    .map_err(|why| failed(why, "lstsq"))?;
                let (x, singular) = cast_slice_mut(output).split_at_mut(solved);
                singular.copy_from_slice(&record[values..verdict]);
                let factors = [&record[..adjoint], &record[adjoint..values]];
                rank = (record[verdict] == 0.0).then(|| solve(factors, singular, cast_slice(inputs[1]), tolerance, x));
            }
            Ok(())
        })?;
        Ok(results.zip(rank).map(|(results, rank)| {
            let x = results.with_layout(Layout::dense(&[&[n], sides].concat()));
            (x, results.with_layout(Layout::from_axes([(n, 1)], solved as i64)), rank)
        }))
    }
}

/// Adds the solution to `x`, and gives the rank. The factors lie column by column, and `b` and `x` row by row.
fn solve([u, adjoint]: [&[f64]; 2], singular: &[f64], b: &[f64], tolerance: f64, x: &mut [f64]) -> usize {
    let (n, sides) = (singular.len(), x.len() / singular.len());
    let is_kept = |value: f64| value > tolerance * singular[0];
    for (which, (column, &value)) in u.chunks(u.len() / n).zip(singular).enumerate() {
        let weight = if is_kept(value) { 1.0 / value } else { 0.0 };
        for side in 0..sides {
            let along: f64 = column.iter().zip(b[side..].iter().step_by(sides)).map(|(u, b)| u * b).sum();
            (0..n).for_each(|row| x[row * sides + side] += adjoint[row * n + which] * weight * along);
        }
    }
    singular.iter().filter(|&&value| is_kept(value)).count()
}
