//! `str.format`.
//! Invariant: a field's text comes from `Interpreter::format`, as an f-string's does.

use frit_interp::limits::push_text;
use frit_interp::{Args, Interpreter, Result, Value, bail, error};

pub(super) fn format(interp: &mut Interpreter, args: &Args) -> Result<Value> {
    let mut fields = Fields { positional: args.rest(1), named: &args[2], counted: 0, is_numbered: false };
    Value::try_str(&fields.fill(interp, args.str(0)?, 0)?)
}

pub(super) fn format_map(interp: &mut Interpreter, args: &Args) -> Result<Value> {
    let mut fields = Fields { positional: &[], named: &args[1], counted: 0, is_numbered: false };
    Value::try_str(&fields.fill(interp, args.str(0)?, 0)?)
}

struct Fields<'a> {
    positional: &'a [Value],
    named: &'a Value,
    /// How many `{}` there have been, and whether there has been a `{0}`.
    counted: usize,
    is_numbered: bool,
}

impl Fields<'_> {
    fn fill(&mut self, interp: &mut Interpreter, mut template: &str, depth: usize) -> Result<String> {
        let mut out = String::new();
        while let Some(start) = template.find(['{', '}']) {
            push_text(&mut out, &template[..start])?;
            let (brace, rest) = template[start..].split_at(1);
            if let Some(after) = rest.strip_prefix(brace) {
                out += brace;
                template = after;
                continue;
            }
            let end = closing_brace(rest).filter(|_| brace == "{");
            let end = end.ok_or_else(|| error!(ValueError, "Single '{brace}' encountered in format string"))?;
            push_text(&mut out, &self.field(interp, &rest[..end], depth)?)?;
            template = &rest[end + 1..];
        }
        push_text(&mut out, template)?;
        Ok(out)
    }

    /// `name.attribute[index]!conversion:spec`
    fn field(&mut self, interp: &mut Interpreter, field: &str, depth: usize) -> Result<String> {
        if depth > 1 {
            bail!(ValueError, "fields in a format string nest only one deep");
        }
        let (head, spec) = field.split_once(':').unwrap_or((field, ""));
        let value = match head.split_once('!') {
            None => self.value(interp, head)?,
            Some((path, conversion @ ("r" | "s" | "a"))) => {
                let value = self.value(interp, path)?;
                interp.converted(&value, char::from(conversion.as_bytes()[0]))?.into()
            }
            Some(_) => bail!(ValueError, "the conversion must be !r, !s or !a"),
        };
        let spec = self.fill(interp, spec, depth + 1)?;
        interp.format(&value, &spec)
    }

    fn value(&mut self, interp: &mut Interpreter, path: &str) -> Result<Value> {
        let first_name = |text: &str| text.find(['.', '[']).unwrap_or(text.len());
        let (name, mut rest) = path.split_at(first_name(path));
        let mut value = self.argument(interp, name)?;
        while !rest.is_empty() {
            if let Some(after) = rest.strip_prefix('.') {
                value = interp.attribute(&value, &after[..first_name(after)])?;
                rest = &after[first_name(after)..];
            } else if let Some((key, after)) = rest.strip_prefix('[').and_then(|inner| inner.split_once(']')) {
                value = interp.get_item(&value, &key.parse::<u64>().map_or_else(|_| key.into(), Value::from))?;
                rest = after;
            } else {
                bail!(ValueError, "'{path:.100}' is not a field name");
            }
        }
        Ok(value)
    }

    fn argument(&mut self, interp: &mut Interpreter, name: &str) -> Result<Value> {
        let position = match name.parse::<usize>() {
            Ok(position) => position,
            Err(_) if name.is_empty() => self.counted,
            Err(_) => return interp.get_item(self.named, &name.into()),
        };
        self.counted += usize::from(name.is_empty());
        self.is_numbered |= !name.is_empty();
        if self.is_numbered && self.counted > 0 {
            bail!(ValueError, "a format string cannot mix numbered fields with {{}}");
        }
        let missing = || error!(IndexError, "Replacement index {position} out of range for positional args tuple");
        self.positional.get(position).cloned().ok_or_else(missing)
    }
}

fn closing_brace(text: &str) -> Option<usize> {
    let mut open = 1;
    text.bytes().position(|byte| {
        open += i32::from(byte == b'{') - i32::from(byte == b'}');
        open == 0
    })
}
