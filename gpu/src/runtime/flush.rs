//! Decides when pending work runs though nothing has asked for it, and keeps the graph bounded.
//!
//! A flush lags one batch behind the program. By then a loop's temporaries have been reassigned and are gone, so what
//! is still referred to is what the loop carries, and no analysis of the program is needed to tell the two apart.

use std::cell::{Cell, RefCell};
use std::rc::{Rc, Weak};

use super::Runtime;
use crate::error::{ErrorKind, Result};
use crate::graph::{Input, Node, Snapshot};
use crate::plan::HUGE_SHARE;

/// A batch ends at the first back edge after this many nodes, so that a loop repeats one plan.
pub(super) const BATCH_NODES: usize = 96;

/// Or after this many bytes were allocated, since pending nodes may be keeping them alive.
const BATCH_BYTES: u64 = 32 << 20;

/// A loop in a library's function, or over an array's components, is most likely a short part of the program's own
/// iteration, which fuses better whole. So its back edges end only a larger batch.
const LIBRARY_BATCH_NODES: usize = 3 * BATCH_NODES;
const COMPONENT_BATCH_NODES: usize = 8 * BATCH_NODES;

/// Code with no loop gets this many nodes to a batch.
const STRAIGHT_LINE_NODES: usize = 2048;

/// When this many batches in a row have each needed a new kernel, the loop's branches follow no pattern.
const IRREGULAR_BATCHES: u32 = 8;

/// This many iterations are then a batch each, which has few forms. Their launches cost about as much as two compiles.
const SINGLE_ITERATIONS: u32 = 1 << 14;

/// Copying an array smaller than this costs about as much as a launch.
const COPIED_FREELY: usize = 1 << 20;

/// Outstanding checks are read once there are this many.
const UNSETTLED_CHECKS: usize = 512;

/// The nodes that no flush has looked at, oldest first.
#[derive(Default)]
pub(super) struct Backlog {
    nodes: RefCell<Vec<Weak<Node>>>,
    /// How many of them belong to the batch before this one.
    earlier: Cell<usize>,
    /// The older nodes that a flush has left as expressions.
    passed_over: RefCell<Vec<Weak<Node>>>,
    allocated_before: Cell<u64>,
    allocated_at_verdicts: Cell<u64>,
    /// How many batches in a row have compiled something.
    novel_batches: Cell<u32>,
    single_iterations_left: Cell<u32>,
    /// Whether one component of an array has been written since the program's last back edge.
    pub has_written_component: Cell<bool>,
}

impl Backlog {
    #[inline]
    pub fn add(&self, node: &Rc<Node>) {
        self.nodes.borrow_mut().push(Rc::downgrade(node));
    }

    /// Forgets the nodes that are gone or stored. Code that is run again after its result was read then has its batches
    /// end at the same places, and so needs no new kernels.
    pub fn tidy(&self, allocated: u64) {
        let nodes = &mut *self.nodes.borrow_mut();
        self.earlier.set(nodes[..self.earlier.get()].iter().filter(|node| is_pending(node)).count());
        nodes.retain(is_pending);
        if nodes.len() == self.earlier.get() {
            self.allocated_before.set(allocated);
        }
    }

    fn pass_over(&self, flushed: Vec<Weak<Node>>) {
        let nodes = &mut *self.passed_over.borrow_mut();
        for node in flushed.into_iter().filter(is_pending) {
            if nodes.len() == nodes.capacity() {
                nodes.retain(is_pending);
                nodes.reserve(nodes.len());
            }
            nodes.push(node);
        }
    }

    pub fn live(&self) -> Vec<Rc<Node>> {
        self.nodes.borrow().iter().filter_map(Weak::upgrade).collect()
    }

    /// The same, with those that a flush has left as expressions.
    pub fn pending(&self) -> Vec<Rc<Node>> {
        let passed_over = &mut *self.passed_over.borrow_mut();
        passed_over.retain(is_pending);
        passed_over.iter().chain(&*self.nodes.borrow()).filter_map(Weak::upgrade).collect()
    }

    #[inline]
    fn batch_size(&self) -> usize {
        self.nodes.borrow().len() - self.earlier.get()
    }
}

fn is_pending(node: &Weak<Node>) -> bool {
    node.upgrade().is_some_and(|node| node.expression().is_some())
}

impl Runtime {
    /// Marks the end of a loop's iteration, which is the best place for pending work to be started.
    #[inline(always)]
    pub fn back_edge(&self) -> Result<()> {
        self.back_edge_of(false)
    }

    /// The same, for a host that knows whether the loop is a library's.
    #[inline(always)]
    pub fn back_edge_of(&self, is_in_library: bool) -> Result<()> {
        self.bound_journal()?;
        if self.backlog.batch_size() == 0 { Ok(()) } else { self.end_batch_if_due(is_in_library) }
    }

    fn end_batch_if_due(&self, is_in_library: bool) -> Result<()> {
        let nodes = match is_in_library {
            true if !self.backlog.has_written_component.get() => LIBRARY_BATCH_NODES,
            true => COMPONENT_BATCH_NODES,
            false if self.backlog.has_written_component.take() => COMPONENT_BATCH_NODES,
            false => BATCH_NODES,
        };
        match () {
            _ if self.is_recording.get() => Ok(()),
            _ if self.backlog.single_iterations_left.get() > 0 => {
                self.backlog.single_iterations_left.update(|left| left - 1);
                self.end_batch()
            }
            _ if self.is_batch_full(nodes) => self.end_batch(),
            _ => Ok(()),
        }
    }

    /// Whether [`Runtime::back_edge`] has anything to do, for a host to which finding a loop's end costs something.
    #[inline]
    pub fn awaits_back_edge(&self) -> bool {
        self.backlog.batch_size() > 0
            && (self.backlog.single_iterations_left.get() > 0 || self.is_batch_full(BATCH_NODES))
    }

    #[inline]
    fn is_batch_full(&self, nodes: usize) -> bool {
        self.backlog.batch_size() >= nodes || self.allocated() - self.backlog.allocated_before.get() >= BATCH_BYTES
    }

    /// Starts the work for every live array that is better stored than kept as an expression.
    pub fn flush(&self) -> Result<()> {
        self.backlog.earlier.set(self.backlog.nodes.borrow().len());
        self.end_batch()
    }

    /// Computes every live array, but for formulas too large to store, and waits for the devices.
    pub fn finish(&self) -> Result<()> {
        // A plan takes memory for each of its arrays.
        const PLANNED_TOGETHER: usize = 4096;
        let mut pending = self.backlog.passed_over.take();
        pending.extend(self.backlog.nodes.borrow().iter().cloned());
        pending.retain(is_pending);
        if !pending.is_empty() {
            let largest = self.device()?.target().memory_bytes / HUGE_SHARE;
            let snapshot = Snapshot::take(&[], pending.iter().filter_map(Weak::upgrade).collect());
            let is_wanted = |node: &Node| node.expression().is_some() && node.bytes() as u64 <= largest;
            let live = snapshot.nodes.into_iter().filter(|(node, interest)| interest.live && is_wanted(node));
            let live: Vec<Rc<Node>> = live.map(|(node, _)| node).collect();
            match live.chunks(PLANNED_TOGETHER).try_for_each(|some| self.store_nodes(some)) {
                Err(error) if error.kind == ErrorKind::Memory => {}
                other => other?,
            }
            self.flush()?;
        }
        self.wait()
    }

    #[inline]
    pub(super) fn keep_within_budget(&self) -> Result<()> {
        if self.backlog.batch_size() < STRAIGHT_LINE_NODES { Ok(()) } else { self.end_batch() }
    }

    fn end_batch(&self) -> Result<()> {
        // The last flush has had a batch's time to compute its checks, so this seldom waits long.
        if self.waiting_check().is_some() && self.allocated() - self.backlog.allocated_at_verdicts.get() >= BATCH_BYTES
        {
            self.backlog.allocated_at_verdicts.set(self.allocated());
            self.settle_computed()?;
        }
        let batch: Vec<Weak<Node>> = {
            let mut nodes = self.backlog.nodes.borrow_mut();
            let batch = nodes.drain(..self.backlog.earlier.get()).collect();
            self.backlog.earlier.set(nodes.len());
            batch
        };
        let compiles = || self.shared.stats.borrow().compiles;
        let (before, flushed) = (compiles(), self.run(&[], batch.iter().filter_map(Weak::upgrade).collect()));
        self.backlog.has_written_component.set(false);
        self.backlog.pass_over(batch);
        self.backlog.novel_batches.update(|count| if compiles() > before { count + 1 } else { 0 });
        if self.backlog.novel_batches.get() >= IRREGULAR_BATCHES {
            self.backlog.single_iterations_left.set(SINGLE_ITERATIONS);
        }
        self.backlog.allocated_before.set(self.allocated());
        match flushed {
            // Nothing needs these values yet. Whatever comes to need one will meet the error itself.
            Err(error) if error.kind == ErrorKind::Memory => {}
            other => other?,
        }
        if self.unsettled.borrow().len() >= UNSETTLED_CHECKS { self.settle() } else { Ok(()) }
    }

    /// The pending values that read `node`, if computing them is much cheaper than copying it for their sake.
    pub(super) fn small_readers(&self, node: &Rc<Node>) -> Vec<Rc<Node>> {
        if node.bytes() < COPIED_FREELY {
            return Vec::new();
        }
        let work = |reader: &Rc<Node>| {
            let pending = reader.expression()?;
            let position =
                pending.inputs.iter().position(|input| input.node().is_some_and(|read| Rc::ptr_eq(read, node)))?;
            if !pending.op.updates_first_input() {
                return Some(reader.bytes());
            }
            // A write into another array takes only as long as its values.
            let size = |input: &Input| if let Input::View(_, view) = input { view.size() } else { 0 };
            (position > 0).then(|| pending.inputs[1..].iter().map(size).sum::<usize>() * reader.dtype.size())
        };
        let (bytes, readers): (Vec<usize>, Vec<Rc<Node>>) =
            self.backlog.live().into_iter().filter_map(|reader| Some((work(&reader)?, reader))).unzip();
        if bytes.into_iter().fold(0, usize::saturating_add) <= node.bytes() / 2 { readers } else { Vec::new() }
    }

    #[inline]
    pub(super) fn allocated(&self) -> u64 {
        self.shared.stats.borrow().bytes_allocated
    }
}

/// The size of the largest buffer that computing `node` reads.
pub(super) fn pinned_bytes(node: &Rc<Node>) -> usize {
    Snapshot::take(std::slice::from_ref(node), Vec::new()).largest_buffer()
}
