//! `read_csv`: tables as people save them.
//! Invariant: the result is that of a clean file, or an error names the line and the keyword that settles the doubt.

mod body;
mod columns;
mod delimiter;
mod footer;
mod heading;
mod layout;
mod lines;
mod missing;
mod numbers;
mod records;

use std::collections::HashSet;

use frit_interp::{Args, Builtin, Interpreter, Result, Value, bail, error};

use super::arguments::{count, integers, strings};
use super::decode::{encoding_of, read_text};
use super::{about_file, quoted};
use body::Body;
use columns::{Column, Rules};
use heading::{Header, Top};
use layout::Layout;
use missing::Missing;
use records::{Delimiter, Row, Rows};

pub(super) const FUNCTIONS: &[Builtin] = &[Builtin::new(
    "read_csv(path, *, sep=None, decimal=None, header='infer', names=None, skiprows=0, skipfooter=None, \
     na_values=None, text=None, numbers=None, comment=None, skip_blank_lines=None, encoding=None)",
    "Reads a table, as a dict from each column's name to an array. It finds the delimiter, the header and the decimal \
     mark itself, and says which keyword to give where the file is ambiguous.",
    (
        "savetxt('table.csv', [[1, 2]], '%d;%d,5', header='n;x', comments='')\nread_csv('table.csv')",
        "{'n': array([1]), 'x': array([2.5])}",
    ),
    |interp, args| about_file(interp, args.str(0)?, |interp| read_csv(interp, args)),
)];

fn read_csv(interp: &mut Interpreter, args: &Args) -> Result<Value> {
    let mark = |position: usize, allowed: fn(char) -> bool, wanted: &str| -> Result<Option<char>> {
        let Some(given) = args.optional(position) else { return Ok(None) };
        let mark = given.as_str().and_then(|text| text.replace("\\s+", " ").parse().ok()).filter(|&mark| allowed(mark));
        mark.map(Some).ok_or_else(|| error!(ValueError, "{} must be {wanted}", args.parameter_name(position)))
    };
    let sep = mark(1, |c| !matches!(c, '"' | '\n' | '\r' | '\0'), "one character")?;
    let (decimal, names) = (mark(2, |c| matches!(c, '.' | ','), "'.' or ','")?, strings(args, 4)?);
    let header = match &args[3] {
        Value::Int(0) => Header::FirstRow,
        Value::None => Header::Absent,
        other if other.as_str() == Some("infer") => [Header::Absent, Header::Infer][usize::from(names.is_empty())],
        _ => bail!(ValueError, "header must be 0 or None: pass over the lines above it with skiprows="),
    };
    let footer = args.optional(6).map(|_| count(interp, args, 6)).transpose()?;
    let missing = Missing::from_argument(interp, args, 7)?;
    let (text, numbers) = (HashSet::from_iter(strings(args, 8)?), HashSet::from_iter(strings(args, 9)?));
    let skips_blanks = args.optional(11).map(|_| args.bool(interp, 11)).transpose()?;
    let has_remarks = args[10].as_str() != Some("");

    let (whole, sep) = kept_text(interp, args).map(|(whole, hinted)| (whole, sep.or(hinted)))?;
    let table = footer::without_footer(&whole, footer, sep);
    let (hashed, rest) = if has_remarks { lines::split_hashed(table) } else { ("", table) };
    // With decimal commas given, a comma can hardly be the delimiter too, unless the cells are quoted.
    let delimiter = sep.map_or_else(|| delimiter::find(rest, decimal.filter(|_| !rest.contains('"'))), Delimiter::from);
    let first_line = 1 + hashed.lines().count();
    let sample = Rows::sample(rest, first_line, delimiter);
    if sample.is_empty() {
        Rows::new(rest, first_line, delimiter).next()?;
        bail!(ValueError, "the file holds no table");
    }
    let layout = Layout::of(&sample, delimiter, &missing);
    let (header, start) = Top::new(table, &sample, &layout, has_remarks).heading(header)?;

    let names = if names.is_empty() { names_in(header.as_ref(), &layout) } else { names };
    let mut columns: Vec<_> = names.into_iter().map(Column::named).collect();
    let mut rules = Rules { delimiter, decimal, missing: &missing, text, numbers, lines: Vec::new() };
    let mut rows = Rows::new(lines::from_line(table, start), start, delimiter);
    if header.as_ref().is_some_and(|header| header.line == start) {
        rows.next()?;
    }
    let body = Body { layout: &layout, header: header.as_ref(), has_remarks, skips_blanks };
    rules.lines = body.fill(interp, rows, &mut columns, &rules)?;
    let columns = named(columns);

    let known: HashSet<_> = columns.iter().map(|column| &column.name).collect();
    if let Some(name) = rules.text.union(&rules.numbers).filter(|name| !known.contains(name)).min() {
        bail!(ValueError, "the table has no column {}, which text= or numbers= names", quoted(name));
    }
    if sep.is_none() {
        columns.iter().try_for_each(|column| delimiter::check_undivided(column, header.as_ref(), &rules))?;
    }
    if footer != Some(0) && !columns.is_empty() {
        footer::check_ends(&columns, &rules.lines, &whole, sep)?;
    }
    rules.convert(interp, &columns)
}

/// The text that `skiprows` and `comment` leave, and the delimiter that a first line such as `sep=;` gives to Excel.
fn kept_text(interp: &mut Interpreter, args: &Args) -> Result<(String, Option<char>)> {
    let (first, listed): (_, HashSet<i64>) = match &args[5] {
        Value::List(_) | Value::Tuple(_) | Value::Range(_) => (0, HashSet::from_iter(integers(interp, args, 5)?)),
        _ => (count(interp, args, 5)?, HashSet::new()),
    };
    let comments = args.optional(10).map(|_| strings(args, 10)).transpose()?;
    let text = read_text(interp, args.str(0)?, encoding_of(args, 12)?)?;
    let hinted = text.lines().next().and_then(|line| line.strip_prefix("sep=")?.parse().ok()).filter(|&c| c != '"');
    let first = first.max(usize::from(hinted.is_some()));
    Ok((lines::kept(&text, |at| at < first || listed.contains(&(at as i64)), comments.as_deref())?, hinted))
}

/// The header's cells, or else the columns' positions.
fn names_in(header: Option<&Row>, layout: &Layout) -> Vec<String> {
    let Some(header) = header else { return (0..layout.width).map(|number| number.to_string()).collect() };
    let mut names = header.cells[..if header.fits(layout.width) { layout.width } else { header.used() }].to_vec();
    if names.len() > 1 && header.is_hashed() && names[0].len() > 1 {
        names[0].remove(0);
    }
    names
}

/// The columns that hold anything, each with a name of its own.
fn named(mut columns: Vec<Column>) -> Vec<Column> {
    columns.retain(|column| !column.name.is_empty() || column.cells().any(|cell| !cell.is_empty()));
    let mut taken = HashSet::new();
    for (number, column) in columns.iter_mut().enumerate() {
        if column.name.is_empty() {
            column.name = format!("Unnamed: {number}");
        }
        while !taken.insert(column.name.clone()) {
            column.name += &format!(".{number}");
        }
    }
    columns
}
