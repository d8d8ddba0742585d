//! The [`Backend`] for one NVIDIA device.
//!
//! Invariant: a module is unloaded, and memory freed, only while the queue is empty.

use std::cell::{Cell, RefCell};
use std::ffi::c_void;
use std::sync::Arc;
use std::time::{Instant, SystemTime};

use frit_kernel::{Builder, DType, Kernel, Result, bail};

use super::compiler::{Code, Workshop};
use super::devices::DeviceInfo;
use super::diagnosis::Diagnosis;
use super::driver::{Context, Event, Outcome, Status};
use super::libraries::{Library, Platform, Vendor};
use super::mailbox::Mailbox;
use super::peer::Peers;
use super::queue::{Queue, Work};
use super::transfer::Transfers;
use crate::{Backend, DeviceId, Interrupt, Program, Resources, Target, lock};

/// Dropped programs wait to be unloaded until there are this many, since unloading empties the queue.
const RETIRED_LIMIT: usize = 32;

/// With this much memory free, a kernel's code and its stacks are sure to find room.
const ROOM_FOR_CODE: u64 = 512 << 20;

pub struct Cuda {
    info: DeviceInfo,
    driver_version: u32,
    transfers: Transfers,
    /// `None` on a card that cannot reach the host's memory.
    mailbox: Option<Mailbox>,
    workshop: Arc<Workshop>,
    /// Whether the driver's compiler is known to work.
    has_compiled: Cell<bool>,
    /// Whether a kernel that polls, and so may run long, has been launched since the last compile.
    has_polled: Cell<bool>,
    /// Spare pairs of timed events; timings may nest.
    timers: RefCell<Vec<[Event; 2]>>,
    pub(super) cache_problem: Option<Diagnosis>,
    pub(super) peers: Peers,
    pub(super) queue: Queue,
}

impl Cuda {
    pub(super) fn new(
        context: Arc<dyn Context>,
        info: DeviceInfo,
        driver_version: u32,
        interrupt: Interrupt,
    ) -> Outcome<Cuda> {
        let queue = Queue::new(context, info.ordinal, interrupt)?;
        let (workshop, timers, peers, has_compiled, has_polled) = Default::default();
        let (transfers, mailbox) = (Transfers::new(info.uses_host_pages), Mailbox::new(&queue.context).ok());
        Ok(Cuda {
            info,
            driver_version,
            transfers,
            mailbox,
            workshop,
            has_compiled,
            has_polled,
            timers,
            cache_problem: None,
            peers,
            queue,
        })
    }

    pub fn info(&self) -> &DeviceInfo {
        &self.info
    }

    /// One of NVIDIA's libraries, and the stream in which it must work. Makes the device's context current.
    pub fn library(&self, vendor: Vendor) -> std::result::Result<(&'static Library, *mut c_void), Diagnosis> {
        let _ = self.queue.release();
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

    fn own<'a>(&self, program: &'a Program) -> Option<&'a Arc<Code>> {
        program.downcast_ref::<Arc<Code>>().filter(|code| Arc::ptr_eq(&code.workshop, &self.workshop))
    }

    fn unload_retired(&self, at_least: usize) -> Result<()> {
        if lock(&self.workshop.retired).len() < at_least {
            return Ok(());
        }
        // A module is retired only after its last launch has reached the driver.
        let retired = std::mem::take(&mut *lock(&self.workshop.retired));
        self.queue.drain()?;
        // SAFETY: each module's program is gone, and no launch is queued.
        let unload = |module| self.queue.check("unload a kernel", unsafe { self.queue.context.unload(module) });
        retired.into_iter().try_for_each(unload)
    }
}

impl Drop for Cuda {
    fn drop(&mut self) {
        self.queue.abandon();
        self.workshop.finish();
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
        if self.queue.is_holding() && self.free_bytes()? < bytes as u64 + ROOM_FOR_CODE {
            self.queue.release()?;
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
        self.queue.release()?;
        // SAFETY: the caller's promise.
        unsafe { self.transfers.upload(&self.queue, address, source) }
    }

    unsafe fn download(&self, address: u64, destination: &mut [u8]) -> Result<()> {
        self.queue.release()?;
        // SAFETY: the caller's promise.
        unsafe { self.transfers.download(&self.queue, address, destination) }
    }

    unsafe fn copy(&self, destination: u64, source: u64, bytes: usize) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe { self.queue.submit(Work::Copy { destination, source, bytes }) }
    }

    unsafe fn zero(&self, address: u64, bytes: usize) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe { self.queue.submit(Work::Zero { address, bytes }) }
    }

    fn compile(&self, kernels: &[Kernel]) -> Result<Vec<Program>> {
        self.unload_retired(RETIRED_LIMIT)?;
        // Loading a module may wait for running kernels, inside the driver, where no interrupt could reach them.
        if self.has_polled.take() {
            self.queue.drain()?;
        }
        let may_go_on = self.has_compiled.get() && self.free_bytes()? >= ROOM_FOR_CODE;
        let start = |kernel| Code::start(&self.queue.context, kernel, self.info.capability, &self.workshop, may_go_on);
        let codes: Vec<Arc<Code>> = kernels.iter().map(start).collect();
        codes.iter().filter(|code| !code.is_dependable).try_for_each(|code| self.queue.module(code).map(drop))?;
        self.has_compiled.set(true);
        Ok(codes.into_iter().map(|code| Box::new(code) as Program).collect())
    }

    fn finish_compiling(&self) {
        if self.workshop.is_busy() {
            let start = Instant::now();
            self.workshop.finish();
            self.queue.delay.update(|delay| delay + start.elapsed());
        }
    }

    fn compile_delay(&self) -> f64 {
        self.queue.delay.get().as_secs_f64()
    }

    unsafe fn launch(&self, program: &Program, blocks: u32, args: &[u64]) -> Result<()> {
        match self.own(program).filter(|code| args.len() >= code.params) {
            // SAFETY: the code is this context's, and `args` fills its parameter; the rest is the caller's promise.
            Some(code) => unsafe { self.queue.launch(code, blocks, &args[..code.params]) },
            None => bail!(Device, "a kernel was launched on the wrong device, or with too few arguments"),
        }
    }

    fn resources(&self, program: &Program) -> Option<Resources> {
        let code = self.own(program)?;
        // SAFETY: the module is this context's, and loaded.
        unsafe { self.queue.context.resources(code.tuned()?, code.grid) }.ok()
    }

    fn cancel_flag(&self) -> Result<u64> {
        if !self.has_polled.replace(true) {
            self.queue.release()?;
            self.finish_compiling();
        }
        Ok(self.queue.cancel_flag)
    }

    fn wait(&self) -> Result<()> {
        self.queue.drain()
    }

    fn time(&self, work: &mut dyn FnMut() -> Result<()>) -> Result<f64> {
        // Or the card's wait for a new kernel would count as that kernel's time.
        self.finish_compiling();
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
