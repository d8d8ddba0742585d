//! DLPack's capsules, in both their forms: version 1, and the one before that had no version.
//! Invariant: memory is let go of only after the work that either side has queued on it.

use std::any::Any;
use std::ffi::{CStr, c_void};
use std::ptr::NonNull;
use std::rc::Rc;

use frit_gpu::cuda::Cuda;
use frit_gpu::device::Device;
use frit_gpu::{DType, DeviceId, Kind, Layout};
use frit_interp::{Value, error};
use pyo3::ffi;
use pyo3::prelude::*;

use crate::border::{Fallible, enter};
use crate::handle::Object;
use crate::shares::{Description, Lender, first_address};
use crate::tied::Tied;

const CPU: i32 = 1;
const CUDA: i32 = 2;
const PINNED_HOST: i32 = 3;
const MANAGED: i32 = 13;
const READ_ONLY: u64 = 1;

#[repr(C)]
struct Tensor {
    data: *mut c_void,
    device: [i32; 2],
    rank: i32,
    dtype: TypeCode,
    shape: *const i64,
    strides: *const i64,
    byte_offset: u64,
}

#[repr(C)]
#[derive(Clone, Copy, PartialEq)]
struct TypeCode {
    kind: u8,
    bits: u8,
    lanes: u16,
}

fn type_code(dtype: DType) -> TypeCode {
    let kind = match dtype.kind() {
        _ if dtype == DType::BFloat16 => 4,
        Kind::Signed => 0,
        Kind::Unsigned => 1,
        Kind::Float => 2,
        Kind::Complex => 5,
        Kind::Bool => 6,
    };
    TypeCode { kind, bits: (8 * dtype.size()) as u8, lanes: 1 }
}

type Deleter<T> = Option<unsafe extern "C" fn(*mut T)>;

#[repr(C)]
struct Unversioned {
    tensor: Tensor,
    context: *mut c_void,
    deleter: Deleter<Unversioned>,
}

#[repr(C)]
struct Versioned {
    version: [u32; 2],
    context: *mut c_void,
    deleter: Deleter<Versioned>,
    flags: u64,
    tensor: Tensor,
}

trait Managed: Sized + 'static {
    /// The capsule's name, before and after a consumer has taken it.
    const NAMES: [&'static CStr; 2];

    fn new(tensor: Tensor, flags: u64, context: *mut c_void, deleter: Deleter<Self>) -> Self;

    /// Its tensor and flags, unless it is of a later version.
    fn contents(&self) -> Option<(&Tensor, u64)>;

    fn keeping(&self) -> (*mut c_void, Deleter<Self>);
}

impl Managed for Unversioned {
    const NAMES: [&'static CStr; 2] = [c"dltensor", c"used_dltensor"];

    fn new(tensor: Tensor, _: u64, context: *mut c_void, deleter: Deleter<Self>) -> Self {
        Unversioned { tensor, context, deleter }
    }

    fn contents(&self) -> Option<(&Tensor, u64)> {
        Some((&self.tensor, 0))
    }

    fn keeping(&self) -> (*mut c_void, Deleter<Self>) {
        (self.context, self.deleter)
    }
}

impl Managed for Versioned {
    const NAMES: [&'static CStr; 2] = [c"dltensor_versioned", c"used_dltensor_versioned"];

    fn new(tensor: Tensor, flags: u64, context: *mut c_void, deleter: Deleter<Self>) -> Self {
        Versioned { version: [1, 0], context, deleter, flags, tensor }
    }

    fn contents(&self) -> Option<(&Tensor, u64)> {
        (self.version[0] == 1).then_some((&self.tensor, self.flags))
    }

    fn keeping(&self) -> (*mut c_void, Deleter<Self>) {
        (self.context, self.deleter)
    }
}

/// Another library's tensor, which is given back when this is dropped.
struct Taken<M: Managed>(NonNull<M>);

impl<M: Managed> Drop for Taken<M> {
    fn drop(&mut self) {
        // SAFETY: the tensor is live until its deleter is called, which happens only here.
        Python::try_attach(|_| unsafe { self.0.as_ref().keeping().1.map(|delete| delete(self.0.as_ptr())) });
    }
}

/// What one of frit's tensors keeps.
struct Export {
    axes: [Vec<i64>; 2],
    _use: Tied<Use>,
}

/// A consumer's use of some memory.
struct Use {
    device: Rc<Device>,
    stream: Option<usize>,
    _memory: Box<dyn Any>,
}

impl Drop for Use {
    fn drop(&mut self) {
        // The consumer's last kernels may be waiting still, and its own stream may be gone. A card that has failed runs
        // nothing more.
        _ = match (self.device.backend_as::<Cuda>(), self.stream) {
            // SAFETY: the default stream is always live.
            (Some(card), Some(Cuda::DEFAULT_STREAM)) => unsafe { card.follow_stream(Cuda::DEFAULT_STREAM) },
            (Some(card), Some(_)) => card.wait_for_all_streams(),
            _ => Ok(()),
        };
    }
}

fn new_capsule<'py, M: Managed>(
    py: Python<'py>,
    tensor: Tensor,
    flags: u64,
    export: Export,
) -> PyResult<Bound<'py, PyAny>> {
    unsafe extern "C" fn delete<M: Managed>(managed: *mut M) {
        // SAFETY: both boxes were made below, and a deleter is called once.
        drop(unsafe { Box::from_raw(Box::from_raw(managed).keeping().0.cast::<Export>()) });
    }
    unsafe extern "C" fn delete_untaken<M: Managed>(capsule: *mut ffi::PyObject) {
        // SAFETY: a capsule that still has its first name holds the tensor.
        unsafe {
            if ffi::PyCapsule_IsValid(capsule, M::NAMES[0].as_ptr()) == 1 {
                delete::<M>(ffi::PyCapsule_GetPointer(capsule, M::NAMES[0].as_ptr()).cast());
            }
        }
    }
    let managed =
        Box::into_raw(Box::new(M::new(tensor, flags, Box::into_raw(Box::new(export)).cast(), Some(delete::<M>))));
    // SAFETY: the name is static, and the destructor matches the pointer.
    unsafe {
        Bound::from_owned_ptr_or_err(
            py,
            ffi::PyCapsule_New(managed.cast(), M::NAMES[0].as_ptr(), Some(delete_untaken::<M>)),
        )
    }
}

/// `card` is `None` for the host. `stream` is the consumer's, if it wants that to wait for the values. A frozen export
/// keeps the present values whatever frit writes later, and is for a consumer that never writes.
#[pyfunction]
pub fn export_capsule<'py>(
    array: &Bound<'py, Object>,
    card: Option<u32>,
    stream: Option<usize>,
    is_versioned: bool,
    is_frozen: bool,
) -> PyResult<Bound<'py, PyAny>> {
    enter(array.py(), |cx| {
        let (array, device) = (cx.array_of(array.get())?, cx.device(card.map_or(DeviceId::Cpu, DeviceId::Cuda))?);
        let is_read_only = !(array.is_writable() || is_frozen);
        if is_read_only && !is_versioned {
            return Err(error!(
                BufferError,
                "this consumer cannot be told that the array is read-only: pass a .copy()"
            )
            .into());
        }
        let (address, memory): (u64, Box<dyn Any>) = if array.size() == 0 {
            (0, Box::new(()))
        } else if is_frozen {
            let pinned = cx.interp.runtime().pin(&array, &device)?;
            (first_address(&pinned.0, &array), Box::new(pinned))
        } else {
            cx.lend(&array, device.id()).map(|(address, lease)| (address, Box::new(lease) as _))?
        };
        if let Some((card, stream)) = device.backend_as::<Cuda>().zip(stream) {
            cx.publish_shares()?;
            // SAFETY: the consumer has named a stream of its own.
            unsafe { card.lead_stream(stream)? };
        }
        // Consumers tell a dense array by its strides, even those of axes with one element.
        let layout = if array.layout().is_contiguous() { &Layout::dense(array.shape()) } else { &**array.layout() };
        let axes = [array.shape().iter().map(|&extent| extent as i64).collect(), layout.strides.to_vec()];
        let export = Export {
            axes,
            _use: Tied::new(Use { device, stream: stream.filter(|_| !is_frozen), _memory: memory }, cx),
        };
        let tensor = Tensor {
            data: address as *mut c_void,
            device: card.map_or([CPU, 0], |ordinal| [CUDA, ordinal as i32]),
            rank: array.rank() as i32,
            dtype: type_code(array.dtype()),
            shape: export.axes[0].as_ptr(),
            strides: export.axes[1].as_ptr(),
            byte_offset: 0,
        };
        let flags = if is_read_only { READ_ONLY } else { 0 };
        Ok(match is_versioned {
            true => new_capsule::<Versioned>(cx.py, tensor, flags, export)?,
            false => new_capsule::<Unversioned>(cx.py, tensor, flags, export)?,
        })
    })
}

/// An array over the capsule's memory. `whole` is the start and the size of the allocation around it. Unless it is
/// lasting, memory on the host is shared only for the present call.
#[pyfunction]
pub fn import_capsule<'py>(
    capsule: &Bound<'py, PyAny>,
    whole: Option<(u64, u64)>,
    is_writable: bool,
    is_lasting: bool,
) -> PyResult<Bound<'py, PyAny>> {
    enter(capsule.py(), |cx| {
        let taken = take::<Versioned>(capsule).or_else(|| take::<Unversioned>(capsule));
        let (mut theirs, owner) = taken.ok_or_else(|| error!(BufferError, "this is no unused DLPack capsule"))??;
        theirs.whole = whole.map(|(start, bytes)| start..start + bytes);
        theirs.is_writable &= is_writable;
        let array = cx.borrow(&theirs, !is_lasting && theirs.device == DeviceId::Cpu, || (owner, Lender::Other))?;
        cx.own_array(&Value::Array(array))
    })
}

/// `None` if the capsule is not of this form.
fn take<M: Managed>(capsule: &Bound<'_, PyAny>) -> Option<Fallible<(Description, Box<dyn Any>)>> {
    let [name, used] = M::NAMES.map(CStr::as_ptr);
    // SAFETY: a capsule of this name holds a live tensor of this form, and renaming it makes that ours to delete.
    unsafe {
        (ffi::PyCapsule_IsValid(capsule.as_ptr(), name) == 1).then_some(())?;
        let taken = Taken(NonNull::new(ffi::PyCapsule_GetPointer(capsule.as_ptr(), name).cast::<M>())?);
        ffi::PyCapsule_SetName(capsule.as_ptr(), used);
        Some(describe(taken.0.as_ref()).map(|theirs| (theirs, Box::new(taken) as _)))
    }
}

/// # Safety
/// The tensor is live.
unsafe fn describe(managed: &impl Managed) -> Fallible<Description> {
    let (tensor, flags) =
        managed.contents().ok_or_else(|| error!(BufferError, "frit knows only version 1 of DLPack"))?;
    let device = match tensor.device {
        [CPU | PINNED_HOST, _] => DeviceId::Cpu,
        [CUDA | MANAGED, ordinal] => DeviceId::Cuda(ordinal as u32),
        [other, _] => {
            return Err(error!(BufferError, "frit cannot reach memory on DLPack's device type {other}").into());
        }
    };
    let dtype = DType::ALL.into_iter().find(|&dtype| type_code(dtype) == tensor.dtype);
    let dtype = dtype
        .ok_or_else(|| error!(BufferError, "frit has no dtype for this array's {}-bit elements", tensor.dtype.bits))?;
    // SAFETY: each list that is given has one item for each axis.
    let read =
        |list: *const i64| (0..tensor.rank.max(0) as usize).map(|axis| unsafe { *list.add(axis) }).collect::<Vec<_>>();
    let shape: Vec<usize> = read(tensor.shape).into_iter().map(|extent| extent.max(0) as usize).collect();
    frit_gpu::check_shape(&shape)?;
    let strides = if tensor.strides.is_null() { Layout::dense(&shape).strides.to_vec() } else { read(tensor.strides) };
    let address = tensor.data.addr() as u64 + tensor.byte_offset;
    Ok(Description { device, address, dtype, shape, strides, is_writable: flags & READ_ONLY == 0, whole: None })
}
