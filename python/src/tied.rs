//! frit's values inside Python's objects, which any thread may come to free.
//! Invariant: a tied value is reached and dropped only on frit's thread.

use std::any::Any;
use std::mem::ManuallyDrop;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, PoisonError};

use crate::border::{Border, Crossing};

pub struct Tied<T: 'static>(ManuallyDrop<T>);

// SAFETY: the invariant.
unsafe impl<T> Send for Tied<T> {}
// SAFETY: the invariant.
unsafe impl<T> Sync for Tied<T> {}

/// What other threads have let go of.
static ORPHANS: Mutex<Vec<Box<dyn Any + Send>>> = Mutex::new(Vec::new());
static HAS_ORPHANS: AtomicBool = AtomicBool::new(false);

impl<T> Tied<T> {
    pub fn new(value: T, cx: &Crossing) -> Tied<T> {
        Tied::on(cx.border, value)
    }

    pub fn on(_: &Border, value: T) -> Tied<T> {
        Tied(ManuallyDrop::new(value))
    }

    pub fn get(&self, _: &Crossing) -> &T {
        &self.0
    }
}

impl<T> Drop for Tied<T> {
    fn drop(&mut self) {
        // SAFETY: the field is not used again.
        let value = unsafe { ManuallyDrop::take(&mut self.0) };
        if Border::here().is_none() {
            ORPHANS.lock().unwrap_or_else(PoisonError::into_inner).push(Box::new(Tied(ManuallyDrop::new(value))));
            HAS_ORPHANS.store(true, Ordering::Release);
        }
    }
}

/// Called on frit's thread.
#[inline]
pub fn drop_orphans() {
    if HAS_ORPHANS.load(Ordering::Acquire) {
        HAS_ORPHANS.store(false, Ordering::Release);
        let orphans = std::mem::take(&mut *ORPHANS.lock().unwrap_or_else(PoisonError::into_inner));
        drop(orphans);
    }
}
