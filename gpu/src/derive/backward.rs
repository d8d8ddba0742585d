//! Walks a tape backwards, summing each node's cotangent from those of its readers.
//!
//! Invariant: a cotangent has its node's shape and dtype, and is never written to: a sum is a new array.

use std::rc::Rc;

use rustc_hash::FxHashMap;

use super::entry::{Entry, Outline, Rule};
use super::survey::{Survey, scales};
use super::tape::Tape;
use super::term::{Algebra, Term};
use super::used::{self, Used};
use super::views::{self, Place};
use super::{Maps, routines};
use crate::array::{Array, DType, Layout, Number, Operand};
use crate::element::Func;
use crate::error::Result;
use crate::graph::{Input, Node, Op};
use crate::runtime::Runtime;

/// An array for each of some nodes, by their ages.
pub type ByNode = FxHashMap<u64, Array>;

pub struct Walk<'r> {
    pub runtime: &'r Runtime,
    /// Whether the elements whose seed is a constant zero count as unused.
    pub skips_zero_seeds: bool,
    /// Whether the tape is of another walk, so that its constants are slopes, which may be zero by chance.
    pub is_of_a_walk: bool,
    /// What [`kinks`](super::kinks) has found.
    pub curvatures: ByNode,
    /// The nodes whose cotangents are wanted too.
    pub watched: ByNode,
}

pub struct Walked {
    /// The cotangent of each of the tape's arguments.
    pub gradients: Vec<Array>,
    pub watched: Vec<(u64, Array)>,
}

/// What a rule is given: one entry of the tape, and the cotangent of its node.
pub struct Pullback<'a> {
    pub runtime: &'a Runtime,
    pub algebra: &'a Algebra<'a>,
    pub walk: &'a Walk<'a>,
    pub tape: &'a Tape,
    pub survey: &'a Survey,
    pub entry: &'a Entry,
    pub cotangent: Array,
    /// The cotangent is zero elsewhere.
    pub used: Option<Used>,
}

impl<'a> Pullback<'a> {
    pub fn term(&self, array: &Array) -> Term<'a> {
        self.algebra.array(array.clone())
    }

    /// This and `input` give what [`Rule::reads`] promised to keep.
    pub fn result(&self) -> Array {
        Array::new(self.entry.result.clone().expect("the rule reads its result"))
    }

    pub fn input(&self, which: usize) -> Array {
        let Some(Input::View(node, view)) = &self.entry.inputs[which].value else {
            unreachable!("the rule reads this array")
        };
        Array::new(node.clone()).with_layout(Layout::clone(view))
    }

    /// An input as its operation saw it. It need have been kept only if a formula uses it.
    pub fn operand(&self, which: usize, dtype: DType) -> Term<'a> {
        self.algebra.input(self.entry.inputs[which].value.as_ref(), dtype)
    }

    /// The shape of an input, which is empty for a scalar.
    pub fn shape(&self, which: usize) -> &[usize] {
        self.entry.inputs[which].source.as_ref().map_or(&[], |(_, view)| &view.shape)
    }

    /// Whether an input that the rule reads is an array that no derivative depends on.
    pub fn is_constant_array(&self, which: usize) -> bool {
        let Some((node, _)) = &self.entry.inputs[which].source else { return false };
        !self.walk.is_of_a_walk && !self.tape.has(node.age) && !self.runtime.is_traced(&self.input(which))
    }
}

/// The cotangents so far, by the nodes' ages.
struct Sums<'r> {
    runtime: &'r Runtime,
    survey: &'r Survey,
    cotangents: FxHashMap<u64, (Array, Option<Used>)>,
}

impl Sums<'_> {
    fn add(&mut self, node: &Outline, place: Place<'_>, cotangent: &Array, used: Option<Used>) -> Result<()> {
        if cotangent.size() == 0 {
            return Ok(());
        }
        let (sum, used_before) = self.cotangents.remove(&node.age).unzip();
        let covers = place.covers(node.layout.size());
        let is_all_used = matches!(used_before, Some(None)) || (covers && used.is_none());
        let used = if is_all_used || !self.survey.is_exposed(node.age) {
            None
        } else {
            let before = used_before.flatten();
            let may_hide_nan = !covers || [&used, &before].into_iter().flatten().any(|used| used.may_hide_nan);
            let mask = used.map_or_else(|| self.runtime.ones(cotangent.shape(), DType::Bool), |used| Ok(used.mask))?;
            Some(Used { mask: self.added(before.map(|used| used.mask), node, place, mask)?, may_hide_nan })
        };
        let real = if node.dtype.is_complex() { cotangent.clone() } else { cotangent.complex_part(false) };
        let sum = self.added(sum, node, place, self.runtime.as_dtype(&real, node.dtype)?)?;
        self.cotangents.insert(node.age, (sum, used));
        Ok(())
    }

    fn added(&self, sum: Option<Array>, node: &Outline, place: Place<'_>, mut share: Array) -> Result<Array> {
        // An array that is not placed may have been used on several devices.
        if let Some(home) = sum.as_ref().and_then(Array::placement)
            && share.placement().is_some_and(|other| other != home)
        {
            share = self.runtime.to_device(&share, home)?;
        }
        views::add_through(self.runtime, sum, &node.layout.shape, place, &share)
    }
}

impl<'r> Walk<'r> {
    pub fn new(runtime: &'r Runtime) -> Walk<'r> {
        let (curvatures, watched) = Default::default();
        Walk { runtime, skips_zero_seeds: false, is_of_a_walk: false, curvatures, watched }
    }

    pub fn run(&self, maps: &mut Maps<'_>, mut tape: Tape, outputs: &[Array], seeds: &[Array]) -> Result<Walked> {
        let (runtime, survey) = (self.runtime, Survey::of(&tape));
        let mut sums = Sums { runtime, survey: &survey, cotangents: FxHashMap::default() };
        for (output, seed) in outputs.iter().zip(seeds) {
            let node = Outline::of(&output.cell().node.borrow());
            if tape.has(node.age) {
                self.sow(&mut sums, &node, output, runtime.copy(seed)?)?;
            }
        }
        let caller = runtime.origin();
        let watched = self.step_back(maps, &mut tape, &mut sums);
        runtime.set_origin(caller);
        let gradient = |node: &Rc<Node>| match sums.cotangents.remove(&node.age) {
            Some((sum, _)) => runtime.copy(&sum),
            None => runtime.zeros(&node.layout.shape, node.dtype),
        };
        Ok(Walked { watched: watched?, gradients: tape.arguments.iter().map(gradient).collect::<Result<_>>()? })
    }

    fn sow(&self, sums: &mut Sums<'_>, node: &Outline, output: &Array, seed: Array) -> Result<()> {
        let (runtime, view) = (self.runtime, output.layout());
        let used = match self.skips_zero_seeds && !runtime.is_traced(&seed) {
            true => Some(Used { mask: runtime.cast(&seed, DType::Bool)?, may_hide_nan: false }),
            false => None,
        };
        // An output may still be a view of another dtype, for which no node was made.
        if output.dtype() == node.dtype {
            sums.add(node, Place::View(view), &seed, used)
        } else if node.dtype.real() == output.dtype()
            && let Some((numbers, is_imaginary)) = view.of_whole_numbers()
        {
            let unit = if is_imaginary { Number::Complex(0.0, -1.0) } else { Number::Complex(1.0, 0.0) };
            let seed = runtime.apply(Func::Multiply, &[(&seed).into(), Operand::Literal(unit)])?;
            sums.add(node, Place::View(&numbers), &seed, used)
        } else {
            Err(super::no_derivative(super::VIEW))
        }
    }

    /// Lets go of each entry in turn, so that a value lives only as long as the derivative needs it.
    fn step_back(&self, maps: &mut Maps<'_>, tape: &mut Tape, sums: &mut Sums<'_>) -> Result<Vec<(u64, Array)>> {
        let (runtime, survey, mut watched) = (self.runtime, sums.survey, Vec::new());
        while let Some(entry) = tape.entries.pop() {
            let Some((cotangent, used)) = sums.cotangents.remove(&entry.age) else { continue };
            if runtime.interrupt().is_raised() {
                return Err(crate::Error::interrupted());
            }
            if self.watched.contains_key(&entry.age) {
                watched.push((entry.age, cotangent.clone()));
            }
            runtime.set_origin(entry.origin);
            let algebra = Algebra::new(runtime);
            let step =
                Pullback { runtime, algebra: &algebra, walk: self, tape, survey, entry: &entry, cotangent, used };
            // A write's values read the cotangent before its target's share overwrites them, which is then done in place.
            let count = entry.inputs.len();
            for which in (0..count).map(|turn| if entry.rule.is_write() { count - 1 - turn } else { turn }) {
                pass_back(&step, which, maps, sums).map_err(|error| error.at(entry.origin))?;
            }
        }
        Ok(watched)
    }
}

/// Adds one input's share to the cotangent of the node that it views.
fn pass_back(step: &Pullback<'_>, which: usize, maps: &mut Maps<'_>, sums: &mut Sums<'_>) -> Result<()> {
    let (runtime, entry) = (step.runtime, step.entry);
    let Some((node, view)) = &entry.inputs[which].source else { return Ok(()) };
    if !step.tape.has(node.age) || view.size() == 0 {
        return Ok(());
    }
    let share = match &entry.rule {
        // Added where they belong, a few elements of a large table cost no pass over it.
        Rule::Node(Op::Gather) => {
            return sums.add(node, Place::Positions(&step.input(1)), &step.cotangent, step.used.clone());
        }
        Rule::Linear(pair) => {
            let [map, transpose] = <[_; 2]>::clone(pair);
            let value =
                runtime.untraced(|| maps(&transpose, runtime.cast(&step.cotangent, step.cotangent.dtype())?))?;
            Some(runtime.linear_map(&value, &step.cotangent, [transpose, map])?)
        }
        rule => routines::pull(step, rule, which)?,
    };
    let Some(mut share) = share else { return Ok(()) };
    let scales = scales(entry, which);
    let used = if scales || step.survey.is_exposed(node.age) { used::of_input(step, which)? } else { None };
    if let Some(used) = used.as_ref().filter(|_| scales) {
        share = step.term(&used.mask).choose(step.term(&share), 0.0).array()?;
    }
    sums.add(node, Place::View(view), &share, used)
}
