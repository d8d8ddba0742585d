//! Finds what separates a table's cells.
//! Invariant: commas and spaces are also found inside numbers and words, so they win only on stronger evidence.

use std::cmp::Reverse;

use frit_interp::{Result, error};

use super::columns::{Column, Rules};
use super::numbers::is_number;
use super::records::{Delimiter, Row, Rows, usual_width};

/// A tie goes to the earliest.
const MARKS: [char; 4] = ['\t', ';', ',', '|'];

/// More rows than this without a number are more likely a table of text.
const MOST_TITLES: usize = 3;

/// The first rows of a text, as one delimiter splits them.
struct Split {
    delimiter: Delimiter,
    /// Those of the usual width, from the header on.
    rows: Vec<Row>,
}

impl Split {
    /// `None` if the delimiter is found only in a title, or in a few cells, and so does not reach the last rows.
    fn by(delimiter: Delimiter, text: &str) -> Option<Split> {
        let mut rows = Rows::sample(text, 1, delimiter);
        let is_throughout = rows.len() == 1 || rows.iter().skip(1).rev().take(3).any(|row| row.cells.len() > 1);
        let (width, count) = usual_width(&rows);
        // Titles have no vote: they hold commas and spaces, whatever the table does.
        let titles = match rows.iter().position(|row| row.fits(width) && row.has_number()) {
            Some(data) => data.saturating_sub(1),
            None => rows.iter().take(rows.len().saturating_sub(2)).take_while(|row| row.is_spaced).count(),
        };
        rows.drain(..titles.min(MOST_TITLES));
        rows.retain(|row| row.fits(width));
        (is_throughout && count > 0).then_some(Split { delimiter, rows })
    }

    fn cells(&self) -> impl Iterator<Item = &str> {
        self.rows.iter().flat_map(|row| &row.cells).map(|cell| &**cell)
    }

    /// The rows that it explains, and then the digits that it leaves in numbers.
    fn merit(&self) -> (usize, usize) {
        let digits = |cell: &str| cell.bytes().filter(u8::is_ascii_digit).count();
        (self.rows.len(), self.cells().filter(|cell| is_number(cell)).map(digits).sum())
    }

    /// Words have spaces between them too, so a table that spaces split must hold numbers.
    fn is_mostly_data(&self) -> bool {
        2 * self.rows.iter().filter(|row| row.has_number()).count() >= self.rows.len()
    }

    /// Whether each comma is part of a number, or is followed by a space within its cell, as in a sentence.
    fn explains_its_commas(&self) -> bool {
        self.cells().all(|cell| cell.split(',').skip(1).all(|after| after.starts_with(' ')) || is_number(cell))
    }

    /// Aligned values touch where one is wide, so a single space beside a number or a date parts cells.
    fn joins_a_value(&self) -> bool {
        let is_value = |word: &str| is_number(word) || word.starts_with(char::is_numeric);
        let is_date_and_time = |words: &[&str]| matches!(words, [date, time] if !is_number(date) && time.contains(':'));
        let mut joined = self.cells().filter(|cell| cell.contains(' ')).map(|cell| cell.split(' ').collect::<Vec<_>>());
        joined.any(|words| words.iter().any(|word| is_value(word)) && !is_date_and_time(&words))
    }
}

/// The delimiter that gives the most rows one width. It is never `excluded`.
pub fn find(text: &str, excluded: Option<char>) -> Delimiter {
    if is_one_column_of_numbers(text) {
        return Delimiter::Absent;
    }
    let marks = MARKS.into_iter().filter(|&mark| Some(mark) != excluded).map(Delimiter::Mark);
    let marked = marks.filter_map(|mark| Split::by(mark, text)).min_by_key(|split| Reverse(split.merit()));
    let spaced = ([Delimiter::Spaces, Delimiter::Gaps].into_iter().filter_map(|blank| Split::by(blank, text)))
        .filter(Split::is_mostly_data)
        .min_by_key(|split| {
            (Reverse(split.rows.len()), split.joins_a_value(), !split.cells().any(|c| c.contains(' ')))
        });
    let beats = |spaced: &Split, marked: &Split| match marked.delimiter {
        Delimiter::Mark(',') => spaced.merit() > marked.merit() && spaced.explains_its_commas(),
        _ => spaced.rows.len() >= 2 * marked.rows.len(),
    };
    let spaced = spaced.filter(|spaced| marked.as_ref().is_none_or(|marked| beats(spaced, marked)));
    spaced.or(marked).map_or(Delimiter::Absent, |split| split.delimiter)
}

/// Fails if a cell may be several, which the delimiter that was found has left together.
pub fn check_undivided(column: &Column, header: Option<&Row>, rules: &Rules) -> Result<()> {
    let marks: &[char] = match rules.delimiter {
        _ if rules.is_settled(column) => &[],
        Delimiter::Absent if header.is_some_and(|header| header.is_quoted) => &[],
        Delimiter::Absent if rules.decimal == Some(',') && (header.is_none() || column.name.contains(", ")) => &[' '],
        Delimiter::Absent => &[',', ' '],
        Delimiter::Gaps | Delimiter::Mark('\t') => &[' '],
        _ => &[],
    };
    for &mark in marks {
        let may_split = |cell: &str| {
            let count = cell.matches(mark).count();
            let is_named_alike = header.is_none() || column.name.matches(mark).count() == count;
            let is_list = || if mark == ',' { !cell.contains(", ") } else { cell.split(' ').all(is_number) };
            count > 0 && (is_named_alike || rules.delimiter == Delimiter::Gaps) && is_list()
        };
        if let Some(row) = column.cells().position(may_split) {
            let whole = match rules.delimiter {
                Delimiter::Gaps => format!("numbers=[{:?}] or text= if it is one cell", column.name),
                Delimiter::Absent => "sep=';' to read one column".to_owned(),
                _ => "sep='\\t' if it is one cell".to_owned(),
            };
            return Err(error!(ValueError, "{} may be one cell or several", rules.cell(column, row))
                .with_help(format!("give sep='{mark}' to split it, or {whole}")));
        }
    }
    Ok(())
}

/// Whether each line below the titles is one number. If all hold a comma or a space, they may also be two.
fn is_one_column_of_numbers(text: &str) -> bool {
    let lines = Rows::sample(text, 1, Delimiter::Absent);
    let data = &lines[lines.iter().position(Row::has_number).unwrap_or(lines.len())..];
    // The last line may have been cut short.
    let is_undivided = |row: &Row| !row.cells[0].contains([',', ' ']);
    data.iter().all(Row::has_number) && data.iter().rev().skip(1).any(is_undivided)
}
