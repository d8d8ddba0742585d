//! The first line of a session, which names the device.
//! Invariant: the prompt never waits for the driver; a name that comes late is filled in, or told with the next prompt.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread;
use std::time::{Duration, Instant};

use colored::Colorize;

use crate::console::{self, STDOUT, USUAL_COLUMNS};
use crate::session::Worker;
use crate::units;

/// Enough to learn that there is no driver at all.
const FIRST_WAIT: Duration = Duration::from_millis(15);
const POLL: Duration = Duration::from_millis(2);

#[derive(Clone, Copy, PartialEq)]
enum State {
    /// The device is not named yet, and the banner is on the row above the cursor.
    Above,
    Unnamed,
    Named,
}

#[derive(Clone)]
pub struct Banner {
    state: Arc<Mutex<State>>,
    worker: Worker,
}

impl Banner {
    pub fn show(worker: &Worker) -> Banner {
        let banner = Banner { state: Arc::new(Mutex::new(State::Named)), worker: worker.clone() };
        let start = Instant::now();
        let device = banner.await_device(|| start.elapsed() < FIRST_WAIT);
        console::say(line(device.as_deref().unwrap_or("a GPU that is starting")));
        if device.is_none() {
            *banner.state() = if STDOUT.moves_cursor { State::Above } else { State::Unnamed };
            let later = banner.clone();
            // With no thread, the device is still told with the next prompt.
            _ = thread::Builder::new().name("banner".into()).spawn(move || later.fill_in());
        }
        banner
    }

    /// Says that the cursor may be about to leave the first prompt's row.
    pub fn leave(&self) {
        let mut state = self.state();
        if *state == State::Above {
            *state = State::Unnamed;
        }
    }

    /// Names the device on a line of its own, if the banner could not.
    pub fn catch_up(&self) {
        let is_unnamed = *self.state() == State::Unnamed;
        if is_unnamed && let Some(device) = self.await_device(|| false) {
            console::say(line(&device));
            *self.state() = State::Named;
        }
    }

    fn fill_in(&self) {
        let Some(device) = self.await_device(|| *self.state() == State::Above) else { return };
        let mut state = self.state();
        if *state == State::Above {
            // Save the cursor, go up, rewrite the row and come back, in one write.
            console::overlay(&format!("\x1b7\x1b[A\r\x1b[K{}\x1b8", line(&device)));
            *state = State::Named;
        }
    }

    fn await_device(&self, keep_waiting: impl Fn() -> bool) -> Option<String> {
        loop {
            match self.worker.ask(|session| session.interp.runtime().device_if_known())? {
                Some(Ok((id, name))) => return Some(format!("{id} ({name})")),
                // The first array operation gives the whole reason.
                Some(Err(_)) => return Some("no device: see %doctor".to_owned()),
                None if keep_waiting() => thread::sleep(POLL),
                None => return None,
            }
        }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Fits one row, so that it can be rewritten.
fn line(device: &str) -> String {
    const TIP: &str = " - %help for help";
    let room = console::columns().unwrap_or(USUAL_COLUMNS) - 1;
    let head = units::clipped(&format!("frit {} on {device}", env!("CARGO_PKG_VERSION")), room);
    let tip = if head.chars().count() + TIP.len() <= room { TIP } else { "" };
    if STDOUT.has_colour { format!("{}{}", head.bold(), tip.dimmed()) } else { head + tip }
}
