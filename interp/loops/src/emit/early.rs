//! Starts all the loads of an iteration before its arithmetic, so that a GPU thread waits for memory once.
//!
//! The assembler does that too, but not past a division or a call. Invariant: only loads and pure arithmetic move.

use frit_gpu::kernel::{Expr, Stmt, Value};
use rustc_hash::FxHashSet;

use super::Emitter;
use crate::map::Team;
use crate::nest::Node;

/// More would not fit in registers.
const MOST_EARLY_LOADS: usize = 12;

impl<'n> Emitter<'n, '_> {
    pub(super) fn loading_early(&mut self, mut nodes: &'n [Node]) {
        let is_wanted = self.target.has_warps() && self.is_in_share() && self.team() == Team::Thread;
        let (mut late, mut deferred, mut loads) = (FxHashSet::<Value>::default(), Vec::new(), 0);
        while let ([node, rest @ ..], true) = (nodes, is_wanted && loads < MOST_EARLY_LOADS) {
            match node {
                Node::Load(access, parts) if !late.contains(&access.offset) && !late.contains(&access.base) => {
                    self.node(node);
                    late.extend(parts);
                    loads += 1;
                }
                Node::Compute(piece) if piece.iter().all(is_plain) => {
                    for stmt in piece {
                        let mut is_late = matches!(stmt, Stmt::Set(..) | Stmt::Let(_, Expr::Get(_)));
                        stmt.for_each_operand(|operand| is_late |= late.contains(&operand));
                        match stmt {
                            _ if !is_late => self.replay.piece(std::slice::from_ref(stmt)),
                            Stmt::Let(value, _) => _ = late.insert(*value),
                            Stmt::Call(call) => late.extend(&call.results),
                            _ => {}
                        }
                        deferred.extend(is_late.then_some(stmt));
                    }
                }
                _ => break,
            }
            nodes = rest;
        }
        deferred.into_iter().for_each(|stmt| self.replay.piece(std::slice::from_ref(stmt)));
        self.nodes(nodes);
    }
}

fn is_plain(stmt: &Stmt) -> bool {
    matches!(stmt, Stmt::Let(..) | Stmt::Set(..) | Stmt::Call(_) | Stmt::Comment(_))
}
