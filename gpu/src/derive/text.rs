//! Keeps a traced number from leaving its tape as text and coming back as a constant.
//!
//! Text is not traced, since a function may print what it likes. The digits shown are remembered instead, until the
//! outermost derivative is done, and reading them back is an error.

use std::collections::BTreeSet;
use std::ops::Bound;

use super::no_derivative;
use crate::array::Array;
use crate::error::Result;
use crate::runtime::Runtime;

/// Two numerals of which one starts with the other count as the same number, if they share this many characters.
const TELLING_LENGTH: usize = 4;

pub type Shown = BTreeSet<String>;

impl Runtime {
    /// Notes that `text` was made from `array`.
    pub fn note_shown(&self, array: &Array, text: &str) {
        if self.is_traced(array) {
            self.tracer.shown.borrow_mut().extend(numerals(text));
        }
    }

    /// Fails if `text`, which is about to be read as a float, shows a traced number.
    pub fn refuse_shown(&self, text: &str) -> Result<()> {
        if !self.is_tracing() {
            return Ok(());
        }
        let shown = self.tracer.shown.borrow();
        let was_shown = |numeral: &String| {
            let next = shown.range::<String, _>((Bound::Included(numeral), Bound::Unbounded)).next();
            next.is_some_and(|next| next == numeral || (numeral.len() >= TELLING_LENGTH && next.starts_with(numeral)))
                || (TELLING_LENGTH..numeral.len()).any(|end| shown.contains(&numeral[..end]))
        };
        match numerals(text).iter().any(was_shown) {
            true => Err(no_derivative("a number that was turned into text and read back")),
            false => Ok(()),
        }
    }
}

/// The digits and the point of each number in a text, without its sign, separators or exponent.
fn numerals(text: &str) -> Vec<String> {
    let text = text.replace([',', '_'], "").to_lowercase().replace("e-", "e").replace("e+", "e");
    let words = text.split(|letter: char| !letter.is_ascii_alphanumeric() && letter != '.');
    let starts = words.filter_map(|word| word.split(|letter: char| letter.is_ascii_alphabetic()).next());
    starts.filter(|start| !start.is_empty()).map(str::to_owned).collect()
}
