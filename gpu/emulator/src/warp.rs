//! Runs the 32 threads of a warp through one routine.
//!
//! Invariant: threads at one instruction form one group and run it together. The group that is furthest behind runs
//! first, so threads that parted at a branch meet again where their paths join.

use crate::decode::Op;
use crate::launch::Block;
use crate::memory::POISON;
use crate::parse::Routine;
use crate::tiles::Copies;
use crate::{Fault, Mask, Row, WARP, lanes};

#[derive(Clone, Copy)]
pub struct Group {
    pub at: usize,
    pub mask: Mask,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Pause {
    OutOfFuel,
    AtBarrier,
    Finished,
}

pub struct Warp {
    /// Its place in the block.
    pub number: usize,
    pub rows: Vec<Row>,
    pub ready: Vec<Group>,
    /// Threads waiting for others of the warp, or for the block.
    pub waiting: Vec<Group>,
    pub copies: Copies,
}

impl Warp {
    pub fn new(routine: &Routine, number: usize) -> Warp {
        let mut rows = vec![[u64::from_le_bytes([POISON; 8]); WARP]; routine.rows];
        routine.constants.iter().for_each(|&(row, value)| rows[row] = [value; WARP]);
        Warp { number, rows, ready: Vec::new(), waiting: Vec::new(), copies: Copies::default() }
    }

    pub fn start(&mut self, mask: Mask) {
        self.copies = Copies::default();
        self.ready.push(Group { at: 0, mask });
    }

    /// Spends a unit of `fuel` on each straight run of code.
    pub fn run(&mut self, routine: &Routine, block: &mut Block<'_>, fuel: &mut usize) -> Result<Pause, Fault> {
        // The group in front gets one turn, in case the others are spinning until it acts.
        let mut is_first = true;
        loop {
            let Some(mut group) = self.take(routine, std::mem::take(&mut is_first)) else {
                if self.hold_meetings(routine, block)? {
                    continue;
                }
                return self.halt(routine);
            };
            let join = self.ready.iter().map(|other| other.at).filter(|&at| at > group.at).min();
            self.run_straight(routine, &mut group, join, block).map_err(|problem| {
                Fault(format!("{problem}, at `{}` in {}", routine.source[group.at], routine.name))
            })?;
            *fuel = fuel.saturating_sub(1);
            if *fuel == 0 {
                return self.hold_meetings(routine, block).map(|_| Pause::OutOfFuel);
            }
        }
    }

    /// Code after the `ret` jumps back into the code before it, and so counts as furthest behind.
    fn take(&mut self, routine: &Routine, foremost: bool) -> Option<Group> {
        let progress = |&index: &usize| (self.ready[index].at < routine.cold_start, self.ready[index].at);
        let indices = 0..self.ready.len();
        let index = if foremost { indices.max_by_key(progress) } else { indices.min_by_key(progress) };
        Some(self.ready.swap_remove(index?))
    }

    pub fn add(&mut self, at: usize, mask: Mask) {
        match self.ready.iter_mut().find(|group| group.at == at) {
            Some(group) => group.mask |= mask,
            None if mask != 0 => self.ready.push(Group { at, mask }),
            None => {}
        }
    }

    pub fn holds(&self, predicate: usize) -> Mask {
        self.rows[predicate].iter().enumerate().fold(0, |mask, (lane, bits)| mask | (*bits as Mask & 1) << lane)
    }

    /// Runs a group up to `join`, a branch that is taken, or a wait.
    fn run_straight(
        &mut self,
        routine: &Routine,
        group: &mut Group,
        join: Option<usize>,
        block: &mut Block<'_>,
    ) -> Result<(), String> {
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
                    return Ok(());
                }
                Op::Return => {
                    self.add(group.at + 1, group.mask & !mask);
                    return Ok(());
                }
                Op::Call { routine, ref args, ref results } => self.call(routine, args, results, mask, block)?,
                Op::Nothing => {}
                Op::Tile(ref tile) => self.tile(tile, mask, block)?,
                Op::Active { result } => lanes(mask).for_each(|lane| self.rows[result][lane] = mask.into()),
                Op::Together(..) => {
                    self.waiting.push(*group);
                    return Ok(());
                }
            }
            group.at += 1;
        }
        self.add(group.at, group.mask);
        Ok(())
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
