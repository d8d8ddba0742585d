//! The routines' work on tiny arrays. Each gives `None` where the rule leaves the work to a device.

use smallvec::SmallVec;

use super::TINY;
use super::column::{Column, Part, Places};
use super::function::Meaning;
use super::reduce::comes_before;
use crate::array::{Array, DType, Layout};
use crate::device::{Buffer, Words};
use crate::element::{RandomStream, Variate};
use crate::error::Result;
use crate::runtime::Runtime;

/// The factors of a tiny matrix take a few times its own room.
const LARGEST_OUTPUT: usize = 4 * TINY;

impl Runtime {
    /// Has `work` fill the bytes of a new array from those of the inputs in C order.
    pub(crate) fn tiny_routine(
        &self,
        inputs: &[&Array],
        shape: &[usize],
        dtype: DType,
        work: impl FnOnce(&[&[u8]], &mut [u8]) -> Result<()>,
    ) -> Result<Option<Array>> {
        let count = shape.iter().fold(1_usize, |count, &extent| count.saturating_mul(extent));
        if !(1..=LARGEST_OUTPUT).contains(&count) {
            return Ok(None);
        }
        let Some(operands) = self.tiny_operands(inputs)? else { return Ok(None) };
        let stored: SmallVec<[Words; 2]> = operands.into_iter().map(Column::into_stored).collect();
        let bytes: SmallVec<[&[u8]; 2]> = (stored.iter().zip(inputs))
            .map(|(words, array)| &bytemuck::cast_slice(words)[..array.size() * array.dtype().size()])
            .collect();
        let length = count * dtype.size();
        let mut output = Column::zeroed(DType::UInt64, length.div_ceil(8)).words;
        work(&bytes, &mut bytemuck::cast_slice_mut(&mut output)[..length])?;
        Ok(Some(Array::new(self.stored_node(dtype, shape, Buffer::of_words(output, length)))))
    }

    /// [`Runtime::compact`].
    pub(crate) fn tiny_compact(&self, values: &Array, mask: &Array) -> Result<Option<Array>> {
        let Some(mut operands) = self.tiny_operands(&[values, mask])? else { return Ok(None) };
        let (mask, mut kept, mut count) = (operands.swap_remove(1).cast(DType::Bool), operands.swap_remove(0), 0);
        for at in (0..mask.len()).filter(|&at| mask.words[at] != 0) {
            kept.set_pair(count, kept.pair(at));
            count += 1;
        }
        kept.words.truncate(count * kept.dtype.parts());
        Ok(Some(self.tiny_array(&[count], kept)))
    }

    /// [`Runtime::searchsorted`] for few needles. The sorted array may be of any size but 0.
    pub(crate) fn tiny_search(&self, sorted: &Array, needles: &Array, right: bool) -> Result<Option<Array>> {
        let (dtype, (node, view)) = (sorted.dtype().promote(needles.dtype()), self.view_of(sorted)?);
        let Some(mut operands) = self.tiny_operands(&[needles])?.filter(|_| !dtype.is_complex()) else {
            return Ok(None);
        };
        if !self.reach([Part::view(&node, &view)].into_iter())? {
            return Ok(None);
        }
        let (wanted, mut found) = (operands.swap_remove(0).cast(dtype), Column::zeroed(DType::Int64, needles.size()));
        for at in 0..wanted.len() {
            let is_past = |index: usize| {
                let places = Places::Run(view.position(&[index]) as usize, 1);
                let (element, needle) = (Part { node: &node, places }.load()?.get(0).cast(dtype), wanted.get(at));
                Result::Ok(if right { !comes_before(needle, element) } else { comes_before(element, needle) })
            };
            // The kernel's steps, so that the answers agree even if the array is not sorted.
            let (mut low, mut left) = (0, sorted.size());
            while left > 1 {
                low += if is_past(low + left / 2)? { left / 2 } else { 0 };
                left -= left / 2;
            }
            found.words[at] = (low + usize::from(is_past(low)?)) as u64;
        }
        Ok(Some(self.tiny_array(needles.shape(), found)))
    }

    /// [`Runtime::sample`], with `float64` parameters of the result's shape.
    pub(crate) fn tiny_sample(
        &self,
        stream: RandomStream,
        variate: Variate,
        parameters: &[&Array],
    ) -> Result<Option<Array>> {
        let Some(given) = self.tiny_operands(parameters)? else { return Ok(None) };
        let count = given[0].len();
        let place = [Column::filled(stream.key.into(), count), Column::counting(DType::UInt64, stream.block, count)];
        let operands: SmallVec<[Column; 5]> = place.into_iter().chain(given).collect();
        Ok(Some(self.tiny_array(parameters[0].shape(), self.map_columns(Meaning::Sample(variate), &operands)?)))
    }

    /// The positions that index arrays pick from `view`, each along the axis beside it, if all are in bounds. They
    /// broadcast to `picked`, and the view's other axes come before and after those in the result.
    pub(crate) fn tiny_positions<'a>(
        &self,
        view: &Layout,
        pickers: impl Iterator<Item = (&'a Array, usize)>,
        picked: &[usize],
        [before, after]: [&[(usize, i64)]; 2],
        shape: &[usize],
    ) -> Result<Option<Array>> {
        let count: usize = shape.iter().product();
        if !(1..=TINY).contains(&count) {
            return Ok(None);
        }
        let mut offsets = Column::zeroed(DType::Int64, picked.iter().product());
        for (array, axis) in pickers {
            let spread = if array.shape() == picked { array.clone() } else { array.broadcast_to(picked)? };
            let Some(mut operands) = self.tiny_operands(&[&spread])? else { return Ok(None) };
            let (extent, least) = (view.shape[axis] as i64, if array.dtype() == DType::UInt64 { 0 } else { i64::MIN });
            for (offset, &index) in offsets.words.iter_mut().zip(&operands.swap_remove(0).cast(DType::Int64).words) {
                let index = index as i64;
                if !(least.max(-extent)..extent).contains(&index) {
                    return Ok(None);
                }
                *offset = offset.wrapping_add_signed((index + if index < 0 { extent } else { 0 }) * view.strides[axis]);
            }
        }
        let (mut positions, mut at) = (Column::zeroed(DType::Int64, count), 0);
        let inner = Layout::from_axes(after.iter().copied(), 0);
        Layout::from_axes(before.iter().copied(), view.offset).for_each_position(|start| {
            for offset in &offsets.words {
                inner.for_each_position(|within| {
                    positions.words[at] = offset.wrapping_add_signed(start + within);
                    at += 1;
                });
            }
        });
        Ok(Some(self.tiny_array(shape, positions)))
    }

    /// The first of `faults` that is not zero, or else zero, if the host has them all.
    pub(in crate::runtime) fn known_fault(&self, faults: &Array) -> Result<Option<i64>> {
        let node = faults.node();
        let part = Part::view(&node, faults.layout());
        if !(self.tiny.is_on.get() && part.size() <= TINY && node.dtype == faults.dtype() && part.is_at_hand()) {
            return Ok(None);
        }
        Ok(Some(part.load()?.cast(DType::Int64).words.iter().find(|&&word| word != 0).map_or(0, |&word| word as i64)))
    }
}
