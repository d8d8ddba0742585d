//! A word of host memory that a kernel writes itself. A result that the host waits for arrives there some microseconds
//! sooner than a copy could fetch it, or the driver report the kernel's end.
//!
//! Invariant: each opening is collected, or its queue emptied, before the next.

use std::sync::Arc;

use frit_kernel::Result;

use super::driver::{Context, Outcome, Stream};
use super::queue::{Pinned, Queue};

/// A result with these very bits is noticed a little later, once the queue is empty.
const EMPTY: u64 = 0xA5F1_96E7_C3D2_B48D;

/// This many looks take about as long as one question to the driver.
const LOOKS: u32 = 64;

pub struct Mailbox {
    pinned: Pinned,
    address: u64,
}

impl Mailbox {
    pub const BYTES: usize = 8;

    pub fn new(context: &Arc<dyn Context>) -> Outcome<Mailbox> {
        let pinned = Pinned::new(context, Mailbox::BYTES)?;
        // SAFETY: the memory is this context's, and pinned.
        Ok(Mailbox { address: unsafe { context.map(pinned.pointer) }?, pinned })
    }

    /// The address at which the next kernel may make one store.
    pub fn open(&self) -> u64 {
        // SAFETY: pinned memory is aligned, and no queued kernel has this address.
        unsafe { self.pinned.pointer.cast::<u64>().write_volatile(EMPTY) };
        self.address
    }

    /// Waits for that store.
    pub fn collect(&self, queue: &Queue) -> Result<[u8; Mailbox::BYTES]> {
        // SAFETY: as above; the device's aligned store arrives whole.
        let look = || unsafe { self.pinned.pointer.cast::<u64>().read_volatile() };
        let has_arrived = |_| {
            std::hint::spin_loop();
            look() != EMPTY
        };
        queue.wait(|| Ok((0..LOOKS).any(has_arrived) || queue.context.is_idle(Stream::Main)?))?;
        Ok(look().to_ne_bytes())
    }
}
