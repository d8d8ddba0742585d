//! The smallest proof that a back end works: one kernel compiled, launched and read back.

use frit_kernel::{Builder, Format, Result, Sharing, Special, Ty, bail};

use super::Backend;

const SQUARES: u32 = 64;

pub fn probe(backend: &dyn Backend) -> Result<()> {
    let (b, threads) = (Builder::default(), backend.target().warp_threads());
    let index = b.special(Special::Block) * threads + b.special(Special::Thread);
    b.pointer_param(Format::Full(Ty::U32), Sharing::Plain).store(index, index * index);
    let programs = backend.compile(&[b.finish("probe", threads)])?;

    let mut bytes = [0; 4 * SQUARES as usize];
    let Some(address) = backend.allocate(bytes.len())? else { bail!(Memory, "{} has no free memory", backend.id()) };
    // SAFETY: the kernel has a thread for each word of this allocation, and nothing uses it after `release`.
    unsafe {
        let launched = backend.launch(&programs[0], SQUARES / threads, &[address]);
        let read = launched.and_then(|()| backend.download(address, &mut bytes));
        backend.release(address, bytes.len());
        read?;
    }
    if !(0..SQUARES).flat_map(|index| (index * index).to_le_bytes()).eq(bytes) {
        bail!(Device, "A kernel gave a wrong result on {}. Run `frit selftest`, and please report it.", backend.id());
    }
    Ok(())
}
