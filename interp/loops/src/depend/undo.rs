//! Finds the writes that a hot loop must take back when it leaves in the middle of a statement.
//!
//! Invariant: a write to an array that the same statement has made is never among them, since no name shows it yet.

use frit_gpu::kernel::Value;
use frit_interp::code::Pc;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::nest::{Label, Nest, Node};

#[derive(Default)]
pub struct Undo {
    /// The accesses, and the statements that hold them.
    pub writes: FxHashSet<u32>,
    pub statements: FxHashSet<Pc>,
    /// Whether a loop within one statement makes some of them, so that they may be too many to log.
    pub has_loops: bool,
}

impl Undo {
    pub fn of(nest: &Nest) -> Undo {
        let (mut undo, mut before_exits) = (Undo::default(), FxHashSet::default());
        leads_to_exit(&nest.body, false, &mut FxHashMap::default(), &mut before_exits);
        undo.note(&nest.body, &before_exits, &mut Statement::default(), 0);
        undo
    }

    fn note(&mut self, nodes: &[Node], before_exits: &FxHashSet<u32>, statement: &mut Statement, depth: u32) {
        for node in nodes {
            match (node, node.written()) {
                (&Node::Checkpoint(pc), _) => *statement = Statement { pc, depth, made: Vec::new() },
                (Node::Allocate(new), _) => statement.made.push(new.base),
                (_, Some(access)) if before_exits.contains(&access.id) && !statement.made.contains(&access.base) => {
                    self.writes.insert(access.id);
                    self.statements.insert(statement.pc);
                    self.has_loops |= depth > statement.depth;
                }
                _ => self.note(node.inner(), before_exits, statement, depth + u32::from(matches!(node, Node::Loop(_)))),
            }
        }
    }
}

#[derive(Default)]
struct Statement {
    pc: Pc,
    /// How many loops are around it.
    depth: u32,
    /// The addresses of the arrays that it has made.
    made: Vec<Value>,
}

/// Whether an exit can follow the start of these nodes with no checkpoint between, given the same of their end.
fn leads_to_exit(
    nodes: &[Node],
    after: bool,
    blocks: &mut FxHashMap<Label, bool>,
    writes: &mut FxHashSet<u32>,
) -> bool {
    nodes.iter().rfold(after, |after, node| {
        writes.extend(node.written().filter(|_| after).map(|access| access.id));
        match node {
            Node::Exit => true,
            Node::Checkpoint(_) => false,
            Node::Break(label) => blocks[label],
            Node::Block(label, inner) => {
                blocks.insert(*label, after);
                leads_to_exit(inner, after, blocks, writes)
            }
            // The end of the body leads to its start.
            Node::Loop(each) => {
                leads_to_exit(&each.body, false, blocks, writes) && leads_to_exit(&each.body, true, blocks, writes)
            }
            _ => leads_to_exit(node.inner(), after, blocks, writes) || after,
        }
    })
}
