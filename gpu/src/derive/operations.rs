//! The rules for the graph's own operations. Each gives the cotangent of one input, in the shape of that input's view.

use smallvec::SmallVec;

use super::backward::Pullback;
use super::views::{flat, reversed, shifted};
use super::{VIEW, elements, kinks, no_derivative};
use crate::array::{Array, Layout, Number, Operand, Shape, Slice};
use crate::element::{Func, Reducer, Reduction, Signature};
use crate::error::Result;
use crate::graph::{Node, Op};

/// `None` is zero.
pub fn pull(step: &Pullback<'_>, op: &Op, which: usize) -> Result<Option<Array>> {
    let (runtime, g) = (step.runtime, &step.cotangent);
    Ok(Some(match op {
        Op::Cast => g.clone(),
        Op::Apply(signature) => return apply(step, *signature, which),
        Op::Reduce(reducer) => reduce(step, *reducer)?,
        Op::Concat(axis) => {
            let start: usize = (0..which).map(|before| step.shape(before)[*axis]).sum();
            g.slice(*axis, Slice::range(start, start + step.shape(which)[*axis]))?
        }
        Op::Gather => unreachable!("the walk adds a gather's cotangent in place"),
        Op::Update(region) => {
            let copy = runtime.cast(g, g.dtype())?;
            let written = copy.with_layout(Layout::clone(region));
            if which == 1 {
                return runtime.cast(&written, g.dtype()).map(Some);
            }
            runtime.assign(&written, Operand::Literal(Number::Int(0)))?;
            copy
        }
        Op::Routine(routine) => return Err(no_derivative(routine.name())),
        Op::Bitcast | Op::Reinterpret => return Err(no_derivative(VIEW)),
        Op::Empty | Op::Iota | Op::Random(_) => return Ok(None),
    }))
}

fn apply(step: &Pullback<'_>, signature: Signature, which: usize) -> Result<Option<Array>> {
    let (entry, func, g) = (step.entry, signature.func, step.term(&step.cotangent));
    if func == Func::Multiply && entry.inputs[1 - which].number() == Some(0.0) {
        return Ok(None);
    }
    let operands = (0..entry.inputs.len()).map(|at| step.operand(at, signature.inputs[at]));
    let operands = operands.collect::<SmallVec<[_; 3]>>();
    let result = step.algebra.input(entry.result.as_ref().map(Node::whole).as_ref(), signature.output);
    let share = match step.survey.is_norm(entry.age) {
        true => Some(result.equals(0.0).choose(0.0, g * 0.5 / result)),
        false => elements::pull((func, signature.inputs[which]), &operands, which, result, g)?,
    };
    let corrected = share.map(|share| match step.walk.curvatures.get(&entry.age) {
        Some(curvature) => share + kinks::correction(func, step.term(curvature), operands[which]),
        None => share,
    });
    corrected.map(|share| share.array()).transpose()
}

/// A reduction's results, repeated along the axes of `shape` that it reduced.
pub fn spread(array: &Array, shape: &[usize]) -> Array {
    let repeats = shape[array.rank()..].iter().map(|&extent| (extent, 0));
    array.with_layout(Layout::from_axes(array.layout().axes().chain(repeats), array.layout().offset))
}

fn reduce(step: &Pullback<'_>, Reducer { reduction, dtype }: Reducer) -> Result<Array> {
    let (runtime, g) = (step.runtime, &step.cotangent);
    let (shape, kept) = (step.shape(0), g.rank());
    let spread = |array: &Array| spread(array, shape);
    match reduction {
        Reduction::Sum => Ok(spread(g)),
        // Equal extremes share alike.
        Reduction::Max | Reduction::Min => {
            let x = step.term(&runtime.as_dtype(&step.input(0), dtype)?);
            let wins = elements::wins(Func::Maximum, x, step.term(&spread(&step.result())));
            let (axes, wide) = ((kept..shape.len()).collect::<Shape>(), dtype.promote(crate::DType::Float32));
            let count = runtime.reduce(Reduction::Sum, &wins.array()?, &axes, wide)?;
            wins.choose(step.term(&spread(&(step.term(g) / step.term(&count)).array()?)), 0.0).array()
        }
        // The product of the others, with no division, which a zero would spoil.
        Reduction::Product | Reduction::ScaledProduct => {
            let rows = flat(runtime, &runtime.as_dtype(&step.input(0), dtype)?, kept)?;
            let before =
                |rows: &Array| shifted(runtime, &runtime.accumulate(Func::Multiply, rows, kept, dtype)?, kept, 1, 1.0);
            let (left, right) = (before(&rows)?, reversed(&before(&reversed(&rows, kept)?)?, kept)?);
            let others = runtime.reshape(&(step.term(&left) * step.term(&right)).array()?, shape)?;
            (step.term(&spread(g)) * step.term(&others)).array()
        }
        _ => Err(no_derivative(reduction.name())),
    }
}
