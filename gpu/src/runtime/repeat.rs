//! Does the work of one iteration of a loop again and again, with no graph built for each.
//!
//! A watched iteration maps the nodes that some arrays had before it to those that they have after. A batch of copies of
//! that map is planned once, and each run of the plan takes its inputs from the outputs of the run before.
//!
//! Invariant: no run overwrites its inputs, so after a failure the arrays hold the result of a whole number of iterations.

use std::rc::Rc;

use rustc_hash::FxHashMap;

use super::Runtime;
use super::flush::BATCH_NODES;
use super::host::buffer_of;
use super::write::replace_node;
use crate::array::Array;
use crate::error::Result;
use crate::graph::{Expression, Input, Node, State};

/// Work on more elements than this takes long enough to hide the building of its graph.
const LARGEST: usize = 1 << 18;

/// The arrays that an iteration can reach, as they were before it.
pub struct Iteration {
    before: Vec<(Array, Rc<Node>)>,
    /// No cell younger than this moment can be reached in any other way.
    private_since: u64,
    start: u64,
    launches: u64,
}

/// Nodes by their ages.
type Nodes = FxHashMap<u64, Rc<Node>>;

struct Recurrence {
    /// What the iteration made, oldest first, and how.
    steps: Vec<(Rc<Node>, Expression)>,
    /// What the next iteration will read: each value before the iteration, and after it.
    carried: Vec<[Rc<Node>; 2]>,
    /// What every iteration reads alike.
    constants: Vec<Rc<Node>>,
}

impl Runtime {
    /// Starts to watch an iteration that can reach only `arrays`. Nothing else refers to those made since `private_since`.
    pub fn watch_iteration(&self, arrays: Vec<Array>, private_since: u64) -> Option<Iteration> {
        let is_plain = self.can_use_templates() && self.unsettled.borrow().is_empty();
        let is_small = |array: &Array| array.node().layout.size() <= LARGEST;
        (is_plain && arrays.iter().all(is_small)).then(|| Iteration {
            before: arrays.into_iter().map(|array| (array.clone(), array.node())).collect(),
            private_since,
            start: self.moment(),
            launches: self.launches(),
        })
    }

    /// Gives the arrays that the iteration left the values that they would have after `times` more, or after fewer if that
    /// fails or cannot be done. Returns how many. The caller vouches that the iteration depends on nothing but the arrays.
    pub fn repeat_iteration(&self, iteration: &Iteration, after: &[Array], times: u64) -> (u64, Result<()>) {
        // With no launch, the host has seen no value that changes, since those are all pending.
        let is_blind = self.launches() == iteration.launches && self.unsettled.borrow().is_empty();
        let Some(recurrence) = iteration.recurrence(after).filter(|_| is_blind) else { return (0, Ok(())) };
        let batch = BATCH_NODES.div_ceil(recurrence.steps.len()) as u64;
        let latest = recurrence.carried.iter().map(|[_, after]| after.clone()).collect();
        let mut done = times % batch;
        let first = recurrence.advance(self, latest, done);
        if let Err(error) = self.store_nodes(&[&first[..], &recurrence.constants].concat()) {
            return (0, Err(error));
        }
        // Nothing else sees these nodes until the end, so they may change their values.
        let private = |node: Rc<Node>| self.stored_node(node.dtype, &node.layout.shape, buffer_of(&node).clone());
        let inputs: Vec<Rc<Node>> = first.into_iter().map(private).collect();
        let outputs = recurrence.advance(self, inputs.clone(), batch);
        let outcome = self.run_repeatedly(&outputs, times / batch, || {
            let buffers: Vec<_> = outputs.iter().map(|output| buffer_of(output).clone()).collect();
            inputs.iter().zip(buffers).for_each(|(input, buffer)| input.store(buffer));
            done += batch;
        });
        for ([carried, _], value) in recurrence.carried.iter().zip(inputs) {
            let holders = iteration.before.iter().zip(after).filter(|((_, before), _)| Rc::ptr_eq(before, carried));
            holders.for_each(|(_, array)| replace_node(array, value.clone()));
        }
        (done, outcome)
    }

    pub(super) fn launches(&self) -> u64 {
        self.shared.stats.borrow().launches
    }
}

impl Iteration {
    /// `None` unless the next iteration would find its arrays laid out, and sharing memory, just as this one did.
    fn recurrence(&self, after: &[Array]) -> Option<Recurrence> {
        let mut successors = Nodes::default();
        for ((old, before), new) in self.before.iter().zip(after) {
            let now = new.node();
            let is_alike = (old.dtype(), old.layout(), old.is_writable())
                == (new.dtype(), new.layout(), new.is_writable())
                && (before.dtype, &before.layout) == (now.dtype, &now.layout)
                && self.before.iter().zip(after).all(|((a, _), b)| old.shares_buffer(a) == new.shares_buffer(b));
            let is_replaceable =
                old.shares_buffer(new) || (Rc::ptr_eq(&old.node(), before) && new.cell().born >= self.private_since);
            let is_unread = Rc::ptr_eq(before, &now) || reads_a_node(before);
            let successor = successors.entry(before.age).or_insert_with(|| now.clone());
            if !(is_alike && is_replaceable && is_unread && Rc::ptr_eq(successor, &now)) {
                return None;
            }
        }
        let (mut open, mut reached): (Vec<Rc<Node>>, _) = (successors.values().cloned().collect(), Nodes::default());
        while let Some(node) = open.pop() {
            if node.layout.size() > LARGEST || node.guard.as_ref().is_some_and(|guard| !guard.has_passed()) {
                return None;
            }
            if reached.insert(node.age, node.clone()).is_none() && self.has_made(&node) {
                open.extend(node.expression()?.inputs.iter().filter_map(Input::node).cloned());
            }
        }
        let mut reached: Vec<Rc<Node>> = reached.into_values().collect();
        reached.sort_unstable_by_key(|node| node.age);
        let (mut steps, mut carried, mut constants) = (Vec::new(), Vec::new(), Vec::new());
        for node in reached {
            match successors.remove(&node.age).filter(|successor| !Rc::ptr_eq(successor, &node)) {
                Some(successor) => carried.push([node, successor]),
                None if self.has_made(&node) => steps.push((node.clone(), node.expression()?.clone())),
                None => constants.push(node),
            }
        }
        let advances = carried.iter().any(|[_, after]| self.has_made(after));
        advances.then_some(Recurrence { steps, carried, constants })
    }

    fn has_made(&self, node: &Node) -> bool {
        node.age >= self.start && node.buffer().is_none()
    }
}

impl Recurrence {
    /// The carried values, this many iterations after they were `values`.
    fn advance(&self, runtime: &Runtime, mut values: Vec<Rc<Node>>, iterations: u64) -> Vec<Rc<Node>> {
        let mut copies = Nodes::default();
        for _ in 0..iterations {
            copies.extend(self.carried.iter().map(|[before, _]| before.age).zip(values));
            for (step, expression) in &self.steps {
                let mut expression = expression.clone();
                for input in &mut expression.inputs {
                    if let Input::View(node, _) = input {
                        *node = copies.get(&node.age).unwrap_or(node).clone();
                    }
                }
                let (layout, age) = (step.layout.clone(), runtime.next_age());
                copies.insert(
                    step.age,
                    Rc::new(Node::new(step.dtype, layout, step.origin, age, None, State::Pending(expression))),
                );
            }
            values = self.carried.iter().map(|[_, after]| copies.get(&after.age).unwrap_or(after).clone()).collect();
        }
        values
    }
}

/// Whether it would take a launch to learn any of a node's elements.
fn reads_a_node(node: &Node) -> bool {
    node.expression().is_some_and(|pending| pending.inputs.iter().any(|input| input.node().is_some()))
}
