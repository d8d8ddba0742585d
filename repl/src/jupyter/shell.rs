//! Answers the requests on the shell channel, one at a time.
//! Invariant: each is bracketed by `busy` and `idle`, and an error aborts only the cells sent before it was reported.

use std::collections::VecDeque;
use std::time::Duration;

use frit_interp::syntax::{self, Completeness};
use jupyter_zmq_client::KernelShellConnection;
use serde_json::{Value, json};
use tokio::sync::mpsc;

use super::iopub::Publisher;
use super::message::Request;
use super::notebook;
use crate::assist;
use crate::failure::Failure;
use crate::session::{Session, Worker};

/// Time for the rest of a "run all" to arrive, after a cell that failed at once.
const STRAGGLERS: Duration = Duration::from_millis(50);
/// The kernel's history covers one session, so it always has this number.
const SESSION_NUMBER: i64 = 1;

struct Shell<'a> {
    worker: &'a Worker,
    publisher: &'a Publisher,
    /// The code and the echo of each counted cell.
    history: Vec<(String, Option<String>)>,
}

/// Returns when asked to shut down.
pub async fn serve(connection: KernelShellConnection, worker: &Worker, publisher: &Publisher) {
    let (mut replies, mut incoming) = connection.split();
    let (arrived, mut queue) = mpsc::unbounded_channel();
    tokio::spawn(async move { while arrived.send(Request::next(&mut incoming).await).is_ok() {} });

    let mut shell = Shell { worker, publisher, history: Vec::new() };
    let mut behind_error = VecDeque::new();
    loop {
        let is_behind_error = !behind_error.is_empty();
        let Some(request) = (if is_behind_error { behind_error.pop_front() } else { queue.recv().await }) else {
            return;
        };
        let is_cell = request.kind() == "execute_request";
        // An interrupt that came while idle was meant for nothing that follows.
        worker.interrupt().clear();
        publisher.status(&request, "busy");
        let content = match is_cell && is_behind_error {
            true => Some(json!({ "status": "aborted" })),
            false => shell.answer(&request).await,
        };
        if let Some(content) = content {
            if is_cell
                && content["status"] == "error"
                && request.flag("stop_on_error", true)
                && !request.flag("silent", false)
            {
                tokio::time::sleep(STRAGGLERS).await;
                behind_error.extend(std::iter::from_fn(|| queue.try_recv().ok()));
            }
            // The client may have gone, which is no concern of the kernel's.
            _ = replies.send(request.reply(content)).await;
        }
        publisher.status(&request, "idle");
        if request.is_shutdown() {
            return;
        }
    }
}

/// The reply to a request that needs no session, on either channel. A message that is no request gets none.
pub fn answer_at_once(request: &Request) -> Option<Value> {
    let version = env!("CARGO_PKG_VERSION");
    Some(match request.kind() {
        "kernel_info_request" => json!({
            "status": "ok",
            "protocol_version": "5.3",
            "implementation": "frit",
            "implementation_version": version,
            "language_info": {
                // Tools choose by this name how to write code for the kernel, as papermill does its parameters.
                "name": "python",
                "version": "3.11",
                "mimetype": "text/x-python",
                "file_extension": ".gpu",
                "pygments_lexer": "ipython3",
                "codemirror_mode": { "name": "ipython", "version": 3 },
                // The other exporters leave no mark between cells, so a `%%` command would take all that follows.
                "nbconvert_exporter": "python",
            },
            "banner": format!("frit {version}: Python with NumPy built in, on the GPU. %help lists the commands."),
            "debugger": false,
            "help_links": [],
        }),
        "shutdown_request" => json!({ "status": "ok", "restart": request.flag("restart", false) }),
        "comm_info_request" => json!({ "status": "ok", "comms": {} }),
        "is_complete_request" => match syntax::completeness(request.code()) {
            Completeness::Complete => json!({ "status": "complete" }),
            Completeness::Incomplete { indent } => json!({ "status": "incomplete", "indent": indent }),
            Completeness::Invalid => json!({ "status": "invalid" }),
        },
        kind if kind.ends_with("_request") => {
            refusal("NotImplementedError", &format!("frit does not answer {kind} here"))
        }
        _ => return None,
    })
}

fn refusal(name: &str, message: &str) -> Value {
    json!({ "status": "error", "ename": name, "evalue": message, "traceback": [format!("{name}: {message}")] })
}

fn error_content(failure: &Failure) -> Value {
    let traceback: Vec<&str> = failure.coloured.lines().collect();
    json!({ "ename": failure.name, "evalue": failure.message, "traceback": traceback })
}

fn with_status(mut content: Value, status: &str) -> Value {
    content["status"] = status.into();
    content
}

impl Shell<'_> {
    async fn answer(&mut self, request: &Request) -> Option<Value> {
        let (code, cursor) = (request.code().to_owned(), request.cursor());
        let content = match request.kind() {
            "execute_request" => self.execute(request).await,
            "complete_request" => {
                self.ask(move |session| {
                    let found = assist::complete(&mut session.interp, &code[..cursor]);
                    let [start, end] = [found.start, cursor].map(|offset| code[..offset].chars().count());
                    json!({
                        "status": "ok", "matches": found.candidates, "cursor_start": start, "cursor_end": end, "metadata": {},
                    })
                })
                .await
            }
            "inspect_request" => self.ask(move |session| assist::inspect(&mut session.interp, &code, cursor)).await.map(|help| {
                let data = help.as_ref().map_or(json!({}), |help| json!({ "text/plain": help }));
                json!({ "status": "ok", "found": help.is_some(), "data": data, "metadata": {} })
            }),
            "history_request" => Some(json!({ "status": "ok", "history": self.recall(request) })),
            "comm_open" => {
                self.publisher.publish(request, "comm_close", json!({ "comm_id": request.content["comm_id"], "data": {} }));
                return None;
            }
            _ => return answer_at_once(request),
        };
        Some(content.unwrap_or_else(|| refusal("SystemError", "this is a bug in frit; your variables are intact")))
    }

    async fn ask<T: Send + 'static>(&self, job: impl FnOnce(&mut Session) -> T + Send + 'static) -> Option<T> {
        let answer = self.worker.submit(job);
        tokio::task::spawn_blocking(move || answer.recv().ok()).await.ok()?
    }

    async fn execute(&mut self, request: &Request) -> Option<Value> {
        let (code, is_silent) = (request.code().to_owned(), request.flag("silent", false));
        let is_counted = !is_silent && request.flag("store_history", true);
        if is_counted {
            self.history.push((code.clone(), None));
        }
        let count = self.history.len();
        let publisher = self.publisher;
        let publish = |kind, content| (!is_silent).then(|| publisher.publish(request, kind, content));
        publish("execute_input", json!({ "code": code, "execution_count": count }));

        publisher.direct_output((!is_silent).then_some(request));
        let outcome = self.ask(move |session| session.run_input(&format!("<cell {count}>"), &code)).await?;
        publisher.direct_output(None);
        let mut content = match outcome {
            Ok(echo) => {
                if let Some(echo) = echo {
                    let mut content = notebook::content(&echo);
                    content["execution_count"] = count.into();
                    publish("execute_result", content);
                    if let Some((_, output)) = self.history.last_mut().filter(|_| is_counted) {
                        *output = Some(echo.text);
                    }
                }
                json!({ "status": "ok", "payload": [], "user_expressions": self.user_expressions(request).await? })
            }
            // Ending the kernel would cost the notebook its variables, so `exit()` ends only the cell.
            Err(failure) => {
                publish("error", error_content(&failure));
                with_status(error_content(&failure), "error")
            }
        };
        content["execution_count"] = count.into();
        Some(content)
    }

    async fn user_expressions(&self, request: &Request) -> Option<Value> {
        let expressions = request.content["user_expressions"].as_object().cloned().unwrap_or_default();
        self.ask(move |session| {
            let mut evaluate = |code: &Value| match session.evaluate(code.as_str().unwrap_or_default()) {
                Ok(text) => json!({ "status": "ok", "data": { "text/plain": text }, "metadata": {} }),
                Err(failure) => with_status(error_content(&failure), "error"),
            };
            expressions.iter().map(|(name, code)| (name, evaluate(code))).collect()
        })
        .await
    }

    fn recall(&self, request: &Request) -> Vec<Value> {
        let number = |name: &str| request.content[name].as_u64().map(|number| number as usize);
        let mut entries: Vec<_> = (1..).zip(&self.history).collect();
        match request.content["hist_access_type"].as_str() {
            Some("range") => {
                let is_ours = matches!(request.content["session"].as_i64().unwrap_or(0), 0 | SESSION_NUMBER);
                let lines = number("start").unwrap_or(0)..number("stop").filter(|&stop| stop > 0).unwrap_or(usize::MAX);
                entries.retain(|(line, _)| is_ours && lines.contains(line));
            }
            Some("search") => {
                let pattern = wildmatch::WildMatch::new(request.content["pattern"].as_str().unwrap_or("*"));
                let (is_unique, mut seen) = (request.flag("unique", false), std::collections::HashSet::new());
                entries.reverse();
                entries.retain(|(_, (code, _))| pattern.matches(code) && (seen.insert(code) || !is_unique));
                entries.reverse();
            }
            _ => {}
        }
        let recent = &entries[entries.len().saturating_sub(number("n").unwrap_or(usize::MAX))..];
        let entry = |(line, (code, echo)): &(usize, &(String, Option<String>))| match request.flag("output", false) {
            true => json!([SESSION_NUMBER, line, [code, echo]]),
            false => json!([SESSION_NUMBER, line, code]),
        };
        recent.iter().map(entry).collect()
    }
}
