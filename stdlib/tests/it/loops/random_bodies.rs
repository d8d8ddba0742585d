//! Seeded random loop bodies, run compiled and interpreted.

use super::{EAGER, INTERPRETED, class_of, prompt};

const SETUP: &str = "
def helper(p, q=2):
    if p > q:
        return p - q, q
    for k in range(3):
        if k * q > p:
            break
    return q, k
ints, floats = arange(12) * 7 % 11 - 3, sin(arange(12.0)) * 5
bytes_, singles, table = (arange(12) * 37).astype(uint8), floats.astype(float32), zeros((12, 6))
narrow, shared = ints.astype(int32) * 3, arange(12.0)
listed = [k * k % 5 for k in range(12)]
";

struct Writer {
    state: u64,
    /// A sequential body may do anything. A parallel one keeps clear of errors.
    is_sequential: bool,
    loops: usize,
}

#[rustfmt::skip]
impl Writer {
    fn below(&mut self, count: usize) -> usize {
        self.state = self.state.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
        (self.state >> 33) as usize % count
    }

    /// Picks a template, and fills each `I` with an integer, `F` with a float and `C` with a condition.
    fn expand(&mut self, common: &[&str], sequential: &[&str], depth: usize) -> String {
        let choices = [common, if self.is_sequential && self.below(4) == 0 { sequential } else { &[] }].concat();
        let template = choices[self.below(choices.len())];
        let part = |letter| match letter {
            'I' => self.int(depth),
            'F' => self.float(depth),
            'C' => self.condition(depth),
            other => other.to_string(),
        };
        template.chars().map(part).collect()
    }

    fn int(&mut self, depth: usize) -> String {
        let Some(depth) = depth.checked_sub(self.below(2) + 1) else {
            return self.expand(&["i", "m", "n", "m", "n", "0", "1", "3", "(-2)", "ints[i]", "narrow[i]"], &["bytes_[i]", "2**61"], 0);
        };
        self.expand(&[
            "(I + I)", "(I - I)", "(I % 97 * I)", "(I // (I % 5 + 1))", "(I % (-1 - I % 7))", "(I & I)", "(I ^ I | I)",
            "(I >> I % 4)", "(I << 2)", "min(I, I)", "max(I, I)", "abs(I)", "(-I)", "(I if C else I)", "ints[I % 24 - 12]",
            "listed[I % 12]", "int(F % 50)", "helper(I, I)[1]", "(I, I, 5)[I % 3]", "len(ints[I:I])", "(I or I)",
            "sum(k + I for k in range(I % 4))", "len(range(I, I, I % 3 * 2 - 3))", "int(C)",
        ], &["(I * I)", "(I // I)", "ints[I]", "(I ** 3)", "(I << I % 70)", "round(F)"], depth)
    }

    fn float(&mut self, depth: usize) -> String {
        let Some(depth) = depth.checked_sub(self.below(2) + 1) else {
            return self.expand(&["x", "y", "0.5", "(-1.25)", "floats[i]", "singles[i]"], &["m"], 0);
        };
        self.expand(&[
            "(F + F)", "(F - I)", "(F * F)", "(F / (abs(F) + 1))", "(I / 8)", "math.sqrt(abs(F))", "min(F, F)",
            "max(F, 0.0)", "(F if C else F)", "floats[I % 12]", "(F % 3)", "(F // 0.75)", "np.maximum(F, F)",
        ], &["(F / F)", "math.log(F)", "math.cos(F)", "np.exp(F)", "(F ** I)", "(F ** 0.5)", "float32(F)"], depth)
    }

    fn condition(&mut self, depth: usize) -> String {
        let Some(depth) = depth.checked_sub(1) else { return self.expand(&["(m < n)", "(i % 3 == 0)", "(x > 0)"], &[], 0) };
        let forms = ["(I < I)", "(I >= I)", "(I != I)", "(F <= F)", "(C and C)", "(C or C)", "(not C)", "(0 <= I < I)", "(I in (I, 2))"];
        self.expand(&forms, &[], depth)
    }

    fn block(&mut self, indent: usize) -> String {
        (0..1 + self.below(3)).map(|_| self.statement(indent)).collect()
    }

    fn statement(&mut self, indent: usize) -> String {
        let margin = "    ".repeat(indent);
        match self.below(if indent < 4 { 9 } else { 5 }) {
            5 | 6 => {
                let (first, second) = (self.condition(2), self.condition(2));
                let [a, b, c] = [(); 3].map(|()| self.block(indent + 1));
                format!("{margin}if {first}:\n{a}{margin}elif {second}:\n{b}{margin}else:\n{c}")
            }
            kind @ (7 | 8) => {
                let head = match kind {
                    7 => self.expand(&["for n in range(I % 4):", "for m in range(I % 5, -2, -2):", "for y in floats[I % 12 :: 5]:", "for m in (I, 4):"], &[], 2),
                    _ => format!("w{indent} = 0\n{margin}while w{indent} < 3 and {}:\n{margin}    w{indent} += 1", self.condition(2)),
                };
                self.loops += 1;
                let body = self.block(indent + 1);
                self.loops -= 1;
                format!("{margin}{head}\n{body}{margin}else:\n{margin}    x += 1\n")
            }
            _ => {
                let jump = if self.loops > 0 { "if C: break" } else { "if C: continue" };
                let mut common = vec![
                    "m = I % 1000", "n = I % 64 - 32", "m, n = n, I % 50", "x = F % 100", "y = min(max(F, -9.0), 9.0)", jump,
                    "if C: continue", "table[i, I % 6] = F", "table[i, I % 6] += I", "total += int(I)", "total += ints[I % 12]", "best = max(best, F)",
                ];
                if !self.is_sequential {
                    common.extend(["work[I % 7] = F", "table[i, :3] += work[I % 4 :][:3] * vector", "vector = vector[::-1] + F",
                        "vector[I % 3] = work.max()", "work = work * 0.5 + I", "counts[I % 4] += 1",
                        "y = I % 9", "row[I % 3] = I", "row[I % 3] = F", "x = row[I % 3] % 7", "shared[I % 12] = F",
                        "shared[i] += shared[I % 12] % 5", "shared[i * 5 % 12] = I", "if x > top: top, place = x, i"]);
                }
                let sequential = ["total += I", "m = I", "m *= I", "x = F", "n = F", "ints[I % 12], floats[i] = I, F", "bytes_[i] = I",
                    "listed[I % 12] = I", "singles[I % 12] *= F", "if C: print(m, x)", "assert C or C or C"];
                format!("{margin}{}\n", self.expand(&common, &sequential, 3))
            }
        }
    }
}

fn compare(is_sequential: bool, head: &str, shown: &str) {
    let (mut compiled, mut interpreted) = (prompt(EAGER), prompt(INTERPRETED));
    let seeds = std::env::var("FRIT_LOOP_SEEDS").map_or(12, |count| count.parse().unwrap());
    for seed in 0..seeds {
        let mut writer = Writer { state: seed, is_sequential, loops: 0 };
        let program = format!("{SETUP}{head}{}{}", writer.block(1), writer.block(1));
        let [found, expected] =
            [&mut compiled, &mut interpreted].map(|prompt| [prompt.enter(&program), prompt.enter(shown)]);
        let notices = compiled.output.take_stderr();
        assert!(!notices.contains("in the interpreter"), "seed {seed}: {notices}\n{program}");
        let is_mistyped = ["SyntaxError", "IndentationError", "NameError"].contains(&class_of(&expected[0]));
        assert!(!is_mistyped, "seed {seed}: {}\n{program}", expected[0]);
        assert_eq!(found, expected, "seed {seed}:\n{program}");
    }
}

#[test]
fn parallel_bodies_give_what_the_interpreter_does() {
    let head = "total, best, top, place, counts = 0, -1e9, -1e9, None, zeros(4, int)\nfor i in prange(12):\n    \
                m, n, x, y, work, vector = i, 2, 0.25, floats[i], zeros(7 + len(ints)), ones(3)\n    \
                row = [1] * len(ints)\n";
    compare(false, head, "(table + 0).tolist(), (shared + 0).tolist(), int(total), best, top, place, counts");
}

#[test]
fn sequential_bodies_give_what_the_interpreter_does() {
    let head = "total, best, m, n, x, y = 0, -1e9, 1, 2, 0.25, 3.0\nfor i in range(12):\n";
    compare(
        true,
        head,
        "i, m, n, x, y, total, best, listed, [a.tolist() for a in (ints, floats, bytes_, singles, table)]",
    );
}
