//! Second derivatives through `abs`, `hypot` and norms where they are zero.
//!
//! The slope of `r = |x|` counts as 0 there, so the chain rule alone would find no curvature in `|x|**2`. But a smooth
//! `f(r)` is `f(0) + f''(0) |x|**2 / 2` nearby. The walk therefore adds `f''(0) x` to the cotangent of `x`: that is zero,
//! and has the right derivative. `f''(0)` comes from differentiating the walk itself with respect to `r`.

use super::Maps;
use super::backward::{ByNode, Walk};
use super::survey::Survey;
use super::tape::Tape;
use super::term::{Algebra, Term};
use crate::array::{Array, DType, Shape};
use crate::element::{Func, Reduction};
use crate::error::Result;
use crate::runtime::Runtime;

/// Each round settles one more kink within another, as in `norm(abs(x))**2`.
const MOST_ROUNDS: usize = 5;

/// The cotangent of each of the tape's arguments.
pub fn pull_back(
    runtime: &Runtime,
    maps: &mut Maps<'_>,
    tape: Tape,
    outputs: &[Array],
    seeds: &[Array],
) -> Result<Vec<Array>> {
    let zeros = zeros_of_kinks(runtime, &tape)?;
    if zeros.is_empty() {
        return Ok(Walk::new(runtime).run(maps, tape, outputs, seeds)?.gradients);
    }
    let (mut curvatures, mut round) = (ByNode::default(), 1);
    loop {
        let walk = Walk { curvatures: curvatures.clone(), watched: zeros.clone(), ..Walk::new(runtime) };
        let (walked, longer) = runtime.tracer.resume(tape.clone(), || walk.run(maps, tape.clone(), outputs, seeds));
        let walked = walked?;
        let (mut slopes, mut directions) = (Vec::new(), Vec::new());
        for (age, slope) in walked.watched {
            directions.push(runtime.cast(&zeros[&age], slope.dtype())?);
            slopes.push(slope);
        }
        let walk = Walk { watched: zeros.clone(), skips_zero_seeds: true, ..Walk::new(runtime) };
        let (algebra, mut changes, mut found) = (Algebra::new(runtime), Vec::new(), ByNode::default());
        for (age, curvature) in walk.run(maps, longer, &slopes, &directions)?.watched {
            let curvature = algebra.array(zeros[&age].clone()).choose(finite(algebra.array(curvature)), 0.0);
            changes.push(match curvatures.get(&age) {
                Some(before) => curvature.with(Func::NotEqual, algebra.array(before.clone())).array()?,
                None => curvature.with(Func::NotEqual, 0.0).array()?,
            });
            found.insert(age, curvature.array()?);
        }
        // To a third derivative, even a curvature of zero matters.
        let goes_on = (round == 1 && runtime.derivative_order() > 1) || any_of_each(runtime, &changes)?.contains(&true);
        if round == MOST_ROUNDS || !goes_on {
            return Ok(walked.gradients);
        }
        (curvatures, round) = (found, round + 1);
    }
}

/// What a curvature adds to the cotangent of the operand `x`. The operand of a norm's root is `|x|**2` already.
pub fn correction<'a>(func: Func, curvature: Term<'a>, x: Term<'a>) -> Term<'a> {
    if func == Func::Sqrt {
        return curvature * 0.5;
    }
    curvature * x.map(Func::IsFinite).choose(x.map(Func::Conjugate), 0.0)
}

/// An infinite curvature, as of `|x|**1.5`, becomes the greatest float, so that the first derivative stays zero.
fn finite(curvature: Term<'_>) -> Term<'_> {
    curvature.map(Func::IsInf).choose(curvature.with(Func::NextAfter, 0.0), curvature)
}

/// Where each kink is zero, for those that are so somewhere and that an outer derivative depends on.
fn zeros_of_kinks(runtime: &Runtime, tape: &Tape) -> Result<ByNode> {
    if !runtime.is_tracing() {
        return Ok(ByNode::default());
    }
    let (survey, algebra) = (Survey::of(tape), Algebra::new(runtime));
    let (mut ages, mut zeros) = (Vec::new(), Vec::new());
    for entry in &tape.entries {
        let is_kink = matches!(entry.func(), Some(Func::Absolute | Func::Hypot)) || survey.is_norm(entry.age);
        if let Some(size) = entry.result.clone().map(Array::new).filter(|size| is_kink && runtime.is_traced(size)) {
            ages.push(entry.age);
            zeros.push(algebra.array(size).equals(0.0).array()?);
        }
    }
    let has_zero = any_of_each(runtime, &zeros)?;
    Ok(ages.into_iter().zip(zeros).zip(has_zero).filter_map(|(kink, has_zero)| has_zero.then_some(kink)).collect())
}

fn any_of_each(runtime: &Runtime, masks: &[Array]) -> Result<Vec<bool>> {
    let any = |mask: &Array| runtime.reduce(Reduction::Or, mask, &(0..mask.rank()).collect::<Shape>(), DType::Bool);
    let flags = masks.iter().map(any).collect::<Result<Vec<_>>>()?;
    runtime.compute(&flags.iter().collect::<Vec<_>>())?;
    flags.iter().map(|flag| Ok(runtime.item(flag)?.number().parts().0 != 0.0)).collect()
}
