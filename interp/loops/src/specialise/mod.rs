//! Turns a loop's register code into a nest, for the types of its present inputs. It runs the code on [`Sym`]s, which
//! stand for values, and inlines the functions that it calls.
//!
//! A loop's body is gone through until the types at its head stop growing (`control`). The few choices that reach back
//! further, such as unrolling a loop, are [`Inferred`] for a fresh start. Invariant: no value ever takes a type that the
//! interpreter would not give it. Where the type depends on the path, the value carries a tag.

mod arrays;
mod builtins;
mod checks;
mod code;
mod control;
mod root;
mod scalars;
mod symbols;
mod threads;
mod words;

use std::collections::BTreeMap;
use std::hash::{BuildHasher, Hash};
use std::rc::Rc;

use frit_gpu::device::Target;
use frit_gpu::kernel::{Builder, Ty, Val};
use frit_interp::code::{Code, Pc};
use frit_interp::{Error, Interpreter, Span};
use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet};

use self::arrays::{Items, Loaded, Memory};
use self::code::Outline;
use self::control::Control;
pub use self::root::{Root, RootKind, Source};
use self::scalars::Integers;
use self::symbols::{Cell, Facts, Frame, Int, Owner, Sym, Truth};
use crate::Refusal;
use crate::formula::{Formula, INT32, Interval, within};
use crate::inputs::{Bound, Input, NumType, Pattern};
use crate::nest::{Argument, Nest, Variable, Writer};

/// Each start but the last infers something, and few loops need more than three.
const MOST_STARTS: usize = 32;

/// The most instructions in one nest, with its calls inlined.
const MOST_STEPS: u32 = 60_000;
/// The most values in one nest. The back ends take seconds over more.
const MOST_VALUES: u32 = 200_000;
/// The most instructions gone through in one start, with those of the attempts at loops that were thrown away.
const MOST_WORK: u32 = 10 * MOST_STEPS;

/// Why specialising stopped.
pub enum Stop {
    /// Control never gets past here. The enclosing merge carries on.
    Unreachable,
    /// The interpreter must run this.
    Unsupported(String, Span),
    /// An error that has nothing to do with the loop's text, such as a failed device.
    Failed(Error),
}

/// The result of running some code on symbols.
type Staged<T> = Result<T, Stop>;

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
    ($specialiser:expr, $($reason:tt)*) => { return Err($specialiser.unsupported(format!($($reason)*))) };
}

use unsupported;

/// What differs from one path through the code to another.
#[derive(Clone, Default)]
struct State<'b> {
    /// The variables that the loop assigns, and the temporaries. The root frame's other variables are inputs.
    variables: Rc<FxHashMap<Cell, Rc<Sym<'b>>>>,
    facts: Facts,
    /// The latest elements read from memory.
    loads: Rc<Vec<Loaded<'b>>>,
    /// The variables that a hot loop has assigned since its last checkpoint.
    unpublished: Vec<usize>,
}

/// What earlier starts found out. Places in the code are known by their keys.
#[derive(Default)]
struct Inferred {
    starts: usize,
    inputs: Vec<Input>,
    outlines: FxHashMap<*const Code, Rc<Outline>>,
    /// Variables that another frame reads.
    always_live: FxHashSet<Cell>,
    /// Loops whose counter picks a register or an item of a tuple, or that lengthen a list.
    unrolled: FxHashSet<u64>,
    /// Array expressions that are stored at once, since they or their operands are written before they are used.
    eager: FxHashSet<u64>,
    /// What each list in memory holds, and the types in those that hold several.
    lists: FxHashMap<Owner, Items>,
    mixed_types: Vec<NumType>,
    /// The names of the numbers that the loop assigns in instances from outside.
    assigned_fields: FxHashSet<Rc<str>>,
    /// Places that fail if a value that may be `None` is so.
    refuses_none: FxHashSet<Span>,
    /// Extents that are compiled in.
    fixed: FxHashMap<Formula, i128>,
    /// Whether some array is too large for 32-bit offsets.
    is_wide: bool,
    /// Whether some array may not lie in C order.
    has_other_orders: bool,
    /// Arrays whose order is in doubt, though they are used before they are made.
    doubted: FxHashSet<Owner>,
    /// The statements of a hot loop that are left to the interpreter, and why.
    interpreted: BTreeMap<Pc, Refusal>,
    /// A hot loop's small arrays that need an address, and the arrays that it appends to lists.
    in_memory: FxHashSet<Owner>,
    appended: FxHashSet<Owner>,
    /// The inputs that this start has found to be appended to.
    newly_appended: Vec<usize>,
}

#[derive(Clone, Copy)]
pub struct Options {
    pub target: Target,
    pub fast_math: bool,
    /// Whether to rely on what seldom changes: that an extent is very small, so that arrays can live in registers, or
    /// that one is as large as another, so that an index needs no check.
    pub assumes: bool,
}

/// Where in the inlined and unrolled code the specialiser is, and how much it has made.
#[derive(Clone, Copy, Default)]
struct Progress {
    /// Tells apart the copies of one place, and counts the keys given out within this one.
    path: u64,
    keys: u32,
    steps: u32,
    /// The values of attempts that were thrown away.
    dropped_values: u32,
}

struct Specialiser<'a, 'b> {
    b: &'b Builder,
    nest: Writer<'b>,
    interp: &'a mut Interpreter,
    bound: &'a mut Bound,
    inferred: &'a mut Inferred,
    options: Options,
    root: &'a Root<'a>,
    /// Whether something has been inferred that earlier code needed, so that this start is not the last.
    is_stale: bool,

    frame: Rc<Frame>,
    state: State<'b>,
    span: Span,
    progress: Progress,
    work: u32,

    variables: Vec<Variable>,
    arguments: Vec<(Argument, Val<'b>)>,
    assumptions: Vec<(Formula, i128, bool)>,
    opened: FxHashMap<usize, Sym<'b>>,
    control: Control<'b>,
    integers: Integers<'b>,
    memory: Memory<'b>,
}

/// `inputs` are those that `bound` has already. Returns all that it looked at, whether or not it succeeds.
pub fn specialise(
    interp: &mut Interpreter,
    root: &Root<'_>,
    options: Options,
    bound: &mut Bound,
    inputs: Vec<Input>,
) -> (Vec<Input>, Staged<Nest>) {
    let mut inferred = Inferred { inputs, is_wide: !options.target.prefers_32_bit_integers(), ..Inferred::default() };
    let outline = Rc::new(if root.shape().is_some() { Outline::of(root.code) } else { Outline::of_loop(root) });
    while inferred.starts < MOST_STARTS {
        inferred.starts += 1;
        let b = Builder::new(options.fast_math);
        let mut specialiser = Specialiser {
            b: &b,
            nest: Writer::new(&b),
            interp,
            bound,
            inferred: &mut inferred,
            options,
            root,
            is_stale: false,
            frame: Rc::new(Frame::root(root.code.clone(), outline.clone())),
            state: State::default(),
            span: root.span(),
            progress: Progress::default(),
            work: 0,
            variables: Vec::new(),
            arguments: Vec::new(),
            assumptions: Vec::new(),
            opened: FxHashMap::default(),
            control: Control::default(),
            integers: Integers::default(),
            memory: Memory::default(),
        };
        let result = specialiser.root_loop();
        let is_stale = specialiser.is_stale || specialiser.control.has_new_exits;
        if !is_stale || matches!(result, Err(Stop::Failed(_))) {
            let nest = result.and_then(|parallel| specialiser.finish(parallel));
            return (inferred.inputs, nest);
        }
        for list in inferred.newly_appended.drain(..) {
            (inferred.inputs[list].pattern, bound.arrays[list]) = (Pattern::Appended, None);
        }
    }
    (inferred.inputs, Err(Stop::Unsupported("its types never settle".into(), root.span())))
}

impl<'b> Specialiser<'_, 'b> {
    fn finish(self, parallel: Option<crate::nest::Counter>) -> Staged<Nest> {
        let offsets = self.offset_type();
        let mut nest = Nest {
            parallel,
            threads: self.threads(),
            body: self.nest.finish(),
            declarations: self.b.declarations(),
            arguments: self.arguments.into_iter().map(|(argument, value)| (argument, value.id())).collect(),
            variables: self.variables,
            assumptions: self.assumptions,
            prologue: None,
            interpreted: self.inferred.interpreted.values().cloned().collect(),
            offsets,
            fast_math: self.options.fast_math,
        };
        nest.remove_dead_code();
        if nest.parallel.is_none() {
            nest.hoist(self.options.assumes, |argument| self.bound.word(argument));
            root::keep_only_what_is_needed(&mut nest, self.root, self.inferred.has_other_orders)?;
        }
        debug_assert_eq!(nest.verify(), Ok(()), "\n{nest}");
        if cfg!(debug_assertions) && std::env::var_os("FRIT_PRINT_NESTS").is_some() {
            eprintln!("{nest}");
        }
        Ok(nest)
    }

    fn is_parallel(&self) -> bool {
        matches!(self.root.kind, RootKind::Parallel | RootKind::Kernel { .. })
    }

    fn is_kernel(&self) -> bool {
        self.root.shape().is_some()
    }

    /// A name for this point of the nest, the same in every attempt.
    fn key(&mut self) -> u64 {
        self.progress.keys += 1;
        hash(&(self.progress.path, self.progress.keys))
    }

    /// Specialises one of several copies of some code.
    fn as_copy<T>(&mut self, copy: impl Hash, work: impl FnOnce(&mut Self) -> T) -> T {
        let key = self.key();
        self.as_part((key, copy), work)
    }

    /// Specialises a part of the present copy that no other part of it shares a name with.
    fn as_part<T>(&mut self, name: impl Hash, work: impl FnOnce(&mut Self) -> T) -> T {
        let Progress { path, keys, .. } = self.progress;
        (self.progress.path, self.progress.keys) = (hash(&(path, name)), 0);
        let result = work(self);
        (self.progress.path, self.progress.keys) = (path, keys);
        result
    }

    /// Specialises the code at `span`.
    fn at<T>(&mut self, span: Span, work: impl FnOnce(&mut Self) -> Staged<T>) -> Staged<T> {
        (self.progress.steps, self.work) = (self.progress.steps + 1, self.work + 1);
        let values = self.b.value_count() - self.progress.dropped_values;
        if self.progress.steps > MOST_STEPS || values > MOST_VALUES || self.work > MOST_WORK {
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
        while let Some((caller, call)) = frame.caller.as_ref().filter(|_| frame.code.is_library) {
            (frame, span) = (caller, *call);
        }
        span
    }

    fn unsupported(&self, reason: String) -> Stop {
        let called =
            self.frame.and_callers().take_while(|frame| frame.code.is_library && frame.caller.is_some()).last();
        let reason = match called.filter(|_| std::env::var_os("FRIT_LIBRARY_TRACE").is_none()) {
            Some(frame) => format!("{}() cannot be compiled for these arguments", frame.code.name),
            None => reason,
        };
        Stop::Unsupported(reason, self.users_span())
    }

    /// The error for an operation that has no compiled form on this value.
    fn unexpected(&self, doing: &str, sym: &Sym<'b>) -> Stop {
        match sym {
            Sym::Running(running) => self.carried(running.variable),
            _ => self.unsupported(format!("{doing} {} has no compiled form", sym.description())),
        }
    }

    fn argument(&mut self, argument: Argument, ty: Ty) -> Val<'b> {
        if let Some((_, value)) = self.arguments.iter().find(|(known, _)| *known == argument) {
            return *value;
        }
        let value = self.b.opaque(ty);
        self.arguments.push((argument, value));
        value
    }

    /// An integer that the host computes.
    fn invariant(&mut self, formula: Formula, bounds: Interval) -> Int<'b> {
        if let Some(&value) = self.inferred.fixed.get(&formula) {
            self.assume(formula, value, true);
            return self.int(value);
        }
        let ty = self.holder_for(bounds);
        let int = Int::new(self.argument(Argument::Formula(formula.clone(), ty), ty), bounds, formula);
        self.integers.note_invariant(&int);
        int
    }

    /// Makes the nest one for inputs with which the formula equals `value`, or does not.
    fn assume(&mut self, formula: Formula, value: i128, is_equal: bool) {
        let assumption = (formula, value, is_equal);
        if !self.assumptions.contains(&assumption) {
            self.assumptions.push(assumption);
        }
    }

    /// Whether the host can tell that a condition fails now. If so, the nest is only for inputs that make it fail.
    fn assume_false(&mut self, condition: &Formula) -> bool {
        let is_false = condition.is_invariant && self.bound.evaluate(condition) == (0, 0);
        if is_false {
            self.assume(condition.clone(), 0, true);
        }
        is_false
    }

    /// The same for one that moves with the counters, and fails in every iteration.
    fn assume_never(&mut self, condition: &Formula) -> bool {
        let is_false = self.options.assumes && self.bound.evaluate(condition) == (0, 0);
        if is_false {
            self.assume(condition.clone(), 0, true);
        }
        is_false
    }

    /// Whether a hot loop or a kernel can take it that this never holds, which is then a fact.
    fn rules_out(&mut self, truth: &Truth<'b>) -> bool {
        let may_ask_host = !self.is_parallel() || self.is_kernel();
        let is_false = truth.constant() == Some(false) || (may_ask_host && self.assume_never(&truth.formula));
        if is_false {
            self.state.facts.rely_on(&truth.negated());
        }
        is_false
    }

    /// A GPU takes two instructions for most 64-bit operations. A CPU would spend more on extending narrow values.
    fn register_for(&self, bounds: Interval) -> Ty {
        if self.options.target.prefers_32_bit_integers() && within(bounds, INT32) { Ty::I32 } else { Ty::I64 }
    }

    /// The same for an integer that is only held, and so may be a `uint64`.
    fn holder_for(&self, bounds: Interval) -> Ty {
        if bounds.1 > i64::MAX.into() { Ty::U64 } else { self.register_for(bounds) }
    }

    /// The type of offsets into arrays.
    fn offset_type(&self) -> Ty {
        if self.inferred.is_wide { Ty::I64 } else { Ty::I32 }
    }

    fn set_cell(&mut self, cell: Cell, sym: Sym<'b>) {
        Rc::make_mut(&mut self.state.variables).insert(cell, Rc::new(sym));
    }

    fn take_cell(&mut self, cell: Cell) -> Option<Sym<'b>> {
        Rc::make_mut(&mut self.state.variables).remove(&cell).map(Rc::unwrap_or_clone)
    }
}

fn hash(value: &impl Hash) -> u64 {
    // FxHash leaves its low bits poorly mixed, and keys are hashed again.
    FxBuildHasher.hash_one(value).wrapping_mul(0x9e37_79b9_7f4a_7c15).rotate_left(29)
}
