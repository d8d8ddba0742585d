//! Tiny writes, made at once in the host's copy of an array of any size.
//!
//! Invariant: a buffer is changed in place only if nothing but the target's cell can see it, and no check is waiting.

use std::rc::Rc;

use smallvec::SmallVec;

use super::TINY;
use super::column::{Column, Part, Places, load_input, pair_of};
use crate::array::{Array, DType, Scalar};
use crate::element::Signature;
use crate::error::Result;
use crate::graph::{Input, Node};
use crate::runtime::Runtime;
use crate::runtime::host::{buffer_of, write_element};
use crate::runtime::write::replace_node;

/// The host writes out a formula of this size, and a card receives it, in about the time of a launch.
const WRITTEN_OUT_BYTES: usize = 64 << 10;

impl Runtime {
    /// `target[...] = value`, if the rule has it done here. Otherwise the value comes back.
    pub(in crate::runtime) fn tiny_assign(&self, target: &Array, value: Input) -> Result<Option<Input>> {
        let region = target.layout();
        if region.size() > TINY {
            return Ok(Some(value));
        }
        let node = target.node();
        let part = Part::view(&node, region);
        // One reference is the cell's, and one is ours.
        let holders = 2 + usize::from(value.node().is_some_and(|source| Rc::ptr_eq(source, &node)));
        if !self.reach_for_writing(target, part, holders, Part::of(&value).as_slice())? {
            return Ok(Some(value));
        }
        let column = load_input(&value, target.dtype(), region.size())?;
        drop((value, node));
        let node = self.exclusive_on_host(target)?;
        store(Part::view(&node, region), &column).map(|()| None)
    }

    /// Updates `target`'s buffer at these positions in order, by `signature` or else by assignment. Says whether the rule
    /// had that done here.
    pub(crate) fn tiny_scatter(
        &self,
        target: &Array,
        signature: Option<Signature>,
        positions: &Array,
        values: &Array,
    ) -> Result<bool> {
        let Some(mut operands) = self.tiny_operands(&[positions, values])? else { return Ok(false) };
        let (values, positions) = (operands.swap_remove(1), operands.swap_remove(0).cast(DType::Int64));
        let (node, dtype) = (target.node(), target.dtype());
        let part = Part { node: &node, places: Places::Listed(&positions.words) };
        let is_within = positions.words.iter().all(|&position| position < node.layout.size() as u64);
        if !(is_within && self.reach_for_writing(target, part, 2, &[])?) {
            return Ok(false);
        }
        drop(node);
        let node = self.exclusive_on_host(target)?;
        let Some(signature) = signature else {
            let part = Part { node: &node, places: Places::Listed(&positions.words) };
            return store(part, &values.cast(dtype)).map(|()| true);
        };
        let (update, values) = (self.callable(signature), values.cast(signature.inputs[1]));
        for (at, &position) in positions.words.iter().enumerate() {
            let part = Part { node: &node, places: Places::Run(position as usize, 1) };
            let old = pair_of(part.load()?.get(0).cast(signature.inputs[0]));
            let new = Scalar::from_words(signature.output, &update.call(self, [old, values.pair(at)])?);
            store(part, &Column::filled(new.cast(dtype), 1))?;
        }
        Ok(true)
    }

    /// The rule for a write to `part`, whose node is lacking also if more than its known `holders` can see it, or if a
    /// card would have to receive all of it again.
    fn reach_for_writing(&self, target: &Array, part: Part<'_>, holders: usize, reads: &[Part<'_>]) -> Result<bool> {
        let node = part.node;
        let is_traced = |part: &Part<'_>| self.tracer.is_on() && self.tracer.has(part.node);
        let is_plain = target.is_writable() && node.dtype == target.dtype() && self.unsettled.borrow().is_empty();
        if !is_plain || is_traced(&part) || reads.iter().any(is_traced) {
            return Ok(false);
        }
        let is_ready = match node.buffer() {
            _ if node.layout.size() <= TINY => Part::whole(node).is_at_hand(),
            None => node.bytes() <= WRITTEN_OUT_BYTES && part.is_at_hand(),
            Some(buffer) => {
                let is_unshared = Rc::strong_count(node) == holders && Rc::strong_count(&buffer) == 1;
                is_unshared && buffer.has_one_copy() && part.is_at_hand()
            }
        };
        let lacking = reads.iter().copied().filter(|read| !read.is_at_hand()).chain((!is_ready).then_some(part));
        let lacking: SmallVec<[Part<'_>; 2]> = lacking.collect();
        if lacking.is_empty() { Ok(self.tiny.is_on.get()) } else { self.miss(&lacking) }
    }

    fn exclusive_on_host(&self, target: &Array) -> Result<Rc<Node>> {
        let node = target.node();
        target.cell().written.set(self.next_age());
        let stored = node.buffer().map(|buffer| Rc::strong_count(&buffer));
        if stored == Some(1) && Rc::strong_count(&node) == 2 {
            return Ok(node);
        }
        if node.layout.size() <= TINY || (stored.is_none() && node.bytes() <= WRITTEN_OUT_BYTES) {
            let copy = self.renewed(&node, Part::whole(&node).load()?);
            replace_node(target, copy.clone());
            return Ok(copy);
        }
        drop(node);
        self.make_exclusive(target)
    }
}

/// The node is stored, and nothing shares its buffer.
fn store(part: Part<'_>, column: &Column) -> Result<()> {
    if let Some(mut bytes) = buffer_of(part.node).host_bytes_mut() {
        column.write(&mut bytes, part.places);
        return Ok(());
    }
    let mut outcome = Ok(());
    part.places.for_each(|at, place| {
        if outcome.is_ok() {
            outcome = write_element(part.node, place, column.get(at));
        }
    });
    outcome
}
