//! What a device did, or would do: running totals, and a record of each launch while someone is looking.

use std::cell::{Cell, RefCell};

use frit_kernel::Kernel;
use frit_kernel::error::Origin;

use super::backend::Interrupt;
use super::profiler::Statement;

/// Running totals over all devices, but for the three figures on memory held, which are the current device's.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Stats {
    /// Kernels and library calls started.
    pub launches: u64,
    /// Kernels compiled.
    pub compiles: u64,
    /// The time that those took.
    pub compile_seconds: f64,
    /// Copied from a device to the host.
    pub bytes_to_host: u64,
    /// Copied from the host to a device.
    pub bytes_to_device: u64,
    /// Every allocation so far, freed ones too.
    pub bytes_allocated: u64,
    /// Held by arrays.
    pub bytes_in_use: u64,
    /// Freed, and kept for reuse until `Runtime::trim`.
    pub bytes_cached: u64,
    /// The most that was in use at once.
    pub peak_bytes: u64,
}

/// What one step of a plan is for. A step is one launch, or the several of one routine.
#[derive(Clone, Debug, Default)]
pub struct StepReport {
    /// The operation whose result the step stores.
    pub origin: Origin,
    /// The operations that it fuses, in the order they were written.
    pub operations: Vec<(String, Origin)>,
    /// The dtype and shape of each result.
    pub outputs: Vec<String>,
    /// The least that it moves: each input read once, and each output written once.
    pub bytes_read: u64,
    pub bytes_written: u64,
    /// How the work is spread over threads.
    pub schedule: String,
    /// For a kernel by hand: its registers, shared memory and occupancy.
    pub resources: String,
    /// Why it ends where it does.
    pub reason: String,
    pub launches: Vec<Launch>,
}

#[derive(Clone, Debug)]
pub struct Launch {
    pub name: String,
    /// Both 0 for a copy or a library's call.
    pub blocks: u32,
    pub threads: u32,
    /// Measured only when profiling.
    pub seconds: f64,
    /// Kept only when nothing runs.
    pub kernel: Option<Kernel>,
}

pub type Locator = Box<dyn Fn(Origin) -> Option<Statement>>;

/// What the devices of one runtime have in common.
#[derive(Default)]
pub struct Shared {
    pub interrupt: Interrupt,
    pub fast_math: Cell<bool>,
    pub stats: RefCell<Stats>,
    /// Present while launches are being recorded.
    pub trace: RefCell<Option<Vec<StepReport>>>,
    /// Things to tell the user once, and whether each has been told.
    pub notices: RefCell<Vec<(String, bool)>>,
    /// Drops the arrays that only unreachable values hold, and says whether there may have been any.
    pub collector: Cell<Option<fn() -> bool>>,
    /// Finds an operation's statement, for a profiler.
    pub locator: RefCell<Option<Locator>>,
}

impl Shared {
    /// Tells the user something, once in a session.
    pub fn notice(&self, text: &str) {
        let notices = &mut *self.notices.borrow_mut();
        if notices.iter().all(|(known, _)| known != text) {
            notices.push((text.to_owned(), false));
        }
    }

    pub fn count(&self, change: impl FnOnce(&mut Stats)) {
        change(&mut self.stats.borrow_mut());
    }
}
