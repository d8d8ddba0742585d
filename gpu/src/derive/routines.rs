//! The rules for the primitives that bring their own kernels.

use frit_dense::Transform;

use super::backward::Pullback;
use super::entry::Rule;
use super::term::Term;
use super::views::{flat, pad, reversed, shifted};
use super::{elements, factors, no_derivative, operations, used};
use crate::Index;
use crate::array::{Array, DType, Shape, Slice};
use crate::element::{Func, Reduction};
use crate::error::Result;

/// The cotangent of one input, in the shape of that input's view. `None` is zero.
pub fn pull(step: &Pullback<'_>, rule: &Rule, which: usize) -> Result<Option<Array>> {
    let (runtime, g) = (step.runtime, &step.cotangent);
    Ok(Some(match *rule {
        Rule::Node(ref op) => return operations::pull(step, op, which),
        Rule::Move(source) => runtime.moved(g, source)?,
        Rule::Product if which == 0 => step.term(g).times(factor(step, 1)?.transposed()).array()?,
        Rule::Product => factor(step, 0)?.transposed().times(step.term(g)).array()?,
        Rule::Linear(_) => unreachable!("the walk has the caller apply a linear map"),
        Rule::SparseProduct => sparse_product(step, which == 2)?,
        Rule::Scan(Func::Add, axis) => {
            reversed(&runtime.accumulate(Func::Add, &reversed(g, axis)?, axis, g.dtype())?, axis)?
        }
        Rule::Scan(func, axis) => scan(step, func, axis, None)?,
        Rule::ScanRuns(func) => scan(step, func, 0, Some(&step.input(1)))?,
        Rule::Sort => {
            let (rows, last) = (step.input(0), g.rank() - 1);
            let starts = step.term(&runtime.row_numbers(&rows)?) * rows.shape()[last] as i64;
            placed(step, &(starts + step.term(&runtime.argsort(&rows, last)?)).array()?)?
        }
        Rule::Compact if which == 0 => {
            let mask = step.input(1);
            placed(step, &runtime.compact(&runtime.reshape(&runtime.arange(mask.size())?, mask.shape())?, &mask)?)?
        }
        Rule::Compact => return Ok(None),
        Rule::Scatter(func) => scatter(step, func, which == 0)?,
        Rule::Factor { operation, k, part } => factors::pull(step, operation, k, part, which)?,
        Rule::Fourier(transform, axes) => fourier(step, transform, axes)?,
    }))
}

/// One side of a product, with zeros in the rows or the columns that only unused results come from.
fn factor<'a>(step: &Pullback<'a>, which: usize) -> Result<Term<'a>> {
    let (side, is_used) = (step.term(&step.input(which)), used::along(step, &[step.cotangent.rank() - 1 - which])?);
    Ok(is_used.map_or(side, |is_used| step.term(&is_used).choose(side, 0.0)))
}

/// Zeros like the first input, with the cotangent at these distinct positions.
fn placed(step: &Pullback<'_>, positions: &Array) -> Result<Array> {
    let result = step.runtime.zeros(step.shape(0), step.cotangent.dtype())?;
    step.runtime.scatter_at(&result, None, positions, &step.cotangent)?;
    Ok(result)
}

/// For `y[j] = func(y[j - 1], x[j])`, which starts afresh where `keys` changes. The cotangent of `y[j]` is its own plus
/// a multiple of the next one's, and doubling solves that recurrence in as many passes as the length has bits.
fn scan(step: &Pullback<'_>, func: Func, axis: usize, keys: Option<&Array>) -> Result<Array> {
    let (runtime, dtype) = (step.runtime, step.cotangent.dtype());
    let line = |array: &Array| if keys.is_some() { flat(runtime, array, 0) } else { Ok(array.clone()) };
    let (x, y, g) = (line(&runtime.as_dtype(&step.input(0), dtype)?)?, line(&step.result())?, line(&step.cotangent)?);
    let length = g.shape()[axis];
    let is_first = match keys {
        Some(keys) => {
            let keys = line(keys)?;
            step.term(&keys).with(Func::NotEqual, step.term(&shifted(runtime, &keys, 0, 1, -1.0)?))
        }
        None => {
            let shape: Shape = (axis..g.rank()).map(|other| if other == axis { length } else { 1 }).collect();
            step.term(&runtime.reshape(&runtime.arange(length)?, &shape)?).equals(0_i64)
        }
    };
    let ones = runtime.full(g.shape(), crate::Scalar::from(true).cast(dtype))?;
    let operands = [step.term(&shifted(runtime, &y, axis, 1, 1.0)?), step.term(&x)];
    let is_used = if func == Func::Add { None } else { used::of_input(step, 0)? };
    let is_used = is_used.map(|used| line(&used.mask)).transpose()?;
    let slope = |which: usize, at_first: f64| {
        let slope = elements::pull((func, dtype), &operands, which, step.term(&y), step.term(&ones))?;
        let slope = is_first.choose(at_first, slope.unwrap_or(step.term(&ones) * 0.0));
        Ok::<_, crate::Error>(is_used.as_ref().map_or(slope, |is_used| step.term(is_used).choose(slope, 0.0)))
    };
    if dtype.is_complex() && !matches!(func, Func::Add | Func::Subtract | Func::Multiply | Func::Divide) {
        return Err(no_derivative(&format!("a complex {}.accumulate", func.name())));
    }
    let ahead = |array: &Array, by: usize| shifted(runtime, array, axis, -(by as i64), 0.0);
    let (mut total, mut factor) = (g, ahead(&slope(0, 0.0)?.array()?, 1)?);
    for distance in (0..usize::BITS).map(|bit| 1 << bit).take_while(|&distance| distance < length) {
        total =
            runtime.binary(Func::Add, &total, &runtime.binary(Func::Multiply, &factor, &ahead(&total, distance)?)?)?;
        factor = runtime.binary(Func::Multiply, &factor, &ahead(&factor, distance)?)?;
    }
    runtime.reshape(&(step.term(&total) * slope(1, 1.0)?).array()?, step.cotangent.shape())
}

/// For the target, or else for the values.
fn scatter(step: &Pullback<'_>, func: Option<Func>, for_target: bool) -> Result<Array> {
    let (runtime, positions, dtype) = (step.runtime, step.input(1), step.cotangent.dtype());
    let (g, wide) = (runtime.cast(&step.cotangent, dtype)?, dtype.real().promote(DType::Float32));
    // An update outside the target was skipped.
    let at = step.term(&runtime.as_dtype(&positions, DType::Int64)?);
    let clamped = at.with(Func::Maximum, 0_i64).with(Func::Minimum, g.size() as i64 - 1);
    let is_made = clamped.equals(at);
    let read = |array: &Array| Ok::<_, crate::Error>(step.term(&runtime.gather(array, &clamped.array()?)?));
    let share = match func {
        Some(Func::Add) if for_target => return Ok(g),
        Some(Func::Add) => read(&g)?,
        None if for_target => {
            runtime.scatter_at(&g, None, &positions, &runtime.zeros(&[], dtype)?.broadcast_to(positions.shape())?)?;
            return Ok(g);
        }
        // Of repeated positions, only the last was kept.
        None => {
            let turns = runtime.reshape(&runtime.arange(positions.size())?, positions.shape())?;
            let last = runtime.empty(g.shape(), DType::Int64)?;
            runtime.scatter_at(&last, None, &positions, &turns)?;
            read(&last)?.equals(step.term(&turns)).choose(read(&g)?, 0.0)
        }
        // Equal extremes share alike.
        Some(Func::Maximum | Func::Minimum | Func::Fmax | Func::Fmin) => {
            let stays = step.term(&step.input(0)).equals(step.term(&step.result()));
            let values = runtime.as_dtype(&step.input(2), step.result().dtype())?;
            let wins = step.term(&values).equals(read(&step.result())?);
            let count = runtime.cast(&stays.array()?, wide)?;
            runtime.scatter_at(&count, Some(Func::Add), &positions, &runtime.cast(&wins.array()?, wide)?)?;
            let each = step.term(&g) / step.term(&count).with(Func::Maximum, 1.0);
            if for_target {
                return stays.choose(each, 0.0).array();
            }
            wins.choose(read(&each.array()?)?, 0.0)
        }
        Some(func) => return Err(no_derivative(&format!("{}.at", func.name()))),
    };
    is_made.choose(share, 0.0).array()
}

/// For the stored values, or else for the dense matrix. The inputs are those of `Runtime::sparse_product`.
fn sparse_product(step: &Pullback<'_>, for_values: bool) -> Result<Array> {
    let (runtime, [starts, columns, values, dense]) = (step.runtime, [0, 1, 2, 3].map(|which| step.input(which)));
    let ends = starts.slice(0, Slice::range(1, starts.size()))?;
    let rows = runtime.searchsorted(&ends, &runtime.arange(values.size())?, true)?;
    let (rows, columns) = ([Index::Array(rows)], [Index::Array(columns)]);
    let g = step.term(&runtime.index_trusted(&step.cotangent, &rows)?);
    let is_used = step.used.as_ref().map(|used| runtime.index_trusted(&used.mask, &rows)).transpose()?;
    let times = |other: &Array| {
        let terms = g * step.term(other);
        is_used.as_ref().map_or(terms, |is_used| step.term(is_used).choose(terms, 0.0)).array()
    };
    if for_values {
        let terms = times(&runtime.index_trusted(&dense, &columns)?)?;
        return runtime.reduce(Reduction::Sum, &terms, &[1], terms.dtype());
    }
    let terms = times(&values.insert_axis(1)?)?;
    let sums = runtime.zeros(dense.shape(), terms.dtype())?;
    runtime.apply_at(Func::Add, &sums, &columns, Some((&terms).into()))?;
    Ok(sums)
}

/// A transform's matrix is symmetric, so it is its own transpose.
fn fourier(step: &Pullback<'_>, transform: Transform, axes: usize) -> Result<Array> {
    let (runtime, g, shape) = (step.runtime, &step.cotangent, step.shape(0));
    let (first, last) = (g.rank() - axes, g.rank() - 1);
    match transform {
        Transform::Forward | Transform::Inverse => runtime.fourier(g, transform, &g.shape()[first..]),
        Transform::FromReal => {
            let whole = pad(runtime, g, last, (0, shape[last] - g.shape()[last]), 0.0)?;
            runtime.fourier(&whole, Transform::Forward, &shape[first..])
        }
        // A frequency counts twice if its mirror image is not stored.
        Transform::ToReal => {
            let half = step.term(&runtime.fourier(g, Transform::FromReal, &g.shape()[first..])?).map(Func::Conjugate);
            let doubled = step.term(&runtime.arange(shape[last])?) * 2_i64;
            doubled.with(Func::Remainder, g.shape()[last] as i64).equals(0_i64).choose(half, half + half).array()
        }
    }
}
