//! What a `match` calls to take its subject apart.
//! Invariant: each gives a tuple with a value for each inner pattern, or `None` if the subject has another form.

use frit_interp::{Args, Builtin, Dict, Interpreter, Result, Value, bail};

pub(super) const FUNCTIONS: &[Builtin] = &[
    Builtin::private("__match_sequence__(subject, count, star, /)", sequence),
    Builtin::private("__match_mapping__(subject, keys, has_rest, /)", mapping),
    Builtin::private("__match_class__(subject, cls, names, /)", class),
];

/// `kind` names a class of `collections.abc`.
fn is_kind(interp: &mut Interpreter, subject: &Value, kind: &str) -> Result<bool> {
    let kind = interp.builtin(kind)?;
    interp.is_instance(subject, &kind)
}

fn sequence(interp: &mut Interpreter, args: &Args) -> Result<Value> {
    let is_sequence = match args[0].plain() {
        Value::Tuple(_) | Value::List(_) | Value::Range(_) => true,
        instance @ Value::Instance(_) => is_kind(interp, instance, "collections.abc.Sequence")?,
        _ => false,
    };
    let count = args.int(interp, 1)? as usize;
    let star = args[2].as_int().map(|star| star as usize).filter(|&star| star < count);
    let fits = |length: usize| if star.is_some() { length + 1 >= count } else { length == count };
    if !is_sequence || !fits(interp.length(&args[0])?) {
        return Ok(Value::None);
    }
    let mut items = interp.collect(&args[0])?;
    if let Some(star) = star.filter(|_| fits(items.len())) {
        let rest = Value::list(items.drain(star..star + items.len() + 1 - count));
        items.insert(star, rest);
    }
    Ok(Value::tuple(items))
}

fn mapping(interp: &mut Interpreter, args: &Args) -> Result<Value> {
    if !is_kind(interp, &args[0], "collections.abc.Mapping")? {
        return Ok(Value::None);
    }
    let mut found = Vec::new();
    for key in args.rest(1) {
        if !interp.contains(&args[0], key)? {
            return Ok(Value::None);
        }
        found.push(interp.get_item(&args[0], key)?);
    }
    if args.bool(interp, 2)? {
        let rest = Dict::default();
        interp.update_dict(&rest, &args[0])?;
        args.rest(1).iter().try_for_each(|key| interp.key_in(&rest, key).map(|key| drop(rest.remove(&key))))?;
        found.push(rest.into());
    }
    Ok(Value::tuple(found))
}

/// A positional pattern has `None` among the names.
fn class(interp: &mut Interpreter, args: &Args) -> Result<Value> {
    let Value::Class(class) = &args[1] else { bail!(TypeError, "called match pattern must be a class") };
    if !interp.is_instance(&args[0], &args[1])? {
        return Ok(Value::None);
    }
    let positional = interp.find_attribute(&args[1], "__match_args__")?.and_then(|names| names.sequence_items());
    let mut found = Vec::new();
    for (position, name) in args.rest(2).iter().enumerate() {
        let name = match (name, &positional) {
            (Value::Str(_), _) => name,
            (_, Some(names)) if position < names.len() => &names[position],
            (_, None) if position == 0 && class.wrapped().is_some() => {
                found.push(args[0].clone());
                continue;
            }
            _ => bail!(TypeError, "{}() accepts {position} positional sub-patterns", class.name),
        };
        let Some(name) = name.as_str() else { bail!(TypeError, "__match_args__ elements must be strings") };
        let Some(value) = interp.find_attribute(&args[0], name)? else { return Ok(Value::None) };
        found.push(value);
    }
    Ok(Value::tuple(found))
}
