//! Spreads numbered blocks of work over the calling thread and rayon's pool.
//!
//! Invariant: the caller waits only for blocks that were claimed, never for a thread to wake.

use std::error::Error;
use std::sync::atomic::{AtomicU32, AtomicU64, Ordering};
use std::sync::{Arc, Mutex, OnceLock};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

use rayon::ThreadPoolBuilder;

use crate::lock;

/// How long a thread looks for more work before it sleeps: about twice what waking it again would cost.
const LINGER: Duration = Duration::from_micros(100);

type Work<'a> = dyn Fn(u32) + Sync + 'a;

pub(super) struct Threads {
    count: u32,
    board: Arc<Board>,
}

/// Where the pool's threads find the latest job.
#[derive(Default)]
struct Board {
    job: Mutex<Option<Arc<Job>>>,
    /// Counts the jobs posted, so that a lingering thread need not take the lock.
    posted: AtomicU64,
    /// Threads that have been asked to help, and have not left.
    attending: AtomicU32,
}

struct Job {
    /// Valid only while some block is unfinished.
    work: *const Work<'static>,
    blocks: u32,
    next: AtomicU32,
    finished: AtomicU32,
    caller: Thread,
}

// SAFETY: `work` points to a `Sync` closure, and the other fields are `Send` and `Sync`.
unsafe impl Send for Job {}
// SAFETY: as above.
unsafe impl Sync for Job {}

impl Threads {
    pub(super) fn new() -> Threads {
        let asked = std::env::var("RAYON_NUM_THREADS").ok().and_then(|text| text.parse().ok()).filter(|&n| n > 0);
        let count = asked.unwrap_or_else(|| thread::available_parallelism().map_or(1, |n| n.get() as u32));
        Threads { count, board: Arc::default() }
    }

    pub(super) fn count(&self) -> u32 {
        self.count
    }

    /// Calls `work` once for each block. It must not panic.
    pub(super) fn run(&self, blocks: u32, work: &Work<'_>) {
        if !self.can_share(blocks as usize) {
            return (0..blocks).for_each(work);
        }
        // SAFETY: only the lifetime changes, and this function returns after the last call of `work` has.
        let work = unsafe { std::mem::transmute::<&Work<'_>, *const Work<'static>>(work) };
        let job = Arc::new(Job { work, blocks, next: 0.into(), finished: 0.into(), caller: thread::current() });
        *lock(&self.board.job) = Some(job.clone());
        self.board.posted.fetch_add(1, Ordering::SeqCst);
        for _ in self.board.attending.load(Ordering::SeqCst)..self.count.min(blocks) - 1 {
            self.board.attending.fetch_add(1, Ordering::SeqCst);
            let board = self.board.clone();
            rayon::spawn(move || board.attend());
        }
        job.claim_blocks();
        let is_done = || job.finished.load(Ordering::Acquire) == blocks;
        if !linger_until(is_done) {
            while !is_done() {
                thread::park();
            }
        }
    }

    pub(super) fn map<T: Sync, R: Send>(&self, items: &[T], work: impl Fn(&T) -> R + Send + Sync) -> Vec<R> {
        use rayon::prelude::*;
        if self.can_share(items.len()) {
            items.par_iter().map(work).collect()
        } else {
            items.iter().map(work).collect()
        }
    }

    fn can_share(&self, pieces: usize) -> bool {
        pieces > 1 && self.count > 1 && start_pool()
    }
}

/// Comes before any use of rayon, which panics if its pool cannot start. False if the process may not start so many
/// threads: the caller then becomes a pool of one, and does the work alone.
pub fn start_pool() -> bool {
    static STARTED: OnceLock<bool> = OnceLock::new();
    // An error with no cause says that the pool is running already.
    let start = || ThreadPoolBuilder::new().build_global().err().is_none_or(|error| error.source().is_none());
    let has_started = *STARTED.get_or_init(start);
    if !has_started && rayon::current_thread_index().is_none() {
        std::mem::forget(ThreadPoolBuilder::new().num_threads(1).use_current_thread().build());
    }
    has_started
}

impl Board {
    fn attend(&self) {
        loop {
            let seen = self.posted.load(Ordering::SeqCst);
            let job = lock(&self.job).clone();
            if let Some(job) = job {
                job.claim_blocks();
            }
            let is_news = || self.posted.load(Ordering::SeqCst) != seen;
            if !linger_until(is_news) {
                self.attending.fetch_sub(1, Ordering::SeqCst);
                // A job posted just now may have counted on this thread.
                if !is_news() {
                    return;
                }
                self.attending.fetch_add(1, Ordering::SeqCst);
            }
        }
    }
}

impl Job {
    fn claim_blocks(&self) {
        let mut finished = 0;
        while let block = self.next.fetch_add(1, Ordering::Relaxed)
            && block < self.blocks
        {
            // SAFETY: this block is unfinished, so the caller still waits in `run`, where `work` is borrowed.
            unsafe { (*self.work)(block) };
            finished += 1;
        }
        if finished > 0 && self.finished.fetch_add(finished, Ordering::Release) + finished == self.blocks {
            self.caller.unpark();
        }
    }
}

/// Spins for at most [`LINGER`], giving way to any thread that has work. Returns whether `condition` came to hold.
fn linger_until(condition: impl Fn() -> bool) -> bool {
    let start = Instant::now();
    while start.elapsed() < LINGER {
        for _ in 0..32 {
            if condition() {
                return true;
            }
            std::hint::spin_loop();
        }
        thread::yield_now();
    }
    false
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_block_runs_once() {
        let threads = Threads { count: 4, board: Arc::default() };
        for blocks in 0..40 {
            let runs: Vec<AtomicU32> = (0..blocks).map(|_| AtomicU32::new(0)).collect();
            threads.run(blocks, &|block| _ = runs[block as usize].fetch_add(1, Ordering::Relaxed));
            assert!(runs.into_iter().all(|runs| runs.into_inner() == 1));
        }
    }
}
