//! Copies a stored array whose innermost axis in memory is not its last, a square tile at a time, so that both the
//! reads and the writes are of whole cache lines.

use smallvec::SmallVec;

use super::block::{Block, WARP};
use crate::array::{Array, DType, Layout};
use crate::derive::Rule;
use crate::element::Elements;
use crate::error::Result;
use crate::graph::{Invocation, Op, Routine};
use crate::kernel::{Builder, Sharing, Ty, Val};
use crate::runtime::Runtime;

/// A smaller array stays in cache, where strided reads cost little, and a plain copy can fuse.
const WORTH_TILES: usize = 1 << 20;

/// With either axis shorter than this, tiles would be mostly empty, and a plain copy reuses its lines soon enough.
const SHORTEST_AXIS: usize = 16;

/// So would they be with fewer elements than this on the two axes together.
const SMALLEST_SHEET: usize = 1024;

const GPU_THREADS: u32 = 256;

impl Runtime {
    /// A copy in C order, if tiles make it quicker than an element-wise one.
    pub(crate) fn transposed_copy(&self, array: &Array) -> Result<Option<Array>> {
        let is_large = array.size() * array.dtype().size() >= WORTH_TILES;
        if !is_large || !has_buffer(array) || inner_axis(&array.layout().merged()).is_none() {
            return Ok(None);
        }
        let copy = || self.routine(Transpose, &[array], array.shape(), array.dtype());
        self.by_rule(Rule::Node(Op::Cast), &[array], copy).map(Some)
    }
}

/// Whether the array is stored, or is a routine's output and so will be. Any other is best computed in its new order.
fn has_buffer(array: &Array) -> bool {
    let node = array.cell().node.borrow();
    node.expression().is_none_or(|pending| matches!(pending.op, Op::Routine(_)))
}

/// The axis to read along, of a merged layout that is worth tiling.
fn inner_axis(layout: &Layout) -> Option<usize> {
    let (length, stride) = layout.axes().next_back()?;
    let inner = layout.axes().position(|(extent, stride)| stride.abs() == 1 && extent >= SHORTEST_AXIS);
    let inner = inner.filter(|&inner| layout.shape[inner] * length >= SMALLEST_SHEET);
    inner.filter(|_| length >= SHORTEST_AXIS && stride.unsigned_abs() >= SHORTEST_AXIS as u64)
}

struct Transpose;

impl Routine for Transpose {
    fn name(&self) -> &'static str {
        "transpose"
    }

    fn run(&self, call: &Invocation<'_>) -> Result<()> {
        let (input, target) = (&call.inputs[0], call.device.target());
        let from = input.layout.merged();
        let (to, last) = (Layout::dense(&from.shape), from.shape.len() - 1);
        let inner = inner_axis(&from).unwrap_or(0).min(last - 1);
        // Elements move as integers of their size, so that every dtype of it shares one kernel.
        let dtype = DType::ALL[1..].iter().copied().find(|dtype| dtype.size() == input.dtype.size());
        let dtype = dtype.unwrap_or(input.dtype);
        let side = if dtype.size() <= 4 || !target.has_warps() { 2 * WARP } else { WARP };
        let (mut blocks, mut args) = (1, vec![input.address(), call.output.address()]);
        for axis in [last, inner].into_iter().chain((0..last).filter(|&axis| axis != inner)) {
            let extent = from.shape[axis];
            blocks *= if axis == last || axis == inner { extent.div_ceil(side as usize) } else { extent };
            args.extend([extent as u64, from.strides[axis] as u64, to.strides[axis] as u64]);
        }
        let kernel = call.device.kernel(&("transpose", dtype, last), |b| {
            let threads = target.block_threads(GPU_THREADS);
            build(&b, threads, dtype, side, last + 1);
            b.finish("transpose", threads)
        })?;
        call.device.launch(&kernel, blocks, &args)
    }
}

fn build<'b>(b: &'b Builder, threads: u32, dtype: DType, side: u32, rank: usize) {
    let block = Block::new(b, threads);
    let [mut input, mut output] = [Sharing::ReadOnly, Sharing::Plain].map(|sharing| Elements::param(b, dtype, sharing));
    // For the axis written along and the one read along: how much of it is in the tile, and its two strides.
    let (mut rest, mut axes) = (block.number, SmallVec::<[[Val<'b>; 3]; 2]>::new());
    for axis in 0..rank {
        let ([extent, from, to], step) = ([(); 3].map(|()| b.param(Ty::I64)), if axis < 2 { side } else { 1 });
        let steps = ((extent + (step - 1)).to(Ty::U64) / step).to(Ty::U32);
        let start = (rest % steps).to(Ty::I64) * step;
        (input, output, rest) = (input.offset(start * from), output.offset(start * to), rest / steps);
        axes.extend((axis < 2).then(|| [(extent - start).min(side).to(Ty::U32), from, to]));
    }
    let ([columns, column_from, _], [rows, row_from, row_to]) = (axes[0], axes[1]);
    let read =
        |row: Val<'b>, column: Val<'b>| input.load(row.to(Ty::I64) * row_from + column.to(Ty::I64) * column_from);
    let place = |row: Val<'b>, column: Val<'b>| row.to(Ty::I64) * row_to + column.to(Ty::I64);
    // One more column than the tile has puts each of a column's elements in its own bank.
    let (tile, pitch) = (block.shared(dtype, side * (side + 1)), side + 1);
    if threads == 1 {
        block.spread(columns, |column| block.spread(rows, |row| tile.store(row * pitch + column, read(row, column))));
        block.spread(rows, |row| {
            block.spread(columns, |column| output.store(place(row, column), tile.load(row * pitch + column)));
        });
        return;
    }
    let (near, far, lines) = (block.thread % side, block.thread / side, threads / side);
    // Reads past the edge repeat the last row or column, so that all are in flight at once, with no branch between.
    let load = |column: Val<'b>| (column, read(near.min(rows - 1), column.min(columns - 1)));
    let loaded: Vec<_> = (0..side / lines).map(|item| load(far + item * lines)).collect();
    loaded.into_iter().for_each(|(column, value)| tile.store(near * pitch + column, value));
    b.barrier();
    b.when(near.lt(columns), || {
        b.range(far, rows, lines, |row| output.store(place(row, near), tile.load(row * pitch + near)))
    });
}
