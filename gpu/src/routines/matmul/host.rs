//! Products on the CPU, by faer, in pieces between which an interrupt is heard.

use frit_dense::Matrices;

use crate::cuda::libraries::Gemm;
use crate::error::{Error, Result};
use crate::graph::Invocation;
use crate::routines::host::{Spanned, failed, field, on_host};

/// How many multiply-adds faer does in the time of one of a kernel's instructions, at the least.
const PACE: u64 = 2;

/// False, with nothing done, on a GPU or for a dtype that faer lacks.
pub(super) fn multiply(call: &Invocation<'_>, gemm: &Gemm) -> Result<bool> {
    let (target, size) = (call.device.target(), gemm.dtype.size());
    let Some(field) = field(gemm.dtype).filter(|_| target.is_host()) else { return Ok(false) };
    on_host(call, "faer matmul", |inputs, product| {
        for piece in gemm.pieces(PACE * target.slice_limit()) {
            if call.device.shared().interrupt.is_raised() {
                return Err(Error::interrupted());
            }
            let a = within(&inputs[0], piece.a.address.wrapping_sub(gemm.a.address), size, piece.a.strides);
            let b = within(&inputs[1], piece.b.address.wrapping_sub(gemm.b.address), size, piece.b.strides);
            let fill = |result: &mut [u8]| {
                frit_dense::matmul(field, [piece.m, piece.n, piece.k], a, b, result, target.processors as usize);
            };
            let (rest, row) = (&mut product[(piece.c.address - gemm.c.address) as usize..], piece.n * size);
            if piece.n == gemm.n {
                fill(&mut rest[..piece.batch * piece.m * row]);
                continue;
            }
            // faer is given only whole rows to fill.
            let mut words = bytemuck::try_zeroed_vec::<u64>((piece.m * row).div_ceil(8))
                .map_err(|()| failed(frit_dense::Failure::NoMemory, "a product"))?;
            let tile = &mut bytemuck::cast_slice_mut(&mut words)[..piece.m * row];
            fill(tile);
            for (whole, part) in rest.chunks_mut(gemm.n * size).zip(tile.chunks(row)) {
                whole[..row].copy_from_slice(part);
            }
        }
        Ok(())
    })?;
    Ok(true)
}

/// The matrices that start `shift` bytes after an input's first element, or before it if that is negative as an `i64`.
fn within<'a>(input: &Spanned<'a>, shift: u64, size: usize, strides: [isize; 3]) -> Matrices<'a> {
    Matrices { bytes: input.bytes, first: input.first.wrapping_add_signed(shift as isize / size as isize), strides }
}
