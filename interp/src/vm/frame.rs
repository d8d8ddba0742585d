//! Frames: the registers of running calls lie on one stack.
//! Invariant: a frame, and so every array that only it holds, is dropped as its code ends.

use std::cell::RefCell;
use std::mem::take;
use std::rc::Rc;

use crate::code::{Code, Flow, Pc};
use crate::{Error, Interpreter, Result, Value, Variable, error, limits};

#[derive(Default)]
pub(super) enum Register {
    #[default]
    Empty,
    Own(Value),
    Shared(Variable),
}

impl Interpreter {
    /// Runs code to its end, with its arguments, if any, on the stack from `base`. A generator's is only set aside.
    #[inline]
    pub(super) fn run_frame(&mut self, base: usize, code: &Rc<Code>, captured: &[Variable]) -> Result<Value> {
        self.registers.resize_with(base + code.registers as usize, Register::default);
        for (capture, variable) in code.captures.iter().zip(captured) {
            self.registers[base + capture.inner as usize] = Register::Shared(variable.clone());
        }
        if code.is_generator {
            return Ok(self.new_generator(base, code));
        }
        let flow = self.in_frame(base, code, |this| this.run_until(code, 0, code.instrs.len() as Pc));
        self.pop_frame(base, code);
        match flow? {
            Flow::Return(value) => Ok(value),
            Flow::At(_) | Flow::Yield(..) => unreachable!("code ends with a return, and only a generator's yields"),
        }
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

    #[inline]
    pub(super) fn pop_frame(&mut self, base: usize, code: &Code) {
        let shared = self.registers[base..].iter().filter(|register| matches!(register, Register::Shared(_))).count();
        if shared > code.captures.len() {
            self.pop_frame_with_closures(base);
        }
        self.registers.truncate(base);
    }

    /// An inner function that calls itself holds its own variable, and with it every array that it captured. This
    /// empties the frame's shared variables that nothing holds but each other.
    #[inline(never)]
    fn pop_frame_with_closures(&mut self, base: usize) {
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
    #[inline]
    pub(super) fn in_frame(
        &mut self,
        base: usize,
        code: &Rc<Code>,
        work: impl FnOnce(&mut Self) -> Result<Flow>,
    ) -> Result<Flow> {
        if self.call_depth > self.call_limit {
            return Err(self.too_deep());
        }
        let caller = (self.base, self.in_library, self.origin, self.running.replace(code.clone()));
        (self.base, self.in_library) = (base, code.is_library);
        self.call_depth += 1;
        let needed = if self.call_depth == 1 { limits::STACK_AT_START } else { limits::STACK_RESERVE };
        let result = match stacker::remaining_stack() {
            Some(left) if left >= needed => work(self),
            _ => self.on_own_stack(work),
        };
        self.call_depth -= 1;
        (self.base, self.in_library, self.running) = (caller.0, caller.1, caller.3);
        self.set_origin(caller.2);
        result
    }

    #[cold]
    fn too_deep(&self) -> Error {
        let help = match self.call_depth > self.call_limit {
            true => format!("calls nest at most {} deep, unless sys.setrecursionlimit says otherwise", self.call_limit),
            false => format!("these {} calls have filled the stack", self.call_depth),
        };
        error!(RecursionError, "maximum recursion depth exceeded").with_help(help)
    }

    /// The outermost frame moves to a stack of the stated size. If that runs low, the calls nest too deep.
    #[cold]
    fn on_own_stack<T>(&mut self, work: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        if self.call_depth > 1 { Err(self.too_deep()) } else { stacker::grow(limits::STACK_BYTES, || work(self)) }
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
