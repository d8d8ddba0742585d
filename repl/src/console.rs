//! Standard output and standard error, as a program's output.
//! Invariant: the two keep their order, buffered text leaves within a tick, and the progress line is gone before
//! anything else is written.

mod graphics;
mod redraw;
mod sixel;

use std::fmt;
use std::io::{self, IsTerminal, Write};
use std::os::fd::AsRawFd;
use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::sync::{LazyLock, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use colored::Colorize;
use frit_gpu::Interrupt;
use frit_interp::{Display, Error, ErrorKind, Output, PictureRoom, Updater};
use redraw::{Block, Rows};

use crate::failure::Failure;

const BUFFER_BYTES: usize = 64 << 10;
const TICK: Duration = Duration::from_millis(100);
/// Work that has been silent for this long shows that it is alive.
const PATIENCE: Duration = Duration::from_secs(2);
/// How long Ctrl-C may go unseen while `input()` waits.
const POLL_MILLISECONDS: u16 = 50;
/// For a terminal that does not tell its width.
pub const USUAL_COLUMNS: usize = 80;
const SPINNER: [char; 10] = ['⠋', '⠙', '⠹', '⠸', '⠼', '⠴', '⠦', '⠧', '⠇', '⠏'];
const ERASE_LINE: &str = "\r\x1b[K";

/// What a stream can show.
#[derive(Clone, Copy)]
pub struct Abilities {
    pub is_terminal: bool,
    pub moves_cursor: bool,
    pub has_colour: bool,
}

pub static STDOUT: LazyLock<Abilities> = LazyLock::new(|| Abilities::of(io::stdout()));
static STDERR: LazyLock<Abilities> = LazyLock::new(|| Abilities::of(io::stderr()));

impl Abilities {
    fn of(stream: impl IsTerminal) -> Abilities {
        let is_terminal = stream.is_terminal();
        let moves_cursor = is_terminal && !matches!(std::env::var("TERM").as_deref(), Ok("dumb" | "emacs" | "cons25"));
        let has_colour = moves_cursor && std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty());
        Abilities { is_terminal, moves_cursor, has_colour }
    }
}

struct Streams {
    buffer: Vec<u8>,
    /// A failure of a flush that the program did not ask for, kept for its next write.
    failure: Option<io::Error>,
    /// Whether anything was written since the last tick.
    has_spoken: bool,
    is_mid_line: bool,
    shows_progress: bool,
    /// Whether the user or another program has the terminal, so that nothing may be drawn on it unasked.
    is_lent: bool,
    rows: Rows,
}

fn streams() -> MutexGuard<'static, Streams> {
    static STREAMS: Mutex<Streams> = Mutex::new(Streams {
        buffer: Vec::new(),
        failure: None,
        has_spoken: false,
        is_mid_line: false,
        shows_progress: false,
        is_lent: false,
        rows: Rows::new(),
    });
    STREAMS.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Streams {
    fn flush(&mut self) -> io::Result<()> {
        let mut stdout = io::stdout().lock();
        let written = stdout.write_all(&self.buffer).and_then(|()| stdout.flush());
        self.buffer.clear();
        self.failure.take().map_or(written, Err)
    }

    fn flush_unasked(&mut self) {
        self.failure = self.flush().err();
    }

    fn make_way_for(&mut self, text: &str) {
        self.erase_progress();
        self.has_spoken = true;
        if !text.is_empty() {
            self.is_mid_line = !text.ends_with('\n');
        }
    }

    /// Follows text that is about to reach the terminal.
    fn follow(&mut self, text: &str) {
        let erasure = self.rows.follow(text);
        self.write_now(&erasure);
    }

    fn write_now(&mut self, text: &str) {
        if !text.is_empty() {
            self.buffer.extend_from_slice(text.as_bytes());
            self.flush_unasked();
        }
    }

    fn erase_progress(&mut self) {
        if std::mem::take(&mut self.shows_progress) {
            _ = io::stderr().write_all(ERASE_LINE.as_bytes());
        }
    }

    fn show_progress(&mut self, elapsed: Duration) {
        let spinner = SPINNER[(elapsed.as_millis() / TICK.as_millis()) as usize % SPINNER.len()];
        let text = format!("{spinner} running, {} s", elapsed.as_secs());
        let text = if STDERR.has_colour { text.dimmed().to_string() } else { text };
        self.shows_progress = io::stderr().write_all(format!("{ERASE_LINE}{text}").as_bytes()).is_ok();
    }
}

pub struct Console;

impl Output for Console {
    fn stdout(&mut self, text: &str) -> io::Result<()> {
        let mut streams = streams();
        // A pipe, too, may lead to the terminal.
        streams.make_way_for(if STDOUT.is_terminal { text } else { "" });
        if STDOUT.moves_cursor {
            streams.follow(text);
        }
        streams.buffer.extend_from_slice(text.as_bytes());
        let is_due = STDOUT.is_terminal || streams.buffer.len() >= BUFFER_BYTES || streams.failure.is_some();
        if is_due { streams.flush() } else { Ok(()) }
    }

    fn stderr(&mut self, text: &str) -> io::Result<()> {
        let mut streams = streams();
        streams.flush_unasked();
        streams.make_way_for(text);
        if STDOUT.moves_cursor && STDERR.is_terminal {
            streams.follow(text);
        }
        io::stderr().write_all(text.as_bytes())
    }

    fn notice(&mut self, text: &str) {
        let label = if STDERR.has_colour { "note".yellow().bold() } else { "note".normal() };
        remark(&format!("{label}: {text}"));
    }

    fn display(&mut self, display: &Display) -> io::Result<()> {
        if STDOUT.moves_cursor { draw(display, false) } else { self.stdout(&format!("{}\n", display.text)) }
    }

    fn updater(&self) -> Option<Updater> {
        STDOUT.moves_cursor.then(|| Box::new(|display: &Display| draw(display, true)) as Updater)
    }

    fn clear(&mut self, waits: bool) -> io::Result<()> {
        if STDOUT.moves_cursor {
            let mut streams = streams();
            let erasure = streams.rows.clear(waits);
            streams.is_mid_line &= waits;
            streams.write_now(&erasure);
        }
        Ok(())
    }

    fn read_line(&mut self, prompt: &str, interrupt: &Interrupt) -> Result<Option<String>, Error> {
        self.stdout(prompt).and_then(|()| flush())?;
        let (stdin, mut line) = (io::stdin(), String::new());
        // A pipe's next line may be in the buffer already, where no poll would see it.
        let is_typed = stdin.is_terminal();
        lend_terminal(|| while is_typed && !interrupt.is_raised() && !is_readable(&stdin, POLL_MILLISECONDS) {});
        if interrupt.is_raised() {
            return Err(Error::interrupted());
        }
        stdin.read_line(&mut line)?;
        streams().is_mid_line &= !(is_typed && line.ends_with('\n'));
        Ok((!line.is_empty()).then(|| line.lines().next().unwrap_or_default().to_owned()))
    }

    fn flush(&mut self) -> io::Result<()> {
        flush()
    }

    fn columns(&self) -> Option<usize> {
        columns()
    }

    fn picture_room(&self) -> Option<PictureRoom> {
        graphics::room()
    }
}

/// Shows a display on a terminal that moves its cursor.
fn draw(display: &Display, is_update: bool) -> io::Result<()> {
    let picture = display.png.as_deref().and_then(graphics::Picture::of);
    let text = display.ansi.as_ref().filter(|_| STDOUT.has_colour).unwrap_or(&display.text);
    let block = picture.as_ref().map_or(Block::Text(text), Block::Picture);
    let mut streams = streams();
    streams.make_way_for("");
    let text = streams.rows.draw(block, display.id.as_deref(), is_update);
    streams.is_mid_line = streams.rows.is_mid_line();
    streams.buffer.extend_from_slice(text.as_bytes());
    streams.flush()
}

fn window() -> libc::winsize {
    let mut size = libc::winsize { ws_row: 0, ws_col: 0, ws_xpixel: 0, ws_ypixel: 0 };
    // SAFETY: this request writes one `winsize`, or fails.
    unsafe { libc::ioctl(libc::STDOUT_FILENO, libc::TIOCGWINSZ, &raw mut size) };
    size
}

/// The width of the terminal on standard output.
pub fn columns() -> Option<usize> {
    Some(window().ws_col.into()).filter(|&columns| columns > 0)
}

/// Whether there is something to read, or the end, within so many milliseconds.
pub fn is_readable(source: &impl AsRawFd, patience: u16) -> bool {
    let mut wanted = libc::pollfd { fd: source.as_raw_fd(), events: libc::POLLIN, revents: 0 };
    // SAFETY: `wanted` is one live `pollfd`.
    unsafe { libc::poll(&mut wanted, 1, patience.into()) > 0 }
}

/// Leaves the terminal to `work`, which may move its cursor anywhere.
pub fn lend_terminal<T>(work: impl FnOnce() -> T) -> T {
    let lend = |is_lent| {
        let mut streams = streams();
        streams.make_way_for("");
        streams.is_lent = is_lent;
        streams.rows.forget();
    };
    lend(true);
    let result = work();
    lend(false);
    result
}

pub fn flush() -> io::Result<()> {
    streams().flush()
}

/// Writes one line to standard output. If that fails, so does the process, at its exit.
pub fn say(line: impl fmt::Display) {
    if let Err(error) = Console.stdout(&format!("{line}\n")) {
        streams().failure = Some(error);
    }
}

/// Says what is wrong with a call of `frit`.
pub fn complain(problem: impl fmt::Display) {
    remark(&format!("frit: {problem}"));
}

pub fn report(failure: &Failure) {
    // The terminal has echoed `^C`.
    streams().is_mid_line |= failure.kind == ErrorKind::KeyboardInterrupt;
    remark(if STDERR.has_colour { &failure.coloured } else { &failure.plain });
}

/// Writes to standard error, on a line of its own.
fn remark(text: &str) {
    let start = if STDERR.is_terminal && streams().is_mid_line { "\n" } else { "" };
    // There is nowhere left to report that standard error has gone.
    _ = Console.stderr(&format!("{start}{text}\n"));
}

/// Ends a line that the program left open on the terminal, which a prompt would overwrite.
pub fn end_line() {
    if STDOUT.is_terminal && streams().is_mid_line {
        say("");
    }
}

/// The same after another program, whose output was not seen. A row of spaces wraps unless it starts at the margin.
pub fn end_unseen_line() {
    if let Some(columns) = columns().filter(|_| STDOUT.moves_cursor) {
        let mut streams = streams();
        streams.write_now(&format!("{:columns$}{ERASE_LINE}", ""));
        streams.is_mid_line = false;
    }
}

/// What stands above an input is not that input's to erase or redraw.
pub fn begin_input() {
    streams().rows.forget();
}

/// Whether a program's last words failed to reach standard output.
pub fn is_broken() -> bool {
    streams().failure.is_some()
}

/// A job in the background must not draw over the shell's prompt.
fn is_in_foreground() -> bool {
    // SAFETY: neither call has a precondition. The first gives -1 for a terminal that does not control this process.
    unsafe { [-1, libc::getpgrp()].contains(&libc::tcgetpgrp(libc::STDERR_FILENO)) }
}

/// Waits for work on another thread, and meanwhile keeps its output flowing and shows its progress.
pub fn attend<T>(answer: Receiver<T>) -> Option<T> {
    let start = Instant::now();
    let mut silent_since = start;
    loop {
        let answer = answer.recv_timeout(TICK);
        let mut streams = streams();
        streams.flush_unasked();
        if !matches!(answer, Err(RecvTimeoutError::Timeout)) {
            streams.erase_progress();
            return answer.ok();
        }
        if std::mem::take(&mut streams.has_spoken) || streams.is_lent {
            silent_since = Instant::now();
        }
        if STDERR.moves_cursor && !streams.is_mid_line && silent_since.elapsed() >= PATIENCE && is_in_foreground() {
            streams.show_progress(start.elapsed());
        }
    }
}

/// Writes text that leaves the cursor where it was.
pub fn overlay(text: &str) {
    streams().write_now(text);
}
