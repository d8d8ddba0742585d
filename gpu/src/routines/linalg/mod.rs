//! Factorisations and solves, and who computes them: a generated kernel, the host, or cuSOLVER.
//!
//! Invariant: sizes alone make the choice, unless a library is missing. All three fill the same record for each matrix,
//! and compute in double precision as NumPy does, unless fast maths is on.

mod elimination;
mod householder;
mod jacobi;
mod least_squares;
mod rows;
mod team;
mod vendor;

use frit_dense::{Operation, Problem};

use super::host::{Job, failed, field, through_host};
use crate::array::{Array, DType, Layout, shape_text};
use crate::derive::Rule;
use crate::error::{Result, bail};
use crate::graph::{Invocation, Routine};
use crate::runtime::Runtime;

/// The host is through a matrix that takes this many multiply-adds about as soon as cuSOLVER, and needs no loading.
const HOST_WORK: usize = 1 << 24;

/// One core takes a few tenths of a second over this many multiply-adds, or over this many entries of a thin matrix.
const LONG_WORK: usize = 1 << 31;
const LONG_ENTRIES: usize = 1 << 25;

/// Eigenvalues and singular values take this much longer for each multiply-add, since few are in products.
const ITERATION_SLOWNESS: usize = 8;

/// A kernel takes any matrix with sides up to the first, and stacks of at least `STACK` up to the second.
const KERNEL_SIDES: [usize; 2] = [16, 256];
const STACK: usize = 8;

/// Rotations take a thread for each matrix, so they need small matrices, and this many for each row of one.
const ROTATED_SIDE: usize = 32;
const ROTATED_STACK: usize = 16;

/// Row numbers are kept as floats, of which the narrowest count this far.
const MOST_PIVOTS: usize = 1 << 24;

impl Runtime {
    /// Does `operation` on each matrix of `a`, and returns views of the four [parts](Problem::parts) of the results.
    /// `sides`, for the solves, has as many matrices of the same dtype. Otherwise `k` is the problem's.
    pub fn factor(&self, operation: Operation, a: &Array, sides: Option<&Array>, k: usize) -> Result<[Array; 4]> {
        let inputs: Vec<&Array> = [a].into_iter().chain(sides).collect();
        if inputs.iter().any(|input| self.is_traced(input)) {
            let mut parts = self.untraced(|| self.factor(operation, a, sides, k))?;
            // Pivots and failures change only by jumps.
            let varying = if operation == Operation::Lu { 1 } else { 3 };
            for (part, array) in parts.iter_mut().enumerate().take(varying).filter(|(_, array)| array.size() > 0) {
                *array = self.by_rule(Rule::Factor { operation, k, part }, &inputs, || Ok(array.clone()))?;
            }
            return Ok(parts);
        }
        let (Some((stack, &[m, n])), Some(_)) = (a.shape().split_last_chunk(), field(a.dtype())) else {
            bail!(Type, "linear algebra cannot take a {} array of shape {}", a.dtype().name(), shape_text(a.shape()));
        };
        let k = sides.and_then(|sides| sides.shape().last().copied()).unwrap_or(k);
        let fits = |sides: &Array| sides.shape() == [stack, &[m, k]].concat() && sides.dtype() == a.dtype();
        let is_valid = match operation {
            Operation::Solve | Operation::Triangular { .. } => m == n && sides.is_some_and(fits),
            _ if sides.is_some() => false,
            Operation::Lu => m <= MOST_PIVOTS || a.dtype().real() == DType::Float64,
            Operation::Permutation => n == 1,
            Operation::Cholesky => m == n,
            Operation::Qr => [0, m.min(n), m].contains(&k),
            Operation::Svd => m >= n && [0, n, m].contains(&k),
            Operation::Eigh | Operation::Eig => m == n && [0, n].contains(&k),
        };
        if !is_valid {
            bail!(Value, "{} cannot take an array of shape {}", name(operation), shape_text(a.shape()));
        }
        let problem = Problem { operation, m, n, k };
        let dtype = if operation == Operation::Eig { a.dtype().promote(DType::Complex64) } else { a.dtype() };
        let (offsets, parts) = (problem.offsets(), problem.parts());
        let shape = [stack, &[offsets[4]]].concat();
        let records = if m * n == 0 || sides.is_some_and(|_| k == 0) {
            self.full(&shape, crate::Scalar::from(false).cast(dtype))?
        } else if let Some(records) = self.tiny_factor(problem, &inputs, &shape, dtype)? {
            records
        } else {
            // The host widens for itself, a matrix at a time.
            let widens = self.device_for(inputs.iter().copied())?.target().has_warps() && !self.fast_math();
            let working = |dtype: DType| if widens { dtype.promote(DType::Float64) } else { dtype };
            let prepare =
                |input: &&Array| self.as_dtype(&self.contiguous(&input.matrices_transposed())?, working(input.dtype()));
            let inputs = inputs.iter().map(prepare).collect::<Result<Vec<_>>>()?;
            let records = self.routine(Factor(problem), &inputs.iter().collect::<Vec<_>>(), &shape, working(dtype))?;
            self.as_dtype(&records, dtype)?
        };
        Ok([0, 1, 2, 3].map(|part| {
            let ([rows, columns], rank) = (parts[part], [2, 2, 1, 0][part]);
            let own = [(rows, 1), (columns, rows as i64)].into_iter().take(rank);
            let axes = records.layout().axes().take(stack.len()).chain(own);
            records.with_layout(Layout::from_axes(axes, offsets[part] as i64))
        }))
    }

    fn tiny_factor(&self, problem: Problem, inputs: &[&Array], shape: &[usize], dtype: DType) -> Result<Option<Array>> {
        let Some(field) = field(inputs[0].dtype()) else { return Ok(None) };
        let (a, sides) = (inputs[0].matrices_transposed(), inputs.get(1).map(|sides| sides.matrices_transposed()));
        self.tiny_routine(&[&a, sides.as_ref().unwrap_or(&a)][..inputs.len()], shape, dtype, |inputs, output| {
            let inputs = [inputs[0], inputs.get(1).copied().unwrap_or_default()];
            let done = frit_dense::factor(field, problem, inputs, output, 1, self.interrupt().flag());
            done.map_err(|why| failed(why, name(problem.operation)))
        })
    }
}

fn name(operation: Operation) -> &'static str {
    match operation {
        Operation::Lu => "lu",
        Operation::Permutation => "pivots",
        Operation::Solve => "solve",
        Operation::Triangular { .. } => "solve_triangular",
        Operation::Cholesky => "cholesky",
        Operation::Qr => "qr",
        Operation::Svd => "svd",
        Operation::Eigh => "eigh",
        Operation::Eig => "eig",
    }
}

/// Takes contiguous stacks of transposed matrices, and gives a record for each.
struct Factor(Problem);

/// A problem on a GPU.
#[derive(Clone, Copy)]
struct Stack {
    problem: Problem,
    dtype: DType,
    count: usize,
    matrices: u64,
    /// The right sides, if there are any.
    sides: u64,
    records: u64,
}

impl Routine for Factor {
    fn name(&self) -> &'static str {
        name(self.0.operation)
    }

    fn run(&self, call: &Invocation<'_>) -> Result<()> {
        let (problem, device, first) = (self.0, call.device, &call.inputs[0]);
        let count = call.output.layout.size() / problem.offsets()[4];
        let sides = call.inputs.get(1).map_or(0, |sides| sides.address());
        let stack = Stack {
            problem,
            dtype: first.dtype,
            count,
            matrices: first.address(),
            sides,
            records: call.output.address(),
        };
        if device.target().has_warps() && (by_kernel(call, stack)? || vendor::factor(device, stack)?) {
            return device.pace(problem.work().saturating_mul(count) as u64 / 8);
        }
        let (field, name) = (field(first.dtype).expect("checked when built"), self.name());
        through_host(call, name, stack.is_long(), move |Job { inputs, output, threads, stop }| {
            let inputs = [inputs[0], inputs.get(1).copied().unwrap_or_default()];
            frit_dense::factor(field, problem, inputs, output, threads, stop).map_err(|why| failed(why, name))
        })
    }
}

impl Stack {
    /// Whether one matrix may take so long, on the host or on a slow card, that an interrupt must not wait for it.
    fn is_long(self) -> bool {
        let Problem { operation, m, n, .. } = self.problem;
        let is_iterative = matches!(operation, Operation::Svd | Operation::Eigh | Operation::Eig);
        let slowness = self.dtype.parts().pow(2) * if is_iterative { ITERATION_SLOWNESS } else { 1 };
        self.problem.work().saturating_mul(slowness) > LONG_WORK || m * n > LONG_ENTRIES
    }
}

fn by_kernel(call: &Invocation<'_>, stack: Stack) -> Result<bool> {
    let (Problem { operation, m, n, k }, side) = (stack.problem, stack.problem.m.max(stack.problem.n));
    let suits = |count: usize| side <= KERNEL_SIDES[usize::from(count >= STACK)];
    let launch = match operation {
        _ if stack.count.saturating_mul(k.max(1)).max(stack.problem.offsets()[4]) > i32::MAX as usize => {
            return Ok(false);
        }
        Operation::Permutation => elimination::permutation,
        Operation::Lu if suits(stack.count) => elimination::lu,
        Operation::Cholesky if suits(stack.count) => elimination::cholesky,
        Operation::Solve | Operation::Triangular { .. } if suits(stack.count.max(k / (8 * m))) => elimination::solve,
        Operation::Qr if suits(stack.count) => householder::qr,
        Operation::Svd | Operation::Eigh if side <= ROTATED_SIDE && stack.count >= ROTATED_STACK * n => jacobi::rotate,
        _ => return Ok(false),
    };
    launch(call.device, stack).map(|()| true)
}
