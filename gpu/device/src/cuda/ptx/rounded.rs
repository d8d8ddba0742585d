//! Correctly rounded `F32` quotients and roots, for several lanes at once.
//!
//! The driver gives each `div.rn` and `sqrt.rn` a branch of its own, which keeps the lanes from overlapping. Here they all
//! refine the hardware's estimate by Markstein's method, share a reciprocal where they can, and take one branch.

use frit_kernel::{Compare, Const, Ty};

use super::emitter::{Emitter, Lanes, Operand, emit};

/// Above this, the residual of a step is exact, since its last place is no lower than a subnormal's.
const SMALLEST: f64 = 1.0 / (1_u128 << 100) as f64;

fn float(value: f64) -> Operand {
    Operand::Immediate(Const::float(Ty::F32, value))
}

impl Emitter<'_> {
    pub fn quotients(&mut self, dividends: &[Operand], divisors: &[Operand]) -> Lanes {
        let (mut results, mut tested) = (Lanes::new(), Vec::new());
        let mut last: Option<[Operand; 3]> = None;
        for (&a, &b) in dividends.iter().zip(divisors) {
            let known = last.filter(|known| known[0] == b);
            let [_, minus_b, reciprocal] = *last.insert(known.unwrap_or_else(|| {
                let (minus_b, estimate) = (self.single("neg", &[b]), self.single("rcp.approx.ftz", &[b]));
                let error = self.single("fma.rn", &[minus_b, estimate, float(1.0)]);
                [b, minus_b, self.single("fma.rn", &[estimate, error, estimate])]
            }));
            let rough = self.single("mul.rn", &[a, reciprocal]);
            let residual = self.single("fma.rn", &[minus_b, rough, a]);
            let quotient = self.single("fma.rn", &[residual, reciprocal, rough]);
            // A divisor that is out of range makes the quotient zero or NaN, and so does an overflow on the way.
            tested.extend([a, quotient].map(|value| self.single("abs", &[value])));
            results.push(quotient);
        }
        self.unless_all_reach(&tested, SMALLEST, |emitter| {
            for ((result, a), b) in results.iter().zip(dividends).zip(divisors) {
                emit!(emitter, "div.rn.f32 {result}, {a}, {b}");
            }
        });
        results
    }

    pub fn roots(&mut self, squares: &[Operand]) -> Lanes {
        // Zero, infinity and negative numbers give NaN. So do subnormals, but a negative one only thanks to the `abs`.
        let root = |&square: &Operand| {
            let estimate = self.single("rsqrt.approx.ftz", &[square]);
            let size = self.single("abs", &[estimate]);
            let (rough, half) =
                (self.single("mul.rn", &[estimate, square]), self.single("mul.rn", &[size, float(0.5)]));
            let minus_rough = self.single("neg", &[rough]);
            let residual = self.single("fma.rn", &[minus_rough, rough, square]);
            self.single("fma.rn", &[residual, half, rough])
        };
        let results: Lanes = squares.iter().map(root).collect();
        self.unless_all_reach(&results, SMALLEST.sqrt(), |emitter| {
            results.iter().zip(squares).for_each(|(result, square)| emit!(emitter, "sqrt.rn.f32 {result}, {square}"));
        });
        results
    }

    fn single(&mut self, opcode: &str, operands: &[Operand]) -> Operand {
        self.compute(Ty::F32, format_args!("{opcode}.f32"), operands)
    }

    /// Takes the cold path if any value is below `least`, or is NaN.
    fn unless_all_reach(&mut self, values: &[Operand], least: f64, path: impl FnOnce(&mut Self)) {
        let mut all = self.compare(Compare::Ge, Ty::F32, values[0], float(least));
        for &value in &values[1..] {
            let reaches = self.compare(Compare::Ge, Ty::F32, value, float(least));
            all = self.compute(Ty::Bool, "and.pred", &[all, reaches]);
        }
        let any_short = self.compute(Ty::Bool, "not.pred", &[all]);
        self.cold_path(any_short, path);
    }
}
