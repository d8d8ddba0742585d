//! Makes and calls functions.
//! Invariant: a call's frame, and so every array that only it holds, is dropped as the call returns.

use std::mem::{ManuallyDrop, take};
use std::rc::Rc;

use super::frame::Register;
use super::operands::Cursor;
use crate::class::check_initialised;
use crate::code::{Call, Code, Instr, Operand, Parameters, Place, Reg};
use crate::value::{Gathered, Moving, bind};
use crate::{CallArgs, Error, Function, Instance, Interpreter, Native, Result, Value, bail, error, limits};

impl Interpreter {
    #[inline]
    pub fn call(&mut self, callee: &Value, args: impl Into<CallArgs>) -> Result<Value> {
        self.call_with(callee, &mut args.into())
    }

    /// The arguments are large, so they stay where they were gathered. What is left of them is unspecified.
    pub(crate) fn call_with(&mut self, callee: &Value, args: &mut CallArgs) -> Result<Value> {
        if self.is_watched(callee) {
            if self.has_array_subclass
                && let Some(result) = self.call_for_subclass(callee, args)?
            {
                return Ok(result);
            }
            if self.has_python()
                && let Some(result) = self.call_or_fall_back(callee, args)?
            {
                return Ok(result);
            }
        }
        self.call_unwatched(callee, args)
    }

    #[inline]
    pub(crate) fn call_unwatched(&mut self, callee: &Value, args: &mut CallArgs) -> Result<Value> {
        match callee {
            Value::Function(function) => self.call_function(function, args),
            Value::Native(native) => native.call(self, args),
            Value::Method(method) => {
                args.push_front(&method.receiver);
                self.call_hook(&method.function, args)
            }
            Value::Class(class) => self.instantiate(class, args),
            Value::Instance(_) => {
                self.call_special(callee, "__call__", take(args))?.ok_or_else(|| not_callable(callee))
            }
            Value::Object(object) => object.call(self, take(args)),
            _ => Err(not_callable(callee)),
        }
    }

    #[inline(never)]
    fn call_function(&mut self, function: &Function, args: &mut CallArgs) -> Result<Value> {
        bind(function, args)?;
        let base = self.push_frame(&function.code);
        for (register, argument) in self.registers[base..].iter_mut().zip(&mut args.positional) {
            register.fill(Moving::taken(argument).into_value());
        }
        self.run_function(function, base).map(|()| self.take_result().into_value())
    }

    /// Calls a function of one parameter, such as a property's getter.
    pub(super) fn call_with_one(&mut self, function: &Function, argument: Moving) -> Result<Moving> {
        let base = self.push_frame(&function.code);
        self.registers[base].fill(argument.into_value());
        self.run_function(function, base).map(|()| self.take_result())
    }

    /// Runs a function in the frame at `base`, which holds its arguments, and leaves the value in `self.result`.
    #[inline(always)]
    fn run_function(&mut self, function: &Function, base: usize) -> Result<()> {
        let code = &function.code;
        self.check_interrupt()
            .and_then(|()| self.check_may_run(code))
            .inspect_err(|_| self.registers.truncate(base))?;
        self.run_frame(base, code, &function.captured).map_err(|error| self.leaving_function(error, code))
    }

    #[cold]
    fn leaving_function(&self, mut error: Error, code: &Code) -> Error {
        match code.is_library {
            true => error = self.naming_traced_read(error, &code.name),
            false => error.0.traced_read = None,
        }
        error.suggesting_locals(&code.variables).leaving(&code.name)
    }

    /// Does `work`, in which calling a function of the program's is an error.
    pub fn running_only_the_library<T>(&mut self, work: impl FnOnce(&mut Self) -> T) -> T {
        let outer = std::mem::replace(&mut self.runs_only_the_library, true);
        let result = work(self);
        self.runs_only_the_library = outer;
        result
    }

    #[inline(always)]
    fn check_may_run(&self, code: &Code) -> Result<()> {
        if self.runs_only_the_library && !code.is_library {
            bail!(ValueError, "it cannot be read back without running its {}()", code.name);
        }
        Ok(())
    }

    /// Blames a refused read on the built-in that the error is leaving. The last to do so is the one the user called.
    /// The library's helpers and lambdas have no name that a user would know.
    #[cold]
    pub(crate) fn naming_traced_read(&self, mut error: Error, builtin: &str) -> Error {
        let is_public = !builtin.starts_with(['_', '<']);
        if let Some(refusal) = error.0.traced_read.as_ref().filter(|_| is_public && self.runtime.is_tracing()) {
            error.0.message = format!("{builtin}(): {refusal}");
        }
        error
    }

    #[inline(always)]
    pub(super) fn run_call(&mut self, at: Cursor<'_>, dst: Place, call: &Call) -> Result<()> {
        self.close_abandoned()?;
        let receiver = Some(call.callee.number() + 1)
            .filter(|&register| call.is_method && !matches!(self.register(register), Register::Empty));
        if call.is_by_position {
            let count = call.positional.len() + usize::from(receiver.is_some());
            match self.peek(at, call.callee) {
                Some(Value::Function(function)) if self.is_alike(function, count) => {
                    return self.call_alike(at, dst, receiver, call);
                }
                Some(callee @ Value::Native(native)) if self.is_short(call, callee) => {
                    return self.call_primitive(at, dst, receiver, call, native.clone());
                }
                _ => {}
            }
        }
        self.call_any(at, dst, receiver, call)
    }

    /// Whether this is the commonest call: one argument by position for each parameter, within the program or within
    /// the library.
    #[inline(always)]
    fn is_alike(&self, function: &Function, count: usize) -> bool {
        function.code.is_library == self.in_library && function.takes_exactly(count)
    }

    /// Whether a call has a few arguments by position, none of which can take it over.
    #[inline(always)]
    fn is_short(&self, call: &Call, callee: &Value) -> bool {
        call.is_by_position && call.positional.len() < Gathered::MOST && !self.is_watched(callee)
    }

    #[inline(never)]
    fn call_alike(&mut self, at: Cursor<'_>, dst: Place, receiver: Option<Reg>, call: &Call) -> Result<()> {
        self.check_interrupt()?;
        let callee = ManuallyDrop::new(self.value(at, call.callee)?);
        let Value::Function(function) = &*callee else { unreachable!("the caller saw a function") };
        // SAFETY: the callee is not dropped, so this takes over its reference.
        let function = unsafe { std::ptr::read(function) };
        let (code, base) = (&function.code, self.push_frame(&function.code));
        if let Some(receiver) = receiver {
            let receiver = self.register_mut(receiver).take_value();
            self.registers[base].fill(receiver.into_value());
        }
        self.pass_positional(at, call, base + usize::from(receiver.is_some()))
            .inspect_err(|_| self.registers.truncate(base))?;
        self.run_frame_alike(base, code, &function.captured).map_err(|error| self.leaving_function(error, code))?;
        let result = self.take_result();
        self.put(dst, result);
        Ok(())
    }

    /// A short call of a primitive, or of the constructor of a built-in class.
    #[inline(never)]
    fn call_primitive(
        &mut self,
        at: Cursor<'_>,
        dst: Place,
        receiver: Option<Reg>,
        call: &Call,
        native: Rc<Native>,
    ) -> Result<()> {
        self.blame(at.span());
        self.spend(call.callee);
        let result = {
            let mut args = Gathered::default();
            self.gather_few(at, receiver, call, &mut args)?;
            match native.parameters_for(&args) {
                Some(function) if args.bind(function, &mut self.no_keywords)? => native.run(self, function, &args)?,
                _ => self.call_spilled(&native, &mut args)?,
            }
        };
        self.put(dst, result);
        Ok(())
    }

    #[inline(never)]
    fn call_spilled(&mut self, native: &Native, gathered: &mut Gathered) -> Result<Moving> {
        let mut args = CallArgs::default();
        gathered.move_out(|_, value| args.push(value));
        Moving::of(native.call(self, &mut args))
    }

    /// A short call of a function with `*args` or `**keywords`.
    #[inline(never)]
    fn call_with_stars(&mut self, at: Cursor<'_>, dst: Place, receiver: Option<Reg>, call: &Call) -> Result<()> {
        let Value::Function(function) = self.value(at, call.callee)? else { unreachable!("the caller saw a function") };
        let mut args = Gathered::default();
        self.gather_few(at, receiver, call, &mut args)?;
        let result = if args.bind(&function, &mut None)? {
            let base = self.push_frame(&function.code);
            args.move_out(|position, value| self.registers[base + position].fill(value.into_value()));
            self.run_function(&function, base)?;
            self.take_result()
        } else {
            Moving::of(self.call_function(&function, &mut CallArgs::new(args.iter().cloned())))?
        };
        self.put(dst, result);
        Ok(())
    }

    #[inline(always)]
    fn gather_few(&mut self, at: Cursor<'_>, receiver: Option<Reg>, call: &Call, args: &mut Gathered) -> Result<()> {
        if let Some(receiver) = receiver {
            args.push(self.register_mut(receiver).take_value());
        }
        for argument in &call.positional {
            args.push(self.fetch(at, argument.value)?);
        }
        Ok(())
    }

    #[inline(never)]
    fn call_any(&mut self, at: Cursor<'_>, dst: Place, receiver: Option<Reg>, call: &Call) -> Result<()> {
        self.blame(at.span());
        // A variable that closures share cannot be borrowed.
        let shared = (call.is_by_position && self.peek(at, call.callee).is_none())
            .then(|| self.value(at, call.callee))
            .transpose()?;
        let count = call.positional.len() + usize::from(receiver.is_some());
        let short = shared.as_ref().or_else(|| self.peek(at, call.callee)).filter(|callee| self.is_short(call, callee));
        let is_short = short.is_some();
        match short {
            Some(Value::Function(function)) if self.is_alike(function, count) => {
                return self.call_alike(at, dst, receiver, call);
            }
            Some(Value::Native(native)) => return self.call_primitive(at, dst, receiver, call, native.clone()),
            Some(Value::Class(class)) if let Some(constructor) = class.constructor() => {
                return self.call_primitive(at, dst, receiver, call, constructor.clone());
            }
            _ => drop(shared),
        }
        let Some(Value::Function(function)) = self.peek(at, call.callee) else {
            return self.call_other(at, dst, receiver, call);
        };
        if !self.fits_directly(call, receiver.is_some(), function) {
            let call_by = if is_short { Self::call_with_stars } else { Self::call_other };
            return call_by(self, at, dst, receiver, call);
        }
        let function = function.clone();
        self.spend(call.callee);
        let base = self.push_frame(&function.code);
        if let Some(receiver) = receiver {
            let receiver = self.register_mut(receiver).take_value();
            self.registers[base].fill(receiver.into_value());
        }
        self.call_directly(at, call, &function, base, usize::from(receiver.is_some()))?;
        let result = self.take_result();
        self.put(dst, result);
        Ok(())
    }

    /// Whether the call gives each parameter one value, with no stars on either side.
    #[inline(always)]
    fn fits_directly(&self, call: &Call, has_receiver: bool, function: &Function) -> bool {
        let (count, parameters) = (call.positional.len() + usize::from(has_receiver), &function.code.parameters);
        let is_complete = count == parameters.list.len() && call.is_by_position;
        count <= parameters.positional
            && !(function.code.is_library && self.watches_for_subclass())
            && (call.is_by_position || !call.positional.iter().any(|item| item.is_starred))
            && (is_complete || keywords_fit(call, count, function))
    }

    /// Puts the arguments straight into the frame at `base`, after those that it has, and runs it. They are known to fit.
    #[inline(always)]
    fn call_directly(
        &mut self,
        at: Cursor<'_>,
        call: &Call,
        function: &Function,
        base: usize,
        had: usize,
    ) -> Result<()> {
        if let Err(error) = self.pass_all(at, call, function, base, had) {
            self.registers.truncate(base);
            return Err(error);
        }
        self.run_function(function, base)
    }

    #[inline(always)]
    fn pass_all(&mut self, at: Cursor<'_>, call: &Call, function: &Function, base: usize, had: usize) -> Result<()> {
        self.pass_positional(at, call, base + had)?;
        let count = had + call.positional.len();
        if count < function.defaults.len() { self.pass_by_name(at, call, function, base, count) } else { Ok(()) }
    }

    #[inline(always)]
    fn pass_positional(&mut self, at: Cursor<'_>, call: &Call, first: usize) -> Result<()> {
        for (argument, register) in call.positional.iter().zip(first..) {
            self.pass(at, argument.value, register)?;
        }
        Ok(())
    }

    /// Gives an operand to an empty register of a new frame.
    #[inline(always)]
    fn pass(&mut self, at: Cursor<'_>, operand: Operand, register: usize) -> Result<()> {
        self.fetch(at, operand).map(|value| self.registers[register].fill(value.into_value()))
    }

    /// Fills the parameters from `first` on.
    fn pass_by_name(
        &mut self,
        at: Cursor<'_>,
        call: &Call,
        function: &Function,
        base: usize,
        first: usize,
    ) -> Result<()> {
        for (keyword, argument) in &call.keywords {
            self.pass(at, *argument, base + position_of(&function.code.parameters, keyword).unwrap_or_default())?;
        }
        for (register, default) in self.registers[base..].iter_mut().zip(&function.defaults).skip(first) {
            if let (Register::Empty, Some(default)) = (&register, default) {
                register.fill(default.clone());
            }
        }
        Ok(())
    }

    #[inline(never)]
    fn call_other(&mut self, at: Cursor<'_>, dst: Place, receiver: Option<Reg>, call: &Call) -> Result<()> {
        let callee = self.value(at, call.callee)?;
        let result = match &callee {
            Value::Class(class)
                if receiver.is_none()
                    && let Some(function) = self.plain_initialiser(class)
                    && self.fits_directly(call, true, &function) =>
            {
                let made = Value::Instance(Instance::new(class.clone())?);
                self.call_with_first(at, call, &function, &made)?;
                check_initialised(&self.take_result().into_value())?;
                Moving::new(made)
            }
            Value::Method(method)
                if receiver.is_none()
                    && let Value::Function(function) = &method.function
                    && self.fits_directly(call, true, function) =>
            {
                self.call_with_first(at, call, function, &method.receiver)?;
                self.take_result()
            }
            _ => {
                let mut args = CallArgs::default();
                if let Some(receiver) = receiver {
                    args.push(self.register_mut(receiver).take_value());
                }
                self.gather(at, call, &mut args)?;
                Moving::of(match &callee {
                    Value::Native(native) if !self.watches_for_subclass() => native.call(self, &mut args),
                    _ => self.call_with(&callee, &mut args),
                })?
            }
        };
        self.put(dst, result);
        Ok(())
    }

    #[inline(never)]
    fn call_with_first(&mut self, at: Cursor<'_>, call: &Call, function: &Function, first: &Value) -> Result<()> {
        let base = self.push_frame(&function.code);
        self.registers[base].fill(first.clone());
        self.call_directly(at, call, function, base, 1)
    }

    #[inline(always)]
    fn gather(&mut self, at: Cursor<'_>, call: &Call, args: &mut CallArgs) -> Result<()> {
        for argument in &call.positional {
            let value = self.fetch(at, argument.value)?;
            if argument.is_starred {
                let items = self.collect(&value.into_value())?;
                if args.positional.len() + items.len() > limits::CALL_ARGUMENTS {
                    bail!(MemoryError, "a call takes at most {} arguments", limits::CALL_ARGUMENTS);
                }
                args.positional.extend(items);
            } else {
                args.push(value);
            }
        }
        for (keyword, argument) in &call.keywords {
            match (keyword, self.value(at, *argument)?) {
                (Some(keyword), value) => args.keywords.push((keyword.clone(), value)),
                (None, mapping) => {
                    for (key, value) in self.spread_mapping(mapping)?.items() {
                        let Value::Str(keyword) = key else { bail!(TypeError, "keywords must be strings") };
                        args.keywords.push((keyword.into(), value));
                    }
                }
            }
        }
        Ok(())
    }

    pub(super) fn make_function(&mut self, at: Cursor<'_>, code: &Rc<Code>, defaults: &[Operand]) -> Result<Value> {
        let mut given = defaults.iter();
        let defaults = code.parameters.list.iter().map(|parameter| {
            parameter.default.and_then(|_| given.next()).map(|&default| self.value(at, default)).transpose()
        });
        let defaults = defaults.collect::<Result<_>>()?;
        Ok(Function::new(code.clone(), defaults, self.capture(code)).into())
    }
}

/// Whether the keywords and the defaults give one value to each parameter after the first `count`.
fn keywords_fit(call: &Call, count: usize, function: &Function) -> bool {
    let parameters = &function.code.parameters;
    if parameters.has_rest || parameters.has_keywords {
        return false;
    }
    let mut missing = function.defaults[count..].iter().filter(|default| default.is_none()).count();
    for (keyword, _) in &call.keywords {
        match position_of(parameters, keyword) {
            Some(position) if position >= count.max(parameters.positional_only) => {
                missing -= usize::from(function.defaults[position].is_none());
            }
            _ => return false,
        }
    }
    missing == 0
}

#[inline]
fn position_of(parameters: &Parameters, keyword: &Option<Rc<str>>) -> Option<usize> {
    let keyword = keyword.as_ref()?;
    parameters.list.iter().position(|parameter| parameter.name == *keyword)
}

/// The error is placed at the whole call that would have taken the attribute from `register`.
#[cold]
pub(super) fn not_a_method(at: Cursor<'_>, register: Reg, value: &Value, name: &str) -> Error {
    let is_the_call =
        |instr: &Instr| matches!(instr, Instr::Call { call, .. } if call.callee == Operand::Take(register));
    let distance = at.code.instrs[at.pc as usize..].iter().position(is_the_call).unwrap_or(0);
    let error = not_callable(value).with_help(format!("'{name}' is a value, not a method: leave the brackets out"));
    error.at(at.code.spans[at.pc as usize + distance])
}

#[cold]
fn not_callable(callee: &Value) -> Error {
    let error = error!(TypeError, "'{}' object is not callable", callee.type_name());
    if callee.is_numpy_scalar() || callee.as_complex().is_some() {
        error.with_help("to multiply, write '*'; or has a variable taken a function's name?")
    } else if callee.is_numpy() || matches!(callee, Value::List(_) | Value::Tuple(_) | Value::Dict(_) | Value::Str(_)) {
        error.with_help("index with square brackets, counting from 0: x[0]")
    } else if let Value::Module(module) = callee {
        error.with_help(format!("call one of its functions, which '{}?' lists", module.name))
    } else {
        error
    }
}
