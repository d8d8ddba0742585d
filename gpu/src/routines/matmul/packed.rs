//! Large products of floats on a recent GPU. Each operand is first packed into panels, padded with zeros and laid out as
//! an [`Engine`] reads them, so that the product's own loop has no strides and no edges, and only streams them through
//! shared memory.

use std::rc::Rc;

use super::engine::{Engine, Run, Sums};
use super::parts::Parts;
use crate::array::DType;
use crate::cuda::libraries::{Gemm, Matrices};
use crate::device::{Device, Effort, Memory, Target};
use crate::element::{Elements, Num, encode};
use crate::error::Result;
use crate::kernel::{Builder, Format, Pointer, Sharing, Tile, Ty, Val};
use crate::routines::block::Block;
use crate::schedule::{Epilogue, Producer};

const CHUNK: u32 = Tile::CHUNK_BYTES;
const PACKING_THREADS: u32 = 256;

/// Packing is repaid from this many multiply-adds for each multiprocessor.
const WORTH_PACKING: usize = 1 << 20;

/// Blocks go down a band of this many tiles before they go across, so that those which run together share panels.
const BAND: u32 = 16;

/// The engine for a product of these sizes, if it is worth packing.
pub fn engine(target: &Target, dtype: DType, [batch, m, n, k]: [usize; 4]) -> Option<Engine> {
    // Without tensor cores there is less to gain, so each packed element must be used more often.
    let (least_side, work) =
        (if dtype == DType::Float32 { 192 } else { 96 }, [m, n, k].into_iter().fold(batch, usize::saturating_mul));
    let is_worth = m.min(n) >= least_side && k >= 32 && work >= WORTH_PACKING * target.processors as usize;
    Engine::choose(target, dtype, n).filter(|_| is_worth)
}

/// Returns whether it has done the product. The operand on one side may be `computed`, in the order of its strides.
pub fn multiply(
    device: &Rc<Device>,
    gemm: &Gemm,
    computed: Option<(usize, Producer<'_>)>,
    epilogue: Option<Epilogue<'_>>,
) -> Result<bool> {
    let (Gemm { dtype, batch, m, n, k, .. }, target) = (*gemm, device.target());
    let Some(engine) = engine(&target, dtype, [batch, m, n, k]) else { return Ok(false) };
    let depth = (engine.chunks() * CHUNK) as usize / dtype.size();
    let steps = k.div_ceil(depth);
    let operands = [Operand::new(gemm, 0, engine, steps), Operand::new(gemm, 1, engine, steps)];
    // The other kernel needs no room of its own.
    let [Ok(a), Ok(b)] = operands.each_ref().map(|operand| device.allocate(operand.count * operand.matrix_bytes()))
    else {
        return Ok(false);
    };
    let [down, across] = operands.each_ref().map(|operand| operand.tiles);
    let parts = Parts::new(device, gemm, batch * down * across, target.processors as usize)?;
    if parts.count > 1 && epilogue.is_some() {
        return Ok(false);
    }
    for (side, panels) in [&a, &b].into_iter().enumerate() {
        operands[side].pack(
            device,
            panels,
            computed.filter(|computed| computed.0 == side).map(|computed| computed.1),
        )?;
    }
    let is_aligned = n % engine.run() as usize == 0 && parts.address % 16 == 0;
    let product = Product { engine, output: parts.dtype, is_aligned, epilogue };
    let kernel = device.long_kernel(&product, |b| {
        product.build(&b);
        b.finish("matmul_packed", engine.threads())
    })?;
    let [a_step, b_step] = operands.map(|operand| if operand.count > 1 { operand.matrix_bytes() } else { 0 });
    let sizes = [a_step, b_step, m, n, steps, parts.length / depth, down, across, batch].map(|size| size as u64);
    let args =
        [&[a.address(), b.address(), parts.address][..], &sizes, epilogue.map_or(&[][..], |epilogue| epilogue.args())]
            .concat();
    device.launch_long(&kernel, parts.count * batch * down * across, &args, Effort::stoppable(gemm.work()))?;
    parts.add_up(device, gemm).map(|()| true)
}

struct Operand {
    packing: Packing,
    address: u64,
    /// From one matrix to the next, from line to line, and from term to term.
    strides: [isize; 3],
    /// How many different matrices there are.
    count: usize,
    lines: usize,
    terms: usize,
    tiles: usize,
    steps: usize,
}

#[derive(Clone, Copy, Hash)]
struct Packing {
    engine: Engine,
    side: usize,
    dtype: DType,
    /// Whether a line's terms lie side by side, and whether they are then whole aligned chunks.
    is_along_sum: bool,
    is_chunked: bool,
}

fn panel_bytes(engine: Engine, side: usize) -> u32 {
    engine.lines()[side] * engine.chunks() * CHUNK
}

impl Operand {
    fn new(gemm: &Gemm, side: usize, engine: Engine, steps: usize) -> Operand {
        let (Matrices { address, strides }, lines) = [(gemm.a, gemm.m), (gemm.b, gemm.n)][side];
        let (strides, dtype) = ([strides[0], strides[1 + side], strides[2 - side]], gemm.dtype);
        let is_whole = |count: isize| count % (CHUNK as usize / dtype.size()) as isize == 0;
        let is_along_sum = strides[2] == 1;
        let is_chunked = is_along_sum
            && address % u64::from(CHUNK) == 0
            && [strides[0], strides[1], gemm.k as isize].into_iter().all(is_whole);
        let (count, tiles) =
            (if strides[0] == 0 { 1 } else { gemm.batch }, lines.div_ceil(engine.lines()[side] as usize));
        let packing = Packing { engine, side, dtype, is_along_sum, is_chunked };
        Operand { packing, address, strides, count, lines, terms: gemm.k, tiles, steps }
    }

    fn matrix_bytes(&self) -> usize {
        self.tiles * self.steps * panel_bytes(self.packing.engine, self.packing.side) as usize
    }

    fn pack(&self, device: &Device, panels: &Memory, producer: Option<Producer<'_>>) -> Result<()> {
        let kernel = device.kernel(&(self.packing, producer), |b| {
            self.packing.build(&b, producer.as_ref());
            b.finish("matmul_pack", PACKING_THREADS)
        })?;
        let sizes = [self.lines, self.terms, self.tiles, self.steps].map(|size| size as u64);
        let args = [
            &[self.address, panels.address()][..],
            &self.strides.map(|stride| stride as u64)[..],
            &sizes,
            producer.map_or(&[][..], |producer| producer.args()),
        ]
        .concat();
        device.launch(&kernel, self.count * self.tiles * self.steps, &args)
    }
}

impl Packing {
    /// A block makes one panel.
    fn build<'b>(self, b: &'b Builder, producer: Option<&'b Producer<'b>>) {
        let (Packing { engine, side, dtype, .. }, block) = (self, Block::new(b, PACKING_THREADS));
        let (source, panels) =
            (b.pointer_param(dtype.format(), Sharing::ReadOnly), b.pointer_param(Format::U8, Sharing::Plain));
        let [matrix_stride, line_stride, term_stride, lines, terms] = [(); 5].map(|()| b.param(Ty::I64));
        let [tiles, steps] = [(); 2].map(|()| b.param(Ty::U32));
        let producer = producer.map(|producer| (producer, producer.declare(b)));
        let read = |position: Val<'b>, count: u8| {
            let Some((producer, expression)) = &producer else { return source.load_run(position, count) };
            let (lanes, position) = (producer.run_lanes().min(count), position.to(producer.index_type()));
            let runs = (0..count)
                .step_by(lanes.into())
                .map(|first| encode(dtype, expression.at(position + first, lanes)[0].re));
            b.pack(&runs.flat_map(|run| (0..lanes).map(move |lane| run.lane(lane))).collect::<Vec<_>>())
        };
        let (height, chunks, per_chunk) = (engine.lines()[side], engine.chunks(), CHUNK / dtype.size() as u32);
        let [matrix, tile, step] =
            [block.number / steps / tiles, block.number / steps % tiles, block.number % steps].map(|at| at.to(Ty::I64));
        let term_stride = if self.is_along_sum { term_stride.lit(1) } else { term_stride };
        let load = |item: u32| {
            // Neighbouring threads read neighbours in memory.
            let at = block.thread + item * PACKING_THREADS;
            let (line, chunk) = if self.is_along_sum { (at / chunks, at % chunks) } else { (at % height, at / height) };
            // Lines past the edge repeat the last one, and their sums are never stored.
            let start = matrix * matrix_stride + (tile * height + line.to(Ty::I64)).min(lines - 1) * line_stride;
            let first = (step * chunks + chunk.to(Ty::I64)) * per_chunk;
            let or_zero = |term: Val<'b>, value: Val<'b>| term.lt(terms).select(value, 0);
            let element = |at: u32| or_zero(first + at, read(start + (first + at).min(terms - 1) * term_stride, 1));
            let elements = match self.is_chunked {
                true => or_zero(first, read(start + first.min(terms - per_chunk), per_chunk as u8)),
                false => b.pack(&(0..per_chunk).map(element).collect::<Vec<_>>()),
            };
            (engine.place(side, line, chunk), elements)
        };
        let panel = panels.offset(block.number.to(Ty::U64) * panel_bytes(engine, side));
        for ((start, word_pitch), elements) in (0..height * chunks / PACKING_THREADS).map(load).collect::<Vec<_>>() {
            let place = Pointer { format: dtype.format(), ..panel.offset(start) };
            match word_pitch / 4 {
                1 => place.store(0, elements),
                words => (0..per_chunk).for_each(|at| place.store(at * words, elements.lane(at as u8))),
            }
        }
    }
}

#[derive(Clone, Copy, Hash)]
struct Product<'a> {
    engine: Engine,
    output: DType,
    /// Whether each run of sums can be stored at once.
    is_aligned: bool,
    epilogue: Option<Epilogue<'a>>,
}

impl Product<'_> {
    fn build<'b>(&'b self, b: &'b Builder) {
        let (engine, block) = (self.engine, Block::new(b, self.engine.threads()));
        let panels = [(); 2].map(|()| b.pointer_param(Format::U8, Sharing::ReadOnly));
        let output = Elements::param(b, self.output, Sharing::Plain);
        let (matrix_bytes, [m, n]) = ([(); 2].map(|()| b.param(Ty::I64)), [(); 2].map(|()| b.param(Ty::I64)));
        let [steps, part_steps, down, across, batch] = [(); 5].map(|()| b.param(Ty::U32));
        let ending = self.epilogue.as_ref().map(|epilogue| epilogue.declare(b));
        let (sheet, within) = (block.number / (down * across), block.number % (down * across));
        let (band, within) = (within / (across * BAND) * BAND, within % (across * BAND));
        let height = (down - band).min(BAND);
        let tiles = [band + within % height, within / height].map(|tile| tile.to(Ty::I64));
        let start = sheet / batch * part_steps;
        let count = part_steps.min(steps - start);

        let (sizes, (stages, ahead)) = ([0, 1].map(|side| panel_bytes(engine, side)), engine.stages());
        let staged = sizes.map(|bytes| b.shared(Format::U8, stages * bytes));
        let sources = [0, 1].map(|side| {
            let panel = tiles[side] * steps.to(Ty::I64) + start.to(Ty::I64);
            let matrix = (sheet % batch).to(Ty::I64) * matrix_bytes[side];
            panels[side].offset(matrix + panel * sizes[side]).offset(block.thread * CHUNK)
        });
        let stage = |step: Val<'b>| [0, 1].map(|side| staged[side].offset(step % stages * sizes[side]));
        let fetch = |step: Val<'b>| {
            b.when(step.lt(count), || {
                for (side, to) in stage(step).into_iter().enumerate() {
                    let (to, from) =
                        (to.offset(block.thread * CHUNK), sources[side].offset(step.to(Ty::I64) * sizes[side]));
                    let starts = (0..sizes[side]).step_by((block.threads * CHUNK) as usize);
                    starts.for_each(|start| b.tile(Tile::Copy { to: to.at(start), from: from.at(start) }));
                }
            });
            b.tile(Tile::EndCopies);
        };

        let sums = Sums::new(engine, block);
        (0..ahead).for_each(|step| fetch(count.lit(step)));
        b.range(count.lit(0), count, 1, |step| {
            b.tile(Tile::AwaitCopies { but: ahead - 1 });
            b.barrier();
            sums.add_product(stage(step));
            fetch(step + ahead);
            sums.settle(1);
        });
        sums.settle(0);

        let [top, left] = [0, 1].map(|side| tiles[side] * engine.lines()[side]);
        let corner = (sheet.to(Ty::I64) * m + top) * n + left;
        let [rows, columns] = [m - top, n - left].map(|room| room.min(1 << 16).to(Ty::U32));
        for Run { row, column, sums } in sums.runs() {
            let sums = Num::real(if sums.ty() == Ty::F64 { DType::Float64 } else { DType::Float32 }, sums);
            let (line, sums) = (corner + row.to(Ty::I64) * n, sums.cast(self.output));
            let store = |column: Val<'b>, sums| {
                b.when(row.lt(rows) & column.lt(columns), || match &ending {
                    Some(ending) => ending.take(line + column.to(Ty::I64), sums),
                    None => output.offset(line).store(column, sums),
                });
            };
            match self.is_aligned {
                true => store(column, sums),
                false => (0..sums.re.lanes()).for_each(|lane| store(column + lane, sums.lane(lane))),
            }
        }
    }
}
