//! Requests as they arrive, and the messages made in answer.
//! Invariant: only a well-formed message with a good signature becomes a `Request`; a missing field takes its default.

use std::sync::Arc;

use chrono::SubsecRound;
use jupyter_protocol::{Header, JupyterMessage, JupyterMessageContent, UnknownMessage};
use jupyter_zmq_client::{Connection, RawMessage};
use serde_json::{Value, json};
use zeromq::SocketRecv;

#[derive(Clone)]
pub struct Request {
    /// The header and the return address.
    envelope: Arc<JupyterMessage>,
    pub content: Arc<Value>,
}

impl Request {
    /// Waits for the next request, dropping whatever else comes.
    pub async fn next(connection: &mut Connection<impl SocketRecv>) -> Request {
        loop {
            let frames = connection.socket.recv().await.ok();
            let raw = frames.and_then(|frames| RawMessage::from_multipart(frames, &connection.mac).ok());
            match raw.and_then(Request::parse) {
                Some(request) => return request,
                None => tokio::task::yield_now().await,
            }
        }
    }

    fn parse(raw: RawMessage) -> Option<Request> {
        let (mut header, content) = (object(raw.jparts.first()?)?, object(raw.jparts.get(3)?)?);
        for name in ["msg_id", "username", "session", "version"] {
            header[name] = header[name].as_str().unwrap_or_default().into();
        }
        let header: Header = serde_json::from_value(header).ok()?;
        let envelope = JupyterMessage { header, zmq_identities: raw.zmq_identities, ..message("", json!({}), None) };
        Some(Request { envelope: Arc::new(envelope), content: Arc::new(content) })
    }

    pub fn kind(&self) -> &str {
        &self.envelope.header.msg_type
    }

    pub fn is_shutdown(&self) -> bool {
        self.kind() == "shutdown_request"
    }

    pub fn is(&self, other: &Request) -> bool {
        Arc::ptr_eq(&self.envelope, &other.envelope)
    }

    pub fn flag(&self, name: &str, default: bool) -> bool {
        self.content[name].as_bool().unwrap_or(default)
    }

    pub fn code(&self) -> &str {
        self.content["code"].as_str().unwrap_or_default()
    }

    /// The cursor's byte offset in the code. The protocol counts code points.
    pub fn cursor(&self) -> usize {
        let points = self.content["cursor_pos"].as_u64().map_or(usize::MAX, |points| points as usize);
        self.code().char_indices().nth(points).map_or(self.code().len(), |(offset, _)| offset)
    }

    pub fn reply(&self, content: Value) -> JupyterMessage {
        message(&self.kind().replace("_request", "_reply"), content, Some(&self.envelope))
    }

    /// A question for the client that sent this request.
    pub fn question(&self, kind: &str, content: Value) -> JupyterMessage {
        message(kind, content, Some(&self.envelope))
    }

    /// A message for every client, caused by this request.
    pub fn broadcast(&self, kind: &str, content: Value) -> JupyterMessage {
        message(kind, content, Some(&self.envelope)).with_zmq_identities(vec![kind.to_owned().into()])
    }
}

/// A JSON object. Text that is not Unicode, such as half of an emoji, becomes U+FFFD.
fn object(bytes: &[u8]) -> Option<Value> {
    serde_json::from_str(&without_lone_surrogates(&String::from_utf8_lossy(bytes))).ok().filter(Value::is_object)
}

fn without_lone_surrogates(mut json: &str) -> String {
    let unit = |text: &str| u16::from_str_radix(text.strip_prefix("\\u")?.get(..4)?, 16).ok();
    let mut mended = String::with_capacity(json.len());
    while let Some(at) = json.find('\\') {
        let (before, escape) = json.split_at(at);
        let (length, is_lone) = match (unit(escape), escape.get(6..).and_then(unit)) {
            (Some(0xd800..0xdc00), Some(0xdc00..0xe000)) => (12, false),
            (Some(0xd800..0xe000), _) => (6, true),
            _ => (escape.ceil_char_boundary(2), false),
        };
        mended.extend([before, if is_lone { "\\ufffd" } else { &escape[..length] }]);
        json = &escape[length..];
    }
    mended + json
}

fn message(kind: &str, content: Value, parent: Option<&JupyterMessage>) -> JupyterMessage {
    let content = JupyterMessageContent::UnknownMessage(UnknownMessage { msg_type: kind.to_owned(), content });
    let mut message = JupyterMessage::new(content, parent);
    message.header.username = "frit".to_owned();
    // Clients parse no more digits than these.
    message.header.date = message.header.date.trunc_subsecs(6);
    message
}

pub fn new_id() -> String {
    message("", json!({}), None).header.msg_id
}
