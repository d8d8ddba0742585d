//! Tests of the `frit` binary, from outside. The terminal's and the kernel's are in the Python files beside this folder.

mod command_line;
mod commands;
mod devices;
mod files;
mod ipython;
mod manual;
#[cfg(feature = "rust-cells")]
mod rust_cells;
mod selftest;
mod setup;

use std::io::Write;
use std::process::{Command, Stdio};

#[derive(Debug)]
struct Run {
    status: i32,
    stdout: String,
    stderr: String,
}

/// The binary, on a machine whose real cards are hidden.
fn frit(arguments: &[&str]) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_frit"));
    command.args(arguments).env("CUDA_VISIBLE_DEVICES", "").env("FRIT_DEVICE", "cpu").env_remove("FRIT_EMULATED_GPUS");
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    command
}

/// The binary, with two emulated cards and the choice of device left to it.
fn emulated(arguments: &[&str]) -> Command {
    let mut command = frit(arguments);
    command.env("FRIT_EMULATED_GPUS", "2").env_remove("FRIT_DEVICE");
    command
}

fn run(command: &mut Command, input: &str) -> Run {
    let mut child = command.spawn().unwrap();
    // It may end without reading.
    _ = child.stdin.take().unwrap().write_all(input.as_bytes());
    let output = child.wait_with_output().unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    Run { status: output.status.code().unwrap(), stdout: text(output.stdout), stderr: text(output.stderr) }
}

/// What a session on the CPU prints, if it meets no error.
fn session(input: &str) -> String {
    let run = run(&mut frit(&["-i"]), input);
    assert_eq!((run.status, run.stderr.as_str()), (0, ""), "{input}");
    run.stdout
}

#[track_caller]
fn assert_has(text: &str, parts: &[&str]) {
    let mut rest = text;
    for part in parts {
        let Some((_, after)) = rest.split_once(part) else {
            panic!("{part:?} is missing, or out of order, in:\n{text}")
        };
        rest = after;
    }
}
