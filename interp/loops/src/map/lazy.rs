//! Guesses how long the interpreter would take over a hot loop, with each array operation as a kernel of its own.
//!
//! That wins once the operations are large, since it fuses them, fills the device and has tuned routines.

use frit_gpu::device::Target;

use super::outline::{Outline, Sizes};
use crate::nest::Role;

/// In nanoseconds, for what one compiled instruction or access does.
const INSTRUCTION: f64 = 10.0;
const ACCESS: f64 = 60.0;

/// Building, planning and starting one operation.
const HOST_OPERATION: f64 = 3000.0;
const CARD_OPERATION: f64 = 5000.0;
/// From the end of one kernel to the start of the next.
const CARD_GAP: f64 = 2000.0;

/// A multiprocessor's time for one element's instruction, and for one byte.
const CARD_INSTRUCTION: f64 = 0.006;
const CARD_BYTE: f64 = 0.02;

/// What is left of the work after fusing, and after a tuned routine has blocked it for the cache.
const FUSED: f64 = 0.7;
const TUNED: f64 = 0.15;

/// A CPU thread is worth waking for this long.
const THREAD_SHARE: f64 = 20_000.0;

impl Outline {
    pub fn interpreted(&self, sizes: Sizes<'_>, target: Target) -> f64 {
        if self.role == Role::Written {
            let own = self.instructions * INSTRUCTION + self.accesses.len() as f64 * ACCESS;
            return sizes.count(self)
                * (own + self.inner.iter().map(|inner| inner.interpreted(sizes, target)).sum::<f64>());
        }
        // A product with a vector uses each element once, so no tuning gains on it.
        let is_tuned = self.has_tuned_rival && (self.role == Role::Form || self.depth() > 2);
        let (share, processors) = (if is_tuned { TUNED } else { FUSED }, f64::from(target.processors));
        if target.has_warps() {
            // The host builds the next operations while the card works.
            return CARD_OPERATION.max(CARD_GAP + share * self.on_one_multiprocessor(sizes) / processors);
        }
        let work = share * self.on_one_thread(sizes, None, true).nanoseconds;
        HOST_OPERATION + work / (work / THREAD_SHARE).clamp(1.0, processors)
    }

    fn depth(&self) -> usize {
        1 + self.inner.iter().map(Outline::depth).max().unwrap_or(0)
    }

    fn on_one_multiprocessor(&self, sizes: Sizes<'_>) -> f64 {
        let bytes: usize = self.accesses.iter().map(|reach| reach.bytes).sum();
        let inner: f64 = self.inner.iter().map(|inner| inner.on_one_multiprocessor(sizes)).sum();
        sizes.count(self) * (self.instructions * CARD_INSTRUCTION + bytes as f64 * CARD_BYTE + inner)
    }
}
