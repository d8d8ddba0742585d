//! Finds where values would go in a sorted array.

use super::guide::{self, Guide};
use crate::array::{Array, DType, shape_text};
use crate::element::{Elements, Num, comes_before};
use crate::error::{Result, bail};
use crate::graph::{Invocation, Routine};
use crate::kernel::{Builder, Format, Sharing, Ty, Val};
use crate::routines::block::Block;
use crate::routines::feed::Pass;
use crate::runtime::Runtime;

/// How many cells of a guide a block fills.
const GUIDE_CELLS: u32 = 256;

impl Runtime {
    /// For each needle, how many of `sorted` come before it; with `right`, those equal to it count too.
    pub fn searchsorted(&self, sorted: &Array, needles: &Array, right: bool) -> Result<Array> {
        if sorted.rank() != 1 {
            bail!(Value, "searchsorted needs a 1-dimensional array, not one of shape {}", shape_text(sorted.shape()));
        }
        if sorted.size() == 0 {
            return self.full(needles.shape(), 0_i64.into());
        }
        if let Some(found) = self.tiny_search(sorted, needles, right)? {
            return Ok(found);
        }
        self.routine(Search { right }, &[&self.contiguous(sorted)?, needles], needles.shape(), DType::Int64)
    }
}

/// For each lane, the last index below `count`, which is not 0, at which a test holds that fails from some index on.
/// If it never holds, the first.
pub fn last_holding<'b>(count: Val<'b>, lanes: u8, holds: impl Fn(Val<'b>) -> Val<'b>) -> Val<'b> {
    let b = count.builder();
    let (low, left) = (b.variable(count.lit(0).widen(lanes)), b.variable(count));
    b.repeat(|done| {
        b.leave_if(left.get().eq(1), done);
        let half = left.get() / 2;
        let middle = low.get() + half;
        low.set(holds(middle).select(middle, low.get()));
        left.set(left.get() - half);
    });
    low.get()
}

/// For each lane, at how many indices such a test holds.
pub fn count_holding<'b>(count: Val<'b>, lanes: u8, holds: impl Fn(Val<'b>) -> Val<'b>) -> Val<'b> {
    let last = last_holding(count, lanes, &holds);
    last + holds(last).to(count.ty())
}

struct Search {
    right: bool,
}

impl Routine for Search {
    fn name(&self) -> &'static str {
        "searchsorted"
    }

    fn fused_inputs(&self) -> usize {
        1
    }

    fn run(&self, call: &Invocation<'_>) -> Result<()> {
        let (right, device, pass, sorted) = (self.right, call.device, Pass::new(call), &call.inputs[0]);
        let (dtype, length) = (sorted.dtype, sorted.layout.size());
        let index = if u32::try_from(length).is_ok() { Ty::U32 } else { Ty::U64 };
        let haystack = Haystack { dtype, common: dtype.promote(pass.producer.dtypes()[0]), index };
        let cells = guide::cells_for(length, pass.producer.size(), device.target().processors);
        let cells = cells.filter(|_| !haystack.common.is_complex());
        let starts = device.allocate(cells.map_or(0, |cells| 4 * (cells + 1)))?;
        let args = [sorted.address(), length as u64, starts.address(), cells.unwrap_or(0) as u64];
        if let Some(cells) = cells {
            let threads = device.target().block_threads(GUIDE_CELLS);
            let kernel = device.kernel(&("search_guide", haystack), |b| {
                haystack.fill_guide(Block::new(&b, threads));
                b.finish("search_guide", threads)
            })?;
            device.launch(&kernel, (cells + 1).div_ceil(GUIDE_CELLS as usize), &args)?;
        }
        let args = [&args[..], &[call.output.address()]].concat();
        pass.launch(self.name(), (right, haystack, cells.is_some()), &args, |feed| {
            let b = feed.block.b;
            let (element, length, guide) = haystack.declare(b, cells.is_some());
            let output = Elements::param(b, DType::Int64, Sharing::Plain);
            feed.sweep(feed.start, |at, inputs| {
                let search = |needle| {
                    let is_past = |index| {
                        let element = element(index);
                        if right { !comes_before(needle, element) } else { comes_before(element, needle) }
                    };
                    match guide {
                        Some(guide) => guide.search(needle, is_past),
                        // Every needle takes the same number of steps, so the lanes' loads are in flight together.
                        None => count_holding(length, needle.re.lanes(), is_past),
                    }
                };
                let needles = inputs[0].cast(haystack.common);
                let found = match guide.is_some() && pass.has_warps() {
                    // One at a time, a needle's few steps find their elements still in the nearest cache.
                    true => b.pack(&(0..needles.re.lanes()).map(|lane| search(needles.lane(lane))).collect::<Vec<_>>()),
                    false => search(needles),
                };
                output.store(at, Num::real(DType::Int64, found.to(Ty::I64)));
            });
        })
    }
}

/// The sorted array, whose elements are compared with needles as `common`.
#[derive(Clone, Copy, Hash)]
struct Haystack {
    dtype: DType,
    common: DType,
    index: Ty,
}

impl Haystack {
    /// Its elements, its length and its guide, from the next launch arguments.
    fn declare<'b>(self, b: &'b Builder, is_guided: bool) -> (impl Fn(Val<'b>) -> Num<'b>, Val<'b>, Option<Guide<'b>>) {
        let (sorted, length) = (Elements::param(b, self.dtype, Sharing::ReadOnly), b.param(self.index));
        let (starts, cells) = (b.pointer_param(Format::Full(Ty::U32), Sharing::Plain), b.param(Ty::U32));
        let element = move |index| sorted.load(index).cast(self.common);
        (element, length, is_guided.then(|| Guide::new(starts, cells, length, element)))
    }

    fn fill_guide(self, block: Block<'_>) {
        let (element, length, Some(guide)) = self.declare(block.b, true) else { return };
        // A lone thread takes several cells at once, since each step of a search waits for the one before.
        let (b, lanes) = (block.b, if block.threads == 1 { 8_u8 } else { 1 });
        let first = block.number * GUIDE_CELLS;
        b.range(
            first + block.thread,
            (first + GUIDE_CELLS).min(guide.cells + 1),
            block.threads * u32::from(lanes),
            |cell| {
                let cells = b.pack(&(0..lanes).map(|lane| cell + lane).collect::<Vec<_>>()).min(guide.cells);
                guide.starts.store(cells, count_holding(length, lanes, |index| guide.cell(element(index)).lt(cells)));
            },
        );
    }
}
