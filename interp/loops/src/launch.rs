//! Runs a program: sizes its grid and its memory, gathers its arguments, launches it and fetches its status.
//!
//! Invariant: everything is allocated before the launch, so a loop with no room changes nothing.

use std::rc::Rc;

use frit_gpu::device::{Device, Memory, Step, Target};
use frit_gpu::{Array, DType, Origin, RandomStream, Runtime, exact_sum};
use rustc_hash::FxHashMap;

use super::formula::{INT32, Interval};
use super::inputs::Bound;
use super::patterns::{Input, NumType, Pattern};
use super::program::{Argument, Code, Program, RECORDS_PER_BUCKET, Spread, TURNS_PER_POLL, WARP};
use super::recipe::Reader;
use frit_interp::arrays::Generator;
use frit_interp::{Interpreter, Result, bail};

/// The most threads that a multiprocessor holds.
const RESIDENT_THREADS: u64 = 2048;

/// With nothing to keep for each thread, blocks are small and many, so that the hardware evens out their lengths.
const MOST_GPU_BLOCKS: u64 = 1 << 17;

/// Enough to even out unequal iterations, and the same on every CPU, so that float sums are too.
const CPU_BLOCKS: u64 = 256;

/// Scratch arrays beyond this make the CPU use fewer blocks.
const CPU_ARENA_BYTES: u64 = 64 << 20;

/// A small tally is copied up to this size, so that threads seldom meet in it.
const TALLY_BYTES: usize = 1 << 20;

/// The most instructions, in all threads, of a kernel that is not waited for: a few milliseconds on a small card.
const BRIEF_INSTRUCTIONS: u64 = 1 << 33;

/// What a kernel left.
pub(super) struct Outcome {
    pub status: Vec<u64>,
    pub prints: Option<Memory>,
    addresses: Vec<u64>,
    tallies: Vec<(usize, Array)>,
    /// The arrays that were written in place of these inputs.
    fresh: Vec<(usize, Array)>,
}

impl Outcome {
    pub fn reader<'a>(&'a self, bound: &'a Bound, words: &'a [u64]) -> Reader<'a> {
        Reader { words, bound, addresses: &self.addresses }
    }

    /// Gives inputs the arrays that stood in for them. Those are whole only if no iteration failed.
    pub fn publish_fresh(&self, interp: &mut Interpreter, bound: &Bound) -> Result<()> {
        for (input, fresh) in &self.fresh {
            interp.runtime().assign(bound.array(*input), fresh.into())?;
        }
        Ok(())
    }

    /// Completes the writes that did not go straight to their arrays or lists.
    pub fn finish_writes(
        &self,
        interp: &mut Interpreter,
        program: &Program,
        inputs: &[Input],
        bound: &Bound,
    ) -> Result<()> {
        for (input, cells) in &self.tallies {
            interp.runtime().add_exact_sums(bound.array(*input), cells)?;
        }
        program.written.iter().try_for_each(|&input| match &inputs[input].pattern {
            Pattern::Array(pattern) => bound.copy_back(interp, pattern),
            _ => Ok(()),
        })
    }
}

/// The scratch arrays' places within one share of the arena.
#[derive(Default)]
struct Arena {
    share_bytes: u64,
    /// Each one's offset, and its room in elements.
    places: FxHashMap<u64, (u64, u64)>,
}

impl Arena {
    fn plan(program: &Program, bound: &Bound, counts: &[i128], lanes: u64) -> Result<Arena> {
        let (mut arena, grid): (_, Vec<Interval>) =
            (Arena::default(), counts.iter().map(|count| (0, count - 1)).collect());
        let most = if program.has_wide_offsets { 1 << 40 } else { INT32.1 / i128::from(2 * WARP) };
        for array in &program.scratch {
            let elements = array.sizes.iter().map(|size| bound.evaluate(size, &grid).1).fold(1, i128::max);
            if elements > most {
                bail!(
                    MemoryError,
                    "each iteration of this loop may need an array of {elements} elements, which is too many"
                );
            }
            arena.places.insert(array.key, (arena.share_bytes, elements as u64));
            arena.share_bytes += (elements as u64 * array.element_bytes as u64 * lanes).next_multiple_of(128);
        }
        Ok(arena)
    }
}

pub(super) fn run(
    interp: &mut Interpreter,
    device: &Rc<Device>,
    program: &Program,
    bound: &Bound,
    counts: &[i128],
    is_parallel: bool,
) -> Result<Outcome> {
    let Some(code) = &program.code else { unreachable!("a finished program has its code") };
    let (runtime, target, threads) = (interp.runtime().clone(), device.target(), u64::from(code.kernel.threads));
    let Some(iterations) =
        counts.iter().try_fold(1_i64, |total, &count| total.checked_mul(count as i64)).map(|total| total as u64)
    else {
        bail!(OverflowError, "these nested prange loops have more than 2**63 iterations");
    };
    let kernel = device.kernel(&code.key, |_| (*code.kernel).clone())?;
    let arena = Arena::plan(program, bound, counts, if target.is_gpu { WARP } else { 1 })?;
    let block_bytes = arena.share_bytes * threads.div_ceil(WARP);
    let blocks = blocks_for(program, target, threads, iterations, block_bytes);

    let tally_for = |&input: &usize| {
        Ok((
            input,
            runtime.exact_sums_for(bound.array(input), TALLY_BYTES.min((iterations as usize).saturating_mul(64)))?,
        ))
    };
    let tallies = program.tallied.iter().map(tally_for).collect::<Result<Vec<_>>>()?;
    let fresh = fresh_arrays(&runtime, device, program, bound, counts)?;
    let (addresses, tally_addresses) = locate(&runtime, device, program, bound, &tallies, &fresh)?;
    let allocate = |bytes: u64| (bytes > 0).then(|| device.allocate(bytes as usize)).transpose();
    let buckets = u64::from(u64::BITS - (iterations - 1).leading_zeros()) + 1;
    let (scratch, prints) =
        (allocate(blocks * block_bytes)?, allocate(buckets * (RECORDS_PER_BUCKET * program.print_words * 8) as u64)?);
    let status_bytes = 8 * (program.status.words + program.partial_words * blocks as usize);
    let status = (status_bytes > 0).then(|| device.allocate_zeroed(status_bytes)).transpose()?;
    let status_address = status.as_ref().map_or(0, Memory::address);

    let streams = take_streams(program, bound, is_parallel);

    let tally = |input: usize| tallies.iter().position(|(known, _)| *known == input).expect("the input is tallied");
    let cancel = device.backend().cancel_flag()?;
    let argument = |argument: &Argument| match *argument {
        Argument::Formula(ref formula, _) => bound.evaluate(formula, &[]).0 as u64,
        Argument::Word(input, part) => NumType::of(&bound.values[input]).map_or(0, |(_, scalar)| scalar.words()[part]),
        Argument::Address(input) => addresses[input],
        Argument::Stride(input, axis) => bound.array(input).layout().strides[axis] as u64,
        Argument::Status => status_address,
        Argument::Cancel => cancel,
        Argument::Iterations => iterations,
        Argument::Chunk => iterations.div_ceil(blocks),
        Argument::Partials => status_address + 8 * program.status.words as u64,
        Argument::Prints => prints.as_ref().map_or(0, Memory::address),
        Argument::Arena => scratch.as_ref().map_or(0, Memory::address),
        Argument::ArenaShare => arena.share_bytes,
        Argument::ScratchOffset(key) => arena.places[&key].0,
        Argument::ScratchElements(key) => arena.places[&key].1,
        Argument::Tally(input) => tally_addresses[tally(input)] + exact_sum::first_cell_offset(bound.array(input)),
        Argument::TallyCopies(input) => tallies[tally(input)].1.shape()[0] as u64,
        Argument::TallyStride(input) => {
            tallies[tally(input)].1.layout().strides[0] as u64 * DType::UInt64.size() as u64
        }
        Argument::RandomKey(input) => streams[&input].key,
        Argument::RandomBlock(input) => streams[&input].block,
    };
    let arguments: Vec<u64> = program.arguments.iter().map(argument).collect();

    if is_parallel {
        let step = describe(program, bound, counts, blocks, runtime.origin());
        device.begin_step(|| step.clone());
        remember(&runtime, program, code, step, iterations, blocks);
    } else {
        device.begin_step(|| Step {
            origin: runtime.origin(),
            schedule: "a hot loop, on one CPU thread".into(),
            ..Step::default()
        });
    }
    device.launch(&kernel, blocks as usize, &arguments)?;
    let mut bytes = vec![0; 8 * program.status.words];
    status.iter().try_for_each(|status| status.read(0, &mut bytes))?;
    if is_parallel && !is_brief(program, code, iterations, blocks * threads) {
        device.wait_cancellable()?;
    }
    Ok(Outcome { status: words(&bytes), prints, addresses, tallies, fresh })
}

/// `block_bytes` is one block's part of the arena.
fn blocks_for(program: &Program, target: Target, threads: u64, iterations: u64, block_bytes: u64) -> u64 {
    let processors = u64::from(target.processors);
    let most = match program.spread {
        Spread::Chunks => (CPU_ARENA_BYTES / block_bytes.max(1)).clamp(processors.min(CPU_BLOCKS), CPU_BLOCKS),
        _ if block_bytes == 0 && program.reductions.is_empty() => MOST_GPU_BLOCKS,
        // With a fixed share each, a block that has to wait for room would hold up the end.
        Spread::Strides if block_bytes > 0 => processors * RESIDENT_THREADS / 2 / threads,
        _ => processors * RESIDENT_THREADS / threads,
    };
    iterations.div_ceil(threads).min(most).min(target.memory_bytes / 8 / block_bytes.max(1)).max(1)
}

/// Whether the kernel ends soon, and before any thread looks for an interrupt. The host then need not wait for it.
fn is_brief(program: &Program, code: &Code, iterations: u64, threads: u64) -> bool {
    program.most_turns.is_some_and(|turns| {
        let instructions = iterations.saturating_mul(turns).saturating_mul(code.kernel.body.values.len() as u64);
        instructions <= BRIEF_INSTRUCTIONS && iterations.div_ceil(threads) * turns <= TURNS_PER_POLL as u64
    })
}

/// New memory for each input that the loop overwrites whole, so that its old value, such as zeros, is never computed.
fn fresh_arrays(
    runtime: &Runtime,
    device: &Rc<Device>,
    program: &Program,
    bound: &Bound,
    counts: &[i128],
) -> Result<Vec<(usize, Array)>> {
    let mut fresh = Vec::new();
    for (input, axes) in &program.filled {
        let array = bound.array(*input);
        let is_covered = array.shape().iter().zip(axes).all(|(&extent, &axis)| extent as i128 == counts[axis]);
        let is_whole = array.layout().is_contiguous() && array.buffer_bytes() == array.size() * array.dtype().size();
        if is_covered && is_whole && array.is_pending() && array.placement().is_none() {
            fresh.push((*input, runtime.uninitialised(device, array.shape(), array.dtype())?.0));
        }
    }
    Ok(fresh)
}

pub(super) fn words(bytes: &[u8]) -> Vec<u64> {
    bytes.as_chunks().0.iter().map(|&word| u64::from_le_bytes(word)).collect()
}

/// The address of each input that is an array, and of each tally.
fn locate(
    runtime: &Runtime,
    device: &Rc<Device>,
    program: &Program,
    bound: &Bound,
    tallies: &[(usize, Array)],
    fresh: &[(usize, Array)],
) -> Result<(Vec<u64>, Vec<u64>)> {
    let is_passed = |input: &usize| program.arguments.contains(&Argument::Address(*input));
    let (written, read): (Vec<usize>, Vec<usize>) =
        (0..bound.arrays.len()).filter(is_passed).partition(|input| program.written.contains(input));
    let array = |&input: &usize| fresh.iter().find(|(own, _)| *own == input).map_or(bound.array(input), |(_, new)| new);
    let arrays = |inputs: &[usize]| inputs.iter().map(array).collect::<Vec<_>>();
    let all_written = [tallies.iter().map(|(_, cells)| cells).collect(), arrays(&written)].concat();
    let mut found = runtime.buffers(device, &all_written, &arrays(&read))?.into_iter().map(|strided| strided.address());
    let (tally_addresses, mut addresses) = (found.by_ref().take(tallies.len()).collect(), vec![0; bound.arrays.len()]);
    written.into_iter().chain(read).zip(found).for_each(|(input, address)| addresses[input] = address);
    Ok((addresses, tally_addresses))
}

/// A parallel loop takes one block of each stream, and makes a stream of its own from that block's place.
fn take_streams(program: &Program, bound: &Bound, is_parallel: bool) -> FxHashMap<usize, RandomStream> {
    let generators =
        program.generators.iter().filter_map(|&(input, _)| Some((input, bound.values[input].downcast::<Generator>()?)));
    let take = |(input, generator): (usize, &Generator)| {
        let stream = generator.stream.get();
        if !is_parallel {
            return (input, stream);
        }
        generator.stream.set(RandomStream { block: stream.block.wrapping_add(1), ..stream });
        (input, RandomStream::seeded(&[stream.key, stream.block]))
    };
    generators.map(take).collect()
}

/// What `%explain` and `%profile` say of a parallel loop.
fn describe(program: &Program, bound: &Bound, counts: &[i128], blocks: u64, origin: Origin) -> Step {
    let arrays = bound
        .arrays
        .iter()
        .enumerate()
        .filter_map(|(input, array)| Some((program.written.contains(&input), array.as_ref()?)));
    let bytes = |is_written: bool| {
        arrays
            .clone()
            .filter(|(own, _)| *own == is_written)
            .map(|(_, array)| (array.size() * array.dtype().size()) as u64)
            .sum()
    };
    let written = arrays
        .clone()
        .filter(|(is_written, _)| *is_written)
        .map(|(_, array)| format!("{} {}", array.dtype(), frit_gpu::shape_text(array.shape())));
    let reduced = program.reductions.iter().map(|reduced| format!("{} {}", reduced.ty.dtype, reduced.name.text));
    let grid = counts.iter().map(i128::to_string).collect::<Vec<_>>().join(" x ");
    let scratch = if program.scratch.is_empty() {
        String::new()
    } else {
        format!(", {} scratch arrays in an arena", program.scratch.len())
    };
    Step {
        origin,
        operations: vec![("prange".into(), origin)],
        outputs: written.chain(reduced).collect(),
        bytes_read: bytes(false),
        bytes_written: bytes(true),
        schedule: format!("{grid} iterations in {blocks} blocks{scratch}"),
        reason: "a prange loop is one kernel".into(),
        launches: Vec::new(),
    }
}

fn remember(runtime: &Runtime, program: &Program, code: &Code, step: Step, iterations: u64, blocks: u64) {
    let (code, for_gpu) = (code.clone(), program.for_gpu.clone());
    runtime.remember(Rc::new(move |_, recorder| {
        let (code, blocks) = match for_gpu.as_ref().filter(|_| recorder.target().is_gpu) {
            Some(code) => (code, iterations.div_ceil(code.kernel.threads.into()).min(MOST_GPU_BLOCKS)),
            None => (&code, blocks),
        };
        recorder.begin_step(|| step.clone());
        let kernel = recorder.kernel(&code.key, |_| (*code.kernel).clone())?;
        recorder.launch(&kernel, blocks as usize, &vec![0; code.kernel.params as usize])
    }));
}
