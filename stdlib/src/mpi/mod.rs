//! The `mpi` module, and the start and end of a job. A process that no launcher started is a job of one rank.
//! Invariant: a job ends on every rank, whatever any one of them does.

mod calls;
#[cfg(feature = "mpi")]
mod cuda_support;
mod header;
mod launcher;
#[cfg_attr(not(feature = "mpi"), path = "absent.rs")]
mod library;
mod world;

pub(crate) use calls::register;
use frit_interp::{Interpreter, Result};
use header::{Call, Header};
pub use launcher::Job;
pub use library::support;
use world::World;

/// The MPI library that frit was built with.
pub struct Support {
    pub library: String,
    /// Whether it takes a card's memory directly.
    pub is_cuda_aware: bool,
    /// Whether it was asked within a job, where its answer is final.
    pub is_in_job: bool,
}

/// Joins the job now if the script names `mpi`, so that an error before its first call ends the other ranks too.
pub fn prepare(script: &str) {
    let names_mpi = || script.split(|c: char| !c.is_alphanumeric() && c != '_').any(|word| word == "mpi");
    if Job::detect().is_some() && names_mpi() && cfg!(feature = "mpi") {
        // The first use meets a failure again, and has a line to blame.
        _ = World::get();
    }
}

/// This process's rank, if it has joined a job of several.
pub fn rank() -> Option<usize> {
    World::joined().filter(|world| world.size > 1).map(|world| world.rank)
}

/// Waits for the other ranks to finish too. It is an error if one of them waits for this one instead.
pub fn finish(interp: &mut Interpreter) -> Result<()> {
    let Some(world) = World::joined() else { return Ok(()) };
    world.meet(interp, Header::new(Call::End, 0))?;
    finalize();
    Ok(())
}

/// Leaves the job, if there is one, when no rank has a call left to make.
pub fn finalize() {
    World::joined().iter().flat_map(|world| &world.link).for_each(|link| link.finalize());
}

/// Ends every rank of the job, if there is one.
pub fn abort(status: i32) {
    World::joined().iter().flat_map(|world| &world.link).for_each(|link| link.abort(status));
}
