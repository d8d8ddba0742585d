//! Results that must be right to the last bit: whole answers, familiar values, poles and symmetries.

use std::f64::consts::{E, FRAC_PI_2, FRAC_PI_4, LN_2, LN_10, PI, SQRT_2};

use super::{FLOATS, Instance, SUBJECTS, argument_lists, error, round_to, same};
use crate::ir::{Builder, Const, Ty};
use crate::maths::float::{INF, NAN};
use crate::maths::{ldexp, pow_of_root};

/// Arguments and results are rounded to the type.
fn check<const N: usize, const M: usize>(ty: Ty, name: &str, cases: impl IntoIterator<Item = ([f64; N], [f64; M])>) {
    let instance = Instance::new(name, ty);
    for (args, wanted) in cases {
        let got = instance.eval(&args);
        let right = got.iter().zip(wanted).all(|(&got, wanted)| same(got, round_to(ty, wanted)));
        assert!(right, "{name}{args:?} in {ty:?} is {got:?}, not {wanted:?}");
    }
}

fn check_unary(ty: Ty, name: &str, cases: impl IntoIterator<Item = (f64, f64)>) {
    check(ty, name, cases.into_iter().map(|(x, wanted)| ([x], [wanted])));
}

#[test]
fn whole_answers_are_whole() {
    for (ty, twos, tens, factorials) in [(Ty::F32, -149..128, 10, 14), (Ty::F64, -1074..1024, 22, 23)] {
        let twos = twos.map(|n| (f64::from(n), libm::ldexp(1.0, n)));
        check_unary(ty, "exp2", twos.clone());
        check_unary(ty, "log2", twos.clone().map(|(n, power)| (power, n)));
        check(ty, "pow", twos.map(|(n, power)| ([2.0, n], [power])));
        check_unary(ty, "log10", (-tens..=tens).map(|n| (format!("1e{n}").parse().unwrap(), n.into())));
        let powers = (-40..=40i128).flat_map(|base| (0..24).map(move |n| (base, n, base.pow(n))));
        let powers = powers.filter(|&(.., power)| round_to(ty, power as f64) as i128 == power);
        check(ty, "pow", powers.map(|(base, n, power)| ([base as f64, n.into()], [power as f64])));
        check(ty, "pow", (1..300).map(f64::from).map(|n| ([n * n, 0.5], [n])));
        check(ty, "pow", argument_lists(ty, 1, 2000).into_iter().map(|x| ([x[0], 1.0], [x[0]])));
        check_unary(ty, "cbrt", (-255..256).map(f64::from).map(|n| (n * n * n, n)));
        check(ty, "hypot", [([3.0, 4.0], [5.0]), ([-5.0, 12.0], [13.0]), ([0.1, 0.0], [0.1])]);
        check_unary(ty, "gamma", (1..=factorials).map(|n| (n as f64, (1..n).product::<u128>() as f64)));
    }
}

#[test]
fn a_power_of_a_root_is_as_good_as_pow() {
    for (ty, halves) in FLOATS.into_iter().flat_map(|ty| (-7..=7).step_by(2).map(move |halves| (ty, halves))) {
        let function = Builder::standalone("root", &[ty], |_, args| vec![pow_of_root(args[0], halves)]);
        let at = |x: f64| function.eval(&[Const::float(ty, x)])[0].as_float();
        let (pow, mut differing) = (Instance::new("pow", ty), 0);
        for x in argument_lists(ty, 1, 2000).into_iter().flat_map(|x| [x[0], x[0].abs()]) {
            let wanted = pow.eval(&[x, f64::from(halves) / 2.0])[0];
            assert!(error(ty, at(x), wanted, 0.0) <= 1.0, "{x} ** ({halves} / 2) in {ty:?} is {}, not {wanted}", at(x));
            differing += usize::from(!same(at(x), wanted));
        }
        assert!(differing < 200, "{differing} powers of {halves} / 2 in {ty:?} are not pow's");
        for root in if halves > 0 { [3.0, 5.0, 7.0] } else { [0.25, 2.0, 8.0_f64] } {
            assert_eq!(at(root * root), root.powi(halves));
        }
    }
}

#[test]
fn familiar_values_are_the_nearest_floats() {
    for ty in FLOATS {
        check_unary(ty, "exp", [(0.0, 1.0), (1.0, E)]);
        check_unary(ty, "log", [(1.0, 0.0), (2.0, LN_2), (10.0, LN_10)]);
        check_unary(ty, "sin", [(FRAC_PI_2, 1.0)]);
        check_unary(ty, "cos", [(0.0, 1.0), (PI, -1.0)]);
        check_unary(ty, "asin", [(1.0, FRAC_PI_2)]);
        check_unary(ty, "acos", [(1.0, 0.0), (0.0, FRAC_PI_2), (-1.0, PI)]);
        check_unary(ty, "atan", [(1.0, FRAC_PI_4), (-INF, -FRAC_PI_2)]);
        check_unary(ty, "cosh", [(0.0, 1.0)]);
        check_unary(ty, "tanh", [(30.0, 1.0)]);
        check_unary(ty, "erf", [(7.0, 1.0)]);
        check_unary(ty, "erfc", [(0.0, 1.0), (-7.0, 2.0)]);
        check(ty, "atan2", [([1.0, -1.0], [3.0 * FRAC_PI_4]), ([0.0, -1.0], [PI])]);
        check(ty, "pow", [([2.0, 0.5], [SQRT_2])]);
    }
    check_unary(Ty::F64, "log", [(E, 1.0)]);
    check_unary(
        Ty::F64,
        "sin",
        [(1.0, 0.8414709848078965), (PI / 6.0, 0.49999999999999994), (PI, 1.2246467991473532e-16)],
    );
    check_unary(Ty::F64, "cos", [(1.0, 0.5403023058681398), (PI / 3.0, 0.5000000000000001)]);
    check_unary(Ty::F64, "tan", [(FRAC_PI_4, 0.9999999999999999)]);
    // The double nearest to a multiple of pi/2.
    check_unary(Ty::F64, "cos", [(libm::ldexp(6381956970095103.0, 797), -4.687165924254628e-19)]);
}

#[test]
fn poles_and_limits_are_scipys() {
    for ty in FLOATS {
        check_unary(ty, "gamma", [(0.0, INF), (-0.0, -INF), (-1.0, NAN), (-INF, NAN), (INF, INF), (200.0, INF)]);
        check_unary(ty, "gamma", [(-200.5, -0.0), (-1e30, NAN), (1e30, INF)]);
        check_unary(ty, "gammaln", [(0.0, INF), (-3.0, INF), (1.0, 0.0), (2.0, 0.0), (INF, INF), (-INF, -INF)]);
        check_unary(ty, "digamma", [(0.0, -INF), (-0.0, INF), (-2.0, NAN), (INF, INF), (-INF, NAN)]);
        check_unary(ty, "erfinv", [(0.0, 0.0), (-0.0, -0.0), (1.0, INF), (-1.0, -INF), (1.5, NAN), (INF, NAN)]);
        check_unary(ty, "ndtri", [(0.5, 0.0), (0.0, -INF), (1.0, INF), (-0.1, NAN), (1.1, NAN)]);
        for name in ["gamma", "gammaln", "digamma", "erfinv", "ndtri"] {
            check_unary(ty, name, [(NAN, NAN)]);
        }
        for name in ["logaddexp", "logaddexp2"] {
            check(ty, name, [([-INF, -INF], [-INF]), ([INF, INF], [INF]), ([-INF, 2.0], [2.0]), ([INF, -INF], [INF])]);
            check(ty, name, [([NAN, 1.0], [NAN]), ([1.0, NAN], [NAN]), ([1e4, 0.0], [1e4])]);
        }
    }
}

#[test]
fn nextafter_and_ldexp_are_cs() {
    for ty in FLOATS {
        let next = |x: f64, y: f64| match ty {
            Ty::F32 => libm::nextafterf(x as f32, y as f32).into(),
            _ => libm::nextafter(x, y),
        };
        check(ty, "nextafter", argument_lists(ty, 2, 200).iter().map(|x| ([x[0], x[1]], [next(x[0], x[1])])));

        let function = Builder::standalone("subject", &[ty, Ty::I32], |_, args| vec![ldexp(args[0], args[1])]);
        let shifts = [0, 1, 126, 127, 128, 149, 150, 151, 277, 1022, 1023, 1024, 1074, 1075, 1076, 2098, i32::MAX];
        for args in argument_lists(ty, 1, 100) {
            for n in shifts.into_iter().flat_map(|n| [n, -n]).chain([i32::MIN]) {
                let got = function.eval(&[Const::float(ty, args[0]), Const::int(Ty::I32, n.into())])[0].as_float();
                assert!(same(got, round_to(ty, libm::ldexp(args[0], n))), "ldexp({args:?}, {n}) in {ty:?} is {got}");
            }
        }
    }
}

/// This is what puts `-0.0` on the lower side of each branch cut.
#[test]
fn complex_functions_commute_with_conjugation() {
    let names = "sqrt exp log sin cos tan sinh cosh tanh asin acos atan asinh acosh atanh log1p";
    for name in names.split(' ').map(|name| format!("complex::{name}")) {
        let instance = Instance::new(&name, Ty::F64);
        let parts = [0.0, -0.0, 0.5, 1.0, -1.0, 3.0, -3.0, 800.0, 1e300, -1e300];
        for (re, im) in parts.into_iter().flat_map(|re| parts.map(|im| (re, im))) {
            let (above, below) = (instance.eval(&[re, im]), instance.eval(&[re, -im]));
            assert!(same(above[0], below[0]) && same(above[1], -below[1]), "{name}({re}, {im}): {above:?}, {below:?}");
        }
    }
}

/// Back ends differ on the sign of a NaN, so it must never become the sign of a number.
#[test]
fn the_sign_of_a_nan_is_ignored() {
    for subject in SUBJECTS {
        let instance = Instance::new(subject.name, Ty::F64);
        for args in argument_lists(Ty::F64, subject.arity, 0).iter().filter(|args| args.iter().any(|x| x.is_nan())) {
            let flipped: Vec<f64> = args.iter().map(|&x| if x.is_nan() { -x } else { x }).collect();
            let alike = instance.eval(args).into_iter().zip(instance.eval(&flipped)).all(|(a, b)| same(a, b));
            assert!(alike, "{}{args:?}", subject.name);
        }
    }
}

#[test]
fn complex_arithmetic_is_numpys() {
    for ty in FLOATS {
        check(ty, "complex::mul", [([1.0, 2.0, 3.0, -4.0], [11.0, 2.0])]);
        check(ty, "complex::div", [([11.0, 2.0, 0.0, -4.0], [-0.5, 2.75]), ([4.0, 2.0, 1.0, 1.0], [3.0, -1.0])]);
        check(ty, "complex::div", [([-1.0, 0.0, -0.0, 0.0], [-INF, NAN]), ([2f64.powi(100); 4], [1.0, 0.0])]);
        check(ty, "complex::pow", [([1.0, 2.0, 2.0, 0.0], [-3.0, 4.0]), ([1.0, 2.0, 7.0, 0.0], [29.0, 278.0])]);
        check(ty, "complex::pow", [([1.0, 1.0, -2.0, 0.0], [0.0, -0.5]), ([NAN, 1.0, 0.0, 0.0], [1.0, 0.0])]);
        check(ty, "complex::pow", [([0.0, 0.0, 0.5, 1.0], [0.0, 0.0]), ([0.0, 0.0, -1.0, 0.0], [NAN, NAN])]);
        check(ty, "complex::sqrt", [([-4.0, 0.0], [0.0, 2.0]), ([-4.0, -0.0], [0.0, -2.0]), ([3.0, 4.0], [2.0, 1.0])]);
    }
}
