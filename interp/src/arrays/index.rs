//! Indexing, assignment through an index, and iteration.
//! Invariant: an integer on every axis is a single element, which scalar code reaches without building a view.

use frit_gpu::{Array, DType, Element, Index, Operand as Input, Slice};
use smallvec::SmallVec;

use super::convert::{Held, as_number, fresh, from_element, to_array, to_array_as, to_operand};
use super::packing::{packed, packed_later};
use super::{dtype_of, in_place, nested};
use crate::{BinaryOp, CompareOp, Error, Interpreter, Iter, Object, Operand, Result, Value, bail, error};

/// `array[a, b]`. A tuple arrives as its items, and any other index as one item.
pub(crate) fn get_item(interp: &mut Interpreter, value: &Value, index: &[Value]) -> Result<Value> {
    let Value::Array(array) = value else {
        if !value.is_numpy_scalar() || index.iter().any(|item| matches!(item, Value::Int(_) | Value::Slice(_))) {
            bail!(IndexError, "invalid index to scalar variable: a {} has no axes", value.type_name());
        }
        let array = to_array(interp, value)?;
        return get_item(interp, &array.into(), index);
    };
    if let Some(position) = element_position(interp, array, index)? {
        return Ok(from_element(interp.runtime().element(array, &position)?));
    }
    let indices = to_indices(interp, index)?;
    let picked = interp.runtime().index(array, &indices)?;
    let is_view = indices.iter().all(|index| !matches!(index, Index::Array(_)));
    Ok(if is_view { picked.into() } else { fresh(picked) })
}

pub(crate) fn set_item(interp: &mut Interpreter, target: &Value, index: &[Value], value: Operand) -> Result<()> {
    let Value::Array(array) = target else {
        bail!(TypeError, "'{}' object does not support item assignment", target.type_name());
    };
    if let Some(position) = element_position(interp, array, index)? {
        return set_element(interp, array, &position, &value.value);
    }
    let indices = to_indices(interp, index)?;
    let is_view = || indices.iter().all(|index| !matches!(index, Index::Array(_)));
    let held = match (&value.value, as_number(&value.value)) {
        (_, Some(number)) if value.is_literal => Held::Host(Input::Literal(number)),
        (Value::Scalar(scalar), _) if is_view() => Held::Host(packed(*scalar, array.dtype())?.into()),
        (Value::LazyScalar(scalar), _) if is_view() => {
            Held::Array(std::borrow::Cow::Owned(packed_later(interp.runtime(), scalar, array.dtype())?))
        }
        (Value::Array(_) | Value::LazyScalar(_) | Value::Scalar(_), _) | (_, Some(_)) => {
            to_operand(interp, &value.value)?
        }
        (other, None) => Held::Array(std::borrow::Cow::Owned(to_array_as(interp, other, Some(array.dtype()))?)),
    };
    if matches!(value.value.plain(), Value::List(_) | Value::Tuple(_))
        && is_view()
        && holds_view_of(&value.value, array)
    {
        let view = interp.runtime().index(array, &indices)?;
        if view.shape() == held.operand().shape() {
            drop(held);
            return set_in_turn(interp, &view.into(), &value.value);
        }
    }
    Ok(interp.runtime().assign_index(array, &indices, held.operand())?)
}

/// For a sequence that has been made into an array, and so is neither endless nor deep.
fn holds_view_of(value: &Value, target: &Array) -> bool {
    match value.plain() {
        Value::Array(array) => array.shares_buffer(target),
        Value::Tuple(items) => items.iter().any(|item| holds_view_of(item, target)),
        Value::List(items) => items.borrow().iter().any(|item| holds_view_of(item, target)),
        _ => false,
    }
}

/// NumPy writes a sequence of the target's shape one item after another, so `M[:2] = M[1], M[0]` swaps nothing.
fn set_in_turn(interp: &mut Interpreter, target: &Value, sequence: &Value) -> Result<()> {
    let mut items = sequence.sequence_items().into_iter().flatten().zip(0..);
    items.try_for_each(|(item, position)| set_item(interp, target, &[Value::Int(position)], item.into()))
}

/// `array[index] op= right`
pub(crate) fn update_item(
    interp: &mut Interpreter,
    array: &Value,
    index: &[Value],
    op: BinaryOp,
    right: Operand,
) -> Result<()> {
    let current = get_item(interp, array, index)?;
    let updated = in_place(interp, op, current, right)?;
    set_item(interp, array, index, updated.into())
}

fn set_element(interp: &mut Interpreter, array: &Array, position: &[i64], value: &Value) -> Result<()> {
    let runtime = interp.runtime();
    let scalar = match value {
        Value::Scalar(scalar) => packed(*scalar, array.dtype())?,
        Value::LazyScalar(source) => match runtime.element(source, &[])? {
            Element::Known(scalar) => packed(scalar, array.dtype())?,
            Element::Pending(source) => {
                let source = packed_later(runtime, &source, array.dtype())?;
                return Ok(runtime.assign_element(array, position, (&source).into())?);
            }
        },
        Value::Array(source) if source.rank() == 0 => match runtime.element(source, &[])? {
            Element::Known(scalar) => scalar,
            Element::Pending(source) => return Ok(runtime.assign_element(array, position, (&source).into())?),
        },
        Value::Array(_) | Value::List(_) | Value::Tuple(_) | Value::Range(_) => {
            bail!(ValueError, "setting an array element with a sequence")
        }
        _ => nested::element(interp, value, array.dtype())?,
    };
    Ok(runtime.set_element(array, position, scalar)?)
}

/// The integers, if there is one for each axis.
#[inline]
fn element_position(interp: &mut Interpreter, array: &Array, index: &[Value]) -> Result<Option<SmallVec<[i64; 4]>>> {
    if index.len() != array.rank() || !index.iter().all(is_integer) {
        return Ok(None);
    }
    let mut position = SmallVec::new();
    for item in index {
        position.push(integer(interp, item)?);
    }
    Ok(Some(position))
}

#[inline]
fn is_integer(item: &Value) -> bool {
    matches!(item.plain(), Value::Int(_) | Value::BigInt(_))
        || (item.is_numpy_scalar() && dtype_of(item).is_some_and(DType::is_integer))
}

#[inline]
fn integer(interp: &mut Interpreter, item: &Value) -> Result<i64> {
    match item {
        Value::Int(int) => Ok(*int),
        Value::Scalar(scalar) if scalar.dtype() == DType::Int64 => Ok(scalar.words()[0] as i64),
        _ => {
            let wide = interp.to_int(item)?;
            wide.try_into().map_err(|_| error!(IndexError, "index {wide} is out of bounds for any array"))
        }
    }
}

/// The items between an array's brackets, as the runtime takes them.
pub fn to_indices(interp: &mut Interpreter, index: &[Value]) -> Result<SmallVec<[Index; 3]>> {
    let mut indices = SmallVec::new();
    for item in index {
        indices.push(match item {
            Value::Slice(slice) => Index::Slice(Slice {
                start: interp.slice_bound(&slice.start)?,
                stop: interp.slice_bound(&slice.stop)?,
                step: interp.slice_bound(&slice.step)?,
            }),
            Value::None => Index::NewAxis,
            Value::Ellipsis => Index::Ellipsis,
            _ if is_integer(item) => Index::At(integer(interp, item)?),
            _ => Index::Array(index_array(interp, item)?),
        });
    }
    Ok(indices)
}

fn index_array(interp: &mut Interpreter, item: &Value) -> Result<Array> {
    let is_sequence = matches!(item.plain(), Value::List(_) | Value::Tuple(_) | Value::Range(_));
    if !is_sequence
        && !matches!(item, Value::Bool(_))
        && dtype_of(item).is_none()
        && !item.as_instance().is_some_and(|instance| instance.is_array_like())
    {
        return Err(invalid_index(item.type_name()));
    }
    let array = to_array(interp, item)?;
    match array.dtype() {
        dtype if dtype.is_integer() || dtype == DType::Bool => Ok(array),
        _ if is_sequence && array.size() == 0 => Ok(interp.runtime().cast(&array, DType::Int64)?),
        dtype => Err(invalid_index(dtype.name())),
    }
}

fn invalid_index(found: &str) -> Error {
    let error = error!(
        IndexError,
        "only integers, slices (`:`), ellipsis (`...`), newaxis (`None`) and integer or boolean arrays are valid \
         indices, not {found}"
    );
    match found.starts_with("float") {
        true => error.with_help("convert with int(x) or x.astype(int); // divides integers"),
        false => error,
    }
}

pub(crate) fn iterate(value: &Value) -> Result<Iter> {
    match value {
        Value::Array(array) if array.rank() == 0 => bail!(TypeError, "iteration over a 0-d array"),
        Value::Array(array) => Ok(Iter::Rows(array.clone(), 0)),
        _ => bail!(TypeError, "'{}' object is not iterable", value.type_name()),
    }
}

/// The item at a position on the first axis, if the axis is that long.
pub(crate) fn row(interp: &Interpreter, array: &Array, position: usize) -> Result<Option<Value>> {
    Ok(match *array.shape() {
        [length] if position < length => Some(from_element(interp.runtime().element(array, &[position as i64])?)),
        [length, ..] if position < length => Some(array.pick(0, position as i64)?.into()),
        _ => None,
    })
}

/// `array.flat`: the elements in C order, read and written in place whatever the array's strides.
pub struct Flat(pub Array);

impl Flat {
    pub(super) fn raveled(&self, interp: &Interpreter) -> Result<Array> {
        Ok(interp.runtime().reshape(&self.0, &[self.0.size()])?)
    }

    fn position(&self, mut flat: usize) -> SmallVec<[i64; 4]> {
        let mut position: SmallVec<[i64; 4]> = self.0.shape().iter().map(|&extent| extent as i64).collect();
        for extent in position.iter_mut().rev() {
            (flat, *extent) = (flat / *extent as usize, flat as i64 % *extent);
        }
        position
    }

    fn single(&self, interp: &mut Interpreter, index: &Value) -> Result<Option<SmallVec<[i64; 4]>>> {
        if !is_integer(index) {
            return Ok(None);
        }
        let (flat, size) = (integer(interp, index)?, self.0.size() as i64);
        if !(-size..size).contains(&flat) {
            bail!(IndexError, "index {flat} is out of bounds for size {size}");
        }
        Ok(Some(self.position(flat.rem_euclid(size) as usize)))
    }

    /// Values that are too few are repeated, as NumPy repeats them.
    pub(super) fn assign(&self, interp: &mut Interpreter, index: &Value, value: &Value) -> Result<()> {
        if let Some(position) = self.single(interp, index)? {
            return set_element(interp, &self.0, &position, value);
        }
        let (raveled, indices) = (self.raveled(interp)?, to_indices(interp, std::slice::from_ref(index))?);
        let mut values = to_array_as(interp, value, Some(self.0.dtype()))?;
        let runtime = interp.runtime();
        if values.size() == 0 {
            return Ok(());
        }
        if values.rank() > 0 {
            let chosen = runtime.index(&raveled, &indices)?;
            let repeats = chosen.size().div_ceil(values.size());
            let repeated = runtime.reshape(&values, &[values.size()])?.broadcast_to(&[repeats, values.size()])?;
            let enough = runtime.reshape(&repeated, &[repeated.size()])?.slice(0, Slice::range(0, chosen.size()))?;
            values = runtime.reshape(&enough, chosen.shape())?;
        }
        runtime.assign_index(&raveled, &indices, (&values).into())?;
        if !raveled.shares_buffer(&self.0) {
            runtime.assign(&self.0, (&runtime.reshape(&raveled, self.0.shape())?).into())?;
        }
        Ok(())
    }
}

impl Object for Flat {
    fn type_name(&self) -> &str {
        "numpy.flatiter"
    }

    fn special_methods(&self) -> &'static [&'static str] {
        &["len iter getitem setitem array"]
    }

    fn get_item(&self, interp: &mut Interpreter, index: &Value) -> Result<Value> {
        if let Some(position) = self.single(interp, index)? {
            return Ok(from_element(interp.runtime().element(&self.0, &position)?));
        }
        let copy = interp.runtime().copy(&self.raveled(interp)?)?;
        get_item(interp, &copy.into(), std::slice::from_ref(index))
    }

    fn set_item(&self, interp: &mut Interpreter, index: &Value, value: Value) -> Result<()> {
        self.assign(interp, index, &value)
    }

    fn compare(&self, interp: &mut Interpreter, op: CompareOp, other: &Value) -> Result<Option<Value>> {
        let raveled = Value::from(self.raveled(interp)?);
        interp.compare(op, raveled, other.clone()).map(Some)
    }

    fn iterate(&self, _: &mut Interpreter) -> Result<Option<Iter>> {
        let (flat, mut rest) = (Flat(self.0.clone()), 0..self.0.size());
        Ok(Some(Iter::from_fn(move |interp| {
            let element = rest.next().map(|next| interp.runtime().element(&flat.0, &flat.position(next)));
            Ok(element.transpose()?.map(from_element))
        })))
    }

    fn length(&self, _: &mut Interpreter) -> Result<Option<usize>> {
        Ok(Some(self.0.size()))
    }
}
