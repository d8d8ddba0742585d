//! An array, or a dict of columns, as a table.
//! Invariant: numbers are written as `print` writes them, and only those that are shown are computed.

use std::fmt::Write;

use frit_gpu::{Array, Slice, shape_text};
use frit_interp::arrays::print::{Options, words};
use frit_interp::arrays::text::TextArray;
use frit_interp::{Interpreter, Result, Table, Value};

use super::html::{escaped, framed};

/// A browser is slow with more cells than this, so such an array is shown as text.
const MOST_CELLS: usize = 20_000;
/// A vector that needs more characters than this is folded into rows of ten, or of five.
const WIDEST_ROW: usize = 80;
/// A longer dict of columns shows `EDGE_ROWS` at each end.
const MOST_ROWS: usize = 20;
const EDGE_ROWS: usize = 5;
const MOST_COLUMNS: usize = 500;
const FAINT: &str = "opacity:0.7;font-weight:normal";

/// A table with a caption, whose rows and columns have labels.
pub struct Sheet {
    caption: String,
    /// Each row starts with its label, if `has_row_labels`.
    table: Table,
    has_row_labels: bool,
}

impl Sheet {
    pub fn to_text(&self) -> String {
        let printable = |row: &Vec<String>| row.iter().map(|cell| cell.replace(char::is_control, " ")).collect();
        let table =
            Table { header: printable(&self.table.header), rows: self.table.rows.iter().map(printable).collect() };
        format!("{}\n{}", table.to_text(), self.caption)
    }

    pub fn to_html(&self) -> String {
        let label = |text: &String| format!(r#"<th style="{FAINT}">{}</th>"#, escaped(text));
        // The spaces after a number line its point up with the others, and a browser would drop plain ones.
        let cell = |text: &String| {
            format!("<td>{}{}</td>", escaped(text.trim_end()), "\u{a0}".repeat(text.len() - text.trim_end().len()))
        };
        let mut html = format!(r#"<div style="{FAINT};font-size:0.9em">{}</div>"#, escaped(&self.caption));
        html += r#"<div style="max-height:32em;overflow:auto">"#;
        html += r#"<table style="margin:0;font-family:monospace;white-space:nowrap"><thead><tr>"#;
        html.extend(self.table.header.iter().map(label));
        html += "</tr></thead><tbody>";
        for row in &self.table.rows {
            let (labels, cells) = row.split_at(usize::from(self.has_row_labels));
            html += "<tr>";
            html.extend(labels.iter().map(label).chain(cells.iter().map(cell)));
            html += "</tr>";
        }
        framed(&(html + "</tbody></table></div>"))
    }
}

/// What `print` would show of an array, or of its first matrix, under its shape, dtype and device.
pub fn of_array(interp: &mut Interpreter, array: &Array) -> Result<Option<Sheet>> {
    if array.rank() == 0 || array.size() == 0 {
        return Ok(None);
    }
    let device = interp.runtime().device_for([array])?.id();
    let mut caption = format!("shape {} · {} · {device}", shape_text(array.shape()), array.dtype());
    let mut shown = array.clone();
    while shown.rank() > 2 {
        shown = shown.pick(0, 0)?;
    }
    if array.rank() > 2 {
        _ = write!(caption, " · showing [{}:, :]", "0, ".repeat(array.rank() - 2));
    }
    let edge = interp.state::<Options>().edge_for(array);
    if shown.shape().iter().map(|&extent| extent.min(edge.saturating_mul(2))).product::<usize>() > MOST_CELLS {
        return Ok(None);
    }
    let mut cells = numbers(interp, &shown, edge)?.into_iter();
    let (mut rows, mut columns) = (vec![Some(0)], positions(shown.shape()[shown.rank() - 1], edge));
    let fitting = WIDEST_ROW / cells.as_slice().first().map_or(1, |cell| cell.chars().count() + 2);
    let is_folded = shown.rank() == 1 && columns.len() > fitting.max(5) && !columns.contains(&None);
    if is_folded {
        let length = if fitting >= 10 { 10 } else { 5 };
        (rows, columns) = ((0..shown.size()).step_by(length).map(Some).collect(), positions(length, length));
    } else if shown.rank() == 2 {
        rows = positions(shown.shape()[0], edge);
    }
    let has_row_labels = is_folded || shown.rank() == 2;
    let row = |row: Option<usize>| {
        let texts = columns.iter().map(|&column| match (row, column) {
            (Some(_), Some(_)) => cells.next().unwrap_or_default(),
            (Some(_), None) => "…".to_owned(),
            (None, Some(_)) => "⋮".to_owned(),
            (None, None) => "⋱".to_owned(),
        });
        has_row_labels.then(|| label(row, "⋮")).into_iter().chain(texts).collect()
    };
    let rows = rows.into_iter().map(row).collect();
    let header = has_row_labels.then(String::new).into_iter().chain(columns.iter().map(|&column| label(column, "…")));
    Ok(Some(Sheet { caption, table: Table { header: header.collect(), rows }, has_row_labels }))
}

/// A dict from names to vectors of one length, such as `read_csv` gives.
pub fn of_columns(interp: &mut Interpreter, value: &Value) -> Result<Option<Sheet>> {
    let Value::Dict(dict) = value else { return Ok(None) };
    let column = |(name, column): (Value, Value)| {
        let text = column.downcast::<TextArray>().cloned();
        let array = if let Value::Array(array) = column { array } else { text.as_ref()?.codes.clone() };
        (array.rank() == 1).then_some((name.as_str()?.to_owned(), array, text))
    };
    let columns: Option<Vec<_>> = dict.items().take(MOST_COLUMNS + 1).map(column).collect();
    let Some(columns) = columns.filter(|columns| (1..=MOST_COLUMNS).contains(&columns.len())) else { return Ok(None) };
    let length = columns[0].1.size();
    if length == 0 || columns.iter().any(|(_, array, _)| array.size() != length) {
        return Ok(None);
    }
    let edge = if length > MOST_ROWS { EDGE_ROWS } else { length };
    let shown = positions(length, edge);
    let mut table =
        Table { header: vec![String::new()], rows: shown.iter().map(|&at| vec![label(at, "⋮")]).collect() };
    let counted = |count: usize, noun: &str| format!("{count} {noun}{}", if count == 1 { "" } else { "s" });
    let caption = format!("{} · {}", counted(length, "row"), counted(columns.len(), "column"));
    for (name, array, text) in columns {
        let mut cells = match text {
            Some(text) => strings(interp, &text, edge)?,
            None => numbers(interp, &array, edge)?,
        }
        .into_iter();
        table.header.push(name);
        for (row, at) in table.rows.iter_mut().zip(&shown) {
            row.push(at.and_then(|_| cells.next()).unwrap_or_else(|| "⋮".to_owned()));
        }
    }
    Ok(Some(Sheet { caption, table, has_row_labels: true }))
}

fn numbers(interp: &mut Interpreter, array: &Array, edge: usize) -> Result<Vec<String>> {
    let (corners, options) = (interp.runtime().corners(array, edge)?, interp.state::<Options>().clone());
    words(interp, array, &corners, &options)
}

fn strings(interp: &mut Interpreter, text: &TextArray, edge: usize) -> Result<Vec<String>> {
    let (length, mut strings) = (text.codes.size(), Vec::new());
    for (from, to) in [(0, edge), (edge.max(length - edge), length)] {
        let part = TextArray { codes: text.codes.slice(0, Slice::range(from, to))?, ..text.clone() };
        strings.extend(part.strings(interp.runtime())?.iter().map(|string| string.to_string()));
    }
    Ok(strings)
}

/// The positions shown along an axis, with `None` for the gap.
fn positions(extent: usize, edge: usize) -> Vec<Option<usize>> {
    if extent <= edge.saturating_mul(2) {
        return (0..extent).map(Some).collect();
    }
    (0..edge).map(Some).chain([None]).chain((extent - edge..extent).map(Some)).collect()
}

fn label(position: Option<usize>, gap: &str) -> String {
    position.map_or(gap.to_owned(), |at| at.to_string())
}
