//! The built-in classes, and the class of each value.
//! Invariant: an interpreter has one class of each name. Those of common values exist from the start, so that finding
//! them takes no search; the others are made on first use.

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use frit_gpu::{DType, Kind};
use rustc_hash::FxHashMap;

use super::{Body, BuiltinBody, Class, linearise};
use crate::{ErrorKind, Interpreter, Registry, Value, arrays};

const ARITHMETIC: &str = "add radd sub rsub mul rmul truediv rtruediv pow rpow neg pos abs bool";
const REAL: &str = "floordiv rfloordiv mod rmod divmod rdivmod int float";
const ROUNDING: &str = "round floor ceil trunc";
const BITS: &str = "and rand or ror xor rxor lshift rlshift rshift rrshift invert index";
const COLLECTION: &str = "len iter contains";
const SEQUENCE: &str = "getitem add mul rmul";
const MUTABLE: &str = "setitem delitem unhashable";
const IN_PLACE: &str = "iadd isub imul itruediv ifloordiv imod ipow imatmul iand ior ixor ilshift irshift";
const SET: &str = "and rand or ror xor rxor sub rsub new";
const ITERATOR: &[&str] = &["iter next"];

/// The bases other than `object`, and the special methods, of the class at a path.
fn declaration(path: &str) -> (&'static [&'static str], &'static [&'static str]) {
    match path {
        "NoneType" => (&[], &["bool"]),
        "bool" => (&["int"], &[]),
        "int" => (&[], &[ARITHMETIC, REAL, ROUNDING, BITS, "new"]),
        "float" => (&[], &[ARITHMETIC, REAL, ROUNDING, "new"]),
        "complex" => (&[], &[ARITHMETIC, "complex new"]),
        "str" | "bytes" => (&[], &[COLLECTION, SEQUENCE, "mod new"]),
        "bytearray" => (&[], &[COLLECTION, SEQUENCE, MUTABLE, "mod iadd imul new init"]),
        "frozenset" => (&[], &[COLLECTION, SET]),
        "set" => (&[], &[COLLECTION, SET, "iand ior ixor isub init unhashable"]),
        "tuple" => (&[], &[COLLECTION, SEQUENCE, "new"]),
        "list" => (&[], &[COLLECTION, SEQUENCE, MUTABLE, "reversed iadd imul new init"]),
        "dict" => (&[], &[COLLECTION, MUTABLE, "getitem reversed or ror ior new init"]),
        "range" => (&[], &[COLLECTION, "getitem reversed bool"]),
        "function" => (&[], &["call get"]),
        "builtin_function_or_method" | "method" | "type" => (&[], &["call"]),
        "numpy.ndarray" => {
            (&[], &[ARITHMETIC, REAL, BITS, COLLECTION, MUTABLE, IN_PLACE, "getitem matmul rmatmul complex array"])
        }
        "numpy.generic" => (&[], &[ARITHMETIC, REAL, "getitem array"]),
        "numpy.bool" => (&["numpy.generic"], &["and rand or ror xor rxor invert"]),
        "numpy.number" => (&["numpy.generic"], &[]),
        "numpy.integer" => (&["numpy.number"], &[BITS, "round"]),
        "numpy.signedinteger" | "numpy.unsignedinteger" => (&["numpy.integer"], &[]),
        "numpy.inexact" => (&["numpy.number"], &[]),
        "numpy.floating" => (&["numpy.inexact"], &["round"]),
        "numpy.complexfloating" => (&["numpy.inexact"], &["complex"]),
        "numpy.float64" => (&["numpy.floating", "float"], &[]),
        "numpy.complex128" => (&["numpy.complexfloating", "complex"], &[]),
        _ => match scalar_dtype(path).map(DType::kind) {
            Some(Kind::Signed) => (&["numpy.signedinteger"], &[]),
            Some(Kind::Unsigned) => (&["numpy.unsignedinteger"], &[]),
            Some(Kind::Float) => (&["numpy.floating"], &[]),
            Some(Kind::Complex) => (&["numpy.complexfloating"], &[]),
            Some(Kind::Bool) | None => (&[], &[]),
        },
    }
}

fn scalar_dtype(path: &str) -> Option<DType> {
    let name = path.strip_prefix("numpy.")?;
    DType::ALL.into_iter().find(|dtype| dtype.name() == name)
}

struct ByPath {
    registry: Rc<Registry>,
    classes: RefCell<FxHashMap<Rc<str>, Rc<Class>>>,
}

impl ByPath {
    /// `special_methods` are those of a class that `declaration` does not know.
    fn get(&self, path: &str, special_methods: &'static [&'static str]) -> Rc<Class> {
        let known = self.classes.borrow().get(path).cloned();
        known.unwrap_or_else(|| self.make(path, special_methods))
    }

    #[cold]
    fn make(&self, path: &str, undeclared: &'static [&'static str]) -> Rc<Class> {
        let error_kind = ErrorKind::from_name(path);
        let (module, name) = path.rsplit_once('.').unwrap_or((error_kind.map_or("builtins", ErrorKind::module), path));
        let (bases, declared) = declaration(path);
        let error_bases = error_kind.into_iter().flat_map(ErrorKind::bases).map(|base| base.name());
        let mut bases: Vec<_> = bases.iter().copied().chain(error_bases).map(|base| self.get(base, &[])).collect();
        if bases.is_empty() && path != "object" {
            bases.push(self.get("object", &[]));
        }
        let table = match path {
            // NumPy's scalars have the methods of its arrays.
            "numpy.ndarray" | "numpy.generic" => "ndarray",
            "numpy.dtype" => "dtype",
            _ => path,
        };
        let (path, name): (Rc<str>, Rc<str>) = (path.into(), name.into());
        let body = BuiltinBody {
            id: self.classes.borrow().len() as u32,
            path: path.clone(),
            table: self.registry.class_table(table),
            special_methods: if declared.is_empty() { undeclared } else { declared },
            special_words: Default::default(),
            constructor: self.registry.constructor(module, &name),
            scalar_dtype: scalar_dtype(&path),
            error_kind,
        };
        let class = Rc::new(Class {
            id: super::new_class_id(),
            wrapped: Default::default(),
            qualified_name: name.clone(),
            name,
            module: module.into(),
            ancestors: linearise(&bases).expect("the built-in classes have a resolution order"),
            bases,
            body: Body::Builtin(body),
            has_dict: error_kind.is_some(),
            has_slots: error_kind.is_some(),
            is_abstract: Cell::new(false),
            mirror: None,
            intercepts: Cell::new(error_kind == Some(ErrorKind::BaseException)),
        });
        self.classes.borrow_mut().insert(path, class.clone());
        class
    }
}

pub(crate) struct BuiltinClasses {
    none: Rc<Class>,
    bool: Rc<Class>,
    int: Rc<Class>,
    float: Rc<Class>,
    complex: Rc<Class>,
    str: Rc<Class>,
    tuple: Rc<Class>,
    list: Rc<Class>,
    dict: Rc<Class>,
    range: Rc<Class>,
    slice: Rc<Class>,
    ndarray: Rc<Class>,
    dtype: Rc<Class>,
    scalars: Vec<(DType, Rc<Class>)>,
    by_path: ByPath,
}

impl BuiltinClasses {
    pub fn new(registry: Rc<Registry>) -> BuiltinClasses {
        let by_path = ByPath { registry, classes: RefCell::default() };
        let class = |path| by_path.get(path, &[]);
        BuiltinClasses {
            none: class("NoneType"),
            bool: class("bool"),
            int: class("int"),
            float: class("float"),
            complex: class("complex"),
            str: class("str"),
            tuple: class("tuple"),
            list: class("list"),
            dict: class("dict"),
            range: class("range"),
            slice: class("slice"),
            ndarray: class("numpy.ndarray"),
            dtype: class("numpy.dtype"),
            scalars: DType::ALL.map(|dtype| (dtype, class(arrays::scalar_type_name(dtype)))).into(),
            by_path,
        }
    }

    #[inline]
    fn of_scalars(&self, dtype: DType) -> Option<&Rc<Class>> {
        self.scalars.iter().find(|(own, _)| *own == dtype).map(|(_, class)| class)
    }

    #[inline]
    fn of_common(&self, value: &Value) -> Option<&Rc<Class>> {
        Some(match value {
            Value::None => &self.none,
            Value::Bool(_) => &self.bool,
            Value::Int(_) | Value::BigInt(_) => &self.int,
            Value::Float(_) => &self.float,
            Value::Complex(_) => &self.complex,
            Value::Str(_) => &self.str,
            Value::Tuple(_) => &self.tuple,
            Value::List(_) => &self.list,
            Value::Dict(_) => &self.dict,
            Value::Range(_) => &self.range,
            Value::Slice(_) => &self.slice,
            Value::Array(_) => &self.ndarray,
            Value::DType(_) => &self.dtype,
            Value::LazyScalar(array) => self.of_scalars(array.dtype())?,
            Value::Scalar(scalar) => self.of_scalars(scalar.dtype())?,
            _ => return None,
        })
    }

    /// A number for the built-in class of a value, which differs from that of any other class.
    #[inline]
    pub fn id_of(&self, value: &Value) -> Option<u32> {
        match value {
            // What `super` gives has the attributes of another class.
            Value::Object(object) if value.downcast::<super::Super>().is_none() => {
                Some(self.by_path.get(object.type_name(), object.special_methods()).builtin()?.id)
            }
            _ => Some(self.of_common(value)?.builtin()?.id),
        }
    }
}

impl Interpreter {
    /// `type(value)`. It runs no code of a program's.
    #[inline]
    pub fn class_of(&self, value: &Value) -> Rc<Class> {
        if let Some(class) = self.classes.of_common(value) {
            return class.clone();
        }
        let special_methods = match value {
            Value::Instance(instance) => return instance.class().clone(),
            Value::Iterator(_) => ITERATOR,
            Value::Object(object) => object.special_methods(),
            _ => &[],
        };
        self.classes.by_path.get(value.type_name(), special_methods)
    }

    /// The built-in class whose `builtin_path` this is.
    pub fn builtin_class(&self, path: &str) -> Rc<Class> {
        self.classes.by_path.get(path, &[])
    }

    /// The class of NumPy's scalars of a dtype, such as `float32`.
    pub fn scalar_class(&self, dtype: DType) -> Rc<Class> {
        self.builtin_class(arrays::scalar_type_name(dtype))
    }
}

impl Value {
    /// The name of the value's type, as Python's messages give it.
    pub fn type_name(&self) -> &str {
        match self {
            Value::None => "NoneType",
            Value::Ellipsis => "ellipsis",
            Value::NotImplemented => "NotImplementedType",
            Value::Bool(_) => "bool",
            Value::Int(_) | Value::BigInt(_) => "int",
            Value::Float(_) => "float",
            Value::Complex(_) => "complex",
            Value::Str(_) => "str",
            Value::Tuple(tuple) => tuple.names.as_ref().map_or("tuple", |names| &names.type_name),
            Value::List(_) => "list",
            Value::Dict(_) => "dict",
            Value::Range(_) => "range",
            Value::Slice(_) => "slice",
            Value::Function(_) => "function",
            Value::Method(method) if matches!(method.receiver, Value::Instance(_) | Value::Class(_)) => "method",
            Value::Native(_) | Value::Method(_) => "builtin_function_or_method",
            Value::Module(_) => "module",
            Value::Class(_) => "type",
            Value::Instance(instance) => &instance.class().name,
            Value::Iterator(iterator) => iterator.name,
            Value::Object(object) => object.type_name(),
            Value::Array(_) => "numpy.ndarray",
            Value::LazyScalar(array) => arrays::scalar_type_name(array.dtype()),
            Value::Scalar(scalar) => arrays::scalar_type_name(scalar.dtype()),
            Value::DType(_) => "numpy.dtype",
        }
    }
}
