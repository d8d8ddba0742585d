//! Hashes, and the keys by which a dict knows values.
//! Invariant: equal values have equal hashes, and one key within any one dict. Built-in values need no comparing for
//! that; where a class defines equality, the dict's keys of the same hash are asked.

use std::rc::Rc;

use num_complex::Complex64;

use crate::number;
use crate::{Bytes, Dict, Error, Interpreter, Key, Result, Set, Value, arrays, bail, error, limits};

impl Interpreter {
    /// The key under which `dict` holds a value that equals this one, or would come to hold it.
    #[inline(always)]
    pub fn key_in(&mut self, dict: &Dict, value: &Value) -> Result<Key> {
        let key = self.own_key(value)?;
        if dict.has_opaque_keys() || key.is_opaque() { self.equal_key(dict, key, value) } else { Ok(key) }
    }

    /// `hash(value)`
    #[inline]
    pub fn hash(&mut self, value: &Value) -> Result<i64> {
        Ok(self.own_key(value)?.hash_value())
    }

    fn equal_key(&mut self, dict: &Dict, key: Key, value: &Value) -> Result<Key> {
        for (other_key, other) in dict.keys_hashed_like(&key) {
            self.check_interrupt()?;
            if other_key == key || ((key.is_opaque() || other_key.is_opaque()) && self.equals(&other, value)?) {
                return Ok(other_key);
            }
        }
        Ok(key)
    }

    #[inline(always)]
    pub(super) fn own_key(&mut self, value: &Value) -> Result<Key> {
        // A tuple that holds one tuple twice, and so on down, is small but has a vast key.
        let mut items_left = limits::DICT_ITEMS;
        simple_key(value).map_or_else(|| self.key_within(value, &mut items_left), Ok)
    }

    fn key_within(&mut self, value: &Value, items_left: &mut usize) -> Result<Key> {
        let address = || value.address().ok_or_else(|| unhashable(value));
        Ok(match value {
            Value::None => Key::None,
            Value::Ellipsis => Key::Ellipsis,
            Value::NotImplemented => Key::Address(0),
            Value::Bool(flag) => Key::Int(i64::from(*flag)),
            Value::Int(int) => Key::Int(*int),
            Value::BigInt(int) => Key::BigInt(int.clone()),
            Value::Float(float) => number_key((*float).into()),
            Value::Complex(z) => number_key(*z),
            Value::Str(text) => Key::Str(text.clone()),
            Value::Range(range) => Key::Range(Rc::new(range.canonical())),
            Value::DType(dtype) => Key::DType(*dtype),
            Value::Tuple(items) => {
                self.check_interrupt()?;
                let too_large = || error!(MemoryError, "a dict key holds at most {} items", limits::DICT_ITEMS);
                *items_left = items_left.checked_sub(items.len()).ok_or_else(too_large)?;
                if items.iter().all(|item| matches!(item, Value::Int(_) | Value::Str(_))) {
                    return Ok(Key::Tuple(items.iter().map(|item| simple_key(item).unwrap_or(Key::None)).collect()));
                }
                let keys = |this: &mut Self| items.iter().map(|item| this.key_within(item, items_left)).collect();
                let keys: Rc<[Key]> = self.nested("hashing", keys)?;
                match keys.iter().any(Key::is_opaque) {
                    true => Key::Opaque { hash: Key::Tuple(keys).hash_value(), address: address()? },
                    false => Key::Tuple(keys),
                }
            }
            Value::Instance(instance) if instance.class().defines("__hash__") => {
                Key::Opaque { hash: self.special_hash(value)?, address: address()? }
            }
            Value::Instance(instance) if let Some(inner) = instance.payload() => {
                match self.key_within(inner, items_left)? {
                    Key::Opaque { hash, .. } => Key::Opaque { hash, address: address()? },
                    key => key,
                }
            }
            _ if let Some(set) = value.downcast::<Set>() => match set.is_frozen {
                true => Key::Opaque { hash: set.hash(), address: address()? },
                false => return Err(unhashable(value).with_help("use a frozenset as the key")),
            },
            _ if let Some(bytes) = value.downcast::<Bytes>() => match bytes.is_mutable {
                true => return Err(unhashable(value)),
                false => Key::Bytes(bytes.data.borrow()[..].into()),
            },
            Value::Object(object) if object.special_methods().iter().any(|list| list.contains("unhashable")) => {
                return Err(unhashable(value));
            }
            // Each reading of a method makes a new one, which equals the last.
            Value::Method(method) => {
                let [receiver, function] = [&method.receiver, &method.function].map(|part| part.address().unwrap_or(0));
                Key::Opaque { hash: Key::Address(receiver ^ function).hash_value(), address: address()? }
            }
            Value::List(_) => return Err(unhashable(value).with_help("use a tuple as the key")),
            Value::Dict(_) | Value::Slice(_) => return Err(unhashable(value)),
            _ if value.downcast::<arrays::text::TextArray>().is_some() => return Err(unhashable(value)),
            _ if let Some(dtype) = value.downcast::<arrays::text::TextDType>() => Key::Str(dtype.code().into()),
            _ if value.is_numpy_scalar() => {
                let number = arrays::to_python(self, value)?;
                self.key_within(&number, items_left)?
            }
            _ => Key::Address(address()?),
        })
    }

    fn special_hash(&mut self, value: &Value) -> Result<i64> {
        if value.as_instance().and_then(|instance| instance.class().defined("__hash__")).is_some_and(|m| m.is_none()) {
            return Err(unhashable(value).with_help("a class that defines __eq__ needs a __hash__ too"));
        }
        match self.call_special(value, "__hash__", [])? {
            Some(Value::Int(hash)) if hash != -1 => Ok(hash),
            Some(hash) if hash.as_int().is_some() => self.hash(&hash),
            _ => bail!(TypeError, "__hash__ method should return an integer"),
        }
    }
}

#[inline(always)]
fn simple_key(value: &Value) -> Option<Key> {
    match value {
        Value::Int(int) => Some(Key::Int(*int)),
        Value::Str(text) => Some(Key::Str(text.clone())),
        _ => None,
    }
}

fn number_key(z: Complex64) -> Key {
    match (z.im == 0.0 && z.re.fract() == 0.0).then(|| number::truncate(z.re)) {
        Some(Ok(Value::Int(int))) => Key::Int(int),
        Some(Ok(Value::BigInt(int))) => Key::BigInt(int),
        // Adding zero turns -0.0 into 0.0.
        _ => Key::Number((z.re + 0.0).to_bits(), (z.im + 0.0).to_bits()),
    }
}

fn unhashable(value: &Value) -> Error {
    error!(TypeError, "unhashable type: '{}'", value.type_name())
}
