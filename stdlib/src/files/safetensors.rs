//! The safetensors format: the length of a JSON header, that header, and then the tensors' bytes.
//! Invariant: the tensors must fill the file exactly, which is checked before any is read.

use std::collections::BTreeMap;
use std::io::{BufReader, Read};

use frit_gpu::{DType, Kind, check_shape};
use frit_interp::arrays::to_array;
use frit_interp::{Args, Builtin, Interpreter, Result, Value, bail, error};
use serde::{Deserialize, Serialize};

use super::elements::{self, bytes_of};
use super::progress::Progress;
use super::stream::Stream;
use super::{about_file, quoted, replace};

const LONGEST_HEADER: u64 = 32 << 20;
const METADATA: &str = "__metadata__";

pub(super) const FUNCTIONS: &[Builtin] = &[
    Builtin::new(
        "save_file(tensor_dict, filename, metadata=None)",
        "Writes a dict of arrays to a safetensors file, with a dict of strings as its metadata.",
        ("from safetensors.numpy import save_file\nsave_file({'w': eye(2)}, 'eye.safetensors')", ""),
        save_file,
    ),
    Builtin::new(
        "load_file(filename)",
        "Reads a safetensors file, as a dict of arrays.",
        (
            "import safetensors.numpy as st\nst.save_file({'b': arange(2)}, 'b.safetensors')\nst.load_file('b.safetensors')",
            "{'b': array([0, 1])}",
        ),
        |interp, args| about_file(interp, args.str(0)?, |interp| read(interp, args.str(0)?)),
    ),
];

#[derive(Default, Serialize, Deserialize)]
struct Header {
    #[serde(rename = "__metadata__", skip_serializing_if = "Option::is_none")]
    metadata: Option<BTreeMap<String, String>>,
    #[serde(flatten)]
    tensors: BTreeMap<String, Tensor>,
}

#[derive(Serialize, Deserialize)]
struct Tensor {
    dtype: String,
    shape: Vec<usize>,
    data_offsets: [u64; 2],
}

fn code(dtype: DType) -> Option<String> {
    let letter = match dtype.kind() {
        Kind::Bool => return Some("BOOL".to_owned()),
        _ if dtype == DType::Complex128 => return None,
        _ if dtype == DType::BFloat16 => "BF",
        Kind::Unsigned => "U",
        Kind::Signed => "I",
        Kind::Float => "F",
        Kind::Complex => "C",
    };
    Some(format!("{letter}{}", dtype.size() * 8))
}

fn save_file(interp: &mut Interpreter, args: &Args) -> Result<Value> {
    let Value::Dict(tensors) = &args[0] else { return Err(args.wrong_type(0, "a dict")) };
    let (path, mut header, mut arrays) = (args.str(1)?, Header::default(), Vec::new());
    if let Some(metadata) = args.optional(2) {
        let pair = |(key, text): (Value, Value)| Some((key.as_str()?.to_owned(), text.as_str()?.to_owned()));
        let pairs = if let Value::Dict(dict) = metadata { dict.items().map(pair).collect() } else { None };
        header.metadata = Some(pairs.ok_or_else(|| args.wrong_type(2, "a dict of strings"))?);
    }
    for (name, value) in tensors.items() {
        let name = name.as_str().filter(|&name| name != METADATA).map(String::from);
        let name = name.ok_or_else(|| error!(TypeError, "a tensor's name must be a str other than {METADATA}"))?;
        arrays.push((name, to_array(interp, &value)?));
    }
    // With the widest first, every tensor is aligned, as readers that map the file need.
    arrays.sort_by_key(|(_, array)| std::cmp::Reverse(array.dtype().size()));
    let mut end = 0_u64;
    for (name, array) in &arrays {
        let dtype = code(array.dtype()).ok_or_else(|| error!(TypeError, "safetensors has no {}", array.dtype()))?;
        let data_offsets = [end, end.saturating_add(bytes_of(array))];
        header.tensors.insert(name.clone(), Tensor { dtype, shape: array.shape().to_vec(), data_offsets });
        end = data_offsets[1];
    }
    let mut header = serde_json::to_vec(&header).map_err(std::io::Error::from)?;
    header.resize(header.len().next_multiple_of(8), b' ');
    replace(interp, path, |interp, file| {
        let (runtime, mut progress) = (interp.runtime().clone(), Progress::new(interp, "writing", path, end));
        file.write_all(&[&(header.len() as u64).to_le_bytes()[..], &header].concat())?;
        arrays.iter().try_for_each(|(_, array)| elements::write(&runtime, array, &mut progress.watch(&mut *file)))
    })
    .map(Value::from)
}

impl Tensor {
    /// Its dtype, once its shape is known to fill its bytes.
    fn checked_dtype(&self, name: &str) -> Result<DType> {
        let Some(dtype) = DType::ALL.into_iter().find(|&dtype| code(dtype).as_ref() == Some(&self.dtype)) else {
            bail!(ValueError, "the file holds the dtype {}, which frit lacks", quoted(&self.dtype));
        };
        let [start, end] = self.data_offsets;
        let bytes = check_shape(&self.shape).map(|_| (self.shape.iter().product::<usize>() * dtype.size()) as u64);
        if !bytes.is_ok_and(|bytes| end.checked_sub(start) == Some(bytes)) {
            bail!(ValueError, "the header's entry for {} is damaged", quoted(name));
        }
        Ok(dtype)
    }
}

fn read(interp: &mut Interpreter, path: &str) -> Result<Value> {
    let file = Stream::open(interp, path)?.into_ordinary()?;
    let (length, mut source, mut count) = (file.metadata()?.len(), BufReader::new(file), [0; 8]);
    elements::fill(&mut source, &mut count)?;
    let (count, mut text) = (u64::from_le_bytes(count), Vec::new());
    if count > LONGEST_HEADER {
        bail!(ValueError, "the file is not in the safetensors format, or its header is over {LONGEST_HEADER} bytes");
    }
    source.by_ref().take(count).read_to_end(&mut text)?;
    let header: Header = serde_json::from_slice(&text)
        .map_err(|_| error!(ValueError, "the file's safetensors header is cut short or damaged"))?;
    let checked = header.tensors.iter().map(|(name, tensor)| Ok((name, tensor, tensor.checked_dtype(name)?)));
    let mut tensors = checked.collect::<Result<Vec<_>>>()?;
    tensors.sort_by_key(|(_, tensor, _)| tensor.data_offsets);
    let mut offsets = tensors.iter().map(|(_, tensor, _)| tensor.data_offsets);
    let Some(end) = offsets.try_fold(0, |reached, [start, end]| (start == reached).then_some(end)) else {
        bail!(ValueError, "the file's tensors overlap or leave gaps");
    };
    let found = length.saturating_sub(8 + count);
    if found != end {
        let fault = if found < end { "cut short" } else { "too long" };
        bail!(ValueError, "the file is {fault}, with {found} bytes for tensors that take {end}");
    }
    let (runtime, mut progress) = (interp.runtime().clone(), Progress::new(interp, "reading", path, end));
    let arrays = tensors.into_iter().map(|(name, Tensor { shape, .. }, dtype)| {
        Ok((name, elements::read(&runtime, &mut progress.watch(&mut source), shape, dtype, false)?.into()))
    });
    Ok(Value::dict(arrays.collect::<Result<Vec<_>>>()?))
}
