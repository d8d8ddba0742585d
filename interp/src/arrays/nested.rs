//! Makes an array from numbers, ranges and nested sequences, which may hold other arrays.
//! Invariant: no program's code runs between measuring a sequence and copying it, so the two see the same items.

use frit_gpu::{Array, DType, Func, MAX_RANK, Number, Operand, Scalar, Shape, check_shape, shape_text};

use super::convert::{as_number, to_array_as};
use super::index::Flat;
use super::packing::{packed, packed_later};
use super::text::{holds_text, not_numbers};
use crate::{Error, Interpreter, Range, Result, Value, bail, error, limits, number};

/// Lazy scalars in a longer sequence than this, or among more than its square, are fetched: joining them on the device
/// would take a launch for each.
const JOINED_SCALARS: usize = 12;

pub(super) fn build(interp: &mut Interpreter, value: &Value, dtype: Option<DType>) -> Result<Array> {
    match value {
        Value::Range(range) => return from_range(interp, range, dtype),
        Value::Instance(instance) if instance.is_array_like() => {
            let items = match interp.call_special(value, "__array__", [])? {
                Some(array) => array,
                None => Value::list(interp.collect(value)?),
            };
            return interp.nested("making an array", |interp| to_array_as(interp, &items, dtype));
        }
        Value::Scalar(scalar) => {
            return Ok(interp.runtime().full(&[], scalar.cast(dtype.unwrap_or(scalar.dtype())))?);
        }
        Value::Object(_) if holds_text(value) => return Err(not_numbers()),
        _ if let Some(flat) = value.downcast::<Flat>() => {
            let raveled = flat.raveled(interp)?.into();
            return to_array_as(interp, &raveled, dtype);
        }
        _ => {}
    }
    let shape = leading_shape(value, dtype)?;
    let mut survey = Survey { wanted: dtype, ..Survey::default() };
    if let Err(error) = survey.visit(interp, value, &shape) {
        let mut found = false;
        let converted = with_instances_converted(interp, value, MAX_RANK, &mut found)?;
        return if found { build(interp, &converted, dtype) } else { Err(error) };
    }
    let dtype = dtype.or(survey.dtype).unwrap_or(DType::Float64);
    if shape.is_empty() {
        return Ok(interp.runtime().full(&[], element(interp, value, dtype)?)?);
    }
    let is_small =
        shape.iter().all(|&len| len <= JOINED_SCALARS) && shape.iter().product::<usize>() <= JOINED_SCALARS.pow(2);
    let is_traced = survey.lazy.iter().any(|scalar| interp.runtime().is_traced(scalar));
    if survey.has_arrays || is_traced || (is_small && !survey.lazy.is_empty()) {
        return join(interp, value, &shape, dtype);
    }
    if !survey.lazy.is_empty() {
        interp.runtime().compute(&survey.lazy.iter().collect::<Vec<_>>())?;
    }
    upload(interp, value, &shape, dtype)
}

/// The sequences down to `depth`, with an array for each instance that stands for one. It says if it `found` any.
#[cold]
fn with_instances_converted(interp: &mut Interpreter, value: &Value, depth: usize, found: &mut bool) -> Result<Value> {
    interp.check_interrupt()?;
    if value.as_instance().is_some_and(|instance| instance.is_array_like()) {
        *found = true;
        return to_array_as(interp, value, None).map(Value::from);
    }
    // Once the first item has shown that there are none, the rest of a vast or endless nest is not copied.
    let mut items = value.sequence_items().filter(|_| depth > 0).unwrap_or_default();
    for (position, item) in items.iter_mut().enumerate() {
        if position == 0 || *found || item.as_instance().is_some() {
            *item = with_instances_converted(interp, item, depth - 1, found)?;
        }
    }
    Ok(if items.is_empty() { value.clone() } else { Value::list(items) })
}

fn from_range(interp: &Interpreter, range: &Range, dtype: Option<DType>) -> Result<Array> {
    let (runtime, dtype) =
        (interp.runtime(), dtype.unwrap_or(if range.is_empty() { DType::Float64 } else { DType::Int64 }));
    for end in range.iter().take(1).chain(range.iter().rev().take(1)) {
        Scalar::new(dtype, Number::Int(end.into()))?;
    }
    let scaled =
        runtime.apply(Func::Multiply, &[(&runtime.arange(range.len() as usize)?).into(), range.step.into()])?;
    Ok(runtime.cast(&runtime.apply(Func::Add, &[Operand::Array(&scaled), range.start.into()])?, dtype)?)
}

/// Runs `work` on the items of a list or a tuple.
fn with_items<T>(value: &Value, work: impl FnOnce(&[Value]) -> T) -> Option<T> {
    match value.plain() {
        Value::List(list) => Some(work(&list.borrow())),
        Value::Tuple(tuple) => Some(work(tuple)),
        _ => None,
    }
}

/// The shape that the first item at each depth implies.
fn leading_shape(value: &Value, dtype: Option<DType>) -> Result<Shape> {
    let (mut shape, mut first) = (Shape::new(), value.clone());
    while let Some((len, item)) = with_items(&first, |items| (items.len(), items.first().cloned())) {
        if shape.len() == MAX_RANK {
            bail!(ValueError, "an array has at most {MAX_RANK} dimensions, and these sequences nest deeper");
        }
        shape.push(len);
        first = item.unwrap_or_default();
    }
    let levels = shape.len();
    shape.extend(leaf_shape(&first));
    check_shape(&shape)?;
    // Rows that are all one list cost nothing to make, and minutes to visit.
    limits::check_room(shape[..levels].iter().product::<usize>() * dtype.unwrap_or(DType::Float64).size())?;
    Ok(shape)
}

fn leaf_shape(leaf: &Value) -> Shape {
    match leaf {
        Value::Array(array) => array.shape().into(),
        Value::Range(range) => [range.len() as usize][..].into(),
        _ => Shape::new(),
    }
}

/// What the leaves of a sequence are.
#[derive(Default)]
struct Survey {
    wanted: Option<DType>,
    dtype: Option<DType>,
    has_arrays: bool,
    lazy: Vec<Array>,
}

impl Survey {
    fn visit(&mut self, interp: &mut Interpreter, value: &Value, shape: &[usize]) -> Result<()> {
        let nested = with_items(value, |items| match shape.split_first() {
            Some((&len, inner)) if len == items.len() => {
                interp.check_interrupt()?;
                items.iter().try_for_each(|item| self.visit(interp, item, inner))
            }
            _ => Err(ragged(shape, &[items.len()])),
        });
        nested.unwrap_or_else(|| self.leaf(value, shape))
    }

    fn leaf(&mut self, value: &Value, shape: &[usize]) -> Result<()> {
        let dtype = match value.plain() {
            Value::Float(_) => DType::Float64,
            Value::Int(_) => DType::Int64,
            Value::Bool(_) => DType::Bool,
            Value::Complex(_) => DType::Complex128,
            int @ Value::BigInt(_) if int.as_int() > Some(0) => DType::UInt64,
            Value::BigInt(_) => DType::Int64,
            Value::Scalar(scalar) => scalar.dtype(),
            Value::LazyScalar(array) | Value::Array(array) if array.rank() == 0 => {
                self.lazy.push(array.clone());
                array.dtype()
            }
            Value::Array(_) | Value::Range(_) => {
                self.has_arrays = true;
                super::dtype_of(value).unwrap_or(DType::Int64)
            }
            Value::Str(_) | Value::None => self.wanted.ok_or_else(|| not_a_number(value))?,
            _ => return Err(not_a_number(value)),
        };
        if *leaf_shape(value) != *shape {
            return Err(ragged(shape, &leaf_shape(value)));
        }
        if self.dtype != Some(dtype) {
            self.dtype = Some(self.dtype.map_or(dtype, |seen| seen.promote(dtype)));
        }
        Ok(())
    }
}

/// Stacks the items on the device, so that the result fuses with what made them.
fn join(interp: &mut Interpreter, value: &Value, shape: &[usize], dtype: DType) -> Result<Array> {
    if is_on_host(value) && !shape.is_empty() {
        return upload(interp, value, shape, dtype);
    }
    let Some(items) = value.sequence_items() else {
        let leaf = match value {
            Value::Scalar(scalar) => packed(*scalar, dtype)?.into(),
            Value::LazyScalar(scalar) => packed_later(interp.runtime(), scalar, dtype)?.into(),
            _ => value.clone(),
        };
        return to_array_as(interp, &leaf, Some(dtype));
    };
    let mut rows = Vec::with_capacity(items.len());
    for item in &items {
        interp.check_interrupt()?;
        rows.push(join(interp, item, &shape[1..], dtype)?.insert_axis(0)?);
    }
    Ok(interp.runtime().concatenate(&rows, 0)?)
}

fn is_on_host(value: &Value) -> bool {
    with_items(value, |items| items.iter().all(is_on_host))
        .unwrap_or(!matches!(value, Value::Array(_) | Value::LazyScalar(_) | Value::Range(_)))
}

fn upload(interp: &Interpreter, value: &Value, shape: &[usize], dtype: DType) -> Result<Array> {
    fn write(interp: &Interpreter, value: &Value, dtype: DType, bytes: &mut Vec<u8>) -> Result<()> {
        match (value, dtype) {
            (Value::Float(float), DType::Float64) => bytes.extend(float.to_le_bytes()),
            (Value::Int(int), DType::Int64) => bytes.extend(int.to_le_bytes()),
            _ => match with_items(value, |items| items.iter().try_for_each(|item| write(interp, item, dtype, bytes))) {
                Some(written) => written?,
                None => {
                    let mut room = [0; 16];
                    element(interp, value, dtype)?.write(&mut room);
                    bytes.extend(&room[..dtype.size()]);
                }
            },
        }
        Ok(())
    }
    let (mut bytes, total) = (Vec::new(), shape.iter().product::<usize>() * dtype.size());
    bytes.try_reserve_exact(total).map_err(|_| error!(MemoryError, "no memory for an array of {total} bytes"))?;
    write(interp, value, dtype, &mut bytes)?;
    let mut rest = &bytes[..];
    interp.runtime().array_from_pieces(shape, dtype, |piece| Ok(std::io::Read::read_exact(&mut rest, piece)?))
}

/// One leaf as an element of `dtype`.
pub(super) fn element(interp: &Interpreter, value: &Value, dtype: DType) -> Result<Scalar> {
    let number = match value {
        Value::Scalar(scalar) => return packed(*scalar, dtype),
        Value::LazyScalar(array) => return packed(interp.runtime().item(array)?, dtype),
        Value::Array(array) => return Ok(interp.runtime().item(array)?.cast(dtype)),
        Value::None if dtype.is_float() || dtype.is_complex() => Number::Float(f64::NAN),
        Value::Str(text) if dtype.is_integer() => return element(interp, &number::parse_int(text, 10)?, dtype),
        Value::BigInt(int) if int.bits() > 127 && dtype.is_integer() => {
            bail!(OverflowError, "the Python integer is out of bounds for {dtype}")
        }
        Value::Str(text) if dtype != DType::Bool => {
            interp.runtime().refuse_shown(text)?;
            let float = number::parse_float(text);
            Number::Float(float.ok_or_else(|| error!(ValueError, "could not convert string to float: '{text}'"))?)
        }
        _ => number::check_fits_float(value).and_then(|()| as_number(value).ok_or_else(|| not_a_number(value)))?,
    };
    Ok(Scalar::new(dtype, number)?)
}

pub(super) fn ragged(wanted: &[usize], found: &[usize]) -> Error {
    let (wanted, found) = (shape_text(wanted), shape_text(found));
    error!(ValueError, "the sequences have an inhomogeneous shape: one item has shape {wanted} and another {found}")
        .with_help("every row of an array has the same length; to join arrays end to end, use concatenate")
}

fn not_a_number(value: &Value) -> Error {
    let error = error!(TypeError, "an array holds numbers, not '{}'", value.type_name());
    match value {
        _ if holds_text(value) => not_numbers(),
        Value::Iterator(_) | Value::Dict(_) => error.with_help("collect the items first, with list(...)"),
        _ => error,
    }
}
