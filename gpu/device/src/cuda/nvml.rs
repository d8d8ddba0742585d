//! How busy a card is, from the driver's management library.
//!
//! Invariant: a missing library or an unsupported query is no answer, never an error.

use std::ffi::{CStr, c_char, c_void};
use std::sync::OnceLock;

use libloading::Library;

use super::driver::Load;

/// The load of the card at this PCI address, which, unlike its number, is the same to both libraries.
pub fn load(bus: &CStr) -> Option<Load> {
    type Find = unsafe extern "C" fn(*const c_char, *mut *mut c_void) -> u32;
    type Query<T> = unsafe extern "C" fn(*mut c_void, *mut T) -> u32;
    let library = library()?;
    let (mut card, mut rates, mut memory) = (std::ptr::null_mut(), [0u32; 2], [0u64; 3]);
    // SAFETY: the signatures are those of nvml.h. `nvmlUtilization_t` is the percentages for kernels and for memory;
    // `nvmlMemory_t` is the total, free and used bytes.
    let answered = unsafe {
        library.get::<Find>("nvmlDeviceGetHandleByPciBusId_v2").ok()?(bus.as_ptr(), &raw mut card) == 0
            && library.get::<Query<[u32; 2]>>("nvmlDeviceGetUtilizationRates").ok()?(card, &raw mut rates) == 0
            && library.get::<Query<[u64; 3]>>("nvmlDeviceGetMemoryInfo").ok()?(card, &raw mut memory) == 0
    };
    answered.then_some(Load { busy_percent: rates[0], used_bytes: memory[2] })
}

fn library() -> Option<&'static Library> {
    static LIBRARY: OnceLock<Option<Library>> = OnceLock::new();
    // SAFETY: the library is part of the driver, and `nvmlInit_v2` takes nothing and returns a status.
    let start = || unsafe {
        let library = Library::new("libnvidia-ml.so.1").ok()?;
        let status = library.get::<unsafe extern "C" fn() -> u32>("nvmlInit_v2").ok()?();
        (status == 0).then_some(library)
    };
    LIBRARY.get_or_init(start).as_ref()
}
