//! Work on the host that has no way to stop, such as one large factorisation. An interrupt leaves it behind.
//!
//! Invariant: such work owns all that it touches, and has threads of its own, so nothing later waits for it.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Arc, Mutex};

use frit_kernel::{Error, ErrorKind, Result};

use crate::{Interrupt, lock};

/// The niceness at which a thread gets only the time that nothing else wants.
const IDLE: libc::c_int = 19;

/// Runs `work` on a pool of `threads`, and waits for it or for an interrupt. After an interrupt it goes on at the
/// lowest priority, and the flag that it was given is raised, in case it can end early.
pub fn run_abandonable<T: Send + 'static>(
    interrupt: &Interrupt,
    threads: usize,
    work: impl FnOnce(&AtomicBool) -> T + Send + 'static,
) -> Result<T> {
    let (thread_ids, stop) = (Arc::new(Mutex::new(Vec::new())), Arc::new(AtomicBool::new(false)));
    let (own_ids, own_stop, (sender, receiver)) = (thread_ids.clone(), stop.clone(), mpsc::channel());
    let pool = rayon::ThreadPoolBuilder::new()
        .num_threads(threads)
        .start_handler(move |_| lock(&own_ids).extend(thread_id()))
        // A panic closes the channel, and is reported below.
        .panic_handler(drop)
        .build()
        .map_err(|error| Error::new(ErrorKind::Device, format!("cannot start threads: {error}")))?;
    pool.spawn(move || _ = sender.send(work(&own_stop)));
    while !interrupt.is_raised() {
        match receiver.recv_timeout(Interrupt::PATIENCE) {
            Ok(result) => return Ok(result),
            Err(RecvTimeoutError::Timeout) => {}
            Err(RecvTimeoutError::Disconnected) => {
                return Err(Error::new(ErrorKind::Device, "work on the host failed"));
            }
        }
    }
    stop.store(true, Ordering::Relaxed);
    for &id in lock(&thread_ids).iter() {
        // SAFETY: the call touches no memory, and the pool still keeps its threads alive.
        unsafe { libc::setpriority(libc::PRIO_PROCESS, id, IDLE) };
    }
    Err(Error::interrupted())
}

/// Only Linux gives each thread a priority of its own.
fn thread_id() -> Option<libc::id_t> {
    // SAFETY: the call has no preconditions. It is made by number, since glibc has had `gettid` only since 2.30.
    #[cfg(target_os = "linux")]
    return Some(unsafe { libc::syscall(libc::SYS_gettid) } as libc::id_t);
    #[cfg(not(target_os = "linux"))]
    None
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_interrupt_does_not_wait_for_the_work() {
        let interrupt = Interrupt::default();
        assert_eq!(run_abandonable(&interrupt, 2, |_| rayon::current_num_threads()), Ok(2));
        let (raiser, (release, held), (tell, told)) = (interrupt.clone(), mpsc::channel(), mpsc::channel());
        let outcome = run_abandonable(&interrupt, 1, move |stop| {
            raiser.raise();
            held.recv().unwrap();
            tell.send(stop.load(Ordering::Relaxed)).unwrap();
        });
        assert_eq!(outcome, Err(Error::interrupted()));
        release.send(()).unwrap();
        assert_eq!(told.recv(), Ok(true));
    }
}
