//! Checks that what a parallel nest does to each variable gives one result in any order.

use frit_gpu::{DType, Kind};

use crate::Refusal;
use crate::nest::{Accumulator, Nest, Node, Offer, walk};

/// Gives the variables that have no value after the loop.
pub fn check(nest: &Nest, whole: frit_interp::Span) -> Result<Vec<usize>, Refusal> {
    let (mut accumulators, mut contests): (Vec<&Accumulator>, Vec<&Offer>) = Default::default();
    walk(&nest.body, &mut |node| match node {
        Node::Accumulate(into, _) => accumulators.push(into),
        Node::Offer(offer, ..) if offer.rule.is_some() => contests.push(offer),
        _ => {}
    });
    let assigned = |offer: &Offer| offer.values.iter().map(|(variable, _)| *variable).collect::<Vec<_>>();
    let rule = |offer: &Offer| (offer.variable, offer.rule.map(|(op, _)| op), assigned(offer));
    let mut lost = Vec::new();
    for (number, variable) in nest.variables.iter().enumerate() {
        let sums: Vec<_> = accumulators.iter().filter(|into| into.variable == number).collect();
        let offers: Vec<_> = contests.iter().filter(|offer| assigned(offer).contains(&number)).collect();
        let is_sound = match (&sums[..], &offers[..]) {
            ([], []) => true,
            ([first, ..], []) => variable.overwritten.is_none() && sums.iter().all(|into| commute(into, first)),
            // A temporary that the winning branch shares with other code is simply lost.
            ([], [first, ..]) => {
                offers.iter().all(|offer| rule(offer) == rule(first))
                    && (variable.overwritten.is_none() || (first.variable != number && !variable.is_read_later))
            }
            _ => false,
        };
        if !is_sound {
            let span = variable.overwritten.or(offers.first().map(|offer| offer.span)).unwrap_or(whole);
            return Err(Refusal::carried(&variable.name, span));
        }
        if variable.is_lost || (variable.overwritten.is_some() && !offers.is_empty()) {
            lost.push(number);
        }
    }
    Ok(lost)
}

/// Terms of two types are summed apart. That changes the result if one sum can wrap where the whole would not.
fn commute(a: &Accumulator, b: &Accumulator) -> bool {
    let is_wide = |into: &Accumulator| into.ty.dtype == DType::Int64 || into.ty.kind() >= Kind::Float;
    a.reduction == b.reduction && (a.ty == b.ty || (is_wide(a) && is_wide(b)) || a.ty.dtype == b.ty.dtype)
}
