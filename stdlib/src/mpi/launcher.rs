//! What `mpirun`, `srun` or another launcher has told this process about its job, before any MPI library is asked.
//!
//! Invariant: a process that may have partners never takes itself to be alone.

/// For each launcher, the variable that holds the rank, and the job's size if it tells that. Those that may run inside
/// another's job, and so inherit its variables, come first.
const LAUNCHERS: [(&str, Option<&str>); 9] = [
    ("OMPI_COMM_WORLD_RANK", Some("OMPI_COMM_WORLD_SIZE")),
    ("MV2_COMM_WORLD_RANK", Some("MV2_COMM_WORLD_SIZE")),
    // Hydra, when ranks reach it through a port.
    ("PMI_ID", None),
    ("PALS_RANKID", None),
    ("ALPS_APP_PE", None),
    ("PMI_RANK", Some("PMI_SIZE")),
    ("FLUX_TASK_RANK", Some("FLUX_JOB_SIZE")),
    ("SLURM_PROCID", Some(SLURM_SIZE)),
    ("PMIX_RANK", None),
];

const SLURM_SIZE: &str = "SLURM_STEP_NUM_TASKS";

/// The variables that hold a rank's number on its node, in the same order.
const LOCAL_RANKS: [&str; 8] = [
    "OMPI_COMM_WORLD_LOCAL_RANK",
    "MV2_COMM_WORLD_LOCAL_RANK",
    "MPI_LOCALRANKID",
    "PALS_LOCAL_RANKID",
    "PMI_LOCAL_RANK",
    "JSM_NAMESPACE_LOCAL_RANK",
    "FLUX_TASK_LOCAL_ID",
    "SLURM_LOCALID",
];

/// This process's part in a job that may have several ranks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Job {
    rank: u32,
    size: Option<u32>,
    /// The card that it should take: its number on its node, or failing that, in the job.
    pub card: u32,
}

impl Job {
    /// `None` for a process on its own.
    pub fn detect() -> Option<Job> {
        Job::described_by(|name| std::env::var(name).ok()?.parse().ok())
    }

    fn described_by(lookup: impl Fn(&str) -> Option<u32>) -> Option<Job> {
        // A batch script has the variables of Slurm's first task, but is one process.
        let variable = |name: &str| lookup(name).filter(|_| !name.starts_with("SLURM") || lookup(SLURM_SIZE).is_some());
        let mut told = LAUNCHERS.iter().map(|&(rank, size)| (variable(rank), size.and_then(variable)));
        let (rank, size) = told.find(|(rank, size)| rank.or(*size).is_some())?;
        let rank = rank.unwrap_or(0);
        (size != Some(1)).then(|| Job { rank, size, card: LOCAL_RANKS.into_iter().find_map(variable).unwrap_or(rank) })
    }

    /// What the launcher said that a world of this size contradicts, as when the launcher is another MPI's.
    #[cfg(any(test, feature = "mpi"))]
    pub(super) fn contradicts(&self, size: u32) -> Option<String> {
        match self.size {
            Some(started) => (started != size).then(|| format!("started {started} ranks")),
            None => (self.rank >= size).then(|| format!("started this process as rank {}", self.rank)),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::Job;

    fn job(set: &[(&str, u32)]) -> Option<Job> {
        Job::described_by(|name| set.iter().find(|(known, _)| *known == name).map(|(_, value)| *value))
    }

    #[test]
    fn any_rank_means_a_job() {
        let of = |rank, size, card| Some(Job { rank, size, card });
        assert_eq!(job(&[("PALS_RANKID", 6), ("PALS_LOCAL_RANKID", 2)]), of(6, None, 2));
        assert_eq!(job(&[("PMI_ID", 0), ("MPI_LOCALRANKID", 0)]), of(0, None, 0));
        assert_eq!(job(&[("PMIX_RANK", 5)]), of(5, None, 5));
        assert_eq!(job(&[("PMI_RANK", 5), ("PMI_SIZE", 8), ("FLUX_TASK_LOCAL_ID", 1)]), of(5, Some(8), 1));
        assert_eq!(job(&[("FLUX_TASK_RANK", 3), ("FLUX_JOB_SIZE", 4)]), of(3, Some(4), 3));
    }

    #[test]
    fn the_innermost_launcher_counts() {
        let step =
            |size| [("SLURM_PROCID", 0), ("SLURM_STEP_NUM_TASKS", size), ("SLURM_LOCALID", 0), ("PMI_SIZE", size)];
        let inside = |size, inner: &[(&str, u32)]| job(&[&step(size), inner].concat());
        let open_mpi = [("OMPI_COMM_WORLD_RANK", 1), ("OMPI_COMM_WORLD_SIZE", 2), ("OMPI_COMM_WORLD_LOCAL_RANK", 1)];
        assert_eq!(inside(8, &open_mpi), Some(Job { rank: 1, size: Some(2), card: 1 }));
        assert_eq!(inside(1, &[("PMI_ID", 3), ("MPI_LOCALRANKID", 3)]), Some(Job { rank: 3, size: None, card: 3 }));
        assert_eq!(inside(1, &[]), None);
        assert_eq!(job(&[("SLURM_NTASKS", 8), ("SLURM_PROCID", 0), ("SLURM_LOCALID", 0)]), None);
    }

    #[test]
    fn a_library_that_does_not_know_the_launcher_is_found_out() {
        let (told, untold) = (job(&[("PMI_RANK", 0), ("PMI_SIZE", 4)]).unwrap(), job(&[("PALS_RANKID", 1)]).unwrap());
        assert!(told.contradicts(1).is_some() && untold.contradicts(1).is_some());
        assert!(told.contradicts(4).is_none() && untold.contradicts(4).is_none());
    }
}
