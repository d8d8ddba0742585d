//! An array as files hold it: numbers, or text in NumPy's form of so many UTF-32 characters each.

use std::io::{Read, Write};

use frit_gpu::{Array, Runtime};
use frit_interp::arrays::text::{TextArray, TextBuilder, TextDType, holds_text, to_text};
use frit_interp::arrays::{to_array, type_code};
use frit_interp::{Interpreter, Result, Value, bail, error};

use super::elements;

const CHARACTER_BYTES: usize = 4;

#[derive(Clone)]
pub enum Contents {
    Numbers(Array),
    Text(TextArray),
}

impl Contents {
    /// NumPy's `asarray`.
    pub fn of(interp: &mut Interpreter, value: &Value) -> Result<Contents> {
        Ok(if holds_text(value) {
            Self::Text(to_text(interp, value, None)?)
        } else {
            Self::Numbers(to_array(interp, value)?)
        })
    }

    /// The array that has its shape and its layout.
    pub fn frame(&self) -> &Array {
        let (Contents::Numbers(array) | Contents::Text(TextArray { codes: array, .. })) = self;
        array
    }

    pub fn transposed(&self) -> Contents {
        match self {
            Contents::Numbers(array) => Contents::Numbers(array.transpose()),
            Contents::Text(text) => Contents::Text(TextArray { codes: text.codes.transpose(), ..text.clone() }),
        }
    }

    /// Its dtype, as a `.npy` header names it.
    pub fn descr(&self) -> String {
        match self {
            Contents::Numbers(array) if array.dtype().size() == 1 => format!("|{}", type_code(array.dtype())),
            Contents::Numbers(array) => format!("<{}", type_code(array.dtype())),
            Contents::Text(text) => TextDType(text.width).code(),
        }
    }

    pub fn bytes(&self) -> u64 {
        match self {
            Contents::Numbers(array) => elements::bytes_of(array),
            Contents::Text(text) => (text.codes.size() as u64).saturating_mul(text_bytes(text.width) as u64),
        }
    }

    /// The bare elements, in C order.
    pub fn write(&self, runtime: &Runtime, sink: &mut impl Write) -> Result<()> {
        let Contents::Text(text) = self else { return elements::write(runtime, self.frame(), sink) };
        for element in text.strings(runtime)? {
            elements::check_interrupt(runtime)?;
            let bytes: Vec<u8> = element.chars().flat_map(|c| u32::from(c).to_le_bytes()).collect();
            let mut padded = bytes.chain(std::io::repeat(0)).take(text_bytes(text.width) as u64);
            std::io::copy(&mut padded, sink)?;
        }
        Ok(())
    }
}

impl From<Contents> for Value {
    fn from(contents: Contents) -> Value {
        match contents {
            Contents::Numbers(array) => array.into(),
            Contents::Text(text) => Value::object(text),
        }
    }
}

/// The size of an element of text.
pub fn text_bytes(width: usize) -> usize {
    width * CHARACTER_BYTES
}

pub fn read_text(
    runtime: &Runtime,
    source: &mut impl Read,
    shape: &[usize],
    dtype: TextDType,
    is_big_endian: bool,
) -> Result<TextArray> {
    let (mut builder, mut bytes) = (TextBuilder::new(dtype), Vec::new());
    let decode = if is_big_endian { u32::from_be_bytes } else { u32::from_le_bytes };
    for _ in 0..shape.iter().product() {
        elements::check_interrupt(runtime)?;
        bytes.clear();
        if source.take(text_bytes(dtype.0) as u64).read_to_end(&mut bytes)? < text_bytes(dtype.0) {
            bail!(ValueError, "the file is cut short");
        }
        let text: Option<String> = bytes.as_chunks().0.iter().map(|&word| char::from_u32(decode(word))).collect();
        builder.push(&text.ok_or_else(|| error!(ValueError, "the file's text is not Unicode"))?)?;
    }
    builder.finish(runtime, shape)
}
