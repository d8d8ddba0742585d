//! What is kept for one loop in the source: a nest for each set of input types that it has met, and their programs.
//!
//! Invariant: a refusal is kept like a nest, so a loop that cannot be compiled is not tried at every run.

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use frit_gpu::device::{Device, Target};
use frit_interp::{Interpreter, Result, Value};
use rustc_hash::FxHashMap;

use super::schedules::Schedules;
use crate::Refusal;
use crate::depend::{Analysis, Trust};
use crate::emit::emit;
use crate::inputs::{Bound, Input};
use crate::launch::ForGpu;
use crate::map::{self, Plan};
use crate::nest::{Counter, Nest};
use crate::program::Program;
use crate::specialise::{Options, Root, RootKind, Stop, specialise};

/// How many sets of input types one loop stays compiled for.
const MOST_VARIANTS: usize = 12;

/// Assumptions that have failed this often are not worth making.
const MOST_ASSUMING: u32 = 4;

/// How many sets of sizes one nest keeps its plans for. The sweeps of a solver repeat the same few.
const MOST_PLANS: usize = 4096;

#[derive(Default)]
pub struct Site {
    /// The latest first.
    variants: RefCell<Vec<Rc<Variant>>>,
    pub compilations: Cell<u32>,
    pub has_given_notice: Cell<bool>,
    /// Whether screening has found an element that two iterations touch, so that it is not worth trying again.
    pub shares_elements: Cell<bool>,
    pub probe: Cell<Probe>,
    pub hot: super::hot::History,
}

/// How far the driver is with watching a loop's first iteration.
#[derive(Clone, Copy, Default)]
pub enum Probe {
    #[default]
    Unseen,
    /// The runtime's moment when that began.
    Since(u64),
    /// How many array operations it had.
    Done(u64),
}

type Kind = (RootKind, Target, [bool; 2]);

fn kind_of(root: &Root<'_>, device: &Device) -> Kind {
    (root.kind.clone(), device.target(), [root.leaves_arrays, device.fast_math()])
}

/// The outcome of specialising a loop for inputs that match these patterns.
pub struct Variant {
    kind: Kind,
    pub inputs: Rc<[Input]>,
    pub outcome: std::result::Result<Compiled, Refusal>,
}

pub struct Compiled {
    pub nest: Nest,
    /// The loops that can be axes of a parallel loop's grid.
    pub axes: Vec<Counter>,
    pub analysis: Option<Analysis>,
    pub schedules: Option<Schedules>,
    /// The buffers that it writes, each by its first input.
    pub written: Vec<usize>,
    pub has_arrays: bool,
    pub calls_host: bool,
    /// On the CPU, the nest that a GPU would run.
    for_gpu: Option<(Rc<Nest>, Target)>,
    plans: RefCell<FxHashMap<Vec<i128>, Rc<Plan>>>,
    programs: RefCell<FxHashMap<Rc<Plan>, Emitted>>,
}

/// A plan's program, or why it has none.
type Emitted = std::result::Result<Rc<Program>, &'static str>;

impl Site {
    /// The variant for the loop's present inputs, if there is one.
    pub fn known_variant(
        &self,
        interp: &mut Interpreter,
        root: &Root<'_>,
        given: &[Value],
        device: &Device,
    ) -> Result<Option<(Rc<Variant>, Bound)>> {
        let kind = kind_of(root, device);
        let known = self.variants.borrow().clone();
        for variant in known.into_iter().filter(|variant| variant.kind == kind) {
            if let Some(mut bound) = Bound::matching(interp, given, &variant.inputs)?
                && variant.outcome.as_ref().ok().is_none_or(|compiled| compiled.suits(&mut bound))
            {
                return Ok(Some((variant, bound)));
            }
        }
        Ok(None)
    }

    /// The same, which is made now if there is none.
    pub fn variant(
        &self,
        interp: &mut Interpreter,
        root: &Root<'_>,
        given: &[Value],
        device: &Device,
    ) -> Result<(Rc<Variant>, Bound)> {
        self.known_variant(interp, root, given, device)?
            .map_or_else(|| self.new_variant(interp, root, given, device), Ok)
    }

    pub fn new_variant(
        &self,
        interp: &mut Interpreter,
        root: &Root<'_>,
        given: &[Value],
        device: &Device,
    ) -> Result<(Rc<Variant>, Bound)> {
        let kind = kind_of(root, device);
        self.compilations.set(self.compilations.get().saturating_add(1));
        // Inputs of other types are no sign that sizes keep changing.
        let mut failed = 0;
        for variant in self.variants.borrow().clone().into_iter().filter(|variant| variant.kind == kind) {
            failed += u32::from(Bound::matching(interp, given, &variant.inputs)?.is_some());
        }
        let assumes = failed + 1 < MOST_ASSUMING && (self.compilations.get() as usize) < 2 * MOST_VARIANTS;
        let is_asked_for = root.shape().is_some_and(|shape| shape.fast_math) && device.target().has_fast_math();
        let fast_math = device.fast_math() || is_asked_for;
        let (options, span) = (Options { target: device.target(), fast_math, assumes }, root.span());
        let mut bound = Bound::new(given);
        let (mut inputs, nest) = specialise(interp, root, options, &mut bound, Vec::new());
        let mut outcome = match nest {
            Ok(nest) => Compiled::new(nest, &inputs, span),
            Err(Stop::Unsupported(reason, span)) => Err(Refusal(reason, span)),
            Err(Stop::Unreachable) => Err(Refusal("it always fails".into(), span)),
            Err(Stop::Failed(error)) => return Err(error),
        };
        outcome.iter().for_each(|compiled| _ = compiled.suits(&mut bound));
        // `%ptx` shows what a GPU would run, by when the loop's inputs may be gone.
        if let Some(compiled) =
            outcome.as_mut().ok().filter(|own| own.nest.parallel.is_some() && options.target.is_host())
        {
            let (target, for_gpu);
            target = interp.runtime().shown_target(true)?;
            (inputs, for_gpu) = specialise(interp, root, Options { target, ..options }, &mut bound, inputs);
            compiled.for_gpu = for_gpu.ok().map(|nest| (Rc::new(nest), target));
        }
        let variant = Rc::new(Variant { kind, inputs: inputs.into(), outcome });
        let variants = &mut *self.variants.borrow_mut();
        // A kernel's refusal is an error, after which the sizes that caused it may be mended.
        if variant.outcome.is_ok() || root.shape().is_none() {
            variants.insert(0, variant.clone());
        }
        variants.truncate(MOST_VARIANTS);
        Ok((variant, bound))
    }
}

impl Compiled {
    fn new(nest: Nest, inputs: &[Input], span: frit_interp::Span) -> std::result::Result<Compiled, Refusal> {
        let is_prange = nest.parallel.is_some() && nest.threads.is_none();
        let analysis = is_prange.then(|| Analysis::of(&nest, inputs, span)).transpose()?;
        let axes = if is_prange { map::axes(&nest, inputs) } else { Vec::new() };
        let schedules = if nest.parallel.is_none() { Schedules::of(&nest, inputs) } else { None };
        let written = nest.written_buffers(inputs);
        let (has_arrays, calls_host) = (nest.has_arrays(), nest.calls_host());
        Ok(Compiled {
            nest,
            axes,
            analysis,
            schedules,
            written,
            has_arrays,
            calls_host,
            for_gpu: None,
            plans: RefCell::default(),
            programs: RefCell::default(),
        })
    }

    /// If so, `bound` is given the results of the prologue.
    fn suits(&self, bound: &mut Bound) -> bool {
        let mut assumptions = self.nest.assumptions.iter();
        if !assumptions.all(|(formula, value, is_equal)| (bound.evaluate(formula) == (*value, *value)) == *is_equal) {
            return false;
        }
        let computed = self
            .nest
            .prologue
            .as_ref()
            .map_or(Some(Vec::new()), |prologue| prologue.run(|argument| bound.word(argument)));
        computed.map(|computed| bound.computed = computed).is_some()
    }

    pub fn has_program(&self, plan: &Rc<Plan>) -> bool {
        self.programs.borrow().contains_key(plan)
    }

    /// `counts` has the count of each of `axes`.
    pub fn plan(&self, analysis: &Analysis, counts: &[i128], bound: &Bound, is_unchecked: bool) -> Rc<Plan> {
        let mut sizes = analysis.fingerprint(bound);
        sizes.extend(counts.iter().copied().chain([is_unchecked.into()]));
        let plans = &mut *self.plans.borrow_mut();
        if plans.len() == MOST_PLANS {
            plans.clear();
        }
        let trust = Trust { is_unchecked, fast_math: self.nest.fast_math };
        plans.entry(sizes).or_insert_with(|| Rc::new(map::plan(analysis, &self.axes, counts, bound, trust))).clone()
    }

    /// The error is why there is none for these inputs.
    pub fn program(&self, variant: &Variant, plan: &Rc<Plan>, bound: &Bound) -> Emitted {
        let emitted = || emit(&self.nest, &variant.inputs, &self.axes, plan, variant.kind.1).map(Rc::new);
        let program = self.programs.borrow_mut().entry(plan.clone()).or_insert_with(emitted).clone()?;
        if !program.needs.written.is_empty() && bound.has_shared_rows() {
            return Err("it writes to a list that it reaches in two ways");
        }
        Ok(program)
    }

    /// It has a grid of the same rank and the same strategies. Its accesses have other numbers, so it shows no checks.
    pub fn for_gpu(&self, variant: &Variant, plan: &Rc<Plan>) -> Option<ForGpu> {
        let ((nest, target), inputs, plan) = (self.for_gpu.clone()?, variant.inputs.clone(), plan.clone());
        Some(Rc::new(move || {
            let (axes, mut plan) = (map::axes(&nest, &inputs), Plan::clone(&plan));
            plan.safeguards.claims.clear();
            emit(&nest, &inputs, &axes, &Plan { rank: plan.rank.min(axes.len()), ..plan }, target).ok()
        }))
    }
}
