//! Runs another program, with its output going where the session's does.
//! Invariant: Ctrl-C ends it, and nothing that it leaves in the background holds the session up.

use std::fs::File;
use std::io::{self, Read};
use std::os::fd::OwnedFd;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Child, Command, ExitStatus, Stdio};

use frit_interp::{Error, Interpreter, Result, error};

use crate::console;

/// How long Ctrl-C may go unseen while a pipe is silent.
const POLL_MILLISECONDS: u16 = 10;
const READ_BYTES: usize = 64 << 10;
/// Once the program has ended, all that it wrote is in the pipes, and Linux lets a pipe grow to 1 MiB.
const LAST_READS: usize = (1 << 20) / READ_BYTES;

/// Gives its exit status. With `kept`, its output is added to that instead of being shown.
pub fn run(interp: &mut Interpreter, mut program: Command, mut kept: Option<&mut String>) -> Result<i32> {
    interp.settle()?;
    interp.output().flush()?;
    let failed = |error: io::Error| error!(OSError, "cannot start a shell: {error}");
    if kept.is_none() && interp.output().columns().is_some() {
        // It may be an editor, and Ctrl-C is its own affair.
        let status = console::lend_terminal(|| program.status()).map_err(failed)?;
        console::end_unseen_line();
        if status.signal() == Some(libc::SIGINT) || status.code() == Some(128 + libc::SIGINT) {
            return Err(Error::interrupted());
        }
        interp.runtime().interrupt().clear();
        return Ok(number(status));
    }
    let is_notebook = interp.output().is_notebook();
    let (output, writer) = io::pipe()?;
    let mut streams = vec![Stream::new(output.into(), false)];
    // A notebook would show a program's progress and warnings as a failure.
    if is_notebook || kept.is_some() {
        program.stderr(writer.try_clone()?);
    } else {
        let (errors, writer) = io::pipe()?;
        program.stderr(writer);
        streams.push(Stream::new(errors.into(), true));
    }
    if is_notebook {
        program.stdin(Stdio::null()).process_group(0);
    }
    let mut child = Running { child: program.stdout(writer).spawn().map_err(failed)?, leads_group: is_notebook };
    drop(program);
    let mut last_reads = LAST_READS;
    loop {
        let status = child.child.try_wait()?;
        let mut is_silent = true;
        for stream in &mut streams {
            let Some(text) = stream.read(if status.is_some() { 0 } else { POLL_MILLISECONDS })? else { continue };
            is_silent = false;
            match &mut kept {
                Some(kept) => frit_interp::limits::push_text(kept, &text)?,
                None if stream.is_errors => interp.output().stderr(&text)?,
                None => interp.print(&text)?,
            }
        }
        interp.check_interrupt()?;
        match status {
            Some(status) if is_silent || last_reads == 0 => return Ok(number(status)),
            Some(_) => last_reads -= 1,
            None => {}
        }
    }
}

fn number(status: ExitStatus) -> i32 {
    status.code().unwrap_or_else(|| -status.signal().unwrap_or(0))
}

/// Ends the program if the session stops waiting for it.
struct Running {
    child: Child,
    leads_group: bool,
}

impl Drop for Running {
    fn drop(&mut self) {
        if let Ok(None) = self.child.try_wait() {
            let id = self.child.id() as libc::pid_t;
            // SAFETY: it has no preconditions. The child has not been waited for, so the number is still its own.
            unsafe { libc::kill(if self.leads_group { -id } else { id }, libc::SIGKILL) };
            _ = self.child.wait();
        }
    }
}

struct Stream {
    /// `None` after its end.
    pipe: Option<File>,
    is_errors: bool,
    /// The start of a character whose other bytes have not come yet.
    unfinished: Vec<u8>,
}

impl Stream {
    fn new(pipe: OwnedFd, is_errors: bool) -> Stream {
        Stream { pipe: Some(pipe.into()), is_errors, unfinished: Vec::new() }
    }

    /// The text that comes within so many milliseconds, if any does.
    fn read(&mut self, patience: u16) -> Result<Option<String>> {
        let Some(pipe) = &mut self.pipe else {
            std::thread::sleep(std::time::Duration::from_millis(patience.min(1).into()));
            return Ok(None);
        };
        if !console::is_readable(pipe, patience) {
            return Ok(None);
        }
        let (mut bytes, mut piece) = (std::mem::take(&mut self.unfinished), [0; READ_BYTES]);
        let count = pipe.read(&mut piece)?;
        bytes.extend(&piece[..count]);
        if count == 0 {
            self.pipe = None;
        } else if let Some(last) = bytes.utf8_chunks().last() {
            self.unfinished = bytes.split_off(bytes.len() - last.invalid().len());
        }
        Ok(Some(String::from_utf8_lossy(&bytes).into_owned()))
    }
}
