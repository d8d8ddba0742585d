//! Asks the client for a line, for `input()`.
//! Invariant: a reply goes to the latest question, and a question that was interrupted takes none.

use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use frit_gpu::Interrupt;
use frit_interp::{Error, Result};
use jupyter_zmq_client::KernelStdinConnection;
use serde_json::json;
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};

use super::iopub::GATHERING;
use super::message::Request;

/// How long an interrupt may have to wait.
const MOMENT: Duration = Duration::from_millis(50);
/// What a console sends for Ctrl-D.
const END_OF_INPUT: &str = "\x04";

pub struct Question {
    cause: Request,
    prompt: String,
    answer: mpsc::Sender<String>,
}

pub struct Asker(UnboundedSender<Question>);

impl Asker {
    pub fn new() -> (Asker, UnboundedReceiver<Question>) {
        let (sender, questions) = unbounded_channel();
        (Asker(sender), questions)
    }

    pub fn ask(&self, cause: Request, prompt: &str, interrupt: &Interrupt) -> Result<Option<String>> {
        let (answer, answers) = mpsc::channel();
        _ = self.0.send(Question { cause, prompt: prompt.to_owned(), answer });
        while !interrupt.is_raised() {
            match answers.recv_timeout(MOMENT) {
                Err(RecvTimeoutError::Timeout) => {}
                answer => return Ok(answer.ok().filter(|line| line != END_OF_INPUT)),
            }
        }
        Err(Error::interrupted())
    }
}

pub async fn serve(mut connection: KernelStdinConnection, mut questions: UnboundedReceiver<Question>) {
    let mut waiting = None;
    loop {
        tokio::select! {
            question = questions.recv() => {
                let Some(Question { cause, prompt, answer }) = question else { return };
                // What was printed before the question must arrive before it.
                tokio::time::sleep(2 * GATHERING).await;
                let message = cause.question("input_request", json!({ "prompt": prompt, "password": false }));
                // If the client has no such socket, dropping `answer` ends the input.
                waiting = connection.send(message).await.ok().map(|()| answer);
            }
            reply = Request::next(&mut connection) => {
                if let Some(answer) = waiting.take_if(|_| reply.kind() == "input_reply") {
                    _ = answer.send(reply.content["value"].as_str().unwrap_or_default().to_owned());
                }
            }
        }
    }
}
