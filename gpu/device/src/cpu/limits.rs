//! How much memory the machine, its container and `ulimit` allow this process, and how much it holds.

use std::fs;
use std::path::{Path, PathBuf};

/// The most that this process could ever hold.
pub(super) fn most_bytes() -> u64 {
    // SAFETY: `sysconf` has no preconditions.
    let (pages, size) = unsafe { (libc::sysconf(libc::_SC_PHYS_PAGES), libc::sysconf(libc::_SC_PAGESIZE)) };
    let physical = (pages as u64).saturating_mul(size as u64);
    let groups = control_groups().into_iter().filter_map(|group| group.limit());
    groups.chain(resource_limits().map(|(limit, _)| limit)).fold(physical, u64::min)
}

/// What the machine, any container and `ulimit` all leave for this process.
pub(super) fn spare_bytes() -> u64 {
    let process = resource_limits().filter_map(|(limit, usage)| Some(limit.saturating_sub(process_bytes(usage)?)));
    process.fold(available_bytes(), u64::min)
}

/// What the machine, and any container, can still back.
pub fn available_bytes() -> u64 {
    let machine = field(Path::new("/proc/meminfo"), "MemAvailable:").map(|kib| kib << 10);
    control_groups().into_iter().filter_map(|group| group.free()).chain(machine).min().unwrap_or(u64::MAX)
}

/// What the process holds in memory now.
pub fn resident_bytes() -> u64 {
    process_bytes("VmRSS:").unwrap_or(0)
}

/// Whether `ulimit` bounds the process's memory.
pub fn is_capped() -> bool {
    resource_limits().next().is_some()
}

fn process_bytes(usage: &str) -> Option<u64> {
    field(Path::new("/proc/self/status"), usage).map(|kib| kib << 10)
}

/// Each limit set by `ulimit`, with the line of `/proc/self/status` that counts against it.
fn resource_limits() -> impl Iterator<Item = (u64, &'static str)> {
    [(libc::RLIMIT_AS, "VmSize:"), (libc::RLIMIT_DATA, "VmData:")].into_iter().filter_map(|(resource, usage)| {
        let mut limit = libc::rlimit { rlim_cur: libc::RLIM_INFINITY, rlim_max: libc::RLIM_INFINITY };
        // SAFETY: `limit` is valid to write.
        unsafe { libc::getrlimit(resource, &mut limit) };
        (limit.rlim_cur != libc::RLIM_INFINITY).then_some((limit.rlim_cur, usage))
    })
}

struct ControlGroup {
    directory: PathBuf,
    /// Where this version keeps the limit and the usage, and its names for file cache, which can be reclaimed.
    names: [&'static str; 4],
}

impl ControlGroup {
    fn limit(&self) -> Option<u64> {
        field(&self.directory.join(self.names[0]), "")
    }

    fn free(&self) -> Option<u64> {
        let (limit, usage) = (self.limit()?, field(&self.directory.join(self.names[1]), "")?);
        let cache = self.names[2..].iter().filter_map(|name| field(&self.directory.join("memory.stat"), name)).sum();
        Some(limit.saturating_sub(usage.saturating_sub(cache)))
    }
}

/// The groups that hold this process, and their ancestors.
fn control_groups() -> Vec<ControlGroup> {
    const V1: [&str; 4] =
        ["memory.limit_in_bytes", "memory.usage_in_bytes", "total_inactive_file ", "total_active_file "];
    const V2: [&str; 4] = ["memory.max", "memory.current", "inactive_file ", "active_file "];
    let mut groups = Vec::new();
    for line in fs::read_to_string("/proc/self/cgroup").unwrap_or_default().lines() {
        let (root, names, path) = match line.splitn(3, ':').collect::<Vec<_>>()[..] {
            [_, "", path] => ("/sys/fs/cgroup", V2, path),
            [_, "memory", path] => ("/sys/fs/cgroup/memory", V1, path),
            _ => continue,
        };
        let ancestors = Path::new(path.trim_start_matches('/')).ancestors();
        groups.extend(ancestors.map(|path| ControlGroup { directory: Path::new(root).join(path), names }));
    }
    groups
}

/// The number after `prefix`, on the first line of the file that starts with it.
fn field(file: &Path, prefix: &str) -> Option<u64> {
    fs::read_to_string(file)
        .ok()?
        .lines()
        .find_map(|line| line.strip_prefix(prefix))?
        .split_whitespace()
        .next()?
        .parse()
        .ok()
}
