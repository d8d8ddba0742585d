//! Puts the values of `{expression}` and `$name` into a command's text, as IPython does.
//! Invariant: what names no value of the user's stays as typed, so `$HOME` and `{print $1}` reach the shell.

use frit_interp::{ErrorKind, Interpreter, Result, Value};

use crate::assist::path::is_in_name;

/// `insert` gives what stands for a value, when it is told which quote is open there.
pub fn expanded(
    interp: &mut Interpreter,
    mut rest: &str,
    mut insert: impl FnMut(String, Option<char>) -> String,
) -> Result<String> {
    let (mut text, mut quote) = (String::new(), None);
    while let Some(first) = rest.chars().next() {
        let mut length = first.len_utf8();
        if let Some((value, after)) = field(interp, rest, quote)? {
            text += &insert(value, quote);
            rest = after;
            continue;
        }
        match first {
            '{' | '}' | '$' if rest[1..].starts_with(first) => rest = &rest[1..],
            '$' if rest[1..].starts_with('{') => length = rest.find('}').map_or(rest.len(), |end| end + 1),
            '\\' if quote != Some('\'') => length = rest.ceil_char_boundary(2),
            '"' | '\'' if quote.is_none() => quote = Some(first),
            _ if quote == Some(first) => quote = None,
            _ => {}
        }
        text += &rest[..length];
        rest = &rest[length..];
    }
    Ok(text)
}

/// The text of the field that starts `rest`, if one does, and what follows it.
fn field<'a>(interp: &mut Interpreter, rest: &'a str, quote: Option<char>) -> Result<Option<(String, &'a str)>> {
    if let Some(named) = rest.strip_prefix('$').filter(|_| quote != Some('\'')) {
        let (name, after) = named.split_at(named.find(|c| !is_in_name(c)).unwrap_or(named.len()));
        return interp.global(name).map(|value| Ok((interp.str(&value)?, after))).transpose();
    }
    let Some((code, after)) = rest.strip_prefix('{').and_then(|open| open.split_once('}')) else { return Ok(None) };
    // The shell's `{a,b}` and awk's `{print}` are valid Python too.
    let is_foreign = code.starts_with('{')
        || (code.contains(',') && !code.contains(['(', '[', ':']))
        || interp.lookup(code.trim()).is_some_and(|value| value.is_callable());
    if is_foreign {
        return Ok(None);
    }
    match interp.evaluate(&format!("f'''{{{code}}}'''"), true, &Value::None, &Value::None) {
        Ok(value) => Ok(Some((interp.str(&value)?, after))),
        Err(error) if error.is(ErrorKind::SyntaxError) || error.is(ErrorKind::NameError) => Ok(None),
        Err(error) => Err(error),
    }
}
