//! What a pass from the arguments forwards learns about a tape's nodes, before the walk backwards.

use rustc_hash::FxHashSet;

use super::elements::{Flow, flow};
use super::entry::{Entry, Given, Rule};
use super::tape::Tape;
use crate::element::{Func, Reduction};
use crate::graph::Op;

/// Sets of nodes, by their ages.
#[derive(Default)]
pub struct Survey {
    /// A slope that may be infinite or NaN lies between these and the arguments.
    exposed: FxHashSet<u64>,
    /// Sums of squares. Where one is zero it is least, so its own gradient is zero.
    squares: FxHashSet<u64>,
    /// Their square roots.
    norms: FxHashSet<u64>,
}

impl Survey {
    pub fn of(tape: &Tape) -> Survey {
        let mut survey = Survey::default();
        for entry in &tape.entries {
            let mut traced = (0..entry.inputs.len()).filter(|&which| is_in(&entry.inputs[which], |age| tape.has(age)));
            if traced.any(|which| scales(entry, which) || is_in(&entry.inputs[which], |age| survey.is_exposed(age))) {
                survey.exposed.insert(entry.age);
            }
            if survey.makes_squares(tape, entry) {
                survey.squares.insert(entry.age);
            }
            if entry.func() == Some(Func::Sqrt) && is_in(&entry.inputs[0], |age| survey.squares.contains(&age)) {
                survey.norms.insert(entry.age);
            }
        }
        survey
    }

    pub fn is_exposed(&self, age: u64) -> bool {
        self.exposed.contains(&age)
    }

    pub fn is_norm(&self, age: u64) -> bool {
        self.norms.contains(&age)
    }

    fn makes_squares(&self, tape: &Tape, entry: &Entry) -> bool {
        let is_squares = |given: &Given| is_in(given, |age| self.squares.contains(&age));
        let is_term = |given: &Given| is_squares(given) || given.number().is_some_and(|number| number >= 0.0);
        let is_weight = |given: &Given| is_term(given) || is_in(given, |age| !tape.has(age));
        match (&entry.rule, &entry.inputs[..]) {
            (Rule::Node(Op::Cast) | Rule::Move(_), [given]) => is_squares(given),
            (Rule::Node(Op::Reduce(reducer)), [given]) => reducer.reduction == Reduction::Sum && is_squares(given),
            (Rule::Node(Op::Apply(signature)), inputs) if signature.output.is_float() => {
                match (signature.func, inputs) {
                    (Func::Square, _) => true,
                    (Func::Multiply, [a, b]) => are_same(a, b) || (is_weight(a) && is_weight(b)),
                    (Func::Divide, [a, b]) => is_squares(a) && is_weight(b),
                    (Func::Add, [a, b]) | (Func::Where, [_, a, b]) => is_term(a) && is_term(b),
                    _ => false,
                }
            }
            _ => false,
        }
    }
}

/// Whether an input's share is the cotangent times a slope that may be infinite or NaN.
pub fn scales(entry: &Entry, which: usize) -> bool {
    match &entry.rule {
        Rule::Node(Op::Apply(signature)) => {
            let is_plain = |given: &Given| given.number().is_some_and(f64::is_normal);
            match signature.func {
                Func::Multiply => !is_plain(&entry.inputs[1 - which]),
                Func::Divide => which == 1 || !is_plain(&entry.inputs[1]),
                func => flow(func) == Flow::Scales,
            }
        }
        Rule::Node(Op::Reduce(reducer)) => matches!(reducer.reduction, Reduction::Product | Reduction::ScaledProduct),
        Rule::Scan(func, _) | Rule::ScanRuns(func) => *func != Func::Add,
        Rule::Product | Rule::SparseProduct | Rule::Factor { .. } => true,
        _ => false,
    }
}

fn is_in(given: &Given, has: impl Fn(u64) -> bool) -> bool {
    given.source.as_ref().is_some_and(|(node, _)| has(node.age))
}

fn are_same(a: &Given, b: &Given) -> bool {
    let (Some((a, left)), Some((b, right))) = (&a.source, &b.source) else { return false };
    let moves = |&(extent, _): &(usize, i64)| extent > 1;
    a.age == b.age && left.offset == right.offset && left.axes().filter(moves).eq(right.axes().filter(moves))
}
