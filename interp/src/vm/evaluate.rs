//! Runs text as code, for `eval` and `exec`, and shows a frame's variables, for `globals` and `locals`.
//! Invariant: code that is given dicts runs in a namespace of its own. What it names is copied in before it runs, and what
//! it has changed is copied out afterwards.

use std::rc::Rc;

use super::globals::MAIN;
use crate::code::{Instr, Place};
use crate::{Dict, Interpreter, Iter, Object, Result, Value, bail, syntax};

/// What `globals()` gives. Reading and writing its items reads and writes the variables.
pub struct GlobalsView(pub(super) u32);

/// A namespace that no function refers to.
#[derive(Default)]
struct Spare(Option<u32>);

impl GlobalsView {
    /// The variables as they are now.
    pub fn to_dict(&self, interp: &Interpreter) -> Value {
        let name = interp.globals.implied(self.0, "__name__").map(|name| (Rc::from("__name__"), name));
        Value::dict(
            name.into_iter().chain(interp.globals.variables(self.0).map(|(name, value)| (name.clone(), value.clone()))),
        )
    }

    fn get(&self, interp: &Interpreter, key: &Value) -> Option<Value> {
        let name = key.as_str()?;
        interp.globals.get(self.0, name).or_else(|| interp.globals.implied(self.0, name))
    }
}

impl Object for GlobalsView {
    fn type_name(&self) -> &str {
        "globals"
    }

    fn special_methods(&self) -> &'static [&'static str] {
        &["len iter contains getitem setitem delitem unhashable"]
    }

    fn repr(&self, interp: &mut Interpreter) -> Result<String> {
        interp.repr(&self.to_dict(interp))
    }

    fn get_item(&self, interp: &mut Interpreter, key: &Value) -> Result<Value> {
        self.get(interp, key).ok_or_else(|| interp.missing_key(&Value::None, key))
    }

    fn set_item(&self, interp: &mut Interpreter, key: &Value, value: Value) -> Result<()> {
        let Value::Str(name) = key else { bail!(TypeError, "a variable's name is a str, not a {}", key.type_name()) };
        interp.globals.set(self.0, &name.clone().into(), value);
        Ok(())
    }

    fn delete_item(&self, interp: &mut Interpreter, key: &Value) -> Result<()> {
        let is_removed = key.as_str().is_some_and(|name| interp.globals.remove(self.0, name));
        if is_removed { Ok(()) } else { Err(interp.missing_key(&Value::None, key)) }
    }

    fn contains(&self, interp: &mut Interpreter, key: &Value) -> Result<Option<bool>> {
        Ok(Some(self.get(interp, key).is_some()))
    }

    fn iterate(&self, interp: &mut Interpreter) -> Result<Option<Iter>> {
        interp.iterate(&self.to_dict(interp)).map(Some)
    }

    fn length(&self, interp: &mut Interpreter) -> Result<Option<usize>> {
        Ok(self.to_dict(interp).item_count())
    }
}

impl Interpreter {
    /// `globals()`
    pub fn globals_view(&self) -> Value {
        let code = self.running.as_ref().filter(|code| !code.is_library);
        Value::object(GlobalsView(code.map_or(MAIN, |code| code.namespace)))
    }

    /// The same for an imported file. Any other name gives the user's own.
    pub fn globals_of(&self, module: &str) -> Value {
        let namespace = if let Some(Value::Module(module)) = self.imported_module(module) { module.id } else { MAIN };
        Value::object(GlobalsView(namespace))
    }

    /// `locals()`: a copy of a function's variables, the namespace of a class's body, or else the globals.
    pub fn locals(&mut self) -> Value {
        let Some(code) = self.running.clone().filter(|code| !code.name.is_empty()) else { return self.globals_view() };
        if code.variables.first().is_some_and(|first| &**first == "<namespace>") {
            return self.read(Place::Local(0)).unwrap_or_default();
        }
        let named = (0..).zip(&code.variables).filter(|(_, name)| !name.starts_with('<'));
        Value::dict(named.filter_map(|(register, name)| Some((name, self.read(Place::Local(register))?))))
    }

    /// `eval` or `exec`. Either mapping may be `None`.
    pub fn evaluate(&mut self, text: &str, is_expression: bool, globals: &Value, locals: &Value) -> Result<Value> {
        let (globals, locals) = match (globals, locals) {
            (Value::None, Value::None) => (self.globals_view(), self.locals()),
            (Value::None, _) => (self.globals_view(), locals.clone()),
            (_, Value::None) => (globals.clone(), globals.clone()),
            _ => (globals.clone(), locals.clone()),
        };
        let own = |mapping: &Value| mapping.downcast::<GlobalsView>().map(|view| view.0);
        if own(&globals).is_none() && !matches!(globals.plain(), Value::Dict(_)) {
            bail!(TypeError, "globals must be a dict, not {}", globals.type_name());
        }
        let direct = own(&globals).filter(|_| own(&globals) == own(&locals));
        let namespace = direct.unwrap_or_else(|| {
            let (model, spare) =
                (own(&globals).or(self.running.as_ref().map(|code| code.namespace)), self.state::<Spare>().0.take());
            self.globals.namespace_like(model.unwrap_or(MAIN), spare)
        });
        let source = self.sources.add("<string>", text, false)?;
        let parse = if is_expression { syntax::parse_expression } else { syntax::parse };
        let program = self.compile_parsed(&source, namespace, None, || parse(&source.text, source.base));
        let program = program.map_err(crate::Error::leaving_top_level)?;
        let result = match direct {
            Some(_) => self.execute(&program),
            None => self.execute_with(&program, &globals, &locals),
        };
        result.map(|value| if is_expression { value } else { Value::None })
    }

    fn execute_with(&mut self, program: &super::Program, globals: &Value, locals: &Value) -> Result<Value> {
        let (namespace, given) = (program.code.namespace, Dict::default());
        let names = self.globals.names(namespace);
        for (name, slot) in &names {
            let key = Value::from(name.clone());
            let holder = if self.contains(locals, &key)? { locals } else { globals };
            let value = self.contains(holder, &key)?.then(|| self.get_item(holder, &key)).transpose()?;
            value.iter().for_each(|value| given.insert_str(name, value.clone()));
            *self.globals.value_mut(*slot) = value;
        }
        let result = self.execute(program);
        let is_kept = program.code.instrs.iter().any(|instr| matches!(instr, Instr::Function { .. }));
        for (name, slot) in self.globals.names(namespace) {
            let (held, key) = (self.globals.value_mut(slot), Value::from(name.clone()));
            match (given.get_str(&name), if is_kept { held.clone() } else { held.take() }) {
                (Some(before), Some(after)) if before.is(&after) => {}
                (_, Some(after)) => self.set_item(locals, &key, after)?,
                (Some(_), None) => self.delete_item(locals, &key)?,
                (None, None) => {}
            }
        }
        if !is_kept {
            self.state::<Spare>().0 = Some(namespace);
        }
        result
    }

    /// `function.__annotations__`. They are evaluated only now, among its globals, so that no other use needs their names.
    pub(crate) fn annotations(&mut self, code: &crate::code::Code) -> Result<Value> {
        let (globals, annotations) = (Value::object(GlobalsView(code.namespace)), Dict::default());
        for (name, span) in &code.parameters.annotations {
            let text = self.sources.text(*span).unwrap_or_default();
            let value = match self.globals.note_future_import(code.namespace, false) {
                true => text.into(),
                false => self.evaluate(&format!("({text})"), true, &globals, &Value::None)?,
            };
            annotations.insert_str(name, value);
        }
        Ok(annotations.into())
    }

    /// A function of the user's own from text that the library has written, with the variables that it captures.
    pub fn function_from_text(&mut self, text: &str, defaults: &Dict, captured: &Dict) -> Result<Value> {
        let (defaults, captured): (Vec<_>, Vec<_>) = (defaults.items().collect(), captured.items().collect());
        let defaults: Vec<_> =
            defaults.iter().filter_map(|(name, value)| Some((name.as_str()?, value.clone()))).collect();
        let variable = |value: &Value| crate::Variable::new(Some(value.clone()).into());
        let captured: Vec<_> =
            captured.iter().filter_map(|(name, value)| Some((name.as_str()?, variable(value)))).collect();
        self.rebuild_function(text, None, &defaults, &captured)
    }
}
