//! The report for a program.
//! Invariant: every key is always there, and each thing checked has a `problem` that is null or a diagnosis.

use frit_gpu::cuda::libraries::{Library, Vendor};
use frit_gpu::cuda::{PTX_VERSION, cuda_version, ptx_target};
use serde_json::{Value, json};

use super::{Card, Checked, Report};

impl Report {
    pub(super) fn to_json(&self) -> Value {
        let gpus = self.gpus.as_ref().ok();
        json!({
            "version": env!("CARGO_PKG_VERSION"),
            "healthy": self.is_healthy(),
            "cpu": {"name": self.cpu.name, "threads": self.cpu.threads, "problem": problem(&self.cpu.trial)},
            "driver": {
                "version": self.driver_version,
                "cuda": gpus.map(|gpus| cuda_version(gpus.cuda_version)),
                "problem": problem(&self.gpus),
            },
            "devices": gpus.iter().flat_map(|gpus| &gpus.cards).map(card).collect::<Value>(),
            "libraries": gpus.iter().flat_map(|gpus| &gpus.libraries).map(library).collect::<Value>(),
            "mpi": self.mpi.as_ref().map(|mpi| json!({"library": mpi.library, "cuda_aware": mpi.is_cuda_aware})),
            "cache": self.cache.as_ref().map(|(cache, used)| json!({
                "path": cache.folder.to_string_lossy(),
                "used_bytes": used.as_ref().ok(),
                "limit_bytes": cache.limit_bytes,
                "problem": problem(used),
            })),
        })
    }
}

fn card(Card { info, trial }: &Card) -> Value {
    json!({
        "id": format!("cuda:{}", info.ordinal),
        "name": info.name,
        "capability": format!("{}.{}", info.capability / 10, info.capability % 10),
        "multiprocessors": info.processors,
        "memory_bytes": info.memory_bytes,
        "used_bytes": info.load.map(|load| load.used_bytes),
        "busy_percent": info.load.map(|load| load.busy_percent),
        "compute_mode": info.compute_mode.to_string(),
        "watchdog": info.launch_limit.is_some(),
        "ptx_version": PTX_VERSION,
        "ptx_target": format!("sm_{}", ptx_target(info.capability)),
        "problem": problem(trial),
    })
}

fn library((vendor, loaded): &(Vendor, Checked<&Library>)) -> Value {
    let library = loaded.as_ref().ok();
    json!({
        "name": vendor.name(),
        "version": library.map(|library| library.version_text()),
        "path": library.map(|library| library.path.to_string_lossy()),
        "problem": problem(loaded),
    })
}

fn problem<T>(checked: &Checked<T>) -> Value {
    let Err(problem) = checked else { return Value::Null };
    json!({"code": problem.code, "cause": problem.cause, "remedy": problem.remedy})
}
