//! Dicts, which compiled code only reads. One that the loop makes has constant keys.

use std::rc::Rc;

use crate::inputs::{MOST_ITEMS, Path, Pattern};
use crate::recipe::Compound;
use crate::specialise::builtins::text_of;
use crate::specialise::symbols::{Sym, Truth};
use crate::specialise::{Specialiser, Staged, unsupported};
use frit_interp::code::{Operand, Pc};

impl<'b> Specialiser<'_, 'b> {
    pub fn is_dict(&self, sym: &Sym<'b>) -> bool {
        match *sym {
            Sym::Outer(input) => self.inferred.inputs[input].pattern == Pattern::Dict,
            _ => matches!(sym, Sym::Record(Compound::Dict, _)),
        }
    }

    /// `{"key": value, ...}`
    pub(super) fn new_dict(&mut self, pc: Pc, pairs: &[(Option<Operand>, Operand)]) -> Staged<Sym<'b>> {
        let (mut keys, mut values) = (Vec::<Sym<'b>>::new(), Vec::new());
        for (key, value) in pairs {
            let key = key.map_or(Ok(Sym::NONE), |key| self.operand_at(pc, key))?;
            if text_of(&key).is_none() || keys.iter().any(|other| text_of(other) == text_of(&key)) {
                unsupported!(self, "the keys of a dict that the loop makes must be different constant strings");
            }
            keys.push(key);
            values.push(self.operand_at(pc, *value).and_then(|value| self.stored(value))?);
        }
        Ok(Sym::record(Compound::Dict, [Sym::tuple(keys), Sym::tuple(values)]))
    }

    /// A tuple of the keys, and one of the values.
    pub fn entries(&mut self, dict: &Sym<'b>) -> Staged<[Sym<'b>; 2]> {
        match *dict {
            Sym::Record(Compound::Dict, ref parts) => Ok([parts[0].clone(), parts[1].clone()]),
            Sym::Outer(input) => match [self.input(Path::Keys(input))?, self.input(Path::Values(input))?] {
                [Sym::Unbound, _] => {
                    unsupported!(self, "a dict of more than {MOST_ITEMS} items can only be read by a constant key")
                }
                entries => Ok(entries),
            },
            _ => Err(self.unexpected("taking keys from", dict)),
        }
    }

    /// `dict[key]`
    pub(super) fn look_up(&mut self, dict: &Sym<'b>, key: &Sym<'b>) -> Staged<Sym<'b>> {
        if let (&Sym::Outer(input), Some(key)) = (dict, self.known_value(key)) {
            return self.present(Path::Item(input, key));
        }
        let [keys, values] = self.entries(dict)?;
        self.call_form("builtins._look_up", &[keys, values, key.clone()])
    }

    /// `key in dict`
    pub(super) fn has_key(&mut self, dict: &Sym<'b>, key: &Sym<'b>) -> Staged<Sym<'b>> {
        if let (&Sym::Outer(input), Some(key)) = (dict, self.known_value(key)) {
            let is_missing = matches!(self.input(Path::Item(input, key))?, Sym::Unbound);
            return Ok(Truth::new(self.b.bool(!is_missing)).into());
        }
        let [keys, _] = self.entries(dict)?;
        self.call_form("builtins._contains", &[keys, key.clone()])
    }

    /// The arguments that `**dict` stands for.
    pub fn keywords_of(&mut self, dict: &Sym<'b>) -> Staged<Vec<(Rc<str>, Sym<'b>)>> {
        let [keys, values] = self.entries(dict)?;
        let pairs = self.fixed_items(&keys)?.into_iter().zip(self.fixed_items(&values)?);
        let keywords = pairs.map(|(key, value)| Some((text_of(&key)?.into(), value))).collect::<Option<_>>();
        keywords.ok_or_else(|| self.unsupported("'**' needs keys that are constant strings".into()))
    }
}
