//! Truth, numbers, dict keys, lengths and iteration, from any value.
//! Invariant: a NumPy scalar serves wherever the Python number of its value would.

use std::rc::Rc;

use num_complex::Complex64;

use super::number;
use crate::{DictPart, Error, ErrorKind, Interpreter, Iter, Key, Result, Type, Value, arrays, error, limits};

impl Interpreter {
    #[inline]
    pub fn truth(&mut self, value: &Value) -> Result<bool> {
        if let Value::Bool(flag) = value { Ok(*flag) } else { self.truth_of_other(value) }
    }

    fn truth_of_other(&mut self, value: &Value) -> Result<bool> {
        Ok(match value {
            Value::None => false,
            Value::Int(int) => *int != 0,
            Value::Float(float) => *float != 0.0,
            Value::Complex(z) => *z != Complex64::ZERO,
            Value::Str(text) => !text.is_empty(),
            Value::Range(range) => !range.is_empty(),
            Value::Tuple(_) | Value::List(_) | Value::Dict(_) => self.length(value)? != 0,
            Value::Object(object) => object.length(self)? != Some(0),
            _ if value.is_numpy() => arrays::truth(self, value)?,
            _ => true,
        })
    }

    /// A NumPy scalar or a 0-d array as a Python number; anything else as it is.
    pub fn to_python(&mut self, value: &Value) -> Result<Value> {
        match value.is_numpy().then(|| arrays::to_python(self, value)) {
            Some(Err(error)) if error.kind() == ErrorKind::TypeError => Ok(value.clone()),
            converted => converted.unwrap_or_else(|| Ok(value.clone())),
        }
    }

    /// Python's `operator.index`.
    pub fn to_int(&mut self, value: &Value) -> Result<i128> {
        let number = self.to_python(value)?;
        number.as_int().ok_or_else(|| {
            let error = error!(TypeError, "'{}' object cannot be interpreted as an integer", value.type_name());
            match number {
                Value::Float(_) => error.with_help("convert the float with int(...); // divides integers"),
                _ => error,
            }
        })
    }

    /// An integer that fits in 64 bits.
    #[inline]
    pub fn to_index(&mut self, value: &Value) -> Result<i64> {
        if let Value::Int(int) = value {
            return Ok(*int);
        }
        self.to_int(value)?.try_into().map_err(|_| error!(OverflowError, "the integer must fit in 64 bits here"))
    }

    #[inline]
    pub fn to_float(&mut self, value: &Value) -> Result<f64> {
        if let Value::Float(float) = value {
            return Ok(*float);
        }
        self.to_python(value)?
            .as_float()
            .ok_or_else(|| error!(TypeError, "must be a real number, not {}", value.type_name()))
    }

    #[inline]
    pub fn to_key(&mut self, value: &Value) -> Result<Key> {
        // A tuple that holds one tuple twice, and so on down, is small but has a vast key.
        let mut items_left = limits::DICT_ITEMS;
        self.key_within(value, &mut items_left)
    }

    fn key_within(&mut self, value: &Value, items_left: &mut usize) -> Result<Key> {
        Ok(match value {
            Value::None => Key::None,
            Value::Ellipsis => Key::Ellipsis,
            Value::Bool(flag) => Key::Int(i64::from(*flag)),
            Value::Int(int) => Key::Int(*int),
            Value::BigInt(int) => Key::BigInt(int.clone()),
            Value::Float(float) => number_key((*float).into()),
            Value::Complex(z) => number_key(*z),
            Value::Str(text) => Key::Str(text.clone()),
            Value::Type(class) => Key::Type(*class),
            Value::Range(range) => Key::Range(Rc::new(range.canonical())),
            Value::DType(dtype) => Key::DType(*dtype),
            Value::Tuple(items) => {
                self.check_interrupt()?;
                let too_large = || error!(MemoryError, "a dict key holds at most {} items", limits::DICT_ITEMS);
                *items_left = items_left.checked_sub(items.len()).ok_or_else(too_large)?;
                let keys = |this: &mut Self| items.iter().map(|item| this.key_within(item, items_left)).collect();
                Key::Tuple(self.nested("hashing", keys)?)
            }
            Value::List(_) => return Err(unhashable(value).with_help("use a tuple as the key")),
            Value::Dict(_) | Value::Slice(_) => return Err(unhashable(value)),
            _ if value.is_numpy_scalar() => {
                let number = arrays::to_python(self, value)?;
                self.key_within(&number, items_left)?
            }
            _ => Key::Address(value.address().ok_or_else(|| unhashable(value))?),
        })
    }

    /// `type(value)`
    pub fn type_of(&self, value: &Value) -> Value {
        if value.is_numpy() { arrays::type_of(value) } else { Value::Type(value.class()) }
    }

    /// `isinstance(value, class)`
    pub fn is_instance(&mut self, value: &Value, class: &Value) -> Result<bool> {
        let answer = match (class, value.class()) {
            (Value::Tuple(classes), _) => {
                return self.nested("testing a type", |interp| {
                    interp.check_interrupt()?;
                    classes.iter().try_fold(false, |found, class| Ok(found || interp.is_instance(value, class)?))
                });
            }
            (Value::Object(class), _) => class.has_instance(value),
            (Value::Type(Type::Object), _) | (Value::Type(Type::Int), Type::Bool) => Some(true),
            (Value::Type(Type::Exception(ErrorKind::Exception)), Type::Exception(_)) => Some(true),
            (Value::Type(_) | Value::DType(_), _) if value.is_numpy() => Some(arrays::is_instance(value, class)),
            (Value::Type(class), own) => Some(*class == own),
            (Value::DType(_), _) => Some(false),
            _ => None,
        };
        answer.ok_or_else(|| {
            error!(TypeError, "isinstance() needs a type or a tuple of types, not {}", class.type_name())
        })
    }

    pub fn length(&mut self, value: &Value) -> Result<usize> {
        let length = match value {
            Value::Str(text) => Some(self.characters_in(text)),
            Value::Range(range) => Some(range.len() as usize),
            Value::Object(object) => object.length(self)?,
            _ if value.is_numpy() => return arrays::length(value),
            _ => value.item_count(),
        };
        length.ok_or_else(|| error!(TypeError, "object of type '{}' has no len()", value.type_name()))
    }

    pub(super) fn characters_in(&mut self, text: &Rc<str>) -> usize {
        /// Counting this many bytes takes no longer than looking them up.
        const SHORT: usize = 256;
        if text.len() <= SHORT {
            return text.chars().count();
        }
        let known = self.text_lengths.iter().flatten().find(|(known, _)| std::ptr::eq(known.as_ptr(), &**text));
        known.map(|&(_, count)| count).unwrap_or_else(|| {
            let count = text.chars().count();
            self.text_lengths.rotate_right(1);
            self.text_lengths[0] = Some((Rc::downgrade(text), count));
            count
        })
    }

    pub fn iterate(&mut self, value: &Value) -> Result<Iter> {
        let iter = match value {
            Value::Range(range) => Some(Iter::from_range(range)),
            Value::List(list) => Some(Iter::List(list.clone(), 0)),
            Value::Tuple(tuple) => Some(Iter::Tuple(tuple.clone(), 0)),
            Value::Iterator(shared) => Some(Iter::Shared(shared.clone())),
            Value::Dict(dict) => Some(Iter::from_dict(dict.clone(), DictPart::Keys)),
            Value::Str(text) => Some(Iter::Characters(text.clone(), 0)),
            Value::Object(object) => object.iterate(self)?,
            _ if value.is_numpy() => return arrays::iterate(value),
            _ => None,
        };
        iter.ok_or_else(|| {
            let error = error!(TypeError, "'{}' object is not iterable", value.type_name());
            if let Value::Int(_) = value { error.with_help("to count up to n, write range(n)") } else { error }
        })
    }

    /// `iter(value)`
    pub fn iterator(&mut self, value: Value) -> Result<Value> {
        if let Value::Iterator(_) = value { Ok(value) } else { Ok(Value::iterator("iterator", self.iterate(&value)?)) }
    }

    /// All the items of an iterable.
    pub fn collect(&mut self, value: &Value) -> Result<Vec<Value>> {
        let mut items = Vec::new();
        self.extend(&mut items, value)?;
        Ok(items)
    }

    pub(crate) fn extend(&mut self, items: &mut Vec<Value>, iterable: &Value) -> Result<()> {
        let mut iter = self.iterate(iterable)?;
        if iterable.is_numpy() || matches!(iterable, Value::Range(_) | Value::List(_) | Value::Tuple(_)) {
            limits::reserve_items(items, self.length(iterable)?)?;
        }
        while let Some(item) = iter.next(self)? {
            self.check_interrupt()?;
            limits::reserve_items(items, 1)?;
            items.push(item);
        }
        Ok(())
    }
}

fn number_key(z: Complex64) -> Key {
    match (z.im == 0.0 && z.re.fract() == 0.0).then(|| number::truncate(z.re)) {
        Some(Ok(int)) => i64::try_from(int).map_or_else(|_| Key::BigInt(Rc::new(int)), Key::Int),
        // Adding zero turns -0.0 into 0.0.
        _ => Key::Number((z.re + 0.0).to_bits(), (z.im + 0.0).to_bits()),
    }
}

fn unhashable(value: &Value) -> Error {
    error!(TypeError, "unhashable type: '{}'", value.type_name())
}
