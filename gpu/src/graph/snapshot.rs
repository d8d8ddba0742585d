//! The part of the graph that some values depend on, numbered, with a key that stands for its structure.
//!
//! Invariant: two snapshots with one key can share a plan. They differ only in buffers, scalars, routines and origins.

use std::hash::{Hash, Hasher};
use std::rc::Rc;

use super::node::{Input, Node, Op};
use super::routine::Routine;
use crate::array::{Layout, Scalar};
use crate::device::Key;
use crate::error::Origin;

/// Why a node is in a snapshot, and who else cares about it.
#[derive(Clone, Copy, Debug, Default)]
pub struct Interest {
    /// It must be stored.
    pub needed: bool,
    /// A flush has reached it: it is stored if it is live, and better stored than kept as an expression.
    pub due: bool,
    /// Something outside the snapshot refers to it, or to its buffer.
    pub live: bool,
    /// A failed check would bring it back, so it must stay possible to compute. That alone does not make it live.
    pub kept: bool,
    /// An earlier kernel computed it without storing it.
    pub computed: bool,
}

pub struct Snapshot {
    /// Oldest first, so that inputs come before their readers.
    pub nodes: Vec<(Rc<Node>, Interest)>,
}

/// What a plan leaves open.
#[derive(Default)]
pub struct Bindings {
    /// Every [`Input::Scalar`], in the order of the nodes and their inputs; so too the routines.
    pub scalars: Vec<Scalar>,
    pub routines: Vec<Rc<dyn Routine>>,
    /// One for each node.
    pub origins: Vec<Origin>,
}

impl Snapshot {
    pub fn take(needed: &[Rc<Node>], due: Vec<Rc<Node>>) -> Snapshot {
        let mut found = Found { nodes: Vec::with_capacity(64 + 2 * due.len()) };
        needed.iter().for_each(|node| found.entry(node).1.needed = true);
        due.iter().filter(|node| node.buffer().is_none()).for_each(|node| found.entry(node).1.due = true);
        drop(due);
        let mut next = 0;
        while let Some(node) = found.nodes.get(next).map(|entry| entry.0.clone()) {
            if let Some(pending) = node.expression() {
                pending.inputs.iter().filter_map(Input::node).for_each(|input| found.entry(input).2 += 1);
            }
            next += 1;
        }
        // Most are in order already, or in reverse, which this sort notices.
        found.nodes.sort_by_key(|entry| entry.0.age);
        let number = |(index, (node, interest, readers)): (usize, (Rc<Node>, Interest, usize))| {
            node.mark.set(index as u32);
            let shared = node.buffer().is_some_and(|buffer| Rc::strong_count(&buffer) > 1);
            let interest = Interest {
                live: shared || Rc::strong_count(&node) > readers + 1 + node.kept.get() as usize,
                kept: node.kept.get() > 0,
                computed: node.computed.get(),
                ..interest
            };
            (node, interest)
        };
        Snapshot { nodes: found.nodes.into_iter().enumerate().map(number).collect() }
    }

    /// The number of a node in the snapshot that was taken last.
    pub fn index_of(node: &Node) -> usize {
        node.mark.get() as usize
    }

    pub fn largest_buffer(&self) -> usize {
        self.nodes.iter().filter(|(node, _)| node.buffer().is_some()).map(|(node, _)| node.bytes()).max().unwrap_or(0)
    }

    /// The nodes that would be written in place, were it not that something outside the snapshot still reads them.
    pub fn contested(&self) -> impl Iterator<Item = &Rc<Node>> {
        self.nodes.iter().filter_map(|(node, _)| {
            let pending = node.expression().filter(|pending| pending.op.updates_first_input())?;
            let (base, interest) = &self.nodes[Snapshot::index_of(pending.inputs[0].node()?)];
            interest.live.then_some(base)
        })
    }

    pub fn describe(&self) -> (Key, Bindings) {
        let mut writer = KeyWriter { key: Key::with_capacity(16 + 12 * self.nodes.len()), previous: std::ptr::null() };
        let mut bindings = Bindings { origins: Vec::with_capacity(self.nodes.len()), ..Bindings::default() };
        for (node, Interest { needed, due, live, kept, computed }) in &self.nodes {
            bindings.origins.push(node.origin);
            let flags = [needed, due, live, kept, computed]
                .iter()
                .fold(node.dtype as u64, |word, &&flag| word << 1 | u64::from(flag));
            let Some(pending) = node.expression() else {
                writer.tagged_layout(flags, &node.layout);
                continue;
            };
            writer.tagged_layout((pending.inputs.len() as u64 + 1) << 9 | flags, &node.layout);
            writer.op(&pending.op);
            if let Op::Routine(routine) = &pending.op {
                bindings.routines.push(routine.clone());
            }
            for input in &pending.inputs {
                match input {
                    Input::View(node, layout) => writer.tagged_layout((Snapshot::index_of(node) as u64) << 1, layout),
                    Input::Scalar(scalar) => {
                        writer.key.write_usize((scalar.dtype() as usize) << 2 | 2);
                        bindings.scalars.push(*scalar);
                    }
                    Input::Literal(scalar) => {
                        writer.key.write_usize((scalar.dtype() as usize) << 2 | 3);
                        scalar.words().iter().for_each(|&word| writer.key.write_u64(word));
                    }
                }
            }
        }
        (writer.key, bindings)
    }
}

/// Nodes with their number of readers. A node's mark is its place here, if that place holds it.
struct Found {
    nodes: Vec<(Rc<Node>, Interest, usize)>,
}

impl Found {
    #[inline]
    fn entry(&mut self, node: &Rc<Node>) -> &mut (Rc<Node>, Interest, usize) {
        if !self.nodes.get(Snapshot::index_of(node)).is_some_and(|entry| Rc::ptr_eq(&entry.0, node)) {
            node.mark.set(self.nodes.len() as u32);
            self.nodes.push((node.clone(), Interest::default(), 0));
        }
        &mut self.nodes[Snapshot::index_of(node)]
    }
}

struct KeyWriter {
    key: Key,
    /// The last layout written. Most of a graph shares a few.
    previous: *const Layout,
}

impl KeyWriter {
    /// One word, unless the layout is not the last one written. Its lowest bit says which.
    #[inline]
    fn tagged_layout(&mut self, tag: u64, layout: &Rc<Layout>) {
        let is_new = std::mem::replace(&mut self.previous, Rc::as_ptr(layout)) != self.previous;
        self.key.write_u64(tag << 1 | u64::from(is_new));
        if is_new {
            self.layout(layout);
        }
    }

    fn layout(&mut self, layout: &Layout) {
        self.key.write_usize(layout.shape.len());
        self.key.write_u64(layout.offset as u64);
        for (extent, stride) in layout.axes() {
            self.key.write_usize(extent);
            self.key.write_u64(stride as u64);
        }
    }

    #[inline]
    fn op(&mut self, op: &Op) {
        // The commonest operation takes one word, which is larger than any discriminant.
        if let Op::Apply(signature) = op {
            let word = signature.inputs.iter().fold(signature.func as u32 + 1, |word, &dtype| word << 4 | dtype as u32);
            return self.key.write_u32(word);
        }
        std::mem::discriminant(op).hash(&mut self.key);
        match op {
            Op::Empty | Op::Iota | Op::Cast | Op::Bitcast | Op::Apply(_) | Op::Gather | Op::Reinterpret => {}
            Op::Random(distribution) => distribution.hash(&mut self.key),
            Op::Reduce(reducer) => reducer.hash(&mut self.key),
            Op::Concat(axis) => axis.hash(&mut self.key),
            Op::Update(region) => self.layout(region),
            Op::Routine(routine) => {
                (routine.fused_inputs(), routine.updates_first_input(), routine.takes_epilogue()).hash(&mut self.key)
            }
        }
    }
}
