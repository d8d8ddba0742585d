//! A short `if` of a hot loop without its branches, which a CPU cannot predict when the data decide them.
//!
//! Both sides run, and only the assignments of one take effect. Invariant: nothing in either side can fault.

use frit_gpu::kernel::{Binary, Expr, Stmt, Unary, Val, Var};
use rustc_hash::{FxHashMap, FxHashSet};

use super::Emitter;
use crate::map::{Team, assigned};
use crate::nest::{Label, Node, walk, walk_arithmetic};
use crate::recipe::Recipe;

/// About as many as a core could have run in the time that one wrong guess costs.
const MOST_INSTRUCTIONS: usize = 24;

struct Choice<'b> {
    /// Where control has left each open block.
    left: FxHashMap<Label, Val<'b>>,
    /// The registers that every path sets and none reads, until the first sets them. That one need not choose.
    replaced: FxHashSet<Var>,
}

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

    pub(super) fn choose(&mut self, block: &'n Node) {
        let (nodes, mut read) = (std::slice::from_ref(block), Vec::new());
        walk_arithmetic(nodes, &mut |stmt| {
            if let Stmt::Let(_, Expr::Get(var)) = stmt {
                read.push(*var);
            }
        });
        let is_replaced = |var: &Var| !read.contains(var) && !can_pass(nodes, *var, &mut Vec::new());
        let replaced = assigned(nodes).into_iter().filter(is_replaced).collect();
        self.without_branches(nodes, self.b.bool(true), &mut Choice { left: FxHashMap::default(), replaced });
    }

    /// Runs these nodes for what they do where `active` holds, and gives where control reaches their end.
    fn without_branches(&mut self, nodes: &'n [Node], mut active: Val<'b>, choice: &mut Choice<'b>) -> Val<'b> {
        let never = self.b.bool(false);
        for node in nodes {
            match node {
                Node::Block(label, inner) => {
                    active = self.without_branches(inner, active, choice) | choice.left.remove(label).unwrap_or(never)
                }
                Node::Break(label) => {
                    let earlier = choice.left.remove(label).unwrap_or(never);
                    choice.left.insert(*label, earlier | std::mem::replace(&mut active, never));
                }
                Node::If(condition, inner) => {
                    let holds = self.value(*condition);
                    active = self.without_branches(inner, active & holds, choice) | (active & !holds);
                }
                Node::Keep(what, recipe, words) => self.keep_if(active, *what, recipe, words),
                Node::Compute(piece) => {
                    for stmt in piece {
                        let Stmt::Set(var, value) = *stmt else {
                            self.replay.piece(std::slice::from_ref(stmt));
                            continue;
                        };
                        let register = self.replay.variable(var);
                        let is_first = choice.replaced.remove(&var);
                        register.set((active | self.b.bool(is_first)).select(self.value(value), register.get()));
                    }
                }
                _ => self.node(node),
            }
        }
        active
    }
}

/// Whether control can reach the end of these nodes without setting `var`. Adds the blocks that it can so leave.
fn can_pass(nodes: &[Node], var: Var, left: &mut Vec<Label>) -> bool {
    nodes.iter().all(|node| match node {
        Node::Compute(piece) => !piece.iter().any(|stmt| matches!(stmt, Stmt::Set(own, _) if *own == var)),
        Node::Block(label, inner) => can_pass(inner, var, left) || left.contains(label),
        Node::If(_, inner) => {
            can_pass(inner, var, left);
            true
        }
        Node::Break(label) => {
            left.push(*label);
            false
        }
        _ => true,
    })
}

pub fn is_quick(stmt: &Stmt) -> bool {
    match stmt {
        Stmt::Let(_, expr) => {
            !matches!(expr, Expr::Binary(Binary::Div | Binary::Rem, ..) | Expr::Unary(Unary::Sqrt, _))
        }
        _ => matches!(stmt, Stmt::Set(..) | Stmt::Comment(_)),
    }
}
