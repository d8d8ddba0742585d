//! What the branches and checks behind a point of the code say about its integers. It drops checks that cannot fail,
//! and narrows registers.
//!
//! Invariant: a fact is about values that are defined once, so it holds wherever its branch dominates.

use std::rc::Rc;

use frit_gpu::kernel::Value;

use super::number::{Int, Truth};
use crate::formula::{Formula, INT64, Interval, within};
use frit_interp::CompareOp;

/// How many facts one question may look at.
const PATIENCE: u32 = 2000;

/// How many facts one proof may chain.
const LONGEST_PROOF: u32 = 3;

/// A list that paths share the older part of.
pub struct Chain<T>(Option<Rc<(T, usize, Chain<T>)>>);

impl<T> Default for Chain<T> {
    fn default() -> Self {
        Chain(None)
    }
}

impl<T> Clone for Chain<T> {
    fn clone(&self) -> Self {
        Chain(self.0.clone())
    }
}

impl<T> Drop for Chain<T> {
    fn drop(&mut self) {
        while let Some((_, _, mut rest)) = self.0.take().and_then(Rc::into_inner) {
            self.0 = rest.0.take();
        }
    }
}

impl<T> Chain<T> {
    pub fn push(&mut self, item: T) {
        self.0 = Some(Rc::new((item, self.length() + 1, self.clone())));
    }

    fn length(&self) -> usize {
        self.0.as_ref().map_or(0, |link| link.1)
    }

    /// The newest first.
    pub fn iter(&self) -> impl Iterator<Item = &T> {
        std::iter::successors(self.0.as_ref(), |link| link.2.0.as_ref()).map(|link| &link.0)
    }

    pub fn shared_with(&self, other: &Chain<T>) -> Chain<T> {
        let (mut a, mut b) = (self, other);
        while let (Some(x), Some(y)) = (&a.0, &b.0) {
            match x.1 > y.1 {
                _ if Rc::ptr_eq(x, y) => return a.clone(),
                true => a = &x.2,
                false => b = &y.2,
            }
        }
        Chain::default()
    }
}

/// `lesser <= greater + slack`, for two roots.
pub struct Fact {
    lesser: u32,
    greater: u32,
    slack: i128,
    /// The least that `lesser` can be, and the most that `greater` can.
    bounds: Interval,
}

#[derive(Clone, Default)]
pub struct Facts {
    pub orders: Chain<Fact>,
    /// The conditions under which this point is reached, of those that the host can follow.
    pub conditions: Chain<Formula>,
    /// Booleans that have been checked to be false.
    ruled_out: Chain<Value>,
    /// Tags that are known to equal a number, or not to.
    choices: Chain<(Value, u32, bool)>,
}

impl Facts {
    /// What holds on both paths.
    pub fn shared_with(&self, other: &Facts) -> Facts {
        Facts {
            orders: self.orders.shared_with(&other.orders),
            conditions: self.conditions.shared_with(&other.conditions),
            ruled_out: self.ruled_out.shared_with(&other.ruled_out),
            choices: self.choices.shared_with(&other.choices),
        }
    }

    pub fn rule_out(&mut self, condition: Value) {
        self.ruled_out.push(condition);
    }

    pub fn rules_out(&self, condition: Value) -> bool {
        self.ruled_out.iter().take(PATIENCE as usize).any(|&known| known == condition)
    }

    /// Whether the value with this tag may still be that choice.
    pub fn allows_choice(&self, tag: Value, number: u32) -> bool {
        self.choices.iter().all(|&(own, tested, is_equal)| own != tag || (tested == number) == is_equal)
    }

    pub fn bounds(&self, int: &Int<'_>) -> Interval {
        let (mut low, mut high) = int.bounds;
        for fact in self.orders.iter().take(if int.root == Int::ZERO { 0 } else { PATIENCE as usize }) {
            if fact.lesser == int.root {
                high = high.min(fact.bounds.1 + fact.slack + int.shift);
            }
            if fact.greater == int.root {
                low = low.max(fact.bounds.0 - fact.slack + int.shift);
            }
        }
        // Facts that contradict each other mean code that never runs.
        if low <= high { (low, high) } else { int.bounds }
    }

    /// Whether `a + gap <= b` for certain.
    pub fn proves(&self, a: &Int<'_>, gap: i128, b: &Int<'_>) -> bool {
        self.bounds(a).1 + gap <= self.bounds(b).0
            || self.leads_to(a.root, b.root, b.shift - a.shift - gap, LONGEST_PROOF, &mut PATIENCE.clone())
    }

    /// Whether `from <= to + slack`.
    fn leads_to(&self, from: u32, to: u32, slack: i128, steps: u32, patience: &mut u32) -> bool {
        if from == to || steps == 0 || from == Int::ZERO || to == Int::ZERO {
            return from == to && slack >= 0;
        }
        for fact in self.orders.iter() {
            let Some(left) = patience.checked_sub(1) else { break };
            *patience = left;
            if fact.lesser == from && self.leads_to(fact.greater, to, slack - fact.slack, steps - 1, patience) {
                return true;
            }
        }
        false
    }

    /// Notes that `a + gap <= b`.
    pub fn order(&mut self, a: &Int<'_>, gap: i128, b: &Int<'_>) {
        if a.root != b.root {
            let bounds = (self.bounds(a).0 - a.shift, self.bounds(b).1 - b.shift);
            self.orders.push(Fact { lesser: a.root, greater: b.root, slack: b.shift - a.shift - gap, bounds });
        }
    }

    /// Notes that a branch on `truth` was taken.
    pub fn assume(&mut self, truth: &Truth<'_>) {
        if truth.constant().is_none() {
            if truth.formula.is_invariant || truth.formula.follows(&|_| true) {
                self.conditions.push(truth.formula.clone());
            }
            self.rely_on(truth);
        }
    }

    /// Notes that `truth` holds from here on, as it does after a check.
    pub fn rely_on(&mut self, truth: &Truth<'_>) {
        truth.choice.into_iter().for_each(|choice| self.choices.push(choice));
        let Some((op, a, b)) = truth.comparison.as_deref() else { return };
        match op {
            CompareOp::Lt => self.order(a, 1, b),
            CompareOp::Le => self.order(a, 0, b),
            CompareOp::Gt => self.order(b, 1, a),
            CompareOp::Ge => self.order(b, 0, a),
            CompareOp::Eq => [(a, b), (b, a)].into_iter().for_each(|(a, b)| self.order(a, 0, b)),
            CompareOp::Ne if self.proves(a, 0, b) => self.order(a, 1, b),
            CompareOp::Ne if self.proves(b, 0, a) => self.order(b, 1, a),
            CompareOp::Ne => {}
        }
    }

    /// The outcome of a comparison, if it is certain.
    pub fn decide(&self, op: CompareOp, a: &Int<'_>, b: &Int<'_>) -> Option<bool> {
        let less = |a, gap, b| match () {
            _ if self.proves(a, gap, b) => Some(true),
            _ => self.proves(b, 1 - gap, a).then_some(false),
        };
        match op {
            CompareOp::Lt => less(a, 1, b),
            CompareOp::Le => less(a, 0, b),
            CompareOp::Gt => less(b, 1, a),
            CompareOp::Ge => less(b, 0, a),
            _ if a.is(b) => Some(op == CompareOp::Eq),
            _ => (self.proves(a, 1, b) || self.proves(b, 1, a)).then_some(op == CompareOp::Ne),
        }
    }

    pub fn fits_64_bits(&self, int: &Int<'_>) -> bool {
        within(self.bounds(int), INT64)
    }
}
