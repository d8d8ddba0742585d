//! What plans and schedules may ask about a device.
//!
//! Invariant: code that chooses between two ways asks for the capability that it needs, never for the kind of device.

use frit_kernel::WARP;

/// About how many blocks keep a multiprocessor busy.
const RESIDENT_BLOCKS: u64 = 8;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Target {
    /// Only the methods below read this.
    pub(crate) is_gpu: bool,
    /// Multiprocessors, or CPU threads.
    pub processors: u32,
    /// 90 for `sm_90`; 0 on the CPU.
    pub capability: u32,
    pub memory_bytes: u64,
    /// On a card with a watchdog, the most instructions that one launch may run.
    pub launch_limit: Option<u64>,
}

/// What things cost on a device, in instructions on one element. Measured on an H100, and on a server's core.
#[derive(Clone, Copy)]
pub struct Costs {
    pub launch: f64,
    /// Moving one byte to or from memory.
    pub byte: f64,
    /// Work that takes long enough for Ctrl-C to be worth polling for.
    pub long_kernel: f64,
}

impl Target {
    pub const fn cpu(threads: u32, memory_bytes: u64) -> Target {
        Target { is_gpu: false, processors: threads, capability: 0, memory_bytes, launch_limit: None }
    }

    pub const fn cuda(multiprocessors: u32, capability: u32, memory_bytes: u64) -> Target {
        Target { is_gpu: true, processors: multiprocessors, capability, memory_bytes, launch_limit: None }
    }

    /// The most instructions that a block should run, so that a launch within the limit can still fill the device.
    pub fn block_limit(&self) -> Option<u64> {
        self.launch_limit.map(|limit| (limit / (u64::from(self.processors) * RESIDENT_BLOCKS)).max(1))
    }

    /// The most instructions to run between two chances of an interrupt: well under a second's worth.
    pub fn slice_limit(&self) -> u64 {
        let each: u64 = if self.is_gpu { 1 << 34 } else { 1 << 31 };
        self.launch_limit.unwrap_or(each * u64::from(self.processors))
    }

    /// The same for work that one thread does alone.
    pub fn serial_limit(&self) -> u64 {
        if self.is_gpu { 1 << 28 } else { 1 << 34 }
    }

    /// The most shared memory that a block can have. The CPU offers as much as any card.
    pub fn shared_limit(&self) -> u32 {
        let kibibytes = match self.capability {
            0 | 90..=110 => 227,
            80 | 87 => 163,
            86.. => 99,
            75 => 64,
            70..=72 => 96,
            _ => 48,
        };
        kibibytes << 10
    }

    /// Whether a warp can multiply tiles of halves.
    pub fn has_tile_products(&self) -> bool {
        !self.is_gpu || self.capability >= frit_kernel::Meeting::PRODUCT_CAPABILITY
    }

    /// Whether the threads of a warp can meet from different places in the code.
    pub fn has_independent_threads(&self) -> bool {
        !self.is_gpu || self.capability >= 70
    }

    /// Whether its addresses are the host's, so that code in Rust can work on its arrays.
    pub fn is_host(&self) -> bool {
        !self.is_gpu
    }

    /// Whether a block is many threads, in warps, which each take little work. Otherwise it is one thread, which loops.
    pub fn has_warps(&self) -> bool {
        self.is_gpu
    }

    /// `wanted`, a multiple of [`WARP`], if a block can have more than one thread.
    pub fn block_threads(&self, wanted: u32) -> u32 {
        if self.has_warps() { wanted } else { 1 }
    }

    /// How many threads run in step.
    pub fn warp_threads(&self) -> u32 {
        self.block_threads(WARP)
    }

    /// Whether one instruction computes several lanes. Otherwise lanes serve only to move more bytes at once.
    pub fn has_vectors(&self) -> bool {
        !self.is_gpu
    }

    /// Whether consecutive elements can be moved together only from an aligned address.
    pub fn needs_aligned_runs(&self) -> bool {
        self.is_gpu
    }

    /// Whether 64-bit integers take several instructions each.
    pub fn prefers_32_bit_integers(&self) -> bool {
        self.is_gpu
    }

    /// Whether approximate instructions gain enough to be offered.
    pub fn has_fast_math(&self) -> bool {
        self.is_gpu
    }

    /// Whether compiling a small kernel takes far longer than running it, so that shorter code is the quicker.
    pub fn compiles_slowly(&self) -> bool {
        self.is_gpu
    }

    pub fn costs(&self) -> Costs {
        match self.is_gpu {
            true => Costs { launch: 5e7, byte: 5.0, long_kernel: 2e12 },
            false => Costs { launch: 1e4, byte: 1.5, long_kernel: 2e9 },
        }
    }
}
