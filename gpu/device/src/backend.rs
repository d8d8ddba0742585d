//! What a back end offers: memory, a compiler and one queue of work.
//!
//! Invariant: work happens in the order it is asked for, so memory may be reused as soon as its last use is queued.

use std::any::Any;
use std::fmt;
use std::str::FromStr;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use frit_kernel::{Error, Kernel, Result, bail};

use crate::Target;

/// Every allocation starts at a multiple of this many bytes, and kernels count on it.
pub(crate) const ALIGNMENT: usize = 256;

/// A device, as users name it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum DeviceId {
    /// The host's cores.
    Cpu,
    /// An NVIDIA card, by its number among the visible ones.
    Cuda(u32),
}

impl fmt::Display for DeviceId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            DeviceId::Cpu => f.write_str("cpu"),
            DeviceId::Cuda(ordinal) => write!(f, "cuda:{ordinal}"),
        }
    }
}

impl FromStr for DeviceId {
    type Err = Error;

    /// Reads `cpu`, `cuda`, `cuda:N` or `N`.
    fn from_str(text: &str) -> Result<DeviceId> {
        match (text, text.strip_prefix("cuda:").unwrap_or(text).parse()) {
            ("cpu", _) => Ok(DeviceId::Cpu),
            ("cuda", _) => Ok(DeviceId::Cuda(0)),
            (_, Ok(ordinal)) => Ok(DeviceId::Cuda(ordinal)),
            _ => bail!(Value, "{text:?} is not a device: write cpu or cuda:N"),
        }
    }
}

/// Asks running work to stop. It may be raised from any thread, or from a signal handler.
#[derive(Clone, Debug, Default)]
pub struct Interrupt(Arc<AtomicBool>);

impl Interrupt {
    /// How often a thread that waits for another looks for an interrupt.
    pub(crate) const PATIENCE: Duration = Duration::from_millis(20);

    /// Makes running work, and any that follows, fail with [`frit_kernel::ErrorKind::Interrupted`].
    pub fn raise(&self) {
        self.0.store(true, Ordering::Relaxed);
    }

    /// Lets work run again.
    pub fn clear(&self) {
        self.0.store(false, Ordering::Relaxed);
    }

    /// Whether a request is outstanding.
    #[inline]
    pub fn is_raised(&self) -> bool {
        self.0.load(Ordering::Relaxed)
    }

    /// The flag itself, for a signal handler to set or for generated code to poll.
    pub fn flag(&self) -> &Arc<AtomicBool> {
        &self.0
    }
}

/// A compiled kernel, for the back end that made it. Dropping it frees the code, once queued launches are done.
pub type Program = Box<dyn Any>;

/// What a kernel takes of a multiprocessor.
#[derive(Clone, Copy, Debug)]
pub struct Resources {
    /// For each thread, as is `local_bytes`, which includes spilled registers.
    pub registers: u32,
    pub local_bytes: u32,
    /// How many of its blocks run at once on a multiprocessor, and the share of the threads there that they fill.
    pub resident_blocks: u32,
    pub occupancy: f64,
}

pub trait Backend: Any {
    fn id(&self) -> DeviceId;

    /// The product's name, such as `NVIDIA H200`.
    fn name(&self) -> String;

    fn target(&self) -> Target;

    /// The address of `bytes` (not 0) of uninitialised memory, aligned to 256 bytes; `None` if there is no room.
    fn allocate(&self, bytes: usize) -> Result<Option<u64>>;

    /// Gives an allocation back, once queued work is done with it.
    ///
    /// # Safety
    /// It came from `allocate(bytes)`, and nothing is asked of it afterwards.
    unsafe fn release(&self, address: u64, bytes: usize);

    fn free_bytes(&self) -> Result<u64>;

    /// `source` may be reused as soon as this returns.
    ///
    /// # Safety
    /// The range lies within one allocation; so too for `download`, `copy` and `zero`.
    unsafe fn upload(&self, address: u64, source: &[u8]) -> Result<()>;

    /// Waits for queued work, then reads.
    ///
    /// # Safety
    /// As for `upload`.
    unsafe fn download(&self, address: u64, destination: &mut [u8]) -> Result<()>;

    /// # Safety
    /// As for `upload`, and the ranges do not overlap.
    unsafe fn copy(&self, destination: u64, source: u64, bytes: usize) -> Result<()>;

    /// Queues a copy from another back end, or this one. False, with nothing done, if it has to go through the host.
    ///
    /// # Safety
    /// As for `copy`, with the source in an allocation of `other`.
    unsafe fn copy_from(&self, _destination: u64, _other: &dyn Backend, _source: u64, _bytes: usize) -> Result<bool> {
        Ok(false)
    }

    /// # Safety
    /// As for `upload`.
    unsafe fn zero(&self, address: u64, bytes: usize) -> Result<()>;

    /// Compiles the kernels, several at a time. It may return before they are ready, and hold their launches back.
    fn compile(&self, kernels: &[Kernel]) -> Result<Vec<Program>>;

    /// Waits until every kernel is there in its final form.
    fn finish_compiling(&self) {}

    /// All the seconds that other methods have spent waiting for kernels to be ready.
    fn compile_delay(&self) -> f64 {
        0.0
    }

    /// Queues `blocks` blocks (1 to 2^31 - 1) of a program of this back end. They start in any order, so one may wait
    /// only for a block that it knows to have started, unless the kernel [is resident](Kernel::is_resident).
    ///
    /// # Safety
    /// With these arguments, the kernel stays within live allocations.
    unsafe fn launch(&self, program: &Program, blocks: u32, args: &[u64]) -> Result<()>;

    /// `None` on a device with no multiprocessors, and for a kernel that is still compiling.
    fn resources(&self, _program: &Program) -> Option<Resources> {
        None
    }

    /// The address of a byte that kernels may poll, with volatile loads, to learn of an [`Interrupt`].
    fn cancel_flag(&self) -> Result<u64>;

    /// Waits for queued work. An interrupt meanwhile reaches the cancel flag, which is clear again for later work.
    fn wait(&self) -> Result<()>;

    /// The seconds that the device spends on what `work` queues. Waits for it.
    fn time(&self, work: &mut dyn FnMut() -> Result<()>) -> Result<f64>;

    /// Bytes a second that the memory can deliver, if the device says.
    fn peak_bandwidth(&self) -> Option<f64>;

    /// Whether its memory is gone for good.
    fn is_lost(&self) -> bool {
        false
    }
}
