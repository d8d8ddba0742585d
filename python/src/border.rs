//! Passes the turn between frit and Python.
//!
//! Invariant: there is one interpreter, on one thread, and one live reference to it. The border holds that reference
//! during Python's turn, and hands it to whichever call comes in.

use std::cell::{Cell, RefCell};
use std::panic::{self, AssertUnwindSafe};
use std::ptr::NonNull;
use std::rc::Rc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use frit_interp::{Error, Interpreter, Result, error};
use pyo3::call::PyCallArgs;
use pyo3::exceptions::PyRuntimeError;
use pyo3::prelude::*;

use crate::callers::Callers;
use crate::handle::Proxies;
use crate::mirror::Mirrors;
use crate::namesakes::Namesakes;
use crate::shares::Shares;
use crate::twins::Twins;
use crate::{helper, interrupt, streams, tied};

/// An error from either side.
pub enum Fault {
    Python(PyErr),
    Frit(Error),
}

pub type Fallible<T> = std::result::Result<T, Fault>;

impl From<PyErr> for Fault {
    fn from(error: PyErr) -> Fault {
        Fault::Python(error)
    }
}

impl From<Error> for Fault {
    fn from(error: Error) -> Fault {
        Fault::Frit(error)
    }
}

impl From<frit_gpu::Error> for Fault {
    fn from(error: frit_gpu::Error) -> Fault {
        Fault::Frit(error.into())
    }
}

/// What frit's arrays become in Python.
#[derive(Clone, Default)]
pub enum Way {
    #[default]
    Numpy,
    /// `frit.numpy`'s own, which stay lazy.
    Own,
    /// What this function makes of those: another library's, on the card.
    Through(Rc<Py<PyAny>>),
}

#[derive(Default)]
pub struct Border {
    /// During Python's turn.
    interp: Cell<Option<NonNull<Interpreter>>>,
    pub shares: Shares,
    pub twins: Twins,
    pub mirrors: Mirrors,
    pub proxies: Proxies,
    pub namesakes: Namesakes,
    pub callers: Callers,
    /// The way of the call that came in last.
    pub way: RefCell<Way>,
    /// How many calls have come in, and how many have gone out, that have yet to return.
    pub calls_in: Cell<u32>,
    pub calls_out: Cell<u32>,
    /// The time in calls that came in, while a statement is profiled.
    pub time_in_frit: Cell<Duration>,
    /// Where Python's frames were at the last operation: see `frames`.
    pub last_place: RefCell<Vec<[usize; 2]>>,
}

thread_local! {
    static BORDER: Cell<Option<&'static Border>> = const { Cell::new(None) };
}

static IS_OPEN: AtomicBool = AtomicBool::new(false);
static IS_FORKED: AtomicBool = AtomicBool::new(false);

impl Border {
    /// `None` on any thread but frit's.
    #[inline]
    pub fn here() -> Option<&'static Border> {
        BORDER.get()
    }

    pub fn is_open() -> bool {
        IS_OPEN.load(Ordering::Relaxed)
    }

    /// Makes this thread frit's, for good.
    pub fn open() -> &'static Border {
        extern "C" fn in_child() {
            IS_FORKED.store(true, Ordering::Relaxed);
            BORDER.set(None);
        }
        // SAFETY: the handler only sets two flags.
        unsafe { libc::pthread_atfork(None, None, Some(in_child)) };
        IS_OPEN.store(true, Ordering::Relaxed);
        let border = Box::leak(Box::default());
        BORDER.set(Some(border));
        border
    }

    /// Gives Python the turn whenever no call is in progress.
    pub fn keep(&self, interp: Interpreter) {
        self.interp.set(Some(NonNull::from(Box::leak(Box::new(interp)))));
    }

    pub fn is_pythons_turn(&self) -> bool {
        self.interp.get().is_some()
    }
}

/// frit's turn, with both sides at hand.
pub struct Crossing<'a, 'py> {
    pub py: Python<'py>,
    pub interp: &'a mut Interpreter,
    pub border: &'static Border,
    /// How deep inside containers a conversion is.
    pub depth: usize,
    /// Whether this is no turn at all: see [`enter_or_glance`].
    pub is_glance: bool,
}

/// Sets a cell back, also after a panic.
struct Restore<'a, T: Copy>(&'a Cell<T>, T);

impl<'a, T: Copy> Restore<'a, T> {
    fn after_setting(cell: &'a Cell<T>, value: T) -> Self {
        Restore(cell, cell.replace(value))
    }
}

impl<T: Copy> Drop for Restore<'_, T> {
    fn drop(&mut self) {
        self.0.set(self.1);
    }
}

/// Does `work` for a call that comes in from Python. The first such call starts frit, unless frit started Python's turn.
pub fn enter<'py, T>(py: Python<'py>, work: impl FnOnce(&mut Crossing<'_, 'py>) -> Fallible<T>) -> PyResult<T> {
    enter_or_glance(py, |_| false, work)
}

/// The same. A glance is work that runs none of the program's code, and looks into no list, dict or array. Nothing need be
/// brought into step for it, so a million of them in one call of `json.dump` or `pickle.dump` stay cheap.
pub fn enter_or_glance<'py, T>(
    py: Python<'py>,
    is_glance: impl FnOnce(&mut Crossing<'_, 'py>) -> bool,
    work: impl FnOnce(&mut Crossing<'_, 'py>) -> Fallible<T>,
) -> PyResult<T> {
    let border = match Border::here() {
        Some(border) => border,
        None if !Border::is_open() => crate::start::start_library(py)?,
        None if IS_FORKED.load(Ordering::Relaxed) => {
            let text = "frit cannot run in a forked process: start processes with multiprocessing's 'spawn' method";
            return Err(PyRuntimeError::new_err(text));
        }
        None => {
            let text = "frit was called from another thread: its functions and arrays work only on the thread that \
                        started it, so ask for one worker, or hand the others NumPy's arrays";
            return Err(PyRuntimeError::new_err(text));
        }
    };
    let Some(mut interp) = border.interp.get() else {
        return Err(PyRuntimeError::new_err("frit was called in the midst of its own work, as by a __del__ method"));
    };
    let _turn = (Restore::after_setting(&border.interp, None), interrupt::in_python(false));
    let _count = Restore::after_setting(&border.calls_in, border.calls_in.get() + 1);
    // SAFETY: the pointer was the only live reference, and the cell gives out no other until this call returns.
    let mut cx = Crossing { py, interp: unsafe { interp.as_mut() }, border, depth: 0, is_glance: false };
    let start = cx.interp.python.costs.is_some().then(|| (Instant::now(), border.time_in_frit.get()));
    let outcome = panic::catch_unwind(AssertUnwindSafe(|| {
        cx.is_glance = border.calls_out.get() > 0 && is_glance(&mut cx);
        if cx.is_glance {
            return work(&mut cx).map_err(|fault| cx.raised(fault));
        }
        let result = cx.take_over().and_then(|()| work(&mut cx)).map_err(|fault| cx.raised(fault));
        let handed = cx.hand_over(true).map_err(|fault| cx.raised(fault));
        result.and_then(|result| handed.map(|()| result))
    }));
    start.inspect(|(start, before)| border.time_in_frit.set(*before + start.elapsed()));
    outcome.unwrap_or_else(|payload| {
        if border.calls_out.get() > 0 {
            panic::resume_unwind(payload);
        }
        cx.interp.recover();
        Err(cx.raised(error!(SystemError, "this is a bug in frit, not in your program: please report it").into()))
    })
}

/// Does `work` for frit's program, which needs Python.
pub fn visit<T>(interp: &mut Interpreter, work: impl FnOnce(&mut Crossing<'_, '_>) -> Fallible<T>) -> Result<T> {
    let border = Border::here().ok_or_else(|| error!(RuntimeError, "frit cannot go on in a forked process"))?;
    Python::attach(|py| {
        let mut cx = Crossing { py, interp, border, depth: 0, is_glance: false };
        let result = work(&mut cx).map_err(|fault| cx.caught(fault));
        cx.forget_unreachable();
        result
    })
}

impl<'py> Crossing<'_, 'py> {
    /// Gives Python the turn for `work`.
    pub fn pythons_turn<T>(&mut self, work: impl FnOnce() -> PyResult<T>) -> Fallible<T> {
        self.hand_over(false)?;
        self.interp.python.calls += 1;
        let result = {
            let _count = Restore::after_setting(&self.border.calls_out, self.border.calls_out.get() + 1);
            let _hearing = interrupt::in_python(true);
            self.lending(work)
        };
        interrupt::forget_unheard(self);
        let taken = self.take_over();
        Ok(result?).and_then(|result| taken.map(|()| result))
    }

    /// Runs one of the package's own helpers, which may call in but changes nothing of the program's.
    pub fn lending<T>(&mut self, work: impl FnOnce() -> T) -> T {
        let _turn = Restore::after_setting(&self.border.interp, Some(NonNull::from(&mut *self.interp)));
        work()
    }

    /// Lets Python's other threads go on during `work`.
    pub fn detached<T>(&mut self, work: impl FnOnce(&mut Interpreter) -> T) -> T {
        /// `detach` stays on this thread, and asks for `Send` only to keep Python's objects out.
        struct Unshared<T>(T);
        // SAFETY: it never leaves the thread, and frit's values reach Python's objects only by attaching.
        unsafe impl<T> Send for Unshared<T> {}
        let job = Unshared((work, &mut *self.interp));
        let done = self.py.detach(move || {
            let Unshared((work, interp)) = { job };
            Unshared(work(interp))
        });
        done.0
    }

    /// Calls such a helper.
    pub fn consult(&mut self, helper: &Bound<'py, PyAny>, args: impl PyCallArgs<'py>) -> PyResult<Bound<'py, PyAny>> {
        self.lending(|| helper.call1(args))
    }

    #[inline]
    fn take_over(&mut self) -> Fallible<()> {
        tied::drop_orphans();
        streams::pass_on_waiting(self)?;
        self.follow_other_libraries()?;
        self.pull_twins()
    }

    /// `is_return` says that a call from Python is ending.
    #[inline]
    fn hand_over(&mut self, is_return: bool) -> Fallible<()> {
        let is_library = self.interp.python.is_caller;
        if is_library {
            self.interp.runtime().take_notices().iter().for_each(|notice| self.interp.notice(notice));
        } else {
            // What Python does cannot be taken back after a late error.
            self.interp.settle()?;
        }
        self.push_twins()?;
        self.forget_twins();
        if self.border.shares.is_empty() {
            return Ok(());
        }
        if is_library && is_return && self.border.calls_in.get() == 1 {
            self.return_arguments()?;
            if self.has_only_readers() && helper!(self.py, "frit._statement", "watch")?.call0()?.is_truthy()? {
                return Ok(());
            }
        }
        self.publish_shares()
    }

    fn forget_unreachable(&mut self) {
        self.forget_twins();
        self.forget_cyclic_twins();
        self.forget_shares();
        self.border.proxies.forget_watched(self);
    }

    /// Runs `work` one level deeper inside a container.
    pub fn nested<T>(&mut self, work: impl FnOnce(&mut Self) -> Fallible<T>) -> Fallible<T> {
        const DEEPEST: usize = 200;
        if self.depth >= DEEPEST {
            return Err(
                error!(RecursionError, "values nest more than {DEEPEST} deep on the way to or from Python").into()
            );
        }
        self.depth += 1;
        let result = work(self);
        self.depth -= 1;
        result
    }
}

/// A Python object that frit holds. It is let go of at once, so that a file closes with its last name.
pub struct Held(Option<Py<PyAny>>);

impl Held {
    pub fn new(object: &Bound<'_, PyAny>) -> Held {
        Held(Some(object.clone().unbind()))
    }

    pub fn bind<'py>(&self, py: Python<'py>) -> &Bound<'py, PyAny> {
        self.0.as_ref().expect("it is taken only to be dropped").bind(py)
    }
}

impl Drop for Held {
    fn drop(&mut self) {
        let object = self.0.take();
        Python::try_attach(|_| drop(object));
    }
}

/// How many references there are to an object.
pub fn references(object: *mut pyo3::ffi::PyObject, _: Python<'_>) -> isize {
    // SAFETY: the callers hold the object, and the thread is attached.
    unsafe { pyo3::ffi::Py_REFCNT(object) }
}
