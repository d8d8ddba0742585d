//! Takes all the items of an iterator, for a caller that runs none of the program's code between them.
//!
//! Such a caller cannot tell when a number was yielded. So a generator's compiled loop need not stop at each `yield`: it
//! appends to a list, whose items come before the next one that the interpreter yields.

use std::mem::take;

use crate::{Interpreter, Iter, Result, Value};

impl Interpreter {
    pub fn drain(&mut self, iterable: &Value, each: impl FnMut(&mut Self, Value) -> Result<()>) -> Result<()> {
        self.for_each_item(iterable, true, each)
    }

    /// The same for any caller. Unless it `may_run_ahead`, a generator stops at each item.
    pub fn for_each_item(
        &mut self,
        iterable: &Value,
        may_run_ahead: bool,
        mut each: impl FnMut(&mut Self, Value) -> Result<()>,
    ) -> Result<()> {
        let mut items = self.iterate(iterable)?;
        if !may_run_ahead || !matches!(&items, Iter::Shared(shared) if shared.name == "generator") {
            while let Some(item) = items.next(self)? {
                each(self, item)?;
            }
            return Ok(());
        }
        let early = Value::list(Vec::new());
        let outer = self.early_items.replace((self.call_depth + 1, early.clone()));
        let outcome = self.drain_generator(&mut items, &early, &mut each);
        self.early_items = outer;
        outcome
    }

    fn drain_generator(
        &mut self,
        items: &mut Iter,
        early: &Value,
        each: &mut impl FnMut(&mut Self, Value) -> Result<()>,
    ) -> Result<()> {
        let Value::List(early) = early else { unreachable!("it was made a list") };
        loop {
            let next = items.next(self);
            // What `each` calls is as deep as the generator was.
            let waiting = self.early_items.take();
            let earlier = take(&mut *early.borrow_mut());
            earlier.into_iter().try_for_each(|item| each(self, item))?;
            let Some(item) = next? else { return Ok(()) };
            each(self, item)?;
            self.early_items = waiting;
        }
    }

    /// The list to which the running generator may append the numbers that it yields, if it is being drained.
    pub fn early_items(&self) -> Option<Value> {
        self.early_items.as_ref().filter(|(depth, _)| *depth == self.call_depth).map(|(_, list)| list.clone())
    }
}
