//! Makes a user's function again from its text, for a restored workspace or for Python's `frit.jit`.
//! Invariant: the text is only compiled: its defaults and the variables that it captures are given, not evaluated.

use std::rc::Rc;

use super::evaluate::GlobalsView;
use super::globals::MAIN;
use crate::code::{Code, Instr};
use crate::{Function, Interpreter, Result, Value, Variable, error, syntax};

impl Interpreter {
    /// Whether the function's globals are the user's variables, rather than the library's or an imported file's.
    pub fn is_users_own(&self, function: &Function) -> bool {
        function.code.namespace == MAIN
    }

    /// `text` is a `def` or a `lambda`, as `function_source` gives it. A method comes with the name of its class.
    pub fn rebuild_function(
        &mut self,
        text: &str,
        class_name: Option<&str>,
        defaults: &[(&str, Value)],
        captured: &[(&str, Variable)],
    ) -> Result<Value> {
        let statement = if text.starts_with("lambda") { format!("({text})") } else { text.to_owned() };
        let names: Vec<&str> = captured.iter().map(|(name, _)| *name).collect();
        // Inside a function with these parameters, the names resolve as captured again.
        let wrapped = if names.is_empty() { statement } else { format!("def _({}):\n {statement}", names.join(", ")) };
        let source = self.sources.add("<restored>", &wrapped, false)?;
        let program = self.compile_parsed(&source, MAIN, class_name, || syntax::parse(&source.text, source.base))?;
        let outer = only_function(&program.code);
        let code = if names.is_empty() { outer } else { outer.and_then(|outer| only_function(outer)) };
        function_of(code, defaults, captured)
    }

    /// The function that `text` defines in a file of Python's, and its globals, of which it has none yet.
    pub fn function_apart(&mut self, file: &str, text: &str, defaults: &[(&str, Value)]) -> Result<[Value; 2]> {
        let (namespace, source) = (self.globals.new_namespace("__main__", None), self.sources.add(file, text, false)?);
        self.globals.set_python_functions(namespace, true);
        let program = self.compile_in(&source, source.span(), namespace).map_err(crate::Error::leaving_top_level)?;
        Ok([function_of(only_function(&program.code), defaults, &[])?, Value::object(GlobalsView(namespace))])
    }
}

fn function_of(code: Option<&Rc<Code>>, defaults: &[(&str, Value)], captured: &[(&str, Variable)]) -> Result<Value> {
    let code = code.ok_or_else(|| error!(ValueError, "its text is not one function"))?.clone();
    let defaults = code.parameters.list.iter().map(|parameter| match parameter.default {
        Some(_) => named(defaults, &parameter.name).map(Some),
        None => Ok(None),
    });
    let captured = code.captures.iter().map(|capture| named(captured, &code.variables[capture.inner as usize]));
    let (defaults, captured) = (defaults.collect::<Result<_>>()?, captured.collect::<Result<_>>()?);
    Ok(Function::new(code, defaults, captured).into())
}

/// `name` comes from compiled code. The items may have another spelling of it, as in a workspace from release 0.1.
fn named<T: Clone>(items: &[(&str, T)], name: &str) -> Result<T> {
    let found = items.iter().find(|(other, _)| syntax::normalized(other) == name);
    found.map(|(_, item)| item.clone()).ok_or_else(|| error!(ValueError, "it has no value for '{name}'"))
}

/// The function that the one statement of `code` makes.
fn only_function(code: &Code) -> Option<&Rc<Code>> {
    match code.instrs.iter().rfind(|instr| !matches!(instr, Instr::Clear(_) | Instr::Return(_)))? {
        Instr::Function { code: function, .. } if code.statements.len() == 1 => Some(function),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_saved_name_is_found_in_any_spelling() {
        assert_eq!(named(&[("mu", 1), ("\u{b5}", 2)], "\u{3bc}").ok(), Some(2));
    }
}
