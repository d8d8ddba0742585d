//! A routine's arrays as plain bytes, for the work that the CPU does in Rust.

use frit_dense::{Failure, Field};

use crate::array::DType;
use crate::error::{Error, ErrorKind, Result};
use crate::graph::{Invocation, Strided};

/// The bytes from an array's lowest position to its highest.
pub struct Spanned<'a> {
    pub bytes: &'a [u8],
    /// Where among them the first element is, counted in elements.
    pub first: usize,
}

/// Runs `work` on the stored inputs and the output, unless the device only records.
pub fn on_host(
    call: &Invocation<'_>,
    name: &str,
    work: impl Fn(&[Spanned<'_>], &mut [u8]) -> Result<()>,
) -> Result<()> {
    assert!(call.device.target().is_host());
    let span = |array: &Strided| {
        let ((low, high), size) = (array.layout.span(), array.dtype.size());
        (array.buffer as usize + low as usize * size, (high - low + 1) as usize * size, array.layout.offset - low)
    };
    call.device.external(name, || {
        let inputs = call.inputs.iter().map(span).map(|(start, length, first)| Spanned {
            // SAFETY: the CPU's addresses are the host's, and a view lies within a buffer that outlives the call.
            bytes: unsafe { std::slice::from_raw_parts(start as *const u8, length) },
            first: first as usize,
        });
        let (start, length, _) = span(&call.output);
        // SAFETY: as above, and no input shares memory with the output.
        work(&inputs.collect::<Vec<_>>(), unsafe { std::slice::from_raw_parts_mut(start as *mut u8, length) })
    })
}

/// Runs `work` on the contiguous inputs and the output, with the number of threads to use. A GPU's arrays travel to
/// the host and back.
pub fn through_host(
    call: &Invocation<'_>,
    name: &str,
    work: impl Fn(&[&[u8]], &mut [u8], usize) -> Result<()>,
) -> Result<()> {
    let (device, title) = (call.device, format!("{name} on the host"));
    if device.target().is_host() {
        return on_host(call, &title, |inputs, output| {
            work(
                &inputs.iter().map(|input| input.bytes).collect::<Vec<_>>(),
                output,
                device.target().processors as usize,
            )
        });
    }
    device.external(&title, || {
        let arrays = || call.inputs.iter().chain([&call.output]);
        let length = |array: &Strided| array.layout.size() * array.dtype.size();
        let room = |array| bytemuck::try_zeroed_vec::<u64>(length(array).div_ceil(8));
        let mut words = (arrays().map(room).collect::<std::result::Result<Vec<_>, ()>>())
            .map_err(|()| failed(Failure::NoMemory, name))?;
        let mut bytes: Vec<&mut [u8]> = words
            .iter_mut()
            .zip(arrays())
            .map(|(words, array)| &mut bytemuck::cast_slice_mut(words)[..length(array)])
            .collect();
        let (output, inputs) = bytes.split_last_mut().expect("there is an output");
        for (bytes, input) in inputs.iter_mut().zip(call.inputs) {
            assert!(input.layout.is_contiguous());
            // SAFETY: a contiguous view has this many bytes within its buffer.
            unsafe { device.download(input.address(), bytes)? };
        }
        work(&inputs.iter().map(|bytes| &**bytes).collect::<Vec<_>>(), output, rayon::current_num_threads())?;
        // SAFETY: the output is dense, and has this many bytes.
        unsafe { device.upload(call.output.address(), output) }
    })
}

/// The dtype as linear algebra knows it.
pub fn field(dtype: DType) -> Option<Field> {
    match dtype {
        DType::Float32 => Some(Field::F32),
        DType::Float64 => Some(Field::F64),
        DType::Complex64 => Some(Field::C32),
        DType::Complex128 => Some(Field::C64),
        _ => None,
    }
}

pub fn failed(failure: Failure, name: &str) -> Error {
    match failure {
        Failure::NoMemory => Error::new(ErrorKind::Memory, format!("the host has no memory left for {name}")),
        Failure::Stopped => Error::interrupted(),
    }
}
