//! Generators: saved frames, and what they are resumed with.
//! Invariant: one that is dropped inside a `try` or a `with` is closed before the next call, as CPython would close it.

use std::cell::RefCell;
use std::mem::take;
use std::rc::{Rc, Weak};

use super::dispatch::{RETURNED, Stop};
use super::frame::{Register, move_registers};
use crate::code::{Code, Flow, Instr, Pc, Place, Reg};
use crate::{Error, ErrorKind, Interpreter, Iter, LazyIter, Result, Value, Variable, bail, error};

/// A generator's frame, while it waits.
pub struct Frame {
    code: Rc<Code>,
    /// Where it goes on: at the start, or after a `Yield` or a `YieldFrom`.
    pc: Pc,
    registers: Vec<Register>,
    abandoned: Weak<Abandoned>,
}

/// The generators that have been dropped, and must still be closed.
pub(super) type Abandoned = RefCell<Vec<Frame>>;

/// What a generator is resumed with.
pub enum Signal {
    Send(Value),
    Throw(Error),
}

pub enum Resumed {
    Yielded(Value),
    Returned(Value),
}

impl Frame {
    /// The values that it alone holds, and the variables that it shares with closures.
    pub(crate) fn contents(&self) -> (impl Iterator<Item = &Value>, impl Iterator<Item = &Variable>) {
        let registers = || self.registers.iter();
        (
            registers().filter_map(|register| if let Register::Own(value) = register { Some(value) } else { None }),
            registers().filter_map(|register| if let Register::Shared(cell) = register { Some(cell) } else { None }),
        )
    }

    pub fn name(&self) -> &Rc<str> {
        &self.code.name
    }
}

impl Drop for Frame {
    fn drop(&mut self) {
        if !self.registers.is_empty()
            && self.pc.checked_sub(1).is_some_and(|last| self.code.handler_at(last).is_some())
            && let Some(abandoned) = self.abandoned.upgrade()
        {
            let registers = take(&mut self.registers);
            abandoned.borrow_mut().push(Frame {
                code: self.code.clone(),
                pc: self.pc,
                registers,
                abandoned: Weak::new(),
            });
        }
    }
}

impl Interpreter {
    /// Sets aside the registers from `base`.
    pub(super) fn new_generator(&mut self, base: usize, code: &Rc<Code>) -> Value {
        let (registers, abandoned) = (self.registers.split_off(base), Rc::downgrade(&self.abandoned));
        Value::iterator("generator", Iter::Generator(Frame { code: code.clone(), pc: 0, registers, abandoned }.into()))
    }

    /// Runs a generator up to its next item. Once it has returned or failed, it must not be resumed again.
    fn resume(&mut self, frame: &mut Frame, signal: Signal) -> Result<Resumed> {
        let resumed = if self.advance(frame, signal)? { Resumed::Yielded } else { Resumed::Returned };
        Ok(resumed(self.take_result().into_value()))
    }

    /// The same, leaving the value in `self.result`. Says whether it was yielded.
    #[inline(always)]
    pub(crate) fn advance(&mut self, frame: &mut Frame, signal: Signal) -> Result<bool> {
        let (base, code, pc) = (self.registers.len(), &frame.code, frame.pc);
        // A late error of the caller's must not reach the generator's handlers.
        if !code.handlers.is_empty() {
            self.settle()?;
        }
        move_registers(&mut frame.registers, 0, &mut self.registers);
        let caller = self.enter_side(code);
        let stop = self.in_frame(base, code, |this| this.run_resumed(code, pc, signal));
        self.leave_side(caller);
        if let Ok(pc @ ..RETURNED) = stop {
            frame.pc = pc as Pc + 1;
            move_registers(&mut self.registers, base, &mut frame.registers);
            return Ok(true);
        }
        self.pop_frame(base, code);
        self.generator_ended(stop, code).map(|()| false)
    }

    #[inline(never)]
    fn generator_ended(&mut self, stop: Result<Stop>, code: &Code) -> Result<()> {
        match stop {
            Ok(_) => Ok(()),
            Err(mut error) if error.is(ErrorKind::StopIteration) => {
                let (cause, span) = (self.exception_of(&mut error)?, error.0.span);
                let replaced = self.exception_of(&mut error!(RuntimeError, "generator raised StopIteration"))?;
                Err(span.into_iter().fold(self.raised_from(&replaced, &cause)?, Error::at).leaving(&code.name))
            }
            Err(error) => Err(error.leaving(&code.name)),
        }
    }

    #[inline(always)]
    fn run_resumed(&mut self, code: &Rc<Code>, pc: Pc, signal: Signal) -> Result<Stop> {
        match (code.instrs.get(pc.wrapping_sub(1) as usize), &signal) {
            (None | Some(Instr::Yield { dst: None, .. }), Signal::Send(Value::None)) => {
                std::mem::forget(signal);
                self.run_code(code, pc, code.instrs.len() as Pc)
            }
            _ => self.run_signalled(code, pc, signal),
        }
    }

    #[inline(never)]
    fn run_signalled(&mut self, code: &Rc<Code>, pc: Pc, signal: Signal) -> Result<Stop> {
        let (last, end) = (pc.saturating_sub(1), code.instrs.len() as Pc);
        let outcome = match (&code.instrs[last as usize], signal) {
            (_, Signal::Throw(error)) if pc == 0 => return Err(error),
            (&Instr::YieldFrom { dst, iterator }, signal) => self.delegate(dst, iterator, signal),
            (_, Signal::Throw(error)) => Err(error),
            (instr, Signal::Send(value)) => {
                instr.writes().into_iter().zip([value]).for_each(|(dst, value)| self.write(dst, value));
                Ok(None)
            }
        };
        let start = match outcome {
            Ok(Some(item)) => return Ok(self.stop_for(Flow::Yield(item, last))),
            Ok(None) => pc,
            Err(error) => self.catch(code, last, end, error)?,
        };
        self.run_code(code, start, end)
    }

    /// Starts a `yield from`, on the iterable in the register. Gives the item to yield, if there is one.
    #[inline(never)]
    pub(super) fn start_delegating(&mut self, dst: Place, register: Reg) -> Result<Option<Value>> {
        let iterable = self.take_temporary(register).unwrap_or_default();
        let iterator = self.iter_of(iterable)?;
        self.write(Place::Temp(register), iterator);
        self.delegate(dst, register, Signal::Send(Value::None))
    }

    fn delegate(&mut self, dst: Place, register: Reg, signal: Signal) -> Result<Option<Value>> {
        let iterator = self.read(Place::Temp(register)).unwrap_or_default();
        let outcome = match (signal, &iterator) {
            (Signal::Throw(error), _) if error.is(ErrorKind::GeneratorExit) => {
                self.find_attribute(&iterator, "close")?.map(|close| self.call(&close, [])).transpose()?;
                return Err(error);
            }
            (signal, Value::Iterator(inner)) if inner.name == "generator" => self.signal(inner, signal),
            (Signal::Send(Value::None), Value::Iterator(inner)) => self.signal_any(inner),
            (Signal::Throw(error), _) if self.find_attribute(&iterator, "throw")?.is_none() => return Err(error),
            (signal, _) => match self.signal_by_method(&iterator, signal) {
                Err(end) if end.is(ErrorKind::StopIteration) => Ok(Resumed::Returned(end.argument())),
                item => item.map(Resumed::Yielded),
            },
        };
        match outcome? {
            Resumed::Yielded(item) => return Ok(Some(item)),
            Resumed::Returned(value) => {
                self.clear(Place::Temp(register));
                self.write(dst, value);
            }
        }
        Ok(None)
    }

    fn signal_by_method(&mut self, iterator: &Value, signal: Signal) -> Result<Value> {
        let (method, argument) = match signal {
            Signal::Send(Value::None) => (self.attribute(iterator, "__next__")?, None),
            Signal::Send(value) => (self.attribute(iterator, "send")?, Some(value)),
            Signal::Throw(mut error) => (self.attribute(iterator, "throw")?, Some(self.exception_of(&mut error)?)),
        };
        self.call(&method, crate::CallArgs::new(argument))
    }

    /// The next item of any iterator, or else the value with which the iterator inside it stopped.
    pub fn signal_any(&mut self, iterator: &LazyIter) -> Result<Resumed> {
        let outer = self.awaited_stop.replace((self.call_depth, Value::None));
        let item = iterator.next(self);
        let (_, value) = std::mem::replace(&mut self.awaited_stop, outer).unwrap_or_default();
        Ok(item?.map_or(Resumed::Returned(value), Resumed::Yielded))
    }

    /// Turns a `StopIteration` into the end of the items.
    pub fn ended_by_stop(&mut self, item: Result<Option<Value>>) -> Result<Option<Value>> {
        match item {
            Err(error) if error.is(ErrorKind::StopIteration) => Ok(self.stopped_with(error.argument())),
            item => item,
        }
    }

    pub(crate) fn stopped_with(&mut self, value: Value) -> Option<Value> {
        if let Some((_, awaited)) = self.awaited_stop.as_mut().filter(|(depth, _)| *depth == self.call_depth) {
            *awaited = value;
        }
        None
    }

    /// A generator's `send` and `throw`.
    pub fn signal(&mut self, generator: &LazyIter, signal: Signal) -> Result<Resumed> {
        let Some(mut state) = generator.state() else { bail!(ValueError, "generator already executing") };
        let outcome = match (&mut *state, signal) {
            (Iter::Generator(frame), Signal::Send(value)) if frame.pc == 0 && !value.is_none() => {
                bail!(TypeError, "can't send non-None value to a just-started generator")
            }
            (Iter::Generator(frame), signal) => self.check_interrupt().and_then(|()| self.resume(frame, signal)),
            (_, Signal::Send(_)) => Ok(Resumed::Returned(Value::None)),
            (_, Signal::Throw(error)) => Err(error),
        };
        if !matches!(outcome, Ok(Resumed::Yielded(_))) {
            *state = Iter::Done;
        }
        outcome
    }

    pub fn close_generator(&mut self, generator: &LazyIter) -> Result<()> {
        closed(self.signal(generator, Signal::Throw(Error::new(ErrorKind::GeneratorExit, ""))))
    }

    #[inline(always)]
    pub(super) fn close_abandoned(&mut self) -> Result<()> {
        if self.abandoned.borrow().is_empty() { Ok(()) } else { self.close_each_abandoned() }
    }

    #[cold]
    fn close_each_abandoned(&mut self) -> Result<()> {
        self.settle()?;
        while !self.abandoned.borrow().is_empty() {
            for mut frame in self.abandoned.take() {
                match closed(self.resume(&mut frame, Signal::Throw(Error::new(ErrorKind::GeneratorExit, "")))) {
                    Err(error) if error.kind() == ErrorKind::KeyboardInterrupt => return Err(error),
                    Err(error) => self.notice(&format!("closing the generator {}() failed: {error}", frame.code.name)),
                    Ok(()) => {}
                }
            }
        }
        Ok(())
    }
}

fn closed(outcome: Result<Resumed>) -> Result<()> {
    match outcome {
        Ok(Resumed::Yielded(_)) => bail!(RuntimeError, "generator ignored GeneratorExit"),
        Err(error) if !error.is(ErrorKind::GeneratorExit) => Err(error),
        _ => Ok(()),
    }
}
