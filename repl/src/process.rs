//! Ctrl-C, other signals, and the way out of the process.
//! Invariant: a signal handler takes no lock, and every exit flushes standard output first.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};

use frit_gpu::Interrupt;

use crate::console;

pub const SUCCESS: i32 = 0;
pub const FAILURE: i32 = 1;
pub const WRONG_CALL: i32 = 2;
pub const INTERRUPTED: i32 = 130;

static INTERRUPT: OnceLock<Interrupt> = OnceLock::new();
static EXITS_IF_UNHEARD: AtomicBool = AtomicBool::new(false);

/// What Ctrl-C does when the one before it has not been acted on yet.
#[derive(Clone, Copy, PartialEq)]
pub enum SecondInterrupt {
    /// For a script, which may be stuck in a read or a write.
    Exits,
    /// For a session, whose variables are worth waiting for.
    Waits,
}

/// Makes Ctrl-C raise `interrupt`. A process has one such interrupt.
pub fn catch_interrupts(interrupt: &Interrupt, second: SecondInterrupt) {
    INTERRUPT.get_or_init(|| interrupt.clone());
    EXITS_IF_UNHEARD.store(second == SecondInterrupt::Exits, Ordering::Relaxed);
    // SAFETY: an action of zeros is valid, and the handler calls only what is safe in one.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        action.sa_sigaction = on_interrupt as *const () as libc::sighandler_t;
        // Python looks for an interrupt when a wait fails.
        action.sa_flags = if crate::embedding::embedding().is_some() { 0 } else { libc::SA_RESTART };
        libc::sigaction(libc::SIGINT, &action, std::ptr::null_mut());
    }
    // SAFETY: no handler runs. A write past `ulimit -f` is then an error, and not the end of the session.
    unsafe { libc::signal(libc::SIGXFSZ, libc::SIG_IGN) };
    for signal in [libc::SIGTERM, libc::SIGHUP, libc::SIGQUIT, libc::SIGXCPU, libc::SIGUSR1, libc::SIGUSR2] {
        // SAFETY: the query fills in `action`, and the handler calls only what is safe in a signal handler.
        unsafe {
            let mut action: libc::sigaction = std::mem::zeroed();
            // One that is ignored, as under `nohup`, or that a library handles, stays so.
            if libc::sigaction(signal, std::ptr::null(), &mut action) == 0 && action.sa_sigaction == libc::SIG_DFL {
                libc::signal(signal, on_termination as *const () as libc::sighandler_t);
            }
        }
    }
}

/// Ends the process as the signal would have, but leaves no file half written.
extern "C" fn on_termination(signal: libc::c_int) {
    if frit_stdlib::abandon_write(signal) {
        // SAFETY: both calls are safe in a signal handler.
        unsafe {
            libc::signal(signal, libc::SIG_DFL);
            libc::raise(signal);
        }
    }
}

extern "C" fn on_interrupt(_: libc::c_int) {
    let Some(interrupt) = INTERRUPT.get() else { return };
    if interrupt.is_raised() && EXITS_IF_UNHEARD.load(Ordering::Relaxed) && frit_stdlib::abandon_write(libc::SIGINT) {
        exit_now(INTERRUPTED);
    }
    interrupt.raise();
    crate::embedding::embedding().inspect(|embedding| (embedding.interrupt)());
}

/// Ends the process. Output that cannot be written turns success into failure.
pub fn exit(status: i32) -> ! {
    // A session may be closed while it writes a file.
    while !frit_stdlib::abandon_write(0) {
        std::thread::sleep(std::time::Duration::from_millis(10));
    }
    let Err(error) = console::flush() else { exit_now(status) };
    if error.kind() != std::io::ErrorKind::BrokenPipe {
        console::complain(format_args!("cannot write to standard output: {error}"));
    }
    exit_now(if status == SUCCESS { FAILURE } else { status })
}

/// Skips destructors and the driver's exit handlers, which are slow, and unsafe while the driver is still starting.
fn exit_now(status: i32) -> ! {
    // SAFETY: `_exit` has no preconditions.
    unsafe { libc::_exit(status) }
}
