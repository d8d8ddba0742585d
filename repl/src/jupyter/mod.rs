//! The Jupyter kernel.
//! Invariant: the sockets live on the main thread and cells run on the session's, so a long cell silences nothing.

mod install;
mod iopub;
mod message;
mod notebook;
mod shell;
mod stdin;

use std::error::Error;
use std::ffi::OsString;
use std::io::ErrorKind;
use std::os::unix::fs::FileTypeExt;
use std::os::unix::net::UnixStream;
use std::os::unix::process::parent_id;
use std::path::{Path, PathBuf};
use std::time::Duration;

use iopub::Publisher;
use jupyter_zmq_client::{self as zmq, ConnectionInfo, KernelControlConnection, KernelHeartbeatConnection};
use message::Request;
use notebook::Notebook;
use serde_json::json;
use zeromq::{SocketRecv, SocketSend};

use crate::console;
use crate::process::{self, SecondInterrupt};
use crate::session::{Options, Worker};

/// Time for the last messages to leave before the process ends.
const LINGER: Duration = Duration::from_millis(100);

#[derive(clap::Subcommand)]
pub enum Kernel {
    /// Register the kernelspec `frit`, with any --device, --fast-math or --numpy-random given
    Install {
        /// Install under DIR/share/jupyter, as for a Python environment, and not for the current user
        #[arg(long, value_name = "DIR")]
        prefix: Option<PathBuf>,
    },
    /// Serve a notebook; Jupyter runs this itself
    Start {
        connection_file: PathBuf,
        /// `jupyter run` and `jupyter console` pass on arguments that were meant for themselves.
        #[arg(hide = true, trailing_var_arg = true, allow_hyphen_values = true)]
        ignored: Vec<OsString>,
    },
}

pub fn run(kernel: &Kernel, options: Options) -> i32 {
    let outcome = match kernel {
        Kernel::Install { prefix } => install::install(prefix.as_deref(), options),
        Kernel::Start { connection_file, .. } => start(connection_file, options),
    };
    outcome.map_err(console::complain).map_or(process::FAILURE, |()| process::SUCCESS)
}

fn start(connection_file: &Path, options: Options) -> Result<(), Box<dyn Error>> {
    let (publisher, outbox) = Publisher::new();
    let (asker, questions) = stdin::Asker::new();
    let notebook = Notebook { publisher: publisher.clone(), asker };
    let worker = Worker::start(options, move || Box::new(notebook));
    process::catch_interrupts(worker.interrupt(), SecondInterrupt::Waits);
    let info = read_connection(connection_file).map_err(|error| format!("{}: {error}", connection_file.display()))?;
    remove_stale_sockets(&info);

    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let served = runtime.block_on(async {
        let id = message::new_id();
        let iopub = zmq::create_kernel_iopub_connection(&info, &id).await?;
        let heartbeat = zmq::create_kernel_heartbeat_connection(&info).await?;
        let stdin = zmq::create_kernel_stdin_connection(&info, &id).await?;
        let control = zmq::create_kernel_control_connection(&info, &id).await?;
        let shell = zmq::create_kernel_shell_connection(&info, &id).await?;
        tokio::spawn(iopub::pump(outbox, iopub));
        tokio::spawn(echo(heartbeat));
        tokio::spawn(stdin::serve(stdin, questions));
        tokio::select! {
            () = shell::serve(shell, &worker, &publisher) => {}
            () = serve_control(control, &worker, &publisher) => {}
            () = orphaned() => {}
        }
        tokio::time::sleep(LINGER).await;
        Ok::<(), zmq::RuntimeError>(())
    });
    // Dropping it would wait for a cell that is still running.
    runtime.shutdown_background();
    served.map_err(|error| format!("cannot open the kernel's sockets: {error}").into())
}

fn read_connection(file: &Path) -> Result<ConnectionInfo, Box<dyn Error>> {
    let info: ConnectionInfo = serde_json::from_slice(&std::fs::read(file)?)?;
    if !info.key.is_empty() && info.signature_scheme != "hmac-sha256" {
        return Err(format!("frit signs messages with hmac-sha256, not {}", info.signature_scheme).into());
    }
    Ok(info)
}

/// A kernel that has ended leaves the files of its IPC sockets, and a restart must bind the same names.
fn remove_stale_sockets(info: &ConnectionInfo) {
    let urls = [info.iopub_url(), info.hb_url(), info.stdin_url(), info.control_url(), info.shell_url()];
    for path in urls.iter().filter_map(|url| url.strip_prefix("ipc://")) {
        let is_socket = std::fs::symlink_metadata(path).is_ok_and(|facts| facts.file_type().is_socket());
        if is_socket && UnixStream::connect(path).is_err_and(|error| error.kind() == ErrorKind::ConnectionRefused) {
            // If this fails, so does the binding, which is reported.
            _ = std::fs::remove_file(path);
        }
    }
}

async fn echo(mut heartbeat: KernelHeartbeatConnection) {
    loop {
        match heartbeat.socket.recv().await {
            Ok(ping) => _ = heartbeat.socket.send(ping).await,
            Err(_) => tokio::task::yield_now().await,
        }
    }
}

/// Returns when asked to shut down.
async fn serve_control(mut control: KernelControlConnection, worker: &Worker, publisher: &Publisher) {
    loop {
        let request = Request::next(&mut control).await;
        publisher.status(&request, "busy");
        let content = match request.kind() {
            "interrupt_request" => {
                worker.interrupt().raise();
                Some(json!({ "status": "ok" }))
            }
            _ => shell::answer_at_once(&request),
        };
        if let Some(content) = content {
            // The client may have gone, which is no concern of the kernel's.
            _ = control.send(request.reply(content)).await;
        }
        publisher.status(&request, "idle");
        if request.is_shutdown() {
            return;
        }
    }
}

/// Returns if the Jupyter process that started this one ends without shutting it down.
async fn orphaned() {
    let parent = std::env::var("JPY_PARENT_PID").ok().map(|_| parent_id());
    while parent.is_none_or(|parent| parent == parent_id()) {
        tokio::time::sleep(Duration::from_secs(1)).await;
    }
}
