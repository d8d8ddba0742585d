//! Ctrl-C, which must reach whichever side has the turn.
//! Invariant: one press raises one `KeyboardInterrupt`.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};

use frit_gpu::Interrupt;

use crate::border::Crossing;

static IS_IN_PYTHON: AtomicBool = AtomicBool::new(false);

/// Sets back whose turn it is.
pub struct Turn(bool);

#[inline]
pub fn in_python(is_in_python: bool) -> Turn {
    let before = IS_IN_PYTHON.load(Ordering::Relaxed);
    IS_IN_PYTHON.store(is_in_python, Ordering::Relaxed);
    Turn(before)
}

impl Drop for Turn {
    fn drop(&mut self) {
        IS_IN_PYTHON.store(self.0, Ordering::Relaxed);
    }
}

/// For a signal handler, which has raised frit's own flag.
pub fn pass_on() {
    if IS_IN_PYTHON.load(Ordering::Relaxed) {
        // SAFETY: it is documented as safe in a signal handler, on any thread.
        unsafe { pyo3::ffi::PyErr_SetInterrupt() };
    }
}

/// Python may have returned before it looked. frit's own flag stands for that press.
#[inline]
pub fn forget_unheard(cx: &Crossing) {
    if cx.interp.runtime().interrupt().is_raised() {
        _ = cx.py.check_signals();
    }
}

/// Lets Ctrl-C stop `work`, in a process whose handler is Python's and would only take a note.
pub fn hearing<T>(interrupt: Interrupt, work: impl FnOnce() -> T) -> T {
    static INTERRUPT: OnceLock<Interrupt> = OnceLock::new();
    extern "C" fn handle(_: libc::c_int) {
        INTERRUPT.get().inspect(|interrupt| interrupt.raise());
        pass_on();
    }
    struct Before(libc::sigaction, Interrupt);
    impl Drop for Before {
        fn drop(&mut self) {
            // SAFETY: this is the action that was in place.
            unsafe { libc::sigaction(libc::SIGINT, &self.0, std::ptr::null_mut()) };
            self.1.clear();
        }
    }
    INTERRUPT.get_or_init(|| interrupt.clone());
    // SAFETY: an action of zeros is valid, and the handler calls only what is safe in one.
    let _before = unsafe {
        let mut before: libc::sigaction = std::mem::zeroed();
        libc::sigaction(libc::SIGINT, std::ptr::null(), &mut before);
        if ![libc::SIG_DFL, libc::SIG_IGN].contains(&before.sa_sigaction) {
            let own =
                libc::sigaction { sa_sigaction: handle as *const () as libc::sighandler_t, sa_flags: 0, ..before };
            libc::sigaction(libc::SIGINT, &own, std::ptr::null_mut());
        }
        Before(before, interrupt)
    };
    work()
}
