//! `template % values`.
//! Invariant: each conversion is turned into a format specification, so the two styles cannot disagree.

use super::format::{Spec, checked_count, take, take_count};
use super::index::spread;
use crate::limits::push_text;
use crate::number;
use crate::{Bytes, Interpreter, Result, Value, bail, error};

type Values<'a> = std::slice::Iter<'a, Value>;

fn next_value(values: &mut Values) -> Result<Value> {
    values.next().cloned().ok_or_else(|| error!(TypeError, "not enough arguments for format string"))
}

impl Interpreter {
    /// A template of bytes, and its result, are `Bytes::as_text`.
    pub(crate) fn percent_format(&mut self, mut template: &str, argument: &Value, is_bytes: bool) -> Result<Value> {
        let mut values = spread(argument).iter();
        let mut out = String::new();
        while let Some((text, rest)) = template.split_once('%') {
            push_text(&mut out, text)?;
            template = rest;
            if take(&mut template, "%").is_some() {
                out.push('%');
                continue;
            }
            let mut named = None;
            if let Some((name, rest)) = template.strip_prefix('(').and_then(|rest| rest.split_once(')')) {
                let key = if is_bytes { Value::bytes(Bytes::from_text(name)) } else { name.into() };
                named = Some(self.get_item(argument, &key)?);
                (template, values) = (rest, [].iter());
            }
            let spec = self.conversion(&mut template, &mut values, is_bytes)?;
            let value = named.map_or_else(|| next_value(&mut values), Ok)?;
            let value = if is_bytes { self.for_bytes(spec.kind, value)? } else { value };
            push_text(&mut out, &self.convert(spec, &value)?)?;
        }
        if values.len() > 0 && !matches!(argument.plain(), Value::Dict(_)) {
            bail!(TypeError, "not all arguments converted during string formatting");
        }
        push_text(&mut out, template)?;
        Value::try_str(&out)
    }

    fn for_bytes(&mut self, kind: Option<char>, value: Value) -> Result<Value> {
        let value =
            if kind == Some('s') { self.call_special(&value, "__bytes__", [])?.unwrap_or(value) } else { value };
        Ok(match (kind, value.as_bytes().map(|data| Bytes::as_text(&data))) {
            (Some('s' | 'c'), Some(text)) => text.into(),
            (Some('s'), None) => bail!(TypeError, "%b requires a bytes-like object, not '{}'", value.type_name()),
            _ => value,
        })
    }

    /// Reads the flags, width, precision and type that follow a `%`.
    fn conversion(&mut self, template: &mut &str, values: &mut Values, is_bytes: bool) -> Result<Spec> {
        let mut spec = Spec::default();
        while let Some(flag) = take(template, "-+ #0") {
            match flag {
                '-' => spec.align = Some('<'),
                '#' => spec.alternate = true,
                '0' => spec.zero = true,
                _ => spec.sign = spec.sign.max(Some(flag)),
            }
        }
        let mut count = |template: &mut &str| match take(template, "*") {
            Some(_) => self.to_index(&next_value(values)?),
            None => Ok(take_count(template)?.unwrap_or(0) as i64),
        };
        let width = count(template)?;
        spec.width = checked_count(width.unsigned_abs() as usize)?;
        if width < 0 {
            spec.align = Some('<');
        }
        spec.zero &= spec.align.is_none();
        if take(template, ".").is_some() {
            spec.precision = Some(checked_count(count(template)?.max(0) as usize)?);
        }
        take(template, "hlL");
        let of_bytes =
            if is_bytes { take(template, "br").map(|kind| if kind == 'b' { 's' } else { 'a' }) } else { None };
        spec.kind = of_bytes.or_else(|| take(template, "sradiuoxXeEfFgGc"));
        match (spec.kind, template.chars().next()) {
            (Some(_), _) => Ok(spec),
            (None, Some(other)) => bail!(ValueError, "unsupported format character '{other}'; a percent sign is '%%'"),
            (None, None) => bail!(ValueError, "incomplete format; a percent sign is '%%'"),
        }
    }

    fn convert(&mut self, spec: Spec, value: &Value) -> Result<String> {
        let Spec { width, precision, .. } = spec;
        let as_text = Spec { width, precision, align: spec.align.or(Some('>')), ..Spec::default() };
        let digits = precision.unwrap_or(0);
        match (spec.kind, value) {
            (Some(kind @ ('s' | 'r' | 'a')), _) => as_text.text(&self.converted(value, kind)?),
            (Some('c'), Value::Str(text)) if text.chars().count() == 1 => {
                Spec { precision: None, ..as_text }.text(text)
            }
            (Some('c'), _) => Spec { kind: Some('c'), ..as_text }.int_with_digits(&self.to_integer(value)?, 0),
            (Some('d' | 'i' | 'u'), _) => {
                let int = match self.untraced(|this| this.to_python(value))? {
                    Value::Float(float) => number::truncate(float)?,
                    Value::Instance(_) if let Some(int) = self.special_conversion(value, "__int__", "int")? => int,
                    other => self.to_integer(&other)?,
                };
                Spec { kind: None, ..spec }.int_with_digits(&int, digits)
            }
            (Some('o' | 'x' | 'X'), _) => spec.int_with_digits(&self.to_integer(value)?, digits),
            _ => {
                let text = spec.float(self.untraced(|this| this.to_float(value))?)?;
                Ok(crate::arrays::print::shown(self, value, text))
            }
        }
    }
}
