//! Turns what a kernel computes into how it runs, and then into IR. One lowering serves the GPU and the CPU.

mod access;
mod bundle;
mod combine;
mod form;
mod fused;
mod lanes;
mod lower;
mod maps;
mod point;
mod producer;
mod rows;
mod simplify;
mod sparing;
pub mod stencil;
mod strips;
mod tiling;
mod totals;
mod weave;

use std::cell::RefCell;
use std::fmt;
use std::rc::{Rc, Weak};

pub use access::{Access, Ranges, dot, unravel};
pub use bundle::{Bundle, Manner};
use form::{Form, Word};
pub use fused::{Axis, Bound, Fused, Place, Role, Sink, Slot, Term, TermKind};
use point::Context;
pub use producer::{Epilogue, Producer, Source};
use smallvec::SmallVec;
use tiling::Grid;
pub use tiling::keeps_rows_whole;

use crate::array::Scalar;
use crate::device::{Compiled, Device, DeviceId, Effort, Key, Memory, Target};
use crate::error::Result;
use crate::kernel::{Builder, Kernel};

/// A function of at least this many instructions is worth a call, where compile time matters most.
pub const OUTLINED_COST: u32 = 16;

/// A GPU takes about as long over fewer elements than this as over one.
const SMALL_POINTS: f64 = 32768.0;

/// For each term, a comment for the generated code. May be empty.
pub type Notes = Vec<Option<String>>;

/// Whether a GPU takes about as long over this many elements as over one.
pub fn is_small(points: f64) -> bool {
    points < SMALL_POINTS
}

/// A kernel for one kind of device, with all that a launch needs but buffers and scalars.
pub struct Schedule {
    form: Form,
    grid: Grid,
    words: Vec<Word>,
    effort: Effort,
    last_compiled: LastCompiled,
}

/// The kernel last used here, so that a repeating loop skips the cache lookup. The cache may still evict it.
#[derive(Default)]
pub struct LastCompiled(RefCell<Option<(DeviceId, bool, Weak<Compiled>)>>);

impl LastCompiled {
    fn on(&self, device: &Device) -> Option<Rc<Compiled>> {
        let (id, fast_math, compiled) = self.0.borrow().clone()?;
        compiled.upgrade().filter(|_| id == device.id() && fast_math == device.fast_math() && !device.is_profiled())
    }

    fn or_compile(&self, device: &Device, compile: impl FnOnce() -> Result<Rc<Compiled>>) -> Result<Rc<Compiled>> {
        if let Some(compiled) = self.on(device) {
            return Ok(compiled);
        }
        let compiled = compile()?;
        self.0.replace(Some((device.id(), device.fast_math(), Rc::downgrade(&compiled))));
        Ok(compiled)
    }
}

impl Schedule {
    pub fn new(fused: &Fused, slots: &[Slot], target: &Target) -> Schedule {
        let (tiling, grid) = tiling::choose(fused, slots, target);
        let form = Form::new(fused, tiling, slots, target);
        let words = form.params().into_iter().map(|(param, _)| form.word(param, fused, &grid, slots)).collect();
        let effort = Effort { work: fused.work() as u64, may_stop: fused.overwritten.is_empty() };
        Schedule { form, grid, words, effort, last_compiled: LastCompiled::default() }
    }

    pub fn blocks(&self) -> usize {
        self.grid.blocks as usize
    }

    pub fn effort(&self) -> Effort {
        self.effort
    }

    pub fn is_cancellable(&self) -> bool {
        self.form.tiling.polls
    }

    /// The memory in which blocks that share rows leave their results.
    pub fn scratch(&self, device: &Rc<Device>) -> Result<Option<Memory>> {
        let allocate = || match self.form.scratch_bytes(&self.grid) {
            bytes if self.grid.has_own_counters() => device.allocate_zeroed(bytes + 4 * self.grid.tiles as usize),
            bytes => device.allocate(bytes),
        };
        self.form.tiling.split.then(allocate).transpose()
    }

    pub fn key(&self, device: &Device) -> Key {
        device.key(&self.form)
    }

    /// The kernel, if this schedule has last run on this device.
    pub fn compiled(&self, device: &Device) -> Option<Rc<Compiled>> {
        self.last_compiled.on(device)
    }

    pub fn compile(&self, device: &Device) -> Result<Rc<Compiled>> {
        self.last_compiled.or_compile(device, || device.kernel(&self.form, |b| self.build(b, &Notes::new())))
    }

    pub fn build(&self, b: Builder, notes: &Notes) -> Kernel {
        let context = Context::new(&b, &self.form, notes);
        let reduces = self.form.mask(Role::Inner) != 0;
        match reduces {
            true if self.form.tiling.in_strips => strips::build(&context),
            true => rows::build(&context),
            false => maps::build(&context),
        }
        let name = if reduces { "fused_reduce" } else { "fused_map" };
        b.finish(name, self.form.tiling.threads)
    }

    /// Takes the address of its scratch memory, and the number of its first counter.
    pub fn arguments(
        &self,
        device: &Device,
        scalars: &[Scalar],
        (scratch, first_counter): (u64, usize),
        address: impl Fn(usize) -> Result<u64>,
    ) -> Result<SmallVec<[u64; 32]>> {
        let fill = |word: &Word| match *word {
            Word::Fixed(value) => Ok(value),
            Word::Address(slot, offset) => Ok(address(slot)?.wrapping_add_signed(offset)),
            Word::Scalar(scalar, part) => Ok(scalars[scalar].words()[part]),
            Word::Direction => Ok(device.alternate_direction().into()),
            Word::Scratch(offset) => Ok(scratch + offset as u64),
            Word::Counters => Ok(device.counters()? + 4 * first_counter as u64),
            Word::CancelFlag => device.backend().cancel_flag(),
        };
        self.words.iter().map(fill).collect()
    }
}

impl fmt::Display for Schedule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let tiling = &self.form.tiling;
        let each = match (self.form.mask(Role::Outer), tiling.across) {
            (0, _) => "the whole array",
            (_, true) => "each column",
            (_, false) => "each row",
        };
        match (tiling.members, self.grid.splits) {
            _ if self.form.mask(Role::Inner) == 0 => f.write_str("element by element")?,
            (1, 1) => write!(f, "one thread for {each}")?,
            (members, 1) => write!(f, "{members} threads for {each}")?,
            (_, blocks) => write!(f, "{blocks} blocks for {each}, the last of which combines their results")?,
        }
        match tiling.lanes {
            _ if tiling.resident.is_some() => f.write_str(", which stays in registers"),
            Some(lanes) => write!(f, ", {} elements at a time", lanes.count),
            None => Ok(()),
        }
    }
}
