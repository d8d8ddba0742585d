//! Seeded random stencils give the same bits in sweeps as they do one step at a time.

use fastrand::Rng;

use super::each_backend;
use crate::{Array, DType, Distribution, Func, Operand, RandomStream, Result, Runtime, Slice};

const STEPS: usize = 7;

struct Simulation<'a> {
    runtime: &'a Runtime,
    /// The last is only read.
    grids: [Array; 3],
}

fn part(array: &Array, axis: usize, start: usize, length: usize) -> Array {
    array.slice(axis, Slice::range(start, start + length)).unwrap()
}

impl Simulation<'_> {
    fn mix(&self, a: &Array, b: &Array, weight: f64) -> Result<Array> {
        let sum = self.runtime.apply(Func::Add, &[a.into(), b.into()])?;
        self.runtime.apply(Func::Multiply, &[(&sum).into(), Operand::from(weight)])
    }

    /// Every step draws the same statements from `seed`.
    fn step(&mut self, seed: u64, time: usize) -> Result<()> {
        let (mut rng, shape) = (Rng::with_seed(seed), self.grids[0].shape().to_vec());
        let (runtime, weight) = (self.runtime, 0.5 - time as f64 / 64.0);
        for statement in 0..rng.usize(1..4) {
            let (target, axis) = (if statement == 0 { 0 } else { rng.usize(..2) }, rng.usize(..shape.len()));
            let (grid, other, extent) = (self.grids[target].clone(), self.grids[rng.usize(..3)].clone(), shape[axis]);
            let mut inside = |array: &Array, moves: bool| {
                let start = |rng: &mut Rng| if moves { rng.usize(..3) } else { 1 };
                (0..shape.len()).fold(array.clone(), |view, axis| part(&view, axis, start(&mut rng), shape[axis] - 2))
            };
            let (interior, near) = (inside(&grid, false), [inside(&grid, true), inside(&other, true)]);
            match rng.u8(..if statement == 0 { 3 } else { 6 }) {
                0 => runtime.assign(&interior, (&self.mix(&near[0], &near[1], weight)?).into())?,
                1 => {
                    let cut = [1, 2, extent - 1][rng.usize(..3)];
                    let rolled = runtime
                        .concatenate(&[part(&grid, axis, cut, extent - cut), part(&grid, axis, 0, cut)], axis)?;
                    self.grids[target] = self.mix(&rolled, &other, weight)?;
                }
                2 => {
                    let [before, after] = [(); 2].map(|()| part(&grid, axis, [0, 1, extent - 1][rng.usize(..3)], 1));
                    let padded = runtime.concatenate(&[before, grid, after], axis)?;
                    self.grids[target] =
                        self.mix(&part(&padded, axis, 0, extent), &part(&padded, axis, 2, extent), weight)?;
                }
                3 => {
                    let (edge, source) = [(0, 1), (-1, -2), (0, -2), (-1, 1)][rng.usize(..4)];
                    runtime.assign(&grid.pick(axis, edge)?, (&other.pick(axis, source)?).into())?;
                }
                4 => runtime.assign(&part(&part(&grid, 0, 9, 3), 1, rng.usize(..20), 5), weight.into())?,
                _ => self.grids = [self.grids[1].clone(), self.grids[0].clone(), self.grids[2].clone()],
            }
        }
        Ok(())
    }
}

/// The grids' bits, and how many sweeps made them.
fn simulate(runtime: &Runtime, seed: u64, shape: &[usize], waits_each_step: bool) -> Result<(Vec<Vec<f64>>, usize)> {
    let (mut stream, dtype) = (RandomStream::seeded(&[seed]), [DType::Float32, DType::Float64][seed as usize / 4 % 2]);
    let grids = [(); 3].map(|()| runtime.random(&mut stream, Distribution::Uniform, shape, dtype).unwrap());
    runtime.sync(&grids.each_ref())?;
    let (mut simulation, trace) = (Simulation { runtime, grids }, runtime.device()?);
    trace.shared().trace.replace(Some(Vec::new()));
    for time in 0..STEPS {
        simulation.step(seed, time)?;
        if waits_each_step || time + 1 == STEPS {
            runtime.sync(&simulation.grids.each_ref())?;
        }
    }
    let launches = trace.shared().trace.take().into_iter().flatten().flat_map(|step| step.launches);
    let sweeps = launches.filter(|launch| launch.name == "fused_sweep").count();
    Ok((simulation.grids.iter().map(|grid| runtime.to_vec(grid)).collect::<Result<_>>()?, sweeps))
}

#[test]
fn random_stencils_give_the_same_bits_in_sweeps() {
    for runtime in each_backend() {
        let shapes: [&[usize]; 4] = match runtime.device().unwrap().target().has_warps() {
            true => [&[97, 219], &[200, 100], &[90, 330], &[44, 24, 47]],
            false => [&[301, 903], &[2100, 130], &[120, 2500], &[50, 60, 90]],
        };
        let (seeds, mut swept) = (super::programs::seeds(24), 0);
        for seed in seeds.clone() {
            let [(blocked, sweeps), (plain, _)] =
                [false, true].map(|waits| simulate(&runtime, seed, shapes[seed as usize % 4], waits).unwrap());
            assert!(blocked == plain, "seed {seed} on {}", runtime.current_device().unwrap().0);
            swept += usize::from(sweeps > 0);
        }
        assert!(3 * swept >= seeds.count(), "only {swept} of the stencils were swept");
    }
}

#[test]
fn steps_that_fit_in_memory_only_in_place_run_so() {
    let [_, runtime] = each_backend();
    let run = |is_crowded: bool| -> Result<(Vec<f64>, u64)> {
        let mut stream = RandomStream::seeded(&[1]);
        let grids =
            [(); 2].map(|()| runtime.random(&mut stream, Distribution::Uniform, &[200, 220], DType::Float64).unwrap());
        runtime.sync(&grids.each_ref())?;
        runtime.trim();
        let (device, before) = (runtime.device()?, runtime.stats()?.launches);
        let mut ballast = Vec::new();
        for bytes in (16..30).rev().map(|bits| 1 << bits).filter(|_| is_crowded) {
            ballast.extend(std::iter::from_fn(|| device.allocate(bytes).ok()));
        }
        for (target, source) in [(0, 1), (1, 0)].repeat(6) {
            let change = runtime.apply(
                Func::Subtract,
                &[(&part(&grids[source], 0, 1, 199)).into(), (&part(&grids[source], 0, 0, 199)).into()],
            )?;
            let rows = part(&grids[target], 0, source, 199);
            runtime.assign(&rows, (&runtime.apply(Func::Add, &[(&rows).into(), (&change).into()])?).into())?;
        }
        runtime.sync(&grids.each_ref())?;
        Ok((runtime.to_vec(&grids[1])?, runtime.stats()?.launches - before))
    };
    let [(swept, sweeps), (in_place, steps)] = [false, true].map(|is_crowded| run(is_crowded).unwrap());
    assert!(swept == in_place && sweeps <= 2 && steps == 12, "{sweeps} launches, then {steps}");
}
