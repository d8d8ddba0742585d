//! The runtime: builds the graph, decides when it runs, and owns the devices.
//!
//! Invariant: an operation checks shapes and dtypes at once, and starts no work unless that work is tiny or the pending
//! graph is over budget.

mod build;
mod check;
mod create;
mod custom;
mod devices;
mod execute;
mod flush;
mod host;
mod inspect;
mod interop;
mod journal;
mod operate;
mod placement;
mod repeat;
mod report;
mod run;
mod sharing;
mod template;
#[cfg(test)]
mod tests;
mod tiny;
mod write;

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::rc::Rc;

pub use host::Element;
pub use interop::Primitive;
pub use sharing::Share;
pub use template::{Recording, Template};
pub use tiny::TINY;

use crate::cuda::Choice;
use crate::derive::Tracer;
use crate::device::{Cache, DeviceId, Interrupt, Shared, Stats};
use crate::error::{Origin, Result};
use crate::graph::Guard;
use crate::plan::Plan;

/// Half of how many plans are remembered.
const CACHED_PLANS: usize = 2048;

/// Makes arrays and computes them. It and its arrays stay on one thread.
pub struct Runtime {
    origin: Cell<Origin>,
    next_age: Cell<u64>,
    backlog: flush::Backlog,
    /// The age of the node that the host is about to read.
    awaited: Cell<Option<u64>>,
    /// Guards with no verdict yet, oldest first.
    unsettled: RefCell<VecDeque<Rc<Guard>>>,
    journal: journal::Journal,
    plans: RefCell<Cache<Rc<Plan>>>,
    inspector: inspect::Inspector,
    devices: devices::Devices,
    tiny: tiny::Tiny,
    /// Whether any array has been tied to a device.
    has_placed: Cell<bool>,
    /// The bytes that were in use when a plan that [spends memory for speed](Plan::is_lavish) last ran out of it.
    crowded_at: Cell<Option<u64>>,
    /// Whether a template is being recorded.
    pub(crate) is_recording: Cell<bool>,
    pub(crate) tracer: Tracer,
    shared: Rc<Shared>,
}

impl Runtime {
    /// A runtime on the given device, or on the best one there is. The driver starts in the background, so this
    /// returns at once, and a device that cannot be opened is an error when it is first needed.
    pub fn new(device: Option<DeviceId>) -> Runtime {
        Runtime::start(match device {
            Some(DeviceId::Cpu) => None,
            Some(DeviceId::Cuda(ordinal)) => Some(Choice::Device(ordinal)),
            None => Some(Choice::Auto),
        })
    }

    /// A runtime on this card, counted round those that are visible, so that processes numbered from 0 take a machine's
    /// cards in turn. If it does not open, the next card is tried, and in the end the CPU.
    pub fn preferring_card(card: u32) -> Runtime {
        Runtime::start(Some(Choice::Preferred(card)))
    }

    fn start(card: Option<Choice>) -> Runtime {
        let shared = Rc::new(Shared::default());
        Runtime {
            origin: Cell::default(),
            next_age: Cell::new(0),
            backlog: flush::Backlog::default(),
            awaited: Cell::new(None),
            unsettled: RefCell::default(),
            journal: journal::Journal::default(),
            plans: RefCell::new(Cache::new(CACHED_PLANS)),
            inspector: inspect::Inspector::default(),
            devices: devices::Devices::start(card, &shared),
            tiny: tiny::Tiny::default(),
            has_placed: Cell::new(false),
            crowded_at: Cell::new(None),
            is_recording: Cell::new(false),
            tracer: Tracer::default(),
            shared,
        }
    }

    /// Names the source of the operations that follow.
    #[inline]
    pub fn set_origin(&self, origin: Origin) {
        self.origin.set(origin);
    }

    /// What [`Runtime::set_origin`] last set.
    pub fn origin(&self) -> Origin {
        self.origin.get()
    }

    /// Raising this stops long work with an error. Whoever raises it clears it.
    pub fn interrupt(&self) -> &Interrupt {
        &self.shared.interrupt
    }

    /// Allows contraction, approximate functions, TF32 and float atomics on a GPU.
    pub fn set_fast_math(&self, on: bool) {
        self.shared.fast_math.set(on);
    }

    /// What [`Runtime::set_fast_math`] last set; at first, false.
    pub fn fast_math(&self) -> bool {
        self.shared.fast_math.get()
    }

    /// For a host whose values can keep each other alive. `collect` drops those that are unreachable, and says whether
    /// it found any. It is called in the midst of allocating: as the memory in use grows, and before a memory error.
    pub fn set_collector(&self, collect: fn() -> bool) {
        self.shared.collector.set(Some(collect));
    }

    /// What has run, moved and been allocated so far.
    pub fn stats(&self) -> Result<Stats> {
        Ok(self.device()?.stats())
    }

    /// What the user should be told, and has not been yet.
    #[inline]
    pub fn take_notices(&self) -> Vec<String> {
        let mut notices = self.shared.notices.borrow_mut();
        notices.iter_mut().filter_map(|(text, told)| (!std::mem::replace(told, true)).then(|| text.clone())).collect()
    }

    /// Whether there is no check to settle, and no notice to take.
    #[inline]
    pub fn has_nothing_to_report(&self) -> bool {
        self.unsettled.borrow().is_empty() && self.shared.notices.borrow().iter().all(|(_, is_told)| *is_told)
    }
}
