//! Large matrices by cuSOLVER and cuBLAS, one call after another.
//!
//! Invariant: the libraries overwrite what they are given, so they get copies. cuSOLVER gets only finite numbers, since
//! it can lose a NaN on the way to a pivot.

use std::rc::Rc;

use frit_dense::{Operation, Problem};

use super::{HOST_WORK, Stack, name};
use crate::array::DType;
use crate::cuda::libraries::{Cublas, Cusolver, Solver};
use crate::cuda::{Cuda, Diagnosis};
use crate::device::Device;
use crate::element::Elements;
use crate::error::Result;
use crate::kernel::{Atomic, Format, Sharing, Special, Ty};
use crate::routines::entry::from_real;

const THREADS: u32 = 128;

/// This many blocks of that size fill a multiprocessor.
const BLOCKS_PER_PROCESSOR: u32 = 16;

/// False if the host should do it instead.
pub(super) fn factor(device: &Rc<Device>, stack: Stack) -> Result<bool> {
    let Problem { operation, m, n, k } = stack.problem;
    // A triangular solve does little with each entry, so fetching the matrix is what costs.
    let work = stack.problem.work().max((m * n).saturating_mul(64));
    let suits = operation != Operation::Eig && work > HOST_WORK && m.saturating_mul(n.max(k)) <= i32::MAX as usize;
    if !suits {
        return Ok(false);
    }
    let title = format!(
        "{} {}",
        if matches!(operation, Operation::Triangular { .. }) { "cuBLAS" } else { "cuSOLVER" },
        name(operation)
    );
    let Some(cuda) = device.backend_as::<Cuda>() else {
        return device.external(&title, || Ok(())).map(|()| true);
    };
    let do_without = |diagnosis: &Diagnosis| {
        device.shared().notice(&format!("large matrices are factored and solved on the host: {diagnosis}"));
        Ok(false)
    };
    let mut is_done = false;
    if let Operation::Triangular { lower, unit } = operation {
        match &*device.extension(|| Cublas::open(cuda)) {
            Ok(cublas) => device.external(&title, || {
                is_done = each_matrix(device, stack, |[a, sides, x]| {
                    // SAFETY: the addresses are those of a matrix, its right sides and its record, on this device.
                    unsafe {
                        device.backend().copy(x, sides, n * k * stack.dtype.size())?;
                        cublas.trsm(cuda, stack.dtype, [n, k], [a, x], lower, unit)
                    }
                })?;
                Ok(())
            })?,
            Err(diagnosis) => return do_without(diagnosis),
        }
        return Ok(is_done);
    }
    if !is_finite(device, stack)? {
        return Ok(false);
    }
    match &*device.extension(|| Cusolver::open(cuda)) {
        Ok(cusolver) => {
            by_cusolver(device, &cusolver.solver(device, cuda, stack.dtype, stack.is_long()), stack, &title)
        }
        Err(diagnosis) => do_without(diagnosis),
    }
}

/// Whether every entry of the matrices is finite. It waits for them.
fn is_finite(device: &Rc<Device>, stack: Stack) -> Result<bool> {
    let dtype = stack.dtype.real();
    let kernel = device.kernel(&("find_non_finite", dtype), |b| {
        let parts = Elements::param(&b, dtype, Sharing::ReadOnly);
        let found = b.pointer_param(Format::Full(Ty::U32), Sharing::Plain);
        let (count, stride) = (b.param(Ty::U64), b.param(Ty::U64));
        let first = (b.special(Special::Block) * THREADS + b.special(Special::Thread)).to(Ty::U64);
        b.range(first, count, stride, |at| {
            b.when(!parts.load(at).re.abs().lt(f64::INFINITY), || _ = found.atomic(Atomic::Or, at.lit(0), 1));
        });
        b.finish("find_non_finite", THREADS)
    })?;
    let (found, blocks) = (device.allocate_zeroed(4)?, BLOCKS_PER_PROCESSOR * device.target().processors);
    let count = stack.count * stack.problem.m * stack.problem.n * stack.dtype.parts();
    device.launch(
        &kernel,
        blocks as usize,
        &[stack.matrices, found.address(), count as u64, (blocks * THREADS).into()],
    )?;
    let mut answer = [0; 4];
    found.read(0, &mut answer)?;
    Ok(answer == [0; 4])
}

/// Gives `work` the addresses of each matrix, its right sides and its record, until it declines.
fn each_matrix(device: &Device, stack: Stack, mut work: impl FnMut([u64; 3]) -> Result<bool>) -> Result<bool> {
    let Problem { m, n, k, .. } = stack.problem;
    let starts = [(stack.matrices, m * n), (stack.sides, m * k), (stack.records, stack.problem.offsets()[4])];
    for which in 0..stack.count {
        if which > 0 {
            device.wait_cancellable()?;
        }
        if !work(starts.map(|(start, step)| start + (which * step * stack.dtype.size()) as u64))? {
            return Ok(false);
        }
    }
    Ok(true)
}

fn by_cusolver(device: &Rc<Device>, solver: &Solver<'_>, stack: Stack, title: &str) -> Result<bool> {
    let (Problem { operation, m, n, k }, size) = (stack.problem, stack.dtype.size());
    let (offsets, rank) = (stack.problem.offsets(), m.min(n));
    let keeps_matrix = offsets[1] == m * n && !matches!(operation, Operation::Solve | Operation::Svd);
    let scratch = device.allocate(if keeps_matrix { 1 } else { m * n * size })?;
    // Pivots or real values, and two statuses: what the library writes in types of its own.
    let (values, statuses) = (device.allocate(8 * rank)?, device.allocate_zeroed(8)?);
    let (values, status) = (values.address(), statuses.address());
    each_matrix(device, stack, |[matrix, sides, record]| {
        let [first, second, vector, failed, _] = offsets.map(|offset| record + (offset * size) as u64);
        let (a, mut is_done) = (if keeps_matrix { first } else { scratch.address() }, false);
        device.external(title, || {
            let backend = device.backend();
            // SAFETY: each address has the room that `Problem::parts` or the allocations above give it.
            is_done = unsafe {
                backend.copy(a, matrix, m * n * size)?;
                match operation {
                    Operation::Lu => solver.getrf([m, n], a, values, status)?,
                    Operation::Solve => {
                        backend.copy(first, sides, n * k * size)?;
                        solver.getrf([n, n], a, values, status)?
                            && solver.getrs([n, k], a, values, first, status + 4)?
                    }
                    Operation::Cholesky => solver.potrf(n, a, status)?,
                    Operation::Qr if !solver.geqrf([m, n], a, vector, status)? => false,
                    Operation::Qr if k == 0 => true,
                    Operation::Qr => {
                        backend.zero(second, m * k * size)?;
                        backend.copy(second, a, m * rank * size)?;
                        solver.orgqr([m, k, rank], second, vector, status + 4)?
                    }
                    Operation::Svd => solver.gesvd([m, n, k], a, values, [first, second], status)?,
                    Operation::Eigh => solver.syevd(n, k > 0, a, values, status)?,
                    Operation::Permutation | Operation::Triangular { .. } | Operation::Eig => false,
                }
            };
            Ok(())
        })?;
        match operation {
            Operation::Lu => convert(device, (values, DType::Int32), (vector, stack.dtype), rank, 1)?,
            Operation::Svd | Operation::Eigh => {
                convert(device, (values, stack.dtype.real()), (vector, stack.dtype), n, 0)?
            }
            _ => {}
        }
        convert(device, (status, DType::Int32), (failed, stack.dtype), 1, 0)?;
        Ok(is_done)
    })
}

/// Copies real numbers into a record, less `origin`: LAPACK counts rows from 1.
fn convert(device: &Rc<Device>, from: (u64, DType), to: (u64, DType), count: usize, origin: u64) -> Result<()> {
    let kernel = device.kernel(&("convert", from.1, to.1), |b| {
        let (source, target) =
            (Elements::param(&b, from.1, Sharing::ReadOnly), Elements::param(&b, to.1, Sharing::Plain));
        let (count, origin) = (b.param(Ty::U32), b.param(Ty::U32).to(from.1.register()));
        let at = b.special(Special::Block) * THREADS + b.special(Special::Thread);
        b.when(at.lt(count), || target.store(at, from_real(to.1, source.load(at).re - origin)));
        b.finish("convert", THREADS)
    })?;
    device.launch(&kernel, count.div_ceil(THREADS as usize), &[from.0, to.0, count as u64, origin])
}
