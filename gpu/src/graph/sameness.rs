//! Tells, with nothing computed, that two values are equal because they were built alike.
//!
//! Invariant: `true` is certain, and `false` says nothing.

use std::rc::Rc;

use super::node::{Input, Node, Op};

/// How many pairs of nodes are compared before giving up: several times those of a mask that is written out twice.
const BUDGET: u32 = 64;

impl Node {
    pub fn has_same_value(self: &Rc<Node>, other: &Rc<Node>) -> bool {
        are_same(self, other, &mut { BUDGET })
    }
}

fn are_same(a: &Rc<Node>, b: &Rc<Node>, budget: &mut u32) -> bool {
    if Rc::ptr_eq(a, b) {
        return true;
    }
    let (Some(left), Some(right), Some(rest)) = (a.expression(), b.expression(), budget.checked_sub(1)) else {
        return false;
    };
    *budget = rest;
    let is_same_op = match (&left.op, &right.op) {
        (Op::Iota, Op::Iota) | (Op::Cast, Op::Cast) | (Op::Gather, Op::Gather) => true,
        (Op::Apply(a), Op::Apply(b)) => a == b,
        (Op::Reduce(a), Op::Reduce(b)) => a == b,
        _ => false,
    };
    is_same_op
        && (a.dtype, &a.layout) == (b.dtype, &b.layout)
        && left.inputs.iter().zip(&right.inputs).all(|pair| match pair {
            (Input::View(a, left), Input::View(b, right)) => left == right && are_same(a, b, budget),
            (Input::Scalar(a), Input::Scalar(b)) | (Input::Literal(a), Input::Literal(b)) => {
                (a.dtype(), a.words()) == (b.dtype(), b.words())
            }
            _ => false,
        })
}
