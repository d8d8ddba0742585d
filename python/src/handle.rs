//! frit's functions, objects and classes inside Python. `frit/_proxies.py` derives a class from these for each of frit's.
//! Invariant: a value has one proxy at a time for each way, so `is` means what it does in frit.

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use frit_interp::{Class, Value};
use pyo3::exceptions::{PyAttributeError, PyTypeError};
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyTuple, PyWeakrefReference};
use rustc_hash::FxHashMap;

use crate::border::{Border, Crossing, Fallible, Way, enter};
use crate::helper;
use crate::inward::Hold;
use crate::tied::Tied;

/// An address, and whether the way is `frit.numpy`'s own.
type Key = (usize, bool);

#[derive(Default)]
pub struct Proxies {
    instances: RefCell<FxHashMap<Key, Py<PyWeakrefReference>>>,
    /// The class of Python's for each of frit's, and what makes an instance of it.
    classes: RefCell<FxHashMap<Key, [Py<PyAny>; 2]>>,
    /// For the instance that is being made.
    next: Cell<Option<Contents>>,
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
        enter(py, |cx| {
            let Contents { value, way, .. } = self.0.get(cx);
            work(cx, value, way)
        })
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
        self.with(py, |cx, value, way| {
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
    object.get().with(object.py(), |cx, value, way| {
        let method = cx.interp.attribute(value, name)?;
        cx.call_with_objects(&method, args, keywords, way)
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

    pub fn class_outward(&mut self, class: &Rc<Class>, way: &Way) -> Fallible<Bound<'py, PyAny>> {
        let is_own = matches!(way, Way::Own);
        if is_own && class.builtin_path() == Some("numpy.ndarray") {
            let own = helper!(self.py, "frit._array", "ndarray")?;
            self.border.mirrors.note_proxy_class(own, class.clone());
            return Ok(own.clone());
        }
        let is_frits = is_own && class.is_numeric() && class.namespace().is_some();
        match if is_frits { None } else { self.real_counterpart(&class.clone().into())? } {
            Some(real) => Ok(real),
            None => self.proxy_class(class, way).map(|[class, _]| class),
        }
    }

    /// Python's class for one of frit's, and what makes an instance of it.
    pub fn proxy_class(&mut self, class: &Rc<Class>, way: &Way) -> Fallible<[Bound<'py, PyAny>; 2]> {
        let (py, classes) = (self.py, &self.border.proxies.classes);
        let is_own = matches!(way, Way::Own) && !class.is_exception();
        let (key, way) = ((Rc::as_ptr(class).addr(), is_own), if is_own { Way::Own } else { Way::Numpy });
        if let Some(known) = classes.borrow().get(&key) {
            return Ok(known.each_ref().map(|each| each.bind(py).clone()));
        }
        let (methods, mut bases) = (PyDict::new(py), Vec::new());
        for name in helper!(py, "frit._proxies", "SPECIAL_METHODS")?.try_iter()? {
            let name = name?;
            if let Some(member) = self.interp.class_member(class, name.extract()?)? {
                methods.set_item(name, !member.value.is_none())?;
            }
        }
        for base in class.bases().iter().filter(|base| base.is_exception()) {
            bases.push(self.class_outward(base, &way)?);
        }
        let (handle, names) =
            (self.plain_handle(&class.clone().into(), &way)?, [&*class.module, &*class.qualified_name, &*class.name]);
        let made: [Bound<'py, PyAny>; 2] =
            self.consult(helper!(py, "frit._proxies", "new_class")?, (handle, names, methods, bases))?.extract()?;
        self.border.mirrors.note_proxy_class(&made[0], class.clone());
        classes.borrow_mut().insert(key, made.clone().map(Bound::unbind));
        Ok(made)
    }
}
