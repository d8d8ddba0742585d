//! Fourier transforms, and who computes them: cuFFT, generated kernels, or the host.
//!
//! Invariant: nothing is normalised here, so that the scaling can fuse with whatever follows.

mod passes;

use std::sync::atomic::Ordering;

use frit_dense::Transform;

use super::host::{Job, failed, field, through_host};
use crate::array::{Array, DType, Shape, shape_text};
use crate::cuda::Cuda;
use crate::cuda::libraries::Cufft;
use crate::derive::Rule;
use crate::error::{Error, Result, bail};
use crate::graph::{Invocation, Routine};
use crate::runtime::Runtime;

/// With no more elements than this, a transform is over long before cuFFT could load and make a plan.
const WORTH_CUFFT: usize = 1 << 14;

/// One core takes most of a second over this many elements, or over so many times fewer with a large prime factor.
const LONG_ON_HOST: usize = 1 << 24;
const LARGE_PRIME_SLOWNESS: usize = 8;

impl Runtime {
    /// Transforms the last one to three axes, which for real numbers have these `lengths`. The spectrum that
    /// [`Transform::ToReal`] takes must be one that real numbers have.
    pub fn fourier(&self, array: &Array, transform: Transform, lengths: &[usize]) -> Result<Array> {
        if self.is_traced(array) {
            let rule = Rule::Fourier(transform, lengths.len());
            return self.by_rule(rule, &[array], || self.fourier(array, transform, lengths));
        }
        let (dtype, stack) = (array.dtype(), &array.shape()[..array.rank().saturating_sub(lengths.len())]);
        let shape = |is_halved: bool| {
            let halved = |(axis, &n)| if is_halved && axis + 1 == lengths.len() { n / 2 + 1 } else { n };
            stack.iter().copied().chain(lengths.iter().enumerate().map(halved)).collect::<Shape>()
        };
        let has_dtype = field(dtype).is_some() && dtype.is_complex() != (transform == Transform::FromReal);
        let has_axes = (1..=3).contains(&lengths.len()) && !lengths.contains(&0);
        if !(has_dtype && has_axes && *shape(transform == Transform::ToReal) == *array.shape()) {
            bail!(Value, "cannot transform a {} array of shape {}", dtype.name(), shape_text(array.shape()));
        }
        let result = if transform == Transform::ToReal { dtype.real() } else { dtype.promote(DType::Complex64) };
        // Real numbers too must be aligned as complex ones are.
        let is_ready = array.layout().is_contiguous() && (dtype.is_complex() || array.layout().offset % 2 == 0);
        let input = if is_ready { array.clone() } else { self.copy(array)? };
        let (&last, leading) = lengths.split_last().expect("checked above");
        let lengths = leading.iter().copied().filter(|&length| length > 1).chain([last]);
        let sizes: Shape = [stack.iter().product()].into_iter().chain(lengths).collect();
        let (shape, is_double) = (shape(transform == Transform::FromReal), result.real() == DType::Float64);
        let on_host = |inputs: &[&[u8]], output: &mut [u8]| {
            frit_dense::fourier(is_double, transform, &sizes[1..], inputs[0], output).map_err(|why| failed(why, "fft"))
        };
        match self.tiny_routine(&[&input], &shape, result, on_host)? {
            Some(spectrum) => Ok(spectrum),
            None => self.routine(Fourier { transform, sizes }, &[&input], &shape, result),
        }
    }
}

struct Fourier {
    transform: Transform,
    /// How many transforms there are, and then their lengths.
    sizes: Shape,
}

impl Routine for Fourier {
    fn name(&self) -> &'static str {
        "fft"
    }

    fn run(&self, call: &Invocation<'_>) -> Result<()> {
        let (is_double, elements) = (call.output.dtype.real() == DType::Float64, self.sizes.iter().product::<usize>());
        if call.device.target().has_warps() {
            let suits_cufft = elements > WORTH_CUFFT && self.sizes.last() > Some(&1);
            if (suits_cufft && self.by_cufft(call, is_double)?) || passes::transform(call, self.transform, &self.sizes)?
            {
                return call.device.pace(64 * elements as u64);
            }
        }
        self.on_host(call, is_double)
    }
}

impl Fourier {
    /// Transforms a few arrays at a time, so that an interrupt is heard between them.
    fn on_host(&self, call: &Invocation<'_>, is_double: bool) -> Result<()> {
        let (transform, count, lengths) = (self.transform, self.sizes[0], Shape::from(&self.sizes[1..]));
        let is_smooth = lengths.iter().all(|&length| passes::factors(length).is_some());
        let each = lengths.iter().product::<usize>() * if is_smooth { 1 } else { LARGE_PRIME_SLOWNESS };
        through_host(call, "fft", each > LONG_ON_HOST, move |Job { inputs, output, threads, stop }| {
            let together = (LONG_ON_HOST / each).max(1) * threads;
            let (input_bytes, output_bytes) = (inputs[0].len() / count * together, output.len() / count * together);
            for (input, output) in inputs[0].chunks(input_bytes).zip(output.chunks_mut(output_bytes)) {
                if stop.load(Ordering::Relaxed) {
                    return Err(Error::interrupted());
                }
                frit_dense::fourier(is_double, transform, &lengths, input, output).map_err(|why| failed(why, "fft"))?;
            }
            Ok(())
        })
    }

    fn by_cufft(&self, call: &Invocation<'_>, is_double: bool) -> Result<bool> {
        let (device, input) = (call.device, &call.inputs[0]);
        let Some(cuda) = device.backend_as::<Cuda>() else { return Ok(false) };
        let mut is_done = false;
        match &*device.extension(|| Cufft::open(cuda)) {
            Ok(cufft) => device.external("cuFFT", || {
                let bytes = input.layout.size() * input.dtype.size();
                let copy = (self.transform == Transform::ToReal).then(|| device.allocate(bytes)).transpose()?;
                let arrays = [copy.as_ref().map_or(input.address(), |copy| copy.address()), call.output.address()];
                // SAFETY: the input was made contiguous and aligned, and one that is overwritten is a copy.
                unsafe {
                    if copy.is_some() {
                        device.backend().copy(arrays[0], input.address(), bytes)?;
                    }
                    is_done = cufft.transform((device, cuda), self.transform, is_double, &self.sizes, arrays)?;
                }
                Ok(())
            })?,
            Err(diagnosis) => {
                device.shared().notice(&format!("Fourier transforms use frit's own, slower code: {diagnosis}"))
            }
        }
        Ok(is_done)
    }
}
