//! What `mpirun`, `mpiexec` or `srun` has told this process about its job, before any MPI library is asked.

/// For each launcher, the variables that hold the job's size and the rank within the node. Slurm comes last, since the
/// others may run inside one of its steps.
const VARIABLES: [(&str, &str); 5] = [
    ("OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_LOCAL_RANK"),
    ("MV2_COMM_WORLD_SIZE", "MV2_COMM_WORLD_LOCAL_RANK"),
    ("PMI_SIZE", "MPI_LOCALRANKID"),
    ("PMI_SIZE", "PALS_LOCAL_RANKID"),
    ("SLURM_STEP_NUM_TASKS", "SLURM_LOCALID"),
];

/// This process's part in a job of several ranks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Job {
    pub size: u32,
    /// Its number among the ranks on its node.
    pub local_rank: u32,
}

impl Job {
    /// `None` for a process on its own.
    pub fn detect() -> Option<Job> {
        Job::described_by(|name| std::env::var(name).ok()?.parse().ok())
    }

    fn described_by(variable: impl Fn(&str) -> Option<u32>) -> Option<Job> {
        let whole = VARIABLES.iter().find_map(|(size, local_rank)| variable(size).zip(variable(local_rank)));
        let (size, local_rank) = whole.or_else(|| variable("PMI_SIZE").zip(Some(0)))?;
        (size > 1).then_some(Job { size, local_rank })
    }
}

#[cfg(test)]
mod tests {
    use super::Job;

    #[test]
    fn the_innermost_launcher_counts() {
        let job = |set: &[(&str, u32)]| Job::described_by(|name| set.iter().find(|(n, _)| *n == name).map(|(_, v)| *v));
        let slurm = [("SLURM_STEP_NUM_TASKS", 8), ("SLURM_LOCALID", 3)];
        let inner = [("OMPI_COMM_WORLD_SIZE", 2), ("OMPI_COMM_WORLD_LOCAL_RANK", 1)];
        assert_eq!(job(&slurm), Some(Job { size: 8, local_rank: 3 }));
        assert_eq!(job(&[slurm, inner].concat()), Some(Job { size: 2, local_rank: 1 }));
        // A batch script has several tasks to its name, but is one process.
        assert_eq!(job(&[("SLURM_NTASKS", 8), ("SLURM_LOCALID", 0)]), None);
    }
}
