//! Many more arguments, special values among them, against the `libm` crate's `f64` functions.
//!
//! Those are as good as exact for `F32`. For `F64` their own error is allowed on top.

use super::{FLOATS, Instance, Ty, Worst, argument_lists, error};

type Reference = fn(&[f64]) -> f64;

macro_rules! references {
    ($($name:ident),*) => { [$((stringify!($name), (|x| libm::$name(x[0])) as Reference)),*] };
}

fn references() -> impl Iterator<Item = (&'static str, Reference)> {
    let unary = references!(
        exp, exp2, expm1, log, log2, log10, log1p, sin, cos, tan, asin, acos, atan, sinh, cosh, tanh, asinh, atanh,
        cbrt, erf, erfc
    );
    let others: [(&str, Reference); 5] = [
        ("acosh", |x| if x[0] < 1.0 { f64::NAN } else { libm::acosh(x[0]) }),
        ("atan2", |x| libm::atan2(x[0], x[1])),
        ("hypot", |x| libm::hypot(x[0], x[1])),
        ("pow", |x| libm::pow(x[0], x[1])),
        ("fmod", |x| libm::fmod(x[0], x[1])),
    ];
    unary.into_iter().chain(others)
}

/// `FRIT_MATHS_SAMPLES` sets the number of arguments for each function.
#[test]
fn errors_are_within_their_bounds() {
    let count = std::env::var("FRIT_MATHS_SAMPLES").map_or(2000, |count| count.parse().unwrap());
    let mut failures = vec![];
    for (name, reference) in references() {
        for ty in FLOATS {
            let (instance, mut worst) = (Instance::new(name, ty), Worst::default());
            for args in argument_lists(ty, instance.subject.arity, count) {
                let (got, wanted) = (instance.eval(&args)[0], reference(&args));
                worst.note(error(ty, got, wanted, 0.0), || format!("{args:?}: {got:?}, not {wanted:?}"));
            }
            failures.extend(worst.report(&instance, if ty == Ty::F64 && name != "fmod" { 1.0 } else { 0.0 }));
        }
    }
    assert!(failures.is_empty(), "{failures:#?}");
}
