//! Tests: truth, `is` and `in`.

use frit_gpu::DType;

use crate::inputs::NumType;
use crate::recipe::Compound;
use crate::specialise::symbols::{Number, Sym, Truth};
use crate::specialise::{Specialiser, Staged};
use frit_interp::code::Comparison;
use frit_interp::{CompareOp, Value};

impl<'b> Specialiser<'_, 'b> {
    pub(super) fn comparison(&mut self, comparison: Comparison, a: &Sym<'b>, b: &Sym<'b>) -> Staged<Sym<'b>> {
        let holds = match comparison {
            Comparison::Rich(op) => return self.compare(op, a, b),
            Comparison::Is | Comparison::IsNot if let Some(truth) = is_choice(a, b) => truth.into(),
            Comparison::Is | Comparison::IsNot => {
                self.split_all(&[a.clone(), b.clone()], &mut |this, pair| this.identical(&pair[0], &pair[1]))?
            }
            Comparison::In | Comparison::NotIn => self.contains(b, a)?,
        };
        let truth = self.truth(&holds)?;
        Ok(if matches!(comparison, Comparison::Is | Comparison::In) { truth } else { truth.negated() }.into())
    }

    pub(super) fn identical(&mut self, a: &Sym<'b>, b: &Sym<'b>) -> Staged<Sym<'b>> {
        let is_flag = |sym: &Sym<'b>| matches!(sym, Sym::Number(number) if number.ty() == NumType::BOOL);
        let is_same = match (a, b) {
            (running @ Sym::Running(_), _) | (_, running @ Sym::Running(_)) => {
                return Err(self.unexpected("'is' on", running));
            }
            _ if self.has_instance(&[a, b]) => return self.is_same_instance(a, b),
            _ if is_flag(a) && is_flag(b) => return self.compare(CompareOp::Eq, a, b),
            (Sym::Known(a), Sym::Known(b)) => a.is(b),
            (Sym::Known(Value::None | Value::Ellipsis | Value::Class(_)), _)
            | (_, Sym::Known(Value::None | Value::Ellipsis | Value::Class(_))) => false,
            _ if is_flag(a) || is_flag(b) => false,
            (Sym::Known(Value::DType(_)), _) | (_, Sym::Known(Value::DType(_))) => false,
            _ => return Err(self.unexpected("'is' on", a)),
        };
        Ok(Truth::new(self.b.bool(is_same)).into())
    }

    fn contains(&mut self, container: &Sym<'b>, item: &Sym<'b>) -> Staged<Sym<'b>> {
        if let Some(answer) = self.call_special(container, "__contains__", vec![item.clone()].into())? {
            return Ok(answer);
        }
        let container = &self.plain_for(container, &[])?;
        match (self.known_value(container), self.known_value(item)) {
            _ if self.is_dict(container) => self.has_key(container, item),
            (Some(container), Some(item)) => {
                let found = self.interp.contains(&container, &item);
                Ok(Truth::new(self.b.bool(self.or_fail(found)?)).into())
            }
            _ if container.has_characters() => {
                let codes = vec![self.codes(container)?, self.codes(item)?];
                self.call_form("builtins._contains_text", &codes)
            }
            _ => self.call_form("builtins._contains", &[container.clone(), item.clone()]),
        }
    }

    pub fn truth_of(&mut self, number: &Number<'b>) -> Truth<'b> {
        match number {
            Number::Bool(_, truth) => truth.clone(),
            Number::Int(_, int) => self.compare_ints(CompareOp::Ne, int, &self.int(0)),
            Number::Inexact(_, num) => Truth::new(num.cast(DType::Bool).re),
        }
    }

    pub fn truth(&mut self, sym: &Sym<'b>) -> Staged<Truth<'b>> {
        if self.has_instance(&[sym]) {
            let plain = self.split(sym, &mut |this, sym| match this.class_of(sym) {
                Some(_) => this.special_truth(sym),
                None => Ok(sym.clone()),
            })?;
            return self.truth(&plain);
        }
        let truth = self.split_numbers(std::slice::from_ref(sym), &mut |this, syms| {
            let sym = &syms[0];
            let known = match sym {
                Sym::Number(number) => return Ok(this.truth_of(number).into()),
                Sym::Known(value) => this.interp.truth(value)?,
                Sym::Closure(_) | Sym::Generator(_) | Sym::Record(Compound::Bound, _) => true,
                Sym::Record(Compound::Dict, parts) => parts[0].items().is_some_and(|keys| !keys.is_empty()),
                Sym::Record(Compound::Tuple | Compound::List, items) => !items.is_empty(),
                _ if sym.is_array() && sym.extents().is_empty() => {
                    return this.element(sym, &[]).map(|element| this.truth_of(&element).into());
                }
                _ if matches!(sym, Sym::Record(Compound::Characters, _)) || sym.is_table() => {
                    return this.length(sym).map(|length| this.truth_of(&length.into()).into());
                }
                _ => return Err(this.unexpected("the truth of", sym)),
            };
            Ok(Truth::new(this.b.bool(known)).into())
        })?;
        let Sym::Number(number) = truth else { unreachable!("booleans merge into a boolean") };
        Ok(self.truth_of(&number))
    }
}

/// `a is None`, or `a is ...`, where that is one of the choices for `a`. A branch on it then rules out the others.
fn is_choice<'b>(a: &Sym<'b>, b: &Sym<'b>) -> Option<Truth<'b>> {
    let (Sym::Either(tag, choices), Sym::Known(marker @ (Value::None | Value::Ellipsis))) = (a, b) else { return None };
    let (number, _) = choices.iter().find(|(_, choice)| matches!(choice, Sym::Known(known) if known.is(marker)))?;
    let is_followed = |(_, choice): &(u32, Sym<'b>)| !matches!(choice, Sym::Running(_));
    choices
        .iter()
        .all(is_followed)
        .then(|| Truth { choice: Some((tag.id(), *number, true)), ..Truth::new(tag.eq(*number)) })
}
