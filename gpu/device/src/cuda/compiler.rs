//! Has the driver compile kernels on other threads, while the program goes on to find more of them.
//!
//! A kernel that [is brief](Kernel::is_brief) is compiled twice: quickly for its first launch, and then well for the others.
//! Invariant: the two give the same bits, since the PTX spells out every rounding.

use std::ffi::CString;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, OnceLock};

use frit_kernel::Kernel;
use rayon::{ThreadPool, ThreadPoolBuilder};

use super::driver::{Context, Grid, Module, Polish, Status};
use super::ptx::{entry_name, launch_shared_bytes, ptx};
use crate::lock;

/// The driver's compiler recurses deeply.
const STACK_BYTES: usize = 16 << 20;

/// A large machine gains nothing from more, and each takes tens of megabytes.
const MOST_THREADS: usize = 16;

/// How many compiles the process has under way, and a signal that one has ended.
static UNDER_WAY: Mutex<usize> = Mutex::new(0);
static ONE_ENDED: Condvar = Condvar::new();

/// What a device shares with its kernels: the modules to unload, and a count of the compiles under way.
#[derive(Default)]
pub struct Workshop {
    /// Modules that nothing will launch again.
    pub retired: Mutex<Vec<Module>>,
    under_way: AtomicUsize,
}

impl Workshop {
    #[inline]
    pub fn is_busy(&self) -> bool {
        self.under_way.load(Ordering::Acquire) > 0
    }

    /// Waits until the device has no compile under way.
    pub fn finish(&self) {
        drop(ONE_ENDED.wait_while(under_way(), |_| self.is_busy()));
    }
}

/// A failure comes with the compiler's log.
pub type Built = Result<Module, (Status, String)>;

/// A kernel that has been compiled, or is being.
pub struct Code {
    pub name: String,
    /// Of one block.
    pub grid: Grid,
    pub params: usize,
    /// Whether only a fault in frit could make it fail, so that nothing need wait to learn that it has not.
    pub is_dependable: bool,
    pub workshop: Arc<Workshop>,
    quick: OnceLock<Built>,
    tuned: OnceLock<Built>,
    has_run: AtomicBool,
}

impl Code {
    /// With `may_go_on`, the caller may leave it to compile, which takes a context that can do so in parallel.
    pub fn start(
        context: &Arc<dyn Context>,
        kernel: &Kernel,
        capability: u32,
        workshop: &Arc<Workshop>,
        may_go_on: bool,
    ) -> Arc<Code> {
        let Kernel { threads, is_resident, params, .. } = *kernel;
        let grid = Grid { blocks: 1, threads, shared_bytes: launch_shared_bytes(kernel), is_resident };
        let asks_much = kernel.is_by_hand || is_resident || kernel.local_bytes > 0 || kernel.body.has_tile(|_| true);
        let (name, workshop, (quick, tuned, has_run)) = (kernel.name.clone(), workshop.clone(), Default::default());
        let is_dependable = may_go_on && !asks_much;
        let code =
            Arc::new(Code { name, grid, params: params as usize, is_dependable, workshop, quick, tuned, has_run });
        let texts = [ptx(kernel, capability), entry_name(kernel)]
            .map(|text| CString::new(text).expect("the emitter writes only printable characters"));
        let pool = pool().filter(|_| context.compiles_in_parallel());
        let hurries = kernel.is_brief && !asks_much && !kernel.fast_math && pool.is_some();
        let (context, own) = (context.clone(), code.clone());
        let job = move || {
            // Side by side, each of the two took a third longer.
            if hurries {
                own.build(&*context, &texts, Polish::Quick);
                drop(under_way());
                ONE_ENDED.notify_all();
            }
            own.build(&*context, &texts, Polish::Tuned);
            let workshop = own.workshop.clone();
            drop((own, context));
            workshop.under_way.fetch_sub(1, Ordering::Release);
            *under_way() -= 1;
            ONE_ENDED.notify_all();
        };
        code.workshop.under_way.fetch_add(1, Ordering::Relaxed);
        *under_way() += 1;
        match pool {
            Some(pool) => pool.spawn_fifo(job),
            None => job(),
        }
        code
    }

    fn build(&self, context: &dyn Context, [text, entry]: &[CString; 2], polish: Polish) {
        let built = context.compile(text, entry, polish).and_then(|module| match self.grid.shared_bytes {
            0 => Ok(module),
            // SAFETY: the module has just been loaded.
            bytes => unsafe { context.allow_shared(module, bytes) }.map(|()| module).map_err(|status| {
                lock(&self.workshop.retired).push(module);
                (status, String::new())
            }),
        });
        let _ = if polish == Polish::Quick { &self.quick } else { &self.tuned }.set(built);
    }

    /// What its next launch would run, if that is there yet.
    #[inline]
    pub fn ready(&self) -> Option<&Built> {
        self.tuned
            .get()
            .or_else(|| self.quick.get().filter(|quick| quick.is_ok() && !self.has_run.load(Ordering::Relaxed)))
    }

    pub fn tuned(&self) -> Option<Module> {
        self.tuned.get()?.as_ref().ok().copied()
    }

    /// [`Code::ready`], however long it takes.
    pub fn wait(&self) -> &Built {
        if self.ready().is_none() {
            drop(ONE_ENDED.wait_while(under_way(), |_| self.ready().is_none()));
        }
        self.ready().unwrap_or_else(|| self.tuned.wait())
    }

    #[inline]
    pub fn note_launch(&self) {
        self.has_run.store(true, Ordering::Relaxed);
    }
}

impl Drop for Code {
    fn drop(&mut self) {
        let modules = [&self.quick, &self.tuned].into_iter().filter_map(|built| built.get()?.as_ref().ok());
        lock(&self.workshop.retired).extend(modules);
    }
}

/// `None` in a process that may start no threads.
fn pool() -> Option<&'static ThreadPool> {
    static POOL: OnceLock<Option<ThreadPool>> = OnceLock::new();
    static OWNER: OnceLock<u32> = OnceLock::new();
    /// A forked child has none of the threads to wait for.
    extern "C" fn at_exit() {
        if OWNER.get() == Some(&std::process::id()) {
            drop(ONE_ENDED.wait_while(under_way(), |count| *count > 0));
        }
    }
    let start = || {
        OWNER.get_or_init(std::process::id);
        // SAFETY: the handler only waits. It runs before the driver's own, which would free what the threads use.
        unsafe { libc::atexit(at_exit) };
        let threads = std::thread::available_parallelism().map_or(1, usize::from).min(MOST_THREADS);
        let builder = ThreadPoolBuilder::new().num_threads(threads).stack_size(STACK_BYTES);
        builder.thread_name(|_| "cuda-compiler".into()).build().ok()
    };
    POOL.get_or_init(start).as_ref()
}

fn under_way() -> MutexGuard<'static, usize> {
    lock(&UNDER_WAY)
}
