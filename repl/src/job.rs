//! The end of a process that is one rank of an MPI job.
//! Invariant: a rank that fails has said why before it ends the others.

use frit_stdlib::mpi::{self, Job};

use crate::session::Worker;
use crate::{console, process};

/// Waits for the other ranks after a success, and ends them after a failure. Gives the exit status.
pub fn leave(worker: &Worker, status: i32) -> i32 {
    if Job::detect().is_none() {
        return status;
    }
    let left = worker.ask(move |session| {
        let Some(rank) = mpi::rank() else { return status };
        if status == process::SUCCESS {
            let Err(error) = mpi::finish(&mut session.interp) else { return status };
            console::complain(error.message());
        }
        console::complain(format_args!("rank {rank} has failed, and ends the job"));
        _ = console::flush();
        let status = if status == process::SUCCESS { process::FAILURE } else { status };
        mpi::abort(status);
        status
    });
    left.unwrap_or(process::FAILURE)
}
