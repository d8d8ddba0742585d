//! Groups a snapshot's pending nodes into kernels, and says why each kernel ends.
//!
//! Invariant: planning never touches a device, and a plan holds no buffer, so it can be cached and tested without one.

mod bundles;
mod components;
mod epilogues;
mod estimate;
mod expand;
mod fuse;
mod group;
mod items;
mod reduce;
mod reuse;
mod sweeps;

use std::fmt;
use std::rc::Rc;

pub use bundles::Bundled;
pub use components::is_component;
pub use estimate::HUGE_SHARE;
use group::Group;
use items::{Arg, Item, Precautions};
pub use reduce::ALWAYS_NESTED;
use reuse::Lifetimes;

use crate::array::Layout;
use crate::device::Target;
use crate::graph::{Op, Snapshot};
use crate::schedule::stencil::Sweep;
use crate::schedule::{Fused, Schedule, Slot};

/// Steps refer to buffers by slot, and to the snapshot's nodes by number.
pub struct Plan {
    pub slots: Vec<Slot>,
    pub steps: Vec<Step>,
    /// Nodes that live on as expressions, though a step computes them.
    pub computed: Vec<usize>,
    /// Whether it makes new arrays, for speed, where it could have written in place.
    pub is_lavish: bool,
    bundles: bundles::Bundles,
}

pub struct Step {
    pub work: Work,
    pub fused: Fused,
    /// `None` for a step that has nothing to compute an element at a time.
    pub schedule: Option<Schedule>,
    pub outputs: Vec<Output>,
    /// Slots that no later step reads.
    pub releases: Vec<usize>,
}

pub enum Work {
    Kernel,
    /// One of the bindings' routines, with the views that are stored for it and the size of those that are fused.
    Routine {
        routine: usize,
        inputs: Vec<(usize, Rc<Layout>)>,
        fused_size: usize,
        /// The slot of its result, which has no buffer if there is an epilogue.
        result: usize,
        epilogue: Option<Box<(Fused, Schedule)>>,
    },
    /// With the operations of one of its steps, each with its node.
    Sweep(Sweep, Vec<(usize, &'static str)>),
    /// The output's buffer is all there is to it.
    Nothing,
}

pub struct Output {
    pub slot: usize,
    /// The slot whose buffer it takes over.
    pub donor: Option<usize>,
    pub reason: Reason,
}

/// Why a value goes to memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reason {
    Needed,
    Carried,
    Named,
    SecondUse,
    Shared,
    Broadcast,
    Reduction,
    Layout,
    OverBudget,
    BufferNeeded,
    Write,
    BeforeWrite,
    Routine,
    Sweep,
    Check,
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Reason::Needed => "it is the result",
            Reason::Carried => "a loop carries it, or a variable has held it for a while",
            Reason::Named => "a variable holds it, and this kernel computes it anyway",
            Reason::SecondUse => "a variable holds it, and this is its second use",
            Reason::Shared => {
                "it is read at several offsets or by several kernels, and is cheaper to store than to repeat"
            }
            Reason::Broadcast => "it is broadcast, and is cheaper to store than to compute for each element",
            Reason::Reduction => "what comes next needs the whole reduction first",
            Reason::Layout => "it is read in an order that no strides express, such as a flattened transpose",
            Reason::OverBudget => "the kernel that reads it is as large as a kernel may be",
            Reason::BufferNeeded => "a gather, a write or a library routine needs it in memory",
            Reason::Write => "it is written in place",
            Reason::BeforeWrite => "a write would otherwise change it before it is read",
            Reason::Routine => "it is the output of a routine, which later work cannot fuse with",
            Reason::Sweep => "something else needs this step, or more steps would not fit in one pass",
            Reason::Check => "it checks indices or exponents",
        })
    }
}

pub fn plan(snapshot: &Snapshot, target: &Target, may_be_lavish: bool) -> Plan {
    let mut precautions = vec![Precautions::default(); snapshot.nodes.len()];
    // Each round adds a precaution that was not there, and a write with all of them is safe, so this ends.
    loop {
        let mut items = items::items_of(snapshot, &precautions);
        let has_joined = may_be_lavish && components::join(&mut items);
        let sweeps = if may_be_lavish { sweeps::find(&mut items, target) } else { Vec::new() };
        let is_lavish = has_joined || !sweeps.is_empty();
        let groups = fuse::fuse(&items, sweeps, target);
        if !Lifetimes::new(&items, &groups).add_precautions(&mut precautions) {
            return Plan { is_lavish, ..assemble(&items, epilogues::join(&items, groups), target) };
        }
    }
}

fn assemble(items: &[Item], groups: Vec<Group>, target: &Target) -> Plan {
    let lifetimes = Lifetimes::new(items, &groups);
    let donors: Vec<_> = (0..groups.len()).map(|number| lifetimes.donors(number, target)).collect();
    let Lifetimes { survives, last_reader: mut last_use, .. } = lifetimes;
    let slot = |(item, reader): (&Item, &Option<usize>)| Slot {
        dtype: item.dtype,
        layout: item.layout.clone(),
        nodes: item.nodes.clone(),
        source: item.source,
        is_input: item.op.is_none() && reader.is_some(),
    };
    let slots: Vec<Slot> = items.iter().zip(&last_use).map(slot).collect();
    let mut fused_in = vec![false; items.iter().map(|item| item.source + 1).max().unwrap_or(0)];
    let mut steps = Vec::with_capacity(groups.len());
    for (number, (group, donors)) in groups.into_iter().zip(donors).enumerate() {
        group.outputs.iter().for_each(|&(item, _)| last_use[item] = last_use[item].or(Some(number)));
        let sources = group.fused.sources.iter().chain(group.epilogue.iter().flat_map(|epilogue| &epilogue.sources));
        sources.flatten().for_each(|&source| fused_in[source] = true);
        steps.push(step(items, group, donors, &slots, target));
    }
    last_use.iter().enumerate().for_each(|(slot, last)| last.iter().for_each(|&last| steps[last].releases.push(slot)));
    let repeated = items.iter().zip(survives).filter(|(item, survives)| *survives && fused_in[item.source]);
    Plan {
        computed: repeated.flat_map(|(item, _)| item.nodes.iter().copied()).collect(),
        slots,
        steps,
        is_lavish: false,
        bundles: Default::default(),
    }
}

fn step(items: &[Item], group: Group, donors: Vec<Option<usize>>, slots: &[Slot], target: &Target) -> Step {
    let views = |args: &[Arg]| -> Vec<(usize, Rc<Layout>)> {
        args.iter()
            .filter_map(|arg| if let Arg::View(item, view) = arg { Some((*item, view.clone())) } else { None })
            .collect()
    };
    let work = match group.solo.map(|solo| (solo, &items[solo])) {
        None => Work::Kernel,
        Some(_) if let Some(swept) = group.swept => {
            let operations = swept.operations(items);
            Work::Sweep(swept.sweep, operations)
        }
        Some((result, item @ Item { op: Some(Op::Routine(_)), .. })) => {
            let (whole, fused) = item.args.split_at(item.args.len() - group.fused.results.len());
            let fused_size = views(fused).first().map_or(0, |(_, view)| view.size());
            let epilogue = group.epilogue.map(|mut fused| {
                fused.simplify();
                let schedule = Schedule::new(&fused, slots, target);
                Box::new((fused, schedule))
            });
            let inputs = views(&whole[usize::from(group.in_place)..]);
            Work::Routine { routine: item.routine, inputs, fused_size, result, epilogue }
        }
        Some(_) => Work::Nothing,
    };
    let mut fused = group.fused;
    fused.overwritten = donors.iter().flatten().copied().collect();
    fused.simplify();
    let schedule = (!fused.terms.is_empty()).then(|| Schedule::new(&fused, slots, target));
    let outputs =
        group.outputs.iter().zip(donors).map(|(&(slot, reason), donor)| Output { slot, donor, reason }).collect();
    Step { work, fused, schedule, outputs, releases: Vec::new() }
}
