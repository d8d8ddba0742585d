//! Reads text files whose cells have one dtype: `loadtxt` and `genfromtxt`.
//! Invariant: the result is NumPy's, or an error with the cell's line and column.

use frit_gpu::{Array, DType, Kind, Number, Scalar};
use frit_interp::arrays::as_number;
use frit_interp::arrays::text::{TextArray, TextBuilder, TextDType, text_dtype};
use frit_interp::{Args, Builtin, Interpreter, Result, Value, bail, error};

use super::arguments::{count, dtype_of, integers, strings};
use super::contents::Contents;
use super::decode::{encoding_of, read_text};
use super::{about_file, elements, push, quoted};

pub(super) const FUNCTIONS: &[Builtin] = &[
    Builtin::new(
        "loadtxt(fname, dtype=float, comments='#', delimiter=None, *, skiprows=0, usecols=None, unpack=False, ndmin=0, \
         max_rows=None, encoding=None)",
        "Reads rows of numbers from a text file, or of strings with dtype=str. For a table with a header, see read_csv.",
        ("savetxt('rows.txt', eye(2))\nloadtxt('rows.txt', usecols=1)", "array([0., 1.])"),
        |interp, args| about_file(interp, args.str(0)?, |interp| read(interp, args, false)),
    ),
    Builtin::new(
        "genfromtxt(fname, dtype=float, comments='#', delimiter=None, skip_header=0, *, usecols=None, unpack=False, \
         ndmin=0, max_rows=None, encoding=None, skip_footer=0, filling_values=None)",
        "As loadtxt, but a cell that is empty or not a number becomes NaN, or filling_values.",
        ("savetxt('gap.csv', [[1, 2]], '%d,,%d')\ngenfromtxt('gap.csv', delimiter=',')", "array([ 1., nan,  2.])"),
        |interp, args| about_file(interp, args.str(0)?, |interp| read(interp, args, true)),
    ),
];

/// `is_lenient` tells `genfromtxt` from `loadtxt`.
fn read(interp: &mut Interpreter, args: &Args, is_lenient: bool) -> Result<Value> {
    let contents = match text_dtype(&args[1]) {
        Some(dtype) => Contents::Text(read_strings(interp, args, dtype, is_lenient)?),
        None => Contents::Numbers(read_numbers(interp, args, is_lenient)?),
    };
    Ok(if args.bool(interp, 6)? { contents.transposed() } else { contents }.into())
}

fn read_strings(interp: &mut Interpreter, args: &Args, dtype: TextDType, is_lenient: bool) -> Result<TextArray> {
    let mut builder = TextBuilder::new(dtype);
    let shape = for_each_cell(interp, args, is_lenient, &mut |_, cell, _, _| builder.push(cell))?;
    builder.finish(interp.runtime(), &shape)
}

fn read_numbers(interp: &mut Interpreter, args: &Args, is_lenient: bool) -> Result<Array> {
    let (dtype, mut bytes) = (dtype_of(args)?, Vec::new());
    let usual = match dtype.kind() {
        Kind::Bool => Number::Int(0),
        Kind::Signed | Kind::Unsigned => Number::Int(-1),
        Kind::Float | Kind::Complex => Number::Float(f64::NAN),
    };
    let given = is_lenient.then(|| args.optional(11)).flatten();
    let filling = given.map_or(Some(usual), as_number).ok_or_else(|| args.wrong_type(11, "a number"))?;
    let shape = for_each_cell(interp, args, is_lenient, &mut |interp, cell, line, column| {
        let number = parse(interp, cell.trim(), dtype, is_lenient);
        let Some(value) = number.or(is_lenient.then_some(filling)).and_then(|number| Scalar::new(dtype, number).ok())
        else {
            let advice = match number {
                Some(_) => "give a dtype that can hold it",
                None if is_lenient => "give filling_values= that the dtype can hold",
                None => "give delimiter= or skiprows=, or use read_csv, which finds them itself",
            };
            let place = format!("line {line}, column {column}");
            return Err(
                error!(ValueError, "could not convert {} to {dtype} at {place}", quoted(cell.trim())).with_help(advice)
            );
        };
        bytes.try_reserve(dtype.size()).map_err(|_| error!(MemoryError, "no memory for line {line}"))?;
        let start = bytes.len();
        bytes.resize(start + dtype.size(), 0);
        value.write(&mut bytes[start..]);
        Ok(())
    })?;
    elements::read(interp.runtime(), &mut &bytes[..], &shape, dtype, false)
}

/// The number in a cell. `genfromtxt` reads with Python's own `int` and `float`, but for a few dtypes.
fn parse(interp: &mut Interpreter, cell: &str, dtype: DType, is_lenient: bool) -> Option<Number> {
    let digits = || cell.split('_').all(|part| part.starts_with(|c| c != '.') && part.ends_with(char::is_numeric));
    if is_lenient && cell.contains('_') && digits() {
        return parse(interp, &cell.replace('_', ""), dtype, is_lenient);
    }
    let whole = || cell.parse().ok().map(Number::Int);
    match dtype.kind() {
        Kind::Float => cell.parse().ok().map(Number::Float),
        Kind::Complex => {
            let complex = interp.builtin("complex").ok()?;
            as_number(&interp.call(&complex, [cell.replace("+-", "-").into()]).ok()?)
        }
        Kind::Bool if cell.eq_ignore_ascii_case("true") => Some(Number::Int(1)),
        Kind::Bool if cell.eq_ignore_ascii_case("false") => Some(Number::Int(0)),
        Kind::Bool => whole().filter(|_| !is_lenient),
        _ if !is_lenient => whole(),
        // The cast saturates, to a value that no dtype holds.
        _ => whole().or_else(|| {
            let float = cell.parse::<f64>().ok().filter(|float| !float.is_nan())?;
            let is_vast_integer = cell.trim_start_matches(['+', '-']).bytes().all(|byte| byte.is_ascii_digit());
            (dtype.size() < 8 || is_vast_integer).then_some(Number::Int(float as i128))
        }),
    }
}

/// Hands `take` each cell with its line and column, and gives the shape that they make.
fn for_each_cell(
    interp: &mut Interpreter,
    args: &Args,
    is_lenient: bool,
    take: &mut dyn FnMut(&mut Interpreter, &str, usize, usize) -> Result<()>,
) -> Result<Vec<usize>> {
    let (comments, delimiter) = (strings(args, 2)?, args.optional_str(3)?);
    let (skipped, least_rank) = (count(interp, args, 4)?, count(interp, args, 7)?);
    let most = args.optional(8).map_or(Ok(usize::MAX), |_| count(interp, args, 8))?;
    let footer = if is_lenient { count(interp, args, 10)? } else { 0 };
    if delimiter == Some("") || comments.iter().any(String::is_empty) || least_rank > 2 {
        bail!(ValueError, "delimiter and comments cannot be empty, and ndmin is 0, 1 or 2");
    }
    let chosen = args.optional(5).map(|_| integers(interp, args, 5)).transpose()?;
    let chosen = chosen.filter(|columns| !(is_lenient && columns.is_empty()));
    let text = read_text(interp, args.str(0)?, encoding_of(args, 9)?)?;
    let lines = (1..).zip(text.lines()).skip(skipped).filter_map(|(number, line): (usize, &str)| {
        let line = &line[..comments.iter().filter_map(|mark| line.find(mark.as_str())).min().unwrap_or(line.len())];
        // A line of bare delimiters is a row of empty cells, even if they are tabs.
        let is_blank = line.trim_matches(|c: char| c == ' ' || (delimiter.is_none() && c.is_whitespace())).is_empty();
        (!is_blank).then(|| (number, if is_lenient { line.trim_matches(' ') } else { line }))
    });
    let rows = most.min(lines.clone().count().saturating_sub(footer));
    let (mut cells, mut first_width) = (Vec::new(), None);
    for (number, line) in lines.take(rows) {
        interp.check_interrupt()?;
        cells.clear();
        match delimiter {
            Some(delimiter) => line.split(delimiter).try_for_each(|cell| push(&mut cells, cell))?,
            None => line.split_whitespace().try_for_each(|cell| push(&mut cells, cell))?,
        }
        let (found, first) = (cells.len(), *first_width.get_or_insert(cells.len()));
        if chosen.is_none() && found != first {
            bail!(ValueError, "the number of columns changed from {first} to {found} at line {number}");
        }
        for position in 0..chosen.as_ref().map_or(found, Vec::len) {
            let asked = chosen.as_ref().map_or(position as i64, |columns| columns[position]);
            let column = if asked < 0 { asked + (if is_lenient { first } else { found }) as i64 } else { asked };
            let Some(cell) = usize::try_from(column).ok().and_then(|column| cells.get(column)) else {
                bail!(ValueError, "invalid column index {asked} at line {number} with {found} columns");
            };
            take(interp, cell, number, column as usize + 1)?;
        }
    }
    let width = chosen.map(|columns| columns.len()).filter(|_| rows > 0 || !is_lenient).or(first_width);
    let mut shape = vec![rows, width.unwrap_or(1)];
    if least_rank < 2 {
        shape.retain(|&extent| extent != 1);
        shape.resize(shape.len().max(least_rank), 1);
    }
    Ok(shape)
}
