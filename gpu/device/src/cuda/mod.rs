//! The back end for NVIDIA GPUs: kernels become PTX, which the driver compiles and runs.
//!
//! Invariant: nothing but the driver is needed, and it is loaded at run time, so the same binary runs without it.

mod backend;
mod cache;
mod compiler;
mod devices;
mod diagnosis;
mod driver;
#[cfg(any(test, feature = "emulator"))]
mod emulated;
mod first_compile;
mod folders;
pub mod libraries;
mod machine;
mod mailbox;
mod native;
mod nvml;
mod peer;
mod ptx;
mod queue;
mod startup;
mod streams;
#[cfg(test)]
mod tests;
mod transfer;

pub use backend::Cuda;
pub use cache::KernelCache;
pub use devices::{Choice, DeviceInfo, System, devices};
pub use diagnosis::{ComputeMode, Diagnosis, cuda_version};
pub use driver::Load;
#[cfg(any(test, feature = "emulator"))]
pub use emulated::Emulated;
pub use machine::Machine;
pub use ptx::{OLDEST_CAPABILITY, VERSION as PTX_VERSION, ptx, target as ptx_target};
pub use startup::Startup;
