//! Fourier transforms over the last axes of a stack of arrays, by rustfft.
//!
//! Invariant: nothing is normalised, and a line's result does not depend on the number of threads.

use std::sync::{Arc, LazyLock, Mutex, PoisonError};

use bytemuck::{Pod, cast_slice, cast_slice_mut};
use num_complex::Complex;
use rayon::prelude::*;
use rustfft::{Fft, FftDirection, FftNum, FftPlanner};

use crate::{Failure, zeroed};

/// About how many elements a thread takes at a time.
const PIECE: usize = 1 << 15;

/// How many lines are transposed together, so that each cache line is fetched once.
const TILE: usize = 16;

/// A planner keeps every plan, so it is replaced after about this many elements' worth.
const PLANNED_ELEMENTS: usize = 1 << 24;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Transform {
    Forward,
    Inverse,
    /// Forward, from real numbers to the first `n / 2 + 1` frequencies of the last axis.
    FromReal,
    /// The inverse of that.
    ToReal,
}

/// Transforms each array of `shape` that `input` holds. For the real transforms, that is the real arrays' shape.
pub fn fourier(
    is_double: bool,
    transform: Transform,
    shape: &[usize],
    input: &[u8],
    output: &mut [u8],
) -> Result<(), Failure> {
    static SINGLE: LazyLock<Mutex<Plans<f32>>> = LazyLock::new(Plans::new);
    static DOUBLE: LazyLock<Mutex<Plans<f64>>> = LazyLock::new(Plans::new);
    match is_double {
        false => run(&SINGLE, transform, shape, cast_slice(input), cast_slice_mut(output)),
        true => run(&DOUBLE, transform, shape, cast_slice(input), cast_slice_mut(output)),
    }
}

struct Plans<T: FftNum> {
    planner: FftPlanner<T>,
    lengths: Vec<usize>,
}

impl<T: FftNum> Plans<T> {
    fn new() -> Mutex<Plans<T>> {
        Mutex::new(Plans { planner: FftPlanner::new(), lengths: Vec::new() })
    }

    fn plan(&mut self, length: usize, direction: FftDirection) -> Arc<dyn Fft<T>> {
        if !self.lengths.contains(&length) {
            if self.lengths.iter().sum::<usize>() > PLANNED_ELEMENTS {
                *self = Plans { planner: FftPlanner::new(), lengths: Vec::new() };
            }
            self.lengths.push(length);
        }
        self.planner.plan_fft(length, direction)
    }
}

fn run<T: FftNum + Pod>(
    plans: &Mutex<Plans<T>>,
    transform: Transform,
    shape: &[usize],
    input: &[T],
    output: &mut [T],
) -> Result<(), Failure> {
    let is_forward = matches!(transform, Transform::Forward | Transform::FromReal);
    let direction = if is_forward { FftDirection::Forward } else { FftDirection::Inverse };
    let plan = |length| plans.lock().unwrap_or_else(PoisonError::into_inner).plan(length, direction);
    let (&n, leading) = shape.split_last().expect("a transform has an axis");
    let (last, half) = (plan(n), n / 2 + 1);
    let leading_axes = |data: &mut [Complex<T>], mut inner: usize| {
        leading.iter().rev().try_for_each(|&length| {
            inner *= length;
            across(&*plan(length), data, inner / length)
        })
    };
    match transform {
        Transform::Forward | Transform::Inverse => {
            let (input, output): (&[Complex<T>], _) = (cast_slice(input), cast_slice_mut(output));
            pieces(output, n * PIECE.div_ceil(n), &|start, lines| {
                lines.copy_from_slice(&input[start..][..lines.len()]);
                process(&*last, lines)
            })?;
            leading_axes(output, n)
        }
        Transform::FromReal => {
            let output = cast_slice_mut(output);
            pieces(output, half * PIECE.div_ceil(n), &|start, spectra| {
                let mut lines = zeroed::<Complex<T>>(spectra.len() / half * n)?;
                lines.iter_mut().zip(&input[start / half * n..]).for_each(|(entry, &real)| entry.re = real);
                process(&*last, &mut lines)?;
                for (spectrum, line) in spectra.chunks_mut(half).zip(lines.chunks(n)) {
                    spectrum.copy_from_slice(&line[..half]);
                }
                Ok(())
            })?;
            leading_axes(output, half)
        }
        Transform::ToReal => {
            let mut spectra = zeroed::<Complex<T>>(input.len() / 2)?;
            spectra.copy_from_slice(cast_slice(input));
            leading_axes(&mut spectra, half)?;
            pieces(output, n * PIECE.div_ceil(n), &|start, reals| {
                let mut lines = zeroed::<Complex<T>>(reals.len())?;
                for (line, spectrum) in lines.chunks_mut(n).zip(spectra[start / n * half..].chunks(half)) {
                    line[..half].copy_from_slice(spectrum);
                    (half..n).for_each(|at| line[at] = spectrum[n - at].conj());
                }
                process(&*last, &mut lines)?;
                reals.iter_mut().zip(&lines).for_each(|(real, entry)| *real = entry.re);
                Ok(())
            })
        }
    }
}

fn process<T: FftNum + Pod>(plan: &dyn Fft<T>, lines: &mut [Complex<T>]) -> Result<(), Failure> {
    plan.process_with_scratch(lines, &mut zeroed(plan.get_inplace_scratch_len())?);
    Ok(())
}

/// Transforms along an axis whose elements are `inner` apart.
fn across<T: FftNum + Pod>(plan: &dyn Fft<T>, data: &mut [Complex<T>], inner: usize) -> Result<(), Failure> {
    let n = plan.len();
    let mut lines = zeroed::<Complex<T>>(data.len())?;
    pieces(&mut lines, n * TILE * PIECE.div_ceil(n * TILE), &|start, lines| {
        transpose(data, n, inner, start / n, lines);
        process(plan, lines)
    })?;
    pieces(data, inner * TILE * PIECE.div_ceil(inner * TILE), &|start, rows| {
        transpose(&lines, inner, n, start / inner, rows);
        Ok(())
    })
}

/// Fills `target` with the columns, from number `first` on, of a stack of matrices.
fn transpose<E: Copy>(source: &[E], rows: usize, columns: usize, first: usize, target: &mut [E]) {
    for (tile, target) in target.chunks_mut(rows * TILE).enumerate() {
        let starts: [usize; TILE] = std::array::from_fn(|line| {
            let line = first + tile * TILE + line;
            line / columns * rows * columns + line % columns
        });
        let starts = &starts[..target.len() / rows];
        for row in 0..rows {
            for (line, start) in starts.iter().enumerate() {
                target[line * rows + row] = source[start + row * columns];
            }
        }
    }
}

/// Work on a piece of an array, given the position at which the piece starts.
type Work<'a, E> = dyn Fn(usize, &mut [E]) -> Result<(), Failure> + Sync + 'a;

fn pieces<E: Send>(data: &mut [E], length: usize, work: &Work<'_, E>) -> Result<(), Failure> {
    if data.len() <= length {
        return work(0, data);
    }
    data.par_chunks_mut(length).enumerate().try_for_each(|(piece, elements)| work(piece * length, elements))
}
