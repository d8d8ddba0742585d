//! Which elements the result depends on, so that an infinite slope or a NaN at one of the others does no harm.
//!
//! Invariant: an element is unused because of what was selected, and never because its cotangent happens to be zero.
//! That zero may have a derivative of its own, or meet an infinite slope with a finite limit, as in `sqrt(x)**2`.

use super::backward::Pullback;
use super::elements::{Flow, flow, wins};
use super::entry::Rule;
use super::{operations, routines};
use crate::array::{Array, DType, Shape};
use crate::element::{Func, Reduction, Signature};
use crate::error::Result;
use crate::graph::{Node, Op};

/// The elements of an array that are used. `None` in its place means all of them.
#[derive(Clone)]
pub struct Used {
    pub mask: Array,
    /// Whether the others may be NaN with the result finite, as those that `maximum` passes over cannot. Only then is
    /// it worth the passes that keep them out of a matrix product.
    pub may_hide_nan: bool,
}

/// The used elements of one input's view.
pub fn of_input(step: &Pullback<'_>, which: usize) -> Result<Option<Used>> {
    let rule = &step.entry.rule;
    let as_sum = |rule: Rule| step.used.as_ref().map(|_| pulled(step, &rule, which, false)).transpose();
    let selected = |may_hide_nan: bool| pulled(step, rule, which, may_hide_nan).map(Some);
    let rank = step.cotangent.rank();
    match *rule {
        Rule::Node(Op::Apply(signature)) => of_operand(step, signature, which),
        Rule::Node(Op::Reduce(reducer)) if matches!(reducer.reduction, Reduction::Max | Reduction::Min) => {
            selected(false)
        }
        Rule::Node(Op::Reduce(_)) => {
            Ok(step.used.clone().map(|used| Used { mask: operations::spread(&used.mask, step.shape(0)), ..used }))
        }
        Rule::Node(Op::Update(_)) if which == 0 => selected(true),
        Rule::Compact if which == 0 => selected(true),
        Rule::Scatter(None | Some(Func::Maximum | Func::Minimum | Func::Fmax | Func::Fmin)) => selected(true),
        Rule::Node(Op::Cast | Op::Concat(_) | Op::Update(_)) | Rule::Move(_) | Rule::Sort => as_sum(rule.clone()),
        Rule::Scatter(Some(Func::Add)) => as_sum(rule.clone()),
        Rule::Scan(_, axis) => as_sum(Rule::Scan(Func::Add, axis)),
        Rule::ScanRuns(_) => as_sum(Rule::ScanRuns(Func::Add)),
        Rule::Product => mixed(step, which, &[rank - 1 - which]),
        Rule::Factor { .. } if step.shape(0).len() > 2 => {
            mixed(step, which, &(step.shape(0).len() - 2..rank).collect::<Shape>())
        }
        Rule::Fourier(_, axes) if rank > axes => mixed(step, which, &(rank - axes..rank).collect::<Shape>()),
        _ => Ok(None),
    }
}

/// Whether any element along these axes of the node is used, with the axes kept. `None` if no NaN can lie hidden.
pub fn along(step: &Pullback<'_>, axes: &[usize]) -> Result<Option<Array>> {
    let Some(used) = step.used.as_ref().filter(|used| used.may_hide_nan) else { return Ok(None) };
    let any = step.runtime.reduce(Reduction::Or, &used.mask, axes, DType::Bool)?;
    axes.iter().try_fold(any, |any, &axis| any.insert_axis(axis)).map(Some)
}

/// For an operation in which every result along these axes depends on every input along them.
fn mixed(step: &Pullback<'_>, which: usize, axes: &[usize]) -> Result<Option<Used>> {
    let Some(mut any) = along(step, axes)? else { return Ok(None) };
    while any.rank() < step.shape(which).len() {
        any = any.insert_axis(any.rank())?;
    }
    Ok(Some(Used { mask: any.broadcast_to(step.shape(which))?, may_hide_nan: true }))
}

/// Takes the mask back by a rule that only moves, picks and adds, as that takes a cotangent.
fn pulled(step: &Pullback<'_>, rule: &Rule, which: usize, may_hide_nan: bool) -> Result<Used> {
    let used = or_all(step, may_hide_nan)?;
    let mask = routines::pull(&Pullback { cotangent: used.mask, used: None, ..*step }, rule, which)?;
    let mask = step.runtime.as_dtype(&mask.expect("such a rule gives each input a share"), DType::Bool)?;
    Ok(Used { mask, may_hide_nan: used.may_hide_nan })
}

fn of_operand(step: &Pullback<'_>, signature: Signature, which: usize) -> Result<Option<Used>> {
    let operand = |at: usize| step.operand(at, signature.inputs[at]);
    let (counts, may_hide_nan) = match signature.func {
        Func::Where if which == 0 => return Ok(None),
        Func::Where => (if which == 1 { operand(0) } else { operand(0).map(Func::LogicalNot) }, true),
        Func::Multiply if step.is_constant_array(1 - which) => (operand(1 - which).with(Func::NotEqual, 0.0), false),
        func if flow(func) == Flow::Selects => {
            let result = step.algebra.input(step.entry.result.as_ref().map(Node::whole).as_ref(), signature.output);
            (wins(func, operand(which), result), matches!(func, Func::Fmax | Func::Fmin))
        }
        _ => return Ok(step.used.clone()),
    };
    let used = or_all(step, may_hide_nan)?;
    Ok(Some(Used { mask: step.term(&used.mask).with(Func::LogicalAnd, counts).array()?, ..used }))
}

fn or_all(step: &Pullback<'_>, may_hide_nan: bool) -> Result<Used> {
    Ok(match step.used.clone() {
        Some(used) => Used { may_hide_nan: may_hide_nan || used.may_hide_nan, ..used },
        None => Used { mask: step.runtime.ones(step.cotangent.shape(), DType::Bool)?, may_hide_nan },
    })
}
