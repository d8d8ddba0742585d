//! The whole suite of programs and examples, on the CPU and on the emulated GPU.

use crate::{assert_has, emulated, frit, run};

fn assert_passes(mut command: std::process::Command) {
    let run = run(&mut command, "");
    assert!(run.status == 0, "{}{}", run.stdout, run.stderr);
    assert_has(&run.stdout, &["back_end", "errors", "examples", " passed, 0 failed"]);
}

#[test]
fn passes_on_the_cpu() {
    assert_passes(frit(&["selftest"]));
}

#[test]
fn passes_on_the_emulator() {
    assert_passes(emulated(&["selftest", "--device", "cuda:0", "--skip", "_large"]));
}

#[test]
fn runs_on_each_back_end_present_and_says_what_it_left_out() {
    let arguments = ["selftest", "errors/unsupported_async"];
    let both = run(&mut emulated(&arguments), "").stdout;
    assert_has(&both, &["0 failed on cuda:0", "0 failed on cpu"]);
    assert!(!both.contains("Left out"));
    let alone = run(frit(&arguments).env_remove("FRIT_DEVICE"), "").stdout;
    assert_has(&alone, &["1 passed, 0 failed on cpu", "Left out for want of a GPU: 1 case."]);
}
