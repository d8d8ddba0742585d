//! Nests of tuples, lists and dicts with arrays and numbers at their leaves, such as a model's parameters.
//! Invariant: leaves are visited in the nest's own order, and `None` is an empty nest.

use std::rc::Rc;

use frit_gpu::Array;
use frit_interp::arrays::{as_number, fresh, to_array};
use frit_interp::{Dict, Interpreter, Result, Value, bail};

type Change<'a> = dyn FnMut(&mut Interpreter, &Value) -> Result<Value> + 'a;

/// A nest of the same form, with each leaf changed.
pub fn map(interp: &mut Interpreter, nest: &Value, change: &mut Change<'_>) -> Result<Value> {
    interp.check_interrupt()?;
    let mut inner =
        |interp: &mut Interpreter, item: &Value| interp.nested("walking a nest", |interp| map(interp, item, change));
    if let Some(items) = nest.sequence_items() {
        let items = items.iter().map(|item| inner(interp, item)).collect::<Result<Vec<_>>>()?;
        return Ok(like_sequence(nest, items));
    }
    match nest {
        Value::Dict(dict) => {
            let changed = Dict::default();
            for (key, item) in dict.items() {
                changed.insert(interp.key_in(&changed, &key)?, key, inner(interp, &item)?)?;
            }
            Ok(changed.into())
        }
        Value::None => Ok(Value::None),
        leaf => change(interp, leaf),
    }
}

/// A list if the model is one, and otherwise a tuple with the model's names.
pub fn like_sequence(model: &Value, items: Vec<Value>) -> Value {
    match model {
        Value::Tuple(tuple) => match &tuple.names {
            Some(names) => Value::named_tuple(&names.type_name, names.fields.iter().map(Rc::as_ref).zip(items)),
            None => Value::tuple(items),
        },
        _ => Value::list(items),
    }
}

pub fn leaves(interp: &mut Interpreter, nest: &Value) -> Result<Vec<Array>> {
    let mut found = Vec::new();
    map(interp, nest, &mut |interp, leaf| {
        found.push(leaf_array(interp, leaf)?);
        Ok(Value::None)
    })?;
    Ok(found)
}

/// A nest of the same form with these leaves, one for each of its own. Where it had a number, it has a scalar.
pub fn with_leaves(interp: &mut Interpreter, nest: &Value, leaves: Vec<Array>) -> Result<Value> {
    let mut leaves = leaves.into_iter();
    map(interp, nest, &mut |_, old| match leaves.next() {
        Some(new) => Ok(if matches!(old, Value::Array(_)) { new.into() } else { fresh(new) }),
        None => bail!(RuntimeError, "a list or dict of arguments grew during the call"),
    })
}

/// The leaves of `nest`, in the order of those of `model`, whose form it must have.
pub fn leaves_like(interp: &mut Interpreter, model: &Value, nest: &Value) -> Result<Vec<Array>> {
    let pairs: Option<Vec<(Value, Value)>> = match (model, nest) {
        (Value::None, Value::None) => Some(Vec::new()),
        (Value::Dict(model), Value::Dict(dict)) if model.len() == dict.len() => {
            let pair =
                |(key, item): (Value, Value)| Ok(dict.get(&interp.key_in(dict, &key)?).map(|other| (item, other)));
            model.items().map(pair).collect::<Result<_>>()?
        }
        (Value::None | Value::Dict(_), _) => None,
        _ => match (model.sequence_items(), nest.sequence_items()) {
            (None, _) => return Ok(vec![to_array(interp, nest)?]),
            (Some(models), items) => {
                items.filter(|items| items.len() == models.len()).map(|items| models.into_iter().zip(items).collect())
            }
        },
    };
    let Some(pairs) = pairs else {
        bail!(TypeError, "the tangents must have the form of the arguments, with the same lengths and keys");
    };
    let mut found = Vec::new();
    for (model, nest) in pairs {
        found.extend(interp.nested("walking a nest", |interp| leaves_like(interp, &model, &nest))?);
    }
    Ok(found)
}

pub fn leaf_array(interp: &mut Interpreter, leaf: &Value) -> Result<Array> {
    if !(matches!(leaf, Value::Array(_)) || leaf.is_numpy_scalar() || as_number(leaf).is_some()) {
        bail!(TypeError, "expected an array or a number, not {}", leaf.type_name());
    }
    to_array(interp, leaf)
}
