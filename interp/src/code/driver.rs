//! How compiled code takes a loop over from the evaluator, and gives it back.
//! Invariant: between two iterations, all of a loop's state is in the frame's registers.

use std::rc::Rc;

use super::{Code, LoopId, Pc};
use crate::{Interpreter, Result, Span, Value};

/// Decides how each loop runs. Without one, every loop is interpreted.
pub trait LoopDriver {
    /// The running frame is at the head of a loop: with `is_entry` at the start of a run, and otherwise after an
    /// iteration that has made `Heat::due`. The driver may run any number of iterations, whole or in part. It leaves the
    /// variables and iterators as the evaluator would have, and says where to go on: `Flow::At(head)` to decline.
    fn offer(&self, interp: &mut Interpreter, code: &Rc<Code>, id: LoopId, is_entry: bool) -> Result<Flow>;

    /// Starts to note the program's plain loops as they are entered.
    fn watch(&self);

    /// Stops, and says what has become of each, in sentences.
    fn verdicts(&self, interp: &Interpreter) -> Vec<(Span, String)>;
}

/// Where a stretch of code stopped.
pub enum Flow {
    At(Pc),
    Return(Value),
    /// The generator goes on after the `Yield` at this position.
    Yield(Value, Pc),
}
