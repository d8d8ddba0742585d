//! Checks on data, which run later than the operation that asked for them.
//!
//! Invariant: every value carries the checks it depends on, so a value that failed fails each time it is read.

use std::cell::RefCell;
use std::rc::Rc;

use rustc_hash::FxHashSet;

use super::node::Node;
use crate::error::{Error, Result};

pub struct Guard(RefCell<Verdict>);

/// Makes the error for what a check has found at fault.
pub type Describe = Rc<dyn Fn(i64) -> Error>;

enum Verdict {
    /// The node is an `int64` scalar: zero, or what is at fault.
    Open(Rc<Node>, Describe),
    Both(Rc<Guard>, Rc<Guard>),
    Passed,
    Failed(Error),
}

impl Guard {
    pub fn open(fault: Rc<Node>, describe: Describe) -> Rc<Guard> {
        Rc::new(Guard(RefCell::new(Verdict::Open(fault, describe))))
    }

    pub fn both(first: Rc<Guard>, second: Rc<Guard>) -> Rc<Guard> {
        Rc::new(Guard(RefCell::new(Verdict::Both(first, second))))
    }

    pub fn has_passed(&self) -> bool {
        matches!(*self.0.borrow(), Verdict::Passed)
    }

    /// The error, if this is known to have failed.
    pub fn result(&self) -> Result<()> {
        if let Verdict::Failed(error) = &*self.0.borrow() { Err(error.clone()) } else { Ok(()) }
    }

    /// The value that an open check waits for.
    pub fn fault(&self) -> Option<Rc<Node>> {
        if let Verdict::Open(fault, _) = &*self.0.borrow() { Some(fault.clone()) } else { None }
    }

    /// The same, and its error.
    pub fn check(&self) -> Option<(Rc<Node>, Describe)> {
        if let Verdict::Open(fault, describe) = &*self.0.borrow() {
            Some((fault.clone(), describe.clone()))
        } else {
            None
        }
    }

    /// Those of these guards, and of all they depend on, that have no verdict: in order, each after its dependencies.
    pub fn outstanding(guards: Vec<Rc<Guard>>) -> Vec<Rc<Guard>> {
        let (mut order, mut seen) = (Vec::new(), FxHashSet::default());
        let mut stack: Vec<(Rc<Guard>, bool)> = guards.into_iter().rev().map(|guard| (guard, false)).collect();
        while let Some((guard, expanded)) = stack.pop() {
            let dependencies = match &*guard.0.borrow() {
                Verdict::Open(fault, _) => [fault.guard.clone(), None],
                Verdict::Both(first, second) => [Some(first.clone()), Some(second.clone())],
                Verdict::Passed | Verdict::Failed(_) => continue,
            };
            if expanded {
                order.push(guard);
            } else if seen.insert(Rc::as_ptr(&guard)) {
                stack.push((guard, true));
                stack.extend(dependencies.into_iter().flatten().map(|dependency| (dependency, false)));
            }
        }
        order
    }

    /// Reaches the verdict, once every older guard has its own. Returns the error of a check that fails.
    pub fn settle(&self, read: impl FnOnce(&Rc<Node>) -> Result<i64>) -> Result<Option<Error>> {
        let (error, is_check) = match &*self.0.borrow() {
            Verdict::Open(fault, describe) => match fault.guard.as_ref().and_then(|guard| guard.result().err()) {
                Some(error) => (Some(error), true),
                None => {
                    (Some(read(fault)?).filter(|&value| value != 0).map(|value| describe(value).at(fault.origin)), true)
                }
            },
            Verdict::Both(first, second) => (first.result().and(second.result()).err(), false),
            Verdict::Passed | Verdict::Failed(_) => return Ok(None),
        };
        self.0.replace(error.clone().map_or(Verdict::Passed, Verdict::Failed));
        Ok(error.filter(|_| is_check))
    }
}
