//! `repr` and `str`.
//! Invariant: the text is CPython's, less the addresses; a container inside itself shows as `[...]`.

use std::fmt::Write;

use super::format::{complex_repr, float_repr};
use crate::limits::push_text;
use crate::{CallArgs, Interpreter, Result, Value, arrays, bail};

/// The addresses of the containers that are being written, which an instance's `__repr__` may come back to.
#[derive(Default)]
struct Open(Vec<Option<usize>>);

impl Interpreter {
    pub fn str(&mut self, value: &Value) -> Result<String> {
        match value {
            Value::Str(text) => {
                let mut copy = String::new();
                push_text(&mut copy, text)?;
                Ok(copy)
            }
            Value::Instance(_) if let Some(text) = self.special_text(value, "__str__", [])? => Ok(text),
            Value::Instance(_) if let Value::Str(_) = value.plain() => self.str(value.plain()),
            Value::Object(object) => self.nested("printing", |interp| object.str(interp)),
            _ if value.is_numpy() => arrays::str(self, value),
            _ => self.repr(value),
        }
    }

    pub fn repr(&mut self, value: &Value) -> Result<String> {
        let mut text = String::new();
        self.write_repr(value, &mut text)?;
        Ok(text)
    }

    /// Applies the conversion `!r`, `!s` or `!a` of a format field.
    pub fn converted(&mut self, value: &Value, conversion: char) -> Result<String> {
        match conversion {
            's' => self.str(value),
            'a' => Ok(self.repr(value)?.chars().map(|c| if c.is_ascii() { c.into() } else { escaped(c) }).collect()),
            _ => self.repr(value),
        }
    }

    /// What `object.__repr__` gives.
    pub fn repr_by_default(&mut self, value: &Value) -> Result<String> {
        match value.plain() {
            inner if let Some(set) = inner.downcast::<crate::Set>() => {
                self.nested("printing", |this| set.text(this, value.type_name()))
            }
            Value::Instance(instance) => Ok(format!("<{} object at {:p}>", instance.class().full_name(), *instance)),
            inner => self.repr(inner),
        }
    }

    pub(super) fn special_text(
        &mut self,
        value: &Value,
        name: &str,
        args: impl Into<CallArgs>,
    ) -> Result<Option<String>> {
        match self.call_special(value, name, args)? {
            Some(text) if text.as_str().is_some() => self.str(text.plain()).map(Some),
            Some(other) => bail!(TypeError, "{name} returned non-string (type {})", other.type_name()),
            None => Ok(None),
        }
    }

    fn is_open(&mut self, container: &Value) -> bool {
        self.state::<Open>().0.contains(&container.address())
    }

    fn write_repr(&mut self, value: &Value, out: &mut String) -> Result<()> {
        let text = match value {
            Value::None => "None".into(),
            Value::Ellipsis => "Ellipsis".into(),
            Value::NotImplemented => "NotImplemented".into(),
            Value::Bool(flag) => if *flag { "True" } else { "False" }.into(),
            Value::Int(int) => int.to_string(),
            Value::BigInt(int) => int.to_string(),
            Value::Float(float) => float_repr(*float),
            Value::Complex(z) => complex_repr(*z),
            Value::Str(text) => quoted(text),
            Value::List(_) if self.is_open(value) => "[...]".into(),
            Value::Tuple(_) if self.is_open(value) => "(...)".into(),
            Value::Dict(_) if self.is_open(value) => "{...}".into(),
            Value::Tuple(_) | Value::List(_) | Value::Dict(_) | Value::Slice(_) => {
                self.check_interrupt()?;
                self.state::<Open>().0.push(value.address());
                let closer = self.nested("printing", |interp| interp.write_items(value, out));
                self.state::<Open>().0.pop();
                closer?.into()
            }
            Value::Range(range) => {
                let step = if range.step == 1 { String::new() } else { format!(", {}", range.step) };
                format!("range({}, {}{step})", range.start, range.stop)
            }
            Value::Function(function) => format!("<function {}>", function.code.qualified_name),
            Value::Native(native) => format!("<built-in function {}>", native.name()),
            Value::Method(method)
                if let Value::Function(function) = &method.function
                    && value.type_name() == "method" =>
            {
                let receiver = self.nested("printing", |interp| interp.repr(&method.receiver))?;
                format!("<bound method {} of {receiver}>", function.code.qualified_name)
            }
            Value::Method(method) => format!("<method of {} object>", method.receiver.type_name()),
            Value::Module(module) => format!("<module '{}'>", module.name),
            Value::Class(_) if let Some(text) = self.call_class_hook(value, "__class_repr__", CallArgs::default)? => {
                self.str(&text)?
            }
            Value::Class(class) => format!("<class '{}'>", class.full_name()),
            Value::Instance(_) => {
                self.special_text(value, "__repr__", [])?.map_or_else(|| self.repr_by_default(value), Ok)?
            }
            Value::Iterator(iterator) => format!("<{} object>", iterator.name),
            Value::Object(object) => self.nested("printing", |interp| object.repr(interp))?,
            Value::Array(_) | Value::LazyScalar(_) | Value::Scalar(_) | Value::DType(_) => arrays::repr(self, value)?,
        };
        push_text(out, &text)
    }

    /// Writes a container up to its closing bracket, which it gives.
    fn write_items(&mut self, container: &Value, out: &mut String) -> Result<&'static str> {
        let names = if let Value::Tuple(tuple) = container { tuple.names.as_deref() } else { None };
        let (opener, closer) = match container {
            Value::Tuple(tuple) => ("(", if tuple.len() == 1 && names.is_none() { ",)" } else { ")" }),
            Value::List(_) => ("[", "]"),
            Value::Dict(_) => ("{", "}"),
            _ => ("slice(", ")"),
        };
        out.extend([names.map_or("", |names| &names.type_name), opener]);
        for position in 0.. {
            let item = match container {
                Value::Tuple(tuple) => tuple.get(position).map(|item| (None, item.clone())),
                Value::List(list) => list.get(position).map(|item| (None, item)),
                Value::Dict(dict) => dict.item(position).map(|(key, item)| (Some(key), item)),
                Value::Slice(s) => [&s.start, &s.stop, &s.step].get(position).map(|&item| (None, item.clone())),
                _ => None,
            };
            let Some((key, item)) = item else { break };
            push_text(out, if position > 0 { ", " } else { "" })?;
            if let Some(key) = key {
                self.write_repr(&key, out)?;
                push_text(out, ": ")?;
            } else if let Some(names) = names {
                out.extend([&names.fields[position], "="]);
            }
            self.write_repr(&item, out)?;
        }
        Ok(closer)
    }
}

fn escaped(character: char) -> String {
    match u32::from(character) {
        code @ ..0x100 => format!("\\x{code:02x}"),
        code @ ..0x10000 => format!("\\u{code:04x}"),
        code => format!("\\U{code:08x}"),
    }
}

fn quoted(text: &str) -> String {
    let quote = if text.contains('\'') && !text.contains('"') { '"' } else { '\'' };
    let mut out = String::from(quote);
    for character in text.chars() {
        let is_invisible =
            matches!(character, '\u{ad}' | '\u{200b}'..='\u{200f}' | '\u{202a}'..='\u{202e}' | '\u{feff}');
        match character {
            '\n' => out += "\\n",
            '\r' => out += "\\r",
            '\t' => out += "\\t",
            ' ' => out.push(' '),
            _ if character == quote || character == '\\' => _ = write!(out, "\\{character}"),
            _ if character.is_control() || character.is_whitespace() || is_invisible => out += &escaped(character),
            _ => out.push(character),
        }
    }
    out.push(quote);
    out
}
