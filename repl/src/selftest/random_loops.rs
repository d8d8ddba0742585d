//! Seeded loops of views and writes whose slices depend on the counter, run by each team and by the interpreter.
//! Invariant: the values are small integers, so every order of a sum gives the same result.

use std::rc::Rc;

use frit_gpu::Runtime;
use frit_interp::Captured;
use frit_loops::{Settings, Team};

use super::compare::{self, Verdict};
use crate::assist::path::is_in_name;
use crate::session::Session;

/// The iterations of the outermost loop.
pub const ITERATIONS: [u32; 3] = [1, 70, 3000];

const START: &str = "import numpy as np
M = 1009
def fresh(seed, *shape): return ((np.arange(np.prod(shape)) + seed) ** 3 // 7 % M).reshape(shape)
def check(x): return int(np.sum(np.ravel(x) * np.arange(1, np.size(x) + 1)))
def mix(x, y):
    before = (x * 2 + y) % M
    x += y
    x %= M
    return before
";

/// `k` is the counter. It stays between 1 and `n - 2`.
const LENGTHS: [&[&str]; 5] = [
    &[":", "::-1"],
    &["1:", ":-1", "-2::-1"],
    &[":k", "1:k + 1", "n - k:", "k:0:-1"],
    &["k:", ":n - k", "k - 1:-1", ":k - 1:-1"],
    &["k - 1:k + 2", ":3", "-3:"],
];

/// `V` is a view of one axis and `M` of two, and `v` and `m` are expressions of those shapes. `W` and `w` have the
/// second of the two lengths. `E` is an element, `e` a number, `P` a position and `B` the body of a block.
const STATEMENTS: [&str; 27] = [
    "V = v",
    "V = v",
    "V = v",
    "M = m",
    "M = m",
    "M = w",
    "V += v; V %= Q",
    "M ^= m",
    "M = e",
    "E = e",
    "E += e % 3",
    "s = e",
    "s = (s + e) % Q",
    "V = (m @ w) % Q",
    "V = np.sum(m, axis=1) % Q",
    "W = m.max(axis=0)",
    "V = mix(V, v)",
    "u, y = y, u",
    "u = (y + a[P]) % Q",
    "new = np.zeros((n, n), int); new += (b + a[::-1]) % Q; a, b = new, a",
    "row = a[P]; row[1:] = (row[:-1] + e) % Q",
    "u[u > 500] = (u[u > 500] + y[u > 500]) % 700",
    "big = a > b; a[big] -= b[big]; b[big] = e",
    "kept.append(e)",
    "if e % 3 == 0:B",
    "for j in range(1, k):B",
    "for j in range(1, n - 1):B",
];

/// Bodies whose iterations are independent, or only just not.
const ROWS: [&str; 8] = [
    "a[j] = (b[j] + a[j, ::-1]) % Q",
    "a[j, :j] = (b[j, :j] + a[j - 1, :j]) % Q",
    "u[j] = (a[j] @ y + u[j]) % Q",
    "y[j] = np.sum(b[:j, j] * u[:j]) % Q",
    "b[1:, j] = (b[:-1, j] + a[k, j]) % Q",
    "t = (a[j] + y) % Q; b[j] = t[::-1]; s = t[j]",
    "a[j, k] = (a[k, j] + a[j, :k] @ a[k, :k]) % Q",
    "u[j] = (u[j - 1] + e) % Q",
];

struct Writer {
    state: u64,
    /// Those of the statement at hand.
    lengths: [usize; 2],
    depth: usize,
}

impl Writer {
    fn below(&mut self, count: usize) -> usize {
        self.state = self.state.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
        (self.state >> 33) as usize % count
    }

    fn one_of(&mut self, templates: &[&str]) -> String {
        let template = templates[self.below(templates.len())];
        let mut before = ' ';
        let words = template.char_indices().map(|(at, letter)| {
            let is_alone =
                !is_in_name(std::mem::replace(&mut before, letter)) && !template[at + 1..].starts_with(is_in_name);
            if is_alone { self.part(letter) } else { letter.to_string() }
        });
        words.collect()
    }

    fn part(&mut self, letter: char) -> String {
        match letter {
            'V' => self.one_of(&["u[R]", "y[R]", "a[P, R]", "b[P, R]", "a[R, P]", "b[R, P]"]),
            'W' => self.one_of(&["u[C]", "y[C]", "a[P, C]", "b[C, P]"]),
            'M' => self.one_of(&["a[R, C]", "b[R, C]", "a[R, C]", "b.T[R, C]"]),
            'v' => self.one_of(&["(+V)", "((V + V) % Q)", "((V * e + V) % Q)", "np.maximum(v, V)", "abs(V - e)"]),
            'w' => self.one_of(&["(+W)", "((W + e) % Q)"]),
            'm' => {
                self.one_of(&["M", "((M + M) % Q)", "((M + w) % Q)", "(np.outer(V, W) % Q)", "np.where(M > 400, m, e)"])
            }
            'E' => self.one_of(&["u[P]", "y[P]", "a[P, P]", "b[P, P]"]),
            'e' => self.one_of(&["s", "k", "E", "E", "(V.sum() % Q)", "(np.dot(V, V) % Q)", "M.min()", "np.argmax(V)"]),
            'P' => self.one_of(&["k", "k", "k - 1", "k + 1", "0", "-1", "-k"]),
            'R' => self.one_of(LENGTHS[self.lengths[0]]),
            'C' => self.one_of(LENGTHS[self.lengths[1]]),
            'Q' => "M".into(),
            'B' if self.depth == 0 => self.block(1),
            'B' => " pass".into(),
            _ => letter.into(),
        }
    }

    fn statement(&mut self) -> String {
        self.lengths = [(); 2].map(|()| self.below(LENGTHS.len()));
        let template = STATEMENTS[self.below(STATEMENTS.len())];
        match template.strip_suffix('B').filter(|head| head.starts_with("for")) {
            Some(head) => format!("{head} {}", self.one_of(&ROWS)),
            // Both halves of an update must name the same view.
            None if let Some((first, _)) = template.split_once("; V") => {
                let first = self.one_of(&[first]);
                format!("{first}; {} %= M", first.split(" +=").next().unwrap_or_default())
            }
            None => self.one_of(&[template]),
        }
    }

    fn block(&mut self, depth: usize) -> String {
        let outer = std::mem::replace(&mut self.depth, depth);
        let indent = "    ".repeat(depth + 1);
        let lines = (0..=self.below(4 - 2 * depth)).map(|_| format!("\n{indent}{}", self.statement())).collect();
        self.depth = outer;
        lines
    }
}

fn program(seed: u64, iterations: u32) -> String {
    let mut writer =
        Writer { state: seed.wrapping_mul(0x9e3779b97f4a7c15) + u64::from(iterations), lengths: [0; 2], depth: 0 };
    let (n, head) = match (iterations, writer.below(2)) {
        (..100, 0) => (iterations + 4, format!("for k in range(1, {}):", iterations + 1)),
        _ => ([7, 40][writer.below(2)], format!("for i in range({iterations}):\n    k = i % (n - 2) + 1")),
    };
    let body = writer.block(0);
    let arrays = "a, b, u, y, s, kept = fresh(9, n, n), fresh(21, n, n), fresh(40, n), fresh(77, n), np.int64(5), []";
    // A loop is not compiled in its first iteration, unless a loop around it is.
    let around = if iterations == 1 { "for again in range(3):\n " } else { "" };
    let whole =
        format!("{around}{}", format!("{head}{body}").replace('\n', if iterations == 1 { "\n " } else { "\n" }));
    let lines = format!("n = {n}\n{arrays}\nfirst = a\n{whole}\nprint(*map(check, (a, b, u, y, s, first, kept)))");
    match writer.below(2) {
        0 => format!("{START}{lines}\n"),
        _ => format!("{START}def main():\n    {}\nmain()\n", lines.replace('\n', "\n    ")),
    }
}

pub fn check(seed: u64, iterations: u32, runtime: &Rc<Runtime>) -> Verdict {
    let text = program(seed, iterations);
    let run = |runtime: &Rc<Runtime>, settings: Settings| {
        let printed = Captured::default();
        let mut session = Session::over(runtime.clone(), frit_stdlib::registry(), Box::new(printed.clone()));
        *session.interp.state() = settings;
        let (outcome, verdicts) = session.interp.watching_loops(|interp| interp.run_input("loop", &text));
        match (outcome, verdicts.first().filter(|(_, verdict)| !verdict.contains("It runs as"))) {
            (Err(error), _) => Err(format!("{:?}: {}", settings.team, session.interp.render_error(&error, false))),
            (_, Some((_, verdict))) if settings.team.is_some() => Err(format!("{:?}: {verdict}", settings.team)),
            _ => Ok(printed.take_stdout()),
        }
    };
    let expected = run(runtime, Settings { hot_after: u64::MAX, ..Settings::default() })?;
    let has_warps = runtime.device().is_ok_and(|device| device.target().has_warps());
    for team in [if has_warps { Team::Block } else { Team::Thread }, Team::Grid] {
        let found = run(runtime, Settings { hot_after: 1, team: Some(team), ..Settings::default() })?;
        compare::outputs(&found, &expected).map_err(|fault| format!("{team:?}: {fault}"))?;
    }
    Ok(())
}
