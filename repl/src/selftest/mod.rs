//! `frit selftest`: runs the cases built into the binary on each back end, and sums up by area.
//! Invariant: it needs no file from the source tree, and says what it left out.

mod cases;
mod compare;
mod random_loops;

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Instant;
use std::{io, thread};

use cases::Case;
use frit_gpu::{DeviceId, Interrupt};
use frit_interp::Table;
use frit_interp::limits::STACK_BYTES;

use crate::process::{self, SecondInterrupt};
use crate::session::Options;
use crate::{console, units};

/// Compiling kernels takes most of the time, and the driver compiles on as many threads as call it.
const MOST_THREADS: usize = 16;
const FAULTS_PER_AREA: usize = 10;
const FAULT_CHARACTERS: usize = 300;

#[derive(clap::Args)]
pub struct Selection {
    /// Run only the cases with one of these in their names, which are AREA/NAME
    #[arg(value_name = "FILTER")]
    filters: Vec<String>,

    /// Leave out the cases with TEXT in their names
    #[arg(long, value_name = "TEXT")]
    skip: Vec<String>,

    /// How many random loops to try
    #[arg(long, value_name = "COUNT", default_value_t = 30)]
    random_loops: u16,
}

impl Selection {
    fn includes(&self, name: &str) -> bool {
        let matches = |texts: &[String]| texts.iter().any(|text| name.contains(text));
        (self.filters.is_empty() || matches(&self.filters)) && !matches(&self.skip)
    }
}

pub fn run(selection: &Selection, options: Options) -> i32 {
    // It stays open throughout, so that each case finds the card's context ready.
    let runtime = options.runtime();
    let cases: Vec<Case> =
        cases::all(selection.random_loops.into()).into_iter().filter(|case| selection.includes(&case.name)).collect();
    if cases.is_empty() {
        console::complain("no case has such a name");
        return process::WRONG_CALL;
    }
    let stop = Interrupt::default();
    process::catch_interrupts(&stop, SecondInterrupt::Exits);
    let folder = match cases::unpack() {
        Ok(folder) => folder,
        Err(error) => {
            console::complain(format_args!("cannot write the test programs to a temporary folder: {error}"));
            return process::FAILURE;
        }
    };
    let mut devices = match runtime.current_device() {
        Ok((id, _)) => vec![id],
        Err(error) => {
            console::complain(error.message);
            return process::WRONG_CALL;
        }
    };
    if options.device.is_none() && devices != [DeviceId::Cpu] {
        devices.push(DeviceId::Cpu);
    }

    let mut failures = 0;
    for id in devices {
        let name = runtime.open_device(id).map(|device| device.backend().name()).unwrap_or_default();
        console::say(format_args!("{id} ({name})"));
        _ = console::flush();
        let start = Instant::now();
        let faults = run_all(&cases, Options { device: Some(id), ..options }, &stop);
        if stop.is_raised() {
            return process::INTERRUPTED;
        }
        let failed = summarise(&cases, &faults);
        let time = units::seconds(start.elapsed().as_secs_f64());
        console::say(format_args!("{} passed, {failed} failed on {id}, in {time}\n", cases.len() - failed));
        failures += failed;
    }
    if let Some(reason) = runtime.why_no_gpu() {
        console::say(format_args!(
            "Left out for want of a GPU: {}. {}",
            units::count(cases.len(), "case"),
            reason.message
        ));
    }
    drop(folder);
    if failures == 0 { process::SUCCESS } else { process::FAILURE }
}

/// What is wrong with each case, if anything.
fn run_all(cases: &[Case], options: Options, stop: &Interrupt) -> Vec<Option<String>> {
    let next = AtomicUsize::new(0);
    let work = || {
        let shared = options.runtime();
        let claimed = std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed));
        let claimed = claimed.take_while(|&at| at < cases.len() && !stop.is_raised());
        claimed.map(|at| (at, cases[at].run(options, &shared).err())).collect::<Vec<_>>()
    };
    let mut faults = vec![Some("the thread that ran it failed".to_owned()); cases.len()];
    thread::scope(|scope| {
        let count = thread::available_parallelism().map_or(1, usize::from).min(MOST_THREADS);
        let spawn = |_| thread::Builder::new().stack_size(STACK_BYTES).spawn_scoped(scope, work);
        let threads: Vec<io::Result<_>> = (0..count).map(spawn).collect();
        for (at, fault) in threads.into_iter().flatten().flat_map(|thread| thread.join().unwrap_or_default()) {
            faults[at] = fault;
        }
    });
    faults
}

/// Shows the counts for each area and the first few faults in each, and gives the number of faults.
fn summarise(cases: &[Case], faults: &[Option<String>]) -> usize {
    let mut areas = BTreeMap::<&str, (usize, Vec<String>)>::new();
    for (case, fault) in cases.iter().zip(faults) {
        let (passed, failed) = areas.entry(case.name.split('/').next().unwrap_or_default()).or_default();
        match fault {
            None => *passed += 1,
            Some(fault) => failed.push(format!("{}: {}", case.name, units::clipped(fault, FAULT_CHARACTERS))),
        }
    }
    let rows = areas
        .iter()
        .map(|(area, (passed, failed))| vec![format!("  {area}"), passed.to_string(), failed.len().to_string()]);
    let header = ["  area", "passed", "failed"].map(str::to_owned).into();
    console::say(Table { header, rows: rows.collect() }.to_text());
    for (area, (_, failed)) in &areas {
        failed.iter().take(FAULTS_PER_AREA).for_each(|fault| console::say(format_args!("FAILED {fault}")));
        if failed.len() > FAULTS_PER_AREA {
            console::say(format_args!("and {} more in {area}", failed.len() - FAULTS_PER_AREA));
        }
    }
    faults.iter().flatten().count()
}
