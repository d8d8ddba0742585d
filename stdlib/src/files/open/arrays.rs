//! Lets the functions that take a file's name take an open file too.
//! Invariant: each still works on a file of its own, so it reads and writes the same either way.

use std::fs;
use std::io::{Read, SeekFrom};

use frit_interp::{Args, Interpreter, Primitive, Registry, Result, Value, bail};

use super::OpenFile;
use crate::files::{elements, file_position, npy, raw, with_path_as_text};

const PIECE_BYTES: usize = 1 << 20;

/// Holds the header of any array that NumPy writes.
const OPENING_BYTES: usize = 1 << 10;

pub(super) fn register(registry: &mut Registry) {
    for path in ["numpy.load", "numpy.fromfile", "numpy.loadtxt", "numpy.genfromtxt", "read_csv"] {
        registry.overload(path, read);
    }
    for path in ["numpy.save", "numpy.savez", "numpy.savez_compressed", "numpy.savetxt", "ndarray.tofile"] {
        registry.overload(path, write);
    }
}

/// Takes the rest of the file, or only one array of several, after which the file stands at the next.
fn read(interp: &mut Interpreter, args: &Args, call: Primitive) -> Result<Option<Value>> {
    let Some(file) = args[0].downcast::<OpenFile>() else { return with_path_as_text(interp, args, call) };
    let (mut copy, start) =
        (tempfile::NamedTempFile::new()?, file.with(interp, |channel| Ok(channel.position().ok()))?);
    let is_binary = matches!(args.function_name(), "load" | "fromfile");
    if is_binary && !file.mode.contains('b') {
        bail!(TypeError, "{}() needs a file that was opened with 'rb'", args.function_name());
    }
    let mut wanted = if args.function_name() == "fromfile" { raw::length_read(interp, args)? } else { None };
    let mut copied = 0;
    while wanted.is_none_or(|wanted| copied < wanted) {
        let is_opening = copied == 0 && args.function_name() == "load";
        let most = if is_opening { OPENING_BYTES } else { PIECE_BYTES };
        let piece =
            file.read(interp, Some(wanted.map_or(most, |wanted| most.min((wanted - copied) as usize))), false)?;
        let bytes = piece.as_bytes().map(|bytes| bytes.clone()).or_else(|| piece.as_str().map(Vec::from));
        let Some(bytes) = bytes.filter(|bytes| !bytes.is_empty()) else { break };
        wanted = if is_opening { npy::read_length(&mut &bytes[..]) } else { wanted };
        copied += bytes.len() as u64;
        std::io::Write::write_all(&mut copy, &bytes)?;
    }
    let path = &*copy.path().to_string_lossy();
    // A file of text has decoded what it gave, so the copy is in UTF-8.
    let encoding = args.position_of("encoding").filter(|_| !file.mode.contains('b'));
    let changes = [(0, Value::from(path))].into_iter().chain(encoding.map(|position| (position, Value::None)));
    let result = call(interp, &args.with(changes)).map_err(|error| error.renaming_file(path, &file.name))?;
    let length = match &result {
        Value::Array(array) if args.function_name() == "fromfile" => {
            Some(args.int(interp, 3)? as u64 + elements::bytes_of(array))
        }
        _ if args.function_name() == "load" && wanted.is_none() => npy::read_length(&mut copy.reopen()?),
        _ => wanted,
    };
    if let Some((start, length)) = start.zip(length) {
        file.with(interp, |channel| channel.seek(SeekFrom::Start(start + length)))?;
    }
    Ok(Some(result))
}

/// Writes to anything that has a `write`, such as `sys.stdout`.
fn write(interp: &mut Interpreter, args: &Args, call: Primitive) -> Result<Option<Value>> {
    let position = file_position(args);
    let Some(write) = interp.find_attribute(&args[position], "write")? else {
        return with_path_as_text(interp, args, call);
    };
    let folder = tempfile::tempdir()?;
    let path = folder.path().join(if args.function_name().starts_with("savez") { "a.npz" } else { "a.npy" });
    call(interp, &args.with([(position, path.to_string_lossy().as_ref().into())]))?;
    let takes_bytes = args[position].downcast::<OpenFile>().is_some_and(|file| file.mode.contains('b'));
    if args.function_name() == "savetxt" && !takes_bytes {
        return interp.call(&write, [Value::try_str(&fs::read_to_string(path)?)?]).map(|_| Some(Value::None));
    }
    let mut source = fs::File::open(path)?;
    loop {
        let mut piece = Vec::new();
        if (&mut source).take(PIECE_BYTES as u64).read_to_end(&mut piece)? == 0 {
            return Ok(Some(Value::None));
        }
        interp.call(&write, [Value::bytes(piece)])?;
    }
}
