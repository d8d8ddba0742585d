//! The placement rule: tiny work is done at once on the host, if the host has its inputs.
//!
//! An input that it lacks, being pending or on a card, counts a miss, and the work joins the graph. The result starts with
//! the fewest misses of those inputs, so the count tells how much tiny work has gone by since the last large work. Once
//! all that are lacking have been missed often enough, the host waits for them, and the code around them stays there.
//!
//! Invariant: element-wise values are the kernels' own bits. A pending node that reads another is never computed here,
//! so the host learns its value only through a launch, which a repeated iteration relies on.

mod column;
mod evaluate;
mod function;
mod native;
mod reduce;
mod routines;
mod write;

use std::cell::Cell;
use std::rc::Rc;

use column::{Column, Part};
use smallvec::SmallVec;

use super::Runtime;
use crate::array::{Array, DType, Layout};
use crate::device::Buffer;
use crate::error::Result;
use crate::graph::{Expression, Input, Node, Op, State};

/// Work on this many elements takes the host less time than a launch, or than planning one.
pub const TINY: usize = 256;

/// This many tiny operations cost about as much in the graph as one wait for a card.
const PATIENCE: u16 = 64;

/// Reading or writing one element of an array is a stronger sign of scalar code, and counts as this many misses.
const ELEMENT_MISSES: u16 = 8;

pub(super) struct Tiny {
    is_on: Cell<bool>,
    functions: function::Functions,
}

impl Default for Tiny {
    fn default() -> Tiny {
        Tiny { is_on: Cell::new(true), functions: Default::default() }
    }
}

/// What becomes of a new node.
pub(super) enum Fate {
    Computed(Rc<Buffer>),
    /// A fill or a count, which the host reads with no buffer and a kernel fuses. No flush needs to store it.
    Formula,
    Pending {
        misses: u16,
    },
}

impl Runtime {
    /// Whether tiny work is done on the host, as it is at first. Without that, arrays of any size go through kernels,
    /// which serves to show or test those. Returns what it was.
    pub fn set_tiny_work_on_host(&self, on: bool) -> bool {
        self.tiny.is_on.replace(on)
    }

    #[inline]
    pub(super) fn fate(&self, dtype: DType, layout: &Layout, expression: &Expression) -> Result<Fate> {
        let Expression { op, inputs } = expression;
        let is_tiny = |input: &Input| !matches!(input, Input::View(_, view) if view.size() > TINY);
        let is_small = layout.size() <= TINY;
        let buffer = match op {
            Op::Update(region) if region.size() > TINY => return Ok(Fate::Pending { misses: 0 }),
            // A write to a large array that has come this far has counted its miss already.
            Op::Update(_) | Op::Routine(_) if op.updates_first_input() && inputs[1..].iter().all(is_tiny) => {
                let is_update = is_small && matches!(op, Op::Update(_));
                if is_update { self.evaluate(dtype, layout, expression)? } else { None }
            }
            _ if !is_small => return Ok(Fate::Pending { misses: 0 }),
            _ if is_formula(expression) && self.tiny.is_on.get() => return Ok(Fate::Formula),
            Op::Gather => self.gather_on_host(inputs)?,
            _ if !inputs.iter().all(is_tiny) => return Ok(Fate::Pending { misses: 0 }),
            Op::Routine(_) => None,
            _ => self.evaluate(dtype, layout, expression)?,
        };
        Ok(buffer.map_or_else(|| Fate::Pending { misses: inherited_misses(expression) }, Fate::Computed))
    }

    /// The rule: whether work that reads these parts is done on the host. If so, they can be loaded.
    #[inline]
    fn reach<'a>(&self, parts: impl Iterator<Item = Part<'a>>) -> Result<bool> {
        let mut lacking = parts.filter(|part| !part.is_at_hand());
        match lacking.next() {
            None => Ok(self.tiny.is_on.get()),
            Some(first) => self.miss(&[first].into_iter().chain(lacking).collect::<SmallVec<[_; 2]>>()),
        }
    }

    fn miss(&self, lacking: &[Part<'_>]) -> Result<bool> {
        lacking.iter().for_each(|part| part.node.misses.update(|misses| misses.saturating_add(1)));
        let is_due = |part: &Part<'_>| {
            let waits = if self.is_on_cpu() { 1 } else { part.pages() };
            usize::from(part.node.misses.get()) > waits * usize::from(PATIENCE)
                && part.node.placement.get().is_none()
                && self.is_worth_storing(part.node, part.size())
        };
        if !(self.tiny.is_on.get() && lacking.iter().all(is_due)) {
            return Ok(false);
        }
        let nodes: Vec<Rc<Node>> = lacking.iter().map(|part| part.node.clone()).collect();
        self.store_nodes(&nodes)?;
        nodes.iter().try_for_each(|node| self.verify(node)).map(|()| true)
    }

    /// Counts the use of one element that the host lacks, and says whether it is time to wait for the array.
    pub(super) fn miss_element(&self, node: &Node) -> bool {
        if node.layout.size() > 1 {
            node.misses.update(|misses| misses.saturating_add(ELEMENT_MISSES));
        }
        node.misses.get() > PATIENCE
    }

    /// Stores a tiny formula with no kernel, and says whether this was one.
    pub(super) fn store_formula(&self, node: &Rc<Node>) -> bool {
        let column = self.is_tiny_formula(node).then(|| Part::whole(node).load().ok()).flatten();
        column.map(|column| node.store(column.into_buffer())).is_some()
    }

    pub(super) fn is_tiny_formula(&self, node: &Rc<Node>) -> bool {
        node.layout.size() <= TINY && self.tiny.is_on.get() && node.buffer().is_none() && Part::whole(node).is_at_hand()
    }

    /// Makes launch arguments of the single numbers that the host has computed, which saves sending each to a card.
    pub(super) fn pass_numbers_as_arguments(&self, dtype: DType, expression: &mut Expression) {
        let (dtypes, skipped) = match &expression.op {
            Op::Apply(signature) => (signature.inputs, 0),
            Op::Cast => ([dtype; 3], 0),
            Op::Update(_) => ([dtype; 3], 1),
            _ => return,
        };
        for (input, dtype) in expression.inputs.iter_mut().zip(dtypes).skip(skipped) {
            if let Input::View(node, _) = input
                && node.layout.size() == 1
                && node.buffer().is_some_and(|buffer| buffer.is_on_no_device())
                && !(self.tracer.is_on() && self.tracer.has(node))
                && Part::whole(node).is_at_hand()
                && let Ok(column) = Part::whole(node).load()
            {
                *input = Input::Scalar(column.get(0).cast(dtype));
            }
        }
    }

    /// The elements of each array in C order, if the rule has work on them done on the host and no derivative follows it.
    fn tiny_operands(&self, arrays: &[&Array]) -> Result<Option<SmallVec<[Column; 2]>>> {
        if arrays.iter().any(|array| array.size() > TINY || self.is_traced(array)) {
            return Ok(None);
        }
        let mut views = SmallVec::<[_; 2]>::new();
        for array in arrays {
            views.push(self.view_of(array)?);
        }
        let parts = || views.iter().map(|(node, view)| Part::view(node, view));
        self.reach(parts())?.then(|| parts().map(Part::load).collect()).transpose()
    }

    fn tiny_array(&self, shape: &[usize], column: Column) -> Array {
        Array::new(self.stored_node(column.dtype, shape, column.into_buffer()))
    }

    fn renewed(&self, node: &Node, column: Column) -> Rc<Node> {
        self.new_node(node.dtype, node.layout.clone(), None, State::Stored(column.into_buffer()))
    }
}

/// Whether each element follows from its position alone, with no arithmetic.
#[inline]
fn is_formula(expression: &Expression) -> bool {
    matches!(
        (&expression.op, &expression.inputs[..]),
        (Op::Empty | Op::Iota, _) | (Op::Cast, [Input::Scalar(_) | Input::Literal(_)])
    )
}

fn inherited_misses(expression: &Expression) -> u16 {
    let is_write = expression.op.updates_first_input();
    let lacking = expression.inputs.iter().enumerate().filter_map(|(which, input)| {
        Part::of(input).filter(|part| (is_write && which == 0) || !part.is_at_hand()).map(|part| part.node.misses.get())
    });
    lacking.min().unwrap_or(0)
}
