//! Arrays, NumPy scalars and dtypes as values of the language.
//! Invariant: a `LazyScalar` is the only view of its buffer, so it never changes; `fresh` is the one way to make one.

mod convert;
mod dtypes;
mod index;
mod nested;
mod operators;
mod packing;
pub mod print;
mod quick;
mod random;
mod selection;
mod subclass;
pub mod text;
mod ufunc;

pub(crate) use convert::fetch_scalars;
pub use convert::{Held, as_number, destination, fresh, host_scalar, store, to_array, to_array_as, to_operand};
pub(crate) use dtypes::call;
pub use dtypes::scalar_type_name;
pub use dtypes::{dtype_of, to_dtype, type_code};
use frit_gpu::{DType, Kind};
pub use index::{Flat, to_indices};
pub(crate) use index::{get_item, iterate, row, set_item, update_item};
pub use operators::{apply, matmul};
pub(crate) use operators::{binary, compare, contains, in_place, on_arrays, on_host_scalars, unary, unary_func};
pub use operators::{binary_func, compare_func};
pub use packing::may_not_fit;
pub(crate) use print::{format, repr, str};
pub use random::Generator;
pub(crate) use selection::{Part, Selection};
pub use ufunc::Ufunc;

use crate::{Interpreter, Result, Value, bail, error};

/// `left is right`
pub(crate) fn is_same(left: &Value, right: &Value) -> bool {
    match (left, right) {
        (Value::Array(a), Value::Array(b)) | (Value::LazyScalar(a), Value::LazyScalar(b)) => a.is(b),
        (Value::Scalar(a), Value::Scalar(b)) => a == b,
        (Value::DType(a), Value::DType(b)) => a == b,
        _ => false,
    }
}

pub(crate) fn length(value: &Value) -> Result<usize> {
    match value {
        Value::Array(array) => {
            array.shape().first().copied().ok_or_else(|| error!(TypeError, "len() of unsized object"))
        }
        _ => bail!(TypeError, "object of type '{}' has no len()", value.type_name()),
    }
}

pub(crate) fn truth(interp: &mut Interpreter, value: &Value) -> Result<bool> {
    let scalar = match value {
        Value::Scalar(scalar) if scalar.dtype() == DType::Bool => return Ok(scalar.words()[0] != 0),
        Value::Scalar(scalar) => *scalar,
        Value::Array(array) if array.size() == 0 => {
            let error = error!(ValueError, "The truth value of an empty array is ambiguous");
            return Err(error.with_help("to ask whether an array has elements, write a.size > 0"));
        }
        Value::Array(array) if array.size() > 1 => {
            let error = error!(ValueError, "The truth value of an array with more than one element is ambiguous");
            return Err(error.with_help(
                "use a.any() or a.all(); to combine conditions write & and |; to choose per element, where(test, x, y)",
            ));
        }
        Value::Array(array) | Value::LazyScalar(array) => interp.runtime().untraced(|| interp.runtime().item(array))?,
        _ => return Ok(true),
    };
    Ok(scalar.number().parts() != (0.0, 0.0))
}

/// The Python bool, int, float or complex of a scalar or a 0-d array, and a `TypeError` for anything else. The
/// conversions to int, float, index and dict key all start here.
pub(crate) fn to_python(interp: &mut Interpreter, value: &Value) -> Result<Value> {
    match host_scalar(interp, value)? {
        Some(scalar) => Ok(scalar.number().into()),
        None => bail!(TypeError, "only 0-dimensional arrays can be converted to Python scalars"),
    }
}

/// An attribute that is not in the registry's `ndarray` or `dtype` table, which are tried first.
pub(crate) fn attribute(interp: &mut Interpreter, value: &Value, name: &str) -> Result<Option<Value>> {
    // A NumPy scalar also has the methods of its Python number.
    if value.is_numpy_scalar() && matches!(name, "is_integer" | "as_integer_ratio" | "hex" | "bit_count") {
        let number = to_python(interp, value)?;
        return interp.attribute(&number, name).map(Some);
    }
    Ok(None)
}

pub(crate) fn set_attribute(interp: &mut Interpreter, target: &Value, name: &str, value: Value) -> Result<()> {
    let part = match (target, name) {
        (Value::Array(array), "real") => array.complex_part(false),
        (Value::Array(array), "imag") if array.dtype().is_complex() => array.complex_part(true),
        (Value::Array(_), "imag") => bail!(TypeError, "array does not have imaginary part to set"),
        (Value::Array(array), "shape") => {
            let reshape = interp.builtin("numpy.reshape")?;
            let reshaped = interp.call(&reshape, [target.clone(), value])?;
            return match reshaped {
                Value::Array(view) if view.shares_buffer(array) => {
                    interp.before_change().map(|()| array.take_layout_of(&view))
                }
                _ => bail!(
                    AttributeError,
                    "Incompatible shape for in-place modification. Use `.reshape()` to make a copy with the desired shape."
                ),
            };
        }
        (Value::Array(array), "flat") => return Flat(array.clone()).assign(interp, &Value::Ellipsis, &value),
        _ => {
            let error = error!(AttributeError, "cannot set attribute '{name}' of a '{}' object", target.type_name());
            return Err(match name {
                "dtype" => error.with_help("write a = a.astype(dtype), or a.view(dtype) for the same bytes"),
                _ => error,
            });
        }
    };
    set_item(interp, &part.into(), &[Value::Ellipsis], value.into())
}

/// NumPy's "same kind" casting.
pub fn is_same_kind(from: DType, to: DType) -> bool {
    from.kind() <= to.kind()
}

/// The dtype in which sums and products are kept: small integers widen.
pub fn accumulator(dtype: DType) -> DType {
    match dtype.kind() {
        Kind::Bool | Kind::Signed => DType::Int64,
        Kind::Unsigned => DType::UInt64,
        Kind::Float | Kind::Complex => dtype,
    }
}
