//! Finds the names of a table's columns, and where its data starts.
//! Invariant: a row is passed over as a title only if it could be neither the header nor data.

use frit_interp::{Error, Result, error};

use super::layout::Layout;
use super::numbers::is_number;
use super::records::{Delimiter, Row, Rows};
use crate::files::quoted;

const MOST_NAMES_SHOWN: usize = 12;

/// How many lines above a table may hold its names.
const MOST_REMARKS: usize = 100;

/// Words that are far more often a column's name than its first cell.
const USUAL_NAMES: [&str; 10] =
    ["name", "id", "code", "label", "type", "category", "description", "city", "country", "email"];

#[derive(Clone, Copy, PartialEq)]
pub enum Header {
    Infer,
    FirstRow,
    Absent,
}

/// The row of names, if there is one, and the line where the table starts: that row's, unless it is a remark.
pub type Heading = (Option<Row>, usize);

/// The first rows of a table.
pub struct Top<'a> {
    layout: &'a Layout<'a>,
    rows: Vec<Row>,
    /// The remarks that could name the columns, as those of `savetxt` do, without their `#`. The lowest is first.
    remarks: Vec<Row>,
}

impl<'a> Top<'a> {
    /// The `sample` leaves out the lines above it that start with `#`, and every remark.
    pub fn new(text: &str, sample: &[Row], layout: &'a Layout<'a>, has_remarks: bool) -> Top<'a> {
        let mut top = Top { layout, rows: sample.to_vec(), remarks: Vec::new() };
        // A paragraph of text that a blank line parts from the rest is no part of the table, whatever its width.
        let captions = sample.iter().take_while(|row| layout.is_caption(row)).count();
        let is_single_spaced = sample.get(captions + 1).is_none_or(|row| row.blanks == 0);
        if layout.has_values() && is_single_spaced && sample.get(captions).is_some_and(|row| row.blanks > 0) {
            top.rows.drain(..captions);
        }
        if !has_remarks {
            return top;
        }
        top.rows.retain(|row| !row.is_hashed() || row.fits(layout.width) || row.has_number());
        let is_start = |row: &&Row| if layout.has_values() { layout.is_data(row) } else { layout.is_full(row) };
        let end = sample.iter().find(is_start).unwrap_or(&sample[0]).line - 1;
        let lines = text.lines().zip(1..).take(end).skip(end.saturating_sub(MOST_REMARKS));
        let hashed: Vec<_> = lines.filter(|(text, _)| text.starts_with('#')).collect();
        let (mut is_lowest, mut may_be_row) = (true, true);
        for &(text, line) in hashed.iter().rev().filter(|(text, _)| text.contains(char::is_alphanumeric)) {
            // Such as `#id,name` over a table of text, or `#ff0000,3`.
            let is_row = |row: &Row| {
                let is_own = !layout.is_header(row) || (row.cells[0] == "#" && !layout.delimiter.is_blank());
                row.fits(layout.width) && is_own && !row.is_remark && !layout.is_prose(row)
            };
            let row = Rows::sample(text, line, layout.delimiter).pop().filter(is_row);
            may_be_row &= row.is_some() || line >= sample[0].line;
            if let Some(row) = row.filter(|_| may_be_row && line < sample[0].line) {
                top.rows.insert(0, row);
                continue;
            }
            // Any sentence splits at its spaces, so higher up only a mark between bare words shows a list of names.
            let is_list = |row: &Row| matches!(layout.delimiter, Delimiter::Mark(_)) && !row.is_spaced;
            let remark = top.as_names(text.trim_start_matches('#').trim_start(), line);
            let remark = remark.filter(|row| is_lowest || is_list(row));
            is_lowest &= remark.is_some();
            top.remarks.extend(remark);
        }
        top
    }

    fn as_names(&self, remark: &str, line: usize) -> Option<Row> {
        let layout = self.layout;
        let splits = [Some(layout.delimiter), layout.delimiter.is_blank().then_some(Delimiter::Gaps)];
        let rows = splits.into_iter().flatten().filter_map(|split| Rows::sample(remark, line, split).pop());
        rows.map(|row| Row { is_remark: true, ..self.with_units_joined(&row) })
            .find(|row| row.used() == layout.width && !row.has_number() && !layout.is_caption(row))
    }

    /// Between spaces, `t (s) v (m/s)` and `t, v` are two names each.
    fn with_units_joined(&self, row: &Row) -> Row {
        if !self.layout.delimiter.is_blank() || row.is_quoted || row.has_number() {
            return row.clone();
        }
        let mut cells: Vec<String> = Vec::new();
        for cell in row.cells.iter().map(|cell| cell.trim_end_matches(',')) {
            match cells.last_mut() {
                Some(name) if cell.starts_with(['(', '[']) && row.cells.len() > self.layout.width => {
                    name.extend([" ", cell]);
                }
                _ => cells.push(cell.into()),
            }
        }
        Row { cells, ..row.clone() }
    }

    pub fn heading(&self, header: Header) -> Result<Heading> {
        let layout = self.layout;
        let Some(first) = self.rows.first() else { return Err(error!(ValueError, "the file holds no table")) };
        match (header, self.rows.iter().position(|row| layout.is_data(row)), self.remarks.first()) {
            (Header::Absent, ..) => Ok((None, first.line)),
            (Header::FirstRow, Some(0), Some(remark)) => Err(remark_or_header(remark, first)),
            (Header::FirstRow, ..) => Ok((Some(self.with_units_joined(first)), first.line)),
            (Header::Infer, Some(data), _) => self.over_values(data),
            (Header::Infer, None, _) => self.over_text(),
        }
    }

    /// The header is the lowest row with a name over the numbers.
    fn over_values(&self, data: usize) -> Result<Heading> {
        let layout = self.layout;
        let above: Vec<_> = self.rows[..data].iter().map(|row| self.with_units_joined(row)).collect();
        let Some(position) = above.iter().rposition(|row| layout.is_header(row)) else { return self.unnamed(data) };
        let (header, titles) = (&above[position], &above[..position]);
        self.check_titles(titles, header)?;
        // A `%` between delimiters is a name like any other.
        let is_marked = header.cells[0].starts_with(['%', '!', '/', '*', '@', ';']) && !header.is_quoted;
        if layout.is_sentence(header) || (is_marked && (header.cells[0] != "%" || layout.delimiter.is_blank())) {
            return Err(title_or_header(header));
        } else if layout.has_years_for_names(&self.rows[data]) {
            return Err(either(header, &self.rows[data]));
        }
        Ok((Some(header.clone()), header.line))
    }

    /// No row names the numbers, so a remark does, or nothing.
    fn unnamed(&self, data: usize) -> Result<Heading> {
        let layout = self.layout;
        let is_sparse = |row: &&Row| row.fits(layout.width) && layout.names_and_values(row).0 == 0;
        let (titles, rows) = self.rows.split_at(data - self.rows[..data].iter().rev().take_while(is_sparse).count());
        let first = &rows[0];
        match titles {
            // R's `write.table` gives no name to the rows' labels, and puts both in quotes.
            [names] if names.is_quoted && first.is_quoted && names.used() + 1 == layout.width => {
                let cells = [&[String::new()], &names.cells[..]].concat();
                return Ok((Some(Row { cells, ..names.clone() }), first.line));
            }
            [.., last] if layout.is_full(last) => return Err(data_or_header(last, self.rows[0].line)),
            [.., last] if first.blanks == 0 && self.remarks.first().is_none_or(|remark| remark.line < last.line) => {
                return Err(of_other_width(last, first, layout.width));
            }
            _ => self.check_titles(titles, &Row { blanks: 1, ..first.clone() })?,
        }
        match &self.remarks[..] {
            [] if layout.may_label(first) => Err(data_or_header(first, self.rows[0].line)),
            [] => Ok((None, first.line)),
            [remark] if layout.is_prose(remark) && layout.may_label(first) => Err(remark_or_header(remark, first)),
            [remark] if layout.is_sentence(remark) => Err(remark_or_names(remark)),
            [remark] => Ok((Some(remark.clone()), first.line)),
            [lower, upper, ..] => Err(either(upper, lower)),
        }
    }

    /// Nothing tells a name from a cell, so the header is the first full row, and whatever hints otherwise is an error.
    fn over_text(&self) -> Result<Heading> {
        let layout = self.layout;
        let position = self.rows.iter().position(|row| layout.is_full(row)).unwrap_or(0);
        let (titles, header, below) = (&self.rows[..position], &self.rows[position], &self.rows[position + 1..]);
        if let Some(remark) = self.remarks.first() {
            return Err(remark_or_header(remark, header));
        }
        self.check_titles(titles, header)?;
        if let Some(title) = titles.last().filter(|_| header.blanks == 0) {
            // Such as `name` over `Doe, Jane`, or `k,` over `a,b`.
            if title.cells.len() == 1 && header.is_spaced {
                return Err(error!(ValueError, "line {} may be a title, or the header of one column", title.line)
                    .with_help(format!("give {} if it is a title, or sep=';' to read one column", as_header(header))));
            } else if title.fits(layout.width) && layout.width == 2 {
                return Err(either(title, header));
            }
        }
        if !layout.has_only_words(header) || layout.has_word_of_the_data(header) {
            return Err(data_or_header(header, self.rows[0].line));
        }
        if let Some(next) = below.first() {
            let is_double_spaced = below.len() > 1 && below[1].blanks > 0;
            // The first column may be an index, which needs no name.
            let mut columns = header.cells.iter().zip(&next.cells).skip(1);
            let leaves_unnamed = columns.any(|(name, cell)| name.is_empty() && !cell.is_empty());
            let has_usual_name = |row: &Row| row.cells.iter().any(|cell| USUAL_NAMES.contains(&&*cell.to_lowercase()));
            let is_outdone = has_usual_name(next) && !has_usual_name(header);
            if layout.is_prose(header) || leaves_unnamed || is_outdone || (next.blanks > 0 && !is_double_spaced) {
                return Err(either(header, next));
            }
        }
        Ok((Some(header.clone()), header.line))
    }

    /// Fails if one of the rows above `header` could be the header instead, or data.
    fn check_titles(&self, titles: &[Row], header: &Row) -> Result<()> {
        let layout = self.layout;
        for (position, title) in titles.iter().enumerate().filter(|(_, title)| !title.is_hashed()) {
            let is_next_to_it = position + 1 == titles.len() && header.blanks == 0;
            let is_worded = layout.is_prose(title) || layout.is_sentence(title);
            let is_rival = layout.is_header(title) && title.filled() >= header.filled() && !layout.delimiter.is_blank();
            let is_a_cell_off = title.filled() > 1 && !title.fits(layout.width) && !layout.delimiter.is_blank();
            if 2 * title.cells.iter().filter(|cell| is_number(cell)).count() > title.filled() {
                return Err(error!(ValueError, "line {} holds numbers, but is not a row of the table", title.line)
                    .with_help(format!(
                        "give skiprows={} if the table starts at line {}",
                        header.line - 1,
                        header.line
                    )));
            } else if (is_next_to_it && layout.is_full(title)) || (is_rival && !is_worded) {
                return Err(either(title, header));
            } else if is_next_to_it && is_a_cell_off && !is_worded && title.used().abs_diff(layout.width) == 1 {
                return Err(of_other_width(title, header, layout.width));
            }
        }
        Ok(())
    }
}

fn either(upper: &Row, lower: &Row) -> Error {
    let (first, second) = (upper.line, lower.line);
    // A remark is the header only if no row is.
    let as_lower = if lower.is_remark { format!("skiprows={}", second - 1) } else { as_header(lower) };
    error!(ValueError, "either line {first} or line {second} may be the header").with_help(format!(
        "give skiprows=[{}] if line {second} holds units, {} if it is data, or {as_lower} if it is the header",
        second - 1,
        as_header(upper),
    ))
}

fn title_or_header(row: &Row) -> Error {
    error!(ValueError, "line {} may be a title or the header", row.line).with_help(format!(
        "give {} if it names the columns, or {} if not",
        as_header(row),
        row.exclusion()
    ))
}

fn remark_or_names(remark: &Row) -> Error {
    error!(ValueError, "line {} may be a remark or the header", remark.line)
        .with_help(format!("give {} if it names the columns, or comment='#' if not", names_keyword(&remark.cells)))
}

fn remark_or_header(remark: &Row, first: &Row) -> Error {
    error!(ValueError, "line {} may be a remark or the header", remark.line).with_help(format!(
        "give {} if it names the columns, or skiprows={}, header=0 if line {} does",
        names_keyword(&remark.cells),
        first.line - 1,
        first.line
    ))
}

/// `top` is the line of the file's first row.
fn data_or_header(row: &Row, top: usize) -> Error {
    let skip = if row.line > top { format!("skiprows={}, ", row.line - 1) } else { String::new() };
    error!(ValueError, "line {} may be data or a header", row.line).with_help(format!(
        "give {} if it names the columns, {skip}header=None or names=[...] if it is data, or {} if it is neither",
        as_header(row),
        row.exclusion()
    ))
}

/// A printed pandas table gives no name to the rows' labels, and a name with a space in it splits in two.
fn of_other_width(title: &Row, next: &Row, width: usize) -> Error {
    let (count, skip) = (title.used(), format!("skiprows={}", next.line - 1));
    let names = match count + 1 == width {
        true => names_keyword(&[&["row".to_owned()], &title.cells[..count]].concat()),
        false => "names=[...]".to_owned(),
    };
    let exclusion = title.exclusion().split_once(" or ").map_or(skip.clone(), |(mark, _)| format!("{mark} or {skip}"));
    error!(ValueError, "line {} has {width} cells, but line {} above it has {count}", next.line, title.line).with_help(
        format!(
            "give {exclusion} if line {} is a title, {skip}, {names} if it is the header, \
             or sep= or decimal=',' if the cells are split wrongly",
            title.line
        ),
    )
}

fn as_header(row: &Row) -> String {
    if row.line == 1 { "header=0".into() } else { format!("skiprows={}, header=0", row.line - 1) }
}

fn names_keyword(names: &[String]) -> String {
    let shown: Vec<_> = names.iter().take(MOST_NAMES_SHOWN).map(|name| quoted(name)).collect();
    format!("names=[{}{}]", shown.join(", "), if shown.len() < names.len() { ", ..." } else { "" })
}
