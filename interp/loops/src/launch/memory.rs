//! The memory that a launch needs besides its inputs: shadow words, and arrays that stand in for inputs.

use std::collections::BTreeMap;
use std::rc::Rc;

use frit_gpu::device::{Device, Memory};
use frit_gpu::{Array, Runtime};
use frit_interp::Result;

use crate::inputs::{Bound, Input};
use crate::program::{Needs, Parameter, SCREENED_TOGETHER};

/// A word or a bit for each element, from the lowest to the highest, that the checked views of a buffer reach.
pub struct Shadows {
    /// By buffer, with the position of the element that comes first.
    memory: BTreeMap<usize, (Memory, i64)>,
}

impl Shadows {
    pub fn allocate(device: &Rc<Device>, needs: &Needs, inputs: &[Input], bound: &Bound) -> Result<Shadows> {
        let mut spans: BTreeMap<usize, (i64, i64)> = BTreeMap::new();
        for parameter in &needs.parameters {
            if let &Parameter::Shadow(input) = parameter {
                let layout = bound.array(input).layout();
                let own = if layout.size() == 0 { (layout.offset, layout.offset) } else { layout.span() };
                let span = spans.entry(inputs[input].array().buffer).or_insert(own);
                *span = (span.0.min(own.0), span.1.max(own.1));
            }
        }
        let zeroed = |(buffer, (low, high))| {
            let elements = ((high - low + 1) as usize).next_multiple_of(SCREENED_TOGETHER);
            Ok((buffer, (device.allocate_zeroed(elements / 8 * needs.shadow_bits)?, low)))
        };
        Ok(Shadows { memory: spans.into_iter().map(zeroed).collect::<Result<_>>()? })
    }

    pub fn address(&self, input: &Input) -> u64 {
        self.memory[&input.array().buffer].0.address()
    }

    /// The position of an input's first element.
    pub fn start(&self, input: &Input, array: &Array) -> u64 {
        (array.layout().offset - self.memory[&input.array().buffer].1) as u64
    }
}

/// New memory for each input that the loop overwrites whole, so that its old value, such as zeros, is never computed.
pub fn fresh_arrays(
    runtime: &Runtime,
    device: &Rc<Device>,
    needs: &Needs,
    bound: &Bound,
    counts: &[i128],
) -> Result<Vec<(usize, Array)>> {
    let mut fresh = Vec::new();
    for (input, axes) in &needs.filled {
        let array = bound.array(*input);
        let is_covered = array.shape().iter().zip(axes).all(|(&extent, &axis)| extent as i128 == counts[axis]);
        let is_whole = array.layout().is_contiguous() && array.buffer_bytes() == array.size() * array.dtype().size();
        if is_covered && is_whole && array.is_pending() && array.placement().is_none() {
            fresh.push((*input, runtime.uninitialised(device, array.shape(), array.dtype())?.0));
        }
    }
    Ok(fresh)
}
