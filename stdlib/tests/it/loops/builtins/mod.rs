//! Calls every built-in that compiles in a loop from an interpreted, a hot and a parallel one, and compares the results.
//!
//! `FRIT_BUILTINS` names some to try alone, and `FRIT_BUILTIN_ROUNDS` asks for more calls of each.

mod calls;

use std::sync::Mutex;

use calls::{Edges, ROWS, Ranks, Writer};

use super::{EAGER, INTERPRETED, prompt};
use crate::Prompt;

const OWNERS: &str = "builtins math numpy ndarray numpy.emath numpy.lib.stride_tricks numpy.linalg scipy.special";

/// What must compile besides the ufuncs, by the ranks of its arguments.
#[rustfmt::skip]
const PROMISED: &[(Ranks, &str, &str)] = &[
    (Ranks(0, 0), "builtins", "abs bool complex divmod float int max min pow round"),
    (Ranks(0, 0), "math", "acos acosh asin asinh atan atan2 atanh cbrt ceil comb copysign cos cosh degrees erf erfc exp \
        exp2 expm1 fabs factorial floor fmod gamma gcd hypot isclose isfinite isinf isnan isqrt lcm ldexp lgamma log \
        log10 log1p log2 modf nextafter perm pow radians sin sinh sqrt tan tanh trunc"),
    (Ranks(0, 0), "numpy", "arange clip deg2rad empty eye float_power full identity isclose linspace ones round sinc \
        unravel_index where zeros"),
    (Ranks(1, 0), "numpy", "append clip full_like percentile quantile repeat roll searchsorted take"),
    (Ranks(0, 1), "numpy", "digitize interp"),
    (Ranks(1, 1), "builtins", "all any len list max min sorted sum tuple"),
    (Ranks(1, 1), "math", "dist prod"),
    (Ranks(1, 1), "ndarray", "argsort astype copy flatten sort"),
    (Ranks(1, 1), "numpy", "all any argmax argmin argsort array column_stack concatenate convolve copy corrcoef \
        count_nonzero cross cumprod cumsum diag diff digitize dot empty_like flatnonzero flip hstack inner interp matmul \
        max mean median min nanmean nonzero ones_like outer polyval prod ptp searchsorted sort stack std sum var vdot \
        vstack where zeros_like"),
    (Ranks(1, 1), "numpy.linalg", "norm"),
    (Ranks(2, 1), "numpy", "diag diagonal dot hstack matmul max mean ravel std sum trace transpose vstack"),
    (Ranks(2, 1), "numpy.linalg", "cholesky det inv matrix_power norm solve"),
];
const RANKS: [Ranks; 5] = [Ranks(0, 0), Ranks(1, 1), Ranks(1, 0), Ranks(0, 1), Ranks(2, 1)];

/// Their last bits may differ in `prange`, where they are frit's own and not the host's.
const TRANSCENDENTAL: &str = "abs acos acosh asin asinh atan atan2 atanh cbrt cos cosh dist erf erfc exp exp2 expm1 gamma \
    hypot lgamma log log10 log1p log2 pow sin sinh tan tanh";
/// They add or multiply many floats, in an order that is not fixed.
const SUMS: &str = "average cholesky convolve corrcoef correlate cov cumprod cumsum cumulative_prod cumulative_sum \
    det dot i0 inner inv kaiser matmul matrix_norm matrix_power matvec mean nancumprod nancumsum nanmean nanprod \
    nanstd nansum nanvar norm prod slogdet solve std sum tensorinv tensorsolve trace trapezoid var vdot vecdot \
    vecmat vector_norm";
const FACTORISING: &str = "cholesky det inv matrix_power slogdet solve tensorinv tensorsolve";
/// Their values are unspecified.
const UNSET: &str = "empty empty_like ndarray";

const SHOW: &str = "
import scipy.special
def show(result):
    if isinstance(result, ndarray):
        print(result.dtype, result.shape)
        for k in range(result.size):
            show(result.ravel()[k])
    elif isinstance(result, (tuple, list)):
        print(type(result), len(result))
        for item in result:
            show(item)
    elif isinstance(result, (complex, complexfloating)):
        print(type(result), result.real, result.imag)
    else:
        print(type(result), result)
";

fn has(words: &str, word: &str) -> bool {
    words.split_whitespace().any(|each| each == word)
}

struct Builtin {
    owner: &'static str,
    name: &'static str,
    signature: String,
}

impl Builtin {
    fn path(&self) -> String {
        format!("{}.{}", self.owner, self.name)
    }

    fn is_ufunc(&self) -> bool {
        self.signature.ends_with("out=None, *, where=True, dtype=None)")
    }

    fn is_promised(&self, ranks: Ranks) -> bool {
        PROMISED.iter().any(|&(known, owner, names)| (known, owner) == (ranks, self.owner) && has(names, self.name))
    }

    fn adds_floats(&self) -> bool {
        self.owner != "math" && has(SUMS, self.name)
    }

    fn edges(&self) -> Edges {
        match self.adds_floats() {
            true if has(FACTORISING, self.name) => Edges::NoInfinities,
            true => Edges::NothingLarge,
            false => Edges::All,
        }
    }

    /// The tables, and the three loops around one call.
    fn program(&self, mut writer: Writer, ranks: Ranks) -> String {
        let arguments = writer.arguments(&self.path(), &self.signature, ranks);
        let call = match (self.owner, arguments.split_first()) {
            ("ndarray", Some((array, _))) if !self.signature.contains('(') => format!("{array}.{}", self.name),
            ("ndarray", Some((array, rest))) => format!("({array}).{}({})", self.name, rest.join(", ")),
            ("builtins", _) => format!("{}({})", self.name, arguments.join(", ")),
            _ => format!("{}({})", self.path().replace("numpy", "np"), arguments.join(", ")),
        };
        let shown = match arguments.first() {
            _ if has(UNSET, self.name) => "(result.dtype, result.shape)".to_owned(),
            Some(first) if !first.contains('=') => format!("{first} if result is None else result"),
            _ => "result".to_owned(),
        };
        format!(
            "{}\ndef parallel(row, is_wanted):\n    for i in prange(row, row + 1):\n        if not is_wanted: continue\n        result = {call}\n        \
             show({shown})\ndef hot(i, _):\n    for _ in range(3):\n        result = {call}\n    show({shown})",
            writer.tables.join("\n")
        )
    }

    fn agree(&self, expected: &str, found: &str, is_parallel: bool) -> bool {
        let is_own = is_parallel && has("builtins math", self.owner) && has(TRANSCENDENTAL, self.name);
        match (error_in(expected), error_in(found)) {
            (None, None) if is_own || self.adds_floats() => {
                expected.lines().count() == found.lines().count()
                    && expected.lines().zip(found.lines()).all(|(a, b)| is_close(a, b, self.adds_floats()))
            }
            (None, None) => expected == found,
            (expected, kind) => expected == kind || (is_parallel && found.contains("an int has 64 bits")),
        }
    }
}

fn error_in(shown: &str) -> Option<&str> {
    shown.lines().filter_map(|line| line.split(':').next()).find(|word| word.ends_with("Error"))
}

/// Whether two lines differ only by rounding. The error of a sum is in proportion to its terms, which are about 1.
fn is_close(expected: &str, found: &str, is_sum: bool) -> bool {
    let precisions = [("float16", 4e-3), ("float32", 1e-5), ("complex64", 1e-5)];
    let tolerance = precisions.into_iter().find(|(dtype, _)| expected.contains(dtype)).map_or(1e-13, |row| row.1);
    let is_near = |(a, b): (&str, &str)| match (a.parse::<f64>(), b.parse::<f64>()) {
        (Ok(x), Ok(y)) if a != b && a.parse::<i128>().is_err() && x.is_finite() => {
            (x - y).abs() <= tolerance * x.abs().max(if is_sum { 100.0 } else { 1e-300 })
        }
        _ => a == b,
    };
    expected.split(' ').count() == found.split(' ').count() && expected.split(' ').zip(found.split(' ')).all(is_near)
}

struct Tester {
    interpreted: Prompt,
    compiled: Prompt,
    faults: Vec<String>,
}

impl Tester {
    fn new() -> Tester {
        let [interpreted, compiled] = [INTERPRETED, EAGER].map(|settings| {
            let mut prompt = prompt(settings);
            assert_eq!(prompt.enter(SHOW), "");
            prompt
        });
        Tester { interpreted, compiled, faults: Vec::new() }
    }

    /// Compares the loops, unless the parallel one is refused. Gives the reason why no row had a result, if none did.
    fn compare(&mut self, builtin: &Builtin, program: &str) -> Result<(), String> {
        self.compiled.output.take_stderr();
        assert_eq!(self.compiled.enter(program), "", "in\n{program}");
        // This compiles the loop and calls nothing, so a built-in with effects is never run.
        let refusal = self.compiled.enter("parallel(0, False)") + &self.compiled.output.take_stderr();
        if !refusal.is_empty() {
            return Err(refusal);
        }
        self.interpreted.run(program);
        let mut outcome = Err(String::new());
        for row in 0..ROWS {
            let expected = self.interpreted.enter(&format!("parallel({row}, True)"));
            for name in ["parallel", "hot"] {
                let found = self.compiled.enter(&format!("{name}({row}, True)"));
                if !builtin.agree(&expected, &found, name == "parallel") {
                    let path = builtin.path();
                    self.faults
                        .push(format!("{path}, {name}, i = {row}:\n{program}\ngives\n{found}\nand not\n{expected}"));
                    return Ok(());
                }
            }
            outcome = if error_in(&expected).is_some() { outcome.map_err(|_| expected) } else { Ok(()) };
        }
        outcome
    }

    fn test(&mut self, builtin: &Builtin, rounds: u64) {
        let seed = builtin.path().bytes().fold(0_u64, |hash, byte| hash.wrapping_mul(31).wrapping_add(byte.into()));
        let is_ufunc = builtin.is_ufunc();
        let is_listed = RANKS.iter().any(|&ranks| builtin.is_promised(ranks));
        for (ranks, seed) in RANKS.into_iter().zip((0..).map(|k| seed.wrapping_add(k << 32))) {
            let is_promised = builtin.is_promised(ranks);
            if !is_promised && (is_listed || ranks.0 != ranks.1) {
                continue;
            }
            let writer = |round: u64| Writer::new(seed.wrapping_add(round << 40), round == 0, builtin.edges());
            let mut compare = |round| self.compare(builtin, &builtin.program(writer(round), ranks));
            match compare(0) {
                Err(reason) if is_promised || (is_ufunc && reason.contains("interpreter")) => {
                    self.faults.push(format!("{} does not compile for {ranks:?}: {reason}", builtin.path()));
                }
                Err(_) if !is_ufunc => continue,
                _ => (1..=rounds).for_each(|round| drop(compare(round))),
            }
            if !is_listed {
                break;
            }
        }
    }
}

#[test]
fn every_builtin_that_compiles_gives_what_the_interpreter_does() {
    let registry = frit_stdlib::registry();
    let described = |owner, name| Some(Builtin { owner, name, signature: registry.help(owner, name)?.signature });
    let members = |owner| registry.members(owner).into_iter().filter_map(move |name| described(owner, name));
    let mut builtins: Vec<Builtin> = OWNERS.split(' ').flat_map(members).collect();
    for (_, owner, names) in PROMISED {
        names.split_whitespace().for_each(|name| assert!(registry.help(owner, name).is_some(), "{owner}.{name}"));
    }
    let chosen = std::env::var("FRIT_BUILTINS").ok();
    builtins.retain(|each| {
        let is_chosen = |names: &String| has(names, each.name) || has(names, each.owner);
        let is_called = each.signature.contains('(') || each.owner == "ndarray";
        is_called && each.name != "print" && chosen.as_ref().is_none_or(is_chosen)
    });
    let rounds = std::env::var("FRIT_BUILTIN_ROUNDS").map_or(1, |count| count.parse().unwrap());

    let (waiting, faults) = (Mutex::new(builtins.iter()), Mutex::new(Vec::new()));
    let next = || waiting.lock().unwrap().next();
    let work = || {
        let mut tester = Tester::new();
        std::iter::from_fn(next).for_each(|builtin| tester.test(builtin, rounds));
        faults.lock().unwrap().append(&mut tester.faults);
    };
    std::thread::scope(|scope| {
        for _ in 0..std::thread::available_parallelism().map_or(1, usize::from).min(8) {
            std::thread::Builder::new().stack_size(16 << 20).spawn_scoped(scope, work).unwrap();
        }
    });
    let faults = faults.into_inner().unwrap();
    assert!(faults.is_empty(), "{} faults:\n\n{}", faults.len(), faults.join("\n\n"));
}
