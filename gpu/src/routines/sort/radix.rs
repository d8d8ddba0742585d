//! Sorts long rows on a GPU, a byte of the rank at a time, reading and writing the keys once for each byte.
//!
//! One kernel counts every byte's digits. Then in each sweep a block ranks a tile of keys, learns from the tiles before
//! it where its share of each digit goes, and writes the shares out whole. A byte that all keys share is skipped.
//! Blocks take tiles by ticket, so the earlier ones have always started.

use std::ops::Range;
use std::rc::Rc;

use super::Sort;
use super::key::Key;
use crate::array::DType;
use crate::device::{Device, Memory};
use crate::error::Result;
use crate::graph::Invocation;
use crate::kernel::{Atomic, Builder, Format, Pointer, Sharing, Shuffle, Ty, Unary, Val};
use crate::routines::block::{Block, WARP};

/// Also the threads of a block, so that each has a digit to look after.
const DIGITS: u32 = 256;

/// Keys that a thread has in flight while it counts.
const COUNTED_AT_ONCE: u32 = 8;

/// With fewer keys than this, small tiles fill the card better, and their kernel compiles sooner.
const LARGE: usize = 1 << 21;

/// What a GPU brings into its cache at a time.
const SECTOR_BYTES: u32 = 32;

/// Earlier tiles whose status a thread reads at once: one at a time, it would wait for each in turn.
const LOOK_BACK: u32 = 4;

/// The two low bits of a status word, which is zero until it is first written. The count is above them.
const OWN_COUNT: u32 = 1;
const COUNT_SO_FAR: u32 = 2;

/// What moves along with each key.
#[derive(Clone, Copy, PartialEq, Hash)]
enum Carried {
    Nothing,
    /// Where it was at first. The last sweep writes these as `int64`, and no keys.
    Indices,
    Values(Format),
}

#[derive(Clone, Copy, Hash)]
struct Sweep {
    key: Key,
    carried: Carried,
    /// The unsigned type of counts and indices within a row.
    count: Ty,
    /// Keys for each thread; a multiple of 4.
    items: u32,
}

/// The launches for one array. A key's *digits* are its rank's bytes, from the bit `lowest` up.
struct Sorter<'a> {
    device: &'a Rc<Device>,
    sweep: Sweep,
    rows: usize,
    length: usize,
    lowest: u32,
}

pub fn sort(sort: Sort, call: &Invocation<'_>) -> Result<()> {
    let (Sort { key, length, gives_indices }, device) = (sort, call.device);
    let (size, input, output) = (call.output.layout.size(), call.inputs[0].address(), call.output.address());
    let carried = if gives_indices { Carried::Indices } else { Carried::Nothing };
    let sorter = Sorter::new(device, key, carried, [size / length, length], 0);
    let (key_bytes, mut differing) = (key.0.size(), [0; 8]);
    let counts = sorter.count_digits(input, key_bytes as u32)?;
    counts.read(0, &mut differing)?;
    let mut bytes: Vec<usize> = (0..key_bytes).filter(|&byte| differing[byte] != 0 || device.is_recording()).collect();
    bytes.resize(bytes.len().max(1), 0);

    // Sweeps alternate between two buffers. The last one writes the output, which until then serves as one of the two.
    let spare = |needed: bool, bytes| device.allocate(if needed { size * bytes } else { 0 });
    let spare_keys = [spare(bytes.len() > 1, key_bytes)?, spare(gives_indices && bytes.len() > 2, key_bytes)?];
    let spare_indices = spare(gives_indices && bytes.len() > 1, sorter.sweep.count.bits() as usize / 8)?;
    let mut from = [input, 0];
    for (&byte, left) in bytes.iter().zip((0..bytes.len()).rev()) {
        let to = match (left % 2, gives_indices) {
            (1, _) => [spare_keys[0].address(), spare_indices.address()],
            (_, true) => [spare_keys[1].address(), output],
            (_, false) => [output, 0],
        };
        sorter.sweep(&counts, byte, std::mem::replace(&mut from, to), to, left == 0)?;
    }
    Ok(())
}

/// Copies of `uint32` keys and of values of up to 8 bytes, stably sorted by these bits of the keys, which have none
/// higher. It does not wait for the device.
pub fn sort_pairs(
    device: &Rc<Device>,
    pairs: [u64; 2],
    dtype: DType,
    length: usize,
    bits: Range<u32>,
) -> Result<[Memory; 2]> {
    let sorter = Sorter::new(device, Key(DType::UInt32), Carried::Values(Key(dtype).format()), [1, length], bits.start);
    let digits = bits.len().div_ceil(8).max(1);
    let counts = sorter.count_digits(pairs[0], digits as u32)?;
    let sweep = |digit: usize, from: [u64; 2]| -> Result<[Memory; 2]> {
        let to = [device.allocate(4 * length)?, device.allocate(dtype.size() * length)?];
        sorter.sweep(&counts, digit, from, to.each_ref().map(Memory::address), false).map(|()| to)
    };
    (1..digits).try_fold(sweep(0, pairs)?, |sorted, digit| sweep(digit, sorted.each_ref().map(Memory::address)))
}

impl<'a> Sorter<'a> {
    fn new(device: &'a Rc<Device>, key: Key, carried: Carried, [rows, length]: [usize; 2], lowest: u32) -> Sorter<'a> {
        let count = if length < 1 << 30 { Ty::U32 } else { Ty::U64 };
        // As many as leave a thread within 64 registers or so, and a tile within shared memory.
        let items = match carried {
            _ if rows * length < LARGE => 4,
            Carried::Nothing if key.bits() <= 32 => 20,
            Carried::Indices if count == Ty::U64 => 8,
            _ => 12,
        };
        Sorter { device, sweep: Sweep { key, carried, count, items }, rows, length, lowest }
    }

    /// How many bytes a count of each value of a digit takes.
    fn digit_bytes(&self) -> usize {
        (DIGITS * self.sweep.count.bits() / 8) as usize
    }

    /// A word of the bits in which ranks differ, then each row's count of each value of its first `digits`.
    fn count_digits(&self, keys: u64, digits: u32) -> Result<Memory> {
        let Sorter { device, sweep: Sweep { key, count, .. }, rows, length, lowest } = *self;
        let kernel = device.kernel(&("sort_count", key, count, lowest, digits), |b| {
            build_count(&b, key, count, lowest, digits);
            b.finish("sort_count", DIGITS)
        })?;
        let counts = device.allocate_zeroed(8 + rows * key.0.size() * self.digit_bytes())?;
        let (blocks, step) = (16 * device.target().processors as usize, (DIGITS * COUNTED_AT_ONCE) as usize);
        let chunk = (rows * length).div_ceil(blocks).next_multiple_of(step).min(1 << 30);
        let chunks = length.div_ceil(chunk);
        let args = [keys, counts.address(), length as u64, chunk as u64, chunks as u64];
        device.launch(&kernel, rows * chunks, &args).map(|()| counts)
    }

    /// Orders the keys, and what they carry, by one digit.
    fn sweep(&self, counts: &Memory, digit: usize, from: [u64; 2], to: [u64; 2], is_last: bool) -> Result<()> {
        let Sorter { device, sweep, rows, length, lowest } = *self;
        let kernel = device.kernel(&sweep, |b| {
            sweep.build(&b);
            b.finish("sort_sweep", DIGITS)
        })?;
        let tiles = length.div_ceil((DIGITS * sweep.items) as usize);
        // The counter of tickets follows the status words.
        let status_bytes = rows * tiles * self.digit_bytes();
        let status = device.allocate_zeroed(status_bytes + 4)?;
        let digit_counts = counts.address() + (8 + digit * self.digit_bytes()) as u64;
        let tickets = status.address() + status_bytes as u64;
        let places = [from[0], to[0], from[1], to[1], digit_counts, status.address(), tickets];
        let (ahead, shift) = (device.target().processors as usize, lowest as usize + 8 * digit);
        let sizes = [ahead, rows * length, length, tiles, shift, is_last.into()].map(|size| size as u64);
        device.launch(&kernel, rows * tiles, &[&places[..], &sizes].concat())
    }
}

fn build_count(b: &Builder, key: Key, count: Ty, lowest: u32, digits: u32) {
    let (block, bytes) = (Block::new(b, DIGITS), key.bits() / 8);
    let keys = b.pointer_param(key.format(), Sharing::ReadOnly);
    let differing = b.pointer_param(Format::Full(Ty::U64), Sharing::Plain);
    let counts = Pointer::global(differing.base + 8, Format::Full(count), Sharing::Plain);
    let (length, chunk, chunks) = (b.param(Ty::U64), b.param(Ty::U64), b.param(Ty::U32));
    let (row, start) = ((block.number / chunks).to(Ty::U64), (block.number % chunks).to(Ty::U64) * chunk);
    let (keys, counts) = (keys.offset(row * length), counts.offset(row * (bytes * DIGITS)));
    let size = chunk.min(length - start).to(Ty::U32);

    let (bins, all_bins) = (b.shared(Format::Full(Ty::U32), digits * DIGITS), size.lit(digits * DIGITS));
    block.spread(all_bins, |bin| bins.store(bin, 0));
    b.barrier();
    let (first, keys) = (key.rank(keys.load(0)), keys.offset(start));
    let differences = b.variable(first.lit(0));
    b.range(block.thread, size, DIGITS * COUNTED_AT_ONCE, |index| {
        let indices = (0..COUNTED_AT_ONCE).map(|item| index + item * DIGITS);
        let loaded: Vec<_> = indices.map(|index| (index.lt(size), keys.load(index.min(size - 1)))).collect();
        for (exists, bits) in loaded {
            let rank = key.rank(bits);
            differences.set(differences.get() | (rank ^ first));
            b.when(exists, || {
                for which in 0..digits {
                    bins.atomic(Atomic::Add, digit(rank, size.lit(lowest + 8 * which)) + which * DIGITS, 1);
                }
            });
        }
    });
    b.barrier();
    block.spread(all_bins, |bin| {
        let found = bins.load(bin);
        b.when(found.ne(0), || _ = counts.atomic(Atomic::Add, bin, found.to(count)));
    });
    let in_warp = (0..WARP.ilog2()).fold(differences.get(), |bits, step| bits | bits.shuffle(Shuffle::Xor, 1 << step));
    b.when(block.lane.eq(0), || _ = differing.atomic(Atomic::Or, 0, in_warp.to(Ty::U64)));
}

fn digit<'b>(rank: Val<'b>, shift: Val<'b>) -> Val<'b> {
    (rank >> shift).to(Ty::U32) % DIGITS
}

/// What the phases of a sweep share.
struct Tile<'b> {
    sweep: Sweep,
    block: Block<'b>,
    /// Which tile of its row this is.
    number: Val<'b>,
    /// How many keys it has. A row's last tile is padded with keys that go last.
    size: Val<'b>,
    /// Where this thread's first key is in the tile. A warp has consecutive keys, and takes them a round at a time.
    first: Val<'b>,
}

impl Sweep {
    fn build<'b>(self, b: &'b Builder) {
        let Sweep { key, carried, count, items } = self;
        let (block, capacity, counted) = (Block::new(b, DIGITS), DIGITS * items, Format::Full(count));
        // Told that the keys are read-only, the compiler would put off each load until its use, and wait for it there.
        let [keys, to_keys] = [(); 2].map(|()| b.pointer_param(key.format(), Sharing::Plain));
        let format = if let Carried::Values(format) = carried { format } else { counted };
        let [values, to_values, digit_counts] =
            [format, format, counted].map(|format| b.pointer_param(format, Sharing::Plain));
        let status = b.pointer_param(counted, Sharing::Volatile);
        let counters = b.shared(Format::Full(Ty::U32), block.warps() * DIGITS);
        let clear = || (0..block.warps()).for_each(|warp| counters.store(block.thread + warp * DIGITS, 0));
        let (tickets, ahead, all_keys) = (b.param(Ty::U64), b.param(Ty::U64), b.param(Ty::U64));
        // A block cannot load its keys before it has its ticket, so an earlier one has brought them into the cache.
        let prefetch = || {
            let (first, sector) = ((block.number.to(Ty::U64) + ahead) * capacity, SECTOR_BYTES / key.format().bytes());
            for round in 0..items.div_ceil(sector) {
                let within = (block.thread + round * DIGITS) * sector;
                let at = first + within.to(Ty::U64);
                b.when(within.lt(capacity) & at.lt(all_keys), || keys.prefetch(at));
            }
        };
        let block = block.take_ticket(tickets, || {
            prefetch();
            clear();
        });
        let (length, tiles, shift, is_last) = (b.param(count), b.param(Ty::U32), b.param(Ty::U32), b.param(Ty::Bool));
        let (row, number) = ((block.number / tiles).to(Ty::U64), block.number % tiles);
        let (row_start, start) = (row * length.to(Ty::U64), number.to(count) * capacity);
        let size = (length - start).min(capacity).to(Ty::U32);
        let tile = Tile { sweep: self, block, number, size, first: block.warp * (WARP * items) + block.lane };
        let digit_of = |bits| digit(key.rank(bits), shift);

        let bits = tile.load(keys.offset(row_start).offset(start), b.bool(true), |_| keys.base.lit(key.greatest()));
        let own_counters = counters.offset(block.warp * DIGITS);
        // One register holds both a key's digit and how many of the warp's keys with that digit come before it.
        let ranked = |&bits: &Val<'b>| tile.rank_in_warp(own_counters, digit_of(bits)) * DIGITS + digit_of(bits);
        let ranks: Vec<Val<'b>> = bits.iter().map(ranked).collect();
        b.barrier();

        let status = status.offset(block.number.to(Ty::U64) * DIGITS).offset(block.thread);
        let (found, share_start) = tile.place_shares(counters, status);
        b.barrier();
        let staged = b.shared(key.format(), capacity);
        let slots: Vec<Val<'b>> = ranks.iter().map(|&rank| own_counters.load(rank % DIGITS) + rank / DIGITS).collect();
        slots.iter().zip(bits).for_each(|(&slot, bits)| staged.store(slot, bits));
        let staged_values = (carried != Carried::Nothing).then(|| {
            // The first sweep of an argsort has no indices to read.
            let (staged, are_stored) = (b.shared(format, capacity), values.base.ne(0));
            let own = |item| start + (tile.first + item * WARP).to(count);
            let loaded = tile.load(values.offset(row_start).offset(start), are_stored, own);
            slots.iter().zip(loaded).for_each(|(&slot, value)| staged.store(slot, value));
            staged
        });

        let before = tile.look_back(status, digit_counts.offset(row * (key.bits() / 8 * DIGITS)));
        status.store(0, ((before + found) << 2) | COUNT_SO_FAR);
        let shifts = b.shared(counted, DIGITS);
        shifts.store(block.thread, before - share_start.to(count));
        b.barrier();

        let results = Pointer { format: Format::Full(Ty::U64), ..to_values }.offset(row_start);
        let (to_keys, to_values) = (to_keys.offset(row_start), to_values.offset(row_start));
        let gives_indices = is_last & (carried == Carried::Indices);
        let fetch = |slot: Val<'b>| {
            let (bits, value) = (staged.load(slot), staged_values.map(|staged| staged.load(slot)));
            (slot.lt(size), shifts.load(digit_of(bits)) + slot.to(count), bits, value)
        };
        let write = |place: Val<'b>, bits: Val<'b>, value: Option<Val<'b>>| {
            let Some(value) = value else { return to_keys.store(place, bits) };
            b.when(gives_indices, || results.store(place, value.to(Ty::U64)));
            b.when(!gives_indices, || {
                to_keys.store(place, bits);
                to_values.store(place, value);
            });
        };
        b.range(block.thread, size, 4 * DIGITS, |slot| {
            for (exists, place, bits, value) in [0, 1, 2, 3].map(|round| fetch(slot + round * DIGITS)) {
                b.when(exists, || write(place, bits, value));
            }
        });
    }
}

impl<'b> Tile<'b> {
    /// This thread's elements of a tile, if that `exists`; `otherwise` gives those that are missing.
    fn load(&self, tile: Pointer<'b>, exists: Val<'b>, otherwise: impl Fn(u32) -> Val<'b>) -> Vec<Val<'b>> {
        let (b, own) = (self.block.b, tile.offset(self.first));
        let left = exists.select(self.size, 0).to(Ty::I32) - self.first.to(Ty::I32);
        let load = |item| {
            let value = b.variable(otherwise(item).to(tile.format.ty()));
            b.when(left.gt(item * WARP), || value.set(own.load(item * WARP)));
            value.get()
        };
        (0..self.sweep.items).map(load).collect()
    }

    /// Counts a round of the warp's digits. Returns how many like this thread's came before it.
    fn rank_in_warp(&self, counters: Pointer<'b>, digit: Val<'b>) -> Val<'b> {
        let (block, b) = (self.block, self.block.b);
        let alike = block.alike(digit, DIGITS.ilog2());
        let rank = counters.load(digit) + (alike & block.lanes_below()).unary(Unary::CountOnes);
        b.warp_barrier();
        let is_last_alike = (alike & (digit.lit(u32::MAX - 1) << block.lane)).eq(0);
        b.when(is_last_alike, || counters.store(digit, rank + 1));
        b.warp_barrier();
        rank
    }

    /// Turns each warp's count of this thread's digit into where its keys start in the sorted tile.
    /// Returns how many keys have the digit, which later tiles are told at once, and where they all start.
    fn place_shares(&self, counters: Pointer<'b>, status: Pointer<'b>) -> (Val<'b>, Val<'b>) {
        let (block, counters) = (self.block, counters.offset(self.block.thread));
        let counts: Vec<Val<'b>> = (0..block.warps()).map(|warp| counters.load(warp * DIGITS)).collect();
        let total = counts[1..].iter().fold(counts[0], |total, &count| total + count);
        let found = total.to(self.sweep.count);
        block.b.when(self.number.ne(0), || status.store(0, (found << 2) | OWN_COUNT));
        let share_start = block.sum_before(total).0;
        counts.iter().zip(0_u32..).fold(share_start, |start, (&count, warp)| {
            counters.store(warp * DIGITS, start);
            start + count
        });
        (found, share_start)
    }

    /// Where in the row this tile's first key with this thread's digit goes.
    fn look_back(&self, status: Pointer<'b>, digit_counts: Pointer<'b>) -> Val<'b> {
        let (block, b) = (self.block, self.block.b);
        let before = b.variable(b.int(self.sweep.count, 0));
        let from_lesser_digits = || before.set(block.sum_before(digit_counts.load(block.thread)).0);
        let from_earlier_tiles = || {
            let (distance, furthest) = (b.variable(b.int(Ty::I32, 1)), self.number.to(Ty::I32));
            b.repeat(|done| {
                let nearest = distance.get();
                let read = |further: u32| status.load(-(nearest + further).min(furthest) * DIGITS);
                b.block(|wait| {
                    for word in (0..LOOK_BACK).map(read).collect::<Vec<_>>() {
                        b.leave_if(word.eq(0), wait);
                        before.set(before.get() + (word >> 2));
                        b.leave_if((word & COUNT_SO_FAR).ne(0), done);
                        distance.set(distance.get() + 1);
                    }
                });
            });
        };
        b.if_else(self.number.eq(0), from_lesser_digits, from_earlier_tiles);
        before.get()
    }
}
