//! Classes: the built-in ones, and those that a `class` statement makes.
//! Invariant: a class's name, bases and resolution order never change. A built-in class finds its members in the
//! registry, which loads each on first use; any other holds them in its namespace.

mod build;
mod builtin;
mod descriptors;
mod exception;
mod instance;
mod members;
mod mirror;
mod route;

use std::cell::{Cell, OnceCell};
use std::mem::take;
use std::rc::Rc;

pub(crate) use builtin::BuiltinClasses;
pub use descriptors::{ClassMethod, Property, Slot, StaticMethod, Super, TupleField};
pub(crate) use exception::Traceback;
use frit_gpu::DType;
pub use instance::Instance;
pub(crate) use instance::{Makers, check_initialised};
pub use members::{ClassMember, MemberKind};
pub use mirror::Mirror;
pub(crate) use route::Routes;

use crate::value::{Moving, Name, release};
use crate::{Dict, ErrorKind, Native, Value};

pub struct Class {
    /// No other class of this thread ever has it, as one may come to have the address.
    id: u64,
    pub name: Rc<str>,
    /// With the classes and functions around it: `Outer.Inner`.
    pub qualified_name: Rc<str>,
    pub module: Rc<str>,
    bases: Vec<Rc<Class>>,
    /// The method resolution order, after the class itself.
    ancestors: Vec<Rc<Class>>,
    body: Body,
    /// Whether instances have a `__dict__`, and whether they have slots.
    has_dict: bool,
    has_slots: bool,
    /// Whether one of its own members may come before an instance's `__dict__`: a property, a slot, `__setattr__`.
    intercepts: Cell<bool>,
    /// Whether it has `__abstractmethods__`, and so no instances.
    is_abstract: Cell<bool>,
    /// The position of [`Class::wrapped`] in the resolution order.
    wrapped: OnceCell<Option<usize>>,
    mirror: Option<Box<Mirror>>,
}

fn new_class_id() -> u64 {
    thread_local!(static NEXT: Cell<u64> = const { Cell::new(0) });
    NEXT.replace(NEXT.get() + 1)
}

/// The built-in classes whose subclasses keep a value of theirs in each instance.
pub(crate) const WRAPPED: [&str; 11] =
    ["int", "float", "complex", "str", "bytes", "tuple", "frozenset", "list", "dict", "set", "bytearray"];

enum Body {
    Builtin(BuiltinBody),
    Namespace(Rc<Dict>),
}

struct BuiltinBody {
    /// Tells the classes of one interpreter apart, for the caches of attributes.
    id: u32,
    /// Dotted, unless it is Python's own: `int`, `numpy.ndarray`.
    path: Rc<str>,
    /// The registry's table of its methods.
    table: Option<u32>,
    /// Lists of its special methods, without their underscores: `"len getitem"`.
    special_methods: &'static [&'static str],
    /// The same as one set, from its first use.
    special_words: OnceCell<rustc_hash::FxHashSet<&'static str>>,
    constructor: Option<Rc<Native>>,
    scalar_dtype: Option<DType>,
    error_kind: Option<ErrorKind>,
}

impl Class {
    pub fn bases(&self) -> &[Rc<Class>] {
        &self.bases
    }

    /// The class and its ancestors, in the order in which they are searched for a member.
    #[inline]
    pub fn mro(self: &Rc<Class>) -> impl Iterator<Item = &Rc<Class>> {
        std::iter::once(self).chain(&self.ancestors)
    }

    /// `issubclass(self, other)`
    #[inline]
    pub fn derives_from(self: &Rc<Class>, other: &Rc<Class>) -> bool {
        self.mro().any(|class| Rc::ptr_eq(class, other))
    }

    #[inline]
    fn builtin(&self) -> Option<&BuiltinBody> {
        if let Body::Builtin(body) = &self.body { Some(body) } else { None }
    }

    /// What calling a built-in class does, if that is a primitive.
    #[inline]
    pub(crate) fn constructor(&self) -> Option<&Rc<Native>> {
        self.builtin()?.constructor.as_ref()
    }

    /// What the `class` statement bound. A built-in class has none.
    #[inline]
    pub fn namespace(&self) -> Option<&Rc<Dict>> {
        if let Body::Namespace(namespace) = &self.body { Some(namespace) } else { None }
    }

    /// The name of a built-in class, with its module unless that is `builtins`: `int`, `numpy.ndarray`.
    pub fn builtin_path(&self) -> Option<&str> {
        Some(&self.builtin()?.path)
    }

    /// The dtype, if this is the class of its NumPy scalars.
    pub fn scalar_dtype(&self) -> Option<DType> {
        self.builtin()?.scalar_dtype
    }

    /// Which it is, if this is one of the built-in classes of exceptions.
    pub fn error_kind(&self) -> Option<ErrorKind> {
        self.builtin()?.error_kind
    }

    /// Whether its values are `Instance`s, as they are for `object`, the exceptions, and every class that is not built in.
    pub fn makes_instances(&self) -> bool {
        self.builtin().is_none_or(|body| body.error_kind.is_some() || self.bases.is_empty())
    }

    /// The one among `WRAPPED` that it is or derives from.
    pub fn wrapped(self: &Rc<Class>) -> Option<&Rc<Class>> {
        let is_wrapped = |class: &Rc<Class>| class.builtin_path().is_some_and(|path| WRAPPED.contains(&path));
        self.mro().nth((*self.wrapped.get_or_init(|| self.mro().position(is_wrapped)))?)
    }

    /// Whether an annotation may give it parameters, as in `list[int]`.
    pub(crate) fn is_generic(self: &Rc<Class>) -> bool {
        let generic =
            ["list", "tuple", "dict", "set", "frozenset", "type", "numpy.ndarray", "numpy.dtype", "numpy.number"];
        self.mro().any(|class| class.builtin_path().is_some_and(|path| generic.contains(&path)))
    }

    /// Whether a `class` statement gave this class or an ancestor a member of this name.
    #[inline]
    pub fn defines(self: &Rc<Class>, name: &str) -> bool {
        self.defined(name).is_some()
    }

    /// Whether an instance may give another class as its `__class__`, as a proxy does.
    pub fn may_be_proxy(self: &Rc<Class>) -> bool {
        self.defines("__class__") || self.defines("__getattribute__")
    }

    /// That member, as it was bound.
    #[inline]
    pub fn defined(self: &Rc<Class>, name: &str) -> Option<Value> {
        // A built-in class has only built-in ancestors.
        self.namespace()?;
        let hash = Dict::hash_of(name);
        self.mro().find_map(|class| class.namespace()?.get_hashed(hash, name))
    }

    #[inline]
    pub(crate) fn defined_as(self: &Rc<Class>, name: &Name) -> Option<Value> {
        let own = |class: &Class| class.namespace()?.get_named(name);
        own(self).or_else(|| self.ancestors.iter().find_map(|class| own(class))).map(Moving::into_value)
    }

    /// As `repr` gives it: `int`, `__main__.Outer.Inner`.
    pub fn full_name(&self) -> String {
        match &*self.module {
            "builtins" => self.qualified_name.to_string(),
            module => format!("{module}.{}", self.qualified_name),
        }
    }

    /// Each reference that it holds to another class, repeats included.
    pub(crate) fn related(&self) -> impl Iterator<Item = &Rc<Class>> {
        self.bases.iter().chain(&self.ancestors)
    }
}

impl Drop for Class {
    fn drop(&mut self) {
        release((take(&mut self.bases), take(&mut self.ancestors)));
    }
}

/// The C3 order of the ancestors of a class with these bases: each class comes before its own bases, and bases stay in
/// the order written. There may be no such order.
fn linearise(bases: &[Rc<Class>]) -> Option<Vec<Rc<Class>>> {
    if let [only] = bases {
        return Some(only.mro().cloned().collect());
    }
    // Each is reversed, so that its next class is its last.
    let mut orders: Vec<Vec<&Rc<Class>>> = bases.iter().map(|base| base.mro().collect()).collect();
    orders.push(bases.iter().collect());
    orders.iter_mut().for_each(|order| order.reverse());
    let mut later = rustc_hash::FxHashMap::<*const Class, usize>::default();
    for class in orders.iter().flat_map(|order| order.iter().rev().skip(1)) {
        *later.entry(Rc::as_ptr(class)).or_default() += 1;
    }
    let mut merged = Vec::new();
    while orders.iter().any(|order| !order.is_empty()) {
        let is_free = |class: &&Rc<Class>| later.get(&Rc::as_ptr(class)).is_none_or(|&count| count == 0);
        let next = orders.iter().filter_map(|order| order.last().copied()).find(is_free)?;
        for order in &mut orders {
            if order.pop_if(|class| Rc::ptr_eq(class, next)).is_some()
                && let Some(head) = order.last()
            {
                later.entry(Rc::as_ptr(head)).and_modify(|count| *count -= 1);
            }
        }
        merged.push(next.clone());
    }
    Some(merged)
}
