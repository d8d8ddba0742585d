//! Stands for the MPI library in a build without one.

use frit_interp::{Result, error};

use super::Support;
use super::launcher::Job;
use super::world::World;

pub fn join(_: Job) -> Result<World> {
    let error =
        error!(RuntimeError, "this script uses mpi and runs as a rank of a job, but frit was built without MPI");
    Err(error.with_help("build frit with `--features mpi`, or run the script without a launcher"))
}

pub fn support() -> Option<Support> {
    None
}
