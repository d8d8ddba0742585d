//! The special methods of instances, tried in the interpreter's order (`ops/special.rs`).
//!
//! Invariant: where the answer would hang on more than the two classes, the loop is not compiled.

use std::rc::Rc;

use frit_gpu::DType;
use frit_interp::{BinaryOp, Class, CompareOp, Value};

use super::Args;
use crate::inputs::Path;
use crate::recipe::Compound;
use crate::specialise::symbols::Sym;
use crate::specialise::{Specialiser, Staged, unsupported};

impl<'b> Specialiser<'_, 'b> {
    /// The methods by which a subclass of a tuple or a number could show NumPy something else.
    pub const NUMPY_HOOKS: &'static [&'static str] = &["__array__", "__float__", "__int__", "__index__"];

    /// `None` also if the class does not define the method.
    pub fn call_special(&mut self, instance: &Sym<'b>, name: &str, args: Args<'b>) -> Staged<Option<Sym<'b>>> {
        let Some(class) = self.class_of(instance) else { return Ok(None) };
        let Some(member) = self.defined(&class, name)? else { return Ok(None) };
        self.bound_member(member, instance, &class).and_then(|method| self.call(&method, args)).map(Some)
    }

    /// The tuple or the number inside an instance whose class defines none of these methods. Anything else stays as it is.
    pub fn plain_for(&mut self, sym: &Sym<'b>, methods: &[&str]) -> Staged<Sym<'b>> {
        let Some(class) = self.class_of(sym).filter(|class| class.wrapped().is_some()) else { return Ok(sym.clone()) };
        for name in methods {
            if self.defined(&class, name)?.is_some() {
                return Ok(sym.clone());
            }
        }
        match sym {
            &Sym::Outer(input) => self.present(Path::Payload(input)),
            Sym::Record(_, items) => Ok(items[0].clone()),
            _ => Ok(sym.clone()),
        }
    }

    /// What gives the items of an iterable.
    pub fn iterable(&mut self, sym: &Sym<'b>) -> Staged<Sym<'b>> {
        match self.call_special(sym, "__iter__", Args::default())? {
            Some(iterator) if iterator.identity().is_some() && iterator.items().is_none() => Ok(iterator),
            Some(other) => Err(self.unexpected("an __iter__ that gives", &other)),
            None => self.plain_for(sym, &[]),
        }
    }

    pub fn has_instance(&self, syms: &[&Sym<'b>]) -> bool {
        syms.iter().any(|sym| match sym {
            Sym::Either(_, choices) => choices.iter().any(|(_, choice)| self.class_of(choice).is_some()),
            _ => self.class_of(sym).is_some(),
        })
    }

    pub fn special_binary(&mut self, op: BinaryOp, a: &Sym<'b>, b: &Sym<'b>) -> Staged<Sym<'b>> {
        let [method, reflected, _] = op.special_methods();
        self.split_all(&[a.clone(), b.clone()], &mut |this, pair| {
            if !this.has_instance(&[&pair[0], &pair[1]]) {
                return this.binary(op, &pair[0], &pair[1]);
            }
            match this.first_answer([method, reflected], &pair[0], &pair[1], false)? {
                Some(result) => Ok(result),
                None => this.payloads([method, reflected], pair).and_then(|[a, b]| this.binary(op, &a, &b)),
            }
        })
    }

    pub fn special_compare(&mut self, op: CompareOp, a: &Sym<'b>, b: &Sym<'b>) -> Staged<Sym<'b>> {
        let names = [op.special_method(), op.mirrored().special_method()];
        self.split_all(&[a.clone(), b.clone()], &mut |this, pair| {
            let classes: Vec<_> = pair.iter().filter_map(|sym| this.class_of(sym)).collect();
            if classes.is_empty() {
                return this.compare(op, &pair[0], &pair[1]);
            }
            if op == CompareOp::Ne && !this.is_defined(&classes, "__ne__")? && this.is_defined(&classes, "__eq__")? {
                let is_equal = this.special_compare(CompareOp::Eq, &pair[0], &pair[1])?;
                return Ok(this.truth(&is_equal)?.negated().into());
            }
            if let Some(result) = this.first_answer(names, &pair[0], &pair[1], true)? {
                return Ok(result);
            }
            if !matches!(op, CompareOp::Eq | CompareOp::Ne) || classes.iter().any(|class| class.wrapped().is_some()) {
                return this.payloads(names, pair).and_then(|[a, b]| this.compare(op, &a, &b));
            }
            let is_same = this.identical(&pair[0], &pair[1]).and_then(|is_same| this.truth(&is_same))?;
            Ok(if op == CompareOp::Eq { is_same } else { is_same.negated() }.into())
        })
    }

    fn is_defined(&mut self, classes: &[Rc<Class>], name: &str) -> Staged<bool> {
        classes.iter().try_fold(false, |is_found, class| Ok(self.defined(class, name)?.is_some() || is_found))
    }

    fn payloads(&mut self, [method, reflected]: [&str; 2], pair: &[Sym<'b>]) -> Staged<[Sym<'b>; 2]> {
        let plain = [self.plain_for(&pair[0], &[method])?, self.plain_for(&pair[1], &[reflected])?];
        match plain.iter().find(|sym| self.class_of(sym).is_some()) {
            Some(instance) => Err(self.unexpected(method, instance)),
            None => Ok(plain),
        }
    }

    /// `a.method(b)`, or else `b.reflected(a)`.
    fn first_answer(
        &mut self,
        [method, reflected]: [&str; 2],
        a: &Sym<'b>,
        b: &Sym<'b>,
        is_comparison: bool,
    ) -> Staged<Option<Sym<'b>>> {
        let (left, right) = (self.class_of(a), self.class_of(b));
        let is_one_class = left.as_ref().zip(right.as_ref()).is_some_and(|(left, right)| Rc::ptr_eq(left, right));
        if let (Some(left), Some(right), false) = (&left, &right, is_one_class)
            && right.derives_from(left)
            && self.defined(right, reflected)?.is_some()
        {
            unsupported!(self, "a subclass on the right of an operator has no compiled form");
        }
        if let Some(result) = self.answer(a, method, b)? {
            return Ok(Some(result));
        }
        let Some(right) = right.filter(|_| is_comparison || !is_one_class) else { return Ok(None) };
        // NumPy takes the operation over if it can make an array, and otherwise passes a Python number.
        let is_passed = match a {
            Sym::Number(number) if !number.ty().weak => {
                let is_sequence =
                    right.wrapped().is_some() || right.defines("__getitem__") || right.defines("__array__");
                number.ty().dtype == DType::Float64 && !is_sequence
            }
            _ => !a.is_array() && left.is_none_or(|left| left.wrapped().is_none()),
        };
        if !is_passed && (right.wrapped().is_none() || self.defined(&right, reflected)?.is_some()) {
            unsupported!(self, "{reflected} of a {} has no compiled form for this operand", right.name);
        }
        self.answer(b, reflected, a)
    }

    /// `None` also for `NotImplemented`.
    pub(super) fn answer(&mut self, instance: &Sym<'b>, method: &str, other: &Sym<'b>) -> Staged<Option<Sym<'b>>> {
        let declines = |sym: &Sym<'b>| matches!(sym, Sym::Known(Value::NotImplemented));
        match self.call_special(instance, method, vec![other.clone()].into())? {
            Some(Sym::Either(_, choices)) if choices.iter().any(|(_, choice)| declines(choice)) => {
                unsupported!(self, "{method} returns NotImplemented for only some values")
            }
            answer => Ok(answer.filter(|answer| !declines(answer))),
        }
    }

    /// A value with the same truth.
    pub(super) fn special_truth(&mut self, instance: &Sym<'b>) -> Staged<Sym<'b>> {
        let answer = match self.call_special(instance, "__bool__", Args::default())? {
            Some(flag) if flag.element_type() == Some(crate::inputs::NumType::BOOL) => Some(flag),
            Some(other) => return Err(self.unexpected("a __bool__ that gives", &other)),
            None => self.special_length(instance)?,
        };
        let plain = answer.map_or_else(|| self.plain_for(instance, &[]), Ok)?;
        Ok(if self.class_of(&plain).is_some() { self.int(1).into() } else { plain })
    }

    pub fn special_length(&mut self, instance: &Sym<'b>) -> Staged<Option<Sym<'b>>> {
        let Some(length) = self.call_special(instance, "__len__", Args::default())? else { return Ok(None) };
        let length = self.index_number(&length)?;
        let is_negative = self.compare_ints(CompareOp::Lt, &length, &self.int(0));
        self.check(&is_negative, frit_interp::ErrorKind::ValueError, "__len__() should return >= 0", &[])?;
        Ok(Some(length.into()))
    }

    /// `a is b`, where one is an instance. A frozen record may be a copy of the other.
    pub(super) fn is_same_instance(&mut self, a: &Sym<'b>, b: &Sym<'b>) -> Staged<Sym<'b>> {
        let is_frozen =
            |sym: &Sym<'b>| sym.identity().is_some_and(|identity| self.control.frozen.contains_key(&identity));
        match (a, b) {
            (&Sym::Outer(a), &Sym::Outer(b)) => self.present(Path::Same(a, b)),
            (Sym::Record(Compound::Instance(_), _), Sym::Record(..)) if is_frozen(a) || is_frozen(b) => {
                Err(self.unexpected("'is' on", a))
            }
            _ if a.is_array() || b.is_array() || a.items().is_some() || b.items().is_some() => {
                Err(self.unexpected("'is' on", a))
            }
            _ => Ok(self.flag(a.identity().is_some() && a.identity() == b.identity())),
        }
    }
}
