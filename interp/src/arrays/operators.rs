//! Python's operators on arrays and NumPy scalars.
//! Invariant: scalars that the host can see are combined there; anything else adds to the lazy graph.

use frit_gpu::{Array, DType, Func, Number, Operand as Input, Reduction, Shape};
use smallvec::SmallVec;

use super::convert::{Held, as_number, fresh, to_array, to_operand, write_result};
use super::{quick, to_dtype};
use crate::ops::unsupported;
use crate::{BinaryOp, CompareOp, Interpreter, Operand, Result, UnaryOp, Value, bail};

/// `None` for `@`, which is not element-wise.
pub fn binary_func(op: BinaryOp) -> Option<Func> {
    Some(match op {
        BinaryOp::Add => Func::Add,
        BinaryOp::Sub => Func::Subtract,
        BinaryOp::Mul => Func::Multiply,
        BinaryOp::Div => Func::Divide,
        BinaryOp::FloorDiv => Func::FloorDivide,
        BinaryOp::Mod => Func::Remainder,
        BinaryOp::Pow => Func::Power,
        BinaryOp::BitAnd => Func::BitwiseAnd,
        BinaryOp::BitOr => Func::BitwiseOr,
        BinaryOp::BitXor => Func::BitwiseXor,
        BinaryOp::Shl => Func::LeftShift,
        BinaryOp::Shr => Func::RightShift,
        BinaryOp::MatMul => return None,
    })
}

pub fn compare_func(op: CompareOp) -> Func {
    match op {
        CompareOp::Eq => Func::Equal,
        CompareOp::Ne => Func::NotEqual,
        CompareOp::Lt => Func::Less,
        CompareOp::Le => Func::LessEqual,
        CompareOp::Gt => Func::Greater,
        CompareOp::Ge => Func::GreaterEqual,
    }
}

pub(crate) fn unary_func(op: UnaryOp) -> Func {
    match op {
        UnaryOp::Neg => Func::Negative,
        UnaryOp::Pos => Func::Positive,
        UnaryOp::Invert => Func::Invert,
    }
}

/// An element-wise function of any values that NumPy would take.
pub fn apply(interp: &mut Interpreter, func: Func, values: &[Value]) -> Result<Value> {
    if let [left, right] = values
        && let Some(result) = quick::binary(func, left, right)
    {
        return Ok(result.into());
    }
    let mut held = SmallVec::<[Held<'_>; 3]>::new();
    for value in values {
        held.push(to_operand(interp, value)?);
    }
    let mut inputs: SmallVec<[Input<'_>; 3]> = held.iter().map(Held::operand).collect();
    narrow_huge(func, values.iter(), &mut inputs)?;
    evaluate(interp, func, &mut inputs)
}

/// An `int` past 128 bits has become a float. Where it is taken as an integer, the nearest that fits fails or compares alike.
#[inline]
fn narrow_huge<'v>(func: Func, values: impl Iterator<Item = &'v Value>, inputs: &mut [Input<'_>]) -> Result<()> {
    for (position, value) in values.enumerate().filter(|(_, value)| matches!(value, Value::BigInt(_))) {
        let given = std::mem::replace(&mut inputs[position], Input::Number(Number::Int(value.as_int().unwrap_or(0))));
        let types: SmallVec<[_; 3]> = inputs.iter().map(Input::operand_type).collect();
        if func.resolve(&types).is_ok_and(|found| !found.inputs[position].is_integer()) {
            crate::number::check_fits_float(value)?;
            inputs[position] = given;
        }
    }
    Ok(())
}

#[inline]
fn evaluate(interp: &mut Interpreter, func: Func, inputs: &mut [Input<'_>]) -> Result<Value> {
    if inputs.iter().all(|input| input.shape().is_empty()) {
        return on_scalars(interp, func, inputs);
    }
    Ok(interp.runtime().apply(func, inputs)?.into())
}

fn on_scalars(interp: &mut Interpreter, func: Func, inputs: &mut [Input<'_>]) -> Result<Value> {
    let runtime = interp.runtime();
    for input in inputs.iter_mut() {
        if let Input::Array(array) = input
            && let Some(scalar) = runtime.known_scalar(array)?
        {
            *input = scalar.into();
        }
    }
    let is_lazy = inputs.iter().any(|input| matches!(input, Input::Array(_)));
    Ok(if is_lazy { fresh(runtime.apply(func, inputs)?) } else { runtime.eval(func, inputs)?.into() })
}

/// An array or a common number, which need no conversion.
#[inline]
fn plain(value: &Value, is_literal: bool) -> Option<Input<'_>> {
    let number = match *value {
        Value::Array(ref array) | Value::LazyScalar(ref array) => return Some(Input::Array(array)),
        Value::Scalar(scalar) => return Some(Input::Scalar(scalar)),
        Value::Float(value) => Number::Float(value),
        Value::Int(value) => Number::Int(value.into()),
        _ => return None,
    };
    Some(if is_literal { Input::Literal(number) } else { Input::Number(number) })
}

/// The commonest operations, which go straight to the graph. Each value comes with whether it is a literal.
#[inline(always)]
pub(crate) fn on_arrays(interp: &Interpreter, func: Func, sides: [(&Value, bool); 2]) -> Option<Result<Value>> {
    let has_axes = |value: &Value| matches!(value, Value::Array(array) if array.rank() > 0);
    let [left, right] = sides;
    if !has_axes(left.0) && !has_axes(right.0) {
        return None;
    }
    let inputs = [plain(left.0, left.1)?, plain(right.0, right.1)?];
    Some(interp.runtime().apply(func, &inputs).map(Value::Array).map_err(Into::into))
}

/// Arithmetic in which one side is a NumPy scalar that the host has, if it is of the commonest kinds.
#[inline]
pub(crate) fn on_host_scalars(op: BinaryOp, left: &Value, right: &Value) -> Option<frit_gpu::Scalar> {
    let has_scalar = matches!(left, Value::Scalar(_)) || matches!(right, Value::Scalar(_));
    quick::binary(binary_func(op).filter(|_| has_scalar)?, left, right)
}

#[inline]
fn hold<'a>(interp: &mut Interpreter, operand: &'a Operand) -> Result<Held<'a>> {
    match as_number(&operand.value) {
        Some(number) if operand.is_literal => Ok(Held::Host(Input::Literal(number))),
        _ => to_operand(interp, &operand.value),
    }
}

/// Whether a value can stand for an array of numbers.
#[inline]
fn is_numeric(value: &Value) -> bool {
    use Value::*;
    match value {
        Array(_) | LazyScalar(_) | Scalar(_) | Bool(_) | Int(_) | BigInt(_) | Float(_) | Complex(_) => true,
        List(_) | Tuple(_) | Range(_) => true,
        Instance(instance) => instance.is_array_like(),
        Object(_) => value.downcast::<super::Flat>().is_some(),
        _ => false,
    }
}

#[inline]
fn pair(interp: &mut Interpreter, func: Func, symbol: &str, left: &Operand, right: &Operand) -> Result<Value> {
    if let Some(result) = on_arrays(interp, func, [left, right].map(|side| (&side.value, side.is_literal))) {
        return result;
    }
    if let Some(result) = quick::binary(func, &left.value, &right.value) {
        return Ok(result.into());
    }
    if !is_numeric(&left.value) || !is_numeric(&right.value) {
        return Err(unsupported(symbol, &left.value, &right.value));
    }
    let held = [hold(interp, left)?, hold(interp, right)?];
    let mut inputs = [held[0].operand(), held[1].operand()];
    narrow_huge(func, [&left.value, &right.value].into_iter(), &mut inputs)?;
    evaluate(interp, func, &mut inputs)
}

/// `left op right`
pub(crate) fn binary(interp: &mut Interpreter, op: BinaryOp, left: Operand, right: Operand) -> Result<Value> {
    match binary_func(op) {
        Some(func) => pair(interp, func, op.symbol(), &left, &right),
        None => matmul(interp, &left.value, &right.value),
    }
}

/// `left @ right`
pub fn matmul(interp: &mut Interpreter, left: &Value, right: &Value) -> Result<Value> {
    let (left, right) = (to_array(interp, left)?, to_array(interp, right)?);
    Ok(fresh(interp.runtime().matmul(&left, &right)?))
}

/// `target op= right`, giving the value to assign back: an array itself, or a new scalar.
pub(crate) fn in_place(interp: &mut Interpreter, op: BinaryOp, target: Value, right: Operand) -> Result<Value> {
    let Value::Array(array) = &target else { return binary(interp, op, target.into(), right) };
    let result = binary(interp, op, target.clone().into(), right)?;
    let result = to_operand(interp, &result)?;
    write_result(interp, result.operand(), array)?;
    Ok(target)
}

pub(crate) fn unary(interp: &mut Interpreter, op: UnaryOp, operand: Value) -> Result<Value> {
    if !is_numeric(&operand) {
        bail!(TypeError, "bad operand type for unary {}: '{}'", op.symbol(), operand.type_name());
    }
    apply(interp, unary_func(op), &[operand])
}

pub(crate) fn compare(interp: &mut Interpreter, op: CompareOp, left: Operand, right: Operand) -> Result<Value> {
    let (a, b) = (&left.value, &right.value);
    if !matches!(op, CompareOp::Eq | CompareOp::Ne) || (is_numeric(a) && is_numeric(b)) {
        return pair(interp, compare_func(op), op.symbol(), &left, &right);
    }
    // Nothing numeric equals what is not, such as `None`.
    let unequal = op == CompareOp::Ne;
    Ok(match (a, b) {
        (Value::DType(dtype), other) | (other, Value::DType(dtype)) => {
            (to_dtype(other).is_ok_and(|other| other == *dtype) != unequal).into()
        }
        (Value::Array(array), _) | (_, Value::Array(array)) => {
            fresh(interp.runtime().full(array.shape(), unequal.into())?)
        }
        _ => Value::Scalar(unequal.into()),
    })
}

/// `item in array`
pub(crate) fn contains(interp: &mut Interpreter, array: &Value, item: &Value) -> Result<bool> {
    if !matches!(array, Value::Array(_)) {
        bail!(TypeError, "argument of type '{}' is not iterable", array.type_name());
    }
    let matches = compare(interp, CompareOp::Eq, array.clone().into(), item.clone().into())?;
    let matches: Array = to_array(interp, &matches)?;
    let any = interp.runtime().reduce(Reduction::Or, &matches, &(0..matches.rank()).collect::<Shape>(), DType::Bool)?;
    super::truth(interp, &fresh(any))
}
