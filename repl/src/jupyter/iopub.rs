//! What the kernel tells every client: its state, and a cell's output.
//! Invariant: messages leave in order; printed text waits only a moment, to be joined with what follows it.

use std::io;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use jupyter_protocol::JupyterMessage;
use jupyter_zmq_client::KernelIoPubConnection;
use serde_json::{Value, json};
use tokio::sync::mpsc::{self, UnboundedReceiver, UnboundedSender};
use tokio::time::{Instant, timeout_at};

use super::message::Request;

/// Twenty messages a second look continuous, and stay far below the rate at which Jupyter's server cuts output off.
pub const GATHERING: Duration = Duration::from_millis(50);
const GATHERED_BYTES: usize = 1 << 20;

pub enum Item {
    Message(Box<JupyterMessage>),
    Text { cause: Request, stream: &'static str, text: String },
}

#[derive(Clone)]
pub struct Publisher {
    outbox: UnboundedSender<Item>,
    /// The request whose code is running, unless it is silent.
    running: Arc<Mutex<Option<Request>>>,
}

impl Publisher {
    pub fn new() -> (Publisher, UnboundedReceiver<Item>) {
        let (outbox, receiver) = mpsc::unbounded_channel();
        (Publisher { outbox, running: Arc::default() }, receiver)
    }

    pub fn publish(&self, cause: &Request, kind: &str, content: Value) {
        // This fails only while the kernel is ending.
        _ = self.outbox.send(Item::Message(Box::new(cause.broadcast(kind, content))));
    }

    pub fn status(&self, cause: &Request, state: &str) {
        self.publish(cause, "status", json!({ "execution_state": state }));
    }

    /// Sends the session's output to this request's cell, or nowhere.
    pub fn direct_output(&self, cause: Option<&Request>) {
        *self.running.lock().unwrap_or_else(PoisonError::into_inner) = cause.cloned();
    }

    pub fn running(&self) -> Option<Request> {
        self.running.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }

    pub fn text(&self, stream: &'static str, text: &str) -> io::Result<()> {
        if let Some(cause) = self.running().filter(|_| !text.is_empty()) {
            _ = self.outbox.send(Item::Text { cause, stream, text: text.to_owned() });
        }
        Ok(())
    }
}

pub async fn pump(mut outbox: UnboundedReceiver<Item>, mut socket: KernelIoPubConnection) {
    let mut held = None;
    loop {
        let item = if held.is_some() { held.take() } else { outbox.recv().await };
        let message = match item {
            None => return,
            Some(Item::Message(message)) => *message,
            Some(Item::Text { cause, stream, mut text }) => {
                let deadline = Instant::now() + GATHERING;
                while held.is_none() && text.len() < GATHERED_BYTES && Instant::now() < deadline {
                    match timeout_at(deadline, outbox.recv()).await {
                        Ok(Some(Item::Text { cause: other, stream: name, text: more }))
                            if other.is(&cause) && name == stream =>
                        {
                            text += &more;
                        }
                        Ok(Some(other)) => held = Some(other),
                        _ => break,
                    }
                }
                cause.broadcast("stream", json!({ "name": stream, "text": text }))
            }
        };
        // A client that has gone misses the message; the others get it.
        _ = socket.send(message).await;
    }
}
