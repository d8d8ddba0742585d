//! Arrays of text: an ordinary array of codes, each the position of a string in a table on the host.
//! Invariant: a table only grows and holds no string twice, so arrays can share it, and equal codes mean equal text.
//!
//! Whatever only moves elements about, such as a view or a gather, is done to the codes. So it is defined once, for
//! numbers, and a mask on the device selects text without leaving it.

mod build;
mod dtype;
mod object;

use std::cell::RefCell;
use std::rc::Rc;

pub use build::{TextBuilder, holds_text, to_text};
pub use dtype::{TextDType, text_dtype, width_as_text};
use frit_gpu::{Array, DType, Index, Runtime, Scalar};
use indexmap::IndexSet;
pub use object::FlatText;
use rustc_hash::{FxBuildHasher, FxHashMap};

use super::to_array_as;
use crate::{Error, Interpreter, Result, Value, bail, error, limits};

pub const CODE: DType = DType::Int32;

type Strings = IndexSet<Rc<str>, FxBuildHasher>;

#[derive(Clone, Default)]
pub struct Table(Rc<RefCell<Strings>>);

impl Table {
    /// The code of a string, which is added if it is new. As in NumPy, NULs at its end are padding.
    pub fn code(&self, text: &str) -> Result<i32> {
        let (mut strings, text) = (self.0.borrow_mut(), text.trim_end_matches('\0'));
        if let Some(code) = strings.get_index_of(text) {
            return Ok(code as i32);
        }
        if strings.len() == limits::LIST_ITEMS || strings.try_reserve(1).is_err() {
            bail!(MemoryError, "no room for more than {} different strings in an array", strings.len());
        }
        Ok(strings.insert_full(text.into()).0 as i32)
    }

    fn string(&self, code: i64) -> Result<Rc<str>> {
        let found = usize::try_from(code).ok().and_then(|code| self.0.borrow().get_index(code).cloned());
        found.ok_or_else(|| error!(ValueError, "an array of text is damaged"))
    }

    /// Its strings, in the order of their codes.
    pub fn strings(&self) -> Vec<Rc<str>> {
        self.0.borrow().iter().cloned().collect()
    }

    pub fn address(&self) -> usize {
        Rc::as_ptr(&self.0).addr()
    }
}

#[derive(Clone)]
pub struct TextArray {
    pub codes: Array,
    pub table: Table,
    /// The most characters that an element may have, as in `<U3`.
    pub width: usize,
}

impl TextArray {
    /// The elements in C order.
    pub fn strings(&self, runtime: &Runtime) -> Result<Vec<Rc<str>>> {
        limits::check_room(self.codes.size().saturating_mul(size_of::<(Rc<str>, i64)>()))?;
        runtime.to_vec::<i64>(&self.codes)?.into_iter().map(|code| self.table.string(code)).collect()
    }

    /// What an operation on the codes gave, as text: an array, one element, or nested lists of elements.
    pub fn decoded(&self, interp: &mut Interpreter, codes: Value) -> Result<Value> {
        match codes {
            Value::Array(codes) => Ok(Value::object(TextArray { codes, ..self.clone() })),
            Value::List(_) => {
                let items = interp.collect(&codes)?.into_iter().map(|item| self.decoded(interp, item));
                Ok(Value::list(items.collect::<Result<Vec<_>>>()?))
            }
            code => Ok(Value::from(self.table.string(interp.to_index(&code)?)?)),
        }
    }

    /// The different strings among the elements, and each element's position among those.
    fn distinct(&self, runtime: &Runtime) -> Result<(Vec<Rc<str>>, Array)> {
        let (mut positions, mut strings) = (FxHashMap::default(), Vec::new());
        let mut codes = runtime.to_vec::<i32>(&self.codes)?;
        for code in &mut codes {
            let next = strings.len() as i32;
            let position = *positions.entry(*code).or_insert(next);
            strings.extend((position == next).then(|| self.table.string((*code).into())).transpose()?);
            *code = position;
        }
        Ok((strings, uploaded(runtime, self.codes.shape(), &codes)?))
    }

    /// The same, but perhaps with strings that no element has, if that saves fetching the codes.
    fn candidates(&self, runtime: &Runtime) -> Result<(Vec<Rc<str>>, Array)> {
        match self.table.0.borrow().len() <= self.codes.size() {
            true => Ok((self.table.strings(), self.codes.clone())),
            false => self.distinct(runtime),
        }
    }

    /// A new array of what `code_of` gives for each element. It is asked once for each different string.
    fn translated(&self, runtime: &Runtime, code_of: impl FnMut(&Rc<str>) -> Result<i32>) -> Result<Array> {
        let (strings, positions) = self.candidates(runtime)?;
        looked_up(runtime, &strings.iter().map(code_of).collect::<Result<Vec<_>>>()?, positions)
    }

    /// A copy in `table`, with the elements cut short to `width`.
    pub fn copied_to(&self, runtime: &Runtime, table: &Table, width: usize) -> Result<TextArray> {
        let codes = match Rc::ptr_eq(&self.table.0, &table.0) && width >= self.width {
            true => runtime.copy(&self.codes)?,
            false => self.translated(runtime, |text| table.code(cut(text, width)))?,
        };
        Ok(TextArray { codes, table: table.clone(), width })
    }

    /// The elements as numbers, as `astype` gives them.
    pub fn to_numbers(&self, interp: &mut Interpreter, dtype: DType) -> Result<Array> {
        let (strings, positions) = self.distinct(interp.runtime())?;
        let complex = interp.builtin("complex")?;
        let number = |text: Rc<str>| match dtype {
            DType::Bool => Ok((!text.is_empty()).into()),
            _ if dtype.is_complex() => interp.call(&complex, [text.into()]),
            _ => Ok(text.into()),
        };
        let numbers = Value::list(strings.into_iter().map(number).collect::<Result<Vec<_>>>()?);
        let numbers = to_array_as(interp, &numbers, Some(dtype))?;
        Ok(interp.runtime().index_trusted(&numbers, &[Index::Array(positions)])?)
    }
}

/// Copies that share one table and one width, and whose codes are in the order of their strings.
pub fn ranked(runtime: &Runtime, arrays: &[TextArray]) -> Result<Vec<TextArray>> {
    let candidates = arrays.iter().map(|array| array.candidates(runtime)).collect::<Result<Vec<_>>>()?;
    let mut sorted: Vec<_> = candidates.iter().flat_map(|(strings, _)| strings).collect();
    sorted.sort_unstable();
    let (table, width) = (Table::default(), arrays.iter().map(|array| array.width).max().unwrap_or(1));
    sorted.into_iter().try_for_each(|text| table.code(text).map(drop))?;
    let copy = |(strings, positions): (Vec<Rc<str>>, Array)| {
        let codes = strings.iter().map(|text| table.code(text)).collect::<Result<Vec<_>>>()?;
        Ok(TextArray { codes: looked_up(runtime, &codes, positions)?, table: table.clone(), width })
    };
    candidates.into_iter().map(copy).collect()
}

/// The error of an operation that is only for numbers.
pub(super) fn not_numbers() -> Error {
    error!(TypeError, "this takes numbers, not text")
        .with_help("convert with a.astype(float), or work on the strings of a.tolist()")
}

fn cut(text: &str, width: usize) -> &str {
    text.char_indices().nth(width).map_or(text, |(end, _)| &text[..end])
}

fn uploaded(runtime: &Runtime, shape: &[usize], codes: &[i32]) -> Result<Array> {
    let mut codes = codes.iter();
    runtime.array_from_pieces(shape, CODE, |piece| {
        piece.as_chunks_mut().0.iter_mut().zip(&mut codes).for_each(|(bytes, code)| *bytes = code.to_ne_bytes());
        Ok(())
    })
}

/// `codes[positions]`
fn looked_up(runtime: &Runtime, codes: &[i32], positions: Array) -> Result<Array> {
    match codes {
        [] => Ok(runtime.copy(&positions)?),
        &[only] => Ok(runtime.full(positions.shape(), Scalar::from(i64::from(only)).cast(CODE))?),
        _ => Ok(runtime.index_trusted(&uploaded(runtime, &[codes.len()], codes)?, &[Index::Array(positions)])?),
    }
}
