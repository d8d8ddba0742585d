//! Values of the language as arrays and operands, and results as values.
//! Invariant: a Python number stays weak as an operand, and takes its default dtype only when it must be an array.

use std::borrow::Cow;

use frit_gpu::{Array, DType, Element, Number, Operand, OperandType, Order, Scalar, shape_text};
use num_complex::Complex64;

use super::{is_same_kind, nested};
use crate::{Interpreter, Result, Value, bail, error};

impl From<Number> for Value {
    #[inline]
    fn from(number: Number) -> Value {
        match number {
            Number::Bool(flag) => flag.into(),
            Number::Int(int) => int.into(),
            Number::Float(float) => float.into(),
            Number::Complex(re, im) => Complex64::new(re, im).into(),
        }
    }
}

/// One of Python's own numbers.
#[inline]
pub fn as_number(value: &Value) -> Option<Number> {
    Some(match value.plain() {
        Value::Bool(flag) => Number::Bool(*flag),
        Value::Int(int) => Number::Int((*int).into()),
        // No integer dtype holds a larger one, so it goes as a float. `narrow_huge` undoes that beside integers.
        huge @ Value::BigInt(int) if int.bits() > 127 => Number::Float(huge.as_float()?),
        int @ Value::BigInt(_) => Number::Int(int.as_int()?),
        Value::Float(float) => Number::Float(*float),
        Value::Complex(z) => Number::Complex(z.re, z.im),
        _ => return None,
    })
}

/// The value of a NumPy scalar or of a 0-d array, fetched if need be.
#[inline]
pub fn host_scalar(interp: &Interpreter, value: &Value) -> Result<Option<Scalar>> {
    Ok(match value {
        Value::Scalar(scalar) => Some(*scalar),
        Value::LazyScalar(array) | Value::Array(array) if array.rank() == 0 => Some(interp.runtime().item(array)?),
        _ => None,
    })
}

/// Brings those that are lazy scalars to the host for a comparison, computing them together.
pub(crate) fn fetch_scalars(interp: &Interpreter, values: [&mut Value; 2]) -> Result<()> {
    if let [Value::LazyScalar(a), Value::LazyScalar(b)] = &values
        && a.is_pending()
        && b.is_pending()
    {
        interp.runtime().compute(&[a, b])?;
    }
    for value in values {
        if let Value::LazyScalar(array) = value {
            *value = interp.runtime().untraced(|| interp.runtime().item(array))?.into();
        }
    }
    Ok(())
}

/// A result that nothing else views, as a value: a scalar if it has no dimensions.
#[inline]
pub fn fresh(array: Array) -> Value {
    if array.rank() == 0 { Value::LazyScalar(array) } else { Value::Array(array) }
}

pub(super) fn from_element(element: Element) -> Value {
    match element {
        Element::Known(scalar) => Value::Scalar(scalar),
        Element::Pending(array) => Value::LazyScalar(array),
    }
}

/// NumPy's `asarray`.
#[inline]
pub fn to_array(interp: &mut Interpreter, value: &Value) -> Result<Array> {
    if let Value::Array(array) = value { Ok(array.clone()) } else { to_array_as(interp, value, None) }
}

/// NumPy's `asarray` with a dtype.
pub fn to_array_as(interp: &mut Interpreter, value: &Value, dtype: Option<DType>) -> Result<Array> {
    match value {
        Value::Array(array) if dtype.is_none_or(|dtype| dtype == array.dtype()) => Ok(array.clone()),
        Value::Array(array) | Value::LazyScalar(array) => {
            Ok(interp.runtime().astype(array, dtype.unwrap_or(array.dtype()), Order::Keep)?)
        }
        _ => nested::build(interp, value, dtype),
    }
}

/// An operand that owns its array if that had to be made, as from a list.
pub enum Held<'a> {
    Host(Operand<'static>),
    Array(Cow<'a, Array>),
}

impl Held<'_> {
    #[inline]
    pub fn operand(&self) -> Operand<'_> {
        match self {
            Held::Host(operand) => *operand,
            Held::Array(array) => Operand::Array(array),
        }
    }

    pub fn operand_type(&self) -> OperandType {
        self.operand().operand_type()
    }
}

#[inline]
pub fn to_operand<'a>(interp: &mut Interpreter, value: &'a Value) -> Result<Held<'a>> {
    Ok(match (value, as_number(value)) {
        (Value::Array(array) | Value::LazyScalar(array), _) => Held::Array(Cow::Borrowed(array)),
        (Value::Scalar(scalar), _) => Held::Host(Operand::Scalar(*scalar)),
        (_, Some(number)) => crate::number::check_fits_float(value).map(|()| Held::Host(Operand::Number(number)))?,
        _ => Held::Array(Cow::Owned(nested::build(interp, value, None)?)),
    })
}

/// What an `out=` keyword does: writes `result` to `out` and gives that, or gives `result` if `out` is `None`.
pub fn store(interp: &mut Interpreter, result: Value, out: &Value) -> Result<Value> {
    let Some(target) = destination(out)? else { return Ok(result) };
    let held = to_operand(interp, &result)?;
    if held.operand().shape() != target.shape() {
        let (found, wanted) = (shape_text(target.shape()), shape_text(held.operand().shape()));
        bail!(ValueError, "out has shape {found}, but the result has shape {wanted}");
    }
    write_result(interp, held.operand(), target)?;
    Ok(target.clone().into())
}

/// The array that an `out=` keyword names.
pub fn destination(out: &Value) -> Result<Option<&Array>> {
    match out {
        Value::None => Ok(None),
        Value::Array(array) => Ok(Some(array)),
        Value::Tuple(items) if items.len() == 1 && !matches!(items[0], Value::Tuple(_)) => destination(&items[0]),
        _ => bail!(TypeError, "out must be an array, not {}", out.type_name()),
    }
}

/// Writes a result that may broadcast to its target, but may not change its kind to fit.
pub(super) fn write_result(interp: &Interpreter, result: Operand<'_>, target: &Array) -> Result<()> {
    let (from, to) = (DType::common(&[result.operand_type()]), target.dtype());
    if !is_same_kind(from, to) {
        return Err(error!(TypeError, "cannot cast the result from {from} to {to} with casting rule 'same_kind'")
            .with_help("make a new array, as in a = a / b, or convert the target first with astype"));
    }
    let shape = result.shape();
    let fits = shape.len() <= target.rank()
        && shape.iter().rev().zip(target.shape().iter().rev()).all(|(&own, &wanted)| own == wanted || own == 1);
    if !fits {
        let (found, wanted) = (shape_text(target.shape()), shape_text(shape));
        bail!(
            ValueError,
            "non-broadcastable output operand with shape {found} doesn't match the broadcast shape {wanted}"
        );
    }
    Ok(interp.runtime().assign(target, result)?)
}
