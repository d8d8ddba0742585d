//! Makes and calls functions.
//! Invariant: a call's frame, and so every array that only it holds, is dropped as the call returns.

use std::rc::Rc;

use super::frame::Register;
use super::operands::Cursor;
use crate::code::{AttributeName, Call, Code, Instr, Operand, Parameters, Place, Reg};
use crate::registry::Member;
use crate::value::bind;
use crate::{CallArgs, Error, Function, Interpreter, Result, Value, bail, error, limits};

impl Interpreter {
    pub fn call(&mut self, callee: &Value, args: impl Into<CallArgs>) -> Result<Value> {
        self.call_with(callee, args.into())
    }

    fn call_with(&mut self, callee: &Value, mut args: CallArgs) -> Result<Value> {
        if self.watches_for_subclass()
            && let Some(result) = self.call_for_subclass(callee, &args)?
        {
            return Ok(result);
        }
        match callee {
            Value::Function(function) => self.call_function(function, args),
            Value::Native(native) => native.call(self, args),
            Value::Method(method) => {
                args.positional.insert(0, method.receiver.clone());
                self.call_hook(&method.function, args)
            }
            Value::Class(class) => self.instantiate(class, args),
            Value::Instance(_) => self.call_special(callee, "__call__", args)?.ok_or_else(|| not_callable(callee)),
            Value::Object(object) => object.call(self, args),
            _ => Err(not_callable(callee)),
        }
    }

    fn call_function(&mut self, function: &Function, args: CallArgs) -> Result<Value> {
        let base = self.registers.len();
        self.registers.extend(bind(function, args)?.into_iter().map(Register::Own));
        self.run_function(function, base)
    }

    /// Runs a function whose arguments are on the stack from `base`.
    fn run_function(&mut self, function: &Function, base: usize) -> Result<Value> {
        let code = &function.code;
        self.check_interrupt()
            .and_then(|()| self.check_may_run(code))
            .inspect_err(|_| self.registers.truncate(base))?;
        self.run_frame(base, code, &function.captured).map_err(|mut error| {
            match code.is_library {
                true => error = self.naming_traced_read(error, &code.name),
                false => error.0.traced_read = None,
            }
            error.suggesting_locals(&code.variables).leaving(&code.name)
        })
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

    #[inline(never)]
    pub(super) fn run_get_method(
        &mut self,
        at: Cursor<'_>,
        dst: Reg,
        object: Operand,
        name: &AttributeName,
    ) -> Result<()> {
        let object = self.value(at, object)?;
        self.blame(at.span());
        let (callee, receiver) = match self.cached_member(&object, name)? {
            Member::Plain(callee) if !callee.is_callable() && !matches!(object, Value::Module(_)) => {
                return Err(not_a_method(at, dst, &callee, &name.text));
            }
            Member::Plain(callee) => (callee, Register::Empty),
            Member::Method(callee) => (callee, Register::Own(object)),
        };
        self.write(Place::Temp(dst), callee);
        *self.register_mut(dst + 1) = receiver;
        Ok(())
    }

    #[inline(never)]
    pub(super) fn run_call(&mut self, at: Cursor<'_>, call: &Call) -> Result<Value> {
        self.close_abandoned()?;
        let callee = self.value(at, call.callee)?;
        let receiver = match call.callee {
            Operand::Take(register) if call.is_method => self.take_temporary(register + 1),
            _ => None,
        };
        self.blame(at.span());
        match &callee {
            Value::Function(function)
                if !(function.code.is_library && self.watches_for_subclass())
                    && fits_directly(call, receiver.is_some(), function) =>
            {
                let base = self.registers.len();
                self.push_arguments(at, call, receiver, function).inspect_err(|_| self.registers.truncate(base))?;
                self.run_function(function, base)
            }
            _ => self.call_gathering(at, &callee, receiver, call),
        }
    }

    /// Puts the arguments straight into the new frame. They are known to fit.
    #[inline(always)]
    fn push_arguments(
        &mut self,
        at: Cursor<'_>,
        call: &Call,
        receiver: Option<Value>,
        function: &Function,
    ) -> Result<()> {
        let base = self.registers.len();
        if let Some(receiver) = receiver {
            self.registers.push(Register::Own(receiver));
        }
        for argument in &call.positional {
            let value = self.value(at, argument.value)?;
            self.registers.push(Register::Own(value));
        }
        for default in &function.defaults[self.registers.len() - base..] {
            self.registers.push(default.clone().map_or(Register::Empty, Register::Own));
        }
        for (keyword, argument) in &call.keywords {
            let position = position_of(&function.code.parameters, keyword).unwrap_or_default();
            self.registers[base + position] = Register::Own(self.value(at, *argument)?);
        }
        Ok(())
    }

    #[inline(never)]
    fn call_gathering(
        &mut self,
        at: Cursor<'_>,
        callee: &Value,
        receiver: Option<Value>,
        call: &Call,
    ) -> Result<Value> {
        let mut args = CallArgs::default();
        if let Some(receiver) = receiver {
            args.positional.push(receiver);
        }
        for argument in &call.positional {
            let value = self.value(at, argument.value)?;
            if argument.is_starred {
                let items = self.collect(&value)?;
                if args.positional.len() + items.len() > limits::CALL_ARGUMENTS {
                    bail!(MemoryError, "a call takes at most {} arguments", limits::CALL_ARGUMENTS);
                }
                args.positional.extend(items);
            } else {
                args.positional.push(value);
            }
        }
        for (keyword, argument) in &call.keywords {
            match (keyword, self.value(at, *argument)?) {
                (Some(keyword), value) => args.keywords.push((keyword.clone(), value)),
                (None, mapping) => {
                    for (key, value) in self.spread_mapping(mapping)?.items() {
                        let Value::Str(keyword) = key else { bail!(TypeError, "keywords must be strings") };
                        args.keywords.push((keyword, value));
                    }
                }
            }
        }
        self.call_with(callee, args)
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

/// Whether the call gives each parameter one value, with no stars on either side.
#[inline(always)]
fn fits_directly(call: &Call, has_receiver: bool, function: &Function) -> bool {
    let (count, parameters) = (call.positional.len() + usize::from(has_receiver), &function.code.parameters);
    if count > parameters.positional
        || parameters.has_rest
        || parameters.has_keywords
        || call.positional.iter().any(|item| item.is_starred)
    {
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
fn not_a_method(at: Cursor<'_>, register: Reg, value: &Value, name: &str) -> Error {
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
