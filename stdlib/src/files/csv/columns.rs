//! Decides what each column of a table holds, and converts it.
//! Invariant: a column that could be read in two ways is an error that names a cell and the keyword that settles it.

use std::borrow::Cow;
use std::collections::HashSet;
use std::net::Ipv4Addr;
use std::num::IntErrorKind;

use frit_gpu::DType;
use frit_interp::arrays::text::TextBuilder;
use frit_interp::{Error, Interpreter, Result, Value, error};

use super::missing::Missing;
use super::numbers::{CURRENCIES, Reading, is_like_a_code, plain, reading};
use super::records::Delimiter;
use crate::files::{push, quoted};

/// Past this, a float64 no longer holds every integer.
const EXACT_INTEGERS: u64 = 1 << 53;

/// Days of the year and times of day are padded to at most this many digits; postcodes and station numbers have more.
const LONGEST_PADDED: usize = 4;

#[derive(Default)]
pub struct Column {
    pub name: String,
    /// The cells, end to end.
    text: String,
    ends: Vec<u32>,
}

impl Column {
    pub fn named(name: String) -> Column {
        Column { name, ..Column::default() }
    }

    pub fn push(&mut self, cell: &str) -> Result<()> {
        self.text.try_reserve(cell.len()).map_err(|_| error!(MemoryError, "no memory for the file's cells"))?;
        self.text += cell;
        push(&mut self.ends, self.text.len() as u32)
    }

    pub fn cell(&self, row: usize) -> &str {
        &self.text[row.checked_sub(1).map_or(0, |above| self.ends[above] as usize)..self.ends[row] as usize]
    }

    pub fn cells(&self) -> impl ExactSizeIterator<Item = &str> + Clone {
        (0..self.ends.len()).map(|row| self.cell(row))
    }

    /// Whether any of its cells has one of these.
    fn holds(&self, marks: &[char]) -> bool {
        self.text.contains(marks)
    }
}

pub struct Rules<'a> {
    pub delimiter: Delimiter,
    pub decimal: Option<char>,
    pub missing: &'a Missing,
    /// The columns that the caller says hold text, and those that hold numbers.
    pub text: HashSet<String>,
    pub numbers: HashSet<String>,
    /// The line of each row.
    pub lines: Vec<u32>,
}

/// For each `Reading`, how many of a column's cells have it, and the row of the first.
#[derive(Default)]
struct Survey([(usize, Option<usize>); 6]);

impl Survey {
    fn first(&self, reading: Reading) -> Option<usize> {
        self.0[reading as usize].1
    }

    /// Signs may stand for missing numbers, however many they are, so they count only where there is no number.
    fn is_of_numbers(&self) -> bool {
        let [texts, signs] = [Reading::Text, Reading::Sign].map(|reading| self.0[reading as usize].0);
        let numbers = self.0.iter().map(|(count, _)| count).sum::<usize>() - texts - signs;
        numbers >= texts && (numbers > 0 || signs == 0)
    }
}

impl Rules<'_> {
    pub fn is_settled(&self, column: &Column) -> bool {
        self.text.contains(&column.name) || self.numbers.contains(&column.name)
    }

    /// `192.168.100.200` would otherwise pass for a number with grouped digits.
    fn is_of_addresses(&self, column: &Column) -> bool {
        let mut cells = column.cells().filter(|cell| !self.missing.has_text(cell)).peekable();
        cells.peek().is_some() && cells.all(|cell| cell.parse::<Ipv4Addr>().is_ok())
    }

    fn survey(&self, interp: &mut Interpreter, column: &Column) -> Result<Survey> {
        let mut survey = Survey::default();
        for (row, cell) in column.cells().enumerate().filter(|(_, cell)| !self.missing.has_text(cell)) {
            interp.check_interrupt()?;
            let (count, first) = &mut survey.0[reading(cell) as usize];
            *count += 1;
            first.get_or_insert(row);
        }
        Ok(survey)
    }

    pub fn cell(&self, column: &Column, row: usize) -> String {
        format!("{} at line {} in column {}", quoted(column.cell(row)), self.lines[row], quoted(&column.name))
    }

    pub fn convert(&self, interp: &mut Interpreter, columns: &[Column]) -> Result<Value> {
        let mut surveys = Vec::new();
        for column in columns {
            // `None` stands for a column of text.
            let survey = (!self.text.contains(&column.name)).then(|| self.survey(interp, column)).transpose()?;
            let is_plain = |survey: &Survey| survey.is_of_numbers() && !self.is_of_addresses(column);
            surveys.push(survey.filter(|survey| self.numbers.contains(&column.name) || is_plain(survey)));
        }
        let is_seen = |reading| surveys.iter().flatten().any(|survey| survey.first(reading).is_some());
        let usual = only_mark(is_seen(Reading::Point), is_seen(Reading::Comma));
        // Points that group digits, as in `1.200.300`, are also found in codes, so alone they prove less.
        let mut of_numbers = columns.iter().zip(&surveys).filter(|(_, survey)| survey.is_some());
        let is_proven = usual != Some(',') || of_numbers.any(|(column, _)| column.holds(&[',']));
        let mut table = Vec::new();
        for (column, survey) in columns.iter().zip(&surveys) {
            interp.check_interrupt()?;
            let value = match survey {
                Some(survey) => self.numbers(interp, column, self.decimal_of(column, survey, usual, is_proven)?)?,
                None => self.words(interp, column)?,
            };
            table.push((&column.name, value));
        }
        Ok(Value::dict(table))
    }

    /// `usual` is the mark that the rest of the table uses, if it uses one. Unless proven, it overrules no custom.
    fn decimal_of(&self, column: &Column, survey: &Survey, usual: Option<char>, is_proven: bool) -> Result<char> {
        let [point, comma, ambiguous] = [Reading::Point, Reading::Comma, Reading::Ambiguous].map(|r| survey.first(r));
        let advice = "give decimal='.' or decimal=','";
        match (self.decimal.or(only_mark(point.is_some(), comma.is_some())), point.zip(comma), ambiguous) {
            (Some(mark), ..) => Ok(mark),
            (None, Some((point, comma)), _) => {
                let (point, comma) = (self.cell(column, point), self.cell(column, comma));
                Err(error!(ValueError, "{point} has a decimal point, but {comma} has a decimal comma")
                    .with_help(format!("mend the file, or keep the column as it is with text=[{:?}]", column.name)))
            }
            (None, None, None) => Ok('.'),
            (None, None, Some(row)) => {
                let has_commas = column.holds(&[',']);
                let has_whole = survey.first(Reading::Either).is_some();
                // Programs write points; where a spreadsheet groups digits with them, it separates by semicolons.
                let is_usual = match self.delimiter {
                    Delimiter::Mark(',') => !has_commas,
                    Delimiter::Mark(';') => false,
                    _ => !has_commas && !has_whole,
                };
                usual.or(is_usual.then_some('.')).filter(|_| is_proven || !is_usual).ok_or_else(|| {
                    let cell = self.cell(column, row);
                    error!(ValueError, "{cell} could have a fraction or grouped digits").with_help(advice)
                })
            }
        }
    }

    fn numbers(&self, interp: &mut Interpreter, column: &Column, decimal: char) -> Result<Value> {
        let as_text = format!("keep the column as it is with text=[{:?}]", column.name);
        let nan_if_listed = |text| if self.missing.has_number(Cow::as_ref(&text)) { Cow::from("nan") } else { text };
        let interrupt = interp.runtime().interrupt();
        let number = |row: usize| match column.cell(row) {
            _ if interrupt.is_raised() => Err(Error::interrupted()),
            cell if self.missing.has_text(cell) => Ok(Cow::from("nan")),
            cell => plain(cell, decimal).map(nan_if_listed).ok_or_else(|| {
                let above = self.lines[row] - 1;
                let comment = if cell.starts_with('#') && cell.len() > 1 { "comment='#' or " } else { "" };
                error!(ValueError, "{} is not a number, unlike others in the column", self.cell(column, row)).with_help(
                    format!(
                        "list it in na_values=, leave its line out with {comment}skiprows=[{above}], or {as_text}; \
                         if its line is the header, give skiprows={above}"
                    ),
                )
            }),
        };
        let count = column.ends.len();
        let mut signs = (0..count).filter_map(|row| Some((row, column.cell(row).matches(CURRENCIES).next()?)));
        if let Some((row, _)) = signs.next().and_then(|(_, first)| signs.find(|(_, sign)| *sign != first)) {
            let cell = self.cell(column, row);
            return Err(error!(ValueError, "{cell} is in another currency than those above it").with_help(as_text));
        }
        let is_whole = count > 0 && (0..count).all(|row| number(row).is_ok_and(|text| text.parse::<i64>().is_ok()));
        let has_fractions = || (0..count).any(|row| number(row).is_ok_and(|text| text.contains(['.', 'e', 'E'])));
        let must_be_exact = !is_whole && !has_fractions();
        let mut rows = 0..count;
        let dtype = if is_whole { DType::Int64 } else { DType::Float64 };
        let array = interp.runtime().array_from_pieces(&[count], dtype, |piece| {
            for (bytes, row) in piece.as_chunks_mut().0.iter_mut().zip(&mut rows) {
                let text = number(row)?;
                if must_be_exact && is_past_floats(&text) {
                    let cell = self.cell(column, row);
                    return Err(error!(ValueError, "{cell} would lose digits as a float").with_help(as_text.clone()));
                }
                *bytes = match is_whole {
                    true => text.parse::<i64>().unwrap_or_default().to_ne_bytes(),
                    false => text.parse().unwrap_or(f64::NAN).to_ne_bytes(),
                };
            }
            Ok(())
        })?;
        if let Some(row) = self.first_code(column).filter(|_| !self.is_settled(column)) {
            return Err(error!(ValueError, "{} may be a number or a label", self.cell(column, row))
                .with_help(format!("{as_text}, or read numbers with numbers=[{:?}]", column.name)));
        }
        Ok(array.into())
    }

    /// A cell that would not be the same as a number, among others with no fraction: `12E3`, `18-` or `01234`.
    fn first_code(&self, column: &Column) -> Option<usize> {
        let cells = || column.cells().enumerate().filter(|(_, cell)| !self.missing.has_text(cell));
        if column.holds(&['.', ',']) || column.holds(&CURRENCIES) {
            return None;
        }
        let longest = cells().map(|(_, cell)| cell.trim_start_matches(['+', '-']).len()).max()?;
        let is_padded = |cell: &str| cell.len() > 1 && cell.starts_with('0') && !cell.contains(['e', 'E']);
        let is_code = |cell: &str| is_like_a_code(cell) || (is_padded(cell) && longest > LONGEST_PADDED);
        cells().find(|(_, cell)| is_code(cell)).map(|(row, _)| row)
    }

    /// Text, or booleans if every cell is true or false.
    fn words(&self, interp: &mut Interpreter, column: &Column) -> Result<Value> {
        let is_truth = |cell: &str| ["true", "false"].iter().any(|word| cell.eq_ignore_ascii_case(word));
        if column.cells().all(is_truth) && !self.text.contains(&column.name) {
            let mut truths = column.cells().map(|cell| u8::from(cell.eq_ignore_ascii_case("true")));
            let array =
                interp.runtime().array_from_pieces(&[column.ends.len()], DType::Bool, |piece| -> Result<()> {
                    piece.iter_mut().zip(&mut truths).for_each(|(byte, truth)| *byte = truth);
                    Ok(())
                })?;
            return Ok(array.into());
        }
        let mut builder = TextBuilder::default();
        for cell in column.cells() {
            interp.check_interrupt()?;
            builder.push(cell)?;
        }
        builder.finish(interp.runtime(), &[column.ends.len()]).map(Value::object)
    }
}

fn is_past_floats(integer: &str) -> bool {
    match integer.parse::<i64>() {
        Ok(int) => int.unsigned_abs() > EXACT_INTEGERS,
        Err(error) => matches!(error.kind(), IntErrorKind::PosOverflow | IntErrorKind::NegOverflow),
    }
}

fn only_mark(has_point: bool, has_comma: bool) -> Option<char> {
    (has_point != has_comma).then_some(if has_point { '.' } else { ',' })
}
