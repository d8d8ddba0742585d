//! Checks that may fail. A parallel loop reports the error; a hot loop leaves it to the interpreter to raise.
//!
//! Invariant: a failed check leaves its iteration at once, so nothing after it sees a bad value.

use std::rc::Rc;

use frit_gpu::kernel::Val;
use frit_interp::ErrorKind;

use super::symbols::{Sym, Truth};
use super::{Specialiser, Staged, Stop};
use crate::nest::{Cause, Fault, Node};
use crate::recipe::{Compound, Recipe};

impl<'b> Specialiser<'_, 'b> {
    /// Fails where `bad` holds. Each `{}` in the message stands for one of the values.
    pub fn check(&mut self, bad: &Truth<'b>, cause: impl Into<Cause>, message: &str, values: &[Sym<'b>]) -> Staged<()> {
        let mut values = values.iter().cloned();
        let pieces = message.split("{}").flat_map(|text| [Some(Sym::text(text)), values.next()]).flatten();
        self.check_with(bad, cause, &Sym::record(Compound::Text, pieces))
    }

    pub fn check_with(&mut self, bad: &Truth<'b>, cause: impl Into<Cause>, message: &Sym<'b>) -> Staged<()> {
        let cause = cause.into();
        if bad.constant() == Some(false) || self.state.facts.rules_out(bad.val.id()) || self.host_rules_out(bad) {
            return Ok(());
        }
        if bad.constant().is_some() {
            return Err(self.fail_with(cause, message));
        }
        let stop = self.when(bad.val, |this| this.fail_with(cause, message));
        self.state.facts.rely_on(&bad.negated());
        self.state.facts.rule_out(bad.val.id());
        if let Stop::Unreachable = stop { Ok(()) } else { Err(stop) }
    }

    /// Moves a check to the host, if it depends only on the inputs, and passes now.
    fn host_rules_out(&mut self, bad: &Truth<'b>) -> bool {
        let is_ruled_out = self.options.assumes && self.assume_false(&bad.formula);
        if is_ruled_out {
            self.state.facts.rely_on(&bad.negated());
        }
        is_ruled_out || self.rules_out(bad)
    }

    pub fn check_that_not(&mut self, bad: Val<'b>, kind: ErrorKind, message: &str) -> Staged<()> {
        self.check(&Truth::new(bad), kind, message, &[])
    }

    /// In a hot loop, leaves to the interpreter a case in which compiled code would be less exact than it.
    pub fn interpret_if(&mut self, is_awkward: Val<'b>) -> Staged<()> {
        if self.is_parallel() { Ok(()) } else { self.check_that_not(is_awkward, ErrorKind::RuntimeError, "") }
    }

    /// Fails whenever control comes here.
    pub fn fail(&mut self, kind: ErrorKind, message: &str) -> Stop {
        self.fail_with(kind, &Sym::text(message))
    }

    /// Makes an error found while specialising into one that is raised if control comes here.
    pub fn or_fail<T>(&mut self, result: Result<T, impl Into<frit_interp::Error>>) -> Staged<T> {
        result.map_err(Into::into).map_err(|error| self.fail(error.kind(), error.message()))
    }

    /// `message` may be the exception itself.
    pub fn fail_with(&mut self, cause: impl Into<Cause>, message: &Sym<'b>) -> Stop {
        let cause = cause.into();
        if let Some(guard) = self.control.guard.take() {
            let stop = self.when(guard, |this| this.fail_with(cause, message));
            self.control.guard = Some(guard);
            return stop;
        }
        if !self.is_parallel() {
            return self.exit_to_interpreter();
        }
        // A contest's branch also runs in the iterations that would have skipped it.
        let doubt = self.control.contest.as_ref().map(|_| Sym::text("a branch that keeps the best so far may fail"));
        let (cause, message) = doubt.as_ref().map_or((cause, message), |doubt| (Cause::Dependence, doubt));
        let mut words = Vec::new();
        let message = match self.describe(message, &mut words) {
            Ok(message) => message,
            Err(stop) => return stop,
        };
        self.nest.push(Node::Fail(self.fault(cause, message), words));
        Stop::Unreachable
    }

    /// An error at the present place, inside the functions that have been inlined there.
    pub fn fault(&self, cause: Cause, message: Recipe) -> Rc<Fault> {
        let (mut trace, mut frame, mut span) = (Vec::new(), &self.frame, self.span);
        while let Some((caller, call)) = &frame.caller {
            trace.extend((!frame.code.is_library).then(|| (span, frame.code.name.clone())));
            (frame, span) = (caller, *call);
        }
        Rc::new(Fault { cause, message, trace, span })
    }

    pub fn exit_to_interpreter(&mut self) -> Stop {
        self.nest.push(Node::Exit);
        Stop::Unreachable
    }

    /// Puts several checks behind one branch.
    pub fn rarely(&mut self, condition: Val<'b>, checks: impl FnOnce(&mut Self) -> Staged<()>) -> Staged<()> {
        match self.when(condition, checks) {
            Ok(()) | Err(Stop::Unreachable) => Ok(()),
            Err(stop) => Err(stop),
        }
    }
}
