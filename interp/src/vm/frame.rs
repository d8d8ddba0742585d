//! Frames: the registers of running calls lie on one stack.
//! Invariant: a frame, and so every array that only it holds, is dropped as its code ends.

use std::cell::RefCell;
use std::mem::{forget, replace, take};
use std::rc::Rc;

use super::dispatch::{RETURNED, Stop};
use crate::code::{Code, Pc};
use crate::tag::tag_of;
use crate::value::Moving;
use crate::{Error, Interpreter, Result, Span, Value, Variable, error, limits};

/// The stack is measured at one depth in this many. So few frames take a small part of what is kept in reserve.
const FRAMES_PER_LOOK: usize = 8;

/// Most functions have no more registers than this.
const USUAL_REGISTERS: usize = 8;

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
        const BARE_TAGS: u64 = {
            let (empty, none) = (Register::Empty, Register::Own(Value::None));
            // `Empty` and `Shared` take the two tags after those of the values, and each has a bit.
            assert!(size_of::<Register>() == size_of::<Value>() && empty.tag() < 63);
            assert!(Value::BARE_TAGS >> none.tag() & 1 == 1 && Value::BARE_TAGS >> empty.tag() == 0);
            let tags = Value::BARE_TAGS | 1 << empty.tag();
            forget((empty, none));
            tags
        };
        BARE_TAGS.wrapping_shr(self.tag() as u32) & 1 == 1
    }

    #[inline(always)]
    const fn tag(&self) -> u64 {
        // SAFETY: `is_bare` reads this word of `Empty` in a constant, which would not compile if it were not the tag.
        unsafe { tag_of(self) }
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
        let Register::Own(value) = self else {
            self.clear();
            return Moving::new(Value::None);
        };
        let value = Moving::taken(value);
        forget(take(self));
        value
    }

    #[inline(always)]
    pub fn set(&mut self, value: Moving) {
        self.clear();
        self.fill(value.into_value());
    }

    /// For one that is bare.
    #[inline(always)]
    pub fn fill(&mut self, value: Value) {
        forget(replace(self, Register::Own(value)));
    }
}

/// Moves the registers from `first` on to the end of another stack.
#[inline(always)]
pub(super) fn move_registers(from: &mut Vec<Register>, first: usize, to: &mut Vec<Register>) {
    let moved = &from[first..];
    to.reserve(moved.len());
    // SAFETY: there is room for them, and each then counts in only one of the stacks.
    unsafe {
        to.as_mut_ptr().add(to.len()).copy_from_nonoverlapping(moved.as_ptr(), moved.len());
        to.set_len(to.len() + moved.len());
        from.set_len(first);
    }
}

impl Interpreter {
    /// Adds an empty frame for `code` to the stack, and says where it starts.
    #[inline(always)]
    pub(super) fn push_frame(&mut self, code: &Code) -> usize {
        let base = self.registers.len();
        self.registers.reserve(code.registers as usize);
        // A few more than are wanted take less time than counting them.
        let room = self.registers.spare_capacity_mut();
        match room.first_chunk_mut::<USUAL_REGISTERS>() {
            Some(usual) if code.registers as usize <= USUAL_REGISTERS => {
                usual.iter_mut().for_each(|place| _ = place.write(Register::Empty))
            }
            _ => room[..code.registers as usize].iter_mut().for_each(|place| _ = place.write(Register::Empty)),
        }
        // SAFETY: these registers have just been filled.
        unsafe { self.registers.set_len(base + code.registers as usize) };
        base
    }

    /// Runs code to its end in the frame at `base`, which holds its arguments, and leaves the value in `self.result`. A
    /// generator's frame is only set aside.
    #[inline(always)]
    pub(super) fn run_frame(&mut self, base: usize, code: &Rc<Code>, captured: &[Variable]) -> Result<()> {
        let caller = self.enter_side(code);
        let outcome = self.run_frame_alike(base, code, captured);
        self.leave_side(caller);
        outcome
    }

    /// Crosses between the program and the library, if `code` is on the other side. Gives what `leave_side` restores.
    #[inline(always)]
    pub(super) fn enter_side(&mut self, code: &Code) -> (bool, Span) {
        (replace(&mut self.in_library, code.is_library), self.origin)
    }

    #[inline(always)]
    pub(super) fn leave_side(&mut self, (in_library, origin): (bool, Span)) {
        self.in_library = in_library;
        self.set_origin(origin);
    }

    /// `run_frame` for code on the side of the running instruction. The program's next instruction takes the blame
    /// for itself, and the library's takes none, so the origin needs no restoring.
    #[inline(always)]
    pub(super) fn run_frame_alike(&mut self, base: usize, code: &Rc<Code>, captured: &[Variable]) -> Result<()> {
        for (capture, variable) in code.captures.iter().zip(captured) {
            let register = &mut self.registers[base + capture.inner as usize];
            register.clear();
            forget(replace(register, Register::Shared(variable.clone())));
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
        if !self.registers[base..].iter().all(Register::is_bare) {
            return self.pop_full_frame(base, code);
        }
        // SAFETY: this only shortens the stack, by registers that hold nothing.
        unsafe { self.registers.set_len(base) }
    }

    #[inline(never)]
    fn pop_full_frame(&mut self, base: usize, code: &Code) {
        let mut shared = 0;
        for register in self.registers[base..].iter_mut().filter(|register| !register.is_bare()) {
            match register {
                Register::Own(value) => *value = Value::None,
                _ => shared += 1,
            }
        }
        if shared == 0 {
            // SAFETY: as in `pop_frame`.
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
        let caller = (replace(&mut self.base, base), self.running.replace(code.clone()));
        self.call_depth += 1;
        let is_low = self.call_depth % FRAMES_PER_LOOK == 1 && self.is_stack_low();
        let result = if is_low { self.on_own_stack(work) } else { work(self) };
        self.call_depth -= 1;
        (self.base, self.running) = caller;
        result
    }

    #[inline(never)]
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
