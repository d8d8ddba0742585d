//! Python's protocols for instances: which special methods an operation tries, and in what order.
//! Invariant: a special method is looked up in the class and never in the instance. Each function here gives `None`
//! when no method applies, and leaves the default, or the error, to its caller.

use std::rc::Rc;

use frit_gpu::DType;

use crate::registry::Member;
use crate::{
    BinaryOp, CallArgs, Class, ClassMember, CompareOp, ErrorKind, Instance, Interpreter, Iter, Result, UnaryOp, Value,
    arrays, bail, error,
};

impl BinaryOp {
    /// The names of its special method, of the reflected one, and of the one that works in place.
    pub fn special_methods(self) -> [&'static str; 3] {
        macro_rules! names {
            ($stem:literal) => {
                [concat!("__", $stem, "__"), concat!("__r", $stem, "__"), concat!("__i", $stem, "__")]
            };
        }
        match self {
            BinaryOp::Add => names!("add"),
            BinaryOp::Sub => names!("sub"),
            BinaryOp::Mul => names!("mul"),
            BinaryOp::Div => names!("truediv"),
            BinaryOp::FloorDiv => names!("floordiv"),
            BinaryOp::Mod => names!("mod"),
            BinaryOp::Pow => names!("pow"),
            BinaryOp::MatMul => names!("matmul"),
            BinaryOp::BitAnd => names!("and"),
            BinaryOp::BitOr => names!("or"),
            BinaryOp::BitXor => names!("xor"),
            BinaryOp::Shl => names!("lshift"),
            BinaryOp::Shr => names!("rshift"),
        }
    }
}

impl UnaryOp {
    pub fn special_method(self) -> &'static str {
        match self {
            UnaryOp::Neg => "__neg__",
            UnaryOp::Pos => "__pos__",
            UnaryOp::Invert => "__invert__",
        }
    }
}

impl CompareOp {
    pub fn special_method(self) -> &'static str {
        match self {
            CompareOp::Eq => "__eq__",
            CompareOp::Ne => "__ne__",
            CompareOp::Lt => "__lt__",
            CompareOp::Le => "__le__",
            CompareOp::Gt => "__gt__",
            CompareOp::Ge => "__ge__",
        }
    }
}

impl Instance {
    /// Whether an array on the left of an operator leaves the operation to this instance.
    pub(super) fn outranks_arrays(&self) -> bool {
        self.class().defines("__array_ufunc__") || self.class().defines("__array_priority__")
    }
}

/// Whether both are instances, and the class of `right` derives from that of `left` without being it. Any of Python's
/// counts so beside one of frit's matrices, which do not know them.
fn is_more_derived(left: &Value, right: &Value) -> bool {
    let (Value::Instance(left), Value::Instance(right)) = (left, right) else { return false };
    (!Rc::ptr_eq(left.class(), right.class()) && right.class().derives_from(left.class()))
        || (right.foreign().is_some() && left.class().is_numeric())
}

impl Interpreter {
    /// Calls a special method of an instance, unless it has only that of `object`.
    #[inline]
    pub fn call_special(&mut self, object: &Value, name: &str, args: impl Into<CallArgs>) -> Result<Option<Value>> {
        let Value::Instance(instance) = object else { return Ok(None) };
        match self.overriding_member(instance.class(), name)? {
            None => Ok(None),
            Some(member) if member.value.is_none() => bail!(TypeError, "'{}' object has no {name}", object.type_name()),
            Some(member) => self.call_member(member, object, instance.class(), &mut args.into()).map(Some),
        }
    }

    /// Calls one of the class methods by which the library does what a metaclass does in Python, such as `__class_iter__`.
    pub fn call_class_hook(
        &mut self,
        class: &Value,
        name: &str,
        args: impl FnOnce() -> CallArgs,
    ) -> Result<Option<Value>> {
        if !class.as_class().is_some_and(|class| class.defines(name)) {
            return Ok(None);
        }
        let method = self.attribute(class, name)?;
        self.call_hook(&method, &mut args()).map(Some)
    }

    pub(crate) fn call_member(
        &mut self,
        member: ClassMember,
        object: &Value,
        class: &Rc<Class>,
        args: &mut CallArgs,
    ) -> Result<Value> {
        match self.bind_member(member, Some(object), class)? {
            Member::Plain(callee) => self.call_hook(&callee, args),
            Member::Method(function) => {
                args.push_front(object);
                self.call_hook(&function, args)
            }
        }
    }

    /// Calls what a class holds. Anything but a function has no frame to count, and might lead back here for ever.
    pub(crate) fn call_hook(&mut self, callee: &Value, args: &mut CallArgs) -> Result<Value> {
        match callee {
            Value::Function(_) => self.call_with(callee, args),
            _ => self.nested("calling", |interp| interp.call_with(callee, args)),
        }
    }

    /// Calls a special method that may answer `NotImplemented`.
    pub(super) fn offer(&mut self, object: &Value, name: &str, other: &Value) -> Result<Option<Value>> {
        Ok(self.call_special(object, name, [other.clone()])?.filter(|result| !matches!(result, Value::NotImplemented)))
    }

    /// `left.method(right)` or `right.reflected(left)`, whichever answers first.
    pub fn special_binary(
        &mut self,
        [method, reflected]: [&str; 2],
        left: &Value,
        right: &Value,
    ) -> Result<Option<Value>> {
        let (left_class, right_class) = (self.class_of(left), self.class_of(right));
        let may_reflect = !Rc::ptr_eq(&left_class, &right_class);
        let is_overridden = || match (left_class.defined(reflected), right_class.defined(reflected)) {
            (Some(inherited), Some(own)) => !own.is(&inherited),
            (_, own) => own.is_some(),
        };
        let reflects_first = is_more_derived(left, right) && is_overridden();
        if reflects_first && let Some(result) = self.offer(right, reflected, left)? {
            return Ok(Some(result));
        }
        match self.offer(left, method, right)? {
            None if may_reflect && !reflects_first => match self.left_for_reflection(left, right, reflected)? {
                Some(left) => self.offer(right, reflected, &left),
                None => Ok(None),
            },
            result => Ok(result),
        }
    }

    /// What the reflected method of `right` is given. NumPy does not call it for what it can make an array of, and
    /// otherwise calls it once for each element, as a Python number.
    fn left_for_reflection(&mut self, left: &Value, right: &Value, reflected: &str) -> Result<Option<Value>> {
        let Value::Instance(instance) = right else { return Ok(None) };
        Ok(match arrays::dtype_of(left) {
            _ if instance.outranks_arrays() => Some(left.clone()),
            // A number times a tensor is a tensor.
            _ if instance.foreign().is_some() && left.is_numpy_scalar() && instance.class().defines(reflected) => {
                Some(left.clone())
            }
            Some(_) if instance.payload().is_some() => None,
            None => Some(left.clone()),
            Some(_) if instance.is_array_like() || !instance.class().defines(reflected) => None,
            Some(_) if matches!(left, Value::Array(array) if array.rank() > 0) => {
                let name = right.type_name();
                return Err(error!(TypeError, "NumPy would make an array of '{name}' objects here, and frit has none")
                    .with_help(format!(
                        "to have {reflected} take the whole array, set __array_ufunc__ = None in {name}"
                    )));
            }
            // These are Python numbers already, and may stay on the device.
            Some(DType::Float64 | DType::Complex128) if left.is_numpy_scalar() => Some(left.clone()),
            Some(_) => Some(self.to_python(left)?),
        })
    }

    pub(super) fn special_compare(&mut self, op: CompareOp, left: &Value, right: &Value) -> Result<Option<Value>> {
        let reflects_first = is_more_derived(left, right);
        if reflects_first && let Some(result) = self.offer_comparison(op.mirrored(), right, left)? {
            return Ok(Some(result));
        }
        let asked = if op == CompareOp::Ne { CompareOp::Eq } else { op.mirrored() };
        match self.offer_comparison(op, left, right)? {
            None if !reflects_first => match self.left_for_reflection(left, right, asked.special_method())? {
                Some(left) => self.offer_comparison(op.mirrored(), right, &left),
                None => Ok(None),
            },
            result => Ok(result),
        }
    }

    fn offer_comparison(&mut self, op: CompareOp, object: &Value, other: &Value) -> Result<Option<Value>> {
        if op == CompareOp::Ne && object.as_instance().is_some_and(|instance| !instance.class().defines("__ne__")) {
            return self.negated_equality(object, other);
        }
        self.offer(object, op.special_method(), other)
    }

    /// What `object.__ne__` gives.
    pub fn negated_equality(&mut self, object: &Value, other: &Value) -> Result<Option<Value>> {
        self.offer(object, "__eq__", other)?.map(|is_equal| Ok((!self.truth(&is_equal)?).into())).transpose()
    }

    /// Calls a conversion, such as `__float__`, whose result must be of a built-in class.
    pub fn special_conversion(&mut self, object: &Value, name: &str, wanted: &str) -> Result<Option<Value>> {
        let Some(result) = self.call_special(object, name, [])? else { return Ok(None) };
        if !self.class_of(&result).derives_from(&self.builtin_class(wanted)) {
            bail!(TypeError, "{name} returned non-{wanted} (type {})", result.type_name());
        }
        self.to_python(result.plain()).map(Some)
    }

    pub(super) fn special_length(&mut self, object: &Value) -> Result<Option<usize>> {
        let Some(length) = self.call_special(object, "__len__", [])? else { return Ok(None) };
        let length = self.nested("calling", |interp| interp.to_index(&length))?;
        usize::try_from(length).map(Some).map_err(|_| error!(ValueError, "__len__() should return >= 0"))
    }

    pub(super) fn special_truth(&mut self, object: &Value) -> Result<bool> {
        match self.special_conversion(object, "__bool__", "bool")? {
            Some(flag) => self.truth(&flag),
            None => Ok(self.special_length(object)? != Some(0)),
        }
    }

    /// What `iter` gives for an instance: an iterator, or an instance that has `__next__`.
    pub fn special_iterator(&mut self, object: &Value) -> Result<Option<Value>> {
        match self.call_special(object, "__iter__", [])? {
            Some(iterator @ Value::Iterator(_)) => Ok(Some(iterator)),
            Some(iterator) if iterator.as_instance().is_some_and(|own| own.class().defines("__next__")) => {
                Ok(Some(iterator))
            }
            Some(other) => Err(error!(TypeError, "iter() returned non-iterator of type '{}'", other.type_name())
                .with_help("in __iter__, write return iter(items)")),
            None if object.as_instance().is_some_and(|instance| instance.class().defines("__getitem__")) => {
                Ok(Some(Value::iterator("iterator", Iter::by_index(object.clone(), 0..))))
            }
            None => Ok(None),
        }
    }

    pub(super) fn special_iterate(&mut self, object: &Value) -> Result<Option<Iter>> {
        Ok(match self.special_iterator(object)? {
            Some(iterator @ Value::Instance(_)) => Some(Iter::from_fn(move |interp| {
                let item = interp.call_special(&iterator, "__next__", []);
                interp.ended_by_stop(item)
            })),
            Some(iterator) => Some(self.iterate(&iterator)?),
            None => None,
        })
    }
}

impl Iter {
    /// Reads the items of a sequence at these positions, until it has no such item.
    pub fn by_index(sequence: Value, mut positions: impl Iterator<Item = usize> + 'static) -> Iter {
        Iter::from_fn(move |interp| match positions.next().map(|at| interp.get_item(&sequence, &at.into())) {
            Some(Err(error)) if error.is(ErrorKind::IndexError) || error.is(ErrorKind::StopIteration) => Ok(None),
            item => item.transpose(),
        })
    }
}
