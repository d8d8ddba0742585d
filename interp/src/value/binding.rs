//! Matches a call's arguments to a function's parameters.
//! Invariant: a call by position alone moves nothing and, with up to eight parameters, allocates nothing.

use smallvec::SmallVec;

use super::Moving;
use crate::{CallArgs, Dict, Error, Function, Result, Tuple, Value, bail, error};

/// Leaves one positional value for each parameter, in order, and no keywords.
#[inline(always)]
pub(crate) fn bind(function: &Function, args: &mut CallArgs) -> Result<()> {
    let (parameters, given) = (&function.code.parameters, args.positional.len());
    if !args.keywords.is_empty() || parameters.has_rest || parameters.has_keywords || given > parameters.positional {
        return bind_any(function, args);
    }
    for default in &function.defaults[given..] {
        let Some(default) = default else { return Err(missing(function, |position| position >= given)) };
        args.push(Moving::cloned(default));
    }
    Ok(())
}

fn bind_any(function: &Function, args: &mut CallArgs) -> Result<()> {
    let (name, parameters, count) = (&function.code.name, &function.code.parameters, args.positional.len());
    if count > parameters.positional && !parameters.has_rest {
        return Err(too_many(function, count));
    }
    let given = count.min(parameters.positional);
    if parameters.has_rest {
        let rest = Moving::of(Tuple::taking(&mut args.positional[given..]))?;
        args.positional.truncate(given);
        (given..parameters.positional).for_each(|position| args.push(default_at(function, position)));
        args.push(rest);
    }
    (args.positional.len()..parameters.list.len()).for_each(|position| args.push(default_at(function, position)));
    let CallArgs { positional: bound, keywords } = args;
    let (others, mut named) =
        (parameters.has_keywords.then(|| Dict::default().shared()), SmallVec::<[usize; 4]>::new());
    for (keyword, value) in keywords.drain(..) {
        match (keyword_parameters(function).find(|(_, name)| *name == &*keyword), &others) {
            (Some((position, _)), _) if position >= given && !named.contains(&position) => {
                Moving::new(value).put(&mut bound[position]);
                named.push(position);
            }
            (None, Some(others)) if others.get_str(&keyword).is_none() => others.insert_str(&keyword, value),
            (None, None) => return Err(unexpected(function, &keyword)),
            _ => bail!(TypeError, "{name}() got multiple values for argument '{keyword}'"),
        }
    }
    if let Some((others, last)) = others.zip(bound.last_mut()) {
        Moving::new(Value::Dict(others)).put(last);
    }
    let is_absent = |position: usize| {
        let is_rest = parameters.has_rest && position == parameters.positional;
        let is_starred = is_rest || (parameters.has_keywords && position + 1 == parameters.list.len());
        position >= given && !is_starred && !named.contains(&position)
    };
    if (given..bound.len()).any(|position| function.defaults[position].is_none() && is_absent(position)) {
        return Err(missing(function, is_absent));
    }
    Ok(())
}

/// `None` if there is no default.
#[inline(always)]
fn default_at(function: &Function, position: usize) -> Moving {
    Moving::cloned(function.defaults[position].as_ref().unwrap_or(&Value::None))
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
