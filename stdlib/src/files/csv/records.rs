//! A table's rows, as the `csv` crate splits them.
//! Invariant: cells are trimmed, and a quote that does not enclose a whole cell never joins lines.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::io::Cursor;

use frit_interp::{Result, bail, error};

use super::lines::{LEFT_OUT, from_line};
use super::numbers::is_number;

/// The lines that are looked at to find the delimiter, the width and the header.
const SAMPLE_LINES: usize = 500;

const MOST_COLUMNS: usize = 100_000;

/// The crate splits at one byte, so this stands in for a delimiter that takes more.
const UNIT_SEPARATOR: &str = "\x1f";

#[derive(Clone, Copy, PartialEq)]
pub enum Delimiter {
    Mark(char),
    /// Any run of spaces and tabs.
    Spaces,
    /// A run of two or more, as between aligned columns whose cells hold single spaces.
    Gaps,
    /// The table has one column.
    Absent,
}

impl From<char> for Delimiter {
    fn from(mark: char) -> Delimiter {
        if mark == ' ' { Delimiter::Spaces } else { Delimiter::Mark(mark) }
    }
}

impl Delimiter {
    pub fn is_blank(self) -> bool {
        matches!(self, Delimiter::Spaces | Delimiter::Gaps)
    }

    /// The byte to split at, and the text in a form that has only that between its cells.
    fn prepare(self, text: &str) -> (u8, Cow<'_, str>) {
        match self {
            Delimiter::Mark(mark) if mark.is_ascii() => (mark as u8, unpadded(text, mark)),
            Delimiter::Mark(mark) => (UNIT_SEPARATOR.as_bytes()[0], text.replace(mark, UNIT_SEPARATOR).into()),
            Delimiter::Spaces | Delimiter::Gaps => (b' ', text.replace('\t', "  ").into()),
            // No text has this byte.
            Delimiter::Absent => (0xff, unpadded(text, '\n')),
        }
    }
}

/// Takes out the spaces between a delimiter and an opening quote, which would make the quote part of its cell.
fn unpadded(text: &str, mark: char) -> Cow<'_, str> {
    if !text.contains(" \"") {
        return text.into();
    }
    let mut tight = String::with_capacity(text.len());
    for (number, piece) in text.split('"').enumerate() {
        let bare = piece.trim_end_matches(' ');
        tight += if number > 0 { "\"" } else { "" };
        tight += if number % 2 == 0 && (bare.is_empty() || bare.ends_with([mark, '\n'])) { bare } else { piece };
    }
    tight.into()
}

#[derive(Clone, Default)]
pub struct Row {
    pub line: usize,
    pub cells: Vec<String>,
    /// Whether a space follows one of its delimiters, as one does a comma in a sentence.
    pub is_spaced: bool,
    /// Whether blanks part its cells, and more than one in some place.
    pub is_aligned: bool,
    /// Whether its first cell is in quotes.
    pub is_quoted: bool,
    /// Whether it starts with `#` and a space.
    pub is_remark: bool,
    /// How many rows with nothing in them lie directly above it.
    pub blanks: usize,
}

impl Row {
    /// The number of cells, less the empty ones at the end.
    pub fn used(&self) -> usize {
        self.cells.iter().rposition(|cell| !cell.is_empty()).map_or(0, |last| last + 1)
    }

    pub fn filled(&self) -> usize {
        self.cells.iter().filter(|cell| !cell.is_empty()).count()
    }

    pub fn fits(&self, width: usize) -> bool {
        (self.used()..=self.cells.len()).contains(&width)
    }

    pub fn has_number(&self) -> bool {
        self.cells.iter().any(|cell| is_number(cell))
    }

    pub fn is_hashed(&self) -> bool {
        !self.is_quoted && self.cells[0].starts_with('#')
    }

    /// Whether it is a line drawn with dashes or the like.
    pub fn is_rule(&self) -> bool {
        self.cells.iter().all(|cell| cell.chars().all(|c| "-=:+_ ".contains(c)))
            && self.cells.iter().any(|cell| cell.len() >= 3)
    }

    /// The keyword that would leave it out.
    pub fn exclusion(&self) -> String {
        match self.cells[0].chars().next().filter(|&c| "#%!;/*@\\".contains(c) && !self.is_quoted) {
            Some(mark) => format!("comment={mark:?} or skiprows=[{}]", self.line - 1),
            None => format!("skiprows=[{}]", self.line - 1),
        }
    }
}

/// The rows that hold anything.
pub struct Rows<'a> {
    reader: csv::Reader<Cursor<Cow<'a, [u8]>>>,
    record: csv::StringRecord,
    delimiter: Delimiter,
    line: usize,
}

impl<'a> Rows<'a> {
    /// `line` is the number of the text's first line.
    pub fn new(text: &'a str, line: usize, delimiter: Delimiter) -> Rows<'a> {
        let (byte, bytes) = match delimiter.prepare(text) {
            (byte, Cow::Borrowed(text)) => (byte, Cow::Borrowed(text.as_bytes())),
            (byte, Cow::Owned(text)) => (byte, Cow::Owned(text.into_bytes())),
        };
        let mut builder = csv::ReaderBuilder::new();
        let reader = builder.has_headers(false).flexible(true).delimiter(byte).from_reader(Cursor::new(bytes));
        Rows { reader, record: csv::StringRecord::new(), delimiter, line }
    }

    /// The first rows, as far as they can be read, without any rules or remarks.
    pub fn sample(text: &str, line: usize, delimiter: Delimiter) -> Vec<Row> {
        let head = &text[..text.len() - from_line(text, SAMPLE_LINES).len()];
        let (mut rows, mut cells) = (Rows::new(head, line, delimiter), 0);
        let rows = std::iter::from_fn(|| rows.next().ok().flatten()).take_while(|row| {
            cells += row.cells.len();
            cells <= 10 * MOST_COLUMNS
        });
        let mut blanks = 0;
        let kept = rows.filter_map(|row| {
            blanks += row.blanks;
            (!row.is_rule() && !row.is_remark).then(|| Row { blanks: std::mem::take(&mut blanks), ..row })
        });
        kept.collect()
    }

    pub fn next(&mut self) -> Result<Option<Row>> {
        let mut blanks = 0;
        loop {
            let start = self.reader.position().byte() as usize;
            if !self.reader.read_record(&mut self.record).map_err(std::io::Error::from)? {
                return Ok(None);
            }
            let whole = &self.reader.get_ref().get_ref()[start..self.reader.position().byte() as usize];
            let empty_lines = whole.iter().take_while(|&&byte| byte == b'\n').count();
            let (source, line) = (&whole[empty_lines..], self.line + empty_lines);
            self.line += whole.iter().filter(|&&byte| byte == b'\n').count();
            blanks += empty_lines;
            if source.trim_ascii_end() == LEFT_OUT.as_bytes() {
                continue;
            }
            let row = self.row(source, Row { line, blanks, ..Row::default() })?;
            // This is how a table of one column tells an empty cell from a blank row.
            if row.used() > 0 || (row.is_quoted && self.delimiter == Delimiter::Absent) {
                return Ok(Some(row));
            }
            blanks += 1;
        }
    }

    /// Fills in a row from the record and its `source`, which shows the quotes that the crate forgives.
    fn row(&self, mut source: &[u8], mut row: Row) -> Result<Row> {
        let start = source.trim_ascii_start();
        (row.is_quoted, row.is_remark) = (start.starts_with(b"\""), start.starts_with(b"# "));
        let is_free_text = source.starts_with(b"# ") && !source.trim_ascii_end().contains(&b'\n');
        let mut may_continue = false;
        for field in &self.record {
            let is_quoted = source.starts_with(b"\"");
            let length = field.len() + if is_quoted { 2 + field.matches('"').count() } else { 0 };
            let is_closed = source.get(..length).is_some_and(|own| own.trim_ascii_end().ends_with(b"\""));
            if is_quoted && !is_free_text && (!is_closed || field.contains(LEFT_OUT)) {
                let advice =
                    format!("leave out the line with skiprows=[{}], or a preamble with skiprows=", row.line - 1);
                return Err(error!(ValueError, "a quote at line {} does not enclose a whole cell", row.line)
                    .with_help(format!("double any quote within a cell, or {advice}")));
            }
            source = source.get(length + 1..).unwrap_or_default();
            row.is_spaced |= !row.cells.is_empty() && !is_quoted && field.starts_with(' ');
            // Text that was copied from a web page also brings spaces of no width.
            let cell = field.trim_matches(|c: char| c.is_whitespace() || matches!(c, '\u{200b}' | '\u{feff}'));
            let is_bare = !is_quoted && !cell.is_empty();
            match (self.delimiter, row.cells.last_mut()) {
                (Delimiter::Spaces | Delimiter::Gaps, _) if !is_quoted && !is_bare => {}
                (Delimiter::Gaps, Some(last)) if may_continue => last.extend([" ", cell]),
                (Delimiter::Mark(mark), _) if !mark.is_ascii() => {
                    row.cells.push(cell.replace(UNIT_SEPARATOR, &mark.to_string()));
                }
                _ => row.cells.push(cell.into()),
            }
            may_continue = is_quoted || is_bare;
            row.is_aligned |= !may_continue && !row.cells.is_empty() && !source.is_empty();
            if row.cells.len() > MOST_COLUMNS {
                bail!(ValueError, "line {} has more than {MOST_COLUMNS} cells", row.line);
            }
        }
        Ok(row)
    }
}

/// The width that the most rows have, and how many have it. Only a table of one column has a width of 1.
pub fn usual_width(rows: &[Row]) -> (usize, usize) {
    let widths: BTreeSet<usize> = rows.iter().map(Row::used).filter(|&width| width > 1).collect();
    let spans: Vec<_> = rows.iter().map(|row| row.used()..=row.cells.len()).collect();
    let counted = widths.into_iter().map(|width| (spans.iter().filter(|span| span.contains(&width)).count(), width));
    counted.max().map_or((1, 0), |(count, width)| (width, count))
}
