//! Chooses how many steps a sweep takes, and how its grid is cut into tiles.

use super::registers::{REMEMBERED_ROWS, trading_bytes};
use super::timing::{Margins, Timing};
use super::{ALONG, DOWN, Geometry, MIDDLE, Stencil};
use crate::array::DType;
use crate::device::Target;
use crate::kernel::Kernel;
use crate::schedule::tiling::div_up;

/// Past this many steps, a sweep is bound by arithmetic.
const DEEPEST: usize = 8;
const DEEPEST_IN_A_SOLID: usize = 4;
/// The lines and the width of a GPU's tile.
const FLAT_TILE: [usize; 2] = [1, 128];
const SOLID_TILE: [usize; 2] = [32, 32];
/// A GPU thread's registers for rows, and the instructions in its text.
const HELD_REGISTERS: usize = 48;
const LONGEST_TEXT: i64 = 1200;
/// About how many threads a multiprocessor has registers for.
const RESIDENT_THREADS: u32 = 1024;
/// A block's rows, so that none runs long.
const MOST_ROWS: i64 = 1024;

/// The rows that a CPU block holds stay in a core's own cache.
const HELD_BYTES: usize = 384 << 10;
const WIDEST_LINE: usize = 2048;
const SOLID_LINES: usize = 32;
/// What a byte of those rows costs, in instructions.
const HELD_BYTE: f64 = 0.6;
/// With fewer cores than this, most of the wait for memory hides behind the arithmetic.
const CORES_TO_FILL_MEMORY: f64 = 4.0;
/// With several blocks each, a thread that starts late does not hold the others up.
const BLOCKS_PER_THREAD: i64 = 3;

/// The part of the grid that a block works on in one turn, margins included.
#[derive(Clone, Copy, Hash)]
pub struct Tile {
    /// Its points in the middle, and along.
    pub lines: usize,
    pub width: usize,
    /// How many points a thread works on at once: down a column on a GPU, and along a line on the CPU.
    pub lanes: u8,
}

/// The tiles of one sweep.
pub struct Cover {
    pub margins: Margins,
    /// How many there are on each axis, and how many points are each one's own.
    pub counts: [i64; 3],
    pub spans: [i64; 3],
}

impl Tile {
    /// The GPU's tile and the most steps for it. The CPU takes as many, so that one plan can be shown for both.
    pub fn deepest(stencil: &Stencil, timing: &Timing, geometry: &Geometry) -> Option<(Tile, usize)> {
        let is_solid = geometry.extents[MIDDLE] > 1;
        let ([lines, width], deepest) = if is_solid { (SOLID_TILE, DEEPEST_IN_A_SOLID) } else { (FLAT_TILE, DEEPEST) };
        let depths = (stencil.history().max(2)..=deepest).rev();
        let choices = [4, 2, 1]
            .into_iter()
            .flat_map(|lanes| depths.clone().map(move |depth| (Tile { lines, width, lanes }, depth)));
        // Lanes share the cost of a turn, but are not worth more than half of the steps.
        let fitting = choices.filter(|&(tile, depth)| tile.has_room(stencil, timing, depth, geometry));
        fitting.min_by_key(|&(_, depth)| deepest.div_ceil(2).saturating_sub(depth))
    }

    fn has_room(&self, stencil: &Stencil, timing: &Timing, depth: usize, geometry: &Geometry) -> bool {
        let (lanes, margins) = (i64::from(self.lanes), timing.margins(stencil, depth));
        let waiting = stencil.stages.iter().zip(&timing.held);
        let registers: usize = waiting.map(|(stage, held)| (held - 1) * register_bytes(stage.dtype) / 4).sum();
        let lag = timing.time(stencil.history() + depth, 0) + timing.delays.iter().max().unwrap_or(&0) + lanes;
        // A turn may run past the block's last row, and loads the next turn's.
        let overrun = [lag - 1 + 2 * (lanes - 1), 0, 0];
        registers * depth <= HELD_REGISTERS
            && stencil.cost(true) * lanes * depth as i64 <= LONGEST_TEXT
            && trading_bytes(stencil, self).iter().sum::<u32>() <= Kernel::MAX_SHARED_BYTES
            && lag <= REMEMBERED_ROWS
            && 2 * margins.both(MIDDLE) <= self.lines as i64
            && 2 * margins.both(ALONG) <= self.width as i64
            && cpu_width(stencil, timing, depth, cpu_lines(geometry)) >= 64 + 2 * margins.both(ALONG) as usize
            // Coordinates wrap around at most once.
            && (0..3).all(|axis| margins.before[axis].max(0) + margins.after[axis] + overrun[axis] < geometry.extents[axis])
    }

    pub fn for_cpu(stencil: &Stencil, timing: &Timing, depth: usize, geometry: &Geometry) -> Tile {
        let lines = cpu_lines(geometry);
        let widest = stencil.terms.iter().map(|term| term.dtype.size()).fold(4, usize::max);
        let width = cpu_width(stencil, timing, depth, lines);
        // Rows that lie a power of two apart would compete for the same few places in the cache.
        Tile { lines, width: width.min(WIDEST_LINE) / 32 * 32 - 16, lanes: (64 / widest) as u8 }
    }

    pub fn threads(&self) -> u32 {
        (self.lines * self.width) as u32
    }

    /// On a GPU, all the blocks should run at once, with `resident_blocks` on each multiprocessor if that is known.
    pub fn cover(&self, margins: Margins, extents: [i64; 3], target: &Target, resident_blocks: Option<u32>) -> Cover {
        let fewest = |axis: usize, side: usize| div_up(extents[axis], side as i64 - margins.both(axis));
        let mut counts = [1, fewest(MIDDLE, self.lines), fewest(ALONG, self.width)];
        let (processors, lead) = (i64::from(target.processors), margins.both(DOWN).max(1));
        let (wanted, shortest) = match target.has_warps() {
            true => (processors * i64::from(resident_blocks.unwrap_or(RESIDENT_THREADS / self.threads())), lead),
            false => (processors * BLOCKS_PER_THREAD, 8 * lead),
        };
        let bands = (wanted / (counts[MIDDLE] * counts[ALONG])).min(extents[DOWN] / shortest);
        counts[DOWN] = bands.max(div_up(extents[DOWN], MOST_ROWS));
        if !target.has_warps() {
            let narrowest = (16 * margins.both(ALONG)).max(128);
            let more = div_up(wanted, counts[DOWN] * counts[MIDDLE]).min(extents[ALONG] / narrowest);
            counts[ALONG] = counts[ALONG].max(more);
        }
        let spans = [0, 1, 2].map(|axis| div_up(extents[axis], counts[axis]));
        Cover { margins, counts: [0, 1, 2].map(|axis| div_up(extents[axis], spans[axis])), spans }
    }

    /// A step's time in a sweep of this depth, as a share of its time alone.
    pub fn time_share(
        &self,
        stencil: &Stencil,
        geometry: &Geometry,
        cover: &Cover,
        depth: usize,
        target: &Target,
    ) -> f64 {
        let side = |axis: usize| match axis {
            MIDDLE if target.has_warps() => self.lines as i64,
            ALONG if target.has_warps() => self.width as i64,
            _ => cover.spans[axis] + cover.margins.both(axis),
        };
        let repeats: f64 =
            (0..3).map(|axis| (cover.counts[axis] * side(axis)) as f64 / geometry.extents[axis] as f64).product();
        let crowding = if target.has_warps() {
            1.0
        } else {
            (f64::from(target.processors) / CORES_TO_FILL_MEMORY).clamp(0.5, 1.0)
        };
        let (memory, cost) = (geometry.bytes_alone as f64 * target.costs().byte * crowding, stencil.cost(false) as f64);
        // The CPU stores each stage, and loads it again.
        let bytes: usize = stencil.stages.iter().map(|stage| stage.dtype.size()).sum();
        let holding = if target.has_warps() { stencil.stages.len() as f64 } else { bytes as f64 * HELD_BYTE };
        (repeats * (cost + holding) + memory / depth as f64) / (cost + memory)
    }
}

fn cpu_lines(geometry: &Geometry) -> usize {
    if geometry.extents[MIDDLE] > 1 { SOLID_LINES } else { 1 }
}

/// The widest lines that a CPU block has room for.
fn cpu_width(stencil: &Stencil, timing: &Timing, depth: usize, lines: usize) -> usize {
    let rows = stencil.stages.iter().zip(&timing.held).map(|(stage, held)| held * stage.dtype.size());
    HELD_BYTES / (rows.sum::<usize>() * (stencil.history() + depth) * lines)
}

pub fn register_bytes(dtype: DType) -> usize {
    dtype.parts() * dtype.register().bits().max(32) as usize / 8
}
