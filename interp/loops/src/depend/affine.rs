//! Asks whether two accesses can touch one element, as linear constraints on the counters of the loops around each.
//!
//! The inputs have their present values, so `a[i * m + j]` is linear. What is not, such as an index read from an array,
//! becomes a variable of its own. Invariant: every pair of iterations that really meet satisfies the constraints.

use frit_interp::CompareOp;
use rustc_hash::FxHashMap;

use super::solve::{Row, System};
use crate::formula::{CounterId, Formula, Node, Op, point, within};
use crate::inputs::Bound;
use crate::nest::Owner;

/// The element that an access touches.
#[derive(Clone, Copy)]
pub struct Element<'a> {
    pub owner: Owner,
    pub indices: Option<&'a [Formula]>,
    pub conditions: &'a [Formula],
}

/// A loop's counter and its count.
pub type Axis<'a> = (CounterId, &'a Formula);

/// How the first access's position in some loop relates to the second's in that loop or another.
#[derive(Clone, Copy, PartialEq)]
pub enum Tie {
    Same,
    Earlier,
    /// It is enough for one tie of this kind to hold.
    Different,
}

/// The two are in one buffer.
pub fn may_meet(pair: [Element<'_>; 2], ties: &[(Tie, [Axis<'_>; 2])], bound: &Bound) -> bool {
    let mut system = System::default();
    let mut sides = Vec::new();
    for (number, element) in pair.iter().enumerate() {
        let mut side = Side { system: &mut system, bound, positions: FxHashMap::default() };
        let axes = ties.iter().map(|(_, axes)| side.linear(&Formula::position(axes[number].0, axes[number].1)));
        let Some(described) = axes.collect::<Option<Vec<_>>>().zip(side.indices(element)) else { return true };
        element.conditions.iter().for_each(|condition| _ = side.require(condition, true));
        sides.push(described);
    }
    let [(first_axes, first), (second_axes, second)] = &sides[..] else { unreachable!("there are two sides") };
    let equalities: Option<Vec<Row>> =
        match pair.map(|element| element.owner.input().map(|input| bound.array(input).layout())) {
            [Some(a), Some(b)] if a != b => {
                let [a, b] = [(first, a), (second, b)].map(|(indices, layout)| {
                    let mut terms = indices.iter().zip(&layout.strides);
                    terms.try_fold(Row::constant(layout.offset.into()), |sum, (index, &stride)| {
                        sum.combined(1, index, stride.into())
                    })
                });
                a.zip(b).and_then(|(a, b)| a.minus(&b, 0)).map(|difference| vec![difference])
            }
            _ => first.iter().zip(second).map(|(a, b)| a.minus(b, 0)).collect(),
        };
    system.zero.extend(equalities.into_iter().flatten());
    let mut differences = Vec::new();
    for ((tie, _), (a, b)) in ties.iter().zip(first_axes.iter().zip(second_axes)) {
        match tie {
            Tie::Same => system.zero.extend(a.minus(b, 0)),
            Tie::Earlier => system.natural.extend(b.minus(a, -1)),
            Tie::Different => differences.push(a.minus(b, 0)),
        }
    }
    if differences.is_empty() {
        return system.may_hold();
    }
    differences.into_iter().any(|difference| {
        let mut case = system.clone();
        case.unequal.splice(0..0, difference);
        case.may_hold()
    })
}

/// Describes one of the two accesses, with variables of its own. `None` is a number too large to work with.
struct Side<'s> {
    system: &'s mut System,
    bound: &'s Bound,
    positions: FxHashMap<CounterId, Row>,
}

impl Side<'_> {
    /// Each is within its axis, or the access would not be made.
    fn indices(&mut self, element: &Element<'_>) -> Option<Vec<Row>> {
        let Some(input) = element.owner.input() else {
            return element.indices?.iter().map(|index| self.linear(index)).collect();
        };
        let shape = self.bound.array(input).shape();
        let index = |(axis, &extent): (usize, &usize)| {
            let index = match element.indices {
                Some(indices) => self.linear(&indices[axis])?,
                None => self.system.variable(),
            };
            self.between(&index, (0, extent as i128 - 1)).map(|()| index)
        };
        shape.iter().enumerate().map(index).collect()
    }

    fn between(&mut self, row: &Row, (low, high): (i128, i128)) -> Option<()> {
        self.system.natural.extend([row.minus(&Row::constant(low), 0)?, Row::constant(high).minus(row, 0)?]);
        Some(())
    }

    fn linear(&mut self, formula: &Formula) -> Option<Row> {
        let bounds = |formula: &Formula| self.bound.evaluate(formula);
        let (op, a, b) = match (formula.node(), point(bounds(formula))) {
            (_, Some(value)) => return Some(Row::constant(value)),
            (Node::Position(counter, count), _) => return self.position(*counter, count),
            (Node::Binary(op, a, b), _) => (*op, a, b),
            _ => return self.unknown(formula),
        };
        let (of_a, of_b) = (bounds(a), bounds(b));
        match (op, point(of_a), point(of_b)) {
            (Op::Add | Op::Tile, ..) => self.linear(a)?.combined(1, &self.linear(b)?, 1),
            (Op::Sub, ..) => self.linear(a)?.minus(&self.linear(b)?, 0),
            (Op::Mul, Some(factor), _) => Row::default().combined(0, &self.linear(b)?, factor),
            (Op::Mul, _, Some(factor)) => Row::default().combined(0, &self.linear(a)?, factor),
            (Op::Mod, _, Some(divisor)) if within(of_a, (0, divisor - 1)) => self.linear(a),
            (Op::FloorDiv | Op::Mod, _, Some(divisor)) if divisor != 0 => {
                let quotient = self.system.variable();
                let remainder = self.linear(a)?.combined(1, &quotient, -divisor)?;
                self.between(&remainder, if divisor > 0 { (0, divisor - 1) } else { (divisor + 1, 0) })?;
                Some(if op == Op::Mod { remainder } else { quotient })
            }
            (Op::Min | Op::Max, ..) if of_a.1 <= of_b.0 => self.linear(if op == Op::Min { a } else { b }),
            (Op::Min | Op::Max, ..) if of_b.1 <= of_a.0 => self.linear(if op == Op::Min { b } else { a }),
            (Op::Min | Op::Max, ..) => {
                let (extreme, sign) = (self.unknown(formula)?, if op == Op::Max { 1 } else { -1 });
                for operand in [a, b] {
                    let margin = extreme.combined(sign, &self.linear(operand)?, -sign)?;
                    self.system.natural.push(margin);
                }
                Some(extreme)
            }
            _ => self.unknown(formula),
        }
    }

    fn unknown(&mut self, formula: &Formula) -> Option<Row> {
        let variable = self.system.variable();
        self.between(&variable, self.bound.evaluate(formula)).map(|()| variable)
    }

    fn position(&mut self, counter: CounterId, count: &Formula) -> Option<Row> {
        if let Some(known) = self.positions.get(&counter) {
            return Some(known.clone());
        }
        let position = self.system.variable();
        self.positions.insert(counter, position.clone());
        self.system.natural.push(position.clone());
        self.below(&position, count).map(|()| position)
    }

    /// Requires a position, which is not negative, to be less than `count`.
    fn below(&mut self, position: &Row, count: &Formula) -> Option<()> {
        match count.node() {
            Node::Binary(Op::Max, length, zero) if zero.as_constant() == Some(0) => self.below(position, length),
            Node::Binary(Op::Min, a, b) => self.below(position, a).and_then(|()| self.below(position, b)),
            _ => self.linear(count)?.minus(position, -1).map(|margin| self.system.natural.push(margin)),
        }
    }

    /// Adds what follows from a condition having this truth, if anything linear does.
    fn require(&mut self, condition: &Formula, holds: bool) -> Option<()> {
        let (op, a, b) = match condition.node() {
            Node::Binary(Op::Sub, one, opposite) if one.as_constant() == Some(1) => {
                return self.require(opposite, !holds);
            }
            Node::Binary(Op::Compare(op), a, b) => (*op, self.linear(a)?, self.linear(b)?),
            _ => (CompareOp::Ne, self.linear(condition)?, Row::constant(0)),
        };
        match (op, holds) {
            (CompareOp::Eq, true) | (CompareOp::Ne, false) => self.system.zero.push(a.minus(&b, 0)?),
            (CompareOp::Eq | CompareOp::Ne, _) => self.system.unequal.push(a.minus(&b, 0)?),
            (CompareOp::Ge, true) | (CompareOp::Lt, false) => self.system.natural.push(a.minus(&b, 0)?),
            (CompareOp::Gt, true) | (CompareOp::Le, false) => self.system.natural.push(a.minus(&b, -1)?),
            (CompareOp::Le, true) | (CompareOp::Gt, false) => self.system.natural.push(b.minus(&a, 0)?),
            (CompareOp::Lt, true) | (CompareOp::Ge, false) => self.system.natural.push(b.minus(&a, -1)?),
        }
        Some(())
    }
}
