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
mod operations;
mod routines;
mod tape;
mod term;
mod views;

pub(crate) use entry::Rule;
pub(crate) use tape::Tracer;

use crate::array::{Array, Kind, shape_text};
use crate::error::{Error, ErrorKind, Result, bail};
use crate::runtime::Runtime;
use tape::Tape;

/// The ways in which a float's bits leave a tape, as errors name them.
pub(crate) const VIEW: &str = "view() as another dtype, frexp(), or a write to .real or .imag";

/// A run of a function, ready to be differentiated.
pub struct Trace<'r> {
    runtime: &'r Runtime,
    tape: Tape,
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
        Ok((result?, Trace { runtime: self, tape }))
    }

    /// Whether a derivative is being taken.
    pub fn is_tracing(&self) -> bool {
        self.tracer.is_on()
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

impl Trace<'_> {
    /// For each argument, the gradient of the sum of `outputs` weighted by `weights`.
    pub fn pull_back(self, outputs: &[Array], weights: &[Array]) -> Result<Vec<Array>> {
        check_shapes(outputs, weights, "weight")?;
        backward::walk(self.runtime, self.tape, outputs, weights)
    }

    /// How fast each of `outputs` changes as the arguments move along `tangents`.
    pub fn push_forward(self, outputs: &[Array], tangents: &[Array]) -> Result<Vec<Array>> {
        let runtime = self.runtime;
        check_shapes(&self.tape.arguments(), tangents, "tangent")?;
        // Nothing that is kept depends on these values, so the first walk's own work never runs.
        let seed = |output: &Array| {
            let dtype = if output.dtype().kind() < Kind::Float { crate::DType::Float64 } else { output.dtype() };
            runtime.zeros(output.shape(), dtype)
        };
        let seeds = runtime.distinct_copies(&outputs.iter().map(seed).collect::<Result<Vec<_>>>()?)?;
        let (gradients, tape) = runtime.tracer.record(&seeds, || self.pull_back(outputs, &seeds));
        backward::walk(runtime, tape, &gradients?, tangents)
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
