//! Errors that depend on data. A check is a reduction, which fuses beside the work that it guards.
//!
//! Invariant: the first check to fail raises its error by the next [`Runtime::settle`], even if its value was dropped.
//! What the program did after that check is then taken back: see `journal.rs`.

use std::ops::RangeInclusive;
use std::rc::Rc;

use super::Runtime;
use crate::array::{Array, DType, Number, Scalar, Shape};
use crate::element::Reduction;
use crate::error::{Error, Result};
use crate::graph::{Describe, Expression, Guard, Input, Node, Op};

/// So many checks are read from a card as one. Fewer take no longer than the launch for that, and more need many kernels.
const READ_TOGETHER: RangeInclusive<usize> = 3..=8;

impl Runtime {
    /// A copy of `value` that fails if any of `faults` is not zero. `describe` is given the first such, as an `int64`.
    pub fn checked(&self, value: &Array, faults: &Array, describe: impl Fn(i64) -> Error + 'static) -> Result<Array> {
        if self.check_on_host(faults, &describe)? {
            return self.cast(value, value.dtype());
        }
        let check = self.add_check(faults, Rc::new(describe))?;
        let input = self.input(&value.into(), value.dtype(), value.shape())?;
        let guard = self.join_guards(input.node().and_then(|node| node.guard.clone()), &check);
        let expression = Expression { op: Op::Cast, inputs: smallvec::smallvec![input] };
        self.guarded_node(value.dtype(), super::build::dense_like(value), guard, expression).map(Array::new)
    }

    /// The same check with no value attached: it fails once, and leaves every array readable.
    pub fn check(&self, faults: &Array, describe: impl Fn(i64) -> Error + 'static) -> Result<()> {
        if self.check_on_host(faults, &describe)? {
            Ok(())
        } else {
            self.add_check(faults, Rc::new(describe)).map(drop)
        }
    }

    /// Makes the check at once if the host has the faults, and says whether it did.
    fn check_on_host(&self, faults: &Array, describe: impl Fn(i64) -> Error) -> Result<bool> {
        match self.known_fault(faults)? {
            Some(fault) if fault != 0 => self.settle().and_then(|()| Err(describe(fault).at(self.origin()))),
            known => Ok(known.is_some()),
        }
    }

    /// Runs the checks that are outstanding, and returns the first error among them. Free when there are none.
    #[inline]
    pub fn settle(&self) -> Result<()> {
        if self.unsettled.borrow().is_empty() { Ok(()) } else { self.settle_outstanding() }
    }

    /// Settles every check, and fails if one that `node` depends on has failed, now or earlier.
    pub(super) fn verify(&self, node: &Node) -> Result<()> {
        node.guard.iter().filter(|guard| !guard.has_passed()).for_each(|guard| self.enlist(guard));
        self.settle()?;
        node.guard.as_ref().map_or(Ok(()), |guard| guard.result())
    }

    fn settle_outstanding(&self) -> Result<()> {
        self.list_outstanding();
        let settled = self.store_nodes(&[]).and_then(|()| self.read_verdicts(self.have_all_passed()?));
        // Checks that were interrupted, or cannot run, must not hold up every later statement, and nor must those that
        // came after a failure. Reading a value that depends on one takes it up again.
        self.unsettled.take();
        self.journal.commit(None);
        settled
    }

    /// Settles the oldest checks as far as they have been computed, which frees what the journal kept for them.
    pub(super) fn settle_computed(&self) -> Result<()> {
        self.list_outstanding();
        self.read_verdicts(false)
    }

    fn list_outstanding(&self) {
        let listed = self.unsettled.take();
        self.unsettled.replace(Guard::outstanding(listed.into()).into());
    }

    /// Whether one read shows that, of several stored checks that a write was conditional on.
    fn have_all_passed(&self) -> Result<bool> {
        let faults: Vec<Rc<Node>> = self.unsettled.borrow().iter().filter_map(|guard| guard.fault()).collect();
        let is_worthwhile = READ_TOGETHER.contains(&faults.len()) && !self.is_on_cpu();
        let Some(failure) = self.journal.failure_of(&faults).filter(|_| is_worthwhile) else { return Ok(false) };
        self.awaited.set(Some(failure.age));
        let stored = self.store_nodes(std::slice::from_ref(&failure));
        self.awaited.set(None);
        stored.and_then(|()| Ok(super::host::read_element(&failure, 0)?.number() == Number::Int(0)))
    }

    fn read_verdicts(&self, have_all_passed: bool) -> Result<()> {
        let read = |fault: &Rc<Node>| match have_all_passed {
            true => Ok(Number::Int(0)),
            false => super::host::read_element(fault, 0).map(Scalar::number),
        };
        loop {
            let guard = self.unsettled.borrow().front().cloned();
            let fault = guard.as_ref().and_then(|guard| guard.fault());
            let Some(guard) = guard.filter(|_| fault.as_ref().is_none_or(|fault| fault.buffer().is_some())) else {
                self.journal.commit(fault.as_deref());
                return Ok(());
            };
            let error = guard.settle(|fault| match read(fault)? {
                Number::Int(value) => Ok(value as i64),
                other => unreachable!("a fault is an integer, not {other:?}"),
            })?;
            if let Some((error, fault)) = error.zip(fault) {
                self.unsettled.take();
                self.journal.roll_back(&fault);
                return Err(error);
            }
            self.unsettled.borrow_mut().pop_front();
        }
    }

    fn add_check(&self, faults: &Array, describe: Describe) -> Result<Rc<Guard>> {
        let first =
            self.reduce(Reduction::FirstNonzero, faults, &(0..faults.rank()).collect::<Shape>(), DType::Int64)?;
        Ok(self.await_fault(&self.node_of(&first)?, describe))
    }

    /// Starts a check that fails unless this `int64` is zero.
    pub(super) fn await_fault(&self, fault: &Rc<Node>, describe: Describe) -> Rc<Guard> {
        self.journal.add_check(fault);
        let guard = Guard::open(fault.clone(), describe);
        self.enlist(&guard);
        guard
    }

    /// The same values, for a write that is conditional on their checks. A failure must leave its target readable.
    pub(crate) fn without_guard(&self, array: &Array) -> Result<Array> {
        let input = self.input(&array.into(), array.dtype(), array.shape())?;
        if self.take_up_guard(&input)?.is_none() {
            return Ok(array.clone());
        }
        let expression = Expression { op: Op::Cast, inputs: smallvec::smallvec![input] };
        self.guarded_node(array.dtype(), super::build::dense_like(array), None, expression).map(Array::new)
    }

    /// Sees to it that the checks which a value depends on are settled, and gives them if they are still waiting.
    pub(super) fn take_up_guard(&self, value: &Input) -> Result<Option<Rc<Guard>>> {
        let doubt = value.node().and_then(|node| node.guard.clone()).filter(|guard| !guard.has_passed());
        if let Some(guard) = &doubt {
            guard.result()?;
            self.enlist(guard);
        }
        Ok(doubt)
    }

    pub(super) fn enlist(&self, guard: &Rc<Guard>) {
        self.unsettled.borrow_mut().push_back(guard.clone());
    }

    pub(super) fn join_guards(&self, joined: Option<Rc<Guard>>, guard: &Rc<Guard>) -> Option<Rc<Guard>> {
        match joined {
            _ if guard.has_passed() => joined,
            Some(other) if !Rc::ptr_eq(&other, guard) && !other.has_passed() => {
                let both = Guard::both(other, guard.clone());
                self.enlist(&both);
                Some(both)
            }
            _ => Some(guard.clone()),
        }
    }
}
