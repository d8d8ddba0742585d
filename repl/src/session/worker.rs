//! The thread that owns a session, and does jobs on it for a front end.
//! Invariant: jobs run one at a time in the order given, so the front end's own thread stays free to answer.

use std::panic::{self, AssertUnwindSafe};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::thread;
use std::time::Duration;

use frit_gpu::Interrupt;
use frit_interp::Output;
use frit_interp::limits::STACK_BYTES;

use super::{Options, Session};
use crate::{console, embedding, process};

/// Cached device memory is given back after this long with no job.
const IDLE: Duration = Duration::from_secs(10);

/// Says whether more may follow.
type Job = Box<dyn FnOnce(&mut Session) -> bool + Send>;

#[derive(Clone)]
pub struct Worker {
    jobs: Sender<Job>,
    interrupt: Interrupt,
}

impl Worker {
    pub fn start(options: Options, output: impl FnOnce() -> Box<dyn Output> + Send + 'static) -> Worker {
        let (jobs, queue) = mpsc::channel();
        let (started, interrupt) = mpsc::channel();
        let run = move || {
            let mut session = Session::new(options, output());
            let attach = |own: &embedding::Embedding| (own.attach)(&mut session.interp, options.numpy_random);
            if let Some(Err(error)) = embedding::embedding().map(attach) {
                give_up(&session.interp.render_error(&error, false));
            }
            _ = started.send(session.interp.runtime().interrupt().clone());
            serve(&mut session, &queue);
            session
        };
        let spawned = if embedding::embedding().is_some() {
            embedding::serve(Box::new(run));
            Ok(())
        } else {
            // With this much stack, the evaluator need not map one of its own for each input.
            let thread = thread::Builder::new().name("session".into()).stack_size(STACK_BYTES);
            // The process is ending, and the system frees memory faster.
            thread.spawn(|| std::mem::forget(run())).map(drop)
        };
        match spawned.map(|()| interrupt.recv()) {
            Ok(Ok(interrupt)) => {
                let worker = Worker { jobs, interrupt };
                embedding::note_worker(&worker);
                worker
            }
            Ok(Err(_)) => give_up("the session failed to start, which is a bug in frit"),
            Err(error) => give_up(&format!("cannot start a thread: {error}")),
        }
    }

    pub fn interrupt(&self) -> &Interrupt {
        &self.interrupt
    }

    /// Queues a job. No answer comes from one that panics.
    pub fn submit<T: Send + 'static>(&self, job: impl FnOnce(&mut Session) -> T + Send + 'static) -> Receiver<T> {
        self.queue(job, true)
    }

    /// Makes the queued jobs the last. The answer comes when they are done.
    pub fn stop(&self) -> Receiver<()> {
        self.queue(|_| (), false)
    }

    fn queue<T: Send + 'static>(
        &self,
        job: impl FnOnce(&mut Session) -> T + Send + 'static,
        goes_on: bool,
    ) -> Receiver<T> {
        let (reply, answer) = mpsc::channel();
        _ = self.jobs.send(Box::new(move |session| {
            _ = reply.send(job(session));
            goes_on
        }));
        answer
    }

    /// Waits for a job's answer.
    pub fn ask<T: Send + 'static>(&self, job: impl FnOnce(&mut Session) -> T + Send + 'static) -> Option<T> {
        self.submit(job).recv().ok()
    }
}

fn serve(session: &mut Session, queue: &Receiver<Job>) {
    let mut has_worked = false;
    loop {
        let job = queue.recv_timeout(if has_worked { IDLE } else { Duration::MAX });
        has_worked = job.is_ok();
        let outcome = panic::catch_unwind(AssertUnwindSafe(|| match job {
            Ok(job) => job(session),
            Err(RecvTimeoutError::Timeout) => {
                session.interp.runtime().trim();
                true
            }
            Err(RecvTimeoutError::Disconnected) => false,
        }));
        match outcome {
            Ok(true) => {}
            Ok(false) => return,
            Err(_) => session.interp.recover(),
        }
    }
}

fn give_up(problem: &str) -> ! {
    console::complain(problem);
    process::exit(process::FAILURE)
}
