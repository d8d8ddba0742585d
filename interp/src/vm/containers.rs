//! Builds tuples, lists, dicts and f-strings, and unpacks iterables.
//! Invariant: an iterable that is unpacked is counted before any target changes.

use smallvec::SmallVec;

use super::frame::Register;
use super::operands::Cursor;
use crate::code::{Item, Operand, Place, Reg};
use crate::limits::{push_text, reserve_items};
use crate::value::Moving;
use crate::{Dict, ErrorKind, Interpreter, Result, Set, Tuple, Value, bail, error};

/// Most f-strings fit in this many bytes, and so are not moved as they grow.
const USUAL_LINE: usize = 64;

impl Interpreter {
    pub(super) fn items(&mut self, at: Cursor<'_>, items: &[Item]) -> Result<Vec<Value>> {
        let mut values = Vec::with_capacity(items.len());
        for item in items {
            let value = self.value(at, item.value)?;
            if item.is_starred {
                self.extend(&mut values, &value)?;
            } else {
                reserve_items(&mut values, 1)?;
                Moving::new(value).push_onto(&mut values);
            }
        }
        Ok(values)
    }

    #[inline(never)]
    pub(super) fn run_tuple(&mut self, at: Cursor<'_>, dst: Place, items: &[Item]) -> Result<()> {
        self.blame(at.span());
        let tuple = Moving::of(match items.len() <= Tuple::SHORT && !items.iter().any(|item| item.is_starred) {
            true => Tuple::short(items.len(), |places| {
                items
                    .iter()
                    .zip(places)
                    .try_for_each(|(item, place)| self.fetch(at, item.value).map(|value| value.fill(place)))
            }),
            false => self.items(at, items).map(Tuple::from_vec),
        })?;
        self.put(dst, tuple);
        Ok(())
    }

    pub(super) fn make_dict(&mut self, at: Cursor<'_>, items: &[(Option<Operand>, Operand)]) -> Result<Value> {
        let dict = Dict::default();
        for &(key, value) in items {
            if let Some(key) = key
                && let Some((Value::Str(name), item)) =
                    self.peek_both(at, key, value).filter(|_| !dict.has_opaque_keys())
            {
                dict.copy_in(&name.into(), item)?;
                self.spend(key);
                self.spend(value);
                continue;
            }
            match (key.map(|key| self.value(at, key)).transpose()?, self.value(at, value)?) {
                (Some(key), value) => dict.insert(self.key_in(&dict, &key)?, key, value)?,
                (None, mapping) => {
                    let mapping = Value::Dict(self.spread_mapping(mapping)?);
                    self.update_dict(&dict, &mapping)?
                }
            }
        }
        Ok(dict.into())
    }

    /// The items of `**mapping`.
    pub(super) fn spread_mapping(&mut self, mapping: Value) -> Result<std::rc::Rc<Dict>> {
        if let Value::Dict(dict) = mapping {
            return Ok(dict);
        }
        if self.find_attribute(&mapping, "keys")?.is_none() {
            bail!(TypeError, "the value after ** must be a mapping, not {}", mapping.type_name());
        }
        let dict = Dict::default();
        self.update_dict(&dict, &mapping).map(|()| dict.shared())
    }

    pub(super) fn make_set(&mut self, at: Cursor<'_>, items: &[Item]) -> Result<Value> {
        let values = Value::list(self.items(at, items)?);
        let set = Set::of(self, &values, false)?;
        // CPython builds such a display twice as a constant and then copies it, which can change the order of its items.
        let is_constant = items.len() > 2 && items.iter().all(|item| item.value.is_literal() && !item.is_starred);
        if is_constant {
            return Set::of(self, &Value::list(set.items()), false)?.copy(self, false).map(Value::object);
        }
        Ok(Value::object(set))
    }

    #[inline(never)]
    pub(super) fn append(&mut self, at: Cursor<'_>, list: Reg, value: Operand) -> Result<()> {
        self.blame(at.span());
        let value = self.value(at, value)?;
        match self.register(list) {
            Register::Own(Value::List(list)) => list.push(value),
            Register::Own(set)
                if let set = set.clone()
                    && let Some(set) = set.downcast::<Set>() =>
            {
                set.add(self, value)
            }
            _ => unreachable!("a comprehension has its list or its set"),
        }
    }

    pub(super) fn insert(&mut self, at: Cursor<'_>, dict: Reg, key: Operand, value: Operand) -> Result<()> {
        let (key, value) = (self.value(at, key)?, self.value(at, value)?);
        let Register::Own(Value::Dict(dict)) = self.register(dict) else {
            unreachable!("a comprehension has its dict")
        };
        let dict = dict.clone();
        dict.insert(self.key_in(&dict, &key)?, key, value)
    }

    #[inline(never)]
    pub(super) fn unpack(&mut self, at: Cursor<'_>, dsts: &[Place], star: Option<u32>, value: Operand) -> Result<()> {
        match self.value(at, value)? {
            Value::Tuple(items) if star.is_none() && items.len() == dsts.len() => {
                for (&dst, item) in dsts.iter().zip(items.iter()) {
                    self.put(dst, Moving::cloned(item));
                }
            }
            Value::List(list) if star.is_none() && list.borrow().len() == dsts.len() => {
                dsts.iter()
                    .zip(0..)
                    .for_each(|(&dst, position)| self.write(dst, list.get(position).unwrap_or_default()));
            }
            value => {
                self.blame(at.span());
                let items = self.unpacked(&value, dsts.len(), star)?;
                dsts.iter().zip(items).for_each(|(&dst, item)| self.write(dst, item));
            }
        }
        Ok(())
    }

    /// One value for each target; a starred one gets a list.
    fn unpacked(&mut self, value: &Value, wanted: usize, star: Option<u32>) -> Result<SmallVec<[Value; 4]>> {
        let mut iter = self.iterate(value).map_err(|error| match error.kind() {
            ErrorKind::TypeError => error!(TypeError, "cannot unpack non-iterable {} object", value.type_name()),
            _ => error,
        })?;
        if let Some(star) = star.map(|star| star as usize) {
            let mut items = self.collect(&Value::iterator("iterator", iter))?;
            let Some(spare) = (items.len() + 1).checked_sub(wanted) else {
                bail!(
                    ValueError,
                    "not enough values to unpack (expected at least {}, got {})",
                    wanted - 1,
                    items.len()
                );
            };
            let after = items.split_off(star + spare);
            let before: Vec<Value> = items.drain(..star).collect();
            return Ok(before.into_iter().chain([Value::list(items)]).chain(after).collect());
        }
        let mut items = SmallVec::new();
        while let Some(item) = iter.next(self)? {
            if items.len() == wanted {
                bail!(ValueError, "too many values to unpack (expected {wanted})");
            }
            items.push(item);
        }
        if items.len() < wanted {
            bail!(ValueError, "not enough values to unpack (expected {wanted}, got {})", items.len());
        }
        Ok(items)
    }

    pub(super) fn format_field(
        &mut self,
        at: Cursor<'_>,
        value: Operand,
        conversion: Option<char>,
        spec: Option<Operand>,
    ) -> Result<Value> {
        let (value, spec) = (self.value(at, value)?, spec.map(|spec| self.value(at, spec)).transpose()?);
        let shown = match conversion {
            Some(how) => self.converted(&value, how)?.into(),
            None => value,
        };
        match (&shown, spec.as_ref().and_then(Value::as_str).unwrap_or_default()) {
            (Value::Str(_), "") => Ok(shown),
            (&Value::Int(int), "") => Ok(Value::Str(int.into())),
            (_, spec) => self.format(&shown, spec).map(Value::from),
        }
    }

    pub(super) fn concatenate(&mut self, at: Cursor<'_>, parts: &[Operand]) -> Result<Value> {
        if let [only] = *parts {
            return self.value(at, only);
        }
        let mut text = String::with_capacity(USUAL_LINE);
        for &part in parts {
            push_text(&mut text, self.value(at, part)?.as_str().unwrap_or_default())?;
        }
        Ok(text.into())
    }
}
