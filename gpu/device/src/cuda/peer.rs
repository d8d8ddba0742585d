//! Copies from card to card, with neither the host's memory nor a wait.
//!
//! Invariant: a copy follows the work queued on both cards, and precedes what is queued on either afterwards.

use std::cell::{Cell, RefCell};

use frit_kernel::Result;
use rustc_hash::FxHashMap;

use super::backend::Cuda;
use super::driver::Event;
use crate::{Backend, DeviceId};

#[derive(Default)]
pub struct Peers {
    reaches: RefCell<FxHashMap<DeviceId, bool>>,
    /// Marks the end of a queue for another to follow.
    handover: Cell<Option<Event>>,
}

impl Cuda {
    /// Queues a copy from another card, or this one. Gives false, having done nothing, if this one cannot reach it.
    ///
    /// # Safety
    /// The ranges do not overlap, and each lies within one allocation of its card.
    pub(super) unsafe fn copy_from_card(
        &self,
        destination: u64,
        other: &Cuda,
        source: u64,
        bytes: usize,
    ) -> Result<bool> {
        if std::ptr::eq(self, other) {
            // SAFETY: the caller's promise.
            return unsafe { self.copy(destination, source, bytes) }.map(|()| true);
        }
        let (queue, Some(peer)) = (&self.queue, other.queue.context.as_peer()) else { return Ok(false) };
        // SAFETY: the peer's context is live. If it cannot be mapped, the way through the host remains.
        let reach = || unsafe { queue.context.reach(peer) }.unwrap_or(false);
        if !*self.peers.reaches.borrow_mut().entry(other.id()).or_insert_with(reach) {
            return Ok(false);
        }
        queue.admit()?;
        self.follow(other)?;
        // SAFETY: the caller's promise.
        queue.check("copy from another GPU", unsafe {
            queue.context.copy_from_peer(destination, peer, source, bytes)
        })?;
        // The other card's pool may hand the source out again at once.
        other.follow(self).map(|()| true)
    }

    pub(super) fn handover(&self) -> Result<Event> {
        let event = match self.peers.handover.get() {
            Some(event) => event,
            None => self.queue.check("create an event", self.queue.context.event(false))?,
        };
        self.peers.handover.set(Some(event));
        Ok(event)
    }

    /// Holds this card's later work back until the other has done what it has queued.
    fn follow(&self, other: &Cuda) -> Result<()> {
        let event = other.handover()?;
        other.queue.record(event)?;
        // SAFETY: the event lives as long as the other context.
        self.queue.check("wait for another GPU", unsafe { self.queue.context.follow(event) })
    }
}
