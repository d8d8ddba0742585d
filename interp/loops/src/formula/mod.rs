//! What the host can know of an integer that a kernel computes: how it follows from the loop's inputs and counters.
//!
//! Invariant: the true value lies within the interval that its formula evaluates to.

mod polynomial;

use std::fmt::{self, Display, Formatter};
use std::rc::Rc;

use frit_interp::CompareOp;

/// The least and the greatest value. No bound is larger than 2^64 in size.
pub type Interval = (i128, i128);

pub const INT32: Interval = (i32::MIN as i128, i32::MAX as i128);
pub const INT64: Interval = (i64::MIN as i128, i64::MAX as i128);
const ANY: Interval = (-1 << 64, 1 << 64);

/// A longer formula says too little to be worth evaluating.
const MOST_NODES: u8 = 48;

pub fn within(inner: Interval, outer: Interval) -> bool {
    outer.0 <= inner.0 && inner.1 <= outer.1
}

pub fn hull(a: Interval, b: Interval) -> Interval {
    (a.0.min(b.0), a.1.max(b.1))
}

/// The value, if there is just one.
pub fn point((low, high): Interval) -> Option<i128> {
    (low == high).then_some(low)
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Op {
    Add,
    Sub,
    Mul,
    FloorDiv,
    Mod,
    Min,
    Max,
    /// One operand or the other.
    Either,
    /// `k * width + rest`, where `0 <= rest < width`: a sum that tells what both `k` and `rest` were.
    Tile,
    /// 1 if it holds, and otherwise 0.
    Compare(CompareOp),
}

impl Op {
    pub fn apply(self, a: Interval, b: Interval) -> Interval {
        let corners = |f: fn(i128, i128) -> i128| {
            let values = [f(a.0, b.0), f(a.0, b.1), f(a.1, b.0), f(a.1, b.1)];
            values.into_iter().fold((values[0], values[0]), |all, value| hull(all, (value, value)))
        };
        let floor_div = |a: i128, b: i128| if b > 0 { a.div_euclid(b) } else { (-a).div_euclid(-b) };
        let (low, high) = match self {
            Op::Add | Op::Tile => (a.0 + b.0, a.1 + b.1),
            Op::Sub => (a.0 - b.1, a.1 - b.0),
            Op::Mul => corners(i128::saturating_mul),
            Op::FloorDiv if b.0.signum() * b.1.signum() > 0 => corners(floor_div),
            Op::FloorDiv if a.0 >= 0 && b.0 >= 0 => (0, a.1),
            Op::FloorDiv => hull(a, (-a.1, -a.0)),
            Op::Mod => match (point(a), point(b)) {
                (Some(a), Some(b)) if b != 0 => (a - floor_div(a, b) * b, a - floor_div(a, b) * b),
                _ if a.0 >= 0 && b.0 >= 0 => (0, a.1.min(b.1 - 1).max(0)),
                _ => ((b.0 + 1).min(0), (b.1 - 1).max(0)),
            },
            Op::Min => (a.0.min(b.0), a.1.min(b.1)),
            Op::Max => (a.0.max(b.0), a.1.max(b.1)),
            Op::Either => hull(a, b),
            Op::Compare(op) => {
                let (less, equal, greater) = (a.0 < b.1, a.0 <= b.1 && b.0 <= a.1, a.1 > b.0);
                let (may_hold, may_fail) = match op {
                    CompareOp::Eq => (equal, less || greater),
                    CompareOp::Ne => (less || greater, equal),
                    CompareOp::Lt => (less, equal || greater),
                    CompareOp::Le => (less || equal, greater),
                    CompareOp::Gt => (greater, less || equal),
                    CompareOp::Ge => (greater || equal, less),
                };
                (i128::from(!may_fail), i128::from(may_hold || !may_fail))
            }
        };
        (low.clamp(ANY.0, ANY.1), high.clamp(ANY.0, ANY.1))
    }
}

/// An integer that the host reads from one of the loop's inputs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Field {
    Value,
    Extent(u8),
    Start,
    Stop,
    Step,
    Count,
}

/// Names a counted loop of a nest. Each copy that inlining or unrolling makes of a loop has its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct CounterId(pub u32);

impl CounterId {
    /// The parallel loop itself.
    pub const ROOT: CounterId = CounterId(0);
}

#[derive(Debug, PartialEq, Eq, Hash)]
pub enum Node {
    /// Some value within these bounds. Two such nodes need not stand for the same one.
    Between(Interval),
    Input(usize, Field),
    /// The position, from 0, in a loop of this many iterations.
    Position(CounterId, Formula),
    Binary(Op, Formula, Formula),
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Formula {
    node: Rc<Node>,
    nodes: u8,
    /// Whether it has one value, known before the loop.
    pub is_invariant: bool,
}

/// The present value of each field of each input.
pub type Fields<'a> = &'a dyn Fn(usize, Field) -> i128;

impl Formula {
    fn leaf(node: Node, is_invariant: bool) -> Formula {
        Formula { node: Rc::new(node), nodes: 1, is_invariant }
    }

    pub fn between(bounds: Interval) -> Formula {
        Formula::leaf(Node::Between(bounds), bounds.0 == bounds.1)
    }

    pub fn constant(value: i128) -> Formula {
        Formula::between((value, value))
    }

    pub fn input(input: usize, field: Field) -> Formula {
        Formula::leaf(Node::Input(input, field), true)
    }

    pub fn position(counter: CounterId, count: &Formula) -> Formula {
        Formula { node: Rc::new(Node::Position(counter, count.clone())), nodes: count.nodes, is_invariant: false }
    }

    pub fn node(&self) -> &Node {
        &self.node
    }

    /// `bounds` are known to hold, and stand in for a formula that would be too long.
    pub fn within(op: Op, a: &Formula, b: &Formula, bounds: Interval) -> Formula {
        match (op, a.as_constant(), b.as_constant()) {
            (_, Some(a), Some(b)) => Formula::between(op.apply((a, a), (b, b))),
            (Op::Add | Op::Sub | Op::Tile, _, Some(0)) | (Op::Mul, _, Some(1)) => a.clone(),
            (Op::Add, Some(0), _) | (Op::Mul, Some(1), _) => b.clone(),
            (Op::Either, ..) if a == b => a.clone(),
            _ if a.nodes + b.nodes >= MOST_NODES => Formula::between(bounds),
            _ => Formula {
                node: Rc::new(Node::Binary(op, a.clone(), b.clone())),
                nodes: a.nodes + b.nodes + 1,
                is_invariant: a.is_invariant && b.is_invariant && op != Op::Either,
            },
        }
    }

    /// Whether a few such can be combined before they grow too long to be kept.
    pub fn is_short(&self) -> bool {
        self.nodes <= MOST_NODES / 3
    }

    pub fn with(&self, op: Op, other: &Formula) -> Formula {
        Formula::within(op, self, other, ANY)
    }

    pub fn as_constant(&self) -> Option<i128> {
        if let Node::Between(bounds) = *self.node { point(bounds) } else { None }
    }

    /// Whether two such formulas that are equal stand for one value.
    pub fn is_exact(&self) -> bool {
        match &*self.node {
            &Node::Between(bounds) => point(bounds).is_some(),
            Node::Binary(op, a, b) => *op != Op::Either && a.is_exact() && b.is_exact(),
            Node::Input(..) | Node::Position(..) => true,
        }
    }

    /// A guess at its value in the middle of the loops. `unknown` stands for what the host cannot follow.
    pub fn typical(&self, fields: Fields<'_>, unknown: i128) -> i128 {
        match &*self.node {
            &Node::Between((low, high)) => unknown.clamp(low, high),
            &Node::Input(input, field) => fields(input, field),
            Node::Position(_, count) => (count.typical(fields, unknown) / 2).max(0),
            Node::Binary(Op::Sub, a, b) if !(a.is_exact() || b.is_exact()) => unknown,
            Node::Binary(Op::Either, ..) => Formula::between(self.evaluate(fields)).typical(fields, unknown),
            Node::Binary(op, a, b) => {
                let [a, b] = [a, b].map(|operand| operand.typical(fields, unknown));
                op.apply((a, a), (b, b)).1
            }
        }
    }

    /// Whether it moves with a counter for which `is_wanted` holds.
    pub fn follows(&self, is_wanted: &impl Fn(CounterId) -> bool) -> bool {
        match &*self.node {
            Node::Binary(_, a, b) => a.follows(is_wanted) || b.follows(is_wanted),
            &Node::Position(counter, _) => is_wanted(counter),
            _ => false,
        }
    }

    pub fn for_each_field(&self, visit: &mut impl FnMut(usize, Field)) {
        match &*self.node {
            Node::Between(_) => {}
            &Node::Input(input, field) => visit(input, field),
            Node::Position(_, count) => count.for_each_field(visit),
            Node::Binary(_, a, b) => [a, b].into_iter().for_each(|operand| operand.for_each_field(visit)),
        }
    }

    /// The input and the axis, if this is just an extent.
    pub fn as_extent(&self) -> Option<(usize, u8)> {
        if let Node::Input(input, Field::Extent(axis)) = *self.node { Some((input, axis)) } else { None }
    }

    /// What was added to a formula like `start`, if this is such a sum.
    pub fn beyond(&self, start: &Formula) -> Option<&Formula> {
        if let Node::Binary(Op::Add, a, b) = &*self.node { (a == start).then_some(b) } else { None }
    }

    /// Its bounds over all iterations.
    pub fn evaluate(&self, fields: Fields<'_>) -> Interval {
        match &*self.node {
            &Node::Between(bounds) => bounds,
            &Node::Input(input, field) => (fields(input, field), fields(input, field)),
            Node::Position(_, count) => (0, (count.evaluate(fields).1 - 1).max(0)),
            Node::Binary(op, a, b) => op.apply(a.evaluate(fields), b.evaluate(fields)),
        }
    }

    /// The grid axes, as bits, whose positions can be told from this value, and the part of the formula that tells.
    /// Two iterations that differ along those axes get different values from any formulas that share that part.
    pub fn identifies(&self, grid: &[CounterId]) -> (u8, &Formula) {
        let axes = match &*self.node {
            Node::Position(counter, _) => grid.iter().position(|axis| axis == counter).map_or(0, |axis| 1 << axis),
            Node::Binary(Op::Tile, major, minor) if minor.identifies(grid).0 == 0 => return major.identifies(grid),
            Node::Binary(Op::Tile, major, minor) => major.identifies(grid).0 | minor.identifies(grid).0,
            Node::Binary(op @ (Op::Add | Op::Sub | Op::Mul), a, b) if a.is_invariant || b.is_invariant => {
                let (varying, fixed) = if b.is_invariant { (a, b) } else { (b, a) };
                if *op == Op::Mul && fixed.as_constant() == Some(0) { 0 } else { varying.identifies(grid).0 }
            }
            _ => 0,
        };
        (axes, self)
    }
}

impl Display for Formula {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match &*self.node {
            Node::Between((low, high)) if low == high => write!(f, "{low}"),
            Node::Between(_) => f.write_str("?"),
            Node::Input(input, Field::Value) => write!(f, "in{input}"),
            Node::Input(input, Field::Extent(axis)) => write!(f, "in{input}.shape[{axis}]"),
            Node::Input(input, field) => write!(f, "in{input}.{}", format!("{field:?}").to_lowercase()),
            Node::Position(counter, _) => write!(f, "i{}", counter.0),
            Node::Binary(op, a, b) => match op {
                Op::Add | Op::Tile => write!(f, "({a} + {b})"),
                Op::Sub => write!(f, "({a} - {b})"),
                Op::Mul => write!(f, "({a} * {b})"),
                Op::FloorDiv => write!(f, "({a} // {b})"),
                Op::Mod => write!(f, "({a} % {b})"),
                Op::Compare(op) => write!(f, "({a} {} {b})", op.symbol()),
                Op::Min => write!(f, "min({a}, {b})"),
                Op::Max => write!(f, "max({a}, {b})"),
                Op::Either => write!(f, "either({a}, {b})"),
            },
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_interval_holds_every_result() {
        let intervals = || (-3..=3).flat_map(|low| (low..=3).map(move |high| (low, high)));
        let comparisons = [CompareOp::Eq, CompareOp::Ne, CompareOp::Lt, CompareOp::Le, CompareOp::Gt, CompareOp::Ge];
        let ops = [Op::Add, Op::Sub, Op::Mul, Op::FloorDiv, Op::Mod, Op::Min, Op::Max];
        for op in ops.into_iter().chain(comparisons.map(Op::Compare)) {
            for (a, b) in intervals().flat_map(|a| intervals().map(move |b| (a, b))) {
                for (x, y) in (a.0..=a.1).flat_map(|x| (b.0..=b.1).map(move |y| (x, y))) {
                    if y != 0 || !matches!(op, Op::FloorDiv | Op::Mod) {
                        let exact = op.apply((x, x), (y, y));
                        assert!(point(exact).is_some() && within(exact, op.apply(a, b)), "{op:?} {a:?} {b:?}");
                    }
                }
            }
        }
        assert_eq!([Op::FloorDiv, Op::Mod].map(|op| op.apply((7, 7), (-2, -2))), [(-4, -4), (-1, -1)]);
    }
}
