//! Where an axis has its ticks, and what they say.

use super::chart::Axis;
use super::text::{Text, superscript};

pub struct Tick {
    pub fraction: f64,
    /// A minor tick has none.
    pub text: Option<Text>,
}

pub struct Ticks {
    pub all: Vec<Tick>,
    /// The factor and the offset that their texts leave out, as in `1e−7+1`.
    pub common: String,
}

/// An offset is taken out only if that saves this many digits.
const OFFSET_DIGITS: i32 = 4;

impl Axis {
    /// Ticks at round values, with at most about `most` steps between the ends.
    pub fn ticks(&self, most: f64) -> Ticks {
        let ((low, high), most) = (self.scale.ordered(), most.clamp(2.0, 9.0));
        let is_seen = |value: f64| (-1e-9..=1.0 + 1e-9).contains(&self.scale.fraction(value));
        let literal = |(value, text): (f64, Option<String>)| (value, text.as_deref().map(Text::literal));
        let (ticks, common): (Vec<_>, _) = match &self.ticks {
            Some(chosen) if chosen.iter().any(|(_, text)| text.is_some()) => (chosen.clone(), String::new()),
            Some(chosen) if self.scale.is_log => {
                (chosen.iter().map(|&(value, _)| literal((value, Some(shortest(value, 6))))).collect(), String::new())
            }
            None if self.scale.is_log && high / low > 5.0 => {
                (logarithmic(low, high, most).into_iter().map(literal).collect(), String::new())
            }
            chosen => {
                let chosen = chosen.as_ref().map(|chosen| chosen.iter().map(|(value, _)| *value).collect());
                let mut values: Vec<f64> = chosen.unwrap_or_else(|| round_values(low, high, most));
                values.retain(|&value| is_seen(value));
                let (texts, common) = self.texts(&values);
                (values.into_iter().zip(texts.into_iter().map(Some)).map(literal).collect(), common)
            }
        };
        let seen = ticks.into_iter().filter(|(value, _)| is_seen(*value));
        Ticks { all: seen.map(|(value, text)| Tick { fraction: self.scale.fraction(value), text }).collect(), common }
    }

    /// As many ticks as fit in `length`, when each needs the room that `room` gives for its text.
    pub fn fitting_ticks(&self, length: f64, room: impl Fn(&Text) -> f64) -> Ticks {
        let fits = |ticks: &Ticks| {
            let texts: Vec<(f64, f64)> =
                ticks.all.iter().filter_map(|tick| Some((tick.fraction * length, room(tick.text.as_ref()?)))).collect();
            texts.windows(2).all(|pair| (pair[1].0 - pair[0].0).abs() >= (pair[0].1 + pair[1].1) / 2.0)
        };
        (3..=9).rev().map(|most| self.ticks(f64::from(most))).find(fits).unwrap_or_else(|| self.ticks(2.0))
    }

    /// The texts of some values, all with the same decimals, and what they leave out.
    fn texts(&self, values: &[f64]) -> (Vec<String>, String) {
        let (least, greatest) = values.iter().fold((f64::MAX, f64::MIN), |(a, b), &value| (a.min(value), b.max(value)));
        let offset = if self.look.takes_offset && least < greatest { offset(least, greatest) } else { 0.0 };
        let span = if least < greatest { greatest - least } else { least.abs() };
        let size = if offset == 0.0 { least.abs().max(greatest.abs()) } else { span };
        let power = (size.log10() + 1e-9).floor();
        let is_factored = |[low, high]: [f64; 2]| (power <= low || power >= high) && power.is_finite();
        let power = if !values.is_empty() && self.look.powers.is_some_and(is_factored) { power as i32 } else { 0 };
        let unit = 10_f64.powi(power / 2) * 10_f64.powi(power - power / 2);
        let shown: Vec<f64> = values.iter().map(|value| (value - offset) / unit).collect();
        // Ticks that the user chose, such as multiples of pi, may have no exact text.
        let is_enough = |decimals: &usize| {
            let steps = 10_f64.powi(*decimals as i32);
            shown.iter().all(|value| ((value * steps).round() / steps - value).abs() <= 5e-4 * span / unit)
        };
        let decimals = (0..330).find(is_enough).unwrap_or(0);
        let text = |value: &f64| {
            let digits = format!("{:.decimals$}", value.abs());
            if *value < 0.0 && digits.contains(|c| ('1'..='9').contains(&c)) { format!("−{digits}") } else { digits }
        };
        let factor = if power == 0 { String::new() } else { format!("1e{power}") };
        let sum = match shortest_exponential(offset, 14) {
            _ if offset == 0.0 => String::new(),
            text => format!("{}{}", if offset > 0.0 { "+" } else { "" }, text.strip_suffix("e0").unwrap_or(&text)),
        };
        (shown.iter().map(text).collect(), (factor + &sum).replace('-', "−"))
    }
}

/// The leading digits that two values share, by matplotlib's rule, or 0 if they are few.
fn offset(least: f64, greatest: f64) -> f64 {
    if least <= 0.0 && greatest >= 0.0 {
        return 0.0;
    }
    let (near, far) = (least.abs().min(greatest.abs()), least.abs().max(greatest.abs()));
    let steps = |value: f64, power: i32| (value / 10_f64.powi(power) * (1.0 + 1e-15)).floor();
    let top = far.log10().ceil() as i32;
    let above = |gap: f64| {
        (top - 18..=top)
            .rev()
            .find(|&power| steps(far, power) - steps(near, power) > gap)
            .map_or(top, |power| power + 1)
    };
    // Values that straddle a round number share that, though they have no digit in common.
    let power = if (far - near) / 10_f64.powi(above(0.0)) <= 1e-2 { above(1.0) } else { above(0.0) };
    let shared = steps(far, power);
    if shared >= 10_f64.powi(OFFSET_DIGITS - 1) { (shared * 10_f64.powi(power)).copysign(least) } else { 0.0 }
}

fn round_values(low: f64, high: f64, most: f64) -> Vec<f64> {
    let least_step = (high - low) / most;
    let unit = 10_f64.powf(least_step.log10().floor());
    let is_enough = |multiple: &f64| multiple * unit >= least_step * (1.0 - 1e-9);
    let step = unit * [1.0, 2.0, 2.5, 5.0].into_iter().find(is_enough).unwrap_or(10.0);
    (0..12).map(|count| ((low / step - 1e-9).ceil() + f64::from(count)) * step).collect()
}

fn logarithmic(low: f64, high: f64, most: f64) -> Vec<(f64, Option<String>)> {
    let decades = high.log10() - low.log10();
    let stride = (decades / most).ceil().max(1.0) as i32;
    let mut ticks = Vec::new();
    for power in low.log10().floor() as i32..=high.log10().ceil() as i32 {
        for digit in 1..if stride == 1 { 10 } else { 2 } {
            let value = f64::from(digit) * 10_f64.powi(power);
            let text = match digit {
                1 | 2 | 5 if decades < 2.0 && most >= 3.0 * decades => Some(shortest(value, 1)),
                1 if power % stride == 0 => Some(format!("10{}", superscript(&power.to_string()).unwrap_or_default())),
                _ => None,
            };
            ticks.extend((text.is_some() || decades < 40.0).then_some((value, text)));
        }
    }
    ticks
}

/// The value to so many digits, without trailing zeros.
pub fn shortest(value: f64, digits: usize) -> String {
    let exponential = shortest_exponential(value, digits - 1);
    let is_plain = value == 0.0 || (1e-4..1e6).contains(&value.abs());
    let text = exponential.parse::<f64>().ok().filter(|_| is_plain).map_or(exponential, |rounded| rounded.to_string());
    text.replacen('-', "−", usize::from(value < 0.0))
}

fn shortest_exponential(value: f64, decimals: usize) -> String {
    let text = format!("{value:.decimals$e}");
    text.parse::<f64>().map_or(text, |rounded| format!("{rounded:e}"))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::plot::chart::Look;
    use crate::plot::scale::Scale;

    fn texts(start: f64, end: f64, is_log: bool) -> String {
        let scale = Scale::new(start, end, is_log);
        let look = Look { takes_offset: true, powers: Some([-5.0, 6.0]), ..Look::default() };
        let ticks =
            Axis { scale, label: Default::default(), ticks: None, look, grid: None, has_minor_grid: false }.ticks(5.0);
        let texts = ticks.all.into_iter().filter_map(|tick| Some(tick.text?.to_unicode()));
        texts.chain([ticks.common]).collect::<Vec<_>>().join(" ").trim_end().to_owned()
    }

    #[test]
    fn ticks_are_round_and_have_the_digits_that_they_need() {
        assert_eq!(texts(-1.1, 1.1, false), "−1.0 −0.5 0.0 0.5 1.0");
        assert_eq!(texts(0.0, 1.2, false), "0.00 0.25 0.50 0.75 1.00");
        assert_eq!(texts(0.0, 1e9, false), "0.0 0.2 0.4 0.6 0.8 1.0 1e9");
        assert_eq!(texts(1000.0, 1000.04, false), "0.00 0.01 0.02 0.03 0.04 +1e3");
        assert_eq!(texts(1.0, 1.0 + 4e-7, false), "0 1 2 3 4 1e−7+1");
        assert_eq!(texts(-1e6 - 2.0, -1e6 + 2.0, false), "−2 −1 0 1 2 −1e6");
        assert_eq!(texts(2000.0, 2020.0, false), "2000 2005 2010 2015 2020");
        assert_eq!(texts(1e-3, 20.0, true), "10⁻³ 10⁻² 10⁻¹ 10⁰ 10¹");
        assert_eq!(texts(0.9, 22.0, true), "1 2 5 10 20");
    }

    #[test]
    fn any_two_ends_give_a_few_ticks() {
        let ends = [0.0, 5e-324, 1e-300, 1.0, 1.0 + 1e-15, -1.0, 1e300, f64::MAX, f64::MIN, f64::INFINITY, f64::NAN];
        for (start, end) in ends.into_iter().flat_map(|start| ends.map(|end| (start, end))) {
            for is_log in [false, true] {
                let count = texts(start, end, is_log).split_whitespace().count();
                assert!((1..=12).contains(&count), "{count} ticks from {start} to {end}, log {is_log}");
            }
        }
    }
}
