//! Compiles a loop by interpreting its syntax tree on [`Sym`]s, which emits kernel IR as it goes. Functions are inlined.
//!
//! The code for a place often depends on what comes after it: a variable's type at the head of a loop, or whether an
//! array is ever written. So the compiler makes passes. Each starts from the [`Lessons`] of those before it, and adds
//! to them. Invariant: only a pass that learns nothing is kept.

mod arrays;
mod builtins;
mod control;
mod kernel;
mod scalars;
mod symbols;
mod syntax;

use std::hash::{BuildHasher, Hash};
use std::rc::Rc;

use frit_gpu::device::Target;
use frit_gpu::kernel::{Builder, Kernel, Ty, Val, Variable};
use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet};

use self::arrays::{Noted, Scratch, Strategy};
use self::control::{Jumps, Merge, MergePlan};
use self::kernel::{Accumulator, Grid, GridLessons, Progress, Reporting, SequentialLessons};
use self::symbols::{Cell, Facts, Frame, Int, Owner, Sym, register};
use super::formula::{Formula, INT32, Interval, within};
use super::inputs::Bound;
use super::patterns::{Input, NumType};
use super::program::{Argument, Program, Reduced};
use super::root::Root;
use super::usage::{Assigned, Liveness};
use super::{library, usage};
use frit_interp::{Error, Interpreter, Span};

/// Types settle in a few passes; this stops one that never would.
const MOST_PASSES: usize = 60;

/// The most expressions and statements in one kernel, with its calls inlined.
const MOST_STEPS: u32 = 60_000;
/// The most values in one kernel. The back ends take seconds over more.
const MOST_VALUES: u32 = 200_000;

/// Why compiling stopped.
pub(super) enum Stop {
    /// Control never gets past here. The enclosing merge carries on.
    Unreachable,
    /// The interpreter must run this.
    Unsupported(String, Span),
    /// The iterations of a parallel loop depend on each other.
    Dependence(Error),
    /// An error that has nothing to do with the loop's text, such as a failed device.
    Failed(Error),
}

type Step<T> = Result<T, Stop>;

impl From<frit_gpu::Error> for Stop {
    fn from(error: frit_gpu::Error) -> Stop {
        Stop::Failed(error.into())
    }
}

impl From<Error> for Stop {
    fn from(error: Error) -> Stop {
        Stop::Failed(error)
    }
}

/// Gives up on compiling, with the reason.
macro_rules! unsupported {
    ($compiler:expr, $($reason:tt)*) => { return Err($compiler.unsupported(format!($($reason)*))) };
}

use unsupported;

/// What differs from one path through the code to another.
#[derive(Clone, Default)]
struct State<'b> {
    /// The variables that the loop assigns. The root frame's others are inputs.
    variables: Rc<FxHashMap<Cell, Rc<Sym<'b>>>>,
    facts: Facts,
}

/// What earlier passes found out. Places in the code are known by their keys.
#[derive(Default)]
struct Lessons {
    inputs: Vec<Input>,
    merges: FxHashMap<u64, MergePlan>,
    liveness: FxHashMap<Span, Rc<Liveness>>,
    /// Variables that another frame reads.
    always_live: FxHashSet<Cell>,
    /// Loops whose counter picks a register, or an item of a tuple.
    unrolled: FxHashSet<u64>,
    /// Lists of operands in which a later one writes to memory, so that an earlier one cannot stay lazy.
    eager: FxHashSet<u64>,
    /// Scratch arrays that are not filled in order, and so are zeroed when they are made.
    zeroed_at_once: FxHashSet<Owner>,
    /// The type of the items of each list that is kept as a scratch array, once it has been given one.
    lists: FxHashMap<Owner, Option<NumType>>,
    /// Places that fail if a value that may be `None` is so.
    refuses_none: FxHashSet<Span>,
    /// Statements that look like updates of an element, and yet are a read and then a write.
    not_updates: FxHashSet<Span>,
    /// Extents that are compiled in.
    fixed: FxHashMap<Formula, i128>,
    /// Whether some array is too large for 32-bit offsets.
    is_wide: bool,
    /// The buffers that are written, each by its first input.
    written: FxHashMap<usize, Strategy>,
    /// The most words that a failed check reports, and that a `print` does.
    fault_words: usize,
    print_words: usize,
    grid: GridLessons,
    reductions: Vec<Reduced>,
    sequential: SequentialLessons,
}

/// Choices that hold for all the passes.
#[derive(Clone, Copy)]
pub(super) struct Options {
    pub target: Target,
    pub fast_math: bool,
    /// Whether to rely on what seldom changes: that an extent is very small, so that arrays can live in registers, or
    /// that one is as large as another, so that an index needs no check.
    pub specialises: bool,
}

struct Compiler<'a, 'b> {
    b: &'b Builder,
    interp: &'a mut Interpreter,
    bound: &'a mut Bound,
    lessons: &'a mut Lessons,
    options: Options,
    root: Root<'a>,
    assigned: Vec<Assigned>,
    /// Whether this pass has learned something, and so is not the last.
    is_stale: bool,
    /// Whether it has changed a type in a way that the plans of merges, which only grow, must not keep.
    forgets_merges: bool,
    program: Program,

    frame: Rc<Frame>,
    state: State<'b>,
    span: Span,
    merges: Vec<Merge<'b>>,
    jumps: Jumps,
    /// Tells apart the copies that inlining and unrolling make of one place.
    path: u64,
    visits: FxHashMap<u64, u32>,
    steps: u32,
    /// Reading this gives a new value, later than all that exist.
    clock: Variable<'b>,
    arguments: FxHashMap<Argument, Val<'b>>,
    opened: FxHashMap<usize, Sym<'b>>,
    /// The open loops with a small constant number of turns: each one's key, and that number.
    short_loops: Vec<(u64, i128)>,
    /// The integers that the host can compute, and that may be the limits of loops.
    invariants: Vec<Int<'b>>,
    /// The results of `min` and `max`.
    extremes: FxHashSet<frit_gpu::kernel::Value>,
    /// For each product with an invariant, that invariant.
    products: FxHashMap<u32, Int<'b>>,
    /// Counts the writes to arrays so far, and says which was the last for each buffer.
    effects: u32,
    last_writes: FxHashMap<Owner, u32>,
    scratch: Scratch<'b>,
    accesses: Vec<Noted>,
    reporting: Reporting<'b>,
    grid: Grid<'b>,
    accumulators: Vec<Accumulator<'b>>,
    sequential: Progress<'b>,
}

/// Returns the inputs that it looked at, whether or not it succeeds.
pub(super) fn compile(
    interp: &mut Interpreter,
    root: Root<'_>,
    options: Options,
    bound: &mut Bound,
    inputs: Vec<Input>,
) -> (Vec<Input>, Step<Program>) {
    let mut lessons = Lessons { inputs, is_wide: !options.target.is_gpu, ..Lessons::default() };
    let mut outcome = Err(Stop::Unsupported("its types never settle".into(), root.span()));
    for _ in 0..MOST_PASSES {
        let b = Builder::new(options.fast_math);
        let mut compiler = Compiler::new(&b, interp, bound, &mut lessons, options, root);
        let result = if let Root::Parallel(each) = root { compiler.parallel(each) } else { compiler.sequential() };
        let Compiler { is_stale, forgets_merges, program, span, .. } = compiler;
        if forgets_merges {
            lessons.merges.clear();
        }
        if is_stale && !matches!(result, Err(Stop::Failed(_))) {
            continue;
        }
        outcome = result.and_then(|threads| match program.arguments.len() as u32 {
            ..=Kernel::MAX_PARAMS => Ok(program.with_kernel(b.finish(root.kernel_name(), threads))),
            _ => Err(Stop::Unsupported("it uses too many values from outside".into(), span)),
        });
        break;
    }
    (lessons.inputs, outcome)
}

impl<'a, 'b> Compiler<'a, 'b> {
    fn new(
        b: &'b Builder,
        interp: &'a mut Interpreter,
        bound: &'a mut Bound,
        lessons: &'a mut Lessons,
        options: Options,
        root: Root<'a>,
    ) -> Compiler<'a, 'b> {
        let liveness = lessons.liveness.entry(root.span()).or_insert_with(|| Rc::new(root.liveness()));
        let frame = Frame {
            id: Frame::ROOT,
            def: None,
            is_library: interp.in_library(),
            captures: Vec::new(),
            liveness: liveness.clone(),
            caller: None,
            is_captured: false.into(),
        };
        Compiler {
            b,
            interp,
            bound,
            options,
            root,
            assigned: usage::assigned(root.target(), root.body()),
            is_stale: false,
            forgets_merges: false,
            program: Program::default(),
            frame: Rc::new(frame),
            state: State::default(),
            span: root.span(),
            merges: Vec::new(),
            jumps: Jumps::default(),
            path: 0,
            visits: FxHashMap::default(),
            steps: 0,
            clock: register(b, Ty::U32),
            arguments: FxHashMap::default(),
            opened: FxHashMap::default(),
            short_loops: Vec::new(),
            invariants: Vec::new(),
            extremes: FxHashSet::default(),
            products: FxHashMap::default(),
            effects: 0,
            last_writes: FxHashMap::default(),
            scratch: Scratch::default(),
            accesses: Vec::new(),
            reporting: Reporting::new(b),
            grid: Grid::new(b),
            accumulators: Vec::new(),
            sequential: Progress::new(b),
            lessons,
        }
    }

    fn is_parallel(&self) -> bool {
        self.root.is_parallel()
    }

    /// A name for this point of the compiled code, the same in every pass.
    fn key(&mut self) -> u64 {
        let place = hash(&(self.path, self.span));
        let visits = self.visits.entry(place).or_default();
        *visits += 1;
        hash(&(place, *visits)) | 1
    }

    /// Compiles one of several copies of some code.
    fn as_copy<T>(&mut self, copy: impl Hash, work: impl FnOnce(&mut Self) -> T) -> T {
        let outer = self.path;
        self.path = hash(&(outer, self.span, copy));
        let result = work(self);
        self.path = outer;
        result
    }

    /// Compiles the code at `span`.
    fn at<T>(&mut self, span: Span, work: impl FnOnce(&mut Self) -> Step<T>) -> Step<T> {
        self.steps += 1;
        if self.steps > MOST_STEPS || (self.steps.is_multiple_of(16) && self.clock.get().id().0 > MOST_VALUES) {
            unsupported!(self, "it is too long once its calls are inlined");
        }
        let outer = std::mem::replace(&mut self.span, span);
        let result = stacker::maybe_grow(1 << 19, 8 << 20, || work(self));
        self.span = outer;
        result
    }

    /// The innermost place in the user's own code.
    fn users_span(&self) -> Span {
        let (mut frame, mut span) = (&self.frame, self.span);
        while let Some((caller, call)) = frame.caller.as_ref().filter(|_| frame.is_library) {
            (frame, span) = (caller, *call);
        }
        span
    }

    fn unsupported(&self, reason: String) -> Stop {
        let callers = self.frame.and_callers();
        let called = callers.take_while(|frame| frame.is_library).filter_map(|frame| frame.def.as_ref()).last();
        let reason = match called.filter(|_| std::env::var_os("FRIT_LIBRARY_TRACE").is_none()) {
            Some(def) => format!("{}() cannot be compiled for these arguments", library::public_name(&def.name)),
            None => reason,
        };
        Stop::Unsupported(reason, self.users_span())
    }

    /// The error for an operation that has no compiled form on this value.
    fn unexpected(&self, doing: &str, sym: &Sym<'b>) -> Stop {
        match sym {
            Sym::Running(running) => self.carried(running),
            _ => self.unsupported(format!("{doing} {} has no compiled form", sym.description())),
        }
    }

    fn argument(&mut self, argument: Argument, ty: Ty) -> Val<'b> {
        let (b, arguments) = (self.b, &mut self.program.arguments);
        *self.arguments.entry(argument.clone()).or_insert_with(|| {
            arguments.push(argument);
            b.param(ty)
        })
    }

    /// An integer that the host computes.
    fn invariant(&mut self, formula: Formula, bounds: Interval) -> Int<'b> {
        if let Some(&value) = self.lessons.fixed.get(&formula) {
            self.program.assume(formula, value, true);
            return self.int(value);
        }
        let ty = self.holder_for(bounds);
        let int = Int::new(self.argument(Argument::Formula(formula.clone(), ty), ty), bounds, formula);
        self.invariants.push(int.clone());
        int
    }

    /// Whether the host can tell that a condition fails now. If so, the program is only for inputs that make it fail.
    fn assume_false(&mut self, condition: &Formula) -> bool {
        let is_false = condition.is_invariant && self.bound.evaluate(condition, &[]) == (0, 0);
        if is_false {
            self.program.assume(condition.clone(), 0, true);
        }
        is_false
    }

    /// A GPU takes two instructions for most 64-bit operations. A CPU would spend more on extending narrow values.
    fn register_for(&self, bounds: Interval) -> Ty {
        if self.options.target.is_gpu && within(bounds, INT32) { Ty::I32 } else { Ty::I64 }
    }

    /// The same for an integer that is only held, and so may be a `uint64`.
    fn holder_for(&self, bounds: Interval) -> Ty {
        if bounds.1 > i64::MAX.into() { Ty::U64 } else { self.register_for(bounds) }
    }

    /// The type of offsets into arrays.
    fn offset_type(&self) -> Ty {
        if self.lessons.is_wide { Ty::I64 } else { Ty::I32 }
    }

    fn set_cell(&mut self, cell: Cell, sym: Sym<'b>) {
        Rc::make_mut(&mut self.state.variables).insert(cell, Rc::new(sym));
    }

    fn buffer_of(&self, owner: Owner) -> Owner {
        match owner {
            Owner::Input(input) => Owner::Input(self.array_pattern(input).buffer),
            scratch => scratch,
        }
    }
}

fn hash(value: &impl Hash) -> u64 {
    // FxHash leaves its low bits poorly mixed, and keys are hashed again.
    FxBuildHasher.hash_one(value).wrapping_mul(0x9e37_79b9_7f4a_7c15).rotate_left(29)
}
