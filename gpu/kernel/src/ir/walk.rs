//! Traversals of the IR: what an instruction reads, what a body calls, and which code is dead.

use std::sync::Arc;

use super::{Atomic, Body, Expr, Function, Sharing, Stmt, Tile, Value};

impl Expr {
    pub fn for_each_operand(&self, mut visit: impl FnMut(Value)) {
        match *self {
            Expr::Const(_) | Expr::Param(_) | Expr::Special(_) | Expr::Get(_) => {}
            Expr::Unary(_, a)
            | Expr::Convert(a)
            | Expr::Bitcast(a)
            | Expr::Splat(a)
            | Expr::Lane(a, _)
            | Expr::Any(a)
            | Expr::Lookup(_, a)
            | Expr::Ballot(a) => visit(a),
            Expr::Binary(_, a, b) | Expr::Compare(_, a, b) | Expr::Shuffle(_, a, b) => {
                [a, b].into_iter().for_each(visit)
            }
            Expr::Fma(a, b, c) | Expr::Select(a, b, c) => [a, b, c].into_iter().for_each(visit),
            Expr::Pack(ref all) | Expr::Meet(_, ref all, _) => all.iter().copied().for_each(visit),
            Expr::Load(place, _) => [place.base, place.index].into_iter().for_each(visit),
            Expr::Atomic(op, place, value) => {
                if let Atomic::ExchangeIf(expected) = op {
                    visit(expected);
                }
                [place.base, place.index, value].into_iter().for_each(visit);
            }
        }
    }

    pub(super) fn change_operands(&mut self, mut change: impl FnMut(Value) -> Value) {
        let operands = match self {
            Expr::Const(_) | Expr::Param(_) | Expr::Special(_) | Expr::Get(_) => vec![],
            Expr::Unary(_, a)
            | Expr::Convert(a)
            | Expr::Bitcast(a)
            | Expr::Splat(a)
            | Expr::Lane(a, _)
            | Expr::Any(a)
            | Expr::Lookup(_, a)
            | Expr::Ballot(a) => vec![a],
            Expr::Binary(_, a, b) | Expr::Compare(_, a, b) | Expr::Shuffle(_, a, b) => vec![a, b],
            Expr::Fma(a, b, c) | Expr::Select(a, b, c) => vec![a, b, c],
            Expr::Pack(all) | Expr::Meet(_, all, _) => all.iter_mut().collect(),
            Expr::Load(place, _) => vec![&mut place.base, &mut place.index],
            Expr::Atomic(Atomic::ExchangeIf(expected), place, value) => {
                vec![expected, &mut place.base, &mut place.index, value]
            }
            Expr::Atomic(_, place, value) => vec![&mut place.base, &mut place.index, value],
        };
        operands.into_iter().for_each(|operand| *operand = change(*operand));
    }

    /// Whether equal operands always give an equal result, so that one evaluation can serve twice.
    pub(super) fn is_pure(&self) -> bool {
        match self {
            Expr::Load(_, sharing) => *sharing == Sharing::ReadOnly,
            Expr::Get(_) | Expr::Atomic(..) | Expr::Shuffle(..) | Expr::Ballot(_) | Expr::Meet(..) => false,
            _ => true,
        }
    }
}

impl Body {
    /// Visits every statement, outer ones before what they hold.
    pub fn for_each_stmt<'a>(&'a self, mut visit: impl FnMut(&'a Stmt)) {
        self.stmts.iter().for_each(|stmt| stmt.walk(&mut visit));
    }

    pub fn has_tile(&self, is_wanted: impl Fn(&Tile) -> bool) -> bool {
        let mut found = false;
        self.for_each_stmt(|stmt| found |= matches!(stmt, Stmt::Tile(tile) if is_wanted(tile)));
        found
    }

    /// Every function that this body reaches, once each, callees before their callers.
    pub fn functions(&self) -> Vec<&Arc<Function>> {
        fn collect<'a>(body: &'a Body, found: &mut Vec<&'a Arc<Function>>) {
            body.for_each_stmt(|stmt| {
                if let Stmt::Call(call) = stmt
                    && !found.iter().any(|known| known.name == call.function.name)
                {
                    collect(&call.function.body, found);
                    found.push(&call.function);
                }
            });
        }
        let mut found = Vec::new();
        collect(self, &mut found);
        found
    }

    /// Removes the values and calls that neither an effect nor one of `results` needs.
    pub(super) fn remove_dead_code(&mut self, results: &[Value]) {
        let mut used = vec![false; self.values.len()];
        results.iter().for_each(|value| used[value.0 as usize] = true);
        remove_dead_code(&mut self.stmts, &mut used);
    }
}

/// Removes what defines no value that is `used`, and marks what the rest reads. One backward pass is enough: a value's
/// uses all come after its definition.
pub fn remove_dead_code(stmts: &mut Vec<Stmt>, used: &mut [bool]) {
    stmts.reverse();
    stmts.retain_mut(|stmt| {
        let needed = match stmt {
            Stmt::Let(value, expr) => used[value.0 as usize] || matches!(expr, Expr::Atomic(..) | Expr::Meet(..)),
            Stmt::Call(call) => call.results.iter().any(|value| used[value.0 as usize]),
            Stmt::If(_, then, otherwise) => {
                remove_dead_code(otherwise, used);
                remove_dead_code(then, used);
                !(then.is_empty() && otherwise.is_empty())
            }
            Stmt::Block(_, inner) | Stmt::Loop(_, inner) => {
                remove_dead_code(inner, used);
                true
            }
            _ => true,
        };
        if needed {
            stmt.for_each_operand(|value| used[value.0 as usize] = true);
        }
        needed
    });
    stmts.reverse();
}

impl Stmt {
    /// Visits this statement, and then those that it holds.
    pub fn walk<'a>(&'a self, visit: &mut impl FnMut(&'a Stmt)) {
        visit(self);
        match self {
            Stmt::If(_, then, otherwise) => then.iter().chain(otherwise).for_each(|stmt| stmt.walk(visit)),
            Stmt::Block(_, inner) | Stmt::Loop(_, inner) => inner.iter().for_each(|stmt| stmt.walk(visit)),
            _ => {}
        }
    }

    /// The values that this statement itself reads, leaving out the statements it holds.
    pub fn for_each_operand(&self, mut visit: impl FnMut(Value)) {
        match self {
            Stmt::Let(_, expr) => expr.for_each_operand(visit),
            Stmt::Set(_, value) | Stmt::If(value, ..) => visit(*value),
            Stmt::Prefetch(place) => [place.base, place.index].into_iter().for_each(visit),
            Stmt::Tile(tile) => tile.for_each_operand(visit),
            Stmt::Store(place, _, value) => [place.base, place.index, *value].into_iter().for_each(visit),
            Stmt::Call(call) => {
                let guarded = call.guard.iter().flat_map(|guard| guard.otherwise.iter().chain([&guard.condition]));
                call.args.iter().chain(guarded).copied().for_each(visit);
            }
            Stmt::Block(..)
            | Stmt::Loop(..)
            | Stmt::Break(_)
            | Stmt::Barrier
            | Stmt::WarpBarrier
            | Stmt::Fence
            | Stmt::Comment(_) => {}
        }
    }
}
