//! The [`Backend`] for one NVIDIA device.
//!
//! Invariant: a module is unloaded, and memory freed, only while the queue is empty.

use std::cell::RefCell;
use std::ffi::{CString, c_void};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::SystemTime;

use frit_kernel::{Builder, DType, Kernel, Result, bail};
use rayon::prelude::*;

use super::devices::DeviceInfo;
use super::diagnosis::Diagnosis;
use super::driver::{Context, Event, Grid, Module, Outcome, Route, Status};
use super::libraries::{Library, Platform, Vendor};
use super::mailbox::Mailbox;
use super::peer::Peers;
use super::ptx::{entry_name, launch_shared_bytes, ptx};
use super::queue::Queue;
use super::transfer::Transfers;
use crate::{Backend, DeviceId, Interrupt, Program, Resources, Target};

/// Dropped programs wait to be unloaded until there are this many, since unloading empties the queue.
const RETIRED_LIMIT: usize = 32;

pub struct Cuda {
    info: DeviceInfo,
    driver_version: u32,
    transfers: Transfers,
    /// `None` on a card that cannot reach the host's memory.
    mailbox: Option<Mailbox>,
    retired: Retired,
    /// Spare pairs of timed events; timings may nest.
    timers: RefCell<Vec<[Event; 2]>>,
    pub(super) cache_problem: Option<Diagnosis>,
    pub(super) peers: Peers,
    pub(super) queue: Queue,
}

type Retired = Arc<Mutex<Vec<Module>>>;

struct Loaded {
    module: Module,
    /// Of one block.
    grid: Grid,
    params: usize,
    retired: Retired,
}

impl Drop for Loaded {
    fn drop(&mut self) {
        self.retired.lock().unwrap_or_else(PoisonError::into_inner).push(self.module);
    }
}

impl Cuda {
    pub(super) fn new(
        context: Arc<dyn Context>,
        info: DeviceInfo,
        driver_version: u32,
        interrupt: Interrupt,
    ) -> Outcome<Cuda> {
        let queue = Queue::new(context, info.ordinal, interrupt)?;
        let (retired, timers, peers) = Default::default();
        let (transfers, mailbox) = (Transfers::new(info.uses_host_pages), Mailbox::new(&queue.context).ok());
        Ok(Cuda { info, driver_version, transfers, mailbox, retired, timers, cache_problem: None, peers, queue })
    }

    pub fn info(&self) -> &DeviceInfo {
        &self.info
    }

    /// One of NVIDIA's libraries, and the stream in which it must work. Makes the device's context current.
    pub fn library(&self, vendor: Vendor) -> std::result::Result<(&'static Library, *mut c_void), Diagnosis> {
        let stream = self.queue.context.native_stream().ok_or_else(|| {
            let cause = format!("{} cannot run on {}.", vendor.name(), self.info.name);
            Diagnosis::new("library-missing", cause, "Use another device.")
        })?;
        Ok((Platform { driver_version: self.driver_version, capability: self.info.capability }.load(vendor)?, stream))
    }

    /// Whether a kernel can hand one element straight to the host. It must be a single store, which a complex one is
    /// not, or the host might read it half written.
    pub fn can_mail(&self, dtype: DType) -> bool {
        self.mailbox.is_some() && dtype.size() <= Mailbox::BYTES && !dtype.is_complex()
    }

    /// Gives `launch` the address for such a result, and waits for it.
    pub fn mail(&self, launch: impl FnOnce(u64) -> Result<()>) -> Result<[u8; Mailbox::BYTES]> {
        let mailbox = self.mailbox.as_ref().expect("the caller has asked `can_mail`");
        launch(mailbox.open())?;
        mailbox.collect(&self.queue)
    }

    /// Why compiled kernels will not outlast the process. Only the first device that a process starts says.
    pub fn cache_problem(&self) -> Option<&Diagnosis> {
        self.cache_problem.as_ref()
    }

    /// Why the context can do nothing more, once that is so.
    pub fn lost(&self) -> Option<&Diagnosis> {
        self.queue.lost()
    }

    /// Pays for the compiler's first use. The time in the text keeps the driver's cache from answering instead.
    pub(super) fn warm_up(&self) {
        let builder = Builder::default();
        builder.comment(format!("{:?}", SystemTime::now()));
        // A failure will show again, with the first real kernel.
        let _ = self.compile(&[builder.finish("warm_up", 32)]);
    }

    fn unload_retired(&self, at_least: usize) -> Result<()> {
        let mut retired = self.retired.lock().unwrap_or_else(PoisonError::into_inner);
        if retired.len() < at_least {
            return Ok(());
        }
        self.queue.drain()?;
        // SAFETY: each module's program is gone, and no launch is queued.
        let unload = |module| self.queue.check("unload a kernel", unsafe { self.queue.context.unload(module) });
        retired.drain(..).try_for_each(unload)
    }
}

impl Drop for Cuda {
    fn drop(&mut self) {
        self.queue.abandon();
        let _ = self.unload_retired(1);
    }
}

impl Backend for Cuda {
    fn id(&self) -> DeviceId {
        DeviceId::Cuda(self.info.ordinal)
    }

    fn name(&self) -> String {
        self.info.name.clone()
    }

    fn target(&self) -> Target {
        let DeviceInfo { processors, capability, memory_bytes, launch_limit, .. } = self.info;
        Target { launch_limit, ..Target::cuda(processors, capability, memory_bytes) }
    }

    fn allocate(&self, bytes: usize) -> Result<Option<u64>> {
        // The driver calls an absurd size invalid, rather than too large.
        if bytes as u64 > self.info.memory_bytes {
            return Ok(None);
        }
        match self.queue.context.allocate(bytes) {
            Err(Status::OUT_OF_MEMORY) => Ok(None),
            outcome => self.queue.check("allocate memory", outcome).map(Some),
        }
    }

    unsafe fn release(&self, address: u64, _: usize) {
        // This fails only when the context is lost, and its memory with it; the next operation reports that.
        if self.queue.drain().is_ok() {
            // SAFETY: the caller's promise, and no queued work remains.
            let _ = unsafe { self.queue.context.free(address) };
        }
    }

    fn free_bytes(&self) -> Result<u64> {
        self.queue.check("measure free memory", self.queue.context.free_bytes())
    }

    unsafe fn upload(&self, address: u64, source: &[u8]) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe { self.transfers.upload(&self.queue, address, source) }
    }

    unsafe fn download(&self, address: u64, destination: &mut [u8]) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe { self.transfers.download(&self.queue, address, destination) }
    }

    unsafe fn copy(&self, destination: u64, source: u64, bytes: usize) -> Result<()> {
        self.queue.admit()?;
        // SAFETY: the caller's promise.
        self.queue.check("copy memory", unsafe { self.queue.context.copy(destination, source, bytes) })
    }

    unsafe fn zero(&self, address: u64, bytes: usize) -> Result<()> {
        self.queue.admit()?;
        // SAFETY: the caller's promise.
        self.queue.check("clear memory", unsafe { self.queue.context.zero(address, bytes) })
    }

    fn compile(&self, kernels: &[Kernel]) -> Result<Vec<Program>> {
        self.unload_retired(RETIRED_LIMIT)?;
        // Loading a module may wait for running kernels, inside the driver.
        self.queue.drain()?;
        let (context, retired, capability) = (&self.queue.context, &self.retired, self.info.capability);
        // Several runtimes in one process, as in the self-test, must not queue for the driver's lock.
        static COMPILING: AtomicUsize = AtomicUsize::new(0);
        let contended = COMPILING.fetch_add(1, Ordering::Relaxed) > 0;
        let load = |kernel: &Kernel| {
            let route = if contended || (kernel.is_brief && kernels.len() > 1) { Route::Linked } else { Route::Direct };
            let [text, entry] = [ptx(kernel, capability), entry_name(kernel)]
                .map(|text| CString::new(text).expect("the emitter writes only printable characters"));
            let module = context.compile(&text, &entry, route)?;
            let Kernel { threads, is_resident, params, .. } = *kernel;
            let grid = Grid { blocks: 1, threads, shared_bytes: launch_shared_bytes(kernel), is_resident };
            let loaded = Loaded { module, grid, params: params as usize, retired: retired.clone() };
            if grid.shared_bytes > 0 {
                // SAFETY: the module has just been loaded.
                unsafe { context.allow_shared(module, grid.shared_bytes) }.map_err(|status| (status, String::new()))?;
            }
            Ok(loaded)
        };
        let outcomes: Vec<std::result::Result<Loaded, (Status, String)>> = match kernels {
            [kernel] => vec![load(kernel)],
            _ => kernels.par_iter().map(load).collect(),
        };
        COMPILING.fetch_sub(1, Ordering::Relaxed);
        let programs = outcomes.into_iter().zip(kernels).map(|(outcome, kernel)| match outcome {
            Ok(loaded) => Ok(Box::new(loaded) as Program),
            Err((status, log)) => Err(self.queue.explain(status, || Diagnosis::at_compile(&kernel.name, status, &log))),
        });
        programs.collect()
    }

    unsafe fn launch(&self, program: &Program, blocks: u32, args: &[u64]) -> Result<()> {
        match program.downcast_ref::<Loaded>() {
            Some(loaded) if Arc::ptr_eq(&loaded.retired, &self.retired) && args.len() >= loaded.params => {
                let grid = Grid { blocks, ..loaded.grid };
                // SAFETY: the module is this context's and loaded, and `args` fills its parameter; the rest is the
                // caller's promise.
                unsafe { self.queue.launch(loaded.module, grid, &args[..loaded.params]) }
            }
            _ => bail!(Device, "a kernel was launched on the wrong device, or with too few arguments"),
        }
    }

    fn resources(&self, program: &Program) -> Option<Resources> {
        let loaded = program.downcast_ref::<Loaded>().filter(|loaded| Arc::ptr_eq(&loaded.retired, &self.retired))?;
        // SAFETY: the module is this context's, and loaded.
        unsafe { self.queue.context.resources(loaded.module, loaded.grid) }.ok()
    }

    fn cancel_flag(&self) -> Result<u64> {
        Ok(self.queue.cancel_flag)
    }

    fn wait(&self) -> Result<()> {
        self.queue.drain()
    }

    fn time(&self, work: &mut dyn FnMut() -> Result<()>) -> Result<f64> {
        let queue = &self.queue;
        let event = || queue.check("create an event", queue.context.event(true));
        let spare = self.timers.borrow_mut().pop();
        let [start, end] = match spare {
            Some(pair) => pair,
            None => [event()?, event()?],
        };
        let seconds = queue.record(start).and_then(|()| {
            work()?;
            queue.record(end)?;
            queue.drain()?;
            // SAFETY: both events are this context's, and have been reached.
            queue.check("time its work", unsafe { queue.context.seconds_between(start, end) })
        });
        self.timers.borrow_mut().push([start, end]);
        seconds
    }

    fn peak_bandwidth(&self) -> Option<f64> {
        self.info.peak_bandwidth
    }

    fn is_lost(&self) -> bool {
        self.lost().is_some()
    }

    unsafe fn copy_from(&self, destination: u64, other: &dyn Backend, source: u64, bytes: usize) -> Result<bool> {
        let Some(card) = (other as &dyn std::any::Any).downcast_ref() else { return Ok(false) };
        // SAFETY: the caller's promise.
        unsafe { self.copy_from_card(destination, card, source, bytes) }
    }
}
