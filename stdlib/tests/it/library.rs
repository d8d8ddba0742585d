//! The array library raises NumPy's errors, takes few kernels, and leaves its data on the device.

use crate::Prompt;

/// Each input, and the error that NumPy raises for it.
const MISTAKES: &[(&str, &str)] = &[
    ("np.sort(3)", "AxisError"),
    ("np.sort([1], kind='bubble')", "ValueError"),
    ("np.partition([1, 2], 2)", "ValueError"),
    ("np.searchsorted([1], 1, 'middle')", "ValueError"),
    ("np.digitize([1], [0, 2, 1])", "ValueError"),
    ("np.lexsort(([1], [1, 2]))", "ValueError"),
    ("np.unique([[1]], axis=2)", "AxisError"),
    ("np.take([1, 2], [2])", "IndexError"),
    ("np.take([], [0])", "IndexError"),
    ("np.choose([2], [[1], [2]])", "ValueError"),
    ("np.select([[1]], [[2]])", "TypeError"),
    ("np.ravel_multi_index(([3], [0]), (3, 4))", "ValueError"),
    ("np.unravel_index(12, (3, 4))", "ValueError"),
    ("np.unravel_index([-1], (3, 4))", "ValueError"),
    ("np.bincount([-1])", "ValueError"),
    ("np.add.at(np.zeros(2), [2], 1)", "IndexError"),
    ("np.add.at([0], [0], 1)", "TypeError"),
    ("np.put(np.zeros(2), [2], 1)", "IndexError"),
    ("np.take_along_axis(np.eye(2), np.array([0]), 0)", "ValueError"),
    ("np.geomspace(0, 1)", "ValueError"),
    ("np.meshgrid([1], indexing='yx')", "ValueError"),
    ("np.ix_([[1]])", "ValueError"),
    ("np.diag(np.zeros((1, 1, 1)))", "ValueError"),
    ("np.diagonal([1])", "ValueError"),
    ("np.fill_diagonal(np.zeros((2, 2, 3)), 1)", "ValueError"),
    ("np.diag(np.eye(2)).fill(0)", "ValueError"),
    ("np.split(np.arange(5), 2)", "ValueError"),
    ("np.array_split(np.arange(5), 0)", "ValueError"),
    ("np.vstack([])", "ValueError"),
    ("np.block([[1], 2])", "ValueError"),
    ("np.hstack(x for x in [1])", "TypeError"),
    ("np.fliplr([1])", "ValueError"),
    ("np.lib.stride_tricks.sliding_window_view([1, 2], 3)", "ValueError"),
    ("np.repeat([1, 2], [1, 2, 3])", "ValueError"),
    ("np.repeat([1, 2], [1, -1])", "ValueError"),
    ("np.repeat([1, 2], -1)", "ValueError"),
    ("np.delete([1, 2], 2)", "IndexError"),
    ("np.delete([1, 2], [0, 2])", "IndexError"),
    ("np.insert([1, 2], 3, 0)", "IndexError"),
    ("np.insert([1, 2], [0, 3], 0)", "IndexError"),
    ("np.pad([1], -1)", "ValueError"),
    ("np.pad([1], 1.5)", "TypeError"),
    ("np.pad([], 1, 'edge')", "ValueError"),
    ("np.pad([1], 1, 'mirror')", "ValueError"),
    ("np.pad([1], 1, 'edge', constant_values=1)", "ValueError"),
    ("np.pad([1], (1, 2, 3))", "ValueError"),
    ("np.dot([1, 2], [1])", "ValueError"),
    ("np.cross([1], [1])", "ValueError"),
    ("np.linalg.norm([1], 'fro')", "ValueError"),
    ("np.linalg.norm([[1]], 3)", "ValueError"),
    ("np.linalg.norm(np.zeros((1, 1, 1)), 1)", "ValueError"),
    ("np.diff(1)", "ValueError"),
    ("np.gradient([1])", "ValueError"),
    ("np.gradient([1, 2], [1, 2, 3])", "ValueError"),
    ("np.interp(1, [], [])", "ValueError"),
    ("np.cumsum([1], 1)", "AxisError"),
    ("np.average([1, 2], weights=[1, -1])", "ZeroDivisionError"),
    ("np.average([[1, 2]], weights=[1, 1])", "TypeError"),
    ("np.quantile([1], 1.5)", "ValueError"),
    ("np.percentile([1], [50, 101])", "ValueError"),
    ("np.quantile([1], 0.5, method='cubic')", "ValueError"),
    ("np.quantile([1j], 0.5)", "TypeError"),
    ("np.cov([1, 2], fweights=[0.5, 1])", "TypeError"),
    ("np.nanargmax([np.nan])", "ValueError"),
    ("np.nanmax([])", "ValueError"),
    ("np.asarray_chkfinite([np.inf])", "ValueError"),
    ("np.histogram([1], 0)", "ValueError"),
    ("np.histogram([1], 2.5)", "TypeError"),
    ("np.histogram([np.nan])", "ValueError"),
    ("np.histogram([1], [2, 1])", "ValueError"),
    ("np.histogram([1], 2, (1, 0))", "ValueError"),
    ("np.histogram([1], weights=[1, 2])", "ValueError"),
    ("np.histogram([1, 1 + 2e-16], 10)", "ValueError"),
    ("np.testing.assert_equal([1, 'a'], [1, 'b'])", "AssertionError"),
    ("np.testing.assert_equal({'a': 1}, {'b': 1})", "AssertionError"),
    ("np.testing.assert_equal([1, 2], [1])", "AssertionError"),
    ("np.testing.assert_equal([np.zeros(2)], [np.ones(2)])", "AssertionError"),
    ("np.testing.assert_almost_equal(1, 1.001)", "AssertionError"),
    ("np.testing.assert_approx_equal(1234, 1244, 3)", "AssertionError"),
    ("np.interp(1j, [0], [0])", "TypeError"),
    ("np.percentile([], 50)", "IndexError"),
    ("np.random.normal(0, -1)", "ValueError"),
    ("np.random.normal([0, 1], size=3)", "ValueError"),
    ("np.random.uniform(0, np.inf)", "OverflowError"),
    ("np.random.gamma([1, -1])", "ValueError"),
    ("np.random.poisson(np.nan)", "ValueError"),
    ("np.random.binomial(3, 1.5)", "ValueError"),
    ("np.random.hypergeometric(1, 1, 3)", "ValueError"),
    ("np.random.multinomial(3, [0.8, 0.8, 0.1])", "ValueError"),
    ("np.random.randint(3, 3)", "ValueError"),
    ("np.random.randint([1, 5], 3)", "ValueError"),
    ("np.random.randint(300, dtype=np.uint8)", "ValueError"),
    ("np.random.choice(0)", "ValueError"),
    ("np.random.choice(3, 4, replace=False)", "ValueError"),
    ("np.random.choice(2, p=[0.5, 0.6])", "ValueError"),
    ("np.random.choice(2, p=[1.5, -0.5])", "ValueError"),
    ("np.random.choice(3, 2, replace=False, p=[1, 0, 0])", "ValueError"),
    ("np.random.shuffle((1, 2))", "TypeError"),
    ("np.packbits([0.5])", "TypeError"),
    ("np.unpackbits([1])", "TypeError"),
    ("np.vectorize(abs)([])", "ValueError"),
    ("np.piecewise(np.zeros(1), [[True]], [1, 2, 3])", "ValueError"),
    ("np.take_along_axis(np.eye(2), np.array([[2]]), 0)", "IndexError"),
];

#[test]
fn each_mistake_raises_numpys_error() {
    let mut prompt = Prompt::new();
    let shown = MISTAKES.iter().map(|(input, kind)| (input, kind, prompt.enter(&format!("sync({input})"))));
    let faults: Vec<_> = shown.filter(|(_, kind, shown)| !shown.starts_with(**kind)).collect();
    assert!(faults.is_empty(), "{faults:#?}");
}

/// Each expression, and the most kernels that it may launch.
const COSTS: &[(&str, u32)] = &[
    ("pad(m, 1)", 1),
    ("tile(m, (2, 2))", 1),
    ("repeat(x, 2)", 1),
    ("gradient(m)", 1),
    ("trapezoid(x)", 1),
    ("nanmean(m, 0)", 1),
    ("triu(m) + diag(m[0])", 1),
    ("add(*meshgrid(m[0], m[1]))", 1),
    ("cross(m[:, :3], m[:, 3:6])", 1),
    ("np.linalg.norm(m, axis=1)", 1),
    ("select([x < 0.2, x < 0.5], [x, -x])", 1),
    ("rng.normal(1, 2, 9000).sum()", 1),
    ("rng.integers(10, size=9000).sum()", 1),
    ("rng.choice(x, 9000)", 1),
    ("rng.poisson(3, 9000)", 1),
    ("interp(x, edges, edges)", 2),
    ("median(x)", 2),
    ("percentile(x, [5, 95])", 3),
    ("histogram(x, 64)", 4),
    ("unique(x, return_inverse=True)", 5),
];

#[test]
fn functions_fuse_and_fetch_only_sizes_and_flags() {
    let mut prompt = Prompt::new();
    prompt.run(
        "rng = np.random.default_rng(1)\nx, m, edges = rand(9000), rand(90, 90), sort(rand(99))\nsync(x, m, edges)",
    );
    for (input, most) in COSTS {
        let measured = prompt.enter(&format!(
            "before = stats()\nsync({input})\nprint(*[stats()[name] - before[name] for name in ('launches', 'bytes_to_host')])"
        ));
        let costs: Vec<u32> = measured.split(' ').map(|cost| cost.parse().expect(&measured)).collect();
        assert!((1..=*most).contains(&costs[0]) && costs[1] <= 32, "{input}: launches and bytes are {costs:?}");
    }
}
