//! The ways in which a program can name a dtype.
//! Invariant: `float32` is a class and `a.dtype` a `Value::DType`; they compare equal, as in NumPy.

use frit_gpu::DType::{self, *};
use frit_gpu::Kind;

use super::convert::{fresh, to_array_as};
use super::nested;
use crate::{CallArgs, Interpreter, Result, Value, bail, error};

/// The dtype of an array or of a NumPy scalar.
#[inline]
pub fn dtype_of(value: &Value) -> Option<DType> {
    match value {
        Value::Array(array) | Value::LazyScalar(array) => Some(array.dtype()),
        Value::Scalar(scalar) => Some(scalar.dtype()),
        _ => None,
    }
}

/// The dtype that a value names: `float32`, `float`, `"f4"`, `a.dtype`.
pub fn to_dtype(value: &Value) -> Result<DType> {
    match value {
        Value::DType(dtype) => Ok(*dtype),
        Value::None => Ok(Float64),
        Value::Instance(instance) if let Some(Value::DType(dtype)) = instance.field("dtype") => Ok(dtype),
        _ if super::text::text_dtype(value).is_some() => Err(super::text::not_numbers()),
        Value::Class(class) if let Some(dtype) = class.scalar_dtype() => Ok(dtype),
        Value::Class(class) => match class.builtin_path() {
            Some("bool") => Ok(Bool),
            Some("int") => Ok(Int64),
            Some("float") => Ok(Float64),
            Some("complex") => Ok(Complex128),
            _ => bail!(TypeError, "frit has no arrays of '{}': keep such values in a list", class.name),
        },
        Value::Str(name) => from_name(name).ok_or_else(|| {
            error!(TypeError, "data type '{name}' not understood")
                .with_help("frit's arrays hold booleans, integers, floats, complex numbers and text")
                .suggesting(name, DType::ALL.map(DType::name))
        }),
        Value::List(fields) if matches!(fields.get(0), Some(Value::Tuple(field)) if matches!(field.first(), Some(Value::Str(_)))) =>
        {
            bail!(TypeError, "frit has no arrays of records: keep an array for each field, in a dict")
        }
        _ => Err(error!(TypeError, "cannot interpret this {} as a data type", value.type_name())
            .with_help("a shape, or all the elements, make one argument: zeros((3, 4)), array([[1, 2], [3, 4]])")),
    }
}

fn from_name(name: &str) -> Option<DType> {
    Some(match name.strip_prefix(['<', '=', '|']).unwrap_or(name) {
        "?" | "bool_" => Bool,
        "b" | "byte" => Int8,
        "B" | "ubyte" => UInt8,
        "h" | "short" => Int16,
        "H" | "ushort" => UInt16,
        "i" | "intc" => Int32,
        "I" | "uintc" => UInt32,
        "l" | "q" | "int" | "int_" | "intp" | "long" | "longlong" => Int64,
        "L" | "Q" | "uint" | "uintp" | "ulong" | "ulonglong" => UInt64,
        "e" | "half" => Float16,
        "f" | "single" => Float32,
        "d" | "float" | "double" => Float64,
        "F" | "csingle" => Complex64,
        "D" | "complex" | "cdouble" => Complex128,
        other => DType::ALL.into_iter().find(|&dtype| dtype.name() == other || type_code(dtype) == other)?,
    })
}

/// The kind's letter and the size in bytes, as in `f4`. NumPy knows a `bfloat16` only as two opaque bytes.
pub fn type_code(dtype: DType) -> String {
    let letter = match dtype.kind() {
        _ if dtype == BFloat16 => 'V',
        Kind::Bool => 'b',
        Kind::Unsigned => 'u',
        Kind::Signed => 'i',
        Kind::Float => 'f',
        Kind::Complex => 'c',
    };
    format!("{letter}{}", dtype.size())
}

pub fn scalar_type_name(dtype: DType) -> &'static str {
    match dtype {
        Bool => "numpy.bool",
        Int8 => "numpy.int8",
        Int16 => "numpy.int16",
        Int32 => "numpy.int32",
        Int64 => "numpy.int64",
        UInt8 => "numpy.uint8",
        UInt16 => "numpy.uint16",
        UInt32 => "numpy.uint32",
        UInt64 => "numpy.uint64",
        Float16 => "numpy.float16",
        BFloat16 => "numpy.bfloat16",
        Float32 => "numpy.float32",
        Float64 => "numpy.float64",
        Complex64 => "numpy.complex64",
        Complex128 => "numpy.complex128",
    }
}

/// Calls a scalar type, as in `float32(x)`.
pub(crate) fn call(interp: &mut Interpreter, dtype: DType, args: CallArgs) -> Result<Value> {
    match (&args.positional[..], args.keywords.is_empty()) {
        ([], true) => Ok(nested::element(interp, &Value::Int(0), dtype)?.into()),
        (
            [value @ (Value::Array(_) | Value::LazyScalar(_) | Value::List(_) | Value::Tuple(_) | Value::Range(_))],
            true,
        ) => {
            let array = to_array_as(interp, value, Some(dtype))?;
            Ok(fresh(if array.rank() == 0 { interp.runtime().copy(&array)? } else { array }))
        }
        ([Value::Scalar(scalar)], true) => Ok(scalar.cast(dtype).into()),
        ([value], true) => Ok(nested::element(interp, value, dtype)?.into()),
        _ => bail!(TypeError, "{dtype}() takes at most one argument, by position"),
    }
}
