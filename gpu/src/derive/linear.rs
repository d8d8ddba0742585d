//! Linear maps that the caller applies, such as an iterative solve, whose steps depend on the vector that it is given.

use std::any::Any;
use std::rc::Rc;
use std::slice;

use super::Trace;
use super::entry::Rule;
use super::tape::Tape;
use crate::array::Array;
use crate::error::{Error, Result};
use crate::runtime::Runtime;

/// Whatever the caller knows a linear map by.
pub type Map = Rc<dyn Any>;

/// Applies one to a vector. No derivative is recorded meanwhile.
pub(super) type Maps<'m> = dyn FnMut(&Map, Array) -> Result<Array> + 'm;

/// One recorded run of a linear function, whose transpose can then be applied again and again.
pub struct Transpose {
    tape: Tape,
    output: Array,
}

impl Runtime {
    /// A copy of `value` that changes with `input` by the first of two maps. The second is its transpose.
    pub fn linear_map(&self, value: &Array, input: &Array, maps: [Map; 2]) -> Result<Array> {
        self.by_rule(Rule::Linear(Rc::new(maps)), &[input], || self.copy(value))
    }

    /// Runs a linear function on an array like this one. All else that it reads counts as constant, as it is now.
    pub fn transpose_of<E: From<Error>>(
        &self,
        like: &Array,
        function: impl FnOnce(Array) -> std::result::Result<Array, E>,
    ) -> std::result::Result<Transpose, E> {
        self.untraced(|| {
            let input = self.ones(like.shape(), like.dtype())?;
            let (output, tape) =
                self.tracer.record(slice::from_ref(&input), || Ok::<_, E>(self.copy(&function(self.copy(&input)?)?)?));
            Ok(Transpose { tape, output: output? })
        })
    }
}

impl Transpose {
    /// The transpose times `vector`. `maps` applies any linear maps within the function.
    pub fn apply(
        &self,
        runtime: &Runtime,
        vector: &Array,
        maps: impl FnMut(&Map, Array) -> Result<Array>,
    ) -> Result<Array> {
        let trace = Trace::new(runtime, self.tape.clone()).applying(maps);
        Ok(trace.pull_back(slice::from_ref(&self.output), slice::from_ref(vector))?.remove(0))
    }
}
