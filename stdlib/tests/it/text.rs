//! What arrays of text refuse. What they do is in the suite of programs, beside NumPy's output.

use crate::Prompt;

#[test]
fn what_is_only_for_numbers_refuses_text() {
    let mut prompt = Prompt::new();
    prompt.run("a = array(['1', '2', ''])");
    for call in [
        "a * 2",
        "a + 1",
        "arange(3) + a",
        "-a",
        "a < 1",
        "a.sum()",
        "np.max(a)",
        "a.mean()",
        "cumsum(a)",
        "sqrt(a)",
        "nonzero(a)",
        "bincount(a)",
        "diff(a)",
        "median(a)",
        "histogram(a)",
        "where(a, 1, 2)",
        "a.view(int32)",
        "triu(a[None])",
        "eye(2, dtype=str)",
        "zeros(3)[:] = a",
        "concatenate([a], out=zeros(3))",
        "searchsorted(arange(3), a)",
        "arange(3, dtype=str)",
        "array(['a', None])",
        "savetxt('never.txt', a)",
    ] {
        let error = prompt.enter(call);
        assert!(error.starts_with("TypeError"), "{call}: {error}");
    }
    for (call, said) in [
        ("a.astype(float)", "could not convert"),
        ("bool(a)", "ambiguous"),
        ("arange(3)[a]", "IndexError"),
        ("a[3]", "out of bounds"),
        ("a == ['x', 'y']", "broadcast"),
        ("array([['a'], ['b', 'c']])", "inhomogeneous"),
        ("a.index('1')", "tolist()"),
        ("{a: 1}", "unhashable"),
        ("loop = ['a']; loop.append(loop); array(loop)", "ValueError"),
    ] {
        let error = prompt.enter(call);
        assert!(error.contains(said), "{call}: {error}");
    }
}
