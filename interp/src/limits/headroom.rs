//! Stops a program that is using up the host's memory, while there is enough left to say so and to go on.
//! Invariant: under `ulimit` a small allocation that fails aborts, and elsewhere the system kills the process, so
//! neither is waited for.

use std::cell::Cell;
use std::sync::LazyLock;
use std::time::{Duration, Instant};

use frit_gpu::cpu::{available_bytes, is_capped, resident_bytes};

use crate::{Error, ErrorKind, Result};

/// A program is stopped when less than this is left.
const HEADROOM_BYTES: usize = 128 << 20;
/// Allocations up to this size are made without asking first.
pub(crate) const SMALL_BYTES: usize = 64 << 10;
/// Iterations of loops, and calls, between checks: few enough that small allocations cannot use the headroom up.
pub(crate) const STEPS_PER_LOOK: u32 = 1024;

/// Reading the process's size takes microseconds, and a program fills at most some tens of megabytes in this time.
const BETWEEN_READINGS: Duration = Duration::from_millis(10);
/// Asking the system what is free takes far longer, so it is done only when the process has grown by this much.
const GROWTH_BYTES: u64 = 16 << 20;

/// Fails if memory is nearly used up, or will be once `untouched` bytes that were just reserved are written.
#[cold]
pub(crate) fn check_headroom(untouched: usize) -> Result<()> {
    thread_local!(static WATCH: Cell<Watch> = Cell::new(Watch { read_at: Instant::now(), resident: 0 }));
    let mut watch = WATCH.get();
    let is_growing = untouched as u64 >= GROWTH_BYTES || watch.has_grown(Instant::now(), resident_bytes);
    WATCH.set(watch);
    let is_short = || available_bytes() < (untouched + HEADROOM_BYTES) as u64;
    if is_near_its_cap() || (is_growing && is_short()) {
        return Err(Error::new(ErrorKind::MemoryError, "the process has nearly used up the memory that it may have")
            .with_help("del what is no longer needed; one array takes far less room than a list"));
    }
    Ok(())
}

fn is_near_its_cap() -> bool {
    static IS_CAPPED: LazyLock<bool> = LazyLock::new(is_capped);
    *IS_CAPPED && std::hint::black_box(&mut Vec::<u8>::new()).try_reserve(HEADROOM_BYTES).is_err()
}

/// The process's size over time. A program that is not growing goes on, however little memory others leave.
#[derive(Clone, Copy)]
struct Watch {
    read_at: Instant,
    /// The least size since the process last counted as grown.
    resident: u64,
}

impl Watch {
    fn has_grown(&mut self, now: Instant, read: impl FnOnce() -> u64) -> bool {
        if now < self.read_at + BETWEEN_READINGS {
            return false;
        }
        let resident = read();
        let has_grown = resident >= self.resident + GROWTH_BYTES;
        *self = Watch { read_at: now, resident: if has_grown { resident } else { resident.min(self.resident) } };
        has_grown
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn growth_counts_from_the_least_size_since_it_last_did() {
        let mut watch = Watch { read_at: Instant::now(), resident: 0 };
        let mut grows_at = |mebibytes: u64| watch.has_grown(watch.read_at + BETWEEN_READINGS, || mebibytes << 20);
        assert_eq!([100, 110, 120, 120, 50, 70].map(&mut grows_at), [true, false, true, false, false, true]);
        assert!(!watch.has_grown(watch.read_at, || unreachable!("it was read just now")));
    }
}
