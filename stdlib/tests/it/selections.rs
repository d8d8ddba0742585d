//! What a mask selects is packed only if it must be. `repl/suite/arrays/selections.gpu` compares the values with NumPy's.

use super::Prompt;

/// The launches of a function's body, on arrays that are stored.
fn launches(body: &str) -> String {
    let mut prompt = Prompt::new();
    prompt.run("a, b = linspace(-1, 1, 9000), linspace(1, 2, 9000)\nm = a > 0.5\nsync(a, b, m)");
    prompt.run(&format!("def damped(x, by): return x / (1 + by * x)\ndef work():\n  {body}"));
    prompt.enter("before = stats()['launches']\nsync(work(), a)\nstats()['launches'] - before")
}

#[test]
fn a_write_through_the_same_mask_is_one_launch() {
    for body in [
        "a[m] = a[m] ** 2 + b[m]",
        "a[a > 0] = a[a > 0] ** -1.5",
        "a[m] *= np.exp(b[m])",
        "a[m] = 0",
        "wave = lambda x, k=2: np.sin(damped(x, 2 * k))\n  a[m] = damped(a[m], b[m]) + wave(b[m])",
        "chosen = b[m]\n  a[m] = np.where(chosen > 1.9, abs(a[m]), -chosen)",
    ] {
        assert_eq!(launches(body), "1", "{body}");
    }
}

#[test]
fn a_reduction_of_a_selection_is_one_launch() {
    for body in ["return b[m].mean()", "return np.sum(a[m] * b[m])", "return len(b[m])", "c = b[m]\n  return c.sum()"] {
        assert_eq!(launches(body), "1", "{body}");
    }
}

#[test]
fn compactions_by_one_mask_share_its_count() {
    let [one, two] = ["return a[m]", "return a[m], b[m]"].map(|body| launches(body).parse::<u32>().unwrap());
    assert_eq!((one, two), (2, 3));
}

#[test]
fn elements_outside_the_mask_have_no_part_in_a_gradient() {
    let mut prompt = Prompt::new();
    prompt.run(
        "def f(x, w):\n  y = x.copy()\n  y[x > 0] = w * np.sqrt(y[x > 0])\n  return y.sum() + np.log(x[x > 0]).mean()",
    );
    let gradients = prompt.enter("grad(f, (0, 1))(array([-1.0, 0.0, 4.0, 1.0]), 2.0)");
    assert_eq!(gradients, "(array([1.   , 1.   , 0.625, 1.5  ]), np.float64(3.0))");
}
