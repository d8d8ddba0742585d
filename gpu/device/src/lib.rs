//! The devices that run frit's kernels. A [`Device`] is a [`Backend`] ([`cuda`] or [`cpu`]) with a memory pool and a
//! kernel cache in front.
//!
//! Invariant: every launch, compile and transfer passes through `Device`, so the counts and traces are complete.

mod backend;
mod buffer;
mod cache;
pub mod conformance;
pub mod cpu;
pub mod cuda;
mod launch;
mod loan;
mod memory;
mod pool;
mod probe;
pub mod profiler;
mod recorder;
mod stray;
mod target;
mod trace;

use std::any::{Any, TypeId};
use std::cell::{Cell, RefCell};
use std::hash::Hash;
use std::rc::Rc;
use std::sync::{Mutex, MutexGuard, PoisonError};

use frit_kernel::{Error, Result, bail};
use rustc_hash::FxHashMap;

pub use backend::{Backend, DeviceId, Interrupt, Program, Resources};
pub use buffer::{Buffer, Words};
pub use cache::{Cache, Key};
pub use launch::{Compiled, Effort};
pub use loan::Loan;
pub use memory::{Memory, size_text};
use pool::Pool;
pub use probe::probe;
use recorder::Recorder;
pub use target::{Costs, Target};
pub use trace::{Launch, Shared, Stats, StepReport};

/// Half of how many kernels stay compiled.
const CACHED_KERNELS: usize = 1024;

/// The host waits once this much work is queued, in bytes moved or instructions run, so that Ctrl-C is heard soon.
const QUEUE_LIMIT: u64 = 1 << 41;

const COUNTER_BYTES: usize = Device::COUNTERS * size_of::<u32>();

pub struct Device {
    // Fields drop in order: what the back end made goes before it does.
    kernels: RefCell<Cache<Rc<Compiled>>>,
    extensions: RefCell<FxHashMap<TypeId, Rc<dyn Any>>>,
    pool: RefCell<Pool>,
    counters: Cell<Option<u64>>,
    backend: Box<dyn Backend>,
    target: Target,
    shared: Rc<Shared>,
    /// The bytes in use past which the collector next runs.
    collection_due: Cell<usize>,
    queued: Cell<u64>,
    went_backwards: Cell<bool>,
    stray: RefCell<Option<stray::Stray>>,
    /// Under a profiler, the statement of the step at hand.
    statement: RefCell<Option<Rc<profiler::Statement>>>,
}

impl Device {
    /// How many `U32` counters [`Device::counters`] has.
    pub const COUNTERS: usize = 4096;

    pub fn new(backend: Box<dyn Backend>, shared: Rc<Shared>) -> Rc<Device> {
        Rc::new(Device {
            kernels: RefCell::new(Cache::new(CACHED_KERNELS)),
            extensions: RefCell::default(),
            pool: RefCell::default(),
            counters: Cell::new(None),
            target: backend.target(),
            backend,
            shared,
            collection_due: Cell::new(0),
            queued: Cell::new(0),
            went_backwards: Cell::new(false),
            stray: RefCell::default(),
            statement: RefCell::default(),
        })
    }

    /// A device that runs nothing, and traces what it is asked to do.
    pub fn recorder(target: Target, fast_math: bool) -> Rc<Device> {
        let shared =
            Shared { fast_math: Cell::new(fast_math), trace: RefCell::new(Some(Vec::new())), ..Shared::default() };
        Device::new(Box::new(Recorder::new(target)), Rc::new(shared))
    }

    /// Whether this device only records. Its addresses lead nowhere, so host code must not follow them.
    pub fn is_recording(&self) -> bool {
        self.backend_as::<Recorder>().is_some()
    }

    /// Whether this is a card whose context can do nothing more.
    pub fn is_lost(&self) -> bool {
        self.backend.is_lost()
    }

    pub fn id(&self) -> DeviceId {
        self.backend.id()
    }

    pub fn target(&self) -> Target {
        self.target
    }

    pub fn backend(&self) -> &dyn Backend {
        &*self.backend
    }

    pub fn backend_as<B: Backend>(&self) -> Option<&B> {
        (&*self.backend as &dyn Any).downcast_ref()
    }

    pub fn shared(&self) -> &Shared {
        &self.shared
    }

    /// Whether kernels may trade exactness for speed.
    pub fn fast_math(&self) -> bool {
        self.shared.fast_math.get() && self.target.has_fast_math()
    }

    /// This device's one value of type `T`, such as a library's handle, made on first use.
    pub fn extension<T: Any>(&self, make: impl FnOnce() -> T) -> Rc<T> {
        let known = self.extensions.borrow().get(&TypeId::of::<T>()).cloned();
        known.and_then(|known| known.downcast().ok()).unwrap_or_else(|| {
            let made = Rc::new(make());
            self.extensions.borrow_mut().insert(TypeId::of::<T>(), made.clone());
            made
        })
    }

    pub fn key<K: Hash>(&self, key: &K) -> Key {
        Key::of(&(std::any::type_name::<K>(), self.fast_math(), &*self.statement.borrow(), key))
    }

    /// Whether a profiler is watching. Each statement then has kernels of its own, which are named after it.
    pub fn is_profiled(&self) -> bool {
        profiler::is_attached() && !self.is_recording()
    }

    pub fn cached(&self, key: &Key) -> Option<Rc<Compiled>> {
        self.kernels.borrow_mut().get(key)
    }

    /// Counts and traces work that is not one of our kernels: a library's call, or host code on the CPU.
    /// A recording device leaves it undone.
    pub fn external(&self, name: &str, mut work: impl FnMut() -> Result<()>) -> Result<()> {
        let describe = || Launch { name: name.to_owned(), blocks: 0, threads: 0, seconds: 0.0, kernel: None };
        self.traced(describe, || if self.is_recording() { Ok(()) } else { work() })
    }

    /// Starts a step of the trace, if there is one. The launches that follow belong to it.
    pub fn begin_step(&self, describe: impl FnOnce() -> StepReport) {
        let (trace, is_profiled) = (&mut *self.shared.trace.borrow_mut(), self.is_profiled());
        if trace.is_some() || is_profiled {
            let step = describe();
            let locator = self.shared.locator.borrow();
            self.statement
                .replace(locator.as_ref().filter(|_| is_profiled).and_then(|find| find(step.origin)).map(Rc::new));
            trace.iter_mut().for_each(|trace| trace.push(step.clone()));
        }
    }

    fn traced(&self, describe: impl FnOnce() -> Launch, mut work: impl FnMut() -> Result<()>) -> Result<()> {
        self.shared.count(|stats| stats.launches += 1);
        let statement = self.statement.borrow().clone();
        let mut work = || match &statement {
            Some(statement) => statement.around(&mut work),
            None => work(),
        };
        if self.shared.trace.borrow().is_none() {
            return work();
        }
        let launch = Launch { seconds: self.backend.time(&mut work)?, ..describe() };
        if let Some(trace) = &mut *self.shared.trace.borrow_mut() {
            match trace.last_mut() {
                Some(step) => step.launches.push(launch),
                None => trace.push(StepReport { launches: vec![launch], ..StepReport::default() }),
            }
        }
        Ok(())
    }

    /// Whether the next large launch goes backwards: every other one does.
    pub fn alternate_direction(&self) -> bool {
        self.went_backwards.update(|went| !went);
        self.went_backwards.get()
    }

    /// Notes about how much work was just queued, and waits if the queue has grown long.
    pub fn pace(&self, work: u64) -> Result<()> {
        self.queued.set(self.queued.get().saturating_add(work));
        if self.queued.get() > self.target.launch_limit.unwrap_or(QUEUE_LIMIT) { self.wait() } else { Ok(()) }
    }

    /// Waits for queued work, which an interrupt does not fail.
    pub fn wait(&self) -> Result<()> {
        self.wait_for_stray()?;
        self.queued.set(0);
        self.backend.wait()
    }

    /// Waits for a kernel that polls the cancel flag. After an error, what it wrote is incomplete.
    pub fn wait_cancellable(&self) -> Result<()> {
        self.wait()?;
        if self.shared.interrupt.is_raised() {
            if let Some(counters) = self.counters.get() {
                // SAFETY: this is the allocation that `counters` made. The kernel may have left it part counted.
                unsafe { self.backend.zero(counters, COUNTER_BYTES)? };
            }
            return Err(Error::interrupted());
        }
        Ok(())
    }

    /// The address of counters that are zero between kernels: a kernel that uses one sets it back.
    pub fn counters(&self) -> Result<u64> {
        if let Some(address) = self.counters.get() {
            return Ok(address);
        }
        let Some(address) = self.backend.allocate(COUNTER_BYTES)? else {
            bail!(Memory, "{} has no memory left", self.id());
        };
        // SAFETY: the range is the allocation just made.
        unsafe { self.backend.zero(address, COUNTER_BYTES)? };
        self.counters.set(Some(address));
        Ok(address)
    }

    /// # Safety
    /// As for [`Backend::download`].
    pub unsafe fn download(&self, address: u64, destination: &mut [u8]) -> Result<()> {
        self.wait_for_stray()?;
        self.queued.set(0);
        self.shared.count(|stats| stats.bytes_to_host += destination.len() as u64);
        // SAFETY: the caller's promise.
        unsafe { self.backend.download(address, destination) }
    }

    /// # Safety
    /// As for [`Backend::upload`].
    pub unsafe fn upload(&self, address: u64, source: &[u8]) -> Result<()> {
        self.shared.count(|stats| stats.bytes_to_device += source.len() as u64);
        // SAFETY: the caller's promise.
        unsafe { self.backend.upload(address, source) }
    }

    pub fn stats(&self) -> Stats {
        let pool = self.pool.borrow();
        let (bytes_in_use, bytes_cached, peak_bytes) = (pool.in_use as u64, pool.cached as u64, pool.peak as u64);
        let stats = *self.shared.stats.borrow();
        let compile_seconds = stats.compile_seconds + self.backend.compile_delay();
        Stats { bytes_in_use, bytes_cached, peak_bytes, compile_seconds, ..stats }
    }

    /// Gives cached memory back to the driver or the system.
    pub fn trim(&self) {
        if !self.has_stray() {
            self.pool.borrow_mut().trim(&*self.backend);
        }
    }
}

impl Drop for Device {
    fn drop(&mut self) {
        _ = self.stray.take().map(|running| running.recv());
        self.trim();
        if let Some(counters) = self.counters.get() {
            // SAFETY: it came from `allocate` with this size, and the device is going.
            unsafe { self.backend.release(counters, COUNTER_BYTES) };
        }
    }
}

/// Takes a lock, even if a thread has panicked while holding it.
fn lock<T>(shared: &Mutex<T>) -> MutexGuard<'_, T> {
    shared.lock().unwrap_or_else(PoisonError::into_inner)
}
