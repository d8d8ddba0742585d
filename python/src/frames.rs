//! Learns from Python's frames what frit's own evaluator tells the runtime: where a loop's iteration ends, which is where
//! a batch should, and which numbers are written in the source.
//! Invariant: what is learnt here changes only speed.

use pyo3::intern;
use pyo3::prelude::*;

use crate::border::{Crossing, Fallible};

impl Crossing<'_, '_> {
    /// Comes before an operation that Python asks for.
    #[inline]
    pub fn note_operation(&mut self) -> Fallible<()> {
        if self.interp.python.is_caller && self.interp.runtime().awaits_back_edge() {
            return self.look_for_back_edge();
        }
        self.border.last_place.borrow_mut().clear();
        Ok(())
    }

    /// A loop has gone round if the outermost frame that has moved since the last operation has moved back.
    fn look_for_back_edge(&mut self) -> Fallible<()> {
        let place = present_place(self.py)?;
        let before = self.border.last_place.take();
        let has_gone_round = match before.iter().rev().zip(place.iter().rev()).find(|(before, now)| before != now) {
            Some(([code_before, before], [code, now])) => code_before == code && now < before,
            None => before.len() == place.len(),
        };
        if has_gone_round {
            return Ok(self.interp.runtime().back_edge()?);
        }
        self.border.last_place.replace(place);
        Ok(())
    }
}

fn innermost(py: Python<'_>) -> Option<Bound<'_, PyAny>> {
    // SAFETY: the thread is attached, and the result is a borrowed frame or null.
    unsafe { Bound::from_borrowed_ptr_or_opt(py, pyo3::ffi::PyEval_GetFrame().cast()) }
}

/// Whether the object is one of the running code's constants. A counter may pass for one now and then, since Python has
/// one object for each small integer, and that costs one more kernel.
pub fn is_constant(object: &Bound<'_, PyAny>) -> PyResult<bool> {
    let (py, Some(frame)) = (object.py(), innermost(object.py())) else { return Ok(false) };
    let constants = frame.getattr(intern!(py, "f_code"))?.getattr(intern!(py, "co_consts"))?;
    Ok(constants.cast::<pyo3::types::PyTuple>()?.iter_borrowed().any(|constant| constant.is(object)))
}

/// The code and the position of each frame, innermost first.
fn present_place(py: Python<'_>) -> PyResult<Vec<[usize; 2]>> {
    let (mut frame, mut place) = (innermost(py), Vec::new());
    while let Some(own) = frame.filter(|frame| !frame.is_none()) {
        let position: isize = own.getattr(intern!(py, "f_lasti"))?.extract()?;
        place.push([own.getattr(intern!(py, "f_code"))?.as_ptr().addr(), position.max(0) as usize]);
        frame = Some(own.getattr(intern!(py, "f_back"))?);
    }
    Ok(place)
}
