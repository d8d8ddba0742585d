//! NumPy's `.npy` format, streamed to and from the device.
//! Invariant: a header is only parsed, never run, and promises no more memory than its file has bytes.

use std::io::{Read, Write};

use frit_gpu::{DType, Runtime, check_shape, shape_text};
use frit_interp::arrays::text::{TextDType, text_dtype};
use frit_interp::arrays::to_dtype;
use frit_interp::{Error, Result, bail, error};

use super::contents::{Contents, read_text, text_bytes};
use super::elements::{self, fill};
use super::quoted;

const MAGIC: &[u8; 6] = b"\x93NUMPY";

/// A header of plain numbers is a few hundred bytes at most.
const LONGEST_HEADER: usize = 1 << 16;

/// The data starts at a multiple of this.
const ALIGNMENT: usize = 64;

pub fn write(runtime: &Runtime, contents: &Contents, sink: &mut impl Write) -> Result<()> {
    let (array, descr) = (contents.frame(), contents.descr());
    let is_fortran = !array.layout().is_contiguous() && array.transpose().layout().is_contiguous();
    let (fortran, shape) = (if is_fortran { "True" } else { "False" }, shape_text(array.shape()));
    let header = format!("{{'descr': '{descr}', 'fortran_order': {fortran}, 'shape': {shape}, }}");
    let before = MAGIC.len() + 4;
    let width = (before + header.len() + 1).next_multiple_of(ALIGNMENT) - before - 1;
    sink.write_all(&[&MAGIC[..], &[1, 0], &(width as u16 + 1).to_le_bytes()].concat())?;
    writeln!(sink, "{header:width$}")?;
    if is_fortran { contents.transposed().write(runtime, sink) } else { contents.write(runtime, sink) }
}

/// `length` is how many bytes the source holds, if that is known.
pub fn read(runtime: &Runtime, source: &mut impl Read, length: Option<u64>) -> Result<Contents> {
    let (text, start) = read_header(source)?;
    let header = Header::parse(&text)?;
    let wanted = header.data_bytes().unwrap_or(u64::MAX);
    let Header { dtype, is_big_endian, is_fortran, mut shape } = header;
    if let Some(found) = length.map(|length| length.saturating_sub(start)).filter(|&found| found < wanted) {
        let shape = shape_text(&shape);
        let name = match dtype {
            Element::Number(dtype) => dtype.to_string(),
            Element::Text(dtype) => dtype.code(),
        };
        bail!(ValueError, "the file is cut short, with {found} of the {wanted} bytes of a {shape} {name} array");
    }
    // A header need not end its line. But if it does not and bytes are left over, its stated length is wrong.
    if !text.contains('\n') && length.is_some_and(|length| length - start != wanted) {
        return Err(damaged());
    }
    if is_fortran {
        shape.reverse();
    }
    let contents = match dtype {
        Element::Number(dtype) => Contents::Numbers(elements::read(runtime, source, &shape, dtype, is_big_endian)?),
        Element::Text(dtype) => Contents::Text(read_text(runtime, source, &shape, dtype, is_big_endian)?),
    };
    Ok(if is_fortran { contents.transposed() } else { contents })
}

/// The header's text, and where the data starts.
fn read_header(source: &mut impl Read) -> Result<(String, u64)> {
    let mut opening = Vec::new();
    source.take(8).read_to_end(&mut opening)?;
    let counted_in = match opening.strip_prefix(MAGIC) {
        Some([1, _]) => 2,
        Some([2 | 3, _]) => 4,
        Some([major, minor]) => bail!(ValueError, "frit cannot read version {major}.{minor} of the .npy format"),
        _ if opening.is_empty() => bail!(EOFError, "the file is empty"),
        _ if opening[0] == 0x80 => bail!(ValueError, "the file is a pickle, which frit never loads"),
        _ => bail!(ValueError, "the file is not in the .npy format"),
    };
    let mut count = [0; 4];
    fill(source, &mut count[..counted_in])?;
    let count = u32::from_le_bytes(count) as usize;
    if count > LONGEST_HEADER {
        return Err(damaged());
    }
    let mut text = vec![0; count];
    fill(source, &mut text)?;
    Ok((String::from_utf8_lossy(&text).into_owned(), (opening.len() + counted_in + count) as u64))
}

/// The bytes of the header and the data, if the source starts with a whole header.
pub(super) fn read_length(source: &mut impl Read) -> Option<u64> {
    let (text, start) = read_header(source).ok()?;
    Header::parse(&text).ok()?.data_bytes()?.checked_add(start)
}

fn damaged() -> Error {
    error!(ValueError, "the file's .npy header is damaged")
}

#[derive(Clone, Copy)]
enum Element {
    Number(DType),
    Text(TextDType),
}

struct Header {
    dtype: Element,
    is_big_endian: bool,
    is_fortran: bool,
    shape: Vec<usize>,
}

impl Header {
    /// `None` if the count overflows.
    fn data_bytes(&self) -> Option<u64> {
        let size = match self.dtype {
            Element::Number(dtype) => dtype.size(),
            Element::Text(dtype) => text_bytes(dtype.0),
        };
        (self.shape.iter().product::<usize>() as u64).checked_mul(size as u64)
    }

    /// Reads `{'descr': '<f8', 'fortran_order': False, 'shape': (3, 4), }`, in any order and spacing.
    fn parse(text: &str) -> Result<Header> {
        let lines = text.lines().map(|line| line.split('#').next().unwrap_or_default());
        let text = lines.flat_map(str::split_whitespace).collect::<String>().replace('"', "'");
        if !(text.starts_with('{') && text.ends_with('}')) {
            return Err(damaged());
        }
        let field = |key: &str| text.split_once(&format!("'{key}':")).map(|(_, rest)| rest).ok_or_else(damaged);
        let between = |key: &str, open: char, close: char| {
            field(key)?.strip_prefix(open).and_then(|rest| Some(rest.split_once(close)?.0)).ok_or_else(damaged)
        };
        if field("descr")?.starts_with('[') {
            bail!(ValueError, "the file holds records with named fields, which frit's arrays lack");
        }
        let descr = between("descr", '\'', '\'')?;
        let dtype = match descr.strip_prefix(['<', '>', '|', '=']).unwrap_or(descr) {
            // Two opaque bytes have no byte order, so NumPy's own are `|V2`.
            _ if descr == "<V2" => Element::Number(DType::BFloat16),
            code if let Some(dtype @ TextDType(1..)) = text_dtype(&code.into()) => Element::Text(dtype),
            code if code.starts_with('O') => {
                bail!(ValueError, "the file holds pickled objects, which frit never loads")
            }
            code => match to_dtype(&code.into()) {
                Ok(dtype) if dtype != DType::BFloat16 => Element::Number(dtype),
                _ => bail!(ValueError, "the file holds the dtype {}, which frit lacks", quoted(descr)),
            },
        };
        let is_fortran = match field("fortran_order")? {
            rest if rest.starts_with("True") => true,
            rest if rest.starts_with("False") => false,
            _ => return Err(damaged()),
        };
        let extents = between("shape", '(', ')')?.split_terminator(',').map(|extent| extent.replace('_', "").parse());
        let shape: Vec<usize> = extents.collect::<Result<_, _>>().map_err(|_| damaged())?;
        check_shape(&shape).map_err(|error| error!(ValueError, "{}", error.message))?;
        Ok(Header { dtype, is_big_endian: descr.starts_with('>'), is_fortran, shape })
    }
}
