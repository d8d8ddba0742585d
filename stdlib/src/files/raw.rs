//! Files of an array's bytes and nothing else: `fromfile` and `tofile`.

use std::io::{Seek, SeekFrom};

use frit_interp::arrays::to_array;
use frit_interp::{Args, Builtin, Interpreter, Result, Value};

use super::arguments::{count, dtype_of};
use super::elements::{self, bytes_of};
use super::progress::Progress;
use super::stream::Stream;
use super::{about_file, replace};

pub(super) const FUNCTIONS: &[Builtin] = &[Builtin::new(
    "fromfile(file, dtype=float, count=-1, *, offset=0)",
    "Reads the raw bytes of a file as a vector.",
    ("arange(3, dtype=int16).tofile('raw.bin')\nfromfile('raw.bin', int16, offset=2)", "array([1, 2], dtype=int16)"),
    |interp, args| about_file(interp, args.str(0)?, |interp| fromfile(interp, args)),
)];

pub(super) const METHODS: &[Builtin] = &[Builtin::new(
    "tofile(self, fid)",
    "Writes the elements' raw bytes in C order, with no shape or dtype.",
    ("eye(2).tofile('eye.bin')\nfromfile('eye.bin')", "array([1., 0., 0., 1.])"),
    |interp, args| {
        let (array, path, runtime) = (to_array(interp, &args[0])?, args.str(1)?, interp.runtime().clone());
        replace(interp, path, |interp, file| {
            elements::write(&runtime, &array, &mut Progress::new(interp, "writing", path, bytes_of(&array)).watch(file))
        })
        .map(Value::from)
    },
)];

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
