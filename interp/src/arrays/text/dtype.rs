//! NumPy's `<U` dtypes.

use frit_gpu::{DType, Kind};

use crate::{CompareOp, Interpreter, Object, Result, Value, limits};

/// The most characters that an element may have. With 0, as for `str`, the elements decide.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct TextDType(pub usize);

impl TextDType {
    pub fn width(self) -> Option<usize> {
        (self.0 > 0).then_some(self.0)
    }

    /// As in a `.npy` header.
    pub fn code(self) -> String {
        format!("<U{}", self.0)
    }
}

/// The dtype of text that a value names, if it names one: `str`, `"U5"`, `a.dtype`.
pub fn text_dtype(value: &Value) -> Option<TextDType> {
    match value {
        Value::Class(class) => (class.builtin_path() == Some("str")).then_some(TextDType(0)),
        Value::Str(name) => match name.strip_prefix(['<', '=', '|']).unwrap_or(name) {
            "U" | "str" | "str_" | "unicode" => Some(TextDType(0)),
            name => name.strip_prefix('U')?.parse().ok().filter(|&width| width <= limits::STRING_BYTES).map(TextDType),
        },
        _ => value.downcast().copied(),
    }
}

/// The characters that NumPy leaves for the text of any number of a dtype.
pub fn width_as_text(dtype: DType) -> usize {
    let digits = || [3, 5, 10, 20][dtype.size().ilog2() as usize];
    match dtype.kind() {
        Kind::Bool => 5,
        Kind::Unsigned => digits(),
        Kind::Signed => digits() + 1,
        Kind::Float => 32,
        Kind::Complex => 64,
    }
}

impl Object for TextDType {
    fn type_name(&self) -> &str {
        "numpy.dtype"
    }

    fn repr(&self, interp: &mut Interpreter) -> Result<String> {
        Ok(format!("dtype('{}')", if self.0 == 0 { "<U".to_owned() } else { self.str(interp)? }))
    }

    fn str(&self, _: &mut Interpreter) -> Result<String> {
        Ok(self.code())
    }

    fn compare(&self, _: &mut Interpreter, op: CompareOp, other: &Value) -> Result<Option<Value>> {
        let is_equal = text_dtype(other) == Some(*self);
        Ok(matches!(op, CompareOp::Eq | CompareOp::Ne).then(|| (is_equal == (op == CompareOp::Eq)).into()))
    }
}
