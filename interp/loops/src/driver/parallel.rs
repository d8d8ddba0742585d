//! Runs a `prange` loop as one kernel. If its iterations turn out to clash, what they wrote is put back, and the loop runs
//! again in order.
//!
//! Invariant: results, output and errors are those of the same loop over `range`, up to its first failing iteration.

use std::rc::Rc;

use frit_gpu::DeviceId;
use frit_gpu::device::Device;
use frit_interp::code::{Code, LoopId};
use frit_interp::{ErrorKind, Interpreter, Range, Result};

use super::backups::Backups;
use super::results::{Failure, Results};
use super::settings::Settings;
use super::site::Site;
use crate::Refusal;
use crate::launch::Launch;
use crate::map;
use crate::nest::Cause;
use crate::specialise::{Root, RootKind};

/// How one try at a loop ended.
enum Attempt {
    Done,
    /// It must run on this device, where its arrays are placed.
    Elsewhere(Rc<Device>),
    /// It has changed nothing, and must run again with exact checks.
    Suspect,
    /// It has changed nothing, and must run in order.
    Clashed(Refusal),
    Refused(Refusal),
}

/// Returns false if the interpreter must run the loop after all.
pub fn run(interp: &mut Interpreter, site: &Site, code: &Rc<Code>, id: LoopId, range: Range) -> Result<bool> {
    if !interp.state::<Settings>().compiles_parallel {
        return Ok(false);
    }
    let root = Root { code, id, kind: RootKind::Parallel, leaves_arrays: false };
    interp.blame(root.each().span);
    let (mut device, mut is_in_order) = (interp.runtime().device()?, false);
    loop {
        match attempt(interp, site, &root, range, &device, is_in_order).map_err(|error| error.at(root.each().span))? {
            Attempt::Done => return Ok(true),
            Attempt::Elsewhere(placed) => device = placed,
            Attempt::Suspect => site.shares_elements.set(true),
            Attempt::Clashed(clash) => {
                give_notice(interp, site, "in order, on one CPU thread", &clash);
                (device, is_in_order) = (interp.runtime().open_device(DeviceId::Cpu)?, true);
            }
            Attempt::Refused(refusal) => {
                give_notice(interp, site, "in the interpreter", &refusal);
                return Ok(false);
            }
        }
    }
}

fn attempt(
    interp: &mut Interpreter,
    site: &Site,
    root: &Root<'_>,
    range: Range,
    device: &Rc<Device>,
    is_in_order: bool,
) -> Result<Attempt> {
    let refused = |reason: &str| Ok(Attempt::Refused(Refusal(reason.into(), root.each().span)));
    let (variant, bound) = site.variant(interp, root, &[range.into()], device)?;
    if bound.is_traced {
        return refused("a derivative is taken through it");
    }
    if !is_in_order
        && let placed = interp.runtime().device_for(bound.arrays.iter().flatten())?
        && placed.id() != device.id()
    {
        return Ok(Attempt::Elsewhere(placed));
    }
    let (compiled, analysis) = match &variant.outcome {
        Ok(compiled) => (compiled, compiled.analysis.as_ref().expect("a parallel nest has been analysed")),
        Err(refusal) => return Ok(Attempt::Refused(refusal.clone())),
    };
    let counts: Vec<i128> = compiled.axes.iter().map(|axis| bound.evaluate(&axis.count).0).collect();
    let parallel = compiled.plan(analysis, &counts, &bound, !range.checked);
    let may_skip_checks = parallel.is_checked() && interp.state::<Settings>().may_skip_checks;
    let is_in_order = is_in_order
        || (may_skip_checks && map::is_quicker_in_order(&compiled.nest, &parallel, counts[0], &bound, device.target()));
    let iterations = counts[..parallel.rank].iter().fold(1, |total: i128, &count| total.saturating_mul(count));
    let may_screen = !site.shares_elements.get() && iterations >= interp.state::<Settings>().screened_from;
    let plan = match is_in_order {
        true => Rc::new(parallel.in_order()),
        false => may_screen.then(|| parallel.screened()).flatten().map_or_else(|| parallel.clone(), Rc::new),
    };
    let program = match compiled.program(&variant, &plan, &bound) {
        Ok(program) => program,
        Err(reason) => return refused(reason),
    };

    let may_give_up = program.reports.faults.iter().any(|fault| fault.cause == Cause::Dependence);
    // Otherwise a second run writes the same places. The interpreter's random draws are not the kernel's.
    let needs_backups = ((plan.is_checked() || may_give_up) && analysis.reads_what_it_writes(&compiled.nest))
        || (may_give_up && !program.reports.streams.is_empty());
    let written = program.needs.written.iter().filter(|_| needs_backups).map(|&input| bound.array(input));
    let backups = Backups::of(interp.runtime(), written)?;
    let (variables, for_gpu) = (&compiled.nest.variables, compiled.for_gpu(&variant, &parallel));
    let launch = Launch {
        program: &program,
        inputs: &variant.inputs,
        variables,
        bound: &bound,
        counts: &counts[..plan.rank],
        scheduled: None,
        grid: None,
        for_gpu,
        work: device.target().launch_limit.map_or(0, |_| map::longest_work(&compiled.nest, &plan, counts[0], &bound)),
    };
    let outcome = match launch.run(interp, device) {
        Err(error) if error.kind() == ErrorKind::MemoryError && plan.is_checked() => {
            return Ok(Attempt::Clashed(Refusal(
                "there is no memory to check that its iterations are independent".into(),
                root.each().span,
            )));
        }
        other => other?,
    };
    let results = Results { launch: &launch, outcome: &outcome, compiled };
    if let Some(clash) = results.clash(interp) {
        backups.restore(interp.runtime())?;
        return Ok(if plan.is_screened { Attempt::Suspect } else { Attempt::Clashed(clash) });
    }
    let failure = match results.failure(interp)? {
        Some(Failure::Dependence(refusal)) => {
            backups.restore(interp.runtime())?;
            return Ok(Attempt::Refused(refusal));
        }
        Some(Failure::Error(iteration, error)) => Some((iteration, error)),
        None => None,
    };
    drop(backups);
    launch.commit(interp, &outcome, failure.is_some())?;
    results.print(interp, failure.as_ref().map_or(u64::MAX, |(iteration, _)| *iteration))?;
    if let Some((_, error)) = failure {
        return Err(error);
    }
    results.assign_variables(interp)?;
    analysis.lost.iter().for_each(|&variable| interp.lose(variables[variable].place, &variables[variable].name));
    Ok(Attempt::Done)
}

fn give_notice(interp: &mut Interpreter, site: &Site, how: &str, Refusal(reason, span): &Refusal) {
    if !site.has_given_notice.replace(true) {
        let place = interp
            .sources()
            .locate(*span)
            .map_or(String::new(), |place| format!("{}:{}: ", place.source.name, place.line));
        interp.notice(&format!("{place}this prange loop runs {how}, because {reason}"));
    }
}
