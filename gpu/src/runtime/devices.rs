//! Which devices are open, and which one is current.
//!
//! Invariant: a card that was asked for by name is never replaced by the CPU.

use std::cell::{Cell, RefCell};
use std::collections::HashSet;
use std::rc::Rc;

use super::Runtime;
use crate::array::Array;
use crate::cpu::Cpu;
use crate::cuda::{Choice, Startup};
use crate::device::{Backend, Device, DeviceId, Shared};
use crate::error::{Error, ErrorKind, Result};

/// A pending array is small work for the host if it takes fewer nodes than this, none of more bytes than that.
const FEW_NODES: usize = 32;
const SMALL_BYTES: usize = 1 << 20;

pub(super) struct Devices {
    current: RefCell<Current>,
    open: RefCell<Vec<Rc<Device>>>,
    /// Why the CPU was chosen when any device would do.
    no_gpu: RefCell<Option<Error>>,
    /// Whether the current device was asked for by name.
    is_named: Cell<bool>,
    /// Cards whose context is gone. A process cannot open them again.
    lost: RefCell<Vec<DeviceId>>,
}

enum Current {
    Starting(Startup),
    Chosen(DeviceId),
    Open(Rc<Device>),
    Failed(Error),
}

impl Devices {
    /// Starts to open a card, or with no choice of one, uses the CPU.
    pub fn start(card: Option<Choice>, shared: &Shared) -> Devices {
        let current = match card {
            Some(choice) => Current::Starting(Startup::begin(choice, shared.interrupt.clone())),
            None => Current::Chosen(DeviceId::Cpu),
        };
        Devices {
            current: RefCell::new(current),
            open: RefCell::default(),
            no_gpu: RefCell::default(),
            is_named: Cell::new(matches!(card, None | Some(Choice::Device(_)))),
            lost: RefCell::default(),
        }
    }
}

impl Runtime {
    /// The current device's id and name. Waits for the driver, if that is still starting.
    pub fn current_device(&self) -> Result<(DeviceId, String)> {
        self.device().map(|device| (device.id(), device.backend().name()))
    }

    /// What [`Runtime::current_device`] would say, as far as that is known without waiting.
    pub fn device_if_known(&self) -> Option<Result<(DeviceId, String)>> {
        if let Current::Starting(startup) = &*self.devices.current.borrow()
            && !startup.is_finished()
        {
            return startup.device().map(|info| Ok((DeviceId::Cuda(info.ordinal), info.name)));
        }
        Some(self.current_device())
    }

    /// Whether nothing has needed the current device yet, so that [`Runtime::device`] may have to wait for the driver.
    pub fn is_starting(&self) -> bool {
        matches!(*self.devices.current.borrow(), Current::Starting(_))
    }

    /// Why no GPU is in use, when the choice was left open and has been made.
    pub fn why_no_gpu(&self) -> Option<Error> {
        self.devices.no_gpu.borrow().clone()
    }

    /// Runs later work on this device. Stored arrays follow when they are next used.
    pub fn select_device(&self, id: DeviceId) -> Result<()> {
        // Takes in a driver that is still starting, so that its card is not opened twice. Its failure no longer matters.
        self.device().ok();
        self.devices.current.replace(Current::Open(self.open_device(id)?));
        self.devices.is_named.set(true);
        Ok(())
    }

    /// Stops using the cards whose context has been lost since the last call, and names them. The CPU takes over from
    /// one that was not asked for by name.
    pub fn abandon_lost_devices(&self) -> Vec<DeviceId> {
        let lost: Vec<_> = self.devices.open.borrow_mut().extract_if(.., |device| device.is_lost()).collect();
        let current = &mut *self.devices.current.borrow_mut();
        if let Current::Open(device) = current
            && device.is_lost()
        {
            *current = Current::Chosen(if self.devices.is_named.get() { device.id() } else { DeviceId::Cpu });
        }
        self.devices.lost.borrow_mut().extend(lost.iter().map(|device| device.id()));
        lost.iter().map(|device| device.id()).collect()
    }

    /// Whether the array, or one that it is still to be computed from, was held only by a card that is lost.
    pub fn is_lost(&self, array: &Array) -> bool {
        let (mut seen, mut open) = (HashSet::new(), vec![array.node()]);
        while let Some(node) = open.pop() {
            if node.buffer().is_some_and(|buffer| buffer.is_lost()) {
                return true;
            }
            if let Some(pending) = node.expression() {
                let inputs = pending.inputs.iter().filter_map(|input| input.node());
                open.extend(inputs.filter(|input| seen.insert(Rc::as_ptr(input))).cloned());
            }
        }
        false
    }

    /// Computes, on the CPU, the small pending arrays that need nothing from a card, for host code that is about to
    /// read them.
    pub fn compute_small_on_host<'a>(&self, arrays: impl Iterator<Item = &'a Array>) -> Result<()> {
        let is_at_hand = |array: &&Array| {
            let mut open = vec![array.node()];
            for _ in 0..FEW_NODES {
                let Some(node) = open.pop() else { return true };
                if node.bytes() > SMALL_BYTES || node.buffer().is_some_and(|buffer| !buffer.is_on_host()) {
                    break;
                }
                if let Some(pending) = node.expression() {
                    open.extend(pending.inputs.iter().filter_map(|input| input.node()).cloned());
                }
            }
            false
        };
        let chosen: Vec<&Array> = arrays.filter(|array| array.is_pending()).filter(is_at_hand).collect();
        if chosen.is_empty() || !self.unsettled.borrow().is_empty() {
            return Ok(());
        }
        let current = self.devices.current.replace(Current::Open(self.open_device(DeviceId::Cpu)?));
        let result = self.compute(&chosen);
        self.devices.current.replace(current);
        result
    }

    /// The current device's free and total bytes.
    pub fn device_memory(&self) -> Result<(u64, u64)> {
        let device = self.device()?;
        Ok((device.backend().free_bytes()?, device.target().memory_bytes))
    }

    /// Bytes a second that the current device's memory can deliver, if it says.
    pub fn peak_bandwidth(&self) -> Result<Option<f64>> {
        Ok(self.device()?.backend().peak_bandwidth())
    }

    /// Gives cached memory back, on every device.
    pub fn trim(&self) {
        self.devices.open.borrow().iter().for_each(|device| device.trim());
    }

    /// Waits for the work queued on every device, and for its compiler, so that a timing which follows counts neither.
    pub fn wait(&self) -> Result<()> {
        self.devices
            .open
            .borrow()
            .iter()
            .try_for_each(|device| device.wait().map(|()| device.backend().finish_compiling()))
    }

    /// The current device. Waits for the driver, if that is still starting.
    pub fn device(&self) -> Result<Rc<Device>> {
        if let Current::Open(device) = &*self.devices.current.borrow() {
            return Ok(device.clone());
        }
        let opened = match self.devices.current.replace(Current::Chosen(DeviceId::Cpu)) {
            Current::Starting(startup) => match startup.finish() {
                Ok(backend) => {
                    if let Some(problem) = backend.cache_problem() {
                        self.shared.notice(&problem.to_string());
                    }
                    Ok(self.adopt(Box::new(backend)))
                }
                Err(diagnosis) if self.devices.is_named.get() => Err(diagnosis.into()),
                Err(diagnosis) => {
                    if !diagnosis.is_no_gpu() {
                        self.shared.notice(&format!("running on the CPU: {diagnosis}"));
                    }
                    self.devices.no_gpu.replace(Some(diagnosis.into()));
                    self.open_device(DeviceId::Cpu)
                }
            },
            Current::Chosen(id) => self.open_device(id),
            Current::Open(device) => Ok(device),
            Current::Failed(error) => Err(error),
        };
        self.devices.current.replace(opened.clone().map_or_else(Current::Failed, Current::Open));
        opened
    }

    /// Any device, without making it current.
    pub fn open_device(&self, id: DeviceId) -> Result<Rc<Device>> {
        if let Some(device) = self.devices.open.borrow().iter().find(|device| device.id() == id) {
            return Ok(device.clone());
        }
        if self.devices.lost.borrow().contains(&id) {
            return Err(Error::new(
                ErrorKind::Device,
                format!("{id} is lost until frit restarts; select another device"),
            ));
        }
        let interrupt = self.shared.interrupt.clone();
        Ok(self.adopt(match id {
            DeviceId::Cpu => Box::new(Cpu::new(interrupt)),
            DeviceId::Cuda(ordinal) => Box::new(Startup::begin(Choice::Device(ordinal), interrupt).finish()?),
        }))
    }

    /// Whether the CPU is known to be the current device. Never waits.
    pub(super) fn is_on_cpu(&self) -> bool {
        match &*self.devices.current.borrow() {
            Current::Open(device) => device.target().is_host(),
            current => matches!(current, Current::Chosen(DeviceId::Cpu)),
        }
    }

    #[cfg(test)]
    pub(super) fn on(driver: crate::cuda::Emulated) -> Runtime {
        let runtime = Runtime::new(Some(DeviceId::Cpu));
        let device = runtime.adopt(Box::new(driver.first_card(runtime.interrupt())));
        runtime.devices.current.replace(Current::Open(device));
        runtime
    }

    fn adopt(&self, backend: Box<dyn Backend>) -> Rc<Device> {
        let device = Device::new(backend, self.shared.clone());
        self.devices.open.borrow_mut().push(device.clone());
        device
    }
}
