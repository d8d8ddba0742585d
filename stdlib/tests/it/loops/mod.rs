//! Compiled loops: that they agree with the interpreter, when they are compiled, and what they say when they are not.

mod arrays;
mod builtins;
mod dependences;
mod random_bodies;

use frit_loops::Settings;

use crate::Prompt;

const INTERPRETED: Settings = Settings { compiles_parallel: false, hot_after: u64::MAX, ..EAGER };
/// Every plain loop is compiled after its first iteration, and entered again after each exit. What cannot be proved
/// independent is screened, and then checked.
const EAGER: Settings =
    Settings { compiles_parallel: true, may_skip_checks: false, screened_from: 0, hot_after: 1, team: None };

fn prompt(settings: Settings) -> Prompt {
    let mut prompt = Prompt::new();
    *prompt.interp.state() = settings;
    prompt.run("import math");
    prompt
}

/// How much a total of `stats()` grows while the input runs, which must print nothing.
fn growth(prompt: &mut Prompt, total: &str, input: &str) -> u64 {
    let read = |prompt: &mut Prompt| prompt.enter(&format!("stats()['{total}']")).parse::<u64>().unwrap();
    let before = read(prompt);
    assert_eq!(prompt.enter(input), "");
    read(prompt) - before
}

/// The class with which an error's text starts.
fn class_of(error: &str) -> &str {
    error.split([':', '\n']).next().unwrap()
}

/// Runs `program` both ways, and then `afterwards`, which sees what an error left behind.
/// A program that is meant to fail ends in `# raises ErrorName`, so that the two ways cannot agree on a typo.
fn outcomes(program: &str, afterwards: &str) -> [[String; 3]; 2] {
    let mut reference = prompt(INTERPRETED);
    let (raised, declared) = (reference.raised_by(program), program.split_once("# raises ").map(|(_, class)| class));
    assert_eq!(raised.as_deref().map(class_of), declared, "in\n{program}");
    reference.run(afterwards);
    [INTERPRETED, EAGER].map(|settings| {
        let mut prompt = prompt(settings);
        [prompt.enter(program), prompt.enter(afterwards), prompt.output.take_stderr()]
    })
}

fn assert_agrees(program: &str, afterwards: &str) {
    let [interpreted, compiled] = outcomes(program, afterwards);
    assert_eq!(compiled, interpreted, "in\n{program}");
}

fn assert_agrees_but_for_notices(program: &str, afterwards: &str) {
    let [interpreted, compiled] = outcomes(program, afterwards);
    assert_eq!(compiled[..2], interpreted[..2], "in\n{program}");
}

#[test]
fn every_parallel_loop_of_the_suite_is_compiled() {
    let folder = concat!(env!("CARGO_MANIFEST_DIR"), "/../repl/suite/loops");
    let paths: Vec<_> = std::fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()).collect();
    assert!(!paths.is_empty());
    for path in paths.iter().filter(|path| path.extension().is_some_and(|extension| extension == "gpu")) {
        let mut prompt = Prompt::new();
        let program = std::fs::read_to_string(path).unwrap();
        let raised = prompt.raised_by(&program);
        // A program that stops early has not tried its later loops.
        let is_declared = |error: &String| program.starts_with(&format!("# expect: {}", class_of(error)));
        assert_eq!(raised.is_some(), program.starts_with("# expect: "), "in {}: {raised:?}", path.display());
        assert!(raised.as_ref().is_none_or(is_declared), "in {}: {raised:?}", path.display());
        let notices = prompt.output.take_stderr();
        assert!(notices.lines().all(|notice| notice.contains("runs in order")), "in {}: {notices}", path.display());
    }
}

#[test]
fn other_sizes_and_values_take_one_launch_and_compile_nothing() {
    let mut prompt = Prompt::new();
    prompt.run(
        "def smooth(y, weight, z):\n    work = zeros(len(y))\n    for k in range(1, len(y)):\n        \
         work[k] = weight * work[k - 1] + y[k]\n    z[:] = work\n    return work[-1]\n\
         def run(y, z, weight, first):\n    total = 0.0\n    for j in prange(first, y.shape[1]):\n        \
         total += smooth(y[:, j], weight, z[:, j]) * first\n\
         small, large = [(ones((m, n)), zeros((m, n))) for m, n in [(9, 20), (70, 3000)]]\nsync(small, large)",
    );
    assert_eq!(growth(&mut prompt, "compiles", "run(*small, 0.5, 0)"), 1);
    assert_eq!(growth(&mut prompt, "compiles", "run(*large, -3.0, 2000)"), 0);
    assert_eq!(growth(&mut prompt, "launches", "run(*large, 0.25, 1)"), 1);
}

#[test]
fn a_scratch_array_is_written_through_its_ravel_while_all_lie_in_c_order() {
    let body = "for i in prange(3):\n    t = m * i; t.ravel()[1] = 9; a[i] = t[0, 1]\nprint(a)";
    for (m, shown, is_compiled) in [("ones((2, 3))", "[9. 9. 9.]", true), ("ones((3, 2)).T", "[0. 1. 2.]", false)] {
        let mut prompt = Prompt::new();
        assert_eq!(prompt.enter(&format!("a, m = zeros(3), {m}\n{body}")), shown);
        assert_eq!(prompt.output.take_stderr().is_empty(), is_compiled);
    }
}

#[test]
fn the_same_text_typed_again_compiles_nothing() {
    let (mut prompt, input) = (Prompt::new(), "for i in prange(8):\n    for j in prange(9):\n        a[i, j] = i - j");
    prompt.run("a = zeros((8, 9)); sync(a)");
    assert_eq!(growth(&mut prompt, "launches", input), 1);
    assert_eq!(growth(&mut prompt, "compiles", input), 0);
}

#[test]
fn an_array_that_is_overwritten_whole_is_not_zeroed_first() {
    let mut prompt = Prompt::new();
    for (body, launches, total) in [
        ("a[j, i] = 2", 1, "24000.0"),
        ("if j: a[j, i] = 2", 2, "23940.0"),
        ("a[j, i] += 2", 2, "24000.0"),
        ("a[j // 2, i] = 2", 2, "12000.0"),
        ("a[j, i] = 2 + b[i, j]", 2, "24000.0"),
        ("if i == j: continue\n        a[j, i] = 2", 2, "23940.0"),
    ] {
        let program =
            format!("a = zeros((400, 30)); b = a.T\nfor i in prange(30):\n    for j in prange(400):\n        {body}");
        assert_eq!(growth(&mut prompt, "launches", &program), launches, "{body}");
        assert_eq!(prompt.enter("float(b.sum())"), total, "{body}");
    }
    prompt.run("def fill(a, n):\n    for i in prange(n): a[i] = 6 // (5000 - i)\n    return float(a.sum())");
    assert_eq!(
        prompt.enter("fill(ones(5000), 5000), fill(ones(5001), 5000), fill(ones(5010)[10:], 5000)"),
        "(14.0, 15.0, 14.0)"
    );
    assert!(prompt.enter("a = full(5001, 0.0); fill(a, 5001)").starts_with("ZeroDivisionError"));
    assert_eq!(prompt.enter("bool(0 <= a.min() <= a.max() <= 6)"), "True");
}

#[test]
fn a_loop_whose_checks_the_host_can_make_reads_nothing_back() {
    let mut prompt = Prompt::new();
    prompt.run(
        "def ramp(a, n, m):\n    for i in prange(len(a)):\n        a[i] = (i * m + 1) / n\na = zeros(50); sync(a)",
    );
    assert_eq!(growth(&mut prompt, "bytes_to_host", "ramp(a, 4, 7)"), 0);
    assert!(prompt.enter("ramp(a, 0, 7)").starts_with("ZeroDivisionError"));
    assert!(prompt.enter("ramp(a, 4, 2**62)").starts_with("OverflowError"));
    assert_eq!(prompt.enter("ramp(a, 2**40, 2**40); round(a[49])"), "49");
}

#[test]
fn scratch_memory_does_not_grow_with_the_iterations() {
    let peak = |n: usize| {
        let mut prompt = Prompt::new();
        growth(&mut prompt, "peak_bytes", &format!("m, s = 100, 0.0\nfor i in prange({n}):\n    s += ones(m)[i % m]"))
    };
    assert_eq!(peak(1000), peak(50_000));
}

#[test]
fn an_assumption_that_stops_holding_brings_its_check_back() {
    let mut prompt = Prompt::new();
    prompt.run("def copy(a, b, shift):\n    for i in prange(len(a)):\n        b[i * shift] += a[i]\n    return b");
    assert_eq!(prompt.enter("copy(arange(5), zeros(5, int), 1)"), "array([0, 1, 2, 3, 4])");
    assert_eq!(prompt.enter("copy(arange(5), zeros(5, int), 0)"), "array([10,  0,  0,  0,  0])");
    prompt.run("def fill(a, n):\n    for i in prange(n):\n        a[i] = 1\nfill(zeros(6), 6)");
    assert!(
        prompt.enter("fill(zeros(6), 7)").starts_with("IndexError: index 6 is out of bounds for axis 0 with size 6")
    );
}

#[test]
fn a_body_that_cannot_be_compiled_runs_with_one_notice() {
    for (body, reason) in [
        ("found.append(i)", "list"),
        ("a[i] = fact(i)", "fact() calls itself"),
        ("row = [i] * (i + 70); row[1] = 1j; a[i] = a[row[0]]", "complex numbers"),
        ("pairs = zip(a, a); a[i] = sum(1 for _ in pairs) + sum(1 for _ in pairs)", "has been used"),
        ("if i == 2: break", "'break'"),
        ("t = ones((2, 3)).T * i; t.ravel()[0] = 9; a[i] = t[0, 0]", "share memory"),
        ("a[i] = len(zeros(int(a[i])))", "no bound"),
    ] {
        let program = format!(
            "def fact(n):\n    return n * fact(n - 1) if n else 1\na, found = arange(5.0), []\n\
             for again in range(3):\n    for i in prange(1, 5):\n        {body}\na, found"
        );
        let mut compiled = Prompt::new();
        assert_eq!(compiled.enter(&program), prompt(INTERPRETED).enter(&program));
        let notices = compiled.output.take_stderr();
        assert!(notices.lines().count() == 1 && notices.contains("input:") && notices.contains(reason), "{notices}");
    }
}

#[test]
fn a_body_that_would_grow_without_bound_is_left_to_the_interpreter() {
    for (body, reason) in [
        (format!("t = (i,); {}a[i] = len(t)", "t = (t, t); ".repeat(60)), "more than 1024 values"),
        ("t = ()\n    for k in range(i): t = (t, t)\n    a[i] = len(t)".into(), "more than 1024 values"),
        (format!("x = ones(16) * i; {}a[i] = x[0]", "x = tan(x); ".repeat(300)), "too long"),
    ] {
        let program = format!("a = zeros(2)\nfor i in prange(2):\n    {body}\na");
        let mut compiled = Prompt::new();
        assert_eq!(compiled.enter(&program), prompt(INTERPRETED).enter(&program));
        let notices = compiled.output.take_stderr();
        assert!(notices.contains(reason), "{notices}");
    }
}

#[test]
fn a_hot_loop_over_strings_and_a_small_dict_is_one_launch() {
    let mut prompt = Prompt::new();
    prompt.run("pair = {'A': 'T', 'T': 'A', 'C': 'G', 'G': 'C'}\ndef stems(s):\n    n = 0\n    for i in range(len(s)):\n        n += pair[s[i]] == s[-i]\n    return n");
    assert_eq!(growth(&mut prompt, "launches", "n = stems('GATTACA' * 9000)"), 1);
    assert_eq!(growth(&mut prompt, "compiles", "m = stems('TTAGGG' * 9000)"), 0);
    assert_eq!(prompt.enter("n, m"), "(18000, 0)");
}

#[test]
fn what_python_refuses_is_still_an_error() {
    for (body, error) in [
        ("a[i] = (None if i == 3 else 1.5) + 1", "TypeError"),
        ("a[i] = (i * 2**62 + 1) % 1000", "OverflowError"),
        ("a[i] = (i * 2**62 + 1) & -2", "OverflowError"),
        ("a[i] = {'x': 1}['xy'[i % 2]]", "KeyError"),
        ("row = [0] * i; row[0] = 1", "IndexError"),
    ] {
        let shown = Prompt::new().enter(&format!("a = zeros(5)\nfor i in prange(5):\n    {body}"));
        assert!(shown.starts_with(error), "{body}: {shown}");
    }
}

#[test]
fn printing_stops_at_the_cap_and_at_the_first_failure() {
    let mut prompt = Prompt::new();
    let shown = prompt.enter("for i in prange(100_000): print(i)");
    assert!(shown.lines().map(|line| line.parse::<usize>().unwrap()).eq(0..10_000));
    assert!(prompt.output.take_stderr().contains("at most 10000"));
    let shown = prompt.enter("for i in prange(500):\n    print(i)\n    assert i % 100 != 2");
    assert!(shown.starts_with("0\n1\n2\nAssertionError: in the iteration with i = 2"), "{shown}");
}

#[test]
fn a_reduction_that_overflows_is_an_error() {
    for body in ["s += 2**62", "s *= 3"] {
        let shown = Prompt::new().enter(&format!("s = 1\nfor i in prange(1000): {body}"));
        assert!(shown.starts_with("OverflowError"), "{shown}");
    }
}

#[test]
fn indexed_float_sums_do_not_depend_on_the_order_of_the_terms() {
    let mut prompt = prompt(EAGER);
    prompt.run(
        "def total(terms):\n    sums = zeros(30_000)\n    for i in prange(len(terms)):\n        sums[0] += terms[i]\n    \
         return float(sums[0])\nk = arange(5000)\nterms = sin(k) * 10.0 ** (k % 25)",
    );
    assert_eq!(
        prompt.enter("total(terms) == total(terms[::-1]), abs(total(terms) / math.fsum(terms) - 1) < 1e-14"),
        "(True, True)"
    );
}

#[test]
fn an_interrupt_ends_an_endless_loop_and_the_next_line_runs() {
    let kernel = "from numba import cuda\ndef f(a):\n    while a[0] == 0: cuda.syncthreads()\ncuda.jit(f)[3, 64](a)";
    for program in ["for i in prange(9):\n    while a[i] == 0: pass", "while a[0] == 0: k += 1", kernel] {
        let mut prompt = prompt(EAGER);
        prompt.run("a, k = zeros(9), 0; sync(a)");
        let interrupt = prompt.interp.runtime().interrupt().clone();
        let raiser = std::thread::spawn(move || {
            std::thread::sleep(std::time::Duration::from_millis(200));
            interrupt.raise();
        });
        assert!(prompt.enter(program).starts_with("KeyboardInterrupt"));
        raiser.join().unwrap();
        prompt.interp.runtime().interrupt().clear();
        assert_eq!(prompt.enter("a.sum()"), "np.float64(0.0)");
    }
}

#[test]
fn a_hot_loop_is_one_launch_and_one_that_cannot_be_compiled_is_none() {
    let mut prompt = Prompt::new();
    assert_eq!(growth(&mut prompt, "launches", "s = 0\nfor i in range(10**7): s += i % 7"), 1);
    assert_eq!(prompt.enter("s"), "29999994");
    assert_eq!(growth(&mut prompt, "launches", "d = {}\nfor i in range(20_000): d[i % 9] = i"), 0);
    // Leaving at nearly every iteration costs more than it gains, so the tries thin out.
    assert!(growth(&mut prompt, "launches", "for i in range(30_000):\n    if i % 3: d[0] = i") < 10);
}

#[test]
fn a_hot_loop_rounds_a_quotient_by_a_huge_int_as_the_interpreter_does() {
    for quotient in ["i / 10**30", "i / 10**310", "(i * 3**37 + 1) / 10**20", "(i * 3**37 + 1) / 2**70"] {
        assert_agrees(&format!("x = []\nfor i in range(20): x.append({quotient})"), "x");
    }
    assert_agrees("x = 0.5\nfor i in range(9):\n    if i > 5: x = x + 10**400  # raises OverflowError", "x, i");
}

#[test]
fn a_kernel_by_hand_is_compiled_again_for_a_global_but_not_for_a_size() {
    let mut prompt = Prompt::new();
    prompt.run("from numba import cuda\nSTEP, a, b = 1, zeros(5000), zeros(7001); sync(a, b)");
    prompt.run("@cuda.jit\ndef f(a):\n    if cuda.grid(1) < len(a): a[cuda.grid(1)] += STEP");
    prompt.run("f.forall(len(a))(a)");
    assert_eq!(growth(&mut prompt, "compiles", "f.forall(len(b))(b)"), 0);
    assert_eq!(growth(&mut prompt, "compiles", "STEP = 2\nf.forall(len(b))(b)"), 1);
    assert_eq!(prompt.enter("a.sum(), b.sum()"), "(np.float64(5000.0), np.float64(21003.0))");
}

const BALL: &str = "
class Ball:
    def __init__(self, x): self.x = x
    def bump(self, by):
        self.x += by
        return 10 // (self.x - 12)
    def __add__(self, other): return Ball(self.x + other)
a, ball = arange(10), Ball(0)
";

#[test]
fn instances_keep_their_identity_and_their_fields_through_a_loop() {
    for program in [
        "x = ball\nfor i in range(9):\n    x.x += i\n    ball.x *= 2\nx = x.x",
        "for i in range(9):\n    x = ball.bump(2)  # raises ZeroDivisionError",
        "for i in range(9):\n    ball.x += 1 if i < 5 else 0.5\n    x = ball.x",
        "d = ball.__dict__\nx = 0\nfor i in range(9):\n    ball.x += 1\n    x += d['x']",
        "for i in range(9):\n    ball = ball + i\n    x = ball\n    x.x += 1\nx = x is ball",
        "x = ball\nfor i in range(9):\n    ball = ball + i if i % 3 else ball\n    ball.x += 1\nx = x.x",
        "for i in range(9):\n    ball = Ball(i)\n    ball.bump(i)\n    x = ball.x  # raises ZeroDivisionError",
        "x = []\nfor i in range(9):\n    ball = Ball(i)\n    x.append(ball)\n    ball.x *= 2\nx = [each.x for each in x]",
        "x = 0\nfor i in range(9):\n    if i == 5: Ball.__add__ = lambda self, other: Ball(-other)\n    x += (ball + i).x",
        "x = 0\nfor i in range(9):\n    if i == 5: Ball.__bool__ = lambda self: False\n    x += 1 if ball else 100",
        "x = 0\nfor i in prange(10):\n    p = Ball(i); q = p if i % 2 else Ball(i)\n    q.x += 5\n    a[i] = p.x + (p is q)",
        "x = 0\nfor i in prange(10):\n    p = Ball(i); pair = (p, p)\n    if i % 2: pair[0].x = 7\n    a[i] = pair[1].x",
        "x = 0\nfor i in prange(10):\n    a[i] = Ball(i).y  # raises AttributeError",
        "x = 0\nfor i in prange(10):\n    a[i] = Ball(i, 2).x  # raises TypeError",
        "x = 0\nfor i in prange(10):\n    ball.x = i",
        "x = 0\nfor i in prange(1):\n    ball.x += 3",
    ] {
        assert_agrees_but_for_notices(&format!("{BALL}{program}"), "a, x, ball.x");
    }
}

#[test]
fn isinstance_in_a_hot_loop_sees_the_fields_that_decide_it() {
    let mut prompt = Prompt::new();
    prompt.run(BALL);
    prompt.run("import typing\n@typing.runtime_checkable\nclass HasX(typing.Protocol): x: int");
    prompt.run("class Proxy(Ball):\n    __class__ = property(lambda self: int if self.x else Proxy)");
    assert_eq!(prompt.enter("n = 0\nfor i in range(20_000): n += isinstance(Ball(i), HasX)\nn"), "20000");
    assert_eq!(prompt.enter("n = 0\nfor i in range(20_000): n += isinstance(Proxy(i % 2), int)\nn"), "10000");
}

#[test]
fn a_hot_loop_that_changes_fields_or_makes_instances_is_one_launch() {
    let mut prompt = Prompt::new();
    prompt.run(BALL);
    assert_eq!(growth(&mut prompt, "launches", "for i in range(10**6): ball.bump(5)"), 1);
    assert_eq!(growth(&mut prompt, "launches", "for i in range(10**6): ball = ball + 1"), 1);
    assert_eq!(prompt.enter("ball.x"), "6000000");
}

#[test]
fn the_interpreter_takes_over_in_the_middle_of_an_iteration() {
    for program in [
        // A statement that fails after it has written is undone, and run again.
        "for i in range(9):\n    x, a[i], a[i + 3] = i, a[i] + 1, 7  # raises IndexError",
        "def bump(k):\n    for j in range(4): a[j] += 1\n    return k * k\nx = 3\nfor i in range(6):\n    x = bump(x)",
        "x = 0\nfor i in range(4):\n    for j, v in enumerate(a[::-2]):\n        k = 0\n        while k < j:\n            \
         k += 1\n            if (i + k) % 3 == 0: print(i, j, v)\n        else:\n            x += k\n        if j == i: break",
        "x, y = a, a[::-1]\nfor i in range(7):\n    x, y = y, x\n    row = x[i:]\n    row[0] = i\nx = (x is a, y is a, row)",
        "x = [[0] * 3 for _ in range(3)]\nfor i in range(9):\n    x[i % 3][i // 3] = i if i < 7 else 0.5",
        "x = [[0] * 3] * 3\nfor i in range(9):\n    x[i % 3][0] += x[0][0] + 1",
        "np.random.seed(1); x = 0\nfor i in range(9):\n    x += rand() + randn() / (7 - i)  # raises ZeroDivisionError",
        "r, x = np.random.default_rng(4), 0\nfor i in range(9):\n    x += r.integers(-5, 9) + r.normal(1, 2) + r.poisson(30) + r.choice(a)",
        "x = ()\nfor i in range(9):\n    x = round(i * 0.335 + 0.005, 2), round(-i / 80, 2), x[0] if x else 0",
        "def seen(): return i\nx = 0\nfor i in range(9):\n    x += seen()",
        "def outer():\n    k = s = 0\n    def get(): return k\n    while s < 50:\n        k = s + 1\n        s += get()\n    return k, s\nx = i = outer()",
        "x = 0\nfor i in range(12):\n    try: x += a[i]\n    except IndexError: x = -x\n    finally: x += 1",
        "try:\n    for i in range(12):\n        x = i * 2\n        a[i] = x\nexcept IndexError: x += 100",
        "try:\n    for i in prange(9): x = a[i] * 2\n    1 / 0\nexcept ZeroDivisionError: x += 100\ni = 0",
        "x = 3\nfor i in range(9):\n    x = x * x + (y := i)\nx = x % 1000, y",
        "x = 0\nfor i in range(9):\n    match i % 4, i:\n        case 0, _: x += 1\n        case 1 | 2, k if k > 3: x *= k",
        "x = [1, 2, 3]\nfor i in x:\n    if i < 9: x.append(i + 3)",
    ] {
        assert_agrees(&format!("a = arange(10)\n{program}"), "a, x, i, np.random.seed(2)");
    }
}
