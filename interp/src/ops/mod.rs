//! Python's rules for values: operators, comparison, conversion, indexing, attributes and text.
//! Invariant: an instance or an `Object` is asked first, then anything of NumPy's goes to `arrays`, and the rest is as in CPython.

mod attribute;
mod compare;
mod convert;
mod format;
mod index;
mod keys;
mod percent;
mod repr;
mod special;

use std::rc::Rc;

pub use compare::simple_order;
pub use format::float_repr;
pub use index::SliceRange;

use crate::number;
use crate::{
    BinaryOp, Dict, Error, ErrorKind, Instance, Interpreter, Result, Text, Tuple, UnaryOp, Value, arrays, error, limits,
};

/// One side of an operator.
#[derive(Clone, Debug)]
pub struct Operand {
    pub value: Value,
    /// Written in the source, so the same at every run: a kernel may bake it in.
    pub is_literal: bool,
}

impl Operand {
    /// See `Value::plain`.
    #[inline]
    fn plain(self) -> Operand {
        if let Value::Instance(_) = self.value { self.value.plain().clone().into() } else { self }
    }
}

impl From<Value> for Operand {
    fn from(value: Value) -> Operand {
        Operand { value, is_literal: false }
    }
}

fn is_pythons_list(value: &Value) -> bool {
    let shown_as = value.as_instance().and_then(|instance| instance.class().mirror()?.shown_as.as_ref());
    shown_as.is_some_and(|class| &*class.name == "list")
}

/// Whether only Python knows if `target op= right` changes the target, as when a table is added to an array.
fn decides_in_python(target: &Value, right: &Value) -> bool {
    let is_container =
        |object: &Value| !matches!(object, Value::Object(_)) || matches!(object.type_name(), "set" | "bytearray");
    let mirror = right.as_instance().and_then(|instance| instance.class().mirror());
    mirror.is_some_and(|mirror| !mirror.suits_frit) && is_container(target) && !is_pythons_list(right)
}

impl Interpreter {
    pub fn binary(&mut self, op: BinaryOp, left: impl Into<Operand>, right: impl Into<Operand>) -> Result<Value> {
        self.apply(op, left.into(), right.into()).map_err(|error| with_power_advice(error, op))
    }

    fn apply(&mut self, op: BinaryOp, left: Operand, right: Operand) -> Result<Value> {
        let (a, b) = (&left.value, &right.value);
        if (a.as_instance().is_some() || b.as_instance().is_some())
            && !matches!((op, a), (BinaryOp::Mod, Value::Str(_)))
        {
            let [method, reflected, _] = op.special_methods();
            if let Some(result) = self.special_binary([method, reflected], a, b)? {
                return Ok(result);
            }
            if !std::ptr::eq(a, a.plain()) || !std::ptr::eq(b, b.plain()) {
                let right = if let (BinaryOp::Mod, Value::Str(_)) = (op, a.plain()) { right } else { right.plain() };
                return self.apply(op, left.plain(), right);
            }
        }
        for (this, other, reflected) in [(a, b, false), (b, a, true)] {
            if let Value::Object(object) = this
                && let Some(result) = object.binary(self, op, other, reflected)?
            {
                return Ok(result);
            }
        }
        let is_sequence = |value: &Value| matches!(value, Value::Str(_) | Value::List(_) | Value::Tuple(_));
        match (op, a, b) {
            (BinaryOp::Mod, Value::Str(template), _) => self.percent_format(template, b, false),
            (BinaryOp::Mul, sequence, count) | (BinaryOp::Mul, count, sequence)
                if is_sequence(sequence) && (count.as_int().is_some() || count.is_numpy_scalar()) =>
            {
                repeat(sequence, self.to_index(count)?.max(0) as usize)
            }
            _ if a.is_numpy() || b.is_numpy() => arrays::binary(self, op, left, right),
            (BinaryOp::Add, Value::Str(a), Value::Str(b)) => Text::joined(a, b).map(Value::Str),
            (BinaryOp::Add, Value::List(a), Value::List(b)) => Ok(Value::list(joined(&a.borrow(), &b.borrow())?)),
            (BinaryOp::Add, Value::Tuple(a), Value::Tuple(b)) => Ok(Tuple::from_vec(joined(a, b)?)),
            (BinaryOp::BitOr, Value::Dict(_), Value::Dict(_)) => {
                let merged = Dict::default();
                self.update_dict(&merged, a)?;
                self.update_dict(&merged, b)?;
                Ok(merged.into())
            }
            (BinaryOp::BitOr, Value::Class(_), Value::Class(_) | Value::None)
            | (BinaryOp::BitOr, Value::None, Value::Class(_)) => {
                let union = self.builtin("typing._union")?;
                self.call(&union, [left.value, right.value])
            }
            _ => number::binary(op, a, b).unwrap_or_else(|| Err(unsupported(op.symbol(), a, b))),
        }
    }

    /// `target op= right`, giving the value to assign back.
    pub fn in_place(&mut self, op: BinaryOp, target: Value, right: Operand) -> Result<Value> {
        let reflects = |instance: &Rc<Instance>| match &target {
            Value::Array(_) => instance.outranks_arrays() && !right.value.is_array_subclass(),
            _ => instance.class().defines(op.special_methods()[1]),
        };
        match (op, &target) {
            (_, Value::Instance(_)) => {
                let result = self.offer(&target, op.special_methods()[2], &right.value)?;
                return result.map_or_else(|| self.binary(op, target, right), Ok);
            }
            (BinaryOp::BitOr, Value::Dict(dict)) => self.update_dict(dict, &right.value)?,
            (_, Value::Array(_) | Value::List(_) | Value::Object(_)) if decides_in_python(&target, &right.value) => {
                let args = [op.special_methods()[2].into(), target.clone(), right.value];
                return Ok(self.ask_python("in_place", args)?.unwrap_or(target));
            }
            (BinaryOp::Add, Value::List(list)) if is_pythons_list(&right.value) => {
                list.extend(self.collect(&right.value)?)?;
            }
            _ if right.value.as_instance().is_some_and(reflects) => return self.binary(op, target, right),
            // Python asks NumPy before it extends or repeats a list, and NumPy makes an array of the two.
            (BinaryOp::Add, Value::List(_)) if right.value.is_numpy() => return self.binary(op, target, right),
            (BinaryOp::Mul, Value::List(_)) if matches!(right.value, Value::Array(_)) => {
                return self.binary(op, target, right);
            }
            (BinaryOp::Add, Value::List(list)) => list.extend(self.collect(&right.value)?)?,
            (BinaryOp::Mul, Value::List(list)) => {
                let count = self.to_index(&right.value)?.max(0) as usize;
                let items = repeated(&list.borrow(), count)?;
                list.replace(items);
            }
            (_, Value::Object(object)) if object.update(self, op, &right.value)? => {}
            _ if target.is_numpy() && !matches!(right.value, Value::Object(_)) => {
                return arrays::in_place(self, op, target, right).map_err(|error| with_power_advice(error, op));
            }
            _ => return self.binary(op, target, right),
        }
        Ok(target)
    }

    pub fn unary(&mut self, op: UnaryOp, operand: Value) -> Result<Value> {
        let result = match &operand {
            Value::Instance(_) => self.call_special(&operand, op.special_method(), [])?,
            _ if operand.is_numpy() => return arrays::unary(self, op, operand),
            _ => number::unary(op, &operand).transpose()?,
        };
        result.ok_or_else(|| error!(TypeError, "bad operand type for unary {}: '{}'", op.symbol(), operand.type_name()))
    }

    /// Adds the items of a dict, of an object with `keys`, or of an iterable of pairs.
    pub fn update_dict(&mut self, dict: &Dict, source: &Value) -> Result<()> {
        let insert = |interp: &mut Interpreter, (key, value)| dict.insert(interp.key_in(dict, &key)?, key, value);
        if let Value::Dict(source) = source.plain_for("__iter__") {
            return source.items().try_for_each(|item| insert(self, item));
        }
        if matches!(source, Value::Instance(_) | Value::Object(_))
            && let Some(keys) = self.find_attribute(source, "keys")?
        {
            let keys = self.call(&keys, [])?;
            return self.collect(&keys)?.into_iter().try_for_each(|key| {
                let value = self.get_item(source, &key)?;
                insert(self, (key, value))
            });
        }
        let mut pairs = self.iterate(source)?;
        while let Some(pair) = pairs.next(self)? {
            let pair: [Value; 2] = self.collect(&pair)?.try_into().map_err(|items: Vec<Value>| {
                error!(ValueError, "a dict is made of pairs, but an item has length {}", items.len())
            })?;
            insert(self, pair.into())?;
        }
        Ok(())
    }
}

#[cold]
fn with_power_advice(error: Error, op: BinaryOp) -> Error {
    if op == BinaryOp::BitXor && error.kind() == ErrorKind::TypeError {
        return error.with_help("^ is exclusive or; a power is written with **");
    }
    error
}

#[cold]
pub(crate) fn unsupported(symbol: &str, left: &Value, right: &Value) -> Error {
    let (a, b) = (left.type_name(), right.type_name());
    let error = error!(TypeError, "unsupported operand type(s) for {symbol}: '{a}' and '{b}'");
    match (symbol, left, right) {
        (_, Value::Instance(_), _) | (_, _, Value::Instance(_)) => error,
        _ if left.is_callable() || right.is_callable() => error.with_help("to call a function, add round brackets"),
        ("+", Value::Str(_), _) | ("+", _, Value::Str(_)) => {
            error.with_help("to put a value in a string, write f\"text {value}\"")
        }
        (_, Value::List(_), _) | (_, _, Value::List(_)) => {
            error.with_help("for arithmetic on each item, make the list an array first: array(items)")
        }
        _ => error,
    }
}

fn joined(first: &[Value], second: &[Value]) -> Result<Vec<Value>> {
    let mut items = Vec::new();
    limits::reserve_items(&mut items, first.len() + second.len())?;
    items.extend(first.iter().chain(second).cloned());
    Ok(items)
}

fn repeated(once: &[Value], count: usize) -> Result<Vec<Value>> {
    let (mut items, total) = (Vec::new(), once.len().saturating_mul(count));
    limits::reserve_items(&mut items, total)?;
    items.extend(once.iter().cycle().take(total).cloned());
    Ok(items)
}

fn repeat(sequence: &Value, count: usize) -> Result<Value> {
    match sequence {
        Value::List(list) => Ok(Value::list(repeated(&list.borrow(), count)?)),
        Value::Tuple(tuple) => Ok(Tuple::from_vec(repeated(tuple, count)?)),
        _ => {
            let once = sequence.as_str().unwrap_or_default();
            limits::reserve_text(&mut String::new(), once.len().saturating_mul(count))?;
            Ok(once.repeat(count).into())
        }
    }
}
