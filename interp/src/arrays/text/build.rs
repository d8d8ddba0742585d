//! Makes an array of text from strings, numbers, arrays and nested sequences of them.
//! Invariant: a number becomes the text that `str` gives it, in a dtype as wide as NumPy's.

use frit_gpu::{DType, MAX_RANK, Runtime, Shape, check_shape};

use super::super::nested::ragged;
use super::super::print::scalar_text;
use super::super::{as_number, dtype_of, to_array};
use super::{Table, TextArray, TextDType, cut, uploaded, width_as_text};
use crate::{Interpreter, Result, Value, bail, error};

/// Takes the elements in C order.
#[derive(Default)]
pub struct TextBuilder {
    table: Table,
    codes: Vec<i32>,
    /// The dtype's, if that is given. Otherwise the dtype is as wide as the widest element.
    limit: Option<usize>,
    widest: usize,
}

impl TextBuilder {
    pub fn new(dtype: TextDType) -> TextBuilder {
        TextBuilder { limit: dtype.width(), ..TextBuilder::default() }
    }

    pub fn push(&mut self, text: &str) -> Result<()> {
        self.codes.try_reserve(1).map_err(|_| error!(MemoryError, "no memory for {} strings", self.codes.len()))?;
        self.codes.push(self.table.code(self.limit.map_or(text, |width| cut(text, width)))?);
        self.widest = self.widest.max(text.chars().count());
        Ok(())
    }

    pub fn finish(self, runtime: &Runtime, shape: &[usize]) -> Result<TextArray> {
        check_shape(shape)?;
        let width = self.limit.unwrap_or(self.widest.max(1));
        Ok(TextArray { codes: uploaded(runtime, shape, &self.codes)?, table: self.table, width })
    }

    /// Adds a value's elements, and gives its shape. Unless text `was_asked`, a number has room for any of its dtype.
    fn add(&mut self, interp: &mut Interpreter, value: &Value, was_asked: bool, depth: usize) -> Result<Shape> {
        interp.check_interrupt()?;
        match value {
            Value::Str(text) => self.push(text)?,
            Value::List(_) | Value::Tuple(_) | Value::Range(_) if depth == MAX_RANK => {
                bail!(ValueError, "an array has at most {MAX_RANK} dimensions, and these sequences nest deeper")
            }
            Value::List(_) | Value::Tuple(_) | Value::Range(_) => {
                let (items, mut inner) = (interp.collect(value)?, None);
                // An empty sequence on its own is one of floats.
                self.widest =
                    self.widest.max(if items.is_empty() && !was_asked { width_as_text(DType::Float64) } else { 0 });
                for item in &items {
                    let shape = self.add(interp, item, was_asked, depth + 1)?;
                    let first = inner.get_or_insert_with(|| shape.clone());
                    if shape != *first {
                        return Err(ragged(first, &shape));
                    }
                }
                return Ok([items.len()].into_iter().chain(inner.unwrap_or_default()).collect());
            }
            _ if let Some(text) = value.downcast::<TextArray>() => {
                text.strings(interp.runtime())?.iter().try_for_each(|element| self.push(element))?;
                self.widest = self.widest.max(text.width);
                return Ok(text.codes.shape().into());
            }
            _ if dtype_of(value).is_some() => {
                let array = to_array(interp, value)?;
                for element in interp.runtime().to_scalars(&array)? {
                    interp.check_interrupt()?;
                    self.push(&scalar_text(element))?;
                }
                self.widest = self.widest.max(width_as_text(array.dtype()));
                return Ok(array.shape().into());
            }
            _ if was_asked || as_number(value).is_some() => {
                self.push(&interp.str(value)?)?;
                let dtype = as_number(value).filter(|_| !was_asked).map(|number| number.kind().default_dtype());
                self.widest = self.widest.max(dtype.map_or(0, |dtype: DType| width_as_text(dtype)));
            }
            _ => bail!(TypeError, "an array holds numbers or text, not '{}'", value.type_name()),
        }
        Ok(Shape::new())
    }
}

/// NumPy's `asarray`, for a result that is text.
pub fn to_text(interp: &mut Interpreter, value: &Value, dtype: Option<TextDType>) -> Result<TextArray> {
    match (value.downcast::<TextArray>(), dtype.and_then(TextDType::width)) {
        (Some(text), Some(width)) if width != text.width => text.copied_to(interp.runtime(), &text.table, width),
        (Some(text), _) => Ok(text.clone()),
        (None, _) => {
            let mut builder = TextBuilder::new(dtype.unwrap_or_default());
            let shape = builder.add(interp, value, dtype.is_some(), 0)?;
            builder.finish(interp.runtime(), &shape)
        }
    }
}

/// Whether NumPy would make text of a value.
pub fn holds_text(value: &Value) -> bool {
    /// Sequences may hold themselves, or one row many times over.
    fn search(value: &Value, depth: usize, seen: &mut rustc_hash::FxHashSet<usize>) -> bool {
        let mut any = |items: &[Value]| {
            let is_new = depth < MAX_RANK && value.address().is_none_or(|address| seen.insert(address));
            is_new && items.iter().any(|item| search(item, depth + 1, seen))
        };
        match value {
            Value::List(list) => any(&list.borrow()),
            Value::Tuple(tuple) => any(tuple),
            _ => matches!(value, Value::Str(_)) || value.downcast::<TextArray>().is_some(),
        }
    }
    search(value, 0, &mut Default::default())
}
