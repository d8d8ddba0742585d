//! A compiled loop: its kernel, and all that the host needs to launch it and to read what it leaves behind.
//!
//! Invariant: a program holds no array, and nothing that depends on an input's value.

use std::rc::Rc;

use frit_gpu::DType;
use frit_gpu::device::Key;
use frit_gpu::kernel::Kernel;
use frit_interp::code::Pc;

#[cfg(doc)]
use crate::by_hand::Grid;
use crate::formula::Formula;
use crate::map::Team;
use crate::nest::{Accumulator, Argument, Fault, Kept, Offer, Print};
use crate::races::Watched;
use crate::recipe::Recipe;

pub const WARP: u64 = frit_gpu::kernel::WARP as u64;

/// Iterations of loops between two looks at the cancel flag.
pub const ITERATIONS_PER_POLL: i32 = 1 << 14;

/// A *ranked record* holds words in pieces, each below the rank of its iteration, and the highest rank wins.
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

/// What a card gives each thread of a kernel by hand for its arrays.
pub const MOST_LOCAL_BYTES: u32 = 512 << 10;

/// A hot loop leaves for the host once it has appended this many items.
pub const MOST_APPENDS: u64 = 1 << 14;

/// Where a hot loop's words about its end are, from [`Reports::exit`].
pub mod exit {
    /// The number of the checkpoint to go on from, which is 0 after Ctrl-C.
    pub const CHECKPOINT: usize = 0;
    /// How many iterations ran, of all its loops and of the outermost.
    pub const ITERATIONS: usize = 1;
    pub const ROOT_ITERATIONS: usize = 2;
    /// The worse of these two that any thread met.
    pub const TROUBLE: usize = 3;
    pub const CANCELLED: u64 = 1;
    pub const ABORTED: u64 = 2;

    pub const WORDS: usize = 4;
}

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
    /// In a hot loop: the address of a scratch array's first place, the bytes of each, and how many there are.
    ScratchAddress(u64),
    ScratchPitch(u64),
    ScratchPlaces(u64),
    Appends,
    /// How many of them there is room for.
    AppendRoom,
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
    /// In a kernel by hand: the blocks along an axis, and the two parts of [`Grid::reciprocal`] for it.
    Blocks(usize),
    BlocksFactor(usize),
    BlocksShift(usize),
    /// See [`Grid::thread_bits`].
    ThreadBits,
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
    pub dtype: DType,
    /// It must hold the largest of these.
    pub sizes: Vec<Formula>,
    /// In a hot loop, the teams that each have so many places for it. With no number, no place is used twice.
    pub holders: Team,
    pub places: Option<u64>,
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
    pub exit: usize,
    /// Whether it may give up a whole run.
    pub aborts: bool,
    pub checkpoints: Vec<Pc>,
    pub kept: Vec<KeptWords>,
    pub recipes: Vec<Rc<Recipe>>,
    /// The word that counts the records of appends, and the words in one: its number among `appends`, and the item's.
    pub appending: Option<(usize, usize)>,
    pub appends: Vec<(usize, Rc<Recipe>)>,
    /// The places that tell the race checker what they do.
    pub watched: Vec<Watched>,
}

/// Where something is kept for the interpreter.
#[derive(Clone, Copy)]
pub struct KeptWords {
    pub what: Kept,
    /// The number of its recipe from 1, and then `count` words.
    pub first: usize,
    pub count: usize,
    /// If shared loops keep it too: the word with the rank of those, and a ranked record of the same kind.
    pub ranked: Option<(usize, usize)>,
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

/// The rank of a ranked record, its number, and its words.
pub fn read_ranked(record: &[u64], words: usize) -> (u64, usize, Vec<u64>) {
    let piece = |word: u64| word & ((1 << PIECE_BITS) - 1);
    let whole = |pieces: &[u64]| pieces.iter().rfold(0, |word, &next| word << PIECE_BITS | piece(next));
    (record[0] >> PIECE_BITS, piece(record[0]) as usize, record[1..].chunks(PIECES).take(words).map(whole).collect())
}
