//! Host memory for arrays.
//!
//! Invariant: what the machine or its container could not back is refused, because Linux would grant it and kill the
//! process later.

use std::alloc::{self, Layout};
use std::cell::{Cell, OnceCell};

use super::limits;
use crate::backend::ALIGNMENT;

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
        *self.limit.get_or_init(limits::most_bytes)
    }

    pub(super) fn free_bytes(&self) -> u64 {
        // Pages that were never touched are not yet in the system's figures.
        let unclaimed = self.limit().saturating_sub(self.allocated.get());
        unclaimed.min(limits::spare_bytes()).saturating_sub(2 * SLACK)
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

fn small_layout(bytes: usize) -> Layout {
    Layout::from_size_align(bytes.max(1), ALIGNMENT).expect("the size is below MAPPED")
}
