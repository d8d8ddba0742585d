//! Computes one tiny node on the host.

use std::rc::Rc;

use smallvec::SmallVec;

use super::column::{Column, Part, Places, load_input};
use super::function::Meaning;
use super::native::native;
use crate::array::{DType, Layout};
use crate::device::Buffer;
use crate::element::Signature;
use crate::error::Result;
use crate::graph::{Expression, Input, Op};
use crate::runtime::Runtime;

impl Runtime {
    /// The node's buffer, if the rule has it computed here.
    pub(super) fn evaluate(
        &self,
        dtype: DType,
        layout: &Layout,
        expression: &Expression,
    ) -> Result<Option<Rc<Buffer>>> {
        let (inputs, count) = (&expression.inputs[..], layout.size());
        if !self.reach(inputs.iter().filter_map(Part::of))? {
            return Ok(None);
        }
        let column = match (&expression.op, inputs) {
            (&Op::Apply(signature), _) => self.apply_on_host(signature, inputs, count)?,
            (Op::Cast, [input]) => load_input(input, dtype, count)?,
            (&Op::Reduce(reducer), [Input::View(node, view)]) => {
                match self.reduce_on_host(reducer, node, view, layout)? {
                    Some(column) => column,
                    None => return Ok(None),
                }
            }
            (&Op::Concat(axis), _) => joined(inputs, dtype, layout.shape[..axis].iter().product(), count)?,
            (Op::Update(region), [base, value]) => {
                let (mut all, value) = (load_input(base, dtype, count)?, load_input(value, dtype, region.size())?);
                Places::View(region).for_each(|at, place| all.set_pair(place, value.pair(at)));
                all
            }
            (&Op::Random(distribution), [key, block]) => {
                let [key, block] = [key, block].map(|input| load_input(input, DType::UInt64, count));
                let operands = [key?, block?, Column::counting(DType::UInt64, 0, count)];
                self.map_columns(Meaning::Draw(distribution, dtype), &operands)?
            }
            // The bytes stay as they are, since a register would not keep those of a boolean or of every NaN.
            (Op::Bitcast | Op::Reinterpret, [Input::View(node, _)]) => {
                let stored = node.buffer().map(|buffer| buffer.clone());
                return stored.map_or_else(|| Part::whole(node).load().map(Column::into_buffer), Ok).map(Some);
            }
            _ => return Ok(None),
        };
        Ok(Some(column.into_buffer()))
    }

    #[inline]
    fn apply_on_host(&self, signature: Signature, inputs: &[Input], count: usize) -> Result<Column> {
        let operand = |which: usize| load_input(&inputs[which], signature.inputs[which], count);
        let Some(native) = native(signature) else {
            let operands: SmallVec<[Column; 3]> = (0..inputs.len()).map(operand).collect::<Result<_>>()?;
            return self.map_columns(Meaning::Apply(signature), &operands);
        };
        let mut result = operand(0)?;
        let second = if inputs.len() > 1 { operand(1)? } else { Column::zeroed(result.dtype, count) };
        (native.all)(&mut result.words, &second.words);
        result.dtype = signature.output;
        Ok(result)
    }

    /// The source may be of any size.
    pub(super) fn gather_on_host(&self, inputs: &[Input]) -> Result<Option<Rc<Buffer>>> {
        let [Input::View(node, _), Input::View(positions, view)] = inputs else { return Ok(None) };
        let positions = Part::view(positions, view);
        if !self.reach([positions].into_iter())? {
            return Ok(None);
        }
        let positions = positions.load()?;
        let source = Part { node, places: Places::Listed(&positions.words) };
        let is_within = positions.words.iter().all(|&position| position < node.layout.size() as u64);
        (is_within && self.reach([source].into_iter())?).then(|| source.load().map(Column::into_buffer)).transpose()
    }
}

/// Each of the result's `rows` is made of one row from each piece.
fn joined(pieces: &[Input], dtype: DType, rows: usize, count: usize) -> Result<Column> {
    let (mut result, mut start) = (Column::zeroed(dtype, count), 0);
    let width = result.words.len() / rows;
    for piece in pieces.iter().filter_map(Part::of) {
        let words = piece.load()?.words;
        let own = words.len() / rows;
        for row in 0..rows {
            result.words[row * width + start..][..own].copy_from_slice(&words[row * own..][..own]);
        }
        start += own;
    }
    Ok(result)
}
