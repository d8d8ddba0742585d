//! A compiled loop: its kernel, and all that the host needs to launch it and to read what it leaves behind.
//!
//! Invariant: a program holds no array, and nothing that depends on an input's value.

use std::rc::Rc;

use frit_gpu::device::Key;
use frit_gpu::kernel::Kernel;
use frit_interp::code::Pc;

use crate::formula::Formula;
use crate::nest::{Accumulator, Argument, Fault, Kept, Offer, Print};
use crate::recipe::Recipe;

pub const WARP: u64 = frit_gpu::kernel::WARP as u64;

/// Iterations of loops between two looks at the cancel flag.
pub const ITERATIONS_PER_POLL: i32 = 1 << 14;

/// A failure's words are recorded in pieces, each below the rank of its iteration.
pub const PIECE_BITS: u32 = 16;
pub const PIECES: usize = 4;

/// Later iterations, which take days to reach, all report as this one.
pub const LAST_REPORTED: u64 = (1 << 48) - 2;

/// Screening spreads the bits of this many elements over one line of memory, a word for each thread of a warp.
pub const SCREENED_TOGETHER: usize = 1024;

/// The most calls of `print` that one run of a parallel loop shows.
pub const MOST_PRINTS: usize = 10_000;

/// A bucket has as many iterations as all before it, so at a steady rate of printing none overflows before the cap.
pub const RECORDS_PER_BUCKET: usize = 2 * MOST_PRINTS;
pub const BUCKETS: usize = 65;

pub struct Program {
    pub kernel: Rc<Kernel>,
    /// The same wherever the same loop is written.
    pub key: Rc<Key>,
    pub needs: Needs,
    pub reports: Reports,
}

impl Program {
    pub fn new(kernel: Kernel, needs: Needs, reports: Reports) -> Program {
        use std::hash::{BuildHasher, RandomState};
        thread_local!(static HASHERS: [RandomState; 2] = Default::default());
        let digest = HASHERS.with(|hashers| hashers.each_ref().map(|hasher| hasher.hash_one(&kernel)));
        Program { key: Rc::new(Key::of(&digest)), kernel: Rc::new(kernel), needs, reports }
    }
}

/// What a launch must provide.
#[derive(Default)]
pub struct Needs {
    pub parameters: Vec<Parameter>,
    /// The inputs that are written.
    pub written: Vec<usize>,
    /// See [`crate::map::filled`].
    pub filled: Vec<(usize, Vec<usize>)>,
    pub scratch: Vec<ScratchArray>,
    /// The most elements in one of them.
    pub scratch_limit: i128,
    pub spread: Spread,
    /// A bound on the iterations of all the loops in one of the grid's, itself included, if they are all short.
    pub most_iterations: Option<u64>,
    /// The words that each block leaves for the last one to merge.
    pub partial_words: usize,
    /// The bits of shadow for each element that is checked.
    pub shadow_bits: usize,
}

/// What a launch passes. A number is that of an input.
#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Parameter {
    Nest(Argument),
    Status,
    Cancel,
    Iterations,
    /// The iterations of one block on the CPU.
    Chunk,
    Partials,
    Prints,
    Arena,
    /// The bytes of one warp on a GPU, and of one block on the CPU.
    ArenaShare,
    ScratchOffset(u64),
    /// The exact sum for the input's first element, in the first copy.
    Sums(usize),
    /// A power of two.
    SumCopies(usize),
    SumStride(usize),
    /// The shadow of the input's buffer, and the position in it of the input's first element.
    Shadow(usize),
    ShadowStart(usize),
    RandomKey(usize),
    RandomBlock(usize),
}

/// How iterations are dealt to threads.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum Spread {
    /// One thread has them all.
    #[default]
    InOrder,
    /// Each block has a run of them.
    Chunks,
    /// Each thread has every so-many-th.
    Strides,
    /// Each warp takes the next 32 whenever it is free.
    Tickets,
}

pub struct ScratchArray {
    pub key: u64,
    pub element_bytes: usize,
    /// It must hold the largest of these.
    pub sizes: Vec<Formula>,
}

/// Where in the status, a block of words that starts as zeros, the kernel leaves each thing.
#[derive(Default)]
pub struct Reports {
    pub status_words: usize,

    pub faults: Vec<Rc<Fault>>,
    /// The first word of a failure's record, and how many words its message has.
    pub failure: Option<(usize, usize)>,
    /// Three words: the iteration that found a clash and the other one, each plus 1, and the access's number.
    pub clash: Option<usize>,
    pub prints: Vec<Rc<Print>>,
    /// Where the buckets' counters are, and the words in one record.
    pub printing: Option<(usize, usize)>,
    pub results: Vec<(Merged, usize)>,

    /// The random streams among the inputs, each with the word that counts a hot loop's draws.
    pub streams: Vec<(usize, usize)>,
    /// Two words: the number of the checkpoint to go on from, which is 0 after Ctrl-C, and how many iterations ran.
    pub exit: usize,
    pub checkpoints: Vec<Pc>,
    /// Each has the number of its recipe from 1, and then its words.
    pub kept: Vec<(Kept, usize)>,
    pub recipes: Vec<Rc<Recipe>>,
}

impl Reports {
    pub fn reserve(&mut self, words: usize) -> usize {
        self.status_words += words;
        self.status_words - words
    }
}

/// A result that the threads of a parallel loop merge.
#[derive(Clone)]
pub enum Merged {
    /// Its words are the value's parts, whether any term came, and the same result in a float if it may overflow.
    Total(Accumulator),
    /// Offers under one rule. Its words are the winner's iteration plus 1, which of these it is, its key and its values.
    Winner(Vec<Rc<Offer>>),
}
