//! Host memory for arrays.
//!
//! Invariant: what the machine or its container could not back is refused, because Linux would grant it and kill the
//! process later.

use std::alloc::{self, Layout};
use std::cell::{Cell, OnceCell};
use std::fs;
use std::path::{Path, PathBuf};

const ALIGNMENT: usize = 256;
/// The smallest page, and the span of the level-one cache's sets.
const PAGE: usize = 4096;
/// From this size on, an allocation has its own mapping.
const MAPPED: usize = 1 << 20;
/// Asking the system what is free takes several file reads, so it is done once for this many bytes allocated. As much
/// again is left for the rest of the process.
const SLACK: u64 = 32 << 20;

#[derive(Default)]
pub(super) struct Memory {
    limit: OnceCell<u64>,
    allocated: Cell<u64>,
    since_asked: Cell<u64>,
    mappings: Cell<usize>,
}

impl Memory {
    /// The most that this process could ever hold.
    pub(super) fn limit(&self) -> u64 {
        *self.limit.get_or_init(|| {
            // SAFETY: `sysconf` has no preconditions.
            let (pages, size) = unsafe { (libc::sysconf(libc::_SC_PHYS_PAGES), libc::sysconf(libc::_SC_PAGESIZE)) };
            let physical = (pages as u64).saturating_mul(size as u64);
            let groups = control_groups().into_iter().filter_map(|group| group.limit());
            groups.chain(resource_limits().map(|(limit, _)| limit)).fold(physical, u64::min)
        })
    }

    pub(super) fn free_bytes(&self) -> u64 {
        // Pages that were never touched are not yet in the system's figures.
        let unclaimed = self.limit().saturating_sub(self.allocated.get());
        let process = resource_limits().filter_map(|(limit, usage)| Some(limit.saturating_sub(process_bytes(usage)?)));
        process.fold(unclaimed.min(available_bytes()), u64::min).saturating_sub(2 * SLACK)
    }

    pub(super) fn allocate(&self, bytes: usize) -> Option<u64> {
        let unchecked = self.since_asked.get().saturating_add(bytes as u64);
        if unchecked >= SLACK && bytes as u64 > self.free_bytes() {
            return None;
        }
        let address = if bytes < MAPPED {
            // SAFETY: the layout's size is not zero.
            Some(unsafe { alloc::alloc(small_layout(bytes)) } as u64).filter(|&address| address != 0)?
        } else {
            self.map(bytes)?
        };
        self.since_asked.set(if unchecked >= SLACK { 0 } else { unchecked });
        self.allocated.set(self.allocated.get() + bytes as u64);
        Some(address)
    }

    /// # Safety
    /// The address came from `allocate(bytes)`, and is not used again.
    pub(super) unsafe fn release(&self, address: u64, bytes: usize) {
        self.allocated.set(self.allocated.get() - bytes as u64);
        if bytes < MAPPED {
            // SAFETY: it was allocated with this layout.
            unsafe { alloc::dealloc(address as *mut u8, small_layout(bytes)) };
        } else {
            // SAFETY: this is the whole mapping that `map` made.
            unsafe { libc::munmap((address as usize / PAGE * PAGE) as *mut libc::c_void, bytes + PAGE) };
        }
    }

    fn map(&self, bytes: usize) -> Option<u64> {
        let (protection, flags) = (libc::PROT_READ | libc::PROT_WRITE, libc::MAP_PRIVATE | libc::MAP_ANONYMOUS);
        // SAFETY: a new anonymous mapping touches nothing that exists.
        let start = unsafe { libc::mmap(std::ptr::null_mut(), bytes + PAGE, protection, flags, -1, 0) };
        if start == libc::MAP_FAILED {
            return None;
        }
        #[cfg(target_os = "linux")]
        // SAFETY: advice about our own mapping, which the kernel may ignore.
        unsafe {
            libc::madvise(start, bytes + PAGE, libc::MADV_HUGEPAGE)
        };
        // Arrays that a kernel walks together would otherwise compete for the same cache sets.
        let stagger = self.mappings.replace(self.mappings.get() + 1) * 5 * ALIGNMENT % PAGE;
        Some(start as u64 + stagger as u64)
    }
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

fn small_layout(bytes: usize) -> Layout {
    Layout::from_size_align(bytes.max(1), ALIGNMENT).expect("the size is below MAPPED")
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
