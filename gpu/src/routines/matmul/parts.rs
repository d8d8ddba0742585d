//! A product with too few tiles to fill the device is cut along the summed axis, and a second kernel adds up the parts.

use std::rc::Rc;

use crate::array::DType;
use crate::cuda::libraries::Gemm;
use crate::device::{Device, Memory};
use crate::element::{Elements, Func, Signature, Slot};
use crate::error::Result;
use crate::kernel::{Sharing, Ty};
use crate::routines::block::Block;
use crate::routines::fold::at_least_single;

/// A part's length is a multiple of this.
pub const SHORTEST_PART: usize = 256;

pub struct Parts {
    pub count: usize,
    pub length: usize,
    /// Where the parts go, one after another. A lone part is the result.
    pub address: u64,
    pub dtype: DType,
    _partial: Memory,
}

impl Parts {
    /// As many as give at most `wanted` blocks, for a result of this many `tiles`.
    pub fn new(device: &Rc<Device>, gemm: &Gemm, tiles: usize, wanted: usize) -> Result<Parts> {
        let length = gemm.k.div_ceil((wanted / tiles).max(1)).next_multiple_of(SHORTEST_PART);
        let (count, sums) = (gemm.k.div_ceil(length), sum_dtype(gemm.dtype));
        let partial =
            device.allocate(if count > 1 { count * gemm.batch * gemm.m * gemm.n * sums.size() } else { 0 })?;
        let (address, dtype) = if count > 1 { (partial.address(), sums) } else { (gemm.c.address, gemm.dtype) };
        Ok(Parts { count, length, address, dtype, _partial: partial })
    }

    pub fn add_up(&self, device: &Device, gemm: &Gemm) -> Result<()> {
        if self.count <= 1 {
            return Ok(());
        }
        let (threads, size) = (device.target().block_threads(256), gemm.batch * gemm.m * gemm.n);
        let kernel = device.kernel(&("matmul_parts", gemm.dtype), |b| {
            add_parts(Block::new(&b, threads), gemm.dtype);
            b.finish("matmul_parts", threads)
        })?;
        let args = [self.address, gemm.c.address, size as u64, self.count as u64];
        device.launch(&kernel, size.div_ceil(threads as usize), &args)
    }
}

/// Narrow integers wrap just the same if they are narrowed at the end.
pub fn sum_dtype(dtype: DType) -> DType {
    if dtype.integer_range().is_some() && dtype.size() < 4 { DType::UInt32 } else { at_least_single(dtype) }
}

fn add_parts(block: Block<'_>, dtype: DType) {
    let (b, sums) = (block.b, sum_dtype(dtype));
    let (partial, output) = (Elements::param(b, sums, Sharing::ReadOnly), Elements::param(b, dtype, Sharing::Plain));
    let (size, parts) = (b.param(Ty::I64), b.param(Ty::I64));
    let index = block.number.to(Ty::I64) * block.threads + block.thread.to(Ty::I64);
    let add = Signature { func: Func::Add, inputs: [sums; 3], output: sums };
    b.when(index.lt(size), || {
        let sum = Slot::zero(b, sums);
        b.range(index, parts * size, size, |at| sum.set(add.apply(&[sum.get(), partial.load(at)])));
        output.store(index, sum.get().cast(dtype));
    });
}
