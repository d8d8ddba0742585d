//! LAPACK's routines, by cuSOLVER.
//!
//! Invariant: a matrix lies column by column with no gaps, and has fewer than 2^31 elements. Each routine queues its
//! work and returns true, or returns false if the library declines; it leaves LAPACK's `info` at the address `status`.

use std::ffi::{c_int, c_schar, c_void};
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use frit_kernel::{DType, Result};

use super::Vendor;
use super::library::{Library, call, type_letter};
use crate::Device;
use crate::cuda::driver::{Context, Stream};
use crate::cuda::{Cuda, Diagnosis};

type Handle = *mut c_void;

// From cusolver_common.h and cublas_api.h.
const ALLOC_FAILED: u32 = 2;
const INVALID_VALUE: u32 = 3;
const ARCH_MISMATCH: u32 = 4;
const NOT_SUPPORTED: u32 = 9;
const LOWER: c_int = 0;
const NOT_TRANSPOSED: c_int = 0;

/// How often the thread of a long call asks whether the card is done.
const POLL_INTERVAL: Duration = Duration::from_micros(100);

/// A handle for one device, working in its queue.
pub struct Cusolver {
    handle: Handle,
    library: &'static Library,
    context: Arc<dyn Context>,
}

impl Cusolver {
    pub fn open(cuda: &Cuda) -> std::result::Result<Cusolver, Diagnosis> {
        let (library, stream) = cuda.library(Vendor::Cusolver)?;
        let mut handle: Handle = std::ptr::null_mut();
        // SAFETY: the arguments are those of cusolverDn.h, and the device's context is current.
        unsafe {
            library.started(call!(library, cusolverDnCreate, &raw mut handle)?)?;
            let cusolver = Cusolver { handle, library, context: cuda.queue.context.clone() };
            library.started(call!(library, cusolverDnSetStream, handle, stream)?)?;
            Ok(cusolver)
        }
    }

    /// The routines for one of the four dtypes. `device` and `cuda` are those that this was opened on.
    /// If the problem `is_long`, each routine waits for its work, and an interrupt leaves that behind.
    pub fn solver<'a>(&'a self, device: &'a Rc<Device>, cuda: &'a Cuda, dtype: DType, is_long: bool) -> Solver<'a> {
        Solver { cusolver: self, device, cuda, dtype, is_long }
    }
}

impl Drop for Cusolver {
    fn drop(&mut self) {
        if self.context.native_stream().is_some() {
            // SAFETY: the handle is live, and its context is current.
            let _ = unsafe { call!(self.library, cusolverDnDestroy, self.handle) };
        }
    }
}

pub struct Solver<'a> {
    cusolver: &'a Cusolver,
    device: &'a Rc<Device>,
    cuda: &'a Cuda,
    dtype: DType,
    is_long: bool,
}

/// Calls the routine for the solver's dtype, and returns false from the caller if it declines.
macro_rules! routine {
    ($solver:expr, ($name:expr) like $binding:ident, $($argument:expr),*) => {{
        let (name, Cusolver { handle, library, .. }) = ($solver.symbol($name), $solver.cusolver);
        $solver.cuda.queue.admit()?;
        let (symbol, handle, library) = (name.clone(), handle.expose_provenance(), *library);
        // SAFETY: the arguments are those of cusolverDn.h, `run` makes the context current, and the caller vouches for
        // the rest.
        let status = $solver.run(move || unsafe { call!(library, (&symbol) like $binding, handle as Handle, $($argument),*) })??;
        if !$solver.accepted(&name, status)? {
            return Ok(false);
        }
    }};
}

/// Asks how many elements of workspace a routine needs, and gives its address, that number and the memory.
macro_rules! workspace {
    ($solver:expr, ($name:expr) like $binding:ident, $($argument:expr),*) => {{
        let name = $solver.symbol(&format!("{}_bufferSize", $name));
        let Cusolver { handle, library, context } = $solver.cusolver;
        let mut length: c_int = 0;
        context.native_stream();
        // SAFETY: the arguments are those of cusolverDn.h, and the context is current.
        if !$solver.accepted(&name, unsafe { call!(library, (&name) like $binding, *handle, $($argument),*, &raw mut length) }?)? {
            return Ok(false);
        }
        // The count overflows for some of the largest matrices.
        let Ok(elements) = usize::try_from(length) else { return Ok(false) };
        let memory = $solver.device.allocate(elements.max(1) * $solver.dtype.size())?;
        (memory.address(), length, memory)
    }};
}

/// # Safety
/// For each routine: the addresses are this device's, have the room that LAPACK asks for, and do not overlap.
#[allow(clippy::missing_safety_doc)]
impl Solver<'_> {
    /// `pivots` are `int32`, counted from 1.
    pub unsafe fn getrf(&self, sizes: [usize; 2], a: u64, pivots: u64, status: u64) -> Result<bool> {
        let [m, n] = sizes.map(|size| size as c_int);
        let (work, _, _memory) = workspace!(self, ("getrf") like cusolverDnDgetrf_bufferSize, m, n, a, m);
        routine!(self, ("getrf") like cusolverDnDgetrf, m, n, a, m, work, pivots, status);
        Ok(true)
    }

    pub unsafe fn getrs(&self, sizes: [usize; 2], factors: u64, pivots: u64, sides: u64, status: u64) -> Result<bool> {
        let [n, k] = sizes.map(|size| size as c_int);
        routine!(self, ("getrs") like cusolverDnDgetrs, NOT_TRANSPOSED, n, k, factors, n, pivots, sides, n, status);
        Ok(true)
    }

    pub unsafe fn potrf(&self, n: usize, a: u64, status: u64) -> Result<bool> {
        let n = n as c_int;
        let (work, length, _memory) = workspace!(self, ("potrf") like cusolverDnDpotrf_bufferSize, LOWER, n, a, n);
        routine!(self, ("potrf") like cusolverDnDpotrf, LOWER, n, a, n, work, length, status);
        Ok(true)
    }

    pub unsafe fn geqrf(&self, sizes: [usize; 2], a: u64, factors: u64, status: u64) -> Result<bool> {
        let [m, n] = sizes.map(|size| size as c_int);
        let (work, length, _memory) = workspace!(self, ("geqrf") like cusolverDnDgeqrf_bufferSize, m, n, a, m);
        routine!(self, ("geqrf") like cusolverDnDgeqrf, m, n, a, m, factors, work, length, status);
        Ok(true)
    }

    /// Turns the `k` reflectors that start `q` into `n` columns of `m` rows.
    pub unsafe fn orgqr(&self, sizes: [usize; 3], q: u64, factors: u64, status: u64) -> Result<bool> {
        let ([m, n, k], name) =
            (sizes.map(|size| size as c_int), if self.dtype.is_complex() { "ungqr" } else { "orgqr" });
        let (work, length, _memory) = workspace!(self, (name) like cusolverDnDorgqr_bufferSize, m, n, k, q, m, factors);
        routine!(self, (name) like cusolverDnDorgqr, m, n, k, q, m, factors, work, length, status);
        Ok(true)
    }

    /// For `m >= n`, with `k` columns of U: none, `n` or `m`. `values` are real, and `vectors` are U and V's adjoint.
    pub unsafe fn gesvd(&self, sizes: [usize; 3], a: u64, values: u64, vectors: [u64; 2], status: u64) -> Result<bool> {
        let [m, n, k] = sizes.map(|size| size as c_int);
        let (job, [u, v]) = match k {
            0 => (b'N' as c_schar, [0; 2]),
            _ => ((if k == m { b'A' } else { b'S' }) as c_schar, vectors),
        };
        let (work, length, _memory) = workspace!(self, ("gesvd") like cusolverDnDgesvd_bufferSize, m, n);
        let room = self.device.allocate(5 * sizes[1] * self.dtype.size())?;
        let unconverged = room.address();
        routine!(self, ("gesvd") like cusolverDnDgesvd, job, job, m, n, a, m, values, u, m, v, n, work, length, unconverged, status);
        Ok(true)
    }

    /// From the lower triangle. `values` are real, and the vectors replace `a`.
    pub unsafe fn syevd(&self, n: usize, wants_vectors: bool, a: u64, values: u64, status: u64) -> Result<bool> {
        let (n, job) = (n as c_int, c_int::from(wants_vectors));
        let name = if self.dtype.is_complex() { "heevd" } else { "syevd" };
        let (work, length, _memory) =
            workspace!(self, (name) like cusolverDnDsyevd_bufferSize, job, LOWER, n, a, n, values);
        routine!(self, (name) like cusolverDnDsyevd, job, LOWER, n, a, n, values, work, length, status);
        Ok(true)
    }

    /// Makes a call with the context current.
    fn run<T: Send + 'static>(&self, call: impl FnOnce() -> T + Send + 'static) -> Result<T> {
        let context = self.cusolver.context.clone();
        if !self.is_long {
            context.native_stream();
            return Ok(call());
        }
        self.device.call_abandonable(move || {
            context.native_stream();
            let status = call();
            while context.is_idle(Stream::Main) == Ok(false) {
                std::thread::sleep(POLL_INTERVAL);
            }
            status
        })
    }

    fn symbol(&self, routine: &str) -> String {
        format!("cusolverDn{}{routine}", type_letter(self.dtype))
    }

    fn accepted(&self, name: &str, status: u32) -> Result<bool> {
        match status {
            0 => Ok(true),
            // A size past one of its inner 32-bit limits is an invalid value.
            ALLOC_FAILED | INVALID_VALUE | ARCH_MISMATCH | NOT_SUPPORTED => {
                self.device
                    .shared()
                    .notice(&format!("{name} declined, with status {status}, so the host does its work"));
                Ok(false)
            }
            _ => Err(self.cusolver.library.failure(self.cuda, name, status)),
        }
    }
}
