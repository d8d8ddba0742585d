//! `%explain`: a plan in plain words.

use std::fmt::Write;

use colored::Colorize;
use frit_gpu::device::StepReport;
use frit_interp::{Command, Display, Interpreter, Result, Span, Value};
use indexmap::{IndexMap, IndexSet};

use super::say;
use super::statement::Statement;
use crate::units;

const MOST_STEPS: usize = 30;
const MOST_OPERATIONS: usize = 16;
const SOURCE_CHARACTERS: usize = 56;
const WIDTH: usize = 100;
const NARROWEST: usize = 40;

pub fn explain(interp: &mut Interpreter, command: &Command) -> Result<Value> {
    let mut statement = Statement::required(interp, command, &command.argument)?;
    let (steps, loops) = interp.watching_loops(|interp| statement.steps(interp, false));
    let (ran, pending) = steps?;
    explain_loops(interp, &loops)?;
    if ran.is_empty() && pending.is_empty() {
        if !loops.is_empty() {
            return Ok(Value::None);
        }
        return say(
            interp,
            "This needs no kernel: it is stored already, is so small that the host computes it, or holds no array.",
        );
    }
    let summary = summary(interp, &ran, &pending)?;
    // A notebook wraps lines itself, at a width that the kernel cannot know.
    let width = if interp.output().is_notebook() { u32::MAX as usize } else { width(interp) };
    let (mut text, mut ansi) = (summary.clone(), summary);
    let steps = ran.iter().map(|step| (step, true)).chain(pending.iter().map(|step| (step, false)));
    for (index, (step, has_run)) in steps.enumerate().take(MOST_STEPS) {
        let (heading, details) = (heading(interp, index + 1, step), details(step, has_run, width));
        _ = write!(text, "\n\n{heading}{details}");
        _ = write!(ansi, "\n\n{}{details}", heading.bold());
    }
    interp.display(&Display { ansi: Some(ansi), ..Display::text(text) })?;
    match (ran.len() + pending.len()).saturating_sub(MOST_STEPS) {
        0 => Ok(Value::None),
        more => say(interp, format!("\nand {more} more")),
    }
}

/// What each distinct kernel by hand takes of the device.
pub fn resources(steps: &[StepReport]) -> IndexSet<&str> {
    steps.iter().map(|step| step.resources.as_str()).filter(|text| !text.is_empty()).collect()
}

/// Says what became of each plain loop.
pub fn explain_loops(interp: &mut Interpreter, loops: &[(Span, String)]) -> Result<()> {
    let width = width(interp);
    for (span, verdict) in loops.iter().take(MOST_STEPS) {
        let Some((source, place)) = interp.sources().text(*span).zip(interp.sources().locate(*span)) else { continue };
        let heading = format!("Loop: {}  ({place})", units::clipped(&source, SOURCE_CHARACTERS));
        let layout = textwrap::Options::new(width).initial_indent("   ").subsequent_indent("   ");
        say(interp, format!("{heading}\n{}", textwrap::fill(verdict, &layout)))?;
    }
    Ok(())
}

fn width(interp: &mut Interpreter) -> usize {
    interp.output().columns().unwrap_or(WIDTH).clamp(NARROWEST, WIDTH)
}

fn summary(interp: &Interpreter, ran: &[StepReport], pending: &[StepReport]) -> Result<String> {
    let steps = || ran.iter().chain(pending);
    let bytes = steps().fold(0_u64, |sum, step| sum.saturating_add(step.bytes_read).saturating_add(step.bytes_written));
    let (id, _) = interp.runtime().current_device()?;
    let launches = steps().map(|step| step.launches.len()).sum::<usize>();
    let mut summary = format!("On {id} this takes {}", units::count(steps().count(), "kernel"));
    if launches != steps().count() {
        _ = write!(summary, " in {}", units::count(launches, "launch"));
    }
    _ = write!(summary, " and moves {}", units::bytes(bytes));
    // Below a microsecond, the launches cost more than the bytes.
    if let Some(least) = interp.runtime().peak_bandwidth()?.map(|peak| bytes as f64 / peak).filter(|&time| time > 1e-6)
    {
        _ = write!(summary, ", which needs at least {}", units::seconds(least));
    }
    Ok(summary + ".")
}

fn heading(interp: &Interpreter, number: usize, step: &StepReport) -> String {
    let span = Span::from_bits(step.origin.0);
    match interp.sources().text(span).zip(interp.sources().locate(span)) {
        Some((source, place)) => format!("{number}. {}  ({place})", units::clipped(&source, SOURCE_CHARACTERS)),
        None => format!("{number}."),
    }
}

fn details(step: &StepReport, has_run: bool, width: usize) -> String {
    let [read, written] = [step.bytes_read, step.bytes_written].map(|bytes| match bytes {
        0 => "nothing".to_owned(),
        _ => units::bytes(bytes),
    });
    let outputs = if step.outputs.is_empty() { String::new() } else { format!(": {}", step.outputs.join(", ")) };
    let moves = format!("Reads {read} and writes {written}{outputs}");
    let reason = match step.reason.as_str() {
        _ if has_run => "It has run already: a loop, or a value that the code needed at once, ended it".to_owned(),
        "" => String::new(),
        reason => format!("It ends here because {reason}"),
    };
    let schedule = if step.schedule.is_empty() { String::new() } else { format!("Schedule: {}", step.schedule) };
    let layout = textwrap::Options::new(width).initial_indent("   ").subsequent_indent("     ");
    let sentences =
        [fusion(step), moves, reason, schedule, step.resources.clone()].into_iter().filter(|text| !text.is_empty());
    sentences.map(|text| format!("\n{}", textwrap::fill(&format!("{text}."), &layout))).collect()
}

fn fusion(step: &StepReport) -> String {
    let mut counts = IndexMap::<&str, usize>::new();
    for (name, _) in &step.operations {
        *counts.entry(name).or_default() += 1;
    }
    let named =
        |(name, count): (&&str, &usize)| if *count == 1 { name.to_string() } else { format!("{name} ×{count}") };
    let mut names: Vec<String> = counts.iter().take(MOST_OPERATIONS).map(named).collect();
    if counts.len() > MOST_OPERATIONS {
        names.push("and others".to_owned());
    }
    match step.operations.len() {
        0 => String::new(),
        1 => format!("Does one operation: {}", names[0]),
        count => format!("Fuses {count} operations: {}", names.join(", ")),
    }
}
