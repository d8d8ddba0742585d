//! Truth, numbers, classes, lengths and iteration, from any value.
//! Invariant: a NumPy scalar serves wherever the Python number of its value would.

use std::rc::Rc;

use num_complex::Complex64;

use crate::value::Moving;
use crate::{CallArgs, Class, DictPart, ErrorKind, Interpreter, Iter, Result, Value, arrays, bail, error, limits};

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
            Value::Instance(_) => self.special_truth(value)?,
            Value::Object(object) => object.truth(self)?,
            _ if value.is_numpy() => arrays::truth(self, value)?,
            _ => true,
        })
    }

    /// A NumPy scalar or a 0-d array as a Python number; anything else as it is.
    #[inline]
    pub fn to_python(&mut self, value: &Value) -> Result<Value> {
        if !value.is_numpy() {
            return Ok(value.clone());
        }
        match arrays::to_python(self, value) {
            Err(error) if error.kind() == ErrorKind::TypeError => Ok(value.clone()),
            converted => converted,
        }
    }

    /// The same as a size or a position: see `Value::as_int`.
    pub fn to_int(&mut self, value: &Value) -> Result<i128> {
        Ok(self.to_integer(value)?.as_int().unwrap_or(0))
    }

    /// Python's `operator.index`.
    pub fn to_integer(&mut self, value: &Value) -> Result<Value> {
        if let Value::Int(int) = *value {
            return Ok(Value::Int(int));
        }
        let value = if value.plain().as_int().is_some() { value.plain() } else { value };
        let number = self.special_conversion(value, "__index__", "int")?.map_or_else(|| self.to_python(value), Ok)?;
        let int = if let Value::Bool(flag) = number { Value::Int(flag.into()) } else { number.clone() };
        number.as_int().map(|_| int).ok_or_else(|| {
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
        match *value {
            Value::Float(float) => Ok(float),
            Value::Int(int) => Ok(int as f64),
            _ => self.other_to_float(value),
        }
    }

    fn other_to_float(&mut self, value: &Value) -> Result<f64> {
        let converted = match self.special_conversion(value, "__float__", "float")? {
            None => self.special_conversion(value, "__index__", "int")?,
            float => float,
        };
        let number = converted.map_or_else(|| self.to_python(value), Ok)?;
        crate::number::check_fits_float(&number)?;
        number.as_float().ok_or_else(|| error!(TypeError, "must be a real number, not {}", value.type_name()))
    }

    /// `isinstance(value, classes)`
    pub fn is_instance(&mut self, value: &Value, classes: &Value) -> Result<bool> {
        let class = self.class_of(value);
        let listed = if let Value::Tuple(listed) = classes { listed } else { std::slice::from_ref(classes) };
        // Only a class of the program's or the library's can admit one that does not derive from it.
        for other in listed.iter().map_while(Value::as_class) {
            if class.derives_from(other) {
                return Ok(true);
            } else if other.namespace().is_some() {
                break;
            }
        }
        if self.derives(&class, Some(value), classes)? {
            return Ok(true);
        }
        if !class.may_be_proxy() || class.mirror().is_some() {
            return Ok(false);
        }
        match self.find_attribute(value, "__class__")? {
            Some(Value::Class(claimed)) => self.derives(&claimed, Some(value), classes),
            _ => Ok(false),
        }
    }

    /// `issubclass(class, classes)`
    pub fn is_subclass(&mut self, class: &Rc<Class>, classes: &Value) -> Result<bool> {
        self.derives(class, None, classes)
    }

    /// An abstract class, a protocol or a union also takes classes that do not derive from it.
    fn derives(&mut self, class: &Rc<Class>, instance: Option<&Value>, classes: &Value) -> Result<bool> {
        let args = || CallArgs::new([class.clone().into()].into_iter().chain(instance.cloned()));
        match classes {
            Value::Class(other) if class.derives_from(other) => Ok(true),
            Value::Class(other) if class.mirror().or(other.mirror()).is_some() => {
                self.derives_in_python(class, instance, classes)
            }
            Value::Class(other) if other.namespace().is_none() => Ok(false),
            Value::Class(_) => {
                Ok(matches!(self.call_class_hook(classes, "__class_admits__", args)?, Some(Value::Bool(true))))
            }
            Value::Instance(_) if let Some(verdict) = self.call_special(classes, "__admits__", args())? => {
                self.truth(&verdict)
            }
            Value::Tuple(classes) => self.nested("testing a type", |interp| {
                interp.check_interrupt()?;
                classes.iter().try_fold(false, |found, other| Ok(found || interp.derives(class, instance, other)?))
            }),
            _ => bail!(
                TypeError,
                "isinstance() and issubclass() need a type or a tuple of types, not {}",
                classes.type_name()
            ),
        }
    }

    #[inline]
    pub fn length(&mut self, value: &Value) -> Result<usize> {
        value.item_count().map_or_else(|| self.length_of_other(value), Ok)
    }

    fn length_of_other(&mut self, value: &Value) -> Result<usize> {
        let value = value.plain_for("__len__");
        let length = match value {
            Value::Class(_)
                if let Some(length) = self.call_class_hook(value, "__class_len__", CallArgs::default)? =>
            {
                length.as_int().map(|length| length as usize)
            }
            Value::Str(text) => Some(text.characters()),
            Value::Range(range) => Some(range.len() as usize),
            Value::Instance(_) => self.special_length(value)?,
            Value::Object(object) => object.length(self)?,
            _ if value.is_numpy() => return arrays::length(value),
            _ => value.item_count(),
        };
        length.ok_or_else(|| error!(TypeError, "object of type '{}' has no len()", value.type_name()))
    }

    pub fn iterate(&mut self, value: &Value) -> Result<Iter> {
        let value = value.plain_for("__iter__");
        let iter = match value {
            Value::Class(_)
                if let Some(items) = self.call_class_hook(value, "__class_iter__", CallArgs::default)? =>
            {
                Some(self.nested("calling", |this| this.iterate(&items))?)
            }
            Value::Range(range) => Some(Iter::from_range(range)),
            Value::List(list) => Some(Iter::List(list.clone(), 0)),
            Value::Tuple(tuple) => Some(Iter::Tuple(tuple.clone(), 0)),
            Value::Iterator(shared) => Some(Iter::Shared(shared.clone())),
            Value::Dict(dict) => Some(Iter::from_dict(dict.clone(), DictPart::Keys)),
            Value::Str(text) => Some(Iter::Characters(text.clone(), 0)),
            Value::Instance(_) => self.special_iterate(value)?,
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
    pub fn iter_of(&mut self, value: Value) -> Result<Value> {
        self.special_iterator(value.plain_for("__iter__"))?.map_or_else(|| self.iterator(value), Ok)
    }

    /// The same, but always a `Value::Iterator`.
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
        let has_rows = matches!(iterable, Value::Array(array) if !array.shape().is_empty());
        if has_rows || matches!(iterable, Value::Range(_) | Value::List(_) | Value::Tuple(_)) {
            limits::reserve_items(items, self.length(iterable)?)?;
        }
        match iterable {
            Value::List(list) => items.extend_from_slice(&list.borrow()),
            Value::Tuple(tuple) => items.extend_from_slice(tuple),
            _ => self.drain(iterable, |this, item| {
                this.check_interrupt()?;
                limits::reserve_items(items, 1).map(|()| Moving::new(item).push_onto(items))
            })?,
        }
        Ok(())
    }
}
