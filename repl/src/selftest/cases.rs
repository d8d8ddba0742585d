//! The cases of the self-test: the back end's conformance check, the programs in `suite/`, random loops and the
//! built-ins' examples. A program runs twice: as a user's would, and then, unless it is large, with even its tiniest
//! arrays sent through kernels.
//! Invariant: each starts with no variables, and a program with a runtime of its own, since it may count compiles.

use std::collections::HashSet;
use std::rc::Rc;
use std::{fs, io};

use frit_gpu::Runtime;
use frit_gpu::device::conformance;
use frit_interp::Captured;
use tempfile::TempDir;

use super::compare::{self, Verdict};
use super::random_loops;
use crate::session::{Options, Session};

/// Each file's path within `suite/`, and its bytes.
const SUITE: &[(&str, &[u8])] = include!(concat!(env!("OUT_DIR"), "/suite.rs"));

pub struct Case {
    /// `AREA/NAME`.
    pub name: String,
    kind: Kind,
}

enum Kind {
    Conformance,
    Program { text: String, output: Option<String> },
    RandomLoop { seed: u64, iterations: u32 },
    Example { input: String, output: String },
}

/// The slowest kinds first, so that threads finish together.
pub fn all(random_loops: u64) -> Vec<Case> {
    let mut cases = vec![Case { name: "back_end/conformance".to_owned(), kind: Kind::Conformance }];
    let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
    for &(name, bytes) in SUITE {
        let Some(stem) = name.strip_suffix(".gpu") else { continue };
        let recorded = SUITE.iter().find(|(other, _)| other.strip_suffix(".out") == Some(stem));
        let kind = Kind::Program { text: text(bytes), output: recorded.map(|&(_, bytes)| text(bytes)) };
        cases.push(Case { name: name.to_owned(), kind });
    }
    for (seed, iterations) in (0..random_loops).zip(random_loops::ITERATIONS.into_iter().cycle()) {
        let name = format!("random_loops/{seed}{}", if iterations > 100 { "_large" } else { "" });
        cases.push(Case { name, kind: Kind::RandomLoop { seed, iterations } });
    }
    let (registry, mut seen) = (frit_stdlib::registry(), HashSet::new());
    for owner in registry.modules().into_iter().chain(registry.types()) {
        for (name, help) in
            registry.members(owner).into_iter().filter_map(|name| Some((name, registry.help(owner, name)?)))
        {
            if !help.example_input.is_empty() && seen.insert(help.example_input.clone()) {
                let kind = Kind::Example { input: help.example_input, output: help.example_output };
                cases.push(Case { name: format!("examples/{owner}.{name}"), kind });
            }
        }
    }
    cases
}

/// Writes the suite to a temporary folder and goes there, so that programs find their files and leave none behind.
pub fn unpack() -> io::Result<TempDir> {
    let folder = tempfile::Builder::new().prefix("frit-selftest-").tempdir()?;
    for (name, bytes) in SUITE {
        let path = folder.path().join(name);
        path.parent().map_or(Ok(()), fs::create_dir_all)?;
        fs::write(path, bytes)?;
    }
    std::env::set_current_dir(folder.path())?;
    Ok(folder)
}

impl Case {
    /// `shared` is a runtime with these options, whose compiled kernels a case may reuse.
    pub fn run(&self, options: Options, shared: &Rc<Runtime>) -> Verdict {
        let printed = Captured::default();
        let session = |runtime| Session::over(runtime, frit_stdlib::registry(), Box::new(printed.clone()));
        match &self.kind {
            Kind::Conformance => {
                let faults = shared.device().and_then(|device| conformance::check(device.backend()));
                let faults = faults.map_err(|error| error.to_string())?;
                if faults.is_empty() { Ok(()) } else { Err(format!("{} faults: {}", faults.len(), faults.join("; "))) }
            }
            Kind::Program { text, output } => {
                let run = |is_tiny_work_on_host| {
                    let runtime = options.runtime();
                    runtime.set_tiny_work_on_host(is_tiny_work_on_host);
                    let failure = session(runtime).run_script(&self.name, text).err();
                    let (failure, found) =
                        (failure.filter(|failure| failure.exit_status != Some(0)), printed.take_stdout());
                    if let Some(expected) = compare::ExpectedError::declared_in(text) {
                        return expected.check(&self.name, text, failure.as_ref());
                    }
                    failure.map_or(Ok(()), |failure| Err(compare::gist(&failure)))?;
                    match output {
                        Some(output) => compare::outputs(&found, output),
                        None if found.is_empty() => Ok(()),
                        None => Err("it prints, but has no .out file to compare that with".to_owned()),
                    }
                };
                run(true)?;
                if self.name.ends_with("_large.gpu") {
                    return Ok(());
                }
                run(false).map_err(|fault| format!("with tiny work in kernels, {fault}"))
            }
            &Kind::RandomLoop { seed, iterations } => random_loops::check(seed, iterations, shared),
            Kind::Example { input, output } => {
                let echo =
                    session(shared.clone()).run_input("example", input).map_err(|failure| compare::gist(&failure))?;
                let all = printed.take_stdout() + &echo.unwrap_or_default().text;
                compare::outputs(all.trim_end(), output.trim_end())
            }
        }
    }
}
