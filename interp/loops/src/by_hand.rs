//! What `numba.cuda` is built on: the launch of a kernel by hand, and the names that have a meaning only inside one.
//!
//! The module itself is in the library. `specialise/threads` has the compiled form of each primitive here.

use std::fmt;

use frit_gpu::kernel::Kernel;
use frit_interp::{Args, Builtin, Doc, Error, Interpreter, Object, Registry, Result, Value, bail, error};

use crate::driver;
use crate::nest::Shape;

const MOST_BLOCKS: u64 = i32::MAX as u64;

/// CUDA's own limit along the second and third axes. With it, products of coordinates fit in 32 bits.
const FEW_BLOCKS: u32 = u16::MAX as u32;

const PRIMITIVES: &[Builtin] = &[
    Builtin::private("_launch_kernel(function, blocks, threads, shared_bytes, fast_math, args)", launch),
    Builtin::private("_in_kernel()", |_, _| Ok(false.into())),
    Builtin::private("_block_barrier()", only_in_kernel),
    Builtin::private("_block_count(flag)", only_in_kernel),
    Builtin::private("_grid_barrier()", only_in_kernel),
    Builtin::private("_warp_barrier(mask)", only_in_kernel),
    Builtin::private("_fence()", only_in_kernel),
    Builtin::private("_ballot(mask, flag)", only_in_kernel),
    Builtin::private("_active_mask()", only_in_kernel),
    Builtin::private("_shuffle(mode, mask, value, operand)", only_in_kernel),
    Builtin::private("_tile_product(a, b, c)", only_in_kernel),
    Builtin::private("_shared_array(shape, dtype)", only_in_kernel),
    Builtin::private("_atomic(op, array, index, operand, expected=0)", only_in_kernel),
    Builtin::private("_bits(name, x)", only_in_kernel),
    Builtin::private("_fused_multiply_add(a, b, c)", only_in_kernel),
];

fn outside_kernel() -> Error {
    error!(RuntimeError, "this has a meaning only inside a kernel")
        .with_help("decorate a function with @cuda.jit, and launch it as kernel[blocks, threads](...)")
}

fn only_in_kernel(_: &mut Interpreter, _: &Args) -> Result<Value> {
    Err(outside_kernel())
}

/// `threadIdx` and its like.
#[derive(Clone, Copy, PartialEq)]
pub enum Place {
    Thread,
    Block,
    Threads,
    Blocks,
    Lane,
}

impl Place {
    pub const AXES: [&str; 3] = ["x", "y", "z"];
}

impl Object for Place {
    fn type_name(&self) -> &str {
        if *self == Place::Lane { "laneid" } else { "Dim3" }
    }

    fn attribute(&self, _: &mut Interpreter, name: &str) -> Result<Option<Value>> {
        if Place::AXES.contains(&name) && *self != Place::Lane { Err(outside_kernel()) } else { Ok(None) }
    }
}

pub fn register(registry: &mut Registry) {
    registry.functions("builtins", PRIMITIVES);
    let example = (
        "from numba import cuda\n@cuda.jit\ndef show():\n    if cuda.blockIdx.x == cuda.gridDim.x - 1 and cuda.laneid == 1:\n        \
         print(cuda.threadIdx.x, cuda.blockDim.x)\nshow[2, 40]()",
        "1 40\n33 40",
    );
    for (name, summary, place) in [
        ("threadIdx", "The thread's position in its block: `.x`, `.y` and `.z`.", Place::Thread),
        ("blockIdx", "The block's position in the grid: `.x`, `.y` and `.z`.", Place::Block),
        ("blockDim", "The threads of a block along each axis: `.x`, `.y` and `.z`.", Place::Threads),
        ("gridDim", "The blocks of the grid along each axis: `.x`, `.y` and `.z`.", Place::Blocks),
        ("laneid", "The thread's position in its warp.", Place::Lane),
    ] {
        registry.value("numba.cuda", Doc::new(name, summary, example), move |_| Ok(Value::object(place)));
    }
}

fn launch(interp: &mut Interpreter, args: &Args) -> Result<Value> {
    let blocks = extents(interp, &args[1], "blocks in a grid", MOST_BLOCKS)?;
    let threads = extents(interp, &args[2], "threads in a block", Kernel::MAX_THREADS.into())?;
    let shared_bytes = args.int(interp, 3)?;
    let Ok(dynamic_bytes) = u32::try_from(shared_bytes) else {
        bail!(ValueError, "a block cannot have {shared_bytes} bytes of shared memory");
    };
    let (grid, fast_math) = (Grid { blocks, threads }, args.bool(interp, 4)?);
    let shape = Shape { block: threads, most_blocks: grid.most_blocks(), dynamic_bytes, fast_math, is_watched: false };
    driver::kernel::run(interp, &args[0], grid, shape, args.rest(5)).map(Value::from)
}

/// A number, or up to three, whose product is at most `limit`.
fn extents(interp: &mut Interpreter, value: &Value, what: &str, limit: u64) -> Result<[u32; 3]> {
    let given = match value {
        Value::Tuple(_) | Value::List(_) | Value::Array(_) => interp.collect(value)?,
        number => vec![number.clone()],
    };
    let shown = |interp: &mut Interpreter| interp.str(value);
    if !(1..=3).contains(&given.len()) {
        bail!(ValueError, "the {what} are given by 1, 2 or 3 integers, not {}", shown(interp)?);
    }
    let mut extents = [1; 3];
    for (extent, item) in extents.iter_mut().zip(&given) {
        let Ok(count) = interp.to_index(item) else {
            bail!(TypeError, "the {what} are given by integers, not {}", shown(interp)?);
        };
        *extent = count.max(0) as u64;
    }
    if !(1..=limit).contains(&extents.into_iter().fold(1, u64::saturating_mul)) {
        bail!(ValueError, "there can be from 1 to {limit} {what}, not {}", shown(interp)?);
    }
    Ok(extents.map(|extent| extent as u32))
}

/// The threads of one launch. They are numbered block by block, with `x` changing fastest.
#[derive(Clone, Copy, Default)]
pub struct Grid {
    pub blocks: [u32; 3],
    pub threads: [u32; 3],
}

impl Grid {
    pub fn block_count(&self) -> u64 {
        self.blocks.iter().product::<u32>().into()
    }

    pub fn block_threads(&self) -> u64 {
        self.threads.iter().product::<u32>().into()
    }

    pub fn thread_count(&self) -> u64 {
        self.block_count() * self.block_threads()
    }

    /// How many bits a thread's number has.
    pub fn thread_bits(&self) -> u32 {
        self.thread_count().next_power_of_two().ilog2()
    }

    /// `(factor, shift)`, such that `n / blocks` is the upper half of `2 * n * factor`, shifted right, for any block `n`.
    pub fn reciprocal(&self, axis: usize) -> (u32, u32) {
        let blocks = u64::from(self.blocks[axis]);
        let shift = blocks.next_power_of_two().ilog2();
        ((1_u64 << (31 + shift)).div_ceil(blocks) as u32, shift)
    }

    /// Few different bounds, so that other sizes seldom compile again.
    fn most_blocks(&self) -> [u32; 3] {
        let is_flat = self.blocks[1..] == [1, 1];
        std::array::from_fn(|axis| {
            let small = if axis > 0 {
                1
            } else if is_flat {
                0
            } else {
                FEW_BLOCKS
            };
            let few = if is_flat { 0 } else { FEW_BLOCKS };
            let bounds = [small, few, i32::MAX as u32 / self.threads[axis]];
            bounds.into_iter().find(|&most| self.blocks[axis] <= most).unwrap_or(MOST_BLOCKS as u32)
        })
    }

    /// As `block 3, thread (0, 7)`.
    pub fn thread_text(&self, number: u64) -> String {
        let position = |mut rest: u64, extents: [u32; 3]| {
            let along = used(&extents).iter().map(|&extent| {
                let own = rest % u64::from(extent);
                rest /= u64::from(extent);
                own.to_string()
            });
            match along.collect::<Vec<_>>() {
                one if one.len() == 1 => one.concat(),
                several => format!("({})", several.join(", ")),
            }
        };
        let (block, thread) = (number / self.block_threads(), number % self.block_threads());
        format!("block {}, thread {}", position(block, self.blocks), position(thread, self.threads))
    }
}

/// The axes up to the last that has more than one position.
fn used(extents: &[u32; 3]) -> &[u32] {
    &extents[..=extents.iter().rposition(|&extent| extent > 1).unwrap_or(0)]
}

impl fmt::Display for Grid {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let text = |extents| used(extents).iter().map(u32::to_string).collect::<Vec<_>>().join(" x ");
        write!(f, "{} blocks of {} threads", text(&self.blocks), text(&self.threads))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_reciprocal_divides_every_block_number() {
        let most = i32::MAX as u32;
        for blocks in [1, 2, 3, 7, 641, 65_535, 65_537, (1 << 30) + 1, most] {
            let (factor, shift) = Grid { blocks: [blocks, 1, 1], threads: [1; 3] }.reciprocal(0);
            for n in [0, blocks - 1, blocks, most / blocks * blocks - 1, most - 1] {
                assert_eq!(
                    (u64::from(2 * n) * u64::from(factor)) >> 32 >> shift,
                    u64::from(n / blocks),
                    "{n} / {blocks}"
                );
            }
        }
    }
}
