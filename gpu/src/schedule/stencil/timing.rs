//! How far each stage trails the others, and how wide a tile's margins must be.
//!
//! In a block's turn `t`, a stage computes row `t - time`. Steps count from the oldest that a sweep loads, so the first
//! that it computes is number [`Stencil::history`].

use super::{DOWN, Stencil, Tap};

/// No step may trail the one before by more rows than this.
const LONGEST_PERIOD: i64 = 8;

#[derive(Clone, Hash)]
pub struct Timing {
    /// The rows from one step to the next, and from the start of a step to each of its stages.
    pub period: i64,
    pub delays: Vec<i64>,
    /// How many rows of each stage are held, the newest included.
    pub held: Vec<usize>,
}

/// What a tile needs beyond its own points, for a sweep of some number of steps.
#[derive(Clone, Copy)]
pub struct Margins {
    /// Before and after it on each axis. [`DOWN`] they are turns.
    pub before: [i64; 3],
    pub after: [i64; 3],
}

impl Margins {
    pub fn both(&self, axis: usize) -> i64 {
        self.before[axis] + self.after[axis]
    }
}

impl Timing {
    /// The least delays with which no stage reads a row before it is there.
    pub fn of(stencil: &Stencil) -> Option<Timing> {
        let reads: Vec<(usize, Tap)> = (stencil.stages.iter().enumerate())
            .flat_map(|(reader, stage)| stencil.taps(stage.term, true).map(move |tap| (reader, tap)))
            .collect();
        let count = stencil.stages.len();
        let settle = |period: i64| {
            let mut timing = Timing { period, delays: vec![0; count], held: vec![1; count] };
            for _ in 0..=count {
                reads.iter().for_each(|&(reader, tap)| timing.delays[reader] -= timing.age(reader, tap).min(0));
            }
            reads.iter().all(|&(reader, tap)| timing.age(reader, tap) >= 0).then_some(timing)
        };
        let mut timing = (0..=LONGEST_PERIOD).find_map(settle)?;
        for &(reader, tap) in &reads {
            timing.held[tap.stage] = timing.held[tap.stage].max(timing.age(reader, tap) as usize + 1);
        }
        Some(timing)
    }

    pub fn time(&self, step: usize, stage: usize) -> i64 {
        step as i64 * self.period + self.delays[stage]
    }

    /// How many turns ago the row was computed that a stage reads.
    pub fn age(&self, reader: usize, tap: Tap) -> i64 {
        self.delays[reader] + tap.lag as i64 * self.period - self.delays[tap.stage] - tap.offset[DOWN]
    }

    pub fn margins(&self, stencil: &Stencil, depth: usize) -> Margins {
        let (history, none) = (stencil.history(), Margins { before: [0; 3], after: [0; 3] });
        let mut needs: Vec<Vec<Option<Margins>>> = vec![vec![None; stencil.stages.len()]; history + depth];
        let mut all = Margins { before: [i64::MIN, 0, 0], ..none };
        for (stage, lag) in stencil.state() {
            needs[history + depth - lag][stage] = Some(none);
        }
        for step in (0..history + depth).rev() {
            for (number, stage) in stencil.stages.iter().enumerate().rev() {
                let Some(need) = needs[step][number] else { continue };
                for axis in 0..3 {
                    let time = if axis == DOWN { self.time(step, number) } else { 0 };
                    all.before[axis] = all.before[axis].max(need.before[axis] - time);
                    all.after[axis] = all.after[axis].max(need.after[axis] + time);
                }
                for tap in stencil.taps(stage.term, true).filter(|_| step >= history) {
                    let before = [0, 1, 2].map(|axis| need.before[axis] - tap.offset[axis]);
                    let after = [0, 1, 2].map(|axis| need.after[axis] + tap.offset[axis]);
                    let known = needs[step - tap.lag][tap.stage].get_or_insert(Margins { before, after });
                    known.before = [0, 1, 2].map(|axis| known.before[axis].max(before[axis]));
                    known.after = [0, 1, 2].map(|axis| known.after[axis].max(after[axis]));
                }
            }
        }
        all
    }
}
