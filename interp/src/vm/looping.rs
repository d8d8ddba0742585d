//! Runs the entries and back edges of loops, and offers each loop to the driver.

use std::rc::Rc;

use super::frame::Register;
use crate::code::{Code, Flow, Loop, LoopId, Reg};
use crate::{Interpreter, Iter, LazyIter, Result, Span, Value, limits};

impl Interpreter {
    /// The live iterator of a loop in the running frame. A `while` has none.
    pub fn loop_iterator(&self, each: &Loop) -> Option<&Rc<LazyIter>> {
        self.iterator_in(each.iterator?)
    }

    #[inline(always)]
    fn iterator_in(&self, register: Reg) -> Option<&Rc<LazyIter>> {
        if let Register::Own(Value::Iterator(iterator)) = self.register(register) { Some(iterator) } else { None }
    }

    #[inline(never)]
    pub(super) fn enter_loop(&mut self, code: &Rc<Code>, id: LoopId) -> Result<Flow> {
        let each = &code.loops[id as usize];
        each.heat.counted.set(self.iterations);
        // A list that would be too long is refused before it is built.
        if let Some(Register::Own(Value::List(list))) = each.fills.map(|list| self.register(list))
            && let Some(&Iter::Range { position, length, .. }) =
                self.loop_iterator(each).and_then(|live| live.state()).as_deref()
        {
            limits::reserve_items(&mut list.borrow_mut(), (length - position) as usize)?;
        }
        self.offer_loop(code, id, true)
    }

    #[inline(never)]
    pub(super) fn offer_loop(&mut self, code: &Rc<Code>, id: LoopId, is_entry: bool) -> Result<Flow> {
        match self.registry.loop_driver.clone() {
            Some(driver) => driver.offer(self, code, id, is_entry),
            None => Ok(Flow::At(code.loops[id as usize].head)),
        }
    }

    /// Also says what became of each plain loop that `work` entered.
    pub fn watching_loops<R>(&mut self, work: impl FnOnce(&mut Interpreter) -> R) -> (R, Vec<(Span, String)>) {
        let driver = self.registry.loop_driver.clone();
        driver.iter().for_each(|driver| driver.watch());
        (work(self), driver.map(|driver| driver.verdicts(self)).unwrap_or_default())
    }

    /// Does what a loop's back edge does, and says whether the loop is due to be offered to the driver.
    #[inline(always)]
    pub fn end_iteration(&mut self, each: &Loop) -> Result<bool> {
        self.back_edge()?;
        self.iterations += 1;
        let heat = &each.heat;
        heat.iterations.set(heat.iterations.get() + self.iterations - heat.counted.replace(self.iterations));
        Ok(heat.iterations.get() >= heat.due.get())
    }

    /// Counts work that compiled code did, as so many interpreted iterations, towards the heat of the loops around it.
    pub fn add_iterations(&mut self, count: u64) {
        self.iterations += count;
    }
}
