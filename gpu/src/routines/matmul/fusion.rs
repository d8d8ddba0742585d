//! What a product by frit's own kernels takes in of the work around it: the expression for one operand, which is computed
//! as that is packed, and an epilogue. Where those kernels turn out not to apply, each gets a pass of its own.

use std::rc::Rc;

use crate::array::{Array, Layout};
use crate::device::Memory;
use crate::element::Elements;
use crate::error::Result;
use crate::graph::{Invocation, Strided};
use crate::kernel::{Sharing, Ty};
use crate::routines::block::Block;
use crate::routines::feed::Pass;
use crate::schedule::Epilogue;

/// An operand that is an expression.
#[derive(Clone, Copy)]
pub struct Computed {
    /// 0 for the left.
    pub side: usize,
    /// Whether its matrices are given transposed, so that the expression runs along its own memory.
    is_transposed: bool,
    shape: [usize; 3],
}

impl Computed {
    /// The larger of the stacks that are pending and repeat no matrix, and the view of it to fuse.
    pub fn choose(stacks: [&Array; 2]) -> Result<Option<(Computed, Array)>> {
        let may_fuse = |&side: &usize| {
            stacks[side].is_pending() && stacks[side].layout().axes().all(|(n, stride)| n == 1 || stride != 0)
        };
        let Some(side) = (0..2).filter(may_fuse).max_by_key(|&side| stacks[side].size()) else { return Ok(None) };
        let is_transposed = stacks[side].layout().strides[2] != 1;
        let view = stacks[side].permute(if is_transposed { &[0, 2, 1] } else { &[0, 1, 2] })?;
        Ok(Some((Computed { side, is_transposed, shape: [0, 1, 2].map(|axis| view.shape()[axis]) }, view)))
    }

    /// Both operands. This one lies as it would if its expression were stored in `buffer`.
    pub fn operands(&self, other: &Strided, buffer: u64) -> [Strided; 2] {
        let mut axes: Vec<_> = Layout::dense(&self.shape).axes().collect();
        axes.swap(1, 1 + usize::from(self.is_transposed));
        let mut operands =
            [Strided { buffer, dtype: other.dtype, layout: Rc::new(Layout::from_axes(axes, 0)) }, other.clone()];
        operands.swap(0, self.side);
        operands
    }
}

/// The call's fused input, in memory.
pub fn store_operand(call: &Invocation<'_>) -> Result<Memory> {
    let (pass, dtype) = (Pass::new(call), call.output.dtype);
    let stored = call.device.allocate(pass.producer.size() * dtype.size())?;
    pass.launch("matmul_operand", dtype, &[stored.address()], |feed| {
        let output = Elements::param(feed.block.b, dtype, Sharing::Plain);
        feed.sweep(feed.start, |index, values| output.store(index, values[0]));
    })?;
    Ok(stored)
}

/// Gives the epilogue a product that is in memory.
pub fn finish(call: &Invocation<'_>, epilogue: &Epilogue<'_>, product: &Memory) -> Result<()> {
    const PER_BLOCK: u32 = 4096;
    let (threads, dtype, size) =
        (call.device.target().block_threads(256), call.output.dtype, call.output.layout.size());
    let kernel = call.device.kernel(&("matmul_epilogue", dtype, epilogue), |b| {
        {
            let (block, ending) = (Block::new(&b, threads), epilogue.declare(&b));
            let (product, size) = (Elements::param(&b, dtype, Sharing::ReadOnly), b.param(Ty::I64));
            let start = block.number.to(Ty::I64) * PER_BLOCK;
            b.range(start + block.thread.to(Ty::I64), (start + PER_BLOCK).min(size), threads, |index| {
                ending.take(index, product.load(index));
            });
        }
        b.finish("matmul_epilogue", threads)
    })?;
    let args = [epilogue.args(), &[product.address(), size as u64]].concat();
    call.device.launch(&kernel, size.div_ceil(PER_BLOCK as usize), &args)
}
