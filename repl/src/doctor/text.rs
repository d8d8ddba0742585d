//! The report for a reader: a row for each thing checked, with any cause and remedy under it.

use std::fmt;

use frit_gpu::cuda::{Diagnosis, PTX_VERSION, cuda_version, ptx_target};
use frit_gpu::device::size_text;

use super::{Card, Checked, Report};

#[derive(Default)]
struct Rows(Vec<String>);

impl Rows {
    fn add(&mut self, label: &str, text: impl fmt::Display) {
        self.0.push(format!("{label:<10}{text}"));
    }

    fn add_problem(&mut self, label: &str, problem: &Diagnosis) {
        self.add(label, &problem.cause);
        self.add("", &problem.remedy);
    }

    fn add_device(&mut self, label: &str, description: String, trial: &Checked<()>) {
        self.add(label, format_args!("{description}: {}", if trial.is_ok() { "runs kernels" } else { "FAILS" }));
        trial.as_ref().err().into_iter().for_each(|problem| self.add_problem("", problem));
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut rows = Rows::default();
        rows.add("frit", env!("CARGO_PKG_VERSION"));
        rows.add_device("cpu", self.cpu.name.clone(), &self.cpu.trial);
        match &self.gpus {
            Err(problem) => rows.add_problem("driver", problem),
            Ok(gpus) => {
                let version = self.driver_version.as_ref().map_or(String::new(), |version| format!("{version}, "));
                rows.add("driver", format_args!("{version}for CUDA {}", cuda_version(gpus.cuda_version)));
                for card in &gpus.cards {
                    rows.add_device(&format!("cuda:{}", card.info.ordinal), describe(card), &card.trial);
                    if card.info.launch_limit.is_some() {
                        rows.add("", "It has a display's watchdog, so long work is split into short launches.");
                    }
                }
                for (vendor, library) in &gpus.libraries {
                    match library {
                        Ok(library) => rows
                            .add(vendor.name(), format_args!("{}, {}", library.version_text(), library.path.display())),
                        Err(problem) => rows.add(vendor.name(), format_args!("optional: {problem}")),
                    }
                }
            }
        }
        match &self.cache {
            Some((cache, Ok(used))) => {
                let [used, limit] = [*used, cache.limit_bytes].map(size_text);
                rows.add("cache", format_args!("{}, {used} of {limit}", cache.folder.display()));
            }
            Some((_, Err(problem))) => rows.add_problem("cache", problem),
            None if self.gpus.is_ok() => rows.add("cache", "off"),
            None => {}
        }
        match &self.mpi {
            Some(mpi) => {
                let way = if mpi.is_cuda_aware {
                    "CUDA-aware: takes arrays on a card directly"
                } else {
                    "not CUDA-aware: arrays pass through pinned host memory"
                };
                rows.add("MPI", format_args!("{}, {way}", mpi.library));
                if !mpi.is_cuda_aware && !mpi.is_in_job && self.gpus.is_ok() {
                    rows.add("", "Some libraries know better once started: try `mpirun -n 2 frit doctor`.");
                }
            }
            None => rows.add("MPI", "not in this build: scripts run as one rank"),
        }
        f.write_str(&rows.0.join("\n"))
    }
}

fn describe(Card { info, .. }: &Card) -> String {
    let (capability, memory) = (info.capability, size_text(info.memory_bytes));
    let load = (info.load)
        .map_or(String::new(), |load| format!(" ({} in use, {}% busy)", size_text(load.used_bytes), load.busy_percent));
    let (name, mode, target) = (&info.name, info.compute_mode, ptx_target(capability));
    format!("{name}, sm_{capability}, {memory}{load}, {mode} mode, PTX {PTX_VERSION} for sm_{target}")
}
