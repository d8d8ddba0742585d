//! The matrix product for any dtype, size and device: a block passes slabs of both operands through shared memory, and
//! each thread keeps a patch of the result in registers.

use std::rc::Rc;

use super::parts::{Parts, SHORTEST_PART, sum_dtype};
use crate::array::DType;
use crate::cuda::libraries::{Gemm, Matrices};
use crate::device::{Device, Effort};
use crate::element::{Elements, Num, Slot};
use crate::error::Result;
use crate::kernel::{Builder, Sharing, Ty, Val};
use crate::routines::block::Block;

/// A GPU block is a square of this many threads on a side.
const SIDE: u32 = 16;

#[derive(Clone, Copy, Hash)]
struct Tiling {
    dtype: DType,
    output: DType,
    /// Threads on a side of the block.
    side: u32,
    /// A thread's patch is made of squares this wide, so that it reads each one's operands as a vector.
    run: u32,
    /// Squares on a side of the patch.
    runs: u32,
    /// For each operand, whether the summed axis is the one that lies side by side in memory.
    is_along_sum: [bool; 2],
}

pub fn multiply(device: &Rc<Device>, gemm: &Gemm) -> Result<()> {
    let (Gemm { dtype, batch, m, n, k, a, b, .. }, target) = (*gemm, device.target());
    let (side, processors) = (if target.has_warps() { SIDE } else { 1 }, target.processors as usize);
    let tiles_of = |patch: u32| [m, n].map(|extent| extent.div_ceil((side * patch) as usize));
    let fills = |patch: u32, parts: usize| batch * parts * tiles_of(patch).iter().product::<usize>() >= processors;
    // A larger patch loads less for each product, and a smaller one keeps more of the device busy.
    let (run, runs) = match fills(4, k.div_ceil(SHORTEST_PART)) {
        true if m.min(n) > 64 && fills(8, 1) && dtype.size() <= 4 => (4, 2),
        false if target.has_warps() => (2, 1),
        _ => (4, 1),
    };
    let [down, across] = tiles_of(run * runs);
    let parts = Parts::new(device, gemm, batch * down * across, 2 * processors)?;

    let is_along_sum = [a.strides[2] == 1, b.strides[1] == 1];
    let tiling = Tiling { dtype, output: parts.dtype, side, run, runs, is_along_sum };
    let kernel = device.long_kernel(&tiling, |b| {
        tiling.build(&b);
        b.finish("matmul", side * side)
    })?;
    let operand = |Matrices { address, strides }: Matrices, [kept, summed]: [usize; 2], extent: usize| {
        [address, strides[0] as u64, strides[kept] as u64, strides[summed] as u64, extent as u64]
    };
    let sizes = [k, parts.length, across, down, batch].map(|size| size as u64);
    let args = [&operand(a, [1, 2], m)[..], &operand(b, [2, 1], n), &[parts.address], &sizes].concat();
    device.launch_long(&kernel, parts.count * batch * down * across, &args, Effort::stoppable(gemm.work()))?;
    parts.add_up(device, gemm)
}

/// An operand, by the axis that the result keeps and the one that is summed.
struct Operand<'b> {
    elements: Elements<'b>,
    /// From one matrix to the next, along the kept axis, and along the summed one.
    strides: [Val<'b>; 3],
    extent: Val<'b>,
}

/// The part of an operand that a block has in shared memory, and this thread's share of the next.
struct Slab<'b> {
    staged: Elements<'b>,
    /// For each element of the share: its line of the operand, its depth in the slab, and its slot.
    share: Vec<(Elements<'b>, Val<'b>, Val<'b>)>,
    fetched: Vec<Slot<'b>>,
    stride: Val<'b>,
}

impl Tiling {
    fn width(self) -> u32 {
        self.side * self.run * self.runs
    }

    /// Steps of the sum in a slab.
    fn depth(self) -> u32 {
        64 / (self.run * self.runs)
    }

    /// The padding spreads the stores of a transposed slab over the banks.
    fn pitch(self) -> u32 {
        self.width() + self.run
    }

    fn build(self, b: &Builder) {
        let (block, sums) = (Block::new(b, self.side * self.side), sum_dtype(self.dtype));
        let operands = [(); 2].map(|()| Operand {
            elements: Elements::param(b, self.dtype, Sharing::ReadOnly),
            strides: [(); 3].map(|()| b.param(Ty::I64)),
            extent: b.param(Ty::I64),
        });
        let (output, k, part) = (Elements::param(b, self.output, Sharing::Plain), b.param(Ty::I64), b.param(Ty::I64));
        let [across, down, batch] = [(); 3].map(|()| b.param(Ty::U32));
        let sheet = block.number / across / down;
        let corner = [block.number / across % down, block.number % across].map(|tile| tile.to(Ty::I64) * self.width());
        let (matrix, start) = ((sheet % batch).to(Ty::I64), (sheet / batch).to(Ty::I64) * part);
        let end = (start + part).min(k);
        let slabs = [0, 1].map(|side| self.slab(block, &operands[side], matrix, corner[side], self.is_along_sum[side]));

        let (patch, span) = (self.run * self.runs, self.side * self.run);
        let own = [block.thread / self.side * self.run, block.thread % self.side * self.run];
        let totals: Vec<Slot<'_>> = (0..patch * patch).map(|_| Slot::zero(b, sums)).collect();
        // The next slab is on its way from memory while this one is multiplied.
        slabs.iter().for_each(|slab| slab.fetch(start, end));
        b.range(start, end, self.depth(), |at| {
            b.barrier();
            slabs.iter().for_each(Slab::stage);
            b.barrier();
            slabs.iter().for_each(|slab| slab.fetch(at + self.depth(), end));
            b.range(own[0].lit(0), self.depth() * self.pitch(), self.pitch(), |line| {
                let [rows, columns] = [0, 1].map(|side| {
                    let run = |run| slabs[side].staged.load_run(line + own[side] + run * span, self.run as u8);
                    let runs = (0..self.runs).map(run);
                    runs.flat_map(|run| (0..self.run as u8).map(move |lane| run.lane(lane))).collect::<Vec<_>>()
                });
                let pairs = rows.iter().flat_map(|&row| columns.iter().map(move |&column| (row, column)));
                totals.iter().zip(pairs).for_each(|(total, (x, y))| total.set(self.multiply_add(x, y, total.get())));
            });
        });

        let [m, n] = [operands[0].extent, operands[1].extent];
        let [top, left] = [0, 1].map(|side| corner[side] + own[side].to(Ty::I64));
        let offset = |item: u32| item / self.run * span + item % self.run;
        for (totals, row) in totals.chunks(patch as usize).zip((0..patch).map(|item| top + offset(item))) {
            b.when(row.lt(m), || {
                let line = output.offset((sheet.to(Ty::I64) * m + row) * n + left);
                for (total, column) in totals.iter().zip((0..patch).map(offset)) {
                    b.when((n - left).gt(column), || line.store(left.lit(column), total.get().cast(self.output)));
                }
            });
        }
    }

    fn slab<'b>(
        self,
        block: Block<'b>,
        operand: &Operand<'b>,
        matrix: Val<'b>,
        corner: Val<'b>,
        is_along_sum: bool,
    ) -> Slab<'b> {
        let (width, depth, sums) = (self.width(), self.depth(), sum_dtype(self.dtype));
        let [step, kept_stride, stride] = operand.strides;
        let element = |item| {
            // Neighbouring threads take neighbours in memory.
            let (fast, first) = (if is_along_sum { depth } else { width }, item * block.threads);
            let (near, far) = (block.thread % fast + first % fast, block.thread / fast + first / fast);
            let (line, level) = if is_along_sum { (far, near) } else { (near, far) };
            // Lines past the edge repeat the last one, and their results are never stored.
            let kept = (corner + line.to(Ty::I64)).min(operand.extent - 1);
            let elements = operand.elements.offset(matrix * step + kept * kept_stride);
            (elements, level.to(Ty::I64), level * self.pitch() + line)
        };
        let share: Vec<_> = (0..width * depth / block.threads).map(element).collect();
        let fetched = share.iter().map(|_| Slot::zero(block.b, self.dtype)).collect();
        Slab { staged: block.shared(sums, depth * self.pitch()), share, fetched, stride }
    }

    fn multiply_add<'b>(self, x: Num<'b>, y: Num<'b>, total: Num<'b>) -> Num<'b> {
        let re = match self.dtype {
            DType::Bool => total.re | (x.re & y.re),
            dtype if dtype.is_integer() => x.re * y.re + total.re,
            _ => x.re.fma(y.re, total.re),
        };
        match (x.im, y.im, total.im) {
            (Some(x_im), Some(y_im), Some(im)) => {
                Num { re: (-x_im).fma(y_im, re), im: Some(x_im.fma(y.re, x.re.fma(y_im, im))), ..total }
            }
            _ => Num { re, ..total },
        }
    }
}

impl<'b> Slab<'b> {
    /// Starts loading the slab at step `at` of the sum, with zeros from `end` on.
    fn fetch(&self, at: Val<'b>, end: Val<'b>) {
        for (&(line, level, _), fetched) in self.share.iter().zip(&self.fetched) {
            fetched.set(Num::zero(at.builder(), line.dtype));
            let (exists, index) = ((at + level).lt(end), (at + level) * self.stride);
            at.builder().when(exists, || fetched.set(line.load(index)));
        }
    }

    fn stage(&self) {
        for (&(.., slot), fetched) in self.share.iter().zip(&self.fetched) {
            self.staged.store(slot, fetched.get().cast(self.staged.dtype));
        }
    }
}
