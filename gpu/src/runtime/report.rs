//! Describes a plan's step for `%explain` and `%profile`.

use std::collections::BTreeSet;

use crate::array::shape_text;
use crate::device;
use crate::graph::Bindings;
use crate::plan::{Plan, Step, Work};
use crate::schedule::Schedule;

pub fn describe(plan: &Plan, step: &Step, schedule: Option<&Schedule>, bindings: &Bindings) -> device::StepReport {
    let last = &plan.slots[step.outputs[0].slot];
    let mut operations = step.fused.operations();
    let (mut bytes_read, mut bytes_written) = step.fused.traffic(&plan.slots);
    let mut how = schedule.map(Schedule::to_string).unwrap_or_default();
    if let Work::Routine { routine, inputs, result, epilogue, .. } = &step.work {
        let name = bindings.routines[*routine].name();
        operations.push((plan.slots[*result].source, name));
        bytes_read += inputs
            .iter()
            .map(|(slot, view)| view.size().min(plan.slots[*slot].layout.size()) * plan.slots[*slot].dtype.size())
            .sum::<usize>() as u64;
        let (read, written) = match epilogue.as_deref() {
            Some((fused, _)) => {
                operations.extend(fused.operations());
                fused.traffic(&plan.slots)
            }
            None => (0, (last.layout.size() * last.dtype.size()) as u64),
        };
        (bytes_read, bytes_written) = (bytes_read + read, bytes_written + written);
        how = format!("the {name} routine");
    }
    if let Work::Sweep(sweep, each_step) = &step.work {
        let bytes = |slot: usize| (plan.slots[slot].layout.size() * plan.slots[slot].dtype.size()) as u64;
        operations.extend(each_step);
        bytes_read += sweep.reads().collect::<BTreeSet<_>>().into_iter().map(bytes).sum::<u64>();
        bytes_written += sweep.outputs.iter().copied().map(bytes).sum::<u64>();
        how = sweep.to_string();
    }
    let outputs = step.outputs.iter().rev().map(|output| &plan.slots[output.slot]);
    device::StepReport {
        origin: bindings.origins[last.source],
        operations: operations.into_iter().map(|(node, name)| (name.to_owned(), bindings.origins[node])).collect(),
        outputs: outputs.map(|slot| format!("{} {}", slot.dtype, shape_text(&slot.layout.shape))).collect(),
        bytes_read,
        bytes_written,
        schedule: how,
        resources: String::new(),
        reason: step.outputs[0].reason.to_string(),
        launches: Vec::new(),
    }
}

/// Steps that share a launch, as one.
pub fn describe_bundle(plan: &Plan, steps: &[Step], bindings: &Bindings) -> device::StepReport {
    let mut all = describe(plan, &steps[0], None, bindings);
    for report in steps[1..].iter().map(|step| describe(plan, step, None, bindings)) {
        all.operations.extend(report.operations);
        all.outputs.extend(report.outputs);
        all.bytes_read += report.bytes_read;
        all.bytes_written += report.bytes_written;
    }
    device::StepReport { schedule: format!("{} small kernels in one", steps.len()), ..all }
}
