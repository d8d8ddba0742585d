//! Traversals of a nest: what a node holds, reads and defines, and which nodes are dead.

use frit_gpu::kernel::{self, Space, Stmt, Value};

use super::{Access, AtomicOp, Loop, Nest, Node, Owner, Reuse};
use crate::inputs::Input;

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
            Node::Load(access, _) | Node::Store(access, _) | Node::Update(access, _) | Node::Atomic(access, ..) => {
                Some(access)
            }
            _ => None,
        }
    }

    /// Whether these nodes do nothing but work out whether to exit.
    pub fn are_checks(nodes: &[Node]) -> bool {
        !holds(nodes, &|node| match node {
            Node::Compute(piece) => piece.iter().any(|stmt| !matches!(stmt, Stmt::Let(..) | Stmt::Call(_))),
            _ => !matches!(node, Node::If(..) | Node::Exit),
        })
    }

    /// The element that it may change.
    pub fn written(&self) -> Option<&Access> {
        self.access().filter(|_| !matches!(self, Node::Load(..)))
    }

    /// The values that it reads on entry, leaving out those of a piece of arithmetic.
    pub fn operands(&self) -> Vec<Value> {
        let own: Vec<Value> = match self {
            Node::If(condition, _) => vec![*condition],
            Node::Loop(each) => each.test().iter().map(|test| test.limit).collect(),
            Node::Allocate(allocation) if let Reuse::Unless(bases) = &allocation.reuse => bases.clone(),
            Node::Draw(_, count, _) => vec![*count],
            Node::Atomic(_, AtomicOp::ExchangeIf(expected), operand, _) => vec![*expected, *operand],
            Node::Atomic(_, _, operand, _) => vec![*operand],
            Node::Meet(meet) => meet.operands.clone(),
            Node::Zero(zeroing) => vec![zeroing.base, zeroing.unit, zeroing.end],
            Node::Store(_, parts) | Node::Accumulate(_, parts) => parts.to_vec(),
            Node::Update(_, update) => update.term.iter().flatten().copied().collect(),
            Node::Fail(_, words) | Node::Print(_, words) | Node::Keep(_, _, words) | Node::Append(_, _, words, _) => {
                words.clone()
            }
            Node::Offer(_, key, words) => key.iter().chain(words).copied().collect(),
            _ => Vec::new(),
        };
        self.access().into_iter().flat_map(|access| [access.base, access.offset]).chain(own).collect()
    }

    /// The values that it defines for the nodes after it, leaving out those of a piece of arithmetic.
    pub fn results(&self) -> Vec<Value> {
        match self {
            Node::Allocate(allocation) => [allocation.base].into_iter().chain(allocation.unit).collect(),
            Node::Load(_, parts) => parts.to_vec(),
            Node::Draw(_, _, block) => block.to_vec(),
            Node::Append(.., is_full) => vec![*is_full],
            Node::Atomic(.., old) => vec![*old],
            Node::Meet(meet) => meet.results.clone(),
            _ => Vec::new(),
        }
    }
}

impl Loop {
    pub fn test(&self) -> Option<super::Test> {
        self.counter.as_ref()?.test
    }

    /// The loops that it holds, and that no other of those holds.
    pub fn inner_loops(&self) -> Vec<&Loop> {
        fn find<'n>(nodes: &'n [Node], found: &mut Vec<&'n Loop>) {
            for node in nodes {
                if let Node::Loop(each) = node { found.push(each) } else { find(node.inner(), found) }
            }
        }
        let mut found = Vec::new();
        find(&self.body, &mut found);
        found
    }

    /// This loop, the first that it holds, and so on: `depth` in all.
    pub fn joined(&self, depth: usize) -> Vec<&Loop> {
        std::iter::successors(Some(self), |each| each.inner_loops().first().copied()).take(depth).collect()
    }

    /// Whether this node of its body is the test of its counter.
    pub fn is_test(&self, node: &Node) -> bool {
        matches!(node, Node::If(condition, _) if self.test().is_some_and(|test| test.is_over == *condition))
    }
}

/// Whether any of these nodes, or of those that they hold, is wanted.
pub fn holds(nodes: &[Node], is_wanted: &impl Fn(&Node) -> bool) -> bool {
    nodes.iter().any(|node| is_wanted(node) || holds(node.inner(), is_wanted))
}

/// Visits every statement of their arithmetic.
pub fn walk_arithmetic<'n>(nodes: &'n [Node], visit: &mut impl FnMut(&'n Stmt)) {
    walk(nodes, &mut |node| {
        if let Node::Compute(piece) = node {
            piece.iter().for_each(|stmt| stmt.walk(visit));
        }
    });
}

/// Drops the nodes that are not wanted, at any depth.
pub fn retain(nodes: &mut Vec<Node>, is_wanted: &mut impl FnMut(&Node) -> bool) {
    nodes.retain(|node| is_wanted(node));
    nodes.iter_mut().filter_map(Node::inner_mut).for_each(|inner| retain(inner, is_wanted));
}

impl Owner {
    /// A kernel by hand has too many threads for an arena, so its scratch arrays are local.
    pub fn space(self, is_by_hand: bool) -> Space {
        match self {
            Owner::Shared(_) => Space::Shared,
            Owner::Scratch(_) if is_by_hand => Space::Local,
            Owner::Scratch(_) | Owner::Input(_) => Space::Global,
        }
    }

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

    /// The buffer of each of those, by its first input.
    pub fn written_buffers(&self, inputs: &[Input]) -> Vec<usize> {
        self.written().into_iter().map(|input| inputs[input].array().buffer).collect()
    }

    /// The memory that an owner's elements are in, unless they are in registers.
    pub fn space_of(&self, owner: Owner) -> Space {
        owner.space(self.threads.is_some())
    }

    /// Whether it makes arrays, or works on whole ones.
    pub fn has_arrays(&self) -> bool {
        holds(&self.body, &|node| {
            matches!(node, Node::Allocate(_)) || matches!(node, Node::Loop(each) if each.role != super::Role::Written)
        })
    }

    pub fn calls_host(&self) -> bool {
        let mut calls = false;
        walk_arithmetic(&self.body, &mut |stmt| {
            calls |= matches!(stmt, Stmt::Call(call) if call.function.host.is_some())
        });
        calls
    }

    /// Drops the loads, the arithmetic and the arguments that nothing uses. A dead load would count as a dependence.
    pub fn remove_dead_code(&mut self) {
        let (mut used, mut is_read) =
            (vec![false; self.declarations.values.len()], vec![false; self.declarations.vars.len()]);
        sweep(&mut self.body, &mut used);
        walk_arithmetic(&self.body, &mut |stmt| {
            if let Stmt::Let(_, kernel::Expr::Get(var)) = stmt {
                is_read[var.0 as usize] = true;
            }
        });
        // A register that nothing reads would seem to tie a loop's iterations together.
        for_each_piece(&mut self.body, &mut |piece| {
            piece.retain(|stmt| !matches!(stmt, Stmt::Set(var, _) if !is_read[var.0 as usize]))
        });
        used.fill(false);
        sweep(&mut self.body, &mut used);
        self.arguments.retain(|(_, value)| used[value.0 as usize]);
    }
}

pub(super) fn for_each_piece(nodes: &mut [Node], change: &mut impl FnMut(&mut Vec<Stmt>)) {
    for node in nodes {
        match node {
            Node::Compute(piece) => change(piece),
            _ => node.inner_mut().into_iter().for_each(|inner| for_each_piece(inner, change)),
        }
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
