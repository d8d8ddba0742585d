//! What is kept for one loop in the source: a variant for each set of input types that it has met.
//!
//! Invariant: a refusal is kept like a program, so a loop that cannot be compiled is not tried at every run.

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use frit_gpu::device::Device;

use super::compile::{Options, Stop, compile};
use super::dependence::Cleared;
use super::inputs::Bound;
use super::patterns::Input;
use super::program::Program;
use super::root::Root;
use frit_interp::{Interpreter, Result, Span, Value};

/// How many sets of input types one loop stays compiled for.
const MOST_VARIANTS: usize = 12;

/// What is known of one loop in the source.
#[derive(Default)]
pub struct Site {
    /// The latest first.
    variants: RefCell<Vec<Rc<Variant>>>,
    pub(super) compilations: Cell<u32>,
    pub(super) has_given_notice: Cell<bool>,
    /// The iterations that compiled code has saved, less what entering it has cost.
    pub(super) credit: Cell<i64>,
}

/// Why a loop is interpreted, and where in it the cause is.
#[derive(Clone)]
pub(super) struct Refusal(pub String, pub Span);

/// The outcome of compiling a loop for inputs that match these patterns.
pub(super) struct Variant {
    /// Whether for a GPU, with fast maths, and as a parallel loop.
    kind: [bool; 3],
    pub(super) inputs: Vec<Input>,
    pub(super) outcome: std::result::Result<Program, Refusal>,
    pub(super) cleared: Cleared,
}

impl Site {
    /// The variant for the loop's present inputs, which is compiled now if there is none.
    pub(super) fn variant(
        &self,
        interp: &mut Interpreter,
        root: Root<'_>,
        given: &[Value],
        device: &Device,
    ) -> Result<(Rc<Variant>, Bound)> {
        let is_parallel = root.is_parallel();
        let kind = [device.target().is_gpu, device.fast_math(), is_parallel];
        let known = self.variants.borrow().clone();
        for variant in known.into_iter().filter(|variant| variant.kind == kind) {
            if let Some(bound) = Bound::matching(interp, given, &variant.inputs)?
                && variant.outcome.as_ref().ok().is_none_or(|program| program.suits(&bound))
            {
                return Ok((variant, bound));
            }
        }

        // Assumptions that keep failing are not worth making.
        let specialises = self.compilations.replace(self.compilations.get().saturating_add(1)) < 3;
        let options = Options { target: device.target(), fast_math: device.fast_math(), specialises };
        let mut bound = Bound::new(given);
        let (mut inputs, outcome) = compile(interp, root, options, &mut bound, Vec::new());
        let mut outcome = match outcome {
            Ok(program) => Ok(program),
            Err(Stop::Unsupported(reason, span)) => Err(Refusal(reason, span)),
            Err(Stop::Unreachable) => Err(Refusal("it always fails".into(), root.span())),
            Err(Stop::Dependence(error) | Stop::Failed(error)) => return Err(error),
        };
        // `%ptx` shows what a GPU would run, by when the loop's inputs may be gone.
        if let Some(program) = outcome.as_mut().ok().filter(|_| is_parallel && !options.target.is_gpu) {
            let options = Options { target: interp.runtime().shown_target(true)?, ..options };
            let for_gpu;
            (inputs, for_gpu) = compile(interp, root, options, &mut bound, inputs);
            program.for_gpu = for_gpu.ok().and_then(|program| program.code);
        }
        let variant = Rc::new(Variant { kind, inputs, outcome, cleared: Cleared::default() });
        let variants = &mut *self.variants.borrow_mut();
        variants.insert(0, variant.clone());
        variants.truncate(MOST_VARIANTS);
        Ok((variant, bound))
    }
}
