//! A back end that runs nothing, for showing the kernels that some work would need on any kind of device.

use std::cell::Cell;

use frit_kernel::{Kernel, Result};

use crate::backend::ALIGNMENT;
use crate::{Backend, DeviceId, Program, Target};

/// Its programs are the kernels themselves, and its memory reads as zeros.
pub struct Recorder {
    target: Target,
    next_address: Cell<u64>,
}

impl Recorder {
    pub fn new(target: Target) -> Recorder {
        Recorder { target: Target { memory_bytes: u64::MAX, ..target }, next_address: Cell::new(ALIGNMENT as u64) }
    }
}

impl Backend for Recorder {
    fn id(&self) -> DeviceId {
        if self.target.is_host() { DeviceId::Cpu } else { DeviceId::Cuda(0) }
    }

    fn name(&self) -> String {
        "recorder".to_owned()
    }

    fn target(&self) -> Target {
        self.target
    }

    fn allocate(&self, _: usize) -> Result<Option<u64>> {
        Ok(Some(self.next_address.replace(self.next_address.get() + ALIGNMENT as u64)))
    }

    unsafe fn release(&self, _: u64, _: usize) {}

    fn free_bytes(&self) -> Result<u64> {
        Ok(u64::MAX)
    }

    unsafe fn upload(&self, _: u64, _: &[u8]) -> Result<()> {
        Ok(())
    }

    unsafe fn download(&self, _: u64, destination: &mut [u8]) -> Result<()> {
        destination.fill(0);
        Ok(())
    }

    unsafe fn copy(&self, _: u64, _: u64, _: usize) -> Result<()> {
        Ok(())
    }

    unsafe fn zero(&self, _: u64, _: usize) -> Result<()> {
        Ok(())
    }

    fn compile(&self, kernels: &[Kernel]) -> Result<Vec<Program>> {
        Ok(kernels.iter().map(|kernel| Box::new(kernel.clone()) as Program).collect())
    }

    unsafe fn launch(&self, _: &Program, _: u32, _: &[u64]) -> Result<()> {
        Ok(())
    }

    fn cancel_flag(&self) -> Result<u64> {
        Ok(0)
    }

    fn wait(&self) -> Result<()> {
        Ok(())
    }

    fn time(&self, work: &mut dyn FnMut() -> Result<()>) -> Result<f64> {
        work().map(|()| 0.0)
    }

    fn peak_bandwidth(&self) -> Option<f64> {
        None
    }
}
