//! Numbers as people write them, and the choice between a decimal point and a decimal comma.
//! Invariant: digits are grouped in threes, by one mark, or not at all.

use std::borrow::Cow;

/// Marks that group digits and never start a fraction.
const GROUPING: [char; 6] = [' ', '\u{a0}', '\u{202f}', '\u{2009}', '\'', '’'];

pub const CURRENCIES: [char; 5] = ['$', '€', '£', '¥', '₹'];

/// The cell in the form that Rust parses, if it is a number when `decimal` starts fractions.
pub fn plain(cell: &str, decimal: char) -> Option<Cow<'_, str>> {
    if cell.parse::<f64>().is_ok() && (decimal == '.' || !cell.contains('.')) {
        return Some(cell.into());
    }
    if let Some(text) = with_usual_exponent(cell).filter(|_| decimal == '.') {
        return Some(text.into());
    }
    if let Some((before, after)) = cell.split_once(CURRENCIES) {
        let is_at_an_end = !after.contains(CURRENCIES) && (matches!(before, "" | "-" | "−" | "(") || after.is_empty());
        let bare = is_at_an_end.then(|| [before.trim(), after.trim()].concat())?;
        return plain(&bare, decimal).map(|text| text.into_owned().into());
    }
    // Accountants put a negative number in brackets, or its sign last.
    let negative = (cell.strip_prefix(['-', '−', '–']).or_else(|| cell.strip_suffix('-')))
        .or_else(|| cell.strip_prefix('(')?.strip_suffix(')'));
    let digits = negative.unwrap_or_else(|| cell.strip_prefix('+').unwrap_or(cell));
    let (whole, fraction) = digits.split_at(digits.find([decimal, 'e', 'E']).unwrap_or(digits.len()));
    let mut text = String::from(if negative.is_some() { "-" } else { "" });
    match whole.chars().find(|c| !c.is_ascii_digit()) {
        None => text += whole,
        Some(mark) if GROUPING.contains(&mark) || matches!(mark, '.' | ',') => {
            for (position, group) in whole.split(mark).enumerate() {
                let is_sized =
                    if position == 0 { group.len() <= 3 && !group.starts_with('0') } else { group.len() == 3 };
                if !is_sized || group.is_empty() || !group.bytes().all(|byte| byte.is_ascii_digit()) {
                    return None;
                }
                text += group;
            }
        }
        Some(_) => return None,
    }
    text += &fraction.replacen(decimal, ".", 1).replace('−', "-");
    text.parse::<f64>().is_ok().then(|| text.into())
}

/// Fortran writes `0.25D-02`, and drops the letter from an exponent of three digits: `0.2500-102`.
fn with_usual_exponent(cell: &str) -> Option<String> {
    let (mantissa, exponent) = cell.split_once(['D', 'd']).or_else(|| {
        let (mantissa, exponent) = cell.split_at_checked(cell.len().checked_sub(4)?)?;
        let has_digits = mantissa.find('.').is_some_and(|point| point <= 2 && mantissa.len() - point > 3);
        (has_digits && matches!(exponent.as_bytes(), [b'+' | b'-', b'1'..=b'3', ..])).then_some((mantissa, exponent))
    })?;
    let text = (mantissa.contains('.') || exponent.starts_with(['+', '-'])).then(|| format!("{mantissa}e{exponent}"));
    text.filter(|text| text.parse::<f64>().is_ok())
}

/// Whether a cell that reads as a number is as likely to be a label, if the others in its column are bare digits.
pub fn is_like_a_code(cell: &str) -> bool {
    let is_digits = |text: &str| !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit());
    // People type `1e5`, and programs give an exponent its sign.
    let has_letter = cell.split_once(['E', 'e']).is_some_and(|(before, after)| {
        is_digits(before) && is_digits(after) && (before.len() > 1 || cell.contains('E'))
    });
    let signed = cell.strip_suffix('-').or_else(|| cell.strip_prefix('(')?.strip_suffix(')'));
    let is_telephone = cell.strip_prefix('+').is_some_and(|rest| rest.len() >= 7 && rest.split(' ').all(is_digits));
    has_letter || signed.is_some_and(is_digits) || is_telephone
}

pub fn is_number(cell: &str) -> bool {
    plain(cell, '.').is_some() || plain(cell, ',').is_some()
}

/// What a cell says about the decimal mark.
#[derive(Clone, Copy)]
pub enum Reading {
    Text,
    /// Such as `-` or `?`, or a spreadsheet's `#DIV/0!`.
    Sign,
    /// It has neither mark.
    Either,
    Point,
    Comma,
    /// Such as `1,234`, which is a number both ways, but not the same one.
    Ambiguous,
}

pub fn reading(cell: &str) -> Reading {
    // The usual cell is settled without building its other form.
    let is_groupable =
        |mark| cell.rfind(mark).is_some_and(|at| cell[at + 1..].bytes().take_while(u8::is_ascii_digit).count() == 3);
    match (plain(cell, '.').is_some(), cell.contains(['.', ','])) {
        (true, false) => Reading::Either,
        (true, true) if is_groupable(['.', ',']) && plain(cell, ',').is_some() => Reading::Ambiguous,
        (true, true) => Reading::Point,
        (false, true) if plain(cell, ',').is_some() => Reading::Comma,
        _ if !cell.contains(char::is_alphanumeric) || (cell.starts_with('#') && cell.ends_with(['!', '?'])) => {
            Reading::Sign
        }
        _ => Reading::Text,
    }
}
