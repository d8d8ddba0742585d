//! The value that a path such as `axs[0, k].plot` or `table['mass']` names.
//! Invariant: following one runs none of the user's code, and computes no array.

use frit_interp::{Help, Interpreter, Value};

pub fn is_in_name(c: char) -> bool {
    c.is_alphanumeric() || c == '_'
}

/// The path that `text` ends with.
pub fn suffix(text: &str) -> &str {
    let mut before = text;
    loop {
        let rest = before.trim_end_matches(|c| is_in_name(c) || c == '.');
        let may_follow_item = rest.len() == before.len() || before[rest.len()..].starts_with('.');
        match split_item(rest).filter(|_| may_follow_item) {
            Some((owner, _)) => before = owner,
            None => return &text[rest.len()..],
        }
    }
}

/// The owner and the name, if the path ends in an attribute.
pub fn split_attribute(path: &str) -> Option<(&str, &str)> {
    path.rsplit_once('.').filter(|(_, name)| name.chars().all(is_in_name))
}

fn split_item(path: &str) -> Option<(&str, &str)> {
    path.strip_suffix(']')?.rsplit_once('[').filter(|(_, key)| !key.contains(']'))
}

pub fn value(interp: &mut Interpreter, path: &str) -> Option<Value> {
    const LONGEST: usize = 1000;
    if path.len() > LONGEST {
        return None;
    }
    if let Some((owner, name)) = split_attribute(path) {
        return value(interp, owner).and_then(|owner| interp.peek_attribute(&owner, name));
    }
    let Some((owner, index)) = split_item(path) else { return interp.lookup(path) };
    let owner = value(interp, owner)?;
    let index = match key(interp, index) {
        Some(key) => key,
        None => Value::tuple(index.split(',').map(|part| key(interp, part)).collect::<Option<Vec<_>>>()?),
    };
    let is_library = |method| matches!(method, Value::Function(function) if function.code.is_library);
    match &owner {
        Value::List(_) | Value::Tuple(_) | Value::Dict(_) | Value::Str(_) => interp.get_item(&owner, &index).ok(),
        // One element would have to be computed, and has the attributes of its array anyway.
        Value::Array(_) => Some(owner),
        // A `defaultdict` would add the key.
        Value::Instance(_) if let Value::Dict(dict) = owner.plain() => dict.get_str(index.as_str()?),
        Value::Instance(instance) if instance.class().name.as_ref() == "AxesArray" => {
            instance.class().defined("__getitem__").filter(|method| is_library(method.clone()))?;
            interp.get_item(&owner, &index).ok()
        }
        _ => None,
    }
}

/// An integer, a string, a whole slice, or a variable that holds an integer or a string.
fn key(interp: &Interpreter, text: &str) -> Option<Value> {
    let text = text.trim();
    let quoted = |quote| text.strip_prefix(quote)?.strip_suffix(quote).filter(|inner| !inner.contains(quote));
    match (text.parse::<i64>(), quoted('"').or(quoted('\''))) {
        (Ok(number), _) => Some(number.into()),
        (_, Some(string)) => Some(string.into()),
        _ if text == ":" => Some(Value::slice(Value::None, Value::None, Value::None)),
        _ => interp.global(text).filter(|value| matches!(value, Value::Int(_) | Value::Str(_))),
    }
}

pub fn help(interp: &mut Interpreter, path: &str) -> Option<Help> {
    if !path.contains('[') {
        return interp.help(path);
    }
    let declared = split_attribute(path)
        .and_then(|(owner, name)| value(interp, owner).and_then(|owner| interp.attribute_help(&owner, name)));
    declared.or_else(|| value(interp, path).and_then(|value| interp.help_for(&value)))
}
