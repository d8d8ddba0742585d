//! A gradient that is taken again and again runs no code, and nobody can tell.

use super::Prompt;

/// `reference` is `loss` with an effect, so that it always runs.
const START: &str = "rng = np.random.default_rng(0)\n\
    data, labels = rng.standard_normal((400, 30)), rng.integers(10, size=400)\n\
    w, bias, scale, options, seen = rng.standard_normal((30, 10)), rng.random(3), 2.0, {'power': 2}, []\n\
    def helper(z): return np.tanh(z)\n\
    def reference(*args):\n  clock()\n  return loss(*args)\n";

/// Takes 40 steps, each after `change`, and compares every gradient. Returns whether the last was recalled, and so
/// left out some work whose result is dropped.
fn is_recalled(loss: &str, arguments: &str, change: &str) -> bool {
    let mut prompt = Prompt::new();
    assert_eq!(prompt.enter(&format!("{START}def loss(w, x):\n  for _ in range(60): w + 1\n  {loss}")), "");
    let mut nodes = [0; 2];
    for step in 0..40 {
        assert_eq!(prompt.enter(&format!("i = {step}\n{change}\nargs = {arguments}\nsync(args)")), "");
        for (nodes, call) in
            nodes.iter_mut().zip(["found = value_and_grad(loss)", "wanted = value_and_grad(reference)"])
        {
            let start = prompt.interp.runtime().moment();
            assert_eq!(prompt.enter(&format!("{call}(*args)")), "");
            *nodes = prompt.interp.runtime().moment() - start;
        }
        let test = "w = w - 0.001 * wanted[1]\nall([np.allclose(a, b, 1e-12, 1e-12) for a, b in zip(found, wanted)])";
        assert!(prompt.enter(test).contains("True"), "step {step} of {loss}, with {change}");
    }
    nodes[0] + 50 < nodes[1]
}

const LOSS: &str = "z = helper(x @ w) * scale\n  return np.mean(z ** options['power']) + bias[0] * z.sum()";

#[test]
fn a_call_is_recalled_for_other_arrays_and_other_slices() {
    for arguments in
        ["w, data", "w, data[i : i + 32]", "w, data[i : i + 32 + i % 2]", "w, data[rng.permutation(400)[:20]]"]
    {
        assert!(is_recalled(LOSS, arguments, ""), "{arguments}");
    }
    assert!(is_recalled(LOSS, "w, data[:50]", "bias[0] = data[0, 0] = i"));
    assert!(is_recalled(LOSS, "w, data[:50]", "data, bias = data + 1, bias + 1"));
}

#[test]
fn a_change_to_anything_that_the_call_reaches_is_seen() {
    for change in [
        "scale = 1.0 + i // 9",
        "options['power'] = 2 + i // 20",
        "if i == 10: helper = np.sin",
        "helper = (lambda k: lambda z: k * z)(i // 7)",
        "def helper(z, k=i // 7): return z + k",
    ] {
        is_recalled(LOSS, "w, data[:50]", change);
    }
    is_recalled("return np.sum(x @ w) * (2 if x is data else 3)", "w, (data if i < 20 else data[:])", "");
    is_recalled("return np.sum((x @ w)[:, 0] * x[labels[:32] + 5, 0])", "w, data[i : i + 32]", "");
    is_recalled("return np.sum(x.base[10:20] @ w)", "w, data[i : i + 32]", "");
}

#[test]
fn a_call_that_sees_an_element_or_has_an_effect_always_runs() {
    for loss in [
        "return np.sum(x @ w) * (2 if x[0, 0] > 0 else 3)",
        "return np.sum(x @ w) * float(x[0, 0])",
        "return np.sum((x @ w)[x[:, 0] > 0][::2])",
    ] {
        assert!(!is_recalled(loss, "w, data[i : i + 32]", ""), "{loss}");
    }
    let mut prompt = Prompt::new();
    for (effect, count) in
        [("seen.append(1)", "len(seen)"), ("counts[0] += 1", "int(counts[0])"), ("calls += 1", "calls")]
    {
        prompt.run(&format!("{START}counts, calls = zeros(500), 0"));
        prompt.run(&format!("def loss(w):\n  global calls\n  {effect}\n  return np.sum(data @ w)"));
        assert_eq!(prompt.enter(&format!("for i in range(20): w = w - grad(loss)(w)\n{count}")), "20", "{effect}");
    }
}

#[test]
fn a_recalled_call_checks_its_indices() {
    let loss = "z = x @ w\n  return np.sum(np.exp(z)[np.arange(400), labels])";
    assert!(is_recalled(loss, "w, data / 9", "labels = rng.integers(10, size=400)"));
    let mut prompt = Prompt::new();
    prompt.run(&format!("{START}def loss(w, x):\n  {loss}"));
    let error = prompt.enter("for i in range(20):\n  labels[7] = i\n  w = w - 1e-9 * grad(loss)(w, data)");
    assert!(error.starts_with("IndexError: index 10 is out of bounds"), "{error}");
    assert_eq!(prompt.enter("i, np.isfinite(w).all()"), "(10, np.True_)");
}
