//! Seeded random programs of views, writes, reductions and reads, run lazily and checked against the eager reference.
//!
//! Every value stays in [0, 100), which each dtype holds exactly.

use fastrand::Rng;

use super::each_backend;
use super::reference::Eager;
use crate::{Array, DType, Func, Number, Operand, Reduction, Result, Runtime, Slice};

const DTYPES: [DType; 6] = [DType::Int64, DType::Int32, DType::UInt8, DType::Float32, DType::Float64, DType::Float16];

/// Small, and then large enough for lanes, split rows and reused buffers; aligned, and not.
const SMALL: [&[usize]; 5] = [&[37], &[6, 7], &[3, 4, 5], &[2, 3, 2, 4], &[40, 33]];
const LARGE: [&[usize]; 9] = [
    &[40_001],
    &[136, 256],
    &[181, 187],
    &[9, 4099],
    &[4100, 8],
    &[33, 36, 32],
    &[12_000, 3],
    &[3, 20_000],
    &[140_000],
];

#[derive(Clone)]
struct Pair(Array, Eager);

struct Program<'a> {
    runtime: &'a Runtime,
    rng: Rng,
    dtype: DType,
    variables: Vec<Pair>,
}

impl Program<'_> {
    fn statement(&mut self) -> Result<()> {
        let name = self.rng.usize(..self.variables.len());
        let variable = self.variables[name].clone();
        let shape = self.smaller(variable.0.shape());
        match self.rng.u8(..12) {
            0..=2 => self.variables[name] = self.expression(variable.0.shape(), 3)?,
            3 => *self.variables.last_mut().unwrap() = self.view(&variable, &shape)?,
            4..=7 => {
                let target = self.view(&variable, &shape)?;
                let value = match self.rng.u8(..3) {
                    0 => self.view(&variable, &shape)?,
                    1 => self.expression(&shape, 2).and_then(|other| self.combine(&target, &other))?,
                    _ => self.expression(&shape, 2)?,
                };
                self.runtime.assign(&target.0, (&value.0).into())?;
                target.1.assign(&value.1.values());
            }
            8 => {
                for _ in 0..self.rng.usize(1..12) {
                    let index: Vec<usize> = variable.0.shape().iter().map(|&extent| self.rng.usize(..extent)).collect();
                    let (signed, value) =
                        (index.iter().map(|&i| i as i64).collect::<Vec<_>>(), self.rng.i64(..100).rem_euclid(100));
                    self.runtime.set_element(&variable.0, &signed, value.into())?;
                    variable.1.select(&index.iter().map(|&i| vec![i]).enumerate().collect::<Vec<_>>()).assign(&[value]);
                }
            }
            9 => self.runtime.flush()?,
            _ => self.expression(&shape, 2).and_then(|value| self.check(&value))?,
        }
        self.runtime.back_edge()
    }

    fn check(&self, pair: &Pair) -> Result<()> {
        assert_eq!(pair.0.shape(), pair.1.shape);
        let found = self.runtime.to_scalars(&pair.0)?.into_iter().map(|scalar| scalar.number().parts().0 as i64);
        let wrong = found.zip(pair.1.values()).enumerate().find(|(_, (found, expected))| found != expected);
        assert_eq!(wrong, None, "(element, (found, expected)) of {:?}", pair.0);
        Ok(())
    }

    fn expression(&mut self, shape: &[usize], depth: u8) -> Result<Pair> {
        let axis = self.rng.usize(..shape.len());
        match if depth == 0 { 0 } else { self.rng.u8(..10) } {
            0 | 1 => {
                let fits = |pair: &&Pair| pair.0.shape().iter().zip(shape).all(|(have, want)| have >= want);
                let candidates: Vec<Pair> = self.variables.iter().filter(fits).cloned().collect();
                match self.rng.choice(candidates) {
                    Some(variable) => self.view(&variable, shape),
                    None => self.fresh(shape),
                }
            }
            2 | 3 => {
                let narrower: Vec<usize> =
                    shape.iter().map(|&extent| if self.rng.u8(..4) == 0 { 1 } else { extent }).collect();
                let (a, b) = (self.expression(shape, depth - 1)?, self.expression(&narrower, depth - 1)?);
                self.combine(&a, &b)
            }
            4..=6 => {
                let (a, mut axes) = (self.expression(shape, depth - 1)?, vec![axis]);
                axes.extend((axis + 1..shape.len()).filter(|_| self.rng.bool()));
                let reduced = self.reduce(&a, &axes)?;
                self.combine(&a, &reduced)
            }
            7 if shape[axis] > 1 => {
                let (mut first, mut second) = (shape.to_vec(), shape.to_vec());
                first[axis] = self.rng.usize(1..shape[axis]);
                second[axis] -= first[axis];
                let (a, b) = (self.expression(&first, depth - 1)?, self.expression(&second, depth - 1)?);
                Ok(Pair(self.runtime.concatenate(&[a.0, b.0], axis)?, a.1.concatenate(&b.1, axis)))
            }
            8 => {
                let reversed: Vec<usize> = shape.iter().rev().copied().collect();
                let a = self.expression(&reversed, depth - 1)?;
                let order: Vec<usize> = (0..shape.len()).rev().collect();
                let (copy, values) = (self.runtime.copy(&a.0)?, Eager::new(&reversed, a.1.values()));
                match self.rng.bool() {
                    true => Ok(Pair(copy.transpose(), values.permuted(&order))),
                    false => Ok(Pair(self.runtime.reshape(&copy, shape)?, values.reshaped(shape))),
                }
            }
            _ => {
                let mut longer = shape.to_vec();
                longer[axis] += self.rng.usize(..3);
                self.expression(&longer, depth - 1).and_then(|a| self.view(&a, shape))
            }
        }
    }

    /// A new array: `b` broadcasts to `a`.
    fn combine(&mut self, a: &Pair, b: &Pair) -> Result<Pair> {
        let (func, eager): (Func, fn(i64, i64) -> i64) = match self.rng.u8(..3) {
            0 => (Func::Maximum, i64::max),
            _ => (Func::Add, |a, b| (a + b) % 100),
        };
        let values = a.1.values().into_iter().zip(b.1.broadcast(&a.1.shape).values()).map(|(a, b)| eager(a, b));
        Ok(Pair(
            self.wrapped(&self.runtime.apply(func, &[(&a.0).into(), (&b.0).into()])?)?,
            Eager::new(&a.1.shape, values.collect()),
        ))
    }

    fn reduce(&mut self, a: &Pair, axes: &[usize]) -> Result<Pair> {
        type Plain = fn(&[i64]) -> i64;
        let (reduction, dtype, eager): (Reduction, DType, Plain) = match self.rng.u8(..4) {
            0 => (Reduction::Min, self.dtype, |row| *row.iter().min().unwrap()),
            1 => (Reduction::ArgMax, self.dtype, |row| {
                (0..row.len()).min_by_key(|&index| -row[index]).unwrap() as i64 % 100
            }),
            _ => (Reduction::Sum, DType::Int64, |row| row.iter().sum::<i64>() % 100),
        };
        let expected = a.1.reduce(axes, eager);
        let reduced = self.wrapped(&self.runtime.reduce(reduction, &a.0, axes, dtype)?)?;
        Ok(Pair(self.runtime.reshape(&reduced, &expected.shape)?, expected))
    }

    fn fresh(&mut self, shape: &[usize]) -> Result<Pair> {
        let (size, step) = (shape.iter().product(), self.rng.i64(3..50));
        let scaled = self.runtime.apply(Func::Multiply, &[(&self.runtime.arange(size)?).into(), step.into()])?;
        let mixed = self.runtime.apply(Func::Remainder, &[(&scaled).into(), Operand::Literal(Number::Int(1009))])?;
        let values = (0..size as i64).map(|index| index * step % 1009 % 100).collect();
        Ok(Pair(self.runtime.reshape(&self.wrapped(&mixed)?, shape)?, Eager::new(shape, values)))
    }

    fn wrapped(&self, array: &Array) -> Result<Array> {
        let whole = if array.dtype().is_float() { self.runtime.cast(array, DType::Int32)? } else { array.clone() };
        let remainder = self.runtime.apply(Func::Remainder, &[(&whole).into(), Operand::Literal(Number::Int(100))])?;
        self.runtime.cast(&remainder, self.dtype)
    }

    fn smaller(&mut self, shape: &[usize]) -> Vec<usize> {
        let choices = |n: usize| [n, n, n, n, n, n - 1, n.saturating_sub(2), n.div_ceil(2), 1];
        shape.iter().map(|&extent| self.rng.choice(choices(extent)).unwrap().max(1)).collect()
    }

    /// A view of this shape, with steps and reversals where they fit.
    fn view(&mut self, of: &Pair, shape: &[usize]) -> Result<Pair> {
        let (mut array, mut picks) = (of.0.clone(), Vec::new());
        for (axis, (&have, &want)) in of.1.shape.iter().zip(shape).enumerate() {
            let step = if 2 * (want - 1) < have && self.rng.bool() { 2 } else { 1 };
            let first = self.rng.usize(..have - (want - 1) * step);
            let mut indices: Vec<usize> = (0..want).map(|index| first + index * step).collect();
            array =
                array.slice(axis, Slice { step: Some(step as i64), ..Slice::range(first, indices[want - 1] + 1) })?;
            if self.rng.u8(..8) == 0 {
                array = array.slice(axis, Slice { step: Some(-1), ..Slice::default() })?;
                indices.reverse();
            }
            picks.push((axis, indices));
        }
        Ok(Pair(array, of.1.select(&picks)))
    }
}

#[test]
fn arrays_that_lie_in_different_orders_add_up() {
    for (runtime, shape) in
        each_backend().iter().flat_map(|runtime| [[256, 160], [181, 203], [17, 2000]].map(|shape| (runtime, shape)))
    {
        let mut program = Program { runtime, dtype: DType::Float32, rng: Rng::with_seed(1), variables: Vec::new() };
        let (a, b) = (program.fresh(&shape).unwrap(), program.fresh(&[shape[1], shape[0]]).unwrap());
        runtime.sync(&[&a.0, &b.0]).unwrap();
        let sum = program.combine(&a, &Pair(b.0.transpose(), b.1.permuted(&[1, 0]))).unwrap();
        program.check(&sum).unwrap();
    }
}

fn run(runtime: &Runtime, seed: u64, shape: &[usize], statements: usize) -> Result<()> {
    println!("seed {seed} on {}", runtime.current_device()?.0);
    let mut rng = Rng::with_seed(seed);
    let mut program = Program { runtime, dtype: rng.choice(DTYPES).unwrap(), rng, variables: Vec::new() };
    program.variables = (0..4).map(|_| program.fresh(shape)).collect::<Result<_>>()?;
    runtime.sync(&[&program.variables[0].0, &program.variables[1].0])?;
    (0..statements).try_for_each(|_| program.statement())?;
    program.variables.iter().try_for_each(|variable| program.check(variable))
}

/// `FRIT_SEEDS=FROM..TO` runs other seeds.
pub fn seeds(default: u64) -> std::ops::Range<u64> {
    let chosen = std::env::var("FRIT_SEEDS").ok();
    chosen
        .as_deref()
        .and_then(|range| range.split_once(".."))
        .map_or(0..default, |(from, to)| from.parse().unwrap()..to.parse().unwrap())
}

#[test]
fn small_programs_agree_with_the_reference() {
    for (runtime, on_host) in [true, false].into_iter().flat_map(|on| each_backend().map(|runtime| (runtime, on))) {
        runtime.set_tiny_work_on_host(on_host);
        seeds(40).for_each(|seed| run(&runtime, seed, SMALL[seed as usize % SMALL.len()], 30).unwrap());
        assert_eq!(runtime.stats().unwrap().bytes_in_use, 0);
    }
}

#[test]
fn large_programs_agree_with_the_reference() {
    for runtime in each_backend() {
        seeds(27).for_each(|seed| run(&runtime, seed, LARGE[seed as usize % LARGE.len()], 8).unwrap());
    }
}
