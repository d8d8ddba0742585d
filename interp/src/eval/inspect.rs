//! Answers a front end's questions about names and functions.
//! Invariant: none of it runs the user's code.

use crate::{Function, Help, Interpreter, Value};

impl Interpreter {
    /// The value of a dotted name (`np.linalg`, `x.sum`) as the prompt would see it.
    pub fn lookup(&mut self, path: &str) -> Option<Value> {
        let mut parts = path.split('.');
        let first = parts.next()?;
        let root = match (self.global(first), self.registry.bare(first, None)) {
            (Some(value), _) => value,
            (None, Some(entry)) => self.entry_value(entry).ok()?,
            (None, None) => self.registry.module(first).map(|table| self.builtin_module(table))?,
        };
        parts.try_fold(root, |object, name| self.attribute(&object, name).ok())
    }

    /// Help for a dotted name as the prompt would see it. `Help` prints itself.
    pub fn help(&mut self, path: &str) -> Option<Help> {
        let declared = match path.rsplit_once('.') {
            Some((owner, name)) => {
                let table = self.lookup(owner).and_then(|owner| self.registry.table_of(&owner));
                self.registry.help(table.map_or(owner, |table| self.registry.table_name(table)), name)
            }
            None => self.registry.bare_help(path).filter(|_| self.global(path).is_none()),
        };
        declared.or_else(|| self.lookup(path).and_then(|value| self.help_for(&value)))
    }

    /// Help for a function, a built-in or a module, under whatever name.
    pub fn help_for(&self, value: &Value) -> Option<Help> {
        let entry =
            self.loaded.iter().position(|loaded| value.is_callable() && loaded.as_ref().is_some_and(|v| v.is(value)));
        match (value, entry) {
            (_, Some(entry)) => self.registry.entry_help(entry as u32),
            (Value::Method(method), _) => self.help_for(&method.function),
            (Value::Function(function), _) => {
                let docstring = function.code.docstring.as_deref().unwrap_or_default();
                Some(Help::from_docstring(self.function_signature(function), docstring))
            }
            (Value::Module(module), _) => {
                let summary = self.attribute_names(value).join(", ");
                Some(Help { signature: module.name.to_string(), summary, ..Help::default() })
            }
            _ => None,
        }
    }

    fn function_signature(&self, function: &Function) -> String {
        let parameters = &function.code.parameters;
        let mut written = Vec::new();
        for (position, parameter) in parameters.list.iter().enumerate() {
            let is_keywords = parameters.has_keywords && position + 1 == parameters.list.len();
            let stars = match position == parameters.positional {
                _ if is_keywords => "**",
                true if parameters.has_rest => "*",
                true => "*, ",
                false => "",
            };
            let default = parameter.default.and_then(|default| self.sources.text(default));
            let default = default.map_or(String::new(), |text| format!("={text}"));
            let slash = if position + 1 == parameters.positional_only { ", /" } else { "" };
            written.push(format!("{stars}{}{default}{slash}", parameter.name));
        }
        format!("{}({})", function.code.name, written.join(", "))
    }

    pub fn function_source(&self, function: &Function) -> String {
        self.sources.text(function.code.span).unwrap_or_default()
    }
}
