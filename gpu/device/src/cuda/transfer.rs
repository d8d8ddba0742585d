//! Moves bytes between the host and the device. A large transfer streams through two pinned buffers, so that the host
//! copies one chunk while the device moves another.
//!
//! Invariant: the host touches a buffer only after the event that follows its last queued copy.

use std::cell::OnceCell;
use std::slice;

use frit_kernel::Result;
use rayon::prelude::*;

use super::driver::{Event, Outcome, Stream};
use super::queue::{Pinned, Queue};

pub const CHUNK_BYTES: usize = 8 << 20;

/// The driver puts an upload of up to this size into the queue itself. It does not promise never to wait for that.
const INLINE_BYTES: usize = 64 << 10;

/// One core copies more slowly than the bus, above all into pages not yet touched, so each takes a piece of this size.
const PIECE_BYTES: usize = 1 << 20;

struct Stage {
    buffer: Pinned,
    used: Event,
}

pub struct Transfers {
    /// Allocated on first use, since pinning takes milliseconds.
    stages: [OnceCell<Option<Stage>>; 2],
    /// The driver is sure to have read unpinned memory when it returns only if the card cannot read it later.
    reads_late: bool,
}

impl Transfers {
    pub fn new(uses_host_pages: bool) -> Transfers {
        Transfers { stages: Default::default(), reads_late: uses_host_pages }
    }

    /// # Safety
    /// The range lies within one of the context's allocations.
    pub unsafe fn upload(&self, queue: &Queue, address: u64, source: &[u8]) -> Result<()> {
        // SAFETY: the caller's promise; the source is a stage, guarded by its event, or is read before this returns.
        let send = |at: usize, source: *const u8, bytes: usize| unsafe {
            queue.check("copy to the GPU", queue.context.upload(Stream::Main, address + at as u64, source, bytes))
        };
        for (number, chunk) in source.chunks(CHUNK_BYTES).enumerate() {
            if chunk.len() <= INLINE_BYTES && !self.reads_late {
                queue.admit()?;
                send(number * CHUNK_BYTES, chunk.as_ptr(), chunk.len())?;
            } else if let Some(stage) = self.stage(queue, number) {
                queue.wait_for(stage.used)?;
                // SAFETY: the buffer holds a chunk, and the device is done with it.
                copy(unsafe { slice::from_raw_parts_mut(stage.buffer.pointer, chunk.len()) }, chunk);
                send(number * CHUNK_BYTES, stage.buffer.pointer, chunk.len())?;
                queue.record(stage.used)?;
            } else {
                queue.drain()?;
                send(number * CHUNK_BYTES, chunk.as_ptr(), chunk.len())?;
                queue.drain()?;
            }
        }
        Ok(())
    }

    /// # Safety
    /// The range lies within one of the context's allocations.
    pub unsafe fn download(&self, queue: &Queue, address: u64, destination: &mut [u8]) -> Result<()> {
        let total = destination.len();
        // SAFETY: the caller's promise; the target is pinned, large enough, and not read until the copy is done.
        let fetch = |target: *mut u8, at: usize, bytes: usize| unsafe {
            queue.check("copy from the GPU", queue.context.download(target, address + at as u64, bytes))
        };
        let stages = (total > Queue::LANDING_BYTES)
            .then(|| Some([self.stage(queue, 0)?, self.stage(queue, usize::from(total > CHUNK_BYTES))?]));
        let Some(Some(stages)) = stages else {
            for (number, chunk) in destination.chunks_mut(Queue::LANDING_BYTES).enumerate() {
                fetch(queue.landing(), number * Queue::LANDING_BYTES, chunk.len())?;
                queue.drain()?;
                // SAFETY: the device has just written these bytes.
                chunk.copy_from_slice(unsafe { slice::from_raw_parts(queue.landing(), chunk.len()) });
            }
            return if total == 0 { queue.drain() } else { Ok(()) };
        };
        let request = |number: usize| {
            let (stage, at) = (stages[number % 2], number * CHUNK_BYTES);
            if at >= total {
                return Ok(());
            }
            fetch(stage.buffer.pointer, at, CHUNK_BYTES.min(total - at))?;
            queue.record(stage.used)
        };
        request(0)?;
        for (number, chunk) in destination.chunks_mut(CHUNK_BYTES).enumerate() {
            request(number + 1)?;
            let stage = stages[number % 2];
            queue.wait_for(stage.used)?;
            // SAFETY: the device has just written these bytes.
            copy(chunk, unsafe { slice::from_raw_parts(stage.buffer.pointer, chunk.len()) });
        }
        Ok(())
    }

    /// `None` if the system will pin no more memory; the transfer then takes a slower way.
    fn stage(&self, queue: &Queue, number: usize) -> Option<&Stage> {
        let allocate = || -> Outcome<Stage> {
            Ok(Stage { buffer: Pinned::new(&queue.context, CHUNK_BYTES)?, used: queue.context.event(false)? })
        };
        self.stages[number % 2].get_or_init(|| allocate().ok()).as_ref()
    }
}

fn copy(target: &mut [u8], source: &[u8]) {
    if source.len() <= 2 * PIECE_BYTES || !crate::cpu::start_pool() {
        return target.copy_from_slice(source);
    }
    let pieces = target.par_chunks_mut(PIECE_BYTES).zip(source.par_chunks(PIECE_BYTES));
    pieces.for_each(|(target, source)| target.copy_from_slice(source));
}
