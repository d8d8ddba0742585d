//! The text of each element of a printed array, and of a float on its own.
//! Invariant: the elements shown decide one notation and one width for them all, as NumPy's do.

use frit_gpu::{DType, Interrupt, Kind, Number, Scalar};

use super::{FloatMode, Options};
use crate::decimal::{Decimal, round_to};
use crate::{Error, Result};

pub(super) fn words(
    elements: &[Scalar],
    dtype: DType,
    options: &Options,
    is_lone: bool,
    interrupt: &Interrupt,
) -> Result<Vec<String>> {
    let part = |pick: fn((f64, f64)) -> f64| map_all(elements, interrupt, |e| pick(e.number().parts()));
    match dtype.kind() {
        Kind::Bool => {
            let word = |flag: &Scalar| match flag.number() {
                Number::Bool(true) if is_lone => "True",
                Number::Bool(true) => " True",
                _ => "False",
            };
            map_all(elements, interrupt, |flag| word(flag).to_owned())
        }
        Kind::Signed | Kind::Unsigned => integers(elements, options.sign, interrupt),
        Kind::Float => floats(&part(|z| z.0)?, dtype, options, options.sign, interrupt),
        Kind::Complex => {
            let real = floats(&part(|z| z.0)?, dtype.real(), options, options.sign, interrupt)?;
            let imaginary = floats(&part(|z| z.1)?, dtype.real(), options, '+', interrupt)?;
            let join = |(re, im): (String, String)| {
                let (digits, padding) = im.split_at(im.trim_end().len());
                format!("{re}{digits}j{padding}")
            };
            map_all(real.into_iter().zip(imaginary), interrupt, join)
        }
    }
}

/// Millions of elements take seconds, so Ctrl-C is heard at each.
fn map_all<T, U>(
    items: impl IntoIterator<Item = T>,
    interrupt: &Interrupt,
    mut convert: impl FnMut(T) -> U,
) -> Result<Vec<U>> {
    items
        .into_iter()
        .map(|item| if interrupt.is_raised() { Err(Error::interrupted()) } else { Ok(convert(item)) })
        .collect()
}

fn integers(elements: &[Scalar], sign: char, interrupt: &Interrupt) -> Result<Vec<String>> {
    let values = || elements.iter().map(|element| if let Number::Int(int) = element.number() { int } else { 0 });
    let positive = match sign {
        '+' => "+",
        ' ' if values().all(|int| int >= 0) => " ",
        _ => "",
    };
    let texts = map_all(values(), interrupt, |int| format!("{}{int}", if int < 0 { "" } else { positive }))?;
    let width = texts.iter().map(String::len).max().unwrap_or(0);
    map_all(&texts, interrupt, |text| right_aligned(text, width))
}

fn right_aligned(text: &str, width: usize) -> String {
    " ".repeat(width.saturating_sub(text.chars().count())) + text
}

/// A finite number's text, in the pieces that are lined up.
struct Pieces {
    whole: String,
    fraction: String,
    /// In scientific notation, the digits that give the exponent.
    scientific: Option<Decimal>,
}

/// How many digits follow the point.
#[derive(Clone, Copy)]
enum Places {
    /// As few as tell the value from its neighbours, and no more than this.
    AtMost(usize),
    /// Those same digits if there are this many, and otherwise the exact value rounded.
    Filled(usize),
    Exactly(usize),
}

fn pieces(value: f64, dtype: DType, is_scientific: bool, places: Places, sign: char) -> Pieces {
    let split = |decimal: Decimal| match is_scientific {
        true => (decimal.mantissa().0.to_owned(), decimal.mantissa().1.to_owned(), Some(decimal)),
        false => (decimal.positional().0, decimal.positional().1, None),
    };
    let exact = |count: usize| match is_scientific {
        true => split(Decimal::rounded(value, count)),
        false => {
            let text = format!("{:.count$}", value.abs());
            let (whole, fraction) = text.split_once('.').unwrap_or((&text, ""));
            (whole.to_owned(), fraction.to_owned(), None)
        }
    };
    let shortest = split(Decimal::shortest(value, dtype));
    let (whole, mut fraction, scientific) = match places {
        Places::AtMost(count) if shortest.1.len() <= count => shortest,
        Places::Filled(count) if shortest.1.len() == count => shortest,
        Places::AtMost(count) | Places::Filled(count) | Places::Exactly(count) => exact(count),
    };
    if let Places::AtMost(_) = places {
        fraction.truncate(fraction.trim_end_matches('0').len());
    }
    Pieces { whole: sign_text(value, sign).to_owned() + &whole, fraction, scientific }
}

fn sign_text(value: f64, sign: char) -> &'static str {
    match sign {
        _ if value.is_sign_negative() && !value.is_nan() => "-",
        '+' => "+",
        _ => "",
    }
}

/// The magnitude from which values of this dtype print with an exponent, if that is lower than `usual`.
fn exponent_threshold(dtype: DType, usual: f64) -> f64 {
    match dtype {
        DType::BFloat16 => 1e2,
        DType::Float16 => 1e3,
        DType::Float32 => 1e6,
        _ => usual,
    }
}

/// `str` of a real scalar. A whole number gets `ending`.
pub(super) fn float_text(value: f64, dtype: DType, ending: &str) -> String {
    let magnitude = match value.abs() {
        size if size.is_nan() => "nan".to_owned(),
        f64::INFINITY => "inf".to_owned(),
        size if size == 0.0 || (1e-4..exponent_threshold(dtype, 1e16)).contains(&size) => {
            Decimal::shortest(size, dtype).positional_text(ending)
        }
        size => Decimal::shortest(size, dtype).scientific_text(false),
    };
    sign_text(value, '-').to_owned() + &magnitude
}

fn needs_exponent(finite: &[f64], dtype: DType, options: &Options) -> bool {
    let magnitudes = || finite.iter().map(|value| value.abs()).filter(|&magnitude| magnitude != 0.0);
    let (Some(least), Some(greatest)) = (magnitudes().reduce(f64::min), magnitudes().reduce(f64::max)) else {
        return false;
    };
    let has_small = least < round_to(1e-4, dtype) || round_to(greatest / least, dtype) > 1000.0;
    greatest >= exponent_threshold(dtype, 1e8) || (has_small && !options.suppress)
}

fn floats(values: &[f64], dtype: DType, options: &Options, sign: char, interrupt: &Interrupt) -> Result<Vec<String>> {
    let finite: Vec<f64> = values.iter().copied().filter(|value| value.is_finite()).collect();
    let is_scientific = needs_exponent(&finite, dtype, options);
    let all = |places| map_all(&finite, interrupt, |&value| pieces(value, dtype, is_scientific, places, sign));
    let mut numbers = all(match options.float_mode {
        FloatMode::Fixed => Places::Exactly(options.precision),
        FloatMode::Unique => Places::AtMost(usize::MAX),
        FloatMode::MaxPrecision | FloatMode::MaxPrecisionEqual => Places::AtMost(options.precision),
    })?;
    let widest = |numbers: &[Pieces], width: fn(&Pieces) -> usize| numbers.iter().map(width).max().unwrap_or(0);
    let places = widest(&numbers, |number| number.fraction.len());
    let exponent_width = widest(&numbers, |number| number.scientific.as_ref().map_or(0, |d| d.exponent_text(2).len()));
    let mut left = widest(&numbers, |number| number.whole.len());
    if options.float_mode != FloatMode::Fixed && (is_scientific || options.float_mode == FloatMode::MaxPrecisionEqual) {
        numbers = all(Places::Filled(places))?;
    }
    left += usize::from(sign == ' ' && finite.iter().all(|value| value.is_sign_positive()));
    let mut width = left + 1 + places + exponent_width;
    if finite.len() < values.len() {
        let signed = usize::from(sign != '-' || values.contains(&f64::NEG_INFINITY));
        width = width.max(options.nan.chars().count()).max(options.infinity.chars().count() + signed);
    }
    let mut numbers = numbers.into_iter();
    let mut word = |&value: &f64| match value.is_finite().then(|| numbers.next()).flatten() {
        Some(Pieces { whole, fraction, scientific }) => {
            let exponent = scientific.map_or(String::new(), |decimal| decimal.exponent_text(exponent_width - 2));
            format!("{whole}.{fraction:<places$}{exponent}")
        }
        None => sign_text(value, sign).to_owned() + if value.is_nan() { &options.nan } else { &options.infinity },
    };
    map_all(values, interrupt, |value| right_aligned(&word(value), width))
}
