//! `%time`, `%timeit` and `%profile`.
//! Invariant: a time starts with the devices idle, ends when the statement's arrays are stored, and omits compiling.

use std::time::Instant;

use frit_gpu::device::{StepReport, size_text};
use frit_interp::{Command, Interpreter, PythonCost, Result, Span, Value};
use indexmap::IndexMap;

use super::arguments::take_option;
use super::statement::Statement;
use super::{misuse, say, show_table};
use crate::units;

/// `%timeit` makes each run last about this long, and takes fewer runs of a statement too slow for them all to fit.
const RUN_SECONDS: f64 = 0.1;
const TOTAL_SECONDS: f64 = 5.0;
const RUNS: u64 = 7;

const PROFILE_ROWS: usize = 20;
const SOURCE_CHARACTERS: usize = 36;

struct Timing {
    seconds: f64,
    launches: u64,
    compiles: u64,
    compile_seconds: f64,
}

fn measure<T>(interp: &mut Interpreter, work: impl FnOnce(&mut Interpreter) -> Result<T>) -> Result<(T, Timing)> {
    interp.settle()?;
    interp.runtime().wait()?;
    let (before, start) = (interp.runtime().stats()?, Instant::now());
    let result = interp.repeatedly(work)?;
    let (elapsed, after) = (start.elapsed().as_secs_f64(), interp.runtime().stats()?);
    let compile_seconds = after.compile_seconds - before.compile_seconds;
    let (launches, compiles) = (after.launches - before.launches, after.compiles - before.compiles);
    Ok((result, Timing { seconds: (elapsed - compile_seconds).max(0.0), launches, compiles, compile_seconds }))
}

/// The end of a report, which is empty if nothing was compiled.
fn compiling(kernels: u64, seconds: f64) -> String {
    match kernels {
        0 => String::new(),
        _ => format!(", plus {} to compile {}", units::seconds(seconds), units::count(kernels, "kernel")),
    }
}

pub fn time(interp: &mut Interpreter, command: &Command) -> Result<Value> {
    let mut statement = Statement::required(interp, command, &command.argument)?;
    let (value, timing) = measure(interp, |interp| statement.complete(interp))?;
    let launches =
        if timing.launches > 0 { format!(" in {}", units::count(timing.launches, "launch")) } else { "".into() };
    let compiling = compiling(timing.compiles, timing.compile_seconds);
    say(interp, format!("{}{launches}{compiling}", units::seconds(timing.seconds)))?;
    Ok(value)
}

pub fn timeit(interp: &mut Interpreter, command: &Command) -> Result<Value> {
    let (rest, loops, runs) = repetitions(command)?;
    let mut statement = Statement::required(interp, command, rest)?;
    let (mut compiles, mut compile_seconds) = (0, 0.0);
    let mut run = |loops: u64| -> Result<Timing> {
        let once = |interp: &mut Interpreter, statement: &mut Statement| {
            interp.check_interrupt().and_then(|()| statement.complete(interp)).map(drop)
        };
        let ((), timing) = measure(interp, |interp| (0..loops).try_for_each(|_| once(interp, &mut statement)))?;
        (compiles, compile_seconds) = (compiles + timing.compiles, compile_seconds + timing.compile_seconds);
        Ok(timing)
    };

    // The first run also fills the memory pool, so it is a poor guide to the rest unless it is long.
    let (mut tried, mut seconds) = (1, run(1)?.seconds);
    if loops.is_none() && seconds < 1.0 {
        seconds = run(1)?.seconds;
        while seconds < RUN_SECONDS / 3.0 {
            tried *= 10;
            seconds = run(tried)?.seconds;
        }
    }
    let loops = loops.unwrap_or(tried);
    let runs = runs.unwrap_or(((TOTAL_SECONDS * tried as f64 / (seconds * loops as f64)) as u64).clamp(1, RUNS));
    let timings = (0..runs).map(|_| run(loops)).collect::<Result<Vec<_>>>()?;

    let each = || timings.iter().map(|timing| timing.seconds / loops as f64);
    let mean = each().sum::<f64>() / runs as f64;
    let deviation = (each().map(|time| (time - mean).powi(2)).sum::<f64>() / runs as f64).sqrt();
    let [mean, deviation, best] = [mean, deviation, each().fold(f64::INFINITY, f64::min)].map(units::seconds);
    let launches = timings.last().map_or(0, |timing| timing.launches / loops);
    let (runs, loops) = (units::count(runs, "run"), units::count(loops, "loop"));
    say(interp, format!("{mean} ± {deviation} per loop (best {best}; {runs} of {loops})"))?;
    if launches + compiles > 0 {
        say(interp, format!("{} per loop{}", units::count(launches, "launch"), compiling(compiles, compile_seconds)))?;
    }
    Ok(Value::None)
}

/// The statement, and the loops and runs asked for.
fn repetitions(command: &Command) -> Result<(&str, Option<u64>, Option<u64>)> {
    let (mut rest, mut counts) = (command.argument.as_str(), [None, None]);
    while let Some((which, text)) =
        [0, 1].into_iter().find_map(|at| Some((at, take_option(&mut rest, ["-n", "-r"][at])?)))
    {
        let count = text.parse().ok().filter(|&count| count > 0);
        counts[which] = Some(count.ok_or_else(|| misuse(command, format!("'{text}' is not a count of 1 or more")))?);
    }
    Ok((rest, counts[0], counts[1]))
}

/// All the launches of one kernel from one place in the source.
#[derive(Default)]
struct Total {
    launches: usize,
    seconds: f64,
    bytes: u64,
}

pub fn profile(interp: &mut Interpreter, command: &Command) -> Result<Value> {
    let mut statement = Statement::required(interp, command, &command.argument)?;
    let runtime = interp.runtime().clone();
    let outer_costs = interp.python.costs.replace(Default::default());
    let measured = measure(interp, |interp| {
        let ((value, steps), loops) = interp.watching_loops(|interp| runtime.profile(|| statement.complete(interp)));
        Ok((value?, steps, loops))
    });
    let costs = std::mem::replace(&mut interp.python.costs, outer_costs);
    let ((value, steps, loops), timing) = measured?;
    let totals = totals(&steps);
    let in_kernels = totals.values().fold(0.0, |sum, total| sum + total.seconds);
    let peak = runtime.peak_bandwidth()?;

    let row = |(&(origin, name), total): (&(Span, &str), &Total)| {
        let rate = Some(total.bytes as f64 / total.seconds).filter(|rate| rate.is_normal());
        let [line, source] = place_of(interp, origin);
        vec![
            line,
            source,
            units::clipped(name, SOURCE_CHARACTERS / 2),
            total.launches.to_string(),
            units::seconds(total.seconds),
            rate.map(|rate| units::three_digits(rate / 1e9)).unwrap_or_default(),
            rate.zip(peak).map(|(rate, peak)| format!("{:.0}%", 100.0 * rate / peak)).unwrap_or_default(),
        ]
    };
    let rows: Vec<_> = totals.iter().take(PROFILE_ROWS).map(row).collect();
    if !rows.is_empty() {
        show_table(interp, &["line", "source", "kernel", "launches", "time", "GB/s", "of peak"], rows)?;
    }
    if totals.len() > PROFILE_ROWS {
        say(interp, format!("and {} quicker ones", totals.len() - PROFILE_ROWS))?;
    }
    for resources in super::explain::resources(&steps) {
        say(interp, format!("{resources}."))?;
    }
    show_python_costs(interp, costs.into_iter().flatten().collect())?;
    super::explain::explain_loops(interp, &loops)?;
    let [kernels, all] = [in_kernels, timing.seconds.max(in_kernels)].map(units::seconds);
    let (launches, compiling) =
        (units::count(timing.launches, "launch"), compiling(timing.compiles, timing.compile_seconds));
    say(interp, format!("{kernels} in {launches}, of {all} in all{compiling}"))?;
    Ok(value)
}

fn place_of(interp: &Interpreter, origin: Span) -> [String; 2] {
    let line = interp.sources().locate(origin).map(|place| place.to_string()).unwrap_or_default();
    [line, units::clipped(&interp.sources().text(origin).unwrap_or_default(), SOURCE_CHARACTERS)]
}

fn show_python_costs(interp: &mut Interpreter, mut costs: Vec<(Span, PythonCost)>) -> Result<()> {
    costs.sort_by(|(_, a), (_, b)| b.seconds.total_cmp(&a.seconds));
    let row = |(origin, cost): &(Span, PythonCost)| {
        let [line, source] = place_of(interp, *origin);
        vec![line, source, cost.calls.to_string(), units::seconds(cost.seconds), size_text(cost.bytes_copied)]
    };
    let rows: Vec<_> = costs.iter().take(PROFILE_ROWS).map(row).collect();
    if !rows.is_empty() {
        show_table(interp, &["line", "source", "calls", "time in Python", "copied"], rows)?;
    }
    Ok(())
}

/// Slowest first.
fn totals(steps: &[StepReport]) -> IndexMap<(Span, &str), Total> {
    let mut totals = IndexMap::<_, Total>::new();
    for step in steps {
        let Some(slowest) = step.launches.iter().max_by(|a, b| a.seconds.total_cmp(&b.seconds)) else { continue };
        let total = totals.entry((Span::from_bits(step.origin.0), slowest.name.as_str())).or_default();
        total.launches += step.launches.len();
        total.seconds += step.launches.iter().map(|launch| launch.seconds).sum::<f64>();
        total.bytes += step.bytes_read + step.bytes_written;
    }
    totals.sort_by(|_, a, _, b| b.seconds.total_cmp(&a.seconds));
    totals
}
