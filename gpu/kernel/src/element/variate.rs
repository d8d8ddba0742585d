//! Random variates that take an unknown number of draws, as IR.
//!
//! Invariant: a variate depends only on its block of the stream, so a seed gives the same values on every device.

use super::num::Num;
use super::random::{Distribution, Draws};
use crate::DType;
use crate::ir::{Ty, Val};
use crate::maths::{exp, gammaln, log, log1p};

/// A family of distributions. Parameters outside its domain give an unspecified value, in a bounded time.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Variate {
    /// Of a shape, with scale 1.
    Gamma,
    /// Of a mean.
    Poisson,
    /// Of a number of trials and the chance of each.
    Binomial,
    /// Of the numbers of good items, of bad ones, and of those drawn.
    Hypergeometric,
}

/// An attempt succeeds at least two times in three, so only parameters that are not numbers use all of these.
const MOST_ATTEMPTS: u32 = 64;
/// Below this mean, a count is found by adding up probabilities from zero, which is quicker than rejection.
const SMALL_MEAN: f64 = 16.0;
/// No uniform draw is close enough to 1 to reach this count from a small mean, unless rounding has lost the sum.
const LONGEST_SEARCH: f64 = 100.0;
/// Past this many items, the difference of their log factorials has lost 9 digits.
const LARGE_POPULATION: f64 = 1e6;
/// A draw's number goes in the top byte of its substream, which no loop's iteration reaches.
const NUMBER_SHIFT: u32 = 56;

/// One element's supply of draws: a block of the stream, in as many substreams as it needs.
#[derive(Clone, Copy)]
struct Source<'b> {
    key: Val<'b>,
    block: Val<'b>,
    substream: Val<'b>,
}

impl<'b> Source<'b> {
    fn pair(self, distribution: Distribution, number: Val<'b>) -> [Val<'b>; 2] {
        let substream = self.substream | ((number + 1).to(Ty::U64) << NUMBER_SHIFT);
        let draws = Draws { distribution, dtype: DType::Float64, key: self.key, first_block: self.block, substream };
        [0, 1].map(|position| draws.at(self.key.lit(position)).re)
    }

    /// The first candidate that is accepted. `attempt` is given its number, and returns a candidate and the verdict.
    fn first_accepted(self, attempt: impl FnOnce(Val<'b>) -> (Val<'b>, Val<'b>)) -> Val<'b> {
        let b = self.key.builder();
        let chosen = b.variable(b.float(Ty::F64, 0.0));
        b.block(|done| {
            b.range(b.int(Ty::U32, 0), MOST_ATTEMPTS, 1, |number| {
                let (candidate, is_accepted) = attempt(number);
                chosen.set(candidate);
                b.leave_if(is_accepted, done);
            });
        });
        chosen.get()
    }
}

impl Variate {
    pub fn named(name: &str) -> Option<Variate> {
        Some(match name {
            "gamma" => Variate::Gamma,
            "poisson" => Variate::Poisson,
            "binomial" => Variate::Binomial,
            "hypergeometric" => Variate::Hypergeometric,
            _ => return None,
        })
    }

    /// How many it takes.
    pub fn parameters(self) -> usize {
        match self {
            Variate::Gamma | Variate::Poisson => 1,
            Variate::Binomial => 2,
            Variate::Hypergeometric => 3,
        }
    }

    /// The type of its values.
    pub fn dtype(self) -> DType {
        if self == Variate::Gamma { DType::Float64 } else { DType::Int64 }
    }

    /// The variate of one block of a stream, as [`Draws`] names it. The parameters are `F64`s of one lane.
    pub fn draw<'b>(self, key: Val<'b>, block: Val<'b>, substream: Val<'b>, parameters: &[Val<'b>]) -> Num<'b> {
        let source = Source { key, block, substream };
        let value = match self {
            Variate::Gamma => gamma(source, parameters[0]),
            Variate::Poisson => poisson(source, parameters[0]),
            Variate::Binomial => binomial(source, parameters[0], parameters[1]),
            Variate::Hypergeometric => hypergeometric(source, parameters[0], parameters[1], parameters[2]),
        };
        Num::real(DType::Float64, value).cast(self.dtype())
    }
}

/// Marsaglia and Tsang's method (2000): the cube of a shifted normal draw. A shape under 1 is raised by 1, and the
/// result scaled back by a power of a uniform draw.
fn gamma<'b>(source: Source<'b>, shape: Val<'b>) -> Val<'b> {
    let is_small = shape.lt(1.0);
    let d = is_small.select(shape + 1.0, shape) - 1.0 / 3.0;
    let c = 1.0 / (9.0 * d).sqrt();
    source.first_accepted(|attempt| {
        let [x, _] = source.pair(Distribution::Normal, attempt * 2);
        let [u, scale] = source.pair(Distribution::Uniform, attempt * 2 + 1);
        let root = 1.0 + c * x;
        let cube = root * root * root;
        let is_accepted = root.gt(0.0) & log(u).lt(0.5 * x * x + d * (1.0 - cube + log(cube)));
        (d * cube * is_small.select(exp(log(scale) / shape), 1.0), is_accepted)
    })
}

fn poisson<'b>(source: Source<'b>, mean: Val<'b>) -> Val<'b> {
    let mode = mean.floor();
    let count = Count { mean, variance: mean, mode, most: mean.lit(f64::INFINITY) };
    count.draw(source, || -mean, |k| mean / (k + 1.0), |d| d * log(mean / (mode + 1.0)) - factorial_curve(mode, d))
}

fn binomial<'b>(source: Source<'b>, trials: Val<'b>, chance: Val<'b>) -> Val<'b> {
    let counts_failures = chance.gt(0.5);
    let p = counts_failures.select(1.0 - chance, chance);
    let (mean, odds) = (trials * p, p / (1.0 - p));
    let mode = (mean + p).floor();
    let count = Count { mean, variance: mean * (1.0 - p), mode, most: trials }.draw(
        source,
        || trials * log1p(-p),
        |k| odds * (trials - k) / (k + 1.0),
        |d| {
            let slope = log(odds * (trials - mode + 1.0) / (mode + 1.0));
            d * slope - factorial_curve(mode, d) - factorial_curve(trials - mode, -d)
        },
    );
    counts_failures.select(trials - count, count)
}

/// Counts the rarer kind of item in the smaller of the sample and the rest, so that the count can be zero.
fn hypergeometric<'b>(source: Source<'b>, good: Val<'b>, bad: Val<'b>, sample: Val<'b>) -> Val<'b> {
    let (total, rare, common) = (good + bad, lesser(good, bad), good + bad - lesser(good, bad));
    let drawn = lesser(sample, total - sample);
    let mean = drawn * rare / total;
    let variance = mean * common * (total - drawn) / (total * (total - 1.0));
    let mode = ((drawn + 1.0) * (rare + 1.0) / (total + 2.0)).floor();
    let count = Count { mean, variance, mode, most: lesser(rare, drawn) }.draw(
        source,
        || {
            let small = log_factorial(common) - log_factorial(common - drawn) + log_factorial(total - drawn)
                - log_factorial(total);
            // The chance is the same with the two counts swapped, and the smaller one loses fewer digits.
            let (few, many) = (lesser(rare, drawn), rare.lt(drawn).select(drawn, rare));
            let large =
                few * log1p(-many / (total + 1.0)) + factorial_curve(total, -few) - factorial_curve(total - many, -few);
            total.lt(LARGE_POPULATION).select(small, large)
        },
        |k| (rare - k) * (drawn - k) / ((k + 1.0) * (common - drawn + k + 1.0)),
        |d| {
            let (rising, falling) = ([mode, common - drawn + mode], [rare - mode, drawn - mode]);
            let slope = log((falling[0] + 1.0) * (falling[1] + 1.0) / ((rising[0] + 1.0) * (rising[1] + 1.0)));
            let curves = |[a, b]: [Val<'b>; 2], d| factorial_curve(a, d) + factorial_curve(b, d);
            d * slope - curves(rising, d) - curves(falling, -d)
        },
    );
    let rare_in_sample = drawn.lt(sample).select(rare - count, count);
    good.gt(bad).select(sample - rare_in_sample, rare_in_sample)
}

fn lesser<'b>(a: Val<'b>, b: Val<'b>) -> Val<'b> {
    a.lt(b).select(a, b)
}

fn log_factorial(k: Val<'_>) -> Val<'_> {
    k.builder().call("log_factorial", &[k], |_, args| vec![gammaln(args[0] + 1.0)])[0]
}

/// `log((n + d)! / n!) - d log(n + 1)`, for `n` from 15 up. The two log factorials themselves would cancel when `n` is
/// huge; here the error is in proportion to `d` alone. Stirling's series is off by 3e-4 at 0!, and by 1e-9 from 6! on.
fn factorial_curve<'b>(n: Val<'b>, d: Val<'b>) -> Val<'b> {
    let series = |x: Val<'b>| (1.0 / 12.0 - (1.0 / 360.0 - 1.0 / 1260.0 / (x * x)) / (x * x)) / x;
    let from = n + 1.0;
    (from + d - 0.5) * log1p(d / from) - d + series(from + d) - series(from)
}

/// A log-concave distribution of the whole numbers from zero to `most`.
struct Count<'b> {
    mean: Val<'b>,
    variance: Val<'b>,
    mode: Val<'b>,
    most: Val<'b>,
}

impl<'b> Count<'b> {
    /// `log_first` is log P(0), `ratio(k)` is P(k + 1) / P(k), and `log_weight(d)` is log(P(mode + d) / P(mode)).
    fn draw(
        self,
        source: Source<'b>,
        log_first: impl FnOnce() -> Val<'b>,
        ratio: impl FnOnce(Val<'b>) -> Val<'b>,
        log_weight: impl Fn(Val<'b>) -> Val<'b>,
    ) -> Val<'b> {
        let b = self.mean.builder();
        let count = b.variable(self.mean.lit(0.0));
        b.if_else(
            self.mean.ge(SMALL_MEAN),
            || count.set(self.by_ratio_of_uniforms(source, log_weight)),
            || count.set(self.by_inversion(source, exp(log_first()), ratio)),
        );
        count.get()
    }

    fn by_inversion(&self, source: Source<'b>, first: Val<'b>, ratio: impl FnOnce(Val<'b>) -> Val<'b>) -> Val<'b> {
        let b = first.builder();
        let [u, _] = source.pair(Distribution::Uniform, b.int(Ty::U32, 0));
        let (count, term, left) = (b.variable(first.lit(0.0)), b.variable(first), b.variable(u));
        let last = lesser(self.most, first.lit(LONGEST_SEARCH));
        b.repeat(|done| {
            b.leave_if(!(left.get().ge(term.get()) & count.get().lt(last)), done);
            left.set(left.get() - term.get());
            term.set(term.get() * ratio(count.get()));
            count.set(count.get() + 1.0);
        });
        count.get()
    }

    /// Stadlober's method (1989), with a hat of width sqrt(8 / e) deviations plus 3 - sqrt(12 / e).
    fn by_ratio_of_uniforms(&self, source: Source<'b>, log_weight: impl Fn(Val<'b>) -> Val<'b>) -> Val<'b> {
        let (slope, margin) = ((8.0 / std::f64::consts::E).sqrt(), 3.0 - (12.0 / std::f64::consts::E).sqrt());
        let width = slope * (self.variance + 0.5).sqrt() + margin;
        source.first_accepted(|attempt| {
            let [u, v] = source.pair(Distribution::Uniform, attempt);
            let u = 1.0 - u;
            let k = (self.mean + 0.5 + width * (v - 0.5) / u).floor();
            (k, k.ge(0.0) & k.le(self.most) & (2.0 * log(u)).le(log_weight(k - self.mode)))
        })
    }
}
