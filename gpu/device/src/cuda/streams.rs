//! Orders this card's work with that on another library's stream, with no wait on the host.
//!
//! Invariant: a stream is named as DLPack and the driver both name it: by its handle, or by 1 for the default one.

use frit_kernel::Result;

use super::backend::Cuda;

impl Cuda {
    /// The stream of libraries that have chosen no other. frit's own does not wait for it unless told to.
    pub const DEFAULT_STREAM: usize = 1;

    /// frit's stream. `None` on an emulated card, which no other library can use.
    pub fn stream(&self) -> Option<usize> {
        self.queue.release().ok()?;
        self.queue.context.native_stream().map(|stream| stream.addr())
    }

    /// Holds this card's later work back until `stream` has done what it has queued.
    ///
    /// # Safety
    /// It is a live stream of this card's primary context.
    pub unsafe fn follow_stream(&self, stream: usize) -> Result<()> {
        // SAFETY: the caller's promise.
        self.stream().map_or(Ok(()), |own| unsafe { self.order(stream, own) })
    }

    /// Holds the later work of `stream` back until this card has done what it has queued.
    ///
    /// # Safety
    /// As for [`Cuda::follow_stream`].
    pub unsafe fn lead_stream(&self, stream: usize) -> Result<()> {
        // SAFETY: the caller's promise.
        self.stream().map_or(Ok(()), |own| unsafe { self.order(own, stream) })
    }

    /// Waits on the host for every stream, for when the one that matters may be gone.
    pub fn wait_for_all_streams(&self) -> Result<()> {
        self.queue.release()?;
        self.queue.check("wait for another library", self.queue.context.synchronize())
    }

    /// # Safety
    /// As for [`Cuda::follow_stream`].
    unsafe fn order(&self, first: usize, second: usize) -> Result<()> {
        let event = self.handover()?;
        // SAFETY: the caller's promise, and the event lives as long as the context.
        self.queue.check("wait for another library", unsafe { self.queue.context.order(first, event, second) })
    }
}
