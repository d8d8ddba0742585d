//! Catches errors, and runs the instructions of `try` and `with`.
//! Invariant: the errors that are being handled lie in registers, innermost last, so a frame that ends or waits takes its
//! own with it.

use std::rc::Rc;

use super::frame::Register;
use super::operands::Cursor;
use crate::class::Traceback;
use crate::code::{Code, Instr, Pc, Place, Reg};
use crate::{Error, ErrorKind, Interpreter, Object, Result, Value, bail, error};

/// An error that a handler has, with its exception.
struct Caught {
    error: Error,
    /// A clone of `Interpreter::handling`, so that no search is made while there is none of these.
    _counted: Rc<()>,
}

impl Object for Caught {
    fn type_name(&self) -> &str {
        "caught error"
    }

    fn references(&self) -> Vec<Value> {
        self.error.0.exception.iter().cloned().collect()
    }
}

impl Register {
    fn caught(&self) -> Option<&Error> {
        let Register::Own(value) = self else { return None };
        value.downcast::<Caught>().map(|caught| &caught.error)
    }
}

impl Interpreter {
    /// Gives an error at `pc` to its handler, if that lies before `end`, and says where to go on.
    #[cold]
    pub(super) fn catch(&mut self, code: &Code, pc: Pc, end: Pc, error: Error) -> Result<Pc> {
        let mut error = error.at(code.spans[pc as usize]);
        if !code.handlers.is_empty() {
            self.give_context(&mut error)?;
        }
        let Some(handler) = code.handler_at(pc).filter(|handler| handler.target < end) else {
            return Err(error.suggesting_keys());
        };
        if error.kind() == ErrorKind::KeyboardInterrupt {
            self.interrupt.clear();
        } else if let Err(earlier) = self.settle() {
            // An array error that was still outstanding came first.
            error = earlier.at(code.spans[pc as usize]);
        }
        self.undo_changes_after_failure();
        (handler.caught..code.registers).rev().for_each(|register| self.clear(Place::Temp(register)));
        let mut error = error.suggesting_locals(&code.variables);
        let exception = self.exception_of(&mut error)?;
        let mut so_far = error.clone().leaving(&code.name);
        (so_far.0.exception, so_far.0.missed) = (None, None);
        exception.set_slot("__traceback__", Value::object(Traceback(so_far)));
        self.write(Place::Temp(handler.caught), Value::object(Caught { error, _counted: self.handling.clone() }));
        Ok(handler.target)
    }

    /// The exception that is being handled, by the running frame or by one that has called it.
    pub fn handled_exception(&self) -> Option<Value> {
        self.handled_error()?.0.exception.clone()
    }

    pub fn handled_error(&self) -> Option<&Error> {
        self.registers.iter().rev().take_while(|_| Rc::strong_count(&self.handling) > 1).find_map(Register::caught)
    }

    /// Links an error to the one during whose handling it came, unless that would close a chain.
    fn give_context(&mut self, error: &mut Error) -> Result<()> {
        let Some(handled) = self.handled_exception() else { return Ok(()) };
        let exception = self.exception_of(error)?;
        let chain = std::iter::successors(Some(handled.clone()), |link| link.slot("__context__"));
        if exception.slot("__context__").is_none()
            && !chain.take(crate::limits::DATA_DEPTH).any(|link| link.is(&exception))
        {
            exception.set_slot("__context__", handled);
        }
        Ok(())
    }

    #[inline(never)]
    pub(super) fn run_guarded(&mut self, at: Cursor<'_>, instr: &Instr) -> Result<()> {
        self.blame(at.span());
        match *instr {
            Instr::Raise(exception) => {
                let exception = self.value(at, exception)?;
                Err(self.raised(&exception)?)
            }
            Instr::RaiseFrom { exception, cause } => {
                let (exception, cause) = (self.value(at, exception)?, self.value(at, cause)?);
                Err(self.raised_from(&exception, &cause)?)
            }
            Instr::RaiseAgain => {
                let own = self.registers[self.base..].iter().rev().find_map(Register::caught).cloned();
                Err(match (own, self.handled_exception()) {
                    (Some(error), _) => error,
                    (None, Some(exception)) => self.raised(&exception)?,
                    (None, None) => error!(RuntimeError, "No active exception to reraise"),
                })
            }
            Instr::Rethrow(register) => {
                let error = self.register(register).caught().cloned();
                error.map_or(Ok(()), |error| self.take_temporary(register).map_or(Ok(()), |_| Err(error)))
            }
            Instr::Matches { dst, caught, classes } => {
                let classes = self.value(at, classes)?;
                let matches = matches(&self.class_of(&self.exception_in(caught).unwrap_or_default()), &classes)?;
                self.write(dst, matches.into());
                Ok(())
            }
            Instr::Exception { dst, caught } => {
                self.write(dst, self.exception_in(caught).unwrap_or_default());
                Ok(())
            }
            Instr::EnterContext { dst, exit, manager } => {
                let manager = self.value(at, manager)?;
                self.settle()?;
                let (enter, leave) =
                    (self.context_method(&manager, "__enter__")?, self.context_method(&manager, "__exit__")?);
                let entered = self.call(&enter, [])?;
                self.write(Place::Temp(exit), leave);
                self.write(dst, entered);
                Ok(())
            }
            Instr::ExitContext { exit, reason } => self.exit_context(exit, reason),
            _ => unreachable!("`dispatch` sends only these instructions here"),
        }
    }

    fn exception_in(&self, register: Reg) -> Option<Value> {
        self.register(register).caught()?.0.exception.clone()
    }

    fn context_method(&mut self, manager: &Value, name: &str) -> Result<Value> {
        let class = self.class_of(manager);
        let Some(member) = self.class_member(&class, name)? else {
            bail!(TypeError, "'{}' object does not support the context manager protocol", manager.type_name());
        };
        Ok(self.bind_member(member, Some(manager), &class)?.bound_to(manager))
    }

    fn exit_context(&mut self, exit: Reg, reason: Reg) -> Result<()> {
        let (leave, exception) = (self.take_temporary(exit).unwrap_or_default(), self.exception_in(reason));
        let suppresses = self.call(&leave, self.exception_triple(exception.clone()))?;
        if exception.is_some() && self.truth(&suppresses)? {
            self.write(Place::Temp(reason), Value::None);
        }
        Ok(())
    }

    /// Its class, itself and its traceback, as `__exit__` takes them and `sys.exc_info` gives them.
    pub fn exception_triple(&self, exception: Option<Value>) -> [Value; 3] {
        let triple = |own: Value| [self.class_of(&own).into(), own.clone(), own.slot("__traceback__").into()];
        exception.map(triple).unwrap_or_default()
    }
}

fn matches(class: &Rc<crate::Class>, classes: &Value) -> Result<bool> {
    let listed = if let Value::Tuple(listed) = classes { listed } else { std::slice::from_ref(classes) };
    listed.iter().try_fold(false, |found, other| match other {
        Value::Class(other) if other.is_exception() => Ok(found || class.derives_from(other)),
        _ => bail!(TypeError, "catching classes that do not inherit from BaseException is not allowed"),
    })
}
