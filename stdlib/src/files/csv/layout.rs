//! What a table's data looks like, and how a row differs from that.
//! Invariant: it gives evidence and chooses nothing.

use super::footer::is_note;
use super::missing::Missing;
use super::numbers::{Reading, plain, reading};
use super::records::{Delimiter, Row, usual_width};

/// Words that sentences have, and lists of names lack.
const SMALL_WORDS: [&str; 12] = ["the", "of", "and", "for", "from", "with", "by", "in", "is", "are", "was", "this"];

/// What a cell holds. One of a later kind than its column's may be the column's name.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Kind {
    Nothing,
    Number,
    /// A date or a time.
    Stamp,
    Word,
}

pub struct Layout<'a> {
    pub delimiter: Delimiter,
    pub width: usize,
    /// The lower half of the sample, which is the least likely to hold titles.
    data: Vec<&'a Row>,
    /// The most cells that a row fills.
    fullest: usize,
    kinds: Vec<Kind>,
    missing: &'a Missing,
}

fn kind(cell: &str, missing: &Missing) -> Kind {
    match reading(cell) {
        _ if missing.has_text(cell) => Kind::Nothing,
        Reading::Sign if cell != "%" && cell != "#" => Kind::Nothing,
        Reading::Text | Reading::Sign => {
            let count = |is: fn(char) -> bool| cell.matches(is).count();
            let is_stamp = cell.starts_with(char::is_numeric) && count(char::is_numeric) > count(char::is_alphabetic);
            if is_stamp { Kind::Stamp } else { Kind::Word }
        }
        _ => Kind::Number,
    }
}

impl<'a> Layout<'a> {
    pub fn of(sample: &'a [Row], delimiter: Delimiter, missing: &'a Missing) -> Layout<'a> {
        let width = usual_width(sample).0;
        let mut data: Vec<_> = sample.iter().filter(|row| row.fits(width)).collect();
        let fullest = data.iter().map(|row| row.filled()).max().unwrap_or(width);
        data.drain(..data.len() / 2);
        let commonest = |column: usize| {
            let mut counts = [0; 4];
            data.iter().for_each(|row| counts[kind(&row.cells[column], missing) as usize] += 1);
            let kinds = [Kind::Word, Kind::Stamp, Kind::Number].into_iter().filter(|&kind| counts[kind as usize] > 0);
            kinds.max_by_key(|&kind| counts[kind as usize]).unwrap_or(Kind::Nothing)
        };
        Layout { delimiter, width, fullest, kinds: (0..width).map(commonest).collect(), data, missing }
    }

    /// Whether any column holds numbers or dates, which a name can be told from.
    pub fn has_values(&self) -> bool {
        self.kinds.iter().any(|kind| matches!(kind, Kind::Number | Kind::Stamp))
    }

    /// Over how many of those columns it has a name, and over how many a value.
    pub fn names_and_values(&self, row: &Row) -> (usize, usize) {
        let columns = row.cells.iter().zip(&self.kinds).filter(|(_, kind)| matches!(kind, Kind::Number | Kind::Stamp));
        columns.fold((0, 0), |(names, values), (cell, &usual)| match kind(cell, self.missing) {
            Kind::Nothing => (names, values),
            own if own > usual => (names + 1, values),
            _ => (names, values + 1),
        })
    }

    pub fn is_data(&self, row: &Row) -> bool {
        row.fits(self.width) && matches!(self.names_and_values(row), (0, 1..))
    }

    pub fn is_header(&self, row: &Row) -> bool {
        // pandas and R leave the index unnamed.
        let is_over_an_index = row.cells[0].is_empty() && self.kinds[0] != Kind::Word;
        let (names, values) = self.names_and_values(row);
        self.is_full(row) && values == 0 && (names > 0 || (is_over_an_index && !self.has_word_of_the_data(row)))
    }

    pub fn is_full(&self, row: &Row) -> bool {
        let spares_only_the_index = row.cells[0].is_empty() && row.filled() + 1 == self.width;
        row.fits(self.width) && (2 * row.filled() > self.fullest || spares_only_the_index)
    }

    pub fn starts_with_text(&self) -> bool {
        self.kinds[0] == Kind::Word
    }

    pub fn has_only_words(&self, row: &Row) -> bool {
        row.cells.iter().all(|cell| matches!(kind(cell, self.missing), Kind::Word | Kind::Nothing))
    }

    /// Whether spaces follow its delimiters, as in a sentence and unlike in the data.
    pub fn is_prose(&self, row: &Row) -> bool {
        row.is_spaced && 2 * self.data.iter().filter(|row| row.is_spaced).count() <= self.data.len()
    }

    /// Whether it is surely running text, such as `Results of the run` or `Station: Oslo`.
    pub fn is_caption(&self, row: &Row) -> bool {
        let text = row.cells.join(" ");
        let words: Vec<_> = text.split_whitespace().collect();
        let is_running = row.filled() == 1 || row.is_spaced || (self.delimiter.is_blank() && !row.is_aligned);
        let has_small_word = words.len() > 3 && words.iter().any(|word| SMALL_WORDS.contains(word));
        is_running && !row.is_quoted && !self.is_data(row) && (has_small_word || is_note(&text))
    }

    /// Such as `Monthly anomalies here`, which may have the width of a table of three columns by chance.
    pub fn is_sentence(&self, row: &Row) -> bool {
        let is_lower = |word: &str| word.len() > 1 && word.chars().all(|c| c.is_lowercase() || c == ' ');
        let [first, rest @ ..] = &row.cells[..row.used()] else { return false };
        let has_one_capital = first.strip_prefix(char::is_uppercase).is_some_and(is_lower)
            && rest.iter().all(|word| is_lower(word.trim_end_matches('.')));
        let has_small_word = || self.width > 2 && row.cells.iter().any(|word| SMALL_WORDS.contains(&word.as_str()));
        let is_split_text = (self.delimiter == Delimiter::Spaces && !row.is_aligned) || self.is_prose(row);
        is_split_text && !row.is_quoted && (has_one_capital || has_small_word() || self.is_caption(row))
    }

    /// Whether a word of this row is also found in its column below, and so is hardly a name.
    pub fn has_word_of_the_data(&self, row: &Row) -> bool {
        let recurs = |(column, cell): (usize, &String)| {
            let is_same = |other: &&Row| {
                other.cells[column] == *cell && (self.width == 1 || other.cells != row.cells) && other.line != row.line
            };
            kind(cell, self.missing) == Kind::Word && self.data.iter().any(is_same)
        };
        row.cells.iter().take(self.width).enumerate().any(recurs)
    }

    /// Whether its numbers pass a test that some rows below fail, and whether all of those fail.
    fn stands_out(&self, row: &Row, test: fn(&[f64]) -> bool) -> (bool, bool) {
        let below: Vec<_> = self.data.iter().filter(|other| other.line > row.line).map(|r| test(&numbers(r))).collect();
        let is_unlike = test(&numbers(row)) && below.contains(&false);
        (is_unlike, is_unlike && !below.contains(&true))
    }

    /// Whether it holds several years in order, or years set off by a blank line, and the data does not.
    pub fn has_years_for_names(&self, row: &Row) -> bool {
        let (is_unlike, is_alone) = self.stands_out(row, are_years);
        (is_unlike && row.blanks > 0) || (is_alone && numbers(row).len() > 1 && are_rising(&numbers(row)))
    }

    /// Whether a row of numbers could name the columns, as years, wavelengths or positions do.
    pub fn may_label(&self, row: &Row) -> bool {
        let (own, is_whole) = (numbers(row), !row.cells.iter().any(|cell| cell.contains(['.', ','])));
        let has_name = !self.has_word_of_the_data(row) && kind(&row.cells[0], self.missing) == Kind::Word;
        let is_set_apart = (own.len() > 1 && is_whole && self.stands_out(row, are_whole).1)
            || (own.len() > 2 && (self.stands_out(row, are_rising).1 || own[..3] == [0.0, 1.0, 2.0]));
        let has_corner = row.cells[0].is_empty() || (has_name && (is_whole || own.len() > 1));
        self.stands_out(row, are_years).0 || (are_rising(&own) && (has_corner || is_set_apart))
    }
}

fn numbers(row: &Row) -> Vec<f64> {
    row.cells.iter().filter_map(|cell| plain(cell, '.').or_else(|| plain(cell, ','))?.parse().ok()).collect()
}

fn are_whole(numbers: &[f64]) -> bool {
    numbers.iter().all(|x| x.fract() == 0.0)
}

fn are_rising(numbers: &[f64]) -> bool {
    numbers.is_sorted_by(|a, b| a < b)
}

fn are_years(numbers: &[f64]) -> bool {
    !numbers.is_empty() && are_whole(numbers) && numbers.iter().all(|x| (1800.0..=2200.0).contains(x))
}
