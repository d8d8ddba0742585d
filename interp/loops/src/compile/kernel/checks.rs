//! Checks that may fail, and the look for an interrupt.
//!
//! Invariant: a failed check leaves its iteration at once, so nothing after it sees a bad value.

use frit_gpu::kernel::{Builder, Format, Label, Pointer, Sharing, Ty, Val, Variable};

use crate::compile::symbols::{Sym, Truth, register};
use crate::compile::{Compiler, Step, Stop};
use crate::program::{Argument, Fault, TURNS_PER_POLL};
use crate::recipe::Form;
use frit_interp::ErrorKind;

pub struct Reporting<'b> {
    /// Where a failed check goes, and where an interrupt does.
    pub failed: Option<Label>,
    pub cancelled: Option<Label>,
    /// Which check failed.
    pub site: Variable<'b>,
    pub words: Vec<Variable<'b>>,
    /// Turns left until the next poll.
    pub fuel: Variable<'b>,
    /// Turns of short loops that have not been taken from the fuel yet.
    pub owed: i64,
    pub has_poll: bool,
}

impl<'b> Reporting<'b> {
    pub fn new(b: &'b Builder) -> Reporting<'b> {
        let (site, fuel) = (register(b, Ty::U32), b.variable(b.int(Ty::I32, TURNS_PER_POLL)));
        Reporting { failed: None, cancelled: None, site, words: Vec::new(), fuel, owed: 0, has_poll: false }
    }
}

impl<'b> Compiler<'_, 'b> {
    /// The block of words that the host reads afterwards. It starts as zeros.
    pub fn status(&mut self, sharing: Sharing) -> Pointer<'b> {
        Pointer::global(self.argument(Argument::Status, Ty::U64), Format::Full(Ty::U64), sharing)
    }

    /// Fails where `bad` holds. Each `{}` in the message stands for one of the values.
    pub fn check(&mut self, bad: &Truth<'b>, kind: ErrorKind, message: &str, values: &[Sym<'b>]) -> Step<()> {
        let mut values = values.iter().cloned();
        let pieces = message.split("{}").flat_map(|text| [Some(Sym::text(text)), values.next()]).flatten();
        self.check_with(bad, kind, &Sym::record(Form::Text, pieces))
    }

    pub fn check_with(&mut self, bad: &Truth<'b>, kind: ErrorKind, message: &Sym<'b>) -> Step<()> {
        if bad.constant() == Some(false) || self.host_rules_out(bad) {
            return Ok(());
        }
        let mut stop = Stop::Unreachable;
        { self.b }.when(bad.val, || stop = self.fail_with(kind, message));
        self.state.facts.rely_on(&bad.negated());
        if matches!(stop, Stop::Unreachable) && bad.constant().is_none() { Ok(()) } else { Err(stop) }
    }

    /// Moves a check to the host, if it depends only on the inputs, and passes now.
    fn host_rules_out(&mut self, bad: &Truth<'b>) -> bool {
        let is_ruled_out = self.options.specialises && self.assume_false(&bad.formula);
        if is_ruled_out {
            self.state.facts.rely_on(&bad.negated());
        }
        is_ruled_out
    }

    pub fn check_that_not(&mut self, bad: Val<'b>, kind: ErrorKind, message: &str) -> Step<()> {
        self.check(&Truth::new(bad), kind, message, &[])
    }

    /// In a sequential loop, leaves to the interpreter a case in which compiled code would be less exact than it.
    pub fn interpret_if(&mut self, is_awkward: Val<'b>) -> Step<()> {
        if self.is_parallel() { Ok(()) } else { self.check_that_not(is_awkward, ErrorKind::RuntimeError, "") }
    }

    /// Fails whenever control comes here.
    pub fn fail(&mut self, kind: ErrorKind, message: &str) -> Stop {
        self.fail_with(kind, &Sym::text(message))
    }

    /// Makes an error found while compiling into one that is raised if control comes here.
    pub fn or_fail<T>(&mut self, result: Result<T, impl Into<frit_interp::Error>>) -> Step<T> {
        result.map_err(Into::into).map_err(|error| self.fail(error.kind(), error.message()))
    }

    pub fn fail_with(&mut self, kind: ErrorKind, message: &Sym<'b>) -> Stop {
        if !self.is_parallel() {
            return self.exit_to_interpreter();
        }
        let mut words = Vec::new();
        let message = match self.describe(message, &mut words) {
            Ok(message) => message,
            Err(stop) => return stop,
        };
        if words.len() > self.lessons.fault_words {
            (self.lessons.fault_words, self.is_stale) = (words.len(), true);
        }
        // A word left unset here would hold a register all through the kernel.
        for (i, variable) in self.reporting.words.iter().enumerate() {
            variable.set(words.get(i).copied().unwrap_or_else(|| self.b.int(Ty::U64, 0)));
        }
        let (mut trace, mut frame, mut span) = (Vec::new(), &self.frame, self.span);
        while let Some((caller, call)) = &frame.caller {
            trace.extend(frame.def.as_ref().filter(|_| !frame.is_library).map(|def| (span, def.name.clone())));
            (frame, span) = (caller, *call);
        }
        self.reporting.site.set(self.program.faults.len());
        self.program.faults.push(Fault { kind, message, trace, span });
        self.reporting.failed.into_iter().for_each(|label| self.b.leave(label));
        Stop::Unreachable
    }

    /// Ends a turn of a loop. A short loop leaves the counting to the one around it.
    pub fn end_turn(&mut self, is_short: bool) -> Step<()> {
        if is_short {
            return Ok(());
        }
        self.reporting.has_poll = true;
        let (b, fuel) = (self.b, self.reporting.fuel);
        let left = fuel.get() - (1 + std::mem::take(&mut self.reporting.owed)).min(TURNS_PER_POLL.into());
        fuel.set(left);
        b.when(left.lt(0), || {
            fuel.set(TURNS_PER_POLL);
            let flag = Pointer::global(self.argument(Argument::Cancel, Ty::U64), Format::U8, Sharing::Volatile);
            let is_needless = if self.is_parallel() { self.has_earlier_failure() } else { self.count_poll() };
            self.reporting.cancelled.into_iter().for_each(|label| b.leave_if(flag.load(0).ne(0) | is_needless, label));
        });
        Ok(())
    }

    /// Puts several checks behind one branch.
    pub fn rarely(&mut self, condition: Val<'b>, checks: impl FnOnce(&mut Self) -> Step<()>) -> Step<()> {
        let (facts, mut result) = (self.state.facts.clone(), Ok(()));
        { self.b }.when(condition, || result = checks(self));
        self.state.facts = facts;
        if let Err(Stop::Unreachable) = result { Ok(()) } else { result }
    }
}
