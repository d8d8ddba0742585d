//! Makes `if i < n and j < m:` one branch, with its arithmetic in front. What is left behind the branch is then so short
//! that a GPU's assembler predicates it, and can start the loads of several such statements together.
//!
//! Invariant: only pure arithmetic moves.

use frit_gpu::kernel::{Stmt, Val};

use super::Emitter;
use super::choices::is_quick;
use crate::nest::{Label, Node};

/// More than this is not worth computing for nothing.
const MOST_SPECULATED: usize = 16;

impl<'n, 'b> Emitter<'n, 'b> {
    pub(super) fn with_guards_joined(&mut self, nodes: &'n [Node]) {
        let is_harmless = |stmt: &Stmt| is_quick(stmt) && !matches!(stmt, Stmt::Set(..));
        let mut guard: Option<(Label, Val<'b>)> = None;
        for node in nodes {
            match node {
                Node::If(condition, inner) if let [Node::Break(label)] = inner[..] => {
                    self.leave_by(guard.take_if(|(earlier, _)| *earlier != label));
                    let leaves = self.value(*condition);
                    guard = Some((label, guard.map_or(leaves, |(_, earlier)| earlier | leaves)));
                }
                Node::Compute(piece) if piece.len() <= MOST_SPECULATED && piece.iter().all(is_harmless) => {
                    self.node(node)
                }
                _ => {
                    self.leave_by(guard.take());
                    self.node(node);
                }
            }
        }
        self.leave_by(guard);
    }

    fn leave_by(&self, guard: Option<(Label, Val<'b>)>) {
        guard.into_iter().for_each(|(label, leaves)| self.b.leave_if(leaves, self.labels[&label]));
    }
}
