//! Matrix products by cuBLAS.
//!
//! Invariant: sums are kept in float32 or better, and float32 inputs are rounded to TF32 only under fast maths.

use std::ffi::{c_int, c_void};
use std::sync::Arc;

use frit_kernel::{DType, Result};

use super::Vendor;
use super::gemm::{Call, Gemm};
use super::library::{Library, call, type_letter};
use crate::cuda::driver::Context;
use crate::cuda::{Cuda, Diagnosis};

type Handle = *mut c_void;
type Scalar = *const c_void;

/// The oldest card on which `cublasGemmEx` runs.
const GEMM_EX_CAPABILITY: u32 = 50;

// From cublas_api.h.
const ALLOC_FAILED: u32 = 3;
const ARCH_MISMATCH: u32 = 8;
const NOT_SUPPORTED: u32 = 15;
const DISALLOW_REDUCED_PRECISION_REDUCTION: c_int = 16;
const DEFAULT_ALGORITHM: c_int = -1;
const COMPUTE_32F: c_int = 68;
const COMPUTE_64F: c_int = 70;
const COMPUTE_32F_FAST_TF32: c_int = 77;

/// A handle for one device, working in its queue.
pub struct Cublas {
    handle: Handle,
    library: &'static Library,
    context: Arc<dyn Context>,
}

impl Cublas {
    /// Refuses a card that is too old for [`Cublas::gemm`]. It loads nothing.
    pub fn can_multiply_on(cuda: &Cuda) -> std::result::Result<(), Diagnosis> {
        if cuda.info().capability < GEMM_EX_CAPABILITY {
            let cause = format!("cuBLAS's product needs compute capability 5.0, which {} lacks.", cuda.info().name);
            return Err(Diagnosis::new("old-card", cause, "Use a newer card."));
        }
        Ok(())
    }

    /// Loads the library, which takes a good part of a second the first time.
    pub fn open(cuda: &Cuda) -> std::result::Result<Cublas, Diagnosis> {
        let (library, stream) = cuda.library(Vendor::Cublas)?;
        // SAFETY: the signatures are those of cublas_api.h from CUDA 11 on, and the device's context is current.
        unsafe {
            let mut handle: Handle = std::ptr::null_mut();
            library.started(call!(library, cublasCreate_v2, &raw mut handle)?)?;
            let cublas = Cublas { handle, library, context: cuda.queue.context.clone() };
            library.started(call!(library, cublasSetStream_v2, handle, stream)?)?;
            library.started(call!(library, cublasSetMathMode, handle, DISALLOW_REDUCED_PRECISION_REDUCTION)?)?;
            Ok(cublas)
        }
    }

    /// Queues the product. False, with nothing done, unless [`Gemm::suits_cublas`] and the card has the dtype.
    ///
    /// # Safety
    /// This handle was opened on `cuda`, the matrices lie within its allocations, and `c` overlaps neither input.
    pub unsafe fn gemm(&self, cuda: &Cuda, gemm: &Gemm) -> Result<bool> {
        let Some(Call { ty, batch, sizes: [m, n, k], stacks: [a, b, c] }) = gemm.call() else { return Ok(false) };
        let (one_single, one_double, zero) = (Factor([1f32, 0.0]), Factor([1f64, 0.0]), Factor([0f64; 2]));
        let (compute, one): (c_int, Scalar) = match gemm.dtype {
            DType::Float64 | DType::Complex128 => (COMPUTE_64F, (&raw const one_double).cast()),
            DType::Float32 | DType::Complex64 if gemm.fast_math => {
                (COMPUTE_32F_FAST_TF32, (&raw const one_single).cast())
            }
            _ => (COMPUTE_32F, (&raw const one_single).cast()),
        };
        let zero: Scalar = (&raw const zero).cast();
        cuda.queue.admit()?;
        self.context.native_stream();
        let (op_a, op_b): (c_int, c_int) = (a.is_transposed.into(), b.is_transposed.into());
        // A matrix is its address, type and leading dimension, and in a stack also its stride.
        // SAFETY: the caller's promise; the context is current; the two scalars are read before the call returns.
        #[rustfmt::skip]
        let status = unsafe {
            match batch {
                1 => call!(
                    self.library, cublasGemmEx, self.handle, op_a, op_b, m, n, k,
                    one, a.address, ty, a.leading, b.address, ty, b.leading,
                    zero, c.address, ty, c.leading,
                    compute, DEFAULT_ALGORITHM
                )?,
                _ => call!(
                    self.library, cublasGemmStridedBatchedEx, self.handle, op_a, op_b, m, n, k,
                    one, a.address, ty, a.leading, a.step, b.address, ty, b.leading, b.step,
                    zero, c.address, ty, c.leading, c.step,
                    batch, compute, DEFAULT_ALGORITHM
                )?,
            }
        };
        self.accepted(cuda, "cublasGemmEx", status)
    }

    /// Queues the solution, in place, of one triangle of `a` for the `k` columns of `x`. Both have `n` rows and lie
    /// column by column. False if the library declines.
    ///
    /// # Safety
    /// As for [`Cublas::gemm`], and neither size passes 2^31 - 1.
    pub unsafe fn trsm(
        &self,
        cuda: &Cuda,
        dtype: DType,
        sizes: [usize; 2],
        [a, x]: [u64; 2],
        lower: bool,
        unit: bool,
    ) -> Result<bool> {
        let ([n, k], library) = (sizes.map(|size| size as c_int), self.library);
        let (single, double) = (Factor([1f32, 0.0]), Factor([1f64, 0.0]));
        let one: Scalar =
            if dtype.real() == DType::Float64 { (&raw const double).cast() } else { (&raw const single).cast() };
        let [left, fill, plain, diagonal] = [0, c_int::from(!lower), 0, c_int::from(unit)];
        let name = format!("cublas{}trsm_v2", type_letter(dtype));
        cuda.queue.admit()?;
        self.context.native_stream();
        // SAFETY: the caller's promise; the context is current; the scalar is read before the call returns.
        let status = unsafe {
            call!(library, (&name) like cublasDtrsm_v2, self.handle, left, fill, plain, diagonal, n, k, one, a, n, x, n)
        }?;
        self.accepted(cuda, &name, status)
    }

    fn accepted(&self, cuda: &Cuda, name: &str, status: u32) -> Result<bool> {
        match status {
            0 => Ok(true),
            ARCH_MISMATCH | NOT_SUPPORTED | ALLOC_FAILED => Ok(false),
            _ => Err(self.library.failure(cuda, name, status)),
        }
    }
}

impl Drop for Cublas {
    fn drop(&mut self) {
        if self.context.native_stream().is_some() {
            // SAFETY: the handle is live, and its context is current.
            let _ = unsafe { call!(self.library, cublasDestroy_v2, self.handle) };
        }
    }
}

/// A real or complex factor, aligned as `cuDoubleComplex` is.
#[repr(C, align(16))]
struct Factor<T>([T; 2]);
