//! The `%commands`.

use std::fs;

use crate::{assert_has, emulated, frit, run, session};

#[test]
fn memory_lists_the_largest_variables_without_computing_them() {
    let shown = session("a = ones(1000); sync(a)\nview = a[:2]\nlazy = ones(10**12)\n%mem\ndel a, view\n%mem trim");
    assert_has(
        &shown,
        &["8.0 kB", "\na ", "float64 (1000,)", "stored\nview", "shared with a\nlazy", "8.0 TB  pending"],
    );
    assert_has(&shown, &["pending", "cpu        0 B     0 B"]);
}

#[test]
fn variables_are_listed_and_reset() {
    let shown = session("n = 3\nloop = [1]; loop.append(loop)\ndef f(x=1): pass\n:vars\n%reset\n%vars");
    assert_has(&shown, &["f(x=1)", "loop", "2 items", "\nn ", "int", "3\n", "There are no variables."]);
}

#[test]
fn ptx_shows_pending_work_without_running_it() {
    let shown = session("x = rand(10**13)\n%ptx --arch sm_61 sum(x * 0.5)\nstats()['launches']");
    assert_has(&shown, &[".version", ".target sm_60", ".entry", "x * 0.5", "}\n0\n"]);
    assert!(shown.starts_with(".version") && !shown.contains('\x1b'));
    assert_has(&session("print(sum(sqrt(arange(5000.0))))\n%ptx"), &[".entry", "sqrt.rn.f64"]);
    assert_has(&session("%ptx y = rand(9) / 3"), &[".entry", "div.rn.f64"]);
}

#[test]
fn ptx_shows_a_loops_kernel_and_then_what_is_pending() {
    let code = "def f(a):\n  for i in prange(len(a)): a[i] = sqrt(a[i])\n  return a / 3\n\n%ptx f(rand(5000))";
    assert_has(&session(code), &[".entry", "sqrt.rn.f64", ".entry", "div.rn.f64"]);
}

const KERNEL: &str = "from numba import cuda
@cuda.jit
def reverse(x, waits, step):
    tile, i = cuda.shared.array(64, float64), cuda.threadIdx.x
    tile[i] = i
    if waits: cuda.syncthreads()
    x[step * cuda.blockIdx.x + i] = tile[63 - i]

x = zeros(128)
";

#[test]
fn racecheck_names_the_lines_and_threads_of_a_race() {
    let check = |args: &str| session(&format!("{KERNEL}%racecheck reverse[2, 64](x, {args})"));
    assert_eq!(check("True, 64"), "No race in 1 launch.\n");
    let shared =
        ["Race in shared memory, in reverse()", "thread 31 reads", ":6: x[", "thread 32 writes", ":4: tile[i] = i"];
    assert_has(&check("False, 64"), &shared);
    assert_has(&check("True, 63"), &["Race in global memory", "block 0, thread 63 writes", "block 1, thread 0 writes"]);
}

#[test]
fn a_kernel_by_hand_shows_its_name_lines_and_resources() {
    let code = format!("{KERNEL}%ptx reverse[2, 64](x, True, 64)\n%explain reverse[2, 64](x, True, 64)");
    let shown = run(&mut emulated(&["--device", "cuda:0", "-"]), &code).stdout;
    assert_has(
        &shown,
        &[".entry frit_reverse", "tile[i] = i", "2 blocks of 64 threads", "512 B of shared memory", "occupancy"],
    );
}

#[test]
fn explain_tells_what_fuses_and_what_moves() {
    let shown = session("x = rand(10**5); sync(x)\n%explain sum(x * x + 1)\n%explain x");
    assert_has(
        &shown,
        &["takes 1 kernel", "1. sum(x * x + 1)", "Fuses 3 operations", "Reads 800.0 kB", "needs no kernel"],
    );
}

#[test]
fn explain_tells_when_a_loop_is_not_worth_moving_its_array_for() {
    let code = "a, s = ones(10**6), 0.0\n%explain for x in a[:4000]: s = s * 0.5 + x";
    let shown = run(&mut emulated(&["--device", "cuda:0", "-"]), code).stdout;
    assert_has(&shown, &["It is interpreted, since moving or copying its arrays"]);
}

#[test]
fn timings_force_the_statements_work_and_no_other() {
    let setup = "unrelated = ones(10**13)\nx = rand(10**4)\n";
    assert_has(&session(&format!("{setup}%time x += 1\n%mem")), &["in 1 launch, plus", "compile 1 kernel", "stored"]);
    assert_has(&session(&format!("{setup}%time 6 * 7")), &["s\n42\n"]);
    let counted = session(&format!("{setup}n = 0\n%timeit -n 4 -r2 n += 1; y = [x * 2]\nn"));
    assert_has(&counted, &["per loop", "2 runs of 4 loops", "1 launch per loop", "\n9\n"]);
    let profiled = session(&format!("{setup}sync(x)\n%%profile\nfor i in range(3): sync(x * i)\n"));
    assert_has(&profiled, &["GB/s", "<input 4>:2", "x * i", " 3 ", "in 3 launches"]);
}

#[test]
fn arrays_follow_the_device() {
    let code =
        "x = arange(10**5); sync(x)\n%device 1\nx += 1; sync(x)\n%mem\n%device cpu\nprint(sum(x))\n%device 7\n%mem";
    let run = run(&mut emulated(&["-i"]), code);
    assert_has(&run.stdout, &["cuda:1", "5000050000", "cpu"]);
    assert_has(&run.stderr, &["RuntimeError", "cuda:7"]);
}

#[test]
fn run_shares_the_variables() {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("a b.gpu"), "import sys\ny = x + len(sys.argv)\nsys.exit()").unwrap();
    fs::write(folder.path().join("self.gpu"), "%run self.gpu").unwrap();
    let run =
        run(frit(&["-i"]).current_dir(folder.path()), "x = 1\n%run 'a b.gpu' one two\n%run self.gpu\n%run no.gpu\ny");
    assert_eq!(run.stdout, "4\n");
    assert_has(&run.stderr, &["RecursionError", "FileNotFoundError"]);
}

#[test]
fn each_run_has_its_own_arguments() {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("a.gpu"), "import sys\nkept = sys.argv\nprint(kept)").unwrap();
    let code = "%run a.gpu one\n%run a.gpu two\nprint(sys.argv, kept)";
    let run = run(frit(&["-c", code, "outer"]).current_dir(folder.path()), "");
    assert_eq!(run.stdout, "['a.gpu', 'one']\n['a.gpu', 'two']\n['-c', 'outer'] ['a.gpu', 'two']\n");
}

#[test]
fn help_covers_commands_functions_and_values() {
    let shown = session("%help\nlen?\n%help %mem\nx = ones(3)\nx?");
    assert_has(&shown, &["%timeit", "len(", ">>> ", "%mem [trim]", "x: float64 (3,)"]);
    assert_has(&session("help\nhelp()\ndef f(a, /, b=1): pass\nf?"), &["%timeit", "name?", "f(a, /, b=1)"]);
}

#[test]
fn a_misused_command_says_how_it_is_used() {
    let cases = [
        ("%tmie 1", "did you mean '%time'?"),
        ("%conda list", "write !conda"),
        ("%load_ext sql", "lacks the extension 'sql'"),
        ("%cd no/such/folder", "FileNotFoundError"),
        ("%env NO_SUCH_VARIABLE", "has no variable"),
        ("%%capture a b\n1", "takes one name"),
        ("%%writefile\n1", "takes one file"),
        ("%%bash\nexit 3", "status 3"),
        ("done = True\ndone = !done", "write 'not'"),
        ("input()", "EOFError"),
        ("%time", "usage: %time STATEMENT"),
        ("%timeit -n 0 1", "'0' is not a count"),
        ("%mem all", "usage: %mem [trim]"),
        ("%%vars\nx", "is written %vars"),
        ("%rust", "is written %%rust"),
        ("%ptx --arch 90 1", "such as sm_90"),
        ("%device tpu", "usage: %device"),
        ("%run 'open", "never closed"),
        ("nothing?", "no help for 'nothing'"),
        ("%time 1 / 0", "<string>:1"),
        #[cfg(not(feature = "rust-cells"))]
        ("%%rust\n1", "--features rust-cells"),
    ];
    for (code, said) in cases {
        let run = run(&mut frit(&["-c", code]), "");
        assert!(run.status == 1 && run.stderr.contains(said), "{code}: {run:?}");
    }
}

#[test]
fn a_memory_error_names_the_largest_variables() {
    let code = "big = ones(1000); small = ones(10); sync(big, small)\nsync(ones(10**9))\nprint(sum(big))";
    let run = run(&mut emulated(&["-i"]), code);
    assert_has(&run.stderr, &["MemoryError", "8.0 GB", "largest are big (8.0 kB), small (80 B)"]);
    assert_eq!(run.stdout, "1000.0\n");
}
