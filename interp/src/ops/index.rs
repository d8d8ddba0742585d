//! Reading, writing and deleting items and slices.
//! Invariant: an index is converted before its list is measured, since converting may run any code.

use crate::{
    Error, ErrorKind, Interpreter, List, Operand, Range, Result, Slice, Text, Tuple, Value, arrays, bail, error, limits,
};

/// The positions that a slice picks from a sequence: `len` of them, from `start`, `step` apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SliceRange {
    pub start: i64,
    pub stop: i64,
    pub step: i64,
    pub len: usize,
}

impl SliceRange {
    #[inline]
    fn new([start, stop, step]: [Option<i64>; 3], len: usize) -> Result<SliceRange> {
        let step = step.unwrap_or(1);
        if step == 0 {
            bail!(ValueError, "slice step cannot be zero");
        }
        let len = i64::try_from(len).unwrap_or(i64::MAX);
        let (lowest, highest) = if step > 0 { (0, len) } else { (-1, len - 1) };
        let clamp = |bound: i64| (if bound < 0 { bound + len } else { bound }).clamp(lowest, highest);
        let (first, last) = if step > 0 { (lowest, highest) } else { (highest, lowest) };
        let (start, stop) = (start.map_or(first, clamp), stop.map_or(last, clamp));
        Ok(SliceRange { start, stop, step, len: Range::new(start, stop, step).len() as usize })
    }

    pub fn positions(self) -> impl Iterator<Item = usize> {
        (0..self.len as i64).map(move |count| (self.start + count * self.step) as usize)
    }

    /// `items[slice] = new`
    pub(crate) fn assign<T>(self, items: &mut Vec<T>, new: Vec<T>) -> Result<()> {
        if self.step == 1 {
            items.splice(self.start as usize..self.start as usize + self.len, new);
        } else if new.len() == self.len {
            self.positions().zip(new).for_each(|(position, item)| items[position] = item);
        } else {
            bail!(
                ValueError,
                "attempt to assign sequence of size {} to extended slice of size {}",
                new.len(),
                self.len
            );
        }
        Ok(())
    }

    /// `del items[slice]`
    pub(crate) fn remove<T>(self, items: &mut Vec<T>) {
        if self.step == 1 {
            return drop(items.drain(self.start as usize..self.start as usize + self.len));
        }
        let mut is_kept = vec![true; items.len()];
        self.positions().for_each(|position| is_kept[position] = false);
        let mut is_kept = is_kept.into_iter();
        items.retain(|_| is_kept.next() == Some(true));
    }

    fn pick(self, items: &[Value]) -> Result<Vec<Value>> {
        let mut picked = Vec::new();
        limits::reserve_items(&mut picked, self.len)?;
        match self.step {
            1 => picked.extend_from_slice(&items[self.start as usize..][..self.len]),
            _ => picked.extend(self.positions().map(|position| items[position].clone())),
        }
        Ok(picked)
    }

    fn pick_characters(self, text: &Text) -> Result<Value> {
        let (start, stride) = (self.start as usize, self.step.unsigned_abs() as usize);
        let picked: String = match self.step {
            _ if self.len == 0 => String::new(),
            1 => return Value::try_str(text.between(start, start + self.len)),
            2.. => text[text.offset_of(start)..].chars().step_by(stride).take(self.len).collect(),
            _ => text[..text.offset_of(start + 1)].chars().rev().step_by(stride).take(self.len).collect(),
        };
        Ok(picked.into())
    }
}

/// The indices of an array: the items of a tuple, or else the one index.
pub(crate) fn spread(index: &Value) -> &[Value] {
    if let Value::Tuple(items) = index.plain() { items } else { std::slice::from_ref(index) }
}

impl Interpreter {
    pub fn slice_range(&mut self, slice: &Slice, len: usize) -> Result<SliceRange> {
        self.slice_range_of(slice, || len)
    }

    fn list_range(&mut self, slice: &Slice, list: &List) -> Result<SliceRange> {
        self.slice_range_of(slice, || list.borrow().len())
    }

    /// The positions that a slice picks from a sequence as it is once the bounds have been converted.
    pub(crate) fn slice_range_of(&mut self, slice: &Slice, len: impl FnOnce() -> usize) -> Result<SliceRange> {
        let bounds = [self.slice_bound(&slice.start)?, self.slice_bound(&slice.stop)?, self.slice_bound(&slice.step)?];
        SliceRange::new(bounds, len())
    }

    #[inline]
    pub(crate) fn slice_bound(&mut self, bound: &Value) -> Result<Option<i64>> {
        Ok(match bound {
            Value::None => None,
            Value::Int(int) => Some((*int).max(-i64::MAX)),
            _ => Some(self.to_int(bound)?.clamp((-i64::MAX).into(), i64::MAX.into()) as i64),
        })
    }

    /// The position in a sequence that `index` means.
    #[inline]
    fn position(&mut self, sequence: &Value, index: &Value, len: impl FnOnce() -> usize) -> Result<usize> {
        let written = match index {
            Value::Int(int) => i128::from(*int),
            _ => self.to_int(index).map_err(|error| bad_index(error, sequence, index))?,
        };
        let len = len();
        let position = if written < 0 { written + len as i128 } else { written };
        if !(0..len as i128).contains(&position) {
            bail!(IndexError, "{} index {written} is out of range for length {len}", sequence.type_name());
        }
        Ok(position as usize)
    }

    pub fn get_item(&mut self, container: &Value, index: &Value) -> Result<Value> {
        match (container, index) {
            (Value::List(list), Value::Slice(slice)) => {
                let range = self.list_range(slice, list)?;
                Ok(Value::list(range.pick(&list.borrow())?))
            }
            (Value::List(list), _) => {
                let position = self.position(container, index, || list.borrow().len())?;
                Ok(list.borrow()[position].clone())
            }
            (Value::Tuple(tuple), Value::Slice(slice)) => {
                Ok(Tuple::from_vec(self.slice_range(slice, tuple.len())?.pick(tuple)?))
            }
            (Value::Tuple(tuple), _) => Ok(tuple[self.position(container, index, || tuple.len())?].clone()),
            (Value::Dict(dict), _) => {
                dict.get(&self.key_in(dict, index)?).ok_or_else(|| self.missing_key(container, index))
            }
            (Value::Str(text), Value::Slice(slice)) => {
                self.slice_range(slice, text.characters())?.pick_characters(text)
            }
            (Value::Str(text), _) => {
                let offset = text.offset_of(self.position(container, index, || text.characters())?);
                Ok(text[offset..].chars().next().into())
            }
            (Value::Range(range), Value::Slice(slice)) => {
                if range.len() > i64::MAX as u64 {
                    bail!(OverflowError, "a range of 2**63 items or more cannot be sliced");
                }
                let picked = self.slice_range(slice, range.len() as usize)?;
                let at = |position: i64| range.start.checked_add(position.checked_mul(range.step)?);
                match (at(picked.start), at(picked.stop), range.step.checked_mul(picked.step)) {
                    (Some(start), Some(stop), Some(step)) => Ok(Range { start, stop, step, ..**range }.into()),
                    _ => bail!(OverflowError, "the bounds of a range must fit in 64 bits"),
                }
            }
            (Value::Range(range), _) => {
                Ok(range.at(self.position(container, index, || range.len() as usize)? as u64).into())
            }
            (Value::Instance(instance), _)
                if instance.payload().is_some() && !instance.class().defines("__getitem__") =>
            {
                self.inherited_item(container, index)
            }
            (Value::Instance(_), _)
                if let Some(item) = self.call_special(container, "__getitem__", [index.clone()])? =>
            {
                Ok(item)
            }
            (Value::Class(_), _)
                if let Some(item) =
                    self.call_class_hook(container, "__class_getitem__", || [index.clone()].into())? =>
            {
                Ok(item)
            }
            (Value::Class(class), _) if class.is_generic() => {
                let alias = self.builtin("typing._Alias")?;
                self.call(&alias, [container.clone(), index.clone()])
            }
            (Value::Object(object), _) => object.get_item(self, index),
            _ if container.is_numpy() => arrays::get_item(self, container, spread(index)),
            _ => {
                let error = error!(TypeError, "'{}' object is not subscriptable", container.type_name());
                Err(if container.is_callable() { error.with_help("call it with round brackets") } else { error })
            }
        }
    }

    /// `container[index]`, as the built-in class that an instance derives from has it.
    pub fn inherited_item(&mut self, container: &Value, index: &Value) -> Result<Value> {
        let Value::Dict(dict) = container.plain() else { return self.get_item(container.plain(), index) };
        match dict.get(&self.key_in(dict, index)?) {
            Some(item) => Ok(item),
            None => self
                .call_special(container, "__missing__", [index.clone()])?
                .ok_or_else(|| self.missing_key(container.plain(), index)),
        }
    }

    pub fn set_item(&mut self, container: &Value, index: &Value, value: impl Into<Operand>) -> Result<()> {
        let (container, value): (_, Operand) = (container.plain_for("__setitem__"), value.into());
        match (container, index) {
            (Value::List(list), Value::Slice(slice)) => self.set_slice(list, slice, &value.value),
            (Value::List(list), _) => {
                let position = self.position(container, index, || list.borrow().len())?;
                list.will_hold(&value.value);
                list.borrow_mut()[position] = value.value;
                Ok(())
            }
            (Value::Dict(dict), _) => dict.insert(self.key_in(dict, index)?, index.clone(), value.value),
            (Value::Instance(instance), _) if instance.class().defines("__setitem__") => {
                self.call_special(container, "__setitem__", [index.clone(), value.value]).map(drop)
            }
            (Value::Object(object), _) => object.set_item(self, index, value.value),
            _ if container.is_numpy() => arrays::set_item(self, container, spread(index), value),
            _ => bail!(TypeError, "'{}' object does not support item assignment", container.type_name()),
        }
    }

    fn set_slice(&mut self, list: &List, slice: &Slice, value: &Value) -> Result<()> {
        let new = self.collect(value)?;
        new.iter().for_each(|item| list.will_hold(item));
        let range = self.list_range(slice, list)?;
        let mut items = list.borrow_mut();
        limits::reserve_items(&mut items, new.len().saturating_sub(range.len))?;
        range.assign(&mut items, new)
    }

    pub fn delete_item(&mut self, container: &Value, index: &Value) -> Result<()> {
        self.before_change()?;
        let container = container.plain_for("__delitem__");
        match (container, index) {
            (Value::Object(object), _) => object.delete_item(self, index)?,
            (Value::List(list), Value::Slice(slice)) => self.list_range(slice, list)?.remove(&mut list.borrow_mut()),
            (Value::List(list), _) => {
                let position = self.position(container, index, || list.borrow().len())?;
                list.borrow_mut().remove(position);
            }
            (Value::Dict(dict), _) => {
                dict.remove(&self.key_in(dict, index)?).ok_or_else(|| self.missing_key(container, index))?;
            }
            (Value::Instance(_), _) if self.call_special(container, "__delitem__", [index.clone()])?.is_some() => {}
            _ if container.is_numpy() => {
                return Err(error!(ValueError, "cannot delete array elements").with_help("np.delete gives a new array"));
            }
            _ => bail!(TypeError, "'{}' object does not support item deletion", container.type_name()),
        }
        Ok(())
    }

    /// The `KeyError` for `key`, which will name any key of `dict` that it may be a slip for.
    #[cold]
    pub fn missing_key(&mut self, dict: &Value, key: &Value) -> Error {
        let error = self.repr(key).and_then(|text| {
            let mut error = error!(KeyError, "{text:.200}");
            self.give_exception(&mut error, Some(key.clone())).map(|_| error)
        });
        let mut error = error.unwrap_or_else(|error| error);
        if let (Value::Dict(_), Value::Str(name)) = (dict, key) {
            error.0.missed = Some((dict.clone(), name.clone()));
        }
        error
    }
}

#[cold]
fn bad_index(error: Error, sequence: &Value, index: &Value) -> Error {
    if error.kind() != ErrorKind::TypeError {
        return error;
    }
    let reworded =
        error!(TypeError, "{} indices must be integers or slices, not {}", sequence.type_name(), index.type_name());
    match index {
        Value::Tuple(_) => reworded.with_help("index nested lists as a[i][j], or make an array of them"),
        _ => error.help().into_iter().fold(reworded, Error::with_help),
    }
}
