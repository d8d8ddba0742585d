//! Files that are more than their contents, and signals that come while one is open.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::{Child, Command};
use std::time::Duration;

use crate::{frit, run};

/// A program that has printed its first line.
fn started(folder: &Path, program: &str) -> Child {
    let program = format!("print('ready', flush=True)\n{program}");
    let mut child = frit(&["-c", &program]).current_dir(folder).spawn().unwrap();
    BufReader::new(child.stdout.as_mut().unwrap()).read_line(&mut String::new()).unwrap();
    child
}

fn send(child: &Child, signal: libc::c_int) {
    // SAFETY: the child has not been waited for, so its id is still its own.
    unsafe { libc::kill(child.id() as libc::pid_t, signal) };
}

fn folder_with_a_fifo() -> tempfile::TempDir {
    let folder = tempfile::tempdir().unwrap();
    assert!(Command::new("mkfifo").arg(folder.path().join("pipe")).status().unwrap().success());
    folder
}

#[test]
fn ctrl_c_ends_a_wait_for_a_fifo() {
    for (call, is_held_open) in [
        ("read_csv('pipe')", false),
        ("load('pipe')", true),
        ("ones(2).tofile('pipe')", false),
        ("ones(10**5).tofile('pipe')", true),
    ] {
        let folder = folder_with_a_fifo();
        let open = || fs::File::options().read(true).write(true).open(folder.path().join("pipe")).unwrap();
        let _idle = is_held_open.then(open);
        let mut child = started(folder.path(), call);
        std::thread::sleep(Duration::from_millis(200));
        send(&child, libc::SIGINT);
        assert_eq!(child.wait().unwrap().code(), Some(130), "{call}");
    }
}

#[test]
fn a_fifo_is_read_once_its_writer_comes() {
    let folder = folder_with_a_fifo();
    let child = started(folder.path(), "assert loadtxt('pipe').tolist() == [1, 2]");
    std::thread::sleep(Duration::from_millis(200));
    fs::File::create(folder.path().join("pipe")).unwrap().write_all(b"1 2\n").unwrap();
    assert!(child.wait_with_output().unwrap().status.success());
}

#[test]
fn a_terminated_write_leaves_the_old_file_and_no_draft() {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("out.txt"), "old").unwrap();
    let mut child = started(folder.path(), "savetxt('out.txt', zeros(10**7))");
    while fs::read_dir(&folder).unwrap().count() < 2 && child.try_wait().unwrap().is_none() {
        std::thread::sleep(Duration::from_millis(5));
    }
    send(&child, libc::SIGTERM);
    assert_eq!(child.wait().unwrap().signal(), Some(libc::SIGTERM));
    assert_eq!(fs::read_dir(&folder).unwrap().count(), 1);
    assert_eq!(fs::read(folder.path().join("out.txt")).unwrap(), b"old");
}

#[test]
fn a_link_to_standard_output_stays_a_link() {
    let folder = tempfile::tempdir().unwrap();
    let (link, log) = (folder.path().join("out.txt"), folder.path().join("log"));
    std::os::unix::fs::symlink("/dev/stdout", &link).unwrap();
    let mut command = frit(&["-c", "print('a')\nsavetxt('out.txt', [1], '%d')\nprint('b')"]);
    assert_eq!(run(command.current_dir(&folder), "").stdout, "a\n1\nb\n");
    run(command.stdout(fs::File::create(&log).unwrap()), "");
    assert!(link.is_symlink() && fs::read(log).unwrap() == b"a\n1\nb\n");
}

#[test]
fn save_replaces_another_file_only_by_force() {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("t.csv"), "a\n1\n").unwrap();
    let input = "x = 1\n%save t.csv\nread_csv('t.csv')\n%save --force t.csv\ndel x\n%restore t.csv\nx";
    let run = run(frit(&["-i"]).current_dir(&folder), input);
    assert!(run.stderr.contains("--force") && run.stdout == "{'a': array([1])}\n1\n", "{run:?}");
}
