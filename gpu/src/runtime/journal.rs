//! Takes back what a program did after a check that turns out to have failed.
//!
//! The program runs on while a check waits. Whatever it replaces meanwhile goes into a journal, once for each check,
//! until the check has passed. A write to part of an array cannot keep the old value without a copy, so it is made
//! conditional on the checks instead.
//!
//! Invariant: with no check waiting, the journal is empty. What only the journal holds is never stored for its sake.

use std::any::Any;
use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::rc::{Rc, Weak};

use smallvec::{SmallVec, smallvec};

use super::Runtime;
use crate::array::{Array, DType, Layout, OperandType, WeakArray};
use crate::element::Func;
use crate::error::Result;
use crate::graph::{Expression, Input, Node, Op};

/// The checks are settled once the journal has this many entries.
const MOST_ENTRIES: usize = 4096;

/// Or once its arrays would fill one part in this many of the device's memory.
const MEMORY_PARTS: u64 = 16;

#[derive(Default)]
pub(super) struct Journal {
    /// The moment of the latest check that is waiting, or 0 if none is.
    latest_check: Cell<u64>,
    /// Oldest first.
    entries: RefCell<VecDeque<Entry>>,
    bytes: Cell<u64>,
    is_heavy: Cell<bool>,
    /// An `int64` that is not zero if a waiting check fails, and the moment of the latest check that it covers.
    failure: RefCell<Option<(Rc<Node>, u64)>>,
    /// The caller's own records that a failure has made due, latest first.
    due: RefCell<Vec<Box<dyn Any>>>,
}

struct Entry {
    /// The latest check before the change, which stands only if that one and all earlier ones pass.
    check: u64,
    change: Change,
    bytes: u64,
    _marks: SmallVec<[KeptMark; 1]>,
}

enum Change {
    /// An array was written whole, and had this value before.
    Array(WeakArray, Rc<Node>),
    Callers(Box<dyn Any>),
}

/// While it lasts, one of a node's references counts as the journal's.
struct KeptMark(Weak<Node>);

impl KeptMark {
    fn new(node: &Rc<Node>) -> KeptMark {
        node.kept.update(|count| count + 1);
        KeptMark(Rc::downgrade(node))
    }
}

impl Drop for KeptMark {
    fn drop(&mut self) {
        self.0.upgrade().inspect(|node| node.kept.update(|count| count - 1));
    }
}

impl Runtime {
    /// A number that differs for each check, while one is waiting. A place that the caller changes needs one
    /// [record](Runtime::record_change) for each such number.
    #[inline]
    pub fn waiting_check(&self) -> Option<u64> {
        Some(self.journal.latest_check.get()).filter(|&check| check != 0)
    }

    /// Keeps the caller's record of a change until the waiting checks have passed. `arrays` lists the arrays that only
    /// the record holds.
    pub fn record_change<T: Any>(&self, record: T, arrays: impl FnOnce(&T, &mut dyn FnMut(&Array))) {
        let (mut marks, mut bytes) = (SmallVec::new(), 0_u64);
        arrays(&record, &mut |array| {
            bytes = bytes.saturating_add(array.buffer_bytes() as u64);
            marks.extend(array.is_only_view().then(|| KeptMark::new(&array.cell().node.borrow())));
        });
        self.add_entry(Change::Callers(Box::new(record)), bytes, marks);
    }

    /// After a check has failed, the records of the changes that came after it, latest first. Writes to arrays have
    /// been taken back already.
    pub fn take_changes_to_undo(&self) -> Vec<Box<dyn Any>> {
        self.journal.due.take()
    }

    /// Whether a waiting check is younger than the last value of this array that is certain to be restored.
    #[inline]
    pub(crate) fn is_at_risk(&self, array: &Array) -> bool {
        self.waiting_check().is_some_and(|check| array.cell().safe_since.get() < check)
    }

    /// Comes before a write to the whole of `target`'s buffer.
    pub(super) fn record_array(&self, target: &Array) {
        if self.is_at_risk(target) {
            let node = target.node();
            let (bytes, marks) = (node.bytes() as u64, smallvec![KeptMark::new(&node)]);
            target.cell().safe_since.set(self.moment());
            self.add_entry(Change::Array(target.downgrade(), node), bytes, marks);
        }
    }

    /// Comes before a write to part of `target`, which must change nothing if the `int64` that this gives is not zero.
    pub(crate) fn failure_before_write(&self, target: &Array) -> Result<Option<Array>> {
        if !self.is_at_risk(target) {
            return Ok(None);
        }
        // Checks on several devices cannot be combined, and a derivative would follow the old value too.
        if self.has_placed.get() || self.tracer.is_on() {
            return self.settle().map(|()| None);
        }
        let covered = self.journal.failure.borrow().as_ref().map_or(0, |(_, check)| *check);
        let faults: Vec<Rc<Node>> = {
            let unsettled = self.unsettled.borrow();
            let faults = unsettled.iter().filter_map(|guard| guard.fault());
            faults.filter(|fault| check_moment(fault) > covered).collect()
        };
        let either = Op::Apply(Func::BitwiseOr.resolve(&[OperandType::Strong(DType::Int64); 2])?);
        let mut failure = self.journal.failure.take().map(|(node, _)| node);
        for fault in faults {
            let Some(earlier) = failure.replace(fault.clone()) else { continue };
            let expression = Expression { op: either.clone(), inputs: smallvec![earlier.whole(), fault.whole()] };
            failure = Some(self.guarded_node(DType::Int64, fault.layout.clone(), None, expression)?);
        }
        self.journal.failure.replace(failure.clone().zip(self.waiting_check()));
        Ok(failure.map(Array::new))
    }

    /// `value` for `target`'s elements, or what they hold already if `failure` is not zero.
    pub(super) fn unless_failed(&self, failure: &Array, target: &Array, value: Input) -> Result<Input> {
        let (dtype, shape) = (target.dtype(), target.shape());
        let signature = Func::Where.resolve(&[DType::Bool, dtype, dtype].map(OperandType::Strong))?;
        let old = Input::View(self.node_of(target)?, target.layout().clone());
        let inputs = smallvec![self.input(&failure.into(), DType::Bool, shape)?, old, value];
        let expression = Expression { op: Op::Apply(signature), inputs };
        Ok(self.guarded_node(dtype, Rc::new(Layout::dense(shape)), None, expression)?.whole())
    }

    /// Settles the checks if the journal has grown too large.
    #[inline]
    pub(super) fn bound_journal(&self) -> Result<()> {
        if self.journal.is_heavy.get() { self.settle() } else { Ok(()) }
    }

    fn add_entry(&self, change: Change, bytes: u64, marks: SmallVec<[KeptMark; 1]>) {
        let (journal, Some(check)) = (&self.journal, self.waiting_check()) else { return };
        journal.entries.borrow_mut().push_back(Entry { check, change, bytes, _marks: marks });
        journal.bytes.update(|total| total.saturating_add(bytes));
        let is_large =
            |device: Rc<crate::device::Device>| journal.bytes.get() > device.target().memory_bytes / MEMORY_PARTS;
        journal
            .is_heavy
            .set(journal.entries.borrow().len() >= MOST_ENTRIES || (bytes > 0 && self.device().is_ok_and(is_large)));
    }
}

impl Journal {
    pub fn add_check(&self, fault: &Node) {
        self.latest_check.set(check_moment(fault));
    }

    /// An `int64` that is zero only if all of these faults are, if a write has asked for one.
    pub fn failure_of(&self, faults: &[Rc<Node>]) -> Option<Rc<Node>> {
        let (failure, _) = self.failure.borrow().clone()?;
        let (mut open, mut covered) = (vec![failure.clone()], Vec::new());
        while let Some(node) = open.pop() {
            covered.push(node.age);
            open.extend(node.expression().iter().flat_map(|either| &either.inputs).filter_map(Input::node).cloned());
        }
        faults.iter().all(|fault| covered.contains(&fault.age)).then_some(failure)
    }

    /// Forgets the changes that came before `waiting`, the oldest check with no verdict; or all, if there is none.
    pub fn commit(&self, waiting: Option<&Node>) {
        let moment = waiting.map_or(u64::MAX, check_moment);
        let standing: Vec<Entry> = {
            let entries = &mut *self.entries.borrow_mut();
            entries.drain(..entries.partition_point(|entry| entry.check < moment)).collect()
        };
        standing.iter().for_each(|entry| self.bytes.update(|total| total.saturating_sub(entry.bytes)));
        if waiting.is_none() {
            self.latest_check.set(0);
            self.bytes.set(0);
            self.is_heavy.set(false);
            self.failure.take();
        }
    }

    /// Takes back the changes that came after the check with this fault, and forgets the others.
    pub fn roll_back(&self, fault: &Node) {
        self.commit(Some(fault));
        for entry in self.entries.take().into_iter().rev() {
            match entry.change {
                Change::Array(array, node) => array.restore(node),
                Change::Callers(record) => self.due.borrow_mut().push(record),
            }
        }
        self.commit(None);
    }
}

/// The moment just after a check's fault was made, which is never 0.
fn check_moment(fault: &Node) -> u64 {
    fault.age + 1
}
