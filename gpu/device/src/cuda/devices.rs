//! Starts the driver, lists its devices, and chooses one.

use std::sync::Arc;

use super::backend::Cuda;
use super::diagnosis::{ComputeMode, Diagnosis, OLDEST_DRIVER};
use super::driver::{Attribute, Driver, Load, Outcome, Status};
use super::machine::Machine;
use super::native::Native;
use super::ptx::OLDEST_CAPABILITY;
use crate::Interrupt;

/// A card counts as busy when other processes keep it working, or hold its memory, beyond this share.
const BUSY_PERCENT: u64 = 50;

/// Stands for the clock of a card that does not tell it.
const SLOW_CLOCK_KILOHERTZ: f64 = 7e5;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Choice {
    /// The first card that is not busy, or else the least busy one that opens.
    Auto,
    /// This card, counted round those that are visible, or else the next that opens.
    Preferred(u32),
    Device(u32),
}

#[derive(Clone, Debug, PartialEq)]
pub struct DeviceInfo {
    pub ordinal: u32,
    pub name: String,
    /// 90 for `sm_90`.
    pub capability: u32,
    pub processors: u32,
    pub memory_bytes: u64,
    pub compute_mode: ComputeMode,
    /// Bytes a second, if the device says.
    pub peak_bandwidth: Option<f64>,
    /// The most instructions that a launch may run, if a watchdog limits its time, as on a card that drives a display.
    pub launch_limit: Option<u64>,
    /// Only [`devices`] asks for it, since that takes a while.
    pub load: Option<Load>,
    /// Whether it can read any of the host's memory on its own, as Grace Hopper does.
    pub(super) uses_host_pages: bool,
}

/// Every visible device, with its load. This starts the driver, but no context.
pub fn devices() -> Result<Vec<DeviceInfo>, Diagnosis> {
    System::start()?.devices()
}

/// A driver that has started, and has at least one device.
pub struct System {
    driver: Arc<dyn Driver>,
    /// The CUDA version that the driver supports: 12040 for 12.4.
    pub version: u32,
    pub count: u32,
    inspect: fn() -> Machine,
}

impl System {
    pub fn start() -> Result<System, Diagnosis> {
        #[cfg(any(test, feature = "emulator"))]
        if let Some(driver) = super::emulated::Emulated::from_environment() {
            return System::over(Arc::new(driver), Machine::inspect);
        }
        System::over(Arc::new(Native::load()?), Machine::inspect)
    }

    /// The machine is inspected only to explain a failure.
    pub(super) fn over(driver: Arc<dyn Driver>, inspect: fn() -> Machine) -> Result<System, Diagnosis> {
        let explain = |status| Diagnosis::at_start(status, &inspect());
        let (count, version) = (driver.start().map_err(explain)?, driver.version().map_err(explain)?);
        match count {
            _ if version < OLDEST_DRIVER => Err(Diagnosis::old_driver(version)),
            0 => Err(explain(Status::NO_DEVICE)),
            _ => Ok(System { driver, version, count, inspect }),
        }
    }

    /// Every device, with its load.
    pub fn devices(&self) -> Result<Vec<DeviceInfo>, Diagnosis> {
        (0..self.count).map(|at| Ok(DeviceInfo { load: self.driver.load(at), ..self.describe(at)? })).collect()
    }

    pub fn describe(&self, ordinal: u32) -> Result<DeviceInfo, Diagnosis> {
        if ordinal >= self.count {
            return Err(Diagnosis::no_such_device(ordinal, self.count, &(self.inspect)()));
        }
        self.query(ordinal).map_err(|status| Diagnosis::other(&format!("describe cuda:{ordinal}"), status))
    }

    /// Some architectures leave some queries unanswered, so only those that kernels depend on may fail.
    fn query(&self, ordinal: u32) -> Outcome<DeviceInfo> {
        let attribute = |attribute| self.driver.attribute(ordinal, attribute);
        let optional = |name| attribute(name).ok().filter(|&value| value > 0).map(f64::from);
        let kilohertz = optional(Attribute::CU_DEVICE_ATTRIBUTE_MEMORY_CLOCK_RATE);
        let bus_bits = optional(Attribute::CU_DEVICE_ATTRIBUTE_GLOBAL_MEMORY_BUS_WIDTH);
        let processors = attribute(Attribute::CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT)?;
        // The strictest watchdog, Windows's, allows two seconds. At two float64 instructions a cycle, the least that a
        // multiprocessor manages, a second's cycles are half a second's work.
        let launch_limit = optional(Attribute::CU_DEVICE_ATTRIBUTE_KERNEL_EXEC_TIMEOUT).map(|_| {
            let hertz = 1e3 * optional(Attribute::CU_DEVICE_ATTRIBUTE_CLOCK_RATE).unwrap_or(SLOW_CLOCK_KILOHERTZ);
            hertz as u64 * u64::from(processors)
        });
        Ok(DeviceInfo {
            ordinal,
            name: self.driver.name(ordinal).unwrap_or_else(|_| "NVIDIA GPU".to_owned()),
            capability: 10 * attribute(Attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)?
                + attribute(Attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)?,
            processors,
            launch_limit,
            memory_bytes: self.driver.memory_bytes(ordinal)?,
            compute_mode: match attribute(Attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_MODE) {
                Ok(0) | Err(_) => ComputeMode::Shared,
                Ok(2) => ComputeMode::Prohibited,
                Ok(_) => ComputeMode::Exclusive,
            },
            // Memory transfers on both edges of its clock.
            peak_bandwidth: kilohertz.zip(bus_bits).map(|(kilohertz, bits)| 2.0 * kilohertz * 1e3 * bits / 8.0),
            load: None,
            uses_host_pages: optional(Attribute::CU_DEVICE_ATTRIBUTE_PAGEABLE_MEMORY_ACCESS_USES_HOST_PAGE_TABLES)
                .is_some(),
        })
    }

    /// Opens the chosen device. `trying` hears of each candidate before the slow part. If none opens, the failure is
    /// that of the best one.
    pub fn open(
        &self,
        choice: Choice,
        interrupt: &Interrupt,
        mut trying: impl FnMut(&DeviceInfo),
    ) -> Result<Cuda, Diagnosis> {
        let mut attempt = |ordinal| {
            let info = self.describe(ordinal)?;
            if info.capability < OLDEST_CAPABILITY {
                return Err(Diagnosis::old_card(&info.name, info.capability));
            }
            trying(&info);
            let mode = info.compute_mode;
            (self.driver.open(ordinal))
                .and_then(|context| Cuda::new(context, info, self.version, interrupt.clone()))
                .map_err(|status| Diagnosis::at_open(ordinal, status, mode))
        };
        let candidates = match choice {
            Choice::Device(ordinal) => vec![ordinal],
            Choice::Preferred(card) => (0..self.count).map(|later| (card % self.count + later) % self.count).collect(),
            Choice::Auto => self.least_busy_first(),
        };
        attempt(candidates[0]).or_else(|failure| candidates[1..].iter().find_map(|&at| attempt(at).ok()).ok_or(failure))
    }

    fn least_busy_first(&self) -> Vec<u32> {
        let mut ordinals: Vec<u32> = (0..self.count).collect();
        if self.count > 1 && self.busyness(0) > 0 {
            ordinals.sort_by_cached_key(|&ordinal| self.busyness(ordinal));
        }
        ordinals
    }

    /// A percentage, or 0 for a card that is free enough.
    fn busyness(&self, ordinal: u32) -> u64 {
        let Some((load, total)) = self.driver.load(ordinal).zip(self.driver.memory_bytes(ordinal).ok()) else {
            return 0;
        };
        let percent = u64::from(load.busy_percent).max(100 * load.used_bytes / total.max(1));
        if percent > BUSY_PERCENT { percent } else { 0 }
    }
}
