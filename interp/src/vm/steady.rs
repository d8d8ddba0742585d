//! Notices a `for` loop whose iterations all do the same work on small arrays, and lets the runtime replay that work.
//!
//! If a body has no effects, does not read its counter, and leaves every value but the arrays as it found them, then the
//! next iteration builds the same graph.
//!
//! Invariant: the last iteration is interpreted, also after Ctrl-C, so the counter and the temporaries end as they would
//! have.

use std::ops::ControlFlow;
use std::rc::Rc;

use frit_gpu::Array;

use super::effects::Reach;
use crate::code::{Code, Flow, Instr, Loop, LoopId, LoopKind, Place};
use crate::{Interpreter, Iter, Result, Value};

/// The first iteration shows whether the loop works on arrays. These next ones let values such as `previous = x` settle.
const SETTLING_ITERATIONS: u64 = 4;

/// A shorter loop gains less than its kernels take to compile.
const FEWEST_ITERATIONS: u64 = 66;

impl Interpreter {
    /// For a `LoopDriver`, at the entry of a loop. If the loop is long enough, interprets its first iterations, and
    /// replays all but the last of the rest if they would be the same.
    pub fn replay(&mut self, code: &Rc<Code>, id: LoopId) -> Result<Flow> {
        let each = &code.loops[id as usize];
        let at_head = Ok(Flow::At(each.head));
        let (LoopKind::For, &Instr::Next { dst: counter, .. }) = (each.kind, &code.instrs[each.head as usize]) else {
            return at_head;
        };
        if matches!(counter, Place::Temp(_)) || self.numbers_left(each) < FEWEST_ITERATIONS {
            return at_head;
        }
        let start = self.runtime().moment();
        if let ControlFlow::Break(flow) = self.interpret(code, each, 1)? {
            return Ok(flow);
        }
        let since = self.runtime().moment();
        let reach = if since > start { Reach::of(self, code, each.body..each.back_edge) } else { None };
        let Some(reach) = reach.filter(|reach| !reach.has(self, counter)) else { return at_head };
        match self.interpret(code, each, SETTLING_ITERATIONS)? {
            ControlFlow::Break(flow) => Ok(flow),
            ControlFlow::Continue(()) => self.watch(code, each, &reach, since),
        }
    }

    /// How many items a loop over a range has left.
    fn numbers_left(&self, each: &Loop) -> u64 {
        match self.loop_iterator(each).and_then(|live| live.state()).as_deref() {
            Some(&Iter::Range { position, length, .. }) => length - position,
            _ => 0,
        }
    }

    /// Runs whole iterations, unless one leaves the loop.
    fn interpret(&mut self, code: &Rc<Code>, each: &Loop, count: u64) -> Result<ControlFlow<Flow>> {
        for _ in 0..count {
            match self.run_until(code, each.head, each.back_edge)? {
                Flow::At(pc) if pc == each.back_edge => _ = self.end_iteration(each)?,
                left => return Ok(ControlFlow::Break(left)),
            }
        }
        Ok(ControlFlow::Continue(()))
    }

    /// Runs an iteration, and replays it if the next would be the same. `since` is the runtime's moment at the survey.
    #[cold]
    fn watch(&mut self, code: &Rc<Code>, each: &Loop, reach: &Reach, since: u64) -> Result<Flow> {
        let watched = reach
            .values(self)
            .and_then(|before| Some((self.runtime().watch_iteration(arrays_in(&before), since)?, before)));
        let watched = watched.filter(|_| reach.is_library_pure(self));
        let (calls, flow) = (self.python.calls, self.run_until(code, each.head, each.back_edge)?);
        let watched = watched.filter(|_| self.python.calls == calls);
        let Some((iteration, before)) = watched.filter(|_| matches!(flow, Flow::At(pc) if pc == each.back_edge)) else {
            return Ok(flow);
        };
        let after = reach.values(self).filter(|after| after.len() == before.len());
        let Some(after) = after.filter(|after| before.iter().zip(after).all(|(old, new)| is_alike(old, new))) else {
            return Ok(flow);
        };
        self.blame(each.span);
        let times = self.numbers_left(each).saturating_sub(1);
        let (repeated, outcome) = self.runtime().repeat_iteration(&iteration, &arrays_in(&after), times);
        drop((iteration, before, after));
        if let Some(mut numbers) = self.loop_iterator(each).and_then(|live| live.state()) {
            numbers.advance(repeated);
        }
        if outcome.is_err() {
            self.run_until(code, each.head, each.back_edge)?;
        }
        Ok(outcome.map(|()| flow)?)
    }
}

fn arrays_in(values: &[Option<Value>]) -> Vec<Array> {
    let array = |value: &Value| if let Value::Array(a) | Value::LazyScalar(a) = value { Some(a.clone()) } else { None };
    values.iter().flatten().filter_map(array).collect()
}

/// The runtime compares the arrays.
fn is_alike(old: &Option<Value>, new: &Option<Value>) -> bool {
    match (old, new) {
        (Some(Value::Array(_)), Some(Value::Array(_))) | (Some(Value::LazyScalar(_)), Some(Value::LazyScalar(_))) => {
            true
        }
        (Some(old), Some(new)) => old.is(new),
        _ => old.is_none() && new.is_none(),
    }
}
