//! Writes the nodes of a nest, while a kernel `Builder` writes the arithmetic between them.
//!
//! Invariant: arithmetic that is still in the builder comes after every node that has been written.

use frit_gpu::kernel::{Builder, Scope};

use super::{Label, Node, Test};

pub struct Writer<'b> {
    b: &'b Builder,
    nodes: Vec<Node>,
    gaps: Vec<Vec<Node>>,
    labels: u32,
}

/// A place whose code is not known when it is passed, such as the moves along an edge into a merge.
#[derive(Clone, Copy, PartialEq)]
pub struct Gap(usize);

/// A point in the list that is being written.
#[derive(Clone, Copy)]
pub struct Mark {
    length: usize,
    scope: Scope,
}

impl<'b> Writer<'b> {
    pub fn new(b: &'b Builder) -> Writer<'b> {
        Writer { b, nodes: Vec::new(), gaps: Vec::new(), labels: 0 }
    }

    fn flush(&mut self) {
        let piece = self.b.take_piece();
        if !piece.is_empty() {
            self.nodes.push(Node::Compute(piece));
        }
    }

    pub fn push(&mut self, node: Node) {
        self.flush();
        self.nodes.push(node);
    }

    pub fn label(&mut self) -> Label {
        self.labels += 1;
        Label(self.labels - 1)
    }

    pub fn gap(&mut self) -> Gap {
        let gap = Gap(self.gaps.len());
        self.gaps.push(Vec::new());
        self.push(Node::Gap(gap));
        gap
    }

    pub fn fill(&mut self, gap: Gap, nodes: Vec<Node>) {
        self.gaps[gap.0] = nodes;
    }

    pub fn mark(&mut self) -> Mark {
        self.flush();
        Mark { length: self.nodes.len(), scope: self.b.open_scope() }
    }

    pub fn since(&mut self, mark: Mark) -> &[Node] {
        self.flush();
        &self.nodes[mark.length..]
    }

    /// Takes out what has been written since `mark`, to nest it or to drop it. Its values go out of sight.
    pub fn cut(&mut self, mark: Mark) -> Vec<Node> {
        self.flush();
        self.b.close_scope(mark.scope);
        self.nodes.split_off(mark.length)
    }

    /// Completes the counter of the loop that has just been written.
    pub fn set_test(&mut self, test: Option<Test>) {
        if let Some(Node::Loop(each)) = self.nodes.last_mut() {
            each.counter.iter_mut().for_each(|counter| counter.test = test);
        }
    }

    /// Drops the latest node, which nothing follows.
    pub fn pop(&mut self) {
        self.nodes.pop();
    }

    pub fn finish(mut self) -> Vec<Node> {
        self.flush();
        let nodes = std::mem::take(&mut self.nodes);
        self.without_gaps(nodes)
    }

    fn without_gaps(&mut self, nodes: Vec<Node>) -> Vec<Node> {
        let mut filled = Vec::with_capacity(nodes.len());
        for mut node in nodes {
            if let Node::Gap(gap) = node {
                let nodes = std::mem::take(&mut self.gaps[gap.0]);
                filled.extend(self.without_gaps(nodes));
                continue;
            }
            if let Some(inner) = node.inner_mut() {
                *inner = stacker::maybe_grow(1 << 16, 1 << 20, || self.without_gaps(std::mem::take(inner)));
            }
            filled.push(node);
        }
        filled
    }
}
