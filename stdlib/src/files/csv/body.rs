//! Reads the rows under a table's header into its columns.
//! Invariant: a row that could be data is never passed over.

use frit_interp::{Error, Interpreter, Result, error};

use super::columns::{Column, Rules};
use super::layout::Layout;
use super::numbers::is_number;
use super::records::{Delimiter, Row, Rows};
use crate::files::push;

pub struct Body<'a> {
    pub layout: &'a Layout<'a>,
    pub header: Option<&'a Row>,
    /// Whether lines that start with `#` may be remarks, as they are unless `comment=""` is given.
    pub has_remarks: bool,
    pub skips_blanks: Option<bool>,
}

impl Body<'_> {
    /// Gives the line of each row.
    pub fn fill(
        &self,
        interp: &mut Interpreter,
        mut rows: Rows,
        columns: &mut [Column],
        rules: &Rules,
    ) -> Result<Vec<u32>> {
        let (mut lines, width) = (Vec::new(), columns.len());
        let (mut first_gap, mut is_double_spaced) = (None, true);
        while let Some(row) = rows.next()? {
            interp.check_interrupt()?;
            if self.is_repeated_header(&row)
                || is_drawn(&row, rules, lines.is_empty())
                || self.is_remark(&row, width)?
            {
                continue;
            }
            if !row.fits(width) {
                return Err(wrong_width(&row, width));
            }
            if !lines.is_empty() {
                is_double_spaced &= row.blanks > 0;
                first_gap = first_gap.or((row.blanks > 0).then_some(row.line - 1));
            }
            for above in (1..=row.blanks).rev().filter(|_| self.skips_blanks == Some(false)) {
                push(&mut lines, (row.line - above) as u32)?;
                columns.iter_mut().try_for_each(|column| column.push(""))?;
            }
            push(&mut lines, row.line as u32)?;
            columns.iter_mut().zip(&row.cells).try_for_each(|(column, cell)| column.push(cell))?;
        }
        let is_double_spaced =
            is_double_spaced && self.header.is_none_or(|header| lines[..].first() != Some(&(header.line as u32 + 1)));
        match first_gap.filter(|_| width == 1 && self.skips_blanks.is_none() && !is_double_spaced) {
            Some(line) => {
                Err(error!(ValueError, "line {line} is blank, which in a table of one column may be a missing value")
                    .with_help("give skip_blank_lines=False if it is, or skip_blank_lines=True to pass over it"))
            }
            None => Ok(lines),
        }
    }

    /// As on each page of a listing, or in files that were joined end to end.
    fn is_repeated_header(&self, row: &Row) -> bool {
        let is_same = |header: &Row| header.cells[..header.used()] == row.cells[..row.used()];
        self.header.is_some_and(is_same) && (self.layout.width > 1 || self.layout.has_values())
    }

    fn is_remark(&self, row: &Row, width: usize) -> Result<bool> {
        let layout = self.layout;
        if !self.has_remarks || !row.is_hashed() {
            return Ok(false);
        } else if !row.is_remark {
            // Any other may be a row whose first cell starts with `#`, though a damaged one.
            let is_words = row.used() == 1 || row.is_spaced || layout.delimiter.is_blank();
            let is_numbered = is_number(&row.cells[0][1..]);
            return Ok(!row.fits(width) && is_words && !is_numbered && !row.has_number());
        }
        let is_like_data =
            row.fits(width) && layout.starts_with_text() && (layout.is_data(row) || !layout.has_values());
        if is_like_data && !layout.is_prose(row) && !layout.delimiter.is_blank() && (row.used() > 1 || width == 1) {
            return Err(error!(ValueError, "line {} may be a remark or data", row.line)
                .with_help("give comment='#' if it is a remark, or comment='' if it is data"));
        }
        Ok(true)
    }
}

/// Whether a row is a rule. Dashes may also stand for missing cells, but Markdown always has a rule under its header.
fn is_drawn(row: &Row, rules: &Rules, is_first: bool) -> bool {
    let is_missing = || row.cells.iter().all(|cell| rules.missing.has_text(cell));
    row.is_rule()
        && if is_first {
            rules.delimiter == Delimiter::Mark('|') || !is_missing()
        } else {
            row.cells.len() == 1 && rules.delimiter != Delimiter::Absent
        }
}

fn wrong_width(row: &Row, width: usize) -> Error {
    let found = if row.used() > width { row.used() } else { row.cells.len() };
    let cells = if found == 1 { "cell" } else { "cells" };
    let advice = format!("leave the line out with {}, or other text with skiprows= or skipfooter=", row.exclusion());
    error!(ValueError, "line {} has {found} {cells}, but the table has {width}", row.line)
        .with_help(format!("give sep= if the cells are split wrongly; {advice}"))
}
