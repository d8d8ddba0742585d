//! Finds the elements of a few ranks in each line without sorting it, as a median does.
//!
//! A GPU settles each of those elements a byte at a time, from the highest. Each pass counts the next byte's values among
//! the keys that match so far, and takes the value in which the rank falls. A block that has a whole line makes all the
//! passes. Where blocks share one, a launch makes one pass and adds to counts in memory, which later launches read.

use super::key::Key;
use super::{PartialSort, ranks};
use crate::array::{Array, DType};
use crate::element::Func;
use crate::error::Result;
use crate::graph::{Invocation, Routine};
use crate::kernel::{Atomic, Builder, Format, Pointer, Sharing, Ty, Val};
use crate::routines::block::Block;
use crate::routines::compose::whole;
use crate::runtime::Runtime;

const DIGITS: u32 = 256;

/// With more ranks than this, or shorter lines, a sort is as quick.
const MOST_RANKS: usize = 8;
const SHORTEST_LINE: usize = 128;

/// Keys that a thread has in flight.
const LOADED_AT_ONCE: u32 = 8;

/// A line is shared only if there are too few to give each multiprocessor this many blocks, each of at least so many keys.
const BLOCKS_PER_PROCESSOR: usize = 12;
const SHORTEST_CHUNK: usize = 1 << 12;

impl Runtime {
    /// What would be at these `ranks` if each line along the last axis were sorted, or nothing if a sort is the better
    /// way. The ranks' other axes broadcast against those of `lines`, and a rank outside a line stands for its last.
    pub fn elements_of_ranks(&self, lines: &Array, ranks: &Array) -> Result<Option<Array>> {
        let (Some((&length, outer)), Some(&wanted)) = (lines.shape().split_last(), ranks.shape().last()) else {
            return Ok(None);
        };
        let is_plain = !lines.dtype().is_complex() && !self.is_traced(lines) && lines.size() > 0;
        if !is_plain || !(1..=MOST_RANKS).contains(&wanted) || length > i32::MAX as usize {
            return Ok(None);
        }
        let (count, shape) = (lines.size() / length, [outer, &[wanted]].concat());
        let is_shared = ranks.size() == wanted;
        let ranks = if is_shared { ranks.clone() } else { ranks.broadcast_to(&shape)? };
        let ranks = self.binary(Func::Minimum, &self.cast(&ranks, DType::UInt64)?, length as i64 - 1)?;
        let ranks = self.contiguous(&self.cast(&ranks, DType::Int64)?)?;
        let target = self.device_for([lines])?.target();
        let found = if ranks::suits_any_rank(target, count, length) {
            self.routine(ranks::Rank::given(wanted, outer.len()), &[lines, &ranks], &shape, lines.dtype())?
        } else if length < SHORTEST_LINE || count > i32::MAX as usize {
            return Ok(None);
        } else if target.has_warps() {
            self.routine(Select { length }, &[&self.contiguous(lines)?, &ranks], &shape, lines.dtype())?
        } else if let Some(places) = self.peek(&ranks).filter(|_| is_shared) {
            let places = places.into_iter().map(|place| whole(place) as usize).collect();
            let sort = PartialSort::new(lines, places, false);
            let partly = self.routine(sort, &[&self.contiguous(lines)?], lines.shape(), lines.dtype())?;
            self.take(&partly, &self.reshape(&ranks, &[wanted])?)?
        } else {
            return Ok(None);
        };
        Ok(Some(found))
    }
}

/// Takes contiguous lines, and contiguous `int64` ranks within them: one list for all, or one for each.
struct Select {
    length: usize,
}

#[derive(Clone, Copy, Hash)]
struct Variant {
    key: Key,
    wanted: u32,
    threads: u32,
}

impl Routine for Select {
    fn name(&self) -> &'static str {
        "select"
    }

    fn run(&self, call: &Invocation<'_>) -> Result<()> {
        let (device, length, [lines, ranks]) = (call.device, self.length, [0, 1].map(|input| &call.inputs[input]));
        let (key, count) = (Key(lines.dtype), lines.layout.size() / length);
        let wanted = call.output.layout.size() / count;
        // The quickest of those tried on an H100.
        let threads = device.target().block_threads(match length {
            ..2048 => 32,
            2048..16384 => 256,
            _ => 512,
        });
        let variant = Variant { key, wanted: wanted as u32, threads };
        let kernel = device.kernel(&variant, |b| {
            variant.build(&b);
            b.finish(self.name(), threads)
        })?;
        let shares = (BLOCKS_PER_PROCESSOR * device.target().processors as usize / count).min(length / SHORTEST_CHUNK);
        let chunk = length.div_ceil(shares.max(1)).next_multiple_of((threads * LOADED_AT_ONCE) as usize);
        let chunks = length.div_ceil(chunk);
        let shared_passes = if chunks > 1 { key.0.size() } else { 0 };
        let counts = match count * shared_passes * wanted * DIGITS as usize {
            0 => device.allocate(0)?,
            words => device.allocate_zeroed(4 * words)?,
        };
        let addresses = [lines.address(), ranks.address(), counts.address(), call.output.address()];
        let rank_step = if ranks.layout.size() == wanted { 0 } else { wanted };
        (0..=shared_passes).try_for_each(|counted| {
            let chunks = if counted < shared_passes { chunks } else { 1 };
            let sizes = [rank_step, length, chunk, chunks, counted].map(|size| size as u64);
            device.launch(&kernel, count * chunks, &[&addresses[..], &sizes].concat())
        })
    }
}

/// A block's search for the elements, in shared memory.
struct Search<'b> {
    variant: Variant,
    block: Block<'b>,
    /// For each element: the digits so far, its rank among the keys that have those, and a count of each next digit.
    prefixes: Pointer<'b>,
    ranks: Pointer<'b>,
    bins: Pointer<'b>,
}

impl Variant {
    fn build(self, b: &Builder) {
        let (Variant { key, wanted, threads }, word) = (self, Format::Full(Ty::U32));
        // Told that the keys are read-only, the compiler would put off each load until its use.
        let [keys, ranks, counts, output] = [key.format(), Format::Full(Ty::I64), word, key.format()]
            .map(|format| b.pointer_param(format, Sharing::Plain));
        let rank_step = b.param(Ty::U64);
        let [length, chunk, chunks, counted] = [(); 4].map(|()| b.param(Ty::U32));
        let (block, passes) = (Block::new(b, threads), key.bits() / 8);
        let (line, start) = ((block.number / chunks).to(Ty::U64), block.number % chunks * chunk);
        let keys = keys.offset(line * length.to(Ty::U64)).offset(start);
        let search = Search {
            variant: self,
            block,
            prefixes: b.shared(Format::Full(key.format().ty()), wanted),
            ranks: b.shared(word, wanted),
            bins: b.shared(word, wanted * DIGITS),
        };
        block.spread(length.lit(wanted), |which| {
            search.prefixes.store(which, 0);
            search.ranks.store(which, ranks.offset(line * rank_step).load(which).to(Ty::U32));
        });
        let (bins, all_bins) = (search.bins, length.lit(wanted * DIGITS));
        b.block(|done| {
            b.range(length.lit(0), passes, 1, |pass| {
                let counts = counts.offset((line * passes + pass.to(Ty::U64)) * (wanted * DIGITS));
                let recall = || block.spread(all_bins, |bin| bins.store(bin, counts.load(bin)));
                b.if_else(pass.lt(counted), recall, || {
                    block.spread(all_bins, |bin| bins.store(bin, 0));
                    b.barrier();
                    search.count(keys, chunk.min(length - start), (pass.lit(passes - 1) - pass) * 8);
                });
                b.barrier();
                b.when(pass.ge(counted) & chunks.gt(1), || {
                    block.spread(all_bins, |bin| {
                        let found = bins.load(bin);
                        b.when(found.ne(0), || _ = counts.atomic(Atomic::Add, bin, found));
                    });
                    b.leave(done);
                });
                b.range(block.warp, wanted, block.warps().max(1), |which| search.narrow(which));
                b.barrier();
            });
            let output = output.offset(line * wanted);
            block.spread(length.lit(wanted), |which| output.store(which, key.of_rank(search.prefixes.load(which))));
        });
    }
}

impl<'b> Search<'b> {
    /// Counts the digits at `shift` in the keys that match each element so far.
    fn count(&self, keys: Pointer<'b>, size: Val<'b>, shift: Val<'b>) {
        let (Variant { key, wanted, threads }, b) = (self.variant, self.block.b);
        let prefixes: Vec<_> = (0..wanted).map(|which| self.prefixes.load(which) * DIGITS).collect();
        b.range(self.block.thread, size, threads * LOADED_AT_ONCE, |index| {
            let indices = (0..LOADED_AT_ONCE).map(|item| index + item * threads);
            let loaded: Vec<_> = indices.map(|index| (index.lt(size), keys.load(index.min(size - 1)))).collect();
            for (exists, bits) in loaded {
                let leading = key.rank(bits) >> shift;
                let bins = self.bins.offset(leading.to(Ty::U32) % DIGITS);
                for (which, &prefix) in (0_u32..).zip(&prefixes) {
                    b.when(exists & (leading ^ prefix).lt(DIGITS), || _ = bins.atomic(Atomic::Add, which * DIGITS, 1));
                }
            }
        });
    }

    /// A warp finds the digit in which an element's rank falls.
    fn narrow(&self, which: Val<'b>) {
        let (block, b) = (self.block, self.block.b);
        let each = DIGITS / block.warp_width();
        let (first, rank) = (block.lane * each, self.ranks.load(which));
        let (bins, own) = (self.bins.offset(which * DIGITS + first), b.variable(rank.lit(0)));
        b.range(rank.lit(0), each, 4, |digit| {
            let run = bins.load_run(digit, 4);
            own.set((0..4).fold(own.get(), |sum, lane| sum + run.lane(lane)));
        });
        let left = b.variable(rank - (block.sum_in_warp(own.get()) - own.get()));
        block.meet_in_warp();
        // Where the rank falls earlier, the difference has wrapped round.
        b.when(left.get().lt(own.get()), || {
            let digit = b.variable(rank.lit(0));
            b.repeat(|found| {
                let count = bins.load(digit.get());
                b.leave_if(left.get().lt(count), found);
                left.set(left.get() - count);
                digit.set(digit.get() + 1);
            });
            let prefix = self.prefixes.load(which);
            self.prefixes.store(which, prefix * DIGITS + (first + digit.get()).to(prefix.ty()));
            self.ranks.store(which, left.get());
        });
    }
}
