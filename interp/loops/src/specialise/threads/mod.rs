//! A kernel by hand: one thread's run of the user's function, and the primitives behind `numba.cuda`.
//!
//! Invariant: a primitive here takes a number of several types as it is, with no branch, so that threads stay together.

mod coordinates;
mod meetings;
mod memory;
mod numbers;

use frit_gpu::kernel::{Meeting, Ty};
use frit_interp::ErrorKind;
use frit_interp::code::{Instr, Pc};

use super::builtins::Primitives;
use super::code::RETURN;
use super::symbols::{Frame, Int, Sym};
use super::{Specialiser, Staged, Stop};
use crate::formula::{CounterId, Formula};
use crate::inputs::Path;
use crate::nest::{Counter, Node, Shape, Threads};

/// The position among the given values of the blocks along the first axis, and of the first argument.
const GIVEN_BLOCKS: usize = 1;
const GIVEN_ARGUMENTS: usize = 4;

/// In bytes: each shared array starts where the widest element can.
const SHARED_ALIGNMENT: u32 = 16;

pub(super) const PRIMITIVES: Primitives = &[
    ("builtins._in_kernel", |this, _| Ok(this.flag(this.is_kernel()))),
    ("builtins._block_barrier", |this, _| this.barrier(Meeting::Block, &[])),
    ("builtins._grid_barrier", |this, _| this.barrier(Meeting::Grid, &[])),
    ("builtins._warp_barrier", |this, args| this.mask(&args[0]).and_then(|mask| this.barrier(Meeting::Warp, &[mask]))),
    ("builtins._block_count", |this, args| this.block_count(&args[0])),
    ("builtins._fence", |this, _| this.fence()),
    ("builtins._ballot", |this, args| this.ballot(&args[0], &args[1])),
    ("builtins._active_mask", |this, _| this.active_mask()),
    ("builtins._shuffle", |this, args| this.shuffle(args)),
    ("builtins._tile_product", |this, args| this.tile_product(args)),
    ("builtins._shared_array", |this, args| this.shared_array(&args[0], &args[1])),
    ("builtins._atomic", |this, args| this.atomic(args)),
    ("builtins._bits", |this, args| this.bits(&args[0], &args[1])),
    ("builtins._fused_multiply_add", |this, args| this.fused_multiply_add(args)),
];

impl<'b> Specialiser<'_, 'b> {
    pub(super) fn kernel(&mut self, arguments: usize) -> Staged<Counter> {
        let function = self.input(Path::Given(0))?;
        let args =
            (0..arguments).map(|at| self.input(Path::Given(GIVEN_ARGUMENTS + at))).collect::<Staged<Vec<_>>>()?;
        match self.call(&function, args.into()) {
            Ok(_) | Err(Stop::Unreachable) => self.verify_copies()?,
            Err(stop) => return Err(stop),
        }
        let position = self.b.opaque(Ty::U64).id();
        Ok(Counter { id: CounterId::ROOT, position, count: Formula::constant(1), test: None, axis: None })
    }

    pub(super) fn threads(&self) -> Option<Threads> {
        let shape = self.root.shape()?;
        let shared_bytes = shape.dynamic_bytes.next_multiple_of(SHARED_ALIGNMENT) + self.memory.shared_bytes;
        Some(Threads { name: self.root.code.name.clone(), shape, shared_bytes })
    }

    /// How the kernel is launched. A loop that asks is left to the interpreter, which says that it is no kernel.
    fn launch_shape(&self) -> Staged<Shape> {
        self.root.shape().ok_or_else(|| self.refusal("it uses what only a kernel can"))
    }

    /// Unlike [`Specialiser::unsupported`], it keeps its words inside the library.
    fn refusal(&self, reason: impl Into<String>) -> Stop {
        Stop::Unsupported(reason.into(), self.users_span())
    }

    pub(super) fn is_in_kernels_own_frame(&self) -> bool {
        self.is_kernel() && self.frame.caller.as_ref().is_some_and(|(caller, _)| caller.id == Frame::ROOT)
    }

    /// A `return` that skips some code is the usual way to drop the threads past an array's end.
    pub(super) fn end_thread(&mut self, pc: Pc, value: &Sym<'b>) -> Staged<Pc> {
        if !value.is_none() {
            return Err(self.fail(ErrorKind::TypeError, "a kernel cannot return a value: store it in an array"));
        }
        if self.frame.code.instrs[pc as usize..].iter().all(|instr| matches!(instr, Instr::Return(_))) {
            return self.go(RETURN, Sym::NONE);
        }
        self.nest.push(Node::Leave);
        Err(Stop::Unreachable)
    }

    /// Whether an integer from outside is compiled into a kernel, as Numba does with all but the arguments. Here a change
    /// is seen, and compiles it again.
    pub(super) fn is_setting(&self, input: usize) -> bool {
        match self.inferred.inputs[input].path {
            _ if !(self.is_kernel() && self.options.assumes) => false,
            Path::Variable(_) | Path::Constant(_) | Path::Captured(..) | Path::Default(..) => true,
            Path::Item(whole, _) | Path::Attribute(whole, _) => self.is_setting(whole),
            _ => false,
        }
    }

    /// Compiles in what the host computes now.
    pub(super) fn present_value(&mut self, invariant: &Formula) -> Int<'b> {
        let (value, _) = self.bound.evaluate(invariant);
        self.assume(invariant.clone(), value, true);
        self.int(value)
    }
}
