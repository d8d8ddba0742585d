//! Remembers the graph that a repeated call builds, so that a later one with other arrays runs no code.
//!
//! A call is known by the outline of all that it can reach: its function, its arguments, and the globals that its code
//! names. If it has no effects, leaves all that as it was, and sees no element of an array, it builds the same graph for
//! any arrays of the same shapes.
//!
//! Invariant: a call that is recalled gives what running it would have, and running it would have done nothing else.

use std::rc::Rc;

use frit_gpu::{Array, TINY, Template};

use super::effects::Reach;
use super::outline::{Outline, Piece, build};
use crate::code::Place;
use crate::{Interpreter, Result, Value};

/// How many different calls are remembered: a few models, each with a last batch of another size.
const REMEMBERED: usize = 8;
/// A call is recorded when it has been made this often, and after each failure when it has been made twice as often.
const FIRST_RECORDING: u64 = 3;

/// The latest first.
#[derive(Default)]
struct Calls(Vec<Remembered>);

struct Remembered {
    given: Vec<Piece>,
    /// How often it has been run, and at which count it is next recorded.
    runs: u64,
    due: u64,
    recorded: Option<Rc<Recorded>>,
}

struct Recorded {
    globals: Vec<Place>,
    /// The outline of what was given, and then of the globals.
    reached: Vec<Piece>,
    template: Template,
    result: Vec<Piece>,
}

impl Interpreter {
    /// The result of `work`, which does nothing but compute with the `given` values and call them.
    pub fn recalling(&mut self, given: &Value, work: impl FnOnce(&mut Self) -> Result<Value>) -> Result<Value> {
        let mut outline = Outline::default();
        if !self.runtime().can_use_templates() || outline.add(Some(given)).is_none() {
            drop(outline);
            return work(self);
        }
        if let Some(recorded) = self.remembered(&outline.pieces).recorded.clone()
            && let Some(result) = self.recall(&recorded, outline)?
        {
            return Ok(result);
        }
        let call = &mut self.state::<Calls>().0[0];
        call.runs += 1;
        if call.runs < call.due {
            return work(self);
        }
        call.due *= 2;
        self.record_call(given, work)
    }

    /// What is known of the call, which becomes the latest.
    fn remembered(&mut self, given: &[Piece]) -> &mut Remembered {
        let calls = &mut self.state::<Calls>().0;
        let position = calls.iter().position(|call| call.given == given).unwrap_or_else(|| {
            calls.truncate(REMEMBERED - 1);
            calls.push(Remembered { given: given.to_vec(), runs: 0, due: FIRST_RECORDING, recorded: None });
            calls.len() - 1
        });
        calls[..=position].rotate_right(1);
        &mut calls[0]
    }

    fn recall(&mut self, recorded: &Recorded, given: Outline) -> Result<Option<Value>> {
        let reached = self.with_globals(given, &recorded.globals).filter(|now| now.pieces == recorded.reached);
        let arrays = reached.map(|reached| self.runtime().instantiate(&recorded.template, &reached.arrays));
        let result = |arrays: Vec<Array>| build(self, &mut recorded.result.iter(), &mut arrays.into_iter());
        arrays.transpose()?.flatten().map(result).transpose()
    }

    fn with_globals(&mut self, mut outline: Outline, globals: &[Place]) -> Option<Outline> {
        globals.iter().try_for_each(|&place| outline.add(self.read(place).as_ref())).map(|()| outline)
    }

    #[cold]
    fn record_call(&mut self, given: &Value, work: impl FnOnce(&mut Self) -> Result<Value>) -> Result<Value> {
        let outline_of_given = || {
            let mut outline = Outline::default();
            outline.add(Some(given)).map(|()| outline)
        };
        let surveyed = Reach::of_call(self, given).and_then(|reach| {
            let before = self.with_globals(outline_of_given()?, reach.places())?;
            // Tiny work is done as it is asked for, and has no graph to remember.
            let is_worthwhile = before.arrays.iter().any(|array| array.size() > TINY);
            (is_worthwhile && reach.is_library_pure(self)).then(|| (reach.places().to_vec(), before))
        });
        let Some((globals, before)) = surveyed else { return work(self) };
        let runtime = self.runtime().clone();
        let recording = runtime.record(&before.arrays);
        let (calls, result) = (self.python.calls, work(self)?);
        let after = outline_of_given()
            .filter(|_| self.python.calls == calls)
            .and_then(|outline| self.with_globals(outline, &globals));
        let made = after.filter(|after| before.is_unchanged_in(after)).and_then(|_| before.of_result(&result));
        let Some((template, made)) = made.and_then(|made| Some((recording.finish(&made.arrays)?, made))) else {
            return Ok(result);
        };
        let recorded = Rc::new(Recorded { globals, reached: before.pieces, template, result: made.pieces });
        let Some(outline) = outline_of_given() else { return Ok(result) };
        self.remembered(&outline.pieces).recorded = Some(recorded.clone());
        // The graph of this run reads copies of the arrays, and would need kernels of its own.
        Ok(self.recall(&recorded, outline)?.unwrap_or(result))
    }
}
