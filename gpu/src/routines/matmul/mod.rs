//! Matrix products: NumPy's rules for their shapes, and who computes them.

mod engine;
mod fusion;
mod host;
mod packed;
mod parts;
mod tiled;

use super::fold::at_least_single;
use crate::array::{Array, DType, Kind, Layout, MAX_RANK, Shape, broadcast_shapes, shape_text};
use crate::cuda::Cuda;
use crate::cuda::libraries::{Cublas, Gemm, Matrices};
use crate::derive::Rule;
use crate::device::{Device, Memory};
use crate::element::{Func, Reduction};
use crate::error::{Result, bail};
use crate::graph::{Invocation, Routine, Strided};
use crate::runtime::Runtime;
use fusion::Computed;

const SIGNATURE: &str = "(n?,k),(k,m?)->(n?,m?)";

/// Tiles gain nothing on matrices that take no more multiply-adds than this, or have no more results than that.
const TINY_WORK: usize = 512;
const FEW_RESULTS: usize = 16;

/// Nor on the product of a matrix no larger than this on each side with any other, which is bound by memory.
const NARROW_SIDE: usize = 4;
/// With fewer multiply-adds than this, frit's own kernel is about as quick, and saves loading cuBLAS.
const WORTH_CUBLAS: usize = 1 << 25;
/// An epilogue makes a kernel to compile, which is repaid from this many results for each multiprocessor.
const WORTH_AN_EPILOGUE: usize = 1 << 15;

impl Runtime {
    /// `a @ b`.
    pub fn matmul(&self, a: &Array, b: &Array) -> Result<Array> {
        if let Some(product) = self.tiny_product(a, b)? {
            return Ok(product);
        }
        if let Some(operand) = [a, b].iter().position(|array| array.rank() == 0) {
            bail!(
                Value,
                "matmul: Input operand {operand} does not have enough dimensions (has 0, gufunc core with signature \
                 {SIGNATURE} requires 1)"
            );
        }
        let left = if a.rank() == 1 { a.insert_axis(0)? } else { a.clone() };
        let right = if b.rank() == 1 { b.insert_axis(1)? } else { b.clone() };
        let ((left_stack, [m, k]), (right_stack, [rows, n])) = (split(&left), split(&right));
        let shapes = || format!("shapes {} and {}", shape_text(a.shape()), shape_text(b.shape()));
        if rows != k {
            bail!(
                Value,
                "matmul: Input operand 1 has a mismatch in its core dimension 0, with gufunc signature {SIGNATURE} \
                 (size {rows} is different from {k}): {}",
                shapes()
            );
        }
        let Ok(stack) = broadcast_shapes(&[left_stack, right_stack]) else {
            bail!(Value, "operands could not be broadcast together with {}", shapes());
        };
        let matrix = [(a, m), (b, n)].into_iter().filter_map(|(array, extent)| (array.rank() > 1).then_some(extent));
        let shape: Shape = stack.iter().copied().chain(matrix).collect();
        let product = match as_one_product(&left, &right) {
            Some((rows, matrix)) => self.product_of_stacks(&rows, &matrix, &[])?,
            None => self.product_of_stacks(&left, &right, &stack)?,
        };
        self.reshape(&product, &shape)
    }

    /// The result's elements are in C order, under some shape.
    fn product_of_stacks(&self, a: &Array, b: &Array, stack: &[usize]) -> Result<Array> {
        let ([m, k], [_, n]) = (split(a).1, split(b).1);
        let (dtype, is_host) = (a.dtype().promote(b.dtype()), self.device_for([a, b])?.target().is_host());
        let results = m.saturating_mul(n);
        let is_tiny = results <= FEW_RESULTS || results.saturating_mul(k) <= TINY_WORK;
        let is_thin = m.min(n).min(k) <= 1 || is_tiny || m.min(n).max(k) <= NARROW_SIDE;
        // The terms of the sum take one more axis.
        let may_fuse = stack.len() + 3 <= MAX_RANK || k == 0;
        let product = if may_fuse && (is_thin || (dtype.kind() < Kind::Float && is_host)) {
            self.multiply_and_reduce(a, b, dtype)?
        } else {
            let working = if is_host { at_least_single(dtype) } else { dtype };
            self.stacked_product(&self.as_dtype(a, working)?, &self.as_dtype(b, working)?, stack)?
        };
        self.as_dtype(&product, dtype)
    }

    /// Fuses with what is around it, and reads a thin product's large operand once.
    fn multiply_and_reduce(&self, a: &Array, b: &Array, dtype: DType) -> Result<Array> {
        let working = at_least_single(dtype);
        let (a, b) = (self.as_dtype(a, working)?, self.as_dtype(b, working)?);
        let (a, b) = (a.insert_axis(a.rank())?, b.insert_axis(b.rank() - 2)?);
        let terms = self.apply_in_c_order(Func::Multiply, &[(&a).into(), (&b).into()])?;
        let reduction = if dtype == DType::Bool { Reduction::Or } else { Reduction::Sum };
        self.reduce(reduction, &terms, &[terms.rank() - 2], working)
    }

    fn stacked_product(&self, a: &Array, b: &Array, stack: &[usize]) -> Result<Array> {
        let count: usize = stack.iter().product();
        let stacked = |array: &Array| {
            let [rows, columns] = split(array).1;
            // A matrix with no unit stride is copied, which costs far less than the product then saves.
            let has_unit_stride = matches!(array.layout().strides[..], [.., x, y] if x.min(y) == 1);
            let array = if has_unit_stride { array.clone() } else { self.copy(array)? };
            self.reshape(&array.broadcast_to(&[stack, &[rows, columns]].concat())?, &[count, rows, columns])
        };
        let (mut a, mut b) = (stacked(a)?, stacked(b)?);
        // A stack times one matrix is one tall product, if its rows are evenly spaced.
        if count > 1
            && b.layout().strides[0] == 0
            && let Some(tall) = a.layout().reshaped(&[1, count * a.shape()[1], a.shape()[2]])
        {
            (a, b) = (a.with_layout(tall), b.pick(0, 0)?.insert_axis(0)?);
        }
        let shape = [a.shape()[0], a.shape()[1], b.shape()[2]];
        let work = shape.iter().fold(a.shape()[2], |work, &extent| work.saturating_mul(extent));
        let (device, dtype) = (self.device_for([&a, &b])?, a.dtype());
        let (by_cublas, target) =
            (work >= WORTH_CUBLAS && dtype.kind() >= Kind::Float && has_cublas(&device), device.target());
        let is_packed =
            !by_cublas && packed::engine(&target, dtype, [shape[0], shape[1], shape[2], a.shape()[2]]).is_some();
        let takes_epilogue = is_packed && work / a.shape()[2] >= WORTH_AN_EPILOGUE * target.processors as usize;
        self.by_rule(Rule::Product, &[&a, &b], || {
            let fused = if is_packed { Computed::choose([&a, &b])? } else { None };
            let inputs = fused.as_ref().map_or([&a, &b], |(computed, view)| [[&b, &a][computed.side], view]);
            let computed = fused.as_ref().map(|fused| fused.0);
            self.routine(Product { work, by_cublas, computed, takes_epilogue }, &inputs, &shape, dtype)
        })
    }
}

/// Two matrices whose product has the same elements in the same order, if one of the stacks is a single matrix and the
/// other's rows, or its lone columns, are evenly spaced.
fn as_one_product(a: &Array, b: &Array) -> Option<(Array, Array)> {
    let lone = |stack: &Array| {
        let (layout, matrix) = (stack.layout(), stack.rank() - 2);
        let is_lone = layout.axes().take(matrix).all(|(extent, _)| extent == 1);
        is_lone.then(|| stack.with_layout(Layout::from_axes(layout.axes().skip(matrix), layout.offset)))
    };
    let k = split(a).1[1];
    let rows = |stack: &Array| Some(stack.with_layout(stack.layout().reshaped(&[stack.size().checked_div(k)?, k])?));
    match (lone(a), lone(b)) {
        (None, Some(matrix)) => Some((rows(a)?, matrix)),
        (Some(matrix), None) if split(b).1[1] == 1 => Some((rows(b)?, matrix.transpose())),
        _ => None,
    }
}

/// The shape of the stack, and that of each matrix.
fn split(array: &Array) -> (&[usize], [usize; 2]) {
    let (stack, matrix) = array.shape().split_at(array.rank() - 2);
    (stack, [matrix[0], matrix[1]])
}

/// Takes two stacks of as many matrices, of one dtype.
struct Product {
    work: usize,
    /// Settled beforehand, so that an explanation, which has no device to ask, says what will run.
    by_cublas: bool,
    /// An operand that is fused, and so comes last.
    computed: Option<Computed>,
    takes_epilogue: bool,
}

impl Routine for Product {
    fn name(&self) -> &'static str {
        "matmul"
    }

    fn fused_inputs(&self) -> usize {
        self.computed.is_some().into()
    }

    fn takes_epilogue(&self) -> bool {
        self.takes_epilogue
    }

    fn run(&self, call: &Invocation<'_>) -> Result<()> {
        if self.computed.is_none() && call.epilogue.is_none() {
            self.multiply(call)?;
        } else {
            let computed = self.computed.map(|computed| computed.side).zip(call.producer);
            let gemm = gemm(call, &self.operands(call, 0));
            if !packed::multiply(call.device, &gemm, computed, call.epilogue)? {
                self.multiply_unfused(call)?;
            }
        }
        call.device.pace(self.work as u64 / 8)
    }
}

impl Product {
    /// Takes the buffer of the one that is computed.
    fn operands(&self, call: &Invocation<'_>, buffer: u64) -> [Strided; 2] {
        self.computed.map_or_else(
            || [0, 1].map(|side| call.inputs[side].clone()),
            |computed| computed.operands(&call.inputs[0], buffer),
        )
    }

    fn multiply(&self, call: &Invocation<'_>) -> Result<()> {
        let gemm = gemm(call, call.inputs);
        let is_done = host::multiply(call, &gemm)? || (self.by_cublas && by_cublas(call.device, &gemm)?);
        if is_done || packed::multiply(call.device, &gemm, None, None)? {
            Ok(())
        } else {
            tiled::multiply(call.device, &gemm)
        }
    }

    fn multiply_unfused(&self, call: &Invocation<'_>) -> Result<()> {
        let (device, bytes) = (call.device, call.output.layout.size() * call.output.dtype.size());
        let operand = call.producer.map(|_| fusion::store_operand(call)).transpose()?;
        let product = call.epilogue.map(|_| device.allocate(bytes)).transpose()?;
        let inputs = self.operands(call, operand.as_ref().map_or(0, Memory::address));
        let output =
            Strided { buffer: product.as_ref().map_or(call.output.buffer, Memory::address), ..call.output.clone() };
        self.multiply(&Invocation { device, inputs: &inputs, producer: None, epilogue: None, output })?;
        call.epilogue.zip(product).map_or(Ok(()), |(epilogue, product)| fusion::finish(call, &epilogue, &product))
    }
}

fn gemm(call: &Invocation<'_>, operands: &[Strided]) -> Gemm {
    let matrices = |array: &Strided| Matrices {
        address: array.address(),
        strides: [0, 1, 2].map(|axis| array.layout.strides[axis] as isize),
    };
    let [a, b, c] = [&operands[0], &operands[1], &call.output].map(matrices);
    let ([batch, m, n], k) = ([0, 1, 2].map(|axis| call.output.layout.shape[axis]), operands[0].layout.shape[2]);
    Gemm { dtype: call.output.dtype, batch, m, n, k, a, b, c, fast_math: call.device.fast_math() }
}

/// Loads cuBLAS for a card, or says once why that cannot be done.
fn has_cublas(device: &Device) -> bool {
    let Some(cuda) = device.backend_as::<Cuda>() else { return false };
    let open = |()| device.extension(|| Cublas::open(cuda)).as_ref().as_ref().map(drop).map_err(Clone::clone);
    let opened = Cublas::can_multiply_on(cuda).and_then(open);
    if let Err(diagnosis) = &opened {
        device.shared().notice(&format!("matrix products use frit's own, slower kernel: {diagnosis}"));
    }
    opened.is_ok()
}

fn by_cublas(device: &Device, gemm: &Gemm) -> Result<bool> {
    if !gemm.suits_cublas() || !(device.is_recording() || has_cublas(device)) {
        return Ok(false);
    }
    let mut is_done = device.is_recording();
    device.external("cuBLAS matmul", || {
        if let Some(cuda) = device.backend_as::<Cuda>()
            && let Ok(cublas) = &*device.extension(|| Cublas::open(cuda))
        {
            for (number, piece) in gemm.pieces(device.target().slice_limit()).iter().enumerate() {
                if number > 0 {
                    device.wait_cancellable()?;
                }
                // SAFETY: the handle is this device's, and the matrices are a routine's inputs and its separate output.
                is_done = unsafe { cublas.gemm(cuda, piece)? };
                if !is_done {
                    break;
                }
            }
        }
        Ok(())
    })?;
    Ok(is_done)
}
