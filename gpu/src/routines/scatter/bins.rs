//! Merges many updates of a small target without atomics: each warp, or CPU thread, keeps bins of its own.
//!
//! Invariant: threads of a warp that meet in a bin take their turns in order, so even float sums are reproducible.

use crate::array::DType;
use crate::element::{Elements, Func, Num};
use crate::error::Result;
use crate::graph::{Invocation, Routine};
use crate::kernel::{Sharing, Ty, Unary, Val};
use crate::routines::block::{Slot, WARP};
use crate::routines::feed::{CHUNK_UNIT, Feed, LONGEST_CHUNK, Pass};
use crate::routines::fold::Fold;

/// The bytes of a warp's bins, and how many warps a block then has.
const SIZES: [(usize, u32); 3] = [(2 << 10, 8), (8 << 10, 4), (48 << 10, 1)];

/// Each warp has bins of its own to clear and merge, which is worth it if the block has this many updates for each.
const UPDATES_PER_BIN: usize = 16;
const MOST_BLOCKS: usize = 2048;

/// Updates that a GPU thread loads at once.
const ITEMS: u8 = 8;

/// Takes positions and values, and gives each block's row of totals, one for each place.
#[derive(Clone, Copy)]
pub struct Bins {
    fold: Fold,
    places: usize,
    chunk: usize,
    size: (usize, u32),
}

impl Bins {
    /// For `count` updates in chunks of at least `least`, if there are few enough places.
    pub fn new(fold: Fold, places: usize, count: usize, least: usize) -> Option<Bins> {
        // Places with no update get the identity, which these would not leave as they are.
        if matches!(fold.func(), Func::Gcd | Func::Hypot) || (fold.func() == Func::Multiply && fold.dtype.is_complex())
        {
            return None;
        }
        let size = SIZES.into_iter().find(|size| (1..=size.0).contains(&(places * fold.dtype.size())))?;
        let chunk = count
            .div_ceil(MOST_BLOCKS)
            .max(places * UPDATES_PER_BIN)
            .clamp(least, LONGEST_CHUNK)
            .next_multiple_of(CHUNK_UNIT);
        Some(Bins { fold, places, chunk, size })
    }

    pub fn blocks(&self, count: usize) -> usize {
        count.div_ceil(self.chunk)
    }
}

impl Routine for Bins {
    fn name(&self) -> &'static str {
        "bins"
    }

    fn fused_inputs(&self) -> usize {
        2
    }

    fn run(&self, call: &Invocation<'_>) -> Result<()> {
        let (Bins { fold, places, chunk, size: (bytes, warps) }, pass) = (*self, Pass::new(call));
        let slots = bytes / fold.dtype.size();
        // With room for several copies of each bin, fewer threads meet in one.
        let copies = (1 << (slots / places).ilog2()).min(if pass.has_warps() { WARP } else { 1 });
        let pass = Pass { chunk, threads: if pass.has_warps() { warps * WARP } else { 1 }, ..pass };
        let args = [call.output.address(), places as u64, copies.into()];
        pass.launch("scatter_bins", (fold, slots), &args, |feed| build(feed, fold, slots as u32))
    }
}

fn build<'b>(feed: &Feed<'b>, fold: Fold, slots: u32) {
    let (block, b) = (feed.block, feed.block.b);
    let output = Elements::param(b, fold.dtype, Sharing::Plain);
    let (places, copies, sets) = (b.param(Ty::U32), b.param(Ty::U32), block.warps().max(1));
    let (all, identity) = (block.shared(fold.dtype, sets * slots), fold.start(b));
    block.spread(places.lit(sets * slots), |slot| all.store(slot, identity));
    b.barrier();

    let own = all.offset(block.warp * slots);
    let update = |slot: Val<'b>, value: Num<'b>| own.store(slot, fold.merge(own.load(slot), value.cast(fold.dtype)));
    let is_within = |position: Num<'b>| position.cast(DType::UInt64).re.lt(places.to(Ty::U64));
    if block.threads == 1 {
        feed.each(|_, inputs| b.when(is_within(inputs[0]), || update(inputs[0].re.to(Ty::U32), inputs[1])));
    } else {
        b.range(feed.start, feed.end, block.threads * u32::from(ITEMS), |tile| {
            let first = tile + block.thread.to(tile.ty()) * ITEMS;
            for (item, inputs) in feed.run(first, ITEMS).iter().enumerate() {
                let counts = is_within(inputs[0]) & (first + item).lt(feed.size);
                let slot = inputs[0].re.to(Ty::U32) * copies + (block.lane & (copies - 1));
                let rivals = block.alike(slot, slots.next_power_of_two().ilog2()) & counts.ballot();
                let turn =
                    b.variable(counts.select((rivals & block.lanes_below()).unary(Unary::CountOnes).to(Ty::I32), -1));
                b.repeat(|done| {
                    b.when(turn.get().eq(0), || update(slot, inputs[1]));
                    b.warp_barrier();
                    b.leave_if(turn.get().gt(0).ballot().eq(0), done);
                    turn.set(turn.get() - 1);
                });
            }
        });
    }
    b.barrier();

    let output = output.offset(block.number * places);
    block.spread(places, |place| {
        let total = Slot::new(identity);
        b.range(place * copies, sets * slots, slots, |first| {
            b.range(first, first + copies, 1, |slot| total.set(fold.merge(total.get(), all.load(slot))));
        });
        output.store(place, total.get());
    });
}
