//! The graph, the planner and the schedules together, on the CPU and on the emulated GPU.

mod bundles;
mod cards;
mod derivatives;
mod plans;
mod products;
mod programs;
mod reference;
mod routines;
mod sweeps;
mod tiny;

use crate::cuda::Emulated;
use crate::{DeviceId, Runtime};

fn each_backend() -> [Runtime; 2] {
    [Runtime::new(Some(DeviceId::Cpu)), Runtime::on(Emulated::new(1))]
}
