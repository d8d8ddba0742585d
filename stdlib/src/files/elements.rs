//! An array's bare elements, in C order, streamed to and from its device.

use std::io::{self, Read, Write};

use frit_gpu::{Array, DType, Runtime};
use frit_interp::{Error, Result, error};

pub fn bytes_of(array: &Array) -> u64 {
    (array.size() as u64).saturating_mul(array.dtype().size() as u64)
}

pub fn write(runtime: &Runtime, array: &Array, sink: &mut impl Write) -> Result<()> {
    runtime.read_pieces(array, |piece| {
        check_interrupt(runtime)?;
        Ok(sink.write_all(piece)?)
    })
}

pub fn read(
    runtime: &Runtime,
    source: &mut impl Read,
    shape: &[usize],
    dtype: DType,
    is_big_endian: bool,
) -> Result<Array> {
    runtime.array_from_pieces(shape, dtype, |piece| {
        check_interrupt(runtime)?;
        fill(source, piece)?;
        match dtype {
            DType::Bool => piece.iter_mut().for_each(|byte| *byte = u8::from(*byte != 0)),
            _ if is_big_endian => piece.chunks_mut(dtype.real().size()).for_each(<[u8]>::reverse),
            _ => {}
        }
        Ok::<(), Error>(())
    })
}

pub fn check_interrupt(runtime: &Runtime) -> Result<()> {
    if runtime.interrupt().is_raised() { Err(Error::interrupted()) } else { Ok(()) }
}

pub fn fill(source: &mut impl Read, bytes: &mut [u8]) -> Result<()> {
    source.read_exact(bytes).map_err(|error| match error.kind() {
        io::ErrorKind::UnexpectedEof => error!(ValueError, "the file is cut short"),
        _ => error.into(),
    })
}
