//! Python's objects and classes inside frit. `frit/_mirrors.py` says what each class's mirror has.
//! Invariant: an object has one instance at a time, and a class one mirror, so `is` means what it does in Python.

use std::any::Any;
use std::cell::{Cell, RefCell};
use std::rc::{Rc, Weak};

use frit_interp::{
    Args, CallArgs, Class, ClassMethod, Dict, Foreign, Help, Instance, Interpreter, Mirror, Native, Result, Value,
};
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyType};
use rustc_hash::FxHashMap;

use crate::border::{Border, Crossing, Fallible, Held, visit};
use crate::calls::Manner;
use crate::helper;
use crate::inward::{Hold, int_of};

/// What becomes of a class's instances, where frit may have a form for them.
#[derive(Clone, Copy)]
pub enum Kind {
    Array,
    Scalar,
    DType,
    Text,
    Tensor,
    Exception,
    /// One that holds a value of frit's, and stands for it.
    Carrier,
    Other,
}

/// By the address of Python's object. Each entry for a class keeps that class alive.
#[derive(Default)]
pub struct Mirrors {
    kinds: RefCell<FxHashMap<usize, (Kind, Held)>>,
    classes: RefCell<FxHashMap<usize, Rc<Class>>>,
    /// What a class is as a value: frit's own version if there is one, and else its mirror.
    values: RefCell<FxHashMap<usize, (Rc<Class>, Held)>>,
    instances: RefCell<FxHashMap<usize, Weak<Instance>>>,
    methods: RefCell<FxHashMap<usize, Value>>,
    knows_tensors: Cell<bool>,
}

impl Mirrors {
    /// Whether anything of a library with arrays on the card has come in.
    pub fn knows_tensors(&self) -> bool {
        self.knows_tensors.get()
    }

    pub fn note_proxy_class(&self, theirs: &Bound<'_, PyAny>, ours: Rc<Class>) {
        self.values.borrow_mut().insert(theirs.as_ptr().addr(), (ours, Held::new(theirs)));
    }
}

struct Original {
    object: Held,
    address: usize,
}

impl Original {
    fn boxed(object: &Bound<'_, PyAny>) -> Box<dyn Foreign> {
        Box::new(Original { object: Held::new(object), address: object.as_ptr().addr() })
    }
}

impl Drop for Original {
    fn drop(&mut self) {
        Border::here().map(|border| border.mirrors.instances.borrow_mut().remove(&self.address));
    }
}

impl Foreign for Original {
    fn attribute_names(&self) -> Vec<String> {
        Python::attach(|py| self.object.bind(py).dir()?.extract()).unwrap_or_default()
    }

    fn help(&self) -> Option<Help> {
        let described =
            Python::attach(|py| helper!(py, "frit._inspection", "help_for")?.call1((self.object.bind(py),))?.extract());
        described.ok().map(|(signature, summary)| Help { signature, summary, ..Help::default() })
    }
}

pub fn object_of<'py>(value: &Value, py: Python<'py>) -> Option<Bound<'py, PyAny>> {
    let original = (value.foreign()? as &dyn Any).downcast_ref::<Original>()?;
    Some(original.object.bind(py).clone())
}

/// Calls the first argument with the rest.
fn call_first(interp: &mut Interpreter, args: &Args) -> Result<Value> {
    visit(interp, |cx| {
        let callee = cx.outward(&args[0], &Default::default())?;
        cx.call_python(&callee, &CallArgs::new(args.rest(1).iter().cloned()).with_keywords(&args[2]), Manner::Call)
    })
}

impl<'py> Crossing<'_, 'py> {
    pub fn kind_of(&mut self, class: &Bound<'py, PyType>) -> Fallible<Kind> {
        let kinds = &self.border.mirrors.kinds;
        if let Some((kind, _)) = kinds.borrow().get(&class.as_ptr().addr()) {
            return Ok(*kind);
        }
        let kind = match self.consult(helper!(self.py, "frit._mirrors", "kind_of")?, (class,))?.extract()? {
            "array" => Kind::Array,
            "scalar" => Kind::Scalar,
            "dtype" => Kind::DType,
            "text" => Kind::Text,
            "tensor" => Kind::Tensor,
            "carrier" => Kind::Carrier,
            "exception" => Kind::Exception,
            _ => Kind::Other,
        };
        kinds.borrow_mut().insert(class.as_ptr().addr(), (kind, Held::new(class)));
        Ok(kind)
    }

    /// The instance that stands for an object.
    pub fn mirrored(&mut self, object: &Bound<'py, PyAny>) -> Fallible<Value> {
        let (mirrors, address) = (&self.border.mirrors, object.as_ptr().addr());
        if let Some(known) = mirrors.instances.borrow().get(&address).and_then(Weak::upgrade) {
            return Ok(Value::Instance(known));
        }
        let class = self.mirror_of(&object.get_type())?;
        if !mirrors.knows_tensors() && matches!(&*class.name, "module" | "Tensor" | "ndarray" | "ArrayImpl") {
            mirrors.knows_tensors.set(helper!(self.py, "frit._mirrors", "has_tensor_library")?.call0()?.is_truthy()?);
        }
        let payload = match class.wrapped().map(|wrapped| &*wrapped.name) {
            Some("tuple") => Some(Value::tuple(self.all_inward(object, Hold::Python)?)),
            Some("int") => Some(int_of(object)?),
            Some("float") => Some(object.extract::<f64>()?.into()),
            Some("str") => object.extract::<&str>().ok().map(Value::from),
            _ => None,
        };
        let instance = Instance::of_python(class.clone(), payload, Original::boxed(object));
        mirrors.instances.borrow_mut().insert(address, Rc::downgrade(&instance));
        let value = Value::Instance(instance);
        if class.is_exception() {
            value.set_slot("args", self.inward(&object.getattr("args")?, Hold::Python)?);
        }
        Ok(value)
    }

    pub fn class_inward(&mut self, class: &Bound<'py, PyType>) -> Fallible<Rc<Class>> {
        let values = &self.border.mirrors.values;
        if let Some((known, _)) = values.borrow().get(&class.as_ptr().addr()) {
            return Ok(known.clone());
        }
        let ours = match self.own_version(class)? {
            Some(own) => own,
            None => self.mirror_of(class)?,
        };
        values.borrow_mut().insert(class.as_ptr().addr(), (ours.clone(), Held::new(class)));
        Ok(ours)
    }

    /// frit's class, for one of Python's or NumPy's own that it has too.
    fn own_version(&mut self, class: &Bound<'py, PyType>) -> Fallible<Option<Rc<Class>>> {
        let path: Option<String> =
            self.consult(helper!(self.py, "frit._mirrors", "builtin_path")?, (class,))?.extract()?;
        Ok(match path.as_deref() {
            Some("builtins.NoneType") => Some(self.interp.class_of(&Value::None)),
            Some(path) if let Ok(Value::Class(own)) = self.interp.builtin(path) => {
                own.builtin_path().is_some().then_some(own)
            }
            _ => None,
        })
    }

    fn mirror_of(&mut self, class: &Bound<'py, PyType>) -> Fallible<Rc<Class>> {
        let classes = &self.border.mirrors.classes;
        if let Some(known) = classes.borrow().get(&class.as_ptr().addr()) {
            return Ok(known.clone());
        }
        let (names, methods, ancestors, suits_frit): ([String; 3], Bound<PyDict>, Vec<Bound<PyType>>, bool) =
            self.consult(helper!(self.py, "frit._mirrors", "describe")?, (class,))?.extract()?;
        let members = Dict::default();
        for (name, function) in methods {
            let name: &str = name.extract()?;
            let method = if function.is_none() { Value::None } else { self.method(name, &function) };
            members.insert_str(
                name,
                if name.starts_with("__class_") { Value::object(ClassMethod(method)) } else { method },
            );
        }
        let shown_as = self.own_version(class)?;
        let ancestors = ancestors.iter().map(|ancestor| self.class_inward(ancestor)).collect::<Fallible<Vec<_>>>()?;
        let own_exception = shown_as.clone().filter(|own| own.is_exception());
        let ancestors: Vec<_> = own_exception.into_iter().chain(ancestors).collect();
        let mirror = Mirror { object: Original::boxed(class), shown_as, suits_frit };
        let mirror = self.interp.new_mirror(mirror, names.each_ref().map(String::as_str), members, &ancestors);
        classes.borrow_mut().insert(class.as_ptr().addr(), mirror.clone());
        Ok(mirror)
    }

    /// A method that calls one of the functions of `_mirrors.py`, which live as long as the process. `True` there stands
    /// for calling the object itself.
    fn method(&self, name: &str, function: &Bound<'py, PyAny>) -> Value {
        const SIGNATURE: &str = "method(self, /, *args, **keywords)";
        let make = || {
            if !function.is_callable() {
                return Native::closure(SIGNATURE, call_first);
            }
            let function = function.clone().unbind();
            if name == "__getattribute__" {
                // The commonest by far, and quicker to bind.
                return Native::closure("method(self, name, /)", move |interp, args| {
                    let args = CallArgs::new(args.iter().cloned());
                    visit(interp, |cx| cx.call_python(function.bind(cx.py), &args, Manner::Helper))
                });
            }
            Native::closure(SIGNATURE, move |interp, args| {
                let positional = args[..1].iter().chain(args.rest(1)).cloned();
                let args = CallArgs::new(positional).with_keywords(&args[2]);
                visit(interp, |cx| cx.call_python(function.bind(cx.py), &args, Manner::Operator))
            })
        };
        self.border.mirrors.methods.borrow_mut().entry(function.as_ptr().addr()).or_insert_with(make).clone()
    }
}
