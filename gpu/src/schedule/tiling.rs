//! Chooses how a kernel's domain is spread over blocks, threads and lanes.
//!
//! A thread works on a *packet*: a few elements along one axis, side by side in the lanes of wide values. A *row* is one
//! point of the outer axes, or one packet of them. The CPU is a device whose blocks have one thread, with wide lanes.

use super::fused::{Fused, Place, Role, Slot, Term, TermKind};
use super::is_small;
use super::lanes::{LaneChooser, Lanes};
use super::strips::{CROSSING_ROWS, STRIP_PACKETS};
use super::weave::Weave;
use crate::device::{Device, Target};

/// Threads in a GPU's block: for element-wise work, and for reductions.
const MAP_THREADS: u32 = 128;
pub const ROW_THREADS: i64 = 256;
const WARP: i64 = crate::kernel::WARP as i64;
/// The most that any card keeps resident.
const THREADS_PER_MULTIPROCESSOR: i64 = 2048;

/// Rows are never split if they are this short: along the last axes on a GPU and on the CPU, and down columns.
const WHOLE_ROW_GPU: usize = 8192;
const WHOLE_ROW_CPU: usize = 65536;
const WHOLE_COLUMN: usize = 256;

/// Nor if there are enough to fill the device: for each multiprocessor, or on the CPU in all.
const ROWS_TO_FILL_GPU: usize = 2;
const COLUMNS_TO_FILL_GPU: usize = 128;
const ROWS_TO_FILL_CPU: usize = 32;

/// A row no longer than this is not worth sharing among threads or lanes.
const SHORT_ROW: i64 = 16;

/// The instructions for an element of a kernel that has yet to be planned.
const TYPICAL_COST: u64 = 100;

/// In small work with fewer rows than this, each row gets a whole block, so that every length shares one kernel.
const FEW_ROWS: i64 = 8;

/// A thread that adds up more packets than this does so in two levels.
const LONG_SUM_PACKETS: i64 = 1024;

/// How much of a row in memory a GPU thread reads, and the least it takes of a split row: in wide packets, or elements.
const PACKETS_TO_READ: i64 = 4;
const PACKETS_PER_SPLIT: i64 = 2;
const ELEMENTS_PER_THREAD: i64 = 16;

/// A loop is unrolled, to have more loads in flight, if an element costs no more than this.
const UNROLLED_COST: i64 = 32;
const UNROLL: u8 = 4;

/// It is unrolled further down a column of cheap elements, of which each thread has at least this many.
const DEEP_COLUMN: i64 = 64;
const DEEP_COST: i64 = 8;
const DEEP_UNROLL: u8 = 16;

/// A CPU block does about this many instructions' work: tens of microseconds.
const CPU_BLOCK_WORK: i64 = 1 << 18;

/// The CPU's plans and sums do not depend on how many cores it has, so that its results do not either.
const CPU_SPLITS: i64 = 256;

/// It takes this many rows to fill the CPU's lanes across them.
const CPU_ROWS_ACROSS: i64 = 8;

/// A band of rows stays in the CPU's cache if it has about this many elements. It has at least so many rows, and
/// the bands of all tiles, each of which leaves a result in memory, are at most so many.
const BAND_ELEMENTS: i64 = 32768;
const SHORTEST_BAND: i64 = 64;
const MOST_BANDS: i64 = 1 << 18;

/// Rows of memory of this many packets are read in strips. A strip is split into bands of no fewer rows than that, since
/// merging a band's results costs as much as reading a few of its rows.
const NARROWEST_STRIP: i64 = 8;
const SHORTEST_STRIP: i64 = 128;
/// So that a grid's size fits 31 bits.
const MOST_BLOCKS: i64 = 1 << 30;

/// How many packets a widened sum adds in single precision. NumPy's pairwise sum has runs of this length too.
pub const SINGLE_PRECISION_RUN: u32 = 16;

/// The part of a schedule that is compiled in.
#[derive(Clone, Copy, Hash)]
pub struct Tiling {
    pub threads: u32,
    /// How many threads share a row.
    pub members: u32,
    /// Whether neighbouring threads have different rows, rather than parts of one.
    pub across: bool,
    pub lanes: Option<Lanes>,
    pub weave: Option<Weave>,
    /// Whether the last packet of a line overlaps the one before, rather than going one element at a time.
    pub overlaps: bool,
    /// How many packets of a row a thread takes between tests of its loop.
    pub unroll: u8,
    /// Whether several blocks share a row. The last of them to finish combines their results, in a fixed order.
    pub split: bool,
    pub resident: Option<Resident>,
    /// Whether a CPU block works on all of its units together: see [`super::strips`].
    pub in_strips: bool,
    /// Whether a thread adds up in two levels, which keeps a long float sum accurate, and gives it a place to poll.
    pub chunked: bool,
    /// Whether single-precision sums take short chunks, and keep all that is above those in double precision.
    pub widens: bool,
    pub polls: bool,
    /// Whether a launch can go backwards, to start among what the one before it left in the cache.
    pub is_reversible: bool,
}

/// A row that is read once and kept in registers, one packet to a thread, for all of its passes.
#[derive(Clone, Copy, Hash)]
pub struct Resident {
    /// How many of a packet's runs are within the row for every thread.
    pub whole_runs: u8,
    /// Whether the next run is within it for some. Those after that are for none.
    pub ragged: bool,
}

/// The part that is passed. A *unit* is what one GPU block does: a tile of rows, or one split of those rows.
#[derive(Clone, Copy)]
pub struct Grid {
    pub tiles: i64,
    pub splits: i64,
    pub packets_per_split: i64,
    /// Always 1 on the GPU.
    pub units_per_block: i64,
    pub blocks: i64,
}

impl Tiling {
    /// How many rows a block works on at once.
    pub fn rows(&self) -> u32 {
        self.threads / self.members
    }

    /// How many packets an axis has, or how many of a weave's rectangles.
    pub fn steps(&self, fused: &Fused, axis: usize) -> i64 {
        let extent = fused.axes[axis].extent;
        let lanes = self.lanes.filter(|lanes| lanes.axis == axis && fused.results.is_empty());
        div_up(
            lanes.map_or(extent, |lanes| lanes.packets(extent)),
            self.weave.map_or(1, |weave| weave.span(axis).into()),
        )
    }

    pub fn packets(&self, fused: &Fused, role: Role) -> i64 {
        let woven = self.weave.is_some() && role == Role::Outer;
        fused.axes_of(role).map(|axis| self.steps(fused, axis)).product::<i64>()
            * if woven { Weave::PACKETS.into() } else { 1 }
    }
}

/// Whether rows of this number and length fill the device without being split, so that one kernel can pass over them
/// several times. `trailing` rows run along the last axes.
pub fn keeps_rows_whole(rows: usize, length: usize, trailing: bool, target: &Target) -> bool {
    let processors = target.processors as usize;
    let (short, enough) = match (trailing, target.has_warps()) {
        (true, true) => (WHOLE_ROW_GPU, ROWS_TO_FILL_GPU * processors),
        (true, false) => (WHOLE_ROW_CPU, ROWS_TO_FILL_CPU),
        (false, true) => (WHOLE_COLUMN, COLUMNS_TO_FILL_GPU * processors),
        (false, false) => (WHOLE_COLUMN, usize::MAX),
    };
    // A block takes one row, or a warp's width of columns.
    let block_work = (length as u64).saturating_mul(TYPICAL_COST * if trailing { 1 } else { WARP as u64 });
    length <= short || (rows >= enough && target.block_limit().is_none_or(|limit| block_work <= limit))
}

pub fn choose(fused: &Fused, slots: &[Slot], target: &Target) -> (Tiling, Grid) {
    let chooser = LaneChooser { fused, slots, target, cost: fused.cost() };
    let polls = fused.overwritten.is_empty() && fused.results.is_empty() && fused.is_long(target);
    let threads = target.block_threads(MAP_THREADS);
    let mut tiling = Tiling {
        threads,
        members: 1,
        across: true,
        lanes: None,
        weave: None,
        overlaps: false,
        unroll: 1,
        split: false,
        resident: None,
        in_strips: false,
        chunked: false,
        widens: false,
        polls,
        is_reversible: target.has_warps() && fused.results.is_empty() && !is_small(fused.points() as f64),
    };
    let (outer, inner) = (fused.axes_of(Role::Outer).next_back(), fused.axes_of(Role::Inner).next_back());
    let mut splits = 1;
    match inner {
        None if !fused.results.is_empty() => tiling.lanes = outer.and_then(|axis| chooser.for_routine(axis)),
        None => {
            (tiling.lanes, tiling.weave) = (outer.and_then(|axis| chooser.along(axis)), Weave::needed(fused));
            if tiling.weave.is_some() {
                tiling.threads = target.block_threads(Weave::PACKETS);
                tiling.lanes = tiling.lanes.map(Weave::interleave);
            }
            let is_even = |lanes: Lanes| lanes.speculates || !chooser.is_bounded(lanes.axis);
            tiling.overlaps = tiling.weave.is_none() && tiling.lanes.is_some_and(is_even) && chooser.may_overlap();
        }
        Some(inner) => {
            let rows = Rows { chooser: &chooser, outer, inner, passes: passes(fused) };
            splits = if target.has_warps() { rows.on_gpu(&mut tiling) } else { rows.on_cpu(&mut tiling) };
        }
    }
    let (tiles, length) =
        (div_up(tiling.packets(fused, Role::Outer), tiling.rows().into()), tiling.packets(fused, Role::Inner));
    splits = if tiles > Device::COUNTERS as i64 { 1 } else { splits.max(1) };
    if let Some(limit) = target.block_limit().filter(|_| inner.is_some() && passes(fused) == 1) {
        splits = splits.max((fused.work() / tiles / limit as i64 + 1).min(MOST_BLOCKS / tiles));
    }
    // Splits start on multiples of the threads that share a row, so that warps stay aligned.
    let members = i64::from(tiling.members);
    let packets_per_split = div_up(div_up(length, splits), members) * members;
    let splits = div_up(length, packets_per_split);
    tiling.split = splits > 1;
    tiling.chunked = inner.is_some()
        && tiling.resident.is_none()
        && (polls || tiling.widens || packets_per_split / members > LONG_SUM_PACKETS);
    let units = tiles * splits;
    let unit_work = (fused.points() / units).max(1).saturating_mul(chooser.cost);
    let units_per_block = match tiling.in_strips {
        _ if target.has_warps() => 1,
        true => div_up(tiles, div_up(tiles, STRIP_PACKETS)),
        false => (CPU_BLOCK_WORK / unit_work).clamp(1, units).max(units / MOST_BLOCKS),
    };
    // A strip lies within one split.
    let blocks =
        if tiling.in_strips { div_up(tiles, units_per_block) * splits } else { div_up(units, units_per_block) };
    (tiling, Grid { tiles, splits, packets_per_split, units_per_block, blocks })
}

/// How many times a kernel goes along its rows.
fn passes(fused: &Fused) -> usize {
    let depths = fused.depths();
    let stores = fused.sinks.iter().filter(|sink| fused.varies(&fused.places[sink.place], Role::Inner));
    depths.iter().copied().chain(stores.map(|sink| depths[sink.term] + 1)).max().unwrap_or(1)
}

struct Rows<'a> {
    chooser: &'a LaneChooser<'a>,
    /// The fastest axis of each role.
    outer: Option<usize>,
    inner: usize,
    passes: usize,
}

impl Rows<'_> {
    /// Fills in the tiling, and returns how many ways to split each row.
    fn on_gpu(&self, tiling: &mut Tiling) -> i64 {
        let LaneChooser { fused, target, cost, .. } = *self.chooser;
        let components = self.chooser.over_components().filter(|_| self.passes == 1);
        let rows = fused.size_of(Role::Outer) / components.map_or(1, |lanes| lanes.count.into());
        let length = fused.size_of(Role::Inner);
        let capacity = i64::from(target.processors) * THREADS_PER_MULTIPROCESSOR;
        let (along, across) = self.contiguity();
        // Under a watchdog, a block must not take long, and so takes as few rows as it can.
        let block_work = (fused.work() / rows).saturating_mul(ROW_THREADS);
        let is_heavy = target.block_limit().is_some_and(|limit| block_work as u64 > limit);
        tiling.threads = ROW_THREADS as u32;
        tiling.across = across > along;
        let members = if let (true, Some(outer)) = (tiling.across, self.outer) {
            tiling.lanes = components.or_else(|| self.chooser.across(outer));
            let packets = tiling.packets(fused, Role::Outer);
            let beside = if (packets >= capacity / 2 && !is_heavy) || length <= SHORT_ROW {
                ROW_THREADS
            } else {
                power_of_two(packets).min(WARP)
            };
            ROW_THREADS / beside
        } else if let Some((lanes, members)) = (self.passes > 1).then(|| self.chooser.resident(self.inner)).flatten() {
            let stride = members * i64::from(lanes.run);
            tiling.resident = Some(Resident { whole_runs: (length / stride) as u8, ragged: length % stride != 0 });
            tiling.lanes = Some(lanes);
            tiling.threads = (members * (ROW_THREADS / members).max(1)) as u32;
            members
        } else {
            // Threads share a row to fill the card, and to read it in one piece if it is in memory.
            let to_fill = if is_heavy { ROW_THREADS } else { power_of_two(div_up(capacity, rows)) };
            tiling.lanes = components.or_else(|| self.chooser.along(self.inner).filter(|_| along > 0.0 || to_fill > 1));
            let packets = tiling.packets(fused, Role::Inner);
            let each =
                if tiling.lanes.is_some() && components.is_none() { PACKETS_TO_READ } else { ELEMENTS_PER_THREAD };
            let to_read = if along > 0.0 {
                power_of_two(div_up(packets, each)).max(power_of_two(packets).min(WARP / 4))
            } else {
                1
            };
            let useful =
                if is_small(fused.points() as f64) && rows < FEW_ROWS { ROW_THREADS } else { power_of_two(packets) };
            to_fill.max(to_read).min(useful).min(ROW_THREADS)
        };
        tiling.members = members as u32;
        let lanes_along = tiling.lanes.is_some_and(|lanes| lanes.axis == self.inner);
        // Down a column, only a thread's own loads are in flight together, so few blocks with many each are quickest.
        let is_deep = tiling.across && cost <= DEEP_COST && length >= DEEP_COLUMN * members;
        tiling.unroll = match is_deep {
            _ if cost > UNROLLED_COST || lanes_along || is_small(fused.points() as f64) => 1,
            true => DEEP_UNROLL,
            false => UNROLL,
        };
        let tiles = div_up(tiling.packets(fused, Role::Outer), tiling.rows().into());
        // The last block reads every split's result, which a few members do slowly.
        let blocks = capacity / ROW_THREADS * if members >= WARP { 2 } else { 1 } / if is_deep { 2 } else { 1 };
        let per_thread = if lanes_along { PACKETS_PER_SPLIT } else { ELEMENTS_PER_THREAD };
        if self.passes > 1 {
            1
        } else {
            (blocks / tiles).min(tiling.packets(fused, Role::Inner) / (members * per_thread))
        }
    }

    fn on_cpu(&self, tiling: &mut Tiling) -> i64 {
        let LaneChooser { fused, cost, .. } = *self.chooser;
        let (along, across) = self.contiguity();
        let in_memory = |place: &&Place| place.item.is_some() && place.access.stride(self.inner) != 0;
        let scattered = fused.places.iter().filter(in_memory).any(|place| place.access.stride(self.inner) != 1);
        let awkward = fused.axes[self.inner].extent < SHORT_ROW || (along == 0.0 && scattered);
        let outer =
            self.outer.filter(|&outer| across > along || (awkward && fused.axes[outer].extent >= CPU_ROWS_ACROSS));
        tiling.across = outer.is_some();
        tiling.lanes = outer.map_or_else(|| self.chooser.along(self.inner), |outer| self.chooser.across(outer));
        let length = fused.size_of(Role::Inner);
        // NumPy too adds the rows of memory to one another in single precision.
        let is_single_sum =
            |term: &Term| matches!(term.kind, TermKind::Reduce { reducer, .. } if reducer.widened().is_some());
        tiling.widens = across <= along
            && tiling.packets(fused, Role::Inner) > SINGLE_PRECISION_RUN.into()
            && fused.terms.iter().any(is_single_sum);
        let is_wide = outer.is_some_and(|outer| tiling.steps(fused, outer) >= NARROWEST_STRIP);
        tiling.in_strips = self.passes == 1 && across > along && is_wide && length > 2 * CROSSING_ROWS;
        // What is done once with a column's result, such as a division, takes none of a strip's time.
        let inner = fused.mask(Role::Inner);
        let crossing_cost = 1 + fused.cost_where(|axes| axes & inner != 0);
        if tiling.in_strips && crossing_cost <= DEEP_COST {
            tiling.lanes = tiling.lanes.map(|lanes| self.chooser.doubled_for_a_sum(lanes));
        }
        let tiles = tiling.packets(fused, Role::Outer);
        if self.passes > 1 {
            1
        } else if tiling.in_strips {
            // Costly elements are worth sharing out in shorter bands.
            let shortest = (CPU_BLOCK_WORK / (fused.size_of(Role::Outer) * crossing_cost))
                .max(SHORTEST_STRIP * 4 / crossing_cost.max(4));
            (length / shortest.max(CROSSING_ROWS)).min(CPU_SPLITS / div_up(tiles, STRIP_PACKETS))
        } else if across > along {
            // Each split is a band of whole rows of memory, which its tiles go through while it is in the cache.
            (length / (BAND_ELEMENTS / fused.size_of(Role::Outer)).max(SHORTEST_BAND)).min(MOST_BANDS / tiles)
        } else {
            (fused.points().saturating_mul(cost) / CPU_BLOCK_WORK).min(CPU_SPLITS) / tiles
        }
    }

    /// How many of the elements that vary both along and across rows have their neighbours in memory each way.
    fn contiguity(&self) -> (f64, f64) {
        let fused = self.chooser.fused;
        let (mut along, mut across) = (0.0, 0.0);
        let gathers = fused.terms.iter().any(|term| matches!(term.kind, TermKind::Gather(..)));
        for place in fused.places.iter().filter(|place| place.item.is_some() && fused.varies(place, Role::Inner)) {
            let distance =
                |axis: usize| Some(place.access.stride(axis).abs()).filter(|&stride| stride != 0).unwrap_or(i64::MAX);
            match self.outer {
                Some(_) if !fused.varies(place, Role::Outer) && !gathers => {}
                Some(outer) if distance(outer) < distance(self.inner) => across += fused.footprint(place),
                _ => along += fused.footprint(place),
            }
        }
        (along, across)
    }
}

pub fn div_up(a: i64, b: i64) -> i64 {
    (a + b - 1) / b
}

/// The least that is no smaller than `n`.
pub fn power_of_two(n: i64) -> i64 {
    (n.max(1) as u64).next_power_of_two() as i64
}
