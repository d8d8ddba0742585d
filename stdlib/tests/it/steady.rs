//! Loops whose iterations are alike run without the evaluator, and nobody can tell.

use super::Prompt;

const START: &str = "x, v, w = linspace(0, 1, 300), ones(300), arange(300.0) % 6\nold, pair = x, (x, v)\n\
                     def force(q, k=2): return -k * sin(q)\n";

/// Statements that keep every value bounded, in any order.
const STATEMENTS: [&str; 14] = [
    "v = 0.9 * v + 0.1 * force(x)",
    "x = cos(x + v)",
    "v *= 0.5",
    "x += 0.01 * tanh(w)",
    "w[1:] = 0.5 * (w[:-1] + x[1:])",
    "w[0] = v[2]",
    "old, x = x, sin(old + x)",
    "x, v = v, x",
    "old = v",
    "middle = w[2:4]",
    "x = roll(x, 1) - x.mean()",
    "pair = (pair[1] * 0.5, x + 1)",
    "v = where(x > v, w, -v) / 2",
    "w = w[::-1]",
];

/// A loop that is compiled is not replayed.
fn uncompiled() -> Prompt {
    let mut prompt = Prompt::new();
    prompt.interp.state::<frit_loops::Settings>().hot_after = u64::MAX;
    prompt
}

/// What the loop leaves, and how many nodes it took.
fn run(prompt: &mut Prompt, body: &str, iterations: usize) -> (String, u64) {
    assert_eq!(prompt.enter(&format!("{START}outer = [x, v, w]")), "");
    let start = prompt.interp.runtime().moment();
    assert_eq!(prompt.enter(&format!("for i in range({iterations}):\n{body}")), "");
    let nodes = prompt.interp.runtime().moment() - start;
    (prompt.enter("i, [a.round(9).tolist() for a in [x, v, w, old, *pair, *outer]], x is old, v is outer[0]"), nodes)
}

#[test]
fn a_steady_loop_builds_no_graph_for_most_of_its_turns() {
    let mut prompt = uncompiled();
    for body in [
        "  v = v + 0.01 * force(x)\n  x = x + 0.01 * v",
        "  w[1:-1] += 0.1 * (w[2:] - w[:-2])",
        "  x = np.flip(x) * 0.5 + v.mean()",
    ] {
        let (_, nodes) = run(&mut prompt, body, 20_000);
        assert!(nodes < 400, "{nodes} nodes for\n{body}");
    }
}

#[test]
fn effects_are_inferred_from_the_primitives() {
    let mut prompt = Prompt::new();
    prompt.run("def square(x): return x * x\ndef noisy(x): return x + rand()\ndef shifted(x): return x + offset");
    let mut is_pure = |name: &str| {
        let value = prompt.interp.run_input("input", name).unwrap();
        prompt.interp.is_pure(&value)
    };
    let pure = "square sin len int str.upper np.mean np.std np.clip np.roll np.diff np.pad np.dot np.cross np.stack \
                np.linalg.norm np.finfo np.iinfo np.issubdtype np.cumsum np.gradient np.einsum";
    let impure = "noisy shifted print rand np.random.normal np.save np.set_printoptions plt.plot plt.gcf clock getattr";
    let wrong: Vec<_> = (pure.split(' ').map(|name| (name, true)).chain(impure.split(' ').map(|name| (name, false))))
        .filter(|&(name, expected)| is_pure(name) != expected)
        .collect();
    assert_eq!(wrong, []);
}

#[test]
fn a_loop_with_an_effect_runs_every_iteration() {
    let mut prompt = Prompt::new();
    prompt.run("class Counter:\n  count = 0\n  def __radd__(self, x):\n    Counter.count += 1\n    return x");
    for (effect, count) in [
        ("seen.append(1)", "len(seen)"),
        ("np.apply_along_axis(lambda row: seen.append(1) or row, 0, x)", "len(seen)"),
        ("Counter.count += 1", "Counter.count"),
        ("1 + counter", "Counter.count"),
        ("next(numbers)", "next(numbers)"),
    ] {
        prompt.run("x, seen, counter, Counter.count, numbers = ones(4), [], Counter(), 0, iter(range(999))");
        assert_eq!(
            prompt.enter(&format!("for i in range(300):\n  x = sin(x)\n  {effect}\n{count}")),
            "300",
            "{effect}"
        );
    }
}

#[test]
fn generated_loops_give_what_they_give_when_interpreted() {
    let (mut prompt, mut seed, mut repeated) = (uncompiled(), 7_u64, 0);
    let mut draw = |count: usize| {
        seed = seed.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
        (seed >> 33) as usize % count
    };
    for _ in 0..60 {
        let body: String = (0..=draw(4)).map(|_| format!("  {}\n", STATEMENTS[draw(STATEMENTS.len())])).collect();
        let iterations = 200 + draw(3);
        // A body that reads its counter is never repeated.
        let (expected, all_nodes) = run(&mut prompt, &format!("{body}  i"), iterations);
        let (found, nodes) = run(&mut prompt, &body, iterations);
        assert_eq!(found, expected, "{iterations} iterations of\n{body}");
        repeated += usize::from(nodes < all_nodes);
    }
    assert!(repeated >= 20, "only {repeated} loops were repeated");
}

#[test]
fn an_interrupt_leaves_the_result_of_whole_turns() {
    let mut prompt = uncompiled();
    prompt.run("up, down = zeros(400), zeros((2, 300))");
    let interrupt = prompt.interp.runtime().interrupt().clone();
    let raiser = std::thread::spawn(move || {
        std::thread::sleep(std::time::Duration::from_millis(500));
        interrupt.raise();
    });
    assert!(
        prompt
            .enter("for i in range(10**15):\n  up, down = up + 1, down - 1\n  twice = 2 * up")
            .contains("KeyboardInterrupt")
    );
    raiser.join().unwrap();
    prompt.interp.runtime().interrupt().clear();
    assert_eq!(prompt.enter("bool(i + 1 == up[3] == -down[1, 2] == twice[0] / 2)"), "True");
}
