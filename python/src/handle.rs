//! frit's functions, objects and classes inside Python. `frit/_proxies.py` derives a class from these for each of frit's.
//! Invariant: a value has one proxy at a time for each way, so `is` means what it does in frit.

use std::cell::{Cell, RefCell};

use frit_interp::Value;
use pyo3::exceptions::{PyAttributeError, PyTypeError};
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyDict, PyInt, PyString, PyTuple, PyWeakrefReference};
use rustc_hash::FxHashMap;

use crate::border::{Border, Crossing, Fallible, Way, enter_or_glance, references};
use crate::helper;
use crate::inward::Hold;
use crate::tied::Tied;

/// An address, and whether the way is `frit.numpy`'s own.
type Key = (usize, bool);

#[derive(Default)]
pub struct Proxies {
    instances: RefCell<FxHashMap<Key, Py<PyWeakrefReference>>>,
    /// The class of Python's for each of frit's, and what makes an instance of it.
    pub classes: RefCell<FxHashMap<Key, [Py<PyAny>; 2]>>,
    /// Proxies to which Python has weak references, which must last as long as frit has their values.
    watched: RefCell<FxHashMap<usize, Py<Object>>>,
    /// For the instance that is being made.
    next: Cell<Option<Contents>>,
}

impl Proxies {
    /// Keeps an argument's proxy if the call has made a weak reference to it.
    pub fn watch(&self, argument: &Bound<'_, PyAny>) -> PyResult<()> {
        let Ok(proxy) = argument.cast::<Object>() else { return Ok(()) };
        let (ours, py) = (usize::from(!argument.is_exact_instance_of::<Object>()), argument.py());
        // Python hands the same plain reference to all who ask, so ours may be theirs too. Three holders of it are
        // not Python's: `instances`, the list `all`, and the item at hand.
        let all = helper!(py, "_weakref", "getweakrefs")?.call1((proxy,))?;
        let is_shared = |weak: Bound<PyAny>| references(weak.as_ptr(), py) > 3;
        if all.len()? > ours || all.try_iter()?.flatten().any(is_shared) {
            self.watched.borrow_mut().insert(proxy.as_ptr().addr(), proxy.clone().unbind());
        }
        Ok(())
    }

    #[inline]
    pub fn forget_watched(&self, cx: &Crossing) {
        if !self.watched.borrow().is_empty() {
            let is_spent = |_: &usize, proxy: &mut Py<Object>| proxy.get().value(cx).references() == 1;
            let spent: Vec<_> = self.watched.borrow_mut().extract_if(is_spent).collect();
            drop(spent);
        }
    }
}

struct Contents {
    value: Value,
    way: Way,
    key: Option<Key>,
}

impl Drop for Contents {
    fn drop(&mut self) {
        let Some((key, border)) = self.key.zip(Border::here()) else { return };
        Python::try_attach(|py| {
            let instances = &mut *border.proxies.instances.borrow_mut();
            // The value may have a newer proxy by now.
            if instances.get(&key).is_some_and(|weak| weak.bind(py).upgrade().is_none()) {
                instances.remove(&key);
            }
        });
    }
}

/// One of frit's values.
#[pyclass(subclass, frozen, weakref, module = "frit")]
pub struct Object(Tied<Contents>);

/// One that can be called.
#[pyclass(extends = Object, subclass, frozen, module = "frit")]
pub struct Callable;

impl Object {
    pub fn value<'a>(&'a self, cx: &Crossing) -> &'a Value {
        &self.0.get(cx).value
    }

    /// Does `work` with the value, and the way in which results go back.
    pub fn with<'py, T>(
        &self,
        py: Python<'py>,
        work: impl FnOnce(&mut Crossing<'_, 'py>, &Value, &Way) -> Fallible<T>,
    ) -> PyResult<T> {
        self.with_or_glance(py, |_, _| false, work)
    }

    fn with_or_glance<'py, T>(
        &self,
        py: Python<'py>,
        is_glance: impl FnOnce(&Crossing<'_, 'py>, &Value) -> bool,
        work: impl FnOnce(&mut Crossing<'_, 'py>, &Value, &Way) -> Fallible<T>,
    ) -> PyResult<T> {
        enter_or_glance(
            py,
            |cx| is_glance(cx, self.value(cx)),
            |cx| {
                let Contents { value, way, .. } = self.0.get(cx);
                work(cx, value, way)
            },
        )
    }
}

impl Way {
    /// How the arguments of a call that comes in this way are held.
    pub fn hold(&self) -> Hold {
        if let Way::Own = self { Hold::Caller } else { Hold::Python }
    }
}

#[pymethods]
impl Object {
    #[new]
    pub fn new() -> PyResult<Object> {
        let next = Border::here().and_then(|border| Some(Tied::on(border, border.proxies.next.take()?)));
        next.map(Object).ok_or_else(|| PyTypeError::new_err("only frit can make these objects"))
    }

    fn __getattr__<'py>(&self, py: Python<'py>, name: &str) -> PyResult<Bound<'py, PyAny>> {
        // With the first two, Python would keep only a weak reference to a method's object.
        if matches!(name, "__self__" | "__func__" | "__array_struct__" | "__array_interface__") {
            return Err(PyAttributeError::new_err(name.to_owned()));
        }
        let is_field = |cx: &Crossing, value: &Value| {
            let hooks = [name, "__getattr__", "__getattribute__"];
            has_plain_fields(cx, value)
                && value.as_instance().is_some_and(|own| !hooks.iter().any(|hook| own.class().defines(hook)))
        };
        self.with_or_glance(py, is_field, |cx, value, way| {
            if name == "__dict__" {
                cx.border.twins.has_fields.set(true);
            }
            let found = match name.starts_with('_') {
                true => {
                    cx.interp.find_attribute(value, name)?.ok_or_else(|| PyAttributeError::new_err(name.to_owned()))?
                }
                false => cx.interp.attribute(value, name)?,
            };
            // A setting such as `finfo(float).eps` is a plain number to those who ask.
            let is_setting = matches!((value, &found), (Value::Instance(_), Value::Scalar(_)));
            cx.outward(&found, if is_setting { &Way::Numpy } else { way })
        })
    }

    fn __setattr__(&self, name: &str, new: &Bound<'_, PyAny>) -> PyResult<()> {
        self.with(new.py(), |cx, value, way| {
            let new = cx.inward(new, way.hold())?;
            Ok(cx.interp.set_attribute(value, name, new)?)
        })
    }

    fn __delattr__(&self, py: Python<'_>, name: &str) -> PyResult<()> {
        self.with(py, |cx, value, _| Ok(cx.interp.delete_attribute(value, name)?))
    }

    fn __dir__(&self, py: Python<'_>) -> PyResult<Vec<String>> {
        self.with(py, |cx, value, _| Ok(cx.interp.all_attribute_names(value)))
    }

    fn __repr__(&self, py: Python<'_>) -> PyResult<String> {
        self.with(py, |cx, value, _| Ok(cx.interp.repr(value)?))
    }

    fn __str__(&self, py: Python<'_>) -> PyResult<String> {
        self.with(py, |cx, value, _| Ok(cx.interp.str(value)?))
    }

    fn __format__(&self, py: Python<'_>, spec: &str) -> PyResult<String> {
        self.with(py, |cx, value, _| Ok(cx.interp.format(value, spec)?))
    }
}

#[pymethods]
impl Callable {
    #[new]
    fn new() -> PyResult<PyClassInitializer<Callable>> {
        Ok(PyClassInitializer::from(Object::new()?).add_subclass(Callable))
    }

    #[pyo3(signature = (*args, **keywords))]
    fn __call__<'py>(
        this: &Bound<'py, Self>,
        args: &Bound<'py, PyTuple>,
        keywords: Option<&Bound<'py, PyDict>>,
    ) -> PyResult<Bound<'py, PyAny>> {
        this.as_super().get().with(this.py(), |cx, callee, way| cx.call_with_objects(callee, args, keywords, way))
    }
}

/// Calls one of a value's methods.
#[pyfunction]
#[pyo3(signature = (object, name, /, *args, **keywords))]
pub fn call_method<'py>(
    object: &Bound<'py, Object>,
    name: &str,
    args: &Bound<'py, PyTuple>,
    keywords: Option<&Bound<'py, PyDict>>,
) -> PyResult<Bound<'py, PyAny>> {
    let is_plain = |item: Bound<PyAny>| {
        item.is_exact_instance_of::<PyString>()
            || item.is_exact_instance_of::<PyBytes>()
            || item.is_exact_instance_of::<PyInt>()
    };
    let is_transfer = |_: &Crossing, value: &Value| {
        matches!(value, Value::Object(_))
            && value.type_name() == "file"
            && keywords.is_none()
            && args.iter().all(is_plain)
    };
    object.get().with_or_glance(object.py(), is_transfer, |cx, value, way| {
        let method = cx.interp.attribute(value, name)?;
        cx.call_with_objects(&method, args, keywords, way)
    })
}

/// Whether Python can change an instance's attributes only by asking frit.
fn has_plain_fields(cx: &Crossing, value: &Value) -> bool {
    matches!(value, Value::Instance(_)) && !cx.border.twins.has_fields.get()
}

/// What an instance has in its `__dict__`, and in its slots.
#[pyfunction]
pub fn fields<'py>(object: &Bound<'py, Object>) -> PyResult<[Bound<'py, PyDict>; 2]> {
    object.get().with_or_glance(object.py(), has_plain_fields, |cx, value, way| {
        let own = value
            .as_instance()
            .ok_or_else(|| PyTypeError::new_err(format!("cannot pickle '{}' object", value.type_name())))?;
        let copies = [PyDict::new(cx.py), PyDict::new(cx.py)];
        for (copy, fields) in copies.iter().zip([own.dict(), own.slots()]) {
            for (name, field) in fields.iter().flat_map(|fields| fields.items()) {
                copy.set_item(cx.outward(&name, way)?, cx.outward(&field, way)?)?;
            }
        }
        Ok(copies)
    })
}

/// A name, a kind as `inspect` numbers them, and the default if there is one.
type Parameter<'py> = (String, u8, Vec<Bound<'py, PyAny>>);

#[pyfunction]
pub fn parameters<'py>(function: &Bound<'py, Object>) -> PyResult<Vec<Parameter<'py>>> {
    function.get().with(function.py(), |cx, value, way| {
        let (value, bound) = if let Value::Method(method) = value { (&method.function, 1) } else { (value, 0) };
        let function =
            if let Value::Function(own) = value { Some(own.clone()) } else { cx.interp.signature_of(value)? };
        let function = function.ok_or_else(|| PyAttributeError::new_err("__signature__"))?;
        let all = &function.code.parameters;
        let described = all.list.iter().zip(&function.defaults).enumerate().map(|(position, (parameter, default))| {
            let kind = match position {
                _ if position < all.positional_only => 0,
                _ if position < all.positional => 1,
                _ if position == all.positional && all.has_rest => 2,
                _ if position + 1 == all.list.len() && all.has_keywords => 4,
                _ => 3,
            };
            Ok((parameter.name.to_string(), kind, cx.all_outward(default, way)?))
        });
        described.skip(bound.min(all.positional)).collect()
    })
}

impl<'py> Crossing<'_, 'py> {
    /// Makes an instance of one of the classes above, or of a subclass, by a function that takes no arguments.
    fn made_by(
        &self,
        maker: &Bound<'py, PyAny>,
        value: &Value,
        way: &Way,
        key: Option<Key>,
    ) -> Fallible<Bound<'py, PyAny>> {
        self.border.proxies.next.set(Some(Contents { value: value.clone(), way: way.clone(), key }));
        Ok(maker.call0()?)
    }

    /// An array or a scalar of `frit.numpy`.
    pub fn own_array(&mut self, value: &Value) -> Fallible<Bound<'py, PyAny>> {
        let maker = helper!(self.py, "frit._array", "new_array")?;
        if let Value::Array(array) = value {
            array.show();
        }
        self.made_by(maker, value, &Way::Own, None)
    }

    /// A handle with no class of its own.
    pub fn plain_handle(&mut self, value: &Value, way: &Way) -> Fallible<Bound<'py, PyAny>> {
        let class = if value.is_callable() { self.py.get_type::<Callable>() } else { self.py.get_type::<Object>() };
        self.made_by(&class, value, way, None)
    }

    pub fn proxy(&mut self, value: &Value, way: &Way) -> Fallible<Bound<'py, PyAny>> {
        let proxies = &self.border.proxies;
        let is_known_by_address = !matches!(value, Value::Method(_)) && !matches!(way, Way::Through(_));
        let key = value.address().filter(|_| is_known_by_address).map(|address| (address, matches!(way, Way::Own)));
        if let Some(known) = key.and_then(|key| proxies.instances.borrow().get(&key)?.bind(self.py).upgrade()) {
            return Ok(known);
        }
        let maker = match value {
            Value::Function(_) => {
                let [module, name] = ["__module__", "__qualname__"].map(|name| self.interp.attribute(value, name));
                let path = self.outward(&Value::tuple([module?, name?]), way)?;
                helper!(self.py, "frit._proxies", "function_maker")?.call1((path,))?
            }
            Value::Native(_) | Value::Method(_) => helper!(self.py, "frit._proxies", "new_routine")?.clone(),
            _ => self.proxy_class(&self.interp.class_of(value), way)?[1].clone(),
        };
        let proxy = self.made_by(&maker, value, way, key)?;
        if let Some(key) = key {
            let weak = PyWeakrefReference::new(&proxy)?.unbind();
            proxies.instances.borrow_mut().insert(key, weak);
        }
        Ok(proxy)
    }
}
