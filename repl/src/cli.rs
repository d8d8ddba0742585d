//! The command line.
//! Invariant: a wrong call ends with status 2 before anything has run.

use std::ffi::OsString;

use clap::{Parser, Subcommand, ValueHint};
use frit_gpu::DeviceId;

use crate::jupyter::Kernel;
use crate::libs::Libs;
use crate::selftest::Selection;
use crate::session::Options;

const USAGE: &str = "frit [OPTIONS] [FILE.gpu [ARGS]... | -c CODE | -]\n       frit [OPTIONS] COMMAND";

const POINTER: &str = "The language is Python, with NumPy built in: frit -c 'print(mean(rand(10**6)))'
In the REPL, %help lists the commands, and NAME? describes a function.";

#[derive(Parser)]
#[command(name = "frit", version, about, disable_help_subcommand = true, override_usage = USAGE, after_help = POINTER)]
pub struct Cli {
    /// Where arrays are computed: auto, cpu or cuda:N
    #[arg(long, global = true, env = "FRIT_DEVICE", default_value = "auto", value_parser = device)]
    device: DeviceChoice,

    /// Trade exact, repeatable results for speed on a GPU
    #[arg(long, global = true)]
    fast_math: bool,

    /// Hand np.random to NumPy itself, so that a seeded program repeats its old output
    #[arg(long, global = true)]
    pub numpy_random: bool,

    /// Run CODE instead of a file
    #[arg(short = 'c', value_name = "CODE", allow_hyphen_values = true)]
    pub code: Option<String>,

    /// Read standard input as a session, after any script: values echo, and errors do not end it
    #[arg(short = 'i')]
    pub interactive: bool,

    /// The script (- for standard input) and its arguments; with none, the REPL starts
    #[arg(value_name = "FILE.gpu", trailing_var_arg = true, value_hint = ValueHint::FilePath)]
    pub arguments: Vec<OsString>,

    #[command(subcommand)]
    pub tool: Option<Tool>,
}

#[derive(Subcommand)]
pub enum Tool {
    /// Check the driver, the devices and the optional libraries
    Doctor {
        /// Write the findings as JSON
        #[arg(long)]
        json: bool,
    },
    /// Run frit's own test programs on the CPU and on a GPU, or only on --device
    Selftest(Selection),
    /// Use frit in Jupyter
    #[command(subcommand)]
    Kernel(Kernel),
    /// Manage NVIDIA's optional libraries
    #[command(subcommand)]
    Libs(Libs),
    /// Write the function reference to standard output, as Markdown
    Reference,
    /// Write a shell's completions for frit to standard output
    Completions { shell: clap_complete::Shell },
}

/// `None` leaves the choice to the runtime.
#[derive(Clone, Copy)]
struct DeviceChoice(Option<DeviceId>);

fn device(text: &str) -> Result<DeviceChoice, &'static str> {
    match text {
        "auto" | "" => Ok(DeviceChoice(None)),
        _ => text.parse().map(|id| DeviceChoice(Some(id))).map_err(|_| "write auto, cpu or cuda:N"),
    }
}

impl Cli {
    pub fn options(&self) -> Options {
        Options { device: self.device.0, fast_math: self.fast_math, numpy_random: self.numpy_random }
    }
}
