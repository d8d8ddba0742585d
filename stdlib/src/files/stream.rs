//! An open file, which may be a pipe, a FIFO or a terminal.
//! Invariant: nothing here waits for another process for longer than a moment without looking for Ctrl-C.

use std::fs::{self, File, OpenOptions};
use std::io::{self, Read, Write};
use std::os::fd::AsRawFd;
use std::os::unix::fs::{FileTypeExt, OpenOptionsExt};
use std::path::Path;
use std::time::Duration;

use frit_gpu::Interrupt;
use frit_interp::Interpreter;

const MOMENT: Duration = Duration::from_millis(50);

pub struct Stream {
    file: File,
    /// `None` unless it is an ordinary file.
    length: Option<u64>,
    interrupt: Interrupt,
}

impl Stream {
    pub fn open(interp: &Interpreter, path: impl AsRef<Path>) -> io::Result<Stream> {
        Stream::open_with(interp, path.as_ref(), File::options().read(true))
    }

    pub(super) fn open_with(interp: &Interpreter, path: &Path, options: &mut OpenOptions) -> io::Result<Stream> {
        let is_fifo = fs::metadata(path).is_ok_and(|facts| facts.file_type().is_fifo());
        loop {
            match options.custom_flags(if is_fifo { libc::O_NONBLOCK } else { 0 }).open(path) {
                // No reader has come yet.
                Err(error) if is_fifo && error.raw_os_error() == Some(libc::ENXIO) => std::thread::sleep(MOMENT),
                opened => return Stream::new(interp, opened?),
            }
            check(interp.runtime().interrupt())?;
        }
    }

    pub(super) fn new(interp: &Interpreter, file: File) -> io::Result<Stream> {
        let length = Some(file.metadata()?).filter(fs::Metadata::is_file).map(|facts| facts.len());
        Ok(Stream { file, length, interrupt: interp.runtime().interrupt().clone() })
    }

    pub(super) fn descriptor(&self) -> i32 {
        self.file.as_raw_fd()
    }

    pub(super) fn length(&self) -> Option<u64> {
        self.length
    }

    pub(super) fn set_length(&self, length: u64) -> io::Result<()> {
        self.file.set_len(length)
    }

    /// The file, for a reader that jumps about in it.
    pub(super) fn into_ordinary(self) -> io::Result<File> {
        self.length.map(|_| self.file).ok_or_else(|| io::Error::other("this format is read only from an ordinary file"))
    }

    fn when_ready<T>(&self, events: libc::c_short, mut transfer: impl FnMut(&File) -> io::Result<T>) -> io::Result<T> {
        let mut wanted = libc::pollfd { fd: self.file.as_raw_fd(), events, revents: 0 };
        loop {
            check(&self.interrupt)?;
            // SAFETY: `wanted` is one live `pollfd`.
            if self.length.is_some() || unsafe { libc::poll(&mut wanted, 1, MOMENT.as_millis() as libc::c_int) } > 0 {
                match transfer(&self.file) {
                    Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
                    result => return result,
                }
            }
        }
    }
}

/// Callers would try again after `ErrorKind::Interrupted`. `about_file` makes this one a `KeyboardInterrupt`.
fn check(interrupt: &Interrupt) -> io::Result<()> {
    if interrupt.is_raised() { Err(io::Error::other("interrupted")) } else { Ok(()) }
}

impl Read for Stream {
    fn read(&mut self, bytes: &mut [u8]) -> io::Result<usize> {
        self.when_ready(libc::POLLIN, |mut file| file.read(bytes))
    }
}

impl io::Seek for Stream {
    fn seek(&mut self, to: io::SeekFrom) -> io::Result<u64> {
        self.file.seek(to)
    }
}

impl Write for Stream {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        // A pipe that is ready takes this much without waiting.
        let count = if self.length.is_some() { bytes.len() } else { bytes.len().min(libc::PIPE_BUF) };
        self.when_ready(libc::POLLOUT, |mut file| file.write(&bytes[..count]))
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
