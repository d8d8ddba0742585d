//! The kinds of argument that several readers take.

use frit_gpu::DType;
use frit_interp::arrays::{to_array, to_dtype};
use frit_interp::{Args, Interpreter, Result, Value, bail, error};

/// A list can hold one string many times over, so its copies need limits of their own.
const MOST_ITEMS: usize = 1_000_000;
const MOST_TEXT: usize = 64 << 20;

/// The one after the file's name.
pub fn dtype_of(args: &Args) -> Result<DType> {
    let advice = "an array's elements have one dtype; read_csv reads columns of several kinds";
    let given = args.optional(1).ok_or_else(|| args.wrong_type(1, "a dtype"));
    given.and_then(to_dtype).map_err(|error| error.with_help(advice))
}

pub fn count(interp: &mut Interpreter, args: &Args, position: usize) -> Result<usize> {
    let count = usize::try_from(args.int(interp, position)?);
    count.map_err(|_| error!(ValueError, "{} must be nonnegative", args.parameter_name(position)))
}

/// One integer, or a sequence of them.
pub fn integers(interp: &mut Interpreter, args: &Args, position: usize) -> Result<Vec<i64>> {
    let array = to_array(interp, &args[position])?;
    if array.size() > frit_interp::limits::LIST_ITEMS || (array.size() > 0 && !array.dtype().is_integer()) {
        return Err(args.wrong_type(position, "a list of integers"));
    }
    Ok(interp.runtime().to_vec(&array)?)
}

/// One value or a sequence of them, or none.
pub fn items(args: &Args, position: usize) -> Result<Vec<Value>> {
    let bounded = |items: &[Value]| {
        if items.len() > MOST_ITEMS || items.iter().filter_map(Value::as_str).map(str::len).sum::<usize>() > MOST_TEXT {
            let name = args.parameter_name(position);
            bail!(ValueError, "{name} is over the limit of {MOST_ITEMS} items or {MOST_TEXT} bytes of text");
        }
        Ok(items.to_vec())
    };
    match args.optional(position) {
        Some(Value::Tuple(tuple)) => bounded(tuple),
        Some(Value::List(list)) => bounded(&list.borrow()),
        Some(one) => bounded(std::slice::from_ref(one)),
        None => Ok(Vec::new()),
    }
}

/// One string or a sequence of them, or none.
pub fn strings(args: &Args, position: usize) -> Result<Vec<String>> {
    let strings: Option<_> = items(args, position)?.iter().map(|item| item.as_str().map(String::from)).collect();
    strings.ok_or_else(|| args.wrong_type(position, "a str or a list of them"))
}
