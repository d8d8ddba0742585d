//! The text of errors.

use std::cell::Cell;
use std::rc::Rc;

use frit_interp::{Native, Value};

use crate::Prompt;

#[test]
fn an_error_shows_its_call_stack() {
    let shown = Prompt::new().enter("def mean(total, n):\n\treturn 'π', total / n\nprint(mean(1, 0))");
    let expected = "\
ZeroDivisionError: division by zero
  at input:2, in mean
    2 | return 'π', total / n
      |             ^^^^^^^^^
  called from input:3
    3 | print(mean(1, 0))
      |       ^^^^^^^^^^";
    assert_eq!(shown, expected);
}

#[test]
fn repeated_calls_are_folded() {
    let shown = Prompt::new().enter("def f(): f()\nf()");
    assert!(shown.contains("at input:1, in f (1000 times)") && shown.lines().count() == 8, "{shown}");
}

#[test]
fn errors_give_advice() {
    let cases = [
        ("class A(range): pass", "TypeError", "in an attribute"),
        ("async def f(): pass", "SyntaxError", "plain functions"),
        ("n := 1", "SyntaxError", "in brackets"),
        ("@jit\ndef f(): pass", "NameError", "from numba import"),
        ("if 1 = 2: pass", "SyntaxError", "'=='"),
        ("1 && 2", "SyntaxError", "'and'"),
        ("1 + !True", "SyntaxError", "'not'"),
        ("[1 2]", "SyntaxError", "comma"),
        ("[1, 2; 3, 4]", "SyntaxError", "nested lists"),
        ("a .* b", "SyntaxError", "no dot"),
        ("a'", "SyntaxError", "x.T"),
        ("2x", "SyntaxError", "2 * x"),
        ("x(1) = 2", "SyntaxError", "square brackets"),
        ("print 'a'", "SyntaxError", "print(value)"),
        ("[1][end]", "NameError", "x[-1]"),
        ("speed = 1; sped", "NameError", "'speed'"),
        ("def f(speed): return sped\nf(1)", "NameError", "'speed'"),
        ("pritn(1)", "NameError", "'print'"),
        ("math.pi", "NameError", "import math"),
        ("n = 0\ndef f(): n += 1\nf()", "UnboundLocalError", "global n"),
        ("[1](0)", "TypeError", "square brackets"),
        ("1.5 ^ 2", "TypeError", "**"),
        ("[1] / 2", "TypeError", "array(items)"),
        ("range(1e3)", "TypeError", "int(...)"),
        ("sorted([], revers=True)", "TypeError", "'reverse'"),
        ("sum([1], axis=0)", "TypeError", "np.sum"),
        ("[].apend", "AttributeError", "'append'"),
        ("{'mass': 1}['mas']", "KeyError", "'mass'"),
        ("from math import sqr", "ImportError", "'sqrt'"),
        ("import maht", "ModuleNotFoundError", "'math'"),
        ("import scipy.optimize", "ModuleNotFoundError", "linalg, ndimage"),
        ("norm(ones(2))", "NameError", "np.linalg.norm"),
        ("plot(ones(2))", "NameError", "plt.plot"),
        ("plots = 1; plot", "NameError", "'plots'"),
        ("erf(1)", "NameError", "from math import erf"),
        ("np.solve", "AttributeError", "np.linalg.solve"),
        ("np.float", "AttributeError", "write float"),
        ("np.trapz", "AttributeError", "np.trapezoid"),
        ("ones(2).median()", "AttributeError", "np.median(x)"),
        ("ones(2).append(1)", "AttributeError", "append to a list"),
        ("ones(2).size()", "TypeError", "not a method"),
        ("ones(2).mean + 1", "TypeError", "round brackets"),
        ("fft(ones(2))", "TypeError", "numpy.fft?"),
        ("rand((2, 3))", "TypeError", "rand(*shape)"),
        ("array([1], [2])", "TypeError", "one argument"),
        ("ones(2) ^ 2", "TypeError", "**"),
    ];
    for (program, name, advice) in cases {
        let shown = Prompt::new().enter(program);
        let help = shown.split_once("\nhelp: ").map_or("", |(_, help)| help);
        assert!(shown.starts_with(name) && shown.contains("at input:") && help.contains(advice), "{program}\n{shown}");
    }
}

#[test]
fn faults_have_pythons_names() {
    let cases: [(&str, &[&str]); 9] = [
        (
            "SyntaxError",
            &[
                "break",
                "return",
                "f(a=1, a=2)",
                "f(a=1, 2)",
                "def f(a=1, b): pass",
                "*a = 1",
                "a = *b",
                "1 = 2",
                "007",
                "f'{'",
                "f'}'",
                "f'{}'",
                "(",
                "'\\xZ'",
            ],
        ),
        ("IndentationError", &[" x = 1", "if 1:\npass", "if 1:\n    a\n  b"]),
        ("TabError", &["if 1:\n\ta\n        b"]),
        (
            "TypeError",
            &[
                "1 < 'a'",
                "len(1)",
                "(1,)[0] = 2",
                "{[]: 1}",
                "(lambda a: 0)(1, a=2)",
                "(lambda *, a: 0)(1)",
                "a, b = 1",
                "'%d' % 'a'",
                "'%d' % (1, 2)",
                "list.append(1, 2)",
                "raise 1",
            ],
        ),
        (
            "ValueError",
            &[
                "a, b = [1]",
                "a, b = 1, 2, 3",
                "a, *b, c = [1]",
                "int('1.5')",
                "[1][::0]",
                "f'{1.5:d}'",
                "f'{1.5:N}'",
                "max([])",
                "list(zip([1], [], strict=True))",
                "import math; math.log(0)",
                "g = (next(g) for _ in [1]); next(g)",
            ],
        ),
        ("IndexError", &["[1][1]", "'a'[-2]", "range(3)[3]", "[].pop()", "[1][10**30]", "'{1}'.format(0)"]),
        ("ZeroDivisionError", &["1 // 0", "1.0 % 0", "0 ** -1", "1j / 0"]),
        (
            "OverflowError",
            &[
                "10.0 ** 400",
                "round(1.7e308, -308)",
                "abs(1.5e308 + 1.5e308j)",
                "import math; math.exp(1000)",
                "int(float('inf'))",
            ],
        ),
        ("RuntimeError", &["d = {1: 1}\nfor k in d: d[k + 1] = 1", "raise RuntimeError"]),
    ];
    for (name, programs) in cases {
        for program in programs {
            let shown = Prompt::new().enter(program);
            assert!(shown.starts_with(name), "{program}\n{shown}");
        }
    }
}

#[test]
fn a_late_error_is_shown_at_its_own_line() {
    let (mut prompt, noted) = (Prompt::new(), Rc::new(Cell::new(None)));
    let origin = noted.clone();
    let start = Native::closure("start()", move |interp, _| {
        noted.set(Some(interp.runtime().origin()));
        Ok(Value::None)
    });
    let finish = Native::closure("finish()", move |_, _| {
        Err(frit_gpu::Error::new(frit_gpu::ErrorKind::Index, "late").at(origin.get().unwrap()).into())
    });
    prompt.interp.set_global("start", start);
    prompt.interp.set_global("finish", finish);
    let expected = "\
IndexError: late
  at input:1
    1 | x = start()
      |     ^^^^^^^
  noticed at input:2
    2 | finish()
      | ^^^^^^^^";
    assert_eq!(prompt.enter("x = start()\nfinish()"), expected);
}

#[test]
fn what_frit_leaves_out_comes_with_advice() {
    for (program, advice) in [
        ("import cmath", "NumPy has these functions"),
        ("import numpy.polynomial.legendre", "use polyfit, polyval and poly1d"),
        ("from scipy import optimize", "frit's scipy has fft"),
        ("from scipy.sparse.linalg import spsolve", "use cg or bicgstab"),
        ("import scipy.sparse as sp\nnp.sum(sp.eye(2))", "A.toarray() makes it dense"),
        ("zeros(3).at[0].set(1)", "x[i] = v"),
        ("zeros(3, [('x', float)])", "no arrays of records"),
        ("plt.matshow(eye(2))", "with imshow"),
    ] {
        let shown = Prompt::new().enter(program);
        assert!(shown.contains(advice), "{program}: {shown}");
    }
}
