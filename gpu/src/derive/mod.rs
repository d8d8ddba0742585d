//! Derivatives, as a transformation of the lazy graph.
//!
//! While a function runs, a [`tape`] records each node that depends on its arguments. Walking the tape backwards builds
//! the derivative from ordinary operations, so it is lazy, it fuses, and an outer tape can record it in turn. Forward
//! mode needs no rules of its own: the backward walk is linear in its seed, and is itself walked backwards.
//!
//! The cotangent of a complex `z` is the `c` for which a change `dz` changes the result by `real(c * dz)`.
//!
//! Invariant: a traced value reaches a float only through a node on the tape. Every other way out is an error.

mod backward;
mod elements;
mod entry;
mod factors;
mod kinks;
mod linear;
mod operations;
mod routines;
mod survey;
mod tape;
mod term;
mod text;
mod used;
mod views;

pub(crate) use entry::Rule;
pub use linear::{Map, Transpose};
pub(crate) use tape::Tracer;

use crate::array::{Array, Kind, shape_text};
use crate::error::{Error, ErrorKind, Result, bail};
use crate::runtime::Runtime;
use backward::Walk;
use linear::Maps;
use tape::Tape;

/// The ways in which a float's bits leave a tape, as errors name them.
pub(crate) const VIEW: &str = "view() as another dtype, frexp(), or a write to .real or .imag";

/// A run of a function, ready to be differentiated.
pub struct Trace<'r> {
    runtime: &'r Runtime,
    tape: Tape,
    maps: Box<Maps<'r>>,
}

impl Runtime {
    /// Calls `function` with copies of `arguments`, and records what it does with them.
    pub fn trace<T, E: From<Error>>(
        &self,
        arguments: &[Array],
        function: impl FnOnce(Vec<Array>) -> std::result::Result<T, E>,
    ) -> std::result::Result<(T, Trace<'_>), E> {
        if let Some(dtype) = arguments.iter().map(Array::dtype).find(|dtype| !dtype.is_float()) {
            let remedy = if dtype.is_complex() { "pass its two parts" } else { "write 2.0 for 2, or use astype" };
            let problem = format!("a derivative is taken with respect to real floats, not {dtype}: {remedy}");
            return Err(Error::new(ErrorKind::Type, problem).into());
        }
        let copies = self.distinct_copies(arguments)?;
        let (result, tape) = self.tracer.record(&copies.clone(), || function(copies));
        Ok((result?, Trace::new(self, tape)))
    }

    /// Whether a derivative is being taken.
    pub fn is_tracing(&self) -> bool {
        self.tracer.is_on()
    }

    /// How many derivatives are being taken, one within another.
    pub fn derivative_order(&self) -> usize {
        self.tracer.depth()
    }

    /// Whether a derivative that is being taken depends on this array.
    #[inline]
    pub fn is_traced(&self, array: &Array) -> bool {
        self.tracer.is_on() && self.tracer.has(&array.cell().node.borrow())
    }

    /// Does `work` as if no derivative were being taken: whatever it makes or reads is a constant.
    pub fn untraced<T>(&self, work: impl FnOnce() -> T) -> T {
        self.tracer.paused(work)
    }

    /// A copy that derivatives take for a constant.
    pub fn stop_gradient(&self, array: &Array) -> Result<Array> {
        if self.is_traced(array) { self.untraced(|| self.distinct_copy(array)) } else { self.copy(array) }
    }

    /// Fails if `operation`, which has no derivative, is given a traced array.
    #[inline]
    pub fn refuse_traced(&self, array: &Array, operation: &str) -> Result<()> {
        if self.is_traced(array) { Err(no_derivative(operation)) } else { Ok(()) }
    }

    /// Fails if the host is about to read a traced array. Only the caller knows what the read is for.
    #[inline]
    pub(crate) fn refuse_traced_read(&self, array: &Array) -> Result<()> {
        self.refuse_traced(array, "a value that is needed here as a plain number on the host")
            .map_err(|error| Error { kind: ErrorKind::TracedRead, ..error })
    }
}

impl<'r> Trace<'r> {
    fn new(runtime: &'r Runtime, tape: Tape) -> Trace<'r> {
        Trace { runtime, tape, maps: Box::new(|_, _| Err(no_derivative("a linear map that nothing applies"))) }
    }

    /// Has `maps` apply those that [`Runtime::linear_map`] recorded.
    pub fn applying(self, maps: impl FnMut(&Map, Array) -> Result<Array> + 'r) -> Trace<'r> {
        Trace { maps: Box::new(maps), ..self }
    }

    /// For each argument, the gradient of the sum of `outputs` weighted by `weights`.
    pub fn pull_back(mut self, outputs: &[Array], weights: &[Array]) -> Result<Vec<Array>> {
        check_shapes(outputs, weights, "weight")?;
        kinks::pull_back(self.runtime, &mut *self.maps, self.tape, outputs, weights)
    }

    /// How fast each of `outputs` changes as the arguments move along `tangents`.
    pub fn push_forward(self, outputs: &[Array], tangents: &[Array]) -> Result<Vec<Array>> {
        let Trace { runtime, tape, mut maps } = self;
        check_shapes(&tape.arguments(), tangents, "tangent")?;
        // The first walk is linear in these, and its own work runs only where a rule asks whether a cotangent is zero.
        let seed = |output: &Array| {
            let dtype = if output.dtype().kind() < Kind::Float { crate::DType::Float64 } else { output.dtype() };
            runtime.ones(output.shape(), dtype)
        };
        let seeds = runtime.distinct_copies(&outputs.iter().map(seed).collect::<Result<Vec<_>>>()?)?;
        let (gradients, tape) =
            runtime.tracer.record(&seeds, || kinks::pull_back(runtime, &mut *maps, tape, outputs, &seeds));
        let walk = Walk { skips_zero_seeds: true, is_of_a_walk: true, ..Walk::new(runtime) };
        Ok(walk.run(&mut *maps, tape, &gradients?, tangents)?.gradients)
    }
}

fn check_shapes(arrays: &[Array], partners: &[Array], partner: &str) -> Result<()> {
    if arrays.len() != partners.len() {
        bail!(Value, "{} arrays need a {partner} each, not {} in all", arrays.len(), partners.len());
    }
    if let Some((array, other)) = arrays.iter().zip(partners).find(|(array, other)| array.shape() != other.shape()) {
        let (wanted, found) = (shape_text(array.shape()), shape_text(other.shape()));
        bail!(Value, "an array of shape {wanted} cannot have a {partner} of shape {found}");
    }
    Ok(())
}

#[cold]
fn no_derivative(operation: &str) -> Error {
    let advice = "To treat a value as a constant, write stop_gradient(x)";
    Error::new(ErrorKind::Value, format!("cannot differentiate {operation}. {advice}"))
}
