//! Reads operands, and reads and writes variables.
//! Invariant: a variable's register holds a plain value until a closure captures it, and a shared cell from then on.

use std::mem::{forget, take};
use std::rc::Rc;

use super::frame::Register;
use crate::code::{Code, Operand, Pc, Place, Reg};
use crate::value::Moving;
use crate::{Error, Interpreter, Result, Span, Value, Variable, error};

/// The instruction that is running.
#[derive(Clone, Copy)]
pub(super) struct Cursor<'a> {
    pub code: &'a Code,
    pub pc: Pc,
}

impl Cursor<'_> {
    #[inline]
    pub fn span(self) -> Span {
        self.code.spans[self.pc as usize]
    }
}

impl Interpreter {
    #[inline(always)]
    pub(super) fn register(&self, register: Reg) -> &Register {
        &self.registers[self.base + register as usize]
    }

    #[inline(always)]
    pub(super) fn register_mut(&mut self, register: Reg) -> &mut Register {
        &mut self.registers[self.base + register as usize]
    }

    /// An operand's value, where it can be borrowed as it is.
    #[inline(always)]
    pub(super) fn peek<'a>(&'a self, at: Cursor<'a>, operand: Operand) -> Option<&'a Value> {
        let number = operand.number();
        if operand.is_literal() {
            Some(&at.code.constants[number as usize])
        } else if operand.is_global() {
            self.globals.peek(number)
        } else if let Register::Own(value) = self.register(number) {
            Some(value)
        } else {
            None
        }
    }

    #[inline(always)]
    pub(super) fn peek_both<'a>(
        &'a self,
        at: Cursor<'a>,
        left: Operand,
        right: Operand,
    ) -> Option<(&'a Value, &'a Value)> {
        Some((self.peek(at, left)?, self.peek(at, right)?))
    }

    #[inline(always)]
    pub(super) fn value(&mut self, at: Cursor<'_>, operand: Operand) -> Result<Value> {
        self.fetch(at, operand).map(Moving::into_value)
    }

    #[inline(always)]
    pub(super) fn fetch(&mut self, at: Cursor<'_>, operand: Operand) -> Result<Moving> {
        if operand.is_taken() {
            return Ok(self.register_mut(operand.number()).take_value());
        }
        match self.peek(at, operand) {
            Some(value) => Ok(Moving::cloned(value)),
            None => Moving::of(self.value_elsewhere(at, operand)),
        }
    }

    #[inline(always)]
    pub(super) fn take_temporary(&mut self, register: Reg) -> Option<Value> {
        if let Register::Own(value) = take(self.register_mut(register)) { Some(value) } else { None }
    }

    /// The value in a shared cell, or a built-in's on its first use.
    #[inline(never)]
    fn value_elsewhere(&mut self, at: Cursor<'_>, operand: Operand) -> Result<Value> {
        if !operand.is_global()
            && let Register::Shared(variable) = self.register(operand.number())
            && let Some(value) = &*variable.borrow()
        {
            return Ok(value.clone());
        }
        self.value_anywhere(at, operand)
    }

    #[cold]
    fn value_anywhere(&mut self, at: Cursor<'_>, operand: Operand) -> Result<Value> {
        let Operand::Read(place) = operand else { unreachable!("constants and temporaries are always at hand") };
        let value = match (self.try_read(place)?, place) {
            (None, Place::Global(slot)) => self.real_builtin(slot)?,
            (value, _) => value,
        };
        value.ok_or_else(|| self.unbound_at(at, place))
    }

    /// One side of an operator.
    #[inline(always)]
    pub(super) fn side(&mut self, at: Cursor<'_>, operand: Operand) -> Result<crate::Operand> {
        Ok(crate::Operand { value: self.value(at, operand)?, is_literal: operand.is_literal() })
    }

    fn try_read(&mut self, place: Place) -> Result<Option<Value>> {
        match place {
            Place::Local(register) | Place::Cell(register) | Place::Temp(register) => {
                Ok(match self.register(register) {
                    Register::Own(value) => Some(value.clone()),
                    Register::Shared(variable) => variable.borrow().clone(),
                    Register::Empty => None,
                })
            }
            Place::Global(slot) => {
                self.globals.peek(slot).cloned().map_or_else(|| self.fall_back(slot), |value| Ok(Some(value)))
            }
        }
    }

    /// The value in a place of the running frame, or the built-in that it stands for.
    pub fn read(&mut self, place: Place) -> Option<Value> {
        self.try_read(place).ok()?
    }

    /// Whether a variable of the running frame is this one, which a closure holds.
    pub fn is_held_in(&self, place: Place, variable: &Variable) -> bool {
        let (Place::Local(register) | Place::Cell(register)) = place else { return false };
        matches!(self.register(register), Register::Shared(own) if Rc::ptr_eq(own, variable))
    }

    #[cold]
    pub(super) fn unbound_at(&self, at: Cursor<'_>, place: Place) -> Error {
        let error = self.unbound(place, at.code.name_of(place).map_or("", |name| name));
        error.at(at.code.mention(at.pc, place).map_or(at.span(), |mention| mention.span))
    }

    /// The error for reading a variable that has no value.
    #[cold]
    pub fn unbound(&self, place: Place, name: &str) -> Error {
        let error = match place {
            Place::Global(slot) => self.undefined(slot),
            _ => error!(UnboundLocalError, "the local variable '{name}' has no value here").with_help(format!(
                "a function's assignments make a name local; for the outer one, write 'global {name}'"
            )),
        };
        match self.lost.contains(&(place, name.into())) {
            true => error.with_help("a prange loop assigned it, and keeps only the numbers that later code in the same function or input reads"),
            false => error,
        }
    }

    /// Empties an operand that was only looked at, if this was its last use.
    #[inline(always)]
    pub(super) fn spend(&mut self, operand: Operand) {
        if operand.is_taken() {
            self.register_mut(operand.number()).clear();
        }
    }

    #[inline(always)]
    pub(crate) fn take_result(&mut self) -> Moving {
        Moving::taken(&mut self.result)
    }

    /// Makes an operand's value the frame's result.
    #[inline(always)]
    pub(super) fn give_result(&mut self, at: Cursor<'_>, operand: Operand) -> Result<()> {
        self.fetch(at, operand).map(|value| value.put(&mut self.result))
    }

    #[inline]
    pub fn write(&mut self, place: Place, value: Value) {
        self.put(place, Moving::new(value));
    }

    /// The register of a place, if writing there drops nothing and never has to be taken back.
    #[inline(always)]
    fn free_register(&mut self, place: Place) -> Option<&mut Register> {
        let is_temporary = matches!(place, Place::Temp(_));
        if !is_temporary && (matches!(place, Place::Global(_)) || self.runtime.waiting_check().is_some()) {
            return None;
        }
        Some(self.register_mut(place.number())).filter(|register| register.is_bare())
    }

    #[inline(always)]
    pub(super) fn put(&mut self, place: Place, value: Moving) {
        match self.free_register(place) {
            Some(register) if !value.is_array() => register.fill(value.into_value()),
            _ => self.put_over(place, value),
        }
    }

    #[inline(never)]
    fn put_over(&mut self, place: Place, value: Moving) {
        let in_library = self.in_library;
        let held = if !matches!(place, Place::Temp(_)) && self.runtime.waiting_check().is_some() {
            None
        } else if let Place::Global(slot) = place {
            self.globals.value_mut(slot).as_mut()
        } else {
            Some(self.register_mut(place.number())).filter(|own| !matches!(own, Register::Shared(_))).map(Register::own)
        };
        let Some(held) = held else { return self.write_any(place, value.into_value()) };
        value.put(held);
        if let (Value::Array(array), false) = (held, in_library) {
            array.show();
        }
    }

    /// The same for a number, which is written by its fields.
    #[inline(always)]
    pub(super) fn write_bare(&mut self, place: Place, value: impl Fn() -> Value) {
        if let Some(register) = self.free_register(place) {
            return register.fill(value());
        }
        if let (Place::Global(slot), None) = (place, self.runtime.waiting_check())
            && let Some(held) = self.globals.value_mut(slot).as_mut().filter(|held| held.is_bare())
        {
            return forget(std::mem::replace(held, value()));
        }
        self.put_over(place, Moving::new(value()));
    }

    #[inline(never)]
    fn write_any(&mut self, place: Place, value: Value) {
        if let Value::Array(array) = &value
            && !self.in_library
        {
            array.show();
        }
        match place {
            Place::Local(register) if self.is_provisional() => self.change_local(register, Some(value)),
            Place::Local(register) | Place::Cell(register) | Place::Temp(register) => match self.register_mut(register)
            {
                Register::Shared(_) => self.write_shared(register, value),
                own => *own = Register::Own(value),
            },
            Place::Global(slot) if self.is_provisional() => self.change_global(slot, Some(value)),
            Place::Global(slot) => *self.globals.value_mut(slot) = Some(value),
        }
    }

    /// `place += more`, if the place holds a string that may be changed where it is.
    pub(super) fn append_text(&mut self, place: Place, more: &str) -> Option<Result<()>> {
        let append =
            |held: Option<&mut Value>| if let Some(Value::Str(text)) = held { Some(text.append(more)) } else { None };
        match place {
            _ if self.is_provisional() => None,
            Place::Global(slot) => append(self.globals.value_mut(slot).as_mut()),
            Place::Local(register) | Place::Cell(register) | Place::Temp(register) => match self.register_mut(register)
            {
                Register::Own(value) => append(Some(value)),
                Register::Shared(variable) => append(variable.borrow_mut().as_mut()),
                Register::Empty => None,
            },
        }
    }

    /// Leaves a variable with no value, and with no built-in in its place.
    pub fn lose(&mut self, place: Place, name: &Rc<str>) {
        self.unbind(place);
        self.lost.insert((place, name.clone()));
        if let Place::Global(slot) = place {
            self.globals.forget_builtin(slot);
        }
    }

    fn write_shared(&self, register: Reg, value: Value) {
        match self.register(register) {
            Register::Shared(variable) if self.is_provisional() => self.change_captured(variable, Some(value)),
            Register::Shared(variable) => Moving::new(value).put(variable.borrow_mut().get_or_insert_default()),
            _ => unreachable!("the caller found it shared"),
        }
    }

    /// Takes a variable's value away, and says whether it had one.
    pub fn unbind(&mut self, place: Place) -> bool {
        match place {
            Place::Local(register) if self.is_provisional() && matches!(self.register(register), Register::Own(_)) => {
                self.change_local(register, None);
                true
            }
            Place::Local(register) | Place::Cell(register) | Place::Temp(register) => match self.register_mut(register)
            {
                Register::Shared(variable) => variable.take().is_some(),
                own => matches!(take(own), Register::Own(_)),
            },
            Place::Global(slot) if self.is_provisional() && self.globals.value_mut(slot).is_some() => {
                self.change_global(slot, None);
                self.globals.delete(slot);
                true
            }
            Place::Global(slot) => self.globals.delete(slot),
        }
    }

    /// Empties a register. Closures that share it keep its value.
    #[inline]
    pub fn clear(&mut self, place: Place) {
        if let Place::Local(register) | Place::Cell(register) | Place::Temp(register) = place {
            self.register_mut(register).clear();
        }
    }
}
