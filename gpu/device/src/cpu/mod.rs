//! The CPU back end: kernels compiled by Cranelift, with their blocks spread over threads.
//!
//! Invariant: nothing is queued. Work is done when the call that asks for it returns.

mod abandon;
mod access;
mod arithmetic;
mod blocks;
mod calls;
mod compile;
mod convert;
mod divide;
mod lanes;
mod limits;
mod memory;
mod threads;
mod translate;
mod warps;

use std::time::Instant;

use crate::{Backend, DeviceId, Interrupt, Program, Target};
pub use abandon::run_abandonable;
use blocks::Phased;
use compile::{Code, Compiler};
use frit_kernel::Kernel;
use frit_kernel::error::{Result, bail};
pub use limits::{available_bytes, is_capped, resident_bytes};
use memory::Memory;
use threads::Threads;
pub use threads::start_pool;

/// One thread copies this much in about the time it takes to wake another, several times over.
const BYTES_PER_BLOCK: usize = 1 << 20;

pub struct Cpu {
    interrupt: Interrupt,
    compiler: Compiler,
    memory: Memory,
    threads: Threads,
}

impl Cpu {
    /// Starts no thread, and compiles nothing.
    pub fn new(interrupt: Interrupt) -> Cpu {
        Cpu { interrupt, compiler: Compiler::new(true), memory: Memory::default(), threads: Threads::new() }
    }

    /// Calls `work(offset, length)` for pieces that together cover `bytes`.
    fn in_pieces(&self, bytes: usize, work: impl Fn(usize, usize) + Sync) {
        self.threads.run(bytes.div_ceil(BYTES_PER_BLOCK) as u32, &|block| {
            let offset = block as usize * BYTES_PER_BLOCK;
            work(offset, BYTES_PER_BLOCK.min(bytes - offset));
        });
    }
}

impl Backend for Cpu {
    fn id(&self) -> DeviceId {
        DeviceId::Cpu
    }

    fn name(&self) -> String {
        let info = std::fs::read_to_string("/proc/cpuinfo").unwrap_or_default();
        let model = info.lines().find_map(|line| line.strip_prefix("model name")?.split_once(':'));
        model.map_or(std::env::consts::ARCH, |(_, name)| name.trim()).to_owned()
    }

    fn target(&self) -> Target {
        Target::cpu(self.threads.count(), self.memory.limit())
    }

    fn allocate(&self, bytes: usize) -> Result<Option<u64>> {
        Ok(self.memory.allocate(bytes))
    }

    unsafe fn release(&self, address: u64, bytes: usize) {
        // SAFETY: the caller's promise is the one that `Memory::release` asks for.
        unsafe { self.memory.release(address, bytes) }
    }

    fn free_bytes(&self) -> Result<u64> {
        Ok(self.memory.free_bytes())
    }

    unsafe fn upload(&self, address: u64, source: &[u8]) -> Result<()> {
        // SAFETY: the caller vouches for the destination, which a borrowed slice cannot overlap.
        unsafe { self.copy(address, source.as_ptr() as u64, source.len()) }
    }

    unsafe fn download(&self, address: u64, destination: &mut [u8]) -> Result<()> {
        // SAFETY: the caller vouches for the source, which a unique slice cannot overlap.
        unsafe { self.copy(destination.as_mut_ptr() as u64, address, destination.len()) }
    }

    unsafe fn copy(&self, destination: u64, source: u64, bytes: usize) -> Result<()> {
        // SAFETY: each piece lies within the two ranges, which the caller says are valid and apart.
        self.in_pieces(bytes, |offset, length| unsafe {
            (destination as *mut u8).add(offset).copy_from_nonoverlapping((source as *const u8).add(offset), length);
        });
        Ok(())
    }

    unsafe fn zero(&self, address: u64, bytes: usize) -> Result<()> {
        // SAFETY: each piece lies within the range, which the caller says is valid.
        self.in_pieces(bytes, |offset, length| unsafe { (address as *mut u8).add(offset).write_bytes(0, length) });
        Ok(())
    }

    fn compile(&self, kernels: &[Kernel]) -> Result<Vec<Program>> {
        let compiler = &self.compiler;
        let compile = |kernel: &Kernel| -> Result<Box<dyn std::any::Any + Send>> {
            Ok(if kernel.is_by_hand {
                Box::new(Phased::compile(compiler, kernel)?)
            } else {
                Box::new(compiler.kernel(kernel)?)
            })
        };
        self.threads.map(kernels, compile).into_iter().map(|program| Ok(program? as Program)).collect()
    }

    unsafe fn launch(&self, program: &Program, blocks: u32, args: &[u64]) -> Result<()> {
        let Some(code) = program.downcast_ref::<Code>() else {
            let Some(phased) = program.downcast_ref::<Phased>() else {
                bail!(Device, "this kernel was not compiled for the CPU")
            };
            // SAFETY: the caller's promise.
            return unsafe { phased.launch(self, blocks, args) };
        };
        // SAFETY: the caller promises that the kernel stays within live allocations.
        self.threads.run(blocks, &|block| unsafe { code.run(args, block, blocks) });
        Ok(())
    }

    fn cancel_flag(&self) -> Result<u64> {
        Ok(self.interrupt.flag().as_ptr() as u64)
    }

    fn wait(&self) -> Result<()> {
        Ok(())
    }

    fn time(&self, work: &mut dyn FnMut() -> Result<()>) -> Result<f64> {
        let start = Instant::now();
        work()?;
        Ok(start.elapsed().as_secs_f64())
    }

    fn peak_bandwidth(&self) -> Option<f64> {
        None
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::conformance;

    #[test]
    fn every_instruction_has_its_meaning() {
        assert_eq!(conformance::check(&Cpu::new(Interrupt::default())), Ok(vec![]));
    }

    /// On x86-64 that is SSE2: no FMA, no rounding instructions, no blends.
    #[test]
    fn the_oldest_processors_give_the_same_bits() {
        let cpu = Cpu { compiler: Compiler::new(false), ..Cpu::new(Interrupt::default()) };
        assert_eq!(conformance::check(&cpu), Ok(vec![]));
    }

    #[test]
    fn large_copies_are_whole() {
        let cpu = Cpu::new(Interrupt::default());
        let source: Vec<u8> = (0..2 * BYTES_PER_BLOCK + 7).map(|i| (i % 251) as u8 + 1).collect();
        let mut back = vec![0; source.len()];
        let address = cpu.allocate(source.len()).unwrap().unwrap();
        assert_eq!(address % 256, 0);
        // SAFETY: every range lies within the allocation, which is released last.
        unsafe {
            cpu.upload(address, &source).unwrap();
            cpu.zero(address + 1, BYTES_PER_BLOCK + 1).unwrap();
            cpu.download(address, &mut back).unwrap();
            cpu.release(address, source.len());
        }
        let mut expected = source;
        expected[1..BYTES_PER_BLOCK + 2].fill(0);
        assert!(back == expected);
    }

    #[test]
    fn more_than_the_machine_has_is_refused() {
        let cpu = Cpu::new(Interrupt::default());
        assert_eq!(cpu.allocate(cpu.target().memory_bytes as usize + 1), Ok(None));
        assert_eq!(cpu.allocate(usize::MAX), Ok(None));
    }
}
