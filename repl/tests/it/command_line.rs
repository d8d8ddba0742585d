//! Scripts, options, exit statuses and pipes.

use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};

use crate::{Run, assert_has, emulated, frit, run};

#[test]
fn a_script_comes_from_a_file_an_option_or_a_pipe() {
    let folder = tempfile::tempdir().unwrap();
    let code = "import sys; print(sys.argv); 7";
    fs::write(folder.path().join("a.gpu"), format!("\u{feff}#!/usr/bin/env frit\r\n{code}")).unwrap();
    let cases: [(&[&str], &str); 4] = [
        (&["a.gpu", "--device", "doctor", "-i"], "['a.gpu', '--device', 'doctor', '-i']\n"),
        (&["-c", code, "x"], "['-c', 'x']\n"),
        (&["-", "x"], "['-', 'x']\n"),
        (&[], "['']\n"),
    ];
    for (arguments, printed) in cases {
        let run = run(frit(arguments).current_dir(folder.path()), code);
        assert_eq!((run.status, run.stdout.as_str(), run.stderr.as_str()), (0, printed, ""));
    }
}

#[test]
fn the_status_tells_a_wrong_call_from_a_failed_program() {
    let cases: [(&[&str], i32, &str); 9] = [
        (&["-c", "print(1)\n1 / 0"], 1, "ZeroDivisionError"),
        (&["-c", "import sys; sys.exit(5)"], 5, ""),
        (&["missing.gpu"], 2, "missing.gpu"),
        (&["docter"], 2, "frit --help"),
        (&["."], 2, "directory"),
        (&[env!("CARGO_BIN_EXE_frit")], 2, "frit: "),
        (&["--device", "tpu"], 2, "cuda:N"),
        (&["--no-such-option"], 2, "--no-such-option"),
        (&["selftest", "no-such-case"], 2, "no case"),
    ];
    for (arguments, status, said) in cases {
        let run = run(&mut frit(arguments), "");
        assert!(run.status == status && run.stderr.contains(said), "{arguments:?}: {run:?}");
    }
}

#[test]
fn a_named_card_is_never_replaced() {
    for mut command in [frit(&["--device", "cuda:0"]), emulated(&["--device", "cuda:2", "-i"])] {
        let run = run(&mut command, "print(1)");
        assert!(run.status == 2 && run.stdout.is_empty() && run.stderr.contains("cannot use cuda:"), "{run:?}");
    }
    let chosen = run(emulated(&["--fast-math"]).env("FRIT_DEVICE", "cuda:1"), "%device\n%fastmath");
    assert_has(&chosen.stdout, &["  cuda:0", "* cuda:1", "  cpu", "fast math is on"]);
}

#[test]
fn a_piped_session_echoes_and_outlives_errors() {
    let run =
        run(&mut frit(&["-i", "-c", "x = 20; 1 / 0"]), "x\nmissing\ndef f():\n  return _ + 1\nf()\nif x:\n  print(0)");
    assert_eq!((run.status, run.stdout.as_str()), (0, "20\n21\n0\n"));
    assert_has(&run.stderr, &["ZeroDivisionError", "NameError", "<input 2>:1"]);
}

#[test]
fn output_flows_while_a_script_runs_and_a_closed_pipe_ends_it_quietly() {
    let mut child = frit(&["-c", "import time\nwhile True: print('line'); time.sleep(0.05)"]).spawn().unwrap();
    let first = BufReader::new(child.stdout.take().unwrap()).lines().next();
    assert_eq!(first.unwrap().unwrap(), "line");
    let output = child.wait_with_output().unwrap();
    assert_eq!((output.status.code(), output.stderr), (Some(1), vec![]));
}

#[test]
fn output_that_cannot_be_written_is_a_failure() {
    let run = run(frit(&["-c", "print(1)"]).stdout(File::create("/dev/full").unwrap()), "");
    assert!(run.status == 1 && run.stderr.contains("No space left"), "{run:?}");
}

#[test]
fn the_two_streams_keep_their_order() {
    let log = tempfile::NamedTempFile::new().unwrap();
    let [stdout, stderr] = [(); 2].map(|()| log.as_file().try_clone().unwrap());
    run(frit(&[]).stdout(stdout).stderr(stderr), "import sys\nprint(1)\nprint(2, file=sys.stderr)\nprint(3)\n1 / 0");
    assert_has(&fs::read_to_string(log.path()).unwrap(), &["1\n2\n3\nZeroDivisionError"]);
}

#[test]
fn shells_get_completions() {
    for shell in ["bash", "zsh", "fish"] {
        let script = run(&mut frit(&["completions", shell]), "").stdout;
        assert!(script.contains("selftest") && script.contains("fast-math"), "{shell}");
    }
}

/// A session that a shell starts, in a folder of its own, after `before` and with `after` on its command line.
fn under_shell(before: &str, after: &str, input: &str) -> Run {
    let (mut shell, folder) = (Command::new("sh"), tempfile::tempdir().unwrap());
    shell.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).current_dir(&folder);
    shell.args(["-c", &format!("{before} && \"$0\" --device cpu -i {after}"), env!("CARGO_BIN_EXE_frit")]);
    run(&mut shell, input)
}

#[test]
fn a_table_joins_the_other_output_in_a_redirected_file() {
    let program = "print('b')\nsavetxt('/dev/stdout', [1, 2], '%d')\nprint('c')";
    assert_eq!(under_shell("echo a > log", ">> log && cat log", program).stdout, "a\nb\n1\n2\nc\n");
}

#[test]
fn a_session_outlives_a_file_that_is_too_large() {
    let run = under_shell("ulimit -f 100", "&& ls -A", "save('x', zeros(10**6))\n1 + 1");
    assert!(run.stderr.starts_with("OSError") && run.stdout == "2\n", "{run:?}");
}

#[test]
fn a_session_outlives_a_call_that_fills_a_capped_memory() {
    for call in [
        "zeros((10**7, 1, 1), bool).tolist()",
        "concatenate([ones(3)] * 10**7)",
        "dict.fromkeys(range(7 * 10**6)).copy()",
    ] {
        let run = under_shell("ulimit -v 1500000", "", &format!("{call}\n1 + 1"));
        assert!(run.stderr.starts_with("MemoryError") && run.stdout == "2\n", "{run:?}");
    }
}

#[test]
fn a_workspace_leaves_out_only_what_it_has_no_room_for() {
    let values = "long, text, other, w = [0] * 10**7, 'x' * 40_000_000, 'y' * 30_000_000, arange(3)";
    let run = under_shell("true", "", &format!("{values}\n%save w\ndel other, w\n%restore w\nlen(other), w"));
    assert!(run.stdout.ends_with("(30000000, array([0, 1, 2]))\n"), "{run:?}");
    assert!(["long", "text"].iter().all(|name| run.stderr.contains(name)), "{run:?}");
}

#[test]
fn a_session_outlives_a_loop_that_fills_a_capped_memory() {
    for (item, said) in [("[1.0] * 1000", "MemoryError"), ("(len(x),)", "the largest are x (")] {
        let program = format!("x = []\nwhile True: x.append({item})\n%vars\ndel x\nlen([0] * 10**6)");
        let run = under_shell("ulimit -v 1500000", "", &program);
        assert!(run.stderr.starts_with("MemoryError") && run.stderr.contains(said), "{run:?}");
        assert!(run.status == 0 && run.stdout.ends_with("1000000\n"), "{run:?}");
    }
}

#[test]
fn host_routines_run_alone_where_no_more_threads_can_start() {
    let code = "a = eye(300) * 2; b = rand(200_000)
print((a @ a).sum(), np.fft.fft2(a)[0, 0].real, np.linalg.solve(a, a).sum(), sort(b)[0] == b.min())";
    // No thread can have a stack this large, and frit's own threads choose their sizes.
    let run = run(frit(&["-"]).env("RUST_MIN_STACK", (1_u64 << 50).to_string()), code);
    assert_eq!(run.stdout, "1200.0 600.0 300.0 True\n", "{run:?}");
}
