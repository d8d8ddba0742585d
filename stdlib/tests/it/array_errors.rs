//! What a mistake with arrays says.

use crate::Prompt;

/// The input, the error's name, and words that its message or advice holds.
const MISTAKES: &[(&str, &str, &str)] = &[
    ("a + ones(4)", "ValueError", "(2, 3) (4,)"),
    ("a + 'x'", "TypeError", "'numpy.ndarray' and 'str'"),
    ("a < None", "TypeError", "NoneType"),
    ("a += 0.5", "TypeError", "float64 to int64"),
    ("a[0] += a", "ValueError", "non-broadcastable"),
    ("a[a > 1] /= 2", "TypeError", "same_kind"),
    ("a.astype(uint8) + 300", "OverflowError", "300"),
    ("a ** -1", "ValueError", "negative"),
    ("if a > 0: pass", "ValueError", "a.any()"),
    ("bool(a[:0])", "ValueError", "a.size"),
    ("a[2]", "IndexError", "axis 0 with size 2"),
    ("a[0, 0, 0]", "IndexError", "too many"),
    ("a[0, 2**70]", "IndexError", "out of bounds"),
    ("a[1.0]", "IndexError", "int(x)"),
    ("a[a.mean()]", "IndexError", "float64"),
    ("a['x']", "IndexError", "str"),
    ("a[:1.5]", "TypeError", "float"),
    ("a[::0]", "ValueError", "zero"),
    ("a.sum()[0]", "IndexError", "scalar"),
    ("a.flat[6]", "IndexError", "size 6"),
    ("a[0, 0] = [1, 2]", "ValueError", "sequence"),
    ("a[0, 0] = nan", "ValueError", "NaN"),
    ("a[0] = 1j", "TypeError", "complex"),
    ("broadcast_to(a, (2, 2, 3))[0] = 1", "ValueError", "read-only"),
    ("a.T.shape = 6", "AttributeError", "reshape"),
    ("f'{a:.2f}'", "TypeError", "array2string"),
    ("len(a.sum())", "TypeError", "no len()"),
    ("list(array(1))", "TypeError", "0-d"),
    ("array([[1, 2], [3]])", "ValueError", "inhomogeneous"),
    ("array([1, [2]])", "ValueError", "inhomogeneous"),
    ("array([a, a[0]])", "ValueError", "(3,)"),
    ("array(['a']) * 2", "TypeError", "not text"),
    ("array(k for k in a)", "TypeError", "list(...)"),
    ("array([2**64])", "OverflowError", "out of bounds"),
    ("loop = []; loop.append(loop); array(loop)", "ValueError", "16 dimensions"),
    ("zeros(2, 3)", "TypeError", "zeros((3, 4))"),
    ("a[0, 0] = float64(nan)", "ValueError", "NaN"),
    ("a[0] = float32(inf)", "OverflowError", "infinity"),
    ("a[0, 0] = (a * nan).sum()", "ValueError", "NaN"),
    ("a[:] = (a / 0).max(where=a > 0, initial=0)", "OverflowError", "infinity"),
    ("a.fill((a * 1e30).sum())", "OverflowError", "out of bounds"),
    ("zeros(2, int8)[0] = (a * 100).sum()", "OverflowError", "1500 out of bounds for int8"),
    ("a[0] = [1, 2, (a * nan).sum()]", "ValueError", "NaN"),
    ("array([float64(nan)], int)", "ValueError", "NaN"),
    ("a.reshape(6, order='K')", "ValueError", "'K'"),
    ("a[a % 2 * 5] = 7", "IndexError", "index 5"),
    ("zeros(-1)", "ValueError", "negative"),
    ("zeros((10**10, 10**10))", "ValueError", "too big"),
    ("zeros(2, 'flaot32')", "TypeError", "float32"),
    ("zeros(2, dict)", "TypeError", "list"),
    ("zeros((2, 2), order='Z')", "ValueError", "order"),
    ("zeros((10**9, 0)).tolist()", "MemoryError", "list"),
    ("arange(0, 1, 0)", "ZeroDivisionError", "step"),
    ("arange(inf)", "ValueError", "count"),
    ("linspace(0, 1, 2.5)", "TypeError", "float"),
    ("a.reshape(4, -1)", "ValueError", "(4, -1)"),
    ("a.reshape(-1, -1)", "ValueError", "one unknown"),
    ("a.transpose(0)", "ValueError", "axes"),
    ("a.squeeze(0)", "ValueError", "squeeze"),
    ("a.sum(axis=2)", "AxisError", "axis 2"),
    ("a.sum(axis=(0, -2))", "ValueError", "duplicate"),
    ("a.max(where=a > 0)", "ValueError", "initial"),
    ("a[:0].argmax()", "ValueError", "zero-size"),
    ("a.sum(0, out=zeros(2))", "ValueError", "(3,)"),
    ("concatenate(a[0], a[1])", "TypeError", "concatenate([a, b])"),
    ("stack([a, a[0]])", "ValueError", "same shape"),
    ("sin(a, 1, 2)", "TypeError", "3 were given"),
    ("sin(a, out=a)", "TypeError", "same_kind"),
    ("add(a, 0.5, dtype=int)", "TypeError", "same_kind"),
    ("add(a, a, axis=0)", "TypeError", "out, where, dtype"),
    ("sin.reduce(a)", "ValueError", "binary"),
    ("where(a, 1)", "ValueError", "both"),
    ("set_printoptions(sign='x')", "ValueError", "sign"),
    ("seterr(all='raise')", "ValueError", "lacks"),
    ("np.random.default_rng(-1)", "ValueError", "negative"),
    ("np.testing.assert_allclose(a, a + (a > 3))", "AssertionError", "2 / 6"),
    ("np.testing.assert_array_equal(a, a[0])", "AssertionError", "shapes"),
];

#[test]
fn each_mistake_is_explained_and_changes_nothing() {
    let mut prompt = Prompt::new();
    prompt.run("a = array([[0, 1, 2], [3, 4, 5]])");
    let mut faults = Vec::new();
    for (input, kind, words) in MISTAKES {
        match prompt.interp.run_input("input", input) {
            Ok(_) => faults.push(format!("{input} was allowed")),
            Err(error) => {
                let said = format!("{error}; {}", error.help().unwrap_or_default());
                faults.extend((!said.starts_with(kind) || !said.contains(words)).then(|| format!("{input}: {said}")));
            }
        }
        assert_eq!(prompt.enter("a.tolist()"), "[[0, 1, 2], [3, 4, 5]]", "after {input}");
    }
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}
