//! The instructions at which threads wait for each other.
//!
//! Invariant: a mask of `-1` stands for all 32 threads at one instruction, which is stricter than a card. Under any other
//! mask, threads meet from different instructions of one kind, and those that have ended count as arrived.

use half::f16;

use crate::decode::{Op, Together};
use crate::launch::Block;
use crate::memory::POISON;
use crate::parse::Routine;
use crate::warp::{Group, Pause, Warp};
use crate::{Fault, Mask, Row, WARP, lanes};

/// A waiting thread's instruction, and its mask.
type Wait<'r> = (usize, &'r Together, Mask);

fn is_alike(first: &Together, second: &Together) -> bool {
    std::mem::discriminant(first) == std::mem::discriminant(second)
}

impl Warp {
    fn waits<'r>(&self, routine: &'r Routine) -> [Option<Wait<'r>>; WARP] {
        let mut waits = [None; WARP];
        for &Group { at, mask } in &self.waiting {
            if let Op::Together(ref together, members) = routine.code[at].op {
                lanes(mask).for_each(|lane| waits[lane] = Some((at, together, self.rows[members][lane] as Mask)));
            }
        }
        waits
    }

    /// Lets the threads go on whose partners in the warp have all arrived, and says whether there were any.
    pub fn hold_meetings(&mut self, routine: &Routine, block: &mut Block<'_>) -> Result<bool, Fault> {
        let alive = self.ready.iter().chain(&self.waiting).fold(0, |alive, group| alive | group.mask);
        let (waits, mut moved) = (self.waits(routine), 0);
        for (lane, wait) in waits.iter().enumerate() {
            let Some((at, together, mask)) = wait.filter(|_| moved >> lane & 1 == 0) else { continue };
            let is_strict = routine.source[at].ends_with("-1;");
            let members = if is_strict { Mask::MAX } else { mask & alive };
            if members >> lane & 1 == 0 {
                return Err(Fault(format!("lane {lane} is not in the mask of `{}`", routine.source[at])));
            }
            let has_arrived = |other: usize| {
                waits[other]
                    .is_some_and(|own| own.2 == mask && is_alike(own.1, together) && (!is_strict || own.0 == at))
            };
            if !matches!(together, Together::Barrier) && lanes(members).all(has_arrived) {
                self.exchange(&waits, members, block);
                moved |= members;
            }
        }
        self.release(moved);
        Ok(moved != 0)
    }

    fn release(&mut self, moved: Mask) {
        for Group { at, mask } in std::mem::take(&mut self.waiting) {
            self.add(at + 1, mask & moved);
            self.waiting.extend((mask & !moved != 0).then_some(Group { at, mask: mask & !moved }));
        }
    }

    fn exchange(&mut self, waits: &[Option<Wait<'_>>; WARP], members: Mask, block: &mut Block<'_>) {
        let each = || lanes(members).filter_map(|lane| Some((lane, waits[lane]?.1)));
        let mut offered: Row = [u64::from_le_bytes([POISON; 8]); WARP];
        for (lane, together) in each() {
            if let Together::Ballot { flag: row, .. } | Together::Shuffle { value: row, .. } = *together {
                offered[lane] = self.rows[row][lane];
            }
        }
        let votes = lanes(members).fold(0, |votes, lane| votes | (offered[lane] & 1) << lane);
        for (lane, together) in each() {
            match *together {
                Together::Ballot { result, .. } => self.rows[result][lane] = votes,
                Together::Shuffle { source, result, operand, .. } => {
                    let source = source(lane as u32, self.rows[operand][lane] as u32 % 32);
                    self.rows[result][lane] = offered[source.map_or(lane, |source| source as usize)];
                }
                Together::Product { is_bfloat, ref rows } => return self.multiply(rows, is_bfloat),
                Together::WarpBarrier => return block.state.races.warp_barrier(self.number),
                Together::Barrier => {}
            }
        }
    }

    /// The elements lie as the PTX ISA says, under "Matrix Fragments for mma.m16n8k16 with floating point type".
    fn multiply(&mut self, rows: &[usize], is_bfloat: bool) {
        let (mut a, mut b) = ([[0.0; 16]; 16], [[0.0; 8]; 16]);
        for lane in 0..WARP {
            let (group, place) = (lane >> 2, lane % 4);
            let half = |first: usize, i: usize| {
                let bits = (self.rows[rows[first + i / 2]][lane] >> (16 * (i & 1))) as u16;
                if is_bfloat { f32::from_bits(u32::from(bits) << 16) } else { f16::from_bits(bits).to_f32() }
            };
            for i in 0..8 {
                let row = if matches!(i, 0 | 1 | 4 | 5) { group } else { group + 8 };
                a[row][2 * place + (i & 1) + if i < 4 { 0 } else { 8 }] = half(4, i);
            }
            (0..4).for_each(|i| b[2 * place + (i & 1) + if i < 2 { 0 } else { 8 }][group] = half(8, i));
        }
        for (lane, i) in (0..WARP).flat_map(|lane| (0..4).map(move |i| (lane, i))) {
            let (row, column) = ((lane >> 2) + if i < 2 { 0 } else { 8 }, 2 * (lane % 4) + (i & 1));
            let start = f32::from_bits(self.rows[rows[10 + i]][lane] as u32);
            self.rows[rows[i]][lane] = (0..16).fold(start, |sum, k| sum + a[row][k] * b[k][column]).to_bits().into();
        }
    }

    /// What has become of a warp in which no thread can run.
    pub fn halt(&self, routine: &Routine) -> Result<Pause, Fault> {
        let Some(first) = self.waiting.first() else { return Ok(Pause::Finished) };
        let is_unaligned = |group: &Group| routine.source[group.at].starts_with("barrier.");
        let is_at_barrier = |group: &&Group| {
            matches!(routine.code[group.at].op, Op::Together(Together::Barrier, _))
                && (group.at == first.at || (is_unaligned(group) && is_unaligned(first)))
        };
        // Threads that have returned count as arrived.
        let Some(stuck) = self.waiting.iter().find(|group| !is_at_barrier(group)) else { return Ok(Pause::AtBarrier) };
        let mask = self.waiting.iter().filter(|group| group.at == stuck.at).fold(0, |mask, group| mask | group.mask);
        let (source, name) = (&routine.source[stuck.at], &routine.name);
        Err(Fault(format!("only threads {mask:#010x} of warp {} reach `{source}` in {name}", self.number)))
    }

    pub fn pass_barrier(&mut self) {
        self.release(Mask::MAX);
    }
}
