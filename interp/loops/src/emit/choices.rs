//! A short `if` of a hot loop without its branches, which a CPU cannot predict when the data decide them.
//!
//! Both sides run, and only the assignments of one take effect. Invariant: nothing in either side can fault.

use frit_gpu::kernel::{Binary, Expr, Stmt, Unary, Val};
use rustc_hash::FxHashMap;

use super::Emitter;
use crate::map::Team;
use crate::nest::{Label, Node, walk};
use crate::recipe::Recipe;

/// About as many as a core could have run in the time that one wrong guess costs.
const MOST_INSTRUCTIONS: usize = 24;

impl<'n, 'b> Emitter<'n, 'b> {
    pub(super) fn is_short_choice(&self, block: &Node) -> bool {
        if !self.target.is_host() || self.nest.parallel.is_some() || self.lanes.is_some() {
            return false;
        }
        let is_alone = self.plan.schedule.team == Team::Thread;
        let (mut labels, mut instructions, mut is_harmless) = (Vec::new(), 0, true);
        walk(std::slice::from_ref(block), &mut |node| match node {
            Node::Block(label, _) => labels.push(*label),
            Node::Break(label) => is_harmless &= labels.contains(label),
            Node::If(..) | Node::Checkpoint(_) => {}
            Node::Keep(_, recipe, _) => is_harmless &= matches!(**recipe, Recipe::Number(_)) && is_alone,
            Node::Compute(piece) => {
                instructions += piece.len();
                is_harmless &= piece.iter().all(is_quick);
            }
            _ => is_harmless = false,
        });
        is_harmless && instructions <= MOST_INSTRUCTIONS
    }

    /// Runs these nodes for what they do where `active` holds, and gives where control reaches their end. `left` has
    /// where it has left each open block.
    pub(super) fn without_branches(
        &mut self,
        nodes: &'n [Node],
        mut active: Val<'b>,
        left: &mut FxHashMap<Label, Val<'b>>,
    ) -> Val<'b> {
        let never = self.b.bool(false);
        for node in nodes {
            match node {
                Node::Block(label, inner) => {
                    active = self.without_branches(inner, active, left) | left.remove(label).unwrap_or(never)
                }
                Node::Break(label) => {
                    let earlier = left.remove(label).unwrap_or(never);
                    left.insert(*label, earlier | std::mem::replace(&mut active, never));
                }
                Node::If(condition, inner) => {
                    let holds = self.value(*condition);
                    active = self.without_branches(inner, active & holds, left) | (active & !holds);
                }
                Node::Keep(what, recipe, words) => self.keep_if(active, *what, recipe, words),
                Node::Compute(piece) => {
                    for stmt in piece {
                        let Stmt::Set(var, value) = *stmt else {
                            self.replay.piece(std::slice::from_ref(stmt));
                            continue;
                        };
                        let register = self.replay.variable(var);
                        register.set(active.select(self.value(value), register.get()));
                    }
                }
                _ => self.node(node),
            }
        }
        active
    }
}

fn is_quick(stmt: &Stmt) -> bool {
    match stmt {
        Stmt::Let(_, expr) => {
            !matches!(expr, Expr::Binary(Binary::Div | Binary::Rem, ..) | Expr::Unary(Unary::Sqrt, _))
        }
        _ => matches!(stmt, Stmt::Set(..) | Stmt::Comment(_)),
    }
}
