//! The seam between frit and NVIDIA's driver. Behind it stands the real one, an emulator, or a test's failures.
//!
//! Invariant: each method is one call of the driver, or a fixed few. Every decision is made on frit's side of the seam.

use std::ffi::{CStr, c_void};
use std::fmt;
use std::sync::Arc;

pub use cudarc::driver::sys::CUdevice_attribute as Attribute;
use cudarc::driver::sys::CUresult;

use crate::Resources;

/// A failure's code. It is a plain number, since a newer driver has codes that no enum of today lists.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Status(pub u32);

pub type Outcome<T> = Result<T, Status>;

macro_rules! statuses {
    ($($name:ident = $code:ident,)*) => {
        impl Status {
            $(pub const $name: Status = Status(CUresult::$code as u32);)*
        }

        impl fmt::Display for Status {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                match *self {
                    $(Status::$name => write!(f, "{}, {}", stringify!($code), self.0),)*
                    Status(code) => write!(f, "CUDA error {code}"),
                }
            }
        }
    };
}

statuses! {
    INVALID_VALUE = CUDA_ERROR_INVALID_VALUE,
    OUT_OF_MEMORY = CUDA_ERROR_OUT_OF_MEMORY,
    NOT_INITIALIZED = CUDA_ERROR_NOT_INITIALIZED,
    STUB_LIBRARY = CUDA_ERROR_STUB_LIBRARY,
    DEVICE_UNAVAILABLE = CUDA_ERROR_DEVICE_UNAVAILABLE,
    NO_DEVICE = CUDA_ERROR_NO_DEVICE,
    INVALID_DEVICE = CUDA_ERROR_INVALID_DEVICE,
    NO_BINARY_FOR_GPU = CUDA_ERROR_NO_BINARY_FOR_GPU,
    DEVICE_NOT_LICENSED = CUDA_ERROR_DEVICE_NOT_LICENSED,
    ECC_UNCORRECTABLE = CUDA_ERROR_ECC_UNCORRECTABLE,
    CONTEXT_ALREADY_IN_USE = CUDA_ERROR_CONTEXT_ALREADY_IN_USE,
    INVALID_PTX = CUDA_ERROR_INVALID_PTX,
    NVLINK_UNCORRECTABLE = CUDA_ERROR_NVLINK_UNCORRECTABLE,
    JIT_COMPILER_NOT_FOUND = CUDA_ERROR_JIT_COMPILER_NOT_FOUND,
    UNSUPPORTED_PTX_VERSION = CUDA_ERROR_UNSUPPORTED_PTX_VERSION,
    JIT_COMPILATION_DISABLED = CUDA_ERROR_JIT_COMPILATION_DISABLED,
    CONTAINED = CUDA_ERROR_CONTAINED,
    OPERATING_SYSTEM = CUDA_ERROR_OPERATING_SYSTEM,
    NOT_FOUND = CUDA_ERROR_NOT_FOUND,
    NOT_READY = CUDA_ERROR_NOT_READY,
    ILLEGAL_ADDRESS = CUDA_ERROR_ILLEGAL_ADDRESS,
    LAUNCH_OUT_OF_RESOURCES = CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES,
    LAUNCH_TIMEOUT = CUDA_ERROR_LAUNCH_TIMEOUT,
    CONTEXT_IS_DESTROYED = CUDA_ERROR_CONTEXT_IS_DESTROYED,
    ASSERT = CUDA_ERROR_ASSERT,
    HARDWARE_STACK_ERROR = CUDA_ERROR_HARDWARE_STACK_ERROR,
    ILLEGAL_INSTRUCTION = CUDA_ERROR_ILLEGAL_INSTRUCTION,
    MISALIGNED_ADDRESS = CUDA_ERROR_MISALIGNED_ADDRESS,
    INVALID_ADDRESS_SPACE = CUDA_ERROR_INVALID_ADDRESS_SPACE,
    INVALID_PC = CUDA_ERROR_INVALID_PC,
    LAUNCH_FAILED = CUDA_ERROR_LAUNCH_FAILED,
    TENSOR_MEMORY_LEAK = CUDA_ERROR_TENSOR_MEMORY_LEAK,
    PEER_ACCESS_ALREADY_ENABLED = CUDA_ERROR_PEER_ACCESS_ALREADY_ENABLED,
    NOT_PERMITTED = CUDA_ERROR_NOT_PERMITTED,
    NOT_SUPPORTED = CUDA_ERROR_NOT_SUPPORTED,
    SYSTEM_NOT_READY = CUDA_ERROR_SYSTEM_NOT_READY,
    SYSTEM_DRIVER_MISMATCH = CUDA_ERROR_SYSTEM_DRIVER_MISMATCH,
    COMPAT_NOT_SUPPORTED = CUDA_ERROR_COMPAT_NOT_SUPPORTED_ON_DEVICE,
    MPS_CONNECTION_FAILED = CUDA_ERROR_MPS_CONNECTION_FAILED,
    MPS_RPC_FAILURE = CUDA_ERROR_MPS_RPC_FAILURE,
    MPS_SERVER_NOT_READY = CUDA_ERROR_MPS_SERVER_NOT_READY,
    MPS_MAX_CLIENTS_REACHED = CUDA_ERROR_MPS_MAX_CLIENTS_REACHED,
    MPS_MAX_CONNECTIONS_REACHED = CUDA_ERROR_MPS_MAX_CONNECTIONS_REACHED,
    MPS_CLIENT_TERMINATED = CUDA_ERROR_MPS_CLIENT_TERMINATED,
    UNKNOWN = CUDA_ERROR_UNKNOWN,
}

/// How busy a card is, with the work of every process.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Load {
    /// The share of the last moments in which a kernel ran.
    pub busy_percent: u32,
    pub used_bytes: u64,
}

pub trait Driver: Send + Sync {
    /// The CUDA version that the driver supports: 12040 for 12.4. It needs no `start`.
    fn version(&self) -> Outcome<u32>;

    /// Starts the driver, and counts its devices.
    fn start(&self) -> Outcome<u32>;

    fn name(&self, device: u32) -> Outcome<String>;

    fn attribute(&self, device: u32, attribute: Attribute) -> Outcome<u32>;

    fn memory_bytes(&self, device: u32) -> Outcome<u64>;

    /// `None` where the management library does not say.
    fn load(&self, device: u32) -> Option<Load>;

    /// The device's primary context, with streams of its own.
    fn open(&self, device: u32) -> Outcome<Arc<dyn Context>>;
}

/// A loaded module, with its one kernel.
#[derive(Clone, Copy, Debug)]
pub struct Module {
    pub handle: usize,
    pub function: usize,
    /// Whether the handle is that of a library, which holds the module.
    pub is_library: bool,
}

#[derive(Clone, Copy, Debug)]
pub struct Event(pub usize);

/// A context, as another one names it.
#[derive(Clone, Copy, Debug)]
pub struct Peer {
    pub device: i32,
    pub context: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stream {
    Main,
    /// Overtakes the main stream, to tell running kernels to stop.
    Urgent,
}

/// The threads of a launch.
#[derive(Clone, Copy)]
pub struct Grid {
    pub blocks: u32,
    pub threads: u32,
    /// Beyond what the module declares.
    pub shared_bytes: u32,
    /// Whether all the blocks must run at once. The driver refuses more than the card can hold.
    pub is_resident: bool,
}

/// One device. Copies, fills and launches are queued, on the main stream unless they name another.
///
/// # Safety
/// The unsafe methods need addresses and handles that came from this context and are live, and host memory that stays
/// valid, and untouched by the host, until the queued work is done. Unpinned sources are read before `upload` returns,
/// except by a card that uses the host's page tables.
#[allow(clippy::missing_safety_doc)]
pub trait Context: Send + Sync {
    fn allocate(&self, bytes: usize) -> Outcome<u64>;

    unsafe fn free(&self, address: u64) -> Outcome<()>;

    fn free_bytes(&self) -> Outcome<u64>;

    fn allocate_pinned(&self, bytes: usize) -> Outcome<*mut u8>;

    unsafe fn free_pinned(&self, pointer: *mut u8) -> Outcome<()>;

    /// The address at which kernels reach a pinned allocation.
    unsafe fn map(&self, pinned: *mut u8) -> Outcome<u64>;

    unsafe fn upload(&self, stream: Stream, address: u64, source: *const u8, bytes: usize) -> Outcome<()>;

    unsafe fn download(&self, destination: *mut u8, address: u64, bytes: usize) -> Outcome<()>;

    unsafe fn copy(&self, destination: u64, source: u64, bytes: usize) -> Outcome<()>;

    unsafe fn zero(&self, address: u64, bytes: usize) -> Outcome<()>;

    /// A failure comes with the compiler's log.
    fn compile(&self, ptx: &CStr, entry: &CStr, polish: Polish) -> Result<Module, (Status, String)>;

    /// Whether a compile holds up neither other compiles nor launches.
    fn compiles_in_parallel(&self) -> bool;

    unsafe fn unload(&self, module: Module) -> Outcome<()>;
    /// Lets launches ask for this much shared memory, which is more than every card has.
    unsafe fn allow_shared(&self, module: Module, bytes: u32) -> Outcome<()>;
    /// What the kernel takes of a multiprocessor, with blocks like those of `grid`.
    unsafe fn resources(&self, module: Module, grid: Grid) -> Outcome<Resources>;

    /// `args` fills the kernel's one parameter.
    unsafe fn launch(&self, module: Module, grid: Grid, args: &[u64]) -> Outcome<()>;

    fn is_idle(&self, stream: Stream) -> Outcome<bool>;

    /// An event that lives as long as the context. It counts as reached until it is first recorded.
    fn event(&self, timed: bool) -> Outcome<Event>;

    unsafe fn record(&self, event: Event) -> Outcome<()>;

    unsafe fn is_reached(&self, event: Event) -> Outcome<bool>;

    unsafe fn seconds_between(&self, start: Event, end: Event) -> Outcome<f64>;

    /// `None` if no other context can work with this one, which then need not have the three methods that follow.
    fn as_peer(&self) -> Option<Peer> {
        None
    }

    /// Maps the peer's memory for this device, if the hardware allows.
    unsafe fn reach(&self, _peer: Peer) -> Outcome<bool> {
        Ok(false)
    }

    unsafe fn copy_from_peer(&self, _destination: u64, _peer: Peer, _source: u64, _bytes: usize) -> Outcome<()> {
        Err(Status::NOT_SUPPORTED)
    }

    /// Holds later work back until an event, which may be a peer's, is reached as it was last recorded.
    unsafe fn follow(&self, _event: Event) -> Outcome<()> {
        Err(Status::NOT_SUPPORTED)
    }

    /// Holds one stream's later work back until another has done what it has queued. Both are the driver's handles.
    unsafe fn order(&self, _first: usize, _event: Event, _second: usize) -> Outcome<()> {
        Err(Status::NOT_SUPPORTED)
    }

    /// Waits for all the context's streams, those of other libraries too.
    fn synchronize(&self) -> Outcome<()> {
        Err(Status::NOT_SUPPORTED)
    }

    /// Keeps the device's context until the process ends, even once this is dropped.
    fn keep_alive(&self) {}

    /// Makes the context current on this thread and gives its main stream, for NVIDIA's libraries; `None` if they
    /// cannot work on this device.
    fn native_stream(&self) -> Option<*mut c_void>;

    /// What is known, beyond its status, of the fault that ended the context.
    fn fault_detail(&self) -> Option<String> {
        None
    }
}

/// How hard the driver's compiler tries.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Polish {
    /// Not at all, which saves about a third of its time.
    Quick,
    Tuned,
}
