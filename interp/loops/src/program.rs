//! A compiled loop: its kernel, and all that the host needs to launch it and to read what it leaves behind.
//!
//! Invariant: a program holds no array, and nothing that depends on an input's value but its assumptions.

use std::rc::Rc;

use frit_gpu::device::Key;
use frit_gpu::kernel::{Expr, Kernel, Stmt, Ty};
use frit_gpu::{Kind, Reduction};

use super::dependence::Access;
use super::formula::Formula;
use super::inputs::Bound;
use super::patterns::NumType;
use super::recipe::Recipe;
use frit_interp::syntax::ast::{Name, Slot};
use frit_interp::{ErrorKind, Span};

pub(super) const OVERFLOW: &str = "an int has 64 bits inside prange, and this one needs more";

pub(super) const WARP: u64 = 32;

/// Turns of loops between two looks at the cancel flag.
pub(super) const TURNS_PER_POLL: i32 = 1 << 14;

/// A failure's words are recorded in pieces, each below the rank of its iteration.
pub(super) const PIECE_BITS: u32 = 16;

pub(super) const PIECES: usize = 4;

/// Later iterations, which take days to reach, all report as this one.
pub(super) const LAST_REPORTED: u64 = (1 << 48) - 2;

/// The most calls of `print` that one run of a parallel loop shows.
pub(super) const MOST_PRINTS: usize = 10_000;

/// A bucket has as many iterations as all before it, so at a steady rate of printing none overflows before the cap.
pub(super) const RECORDS_PER_BUCKET: usize = 2 * MOST_PRINTS;

pub(super) const BUCKETS: usize = 65;

#[derive(Default)]
pub(super) struct Program {
    pub code: Option<Code>,
    /// On the CPU, what a GPU would run.
    pub for_gpu: Option<Code>,
    pub arguments: Vec<Argument>,
    /// Each formula must equal its number, or must not.
    assumptions: Vec<(Formula, i128, bool)>,
    /// The inputs that are written, and those of them that are added to through a tally.
    pub written: Vec<usize>,
    pub tallied: Vec<usize>,
    /// The random generators among the inputs, each with the status word that counts its draws.
    pub generators: Vec<(usize, usize)>,
    pub status: Status,
    /// The first status word of a failure's record, or of a sequential loop's exit.
    pub fault_word: usize,

    pub axes: Vec<Axis>,
    pub spread: Spread,
    /// A bound on the turns of one iteration, itself included, if the loops inside it are all short.
    pub most_turns: Option<u64>,
    /// The inputs that are never read, and that each iteration writes at its own position: the grid's axis for each of
    /// theirs.
    pub filled: Vec<(usize, Vec<usize>)>,
    pub scratch: Vec<ScratchArray>,
    pub has_wide_offsets: bool,
    pub faults: Vec<Fault>,
    pub fault_words: usize,
    pub prints: Vec<Print>,
    /// The words in one record, and where the buckets' counters are in the status.
    pub print_words: usize,
    pub print_counters: Option<usize>,
    pub reductions: Vec<Reduced>,
    /// The words that each block leaves for the last one to merge.
    pub partial_words: usize,
    /// The accesses that may touch one element from two iterations.
    pub accesses: Vec<Access>,
    /// The variables that have no value after the loop.
    pub gone: Rc<[Name]>,

    pub exits: Vec<Exit>,
    /// Where in the status each thing is kept: the number of its recipe from 1, and then its words.
    pub kept: Vec<(Kept, usize)>,
    pub recipes: Vec<Recipe>,
}

impl Program {
    /// An array of which only the shape is used need not be computed.
    pub fn with_kernel(mut self, kernel: Kernel) -> Program {
        let is_read = |slot| {
            kernel.body.stmts.iter().any(|stmt| matches!(stmt, Stmt::Let(_, Expr::Param(read)) if *read == slot))
        };
        for (slot, argument) in (0..).zip(&mut self.arguments) {
            if matches!(argument, Argument::Address(_)) && !is_read(slot) {
                *argument = Argument::Formula(Formula::constant(0), Ty::U64);
            }
        }
        Program { code: Some(Code::new(kernel)), ..self }
    }

    pub fn assume(&mut self, formula: Formula, value: i128, is_equal: bool) {
        let assumption = (formula, value, is_equal);
        if !self.assumptions.contains(&assumption) {
            self.assumptions.push(assumption);
        }
    }

    pub fn suits(&self, bound: &Bound) -> bool {
        self.assumptions
            .iter()
            .all(|(formula, value, is_equal)| (bound.evaluate(formula, &[]) == (*value, *value)) == *is_equal)
    }

    /// Makes room for this many elements in the scratch array called `key`.
    pub fn reserve(&mut self, key: u64, element_bytes: usize, size: Formula) {
        match self.scratch.iter_mut().find(|array| array.key == key) {
            Some(array) => array.sizes.push(size),
            None => self.scratch.push(ScratchArray { key, element_bytes, sizes: vec![size] }),
        }
    }

    pub fn generator_word(&mut self, input: usize) -> usize {
        find_or_reserve(&mut self.generators, input, || self.status.reserve(1))
    }

    pub fn word_for(&mut self, what: Kept, words: usize) -> usize {
        find_or_reserve(&mut self.kept, what, || self.status.reserve(words))
    }
}

fn find_or_reserve<T: PartialEq>(places: &mut Vec<(T, usize)>, what: T, reserve: impl FnOnce() -> usize) -> usize {
    places.iter().find(|(known, _)| *known == what).map(|&(_, word)| word).unwrap_or_else(|| {
        places.push((what, reserve()));
        places[places.len() - 1].1
    })
}

/// A kernel, with a key that is the same wherever the same loop is written.
#[derive(Clone)]
pub(super) struct Code {
    pub kernel: Rc<Kernel>,
    pub key: Rc<Key>,
}

impl Code {
    fn new(kernel: Kernel) -> Code {
        use std::hash::{BuildHasher, RandomState};
        thread_local!(static HASHERS: [RandomState; 2] = Default::default());
        let digest = HASHERS.with(|hashers| hashers.each_ref().map(|hasher| hasher.hash_one(&kernel)));
        Code { key: Rc::new(Key::of(&digest)), kernel: Rc::new(kernel) }
    }
}

/// The words that the host reads after the kernel.
#[derive(Default)]
pub(super) struct Status {
    pub words: usize,
}

impl Status {
    pub fn reserve(&mut self, words: usize) -> usize {
        self.words += words;
        self.words - words
    }
}

/// What a launch passes. A number is that of an input.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) enum Argument {
    /// The type is that of the parameter.
    Formula(Formula, Ty),
    /// The real or the imaginary part of a number.
    Word(usize, usize),
    Address(usize),
    Stride(usize, usize),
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
    ScratchElements(u64),
    /// The cell of the input's first element, in the first copy.
    Tally(usize),
    /// A power of two.
    TallyCopies(usize),
    TallyStride(usize),
    RandomKey(usize),
    RandomBlock(usize),
}

/// One of the nested parallel loops that make up the grid.
pub(super) struct Axis {
    pub name: String,
    pub start: Formula,
    pub step: Formula,
    pub count: Formula,
}

/// How iterations are dealt to threads.
#[derive(Clone, Copy, Default, PartialEq)]
pub(super) enum Spread {
    /// Each block has a run of them.
    #[default]
    Chunks,
    /// Each thread has every so-many-th.
    Strides,
    /// Each warp takes the next 32 whenever it is free.
    Claims,
}

pub(super) struct ScratchArray {
    pub key: u64,
    pub element_bytes: usize,
    /// It must hold the largest of these.
    pub sizes: Vec<Formula>,
}

pub(super) struct Fault {
    pub kind: ErrorKind,
    pub message: Recipe,
    /// The inlined functions that it is in, innermost first, and then its place in the loop's own code.
    pub trace: Vec<(Span, Rc<str>)>,
    pub span: Span,
}

pub(super) struct Print {
    pub positional: Vec<Recipe>,
    pub keywords: Vec<(Rc<str>, Recipe)>,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Combine {
    Add,
    Mul,
    And,
    Or,
    Xor,
    /// Python's, which pass over a NaN.
    Max,
    Min,
    /// NumPy's, which keep it.
    Maximum,
    Minimum,
}

impl Combine {
    pub fn reduction(self) -> Reduction {
        match self {
            Combine::Add => Reduction::Sum,
            Combine::Mul => Reduction::Product,
            Combine::And => Reduction::And,
            Combine::Or => Reduction::Or,
            Combine::Xor => Reduction::Xor,
            Combine::Max | Combine::Maximum => Reduction::Max,
            Combine::Min | Combine::Minimum => Reduction::Min,
        }
    }

    /// Whether the result is one of the terms.
    pub fn is_choice(self) -> bool {
        matches!(self.reduction(), Reduction::Max | Reduction::Min)
    }
}

/// A variable that a parallel loop reduces into.
#[derive(Clone)]
pub(super) struct Reduced {
    pub name: Name,
    pub combine: Combine,
    pub ty: NumType,
    /// Whether a float follows the same sum or product, to show if the integer wrapped.
    pub has_shadow: bool,
    /// Where the status has its parts, then whether any term came, then the shadow.
    pub word: usize,
}

impl Reduced {
    pub fn words(&self) -> usize {
        self.ty.dtype.parts() + 1 + usize::from(self.has_shadow)
    }

    pub fn depends_on_order(&self) -> bool {
        self.ty.kind() >= Kind::Float && !self.combine.is_choice()
    }
}

/// Where the interpreter takes over from a sequential loop.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Exit {
    Interrupted,
    /// A `for` loop has used all its items.
    Finished,
    /// At the start of a turn of the loop with this span.
    Turn(Span),
    Statement(Span),
}

impl Exit {
    pub fn span(self) -> Option<Span> {
        if let Exit::Turn(span) | Exit::Statement(span) = self { Some(span) } else { None }
    }
}

/// What a sequential loop keeps up to date for the interpreter.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Kept {
    Variable(Slot),
    /// What a `for` loop runs over, and the position of its present item. A position has no recipe.
    Iterable(Span),
    Position(Span),
}
