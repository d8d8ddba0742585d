//! Equality, order, identity and membership.
//! Invariant: containers compare within `limits::DATA_DEPTH`, so one that holds itself is an error and no overflow.

use std::cmp::Ordering;

use crate::number;
use crate::{CompareOp, Interpreter, Operand, Range, Result, Value, arrays, bail};

impl CompareOp {
    /// Whether the comparison is true of two values in this order; NaN has none.
    #[inline]
    pub fn accepts(self, order: Option<Ordering>) -> bool {
        let Some(order) = order else { return self == CompareOp::Ne };
        // A bit each for greater, equal and less, which takes no jump.
        let accepted: u8 = match self {
            CompareOp::Eq => 0b010,
            CompareOp::Ne => 0b101,
            CompareOp::Lt => 0b001,
            CompareOp::Le => 0b011,
            CompareOp::Gt => 0b100,
            CompareOp::Ge => 0b110,
        };
        accepted >> (order as i8 + 1) & 1 == 1
    }

    /// The comparison that means the same with its sides swapped.
    pub fn mirrored(self) -> CompareOp {
        match self {
            CompareOp::Lt => CompareOp::Gt,
            CompareOp::Le => CompareOp::Ge,
            CompareOp::Gt => CompareOp::Lt,
            CompareOp::Ge => CompareOp::Le,
            same => same,
        }
    }
}

impl Value {
    /// `self is other`. Numbers and strings have no address, so equal ones of one type count as the same.
    pub fn is(&self, other: &Value) -> bool {
        match (self, other) {
            (Value::None, Value::None) | (Value::Ellipsis, Value::Ellipsis) => true,
            (Value::NotImplemented, Value::NotImplemented) => true,
            (Value::Bool(a), Value::Bool(b)) => a == b,
            (Value::Int(a), Value::Int(b)) => a == b,
            (Value::BigInt(a), Value::BigInt(b)) => a == b,
            (Value::Float(a), Value::Float(b)) => a.to_bits() == b.to_bits(),
            (Value::Complex(a), Value::Complex(b)) => a == b,
            (Value::Str(a), Value::Str(b)) => a == b,
            _ if self.is_numpy() && other.is_numpy() => arrays::is_same(self, other),
            _ => self.address().is_some_and(|address| other.address() == Some(address)),
        }
    }

    /// The item of a list or a tuple at `position`.
    pub(crate) fn item_at(&self, position: usize) -> Option<Value> {
        match self {
            Value::List(list) => list.get(position),
            Value::Tuple(tuple) => tuple.get(position).cloned(),
            _ => None,
        }
    }
}

/// The order of two integers, floats or strings, or of two short tuples of them, which takes no code and cannot fail.
/// `None` for anything else, and for NaN.
#[inline]
pub fn simple_order(left: &Value, right: &Value) -> Option<Ordering> {
    /// Longer tuples are compared where an interrupt is heard.
    const SHORT: usize = 16;
    #[inline(always)]
    fn of_items(left: &Value, right: &Value) -> Option<Ordering> {
        match (left, right) {
            (Value::Int(a), Value::Int(b)) => Some(a.cmp(b)),
            (Value::Float(a), Value::Float(b)) => a.partial_cmp(b),
            (Value::Str(a), Value::Str(b)) => Some(if a == b { Ordering::Equal } else { (**a).cmp(b) }),
            _ => None,
        }
    }
    match (left, right) {
        (Value::Tuple(a), Value::Tuple(b)) if a.len() <= SHORT => {
            let mut orders = a.iter().zip(b.iter()).map(|(a, b)| of_items(a, b));
            orders.find(|order| *order != Some(Ordering::Equal)).unwrap_or(Some(a.len().cmp(&b.len())))
        }
        _ => of_items(left, right),
    }
}

impl Range {
    /// The one range that stands for all those with the same items.
    pub(super) fn canonical(&self) -> Range {
        let len = self.len();
        let (start, stop) = if len == 0 { (1, 0) } else { (self.start, self.at(len - 1)) };
        Range::new(start, stop, if len > 1 { self.step } else { 1 })
    }
}

impl Interpreter {
    pub fn compare(&mut self, op: CompareOp, left: impl Into<Operand>, right: impl Into<Operand>) -> Result<Value> {
        let (left, right): (Operand, Operand) = (left.into(), right.into());
        if (left.value.as_instance().is_some() || right.value.as_instance().is_some())
            && let Some(result) = self.special_compare(op, &left.value, &right.value)?
        {
            return Ok(result);
        }
        let (left, right) = (left.plain(), right.plain());
        for (this, other, op) in [(&left.value, &right.value, op), (&right.value, &left.value, op.mirrored())] {
            if let Value::Object(object) = this
                && let Some(result) = object.compare(self, op, other)?
            {
                return Ok(result);
            }
        }
        if left.value.is_numpy() || right.value.is_numpy() {
            return arrays::compare(self, op, left, right);
        }
        self.compare_plain(op, &left.value, &right.value).map(Value::Bool)
    }

    /// The truth of a comparison.
    #[inline]
    pub fn holds(&mut self, op: CompareOp, left: &Value, right: &Value) -> Result<bool> {
        simple_order(left, right)
            .map_or_else(|| self.holds_by_any_rule(op, left, right), |order| Ok(op.accepts(Some(order))))
    }

    fn holds_by_any_rule(&mut self, op: CompareOp, left: &Value, right: &Value) -> Result<bool> {
        if let Some(order) = number::order(left, right) {
            return Ok(op.accepts(order));
        }
        if left.is_numpy_scalar() && right.is_numpy_scalar() {
            // The answer is wanted on the host, so fetching both sides beats launching a kernel.
            let [left, right] = [left, right].map(|side| self.untraced(|this| this.to_python(side)));
            if let Some(order) = number::order(&left?, &right?) {
                return Ok(op.accepts(order));
            }
        }
        let result = self.compare(op, left.clone(), right.clone())?;
        self.truth(&result)
    }

    /// Equality as containers use it: a value equals itself, even NaN or an array.
    #[inline]
    pub fn equals(&mut self, left: &Value, right: &Value) -> Result<bool> {
        Ok(match (left, right) {
            (Value::Int(a), Value::Int(b)) => a == b,
            (Value::Str(a), Value::Str(b)) => a == b,
            _ => left.is(right) || self.holds(CompareOp::Eq, left, right)?,
        })
    }

    fn compare_plain(&mut self, op: CompareOp, left: &Value, right: &Value) -> Result<bool> {
        if let Some(order) = number::order(left, right) {
            return Ok(op.accepts(order));
        }
        match (left, right) {
            (Value::Str(a), Value::Str(b)) => Ok(op.accepts(Some((**a).cmp(b)))),
            (Value::List(_), Value::List(_)) | (Value::Tuple(_), Value::Tuple(_)) => {
                self.nested("comparing", |interp| interp.compare_sequences(op, left, right))
            }
            _ if matches!(op, CompareOp::Eq | CompareOp::Ne) => {
                Ok(self.nested("comparing", |interp| interp.unordered_equals(left, right))? == (op == CompareOp::Eq))
            }
            _ => {
                let (symbol, a, b) = (op.symbol(), left.type_name(), right.type_name());
                bail!(TypeError, "'{symbol}' not supported between instances of '{a}' and '{b}'")
            }
        }
    }

    fn compare_sequences(&mut self, op: CompareOp, left: &Value, right: &Value) -> Result<bool> {
        self.check_interrupt()?;
        let is_equality = matches!(op, CompareOp::Eq | CompareOp::Ne);
        let mut position = 0;
        loop {
            match (left.item_at(position), right.item_at(position)) {
                (Some(a), Some(b)) if self.equals(&a, &b)? => position += 1,
                (Some(_), Some(_)) if is_equality => return Ok(op == CompareOp::Ne),
                (Some(a), Some(b)) => return self.holds(op, &a, &b),
                (a, b) => return Ok(op.accepts(Some(a.is_some().cmp(&b.is_some())))),
            }
        }
    }

    fn unordered_equals(&mut self, left: &Value, right: &Value) -> Result<bool> {
        Ok(match (left, right) {
            (Value::Complex(z), int @ (Value::Int(_) | Value::BigInt(_)))
            | (int @ (Value::Int(_) | Value::BigInt(_)), Value::Complex(z)) => {
                z.im == 0.0 && crate::number::order(&z.re.into(), int) == Some(Some(std::cmp::Ordering::Equal))
            }
            (Value::Complex(z), other) | (other, Value::Complex(z)) => other.as_complex() == Some(*z),
            (Value::Range(a), Value::Range(b)) => a.canonical() == b.canonical(),
            (Value::Slice(a), Value::Slice(b)) => {
                self.equals(&a.start, &b.start)? && self.equals(&a.stop, &b.stop)? && self.equals(&a.step, &b.step)?
            }
            (Value::Method(a), Value::Method(b)) => a.receiver.is(&b.receiver) && a.function.is(&b.function),
            (Value::Dict(a), Value::Dict(b)) if a.len() == b.len() => {
                self.check_interrupt()?;
                for (key, value) in a.items() {
                    match b.get(&self.key_in(b, &key)?) {
                        Some(other) if self.equals(&value, &other)? => {}
                        _ => return Ok(false),
                    }
                }
                true
            }
            _ => left.is(right),
        })
    }

    /// `item in container`
    pub fn contains(&mut self, container: &Value, item: &Value) -> Result<bool> {
        let container = container.plain_for("__contains__");
        match container {
            Value::Str(text) => match item.plain() {
                Value::Str(part) => return Ok(text.has(part)),
                _ => bail!(TypeError, "'in <string>' requires string as left operand, not {}", item.type_name()),
            },
            Value::Dict(dict) => return Ok(dict.get(&self.key_in(dict, item)?).is_some()),
            Value::Range(range) if !matches!(item, Value::Array(_) | Value::Instance(_)) => {
                let Ok(crate::Key::Int(int)) = self.own_key(item) else { return Ok(false) };
                let (offset, step) = (i128::from(int) - i128::from(range.start), i128::from(range.step));
                return Ok(offset % step == 0 && (0..range.len().into()).contains(&(offset / step)));
            }
            Value::Instance(_) => {
                if let Some(found) = self.call_special(container, "__contains__", [item.clone()])? {
                    return self.truth(&found);
                }
            }
            Value::Object(object) => {
                if let Some(found) = object.contains(self, item)? {
                    return Ok(found);
                }
            }
            _ if container.is_numpy() => return arrays::contains(self, container, item),
            _ => {}
        }
        if let Some(found) = self.call_class_hook(container, "__class_contains__", || [item.clone()].into())? {
            return self.truth(&found);
        }
        let mut candidates = self.iterate(container)?;
        while let Some(candidate) = candidates.next(self)? {
            self.check_interrupt()?;
            if self.equals(&candidate, item)? {
                return Ok(true);
            }
        }
        Ok(false)
    }
}
