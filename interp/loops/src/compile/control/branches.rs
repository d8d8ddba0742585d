//! Choices between values: by a condition, or by the type that a value turns out to have.

use frit_gpu::Kind;
use frit_gpu::element::Num;

use crate::compile::Stop;
use crate::compile::symbols::{Number, Sym, Truth};
use crate::compile::{Compiler, Step};
use crate::formula::{Interval, point, within};
use crate::patterns::NumType;
use frit_interp::ErrorKind;

impl<'b> Compiler<'_, 'b> {
    /// `then` where `truth` holds, and `otherwise` elsewhere.
    pub fn branch(
        &mut self,
        truth: &Truth<'b>,
        then: impl FnOnce(&mut Self) -> Step<Sym<'b>>,
        otherwise: impl FnOnce(&mut Self) -> Step<Sym<'b>>,
    ) -> Step<Sym<'b>> {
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
        work: &mut dyn FnMut(&mut Self, &Sym<'b>) -> Step<Sym<'b>>,
    ) -> Step<Sym<'b>> {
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

    /// A program tests for `None` before it uses a value that may be so, which the compiler does not follow. So where
    /// `None` has no compiled form, that path fails, and the others are compiled.
    fn for_choice(
        &mut self,
        choice: &Sym<'b>,
        work: &mut dyn FnMut(&mut Self, &Sym<'b>) -> Step<Sym<'b>>,
    ) -> Step<Sym<'b>> {
        if choice.is_none() && self.lessons.refuses_none.contains(&self.span) {
            return Err(self.fail(ErrorKind::TypeError, "a value is None here, and cannot be used in this way"));
        }
        match self.at(self.span, |this| work(this, choice)) {
            // A pass that is out of date may fail only for that reason.
            Err(Stop::Unsupported(..)) if choice.is_none() && !self.is_stale => {
                self.is_stale = self.lessons.refuses_none.insert(self.span);
                Err(Stop::Unreachable)
            }
            result => result,
        }
    }

    /// The same for each combination of several values' types.
    pub fn split_all(
        &mut self,
        syms: &[Sym<'b>],
        work: &mut dyn FnMut(&mut Self, &[Sym<'b>]) -> Step<Sym<'b>>,
    ) -> Step<Sym<'b>> {
        let Some(varying) = syms.iter().position(|sym| matches!(sym, Sym::Either(..))) else { return work(self, syms) };
        self.split(&syms[varying], &mut |this, choice| {
            let mut syms = syms.to_vec();
            syms[varying] = choice.clone();
            this.split_all(&syms, work)
        })
    }

    /// One of two values that are both at hand.
    pub fn choose(&mut self, truth: &Truth<'b>, then: &Sym<'b>, otherwise: &Sym<'b>) -> Step<Sym<'b>> {
        if let (None, Sym::Number(a), Sym::Number(b)) = (truth.constant(), then, otherwise)
            && let Some(ty) = self.type_of_either(a, b)
        {
            return Ok(Sym::Number(match (a.cast(ty), b.cast(ty)) {
                (Number::Int(_, a), Number::Int(_, b)) => Number::Int(ty, self.select_int(truth, &a, &b)),
                (a, b) => Number::new(Num::select(truth.val, a.num(), b.num()), ty.weak),
            }));
        }
        self.branch(truth, |_| Ok(then.clone()), |_| Ok(otherwise.clone()))
    }

    /// One type for a choice between two numbers.
    pub fn type_of_either(&self, a: &Number<'b>, b: &Number<'b>) -> Option<NumType> {
        let typed = |number: &Number<'b>| (number.ty(), number.as_int().map(|int| self.bounds(&int)));
        self.common_type(typed(a), typed(b)).filter(|&ty| a.survives_as(ty) && b.survives_as(ty))
    }

    /// The one type for two numbers, if a Python number can take the other's.
    pub fn common_type(&self, a: (NumType, Option<Interval>), b: (NumType, Option<Interval>)) -> Option<NumType> {
        let adopts = |(from, bounds): (NumType, Option<Interval>), to: NumType| {
            from.weak
                && match (from.kind(), to.kind(), bounds) {
                    (Kind::Signed, Kind::Signed | Kind::Unsigned, Some(bounds)) => {
                        to.dtype.integer_range().is_some_and(|room| within(bounds, room))
                    }
                    (Kind::Signed, Kind::Float | Kind::Complex, Some(bounds)) => point(bounds).is_some(),
                    (Kind::Bool, to, _) => to == Kind::Bool,
                    (from, to, _) => from >= Kind::Float && from <= to,
                }
        };
        match () {
            _ if a.0 == b.0 => Some(a.0),
            _ if !self.is_parallel() => None,
            _ if adopts(a, b.0) => Some(b.0),
            _ => adopts(b, a.0).then_some(a.0),
        }
    }
}
