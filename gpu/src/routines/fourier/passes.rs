//! Stockham's transform for lengths with small factors: a kernel for each factor, from one buffer to another.
//!
//! Invariant: a pass leaves the transforms of every subsequence with one stride, in order, so nothing is bit-reversed.

use std::f64::consts::TAU;

use frit_dense::Transform;

use crate::array::DType;
use crate::element::{Elements, Num};
use crate::error::Result;
use crate::graph::Invocation;
use crate::kernel::{Builder, Sharing, Special, Ty, Val};
use crate::maths::complex::Complex;
use crate::maths::sin_cos_turns;
use crate::routines::entry::{add, add_product, conjugate, from_real, multiply, subtract};

const RADICES: [u32; 8] = [8, 4, 2, 3, 5, 7, 11, 13];
const THREADS: u32 = 128;

/// How a buffer holds the lines along an axis.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Contents {
    Complex,
    Real,
    /// The first `n / 2 + 1` numbers. The others are their conjugates.
    Half,
}

#[derive(Clone, Copy, Hash)]
struct Pass {
    dtype: DType,
    radix: u32,
    is_inverse: bool,
    from: Contents,
    to: Contents,
}

/// False, with nothing done, unless every length has small factors and threads can be numbered in 32 bits.
pub(super) fn transform(call: &Invocation<'_>, transform: Transform, sizes: &[usize]) -> Result<bool> {
    let (elements, last) = (sizes.iter().product::<usize>(), sizes.len() - 1);
    let radices: Option<Vec<_>> = sizes[1..].iter().map(|&length| factors(length)).collect();
    let Some(radices) = radices.filter(|_| elements <= i32::MAX as usize) else { return Ok(false) };
    let dtype = call.output.dtype.promote(DType::Complex64);
    let is_inverse = matches!(transform, Transform::Inverse | Transform::ToReal);
    let (from, to, width) = match transform {
        Transform::Forward | Transform::Inverse => (Contents::Complex, Contents::Complex, sizes[last]),
        Transform::FromReal => (Contents::Real, Contents::Half, sizes[last] / 2 + 1),
        Transform::ToReal => (Contents::Half, Contents::Real, sizes[last] / 2 + 1),
    };
    // The real axis comes first on the way from real numbers, and last on the way back.
    let axes = (1..=last).map(|step| if transform == Transform::ToReal { step } else { last + 1 - step });
    let mut passes = Vec::new();
    for axis in axes {
        let (n, outer) = (sizes[axis], sizes[..axis].iter().product::<usize>());
        let inner = if axis == last { 1 } else { sizes[axis + 1..last].iter().product::<usize>() * width };
        let mut done = 1;
        for &radix in &radices[axis - 1] {
            let from = if axis == last && done == 1 { from } else { Contents::Complex };
            let to = if axis == last && done * radix as usize == n { to } else { Contents::Complex };
            passes.push((
                Pass { dtype, radix, is_inverse, from, to },
                [outer * inner * n / radix as usize, n, inner, done],
            ));
            done *= radix as usize;
        }
    }
    let buffers = (1..passes.len().min(3)).map(|_| call.device.allocate(elements * dtype.size()));
    let (buffers, mut source) = (buffers.collect::<Result<Vec<_>>>()?, call.inputs[0].address());
    for (number, &(pass, sizes)) in passes.iter().enumerate() {
        let target = if number + 1 == passes.len() { call.output.address() } else { buffers[number % 2].address() };
        let kernel = call.device.kernel(&pass, |b| {
            pass.build(&b);
            b.finish("fft", THREADS)
        })?;
        let args: Vec<u64> = [source, target].into_iter().chain(sizes.map(|size| size as u64)).collect();
        call.device.launch(&kernel, sizes[0].div_ceil(THREADS as usize), &args)?;
        source = target;
    }
    Ok(true)
}

pub(super) fn factors(mut length: usize) -> Option<Vec<u32>> {
    let mut factors = if length == 1 { vec![1] } else { Vec::new() };
    while length > 1 {
        let radix = RADICES.into_iter().find(|&radix| length.is_multiple_of(radix as usize))?;
        factors.push(radix);
        length /= radix as usize;
    }
    Some(factors)
}

impl Pass {
    /// Each thread joins `radix` transforms of length `done`, at one frequency.
    fn build<'b>(self, b: &'b Builder) {
        let array = |form, sharing| {
            Elements::param(b, if form == Contents::Real { self.dtype.real() } else { self.dtype }, sharing)
        };
        let (source, target) = (array(self.from, Sharing::ReadOnly), array(self.to, Sharing::Plain));
        let [threads, n, inner, done] = [(); 4].map(|()| b.param(Ty::U32));
        let thread = b.special(Special::Block) * THREADS + b.special(Special::Thread);
        b.when(thread.lt(threads), || {
            let (apart, ty) = (n / self.radix, self.dtype.register());
            let (within, j, line) = (thread % inner, thread / inner % apart, thread / inner / apart);
            let place =
                |form, at: Val<'b>| (line * if form == Contents::Half { n / 2 + 1 } else { n } + at) * inner + within;
            // The inverse transform is the conjugate of the forward transform of the conjugate.
            let mirror = |value| if self.is_inverse { conjugate(value) } else { value };
            let load = |at: Val<'b>| match self.from {
                Contents::Complex => source.load(place(self.from, at)),
                Contents::Real => from_real(self.dtype, source.load(place(self.from, at)).re),
                Contents::Half => {
                    let value = source.load(place(self.from, at.min(n - at)));
                    Num::select(at.gt(n - at), conjugate(value), value)
                }
            };
            let frequency = j % done;
            let (sine, cosine) = sin_cos_turns(frequency.to(ty) / (done * self.radix).to(ty));
            let mut twiddles = vec![Num::complex(self.dtype, Complex { re: cosine, im: -sine }); 2];
            (2..self.radix as usize)
                .for_each(|power| twiddles.push(multiply(twiddles[power / 2], twiddles[power.div_ceil(2)])));
            let turned = |t: u32| match mirror(load(j + apart * t)) {
                value if t == 0 => value,
                value => multiply(value, twiddles[t as usize]),
            };
            for (t, value) in small_transform(&(0..self.radix).map(turned).collect::<Vec<_>>()).into_iter().enumerate()
            {
                let (at, value) = ((j - frequency) * self.radix + frequency + done * t, mirror(value));
                match self.to {
                    Contents::Complex => target.store(place(self.to, at), value),
                    Contents::Real => target.store(place(self.to, at), Num::real(target.dtype, value.re)),
                    Contents::Half => b.when(at.le(n / 2), || target.store(place(self.to, at), value)),
                }
            }
        });
    }
}

fn small_transform<'b>(values: &[Num<'b>]) -> Vec<Num<'b>> {
    let (n, first) = (values.len(), values[0]);
    let root = |k: usize| {
        let (sine, cosine) = (-TAU * (k % n) as f64 / n as f64).sin_cos();
        Num::complex(first.dtype, Complex { re: first.re.lit(cosine), im: first.re.lit(sine) })
    };
    if n % 2 == 1 {
        let term = |k: usize| {
            move |sum, j: usize| if k == 0 { add(sum, values[j]) } else { add_product(sum, values[j], root(j * k)) }
        };
        return (0..n).map(|k| (1..n).fold(first, term(k))).collect();
    }
    let [even, odd] =
        [0, 1].map(|start| small_transform(&values[start..].iter().step_by(2).copied().collect::<Vec<_>>()));
    let turned = |k: usize| match k {
        0 => odd[0],
        _ if 4 * k == n => Num { re: odd[k].part(1), im: Some(-odd[k].re), ..first },
        _ => multiply(odd[k], root(k)),
    };
    [add, subtract]
        .into_iter()
        .flat_map(|join| (0..n / 2).map(move |k| (join, k)))
        .map(|(join, k)| join(even[k], turned(k)))
        .collect()
}
