//! The totals and notes under a table.
//! Invariant: `skipfooter` counts from the last line that holds anything, and so does the advice to give it.

use frit_interp::{Result, error};

use super::columns::Column;
use super::lines::LEFT_OUT;
use super::numbers::plain;

const MOST_FOOTER_ROWS: usize = 100;

const TOTALS: [&str; 11] =
    ["total", "subtotal", "totals", "grand total", "sum", "summe", "gesamt", "totale", "totaal", "average", "mean"];

/// A spreadsheet saves the empty rows under a table as bare delimiters.
fn without_empty_end(text: &str, sep: Option<char>) -> &str {
    let is_filler = |c: char| c.is_whitespace() || matches!(c, ',' | ';' | '|') || Some(c) == sep;
    let is_empty = |line: &&str| line.split(is_filler).all(|cell| matches!(cell, "" | "\"\"" | LEFT_OUT));
    let length: usize = text.rsplit('\n').take_while(is_empty).map(|line| line.len() + 1).sum();
    &text[..text.len().saturating_sub(length)]
}

pub fn without_footer(text: &str, lines: Option<usize>, sep: Option<char>) -> &str {
    let Some(lines @ 1..) = lines else { return text };
    without_empty_end(text, sep).rsplitn(lines.saturating_add(1), '\n').nth(lines).unwrap_or_default()
}

/// Fails if the last rows look like totals or notes, or any other like totals. `lines` has each row's line in `text`.
pub fn check_ends(columns: &[Column], lines: &[u32], text: &str, sep: Option<char>) -> Result<()> {
    let filled = |row: usize| columns.iter().filter(move |column| !column.cell(row).is_empty());
    // Any row may lack all but its first cell, so these are notes only if one of them says so.
    let last_full = (0..lines.len()).rfind(|&row| filled(row).count() > 1).unwrap_or(lines.len().saturating_sub(1));
    let label = |row: usize| filled(row).next().filter(|column| is_total(column.cell(row)));
    let doubt = |row: usize| {
        let column = filled(row).next()?;
        let is_alone = || !column.cells().take(row).any(|cell| cell == column.cell(row));
        if (label(row).is_some() && is_alone()) || holds_sums(columns, row, 0..row) {
            return Some((row, "a row of totals"));
        }
        let is_unlike_the_rest = || !column.cells().take(last_full).any(is_note);
        (row > last_full && is_note(column.cell(row)) && is_unlike_the_rest())
            .then_some((row, "a note under the table"))
    };
    let (row, what, keyword) = match (last_full..lines.len()).take(MOST_FOOTER_ROWS).find_map(doubt) {
        Some((row, what)) => {
            let count = (without_empty_end(text, sep).split('\n').count() + 1).saturating_sub(lines[row] as usize);
            (row, what, format!("skipfooter={count} to end the table above it"))
        }
        None => {
            // A total may also stand above its parts, or under each group of them.
            let labelled: Vec<_> = (0..lines.len()).filter(|&row| label(row).is_some()).collect();
            let has_parts = |&at: &usize| {
                let (row, start) = (labelled[at], at.checked_sub(1).map_or(0, |previous| labelled[previous] + 1));
                let end = labelled.get(at + 1).map_or(lines.len(), |&next| next);
                holds_sums(columns, row, start..row) || holds_sums(columns, row, row + 1..end)
            };
            let Some(row) = (0..labelled.len()).find(has_parts).map(|at| labelled[at]) else { return Ok(()) };
            (row, "a row of totals", format!("skiprows=[{}] to leave it out", lines[row] - 1))
        }
    };
    Err(error!(ValueError, "line {} looks like {what}", lines[row])
        .with_help(format!("give {keyword}, or skipfooter=0 to read it as data")))
}

/// Such as `Source: ONS`.
pub fn is_note(cell: &str) -> bool {
    cell.ends_with(':') || cell.contains(": ")
}

/// Such as `Total:` or `Total (all)`.
fn is_total(cell: &str) -> bool {
    TOTALS.iter().any(|word| {
        cell.split_at_checked(word.len())
            .is_some_and(|(start, rest)| start.eq_ignore_ascii_case(word) && !rest.starts_with(char::is_alphanumeric))
    })
}

/// Whether a row's numbers are the sums of those in `others`: most of them, or any if it alone has no first cell.
fn holds_sums(columns: &[Column], row: usize, others: std::ops::Range<usize>) -> bool {
    let first = |row: usize| columns[0].cell(row);
    let is_unlabelled = first(row).is_empty() && !others.clone().any(|other| first(other).is_empty());
    let is_sum = |column: &Column, decimal: char| {
        let number = |row: usize| plain(column.cell(row), decimal)?.parse::<f64>().ok().filter(|x| x.is_normal());
        let total = number(row)?;
        let (mut count, mut sum, mut least, mut most) = (0.0_f64, 0.0, f64::INFINITY, 0.0_f64);
        for x in others.clone().filter_map(number) {
            // Only a sum that is larger than each of its terms is evidence.
            if x.abs() >= total.abs() {
                return Some(false);
            }
            (count, sum, least, most) = (count + 1.0, sum + x, least.min(x.abs()), most.max(x.abs()));
        }
        // A spreadsheet rounds each cell as it saves it, so a total with a fraction is seldom the exact sum.
        let places = column.cell(row).split_once(decimal).map(|(_, digits)| digits.matches(char::is_numeric).count());
        let rounding = places.map_or(0.0, |places| count.sqrt() / 2.0 * 0.1_f64.powi(places as i32));
        let is_close = (sum - total).abs() <= rounding.min(total.abs() / 100.0).max(total.abs() * 1e-12);
        // Small whole numbers, and even steps such as 10, 20, 30, often add up by chance.
        let is_telling = is_unlabelled || is_total(first(row)) || count > 2.0 || (most >= 9.0 && most != 2.0 * least);
        Some(is_close && count > 1.0 && is_telling)
    };
    let verdicts: Vec<bool> =
        columns.iter().filter_map(|column| is_sum(column, '.').max(is_sum(column, ','))).collect();
    let sums = verdicts.iter().filter(|&&is_sum| is_sum).count();
    sums > 0 && (is_unlabelled || 2 * sums >= verdicts.len())
}
