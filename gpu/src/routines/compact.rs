//! Keeps the elements where a mask holds: one pass counts them in each chunk, and a second writes them.
//!
//! Invariant: a chunk writes only within the room that was counted for it.

use std::cell::OnceCell;

use super::feed::{CHUNK_UNIT, CPU_CHUNK, Feed, LONGEST_CHUNK, Pass};
use crate::array::{Array, DType, shape_text};
use crate::derive::Rule;
use crate::element::{Elements, Func, Num, Slot};
use crate::error::{Result, bail};
use crate::graph::{Invocation, Routine};
use crate::kernel::{Format, Sharing, Ty, Val};
use crate::runtime::Runtime;

/// Fills the largest cards several times over, and one block scans the counts.
const MOST_CHUNKS: usize = 4096;
/// With no more chunks than this, each adds up the counts before its own, in less time than a scan's launch takes.
const UNSCANNED_CHUNKS: usize = 1024;

/// A GPU takes longer to start a compaction of this many elements than to run it. So the positions are packed once, and
/// each array is then a gather, which fuses with its uses.
const GATHERED_ELEMENTS: usize = 1 << 21;

/// The first pass over a mask, which later compactions by that mask share.
pub struct Counted {
    /// Holding its value also keeps that from being changed in place.
    mask: Array,
    chunk: usize,
    /// How many each chunk keeps; or if there are over `UNSCANNED_CHUNKS`, the running totals of that.
    counts: Array,
    count: usize,
    /// Where the mask holds, once that has been asked for.
    positions: OnceCell<Array>,
}

impl Runtime {
    /// The elements of `values` where `mask`, of the same shape, is not zero, in C order. Waits for their number.
    pub fn compact(&self, values: &Array, mask: &Array) -> Result<Array> {
        if values.shape() != mask.shape() {
            let (values, mask) = (shape_text(values.shape()), shape_text(mask.shape()));
            bail!(Index, "a mask of shape {mask} does not match an array of shape {values}");
        }
        if mask.size() == 0 {
            return self.empty(&[0], values.dtype());
        }
        if let Some(kept) = self.tiny_compact(values, mask)? {
            return Ok(kept);
        }
        let counted = match mask.cell().counted.take().filter(|known| known.mask.has_same_value(mask)) {
            Some(known) => known,
            None => Box::new(self.count_chunks(mask)?),
        };
        let is_gathered = mask.size() <= GATHERED_ELEMENTS
            && counted.count > 0
            && !values.is_pending()
            && values.layout().is_contiguous()
            && !self.is_tracing()
            && self.has_warps()?;
        let kept = match is_gathered {
            true => self.gather_counted(values, &counted),
            false => self.by_rule(Rule::Compact, &[values, mask], || self.keep(values, mask, &counted)),
        };
        mask.cell().counted.set(Some(counted));
        kept
    }

    fn keep(&self, values: &Array, mask: &Array, counted: &Counted) -> Result<Array> {
        let Counted { chunk, ref counts, count, .. } = *counted;
        self.routine(Keep { chunk }, &[counts, mask, values], &[count], values.dtype())
    }

    /// For values that lie side by side in C order.
    fn gather_counted(&self, values: &Array, counted: &Counted) -> Result<Array> {
        let positions = match counted.positions.get() {
            Some(known) => known,
            None => {
                let all = self.reshape(&self.arange(counted.mask.size())?, counted.mask.shape())?;
                let packed = self.keep(&all, &counted.mask, counted)?;
                counted.positions.get_or_init(|| packed)
            }
        };
        match values.layout().offset {
            0 => self.gather(values, positions),
            offset => self.gather(values, &self.binary(Func::Add, positions, offset)?),
        }
    }

    fn count_chunks(&self, mask: &Array) -> Result<Counted> {
        let least = if self.has_warps()? { CHUNK_UNIT } else { CPU_CHUNK };
        let chunk = mask.size().div_ceil(MOST_CHUNKS).clamp(least, LONGEST_CHUNK).next_multiple_of(CHUNK_UNIT);
        let mut counts = self.routine(Count { chunk }, &[mask], &[mask.size().div_ceil(chunk)], DType::Int64)?;
        let count = if counts.size() > UNSCANNED_CHUNKS {
            counts = self.accumulate(Func::Add, &counts, 0, DType::Int64)?;
            self.compute(&[&counts])?;
            self.count_in(&counts.pick(0, -1)?)?
        } else {
            self.to_vec::<i64>(&counts)?.iter().sum::<i64>() as usize
        };
        Ok(Counted { mask: mask.frozen(), chunk, counts, count, positions: OnceCell::new() })
    }

    /// For each axis, the indices of the elements that are not zero.
    pub fn nonzero(&self, array: &Array) -> Result<Vec<Array>> {
        if array.rank() == 0 {
            bail!(Value, "Calling nonzero on 0d arrays is not allowed. Use np.atleast_1d(scalar).nonzero() instead.");
        }
        let mut rest = self.compact(&self.reshape(&self.arange(array.size())?, array.shape())?, array)?;
        let mut indices = Vec::new();
        for &extent in array.shape()[1..].iter().rev() {
            indices.push(self.binary(Func::Remainder, &rest, extent as i64)?);
            rest = self.binary(Func::FloorDivide, &rest, extent as i64)?;
        }
        indices.push(rest);
        indices.reverse();
        Ok(indices)
    }
}

struct Count {
    chunk: usize,
}

impl Routine for Count {
    fn name(&self) -> &'static str {
        "count"
    }

    fn fused_inputs(&self) -> usize {
        1
    }

    fn run(&self, call: &Invocation<'_>) -> Result<()> {
        Pass { chunk: self.chunk, ..Pass::new(call) }.launch("count", (), &[call.output.address()], |feed| {
            let (block, b) = (feed.block, feed.block.b);
            let counts = Elements::param(b, DType::Int64, Sharing::Plain);
            let single = Slot::zero(b, DType::UInt32);
            let wide = Slot::wide(single.get(), feed.lanes);
            feed.sweep(feed.start, |_, inputs| {
                let count = if inputs[0].re.lanes() > 1 { &wide } else { &single };
                count.set(add(count.get(), inputs[0].cast(DType::Bool).cast(DType::UInt32)));
            });
            let own = (0..feed.lanes).fold(single.get(), |count, lane| add(count, wide.get().lane(lane)));
            let count = block.reduce(own, add);
            b.when(block.thread.eq(0), || counts.store(block.number, count.cast(DType::Int64)));
        })
    }
}

fn add<'b>(a: Num<'b>, b: Num<'b>) -> Num<'b> {
    Num::real(a.dtype, a.re + b.re)
}

/// Takes [`Counted::counts`], the mask and the values.
struct Keep {
    chunk: usize,
}

impl Routine for Keep {
    fn name(&self) -> &'static str {
        "compact"
    }

    fn fused_inputs(&self) -> usize {
        2
    }

    fn run(&self, call: &Invocation<'_>) -> Result<()> {
        let pass = Pass { chunk: self.chunk, ..Pass::new(call) };
        let is_scanned = pass.blocks() > UNSCANNED_CHUNKS;
        pass.launch("compact", is_scanned, &[call.inputs[0].address(), call.output.address()], |feed| {
            let (b, chunk) = (feed.block.b, feed.block.number);
            let counts = b.pointer_param(Format::Full(Ty::I64), Sharing::ReadOnly);
            let (first, room) = if is_scanned {
                let first = chunk.ne(0).select(counts.load(chunk.max(1) - 1), 0);
                (first, counts.load(chunk) - first)
            } else {
                let own = b.variable(b.int(Ty::I64, 0));
                feed.block.spread(chunk, |earlier| own.set(own.get() + counts.load(earlier)));
                (feed.block.reduce(Num::real(DType::Int64, own.get()), add).re, counts.load(chunk))
            };
            let output = Elements::param(b, feed.dtypes[1], Sharing::Plain).offset(first);
            let room = room.to(Ty::U32);
            let keep = if pass.has_warps() { keep_by_tiles } else { keep_in_order };
            b.when(room.ne(0), || keep(feed, output, room));
        })
    }
}

/// A packet is passed over, or stored whole, if the mask is alike in all its lanes. In any other every element is stored,
/// and the next overwrites it unless it is kept: a branch on each would be mispredicted.
fn keep_in_order<'b>(feed: &Feed<'b>, output: Elements<'b>, room: Val<'b>) {
    let b = feed.block.b;
    let kept = b.variable(room.lit(0));
    b.block(|done| {
        feed.sweep(feed.start, |_, inputs| {
            let holds = inputs[0].cast(DType::Bool).re;
            let one_by_one = || {
                let steps = holds.to(Ty::U32);
                for lane in 0..steps.lanes() {
                    output.store(kept.get(), inputs[1].lane(lane));
                    kept.set(kept.get() + steps.lane(lane));
                    b.leave_if(kept.get().eq(room), done);
                }
            };
            if holds.lanes() == 1 {
                return one_by_one();
            }
            let all_at_once = || {
                output.store(kept.get(), inputs[1]);
                kept.set(kept.get() + holds.lanes());
            };
            let is_partial = (!holds).any() | (kept.get() + holds.lanes()).ge(room);
            b.when(holds.any(), || b.if_else(is_partial, one_by_one, all_at_once));
        });
    });
}

/// A tile's elements gather in shared memory first, so that whole sectors are written.
fn keep_by_tiles<'b>(feed: &Feed<'b>, output: Elements<'b>, room: Val<'b>) {
    // A thread takes one 32-byte sector of elements, but at most 8.
    let (block, b, items) = (feed.block, feed.block.b, (32 / output.dtype.size()).min(8) as u8);
    let tile_size = block.threads * u32::from(items);
    let (staged, written) = (block.shared(output.dtype, tile_size), b.variable(room.lit(0)));
    b.range(feed.start, feed.end, tile_size, |tile| {
        let first = tile + block.thread.to(tile.ty()) * items;
        let run = feed.run(first, items);
        let holds =
            |(item, inputs): (usize, &Vec<Num<'b>>)| inputs[0].cast(DType::Bool).re & (first + item).lt(feed.size);
        let kept: Vec<Val<'b>> = run.iter().enumerate().map(holds).collect();
        let (mut slot, count) = block.sum_before(kept.iter().fold(room.lit(0), |sum, kept| sum + kept.to(Ty::U32)));
        for (inputs, &kept) in run.iter().zip(&kept) {
            b.when(kept, || staged.store(slot, inputs[1]));
            slot = slot + kept.to(Ty::U32);
        }
        b.barrier();
        let (rest, count) = (output.offset(written.get()), count.min(room - written.get()));
        block.spread(count, |slot| rest.store(slot, staged.load(slot)));
        written.set(written.get() + count);
    });
}
