//! A routine's arrays as plain bytes, for the work that the CPU does in Rust.

use std::sync::atomic::AtomicBool;

use frit_dense::{Failure, Field};

use crate::array::DType;
use crate::cpu::{run_abandonable, start_pool};
use crate::device::Device;
use crate::error::{Error, ErrorKind, Result};
use crate::graph::{Invocation, Strided};

/// An interrupt is heard between copies of this size.
const COPIED_BYTES: usize = 64 << 20;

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
    start_pool();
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

/// What [`through_host`] gives its work.
pub struct Job<'a> {
    pub inputs: &'a [&'a [u8]],
    pub output: &'a mut [u8],
    pub threads: usize,
    /// Once this is raised, the output is no longer wanted.
    pub stop: &'a AtomicBool,
}

/// Runs `work` on the contiguous inputs and the output. A GPU's arrays travel to the host and back. Work that
/// `is_long`, between two looks at its `stop`, gets copies on the CPU too, so that an interrupt can leave it behind.
pub fn through_host(
    call: &Invocation<'_>,
    name: &str,
    is_long: bool,
    work: impl Fn(Job<'_>) -> Result<()> + Clone + Send + 'static,
) -> Result<()> {
    let (device, title) = (call.device, format!("{name} on the host"));
    let (target, interrupt) = (device.target(), &device.shared().interrupt);
    start_pool();
    let threads = if target.is_host() { target.processors as usize } else { rayon::current_num_threads() };
    if target.is_host() && !is_long {
        return on_host(call, &title, |inputs, output| {
            let inputs: Vec<&[u8]> = inputs.iter().map(|input| input.bytes).collect();
            work(Job { inputs: &inputs, output, threads, stop: interrupt.flag() })
        });
    }
    device.external(&title, || {
        let inputs = call.inputs.iter().map(|input| HostCopy::of(device, input, name)).collect::<Result<Vec<_>>>()?;
        let (mut output, work) = (HostCopy::zeroed(&call.output, name)?, work.clone());
        let run = move |stop: &AtomicBool| {
            let inputs: Vec<&[u8]> = inputs.iter().map(HostCopy::bytes).collect();
            work(Job { inputs: &inputs, output: output.bytes_mut(), threads, stop }).map(|()| output)
        };
        let output = if is_long { run_abandonable(interrupt, threads, run)? } else { run(interrupt.flag()) }?;
        // SAFETY: the output is dense, and has this many bytes.
        unsafe { device.upload(call.output.address(), output.bytes()) }
    })
}

/// The bytes of a contiguous array, aligned for any dtype.
struct HostCopy {
    words: Vec<u64>,
    length: usize,
}

impl HostCopy {
    fn zeroed(array: &Strided, name: &str) -> Result<HostCopy> {
        let length = array.layout.size() * array.dtype.size();
        let words = bytemuck::try_zeroed_vec(length.div_ceil(8)).map_err(|()| failed(Failure::NoMemory, name))?;
        Ok(HostCopy { words, length })
    }

    fn of(device: &Device, array: &Strided, name: &str) -> Result<HostCopy> {
        assert!(array.layout.is_contiguous());
        let mut copy = HostCopy::zeroed(array, name)?;
        for (number, piece) in copy.bytes_mut().chunks_mut(COPIED_BYTES).enumerate() {
            device.wait_cancellable()?;
            // SAFETY: a contiguous view has this many bytes within its buffer.
            unsafe { device.download(array.address() + (number * COPIED_BYTES) as u64, piece)? };
        }
        Ok(copy)
    }

    fn bytes(&self) -> &[u8] {
        &bytemuck::cast_slice(&self.words)[..self.length]
    }

    fn bytes_mut(&mut self) -> &mut [u8] {
        &mut bytemuck::cast_slice_mut(&mut self.words)[..self.length]
    }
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
