//! Errors that depend on data. A check is a reduction, which fuses beside the work that it guards.
//!
//! Invariant: every check runs, and its error is raised, by the next [`Runtime::settle`], even if its value was dropped.

use std::rc::Rc;

use super::Runtime;
use crate::array::{Array, DType, Number, Scalar, Shape};
use crate::element::Reduction;
use crate::error::{Error, Result};
use crate::graph::{Expression, Guard, Node, Op};

impl Runtime {
    /// A copy of `value` that fails if any of `faults` is not zero. `describe` is given the first such, as an `int64`.
    pub fn checked(&self, value: &Array, faults: &Array, describe: impl Fn(i64) -> Error + 'static) -> Result<Array> {
        let check = self.add_check(faults, Box::new(describe))?;
        let input = self.input(&value.into(), value.dtype(), value.shape())?;
        let guard = self.join_guards(input.node().and_then(|node| node.guard.clone()), &check);
        let expression = Expression { op: Op::Cast, inputs: smallvec::smallvec![input] };
        self.guarded_node(value.dtype(), super::build::dense_like(value), guard, expression).map(Array::new)
    }

    /// The same check with no value attached: it fails once, and leaves every array readable.
    pub fn check(&self, faults: &Array, describe: impl Fn(i64) -> Error + 'static) -> Result<()> {
        self.add_check(faults, Box::new(describe)).map(drop)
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
        let listed = self.unsettled.take();
        self.unsettled.replace(Guard::outstanding(listed.into()).into());
        let settled = self.store_nodes(&[]).and_then(|()| self.read_verdicts());
        // Checks that were interrupted, or cannot run, must not hold up every later statement. Reading a value that
        // depends on one takes it up again.
        if settled.is_err() {
            self.unsettled.take();
        }
        settled?.map_or(Ok(()), Err)
    }

    fn read_verdicts(&self) -> Result<Option<Error>> {
        let mut first = None;
        loop {
            let Some(guard) = self.unsettled.borrow().front().cloned() else { return Ok(first) };
            let error = guard.settle(|fault| match super::host::read_element(fault, 0).map(Scalar::number)? {
                Number::Int(value) => Ok(value as i64),
                other => unreachable!("a fault is an integer, not {other:?}"),
            })?;
            first = first.or(error);
            self.unsettled.borrow_mut().pop_front();
        }
    }

    fn add_check(&self, faults: &Array, describe: Box<dyn Fn(i64) -> Error>) -> Result<Rc<Guard>> {
        let first =
            self.reduce(Reduction::FirstNonzero, faults, &(0..faults.rank()).collect::<Shape>(), DType::Int64)?;
        let guard = Guard::open(self.node_of(&first)?, describe);
        self.enlist(&guard);
        Ok(guard)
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
