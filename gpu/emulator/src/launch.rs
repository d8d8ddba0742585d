//! A running kernel: its blocks one after another, or by turns if it is resident, and the warps of each by turns.
//!
//! Invariant: it can pause anywhere, so the host can change memory under a kernel, as it does to interrupt one.

use std::sync::Arc;

use crate::decode::{Access, Space};
use crate::memory::{Memory, POISON};
use crate::parse::{Module, WINDOW_START};
use crate::races::Races;
use crate::warp::{Pause, Warp};
use crate::{Fault, Mask, WARP};

/// Straight runs of code in a warp's turn.
const TURN: usize = 512;

pub struct Launch {
    /// Whether the last block runs first. A card promises no order.
    pub runs_backwards: bool,
    /// Whether all the blocks run at once.
    pub is_resident: bool,
    module: Arc<Module>,
    args: Vec<u64>,
    blocks: u32,
    threads: usize,
    shared_bytes: usize,
    started_blocks: u32,
    processors: Vec<Processor>,
}

/// Runs one block at a time.
struct Processor {
    block: u32,
    warps: Vec<(Warp, Pause)>,
    state: BlockState,
}

pub struct BlockState {
    shared: Vec<u8>,
    /// Each thread's, one after another.
    local: Vec<u8>,
    pub races: Races,
    /// The registers of each function, once it has been called.
    pub frames: Vec<Option<Warp>>,
}

/// All that a warp can reach besides its registers.
pub struct Block<'a> {
    pub module: &'a Module,
    pub args: &'a [u64],
    pub state: &'a mut BlockState,
    memory: &'a mut Memory,
}

impl Launch {
    /// `None` if the driver would refuse the launch, or if `threads` is not a number of whole warps.
    pub fn new(module: Arc<Module>, blocks: u32, threads: u32, args: &[u64]) -> Option<Launch> {
        let fits = (1..1 << 31).contains(&blocks) && (1..=module.max_threads.min(1024)).contains(&threads);
        let within_limits =
            module.shared_bytes <= 48 << 10 && module.local_bytes <= 512 << 10 && module.param_bytes <= 4096;
        let threads = threads as usize;
        (fits && within_limits && threads.is_multiple_of(WARP) && 8 * args.len() == module.param_bytes).then(|| {
            let (runs_backwards, is_resident, started_blocks, processors) = Default::default();
            Launch {
                runs_backwards,
                is_resident,
                shared_bytes: module.shared_bytes,
                module,
                args: args.to_vec(),
                blocks,
                threads,
                started_blocks,
                processors,
            }
        })
    }

    /// The same launch, with this much shared memory beyond what the module declares.
    pub fn with_shared(self, bytes: usize) -> Launch {
        Launch { shared_bytes: self.module.shared_bytes + bytes, ..self }
    }

    /// Gives each warp of the running blocks up to `turns` turns. True once the kernel has finished.
    pub fn run(&mut self, memory: &mut Memory, turns: usize) -> Result<bool, Fault> {
        let count = if self.is_resident { self.blocks as usize } else { 1 };
        self.processors.resize_with(count, || Processor::new(&self.module, self.threads, self.shared_bytes));
        for _ in 0..turns {
            if self.started_blocks == self.blocks && self.processors.iter().all(Processor::is_idle) {
                return Ok(true);
            }
            for processor in &mut self.processors {
                if processor.is_idle() && self.started_blocks < self.blocks {
                    let earlier = self.started_blocks;
                    processor.start(if self.runs_backwards { self.blocks - 1 - earlier } else { earlier }, self.blocks);
                    self.started_blocks += 1;
                }
                processor.take_turn(&self.module, &self.args, memory)?;
            }
        }
        Ok(false)
    }
}

impl Processor {
    fn new(module: &Module, threads: usize, shared_bytes: usize) -> Processor {
        Processor {
            block: 0,
            warps: (0..threads / WARP).map(|number| (Warp::new(module.kernel(), number), Pause::Finished)).collect(),
            state: BlockState {
                shared: vec![0; shared_bytes],
                local: vec![0; module.local_bytes * threads],
                races: Races::new(shared_bytes),
                frames: module.routines.iter().map(|_| None).collect(),
            },
        }
    }

    fn is_idle(&self) -> bool {
        self.warps.iter().all(|(_, pause)| *pause == Pause::Finished)
    }

    fn start(&mut self, block: u32, blocks: u32) {
        self.block = block;
        self.state.shared.fill(POISON);
        self.state.local.fill(POISON);
        for (number, (warp, pause)) in self.warps.iter_mut().enumerate() {
            let threads = std::array::from_fn(|lane| (number * WARP + lane) as u64);
            warp.rows[..3].copy_from_slice(&[threads, [block.into(); WARP], [blocks.into(); WARP]]);
            warp.start(Mask::MAX);
            *pause = Pause::AtBarrier;
        }
    }

    fn take_turn(&mut self, module: &Module, args: &[u64], memory: &mut Memory) -> Result<(), Fault> {
        if self.warps.iter().all(|(_, pause)| *pause != Pause::OutOfFuel) {
            self.state.races.barrier();
            for (warp, pause) in self.warps.iter_mut().filter(|(_, pause)| *pause == Pause::AtBarrier) {
                warp.pass_barrier();
                *pause = Pause::OutOfFuel;
            }
        }
        let (number, mut block) = (self.block, Block { module, args, state: &mut self.state, memory });
        for (warp, pause) in self.warps.iter_mut().filter(|(_, pause)| *pause == Pause::OutOfFuel) {
            let blame = |Fault(problem)| Fault(format!("{problem}, block {number}"));
            *pause = warp.run(module.kernel(), &mut block, &mut { TURN }).map_err(blame)?;
        }
        Ok(())
    }
}

impl Block<'_> {
    #[inline]
    pub fn read(&mut self, access: Access, base: u64, count: usize, thread: usize) -> Result<&[u8], String> {
        let (address, bytes) = (address(access, base), count * access.element_bytes);
        if access.space == Space::Shared {
            self.locate(access.space, address, bytes, thread)?;
            if let Some(other) = self.state.races.read(thread, access.is_strong, address as usize, bytes) {
                return Err(race(thread, other, address));
            }
        }
        self.locate(access.space, address, bytes, thread).map(|place| &*place)
    }

    #[inline]
    pub fn write(&mut self, access: Access, base: u64, bytes: &[u8], thread: usize) -> Result<(), String> {
        let address = address(access, base);
        let place = self.locate(access.space, address, bytes.len(), thread)?;
        let changes = access.space == Space::Shared && place != bytes;
        place.copy_from_slice(bytes);
        if access.space == Space::Shared
            && let Some(other) =
                self.state.races.write(thread, access.is_strong, address as usize, bytes.len(), changes)
        {
            return Err(race(thread, other, address));
        }
        Ok(())
    }

    #[inline]
    fn locate(&mut self, space: Space, address: u64, bytes: usize, thread: usize) -> Result<&mut [u8], String> {
        let (start, local_bytes) = (address as usize, self.module.local_bytes);
        let place = match space {
            _ if start & (bytes - 1) != 0 => return Err(bad_access("misaligned", space, address, bytes, thread)),
            Space::Global => self.memory.range(address, bytes),
            Space::Shared => self.state.shared.get_mut(start..start + bytes),
            Space::Local => self.state.local[thread * local_bytes..][..local_bytes].get_mut(start..start + bytes),
        };
        place.ok_or_else(|| bad_access("out-of-bounds", space, address, bytes, thread))
    }
}

/// A global address, or an offset into shared or local memory.
#[inline]
fn address(access: Access, base: u64) -> u64 {
    let address = base.wrapping_add_signed(access.offset);
    if access.space == Space::Global { address } else { u64::from(address.wrapping_sub(WINDOW_START) as u32) }
}

#[cold]
fn bad_access(problem: &str, space: Space, address: u64, bytes: usize, thread: usize) -> String {
    format!("thread {thread} makes a {bytes}-byte {problem} access to {space:?} memory at {address:#x}")
}

#[cold]
fn race(thread: usize, other: u16, address: u64) -> String {
    format!("threads {other} and {thread} race for Shared memory at {address:#x}")
}
