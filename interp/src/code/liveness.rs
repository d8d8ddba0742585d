//! Finds which places hold a value that may still be read.
//! Invariant: only the code's own instructions count. A global or a cell may also be read by a callee, or later.

use std::ops::Range;

use rustc_hash::FxHashMap;

use super::{Code, Instr, Pc, Place};

/// The live places before each instruction in a range.
pub struct Liveness {
    range: Range<Pc>,
    places: Vec<Place>,
    numbers: FxHashMap<Place, usize>,
    /// For each instruction, a bit for each of `places`.
    live: Vec<Vec<u64>>,
}

impl Liveness {
    pub fn of(code: &Code) -> Liveness {
        Liveness::within(code, 0..code.instrs.len() as Pc)
    }

    /// Counts only reads on paths that stay in `range`. For a loop's range, what is live at the head is what an
    /// iteration needs from before it.
    pub fn within(code: &Code, range: Range<Pc>) -> Liveness {
        let mut places: Vec<Place> = range.clone().flat_map(|pc| code.instrs[pc as usize].reads()).collect();
        places.sort_unstable();
        places.dedup();
        let numbers = places.iter().enumerate().map(|(number, &place)| (place, number)).collect();
        let live = vec![vec![0; places.len().div_ceil(64)]; range.len()];
        let mut liveness = Liveness { range, places, numbers, live };
        while liveness.sweep(code) {}
        liveness
    }

    /// Whether `place` may be read at or after `pc` before it is written.
    pub fn is_live(&self, pc: Pc, place: Place) -> bool {
        let bit = self.before(pc).zip(self.numbers.get(&place));
        bit.is_some_and(|(bits, number)| bits[number / 64] >> (number % 64) & 1 == 1)
    }

    /// The places that are live at `pc`, in order.
    pub fn live_at(&self, pc: Pc) -> impl Iterator<Item = Place> {
        self.places.iter().copied().filter(move |&place| self.is_live(pc, place))
    }

    fn before(&self, pc: Pc) -> Option<&Vec<u64>> {
        self.live.get(pc.checked_sub(self.range.start)? as usize)
    }

    /// Goes through the range backwards, and says whether anything changed.
    fn sweep(&mut self, code: &Code) -> bool {
        let mut has_changed = false;
        for pc in self.range.clone().rev() {
            let instr = &code.instrs[pc as usize];
            let mut bits = vec![0; self.places.len().div_ceil(64)];
            let join = |bits: &mut Vec<u64>, successor: Pc| {
                bits.iter_mut()
                    .zip(self.before(successor).into_iter().flatten())
                    .for_each(|(word, more)| *word |= more);
            };
            instr.successors(pc).into_iter().for_each(|successor| join(&mut bits, successor));
            for number in instr.writes().iter().filter_map(|place| self.numbers.get(place)) {
                bits[number / 64] &= !(1 << (number % 64));
            }
            if let Instr::Next { exhausted, .. } = instr {
                join(&mut bits, *exhausted);
            }
            if let Some(handler) = code.handler_at(pc) {
                let mut needed = vec![0; bits.len()];
                join(&mut needed, handler.target);
                if let Some(number) = self.numbers.get(&Place::Temp(handler.caught)) {
                    needed[number / 64] &= !(1 << (number % 64));
                }
                bits.iter_mut().zip(needed).for_each(|(word, more)| *word |= more);
            }
            for number in instr.reads().iter().map(|place| self.numbers[place]) {
                bits[number / 64] |= 1 << (number % 64);
            }
            let known = &mut self.live[(pc - self.range.start) as usize];
            has_changed |= *known != bits;
            *known = bits;
        }
        has_changed
    }
}
