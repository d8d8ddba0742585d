//! After a late error, everything is as Python would have left it. That costs no fusion, and little memory.

use super::Prompt;

/// `at(k)` is an index array that is out of bounds for `x` from `k = 3` on. With tiny work in kernels, the host cannot
/// see that at once.
const SETUP: &str = "x = arange(10.0)\ndef at(k): return arange(4) + 3 * k";

/// A program that fails late, an expression, and its value afterwards in CPython.
const CASES: &[(&str, &str, &str)] = &[
    ("w = ones(2)\nw = np.linalg.solve(zeros((2, 2)), w)", "w", "array([1., 1.])"),
    ("total = 0\nfor k in range(5000): total += x[at(k)].sum()", "k, float(total)", "(3, 54.0)"),
    ("total = zeros(4)\nfor k in range(50): total += x[at(k)]", "total", "array([ 9., 12., 15., 18.])"),
    ("out = zeros(6)\nfor k in range(6): out[k] = x[at(k)].sum()", "out", "array([ 6., 18., 30.,  0.,  0.,  0.])"),
    ("u = zeros(3)\nfor k in range(9):\n    u[1:] += 1\n    x[at(k)]\n    u[0] += 1", "u", "array([3., 4., 4.])"),
    ("for k in range(9): x[at(k)] = -k", "x", "array([ 0.,  0.,  0., -1., -1., -1., -2., -2., -2., -2.])"),
    ("t = zeros(2)\nfor k in range(9): add.at(t, arange(4) % 2, x[at(k)])", "t", "array([24., 30.])"),
    ("v = x[2:5]\ny = x[at(3)]\nx *= 2\nv[0] = 0\nx.sort()", "v", "array([2., 3., 4.])"),
    ("y = x[at(3)]\nfor i in range(10): x[i] = 0", "float(x.sum())", "45.0"),
    ("y = x[at(3)]\nfor i in prange(10): x[i] = 0", "float(x.sum())", "45.0"),
    ("n = 0\ny = x[at(3)]\nfor i in range(10**5): n += i\ndel at", "n, callable(at)", "(0, True)"),
    ("n = 1\ny = x[at(3)]\nn = 2\nundefined", "n", "1"),
    ("sums = []\nfor k in range(9): sums.append(x[at(k)].sum())", "array(sums)", "array([ 6., 18., 30.])"),
    ("seen = {0: 'old'}\nfor k in range(9): x[at(k)]; seen[k] = k; seen[0] = k", "seen", "{0: 2, 1: 1, 2: 2}"),
    ("todo = list(range(9))\nwhile todo: todo[-1] += 1; x[at(todo.pop(0))]", "todo", "[4, 5, 6, 7, 12]"),
    (
        "def counter():\n    n = 0\n    def step(k):\n        nonlocal n\n        x[at(k)]\n        \
         n += 1\n        return n\n    return step\nstep = counter()\nfor k in range(9): step(k)",
        "step(0)",
        "4",
    ),
    ("big = zeros(2**19)\nfor k in range(99): big = big + x[at(k)].sum()", "k, float(big[-1])", "(3, 54.0)"),
    ("big = zeros(2**19)\nfor k in range(99): big[1:] += x[at(k // 20)].sum()", "k, float(big[-1])", "(60, 1080.0)"),
];

#[test]
fn each_variable_holds_its_last_good_value() {
    for ((program, expression, wanted), on_host) in CASES.iter().flat_map(|case| [(case, false), (case, true)]) {
        let mut prompt = Prompt::new();
        prompt.interp.runtime().set_tiny_work_on_host(on_host);
        prompt.run(SETUP);
        let error = prompt.enter(program);
        assert!(error.contains("IndexError") || error.contains("LinAlgError"), "{program}\n{error}");
        assert_eq!(prompt.enter(expression), *wanted, "after\n{program}");
    }
}

#[test]
fn a_name_that_the_failed_statement_would_have_bound_stays_unbound() {
    let mut prompt = Prompt::new();
    prompt.interp.runtime().set_tiny_work_on_host(false);
    prompt.run(SETUP);
    assert!(prompt.enter("y = x[at(3)]").contains("IndexError"));
    assert!(prompt.enter("y").contains("NameError"));
}

/// The launches and the peak of memory, in arrays of `n`, of a loop that is given an index array.
fn cost_of(body: &str) -> (u64, f64) {
    let (mut prompt, n) = (Prompt::new(), 1 << 20);
    prompt.run(&format!("n = {n}\nx = rand(n)\nidx = arange(n) * 7 % n\nfew = idx[:100] + 0\nsync(x, idx, few)"));
    let before = prompt.interp.runtime().stats().unwrap();
    assert_eq!(prompt.enter(&format!("for k in range(200):\n    {body}\nsync(x)")), "");
    let after = prompt.interp.runtime().stats().unwrap();
    (after.launches - before.launches, after.peak_bytes as f64 / f64::from(8 * n))
}

#[test]
fn replaced_temporaries_are_not_stored_and_are_soon_freed() {
    let (launches, arrays) = cost_of("a = x[idx] * 0.5; b = a * a + 1; c = b / 3 - a; x = c * c");
    // The journal holds `x` for each iteration of one batch, and none of the three temporaries.
    assert!(launches <= 260 && arrays <= 20.0, "{launches} launches, {arrays} arrays");
}

#[test]
fn a_small_write_to_a_large_array_stays_in_place() {
    for body in ["add.at(x, few, 1.0)", "x[few] = x[few] * 0.5", "x[k] = x[few].sum()"] {
        let (_, arrays) = cost_of(body);
        assert!(arrays < 2.5, "{body}: {arrays} arrays");
    }
}
