//! Keeps compiles apart until the driver's compiler has run once.
//!
//! The driver sets its compiler up on first use, and a second thread that comes meanwhile calls through a null pointer.
//! A kernel from the driver's cache sets nothing up, and no call says where a kernel came from.

use std::ffi::{CStr, CString};
use std::sync::Mutex;
use std::time::{Duration, Instant, SystemTime};

use crate::lock;

/// A cached kernel loads in a tenth of a millisecond, and the compiler takes 9 ms over an empty one.
const CACHED_LOAD: Duration = Duration::from_millis(3);

#[derive(Default)]
pub struct FirstCompile {
    is_over: Mutex<bool>,
}

impl FirstCompile {
    /// Calls `compile`, alone if need be. `probe` compiles PTX with this entry, and says whether that worked.
    pub fn guard<T>(&self, compile: impl FnOnce() -> T, probe: impl FnOnce(&CStr, &CStr) -> bool) -> T {
        let mut is_over = lock(&self.is_over);
        if *is_over {
            drop(is_over);
            return compile();
        }
        let (start, compiled) = (Instant::now(), compile());
        // It may only have been a slow disk, so text that no cache holds makes sure. A cached program is spared that.
        if start.elapsed() > CACHED_LOAD {
            let unique = (SystemTime::now(), std::process::id());
            let text =
                format!(".version 6.0\n.target sm_50\n// {unique:?}\n.address_size 64\n.entry probe() {{ ret; }}\n");
            *is_over = CString::new(text).is_ok_and(|text| probe(&text, c"probe"));
        }
        compiled
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Barrier;
    use std::sync::atomic::{AtomicUsize, Ordering};
    use std::thread;

    use super::*;

    #[test]
    fn compiles_overlap_only_after_a_probe_has_worked() {
        let (first, running) = (FirstCompile::default(), AtomicUsize::new(0));
        let slow = || {
            assert_eq!(running.fetch_add(1, Ordering::SeqCst), 0);
            thread::sleep(2 * CACHED_LOAD);
            running.fetch_sub(1, Ordering::SeqCst);
        };
        thread::scope(|scope| (0..4).for_each(|_| drop(scope.spawn(|| first.guard(slow, |_, _| false)))));

        first.guard(slow, |_, _| true);
        assert!(*lock(&first.is_over));
        let both = Barrier::new(2);
        let meet = || first.guard(|| both.wait(), |_, _| panic!("one probe is enough"));
        thread::scope(|scope| (0..2).for_each(|_| drop(scope.spawn(meet))));
    }
}
