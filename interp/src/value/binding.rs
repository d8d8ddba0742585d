//! Matches a call's arguments to a function's parameters.
//! Invariant: a call by position alone moves nothing and, with up to eight parameters, allocates nothing.

use smallvec::SmallVec;

use super::Positional;
use crate::{CallArgs, Dict, Error, Function, Result, Value, bail, error};

/// One value for each parameter, in order.
#[inline]
pub(crate) fn bind(function: &Function, args: CallArgs) -> Result<Positional> {
    let parameters = &function.code.parameters;
    let is_plain = args.keywords.is_empty() && !parameters.has_rest && !parameters.has_keywords;
    if !is_plain || args.positional.len() > parameters.positional {
        return bind_any(function, args);
    }
    let mut bound = args.positional;
    for default in &function.defaults[bound.len()..] {
        let Some(default) = default else { return Err(missing(function, |position| position >= bound.len())) };
        bound.push(default.clone());
    }
    Ok(bound)
}

fn bind_any(function: &Function, args: CallArgs) -> Result<Positional> {
    let (name, parameters) = (&function.code.name, &function.code.parameters);
    if args.positional.len() > parameters.positional && !parameters.has_rest {
        return Err(too_many(function, args.positional.len()));
    }
    let mut positional = args.positional.into_iter();
    let mut slots: SmallVec<[Option<Value>; 10]> = positional.by_ref().take(parameters.positional).map(Some).collect();
    slots.resize(parameters.list.len(), None);
    if parameters.has_rest {
        slots[parameters.positional] = Some(Value::tuple(positional));
    }
    let others = parameters.has_keywords.then(Dict::default);
    for (keyword, value) in args.keywords {
        match (keyword_parameters(function).find(|(_, name)| *name == &*keyword), &others) {
            (Some((position, _)), _) if slots[position].is_none() => slots[position] = Some(value),
            (None, Some(others)) if others.get_str(&keyword).is_none() => others.insert_str(&keyword, value),
            (None, None) => return Err(unexpected(function, &keyword)),
            _ => bail!(TypeError, "{name}() got multiple values for argument '{keyword}'"),
        }
    }
    if let (Some(others), Some(last)) = (others, slots.last_mut()) {
        *last = Some(others.into());
    }
    if slots.iter().zip(&function.defaults).any(|(slot, default)| slot.is_none() && default.is_none()) {
        return Err(missing(function, |position| slots[position].is_none()));
    }
    Ok(slots
        .into_iter()
        .zip(&function.defaults)
        .filter_map(|(slot, default)| slot.or_else(|| default.clone()))
        .collect())
}

/// The position and name of each parameter that a keyword can give.
fn keyword_parameters(function: &Function) -> impl Iterator<Item = (usize, &str)> {
    let parameters = &function.code.parameters;
    (parameters.positional_only..parameters.list.len() - usize::from(parameters.has_keywords))
        .filter(|&position| !(parameters.has_rest && position == parameters.positional))
        .map(|position| (position, &*parameters.list[position].name))
}

fn plural(count: usize) -> &'static str {
    if count == 1 { "" } else { "s" }
}

#[cold]
fn missing(function: &Function, is_absent: impl Fn(usize) -> bool) -> Error {
    let names: Vec<String> = (function.code.parameters.list.iter().enumerate())
        .filter(|(position, parameter)| is_absent(*position) && parameter.default.is_none())
        .map(|(_, parameter)| format!("'{}'", parameter.name))
        .collect();
    let (name, count) = (&function.code.name, names.len());
    error!(TypeError, "{name}() missing {count} required argument{}: {}", plural(count), names.join(", "))
}

#[cold]
fn too_many(function: &Function, given: usize) -> Error {
    let (name, most) = (&function.code.name, function.code.parameters.positional);
    let at_most = if function.defaults[..most].iter().any(Option::is_some) { "at most " } else { "" };
    let verb = if given == 1 { "was" } else { "were" };
    error!(TypeError, "{name}() takes {at_most}{most} positional argument{} but {given} {verb} given", plural(most))
}

#[cold]
fn unexpected(function: &Function, keyword: &str) -> Error {
    let name = &function.code.name;
    let known: Vec<&str> = keyword_parameters(function).map(|(_, name)| name).filter(|&name| name != "self").collect();
    let whose = if function.code.is_library { "frit's " } else { "" };
    let list = if known.is_empty() { "no keywords".to_owned() } else { known.join(", ") };
    error!(TypeError, "{name}() got an unexpected keyword argument '{keyword}'")
        .with_help(format!("{whose}{name}() takes {list}"))
        .suggesting(keyword, &known)
}
