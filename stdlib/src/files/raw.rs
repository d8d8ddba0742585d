//! Files of an array's bytes and nothing else: `fromfile` and `tofile`, and the same in memory.

use std::io::{Seek, SeekFrom};

use frit_interp::arrays::to_array;
use frit_interp::{Args, Builtin, Bytes, Interpreter, Result, Value, bail, error};

use super::arguments::{count, dtype_of};
use super::elements::{self, bytes_of};
use super::progress::Progress;
use super::stream::Stream;
use super::{about_file, replace};

pub(super) const FUNCTIONS: &[Builtin] = &[
    Builtin::new(
        "fromfile(file, dtype=float, count=-1, *, offset=0)",
        "Reads the raw bytes of a file as a vector.",
        (
            "arange(3, dtype=int16).tofile('raw.bin')\nfromfile('raw.bin', int16, offset=2)",
            "array([1, 2], dtype=int16)",
        ),
        |interp, args| about_file(interp, args.str(0)?, |interp| fromfile(interp, args)),
    ),
    Builtin::new(
        "frombuffer(buffer, dtype=float, count=-1, offset=0)",
        "A vector of these bytes. It is read-only, unless they are a `bytearray` that has no other name.",
        ("frombuffer(b'ab', uint8)", "array([97, 98], dtype=uint8)"),
        frombuffer,
    ),
];

pub(super) const METHODS: &[Builtin] = &[
    Builtin::new(
        "tofile(self, fid)",
        "Writes the elements' raw bytes in C order, with no shape or dtype.",
        ("eye(2).tofile('eye.bin')\nfromfile('eye.bin')", "array([1., 0., 0., 1.])"),
        |interp, args| {
            let (array, path, runtime) = (to_array(interp, &args[0])?, args.str(1)?, interp.runtime().clone());
            replace(interp, path, |interp, file| {
                elements::write(
                    &runtime,
                    &array,
                    &mut Progress::new(interp, "writing", path, bytes_of(&array)).watch(file),
                )
            })
            .map(Value::from)
        },
    ),
    Builtin::new(
        "tobytes(self, order='C')",
        "The elements' raw bytes.",
        ("arange(2, dtype=uint8).tobytes()", "b'\\x00\\x01'"),
        |interp, args| {
            let ravel = interp.builtin("numpy.ravel")?;
            let flat = interp.call(&ravel, [args[0].clone(), args[1].clone()])?;
            array_bytes(interp, &flat).map(Value::bytes)
        },
    ),
];

pub(crate) fn array_bytes(interp: &mut Interpreter, array: &Value) -> Result<Vec<u8>> {
    let (array, mut bytes) = (to_array(interp, array)?, Vec::new());
    Bytes::check_length(bytes_of(&array).try_into().unwrap_or(usize::MAX))?;
    elements::write(interp.runtime(), &array, &mut bytes).map(|()| bytes)
}

/// The result is a copy, so a buffer that could still change is refused.
fn frombuffer(interp: &mut Interpreter, args: &Args) -> Result<Value> {
    let (dtype, wanted, offset) = (dtype_of(args)?, args.int(interp, 2)?, count(interp, args, 3)?);
    let bytes = args[0].as_bytes().ok_or_else(|| args.wrong_type(0, "bytes"))?;
    let is_writable = args[0].plain().downcast::<Bytes>().is_some_and(|own| own.is_mutable);
    if is_writable && !matches!(&args[0], Value::Object(own) if std::rc::Rc::strong_count(own) == 1) {
        return Err(error!(TypeError, "an array cannot share the memory of a bytearray")
            .with_help("write frombuffer(bytes(buffer)), which takes what it holds now"));
    }
    let Some(mut rest) = bytes.get(offset..) else { bail!(ValueError, "offset must be no greater than buffer length") };
    let count = match usize::try_from(wanted) {
        Ok(count) if count <= rest.len() / dtype.size() => count,
        Ok(_) => bail!(ValueError, "buffer is smaller than requested size"),
        Err(_) if rest.len().is_multiple_of(dtype.size()) => rest.len() / dtype.size(),
        Err(_) => bail!(ValueError, "buffer size must be a multiple of element size"),
    };
    let array = elements::read(interp.runtime(), &mut rest, &[count], dtype, false)?;
    Ok(array.view_of_buffer(dtype, &[count], &[1], 0, is_writable)?.into())
}

/// The most bytes that a call of `fromfile` goes over, if it has a count.
pub(super) fn length_read(interp: &mut Interpreter, args: &Args) -> Result<Option<u64>> {
    let (size, offset) = (dtype_of(args)?.size() as u64, count(interp, args, 3)? as u64);
    Ok(u64::try_from(args.int(interp, 2)?).ok().and_then(|count| count.checked_mul(size)?.checked_add(offset)))
}

fn fromfile(interp: &mut Interpreter, args: &Args) -> Result<Value> {
    let (path, dtype, offset) = (args.str(0)?, dtype_of(args)?, count(interp, args, 3)? as u64);
    let mut file = Stream::open(interp, path)?.into_ordinary()?;
    let held = (file.metadata()?.len().saturating_sub(offset) / dtype.size() as u64) as usize;
    let count = usize::try_from(args.int(interp, 2)?).map_or(held, |count| count.min(held));
    file.seek(SeekFrom::Start(offset))?;
    let runtime = interp.runtime().clone();
    let mut progress = Progress::new(interp, "reading", path, (count * dtype.size()) as u64);
    elements::read(&runtime, &mut progress.watch(file), &[count], dtype, false).map(Value::from)
}
