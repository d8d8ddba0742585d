//! Arrays, scalars and dtypes as NumPy's, and back.
//! Invariant: a NumPy array whose dtype or layout frit lacks stays Python's, so it is never changed by crossing.

use std::ptr::null_mut;

use frit_gpu::{Array, DType, DeviceId, Kind, Scalar};
use frit_interp::{Value, error};
use numpy::npyffi::{self, NPY_ARRAY_OWNDATA, NPY_ARRAY_WRITEABLE, NpyTypes, PY_ARRAY_API, PyArrayObject_fields};
use numpy::{PyArrayDescr, PyArrayDescrMethods, PyUntypedArray, PyUntypedArrayMethods};
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;

use crate::border::{Crossing, Fallible, Held, Way, references};
use crate::inward::Hold;
use crate::shares::{Description, Keeper, Lender, is_worth_sharing};
use crate::tied::Tied;

fn fields<'a>(array: &'a Bound<'_, PyUntypedArray>) -> &'a PyArrayObject_fields {
    // SAFETY: the object is a live array, and nothing of Python's runs while a field is read.
    unsafe { &(*array.as_array_ptr()).fields }
}

fn dtype_of(descr: &Bound<'_, PyArrayDescr>) -> Option<DType> {
    let kind = match descr.kind() {
        _ if descr.is_native_byteorder() == Some(false) => return None,
        b'b' => Kind::Bool,
        b'i' => Kind::Signed,
        b'u' => Kind::Unsigned,
        b'f' => Kind::Float,
        b'c' => Kind::Complex,
        _ => return None,
    };
    DType::ALL.into_iter().find(|&own| own != DType::BFloat16 && own.kind() == kind && own.size() == descr.itemsize())
}

fn describe(array: &Bound<'_, PyUntypedArray>) -> Option<Description> {
    let (dtype, own) = (dtype_of(&array.dtype())?, fields(array));
    let size = dtype.size() as isize;
    let axes = || array.shape().iter().zip(array.strides());
    let is_regular = own.data.addr().is_multiple_of(dtype.size())
        && axes().all(|(&extent, stride)| extent <= 1 || stride % size == 0);
    (is_regular && array.ndim() <= frit_gpu::MAX_RANK).then(|| Description {
        device: DeviceId::Cpu,
        address: own.data.addr() as u64,
        dtype,
        shape: array.shape().to_vec(),
        strides: array.strides().iter().map(|stride| (stride / size) as i64).collect(),
        is_writable: own.flags & NPY_ARRAY_WRITEABLE != 0,
        whole: None,
    })
}

/// The array whose memory this one views, and whether the two are all that refer to it.
fn root_of<'py>(array: &Bound<'py, PyUntypedArray>) -> (Bound<'py, PyUntypedArray>, bool) {
    let (mut root, mut is_private) = (array.clone(), true);
    // SAFETY: an array's base is null or a live object.
    while let Some(base) = unsafe { Bound::from_borrowed_ptr_or_opt(array.py(), fields(&root).base) } {
        let Ok(base) = base.cast_into::<PyUntypedArray>() else { break };
        is_private &= references(base.as_ptr(), array.py()) == 2;
        root = base;
    }
    let owns_memory = fields(&root).flags & NPY_ARRAY_OWNDATA != 0;
    (root, is_private && owns_memory)
}

/// The view of `ours` that a view of its copy stands for. With `None` it stays Python's, which writes to the copy.
fn view_through_copy(ours: &Array, copy: &Bound<'_, PyUntypedArray>, theirs: &Description) -> Option<Array> {
    let (layout, size) = (ours.layout(), ours.dtype().size() as u64);
    let step = match layout.strides[..] {
        _ if theirs.dtype != ours.dtype() => return None,
        [step] => step,
        _ if layout.is_contiguous() => 1,
        _ => return describe(copy).filter(|whole| whole == theirs).map(|_| ours.clone()),
    };
    let first = (theirs.address - fields(copy).data.addr() as u64) / size;
    let strides: Vec<i64> = theirs.strides.iter().map(|stride| stride * step).collect();
    ours.view_of_buffer(theirs.dtype, &theirs.shape, &strides, layout.offset + first as i64 * step, theirs.is_writable)
        .ok()
}

/// Runs `work` on the bytes of an array that frit made contiguous and of this size.
pub fn bytes_of<T>(array: &Bound<'_, PyAny>, length: usize, work: impl FnOnce(&mut [u8]) -> T) -> Fallible<T> {
    let array = array.cast::<PyUntypedArray>().map_err(PyErr::from)?;
    if !array.is_contiguous() || array.len() * array.dtype().itemsize() != length {
        return Err(error!(BufferError, "Python has resized an array that frit gave it").into());
    }
    // SAFETY: the array has this many bytes, and nothing else runs meanwhile.
    Ok(work(unsafe { std::slice::from_raw_parts_mut(fields(array).data.cast(), length) }))
}

impl<'py> Crossing<'_, 'py> {
    /// `None` for `bfloat16`, which NumPy lacks.
    pub fn numpy_dtype(&self, dtype: DType) -> PyResult<Option<Bound<'py, PyArrayDescr>>> {
        static KNOWN: [PyOnceLock<Py<PyArrayDescr>>; DType::ALL.len()] =
            [const { PyOnceLock::new() }; DType::ALL.len()];
        if dtype == DType::BFloat16 {
            return Ok(None);
        }
        let make = || self.py.import("numpy").and_then(|_| PyArrayDescr::new(self.py, dtype.name())).map(Bound::unbind);
        Ok(Some(KNOWN[dtype as usize].get_or_try_init(self.py, make)?.bind(self.py).clone()))
    }

    fn required_dtype(&self, dtype: DType) -> Fallible<Bound<'py, PyArrayDescr>> {
        let lacking =
            || error!(TypeError, "NumPy has no {dtype}").with_help("convert the array first, with astype(float32)");
        Ok(self.numpy_dtype(dtype)?.ok_or_else(lacking)?)
    }

    pub fn dtype_inward(&self, object: &Bound<'py, PyAny>) -> Option<DType> {
        dtype_of(object.cast().ok()?)
    }

    pub fn numpy_scalar(&self, scalar: Scalar) -> Fallible<Bound<'py, PyAny>> {
        let scalar = if scalar.dtype() == DType::BFloat16 { scalar.cast(DType::Float32) } else { scalar };
        let (descr, mut bytes) = (self.required_dtype(scalar.dtype())?, Aligned([0; 16]));
        scalar.write(&mut bytes.0);
        // SAFETY: the bytes are one element of this dtype, which the call copies.
        Ok(unsafe {
            let made =
                PY_ARRAY_API.PyArray_Scalar(self.py, bytes.0.as_mut_ptr().cast(), descr.as_dtype_ptr(), null_mut());
            Bound::from_owned_ptr_or_err(self.py, made)?
        })
    }

    pub fn scalar_inward(&self, object: &Bound<'py, PyAny>) -> Fallible<Option<Scalar>> {
        // SAFETY: the object is one of NumPy's scalars.
        let descr = unsafe {
            Bound::from_owned_ptr_or_err(
                self.py,
                PY_ARRAY_API.PyArray_DescrFromScalar(self.py, object.as_ptr()).cast(),
            )?
        };
        Ok(self.dtype_inward(&descr).map(|dtype| {
            let mut bytes = Aligned([0; 16]);
            // SAFETY: the scalar has one of frit's dtypes, none of which is larger.
            unsafe { PY_ARRAY_API.PyArray_ScalarAsCtype(self.py, object.as_ptr(), bytes.0.as_mut_ptr().cast()) };
            Scalar::read(dtype, &bytes.0)
        }))
    }

    pub fn numpy_array(&mut self, array: &Array) -> Fallible<Bound<'py, PyAny>> {
        let (descr, bytes) = (self.required_dtype(array.dtype())?, array.size() * array.dtype().size());
        let is_shared = match self.border.shares.device_of(array) {
            _ if bytes == 0 => return self.new_numpy_array(descr, array, None),
            Some(device) => device == DeviceId::Cpu,
            None => is_worth_sharing(array.buffer_bytes() as u64, bytes as u64),
        };
        if !is_shared {
            // A copy is in C order, and LAPACK would not write to one that should be in Fortran's.
            if !array.layout().is_contiguous() && array.transpose().layout().is_contiguous() {
                return Ok(self.numpy_array(&array.transpose())?.getattr("T")?);
            }
            let value = Value::Array(array.clone());
            return match self.border.twins.object_of(&value, self.py) {
                Some(known) => Ok(known),
                None => {
                    self.new_numpy_array(descr, array, None).and_then(|empty| self.pair(&value, empty, &Way::Numpy))
                }
            };
        }
        let (address, lease) = self.lend(array, DeviceId::Cpu)?;
        let is_still_the_same = |known: &Bound<PyAny>| {
            known.cast().ok().and_then(describe).is_some_and(|own| own.address == address && own.is_laid_out_as(array))
        };
        if let Some(known) = self.border.namesakes.object_of(array, self.py).filter(is_still_the_same) {
            return Ok(known);
        }
        let keeper = Bound::new(self.py, Keeper(Tied::new(Box::new(lease), self)))?;
        let made = self.new_numpy_array(descr, array, Some((address, keeper)))?;
        self.border.namesakes.pair(array, &made)?;
        Ok(made)
    }

    /// One with the shape of `model`: over the same memory, or with room for its elements in C order.
    fn new_numpy_array(
        &self,
        descr: Bound<'py, PyArrayDescr>,
        model: &Array,
        memory: Option<(u64, Bound<'py, Keeper>)>,
    ) -> Fallible<Bound<'py, PyAny>> {
        let mut shape: Vec<isize> = model.shape().iter().map(|&extent| extent as isize).collect();
        let mut strides: Vec<isize> =
            model.layout().strides.iter().map(|&stride| stride as isize * model.dtype().size() as isize).collect();
        let (data, strides, flags) = match &memory {
            Some((address, _)) => (*address as *mut _, strides.as_mut_ptr(), NPY_ARRAY_WRITEABLE),
            None => (null_mut(), null_mut(), 0),
        };
        // SAFETY: the layout stays within the memory, which the keeper holds. The calls take over the references that
        // they are given, and the new array is no one else's yet.
        unsafe {
            let (class, rank) = (npyffi::get_type_object(self.py, NpyTypes::PyArray_Type), shape.len() as i32);
            let made = PY_ARRAY_API.PyArray_NewFromDescr(
                self.py,
                class,
                descr.into_dtype_ptr(),
                rank,
                shape.as_mut_ptr(),
                strides,
                data,
                flags,
                null_mut(),
            );
            let made = Bound::from_owned_ptr_or_err(self.py, made)?;
            let raw = made.as_ptr().cast::<npyffi::PyArrayObject>();
            if memory
                .is_some_and(|(_, keeper)| PY_ARRAY_API.PyArray_SetBaseObject(self.py, raw, keeper.into_ptr()) != 0)
            {
                return Err(PyErr::fetch(self.py).into());
            }
            if !model.is_writable() {
                (*raw).fields.flags &= !NPY_ARRAY_WRITEABLE;
            }
            Ok(made)
        }
    }

    pub fn array_inward(&mut self, object: &Bound<'py, PyAny>, hold: Hold) -> Fallible<Option<Array>> {
        let is_sole = hold.is_sole(object);
        let array = object.cast::<PyUntypedArray>().map_err(PyErr::from)?;
        let Some(mut theirs) = describe(array) else { return Ok(None) };
        let (root, is_private) = root_of(array);
        if is_sole && is_private && theirs.is_writable && array.is_contiguous() {
            return self.copied(array, &theirs).map(Some);
        }
        let start = fields(&root).data.addr() as u64;
        if let Some(Value::Array(ours)) = self.border.twins.value_of(&root) {
            return Ok(view_through_copy(&ours, &root, &theirs));
        }
        theirs.whole = root.is_contiguous().then(|| start..start + (root.len() * root.dtype().itemsize()) as u64);
        let owner = || {
            let owns_memory = fields(&root).flags & NPY_ARRAY_OWNDATA != 0;
            (Box::new(Held::new(&root)) as _, if owns_memory { Lender::Numpy(root.as_ptr()) } else { Lender::Other })
        };
        let view = self.borrow(&theirs, hold == Hold::Caller, owner)?;
        let is_still_the_same = |known: &Array| {
            known.shares_buffer(&view) && known.layout().offset == view.layout().offset && theirs.is_laid_out_as(known)
        };
        if let Some(known) = self.border.namesakes.array_of(object).filter(is_still_the_same) {
            return Ok(Some(known));
        }
        self.border.namesakes.pair(&view, object)?;
        Ok(Some(view))
    }

    /// For one in C order or in Fortran's.
    fn copied(&self, array: &Bound<'py, PyUntypedArray>, theirs: &Description) -> Fallible<Array> {
        let (length, is_in_c_order) = (array.len() * theirs.dtype.size(), array.is_c_contiguous());
        let shape: Vec<usize> =
            if is_in_c_order { theirs.shape.clone() } else { theirs.shape.iter().rev().copied().collect() };
        let copy = match length {
            0 => self.interp.runtime().empty(&shape, theirs.dtype)?,
            _ => bytes_of(array, length, |bytes| self.array_from_bytes(&shape, theirs.dtype, bytes))??,
        };
        Ok(if is_in_c_order { copy } else { copy.transpose() })
    }

    pub fn array_from_bytes(&self, shape: &[usize], dtype: DType, mut bytes: &[u8]) -> Fallible<Array> {
        let fill = |piece: &mut [u8]| Ok::<_, frit_interp::Error>(std::io::Read::read_exact(&mut bytes, piece)?);
        Ok(self.interp.runtime().array_from_pieces(shape, dtype, fill)?)
    }
}

#[repr(align(16))]
struct Aligned([u8; 16]);
