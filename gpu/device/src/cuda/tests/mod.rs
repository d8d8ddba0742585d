//! The back end, on the emulator.

mod code;
mod queue;
mod setup;

use std::sync::Arc;

use frit_kernel::{Kernel, Result};

use super::emulated::Emulated;
use super::{Choice, Cuda, Diagnosis, Machine, System};
use crate::{Backend, Interrupt};

fn open(driver: Emulated, choice: Choice, machine: fn() -> Machine) -> std::result::Result<Cuda, Diagnosis> {
    System::over(Arc::new(driver), machine)?.open(choice, &Interrupt::default(), |_| ())
}

fn card(driver: Emulated) -> Cuda {
    open(driver, Choice::Auto, Machine::default).unwrap()
}

/// Runs one block of a kernel whose only argument is the address of `words`.
fn run(cuda: &Cuda, kernel: Kernel, words: &[u32]) -> Result<Vec<u32>> {
    let mut bytes: Vec<u8> = words.iter().flat_map(|word| word.to_le_bytes()).collect();
    let (programs, address) = (cuda.compile(&[kernel])?, cuda.allocate(bytes.len())?.unwrap());
    // SAFETY: the emulator checks every address.
    unsafe {
        cuda.upload(address, &bytes)?;
        cuda.launch(&programs[0], 1, &[address])?;
        cuda.download(address, &mut bytes)?;
    }
    Ok(bytes.as_chunks().0.iter().copied().map(u32::from_le_bytes).collect())
}
