//! Runs a kernel by hand. One CPU thread takes a block through its phases, and holds the meetings between them.
//!
//! Invariant: a block's threads run in the order of their numbers, so a block does the same on every run.

use std::sync::Mutex;
use std::sync::atomic::{AtomicU32, Ordering};

use frit_kernel::error::Origin;
use frit_kernel::{Error, ErrorKind, Kernel, Meeting, Phases, Result, WARP, bail};

use super::compile::{Code, Compiler};
use super::{Cpu, warps};
use crate::{Interrupt, lock, size_text};

/// A launch may take this much memory without asking the system what is free, which is slower than a small launch.
const UNCHECKED_BYTES: u64 = 16 << 20;

pub(super) struct Phased {
    code: Code,
    meetings: Vec<(Meeting, Origin)>,
    frame_words: usize,
    shared_words: usize,
    threads: usize,
    params: usize,
    is_resident: bool,
    /// Whether it calls this process, whose functions may count on the thread that launched it.
    calls_host: bool,
}

/// The memory of one running block.
struct Block {
    states: Vec<u32>,
    /// The threads' frames, and then the shared memory.
    words: Vec<u64>,
    args: Vec<u64>,
}

/// Where a block has got to.
#[derive(PartialEq)]
enum Halt {
    Ended,
    AtGrid,
}

/// The threads of one warp, for [`warps`].
pub(super) struct Warp<'a> {
    pub meetings: &'a [(Meeting, Origin)],
    pub states: &'a mut [u32],
    frames: &'a mut [u64],
}

impl Warp<'_> {
    /// What a thread is waiting for.
    pub fn meeting(&self, lane: usize) -> Option<Meeting> {
        site(self.states[lane]).map(|site| self.meetings[site].0)
    }

    pub fn mailbox(&mut self, lane: usize) -> &mut [u64] {
        let frame_words = self.frames.len() / WARP as usize;
        &mut self.frames[lane * frame_words..][..Phases::MAILBOX_WORDS]
    }

    pub fn release(&mut self, lane: usize, result: &[u64]) {
        self.mailbox(lane)[..result.len()].copy_from_slice(result);
        self.states[lane] &= !Phases::WAITING;
    }
}

/// The number of the meeting that a thread in this state waits at.
fn site(state: u32) -> Option<usize> {
    (state != Phases::ENDED && state & Phases::WAITING != 0).then(|| (state - Phases::WAITING - 1) as usize)
}

impl Phased {
    pub(super) fn compile(compiler: &Compiler, kernel: &Kernel) -> Result<Phased> {
        let phases = kernel.in_phases();
        phases.kernel.debug_verify();
        Ok(Phased {
            code: compiler.kernel(&phases.kernel)?,
            meetings: phases.meetings,
            frame_words: phases.frame_bytes / 8,
            shared_words: kernel.shared_bytes as usize / 8,
            threads: kernel.threads as usize,
            params: kernel.params as usize,
            is_resident: kernel.is_resident,
            calls_host: kernel.body.functions().iter().any(|function| function.host.is_some()),
        })
    }

    /// # Safety
    /// As for [`crate::Backend::launch`].
    pub(super) unsafe fn launch(&self, cpu: &Cpu, blocks: u32, args: &[u64]) -> Result<()> {
        let workers = if self.calls_host { 1 } else { cpu.threads.count().min(blocks) };
        let running = self.allocate(cpu, if self.is_resident { blocks } else { workers }, args)?;
        let (failure, interrupt) = (Mutex::new(None::<(u32, Error)>), &cpu.interrupt);
        // Gives the numbers of the blocks out in order, so one may wait for an earlier one.
        let for_each_block = |work: &(dyn Fn(u32, u32) -> Result<()> + Sync)| {
            let next = AtomicU32::new(0);
            cpu.threads.run(workers, &|worker| {
                while let number = next.fetch_add(1, Ordering::Relaxed)
                    && number < blocks
                    && !interrupt.is_raised()
                {
                    if let Err(error) = work(worker, number) {
                        let lowest = &mut *lock(&failure);
                        *lowest = lowest.take().filter(|(other, _)| *other < number).or(Some((number, error)));
                        return;
                    }
                }
            });
            lock(&failure).take().map_or(Ok(()), |(_, error)| Err(error))
        };
        if !self.is_resident {
            return for_each_block(&|worker, number| {
                let block = &mut *lock(&running[worker as usize]);
                block.states.fill(0);
                // SAFETY: the caller's promise.
                unsafe { self.advance(interrupt, block, number, blocks) }.map(drop)
            });
        }
        loop {
            let waiting = AtomicU32::new(0);
            for_each_block(&|_, number| {
                // SAFETY: the caller's promise.
                let halt = unsafe { self.advance(interrupt, &mut lock(&running[number as usize]), number, blocks) }?;
                waiting.fetch_add(u32::from(halt == Halt::AtGrid), Ordering::Relaxed);
                Ok(())
            })?;
            let waiting = waiting.into_inner();
            if waiting == 0 {
                return Ok(());
            }
            for block in &running {
                self.release(&mut lock(block), |_| true, u64::from(waiting == blocks));
            }
        }
    }

    fn allocate(&self, cpu: &Cpu, count: u32, args: &[u64]) -> Result<Vec<Mutex<Block>>> {
        let frames = self.frame_words * if self.meetings.is_empty() { 1 } else { self.threads };
        let bytes = u64::from(count) * (8 * (frames + self.shared_words) + 4 * self.threads) as u64;
        if bytes > UNCHECKED_BYTES && bytes > cpu.memory.free_bytes() {
            bail!(Memory, "the threads of this kernel need {} on the CPU", size_text(bytes));
        }
        let block = |_| {
            let (mut states, mut words) = (vec![0; self.threads], vec![0; frames + self.shared_words]);
            let own = [states.as_mut_ptr() as u64, words.as_mut_ptr() as u64, words[frames..].as_mut_ptr() as u64];
            Mutex::new(Block { states, words, args: [&args[..self.params], &own].concat() })
        };
        Ok((0..count).map(block).collect())
    }

    /// Runs a block until it ends, or needs the other blocks.
    unsafe fn advance(&self, interrupt: &Interrupt, block: &mut Block, number: u32, blocks: u32) -> Result<Halt> {
        let is_of_block = |meeting| meeting == Meeting::Block;
        let is_of_warp = |meeting| !is_of_block(meeting) && meeting != Meeting::Grid;
        let has_warps = self.meetings.iter().any(|&(meeting, _)| is_of_warp(meeting));
        loop {
            // SAFETY: the last three arguments are this block's own memory, and the caller vouches for the others.
            unsafe { self.code.run(&block.args, number, blocks) };
            if self.meetings.is_empty() || interrupt.is_raised() {
                return Ok(Halt::Ended);
            }
            if has_warps && self.warps(block).fold(false, |any, mut warp| warps::hold_meetings(&mut warp) | any) {
                continue;
            }
            let (mut is_at_barrier, mut halt) = (false, Halt::Ended);
            for (thread, site) in block.states.iter().enumerate().filter_map(|(at, &state)| Some((at, site(state)?))) {
                match self.meetings[site] {
                    (Meeting::Block, _) => is_at_barrier = true,
                    (Meeting::Grid, _) => halt = Halt::AtGrid,
                    (_, origin) => {
                        let message = format!(
                            "the threads that this mask names do not all reach a warp operation of this kind with the \
                             same mask (in block {number}, thread {thread})"
                        );
                        return Err(Error::new(ErrorKind::Device, message).at(origin));
                    }
                }
            }
            if !is_at_barrier {
                return Ok(halt);
            }
            self.release(block, is_of_block, 0);
        }
    }

    fn warps<'a>(&'a self, block: &'a mut Block) -> impl Iterator<Item = Warp<'a>> {
        let (states, frames) = (block.states.chunks_mut(WARP as usize), &mut block.words);
        let frames = frames.chunks_mut(WARP as usize * self.frame_words);
        states.zip(frames).map(|(states, frames)| Warp { meetings: &self.meetings, states, frames })
    }

    fn release(&self, block: &mut Block, is_due: impl Fn(Meeting) -> bool, result: u64) {
        for (state, frame) in block.states.iter_mut().zip(block.words.chunks_mut(self.frame_words)) {
            if site(*state).is_some_and(|site| is_due(self.meetings[site].0)) {
                (*state, frame[0]) = (*state - Phases::WAITING, result);
            }
        }
    }
}
