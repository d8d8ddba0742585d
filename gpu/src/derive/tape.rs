//! Records the nodes that depend on a function's arguments, each with how it was made.
//!
//! Invariant: nodes are known by their ages, so being on a tape keeps no value alive.

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use rustc_hash::FxHashSet;
use smallvec::{SmallVec, smallvec};

use super::entry::{Entry, Given, Outline, Reads, Rule};
use super::no_derivative;
use super::text::Shown;
use crate::array::{Array, DType, Kind, Layout, Scalar};
use crate::error::{Result, bail};
use crate::graph::{Expression, Input, Inputs, Node, Op, State};
use crate::runtime::Runtime;

/// A view of less than this share of an array that is being written is copied, so that the next write can be in place.
const COPIED_SHARE: usize = 4;

#[derive(Clone, Default)]
pub(super) struct Tape {
    /// Each has its argument's shape.
    pub arguments: Vec<Rc<Node>>,
    /// Inputs come before their readers.
    pub entries: Vec<Entry>,
    /// The ages of the arguments and of the entries' nodes.
    traced: FxHashSet<u64>,
}

impl Tape {
    pub fn has(&self, age: u64) -> bool {
        self.traced.contains(&age)
    }

    fn push(&mut self, entry: Entry) -> Result<()> {
        if self.entries.try_reserve(1).is_err() || self.traced.try_reserve(1).is_err() {
            bail!(Memory, "no memory to record more than {} operations for a derivative", self.entries.len());
        }
        self.traced.insert(entry.age);
        self.entries.push(entry);
        Ok(())
    }

    pub fn arguments(&self) -> Vec<Array> {
        self.arguments.iter().cloned().map(Array::new).collect()
    }
}

/// The tapes of the derivatives that are being taken, outermost first.
#[derive(Default)]
pub struct Tracer {
    tapes: RefCell<Vec<Tape>>,
    /// The ages of the nodes that writes have made since the outermost one began.
    written: RefCell<FxHashSet<u64>>,
    pub(super) shown: RefCell<Shown>,
    /// How many of the outer ones are paused.
    paused: Cell<usize>,
    is_on: Cell<bool>,
}

/// Puts a tracer back as it was, even if the work in between panics.
struct Restore<'t> {
    tracer: &'t Tracer,
    tapes: usize,
    paused: usize,
}

impl Drop for Restore<'_> {
    fn drop(&mut self) {
        self.tracer.tapes.borrow_mut().truncate(self.tapes);
        if self.tapes == 0 {
            self.tracer.written.take();
            self.tracer.shown.take();
        }
        self.tracer.paused.set(self.paused);
        self.tracer.is_on.set(self.paused < self.tapes);
    }
}

impl Tracer {
    #[inline]
    pub fn is_on(&self) -> bool {
        self.is_on.get()
    }

    pub fn has(&self, node: &Node) -> bool {
        self.tapes.borrow()[self.paused.get()..].iter().any(|tape| tape.has(node.age))
    }

    /// How many derivatives are being taken.
    pub(super) fn depth(&self) -> usize {
        self.tapes.borrow().len() - self.paused.get()
    }

    pub(super) fn record<T>(&self, arguments: &[Array], work: impl FnOnce() -> T) -> (T, Tape) {
        let arguments: Vec<Rc<Node>> = arguments.iter().map(|array| array.cell().node.borrow().clone()).collect();
        let traced = arguments.iter().map(|node| node.age).collect();
        self.resume(Tape { arguments, entries: Vec::new(), traced }, work)
    }

    /// Adds what `work` does to a tape.
    pub(super) fn resume<T>(&self, tape: Tape, work: impl FnOnce() -> T) -> (T, Tape) {
        let _restore = self.restore();
        self.tapes.borrow_mut().push(tape);
        self.is_on.set(true);
        let result = work();
        (result, self.tapes.borrow_mut().pop().expect("tapes nest"))
    }

    pub(super) fn paused<T>(&self, work: impl FnOnce() -> T) -> T {
        let restore = self.restore();
        self.paused.set(restore.tapes);
        self.is_on.set(false);
        work()
    }

    fn restore(&self) -> Restore<'_> {
        Restore { tracer: self, tapes: self.tapes.borrow().len(), paused: self.paused.get() }
    }
}

impl Runtime {
    /// Puts a new node on each tape that has one of its inputs. Integers and booleans change by jumps: they are constants.
    #[cold]
    pub(crate) fn note(&self, node: &Rc<Node>, rule: Rule, inputs: &Inputs) -> Result<()> {
        let tracer = &self.tracer;
        if rule.is_write() {
            tracer.written.borrow_mut().insert(node.age);
        }
        let traced = (0..inputs.len()).filter(|&which| inputs[which].node().is_some_and(|input| tracer.has(input)));
        let reads = traced.map(|which| rule.reads(which)).reduce(Reads::and);
        let Some(reads) = reads.filter(|_| node.dtype.kind() >= Kind::Float) else { return Ok(()) };
        let mut given = SmallVec::new();
        for (which, input) in inputs.iter().enumerate() {
            given.push(match input {
                Input::View(source, view) => Given {
                    source: Some((Outline::of(source), view.clone())),
                    value: reads.has_input(which).then(|| self.kept(source, view)).transpose()?,
                },
                scalar => Given { source: None, value: Some(scalar.clone()) },
            });
        }
        let result = reads.result.then(|| node.clone());
        let entry = Entry { rule, origin: node.origin, age: node.age, result, inputs: given };
        for tape in &mut tracer.tapes.borrow_mut()[tracer.paused.get()..] {
            if inputs.iter().filter_map(Input::node).any(|input| tape.has(input.age)) {
                tape.push(entry.clone())?;
            }
        }
        Ok(())
    }

    /// A view to hold on to. A loop that fills an array row by row would otherwise keep every version of it.
    fn kept(&self, node: &Rc<Node>, view: &Rc<Layout>) -> Result<Input> {
        let mut array = Array::new(node.clone()).with_layout(Layout::clone(view));
        if self.tracer.written.borrow().contains(&node.age) {
            let part = array.with_layout(view.unrepeated());
            if part.size() < node.layout.size() / COPIED_SHARE {
                array = self.cast(&part, node.dtype)?.broadcast_to(&view.shape)?;
            }
        }
        self.view_of(&array).map(|(node, view)| Input::View(node, view))
    }

    /// The new array that `compute` makes from `inputs`. Its derivative is `rule`'s, whatever nodes it takes.
    #[inline]
    pub(crate) fn by_rule(
        &self,
        rule: Rule,
        inputs: &[&Array],
        compute: impl FnOnce() -> Result<Array>,
    ) -> Result<Array> {
        if !inputs.iter().any(|input| self.is_traced(input)) {
            return compute();
        }
        let (inputs, start) = (self.views_of(inputs)?, self.moment());
        let result = self.untraced(|| {
            let result = compute()?;
            let is_own = result.has_changed_since(start) && result.cell().node.borrow().layout == *result.layout();
            if is_own { Ok(result) } else { self.distinct_copy(&result) }
        })?;
        self.note(&self.node_of(&result)?, rule, &inputs)?;
        Ok(result)
    }

    /// The same for work that changes `target`, whose whole buffer is the rule's first input.
    pub(crate) fn update_by_rule(
        &self,
        rule: Rule,
        target: &Array,
        inputs: &[&Array],
        update: impl FnOnce() -> Result<()>,
    ) -> Result<()> {
        let mut inputs = self.views_of(inputs)?;
        if target.dtype() != target.cell().node.borrow().dtype {
            return Err(no_derivative(super::VIEW));
        }
        inputs.insert(0, self.node_of(target)?.whole());
        self.untraced(update)?;
        self.note(&self.node_of(target)?, rule, &inputs)
    }

    pub(super) fn zeros(&self, shape: &[usize], dtype: DType) -> Result<Array> {
        self.filled(shape, Scalar::from(false).cast(dtype))
    }

    pub(super) fn ones(&self, shape: &[usize], dtype: DType) -> Result<Array> {
        self.filled(shape, Scalar::from(true).cast(dtype))
    }

    /// Unlike `full`, it compiles the value in, so that arithmetic with it folds.
    fn filled(&self, shape: &[usize], value: Scalar) -> Result<Array> {
        self.node(value.dtype(), Rc::new(Layout::dense(shape)), Op::Cast, smallvec![Input::Literal(value)])
            .map(Array::new)
    }

    /// Comes before a derivative is taken with respect to these. A loop's parameters are read by its next update too:
    /// stored, they need neither copying nor computing twice.
    pub fn store_arguments(&self, arrays: &[Array]) -> Result<()> {
        let reads_memory = |array: &Array| array.is_pending() && !self.is_formula(array);
        let is_wanted = !self.tracer.is_on() && !self.is_recording.get() && arrays.iter().any(reads_memory);
        if is_wanted { self.compute(&arrays.iter().collect::<Vec<_>>()) } else { Ok(()) }
    }

    /// Copies whose nodes nothing else has, so that a function's other uses of the same values stay constants.
    pub(super) fn distinct_copies(&self, arrays: &[Array]) -> Result<Vec<Array>> {
        self.store_arguments(arrays)?;
        arrays.iter().map(|array| self.distinct_copy(array)).collect()
    }

    /// A copy that has a node of its own, of its own shape. It shares the buffer, if it can.
    pub(super) fn distinct_copy(&self, array: &Array) -> Result<Array> {
        let (source, view) = self.view_of(array)?;
        let is_whole = view.is_contiguous() && view.size() == source.layout.size();
        let (buffer, layout) = (source.buffer().map(|buffer| buffer.clone()), Rc::new(Layout::dense(array.shape())));
        let copy = Expression { op: Op::Cast, inputs: smallvec![Input::View(source.clone(), view)] };
        let Some(buffer) = buffer.filter(|_| is_whole) else {
            return self.node(source.dtype, layout, copy.op, copy.inputs).map(Array::new);
        };
        let node = self.new_node(source.dtype, layout, source.guard.clone(), State::Stored(buffer));
        node.placement.set(source.placement.get());
        self.note(&node, Rule::Node(copy.op), &copy.inputs)?;
        Ok(Array::new(node))
    }

    fn views_of(&self, arrays: &[&Array]) -> Result<Inputs> {
        arrays.iter().map(|array| self.view_of(array).map(|(node, layout)| Input::View(node, layout))).collect()
    }
}
