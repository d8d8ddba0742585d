//! Reading and writing the files that people keep arrays in.
//! Invariant: a write by name replaces its file whole or not at all, and every error names the file.

mod archive;
mod arguments;
mod compression;
mod contents;
mod csv;
mod decode;
mod draft;
mod elements;
mod loadtxt;
mod npy;
mod npz;
mod open;
mod progress;
mod raw;
mod replace;
mod safetensors;
mod savetxt;
mod stream;
pub mod workspace;

use std::io::{BufRead, BufReader, Write};
use std::rc::Rc;

use contents::Contents;
pub(crate) use contents::text_bytes;
pub(crate) use decode::encoding_named;
pub use draft::abandon_write;
use frit_interp::{Args, Builtin, Error, ErrorKind, Interpreter, Primitive, Registry, Result, Value, bail, error};
pub(crate) use open::is_open_file;
use progress::Progress;
pub(crate) use raw::array_bytes;
pub(crate) use replace::replace;
use stream::Stream;

pub(crate) fn register(registry: &mut Registry) {
    registry.functions("numpy", FUNCTIONS);
    registry.functions("numpy", npz::FUNCTIONS);
    registry.functions("numpy", loadtxt::FUNCTIONS);
    registry.functions("numpy", savetxt::FUNCTIONS);
    registry.functions("numpy", raw::FUNCTIONS);
    registry.methods("ndarray", raw::METHODS);
    registry.functions("safetensors.numpy", safetensors::FUNCTIONS);
    registry.functions("builtins", csv::FUNCTIONS);
    open::register(registry);
    for path in ["open", "safetensors.numpy.load_file", "safetensors.numpy.save_file"] {
        registry.overload(path, with_path_as_text);
    }
}

/// Which argument of a reader or a writer is the file.
fn file_position(args: &Args) -> usize {
    usize::from(matches!(args.function_name(), "tofile" | "save_file"))
}

/// Takes an object such as `pathlib`'s for the file's name.
fn with_path_as_text(interp: &mut Interpreter, args: &Args, call: Primitive) -> Result<Option<Value>> {
    let position = file_position(args);
    let path = interp.call_special(&args[position], "__fspath__", [])?;
    path.map(|path| call(interp, &args.with([(position, path)]))).transpose()
}

const FUNCTIONS: &[Builtin] = &[
    Builtin::new(
        "save(file, arr, allow_pickle=True)",
        "Writes an array to a .npy file, adding that ending if it is missing.",
        ("save('squares.npy', arange(4) ** 2)\nload('squares.npy')", "array([0, 1, 4, 9])"),
        save,
    ),
    Builtin::new(
        "load(file, mmap_mode=None, allow_pickle=False)",
        "Reads an array from a .npy file, or opens a .npz file of them. Pickled objects are never loaded.",
        ("save('ones', ones(2, float32))\nload('ones.npy')", "array([1., 1.], dtype=float32)"),
        load,
    ),
];

fn save(interp: &mut Interpreter, args: &Args) -> Result<Value> {
    let (name, array) = (args.str(0)?, Contents::of(interp, &args[1])?);
    let path = if name.ends_with(".npy") { name.to_owned() } else { format!("{name}.npy") };
    replace(interp, &path, |interp, file| {
        let runtime = interp.runtime().clone();
        npy::write(&runtime, &array, &mut Progress::new(interp, "writing", &path, array.bytes()).watch(file))
    })?;
    Ok(Value::None)
}

fn load(interp: &mut Interpreter, args: &Args) -> Result<Value> {
    if !matches!(args[1].as_str(), Some("r" | "c")) && !args[1].is_none() {
        bail!(ValueError, "frit reads the whole file, and lacks an mmap_mode that writes to it: use save()");
    }
    let (path, runtime) = (args.str(0)?, interp.runtime().clone());
    about_file(interp, path, |interp| {
        let stream = Stream::open(interp, path)?;
        let (length, mut source) = (stream.length(), BufReader::new(stream));
        if source.fill_buf()?.starts_with(b"PK") {
            return Ok(Value::object(npz::NpzFile(Rc::new(archive::Archive::open(source.into_inner(), path)?))));
        }
        let mut progress = Progress::new(interp, "reading", path, length.unwrap_or(0));
        npy::read(&runtime, &mut progress.watch(source), length).map(Value::from)
    })
}

/// The text of a script, which may come down a FIFO.
pub fn read_script(interp: &mut Interpreter, path: &str) -> Result<String> {
    let stream = about_file(interp, path, |interp| Ok(Stream::open(interp, path)?))?;
    let text = frit_interp::script::read(stream, path.as_ref());
    interp.check_interrupt().and(text)
}

/// Replaces a file's text, or adds to its end.
pub fn write_text(interp: &mut Interpreter, path: &str, text: &str, appends: bool) -> Result<()> {
    if !appends {
        return replace(interp, path, |_, file| Ok(file.write_all(text.as_bytes())?));
    }
    about_file(interp, path, |interp| {
        let mut file = Stream::open_with(interp, path.as_ref(), std::fs::File::options().append(true).create(true))?;
        Ok(file.write_all(text.as_bytes())?)
    })
}

/// Adds to a vector whose length a file decides.
fn push<T>(items: &mut Vec<T>, item: T) -> Result<()> {
    items.try_reserve(1).map_err(|_| error!(MemoryError, "no memory for the file's {} cells", items.len()))?;
    items.push(item);
    Ok(())
}

/// A file's own text in a message: short, and with no control characters.
fn quoted(text: &str) -> String {
    const MOST_CHARACTERS: usize = 40;
    let shown: String = text.chars().take(MOST_CHARACTERS).collect();
    format!("'{}{}'", shown.escape_debug(), if shown.len() < text.len() { "..." } else { "" })
}

/// Runs `work`, and adds the file's name to an error that is about the file, rather than about an array or the device.
fn about_file<T>(interp: &mut Interpreter, path: &str, work: impl FnOnce(&mut Interpreter) -> Result<T>) -> Result<T> {
    use ErrorKind::*;
    work(interp).map_err(|error| match error.kind() {
        _ if interp.runtime().interrupt().is_raised() => Error::interrupted(),
        FileNotFoundError | PermissionError | FileExistsError | IsADirectoryError | OSError | EOFError | ValueError
            if !error.is_from_an_array() =>
        {
            error.about_file(path)
        }
        _ => error,
    })
}
