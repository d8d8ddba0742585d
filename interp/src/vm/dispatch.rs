//! Runs register code, one instruction after another.
//! Invariant: an error is placed at the instruction that failed, unless it already has a place in this frame.

use std::mem::ManuallyDrop;
use std::rc::Rc;

use super::operands::Cursor;
use crate::code::{Code, Comparison, Flow, Instr, Operand, Pc, Place};
use crate::number;
use crate::{Command, Error, ErrorKind, Interpreter, Result, Value, error};

/// Why code has stopped running, as one word, which comes back in a register: `RETURNED`, the position of a yield, or one
/// at or past the end. A value that the code has returned or yielded is in `Interpreter::result`.
pub(super) type Stop = usize;

pub(super) const RETURNED: Stop = Stop::MAX;

impl Interpreter {
    /// Runs the innermost frame, whose code this is, from `start` until it returns, yields, or reaches or passes `end`.
    /// With a loop's head and back edge, that is one iteration.
    pub fn run_until(&mut self, code: &Rc<Code>, start: Pc, end: Pc) -> Result<Flow> {
        Ok(match self.run_code(code, start, end)? {
            RETURNED => Flow::Return(self.take_result().into_value()),
            pc if pc < end as Stop => Flow::Yield(self.take_result().into_value(), pc as Pc),
            pc => Flow::At(pc as Pc),
        })
    }

    pub(super) fn stop_for(&mut self, flow: Flow) -> Stop {
        let (stop, value) = match flow {
            Flow::At(pc) => return pc as Stop,
            Flow::Return(value) => (RETURNED, value),
            Flow::Yield(value, pc) => (pc as Stop, value),
        };
        self.result = value;
        stop
    }

    #[inline(never)]
    pub(super) fn run_code(&mut self, code: &Rc<Code>, start: Pc, end: Pc) -> Result<Stop> {
        let mut pc = start;
        loop {
            match self.dispatch(code, &mut pc, end) {
                Err(error) => pc = self.catch(code, pc, end, error)?,
                stop => return stop,
            }
        }
    }

    /// Scalar code stays in this loop, and everything else is a call out of it.
    #[inline(always)]
    fn dispatch(&mut self, code: &Rc<Code>, pc: &mut Pc, end: Pc) -> Result<Stop> {
        let instrs = &code.instrs[..end as usize];
        while let Some(instr) = instrs.get(*pc as usize) {
            let at = Cursor { code, pc: *pc };
            let mut next = *pc + 1;
            match *instr {
                Instr::Move { dst, value } => {
                    let value = self.fetch(at, value)?;
                    self.put(dst, value);
                }
                Instr::Binary { dst, op, left, right } | Instr::InPlace { dst, op, left, right } => {
                    match ManuallyDrop::new(self.peek_both(at, left, right).and_then(|(a, b)| number::quick(op, a, b)))
                        .as_ref()
                    {
                        Some(&Value::Int(int)) => self.write_bare(dst, || Value::Int(int)),
                        Some(&Value::Float(float)) => self.write_bare(dst, || Value::Float(float)),
                        _ if matches!(instr, Instr::Binary { .. }) => self.run_binary(at, dst, op, left, right)?,
                        _ => next = self.run_in_place(at, dst, op, left, right)?,
                    }
                }
                Instr::Compare { dst, op, left, right, is_tested } => {
                    let holds = match self.peek_both(at, left, right).and_then(|(a, b)| plain_comparison(op, a, b)) {
                        None => self.run_comparison(at, dst, op, [left, right], is_tested)?,
                        known => known,
                    };
                    match (holds, instrs.get(next as usize)) {
                        (Some(holds), Some(&Instr::Branch { when, target, .. })) if is_tested => {
                            next = if holds == when { target } else { next + 1 };
                        }
                        (Some(holds), _) => self.write_bare(dst, || Value::Bool(holds)),
                        (None, _) => {}
                    }
                }
                Instr::Jump(target) => next = target,
                Instr::Branch { test, when, target } => {
                    if self.test(at, test)? == when {
                        next = target;
                    }
                }
                Instr::Next { dst, iterator, exhausted } => match self.next_in_range(iterator) {
                    Some(int) => self.write_bare(dst, || Value::Int(int)),
                    None => next = self.run_next(at, dst, iterator, exhausted, end)?,
                },
                Instr::Enter(id) => match self.enter_loop(code, id)? {
                    Flow::At(resumed) => next = resumed,
                    left => return Ok(self.stop_for(left)),
                },
                Instr::Repeat { id, head } if !self.end_iteration(&code.loops[id as usize])? => next = head,
                Instr::Repeat { id, .. } => match self.offer_loop(code, id, false)? {
                    Flow::At(resumed) => next = resumed,
                    left => return Ok(self.stop_for(left)),
                },
                Instr::GetItem { dst, container, ref index, update } => {
                    next = self.run_get_item(at, dst, container, index, update)?
                }
                Instr::SetItem { value, container, ref index } => self.run_set_item(at, value, container, index)?,
                Instr::GetAttr { dst, object, ref name } => self.run_get_attribute(at, dst, object, name)?,
                Instr::GetMethod { dst, object, ref name } => self.run_get_method(at, dst, object, name)?,
                Instr::SetAttr { value, object, ref name } => self.run_set_attribute(at, value, object, name)?,
                Instr::Call { dst, ref call } => self.run_call(at, dst, call)?,
                Instr::Tuple { dst, ref items } => self.run_tuple(at, dst, items)?,
                Instr::Unpack { ref dsts, star, value } => self.unpack(at, dsts, star, value)?,
                Instr::Append { list, value } => self.append(at, list, value)?,
                Instr::Clear(place) => self.clear(place),
                Instr::Guard => self.settle()?,
                Instr::Settle => self.check_interrupt().and_then(|()| self.settle())?,
                Instr::Return(value) => return self.give_result(at, value).map(|()| RETURNED),
                Instr::Yield { value, .. } => return self.give_result(at, value).map(|()| *pc as Stop),
                Instr::YieldFrom { dst, iterator } => {
                    if let Some(item) = self.start_delegating(dst, iterator)? {
                        return Ok(self.stop_for(Flow::Yield(item, *pc)));
                    }
                }
                _ => self.run_other(at, instr)?,
            }
            *pc = next;
        }
        Ok(*pc as Stop)
    }

    #[inline(never)]
    fn run_other(&mut self, at: Cursor<'_>, instr: &Instr) -> Result<()> {
        self.blame(at.span());
        let (dst, result) = match *instr {
            Instr::Unary { dst, op, value } => (dst, self.value(at, value).and_then(|value| self.unary(op, value))?),
            Instr::Not { dst, value } => (dst, Value::Bool(!self.test(at, value)?)),
            Instr::List { dst, ref items } => (dst, Value::list(self.items(at, items)?)),
            Instr::Set { dst, ref items } => (dst, self.make_set(at, items)?),
            Instr::Dict { dst, ref items } => (dst, self.make_dict(at, items)?),
            Instr::Slice { dst, parts: [start, stop, step] } => {
                (dst, Value::slice(self.value(at, start)?, self.value(at, stop)?, self.value(at, step)?))
            }
            Instr::Format { dst, value, conversion, spec } => (dst, self.format_field(at, value, conversion, spec)?),
            Instr::Concat { dst, ref parts } => (dst, self.concatenate(at, parts)?),
            Instr::Function { dst, ref code, ref defaults } => (dst, self.make_function(at, code, defaults)?),
            Instr::Iterate { dst, iterable } => {
                (Place::Temp(dst), self.value(at, iterable).and_then(|v| self.iterator(v))?)
            }
            Instr::Import { dst, ref module, ref what } => (dst, self.run_import(at.code, module, what)?),
            Instr::Command { dst, ref command } => (dst, self.run_command(command)?),
            _ => return self.run_for_effect(at, instr),
        };
        self.write(dst, result);
        Ok(())
    }

    fn run_for_effect(&mut self, at: Cursor<'_>, instr: &Instr) -> Result<()> {
        match *instr {
            Instr::Insert { dict, key, value } => self.insert(at, dict, key, value),
            Instr::Delete(place) if self.unbind(place) => self.close_abandoned(),
            Instr::Delete(place) => Err(self.unbound_at(at, place)),
            Instr::DeleteItem { container, index } => {
                let (container, index) = (self.value(at, container)?, self.value(at, index)?);
                self.delete_item(&container, &index)
            }
            Instr::DeleteAttr { object, ref name } => {
                let object = self.value(at, object)?;
                self.before_change()?;
                self.delete_attribute(&object, name)
            }
            Instr::FailAssertion(message) => Err(self.failed_assertion(at, message)?),
            Instr::ImportAll(ref module) => self.import_all(at.code, module),
            _ => self.run_guarded(at, instr),
        }
    }

    pub fn run_command(&mut self, command: &Command) -> Result<Value> {
        let host = self
            .host
            .clone()
            .ok_or_else(|| error!(UsageError, "there are no commands here, such as %{}", command.name))?;
        host.command(self, command)
    }

    #[cold]
    fn failed_assertion(&mut self, at: Cursor<'_>, message: Option<Operand>) -> Result<Error> {
        let message = message.map(|message| self.value(at, message)).transpose()?;
        let exception = self.give_exception(&mut Error::new(ErrorKind::AssertionError, ""), message)?;
        self.raised(&exception)
    }
}

/// A comparison of two values that hold no memory, so that a temporary need not be emptied of them.
#[inline(always)]
fn plain_comparison(comparison: Comparison, left: &Value, right: &Value) -> Option<bool> {
    match (left, right, comparison) {
        (Value::Int(a), Value::Int(b), Comparison::Rich(op)) => Some(op.accepts(Some(a.cmp(b)))),
        (Value::Float(a), Value::Float(b), Comparison::Rich(op)) => Some(op.accepts(a.partial_cmp(b))),
        _ => None,
    }
}
