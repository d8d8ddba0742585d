//! Derivatives through what the host computes. The rules of arrays are tested by the suite of programs.

use crate::Prompt;

#[test]
fn a_refused_read_names_the_built_in_that_the_user_called() {
    for (input, start) in [
        ("grad(lambda x: sum(arange(x, 5.0)))(1.0)", "arange(): cannot"),
        ("grad(arange)(1.0)", "arange(): cannot"),
        ("grad(grad(lambda x: sum(arange(x, 5.0))))(1.0)", "arange(): cannot"),
        ("grad(lambda x: sum(mgrid[x:5.0]))(1.0)", "arange(): cannot"),
        ("grad(lambda x: sum(np.r_[0, x:5.0]))(1.0)", "arange(): cannot"),
        ("grad(lambda x: sum(list(map(lambda t: {t: 1}[t], [x]))))(1.0)", "cannot"),
    ] {
        let error = Prompt::new().enter(input);
        assert!(error.starts_with(&format!("ValueError: {start} differentiate")), "{input}: {error}");
    }
}

#[test]
fn math_gives_the_same_values_under_a_derivative() {
    let mut prompt = Prompt::new();
    prompt.run("import math");
    for (body, at, expected) in [
        ("math.fsum([1e100, x, -1e100, x])", "0.25", "[0.5, 2.0]"),
        ("math.remainder(x, 4)", "7.0", "[-1.0, 1.0]"),
        ("math.remainder(7, x)", "4.0", "[-1.0, -2.0]"),
        ("math.remainder(3, x)", "math.inf", "[3.0, 0.0]"),
        ("math.modf(x)[0] + 10 * math.modf(x)[1]", "-2.5", "[-20.5, 1.0]"),
        ("math.frexp(x)[0]", "12.0", "[0.75, 0.0625]"),
        ("math.ldexp(x, 3)", "1.5", "[12.0, 8.0]"),
        ("x * math.ulp(x) * 2**52", "1.5", "[1.5, 1.0]"),
    ] {
        assert_eq!(prompt.enter(&format!("[float(v) for v in value_and_grad(lambda x: {body})({at})]")), expected);
    }
    for (body, kind) in [("math.log(x, x)", "ZeroDivisionError"), ("math.ldexp(x, 2000)", "OverflowError")] {
        let error = prompt.enter(&format!("grad(lambda x: {body})(1.0)"));
        assert!(error.starts_with(kind), "{body}: {error}");
    }
}

#[test]
fn logarithms_and_distances_have_their_slopes() {
    let mut prompt = Prompt::new();
    prompt.run("import math");
    for (derivative, expected) in [
        ("grad(lambda b: math.log(8, b))(2.0)", "-1.5 / math.log(2)"),
        ("grad(lambda p: math.dist(p, (4, 5)))(ones(2))", "[-0.6, -0.8]"),
        ("grad(grad(lambda x: math.fsum([x, x * x]) ** 2))(1.0)", "26"),
    ] {
        assert_eq!(prompt.enter(&format!("bool(allclose({derivative}, {expected}))")), "True", "{derivative}");
    }
}

#[test]
fn a_number_does_not_come_back_from_text_as_a_constant() {
    let mut prompt = Prompt::new();
    for read_back in [
        "float(str(x))",
        "float(f'{x:.3f}')",
        "float('%e' % x)",
        "float('{:,}'.format(x * 1000).replace(',', ''))",
        "float(str(x / 7)[:6])",
        "float(str([x])[12:-2])",
        "float(str(array([x]))[1:-1])",
        "float64(str(-x))",
        "array([str(x)], float)[0]",
        "complex(str(x * 1j)).imag",
    ] {
        let error = prompt.enter(&format!("grad(lambda x: x * {read_back})(3.5)"));
        assert!(error.starts_with("ValueError") && error.contains("text"), "{read_back}: {error}");
    }
    prompt.run("def f(x):\n    print(x, f'{x:.3f}', '%g' % (2 * x))\n    return x * float('3.5e0') * float(str(stop_gradient(x)))");
    assert_eq!(prompt.enter("print(grad(f)(1.0))"), "1.0 1.000 2\n3.5");
}
