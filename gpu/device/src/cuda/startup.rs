//! Opens a device in the background, while the program is read or the user types.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle};

use super::backend::Cuda;
use super::cache::KernelCache;
use super::devices::{Choice, DeviceInfo, System};
use super::diagnosis::Diagnosis;
use super::driver::Status;
use super::native::Native;
use crate::{Interrupt, lock};

/// A device on its way. Dropping this abandons it, without waiting.
pub struct Startup {
    progress: Arc<Progress>,
    thread: std::io::Result<JoinHandle<Result<Cuda, Diagnosis>>>,
}

#[derive(Default)]
struct Progress {
    device: Mutex<Option<DeviceInfo>>,
    is_wanted: AtomicBool,
}

impl Startup {
    pub fn begin(choice: Choice, interrupt: Interrupt) -> Startup {
        let progress = Arc::new(Progress::default());
        let shared = progress.clone();
        let thread =
            thread::Builder::new().name("cuda-startup".into()).spawn(move || open(choice, &interrupt, &shared));
        Startup { progress, thread }
    }

    /// The device being opened, as soon as the driver has named it. Never blocks.
    pub fn device(&self) -> Option<DeviceInfo> {
        lock(&self.progress.device).clone()
    }

    /// Whether [`Startup::finish`] would return at once.
    pub fn is_finished(&self) -> bool {
        self.thread.as_ref().map_or(true, JoinHandle::is_finished)
    }

    pub fn finish(self) -> Result<Cuda, Diagnosis> {
        self.progress.is_wanted.store(true, Ordering::Relaxed);
        let thread = self.thread.map_err(|_| Diagnosis::other("get a thread", Status::OPERATING_SYSTEM))?;
        thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    }
}

fn open(choice: Choice, interrupt: &Interrupt, progress: &Progress) -> Result<Cuda, Diagnosis> {
    static HAS_STARTED: AtomicBool = AtomicBool::new(false);
    let is_first = !HAS_STARTED.swap(true, Ordering::Relaxed);
    if is_first && Native::load().is_ok() {
        // Only a head start: without it the driver loads its compiler when it is needed.
        let _ = thread::Builder::new().name("cuda-compiler".into()).spawn(Native::preload_compiler);
    }
    let system = System::start()?;
    let cache_problem = is_first.then(KernelCache::prepare).and_then(Result::err);
    let mut cuda = system.open(choice, interrupt, |info| {
        *lock(&progress.device) = Some(info.clone());
    })?;
    cuda.cache_problem = cache_problem;
    // Tearing a context down is slow, and so is making it again for the next runtime.
    cuda.queue.context.keep_alive();
    // A caller that is waiting already has a real kernel to warm the compiler with.
    if is_first && !progress.is_wanted.load(Ordering::Relaxed) {
        cuda.warm_up();
    }
    Ok(cuda)
}
