//! Frees values that only refer to each other, which reference counts alone would keep, with their arrays, for good.
//!
//! The method is CPython's. Count the references that containers hold to each other. One whose own count is higher is
//! held from outside, so it and all that it reaches are alive. The rest are emptied, which lets them drop.
//!
//! Invariant: a reference that cannot be seen counts as one from outside, so a collection is safe at any moment.

use std::cell::{Cell, RefCell};
use std::rc::{Rc, Weak};

use rustc_hash::FxHashMap;

use super::{Dict, Function, Iter, List, Value, Variable};

/// No collection runs before this many containers are tracked. CPython starts at 700, and from 3.13 at 2000.
const FEWEST_TRACKED: usize = 2000;
/// Collections are spaced so that each new container pays for looking at no more than about this many references.
const REFERENCES_PER_CONTAINER: usize = 8;
/// A container up to this long is searched for other containers before it is given a place in the graph.
const SHORT: usize = 16;

/// A cycle is closed by changing something that exists already, so every cycle passes through one of these: a closure,
/// or a list or a dict that has been given a container since it was made. Instances keep their attributes in dicts.
pub(crate) enum Tracked {
    List(Weak<List>),
    Dict(Weak<Dict>),
    Closure(Weak<Function>),
}

impl Tracked {
    #[inline]
    fn is_alive(&self) -> bool {
        match self {
            Tracked::List(weak) => weak.strong_count() > 0,
            Tracked::Dict(weak) => weak.strong_count() > 0,
            Tracked::Closure(weak) => weak.strong_count() > 0,
        }
    }

    fn value(&self) -> Option<Value> {
        match self {
            Tracked::List(weak) => weak.upgrade().map(Value::List),
            Tracked::Dict(weak) => weak.upgrade().map(Value::Dict),
            Tracked::Closure(weak) => weak.upgrade().map(Value::Function),
        }
    }
}

/// What a list or a dict holds until it first needs tracking: a weak reference to itself.
#[derive(Default)]
pub(super) struct Untracked(Cell<Option<Tracked>>);

impl Untracked {
    pub fn set(&self, owner: Tracked) {
        self.0.set(Some(owner));
    }

    /// Its owner is about to be given `item`.
    #[inline]
    pub fn note(&self, item: &Value) {
        if holds_values(item)
            && let Some(owner) = self.0.take()
        {
            track(owner);
        }
    }
}

struct Heap {
    tracked: Vec<Tracked>,
    /// The length of `tracked` at which it is next looked through.
    limit: usize,
}

thread_local! {
    static HEAP: RefCell<Heap> = const { RefCell::new(Heap { tracked: Vec::new(), limit: FEWEST_TRACKED }) };
}

/// Takes note of a new container, and collects if enough of them have stayed alive since the last time.
#[inline]
pub(crate) fn track(container: Tracked) {
    let is_due = HEAP.with_borrow_mut(|heap| {
        // Most containers are temporaries, which are gone by the time that the next is made.
        while heap.tracked.pop_if(|last| !last.is_alive()).is_some() {}
        heap.tracked.push(container);
        if heap.tracked.len() < heap.limit {
            return false;
        }
        heap.tracked.retain(Tracked::is_alive);
        heap.tracked.len() >= heap.limit - heap.limit / 4
    });
    if is_due {
        collect_cycles();
    }
}

/// Frees every cycle on this thread that nothing else refers to. Says whether there was one.
#[cold]
pub fn collect_cycles() -> bool {
    let mut graph = Graph::default();
    HEAP.with_borrow(|heap| {
        heap.tracked.iter().filter_map(Tracked::value).for_each(|value| _ = graph.add(Node::Value(value)));
    });
    graph.explore();
    let (is_alive, looked_at) = (graph.alive(), graph.looked_at);
    graph.nodes.iter().zip(&is_alive).filter(|(_, is_alive)| !**is_alive).for_each(|(node, _)| node.empty());
    drop(graph);
    HEAP.with_borrow_mut(|heap| {
        heap.tracked.retain(Tracked::is_alive);
        heap.limit = FEWEST_TRACKED.max(3 * heap.tracked.len() + looked_at / REFERENCES_PER_CONTAINER);
    });
    is_alive.contains(&false)
}

enum Node {
    Value(Value),
    Variable(Variable),
}

#[inline]
pub(super) fn holds_values(value: &Value) -> bool {
    use Value::*;
    match value {
        Class(class) => class.namespace().is_some(),
        _ => {
            matches!(
                value,
                Tuple(_)
                    | List(_)
                    | Dict(_)
                    | Slice(_)
                    | Function(_)
                    | Method(_)
                    | Instance(_)
                    | Iterator(_)
                    | Object(_)
            )
        }
    }
}

impl Node {
    /// Its address, and how many references there are to it.
    fn identity(&self) -> Option<(usize, usize)> {
        match self {
            Node::Value(value) => value.allocation(),
            Node::Variable(variable) => Some((Rc::as_ptr(variable).addr(), Rc::strong_count(variable))),
        }
    }

    /// Whether a glance shows that it can be in no cycle, as with most small containers.
    fn is_leaf(&self) -> bool {
        let Node::Value(value) = self else { return false };
        let are_plain = |items: &[Value]| items.len() <= SHORT && !items.iter().any(holds_values);
        match value {
            Value::Tuple(tuple) => are_plain(tuple),
            Value::List(list) => list.try_borrow().is_ok_and(|items| are_plain(&items)),
            _ => false,
        }
    }

    /// Visits each reference that it holds, exactly once. One that is being changed just now shows none.
    fn for_each_reference(&self, visit: &mut impl FnMut(Option<Node>)) {
        let mut visit_value = |value: &Value| visit(holds_values(value).then(|| Node::Value(value.clone())));
        let value = match self {
            Node::Value(value) => value,
            Node::Variable(variable) => {
                return variable.try_borrow().iter().flat_map(|value| value.iter()).for_each(visit_value);
            }
        };
        match value {
            Value::Tuple(tuple) => tuple.iter().for_each(visit_value),
            Value::List(list) => list.try_borrow().iter().flat_map(|items| items.iter()).for_each(visit_value),
            Value::Dict(dict) => dict.for_each_reference(visit_value),
            Value::Slice(slice) => [&slice.start, &slice.stop, &slice.step].into_iter().for_each(visit_value),
            Value::Method(method) => [&method.receiver, &method.function].into_iter().for_each(visit_value),
            Value::Object(object) => object.references().iter().for_each(visit_value),
            Value::Instance(instance) => {
                visit_value(&instance.class().clone().into());
                instance.parts().for_each(|part| visit_value(&part));
            }
            Value::Class(class) => {
                class.related().for_each(|related| visit_value(&related.clone().into()));
                class.namespace().into_iter().for_each(|namespace| visit_value(&Value::Dict(namespace.clone())));
            }
            Value::Function(function) => {
                function.attributes.get().into_iter().for_each(|dict| visit_value(&Value::Dict(dict.clone())));
                function.defaults.iter().flatten().for_each(visit_value);
                function.captured.iter().for_each(|variable| visit(Some(Node::Variable(variable.clone()))));
            }
            Value::Iterator(iterator) => {
                iterator.state().into_iter().for_each(|iter| iterator_references(&iter, visit))
            }
            _ => {}
        }
    }

    fn empty(&self) {
        match self {
            Node::Value(Value::List(list)) => drop(list.take()),
            Node::Value(Value::Dict(dict)) => dict.clear(),
            Node::Variable(variable) => drop(variable.take()),
            Node::Value(_) => {}
        }
    }
}

/// What a closure in Rust holds cannot be seen.
fn iterator_references(iter: &Iter, visit: &mut impl FnMut(Option<Node>)) {
    let held = match iter {
        Iter::List(list, _) | Iter::ReversedList(list, _) => Value::List(list.clone()),
        Iter::Tuple(tuple, _) => Value::Tuple(tuple.clone()),
        Iter::Dict { dict, .. } => Value::Dict(dict.clone()),
        Iter::Shared(shared) => Value::Iterator(shared.clone()),
        Iter::Enumerate { items, .. } => return iterator_references(items, visit),
        Iter::Zip { sources, .. } => return sources.iter().for_each(|source| iterator_references(source, visit)),
        Iter::Map { function, sources } | Iter::Filter { function, sources } => {
            sources.iter().for_each(|source| iterator_references(source, visit));
            return visit(holds_values(function).then(|| Node::Value(function.clone())));
        }
        Iter::Generator(frame) => {
            let (values, variables) = frame.contents();
            values.for_each(|value| visit(holds_values(value).then(|| Node::Value(value.clone()))));
            return variables.for_each(|variable| visit(Some(Node::Variable(variable.clone()))));
        }
        _ => return,
    };
    visit(Some(Node::Value(held)));
}

/// The containers, each held once, and the references between them.
#[derive(Default)]
struct Graph {
    nodes: Vec<Node>,
    by_address: FxHashMap<usize, usize>,
    /// Node `n` refers to `targets[starts[n]..starts[n + 1]]`.
    targets: Vec<usize>,
    starts: Vec<usize>,
    looked_at: usize,
}

impl Graph {
    fn add(&mut self, node: Node) -> Option<usize> {
        let (address, _) = node.identity().filter(|_| !node.is_leaf())?;
        Some(*self.by_address.entry(address).or_insert_with(|| {
            self.nodes.push(node);
            self.nodes.len() - 1
        }))
    }

    /// Adds all that the nodes reach.
    fn explore(&mut self) {
        self.starts.push(0);
        while let Some(node) = self.nodes.get(self.starts.len() - 1) {
            let node = match node {
                Node::Value(value) => Node::Value(value.clone()),
                Node::Variable(variable) => Node::Variable(variable.clone()),
            };
            node.for_each_reference(&mut |target| {
                self.looked_at += 1;
                let target = target.and_then(|target| self.add(target));
                self.targets.extend(target);
            });
            self.starts.push(self.targets.len());
        }
    }

    fn alive(&self) -> Vec<bool> {
        // The graph's own reference is the first.
        let mut known = vec![1; self.nodes.len()];
        self.targets.iter().for_each(|&target| known[target] += 1);
        let is_held_outside = |(node, known): (&Node, usize)| node.identity().is_none_or(|(_, count)| count > known);
        let mut is_alive: Vec<bool> = self.nodes.iter().zip(known).map(is_held_outside).collect();
        let mut open: Vec<usize> = (0..is_alive.len()).filter(|&node| is_alive[node]).collect();
        while let Some(node) = open.pop() {
            for &target in &self.targets[self.starts[node]..self.starts[node + 1]] {
                if !std::mem::replace(&mut is_alive[target], true) {
                    open.push(target);
                }
            }
        }
        is_alive
    }
}
