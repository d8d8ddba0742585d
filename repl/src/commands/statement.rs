//! The code that a command is given, and the arrays that running it leaves to be computed.
//! Invariant: those are the arrays in its value and the variables that it changed, and never older, unrelated ones.

use std::rc::Rc;

use frit_gpu::Array;
use frit_gpu::device::StepReport;
use frit_interp::{Command, Interpreter, Program, Result, Value};

use super::misuse;

pub struct Statement {
    program: Program,
    /// The variables in which the first run left arrays. Later runs look only at these.
    changes: Option<Vec<Rc<str>>>,
}

impl Statement {
    /// `rest` is what follows the command's options. A `%%` cell's code is its body instead.
    pub fn optional(interp: &mut Interpreter, command: &Command, rest: &str) -> Result<Option<Statement>> {
        let code = match &command.body {
            Some(_) if !rest.is_empty() => {
                return Err(misuse(command, format!("the code of %%{} starts on the next line", command.name)));
            }
            Some(body) => body,
            None => rest,
        };
        if code.trim().is_empty() {
            return Ok(None);
        }
        Ok(Some(Statement { program: interp.compile_argument(command, code)?, changes: None }))
    }

    pub fn required(interp: &mut Interpreter, command: &Command, rest: &str) -> Result<Statement> {
        Statement::optional(interp, command, rest)?
            .ok_or_else(|| misuse(command, format!("%{} needs some code", command.name)))
    }

    /// Runs the code, and computes all that it leaves.
    pub fn complete(&mut self, interp: &mut Interpreter) -> Result<Value> {
        let (value, arrays) = self.execute(interp)?;
        interp.runtime().sync(&arrays.iter().collect::<Vec<_>>())?;
        interp.settle()?;
        Ok(value)
    }

    /// The steps that running the code takes at once, as a loop does, and those that it leaves pending.
    pub fn steps(&mut self, interp: &mut Interpreter, on_gpu: bool) -> Result<(Vec<StepReport>, Vec<StepReport>)> {
        interp.runtime().begin_input(true);
        let (_, arrays) = self.execute(interp)?;
        let runtime = interp.runtime();
        Ok((runtime.last_steps(on_gpu)?, runtime.explain(&arrays.iter().collect::<Vec<_>>(), on_gpu)?))
    }

    fn execute(&mut self, interp: &mut Interpreter) -> Result<(Value, Vec<Array>)> {
        let start = interp.runtime().moment();
        let value = interp.execute(&self.program)?;
        let changed = |value: &Value| value.arrays().into_iter().filter(|array| array.has_changed_since(start));
        let names = self.changes.get_or_insert_with(|| {
            let globals = interp.globals().into_iter();
            globals.filter(|(_, value)| changed(value).next().is_some()).map(|(name, _)| name).collect()
        });
        let mut arrays = value.arrays();
        arrays.extend(names.iter().filter_map(|name| interp.global(name)).flat_map(|value| changed(&value)));
        Ok((value, arrays))
    }
}
