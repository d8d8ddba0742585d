//! Runs a program: sizes its grid and its memory, gathers its arguments, launches it and fetches its status.
//!
//! Invariant: everything is allocated before the launch, so a loop with no room changes nothing.

mod arena;
mod describe;
mod memory;

use std::rc::Rc;

pub use arena::Arena;
pub use describe::ForGpu;
use frit_gpu::device::{Compiled, Device, Effort, Memory, Target};
use frit_gpu::{Array, DType, RandomStream, Runtime, exact_sum};
use frit_interp::arrays::Generator;
use frit_interp::{Interpreter, Result, Value, bail};
use memory::Shadows;

use crate::by_hand::Grid;
use crate::inputs::{Bound, Input};
use crate::map::Team;
use crate::nest::{Argument, Variable};
use crate::program::{ITERATIONS_PER_POLL, MOST_APPENDS, Needs, Parameter, Program, RECORDS_PER_BUCKET, Spread, WARP};
use crate::recipe::{Reader, Recipe};

/// The most threads that a multiprocessor holds.
const RESIDENT_THREADS: u64 = 2048;

/// With nothing to keep for each thread, blocks are small and many, so that the hardware evens out their lengths.
const MOST_GPU_BLOCKS: u64 = 1 << 17;

/// Enough to even out unequal iterations, and the same on every CPU, so that float sums are too.
const CPU_BLOCKS: u64 = 256;

/// Scratch arrays beyond this make the CPU use fewer blocks.
const CPU_ARENA_BYTES: u64 = 64 << 20;

/// A small array's exact sums are copied up to this size, so that threads seldom meet in them.
const SUMS_BYTES: usize = 1 << 20;

/// The most instructions, in all threads, of a kernel that is not waited for: a few milliseconds on a small card.
const BRIEF_INSTRUCTIONS: u64 = 1 << 33;

pub struct Launch<'a> {
    pub program: &'a Rc<Program>,
    pub inputs: &'a [Input],
    pub variables: &'a [Variable],
    pub bound: &'a Bound,
    /// The iterations along each axis of a parallel loop's grid. A hot loop has none.
    pub counts: &'a [i128],
    /// A hot loop's blocks, and how it is scheduled, in words.
    pub scheduled: Option<(u64, &'a dyn Fn() -> String)>,
    /// The threads of a kernel by hand, whose number is its one count.
    pub grid: Option<Grid>,
    pub for_gpu: Option<ForGpu>,
    /// About how many instructions it runs, where the device limits that.
    pub work: u64,
}

/// What a kernel left.
pub struct Outcome {
    pub status: Vec<u64>,
    pub prints: Option<Memory>,
    /// The records of what it appends.
    appends: Vec<u64>,
    pub arena: Arena,
    addresses: Vec<u64>,
    sums: Vec<(usize, Array)>,
    /// The arrays that were written in place of these inputs.
    fresh: Vec<(usize, Array)>,
}

impl Outcome {
    pub fn reader<'a>(&'a self, bound: &'a Bound, words: &'a [u64]) -> Reader<'a> {
        Reader { words, bound, addresses: &self.addresses, arena: &self.arena }
    }
}

impl Launch<'_> {
    pub fn run(&self, interp: &mut Interpreter, device: &Rc<Device>) -> Result<Outcome> {
        let Launch { program, bound, counts, .. } = *self;
        let (needs, reports, runtime) = (&program.needs, &program.reports, interp.runtime().clone());
        let (target, threads) = (device.target(), u64::from(program.kernel.threads));
        let Some(iterations) = counts.iter().try_fold(1_i64, |total, &count| total.checked_mul(count as i64)) else {
            bail!(OverflowError, "these nested prange loops have more than 2**63 iterations");
        };
        let (iterations, grid) = (iterations as u64, self.grid.unwrap_or_default());
        let (mut arena, blocks, shares) = match self.scheduled {
            Some((blocks, _)) => {
                let holders = |team: Team| blocks * threads / team.size(threads as u32, blocks);
                let arena = Arena::plan(needs, bound, 1, holders)?;
                if arena.is_extravagant(needs) {
                    bail!(MemoryError, "an array of this loop has no close bound on its size");
                }
                (arena, blocks, 1)
            }
            None if self.grid.is_some() => (Arena::default(), grid.block_count(), 0),
            None => {
                let arena = Arena::plan(needs, bound, target.warp_threads().into(), |_| 1)?;
                let block_bytes = arena.share_bytes.saturating_mul(threads.div_ceil(WARP));
                let blocks = blocks_for(needs, target, threads, iterations, block_bytes, self.work);
                (arena, blocks, blocks * threads.div_ceil(WARP))
            }
        };

        let sums_for = |input| {
            Ok((
                input,
                runtime.exact_sums_for(bound.array(input), SUMS_BYTES.min((iterations as usize).saturating_mul(64)))?,
            ))
        };
        let summed = needs
            .parameters
            .iter()
            .filter_map(|own| if let &Parameter::Sums(input) = own { Some(input) } else { None });
        let sums = summed.map(sums_for).collect::<Result<Vec<_>>>()?;
        let fresh = memory::fresh_arrays(&runtime, device, needs, bound, counts)?;
        let (addresses, sum_addresses) = self.locate(&runtime, device, &sums, &fresh)?;
        let allocate = |bytes: u64| (bytes > 0).then(|| device.allocate(bytes as usize)).transpose();
        let buckets = u64::from(u64::BITS - (iterations - 1).leading_zeros()) + 1;
        let record_bytes = reports.printing.map_or(0, |(_, words)| 8 * words);
        arena.allocate(device, shares)?;
        let prints = allocate(buckets * (RECORDS_PER_BUCKET * record_bytes) as u64)?;
        let appends = allocate(reports.appending.map_or(0, |(_, words)| 8 * words as u64 * self.append_room()))?;
        let shadows = Shadows::allocate(device, needs, self.inputs, bound)?;
        let status_bytes = 8 * (reports.status_words + needs.partial_words * blocks as usize);
        let status = (status_bytes > 0).then(|| device.allocate_zeroed(status_bytes)).transpose()?;
        let (status_address, cancel) = (status.as_ref().map_or(0, Memory::address), device.backend().cancel_flag()?);

        let summed =
            |input: usize| sums.iter().position(|(known, _)| *known == input).expect("the input has exact sums");
        let region = |key: u64| arena.region(key).expect("the kernel makes that array");
        let argument = |parameter: &Parameter| match *parameter {
            Parameter::Nest(Argument::Address(input)) => addresses[input],
            Parameter::Nest(Argument::Capacity(key)) => arena.region(key).map_or(u64::MAX, |region| region.elements),
            Parameter::Nest(ref number) => bound.word(number),
            Parameter::Status => status_address,
            Parameter::Cancel => cancel,
            Parameter::Iterations => iterations,
            Parameter::Chunk => iterations.div_ceil(blocks),
            Parameter::Partials => status_address + 8 * reports.status_words as u64,
            Parameter::Prints => prints.as_ref().map_or(0, Memory::address),
            Parameter::Arena => arena.address(),
            Parameter::ArenaShare => arena.share_bytes,
            Parameter::ScratchOffset(key) => region(key).offset,
            Parameter::ScratchAddress(key) => arena.address() + region(key).offset,
            Parameter::ScratchPitch(key) => region(key).pitch,
            Parameter::ScratchPlaces(key) => region(key).places,
            Parameter::Appends => appends.as_ref().map_or(0, Memory::address),
            Parameter::AppendRoom => self.append_room(),
            Parameter::Sums(input) => sum_addresses[summed(input)] + exact_sum::first_cell_offset(bound.array(input)),
            Parameter::SumCopies(input) => sums[summed(input)].1.shape()[0] as u64,
            Parameter::SumStride(input) => {
                sums[summed(input)].1.layout().strides[0] as u64 * DType::UInt64.size() as u64
            }
            Parameter::Shadow(input) => shadows.address(&self.inputs[input]),
            Parameter::ShadowStart(input) => shadows.start(&self.inputs[input], bound.array(input)),
            Parameter::RandomKey(input) => self.stream(input).key,
            Parameter::RandomBlock(input) => self.stream(input).block,
            Parameter::Blocks(axis) => grid.blocks[axis].into(),
            Parameter::BlocksFactor(axis) => grid.reciprocal(axis).0.into(),
            Parameter::BlocksShift(axis) => grid.reciprocal(axis).1.into(),
            Parameter::ThreadBits => grid.thread_bits().into(),
        };
        let arguments: Vec<u64> = needs.parameters.iter().map(argument).collect();

        if let Some((_, schedule)) = self.scheduled {
            let step = || describe::hot_step(self, schedule(), runtime.origin());
            device.begin_step(step);
            // What runs on the host has no form for a GPU, and may be entered very often.
            if device.target().has_warps() {
                describe::remember(&runtime, self, step(), iterations, blocks);
            }
        } else {
            let step = match self.grid {
                Some(grid) => {
                    describe::hand_step(self, &grid, device.resources(&*self.kernel(device)?), runtime.origin())
                }
                None => describe::step(self, blocks, runtime.origin()),
            };
            device.begin_step(|| step.clone());
            describe::remember(&runtime, self, step, iterations, blocks);
        }
        device.launch_long(
            &*self.kernel(device)?,
            blocks as usize,
            &arguments,
            Effort { work: self.work, may_stop: true },
        )?;
        let mut bytes = vec![0; 8 * reports.status_words];
        status.iter().try_for_each(|status| status.read(0, &mut bytes))?;
        if !counts.is_empty() && (!is_brief(program, iterations, blocks * threads) || self.may_have_stopped(target)) {
            device.wait_cancellable()?;
        }
        let (status, mut appended) = (words(&bytes), Vec::new());
        if let (Some(records), Some((count, width))) = (appends, reports.appending) {
            appended.resize(8 * width * status[count].min(self.append_room()) as usize, 0);
            records.read(0, &mut appended)?;
        }
        let appends = words(&appended);
        Ok(Outcome { status, prints, appends, arena, addresses, sums, fresh })
    }

    pub fn kernel(&self, device: &Device) -> Result<Rc<Compiled>> {
        Ok(device.kernel(&self.program.key, |_| (*self.program.kernel).clone())?)
    }

    /// The address of each input that is an array, and of each one's exact sums.
    fn locate(
        &self,
        runtime: &Runtime,
        device: &Rc<Device>,
        sums: &[(usize, Array)],
        fresh: &[(usize, Array)],
    ) -> Result<(Vec<u64>, Vec<u64>)> {
        let (needs, bound) = (&self.program.needs, self.bound);
        let is_passed = |input: &usize| needs.parameters.contains(&Parameter::Nest(Argument::Address(*input)));
        let (written, read): (Vec<usize>, Vec<usize>) =
            (0..bound.arrays.len()).filter(is_passed).partition(|input| needs.written.contains(input));
        let array =
            |&input: &usize| fresh.iter().find(|(own, _)| *own == input).map_or(bound.array(input), |(_, new)| new);
        let arrays = |inputs: &[usize]| inputs.iter().map(array).collect::<Vec<_>>();
        let all_written = [sums.iter().map(|(_, cells)| cells).collect(), arrays(&written)].concat();
        let mut found =
            runtime.buffers(device, &all_written, &arrays(&read))?.into_iter().map(|strided| strided.address());
        let (sum_addresses, mut addresses) = (found.by_ref().take(sums.len()).collect(), vec![0; bound.arrays.len()]);
        written.into_iter().chain(read).zip(found).for_each(|(input, address)| addresses[input] = address);
        Ok((addresses, sum_addresses))
    }

    /// The CPU leaves the later blocks of a kernel by hand undone after Ctrl-C.
    fn may_have_stopped(&self, target: Target) -> bool {
        self.grid.is_some() && target.is_host()
    }

    /// Coming back for more copies the lists again, so there must be as much to show for each time.
    fn append_room(&self) -> u64 {
        MOST_APPENDS.max(self.bound.copied as u64)
    }

    /// The list, the recipe and the words of each append.
    pub fn appends<'o>(&'o self, outcome: &'o Outcome) -> impl Iterator<Item = (usize, &'o Recipe, &'o [u64])> {
        let reports = &self.program.reports;
        outcome.appends.chunks(reports.appending.map_or(1, |(_, width)| width)).map(|record| {
            let (list, recipe) = &reports.appends[record[0] as usize];
            (*list, &**recipe, &record[1..])
        })
    }

    fn append_items(&self, interp: &mut Interpreter, outcome: &Outcome) -> Result<()> {
        for (list, recipe, words) in self.appends(outcome) {
            let item = outcome.reader(self.bound, words).value(interp, recipe)?;
            interp.before_append(&self.bound.values[list]);
            if let Value::List(list) = &self.bound.values[list] {
                list.push(item)?;
            }
        }
        Ok(())
    }

    fn generator(&self, input: usize) -> &Generator {
        self.bound.values[input].downcast().expect("the input matched a stream's pattern")
    }

    /// A parallel loop takes one block of each stream, and makes a stream of its own from that block's place.
    fn stream(&self, input: usize) -> RandomStream {
        let stream = self.generator(input).stream.get();
        if self.counts.is_empty() { stream } else { RandomStream::seeded(&[stream.key, stream.block]) }
    }

    /// Completes what did not go straight to its array, list or stream. The arrays that stood in for inputs are whole
    /// only if no iteration failed.
    pub fn commit(&self, interp: &mut Interpreter, outcome: &Outcome, has_failed: bool) -> Result<()> {
        for &(input, word) in &self.program.reports.streams {
            let (stream, taken) =
                (&self.generator(input).stream, if self.counts.is_empty() { outcome.status[word] } else { 1 });
            stream.set(RandomStream { block: stream.get().block.wrapping_add(taken), ..stream.get() });
        }
        self.append_items(interp, outcome)?;
        for (input, cells) in &outcome.sums {
            interp.runtime().add_exact_sums(self.bound.array(*input), cells)?;
        }
        for (input, fresh) in outcome.fresh.iter().filter(|_| !has_failed) {
            interp.runtime().assign(self.bound.array(*input), fresh.into())?;
        }
        self.program
            .needs
            .written
            .iter()
            .try_for_each(|&input| self.bound.copy_back(interp, &self.inputs[input].array()))
    }
}

/// `block_bytes` is one block's part of the arena.
fn blocks_for(needs: &Needs, target: Target, threads: u64, iterations: u64, block_bytes: u64, work: u64) -> u64 {
    let processors = u64::from(target.processors);
    let most = match needs.spread {
        Spread::InOrder => 1,
        Spread::Chunks => (CPU_ARENA_BYTES / block_bytes.max(1)).clamp(processors.min(CPU_BLOCKS), CPU_BLOCKS),
        _ if block_bytes == 0 && needs.partial_words == 0 => MOST_GPU_BLOCKS,
        // With a fixed share each, a block that has to wait for room would hold up the end.
        Spread::Strides if block_bytes > 0 => processors * RESIDENT_THREADS / 2 / threads,
        _ => processors * RESIDENT_THREADS / threads,
    };
    let most = target.block_limit().map_or(most, |limit| most.max(work.div_ceil(limit).min(MOST_GPU_BLOCKS)));
    iterations.div_ceil(threads).min(most).min(target.memory_bytes / 8 / block_bytes.max(1)).max(1)
}

/// Whether the kernel ends soon, and before any thread looks for an interrupt. The host then need not wait for it.
fn is_brief(program: &Program, iterations: u64, threads: u64) -> bool {
    program.needs.most_iterations.is_some_and(|each| {
        let instructions = iterations.saturating_mul(each).saturating_mul(program.kernel.body.values.len() as u64);
        instructions <= BRIEF_INSTRUCTIONS && iterations.div_ceil(threads) * each <= ITERATIONS_PER_POLL as u64
    })
}

pub fn words(bytes: &[u8]) -> Vec<u64> {
    bytes.as_chunks().0.iter().map(|&word| u64::from_le_bytes(word)).collect()
}
