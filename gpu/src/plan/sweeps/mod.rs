//! Finds the steps of a stencil among a plan's items, and gathers them into sweeps.
//!
//! Invariant: nothing outside a sweep wants any of its items but its outputs, and those only after its last item.

mod repeats;
mod stages;

use std::ops::Range;
use std::rc::Rc;

use super::items::{Arg, Item, readers_of};
use crate::device::Target;
use crate::graph::Op;
use crate::schedule::stencil::{Blocked, Operands, Sweep};
use repeats::{Repeat, Source};
use stages::Reading;

/// A grid of fewer points is bound by launches, or stays in the cache anyway. A small card takes less to fill.
const FEWEST_POINTS: usize = 1 << 18;
const FEWEST_FOR_A_MULTIPROCESSOR: usize = 4096;

/// A sweep, with the items that it computes, oldest first.
pub struct Swept {
    pub sweep: Sweep,
    pub items: Vec<usize>,
}

impl Swept {
    /// The operations of its last step, each with its node.
    pub fn operations(&self, items: &[Item]) -> Vec<(usize, &'static str)> {
        let name = |item: &Item| match item.op {
            Some(Op::Apply(signature)) => signature.func.name(),
            Some(Op::Concat(_) | Op::Update(_)) => "join",
            _ => "copy",
        };
        let last = &self.items[self.items.len() - self.items.len() / self.sweep.steps.len()..];
        last.iter().map(|&item| (items[item].source, name(&items[item]))).collect()
    }
}

/// Marks the items that the sweeps compute, and gives the sweeps oldest first.
pub fn find(items: &mut [Item], target: &Target) -> Vec<Swept> {
    let large = match target.has_warps() {
        true => FEWEST_POINTS.min(FEWEST_FOR_A_MULTIPROCESSOR * target.processors as usize),
        false => FEWEST_POINTS,
    };
    if items.iter().filter(|item| item.op.is_some() && item.size() >= large).count() < 4 {
        return Vec::new();
    }
    let readers = readers_of(items);
    let mut found: Vec<Swept> = Vec::new();
    repeats::search(items, large, |repeat| {
        let Some((stencil, geometry, reading)) = stages::of(items, repeat) else { return false };
        let Some(blocked) = Blocked::new(stencil, geometry, target) else { return false };
        let before = found.len();
        found.extend(
            Cutter { items, readers: &readers, repeat, reading, blocked: Rc::new(blocked), large }.sweeps(target),
        );
        found.len() > before
    });
    found.iter().flat_map(|swept| &swept.items).for_each(|&item| items[item].is_swept = true);
    found.sort_by_key(|swept| swept.items[0]);
    found
}

struct Cutter<'a> {
    items: &'a [Item],
    readers: &'a [Vec<usize>],
    repeat: &'a Repeat,
    reading: Reading,
    blocked: Rc<Blocked>,
    large: usize,
}

impl Cutter<'_> {
    /// From the last step back, takes each stretch that nothing interrupts, in sweeps of about equal depth.
    fn sweeps(&self, target: &Target) -> Vec<Swept> {
        let (shallowest, deepest) = (self.blocked.stencil().history().max(2), self.blocked.deepest());
        let (mut sweeps, mut end) = (Vec::new(), self.repeat.steps());
        while end >= shallowest {
            let reached =
                (shallowest..=end.min(4 * deepest)).take_while(|depth| self.inputs(end - depth..end).is_some());
            let length = reached.last().unwrap_or(0);
            let depth = length.div_ceil(length.div_ceil(deepest).max(1));
            let steps = end - depth..end;
            let is_sound = depth >= shallowest && self.blocked.gains(depth, target);
            match is_sound.then(|| self.inputs(steps.clone())).flatten() {
                Some(inputs) => {
                    sweeps.push(self.swept(steps, inputs));
                    end -= depth;
                }
                None => end -= 1,
            }
        }
        sweeps
    }

    fn swept(&self, steps: Range<usize>, inputs: Vec<usize>) -> Swept {
        let arg = |step: usize, &(place, arg): &(usize, usize)| &self.items[self.repeat.item(step, place)].args[arg];
        let scalar = |arg: &Arg| match repeats::number(self.items, arg) {
            Some(&Arg::Scalar(scalar, _)) => Some(scalar),
            _ => None,
        };
        let operands = |step: usize| Operands {
            scalars: self.reading.scalars.iter().filter_map(|at| scalar(arg(step, at))).collect(),
            fields: self.reading.fields.iter().filter_map(|at| arg(step, at).item()).collect(),
        };
        let sweep =
            Sweep::new(self.blocked.clone(), steps.clone().map(operands).collect(), inputs, self.outputs(steps.end));
        Swept { sweep, items: self.repeat.items(steps).to_vec() }
    }

    fn outputs(&self, end: usize) -> Vec<usize> {
        self.blocked
            .stencil()
            .state()
            .map(|(stage, lag)| self.repeat.item(end - lag, self.reading.stages[stage]))
            .collect()
    }

    /// The state before these steps, if they can be one sweep.
    fn inputs(&self, steps: Range<usize>) -> Option<Vec<usize>> {
        let (members, outputs) = (self.repeat.items(steps.clone()), self.outputs(steps.end));
        let (is_member, last) = (|item: &usize| members.binary_search(item).is_ok(), *members.last()?);
        let is_private = |member: &usize| {
            let mut outside = self.readers[*member].iter().filter(|reader| !is_member(reader));
            match outputs.contains(member) {
                true => outside.all(|&reader| reader > last),
                false => outside.next().is_none() && !self.items[*member].is_wanted(),
            }
        };
        let state: Vec<(usize, usize)> =
            self.blocked.stencil().state().map(|(stage, lag)| (self.reading.stages[stage], lag)).collect();
        let mut inputs = vec![None; state.len()];
        for step in steps.clone() {
            for (place, sources) in self.repeat.sources.iter().enumerate() {
                let args = |step: usize| &self.items[self.repeat.item(step, place)].args;
                for ((source, arg), model) in sources.iter().zip(args(step)).zip(args(steps.end - 1)) {
                    let is_as_expected = match (*source, arg.item()) {
                        (Source::Step { place, lag }, Some(input)) if lag <= step - steps.start => {
                            input == self.repeat.item(step - lag, place)
                        }
                        (Source::Step { place, lag }, Some(input)) => {
                            let array = state.iter().position(|&array| array == (place, lag - (step - steps.start)))?;
                            *inputs[array].get_or_insert(input) == input && !is_member(&input)
                        }
                        // A large field that is computed anew for each step is better fused into that step.
                        (Source::Field, Some(input)) => {
                            let field = &self.items[input];
                            !is_member(&input)
                                && (field.op.is_none() || field.size() < self.large || model.item() == Some(input))
                        }
                        _ => true,
                    };
                    is_as_expected.then_some(())?;
                }
            }
        }
        members.iter().all(is_private).then(|| inputs.into_iter().collect())?
    }
}
