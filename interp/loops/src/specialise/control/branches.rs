//! Choices between values: by a condition, or by the type that a value turns out to have.

use frit_gpu::element::Num;
use frit_gpu::kernel::{Ty, Val};
use frit_interp::ErrorKind;

use crate::formula::hull;
use crate::inputs::NumType;
use crate::specialise::symbols::{Int, Number, Sym, Truth};
use crate::specialise::{Specialiser, Staged, Stop};

/// With more combinations of types than this, a branch costs less than computing every one.
const MOST_CASES: usize = 16;

impl<'b> Specialiser<'_, 'b> {
    /// `then` where `truth` holds, and `otherwise` elsewhere.
    pub fn branch(
        &mut self,
        truth: &Truth<'b>,
        then: impl FnOnce(&mut Self) -> Staged<Sym<'b>>,
        otherwise: impl FnOnce(&mut Self) -> Staged<Sym<'b>>,
    ) -> Staged<Sym<'b>> {
        self.merge(None, |this, end| {
            this.rejoin(None, |this, skip| {
                this.jump_if(&truth.negated(), skip, Sym::NONE)?;
                let value = then(this)?;
                this.jump(end, value)
            })?;
            otherwise(this)
        })
    }

    /// Compiles `work` for each type that the value may have.
    pub fn split(
        &mut self,
        sym: &Sym<'b>,
        work: &mut dyn FnMut(&mut Self, &Sym<'b>) -> Staged<Sym<'b>>,
    ) -> Staged<Sym<'b>> {
        let Sym::Either(tag, choices) = sym else { return work(self, sym) };
        let ((_, last), others) = choices.split_last().expect("there are several choices");
        self.merge(None, |this, end| {
            for (number, choice) in others {
                this.rejoin(None, |this, skip| {
                    this.jump_if(&Truth::new(tag.ne(*number)), skip, Sym::NONE)?;
                    let value = this.as_copy(number, |this| this.for_choice(choice, work))?;
                    this.jump(end, value)
                })?;
            }
            this.for_choice(last, work)
        })
    }

    /// A program may rule out `None` in a way that the specialiser does not follow. So where `None` has no compiled form,
    /// that path fails, and the others are compiled. In the library a `None` is meant, and is never taken for a mistake.
    fn for_choice(
        &mut self,
        choice: &Sym<'b>,
        work: &mut dyn FnMut(&mut Self, &Sym<'b>) -> Staged<Sym<'b>>,
    ) -> Staged<Sym<'b>> {
        if choice.is_none() && self.inferred.refuses_none.contains(&self.span) {
            return Err(self.fail(ErrorKind::TypeError, "a value is None here, and cannot be used in this way"));
        }
        match self.at(self.span, |this| work(this, choice)) {
            // A start that is out of date may fail only for that reason.
            Err(Stop::Unsupported(..)) if choice.is_none() && !self.is_stale && !self.frame.code.is_library => {
                self.is_stale = self.inferred.refuses_none.insert(self.span);
                Err(Stop::Unreachable)
            }
            result => result,
        }
    }

    /// The same for each combination of several values' types.
    pub fn split_all(
        &mut self,
        syms: &[Sym<'b>],
        work: &mut dyn FnMut(&mut Self, &[Sym<'b>]) -> Staged<Sym<'b>>,
    ) -> Staged<Sym<'b>> {
        let Some(varying) = syms.iter().position(|sym| matches!(sym, Sym::Either(..))) else { return work(self, syms) };
        self.split(&syms[varying], &mut |this, choice| {
            let mut syms = syms.to_vec();
            syms[varying] = choice.clone();
            this.split_all(&syms, work)
        })
    }

    /// The same with no branches, if the values are all numbers: every case is computed, and one is chosen. Cases that
    /// differ only in their types then come to the same code. `work` must give a number, by arithmetic and checks alone.
    pub fn split_numbers(
        &mut self,
        syms: &[Sym<'b>],
        work: &mut dyn FnMut(&mut Self, &[Sym<'b>]) -> Staged<Sym<'b>>,
    ) -> Staged<Sym<'b>> {
        if !syms.iter().any(|sym| matches!(sym, Sym::Either(..))) {
            return work(self, syms);
        }
        let each: Option<Vec<_>> = syms.iter().map(|sym| self.cases(self.b.bool(true), sym)).collect();
        let Some(each) = each.filter(|each| {
            each.iter().try_fold(1, |n, own| Some(n * own.len()).filter(|&n| n <= MOST_CASES)).is_some()
        }) else {
            return self.split_all(syms, work);
        };
        let combinations = each.iter().fold(vec![(self.b.bool(true), Vec::new())], |earlier, own| {
            let with = |(holds, numbers): &(Val<'b>, Vec<Sym<'b>>), (also, number): &(Val<'b>, Number<'b>)| {
                (*holds & *also, numbers.iter().cloned().chain([number.clone().into()]).collect())
            };
            earlier.iter().flat_map(|first| own.iter().map(move |next| with(first, next))).collect()
        });
        let mut results = Vec::new();
        for (holds, numbers) in combinations {
            match self.guarded(holds, |this| work(this, &numbers)) {
                Ok(result) => {
                    results.extend(self.cases(holds, &result).ok_or_else(|| self.unexpected("choosing", &result))?)
                }
                Err(Stop::Unreachable) => {}
                Err(stop) => return Err(stop),
            }
        }
        if results.is_empty() {
            return Err(self.fail(ErrorKind::TypeError, "an operation fails for every type of its operands"));
        }
        Ok(self.one_of(results))
    }

    /// Writes arithmetic whose result is wanted only where `holds`. Its checks fail only there.
    pub fn guarded<T>(&mut self, holds: Val<'b>, work: impl FnOnce(&mut Self) -> T) -> T {
        let (outer, facts) = (self.control.guard, self.state.facts.clone());
        self.control.guard = Some(outer.map_or(holds, |outer| outer & holds));
        let result = work(self);
        (self.control.guard, self.state.facts) = (outer, facts);
        result
    }

    /// Each number that the value may be, and where it is so within `holds`.
    fn cases(&self, holds: Val<'b>, sym: &Sym<'b>) -> Option<Vec<(Val<'b>, Number<'b>)>> {
        let is_chosen = |number: Option<u32>| match (sym, number) {
            (Sym::Either(tag, _), Some(number)) => holds & tag.eq(number),
            _ => holds,
        };
        Some(sym.numbers()?.into_iter().map(|(tag, number)| (is_chosen(tag), number)).collect())
    }

    /// The number whose condition holds, of which there is one.
    pub fn one_of(&mut self, cases: Vec<(Val<'b>, Number<'b>)>) -> Sym<'b> {
        let (mut choices, mut tag): (Vec<(NumType, Number<'b>)>, Option<Val<'b>>) = (Vec::new(), None);
        for (holds, number) in cases.into_iter().rev() {
            let position = choices.iter().position(|(ty, _)| *ty == number.ty()).unwrap_or(choices.len());
            match choices.get_mut(position) {
                Some((_, later)) => *later = self.select_number(holds, &number, later),
                None => choices.push((number.ty(), number)),
            }
            let own = self.b.int(Ty::U32, position as u32);
            tag = Some(tag.map_or(own, |later| holds.select(own, later)));
        }
        match (tag, &choices[..]) {
            (_, [(_, only)]) => only.clone().into(),
            (Some(tag), _) => Sym::Either(tag, (0..).zip(choices).map(|(i, (_, number))| (i, number.into())).collect()),
            (None, _) => Sym::Unbound,
        }
    }

    /// Both are of one type.
    fn select_number(&mut self, holds: Val<'b>, then: &Number<'b>, otherwise: &Number<'b>) -> Number<'b> {
        match (then, otherwise) {
            (Number::Int(ty, a), Number::Int(_, b)) if a.is(b) => {
                Number::Int(*ty, Int { bounds: hull(a.bounds, b.bounds), ..a.clone() })
            }
            (Number::Int(ty, a), Number::Int(_, b)) => Number::Int(*ty, self.select_int(&Truth::new(holds), a, b)),
            _ if then.is(otherwise) => then.clone(),
            _ => Number::new(Num::select(holds, then.num(), otherwise.num()), then.ty().weak),
        }
    }

    /// One of two values that are both at hand.
    pub fn choose(&mut self, truth: &Truth<'b>, then: &Sym<'b>, otherwise: &Sym<'b>) -> Staged<Sym<'b>> {
        if let (None, Some(a), Some(b)) =
            (truth.constant(), self.cases(truth.val, then), self.cases(!truth.val, otherwise))
        {
            return Ok(self.one_of([a, b].concat()));
        }
        self.branch(truth, |_| Ok(then.clone()), |_| Ok(otherwise.clone()))
    }
}
