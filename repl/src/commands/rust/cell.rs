//! Runs one Rust cell: copies its inputs in through files, evaluates it, and copies its outputs back.

use std::fs::{self, File};
use std::io::{BufReader, BufWriter, Read, Write};
use std::path::Path;

use evcxr::{CompilationError, EvalOutputs};
use frit_gpu::DType;
use frit_interp::{Command, Display, Error, Interpreter, Result, Span, Value, arrays, bail, error};

use super::engine;
use crate::assist::path::is_in_name;
use crate::commands::misuse;

/// Compiled by evcxr, and not into frit.
const BRIDGE: &str = include_str!("bridge.rs");
const DEPENDENCIES: &str = ":dep ndarray = \"0.17\"\n:dep num-complex = \"0.4\"\n";

/// The dtypes that can cross, with their names in the bridge.
const ELEMENTS: [(DType, &str); 13] = [
    (DType::Bool, "bool"),
    (DType::Int8, "i8"),
    (DType::Int16, "i16"),
    (DType::Int32, "i32"),
    (DType::Int64, "i64"),
    (DType::UInt8, "u8"),
    (DType::UInt16, "u16"),
    (DType::UInt32, "u32"),
    (DType::UInt64, "u64"),
    (DType::Float32, "f32"),
    (DType::Float64, "f64"),
    (DType::Complex64, "num_complex::Complex<f32>"),
    (DType::Complex128, "num_complex::Complex<f64>"),
];

#[derive(Default)]
struct HasBridge(bool);

pub fn run(interp: &mut Interpreter, command: &Command) -> Result<Value> {
    let [inputs, outputs] = names(command)?;
    let folder = tempfile::Builder::new().prefix("frit-rust-").tempdir()?;
    let file = |name: &str| folder.path().join(name);

    // evcxr catches a panic and reports success, so a hook leaves word of it. No variable's name has a dot.
    let panic_file = file("panic.txt");
    let mut setup = format!(
        "std::panic::set_hook(Box::new(|info| drop(std::fs::write({panic_file:?}, info.payload_as_str().unwrap_or(\"\")))));\n"
    );
    for name in &inputs {
        setup += &send(interp, name, &file(name))?;
    }
    let needs_bridge = inputs.len() + outputs.len() > 0 && !interp.state::<HasBridge>().0;
    if needs_bridge {
        setup = format!("{DEPENDENCIES}mod frit_bridge {{\n{BRIDGE}\n}}\n{setup}");
    }
    let evaluate = |interp: &mut Interpreter, code: &str, is_users: bool| -> Result<EvalOutputs> {
        let outcome = engine::evaluate(interp, code)?;
        let shown = outcome.map_err(|failure| translated(failure, is_users.then_some(command)))?;
        match fs::read_to_string(&panic_file) {
            Ok(message) => bail!(RuntimeError, "the Rust cell panicked: {message}"),
            Err(_) => Ok(shown),
        }
    };
    evaluate(interp, &setup, false)?;
    interp.state::<HasBridge>().0 |= needs_bridge;
    let shown = evaluate(interp, command.body.as_deref().unwrap_or_default(), true)?;

    if !outputs.is_empty() {
        let saves = outputs.iter().map(|name| format!("frit_bridge::Save::save(&{name}, {:?});\n", file(name)));
        evaluate(interp, &saves.collect::<String>(), false)?;
    }
    let values = outputs.iter().map(|name| receive(interp, &file(name))).collect::<Result<Vec<_>>>()?;
    outputs.iter().zip(values).for_each(|(name, value)| interp.set_global(name, value));
    if !shown.is_empty() {
        let form = |kind| shown.get(kind).map(str::to_owned);
        let (text, html, svg) = (form("text/plain").unwrap_or_default(), form("text/html"), form("image/svg+xml"));
        let media = svg.map(|svg| serde_json::json!({ "image/svg+xml": svg }).to_string());
        interp.display(&Display { text, html, media, ..Display::default() })?;
    }
    Ok(Value::None)
}

/// The names after `-i`, and those after `-o`.
fn names(command: &Command) -> Result<[Vec<&str>; 2]> {
    let (mut lists, mut current) = ([Vec::new(), Vec::new()], None);
    for word in command.argument.split([' ', ',']).filter(|word| !word.is_empty()) {
        let is_name = word.chars().all(is_in_name) && !word.starts_with(char::is_numeric);
        match (word, current) {
            ("-i", _) => current = Some(0),
            ("-o", _) => current = Some(1),
            (_, Some(list)) if is_name && word != "_" => lists[list].push(word),
            _ => return Err(misuse(command, format!("'{word}' is not a variable's name after -i or -o"))),
        }
    }
    Ok(lists)
}

/// Writes a variable's bytes to `file`, and gives the Rust statement that reads them.
fn send(interp: &mut Interpreter, name: &str, file: &Path) -> Result<String> {
    let value = interp.global(name).ok_or_else(|| error!(NameError, "name '{name}' is not defined"))?;
    let array = arrays::to_array(interp, &value)?;
    let Some((_, element)) = ELEMENTS.iter().find(|(dtype, _)| *dtype == array.dtype()) else {
        return Err(error!(TypeError, "Rust has no type for {name}'s dtype, {}", array.dtype())
            .with_help(format!("pass {name}.astype(float32) instead")));
    };
    let mut writer = BufWriter::new(File::create(file)?);
    interp.runtime().read_pieces(&array, |piece| writer.write_all(piece).map_err(Error::from))?;
    writer.flush()?;
    let load = format!("frit_bridge::load({file:?}, &{:?})", array.shape());
    Ok(match array.rank() {
        0 => format!("let mut {name}: {element} = ndarray::Array0::into_scalar({load});\n"),
        rank @ 1..=6 => format!("let mut {name}: ndarray::Array{rank}<{element}> = {load};\n"),
        _ => format!("let mut {name}: ndarray::ArrayD<{element}> = {load};\n"),
    })
}

/// Reads what the bridge saved: the dtype's name and the extents in one file, and the bytes in another.
fn receive(interp: &mut Interpreter, file: &Path) -> Result<Value> {
    let header = fs::read_to_string(file.with_extension("header"))?;
    let mut words = header.split_whitespace();
    let dtype = words.next().and_then(|name| ELEMENTS.iter().find(|(dtype, _)| dtype.name() == name));
    let Some(((dtype, _), shape)) = dtype.zip(words.map(|word| word.parse().ok()).collect::<Option<Vec<usize>>>())
    else {
        bail!(RuntimeError, "the Rust cell's output is damaged");
    };
    let mut reader = BufReader::new(File::open(file)?);
    let array =
        interp.runtime().array_from_pieces(&shape, *dtype, |piece| reader.read_exact(piece).map_err(Error::from))?;
    Ok(arrays::fresh(array))
}

/// `cell` is given when the code that failed was its body, into which the error then points.
fn translated(failure: evcxr::Error, cell: Option<&Command>) -> Error {
    let errors = match failure {
        evcxr::Error::CompilationErrors(errors) if !errors.is_empty() => errors,
        evcxr::Error::SubprocessTerminated(how) => {
            return error!(RuntimeError, "the Rust cells' process ended, and its variables with it: {how}");
        }
        other => return error!(RuntimeError, "{other}"),
    };
    let first = &errors[0];
    let labels = first.spanned_messages().iter().map(|message| message.label.clone());
    let others = errors[1..].iter().map(|other| format!("also: {}", other.message()));
    let advice = labels.chain(first.help()).chain(first.evcxr_extra_hint().map(str::to_owned)).chain(others);
    let advice: Vec<_> = advice.filter(|line| !line.is_empty()).map(|line| line.replace("\n\n", ": ")).collect();
    let mut error = error!(SyntaxError, "Rust does not compile this: {}", first.message());
    if !advice.is_empty() {
        error = error.with_help(advice.join("\n      "));
    }
    match cell.and_then(|cell| place(first, cell)) {
        Some(span) => error.at(span),
        None => error,
    }
}

fn place(error: &CompilationError, cell: &Command) -> Option<Span> {
    let (span, body) = (error.primary_spanned_message()?.span.as_ref()?, cell.body.as_deref()?);
    let offset = |line: usize, column: usize| {
        let start: usize = body.split_inclusive('\n').take(line.checked_sub(1)?).map(str::len).sum();
        let within: usize = body[start..].chars().take(column.checked_sub(1)?).map(char::len_utf8).sum();
        Some(cell.body_span.start + (start + within) as u32)
    };
    Some(Span { start: offset(span.start_line, span.start_column)?, end: offset(span.end_line, span.end_column)? })
}
