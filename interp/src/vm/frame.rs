//! Frames: the registers of running calls lie on one stack.
//! Invariant: a frame, and so every array that only it holds, is dropped as its code ends.

use std::cell::RefCell;
use std::mem::{forget, replace, take};
use std::rc::Rc;

use super::dispatch::{RETURNED, Stop};
use crate::code::{Code, Pc};
use crate::value::Moving;
use crate::{Error, Interpreter, Result, Value, Variable, error, limits};

/// The stack is measured at one depth in this many. So few frames take a small part of what is kept in reserve.
const FRAMES_PER_LOOK: usize = 8;

#[derive(Default)]
pub(super) enum Register {
    #[default]
    Empty,
    Own(Value),
    Shared(Variable),
}

impl Register {
    /// Whether there is nothing to drop, and so no need for a call that finds that out.
    #[inline(always)]
    pub fn is_bare(&self) -> bool {
        match self {
            Register::Empty => true,
            Register::Own(value) => value.is_bare(),
            Register::Shared(_) => false,
        }
    }

    #[inline(always)]
    pub fn clear(&mut self) {
        if self.is_bare() { forget(take(self)) } else { *self = Register::Empty }
    }

    /// The place of its value. It is one that no closure shares.
    #[inline(always)]
    pub fn own(&mut self) -> &mut Value {
        if !matches!(self, Register::Own(_)) {
            self.clear();
            self.fill(Value::None);
        }
        if let Register::Own(value) = self { value } else { unreachable!("it has just been filled") }
    }

    /// Empties a temporary.
    #[inline(always)]
    pub fn take_value(&mut self) -> Moving {
        let value = Moving::taken(self.own());
        forget(take(self));
        value
    }

    /// Leaves this one empty, as the other is.
    #[inline(always)]
    pub fn move_to(&mut self, other: &mut Register) {
        match self {
            Register::Empty => {}
            Register::Own(_) => self.take_value().put(other.own()),
            Register::Shared(_) => std::mem::swap(self, other),
        }
    }

    /// For one that is bare.
    #[inline(always)]
    pub fn fill(&mut self, value: Value) {
        forget(replace(self, Register::Own(value)));
    }
}

impl Interpreter {
    /// Adds an empty frame for `code` to the stack, and says where it starts.
    #[inline(always)]
    pub(super) fn push_frame(&mut self, code: &Code) -> usize {
        let base = self.registers.len();
        self.registers.extend((0..code.registers).map(|_| Register::Empty));
        base
    }

    /// Runs code to its end in the frame at `base`, which holds its arguments, and leaves the value in `self.result`. A
    /// generator's frame is only set aside.
    #[inline(always)]
    pub(super) fn run_frame(&mut self, base: usize, code: &Rc<Code>, captured: &[Variable]) -> Result<()> {
        for (capture, variable) in code.captures.iter().zip(captured) {
            self.registers[base + capture.inner as usize] = Register::Shared(variable.clone());
        }
        if code.is_generator {
            self.result = self.new_generator(base, code);
            return Ok(());
        }
        let stop = self.in_frame(base, code, |this| this.run_code(code, 0, code.instrs.len() as Pc));
        self.pop_frame(base, code);
        debug_assert!(matches!(stop, Ok(RETURNED) | Err(_)), "code ends with a return, and only a generator yields");
        stop.map(drop)
    }

    /// The variables of the running frame that `code` uses.
    pub(super) fn capture(&mut self, code: &Code) -> Vec<Variable> {
        let share = |register: &mut Register| {
            let variable = match take(register) {
                Register::Shared(variable) => variable,
                Register::Own(value) => Rc::new(RefCell::new(Some(value))),
                Register::Empty => Variable::default(),
            };
            *register = Register::Shared(variable.clone());
            variable
        };
        code.captures.iter().map(|capture| share(&mut self.registers[self.base + capture.outer as usize])).collect()
    }

    #[inline(always)]
    pub(super) fn pop_frame(&mut self, base: usize, code: &Code) {
        let mut shared = 0;
        for register in self.registers[base..].iter_mut().filter(|register| !register.is_bare()) {
            match register {
                Register::Shared(_) => shared += 1,
                own => *own = Register::Empty,
            }
        }
        if shared == 0 {
            // SAFETY: this only shortens the stack, by registers that hold nothing.
            return unsafe { self.registers.set_len(base) };
        }
        if shared > code.captures.len() {
            self.pop_frame_with_closures(base);
        }
        self.registers.truncate(base);
    }

    /// An inner function that calls itself holds its own variable, and with it every array that it captured. This
    /// empties the frame's shared variables that nothing holds but each other.
    #[inline(never)]
    fn pop_frame_with_closures(&mut self, base: usize) {
        let holds_closure =
            |register: &Register| matches!(register, Register::Shared(own) if closure_variables(own).is_some());
        if !self.registers[base..].iter().any(holds_closure) {
            return;
        }
        let shared = |register| if let Register::Shared(variable) = register { Some(variable) } else { None };
        let mut unreachable: Vec<Variable> = self.registers.split_off(base).into_iter().filter_map(shared).collect();
        loop {
            let held: Vec<_> = unreachable.iter().filter_map(closure_variables).flatten().collect();
            let before = unreachable.len();
            unreachable.retain(|variable| {
                Rc::strong_count(variable) == 1 + held.iter().filter(|&&other| other == Rc::as_ptr(variable)).count()
            });
            if unreachable.len() == before {
                return unreachable.iter().for_each(|variable| drop(variable.take()));
            }
        }
    }

    /// Does `work` in the frame at `base`, within the limits on depth.
    #[inline(always)]
    pub(super) fn in_frame(
        &mut self,
        base: usize,
        code: &Rc<Code>,
        work: impl FnOnce(&mut Self) -> Result<Stop>,
    ) -> Result<Stop> {
        if self.call_depth > self.call_limit {
            return Err(self.too_deep());
        }
        let caller = (self.base, self.in_library, self.origin, self.running.replace(code.clone()));
        (self.base, self.in_library) = (base, code.is_library);
        self.call_depth += 1;
        let is_low = self.call_depth % FRAMES_PER_LOOK == 1 && self.is_stack_low();
        let result = if is_low { self.on_own_stack(work) } else { work(self) };
        self.call_depth -= 1;
        (self.base, self.in_library, self.running) = (caller.0, caller.1, caller.3);
        self.set_origin(caller.2);
        result
    }

    fn is_stack_low(&self) -> bool {
        let needed = match self.call_depth {
            _ if self.python.is_caller && self.in_library => limits::STACK_FOR_LIBRARY,
            1 => limits::STACK_AT_START,
            _ => limits::STACK_RESERVE,
        };
        stacker::remaining_stack().is_none_or(|left| left < needed)
    }

    #[cold]
    fn too_deep(&self) -> Error {
        let help = match self.call_depth > self.call_limit {
            true => format!("calls nest at most {} deep, unless sys.setrecursionlimit says otherwise", self.call_limit),
            false => format!("these {} calls have filled the stack", self.call_depth),
        };
        error!(RecursionError, "maximum recursion depth exceeded").with_help(help)
    }

    /// The outermost frame moves to a stack of the stated size. If that runs low, the calls nest too deep. Under
    /// Python, whose own stack the first frames use, any frame may move.
    #[cold]
    fn on_own_stack<T>(&mut self, work: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        if self.call_depth > 1 && !self.python.is_caller {
            Err(self.too_deep())
        } else {
            stacker::grow(limits::STACK_BYTES, || work(self))
        }
    }
}

/// If `variable` is all that holds a function, the variables that this function captured.
fn closure_variables(variable: &Variable) -> Option<Vec<*const RefCell<Option<Value>>>> {
    match &*variable.borrow() {
        Some(Value::Function(function)) if Rc::strong_count(function) == 1 && !function.captured.is_empty() => {
            Some(function.captured.iter().map(Rc::as_ptr).collect())
        }
        _ => None,
    }
}
