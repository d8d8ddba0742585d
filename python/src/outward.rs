//! frit's values as Python's.
//! Invariant: a value that comes back is the one that went, or for an array a view of the same elements.

use frit_interp::arrays::host_scalar;
use frit_interp::arrays::text::{TextArray, TextDType};
use frit_interp::{Bytes, ClassMethod, Property, Set, StaticMethod, Value};
use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyFrozenSet, PyRange, PySlice, PyString, PyTuple};

use crate::border::{Crossing, Fallible, Way};
use crate::helper;
use crate::mirror::object_of;
use crate::proxy_classes::is_carried;

impl<'py> Crossing<'_, 'py> {
    pub fn outward(&mut self, value: &Value, way: &Way) -> Fallible<Bound<'py, PyAny>> {
        let py = self.py;
        Ok(match value {
            Value::None => py.None().into_bound(py),
            Value::Ellipsis => py.Ellipsis().into_bound(py),
            Value::NotImplemented => py.NotImplemented().into_bound(py),
            Value::Bool(flag) => flag.into_bound_py_any(py)?,
            Value::Int(int) => int.into_bound_py_any(py)?,
            Value::BigInt(int) => (&**int).into_bound_py_any(py)?,
            Value::Float(float) => float.into_bound_py_any(py)?,
            Value::Complex(z) => z.into_bound_py_any(py)?,
            Value::Str(text) => PyString::new(py, text).into_any(),
            Value::Range(range) => {
                PyRange::new_with_step(py, range.start as isize, range.stop as isize, range.step as isize)?.into_any()
            }
            Value::Slice(slice) => {
                let parts = self.all_outward([&slice.start, &slice.stop, &slice.step], way)?;
                py.get_type::<PySlice>().call1(PyTuple::new(py, parts)?)?
            }
            Value::Tuple(tuple) => {
                let items = PyTuple::new(py, self.all_outward(tuple.iter(), way)?)?;
                let Some(names) = &tuple.names else { return Ok(items.into_any()) };
                let fields = PyTuple::new(py, names.fields.iter().map(|field| &**field))?;
                helper!(py, "frit._conversions", "named_tuple")?.call1((&*names.type_name, fields, items))?
            }
            Value::List(_) | Value::Dict(_) => self.twin_of(value, way)?,
            Value::DType(dtype) if let Some(real) = self.numpy_dtype(*dtype)? => real.into_any(),
            Value::Array(_) | Value::LazyScalar(_) | Value::Scalar(_) if let Way::Own = way => self.own_array(value)?,
            Value::Array(_) if let Way::Through(convert) = way => {
                let own = self.own_array(value)?;
                self.consult(convert.bind(py), (own,))?
            }
            Value::Array(array) => self.numpy_array(array)?,
            _ if let Some(scalar) = host_scalar(self.interp, value)? => self.numpy_scalar(scalar)?,
            _ if let Some(object) = object_of(value, py) => object,
            Value::Class(class) => self.class_outward(class, way)?,
            Value::Instance(_) => self.instance_outward(value, way)?,
            _ => self.other_outward(value, way)?,
        })
    }

    pub fn all_outward<'v>(
        &mut self,
        values: impl IntoIterator<Item = &'v Value>,
        way: &Way,
    ) -> Fallible<Vec<Bound<'py, PyAny>>> {
        self.nested(|cx| values.into_iter().map(|value| cx.outward(value, way)).collect())
    }

    /// For Python to keep or to index, with no copy of its arrays, lists and dicts.
    pub fn by_reference(&mut self, value: &Value) -> Fallible<Bound<'py, PyAny>> {
        match value {
            Value::Tuple(items) if items.names.is_none() => {
                let items =
                    self.nested(|cx| items.iter().map(|item| cx.by_reference(item)).collect::<Fallible<Vec<_>>>())?;
                Ok(PyTuple::new(self.py, items)?.into_any())
            }
            Value::Array(_) => self.own_array(value),
            Value::List(_) | Value::Dict(_) => self.proxy(value, &Way::Own),
            Value::Instance(_) if value.foreign().is_none() && matches!(value.plain(), Value::Instance(_)) => {
                self.proxy(value, &Way::Numpy)
            }
            _ => self.outward(value, &Way::Numpy),
        }
    }

    fn instance_outward(&mut self, value: &Value, way: &Way) -> Fallible<Bound<'py, PyAny>> {
        let class = self.interp.class_of(value);
        if class.is_exception() {
            return self.exception_outward(value);
        }
        match value.plain() {
            Value::List(_) | Value::Dict(_) => return self.twin_of(value, way),
            payload if is_carried(payload.type_name()) && !matches!(payload, Value::Instance(_)) => {
                return self.carrier(value, way);
            }
            Value::Instance(_) => {}
            payload => return self.outward(payload, way),
        }
        if matches!(way, Way::Own) || !class.is_numeric() {
            return self.proxy(value, way);
        }
        if let Some(real) = self.real_counterpart(value)? {
            return Ok(real);
        }
        let (proxy, convert) =
            (self.proxy(value, &Way::Numpy)?, helper!(self.py, "frit._conversions", "real_instance")?);
        Ok(self.consult(convert, (proxy, &*class.module, &*class.name))?)
    }

    fn other_outward(&mut self, value: &Value, way: &Way) -> Fallible<Bound<'py, PyAny>> {
        let py = self.py;
        let mut wrapped = |class: &str, parts: &[&Value]| -> Fallible<_> {
            let parts = PyTuple::new(py, self.all_outward(parts.iter().copied(), way)?)?;
            Ok(self.consult(&py.import("builtins")?.getattr(class)?, parts)?)
        };
        Ok(match value {
            _ if let Some(Property { getter, setter, deleter, doc }) = value.downcast() => {
                wrapped("property", &[getter, setter, deleter, doc])?
            }
            _ if let Some(ClassMethod(function)) = value.downcast() => wrapped("classmethod", &[function])?,
            _ if let Some(StaticMethod(function)) = value.downcast() => wrapped("staticmethod", &[function])?,
            _ if let Some(bytes) = value.downcast::<Bytes>() => match bytes.is_mutable {
                true => self.twin_of(value, way)?,
                false => PyBytes::new(py, &bytes.data.borrow()).into_any(),
            },
            _ if let Some(set) = value.downcast::<Set>() => match set.is_frozen {
                true => {
                    let items = self.all_outward(&set.items(), way)?;
                    self.lending(|| PyFrozenSet::new(py, items))?.into_any()
                }
                false => self.twin_of(value, way)?,
            },
            _ if let Some(text) = value.downcast::<TextArray>() => {
                let strings = text.strings(self.interp.runtime())?;
                let strings: Vec<&str> = strings.iter().map(|string| &**string).collect();
                let is_writable = matches!(way, Way::Own);
                helper!(py, "frit._conversions", "text_array")?.call1((
                    strings,
                    text.codes.shape(),
                    text.width,
                    is_writable,
                ))?
            }
            _ if let Some(dtype) = value.downcast::<TextDType>() => {
                helper!(py, "numpy", "dtype")?.call1((dtype.code(),))?
            }
            _ if value.type_name() == "TextIO" && !self.interp.python.is_caller => {
                let name = self.interp.attribute(value, "name")?;
                helper!(py, "frit._session", "FIRST_STREAMS")?.get_item(name.as_str())?
            }
            _ if value.type_name() == "traceback" => py.None().into_bound(py),
            _ if !matches!(way, Way::Own)
                && let Some(real) = self.real_counterpart(value)? =>
            {
                real
            }
            _ => self.proxy(value, way)?,
        })
    }

    /// Python's own version of one of frit's built-ins, which its packages may know by sight.
    pub fn real_counterpart(&mut self, value: &Value) -> Fallible<Option<Bound<'py, PyAny>>> {
        let path = match value {
            Value::Module(module) => module.is_builtin.then(|| (&*module.name, "")),
            Value::Class(class) if class.namespace().is_none() => Some((&*class.module, &*class.name)),
            Value::Function(function) if !function.code.is_library => None,
            Value::Class(class) if &*class.module == "__main__" => None,
            Value::Method(_) | Value::Iterator(_) => None,
            _ => self.interp.path_of(value),
        };
        let Some(path) = path else { return Ok(None) };
        let find = helper!(self.py, "frit._real", "counterpart")?;
        let real = self.consult(find, path)?;
        Ok((!real.is_none()).then_some(real))
    }
}
