//! Fourier transforms by cuFFT.
//!
//! Invariant: a plan owns no work area. Each call takes one from the pool, so cached plans hold little memory.

use std::cell::RefCell;
use std::ffi::{c_int, c_longlong, c_void};
use std::rc::Rc;
use std::sync::Arc;

use frit_dense::Transform;
use frit_kernel::Result;

use super::Vendor;
use super::library::{Library, call};
use crate::Device;
use crate::cuda::driver::Context;
use crate::cuda::{Cuda, Diagnosis};

const CACHED_PLANS: usize = 32;

// From cufft.h.
const FORWARD: c_int = -1;
const INVERSE: c_int = 1;

/// `batch` transforms of contiguous arrays, over one to three axes.
#[derive(Clone, Debug, PartialEq, Eq)]
struct Description {
    ty: c_int,
    shape: Vec<c_longlong>,
    batch: c_longlong,
}

struct Plan {
    description: Description,
    handle: c_int,
    work_bytes: usize,
}

/// The plans of one device.
pub struct Cufft {
    library: &'static Library,
    stream: *mut c_void,
    context: Arc<dyn Context>,
    /// The most recently used comes last.
    plans: RefCell<Vec<Plan>>,
}

impl Cufft {
    pub fn open(cuda: &Cuda) -> std::result::Result<Cufft, Diagnosis> {
        let (library, stream) = cuda.library(Vendor::Cufft)?;
        Ok(Cufft { library, stream, context: cuda.queue.context.clone(), plans: RefCell::default() })
    }

    /// Queues the transforms of a stack of arrays, whose `sizes` are its count and then the axes. False, with nothing
    /// done, if the library has no plan for them.
    ///
    /// # Safety
    /// This was opened on `device`. The input and the output are contiguous, apart, and aligned as complex numbers are.
    /// [`Transform::ToReal`] overwrites its input, which must be the spectrum of real numbers.
    pub unsafe fn transform(
        &self,
        (device, cuda): (&Rc<Device>, &Cuda),
        transform: Transform,
        is_double: bool,
        sizes: &[usize],
        [input, output]: [u64; 2],
    ) -> Result<bool> {
        // The values of `cufftType`, from cufft.h.
        let (ty, name): (c_int, _) = match (transform, is_double) {
            (Transform::Forward | Transform::Inverse, false) => (0x29, "cufftExecC2C"),
            (Transform::Forward | Transform::Inverse, true) => (0x69, "cufftExecZ2Z"),
            (Transform::FromReal, false) => (0x2a, "cufftExecR2C"),
            (Transform::FromReal, true) => (0x6a, "cufftExecD2Z"),
            (Transform::ToReal, false) => (0x2c, "cufftExecC2R"),
            (Transform::ToReal, true) => (0x6c, "cufftExecZ2D"),
        };
        let shape = sizes[1..].iter().map(|&size| size as c_longlong).collect();
        let description = Description { ty, shape, batch: sizes[0] as c_longlong };
        cuda.queue.admit()?;
        self.context.native_stream();
        let Some((plan, work_bytes)) = self.plan(device, description)? else { return Ok(false) };
        let work = device.allocate(work_bytes.max(1))?;
        // SAFETY: the arguments are those of cufft.h, the context is current, and the caller vouches for the arrays.
        let status = unsafe {
            match (call!(self.library, cufftSetWorkArea, plan, work.address())?, transform) {
                (0, Transform::Forward) => call!(self.library, (name) like cufftExecZ2Z, plan, input, output, FORWARD)?,
                (0, Transform::Inverse) => call!(self.library, (name) like cufftExecZ2Z, plan, input, output, INVERSE)?,
                (0, _) => call!(self.library, (name) like cufftExecD2Z, plan, input, output)?,
                (status, _) => status,
            }
        };
        if status == 0 { Ok(true) } else { Err(self.library.failure(cuda, name, status)) }
    }

    /// A plan's handle, and the size of its work area.
    fn plan(&self, device: &Device, description: Description) -> Result<Option<(c_int, usize)>> {
        let plans = &mut *self.plans.borrow_mut();
        if let Some(at) = plans.iter().position(|plan| plan.description == description) {
            plans[at..].rotate_left(1);
        } else {
            if plans.len() == CACHED_PLANS {
                // Queued work may still read the plan's tables.
                device.wait()?;
                self.destroy(plans.remove(0).handle);
            }
            match self.make_plan(description)? {
                Ok(plan) => plans.push(plan),
                Err(status) => {
                    device.shared().notice(&format!("cuFFT declined a transform, with status {status}"));
                    return Ok(None);
                }
            }
        }
        Ok(plans.last().map(|plan| (plan.handle, plan.work_bytes)))
    }

    fn make_plan(&self, description: Description) -> Result<std::result::Result<Plan, u32>> {
        let (mut handle, mut work_bytes, mut shape): (c_int, usize, _) = (0, 0, description.shape.clone());
        let (library, rank, Description { ty, batch, .. }) = (self.library, shape.len() as c_int, &description);
        // With no embedding, the arrays are contiguous and the strides are not read.
        let (plain, stride, distance) = (std::ptr::null_mut::<c_longlong>(), 1 as c_longlong, 0 as c_longlong);
        // SAFETY: the arguments are those of cufft.h, and the context is current.
        #[rustfmt::skip]
        let status = unsafe {
            let mut status = call!(library, cufftCreate, &raw mut handle)?;
            if status != 0 {
                return Ok(Err(status));
            }
            status = call!(library, cufftSetAutoAllocation, handle, 0 as c_int)?;
            if status == 0 {
                status = call!(
                    library, cufftMakePlanMany64, handle, rank, shape.as_mut_ptr(),
                    plain, stride, distance, plain, stride, distance, *ty, *batch, &raw mut work_bytes
                )?;
            }
            if status == 0 { call!(library, cufftSetStream, handle, self.stream)? } else { status }
        };
        if status != 0 {
            self.destroy(handle);
            return Ok(Err(status));
        }
        Ok(Ok(Plan { description, handle, work_bytes }))
    }

    fn destroy(&self, plan: c_int) {
        // SAFETY: the plan is live and is not used again, and its context is current.
        let _ = unsafe { call!(self.library, cufftDestroy, plan) };
    }
}

impl Drop for Cufft {
    fn drop(&mut self) {
        if self.context.native_stream().is_some() {
            self.plans.take().into_iter().for_each(|plan| self.destroy(plan.handle));
        }
    }
}
