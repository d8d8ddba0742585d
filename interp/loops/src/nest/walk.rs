//! Traversals of a nest: what a node holds, reads and defines, and which nodes are dead.

use frit_gpu::kernel::{self, Value};

use super::{Access, Nest, Node, Owner};

/// Visits every node, outer ones before what they hold.
pub fn walk<'n>(nodes: &'n [Node], visit: &mut impl FnMut(&'n Node)) {
    for node in nodes {
        visit(node);
        walk(node.inner(), visit);
    }
}

impl Node {
    pub fn inner(&self) -> &[Node] {
        match self {
            Node::If(_, inner) | Node::Block(_, inner) => inner,
            Node::Loop(each) => &each.body,
            Node::Update(_, update) => &update.body,
            _ => &[],
        }
    }

    pub(super) fn inner_mut(&mut self) -> Option<&mut Vec<Node>> {
        match self {
            Node::If(_, inner) | Node::Block(_, inner) => Some(inner),
            Node::Loop(each) => Some(&mut each.body),
            Node::Update(_, update) => Some(&mut update.body),
            _ => None,
        }
    }

    pub fn access(&self) -> Option<&Access> {
        match self {
            Node::Load(access, _) | Node::Store(access, _) | Node::Update(access, _) => Some(access),
            _ => None,
        }
    }

    /// The element that it may change.
    pub fn written(&self) -> Option<&Access> {
        self.access().filter(|_| !matches!(self, Node::Load(..)))
    }

    /// The values that it reads on entry, leaving out those of a piece of arithmetic.
    pub fn operands(&self) -> Vec<Value> {
        let own: Vec<Value> = match self {
            Node::If(condition, _) => vec![*condition],
            Node::Zero(zeroing) => vec![zeroing.base, zeroing.unit, zeroing.end],
            Node::Store(_, parts) | Node::Accumulate(_, parts) => parts.to_vec(),
            Node::Update(_, update) => update.term.iter().flatten().copied().collect(),
            Node::Fail(_, words) | Node::Print(_, words) | Node::Keep(_, _, words) => words.clone(),
            Node::Offer(_, key, words) => key.iter().chain(words).copied().collect(),
            _ => Vec::new(),
        };
        self.access().into_iter().flat_map(|access| [access.base, access.offset]).chain(own).collect()
    }

    /// The values that it defines for the nodes after it, leaving out those of a piece of arithmetic.
    pub fn results(&self) -> Vec<Value> {
        match self {
            Node::Allocate(allocation) => vec![allocation.base, allocation.unit],
            Node::Load(_, parts) => parts.to_vec(),
            Node::Draw(_, block) => block.to_vec(),
            _ => Vec::new(),
        }
    }
}

impl Owner {
    pub fn input(&self) -> Option<usize> {
        if let Owner::Input(input) = *self { Some(input) } else { None }
    }
}

impl Nest {
    /// The inputs that it writes to, in order.
    pub fn written(&self) -> Vec<usize> {
        let mut inputs = std::collections::BTreeSet::new();
        walk(&self.body, &mut |node| {
            inputs.extend(node.written().iter().flat_map(|access| access.owners.iter().filter_map(Owner::input)));
        });
        inputs.into_iter().collect()
    }

    /// Drops the loads, the arithmetic and the arguments that nothing uses. A dead load would count as a dependence.
    pub fn remove_dead_code(&mut self) {
        let mut used = vec![false; self.declarations.values.len()];
        sweep(&mut self.body, &mut used);
        self.arguments.retain(|(_, value)| used[value.0 as usize]);
    }
}

fn sweep(nodes: &mut Vec<Node>, used: &mut [bool]) {
    nodes.reverse();
    nodes.retain_mut(|node| {
        if let Node::Update(_, update) = node {
            update.new.iter().for_each(|value| used[value.0 as usize] = true);
        }
        node.inner_mut().into_iter().for_each(|inner| sweep(inner, used));
        let is_needed = match node {
            Node::Compute(piece) => {
                kernel::remove_dead_code(piece, used);
                !piece.is_empty()
            }
            Node::If(_, inner) | Node::Block(_, inner) => !inner.is_empty(),
            Node::Load(..) | Node::Allocate(_) => node.results().iter().any(|value| used[value.0 as usize]),
            _ => true,
        };
        if is_needed {
            node.operands().into_iter().for_each(|value| used[value.0 as usize] = true);
        }
        is_needed
    });
    nodes.reverse();
}
