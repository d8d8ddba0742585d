//! The values of the language.
//! Invariant: a value is at most 24 bytes and cheap to clone, and dropping one never recurses deeply.

mod binding;
mod bytes;
mod containers;
mod cycles;
mod dict;
mod function;
mod gathered;
mod iter;
mod key;
mod moving;
mod object;
mod release;
mod set;
mod text;

use std::borrow::Cow;
use std::rc::Rc;

pub(crate) use binding::bind;
pub use bytes::Bytes;
pub use containers::{List, Range, Slice, Tuple, TupleNames};
pub use cycles::collect_cycles;
use cycles::{Tracked, Untracked, holds_values, track};
pub use dict::{Dict, Name};
use frit_gpu::{Array, DType, Scalar};
pub use function::{BoundMethod, CallArgs, Function, Module, Variable};
pub(crate) use gathered::Gathered;
pub use iter::{DictPart, Iter, LazyIter};
pub use key::Key;
pub(crate) use moving::Moving;
use num_bigint::BigInt;
use num_complex::Complex64;
use num_traits::ToPrimitive;
pub use object::Object;
pub(crate) use release::release;
use rustc_hash::FxHashSet;
pub use set::Set;
pub use text::Text;

use crate::registry::Native;
use crate::{Class, Instance, Result};

#[derive(Default)]
pub enum Value {
    #[default]
    None,
    Ellipsis,
    NotImplemented,
    Bool(bool),
    Int(i64),
    /// An `int` that does not fit in 64 bits. Make one with `Value::from`.
    BigInt(Rc<BigInt>),
    Float(f64),
    Complex(Complex64),
    Str(Text),
    Tuple(Rc<Tuple>),
    List(Rc<List>),
    Dict(Rc<Dict>),
    Range(Rc<Range>),
    Slice(Rc<Slice>),
    Function(Rc<Function>),
    Native(Rc<Native>),
    Method(Rc<BoundMethod>),
    Module(Rc<Module>),
    Class(Rc<Class>),
    Instance(Rc<Instance>),
    Iterator(Rc<LazyIter>),
    Object(Rc<dyn Object>),
    Array(Array),
    /// A NumPy scalar that is still on the device, as a 0-d array.
    LazyScalar(Array),
    /// A NumPy scalar on the host.
    Scalar(Scalar),
    DType(DType),
}

const _: () = assert!(size_of::<Result<Value>>() <= 24);

impl Value {
    #[inline]
    pub fn tuple(items: impl IntoIterator<Item = Value>) -> Value {
        Value::Tuple(Rc::new(Tuple::new(items, None)))
    }

    /// A tuple of copies of the item for each position.
    #[inline]
    pub fn tuple_from_fn<'a>(length: usize, item: impl Fn(usize) -> &'a Value) -> Value {
        if length > Tuple::SHORT {
            return Tuple::from_vec((0..length).map(|position| item(position).clone()).collect());
        }
        let fill = |places: &mut [Value]| {
            places.iter_mut().enumerate().for_each(|(position, place)| Moving::cloned(item(position)).fill(place));
            Ok(())
        };
        Tuple::short(length, fill).unwrap_or_default()
    }

    /// A tuple whose items are also attributes, such as `EighResult(eigenvalues=..., eigenvectors=...)`.
    pub fn named_tuple<'a>(type_name: &str, fields: impl IntoIterator<Item = (&'a str, Value)>) -> Value {
        let (fields, items): (Vec<Rc<str>>, Vec<Value>) = fields.into_iter().map(|(k, v)| (k.into(), v)).unzip();
        Value::Tuple(Rc::new(Tuple::new(items, Some(Box::new(TupleNames { type_name: type_name.into(), fields })))))
    }

    pub fn list(items: impl IntoIterator<Item = Value>) -> Value {
        Value::List(List::shared(items.into_iter().collect()))
    }

    /// A dict with string keys.
    pub fn dict<S: AsRef<str>>(items: impl IntoIterator<Item = (S, Value)>) -> Value {
        let dict = Dict::default();
        for (name, value) in items {
            dict.insert_str(name.as_ref(), value);
        }
        dict.into()
    }

    pub fn bytes(bytes: Vec<u8>) -> Value {
        Value::object(Bytes::new(bytes, false))
    }

    #[inline]
    pub fn slice(start: Value, stop: Value, step: Value) -> Value {
        Value::Slice(Rc::new(Slice { start, stop, step }))
    }

    /// A function with its first argument given.
    pub fn method(receiver: Value, function: Value) -> Value {
        Value::Method(Rc::new(BoundMethod { receiver, function }))
    }

    pub fn object(object: impl Object) -> Value {
        Value::Object(Rc::new(object))
    }

    /// A lazy iterator, of a type called `name`.
    pub fn iterator(name: &'static str, iter: Iter) -> Value {
        Value::Iterator(Rc::new(LazyIter::new(name, iter)))
    }

    /// A string whose size the program chose, so that there may be no memory for it.
    pub fn try_str(text: &str) -> Result<Value> {
        Text::joined(text, "").map(Value::Str)
    }

    #[inline]
    pub fn is_none(&self) -> bool {
        matches!(self, Value::None)
    }

    /// Whether this is an array, a NumPy scalar or a dtype, whose behaviour is defined in `arrays`.
    #[inline]
    pub fn is_numpy(&self) -> bool {
        matches!(self, Value::Array(_) | Value::LazyScalar(_) | Value::Scalar(_) | Value::DType(_))
    }

    #[inline]
    pub fn is_numpy_scalar(&self) -> bool {
        matches!(self, Value::LazyScalar(_) | Value::Scalar(_))
    }

    #[inline]
    pub fn is_callable(&self) -> bool {
        match self {
            Value::Function(_) | Value::Native(_) | Value::Method(_) | Value::Class(_) => true,
            Value::Instance(instance) => instance.class().defines("__call__"),
            Value::Object(object) => object.is_callable(),
            _ => false,
        }
    }

    /// The built-in value inside an instance of a subclass of `list`, `int` or their like; any other value as it is.
    #[inline(always)]
    pub fn plain(&self) -> &Value {
        if let Value::Instance(instance) = self { instance.payload().unwrap_or(self) } else { self }
    }

    /// The same, unless the subclass has a special method of this name.
    #[inline(always)]
    pub fn plain_for(&self, name: &str) -> &Value {
        match self {
            Value::Instance(instance) => instance.payload().filter(|_| !instance.class().defines(name)).unwrap_or(self),
            _ => self,
        }
    }

    #[inline]
    pub fn as_str(&self) -> Option<&str> {
        if let Value::Str(text) = self.plain() { Some(text) } else { None }
    }

    #[inline]
    pub fn as_class(&self) -> Option<&Rc<Class>> {
        if let Value::Class(class) = self { Some(class) } else { None }
    }

    #[inline]
    pub fn as_instance(&self) -> Option<&Rc<Instance>> {
        if let Value::Instance(instance) = self { Some(instance) } else { None }
    }

    /// A Python `int` or `bool`, as a size or a position: one past 128 bits gives the nearest that fits, and `as_big` is
    /// exact. `Interpreter::to_index` also takes NumPy's integers.
    #[inline]
    pub fn as_int(&self) -> Option<i128> {
        match self {
            Value::Bool(flag) => Some(i128::from(*flag)),
            Value::Int(int) => Some(i128::from(*int)),
            Value::BigInt(int) => {
                Some(int.to_i128().unwrap_or(if **int < BigInt::ZERO { i128::MIN } else { i128::MAX }))
            }
            _ => None,
        }
    }

    pub fn as_big(&self) -> Option<Cow<'_, BigInt>> {
        if let Value::BigInt(int) = self { Some(Cow::Borrowed(int)) } else { Some(Cow::Owned(self.as_int()?.into())) }
    }

    /// A Python `float`, `int` or `bool`, which is infinite if it is too large. `Interpreter::to_float` also takes NumPy's numbers.
    #[inline]
    pub fn as_float(&self) -> Option<f64> {
        match self {
            Value::Float(float) => Some(*float),
            Value::Int(int) => Some(*int as f64),
            Value::BigInt(int) => int.to_f64(),
            _ => self.as_int().map(|int| int as f64),
        }
    }

    /// Any Python number.
    pub fn as_complex(&self) -> Option<Complex64> {
        if let Value::Complex(z) = self { Some(*z) } else { self.as_float().map(Complex64::from) }
    }

    /// The length of a tuple, a list or a dict.
    #[inline]
    pub fn item_count(&self) -> Option<usize> {
        match self {
            Value::Tuple(tuple) => Some(tuple.len()),
            Value::List(list) => Some(list.borrow().len()),
            Value::Dict(dict) => Some(dict.len()),
            _ => None,
        }
    }

    /// A copy of the items of a tuple or a list.
    pub fn sequence_items(&self) -> Option<Vec<Value>> {
        match self.plain() {
            Value::Tuple(tuple) => Some(tuple.to_vec()),
            Value::List(list) => Some(list.borrow().clone()),
            _ => None,
        }
    }

    /// The arrays in this value and in the tuples, lists, dicts and instances within it, which may hold themselves.
    pub fn arrays(&self) -> Vec<Array> {
        self.arrays_among(usize::MAX).collect()
    }

    /// The same, one at a time, and among at most this many of their items.
    pub fn arrays_among(&self, most: usize) -> impl Iterator<Item = Array> + use<> {
        let (mut seen, mut open) = (FxHashSet::default(), vec![(Value::tuple([self.clone()]), 0)]);
        let next_item = move || {
            loop {
                let (container, position) = open.last_mut()?;
                let item = match container {
                    Value::Tuple(tuple) => tuple.get(*position).cloned(),
                    Value::List(list) => list.borrow().get(*position).cloned(),
                    Value::Dict(dict) => dict.item(*position).map(|(_, value)| value),
                    Value::Instance(instance) => instance.parts().nth(*position),
                    _ => None,
                };
                *position += 1;
                match item {
                    None => drop(open.pop()),
                    Some(Value::Array(array) | Value::LazyScalar(array)) => return Some(Some(array)),
                    Some(inner @ (Value::Tuple(_) | Value::List(_) | Value::Dict(_) | Value::Instance(_)))
                        if seen.insert(inner.address()) =>
                    {
                        open.push((inner, 0));
                        return Some(None);
                    }
                    Some(_) => {}
                }
            }
        };
        std::iter::from_fn(next_item).take(most).flatten()
    }

    #[inline]
    pub fn downcast<T: Object>(&self) -> Option<&T> {
        let Value::Object(object) = self else { return None };
        (&**object as &dyn std::any::Any).downcast_ref()
    }

    /// The address of a value that has one, which is its identity.
    pub fn address(&self) -> Option<usize> {
        self.allocation().map(|(address, _)| address)
    }

    /// How many references there are to such a value.
    pub fn references(&self) -> usize {
        self.allocation().map_or(0, |(_, count)| count)
    }

    /// That address, and how many references there are to it.
    #[inline]
    fn allocation(&self) -> Option<(usize, usize)> {
        fn of<T: ?Sized>(rc: &Rc<T>) -> Option<(usize, usize)> {
            Some((Rc::as_ptr(rc).addr(), Rc::strong_count(rc)))
        }
        match self {
            Value::Tuple(rc) => of(rc),
            Value::List(rc) => of(rc),
            Value::Dict(rc) => of(rc),
            Value::Range(rc) => of(rc),
            Value::Slice(rc) => of(rc),
            Value::Function(rc) => of(rc),
            Value::Native(rc) => of(rc),
            Value::Method(rc) => of(rc),
            Value::Module(rc) => of(rc),
            Value::Class(rc) => of(rc),
            Value::Instance(rc) => of(rc),
            Value::Iterator(rc) => of(rc),
            Value::Object(rc) => of(rc),
            _ => None,
        }
    }
}

macro_rules! conversions {
    ($($from:ty => |$name:pat_param| $value:expr;)*) => {
        $(impl From<$from> for Value {
            #[inline]
            fn from($name: $from) -> Value { $value }
        })*
    };
}

conversions! {
    () => |()| Value::None;
    bool => |flag| Value::Bool(flag);
    i32 => |int| Value::Int(int.into());
    i64 => |int| Value::Int(int);
    u64 => |int| i128::from(int).into();
    usize => |int| (int as i128).into();
    i128 => |int| i64::try_from(int).map_or_else(|_| Value::BigInt(Rc::new(int.into())), Value::Int);
    BigInt => |int| int.to_i64().map_or_else(|| Value::BigInt(Rc::new(int)), Value::Int);
    f64 => |float| Value::Float(float);
    Complex64 => |z| Value::Complex(z);
    &str => |text| Value::Str(text.into());
    String => |text| Value::Str(text.into());
    Rc<str> => |text| Value::Str((*text).into());
    Text => |text| Value::Str(text);
    Dict => |dict| Value::Dict(dict.shared());
    Rc<Class> => |class| Value::Class(class);
    Range => |range| Value::Range(Rc::new(range));
    char => |character| Value::Str(character.into());
    Array => |array| Value::Array(array);
    Scalar => |scalar| Value::Scalar(scalar);
    DType => |dtype| Value::DType(dtype);
}

impl<T: Into<Value>> From<Option<T>> for Value {
    fn from(option: Option<T>) -> Value {
        option.map_or(Value::None, Into::into)
    }
}

/// Shallow, since showing an array needs an interpreter.
impl std::fmt::Debug for Value {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Value::Bool(flag) => flag.fmt(f),
            Value::Int(int) => int.fmt(f),
            Value::BigInt(int) => int.fmt(f),
            Value::Float(float) => float.fmt(f),
            Value::Str(text) => text.fmt(f),
            _ => write!(f, "<{}>", self.type_name()),
        }
    }
}
