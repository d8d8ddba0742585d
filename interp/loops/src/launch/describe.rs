//! What `%explain`, `%profile` and `%ptx` are told of a compiled loop.

use std::rc::Rc;

use frit_gpu::device::{Resources, StepReport, size_text};
use frit_gpu::{Origin, Runtime};

use super::{Launch, MOST_GPU_BLOCKS};
use crate::by_hand::Grid;
use crate::program::{Merged, Program, Spread};

pub fn step(launch: &Launch<'_>, blocks: u64, origin: Origin) -> StepReport {
    let Launch { program, bound, counts, variables, .. } = launch;
    let arrays = bound
        .arrays
        .iter()
        .enumerate()
        .filter_map(|(input, array)| Some((program.needs.written.contains(&input), array.as_ref()?)));
    let bytes = |is_written: bool| {
        arrays
            .clone()
            .filter(|(own, _)| *own == is_written)
            .map(|(_, array)| (array.size() * array.dtype().size()) as u64)
            .sum()
    };
    let written = arrays.clone().filter(|(is_written, _)| *is_written);
    let written = written.map(|(_, array)| format!("{} {}", array.dtype(), frit_gpu::shape_text(array.shape())));
    let merged = program.reports.results.iter().map(|(merged, _)| match merged {
        Merged::Total(total) => format!("{} {}", total.ty.dtype, variables[total.variable].name),
        Merged::Winner(offers) => variables[offers[0].variable].name.to_string(),
    });
    let grid = counts.iter().map(i128::to_string).collect::<Vec<_>>().join(" x ");
    let mut schedule = match program.needs.spread {
        Spread::InOrder => format!("{grid} iterations in order, on one thread"),
        _ => format!("{grid} iterations in {blocks} blocks"),
    };
    if !program.needs.scratch.is_empty() {
        schedule += &format!(", {} scratch arrays in an arena", program.needs.scratch.len());
    }
    if program.reports.clash.is_some() {
        schedule += ", checked for clashes";
    }
    StepReport {
        origin,
        operations: vec![("prange".into(), origin)],
        outputs: written.chain(merged).collect(),
        bytes_read: bytes(false),
        bytes_written: bytes(true),
        schedule,
        resources: String::new(),
        reason: "a prange loop is one kernel".into(),
        launches: Vec::new(),
    }
}

pub fn hand_step(launch: &Launch<'_>, grid: &Grid, resources: Option<Resources>, origin: Origin) -> StepReport {
    let kernel = &launch.program.kernel;
    let [shared, local] = [kernel.shared_bytes, resources.map_or(kernel.local_bytes, |own| own.local_bytes)]
        .map(|bytes| size_text(bytes.into()));
    let memory = format!("{shared} of shared memory for each block, and {local} of local memory for each thread");
    let resources = match resources {
        Some(Resources { registers, resident_blocks, occupancy, .. }) => format!(
            "{registers} registers, {memory}. A multiprocessor holds {resident_blocks} of its blocks, an occupancy of {:.0}%",
            100.0 * occupancy
        ),
        None => memory,
    };
    StepReport {
        operations: vec![(kernel.name.clone(), origin)],
        schedule: grid.to_string(),
        resources: format!("{} takes {resources}", kernel.name),
        reason: "it is a kernel by hand".into(),
        ..step(launch, grid.block_count(), origin)
    }
}

pub fn hot_step(launch: &Launch<'_>, schedule: String, origin: Origin) -> StepReport {
    let (operations, reason) = (vec![("loop".into(), origin)], "a hot loop is one kernel".into());
    let written = launch.program.needs.written.iter().map(|&input| launch.bound.array(input));
    let outputs = written.map(|array| format!("{} {}", array.dtype(), frit_gpu::shape_text(array.shape()))).collect();
    StepReport { origin, operations, outputs, schedule, reason, ..StepReport::default() }
}

/// Emits what a GPU would run, if that is asked for.
pub type ForGpu = Rc<dyn Fn() -> Option<Program>>;

pub fn remember(runtime: &Runtime, launch: &Launch<'_>, step: StepReport, iterations: u64, blocks: u64) {
    let (program, for_gpu) = (launch.program.clone(), launch.for_gpu.clone());
    runtime.remember(Rc::new(move |_, recorder| {
        let other = for_gpu.as_ref().filter(|_| recorder.target().has_warps()).and_then(|emit| emit());
        let (program, blocks) = match &other {
            Some(other) => (other, iterations.div_ceil(other.kernel.threads.into()).min(MOST_GPU_BLOCKS)),
            None => (&*program, blocks),
        };
        recorder.begin_step(|| step.clone());
        let kernel = recorder.kernel(&program.key, |_| (*program.kernel).clone())?;
        recorder.launch(&kernel, blocks as usize, &vec![0; program.kernel.params as usize])
    }));
}
