//! The lines that keywords leave out of a table, and the remarks above it.
//! Invariant: a line that is left out keeps its place, so that the others keep their numbers.

use frit_interp::{Result, bail, limits};

/// What stands in a line that is left out, which is not the same as a blank one. Decoded text has no NUL of its own.
pub const LEFT_OUT: &str = "\0";

/// This bounds the memory that one record takes.
const LONGEST_LINE: usize = 16 << 20;

/// What MATLAB, Fortran, C and IDL start a remark with, where others write `#`.
const OTHER_MARKS: [&str; 4] = ["%", "!", "//", ";"];

/// The text without the lines at positions that `is_skipped`, nor anything from one of `comments` to its line's end.
pub fn kept(text: &str, is_skipped: impl Fn(usize) -> bool, comments: Option<&[String]>) -> Result<String> {
    let (mut kept, heading) = (String::new(), if comments.is_none() { lines_of_other_remarks(text) } else { 0 });
    limits::check_room(text.len())?;
    kept.reserve(text.len() + 1);
    for (position, line) in text.lines().enumerate() {
        // Files that were joined end to end each bring a byte order mark.
        let line = line.trim_start_matches('\u{feff}');
        let start = remark_start(line, comments.unwrap_or_default());
        let rest = &line[..start.unwrap_or(line.len())];
        if position < heading || is_skipped(position) || (start.is_some() && rest.trim().is_empty()) {
            kept += LEFT_OUT;
        } else if rest.len() > LONGEST_LINE {
            bail!(ValueError, "line {} is over the limit of {LONGEST_LINE} bytes", position + 1);
        } else {
            kept += rest;
        }
        kept.push('\n');
    }
    Ok(kept)
}

/// Where the first mark outside quotes is.
fn remark_start(line: &str, marks: &[String]) -> Option<usize> {
    let mut offset = 0;
    for (number, piece) in line.split('"').enumerate() {
        let found = marks.iter().filter(|mark| !mark.is_empty()).filter_map(|mark| piece.find(mark.as_str())).min();
        if let Some(start) = found.filter(|_| number % 2 == 0) {
            return Some(offset + start);
        }
        offset += piece.len() + 1;
    }
    None
}

/// How many lines at the top are remarks under another mark than `#`. One alone may be a header, such as `% wet,n`.
fn lines_of_other_remarks(text: &str) -> usize {
    let count = |mark: &str| {
        let top = || text.lines().take_while(|line| line.starts_with(mark) || line.trim().is_empty());
        let is_plain = |line: &&str| line.split_whitespace().next() == Some(mark);
        (top().filter(is_plain).count() > 1).then(|| top().count())
    };
    OTHER_MARKS.into_iter().find_map(count).unwrap_or(0)
}

/// Splits off the lines at the top that start with `#`, which have no say in how the table is laid out.
pub fn split_hashed(text: &str) -> (&str, &str) {
    let split = |is_hashed: fn(&str) -> bool| {
        let is_above = |line: &&str| is_hashed(line) || matches!(line.trim(), "" | LEFT_OUT);
        text.split_at(text.split_inclusive('\n').take_while(is_above).map(str::len).sum())
    };
    // A number after it labels a row. And if no other line is left, the first cells all start with `#`.
    match split(|line| line.strip_prefix('#').is_some_and(|rest| !rest.starts_with(|c: char| c.is_ascii_digit()))) {
        (_, "") => split(|line| line.starts_with("# ")),
        parts => parts,
    }
}

/// The text from the start of a line on.
pub fn from_line(text: &str, line: usize) -> &str {
    &text[text.split_inclusive('\n').take(line - 1).map(str::len).sum()..]
}
