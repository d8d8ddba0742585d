//! Python's values as frit's.
//! Invariant: a container is simply copied only if Python has no other reference to it.

use frit_interp::{Bytes, Dict, Range, Set, Tuple, Value};
use num_bigint::BigInt;
use num_complex::Complex64;
use pyo3::prelude::*;
use pyo3::types::{
    PyBool, PyByteArray, PyBytes, PyComplex, PyDict, PyFloat, PyFrozenSet, PyInt, PyList, PyRange, PySet, PySlice,
    PyString, PyTuple, PyType,
};

use crate::border::{Crossing, Fallible, references};
use crate::handle::Object;
use crate::helper;
use crate::mirror::Kind;

/// Who else may have an object that comes in.
#[derive(Clone, Copy, PartialEq)]
pub enum Hold {
    /// No one, if the caller's reference is the only one.
    Result,
    /// No one, if the only other is that of a container which no one has.
    Item,
    /// Python. A container stays there, and frit works on it from afar.
    Python,
    /// Python, through a twin. A container gets a twin too.
    Twin,
    /// The caller of `frit.numpy`, who lends it for one call. A container gets a twin.
    Caller,
}

impl Hold {
    pub fn is_sole(self, object: &Bound<'_, PyAny>) -> bool {
        match self {
            Hold::Result => references(object.as_ptr(), object.py()) == 1,
            Hold::Item => references(object.as_ptr(), object.py()) == 2,
            _ => false,
        }
    }

    fn of_items(self, container: &Bound<'_, PyAny>) -> Hold {
        match self {
            _ if self.is_sole(container) => Hold::Item,
            Hold::Result | Hold::Item => Hold::Python,
            same => same,
        }
    }
}

impl<'py> Crossing<'_, 'py> {
    pub fn inward(&mut self, object: &Bound<'py, PyAny>, hold: Hold) -> Fallible<Value> {
        Ok(match object {
            _ if let Ok(float) = object.cast_exact::<PyFloat>() => float.value().into(),
            _ if object.is_exact_instance_of::<PyInt>() => int_of(object)?,
            _ if object.is_none() => Value::None,
            _ if let Ok(flag) = object.cast_exact::<PyBool>() => flag.is_true().into(),
            _ if let Ok(Ok(text)) = object.cast_exact::<PyString>().map(|text| text.to_str()) => Value::try_str(text)?,
            _ if let Ok(handle) = object.cast::<Object>() => handle.get().value(self).clone(),
            _ if object.is_exact_instance_of::<PyTuple>() => {
                Tuple::from_vec(self.all_inward(object, hold.of_items(object))?)
            }
            _ if let Some(value) = self.border.twins.value_of(object) => value,
            _ if let Some(empty) = empty_like(object) => match hold {
                Hold::Twin | Hold::Caller => self.twin_from(object, empty, hold)?,
                _ if hold.is_sole(object) => {
                    let items =
                        self.nested(|cx| items_of(object)?.iter().map(|item| cx.inward(item, Hold::Item)).collect())?;
                    self.refill(&empty, items).map(|()| empty)?
                }
                _ => self.mirrored(object)?,
            },
            _ if let Ok(bytes) = object.cast_exact::<PyBytes>() => Value::bytes(bytes.as_bytes().to_vec()),
            _ if let Ok(bytes) = object.cast_exact::<PyByteArray>()
                && hold.is_sole(object) =>
            {
                Value::object(Bytes::new(bytes.to_vec(), true))
            }
            _ if object.is_exact_instance_of::<PyComplex>() => object.extract::<Complex64>()?.into(),
            _ if object.is_exact_instance_of::<PySlice>() => {
                let [start, stop, step] =
                    ["start", "stop", "step"].map(|part| self.inward(&object.getattr(part)?, Hold::Python));
                Value::slice(start?, stop?, step?)
            }
            _ if object.is_exact_instance_of::<PyRange>()
                && let Some(range) = range_of(object) =>
            {
                range.into()
            }
            _ if object.is_exact_instance_of::<PyFrozenSet>() => {
                let items = Value::tuple(self.all_inward(object, Hold::Python)?);
                Value::object(Set::of(self.interp, &items, true)?)
            }
            _ if object.is(self.py.Ellipsis()) => Value::Ellipsis,
            _ if object.is(self.py.NotImplemented()) => Value::NotImplemented,
            _ if let Ok(class) = object.cast::<PyType>() => self.class_inward(class)?.into(),
            _ => self.other_inward(object, hold)?,
        })
    }

    fn other_inward(&mut self, object: &Bound<'py, PyAny>, hold: Hold) -> Fallible<Value> {
        let own = match self.kind_of(&object.get_type())? {
            Kind::Array => self.array_inward(object, hold)?.map(Value::from),
            Kind::Scalar => self.scalar_inward(object)?.map(Value::from),
            Kind::DType => self.dtype_inward(object).map(Value::from),
            Kind::Text => Some(self.inward(object.str()?.as_any(), hold)?),
            Kind::Tensor if hold == Hold::Caller => {
                let take = helper!(self.py, "frit._tensors", "take")?;
                let array = self.consult(take, (object, false))?;
                Some(self.inward(&array, hold)?)
            }
            Kind::Carrier => {
                let handle = object.getattr(pyo3::intern!(self.py, "__frit_value__"))?;
                Some(self.inward(&handle, hold)?)
            }
            Kind::Exception => self.own_exception(object)?,
            Kind::Tensor | Kind::Other => None,
        };
        own.map_or_else(|| self.mirrored(object), Ok)
    }

    pub fn all_inward(&mut self, items: &Bound<'py, PyAny>, hold: Hold) -> Fallible<Vec<Value>> {
        self.nested(|cx| items.try_iter()?.map(|item| cx.inward(&item?, hold)).collect())
    }
}

pub fn int_of(object: &Bound<'_, PyAny>) -> PyResult<Value> {
    object.extract::<i64>().map(Value::from).or_else(|_| object.extract::<BigInt>().map(Value::from))
}

fn range_of(object: &Bound<'_, PyAny>) -> Option<Range> {
    let [start, stop, step] = ["start", "stop", "step"].map(|part| object.getattr(part).ok()?.extract::<i64>().ok());
    Some(Range::new(start?, stop?, step?))
}

/// frit's container of the same kind, if this is a plain list, dict or set.
fn empty_like(object: &Bound<'_, PyAny>) -> Option<Value> {
    match object {
        _ if object.is_exact_instance_of::<PyList>() => Some(Value::list([])),
        _ if object.is_exact_instance_of::<PyDict>() => Some(Dict::default().into()),
        _ => object.is_exact_instance_of::<PySet>().then(|| Value::object(Set::new(false))),
    }
}

/// The items of such a container. A dict's are its keys and values in turn.
pub fn items_of<'py>(container: &Bound<'py, PyAny>) -> PyResult<Vec<Bound<'py, PyAny>>> {
    match (container.cast::<PyList>(), container.cast::<PyDict>()) {
        (Ok(list), _) => Ok(list.iter().collect()),
        // An `OrderedDict` keeps its order apart.
        (_, Ok(dict)) if !container.is_exact_instance_of::<PyDict>() => {
            helper!(dict.py(), "frit._proxies", "pairs_of")?.call1((dict,))?.extract()
        }
        (_, Ok(dict)) => Ok(dict.iter().flat_map(<[_; 2]>::from).collect()),
        _ => container.try_iter()?.collect(),
    }
}
