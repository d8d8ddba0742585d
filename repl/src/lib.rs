//! The `frit` program: a script runner, a terminal and a Jupyter kernel, all over one `Session`.
//! Invariant: only this crate knows a terminal or a socket.

#![doc(hidden)]

mod assist;
mod cli;
mod commands;
mod console;
mod doctor;
mod embedding;
mod failure;
mod html;
mod job;
mod jupyter;
mod libs;
mod process;
mod reference;
mod script;
mod selftest;
mod session;
mod terminal;
mod units;
mod variables;

use std::ffi::OsString;
use std::io::{self, IsTerminal};

use clap::{CommandFactory, Parser};
use cli::{Cli, Tool};
pub use embedding::{Embedding, run_embedded};
pub use process::exit;
use session::Worker;

/// The evaluator makes and frees a few small objects for each array operation, which this does in half the time.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// The whole program, which ends the process.
///
/// # Safety
/// The process has no other thread yet.
pub unsafe fn main() -> ! {
    // evcxr runs this program again, to load cells and to wrap rustc. Such a run ends here.
    commands::rust::runtime_hook();
    // SAFETY: the caller's promise.
    unsafe { frit_gpu::cuda::KernelCache::configure() };
    process::exit(run(std::env::args_os().collect()))
}

/// Gives the exit status.
fn run(arguments: Vec<OsString>) -> i32 {
    let cli = Cli::parse_from(arguments);
    // Coloured forms are made regardless; each front end decides whether to show them.
    colored::control::set_override(true);
    let status = match &cli.tool {
        _ if cli.numpy_random && embedding::embedding().is_none() => {
            console::complain("--numpy-random needs Python: install frit with pip");
            process::WRONG_CALL
        }
        None => run_program(&cli),
        Some(_) if cli.code.is_some() || cli.interactive => {
            console::complain("-c and -i do not go with a command");
            process::WRONG_CALL
        }
        Some(Tool::Doctor { json }) => doctor::run(*json),
        Some(Tool::Selftest(selection)) => selftest::run(selection, cli.options()),
        Some(Tool::Kernel(kernel)) => jupyter::run(kernel, cli.options()),
        Some(Tool::Libs(libs)) => libs::run(libs),
        Some(Tool::Reference) => {
            console::say(reference::markdown(&frit_stdlib::registry()));
            process::SUCCESS
        }
        Some(Tool::Completions { shell }) => {
            let mut script = Vec::new();
            clap_complete::generate(*shell, &mut Cli::command(), "frit", &mut script);
            console::say(String::from_utf8_lossy(&script).trim_end());
            process::SUCCESS
        }
    };
    commands::rust::shut_down();
    status
}

/// A script, a session, or one and then the other.
fn run_program(cli: &Cli) -> i32 {
    // First, so that the driver starts while the script is read.
    let worker = Worker::start(cli.options(), || Box::new(console::Console));
    let has_script = match cli.arguments.first() {
        _ if cli.code.is_some() => true,
        Some(file) => file != "-" || !cli.interactive,
        None => !cli.interactive && !io::stdin().is_terminal(),
    };
    let status = if has_script { script::run(cli, &worker) } else { None };
    job::leave(&worker, status.unwrap_or_else(|| terminal::run(&worker)))
}
