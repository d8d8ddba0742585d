//! Finds a barrier that only some of a block's threads reach, where a GPU may hang or let the others through.
//!
//! A value *varies* if it comes from the thread's number, an atomic or the thread's local memory. Control *diverges*
//! under a condition that varies, and after a break from there, until the end of the block or loop that it leaves.
//! What threads exchange by a shuffle or a ballot is trusted not to vary, as the total of a reduction does not.

use rustc_hash::FxHashSet;

use super::{Checked, blame};
use crate::ir::{Body, Expr, Label, Space, Special, Stmt};

/// The body is well formed.
pub fn check(body: &Body) -> Checked {
    let mut has_barrier = false;
    body.for_each_stmt(|stmt| has_barrier |= matches!(stmt, Stmt::Barrier));
    let mut variance = Variance {
        body,
        values: vec![false; body.values.len()],
        vars: vec![false; body.vars.len()],
        left_unevenly: FxHashSet::default(),
        has_grown: has_barrier,
    };
    // What one pass finds at the end of a loop bears on its start.
    while std::mem::take(&mut variance.has_grown) {
        variance.stmts(&body.stmts, false)?;
    }
    Ok(())
}

struct Variance<'a> {
    body: &'a Body,
    values: Vec<bool>,
    vars: Vec<bool>,
    /// The blocks and loops that some threads leave before others.
    left_unevenly: FxHashSet<Label>,
    has_grown: bool,
}

impl Variance<'_> {
    /// Returns the labels outside these statements for which only some threads leave.
    fn stmts(&mut self, stmts: &[Stmt], is_divergent: bool) -> Checked<Vec<Label>> {
        let mut escapes = Vec::new();
        for stmt in stmts {
            let (is_divergent, mut varies) = (is_divergent || !escapes.is_empty(), false);
            stmt.for_each_operand(|operand| varies |= self.values[operand.0 as usize]);
            match stmt {
                Stmt::Let(value, expr) => {
                    self.values[value.0 as usize] = match expr {
                        Expr::Special(Special::Thread) | Expr::Atomic(..) => true,
                        Expr::Load(place, _) if place.space == Space::Local => true,
                        Expr::Get(var) => self.vars[var.0 as usize],
                        Expr::Shuffle(..) | Expr::Ballot(_) => false,
                        _ => varies,
                    }
                }
                Stmt::Call(call) => call.results.iter().for_each(|result| self.values[result.0 as usize] = varies),
                Stmt::Set(var, _) if varies || is_divergent => {
                    self.has_grown |= !std::mem::replace(&mut self.vars[var.0 as usize], true);
                }
                Stmt::If(_, then, otherwise) => {
                    for arm in [then, otherwise] {
                        escapes.extend(self.stmts(arm, is_divergent || varies)?);
                    }
                }
                Stmt::Block(label, inner) | Stmt::Loop(label, inner) => {
                    let is_uneven_loop = matches!(stmt, Stmt::Loop(..)) && self.left_unevenly.contains(label);
                    let left = self.stmts(inner, is_divergent || is_uneven_loop)?;
                    self.has_grown |= !left.is_empty() && self.left_unevenly.insert(*label);
                    escapes.extend(left.into_iter().filter(|target| target != label));
                }
                Stmt::Break(label) if is_divergent => escapes.push(*label),
                Stmt::Barrier if is_divergent => {
                    return Err(blame(self.body, stmt, "only some of the block's threads may reach it"));
                }
                _ => {}
            }
        }
        Ok(escapes)
    }
}
