//! New arrays: from nothing, from a formula, or from the host's bytes.

use std::rc::Rc;

use smallvec::smallvec;

use super::Runtime;
use super::tiny::TINY;
use crate::array::{Array, DType, Layout, Scalar, check_shape};
use crate::device::{Buffer, DeviceId, Words};
use crate::element::{Distribution, RandomStream, draws_per_block};
use crate::error::{Result, bail};
use crate::graph::{Input, Inputs, Op};

/// Bytes from the host that are no more than this wait there until a kernel needs them; more go straight to the device.
const KEPT_ON_HOST: usize = 1 << 20;

/// How much of a large array is on the host at a time, on its way to or from a card.
pub(super) const STREAM_BYTES: usize = 32 << 20;

impl Runtime {
    /// An array of unspecified values.
    pub fn empty(&self, shape: &[usize], dtype: DType) -> Result<Array> {
        self.generate(shape, dtype, Op::Empty, Inputs::new())
    }

    /// An array of one value, with its dtype.
    pub fn full(&self, shape: &[usize], value: Scalar) -> Result<Array> {
        self.generate(shape, value.dtype(), Op::Cast, smallvec![Input::Scalar(value)])
    }

    /// The `int64` numbers from 0 up to `count`.
    pub fn arange(&self, count: usize) -> Result<Array> {
        self.generate(&[count], DType::Int64, Op::Iota, Inputs::new())
    }

    /// The stream's next draws, which it then moves past.
    pub fn random(
        &self,
        stream: &mut RandomStream,
        distribution: Distribution,
        shape: &[usize],
        dtype: DType,
    ) -> Result<Array> {
        check_draws(distribution, dtype)?;
        let inputs = smallvec![Input::Scalar(stream.key.into()), Input::Scalar(stream.block.into())];
        let draws = self.generate(shape, dtype, Op::Random(distribution), inputs)?;
        stream.block = stream.block.wrapping_add(draws.size().div_ceil(draws_per_block(dtype).into()) as u64);
        Ok(draws)
    }

    /// An array whose bytes, in C order, `fill` provides piece by piece. Each piece holds whole elements.
    pub fn array_from_pieces<E: From<crate::Error>>(
        &self,
        shape: &[usize],
        dtype: DType,
        mut fill: impl FnMut(&mut [u8]) -> std::result::Result<(), E>,
    ) -> std::result::Result<Array, E> {
        check_shape(shape)?;
        let count = shape.iter().product::<usize>();
        let bytes = count * dtype.size();
        if count <= TINY {
            let mut words: Words = smallvec![0; bytes.div_ceil(8)];
            bytemuck::cast_slice_mut(&mut words)[..bytes].chunks_mut(STREAM_BYTES).try_for_each(fill)?;
            return Ok(Array::new(self.stored_node(dtype, shape, Buffer::of_words(words, bytes))));
        }
        let device = if bytes <= KEPT_ON_HOST { self.open_device(DeviceId::Cpu)? } else { self.device()? };
        let mut memory = device.allocate(bytes)?;
        if let Some(all) = memory.host_bytes() {
            all.chunks_mut(STREAM_BYTES).try_for_each(&mut fill)?;
            if self.is_on_cpu() {
                self.shared.count(|stats| stats.bytes_to_device += bytes as u64);
            }
        } else {
            let mut staging = vec![0; bytes.min(STREAM_BYTES)];
            for start in (0..bytes).step_by(STREAM_BYTES) {
                let piece = &mut staging[..STREAM_BYTES.min(bytes - start)];
                fill(piece)?;
                memory.write(start, piece)?;
            }
        }
        Ok(Array::new(self.stored_node(dtype, shape, Buffer::new(memory))))
    }

    /// An array of these elements in C order, each cast to `dtype`.
    pub fn array_from_scalars(&self, shape: &[usize], dtype: DType, scalars: &[Scalar]) -> Result<Array> {
        check_shape(shape)?;
        if scalars.len() != shape.iter().product() {
            bail!(Value, "{} elements do not fill shape {}", scalars.len(), crate::shape_text(shape));
        }
        let mut scalars = scalars.iter();
        self.array_from_pieces(shape, dtype, |piece| {
            piece
                .chunks_mut(dtype.size())
                .zip(&mut scalars)
                .for_each(|(bytes, scalar)| scalar.cast(dtype).write(bytes));
            Ok(())
        })
    }

    fn generate(&self, shape: &[usize], dtype: DType, op: Op, inputs: Inputs) -> Result<Array> {
        check_shape(shape)?;
        self.node(dtype, Rc::new(Layout::dense(shape)), op, inputs).map(Array::new)
    }
}

pub(super) fn check_draws(distribution: Distribution, dtype: DType) -> Result<()> {
    match distribution {
        Distribution::Bits if matches!(dtype, DType::UInt32 | DType::UInt64) => Ok(()),
        Distribution::Uniform | Distribution::Normal if dtype.is_float() => Ok(()),
        _ => bail!(Type, "unsupported dtype {dtype} for these random numbers"),
    }
}
