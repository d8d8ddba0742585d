//! A library's call that keeps a card busy for long, and cannot be cancelled. An interrupt leaves it to finish alone.
//!
//! Invariant: until such a stray call ends, no memory of its device is handed out or freed, so what it writes harms
//! nothing. Whatever needs the device waits for it, and that wait can be interrupted too.

use std::sync::mpsc::{self, Receiver, RecvTimeoutError, TryRecvError};

use frit_kernel::{Error, ErrorKind, Result};

use crate::{Device, Interrupt};

/// The channel closes when the call has ended.
pub(crate) type Stray = Receiver<()>;

impl Device {
    /// Runs `call`, which returns only when the device is done with it, on a thread of its own, and waits.
    pub fn call_abandonable<T: Send + 'static>(&self, call: impl FnOnce() -> T + Send + 'static) -> Result<T> {
        self.wait_for_stray()?;
        let ((sender, result), (running, stray)) = (mpsc::channel(), mpsc::channel());
        let work = move || {
            _ = sender.send(call());
            drop(running);
        };
        let failure = |problem: String| Error::new(ErrorKind::Device, problem);
        std::thread::Builder::new().spawn(work).map_err(|error| failure(format!("cannot start a thread: {error}")))?;
        self.stray.replace(Some(stray));
        self.wait_for_stray()?;
        result.try_recv().map_err(|_| failure("a library's call failed".into()))
    }

    #[inline]
    pub(crate) fn wait_for_stray(&self) -> Result<()> {
        let stray = &mut *self.stray.borrow_mut();
        while let Some(running) = stray {
            match running.recv_timeout(Interrupt::PATIENCE) {
                Err(RecvTimeoutError::Timeout) if self.shared.interrupt.is_raised() => return Err(Error::interrupted()),
                Err(RecvTimeoutError::Timeout) => {}
                _ => *stray = None,
            }
        }
        Ok(())
    }

    pub(crate) fn has_stray(&self) -> bool {
        self.stray.borrow().as_ref().is_some_and(|running| running.try_recv() == Err(TryRecvError::Empty))
    }
}

#[cfg(test)]
mod tests {
    use std::rc::Rc;

    use super::*;
    use crate::Shared;
    use crate::cpu::Cpu;

    #[test]
    fn no_memory_is_handed_out_until_an_abandoned_call_ends() {
        let shared = Rc::new(Shared::default());
        let (interrupt, (release, held)) = (shared.interrupt.clone(), mpsc::channel::<()>());
        let device = Device::new(Box::new(Cpu::new(interrupt.clone())), shared);
        assert_eq!(device.call_abandonable(|| 7), Ok(7));
        interrupt.raise();
        assert_eq!(device.call_abandonable(move || _ = held.recv()), Err(Error::interrupted()));
        assert_eq!(device.allocate(8).err(), Some(Error::interrupted()));
        interrupt.clear();
        drop(release);
        assert!(device.allocate(8).is_ok() && !device.has_stray());
    }
}
