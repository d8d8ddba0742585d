//! Scalars from outside that a parallel loop only adds to, or multiplies, masks, minimises or maximises.
//!
//! Every variable that the loop assigns starts as a `Running`, which stands for its value from earlier iterations.
//! Invariant: that may collect terms and go back into the same variable; any other use needs the iterations in order.

use std::rc::Rc;

use frit_gpu::{Func, Kind, Reduction};
use frit_interp::{BinaryOp, CompareOp};

use crate::Refusal;
use crate::inputs::{NumType, Path};
use crate::nest::{Accumulator, Cause, Node};
use crate::specialise::scalars::uniform_signature;
use crate::specialise::symbols::{Number, Running, Sym, Term, Truth};
use crate::specialise::{Specialiser, Staged, Stop, unsupported};

/// Terms smaller than this cannot overflow a sum before the loop has run for hours.
const SMALL_TERM: i128 = 1 << 16;

impl<'b> Specialiser<'_, 'b> {
    pub fn carried(&self, variable: usize) -> Stop {
        let Refusal(reason, span) = Refusal::carried(&self.variables[variable].name, self.users_span());
        Stop::Unsupported(reason, span)
    }

    /// For a read that some paths reach with no assignment in this iteration. A program may know that none is taken.
    pub fn check_not_carried(&mut self, is_carried: &Truth<'b>, variable: usize) -> Staged<()> {
        let Refusal(reason, _) = Refusal::carried(&self.variables[variable].name, self.users_span());
        self.check(is_carried, Cause::Dependence, &reason, &[])
    }

    pub fn version_of(&self, variable: usize) -> u32 {
        self.control.versions.get(&variable).copied().unwrap_or(0)
    }

    fn with_term(&mut self, running: &Sym<'b>, how: Option<Term>, term: &Sym<'b>) -> Staged<Sym<'b>> {
        let Sym::Running(running) = running else { unreachable!("the caller matched it") };
        match (how, term) {
            (Some(how), _) if term.numbers().is_some() => {
                let terms = running.terms.iter().cloned().chain([(how, term.clone())]).collect();
                Ok(Sym::Running(Rc::new(Running { terms, ..**running })))
            }
            (Some(_), Sym::Array(_) | Sym::Lazy(_)) => {
                unsupported!(self, "a variable that sums arrays must be an array, updated with +=")
            }
            _ => Err(self.carried(running.variable)),
        }
    }

    pub fn running_binary(&mut self, op: BinaryOp, a: &Sym<'b>, b: &Sym<'b>) -> Staged<Sym<'b>> {
        let is_first = matches!(a, Sym::Running(_));
        let how = match op {
            BinaryOp::Add => Some(Term::Reduced(Reduction::Sum)),
            BinaryOp::Sub if is_first => Some(Term::Subtracted),
            BinaryOp::Mul => Some(Term::Reduced(Reduction::Product)),
            BinaryOp::BitAnd => Some(Term::Reduced(Reduction::And)),
            BinaryOp::BitOr => Some(Term::Reduced(Reduction::Or)),
            BinaryOp::BitXor => Some(Term::Reduced(Reduction::Xor)),
            _ => None,
        };
        if is_first { self.with_term(a, how, b) } else { self.with_term(b, how, a) }
    }

    /// Python's `max(a, b)` or `min(a, b)`, where one is a running value.
    pub fn running_extreme(&mut self, is_max: bool, a: &Sym<'b>, b: &Sym<'b>) -> Staged<Sym<'b>> {
        if let Sym::Running(_) = a {
            return self.with_term(a, Some(Term::Beats(if is_max { CompareOp::Gt } else { CompareOp::Lt })), b);
        }
        // The first argument stays unless it is beaten, so a NaN there would wipe out all that came before it.
        if a.numbers().is_some() {
            let is_nan = self.compare(CompareOp::Ne, a, a).and_then(|is_nan| self.truth(&is_nan))?;
            self.check(&is_nan, Cause::Dependence, "the first argument of min or max is a NaN", &[])?;
        }
        self.with_term(b, Some(Term::Beats(if is_max { CompareOp::Ge } else { CompareOp::Le })), a)
    }

    pub fn running_ufunc(&mut self, func: Func, running: &Sym<'b>, term: &Sym<'b>) -> Staged<Sym<'b>> {
        let reduction = match func {
            Func::Maximum => Some(Reduction::Max),
            Func::Minimum => Some(Reduction::Min),
            _ => None,
        };
        self.with_term(running, reduction.map(Term::Reduced), term)
    }

    /// Assigns a running value to a variable.
    pub fn reduce_into(&mut self, variable: usize, running: &Running<'b>) -> Staged<()> {
        let is_own =
            matches!(self.state.variables.get(&self.cell_of(variable)).map(|sym| &**sym), Some(Sym::Running(_)));
        // A value that was read before another update would undo that one.
        if !is_own
            || running.variable != variable
            || running.version != self.version_of(variable)
            || self.control.contest.is_some()
        {
            return Err(self.carried(running.variable));
        }
        self.control.versions.insert(variable, running.version + 1);
        for (how, term) in &running.terms {
            let initial = self.initial_type(variable)?;
            self.split(term, &mut |this, sym| {
                let Sym::Number(term) = sym else { unreachable!("a term is a number") };
                match *how {
                    Term::Beats(op) => this.offer(variable, op, term, &[(variable, sym.clone())]),
                    Term::Reduced(reduction) => this.accumulate(variable, reduction, initial, term, false),
                    Term::Subtracted => this.accumulate(variable, Reduction::Sum, initial, term, true),
                }
                .map(|()| Sym::NONE)
            })?;
        }
        Ok(())
    }

    pub(super) fn initial_type(&mut self, variable: usize) -> Staged<NumType> {
        let before = match self.input(Path::Variable(self.variables[variable].place))? {
            Sym::Number(initial) => return Ok(initial.ty()),
            Sym::Unbound => "not set".into(),
            other => other.description(),
        };
        unsupported!(self, "'{}' is updated, but before the loop it is {before}", self.variables[variable].name)
    }

    fn accumulate(
        &mut self,
        variable: usize,
        reduction: Reduction,
        initial: NumType,
        term: &Number<'b>,
        is_subtracted: bool,
    ) -> Staged<()> {
        let func = if matches!(reduction, Reduction::And | Reduction::Or | Reduction::Xor) {
            Func::BitwiseAnd
        } else {
            Func::Add
        };
        let dtype = self.or_fail(func.resolve(&[initial.operand(), term.ty().operand()]))?.output;
        let weak = initial.weak && term.ty().weak && !matches!(reduction, Reduction::Max | Reduction::Min);
        let ty = match (dtype.kind(), reduction) {
            (Kind::Bool, Reduction::Sum | Reduction::Product) if weak => NumType::INT,
            (Kind::Bool, Reduction::Sum) => unsupported!(self, "a NumPy boolean is added to"),
            _ => NumType { dtype, weak },
        };
        let is_large = term.as_int().is_some_and(|int| self.bounds(&int).1.max(-self.bounds(&int).0) >= SMALL_TERM);
        let may_overflow =
            ty == NumType::INT && (reduction == Reduction::Product || (reduction == Reduction::Sum && is_large));
        let mut value = self.as_element(term, ty.dtype)?.num();
        if is_subtracted {
            value = uniform_signature(Func::Negative, ty.dtype).apply(&[value]);
        }
        let into = Accumulator { variable, reduction, ty, may_overflow };
        self.nest.push(Node::Accumulate(into, value.parts().map(|part| part.id()).collect()));
        Ok(())
    }
}
