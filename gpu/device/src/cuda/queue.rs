//! A device's one queue of work, and waiting for it.
//!
//! Invariant: the host waits only here, by polling, and never inside the driver, where no interrupt could reach it.
//! Work that comes after a kernel which is still compiling is *held*, and given to the driver in order before anything
//! else uses the stream.

use std::cell::{Cell, OnceCell, RefCell};
use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};

use frit_kernel::{Error, Result};

use super::compiler::Code;
use super::diagnosis::Diagnosis;
use super::driver::{Context, Event, Grid, Module, Outcome, Status, Stream};
use crate::Interrupt;

/// A wait spins this long. After that it sleeps for a small share of the time gone, which bounds the delay it adds.
const SPIN: Duration = Duration::from_millis(20);
const SLEEP_SHARE: u32 = 200;
const LONGEST_SLEEP: Duration = Duration::from_millis(5);

/// At most two batches of launches are queued: enough to keep the device fed, few enough for an interrupt to act soon,
/// and far fewer than would make the driver block.
const BATCH: u32 = 64;

/// The program runs no further ahead of the compiler than this many pieces of work.
const MOST_HELD: usize = 512;

pub enum Work {
    Launch { code: Arc<Code>, blocks: u32, args: Vec<u64> },
    Copy { destination: u64, source: u64, bytes: usize },
    Zero { address: u64, bytes: usize },
}

/// Page-locked host memory, which the device reads and writes on its own.
pub struct Pinned {
    context: Arc<dyn Context>,
    pub pointer: *mut u8,
}

// SAFETY: the memory is owned, and tied to no thread.
unsafe impl Send for Pinned {}

impl Pinned {
    pub fn new(context: &Arc<dyn Context>, bytes: usize) -> Outcome<Pinned> {
        Ok(Pinned { pointer: context.allocate_pinned(bytes)?, context: context.clone() })
    }
}

impl Drop for Pinned {
    fn drop(&mut self) {
        // SAFETY: the pointer is this context's, and `Cuda` empties the queue before it drops its buffers.
        let _ = unsafe { self.context.free_pinned(self.pointer) };
    }
}

pub struct Queue {
    pub context: Arc<dyn Context>,
    /// The device's byte that long kernels poll.
    pub cancel_flag: u64,
    /// Room for small downloads, after [`Queue::RESERVED`] bytes whose first is the 1 that raises the flag.
    pinned: Pinned,
    ordinal: u32,
    interrupt: Interrupt,
    /// The end of the batch before the current one.
    batch_end: Event,
    /// Launches in the current batch.
    launches: Cell<u32>,
    lost: OnceCell<Diagnosis>,
    held: RefCell<VecDeque<Work>>,
    /// The time spent waiting for the compiler's threads.
    pub delay: Cell<Duration>,
}

impl Queue {
    pub const LANDING_BYTES: usize = 256 << 10;
    const RESERVED: usize = 256;

    pub fn new(context: Arc<dyn Context>, ordinal: u32, interrupt: Interrupt) -> Outcome<Queue> {
        let (pinned, batch_end) =
            (Pinned::new(&context, Queue::RESERVED + Queue::LANDING_BYTES)?, context.event(false)?);
        let cancel_flag = context.allocate(Queue::RESERVED)?;
        // SAFETY: both were just allocated, with at least this size.
        unsafe {
            pinned.pointer.write(1);
            context.zero(cancel_flag, Queue::RESERVED)?;
        }
        let (launches, lost, held, delay) = Default::default();
        Ok(Queue { context, cancel_flag, pinned, ordinal, interrupt, batch_end, launches, lost, held, delay })
    }

    /// [`Queue::LANDING_BYTES`] of pinned memory.
    pub fn landing(&self) -> *mut u8 {
        self.pinned.pointer.wrapping_add(Queue::RESERVED)
    }

    pub fn lost(&self) -> Option<&Diagnosis> {
        self.lost.get()
    }

    /// Explains a failure of `action`, and remembers if it ended the context.
    #[inline]
    pub fn check<T>(&self, action: &str, outcome: Outcome<T>) -> Result<T> {
        outcome.map_err(|status| self.explain(status, || Diagnosis::other(action, status)))
    }

    #[cold]
    pub fn explain(&self, status: Status, otherwise: impl FnOnce() -> Diagnosis) -> Error {
        if let Some(diagnosis) = Diagnosis::lost_context(self.ordinal, status, self.context.fault_detail()) {
            self.lost.get_or_init(|| diagnosis);
        }
        self.lost().cloned().unwrap_or_else(otherwise).into()
    }

    /// # Safety
    /// As for [`Context::launch`].
    #[inline]
    pub unsafe fn launch(&self, code: &Arc<Code>, blocks: u32, args: &[u64]) -> Result<()> {
        if code.is_dependable && (code.ready().is_none() || self.is_holding()) {
            // SAFETY: the caller's promise.
            return unsafe { self.submit(Work::Launch { code: code.clone(), blocks, args: args.to_vec() }) };
        }
        // SAFETY: as above.
        unsafe { self.launch_now(code, blocks, args) }
    }

    /// Waits for a kernel to be compiled.
    #[inline]
    pub fn module(&self, code: &Code) -> Result<Module> {
        let built = code.wait().as_ref().copied();
        built.map_err(|(status, log)| self.explain(*status, || Diagnosis::at_compile(&code.name, *status, log)))
    }

    #[inline]
    unsafe fn launch_now(&self, code: &Code, blocks: u32, args: &[u64]) -> Result<()> {
        self.admit()?;
        let module = self.module(code)?;
        code.note_launch();
        // SAFETY: the caller's promise.
        match unsafe { self.context.launch(module, Grid { blocks, ..code.grid }, args) } {
            // The driver reserves local memory for every thread that the card can hold.
            Err(Status::OUT_OF_MEMORY) => {
                frit_kernel::bail!(Memory, "the GPU has no room for a kernel's local memory")
            }
            outcome => self.check("launch a kernel", outcome),
        }
    }

    /// # Safety
    /// As for the method of [`Context`] that does the work.
    pub unsafe fn submit(&self, work: Work) -> Result<()> {
        if !self.is_holding() && !matches!(work, Work::Launch { .. }) {
            // SAFETY: the caller's promise.
            return unsafe { self.start(&work) };
        }
        self.held.borrow_mut().push_back(work);
        let is_full = self.held.borrow().len() >= MOST_HELD;
        self.release_held(is_full)
    }

    unsafe fn start(&self, work: &Work) -> Result<()> {
        // SAFETY: the promise that came with the work.
        unsafe {
            match *work {
                Work::Launch { ref code, blocks, ref args } => self.launch_now(code, blocks, args),
                Work::Copy { destination, source, bytes } => {
                    self.admit().and_then(|()| self.check("copy memory", self.context.copy(destination, source, bytes)))
                }
                Work::Zero { address, bytes } => {
                    self.admit().and_then(|()| self.check("clear memory", self.context.zero(address, bytes)))
                }
            }
        }
    }

    #[inline]
    pub fn is_holding(&self) -> bool {
        !self.held.borrow().is_empty()
    }

    /// Gives all held work to the driver.
    #[inline]
    pub fn release(&self) -> Result<()> {
        if self.is_holding() || self.lost().is_some() { self.release_held(true) } else { Ok(()) }
    }

    /// Unless it `waits`, only as far as the first kernel that is not ready.
    fn release_held(&self, waits: bool) -> Result<()> {
        let mut held = self.held.take();
        while let Some(work) = held.front().filter(|_| self.lost().is_none()) {
            if let Work::Launch { code, .. } = work
                && code.ready().is_none()
            {
                if !waits {
                    self.held.replace(held);
                    return Ok(());
                }
                let start = Instant::now();
                code.wait();
                self.delay.update(|delay| delay + start.elapsed());
            }
            // The arrays that it should have made are thought to exist, so nothing on the card can be trusted.
            // SAFETY: the promise that came with the work.
            if let Err(error) = unsafe { self.start(work) } {
                self.lost.get_or_init(|| Diagnosis::undone_work(self.ordinal, &error));
            }
            held.pop_front();
        }
        self.lost().map_or(Ok(()), |lost| Err(lost.clone().into()))
    }

    /// Makes room in the driver's queue for one more piece of work.
    #[inline]
    pub fn admit(&self) -> Result<()> {
        self.release()?;
        if self.launches.get() == BATCH {
            self.wait_for(self.batch_end)?;
            self.record(self.batch_end)?;
            self.launches.set(0);
        }
        self.launches.set(self.launches.get() + 1);
        Ok(())
    }

    pub fn record(&self, event: Event) -> Result<()> {
        self.release()?;
        // SAFETY: events come from this context, and live as long as it does.
        self.check("record an event", unsafe { self.context.record(event) })
    }

    /// Waits for all queued work.
    pub fn drain(&self) -> Result<()> {
        self.release()?;
        self.launches.set(0);
        self.wait(|| self.context.is_idle(Stream::Main))
    }

    pub fn wait_for(&self, event: Event) -> Result<()> {
        // SAFETY: events come from this context, and live as long as it does.
        self.wait(|| unsafe { self.context.is_reached(event) })
    }

    /// An interrupt ends the wait too, once the queue is empty.
    pub fn wait(&self, is_done: impl Fn() -> Outcome<bool>) -> Result<()> {
        self.release()?;
        let outcome = poll(|| {
            let done = is_done()?;
            if !done && self.interrupt.is_raised() { self.cancel().map(|()| true) } else { Ok(done) }
        });
        self.check("finish its work", outcome)
    }

    /// Raises the flag until the queue is empty. A copy raises it: a fill is a kernel, and might find no room to run.
    fn cancel(&self) -> Outcome<()> {
        // SAFETY: the flag and the pinned byte live as long as the queue, and the host never writes that byte again.
        unsafe { self.context.upload(Stream::Urgent, self.cancel_flag, self.pinned.pointer, 1) }?;
        poll(|| Ok(self.context.is_idle(Stream::Urgent)? && self.context.is_idle(Stream::Main)?))?;
        // SAFETY: as above.
        unsafe { self.context.zero(self.cancel_flag, 1) }?;
        // Or the next interrupt could overtake this fill, and be erased by it.
        poll(|| self.context.is_idle(Stream::Main))
    }

    /// Stops what is still running, whose results nobody will read.
    pub fn abandon(&self) {
        self.held.take();
        if self.context.is_idle(Stream::Main) == Ok(false) {
            let _ = self.cancel();
        }
    }
}

impl Drop for Queue {
    fn drop(&mut self) {
        // The driver may wait for queued work before it frees, but does not promise to.
        self.abandon();
        // SAFETY: the flag is this context's, and no work is queued.
        let _ = unsafe { self.context.free(self.cancel_flag) };
    }
}

fn poll(is_done: impl Fn() -> Outcome<bool>) -> Outcome<()> {
    let start = Instant::now();
    while !is_done()? {
        match start.elapsed() {
            waited if waited < SPIN => std::hint::spin_loop(),
            waited => std::thread::sleep((waited / SLEEP_SHARE).min(LONGEST_SLEEP)),
        }
    }
    Ok(())
}
