//! Runs the 32 threads of a warp through one routine.
//!
//! Invariant: threads at one instruction form one group and run it together. The group that is furthest behind runs
//! first, so threads that parted at a branch meet again where their paths join.

use crate::decode::{Op, Together};
use crate::launch::Block;
use crate::memory::POISON;
use crate::parse::Routine;
use crate::{Fault, Mask, Row, WARP, lanes};

#[derive(Clone, Copy)]
struct Group {
    at: usize,
    mask: Mask,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Pause {
    OutOfFuel,
    AtBarrier,
    Finished,
}

pub struct Warp {
    /// Its place in the block.
    number: usize,
    pub rows: Vec<Row>,
    ready: Vec<Group>,
    /// Threads waiting for the rest of the warp.
    waiting: Option<Group>,
}

impl Warp {
    pub fn new(routine: &Routine, number: usize) -> Warp {
        let mut rows = vec![[u64::from_le_bytes([POISON; 8]); WARP]; routine.rows];
        routine.constants.iter().for_each(|&(row, value)| rows[row] = [value; WARP]);
        Warp { number, rows, ready: Vec::new(), waiting: None }
    }

    pub fn start(&mut self, mask: Mask) {
        self.ready.push(Group { at: 0, mask });
    }

    /// Spends a unit of `fuel` on each straight run of code.
    pub fn run(&mut self, routine: &Routine, block: &mut Block<'_>, fuel: &mut usize) -> Result<Pause, Fault> {
        // The group in front gets one turn, in case the others are spinning until it acts.
        let mut next = self.take(routine, true);
        while let Some(mut group) = next {
            let join = self.ready.iter().map(|other| other.at).filter(|&at| at > group.at).min();
            let at_barrier = self.run_straight(routine, &mut group, join, block).map_err(|problem| {
                Fault(format!("{problem}, at `{}` in {}", routine.source[group.at], routine.name))
            })?;
            *fuel = fuel.saturating_sub(1);
            if at_barrier {
                return Ok(Pause::AtBarrier);
            } else if *fuel == 0 {
                return Ok(Pause::OutOfFuel);
            }
            next = self.take(routine, false);
        }
        let Some(group) = self.waiting.take() else { return Ok(Pause::Finished) };
        if matches!(routine.code[group.at].op, Op::Together(Together::Barrier)) {
            // Threads that have returned count as arrived.
            self.add(group.at + 1, group.mask);
            return Ok(Pause::AtBarrier);
        }
        let (source, name) = (&routine.source[group.at], &routine.name);
        Err(Fault(format!("only threads {:#010x} of warp {} reach `{source}` in {name}", group.mask, self.number)))
    }

    /// Code after the `ret` jumps back into the code before it, and so counts as furthest behind.
    fn take(&mut self, routine: &Routine, foremost: bool) -> Option<Group> {
        let progress = |&index: &usize| (self.ready[index].at < routine.cold_start, self.ready[index].at);
        let indices = 0..self.ready.len();
        let index = if foremost { indices.max_by_key(progress) } else { indices.min_by_key(progress) };
        Some(self.ready.swap_remove(index?))
    }

    fn add(&mut self, at: usize, mask: Mask) {
        match self.ready.iter_mut().find(|group| group.at == at) {
            Some(group) => group.mask |= mask,
            None if mask != 0 => self.ready.push(Group { at, mask }),
            None => {}
        }
    }

    fn holds(&self, predicate: usize) -> Mask {
        self.rows[predicate].iter().enumerate().fold(0, |mask, (lane, bits)| mask | (*bits as Mask & 1) << lane)
    }

    /// Runs a group up to `join`, a branch that is taken, or a wait. True if the warp is now at the block's barrier.
    fn run_straight(
        &mut self,
        routine: &Routine,
        group: &mut Group,
        join: Option<usize>,
        block: &mut Block<'_>,
    ) -> Result<bool, String> {
        while Some(group.at) != join {
            let instruction = &routine.code[group.at];
            let guard = instruction
                .guard
                .map_or(Mask::MAX, |(row, when)| if when { self.holds(row) } else { !self.holds(row) });
            let (mask, first_thread) = (group.mask & guard, self.number * WARP);
            match instruction.op {
                _ if mask == 0 => {}
                Op::Arithmetic(run, operands) => run(&mut self.rows, operands, mask),
                Op::Split { low, high, whole } => lanes(mask).for_each(|lane| {
                    let whole = self.rows[whole][lane];
                    (self.rows[low][lane], self.rows[high][lane]) = (whole, whole >> 32);
                }),
                Op::Param { result, slot } => lanes(mask).for_each(|lane| self.rows[result][lane] = block.args[slot]),
                Op::Load { access, signed, ref results } => {
                    let unused_bits = 64 - 8 * access.element_bytes;
                    for lane in lanes(mask) {
                        let bytes =
                            block.read(access, self.rows[access.base][lane], results.len(), first_thread + lane)?;
                        for (&result, element) in results.iter().zip(bytes.chunks_exact(access.element_bytes)) {
                            let bits = from_bytes(element);
                            let extended = (bits << unused_bits) as i64 >> unused_bits;
                            self.rows[result][lane] = if signed { extended as u64 } else { bits };
                        }
                    }
                }
                Op::Store { access, ref values } => {
                    for lane in lanes(mask) {
                        let mut bytes = [0; 24];
                        for (at, &value) in values.iter().enumerate() {
                            bytes[at * access.element_bytes..][..8]
                                .copy_from_slice(&self.rows[value][lane].to_le_bytes());
                        }
                        let bytes = &bytes[..values.len() * access.element_bytes];
                        block.write(access, self.rows[access.base][lane], bytes, first_thread + lane)?;
                    }
                }
                Op::Atomic { access, combine, result, operands: [a, b] } => {
                    // A card promises no order, so this one is not the one that a kernel might count on.
                    for lane in (0..WARP).rev().filter(|lane| mask >> lane & 1 == 1) {
                        let (address, thread) = (self.rows[access.base][lane], first_thread + lane);
                        let old = from_bytes(block.read(access, address, 1, thread)?);
                        let new = combine(old, self.rows[a][lane], self.rows[b][lane]).to_le_bytes();
                        block.write(access, address, &new[..access.element_bytes], thread)?;
                        self.rows[result][lane] = old;
                    }
                }
                Op::Branch { to } => {
                    self.add(to, mask);
                    self.add(group.at + 1, group.mask & !mask);
                    return Ok(false);
                }
                Op::Return => {
                    self.add(group.at + 1, group.mask & !mask);
                    return Ok(false);
                }
                Op::Call { routine, ref args, ref results } => self.call(routine, args, results, mask, block)?,
                Op::Nothing => {}
                Op::Together(ref together) => {
                    let arrived = self.waiting.take().unwrap_or(Group { mask: 0, ..*group });
                    if arrived.at != group.at {
                        return Err(format!("other threads of the warp wait at `{}`", routine.source[arrived.at]));
                    }
                    group.mask |= arrived.mask;
                    if group.mask != Mask::MAX {
                        self.waiting = Some(*group);
                        return Ok(false);
                    } else if self.run_together(together, block) {
                        self.add(group.at + 1, group.mask);
                        return Ok(true);
                    }
                }
            }
            group.at += 1;
        }
        self.add(group.at, group.mask);
        Ok(false)
    }

    /// True for the block's barrier.
    fn run_together(&mut self, together: &Together, block: &mut Block<'_>) -> bool {
        match *together {
            Together::Barrier => return true,
            Together::WarpBarrier => block.state.races.warp_barrier(self.number),
            Together::Ballot { result, flag } => self.rows[result] = [self.holds(flag).into(); WARP],
            Together::Shuffle { source, result, value, operand } => {
                self.rows[result] = std::array::from_fn(|lane| {
                    let source = source(lane as u32, self.rows[operand][lane] as u32 % 32);
                    self.rows[value][source.map_or(lane, |source| source as usize)]
                });
            }
        }
        false
    }

    /// Functions neither wait nor recur, so each runs to its end in the one frame that it has.
    fn call(
        &mut self,
        number: usize,
        args: &[usize],
        results: &[usize],
        mask: Mask,
        block: &mut Block<'_>,
    ) -> Result<(), String> {
        let callee = &block.module.routines[number];
        let mut frame = block.state.frames[number].take().unwrap_or_else(|| Warp::new(callee, 0));
        callee.params.iter().zip(args).for_each(|(&param, &arg)| frame.rows[param] = self.rows[arg]);
        frame.start(mask);
        let mut fuel = usize::MAX;
        frame.run(callee, block, &mut fuel).map_err(|fault| fault.0)?;
        for (&target, &result) in results.iter().zip(&callee.results) {
            lanes(mask).for_each(|lane| self.rows[target][lane] = frame.rows[result][lane]);
        }
        block.state.frames[number] = Some(frame);
        Ok(())
    }
}

#[inline]
fn from_bytes(bytes: &[u8]) -> u64 {
    match *bytes {
        [a, b, c, d] => u32::from_le_bytes([a, b, c, d]).into(),
        [a, b, c, d, e, f, g, h] => u64::from_le_bytes([a, b, c, d, e, f, g, h]),
        _ => bytes.iter().rev().fold(0, |bits, &byte| bits << 8 | u64::from(byte)),
    }
}
