//! Runs the program inside another, which is CPython.
//! Invariant: the session runs on the thread that called in, since Python handles signals on no other. The front end
//! gets a thread of its own.

use std::ffi::OsString;
use std::sync::mpsc::{self, Sender};
use std::sync::{Mutex, OnceLock, PoisonError};
use std::thread;
use std::time::Duration;

use frit_interp::limits::STACK_BYTES;
use frit_interp::{Interpreter, Result};

use crate::session::{Session, Worker};
use crate::{console, process};

/// A session that has not stopped this long after its front end has is left behind.
const PATIENCE: Duration = Duration::from_secs(2);
/// What a main thread usually has, since the front end runs on one in the binary.
const MAIN_STACK_BYTES: usize = 8 << 20;

pub struct Embedding {
    /// The words that start this program again.
    pub command: Vec<OsString>,
    /// Prepares the session's interpreter. The flag is `--numpy-random`.
    pub attach: fn(&mut Interpreter, bool) -> Result<()>,
    /// Passes Ctrl-C on, from a signal handler.
    pub interrupt: fn(),
}

type Serving = Box<dyn FnOnce() -> Session + Send>;

struct Link {
    embedding: Embedding,
    sessions: Sender<Serving>,
    worker: Mutex<Option<Worker>>,
    status: OnceLock<i32>,
}

static LINK: OnceLock<Link> = OnceLock::new();

/// Runs the program with these arguments, once. If that has a session, this gives its interpreter and the exit status,
/// so that the caller can tidy up and then call [`process::exit`]. Otherwise it ends the process itself.
///
/// # Safety
/// The process has no other thread yet.
pub unsafe fn run_embedded(embedding: Embedding, arguments: Vec<OsString>) -> (Interpreter, i32) {
    // SAFETY: the caller's promise.
    unsafe { frit_gpu::cuda::KernelCache::configure() };
    let (sessions, wanted) = mpsc::channel();
    let link = LINK.get_or_init(|| Link { embedding, sessions, worker: Mutex::default(), status: OnceLock::new() });
    let front_end = thread::Builder::new().name("main".into()).stack_size(MAIN_STACK_BYTES).spawn(|| {
        let status = std::panic::catch_unwind(|| crate::run(arguments)).unwrap_or(process::FAILURE);
        link.conclude(status)
    });
    if let Err(error) = front_end {
        console::complain(format_args!("cannot start a thread: {error}"));
        process::exit(process::FAILURE);
    }
    let Ok(serve) = wanted.recv() else { process::exit(process::FAILURE) };
    (stacker::grow(STACK_BYTES, serve).interp, *link.status.wait())
}

impl Link {
    fn conclude(&self, status: i32) {
        self.status.get_or_init(|| status);
        let worker = self.worker.lock().unwrap_or_else(PoisonError::into_inner).take();
        if worker.is_none_or(|worker| worker.stop().recv_timeout(PATIENCE).is_err()) {
            process::exit(status);
        }
    }
}

pub(crate) fn embedding() -> Option<&'static Embedding> {
    LINK.get().map(|link| &link.embedding)
}

/// Has the thread that called in serve the session.
pub(crate) fn serve(session: Serving) {
    LINK.get().map(|link| link.sessions.send(session));
}

/// Notes whom to stop at the end.
pub(crate) fn note_worker(worker: &Worker) {
    LINK.get().map(|link| link.worker.lock().unwrap_or_else(PoisonError::into_inner).replace(worker.clone()));
}
