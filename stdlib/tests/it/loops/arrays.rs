//! Hot loops over arrays: that nothing shows they were compiled, and that they are.

use frit_loops::{Settings, Team};

use super::{EAGER, INTERPRETED, growth, prompt};
use crate::Prompt;

const START: &str = "a, b = arange(40.0) % 7, arange(40.0)[::-1] % 5
m, n = arange(144).reshape(12, 12) % 11, arange(144).reshape(12, 12) % 13
x, y, i, found = a.copy(), b, -1, []
def state(): return [np.asarray(each).tolist() for each in (a, b, m, n, x, y, i, *found)]\n";

/// `afterwards` sees what an error left behind, too.
fn assert_agree(programs: &[&str], afterwards: &str) {
    let all = [INTERPRETED, EAGER, Settings { team: Some(Team::Grid), ..EAGER }];
    let mut prompts = all.map(prompt);
    for program in programs {
        let [expected, found @ ..] = prompts.each_mut().map(|prompt| {
            assert_eq!(prompt.enter(START), "");
            [prompt.enter(program), prompt.enter("state()"), prompt.enter(afterwards)]
        });
        assert!(!expected[0].contains("SyntaxError") && !expected[0].contains("NameError"), "{}", expected[0]);
        found.iter().for_each(|found| assert_eq!(*found, expected, "in\n{program}"));
    }
}

#[test]
fn names_share_memory_after_a_loop_as_they_did_in_it() {
    assert_agree(
        &[
            "for i in range(9):\n    x = a + i\n    y = x",
            "for i in range(9):\n    x = a + i\n    y = x[::2]",
            "for i in range(9):\n    y = x\n    x = x + 1",
            "for i in range(9):\n    x, y = y, x\n    x += y[0]",
            "for i in range(9):\n    y = x if i % 2 else a\n    x = y + 1",
            "for i in range(9):\n    x = array([i, 2.0])\n    y = x",
            "for i in range(9):\n    x = x + 1\n    found.append(x)",
            "for i in range(9):\n    x += 1\n    found.append(x)",
            "for i in range(9):\n    found.append(x[i:i + 3])\n    x = x * 2 % 9",
            "for i in range(9):\n    y = x\n    x = x + 1\n    found.append(y)\n    y[0] = -i",
            "for i in range(9): x, y = a[:], b[...]",
            "for i in range(9):\n    x = a + i\n    y = x[:]",
            "def f():\n    t = sqrt(m + 1)[:, :3]\n    t.ravel()[1] = -1\n    return t.sum()\nfor i in range(9): x[i] = f() // 1",
            "for i in range(9): x, y = a.T, np.asarray(b)",
            "for i in range(9):\n    t = a[a > i % 3] * 2\n    x, y = t[:2], t[::-1]",
            "found = [a[i:i + 2] for i in range(9)]",
            "found = [a[i:i + 2] * 2 for i in range(9) if i != 3]",
            "for i in range(9):\n    found.append(i)\n    x[i] = len(found) + found[0]",
            "def f(p):\n    t = p + 1\n    u = t\n    p += 1\n    u[0] = 0\n    return t * 2\nfor i in range(9): y = f(x)",
        ],
        "x[0] = 99; y[-1] = 98; x is y, x is a, y is b, state()",
    );
}

#[test]
fn an_error_leaves_what_the_statements_before_it_did() {
    assert_agree(
        &[
            "for i in range(20):\n    a += 1\n    m[i] = i\n    b += 1",
            "for i in range(20):\n    a += 1\n    x[:8] = b[i + 25:i + 33]",
            "for i in range(12):\n    m[i] = n[i] * 2\n    a[i] = 6 // (7 - i)",
            "for i in range(12):\n    m[i] = n[i] ** (5 - i)",
            "for i in range(12): a[i] = (m.ravel() ** (n.ravel() - i % 6 // 5))[1]",
            "for i in range(12):\n    x[i] = a[i:7].max()",
            "def f(k):\n    a[:] += 1\n    return 1 // (5 - k)\nfor i in range(12): b[i] = f(i)",
            "for i in range(12):\n    found.append(a + i)\n    a[m[i] * 4 + i] += 1",
            "for i in range(12):\n    m[i] += 1\n    if i == 5: m[i] += a[:12]",
            "for i in range(12):\n    m[i] = i\n    assert m[i].sum() < 70",
            "for i in range(12):\n    m[i, :i] = 0\n    if n[i, 0] == 8: break",
            "for i in range(12):\n    try: m[i] = n[i] // 2 + [1, 2, 3][i % 4]\n    except IndexError: m[i] = -1",
        ],
        "None",
    );
}

#[test]
fn selections_by_a_mask_are_those_of_the_interpreter() {
    let bodies = [
        "a[a > i] = a[a > i] * 2 % 7",
        "a[a > i] = b[a > i] + np.maximum(a[a > i], i)",
        "a[a > 2] = b[b > 1][:1]",
        "k = a > b; a[k] -= b[k]; b[k] = i",
        "k = m > i; m[k] = -m[k] / 2",
        "k = m > i; m[k] /= 2",
        "k = m > 5; m[k] = n[k] ** (m[k] - 6)",
        "k = m > 5; m[k] = n[k] + n[k].sum(); m %= 11",
        "k = a > 3; a[k] = b[k][::-1]",
        "k = a > 3; a[k] = b[k[::-1]]",
        "k = a > 3; y = a[k] + b[k]; a[i] = len(y)",
        "k = a > 3; k[k] = b[k] > 2; x += k",
        "a[1:][a[:-1] > 3] = a[:-1][a[:-1] > 3] - 1",
        "k = a > 3; a[k] = b[k] + grow(b)",
        "a[b[:44 - i] > 2] = 0",
        "m[n > i] = 2.7",
    ];
    let programs = bodies.map(|body| format!("def grow(p):\n    p += 1\n    return 1\nfor i in range(7): {body}"));
    assert_agree(&programs.each_ref().map(String::as_str), "None");
}

#[test]
fn an_array_is_left_in_the_memory_order_that_numpy_gives_it() {
    assert_agree(
        &[
            "for i in range(9): x = m.T + i",
            "for i in range(9): x = zeros_like(m.T)",
            "for i in range(9): x, y = (b + b)[::-1], (m * 2)[1:, 1:]",
            "for i in range(9): x = m.T @ n.T + i",
            "x = y = m\nfor i in range(9): x, y = y + 1, (n.T if i > 4 else n) * 2",
            "x = y = m\nfor i in range(9):\n    x = y + 1\n    y = n.T * 2",
            "x = m\nfor i in range(9): x = x.T + 1",
            "x = m[:2, :3]\nfor i in range(9): x = x[:2, :2].T + 1",
            "for i in range(9): x = np.take_along_axis(m, n.T % 12, 1)",
            "for i in range(9): x = m.reshape(3, 4, 12).T.sum(axis=1)",
        ],
        "x.strides, y.strides",
    );
}

#[test]
fn a_power_takes_the_interpreters_shortcuts_and_no_others() {
    let bodies = [
        "x = p ** q",
        "x = p ** q[0]",
        "x = p ** 0.5",
        "x = p.copy(); x **= q",
        "x = (p + 0j) ** q",
        "x = (-1) ** (q + 0j)",
    ];
    let start = "p, q = tile([-0.0, -inf, 3.0, -1.0], 6), repeat([0.5, -1.0, 2.0], 8)";
    let programs = bodies.map(|body| format!("{start}\nfor i in range(3): {body}"));
    assert_agree(&programs.each_ref().map(String::as_str), "None");
}

#[test]
fn short_choices_and_held_elements_change_nothing() {
    assert_agree(
        &[
            "x = 0\nfor i in range(40):\n    if a[i] > 3: x = x ^ i\n    elif b[i] > 2: x = 2 * i\n    else: y = i",
            "x = 0\nfor i in range(40):\n    if a[i] > 3: x = 0.5\n    else: x = i",
            "for i in range(40):\n    t = array([1, 2])\n    if a[i] > 3: t[0] = i\n    b[i] = t.sum()",
            "for i in range(12):\n    for k in range(12): m[i, 3] += m[i, k] % 5",
            "for i in range(12):\n    for k in range(i):\n        t = m[i, 3]; m[i, k] = k; m[i, 3] = t + m[i, 3]",
            "for i in range(12):\n    for k in range(12):\n        m[i, 3] += 1; m[i, k] *= 2",
            "for i in range(20):\n    for k in range(12 - i): m[i, 3] += k",
        ],
        "None",
    );
}

#[test]
fn a_generator_that_is_taken_whole_gives_its_items_in_order() {
    assert_agree(
        &[
            "x = list(a[k] * k for k in range(40) if k % 3)",
            "x = sum(m[j, k] for j in range(12) for k in range(j))",
            "x = max((a[k:k + 3].sum(), -k) for k in range(30))",
            "x = sum(sum(m[j, k] * k for k in range(12)) for j in range(12))",
            "x = sorted(2**k for k in range(55, 62)); y = sum(3**k for k in range(50)) % 1000",
            "found.extend(6 // (5 - k) for k in range(9))",
            "def g():\n    for k in range(9):\n        yield k\n        if k == 4: print(k)\n        a[k] = k\n    yield -1\nx = list(g())",
            "def g():\n    for k in range(9):\n        a[k] = 9\n        yield a\nx = sum(g())",
            "def g():\n    for k in range(9): yield b[0]\nfor v in g():\n    b[0] += 1\n    found.append(v)",
            "def g():\n    for k in range(9): yield b[0]\ndef bump(v):\n    b[0] += 1\n    return v\nx = max(g(), key=bump); y = list(map(bump, g()))",
            "def g():\n    for k in range(9): yield k\ndef h():\n    for v in g(): yield -v\n    yield from g()\nx = list(h())",
        ],
        "None",
    );
}

#[test]
fn draws_are_those_of_the_interpreter() {
    assert_agree(
        &[
            "np.random.seed(1)\nfor i in range(9): x = x + randn(40) * rand()",
            "np.random.seed(1)\nfor i in range(20): m[i] = rand(12) * 9",
            "np.random.seed(1); r = np.random.default_rng(2)\nfor i in range(9): found.append(r.normal(size=3) + r.random(3))",
        ],
        "rand()",
    );
}

#[test]
fn everyday_loops_are_a_few_launches() {
    let mut prompt = Prompt::new();
    prompt.run("u, a, w, out = rand(300), rand(3000, 100), rand(100, 100) / 100, []; sync(u, a, w)");
    for program in [
        "for t in range(3000): u[1:-1] += 0.1 * (u[2:] - 2 * u[1:-1] + u[:-2]); u[0] = t",
        "for i in range(1, 3000): a[i, :i % 100] -= 0.5 * a[i - 1, :i % 100]",
        "for t in range(3000): u[u > 0.5] = sqrt(u[u > 0.5])",
        "h = a[:4, :9]\nfor t in range(3000): h = tanh(h @ w[:9, :9].T) + 0.1",
        "for row in a: out.append(row @ row)",
        "total = sum(np.abs(row - u[:100]).max() for row in a)",
        "out = [a[i:i + 5].mean() for i in range(2990)]",
        "out = np.apply_along_axis(lambda row, k: np.sort(row)[k], 1, a, 3)",
        "k = 0\nwhile k < 3000 and u.sum() > 0:\n    u = np.roll(u, 1) * 0.999; k += 1",
    ] {
        let launches = growth(&mut prompt, "launches", &format!("{program}\nsync(u, a)"));
        assert!((1..100).contains(&launches), "{launches} launches for\n{program}");
    }
    let program = "out = np.vectorize(lambda p, q: p if p > q else math.sin(q))(a, 0.5)";
    prompt.run("import math");
    assert!((1..8).contains(&growth(&mut prompt, "launches", program)));
}

#[test]
fn a_rare_large_operation_is_left_to_the_interpreter_and_the_rest_is_compiled() {
    let mut prompt = Prompt::new();
    prompt.run("a, s = ones((500, 500)), 0; sync(a)");
    let program = "for i in range(100_000):\n    s += i % 3\n    if i % 50_000 == 49_999: s += int((a @ a)[0, 0])";
    let (_, verdicts) = prompt.interp.watching_loops(|interp| interp.run_input("input", program).unwrap());
    assert!(verdicts[0].1.contains("left to the interpreter, because its arrays are quicker"), "{verdicts:?}");
    assert_eq!(prompt.enter("s"), "100999");
}

#[test]
fn an_array_that_a_loop_leaves_takes_only_its_own_memory() {
    let mut prompt = Prompt::new();
    prompt.run("a, ends, out = rand(20_000), arange(0, 20_001, 5), []; sync(a, ends)");
    for body in ["out.append(a[a > 0.9999])", "x = a[ends[i]:ends[i + 1]]; d = abs(x[:, None] - x)"] {
        let bytes = growth(&mut prompt, "peak_bytes", &format!("for i in range(1000): {body}"));
        assert!(bytes < 30 << 20, "{bytes} bytes for {body}");
    }
}

#[test]
fn a_loop_says_what_became_of_it() {
    let mut prompt = Prompt::new();
    prompt.run("a, d = rand(4000, 300), {}");
    for (program, expected) in [
        ("for i in range(3): a[i] += 1", "not run long enough"),
        ("for i in range(1, 4000): a[i] += sin(a[i - 1])", "two may meet at a[i] += sin"),
        ("s = 0\nfor i in range(4000): s += a[i].sum()", "a variable is carried"),
        ("for i in range(4000):\n    a[i] *= 2\n    if i == 3999: del d", "left to the interpreter, because 'del'"),
        ("for i in range(4000): d = {i}", "interpreted, because a set has no compiled form (line 1)"),
    ] {
        let (_, verdicts) = prompt.interp.watching_loops(|interp| interp.run_input("input", program).unwrap());
        assert!(matches!(&verdicts[..], [(_, verdict)] if verdict.contains(expected)), "{program}: {verdicts:?}");
    }
}

#[test]
fn an_interrupt_leaves_whole_statements() {
    let mut prompt = Prompt::new();
    prompt.run("a, k = zeros(5000), 0; sync(a)");
    let interrupt = prompt.interp.runtime().interrupt().clone();
    let raiser = std::thread::spawn(move || {
        std::thread::sleep(std::time::Duration::from_millis(500));
        interrupt.raise();
    });
    assert!(prompt.enter("while a[k % 7] >= 0:\n    a += 1\n    k += 1").starts_with("KeyboardInterrupt"));
    raiser.join().unwrap();
    prompt.interp.runtime().interrupt().clear();
    assert_eq!(prompt.enter("bool(a.min() == a.max() and k <= a[0] <= k + 1)"), "True");
}
