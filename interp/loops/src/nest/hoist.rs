//! Moves to the host what a hot loop computes from its inputs alone: floats such as `dt / dx**2`, and checks on them.
//!
//! A GPU then needs no registers for these, and gets the bits of the host's `pow`. A loop whose checks have all gone
//! cannot fail, and so needs no way back.

use std::sync::Arc;

use frit_gpu::kernel::{Builder, Const, Expr, Function, Replay, Stmt, Ty, Value};

use super::walk::for_each_piece;
use super::{Argument, Nest, Node, retain, walk};

/// A kernel has room for only so many arguments.
const MOST_RESULTS: usize = 192;

pub struct Prologue {
    arguments: Vec<(Argument, Ty)>,
    /// Its last result is whether any of the checks fails.
    function: Arc<Function>,
}

impl Prologue {
    /// `None` if a check fails, so that the nest is not for these inputs.
    pub fn run(&self, word_of: impl Fn(&Argument) -> u64) -> Option<Vec<Const>> {
        let given: Vec<Const> = self.arguments.iter().map(|(argument, ty)| constant(*ty, word_of(argument))).collect();
        let mut results = self.function.eval(&given).into_vec();
        (results.pop()?.bits == 0).then_some(results)
    }
}

fn constant(ty: Ty, word: u64) -> Const {
    Const { ty, bits: word & (u64::MAX >> (64 - ty.bits())) }
}

impl Nest {
    /// With `assumes`, the checks that pass for the present inputs go too.
    pub fn hoist(&mut self, assumes: bool, word_of: impl Fn(&Argument) -> u64) {
        let is_known = |argument: &Argument| matches!(argument, Argument::Formula(..) | Argument::Word(..));
        let given: Vec<_> = self.arguments.iter().filter(|(argument, _)| is_known(argument)).cloned().collect();
        let (stmts, is_invariant) = self.invariant_code(&given);

        let mut guards = Vec::new();
        walk(&self.body, &mut |node| match node {
            Node::If(condition, inner) if assumes && is_invariant[condition.0 as usize] && Node::are_checks(inner) => {
                guards.push(*condition)
            }
            _ => {}
        });
        let present: Vec<Const> =
            given.iter().map(|(argument, value)| constant(self.type_of(*value), word_of(argument))).collect();
        let mut outcomes = self.as_function(&given, &stmts, &guards, &[]).eval(&present).into_iter();
        guards.retain(|_| outcomes.next().is_some_and(|fails| fails.bits == 0));
        retain(
            &mut self.body,
            &mut |node| !matches!(node, Node::If(condition, inner) if guards.contains(condition) && Node::are_checks(inner)),
        );
        self.remove_dead_code();

        let hoisted = self.take_out(&is_invariant);
        if guards.is_empty() && hoisted.is_empty() {
            return;
        }
        let function = self.as_function(&given, &stmts, &hoisted, &guards);
        for (number, value) in hoisted.into_iter().enumerate() {
            // The builder has made twins one value.
            let first = function.results.iter().take_while(|&&own| own != function.results[number]).count();
            self.arguments.push((Argument::Computed(first), value));
        }
        let arguments = given.into_iter().map(|(argument, value)| (argument, self.type_of(value))).collect();
        self.prologue = Some(Prologue { arguments, function });
        self.remove_dead_code();
    }

    /// The statements that depend only on constants and `given`, and which values do.
    fn invariant_code(&self, given: &[(Argument, Value)]) -> (Vec<Stmt>, Vec<bool>) {
        let (mut stmts, mut is_invariant) = (Vec::new(), vec![false; self.declarations.values.len()]);
        let constants = self.declarations.stmts.iter().flat_map(defined_by);
        constants.chain(given.iter().map(|(_, value)| value)).for_each(|value| is_invariant[value.0 as usize] = true);
        walk(&self.body, &mut |node| {
            let Node::Compute(piece) = node else { return };
            for stmt in piece {
                let mut is_fixed = !defined_by(stmt).is_empty() && !matches!(stmt, Stmt::Let(_, Expr::Get(_)));
                stmt.for_each_operand(|operand| is_fixed &= is_invariant[operand.0 as usize]);
                if is_fixed {
                    defined_by(stmt).iter().for_each(|value| is_invariant[value.0 as usize] = true);
                    stmts.push(stmt.clone());
                }
            }
        });
        (stmts, is_invariant)
    }

    /// Removes the invariant calls and float arithmetic, unless they are too many. Gives what the rest uses of them.
    fn take_out(&mut self, is_invariant: &[bool]) -> Vec<Value> {
        let types = self.declarations.values.clone();
        let is_taken = |stmt: &Stmt| {
            let is_costly = |value: &Value| matches!(stmt, Stmt::Call(_)) || types[value.0 as usize].ty.is_float();
            defined_by(stmt).first().is_some_and(|value| is_invariant[value.0 as usize] && is_costly(value))
        };
        let (mut taken, mut is_used) = (Vec::new(), vec![false; types.len()]);
        walk(&self.body, &mut |node| {
            let mut read = |value: Value| is_used[value.0 as usize] = true;
            node.operands().into_iter().for_each(&mut read);
            let Node::Compute(piece) = node else { return };
            for stmt in piece {
                match is_taken(stmt) {
                    true => taken.extend(defined_by(stmt)),
                    false => stmt.walk(&mut |stmt| stmt.for_each_operand(&mut read)),
                }
            }
        });
        taken.retain(|value: &Value| is_used[value.0 as usize]);
        if taken.len() > MOST_RESULTS {
            return Vec::new();
        }
        for_each_piece(&mut self.body, &mut |piece| piece.retain(|stmt| !is_taken(stmt)));
        taken
    }

    fn as_function(
        &self,
        given: &[(Argument, Value)],
        stmts: &[Stmt],
        results: &[Value],
        guards: &[Value],
    ) -> Arc<Function> {
        let types: Vec<Ty> = given.iter().map(|(_, value)| self.type_of(*value)).collect();
        Builder::standalone("prologue", &types, |b, args| {
            let mut replay = Replay::new(b, &self.declarations);
            given.iter().zip(args).for_each(|((_, value), &arg)| replay.define(*value, arg));
            replay.piece(stmts);
            let fails = guards.iter().fold(b.bool(false), |fails, &guard| fails | replay.value(guard));
            results.iter().map(|&value| replay.value(value)).chain([fails]).collect()
        })
    }
}

fn defined_by(stmt: &Stmt) -> &[Value] {
    match stmt {
        Stmt::Let(value, _) => std::slice::from_ref(value),
        Stmt::Call(call) => &call.results,
        _ => &[],
    }
}
