//! One run of a plan.
//!
//! Invariant: a step allocates before it overwrites, and its nodes get their buffers only once its launch is accepted.
//! So whatever stops a plan leaves every node either stored, or pending with its inputs whole.

use std::rc::Rc;

use super::Runtime;
use crate::array::Scalar;
use crate::cuda::Cuda;
use crate::device::{Buffer, Compiled, Device, Key};
use crate::error::{Error, ErrorKind, Result};
use crate::graph::{Bindings, Invocation, Node, Snapshot, Strided};
use crate::kernel::{Builder, Kernel};
use crate::plan::{Bundled, Output, Plan, Step, Work};
use crate::schedule::{Bundle, Epilogue, Fused, Notes, Producer, Schedule};

/// Even unoptimised, a kernel of this many instructions takes a GPU far less time to run than to optimise.
const BRIEF_WORK: u64 = 1 << 35;

/// About how many instructions a routine spends on each element, for bounding the work that is queued.
const ROUTINE_COST: u64 = 64;

pub(super) struct Run<'a> {
    runtime: &'a Runtime,
    device: &'a Rc<Device>,
    plan: &'a Plan,
    bindings: &'a Bindings,
    /// By slot. A recording device has none for the plan's inputs.
    buffers: Vec<Option<Rc<Buffer>>>,
    /// The nodes that await a buffer, last first.
    unpublished: Vec<Rc<Node>>,
    /// The slot of one element that the last kernel hands straight to the host, and the card that can do that.
    mailed: Option<(usize, &'a Cuda)>,
}

impl<'a> Run<'a> {
    pub(super) fn new(runtime: &'a Runtime, device: &'a Rc<Device>, plan: &'a Plan, bindings: &'a Bindings) -> Run<'a> {
        let buffers = vec![None; plan.slots.len()];
        Run { runtime, device, plan, bindings, buffers, unpublished: Vec::new(), mailed: None }
    }

    /// Takes the snapshot's buffers, and the nodes that it will store.
    pub(super) fn on(mut self, snapshot: &Snapshot) -> Run<'a> {
        let (plan, node) = (self.plan, |number: usize| &snapshot.nodes[number].0);
        for (slot, held) in plan.slots.iter().zip(&mut self.buffers).filter(|(slot, _)| slot.is_input) {
            *held = node(slot.source).buffer().map(|buffer| buffer.clone());
        }
        let stored = plan.steps.iter().flat_map(|step| &step.outputs).flat_map(|output| &plan.slots[output.slot].nodes);
        self.unpublished = stored.rev().map(|&number| node(number).clone()).collect();
        let last_kernel = plan.steps.last().filter(|step| matches!(step.work, Work::Kernel) && step.schedule.is_some());
        self.mailed = last_kernel.iter().flat_map(|step| &step.outputs).find_map(|output| {
            let slot = &plan.slots[output.slot];
            let is_awaited = slot.nodes.iter().any(|&number| self.runtime.awaited.get() == Some(node(number).age));
            let card = self.device.backend_as::<Cuda>().filter(|card| card.can_mail(slot.dtype))?;
            (is_awaited && slot.layout.size() == 1 && output.donor.is_none()).then_some((output.slot, card))
        });
        self
    }

    pub(super) fn all_steps(mut self) -> Result<()> {
        let (steps, mut bundles) = (&self.plan.steps, &[][..]);
        if !self.device.is_recording() {
            bundles = self.plan.bundles_for_a_run();
            // A result that goes straight to the host has a launch of its own.
            let is_mailed = self.mailed.is_some() && bundles.last().is_some_and(|last| last.steps.end == steps.len());
            bundles = &bundles[..bundles.len() - usize::from(is_mailed)];
            self.compile_missing(bundles)?;
        }
        let mut next = 0;
        while let Some(step) = steps.get(next) {
            if self.runtime.interrupt().is_raised() {
                return Err(Error::interrupted());
            }
            let origin = self.bindings.origins[self.plan.slots[step.outputs[0].slot].source];
            let outcome = match bundles {
                [bundled, rest @ ..] if bundled.steps.start == next => {
                    (bundles, next) = (rest, bundled.steps.end);
                    self.bundle(bundled)
                }
                _ => {
                    next += 1;
                    self.step(step)
                }
            };
            outcome.map_err(|error| if error.kind == ErrorKind::Interrupted { error } else { error.at(origin) })?;
        }
        Ok(())
    }

    /// Compiles all the kernels that the plan lacks at one time, which takes little longer than one of them.
    fn compile_missing(&self, bundles: &[Bundled]) -> Result<()> {
        let is_bundled = |number: usize| {
            let after = bundles.partition_point(|bundled| bundled.steps.end <= number);
            bundles.get(after).is_some_and(|bundled| bundled.steps.contains(&number))
        };
        let alone = self.plan.steps.iter().enumerate().filter(|&(number, _)| !is_bundled(number)).map(|(_, step)| step);
        let kernels = alone.filter(|step| matches!(step.work, Work::Kernel) && !self.device.is_profiled());
        let (mut keys, mut built): (Vec<Key>, Vec<_>) = (Vec::new(), Vec::new());
        for schedule in kernels
            .filter_map(|step| step.schedule.as_ref())
            .filter(|schedule| schedule.compiled(self.device).is_none())
        {
            let key = schedule.key(self.device);
            if self.device.cached(&key).is_none() && !keys.contains(&key) {
                keys.push(key);
                let is_brief = self.runtime.awaited.get().is_some() && schedule.effort().work < BRIEF_WORK;
                built.push(Kernel { is_brief, ..schedule.build(Builder::new(self.device.fast_math()), &Notes::new()) });
            }
        }
        if keys.is_empty() { Ok(()) } else { self.device.compile(keys, &built).map(drop) }
    }

    /// A plan may be shown as another kind of device would run it.
    fn rescheduled(&self, fused: &Fused) -> Option<Schedule> {
        self.device.is_recording().then(|| Schedule::new(fused, &self.plan.slots, &self.device.target()))
    }

    fn step(&mut self, step: &Step) -> Result<()> {
        let rescheduled = step.schedule.as_ref().and_then(|_| self.rescheduled(&step.fused));
        let schedule = rescheduled.as_ref().or(step.schedule.as_ref());
        let mailed = self.mailed.filter(|(slot, _)| step.outputs.iter().any(|output| output.slot == *slot));
        let mut stored = step.outputs.iter().filter(|output| mailed.is_none_or(|(slot, _)| slot != output.slot));
        stored.try_for_each(|output| self.allocate(output))?;
        let describe = || self.device.begin_step(|| super::report::describe(self.plan, step, schedule, self.bindings));
        match (&step.work, schedule) {
            (Work::Kernel, Some(schedule)) => {
                describe();
                match mailed {
                    Some((slot, card)) => self.buffers[slot] = Some(self.launch_for_host(step, schedule, slot, card)?),
                    None => self.launch(step, schedule, |slot| self.address(slot))?,
                }
            }
            (Work::Routine { routine, inputs, fused_size, result, epilogue }, _) => {
                describe();
                let arguments = |schedule: &Schedule| {
                    schedule.arguments(self.device, &self.bindings.scalars, (0, 0), |slot| self.address(slot))
                };
                let args = schedule.map(arguments).transpose()?;
                let producer =
                    schedule.zip(args.as_deref()).map(|(schedule, args)| Producer::new(schedule, *fused_size, args));
                let inputs: Vec<Strided> =
                    inputs.iter().map(|(slot, view)| self.strided(*slot, view)).collect::<Result<_>>()?;
                let output = self.strided(*result, &self.plan.slots[*result].layout)?;
                let rescheduled = epilogue.as_ref().and_then(|epilogue| self.rescheduled(&epilogue.0));
                let ending = rescheduled.as_ref().or(epilogue.as_ref().map(|epilogue| &epilogue.1));
                let ending_args = ending.map(arguments).transpose()?;
                let epilogue = (ending.zip(ending_args.as_deref()))
                    .map(|(schedule, args)| Epilogue(Producer::new(schedule, output.layout.size(), args)));
                let work = (output.layout.size() + fused_size) as u64 * ROUTINE_COST;
                self.bindings.routines[*routine].run(&Invocation {
                    device: self.device,
                    inputs: &inputs,
                    producer,
                    epilogue,
                    output,
                })?;
                self.publish(step);
                return self.device.pace(work);
            }
            (Work::Sweep(sweep, _), _) => {
                describe();
                sweep.launch(self.device, &self.bindings.scalars, |slot| self.address(slot))?;
                self.publish(step);
                return self.device.pace(sweep.work());
            }
            _ => {}
        }
        self.publish(step);
        self.device.pace(schedule.map_or(0, |schedule| schedule.effort().work))
    }

    fn bundle(&mut self, Bundled { steps, manner, kernel }: &Bundled) -> Result<()> {
        let steps = &self.plan.steps[steps.clone()];
        steps.iter().flat_map(|step| &step.outputs).try_for_each(|output| self.allocate(output))?;
        self.device.begin_step(|| super::report::describe_bundle(self.plan, steps, self.bindings));
        let bundle =
            Bundle { manner: *manner, parts: steps.iter().filter_map(|step| step.schedule.as_ref()).collect() };
        bundle.launch(self.device, kernel, &self.bindings.scalars, |slot| self.address(slot))?;
        steps.iter().for_each(|step| self.publish(step));
        self.device.pace(bundle.work())
    }

    fn allocate(&mut self, output: &Output) -> Result<()> {
        let slot = &self.plan.slots[output.slot];
        self.buffers[output.slot] = Some(match output.donor.and_then(|donor| self.buffers[donor].clone()) {
            Some(buffer) => buffer.address_for_writing(self.device).map(|_| buffer)?,
            None => Buffer::new(self.device.allocate(slot.layout.size() * slot.dtype.size())?),
        });
        Ok(())
    }

    fn launch_for_host(&self, step: &Step, schedule: &Schedule, mailed: usize, card: &Cuda) -> Result<Rc<Buffer>> {
        let launch =
            |mailbox| self.launch(step, schedule, |slot| if slot == mailed { Ok(mailbox) } else { self.address(slot) });
        let value = Scalar::read(self.plan.slots[mailed].dtype, &card.mail(launch)?);
        self.device.shared().count(|stats| stats.bytes_to_host += value.dtype().size() as u64);
        Ok(super::host::host_buffer(value))
    }

    fn launch(&self, step: &Step, schedule: &Schedule, address: impl Fn(usize) -> Result<u64>) -> Result<()> {
        let kernel = self.kernel(step, schedule)?;
        let scratch = schedule.scratch(self.device)?;
        let scratch_address = scratch.as_ref().map_or(0, |memory| memory.address());
        let args = schedule.arguments(self.device, &self.bindings.scalars, (scratch_address, 0), address)?;
        self.device.launch_long(&kernel, schedule.blocks(), &args, schedule.effort())?;
        if schedule.is_cancellable() { self.device.wait_cancellable() } else { Ok(()) }
    }

    fn kernel(&self, step: &Step, schedule: &Schedule) -> Result<Rc<Compiled>> {
        if !self.device.is_recording() {
            return schedule.compile(self.device);
        }
        let note = |source: &Option<usize>| self.runtime.describe(self.bindings.origins[(*source)?]);
        let kernel =
            schedule.build(Builder::new(self.device.fast_math()), &step.fused.sources.iter().map(note).collect());
        Ok(self.device.compile(vec![schedule.key(self.device)], &[kernel])?.remove(0))
    }

    fn address(&self, slot: usize) -> Result<u64> {
        self.buffers[slot].as_ref().map_or(Ok(0), |buffer| buffer.address_on(self.device))
    }

    fn strided(&self, slot: usize, view: &Rc<crate::Layout>) -> Result<Strided> {
        Ok(Strided { buffer: self.address(slot)?, dtype: self.plan.slots[slot].dtype, layout: view.clone() })
    }

    fn publish(&mut self, step: &Step) {
        for output in &step.outputs {
            let nodes = self.plan.slots[output.slot].nodes.iter().filter_map(|_| self.unpublished.pop());
            nodes.zip(self.buffers[output.slot].iter().cycle()).for_each(|(node, buffer)| node.store(buffer.clone()));
        }
        step.releases.iter().for_each(|&slot| self.buffers[slot] = None);
    }
}
