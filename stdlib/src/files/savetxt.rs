//! Writes an array as rows of text.
//! Invariant: the bytes are those that NumPy writes.

use std::io::Write;

use frit_gpu::Scalar;
use frit_interp::limits::{CALL_ARGUMENTS, push_text};
use frit_interp::{Args, BinaryOp, Builtin, Interpreter, Result, Value, bail, error};

use super::arguments::strings;
use super::compression::pack;
use super::contents::Contents;
use super::replace;

pub(super) const FUNCTIONS: &[Builtin] = &[Builtin::new(
    "savetxt(fname, X, fmt='%.18e', delimiter=' ', newline='\\n', header='', footer='', comments='# ')",
    "Writes a vector or a matrix as text, a row to a line. A name that ends in .gz, .bz2 or .xz is packed.",
    ("savetxt('t.csv', [[1, 2.5]], '%g', ',', header='a,b')\nloadtxt('t.csv', delimiter=',')", "array([1. , 2.5])"),
    savetxt,
)];

fn savetxt(interp: &mut Interpreter, args: &Args) -> Result<Value> {
    let (path, contents) = (args.str(0)?, Contents::of(interp, &args[1])?);
    let array = contents.frame();
    let (newline, header, footer, comments) = (args.str(4)?, args.str(5)?, args.str(6)?, args.str(7)?);
    let (columns, dtype) = match *array.shape() {
        [_] => (1, array.dtype()),
        [_, columns] => (columns, array.dtype()),
        _ => bail!(ValueError, "Expected 1D or 2D array, got {}D array instead", array.rank()),
    };
    if columns > CALL_ARGUMENTS {
        bail!(ValueError, "a row of {columns} columns is too long for text: use save()");
    }
    if matches!(contents, Contents::Text(_)) && args[2].as_str() == Some("%.18e") {
        return Err(error!(TypeError, "the usual format is for numbers, not text").with_help("give fmt='%s'"));
    }
    let format = row_format(args, columns, dtype.is_complex())?;
    let remark = |file: &mut dyn Write, text: &str| match text {
        "" => Ok(()),
        _ => text
            .split('\n')
            .enumerate()
            .try_for_each(|(at, line)| write!(file, "{}{comments}{line}", if at == 0 { "" } else { "\n" }))
            .and_then(|()| file.write_all(newline.as_bytes())),
    };
    interp.settle()?;
    let (runtime, part) = (interp.runtime().clone(), dtype.real());
    // Formatting runs the interpreter, which must not happen while the runtime lends out its bytes.
    let mut bytes = Vec::new();
    runtime.read_pieces(array, |piece| -> Result<()> {
        bytes.try_reserve(piece.len()).map_err(|_| error!(MemoryError, "no memory to write the array as text"))?;
        bytes.extend_from_slice(piece);
        Ok(())
    })?;
    let fill = |interp: &mut Interpreter, file: &mut dyn Write| -> Result<()> {
        remark(file, header)?;
        for row in bytes.chunks(columns.max(1) * dtype.size()) {
            interp.check_interrupt()?;
            let cells = row.chunks(part.size()).map(|bytes| match &contents {
                Contents::Numbers(_) => Ok(Scalar::read(part, bytes).into()),
                Contents::Text(text) => text.decoded(interp, Scalar::read(part, bytes).into()),
            });
            let row = Value::tuple(cells.collect::<Result<Vec<Value>>>()?);
            let line = interp.binary(BinaryOp::Mod, format.clone(), row)?;
            let line = line.as_str().unwrap_or_default();
            write!(file, "{}{newline}", if dtype.is_complex() { line.replace("+-", "-") } else { line.to_owned() })?;
        }
        Ok(remark(file, footer)?)
    };
    replace(interp, path, |interp, file| pack(path, file, |file| fill(interp, file))).map(Value::from)
}

/// One `%` format for a whole row. A complex number takes two.
fn row_format(args: &Args, columns: usize, is_complex: bool) -> Result<Value> {
    let (formats, delimiter) = (strings(args, 2)?, args.str(3)?);
    let cells = match &formats[..] {
        [one] if one.matches('%').count() == 1 && is_complex => vec![format!(" ({one}+{one}j)")],
        [one] if one.matches('%').count() == 1 => formats,
        [whole] if whole.matches('%').count() == columns << usize::from(is_complex) => return Value::try_str(whole),
        each if each.len() == columns && !is_complex && args[2].as_str().is_none() => formats,
        _ => bail!(ValueError, "fmt has the wrong number of % formats for {columns} columns"),
    };
    let mut format = String::new();
    for (column, cell) in cells.iter().cycle().take(columns).enumerate() {
        push_text(&mut format, if column == 0 { "" } else { delimiter })?;
        push_text(&mut format, cell)?;
    }
    Value::try_str(&format)
}
