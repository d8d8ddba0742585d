//! The file that a write fills before it takes its name, and what a signal to end the process does about it.
//! Invariant: a process that is asked to end leaves no draft, and no file half overwritten.

use std::ffi::{CString, c_char, c_int};
use std::fs::File;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::ptr::null_mut;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicI32, AtomicPtr, AtomicUsize};

use tempfile::TempPath;

/// The path of the draft being written. Whoever swaps it out owns it.
static CURRENT: AtomicPtr<c_char> = AtomicPtr::new(null_mut());

/// How many files are being overwritten in place, and the signal that waits for that to end.
static OVERWRITES: AtomicUsize = AtomicUsize::new(0);
static POSTPONED: AtomicI32 = AtomicI32::new(0);

/// It is deleted when dropped.
pub(super) struct Draft(Option<TempPath>);

impl Draft {
    pub fn create_in(folder: &Path) -> io::Result<(Draft, File)> {
        let mut draft = Draft(None);
        // `tempfile_in` would make the file private, and put the draft's own name in its errors.
        let made = tempfile::Builder::new().prefix(".frit-").make_in(folder, |path| {
            set_current(CString::new(path.as_os_str().as_bytes())?.into_raw());
            File::create_new(path)
        });
        let (file, path) = made?.into_parts();
        draft.0 = Some(path);
        Ok((draft, file))
    }

    pub fn rename(mut self, target: &Path) -> io::Result<()> {
        self.0.take().map_or(Ok(()), |path| path.persist(target).map_err(|failure| failure.error))
    }
}

impl Drop for Draft {
    fn drop(&mut self) {
        self.0 = None;
        set_current(null_mut());
    }
}

fn set_current(path: *mut c_char) {
    let previous = CURRENT.swap(path, SeqCst);
    if !previous.is_null() {
        // SAFETY: it came from `into_raw`, and the swap made this its only owner.
        drop(unsafe { CString::from_raw(previous) });
    }
}

/// Runs work that would damage a file if it stopped halfway.
pub(super) fn without_termination<T>(work: impl FnOnce() -> T) -> T {
    OVERWRITES.fetch_add(1, SeqCst);
    let result = work();
    OVERWRITES.fetch_sub(1, SeqCst);
    if let signal @ 1.. = POSTPONED.swap(0, SeqCst) {
        // SAFETY: `raise` has no preconditions.
        unsafe { libc::raise(signal) };
    }
    result
}

/// For the handler of a signal that ends the process: deletes any draft, and says whether the process may end now.
/// If not, the signal is raised again once it may.
pub fn abandon_write(signal: c_int) -> bool {
    POSTPONED.store(signal, SeqCst);
    if OVERWRITES.load(SeqCst) > 0 {
        return false;
    }
    let path = CURRENT.swap(null_mut(), SeqCst);
    if !path.is_null() {
        // SAFETY: the swap made this the only owner of the string, and `unlink` may be called in a signal handler.
        unsafe { libc::unlink(path) };
    }
    true
}
