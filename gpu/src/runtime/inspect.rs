//! Looking at work: what would run, what last ran, and how long each launch takes.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::rc::Rc;

use super::Runtime;
use crate::array::Array;
use crate::device::profiler::Statement;
use crate::device::{Device, StepReport, Target};
use crate::error::{Origin, Result};

/// How many pieces of work [`Runtime::last_steps`] can show.
const REMEMBERED: usize = 8;

/// The card that kernels are shown for when there is none.
const STAND_IN: Target = Target::cuda(132, 90, 80 << 30);

/// Queues some work again, on a device that only records.
pub type Replay = Rc<dyn Fn(&Runtime, &Rc<Device>) -> Result<()>>;

type Describer = Rc<dyn Fn(Origin) -> String>;

#[derive(Default)]
pub(super) struct Inspector {
    describer: RefCell<Option<Describer>>,
    history: RefCell<VecDeque<Replay>>,
    /// Whether the history belongs to an earlier input, and goes when new work comes.
    stale: std::cell::Cell<bool>,
}

impl Runtime {
    /// Sets how generated code's comments name an operation's source.
    pub fn set_describer(&self, describer: impl Fn(Origin) -> String + 'static) {
        self.inspector.describer.replace(Some(Rc::new(describer)));
    }

    /// Sets how a profiler is told which statement an operation belongs to.
    pub fn set_locator(&self, locator: impl Fn(Origin) -> Option<Statement> + 'static) {
        self.shared.locator.replace(Some(Box::new(locator)));
    }

    /// Names an operation's source, as [`Runtime::set_describer`] says.
    pub fn describe(&self, origin: Origin) -> Option<String> {
        self.inspector.describer.borrow().clone().map(|describer| describer(origin))
    }

    /// The current card's compute capability, or that of the card which stands in for one.
    pub fn gpu_capability(&self) -> Result<u32> {
        Ok(self.shown_target(true)?.capability)
    }

    /// The steps that computing these arrays would take on the current device, or else on a GPU. Runs nothing.
    pub fn explain(&self, arrays: &[&Array], on_gpu: bool) -> Result<Vec<StepReport>> {
        let nodes: Vec<_> =
            arrays.iter().map(|array| array.node()).filter(|node| !self.is_tiny_formula(node)).collect();
        self.recorded(on_gpu, |recorder| self.rehearse(&nodes, recorder))
    }

    /// The steps of the latest work, as they ran or else as a GPU would run them.
    pub fn last_steps(&self, on_gpu: bool) -> Result<Vec<StepReport>> {
        let history = self.inspector.history.borrow().clone();
        self.recorded(on_gpu, |recorder| history.iter().try_for_each(|replay| replay(self, recorder)))
    }

    /// Makes [`Runtime::last_steps`] start afresh with the next work. With `forget`, it is empty until then.
    pub fn begin_input(&self, forget: bool) {
        self.inspector.stale.set(true);
        if forget {
            self.inspector.history.borrow_mut().clear();
        }
    }

    /// The present, on a clock that ticks with each operation.
    pub fn moment(&self) -> u64 {
        self.next_age.get()
    }

    /// Times each launch that `work` causes.
    pub fn profile<R>(&self, work: impl FnOnce() -> R) -> (R, Vec<StepReport>) {
        let outer = self.shared.trace.replace(Some(Vec::new()));
        let result = work();
        (result, self.shared.trace.replace(outer).unwrap_or_default())
    }

    /// Adds work that ran to what [`Runtime::last_steps`] shows. It holds on to no array.
    pub fn remember(&self, replay: Replay) {
        let history = &mut *self.inspector.history.borrow_mut();
        if self.inspector.stale.replace(false) {
            history.clear();
        } else if history.len() == REMEMBERED {
            history.pop_front();
        }
        history.push_back(replay);
    }

    fn recorded(&self, on_gpu: bool, work: impl FnOnce(&Rc<Device>) -> Result<()>) -> Result<Vec<StepReport>> {
        let recorder = Device::recorder(self.shown_target(on_gpu)?, self.fast_math());
        work(&recorder)?;
        Ok(recorder.shared().trace.take().unwrap_or_default())
    }

    /// The current device, or with `on_gpu` a card that stands in for the CPU.
    pub fn shown_target(&self, on_gpu: bool) -> Result<Target> {
        let target = self.device()?.target();
        Ok(if on_gpu && target.is_host() { STAND_IN } else { target })
    }
}
