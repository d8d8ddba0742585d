//! Errors against the true values that gpu/kernel/scripts/reference.py records.

use super::{FLOATS, Instance, Worst, error, round_to};

/// `FRIT_MATHS_REFERENCE` names a larger recording to use instead.
#[test]
fn errors_are_within_their_bounds() {
    let text = match std::env::var_os("FRIT_MATHS_REFERENCE") {
        Some(path) => std::fs::read_to_string(path).unwrap(),
        None => include_str!("reference.txt").to_owned(),
    };
    let (mut failures, mut cases) = (vec![], 0);
    for section in text.split("# ").skip(1) {
        let (heading, lines) = section.split_once('\n').unwrap();
        let (name, types) = heading.split_once(' ').unwrap();
        for ty in FLOATS.into_iter().filter(|ty| types == "any" || types == format!("{ty:?}")) {
            let (instance, mut worst) = (Instance::new(name, ty), Worst::default());
            for line in lines.lines() {
                let numbers = |text: &str| text.split(' ').map(|word| word.parse().unwrap()).collect::<Vec<f64>>();
                let (args, wanted) = line.split_once(" : ").map(|(a, b)| (numbers(a), numbers(b))).unwrap();
                let results = instance.eval(&args);
                for (&got, truth) in results.iter().zip(wanted.chunks(2)) {
                    let wanted = round_to(ty, truth[0]);
                    let got =
                        if has_free_sign(&args, &results) && !wanted.is_normal() { got.copysign(wanted) } else { got };
                    worst.note(error(ty, got, wanted, truth[1]), || format!("{line}, not {results:?}"));
                }
                cases += 1;
            }
            failures.extend(worst.report(&instance, 0.0));
        }
    }
    assert!(cases > 2000 && failures.is_empty(), "{cases} cases: {failures:#?}");
}

/// C99 leaves the sign of a complex result's zero or infinite part open where a NaN goes in or comes out.
fn has_free_sign(args: &[f64], results: &[f64]) -> bool {
    args.iter().chain(results).any(|x| x.is_nan())
}
