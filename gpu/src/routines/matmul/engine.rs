//! The ways in which a block multiplies two panels that lie in its shared memory.
//!
//! A *line* is a row of the left operand or a column of the right one, and a *panel* is some lines' next few terms.

use crate::array::DType;
use crate::device::Target;
use crate::kernel::{Factor, Format, Pointer, Tile, Ty, Val, Variable};
use crate::routines::block::{Block, WARP};

const CHUNK: u32 = Tile::CHUNK_BYTES;

/// A thread of [`Engine::Threads`] reads this many lines at once, and its block has this many threads to a row.
const RUN: u32 = 4;
const ACROSS: u32 = 16;

#[derive(Clone, Copy, Hash)]
pub enum Engine {
    /// `float32`, which tensor cores would round: each thread has a patch of the sums.
    Threads,
    /// Each warp loads its operands into registers, for a tensor core.
    Warps(Factor),
    /// Groups of four warps have the tensor cores read shared memory themselves.
    Groups(Factor),
}

/// Sums of one thread that are neighbours in a row of the block's tile.
pub struct Run<'b> {
    pub row: Val<'b>,
    pub column: Val<'b>,
    pub sums: Val<'b>,
}

impl Engine {
    /// For a product with this many columns.
    pub fn choose(target: &Target, dtype: DType, columns: usize) -> Option<Engine> {
        let factor = match dtype {
            _ if !(target.has_warps() && target.has_tile_products()) => return None,
            DType::Float32 => return Some(Engine::Threads),
            DType::Float64 => return Some(Engine::Warps(Factor::Double)),
            DType::Float16 => Factor::Half,
            DType::BFloat16 => Factor::BFloat,
            _ => return None,
        };
        let has_groups = target.capability == Tile::SHARED_CAPABILITY && columns > 128;
        Some(if has_groups { Engine::Groups(factor) } else { Engine::Warps(factor) })
    }

    /// The rows and the columns of a block's tile.
    pub fn lines(self) -> [u32; 2] {
        if matches!(self, Engine::Groups(_)) { [128, 256] } else { [128, 128] }
    }

    /// How many chunks of each line a panel has.
    pub fn chunks(self) -> u32 {
        if matches!(self, Engine::Groups(_) | Engine::Warps(Factor::Double)) { 8 } else { 4 }
    }

    pub fn threads(self) -> u32 {
        if matches!(self, Engine::Groups(_) | Engine::Warps(Factor::Double)) { 256 } else { 128 }
    }

    /// How many pairs of panels shared memory holds, and how many of them are on their way while one is multiplied.
    pub fn stages(self) -> (u32, u32) {
        match self {
            // One step's product is still running when the next starts.
            Engine::Groups(_) => (4, 2),
            _ => (3, 2),
        }
    }

    /// Where a line's chunk starts in a panel of one `side`, and how far apart its words lie, in bytes.
    pub fn place<'b>(self, side: usize, line: Val<'b>, chunk: Val<'b>) -> (Val<'b>, u32) {
        let lines = self.lines()[side];
        // A thread's pairs of sums are eight columns apart. With these bits swapped, four pairs of halves are neighbours.
        let swapped = || (line & !0b11110_u32) | ((line & 0b110) << 2) | ((line >> 2) & 0b110);
        let line = if side == 1 && self.run() == 8 { swapped() } else { line };
        match self {
            Engine::Threads => (chunk * (lines * CHUNK) + line * 4, lines * 4),
            // The four threads that share a line take a chunk each. Any order of the terms will do, if both sides have it.
            Engine::Warps(_) => (((chunk / 4 * lines + line) * 4 + chunk % 4) * CHUNK, 4),
            Engine::Groups(_) => ((chunk * lines + line) * CHUNK, 4),
        }
    }

    /// How many sums a [`Run`] has.
    pub fn run(self) -> u32 {
        match self {
            Engine::Threads => RUN,
            Engine::Warps(Factor::Double) => 2,
            Engine::Warps(_) | Engine::Groups(_) => 8,
        }
    }
}

/// A thread's share of the tile.
pub struct Sums<'b> {
    engine: Engine,
    block: Block<'b>,
    /// The first row and column of the thread's patch, or of its warp's.
    corner: [Val<'b>; 2],
    /// By rows of the patch: a run of sums, or for tensor cores the thread's four of a square of 16 x 8.
    rows: Vec<Vec<Variable<'b>>>,
}

impl<'b> Sums<'b> {
    pub fn new(engine: Engine, block: Block<'b>) -> Sums<'b> {
        let ([height, width], Block { thread, warp, .. }) = (engine.lines(), block);
        let (sum, corner, [down, across]) = match engine {
            Engine::Threads => {
                let corner = [thread / ACROSS * RUN, thread % ACROSS * RUN];
                (Ty::F32, corner, [height * ACROSS / block.threads, width / ACROSS / RUN])
            }
            Engine::Warps(factor) => {
                let columns = 2 * width / block.warps();
                (factor.sum(), [warp % 2 * (height / 2), warp / 2 * columns], [height / 2 / 16, columns / 8])
            }
            Engine::Groups(factor) => (factor.sum(), [warp * 16, warp.lit(0)], [1, width / 8]),
        };
        let rows = (0..down)
            .map(|_| (0..across).map(|_| block.b.variable(block.b.float(sum, 0.0).widen(4))).collect())
            .collect();
        Sums { engine, block, corner, rows }
    }

    /// Adds the product of two panels, which are given as bytes.
    pub fn add_product(&self, panels: [Pointer<'b>; 2]) {
        match self.engine {
            Engine::Threads => self.by_threads(panels),
            Engine::Warps(factor) => self.by_warps(panels, factor),
            Engine::Groups(factor) => {
                let group_rows = self.block.thread / (4 * WARP) * (64 * CHUNK);
                let operands = [panels[0].offset(group_rows).at(0), panels[1].at(0)];
                let (pitches, chunks) = (self.engine.lines().map(|lines| lines * CHUNK), self.engine.chunks());
                let sums = self.rows[0].iter().map(|sums| sums.id()).collect();
                self.block.b.tile(Tile::MultiplyShared { factor, operands, pitches, chunks, sums });
            }
        }
    }

    /// Waits for the products that run in the background, all `but` so many of the last.
    pub fn settle(&self, but: u32) {
        if matches!(self.engine, Engine::Groups(_)) {
            self.block.b.tile(Tile::AwaitProducts { but });
        }
    }

    /// How far apart a thread's runs of rows are, and its runs of columns.
    fn spans(&self) -> [u32; 2] {
        [self.block.threads / ACROSS * RUN, ACROSS * RUN]
    }

    fn by_threads(&self, panels: [Pointer<'b>; 2]) {
        let own =
            [0, 1].map(|side| Pointer { format: Format::Full(Ty::F32), ..panels[side] }.offset(self.corner[side]));
        for term in 0..self.engine.chunks() * CHUNK / 4 {
            let [rows, columns] = [0, 1].map(|side| {
                let lines = self.engine.lines()[side];
                let starts = (0..lines).step_by(self.spans()[side] as usize);
                starts.map(|start| own[side].load_run(term * lines + start, RUN as u8)).collect::<Vec<_>>()
            });
            let rows = rows.iter().flat_map(|run| (0..RUN as u8).map(|lane| run.lane(lane)));
            for (x, sums) in rows.zip(&self.rows) {
                sums.iter().zip(&columns).for_each(|(sums, &y)| sums.set(x.widen(RUN as u8).fma(y, sums.get())));
            }
        }
    }

    fn by_warps(&self, panels: [Pointer<'b>; 2], factor: Factor) {
        let (b, format) = (self.block.b, Format::Full(factor.register()));
        let (registers, counts) = (CHUNK / format.bytes(), [2 * self.rows.len(), self.rows[0].len()]);
        let own = [0, 1]
            .map(|side| Pointer { format, ..panels[side].offset((self.corner[side] * 4 + self.block.lane) * CHUNK) });
        for quad in 0..self.engine.chunks() / 4 {
            // Each load is of eight lines.
            let [rows, columns] = [0, 1].map(|side| {
                let first = |eight| (quad * self.engine.lines()[side] + 8 * eight) * 4 * registers;
                (0..counts[side] as u32)
                    .map(|eight| own[side].load_run(first(eight), registers as u8))
                    .collect::<Vec<_>>()
            });
            for pair in (0..registers as u8).step_by(2) {
                for (rows, sums) in rows.chunks(2).zip(&self.rows) {
                    let a = b.pack(&[0, 1, 2, 3].map(|at| rows[usize::from(at % 2)].lane(pair + at / 2))).id();
                    for (column, sums) in columns.iter().zip(sums) {
                        let column = b.pack(&[column.lane(pair), column.lane(pair + 1)]).id();
                        b.tile(Tile::Multiply { factor, a, b: column, sums: sums.id() });
                    }
                }
            }
        }
    }

    pub fn runs(&self) -> Vec<Run<'b>> {
        let ([top, left], lane, run, mut runs) = (self.corner, self.block.lane, self.engine.run(), Vec::new());
        for (down, row) in (0_u32..).zip(&self.rows) {
            if matches!(self.engine, Engine::Threads) {
                let [row_span, column_span] = self.spans();
                runs.extend((0_u32..).zip(row).map(|(across, sums)| Run {
                    row: top + (down / RUN * row_span + down % RUN),
                    column: left + across * column_span,
                    sums: sums.get(),
                }));
                continue;
            }
            for (half, (across, squares)) in
                (0..2).flat_map(|half: u8| (0_u32..).zip(row.chunks(run as usize / 2)).map(move |rest| (half, rest)))
            {
                let pairs = squares.iter().flat_map(|sums| [0, 1].map(|at| sums.get().lane(2 * half + at)));
                runs.push(Run {
                    row: top + lane / 4 + (16 * down + 8 * u32::from(half)),
                    column: left + lane % 4 * run + across * 4 * run,
                    sums: self.block.b.pack(&pairs.collect::<Vec<_>>()),
                });
            }
        }
        runs
    }
}
