//! A value in the lazy graph: a C-ordered array that is an expression until it is stored.
//!
//! Invariant: a node's value never changes while anything else can see it, and its inputs are older than it is.

use std::cell::{Cell, Ref, RefCell};
use std::rc::Rc;

use smallvec::SmallVec;

use super::guard::Guard;
use super::routine::Routine;
use crate::array::{DType, Layout, Scalar};
use crate::device::{Buffer, DeviceId};
use crate::element::{Distribution, Reducer, Signature};
use crate::error::Origin;

pub struct Node {
    pub dtype: DType,
    /// Dense.
    pub layout: Rc<Layout>,
    pub origin: Origin,
    /// Counts up from node to node.
    pub age: u64,
    /// The checks that this value depends on.
    pub guard: Option<Rc<Guard>>,
    /// The device that the value is tied to, if any. Set as the node is made.
    pub placement: Cell<Option<DeviceId>>,
    /// Whether a kernel has already computed this value without storing it.
    pub computed: Cell<bool>,
    /// How many of its references serve only to restore it after a failed check.
    pub kept: Cell<u32>,
    /// How often tiny work has found this value, or those it comes from, away from the host. See `runtime/tiny`.
    pub misses: Cell<u16>,
    /// Scratch space for [`super::Snapshot`].
    pub(super) mark: Cell<u32>,
    state: RefCell<State>,
}

pub enum State {
    Pending(Expression),
    Stored(Rc<Buffer>),
}

#[derive(Clone)]
pub struct Expression {
    pub op: Op,
    pub inputs: Inputs,
}

pub type Inputs = SmallVec<[Input; 2]>;

#[derive(Clone)]
pub enum Input {
    /// Elements of a node, by their positions in it.
    View(Rc<Node>, Rc<Layout>),
    /// A launch argument.
    Scalar(Scalar),
    /// Compiled in.
    Literal(Scalar),
}

/// Unless it says otherwise, an operation's views have the node's shape.
#[derive(Clone)]
pub enum Op {
    /// Unspecified values.
    Empty,
    /// Each element's own position.
    Iota,
    /// Takes the key and the first block.
    Random(Distribution),
    /// Its input in the node's dtype; so also a copy, or a fill.
    Cast,
    /// Its input's bits, element by element.
    Bitcast,
    Apply(Signature),
    /// The input has the node's axes first, and then those to reduce.
    Reduce(Reducer),
    /// Views of the node's dtype, end to end along this axis.
    Concat(usize),
    /// Takes a whole node, and the `int64` positions to read from it, which are within it.
    Gather,
    /// Takes a whole node, and a value of this region's shape to put there.
    Update(Rc<Layout>),
    /// Takes a whole node, and has its bytes as elements of another size.
    Reinterpret,
    Routine(Rc<dyn Routine>),
}

impl Node {
    #[inline]
    pub fn new(
        dtype: DType,
        layout: Rc<Layout>,
        origin: Origin,
        age: u64,
        guard: Option<Rc<Guard>>,
        state: State,
    ) -> Node {
        Node {
            dtype,
            layout,
            origin,
            age,
            guard,
            placement: Cell::new(None),
            computed: Cell::new(false),
            kept: Cell::new(0),
            misses: Cell::new(0),
            mark: Cell::new(0),
            state: RefCell::new(state),
        }
    }

    pub fn bytes(&self) -> usize {
        self.layout.size() * self.dtype.size()
    }

    #[inline]
    pub fn buffer(&self) -> Option<Ref<'_, Rc<Buffer>>> {
        Ref::filter_map(
            self.state.borrow(),
            |state| if let State::Stored(buffer) = state { Some(buffer) } else { None },
        )
        .ok()
    }

    #[inline]
    pub fn expression(&self) -> Option<Ref<'_, Expression>> {
        Ref::filter_map(
            self.state.borrow(),
            |state| if let State::Pending(pending) = state { Some(pending) } else { None },
        )
        .ok()
    }

    /// Records the value, and lets go of what it was computed from.
    pub fn store(&self, buffer: Rc<Buffer>) {
        self.state.replace(State::Stored(buffer));
    }

    /// All of this node's elements.
    pub fn whole(self: &Rc<Node>) -> Input {
        Input::View(self.clone(), self.layout.clone())
    }

    /// Lets go of the inputs, and hands over those that nothing else holds.
    #[inline]
    fn release_inputs(&self, orphans: &mut SmallVec<[Rc<Node>; 8]>) {
        if let State::Pending(pending) = &mut *self.state.borrow_mut() {
            while let Some(input) = pending.inputs.pop() {
                if let Input::View(node, _) = input
                    && Rc::strong_count(&node) == 1
                {
                    orphans.push(node);
                }
            }
        }
    }
}

/// A long chain must not be dropped by recursion.
impl Drop for Node {
    fn drop(&mut self) {
        if matches!(self.state.get_mut(), State::Pending(pending) if !pending.inputs.is_empty()) {
            let mut orphans = SmallVec::new();
            self.release_inputs(&mut orphans);
            while let Some(orphan) = orphans.pop() {
                orphan.release_inputs(&mut orphans);
            }
        }
    }
}

impl Input {
    #[inline]
    pub fn node(&self) -> Option<&Rc<Node>> {
        if let Input::View(node, _) = self { Some(node) } else { None }
    }
}

impl Op {
    /// Whether the result starts as the first input's buffer.
    pub fn updates_first_input(&self) -> bool {
        match self {
            Op::Update(_) | Op::Reinterpret => true,
            Op::Routine(routine) => routine.updates_first_input(),
            _ => false,
        }
    }
}
