//! Kernels that pass over a routine's fused inputs, a chunk of consecutive elements to each block.
//!
//! Invariant: indices are unsigned and as wide as the producer's, so that a step past the end cannot overflow.

use std::hash::Hash;

use super::block::{Block, WARP};
use crate::array::DType;
use crate::device::{Device, Effort};
use crate::element::{Num, Slot};
use crate::error::Result;
use crate::graph::Invocation;
use crate::kernel::{Format, Like, Pointer, Sharing, Special, Ty, Val};
use crate::schedule::{Producer, Source};

/// Chunks are multiples of this, which every tile and every run of lanes divides.
pub const CHUNK_UNIT: usize = 2048;

/// A CPU thread is not worth waking for fewer elements than this.
pub const CPU_CHUNK: usize = 1 << 16;

/// So that a chunk's count fits 32 bits, and Ctrl-C is heard within about a second.
pub const LONGEST_CHUNK: usize = 1 << 30;

/// A generous figure for what a routine itself spends on an element, as a search or a random draw does.
const ROUTINE_COST: u64 = 256;

/// A thread that polls for an interrupt does so once in this many steps. It is a power of two.
const STEPS_PER_POLL: u32 = 1024;

/// That figure is so generous that a pass of this many slices is still over in about a second.
const LONG_PASS_SLICES: u64 = 8;

/// One way to share the elements among blocks.
#[derive(Clone, Copy)]
pub struct Pass<'a> {
    pub device: &'a Device,
    pub producer: &'a Producer<'a>,
    pub threads: u32,
    pub chunk: usize,
    /// Whether an interrupt may leave the work half done.
    pub may_stop: bool,
    /// Whether a thread may work for so long that [`Feed::range`] must look for an interrupt.
    pub polls: bool,
    /// For blocks that wait for earlier ones: the counter of [`Block::take_ticket`].
    pub tickets: Option<u64>,
}

impl<'a> Pass<'a> {
    /// Enough chunks that no processor idles for long at the end. On the CPU they do not depend on the number of
    /// threads, so neither do the results.
    pub fn new(call: &'a Invocation<'a>) -> Pass<'a> {
        let producer = call.producer.as_ref().expect("the routine has fused inputs");
        let target = call.device.target();
        let (threads, chunks, least) =
            if target.has_warps() { (256, 32 * target.processors, CHUNK_UNIT) } else { (1, 256, CPU_CHUNK) };
        let within_limit = |limit: u64| ((limit / element_work(producer)) as usize).clamp(least, LONGEST_CHUNK);
        let longest = target.block_limit().map_or(LONGEST_CHUNK, within_limit);
        let chunk = producer.size().div_ceil(chunks as usize).clamp(least, longest).next_multiple_of(CHUNK_UNIT);
        Pass { device: call.device, producer, threads, chunk, may_stop: true, polls: false, tickets: None }
    }

    /// One thread takes every element, in order.
    pub fn alone(self) -> Pass<'a> {
        Pass { threads: 1, chunk: self.producer.size(), ..self }.with_runs_of(self.producer.size())
    }

    /// For a kernel in which one thread may take this many elements.
    pub fn with_runs_of(self, elements: usize) -> Pass<'a> {
        Pass { polls: self.may_stop && self.is_long_run(elements), ..self }
    }

    /// Whether one thread would take long over this many elements.
    pub fn is_long_run(&self, elements: usize) -> bool {
        element_work(self.producer).saturating_mul(elements as u64) > self.device.target().serial_limit()
    }

    /// Whether the whole device would take long over all of the elements.
    pub fn is_long(&self) -> bool {
        element_work(self.producer).saturating_mul(self.producer.size() as u64) / LONG_PASS_SLICES
            > self.device.target().slice_limit()
    }

    pub fn has_warps(&self) -> bool {
        self.device.target().has_warps()
    }

    pub fn blocks(&self) -> usize {
        self.producer.size().div_ceil(self.chunk)
    }

    /// Runs a kernel whose own parameters, which `build` declares, take `args`. `key` holds what `build` depends on.
    pub fn launch(&self, name: &str, key: impl Hash, args: &[u64], build: impl FnOnce(&Feed<'_>)) -> Result<()> {
        self.launch_blocks(self.blocks(), name, key, args, build)
    }

    /// The same for a kernel that shares out the work in its own way.
    pub fn launch_blocks(
        &self,
        blocks: usize,
        name: &str,
        key: impl Hash,
        args: &[u64],
        build: impl FnOnce(&Feed<'_>),
    ) -> Result<()> {
        let Pass { device, producer, threads, chunk, may_stop, polls, tickets } = *self;
        let kernel = device.kernel(&(name, key, producer, threads, polls, tickets.is_some()), |b| {
            let (block, index) = (Block::new(&b, threads), producer.index_type().unsigned());
            let block = match tickets {
                Some(_) => block.take_ticket(b.param(Ty::U64), || ()),
                None => Block { number: block.number + b.param(Ty::U32), ..block },
            };
            let (size, chunk) = (b.param(index), b.param(index));
            let cancel_flag = Some(b.pointer_param(Format::U8, Sharing::Volatile)).filter(|_| polls);
            let start = block.number.to(index) * chunk;
            // 16 bytes of float32 on the GPU; on the CPU, two vectors of them.
            let lanes = producer.run_lanes().min(if self.has_warps() { 4 } else { 8 });
            let (source, dtypes) = (producer.declare(&b), producer.dtypes());
            // A GPU's block is at least a warp, of which a pass for one thread uses the first.
            let is_padded = self.has_warps() && threads == 1;
            let takes_part = if is_padded { b.special(Special::Thread).eq(0) } else { b.bool(true) };
            let end = (start + chunk).min(size);
            b.when(takes_part, || build(&Feed { block, size, start, end, lanes, dtypes, source, cancel_flag }));
            b.finish(name, if is_padded { WARP } else { threads })
        })?;
        // An expression may have far more elements than memory holds, so its blocks go in waves.
        let resident = device.target().processors as usize * if self.has_warps() { 8 } else { 1 };
        let block_work = element_work(producer).saturating_mul(producer.size().div_ceil(blocks.max(1)) as u64);
        let rounds = (device.target().slice_limit() / block_work.max(1)) as usize / resident;
        let wave = if may_stop { resident * rounds.max(1) } else { blocks };
        let cancel_flag = if polls { device.backend().cancel_flag()? } else { 0 };
        for first in (0..blocks).step_by(wave.max(1)) {
            if first > 0 {
                device.wait_cancellable()?;
            }
            let sizes = [tickets.unwrap_or(first as u64), producer.size() as u64, chunk.min(producer.size()) as u64];
            let count = wave.min(blocks - first);
            let effort = Effort { work: block_work.saturating_mul(count as u64), may_stop };
            device.launch_long(
                &kernel,
                count,
                &[&sizes[..], &[cancel_flag], producer.args(), args].concat(),
                effort,
            )?;
        }
        if polls { device.wait_cancellable() } else { Ok(()) }
    }
}

/// About how many instructions a pass spends on an element.
fn element_work(producer: &Producer<'_>) -> u64 {
    producer.work() / producer.size().max(1) as u64 + ROUTINE_COST
}

/// The fused inputs, inside a kernel. Each method gives one [`Num`] for each input.
pub struct Feed<'b> {
    pub block: Block<'b>,
    pub size: Val<'b>,
    /// This block's chunk, which is never empty.
    pub start: Val<'b>,
    pub end: Val<'b>,
    /// How many elements are computed at once, where they can be.
    pub lanes: u8,
    pub dtypes: Vec<DType>,
    source: Source<'b>,
    cancel_flag: Option<Pointer<'b>>,
}

impl<'b> Feed<'b> {
    /// Declares the next launch argument, as an index.
    pub fn index_param(&self) -> Val<'b> {
        self.block.b.param(self.size.ty())
    }

    pub fn at(&self, index: Val<'b>, lanes: u8) -> Vec<Num<'b>> {
        let values = self.source.at(index.to(index.ty().signed()), lanes);
        values.into_iter().map(|value| value.map(|part| part.widen(lanes))).collect()
    }

    /// A counted loop with no barrier in it, which an interrupt ends early if the pass polls.
    pub fn range(&self, start: Val<'b>, end: Val<'b>, step: impl Like<'b>, body: impl FnOnce(Val<'b>)) {
        let b = self.block.b;
        let Some(flag) = self.cancel_flag else { return b.range(start, end, step, body) };
        let steps = b.variable(b.int(Ty::U32, 0));
        b.block(|cancelled| {
            b.range(start, end, step, |index| {
                steps.set(steps.get() + 1);
                b.when((steps.get() & (STEPS_PER_POLL - 1)).eq(0), || b.leave_if(flag.load(0).ne(0), cancelled));
                body(index);
            });
        });
    }

    /// Visits the chunk from `from`, a multiple of the lanes, with values of that many lanes or of one.
    /// A block of one thread visits in order.
    pub fn sweep(&self, from: Val<'b>, visit: impl Fn(Val<'b>, &[Num<'b>])) {
        let Block { b, threads, thread, .. } = self.block;
        let (thread, stride) = (thread.to(from.ty()), threads * u32::from(self.lanes));
        // Two loads in flight for each thread are what it takes to keep a GPU's memory busy.
        let runs = if threads > 1 { 2 } else { 1 };
        let rest = self.end - (self.end - from) % (runs * stride);
        self.range(from + thread * self.lanes, rest, runs * stride, |index| {
            let indices = (0..runs).map(|run| index + run * stride);
            let values: Vec<_> = indices.map(|index| (index, self.at(index, self.lanes))).collect();
            values.iter().for_each(|(index, values)| visit(*index, values));
        });
        if runs * stride > 1 {
            b.range(rest + thread, self.end, threads, |index| visit(index, &self.at(index, 1)));
        }
    }

    /// Sweeps the chunk, and visits its elements one by one.
    pub fn each(&self, visit: impl Fn(Val<'b>, &[Num<'b>])) {
        self.sweep(self.start, |index, values| {
            for lane in 0..values[0].re.lanes() {
                visit(index + lane, &values.iter().map(|&value| value.lane(lane)).collect::<Vec<_>>());
            }
        });
    }

    /// `count` elements from `first`, a multiple of that power of two. Past the end, the last element repeats.
    pub fn run(&self, first: Val<'b>, count: u8) -> Vec<Vec<Num<'b>>> {
        let (b, lanes) = (self.block.b, self.lanes.min(count));
        let slots: Vec<Vec<Slot<'b>>> =
            (0..count).map(|_| self.dtypes.iter().map(|&dtype| Slot::zero(b, dtype)).collect()).collect();
        let get = |slots: &Vec<Slot<'b>>| slots.iter().map(Slot::get).collect::<Vec<_>>();
        let set = |item: u8, values: &[Num<'b>], lane| {
            slots[usize::from(item)].iter().zip(values).for_each(|(slot, &value)| slot.set(value.lane(lane)));
        };
        let whole = || {
            for item in (0..count).step_by(lanes.into()) {
                let values = self.at(first + item, lanes);
                (0..lanes).for_each(|lane| set(item + lane, &values, lane));
            }
        };
        // Shifting each element in keeps this rare path to one copy of the producer.
        let ragged = || {
            b.range(first, first + count, 1, |index| {
                (1..count).for_each(|item| set(item - 1, &get(&slots[usize::from(item)]), 0));
                set(count - 1, &self.at(index.min(self.size - 1), 1), 0);
            });
        };
        b.if_else((first + count).le(self.size), whole, ragged);
        slots.iter().map(get).collect()
    }
}
